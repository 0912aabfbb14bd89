"""A batch of multiblock fits, one component after another. Batch axes are (F, L), as in `pls`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crossblock.core.arrays import (
    Array,
    compute_leading_signs,
    invert_root,
    matvec,
    normalize_rows,
    take_indices,
    vecmat,
)
from crossblock.core.backend import cast_like, get_namespace, to_host
from crossblock.core.multiblock.average import BlockAverage
from crossblock.core.multiblock.data import MultiblockData
from crossblock.core.multiblock.weights import (
    DeflatedBlock,
    LinkedBlocks,
    Solution,
    StoppingRule,
)
from crossblock.core.multiblock.working_set import WorkingSets
from crossblock.core.pls.components import Components
from crossblock.core.pls.recursion import RecursionState, add_component
from crossblock.core.pls.response import Response
from crossblock.core.pls.strategies import ProductStrategy
from crossblock.core.sources import FULL_SLICE

# The vectors that the iteration holds for each block and start.
ITERATION_VECTOR_COUNT = 3
# Above this link, the best solution may follow the blocks' shared variance instead of the targets.
MAX_WEAK_LINK = 0.1


class SolverSettings(NamedTuple):
    """With `screening`, several starts are iterated that far, and the best one continues."""

    stopping: StoppingRule
    screening: StoppingRule | None


FIT_SETTINGS = SolverSettings(StoppingRule(1e-11, 500), StoppingRule(3e-2, 10))
# For resamples, whose results are averaged.
RESAMPLE_SETTINGS = FIT_SETTINGS._replace(stopping=StoppingRule(1e-8, 500))
# For candidates, which are only ranked, and for permutations.
SEARCH_SETTINGS = SolverSettings(StoppingRule(1e-2, 8), None)
PERMUTATION_SETTINGS = SolverSettings(StoppingRule(1e-2, 3), None)


@dataclass
class MultiblockState:
    """The recursion of each block, and the deflated targets `Y` (F, L, q, n).

    `Y`, and `y_scores` (F, L, n) for each component, are multiplied by the root row weights.
    """

    data: MultiblockData
    blocks: list[RecursionState]
    Y: Array
    root: Array
    y_scores: list[Array] = field(default_factory=list)
    converged: bool = True

    @classmethod
    def from_response(
        cls,
        data: MultiblockData,
        strategies: Sequence[ProductStrategy],
        H: int,
        Y: Response | None = None,
    ) -> MultiblockState:
        Y, first = Y or data.first.device_response, strategies[0]
        is_scaled = any(block.preprocessor.scale != "none" for block in data.blocks)
        blocks = [RecursionState.from_response(s, Y, is_scaled, H, True) for s in strategies]
        xp, y, root = first.xp, blocks[0].y, first.xp.sqrt(first.row_weights)
        values = y.standardize_products(cast_like(Y.carried, y.centre) - y.centre[..., None])
        if first.basis is not None:
            flat = xp.reshape(values, (values.shape[0], -1, values.shape[-1]))
            values = xp.reshape(first.basis.compute_residuals(flat), values.shape)
        return cls(data, blocks, values * root[:, None, ...], root)

    @property
    def average(self) -> BlockAverage:
        T = self.compute_scores() * self.root[:, None, ...]
        covariance = T @ T.mT / self.blocks[0].y.total[..., None]
        return BlockAverage([state.regression for state in self.blocks], covariance)

    def compute_scores(self, rows: Array | None = None) -> Array:
        """(F, L, B H, r) the scores of one block after another."""
        parts = [state.compute_scores(rows) for state in self.blocks]
        return get_namespace(self.Y).concat(parts, axis=2)

    def extract_components(self) -> list[Components]:
        """Each block's fits to one target vector. The first block determines the signs."""
        signs = compute_leading_signs(self.blocks[0].U)
        self.y_scores = [s * signs[..., h, None] for h, s in enumerate(self.y_scores)]
        return [Components.from_state(state, signs) for state in self.blocks]

    def add_components(self, keep: Array | None, settings: SolverSettings) -> MultiblockState:
        """Fit all components, with `keep` (B, H), or (F, B, H) for each resample's own."""
        for h in range(self.blocks[0].tt.shape[-1]):
            self.add_component(None if keep is None else keep[..., None, :, h], settings)
        return self

    def add_component(self, keep: Array | None, settings: SolverSettings) -> None:
        xp, h = get_namespace(self.Y), self.blocks[0].h
        weights, scores, is_converged = self.solve_candidates(keep, settings)
        v = normalize_rows(matvec(self.Y, xp.sum(scores[..., :-1, :], axis=-2)))
        self.y_scores.append(vecmat(v, self.Y))
        for state, u in zip(self.blocks, weights, strict=True):
            add_component(state, u, v)
        # Beyond the rank of all blocks, only rounding errors were iterated.
        is_fitted = np.any([to_host(state.tt[..., h]) > 0 for state in self.blocks], axis=0)
        self.converged &= bool(is_converged[is_fitted.ravel()].all())
        # The targets become the mean of their deflations on each block's score.
        T = xp.concat([self._normalize_scores(s, slice(h, h + 1)) for s in self.blocks], axis=2)
        self.Y = self.Y - self.Y @ T.mT @ T / len(self.blocks)

    def solve_candidates(self, keep: Array | None, settings: SolverSettings) -> Solution:
        """The next weights, with axes (F, G), for `keep` that broadcasts to (F, G, B).

        The state has G target vectors, or one that all candidates share.
        """
        xp, (F, L, q, n) = get_namespace(self.Y), self.Y.shape
        G = L if keep is None else max(L, keep.shape[-2])
        if keep is not None:
            keep = np.broadcast_to(keep, (F, G, len(self.blocks))).reshape(F * G, -1)
        targets = np.broadcast_to(np.arange(F * L).reshape(F, L), (F, G)).ravel()
        Y, bases = xp.reshape(self.Y, (F * L, q, n)), [self._find_basis(s) for s in self.blocks]
        starts = self._create_starts(Y, 1 if settings.screening is None else min(q, 2))

        def solve_batch(batch: slice) -> Solution:
            fits = targets[batch]
            blocks = [
                _select_block(state, basis, fits, None if keep is None else keep[batch, b])
                for b, (state, basis) in enumerate(zip(self.blocks, bases, strict=True))
            ]
            root = take_indices(self.root[:, 0, :], fits // L, 0)
            linked = LinkedBlocks(
                blocks, take_indices(Y, fits, 0), root, self.data.links, self.data.order
            )
            return _solve_from_best_start(linked, take_indices(starts, fits, 0), settings)

        batches = self.data.split_fits(F * G, ITERATION_VECTOR_COUNT * (starts.shape[1] + 1))
        weights, scores, flags = zip(*map(solve_batch, batches), strict=True)
        return Solution(
            [xp.reshape(xp.concat(parts), (F, G, -1)) for parts in zip(*weights, strict=True)],
            xp.reshape(xp.concat(scores), (F, G, -1, n)),
            np.concatenate(flags),
        )

    def _normalize_scores(self, state: RecursionState, components: slice) -> Array:
        """(F, L, h, n) orthonormal scores."""
        assert state.T is not None
        scale = invert_root(state.tt[..., components])[..., None]
        return state.T[..., components, :] * scale * self.root[:, None, ...]

    def _find_basis(self, state: RecursionState) -> Array | None:
        """(F L, r, n) the covariates and the block's earlier scores."""
        xp, (F, L, _, n), parts = get_namespace(self.Y), self.Y.shape, []
        if (basis := state.strategy.basis) is not None:
            vectors = (basis.vectors * self.root)[:, None, ...]
            parts.append(xp.broadcast_to(vectors, (F, L, *vectors.shape[2:])))
        if state.h:
            parts.append(self._normalize_scores(state, slice(state.h)))
        return xp.reshape(xp.concat(parts, axis=2), (F * L, -1, n)) if parts else None

    def _create_starts(self, Y: Array, count: int) -> Array:
        """(F L, count, n) Y scores, along the directions that the blocks together predict best."""
        xp, q = get_namespace(Y), Y.shape[1]
        gram = sum(state.strategy.compute_gram(state.S) for state in self.blocks)
        vectors = xp.linalg.eigh(xp.reshape(gram, (-1, q, q)))[1]
        return xp.flip(vectors.mT[:, q - count :, :], axis=1) @ Y


def _select_block(
    state: RecursionState, basis: Array | None, fits: Array, keep: Array | None
) -> DeflatedBlock:
    """The block of some `fits`, which index the flattened axes (F, L)."""
    strategy, resamples, working_sets = state.strategy, fits // state.S.shape[1], None
    if keep is not None:
        max_squares = to_host(strategy.xp.max(strategy.scaling.squares, axis=1))
        working_sets = WorkingSets.create_empty(strategy.X, keep, np.sqrt(max_squares[resamples]))
    basis = None if basis is None else take_indices(basis, fits, 0)
    transform = strategy.transform.select_columns(FULL_SLICE, resamples)
    return DeflatedBlock(strategy.X, transform, basis, keep, working_sets)


def _solve_from_best_start(fits: LinkedBlocks, starts: Array, settings: SolverSettings) -> Solution:
    """All blocks start from the same score, so no arbitrary sign sets them against each other."""
    xp = get_namespace(starts)
    if settings.screening is not None and fits.links[:-1, :-1].max() > MAX_WEAK_LINK:
        axes = [fits.blocks[b].find_principal_score(starts[:, 0, :], fits.root) for b in fits.order]
        starts = xp.concat([starts, xp.stack(axes, axis=1)], axis=1)
    N, count, n = starts.shape
    scores = xp.zeros((N * count, len(fits.links), n), dtype=starts.dtype, device=starts.device)
    scores[:, -1, :] = xp.reshape(starts, (-1, n))
    if settings.screening is not None and count > 1:
        repeated = fits.select_fits(np.repeat(np.arange(N), count))
        scores = repeated.solve_weights(scores, settings.screening).scores
        best = fits.compute_criterion(scores).reshape(N, count).argmax(axis=1)
        scores = take_indices(scores, best + count * np.arange(N), 0)
    return fits.solve_weights(scores, settings.stopping)
