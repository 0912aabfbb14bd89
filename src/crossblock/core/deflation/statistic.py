"""The statistic of the permutation test of canonical PLS and PLSCA regression."""

from dataclasses import replace

import numpy as np

from crossblock.core.arrays import (
    BATCH_SIZE,
    Array,
    count_elements,
    invert_nonzero,
    invert_root,
    split_batches,
    take_indices,
    vecdot,
)
from crossblock.core.backend import to_host
from crossblock.core.deflation.fit import (
    DeflationSettings,
    TableStrategy,
    compute_singular_values,
    create_state,
    deflate_tables,
    normalize_scores,
)
from crossblock.core.pls.recursion import RecursionState, find_dense_weights
from crossblock.core.pls.sparsity import PERMUTATION_CONVERGENCE
from crossblock.core.svd.cross_product import compute_triangular_factor
from crossblock.core.svd.normalized_table import NormalizedTable


class DeflatedSingularValues:
    """For each component, the singular value that it has after permuting the deflated Y.

    Both tables are deflated by the earlier components of the real fit, and a sparse component
    selects its variables again. Y's row profiles are permuted; the row masses are not. If that
    changes Y's means or its norm, as covariates or unequal masses do, both are restored.
    """

    def __init__(
        self, x: NormalizedTable, y: NormalizedTable, H: int, settings: DeflationSettings
    ) -> None:
        self.x, self.y, self.sparsity, self.strategy = x, y, settings.sparsity, TableStrategy(x)
        totals, n, q = to_host(y.totals), x.operand.n, y.operand.width
        self.is_exchangeable = y.basis is None and np.ptp(totals) <= 1e-12 * totals.max()
        # Only the products of Y's rows matter, unless its columns are selected or each restored.
        if (self.is_exchangeable or y.operand.has_profiles) and settings.compresses_y(n, q, q):
            self.Y = y.compute_factor()
        elif settings.compresses_y(n, x.operand.width, q):
            self.Y = compute_triangular_factor(y.to_dense())
        else:
            self.Y = y.to_dense()
        components = deflate_tables(x, y, H, settings)
        self.singular_values = to_host(components.singular_values)[0]
        self.x_axes = self.y_axes = normalize_scores(components.x.scores, x.W)
        if settings.mode == "canonical":
            self.y_axes = normalize_scores(components.y.scores, x.W)
        # Without selection, only the products of X's rows matter.
        self.factor = x.compute_factor() if self.sparsity is None else None

    def split_permutations(self, count: int) -> list[slice]:
        operand, q = self.x.operand, self.Y.shape[1]
        width = operand.width if self.factor is None else self.factor.shape[1]
        # Every batch reads all of X, so a large X is shared by more permutations.
        shared_size = 0 if self.factor is None else count_elements(self.factor) / 2
        budget = max(BATCH_SIZE * operand.backend.size_factor, shared_size)
        return split_batches(count, 2 * q * (operand.n + width), budget)

    def compute_values(self, orders: Array) -> Array:
        xp, weights, Y, values = self.strategy.xp, self.strategy.row_weights, self.Y, []
        y_squares = xp.sum(vecdot(Y * weights, Y), axis=1, keepdims=True)
        magnitude = max(float(self.singular_values[0]), self.x.operand.unit)
        for h in range(len(self.singular_values)):
            B, axes = self._permute_rows(Y, orders) * weights, self.x_axes[:, :h, :]
            if h:
                B -= B @ axes.mT @ (axes * weights)
            S = self.x.multiply_left(B) if self.factor is None else B @ self.factor.mT
            S = xp.reshape(S, (1, len(orders), Y.shape[1], -1))
            state = create_state(self.strategy, S, y_squares, 1)
            values.append(
                compute_singular_values(S, *self._find_weights(state, h), magnitude)[0, :]
            )
            axis = self.y_axes[:, h : h + 1, :]
            Y = Y - Y @ (axis * weights).mT @ axis
        return np.column_stack(to_host(values))

    def _permute_rows(self, Y: Array, orders: Array) -> Array:
        """(1, L q, n) for Y (1, q, n) and orders (L, n)."""
        xp, y, (L, n) = self.strategy.xp, self.y, orders.shape
        profiles = Y if self.is_exchangeable else Y * invert_nonzero(y.row_scales)
        permuted = xp.permute_dims(take_indices(profiles[0, ...], orders), (1, 0, 2))
        permuted = xp.reshape(permuted, (1, -1, n))
        if self.is_exchangeable:
            return permuted
        permuted = y.centre_rows(permuted) * y.row_scales
        squares, expected = (vecdot(T * self.strategy.row_weights, T) for T in (permuted, Y))
        if y.operand.has_profiles:
            # A factor for each column would favour the real order; a common one is symmetric.
            squares = xp.repeat(xp.sum(xp.reshape(squares, (1, L, -1)), axis=2), Y.shape[1], axis=1)
            expected = xp.sum(expected, axis=1, keepdims=True)
        else:
            expected = xp.tile(expected, (1, L))
        # What the covariates determine is rounding error, and must not be scaled up.
        ratios = xp.sqrt(expected) * invert_root(xp.maximum(squares, 1e-10 * expected))
        return permuted * ratios[..., None]

    def _find_weights(self, state: RecursionState, h: int) -> tuple[Array, Array]:
        """Those of component h, as the first of `state`."""
        if (sparsity := self.sparsity) is None:
            return find_dense_weights(state)
        keep, keep_y = (counts[h:] or counts[-1:] for counts in (sparsity.keep, sparsity.keep_y))
        sparsity, counts = replace(sparsity, keep_y=keep_y), np.full(state.S.shape[1], keep[0])
        v = sparsity.solve_y_weights(state, counts, PERMUTATION_CONVERGENCE)[0]
        return sparsity.compute_x_weights(state, v, counts), v
