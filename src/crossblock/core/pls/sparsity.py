"""Sparse, group and sparse-group weights (Le Cao et al. 2008; Liquet et al. 2016)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from crossblock.core.arrays import (
    CACHE_SIZE,
    Array,
    apply_mask,
    invert_nonzero,
    matvec,
    normalize_rows,
    sum_column_squares,
    take_indices,
    vecdot,
    vecmat,
)
from crossblock.core.backend import cast_like, get_backend, get_namespace, move_like, to_host
from crossblock.core.pls.recursion import RecursionState, find_dense_weights
from crossblock.core.pls.thresholding import threshold_groups, threshold_variables


class ConvergenceSettings(NamedTuple):
    """`tolerance` applies to the Y weight. `is_approximate` iterates in single precision, and on
    only the variables that are near the first threshold or above it.
    """

    tolerance: float
    max_iterations: int
    is_approximate: bool


FIT_CONVERGENCE = ConvergenceSettings(1e-13, 1000, is_approximate=False)
# Candidates in a search are only ranked.
SEARCH_CONVERGENCE = ConvergenceSettings(1e-4, 50, is_approximate=True)
# Any rule that treats all permutations alike gives an exact test, and noise converges slowly.
PERMUTATION_CONVERGENCE = ConvergenceSettings(1e-3, 8, is_approximate=True)
# There are many fixed points, and a longer extrapolation could converge to another one.
MAX_EXTRAPOLATION = 1e-5
# The threshold rarely falls below this share of its first value.
SCREENING_SHARE = 0.75


@dataclass(frozen=True)
class SparsityConstraint:
    """What makes the weights sparse.

    Attributes
    ----------
    keep : variables, or groups, kept on each component; the last number serves later ones too.
        Empty until it has been tuned.
    grid : the candidates for `keep`, in increasing order.
    groups : (p,) each variable's group, numbered from 0.
    l1_ratio : the share of the penalty that applies to single variables inside groups.
    keep_y : like `keep`, for the responses.
    """

    type_tag: ClassVar[str] = "sparsity-constraint"

    keep: tuple[int, ...]
    grid: tuple[int, ...] = ()
    groups: Array | None = None
    l1_ratio: float = 0.0
    keep_y: tuple[int, ...] = ()

    def find_weights(self, state: RecursionState) -> tuple[Array, Array]:
        keep = np.full(state.S.shape[1], self.keep[min(state.h, len(self.keep) - 1)])
        v, converged = self.solve_y_weights(state, keep, FIT_CONVERGENCE)
        state.converged &= converged
        return self.compute_x_weights(state, v, keep), v

    def compute_x_weights(self, state: RecursionState, v: Array, keep: Array) -> Array:
        """The weights u (F, B, p) that go with v (F, B, q) and `keep` (B,)."""
        xp, z = get_namespace(v), vecmat(v, state.S)
        flat = self._apply_threshold(xp.reshape(z, (-1, z.shape[-1])), np.tile(keep, v.shape[0]))
        return xp.reshape(normalize_rows(flat), z.shape)

    def solve_y_weights(
        self, state: RecursionState, keep: Array, settings: ConvergenceSettings
    ) -> tuple[Array, bool]:
        """v (F, G L, q) for G values of `keep` (G L,) a target, and whether all converged."""
        backend, (F, L, q, p) = get_backend(state.S), state.S.shape
        xp, start = backend.namespace, find_dense_weights(state)[1]
        if q == 1:
            return xp.tile(start, (1, len(keep) // L, 1)), True
        S, start = xp.reshape(state.S, (F * L, q, p)), xp.reshape(start, (F * L, q))
        is_screened = settings.is_approximate and self.groups is None
        S = S * invert_nonzero(xp.max(xp.abs(S), axis=(1, 2), keepdims=True))
        fit_indices = (np.arange(F)[:, None] * L + np.arange(len(keep)) % L).ravel()
        keep_counts, widths = np.tile(keep, F), np.full(len(fit_indices), p)
        if is_screened:
            S, start = xp.astype(S, xp.float32), xp.astype(start, xp.float32)
            S, widths = _screen_variables(S, start, fit_indices, keep_counts)
        keep_y = self.keep_y[min(state.h, len(self.keep_y) - 1)] if self.keep_y else q
        # Sorted, so that a batch has about one width, and partial sorts of about one length.
        order, results = np.lexsort([keep_counts, widths]), []
        budget = CACHE_SIZE * (1 + is_screened) * backend.size_factor**2
        for batch in _split_by_width(widths[order], budget):
            items = order[batch]
            width = int(widths[items[-1]])
            leading, v = S[:, :, :width], take_indices(start, fit_indices[items], 0)
            leading = take_indices(leading, fit_indices[items], 0)
            results.append(
                self._alternate_weights(leading, v, keep_counts[items], keep_y, settings)
            )
        v = take_indices(xp.concat([part for part, _ in results]), np.argsort(order), 0)
        return cast_like(xp.reshape(v, (F, -1, q)), state.S), all(flag for _, flag in results)

    def _apply_threshold(self, z: Array, keep: Array) -> Array:
        if self.groups is None:
            return threshold_variables(z, keep)
        return move_like(threshold_groups(to_host(z), keep, self.groups, self.l1_ratio), z)

    def _alternate_weights(
        self, S: Array, v: Array, keep: Array, keep_y: int, settings: ConvergenceSettings
    ) -> tuple[Array, bool]:
        """Update u from v and v from u until v converges. Converged fits leave the batch."""
        xp, active = get_namespace(S), np.arange(S.shape[0])
        v, previous_step = cast_like(v, S), None
        done_indices, done_v = [], []
        for remaining_count in reversed(range(settings.max_iterations)):
            z = self._apply_threshold(vecmat(v, S), keep)
            updated = matvec(S, z)
            if keep_y < S.shape[1]:
                updated = threshold_variables(updated, np.full(len(active), keep_y))
            updated = normalize_rows(updated)
            step = updated - v
            is_moving = to_host(xp.max(xp.abs(step), axis=1) > settings.tolerance)
            done = np.flatnonzero(~is_moving | (remaining_count == 0))
            if len(done):
                done_indices.append(active[done])
                done_v.append(take_indices(updated, done, 0))
                if len(done) == len(active):
                    break
            # Aitken extrapolation requires two consecutive unaccelerated iterations.
            if previous_step is None or settings.tolerance > MAX_EXTRAPOLATION:
                v, previous_step = updated, step
            else:
                v, previous_step = updated + _compute_aitken_step(previous_step, step), None
            if len(done):
                moving = np.flatnonzero(is_moving)
                active, keep, S, v = (take_indices(a, moving, 0) for a in (active, keep, S, v))
                previous_step = (
                    None if previous_step is None else take_indices(previous_step, moving, 0)
                )
        order = np.argsort(np.concatenate(done_indices))
        return take_indices(xp.concat(done_v), order, 0), not is_moving.any()


def _screen_variables(
    S: Array, start: Array, fit_indices: Array, keep: Array
) -> tuple[Array, Array]:
    """S (N, q, p) with its columns by falling norm, and how many of them each candidate needs.

    A column whose norm is below the threshold is not kept, whatever v is.
    """
    xp, (N, _, p) = get_namespace(S), S.shape
    norms = xp.sqrt(sum_column_squares(S))
    order = xp.argsort(-norms, axis=1, stable=False)
    magnitudes = to_host(xp.sort(xp.abs(vecmat(start, S)), axis=1, stable=False))
    cutoffs = SCREENING_SHARE * magnitudes[fit_indices, np.maximum(p - 1 - keep, 0)]
    widths, host_norms = np.empty_like(keep), to_host(xp.sort(norms, axis=1, stable=False))
    for i, items in enumerate(np.argsort(fit_indices).reshape(N, -1)):
        widths[items] = p - host_norms[i].searchsorted(cutoffs[items])
    return xp.take_along_axis(S, xp.broadcast_to(order[:, None, :], S.shape), axis=2), widths


def _split_by_width(widths: Array, budget: float) -> Iterator[slice]:
    """Batches of items with increasing `widths`, each padded to at most `budget` elements."""
    start = 0
    while start < len(widths):
        sizes = widths[start:] * np.arange(1, len(widths) - start + 1)
        stop = start + max(1, int(sizes.searchsorted(budget, "right")))
        yield slice(start, stop)
        start = stop


def _compute_aitken_step(previous_step: Array, step: Array) -> Array:
    """The sum of all further steps if they shrink geometrically; 0 unless that sum is small."""
    xp = get_namespace(step)
    ratio = vecdot(previous_step, step) * invert_nonzero(vecdot(previous_step, previous_step))
    remainder = step * (ratio * invert_nonzero(1 - ratio))[:, None]
    is_safe = (xp.abs(ratio) < 1) & (xp.max(xp.abs(remainder), axis=1) < MAX_EXTRAPOLATION)
    return apply_mask(remainder, is_safe[:, None])
