"""The weights of one component, which maximise the linked covariances of all blocks' scores.

The iteration runs on a flat batch of N fits, so that converged ones can leave it. Its vectors of
length n are multiplied by the root of the row weights, so held-out rows are zeros throughout.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from crossblock.core.arrays import (
    Array,
    invert_root,
    matvec,
    normalize_rows,
    take_indices,
    vecdot,
    vecmat,
)
from crossblock.core.backend import cast_like, get_namespace, to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.multiblock.working_set import WorkingSets
from crossblock.core.pls.thresholding import threshold_variables
from crossblock.core.sources import FULL_SLICE

# Converged fits leave the batch once the others are at most this share of it, since that copies it.
MAX_PENDING_SHARE = 0.75
# There may be several fixed points, and a longer extrapolation could converge to another one.
MAX_EXTRAPOLATION = 1e-2
POWER_ITERATION_COUNT = 6


class StoppingRule(NamedTuple):
    """`tolerance` applies to the change in the scores, relative to their norm."""

    tolerance: float
    max_iterations: int


@dataclass(frozen=True)
class DeflatedBlock:
    """A block of N fits, after the covariates and the earlier components.

    Attributes
    ----------
    basis : (N, r, n) orthonormal vectors that span what was removed; None if nothing was.
    keep : (N,) the variables that each fit keeps, on the host; None for all.
    """

    X: DesignMatrix
    transform: ColumnTransform
    basis: Array | None
    keep: Array | None
    working_sets: WorkingSets | None

    def select_fits(self, indices: Array) -> DeflatedBlock:
        return DeflatedBlock(
            self.X,
            self.transform.select_columns(FULL_SLICE, indices),
            None if self.basis is None else take_indices(self.basis, indices, 0),
            None if self.keep is None else self.keep[indices],
            self.working_sets and self.working_sets.select_fits(indices),
        )

    def fit_target(self, target: Array, root: Array) -> tuple[Array, Array]:
        """The weights (N, p) that covary most with `target` (N, n), and the scores of unit ones."""
        target, sets = self._deflate_rows(normalize_rows(target)), self.working_sets
        if sets is not None and self.keep is not None:
            u, stale = sets.threshold_products(target, self.keep)
            if len(stale):
                transform = self.transform.select_columns(FULL_SLICE, stale)
                sets.replace_columns(stale, self.X, transform, target[stale], root[stale])
                u, stale = sets.threshold_products(target, self.keep)
            if not len(stale):  # otherwise ties at the threshold reach beyond a working set
                u, t = sets.expand_weights(u, self.X.shape[1])
                return u, self._deflate_rows(t)
        u = self.X.multiply_left(self.transform, (target * root)[:, None, :], is_centred=True)
        u = u[:, 0, :] if self.keep is None else threshold_variables(u[:, 0, :], self.keep)
        t = self.X.multiply_right(self.transform, u[:, None, :])[:, 0, :]
        return u, self._deflate_rows(t * root * invert_root(vecdot(u, u))[:, None])

    def find_principal_score(self, start: Array, root: Array) -> Array:
        """(N, n) roughly the first principal component, by power iteration from `start`."""
        dense, score = replace(self, keep=None), start
        for _ in range(POWER_ITERATION_COUNT):
            score = dense.fit_target(score, root)[1]
        return score

    def _deflate_rows(self, t: Array) -> Array:
        return t if self.basis is None else t - vecmat(matvec(self.basis, t), self.basis)


class Solution(NamedTuple):
    """Unit `weights` (N, p) of each block, `scores` (N, B + 1, n), and (N,) host flags."""

    weights: list[Array]
    scores: Array
    is_converged: Array


@dataclass(frozen=True)
class LinkedBlocks:
    """The blocks and the deflated targets `Y` (N, q, n) of N fits.

    Attributes
    ----------
    links : (B + 1, B + 1) the design, with the targets last, on the host.
    order : in which the blocks are updated.
    root : (N, n) the roots of the row weights.
    """

    blocks: Sequence[DeflatedBlock]
    Y: Array
    root: Array
    links: Array
    order: Sequence[int]

    def select_fits(self, indices: Array) -> LinkedBlocks:
        blocks = [block.select_fits(indices) for block in self.blocks]
        Y, root = take_indices(self.Y, indices, 0), take_indices(self.root, indices, 0)
        return LinkedBlocks(blocks, Y, root, self.links, self.order)

    def compute_criterion(self, scores: Array) -> Array:
        """(N,) the sum of the linked products of `scores`, on the host."""
        linked = cast_like(self.links, scores) @ scores
        return to_host(vecdot(linked, scores)).sum(axis=1) / 2

    def update_scores(self, scores: Array) -> tuple[list[Array], Array]:
        """One iteration: each block in turn, and then the targets."""
        xp, B = get_namespace(scores), len(self.blocks)
        scores, links, weights = xp.asarray(scores, copy=True), cast_like(self.links, scores), {}
        for b in self.order:
            weights[b], scores[:, b, :] = self.blocks[b].fit_target(links[b, :] @ scores, self.root)
        v = normalize_rows(matvec(self.Y, links[B, :] @ scores))
        scores[:, B, :] = vecmat(v, self.Y)
        return [weights[b] for b in range(B)], scores

    def solve_weights(self, scores: Array, stopping: StoppingRule) -> Solution:
        """Iterate from `scores`. A fit's result does not depend on the others in the batch."""
        xp, count, fits = get_namespace(scores), scores.shape[0], self
        active, is_pending, previous_step = np.arange(count), np.ones(count, bool), None
        indices, parts, is_converged = [], [], np.zeros(count, bool)
        for remaining_count in reversed(range(stopping.max_iterations)):
            weights, updated = fits.update_scores(scores)
            flat = xp.reshape(updated, (len(active), -1))
            step, size = xp.reshape(updated - scores, flat.shape), vecdot(flat, flat)
            is_still = to_host(vecdot(step, step) <= stopping.tolerance**2 * size)
            if len(done := np.flatnonzero(is_pending & (is_still | (remaining_count == 0)))):
                is_pending[done], is_converged[active[done]] = False, is_still[done]
                indices.append(active[done])
                parts.append([take_indices(values, done, 0) for values in (*weights, updated)])
                if not is_pending.any():
                    break
            # Extrapolation requires two consecutive unaccelerated iterations.
            if previous_step is None:
                scores, previous_step = updated, step
            else:
                remainder = _extrapolate_steps(previous_step, step, size)
                scores, previous_step = updated + xp.reshape(remainder, updated.shape), None
                if is_pending.mean() <= MAX_PENDING_SHARE:
                    pending = np.flatnonzero(is_pending)
                    fits, scores = fits.select_fits(pending), take_indices(scores, pending, 0)
                    active, is_pending = active[pending], is_pending[pending]
        order = np.argsort(np.concatenate(indices))
        *weights, scores = (take_indices(xp.concat(p), order, 0) for p in zip(*parts, strict=True))
        return Solution([normalize_rows(u) for u in weights], scores, is_converged)


def _extrapolate_steps(previous_step: Array, step: Array, size: Array) -> Array:
    """Aitken's sum of all further steps; 0 unless it is small for scores of squared norm `size`."""
    xp = get_namespace(step)
    ratio = vecdot(previous_step, step) * invert_root(vecdot(previous_step, previous_step)) ** 2
    factor = xp.where(xp.abs(ratio) < 0.999, ratio, 0.0)
    factor = factor / (1 - factor)
    is_safe = factor**2 * vecdot(step, step) < MAX_EXTRAPOLATION**2 * size
    return step * xp.where(is_safe, factor, 0.0)[:, None]
