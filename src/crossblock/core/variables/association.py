"""The permutation test of each variable's association with the other table.

A variable's statistic is its sum of squared correlations with the other table's coded columns;
for PLSCA, its inertia. The statistics are only counted, so their products are in single precision.

If the variances of both tables depend on a continuous covariate, permutations break that pairing,
and noise appears related. So the statistic is then divided by the sum over the rows of Y's squared
residuals times the variance of X that the covariates predict.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from crossblock.core.arrays import (
    BATCH_SIZE,
    CACHE_SIZE,
    Array,
    Executor,
    invert_nonzero,
    invert_root,
    split_batches,
    sum_column_squares,
    vecdot,
)
from crossblock.core.backend import get_backend, get_namespace, to_host
from crossblock.core.sources import MAX_CACHED_SIZE
from crossblock.core.tolerances import ROUNDING
from crossblock.core.variables.null_counts import NullCounts
from crossblock.core.variables.permutations import Permutations, RowAdjustment
from crossblock.core.variables.tables import CodedTable, ColumnChunk

# Fewer variables in a block, or more target columns in a batch, slow the product down.
MIN_BLOCK_VARIABLE_COUNT, MAX_BATCH_COLUMN_COUNT = 64, 2048
# Correlations that agree to this many decimals are tied, like those of a variable's two levels.
CORRELATION_DECIMALS = 9


class StrongestCorrelations(NamedTuple):
    """For each variable, the correlation of largest magnitude, and its two coded columns."""

    correlation: Array
    own_column: Array
    other_column: Array


class PermutedTargets:
    """Y's factor (k, n) under every permutation. It is cached if small, and otherwise redrawn."""

    def __init__(self, factor: Array, permutations: Permutations) -> None:
        (k, n), count = factor.shape, 1 + permutations.count
        self.factor, self.permutations = factor, permutations
        self.batches = split_batches(count, k, min(MAX_BATCH_COLUMN_COUNT, BATCH_SIZE / n))
        is_cached = count * k * n <= MAX_CACHED_SIZE * get_backend(factor).size_factor
        self.cached = list(self._permute_batches()) if is_cached else None

    def compute_statistics(self, variables: Array) -> Array:
        """(v, 1 + L) for the `variables` (v, w, n) of X."""
        xp, (v, _, n) = get_namespace(variables), variables.shape
        flat, parts = xp.reshape(variables, (-1, n)), []
        adjustment = self.permutations.adjustment
        variances = adjustment.fit_variances(variables) if self.permutations.has_spline else None
        for targets, squares in self.cached or self._permute_batches():
            products = flat @ xp.reshape(targets, (-1, n)).T
            parts.append(sum_column_squares(xp.reshape(products, (v, -1, targets.shape[1]))))
            if variances is not None and squares is not None:
                parts[-1] *= invert_nonzero(variances @ squares)
        return xp.concat(parts, axis=1) if len(parts) > 1 else parts[0]

    def _permute_batches(self) -> Iterator[tuple[Array, Array | None]]:
        """The (k, L, n) targets and, with a spline, the (n, L) sums of squares of their rows."""
        xp, has_spline = get_namespace(self.factor), self.permutations.has_spline
        for draws in self.batches:
            targets = self.permutations.permute_columns(self.factor, draws)
            yield targets, xp.sum(targets * targets, axis=0).T if has_spline else None


@dataclass(frozen=True)
class VariableTest:
    """Tests the variables of `x` or of `y`. The `executor` runs the blocks of each chunk."""

    x: CodedTable
    y: CodedTable
    permutations: Permutations
    executor: Executor

    def test_x_variables(self) -> tuple[Array, Array]:
        """(p,) pooled and family-wise p-values; NaN for a variable that cannot be tested."""
        factor = self.y.compute_factor(self.permutations.adjustment)
        if self.permutations.preserves_norms:
            # The rank of the class indicators is one less than their count.
            values, vectors = get_namespace(factor).linalg.eigh(factor @ factor.T)
            first = int(np.count_nonzero(to_host(values < ROUNDING * values[-1])))
            factor = vectors.T[first:, :] @ factor
        targets = PermutedTargets(
            _normalize_variables(factor[None, ...])[0, ...], self.permutations
        )
        # A block stays in the cache, unless each block has to permute the targets again.
        block_size = 8 * CACHE_SIZE if targets.cached else 2 * BATCH_SIZE
        return self._test_variables(self.x, targets.compute_statistics, block_size)

    def test_y_variables(self) -> tuple[Array, Array]:
        factor = _normalize_variables(
            self.x.compute_factor(self.permutations.adjustment)[None, ...]
        )
        compute = partial(_compute_y_statistics, factor, self.permutations)
        return self._test_variables(self.y, compute, CACHE_SIZE)

    def _test_variables(
        self, table: CodedTable, compute_statistics: Callable[[Array], Array], block_size: int
    ) -> tuple[Array, Array]:
        count, adjustment = self.permutations.count, self.permutations.adjustment
        max_count = max(MIN_BLOCK_VARIABLE_COUNT, block_size // count)
        work = partial(_count_chunk, compute_statistics, adjustment, max_count, self.executor)
        counts = reduce(NullCounts.merge_counts, table.map_chunks(work))
        return counts.compute_pvalues(int(table.variable_indices.max()) + 1, count)


def find_strongest_correlations(
    x: CodedTable, y: CodedTable, adjustment: RowAdjustment
) -> tuple[StrongestCorrelations, StrongestCorrelations]:
    """Those of X and of Y, in one pass over the wider table. Of tied columns, the last counts."""
    if len(x.variable_indices) < len(y.variable_indices):
        y_correlations, x_correlations = find_strongest_correlations(y, x, adjustment)
        return x_correlations, y_correlations
    chunks = list(y.map_chunks(lambda chunk: chunk))
    values = get_namespace(chunks[0].values).concat([chunk.values for chunk in chunks])
    positions = np.concatenate([chunk.positions for chunk in chunks])
    work = partial(_correlate_chunk, adjustment, adjustment.standardize_columns(values), positions)
    x_parts, y_best = [], None
    for x_part, y_part in x.map_chunks(work):
        x_parts.append(x_part)
        y_best = _select_strongest(
            [y_part] if y_best is None else [y_best, y_part], y.variable_indices
        )
    assert y_best is not None
    return _select_strongest(x_parts, x.variable_indices), y_best


def _count_chunk(
    compute_statistics: Callable[[Array], Array],
    adjustment: RowAdjustment,
    max_count: int,
    executor: Executor,
    chunk: ColumnChunk,
) -> NullCounts:
    def count_block(indices: Array) -> NullCounts:
        variables = _normalize_variables(chunk.adjust_variables(indices, adjustment))
        statistics = compute_statistics(variables)
        return NullCounts.from_statistics(chunk.variable_indices[indices[:, 0]], statistics)

    blocks = list(chunk.split_variables(max_count))
    return reduce(NullCounts.merge_counts, executor(count_block, blocks))


def _normalize_variables(variables: Array) -> Array:
    """`variables` (v, w, n) in single precision, each with a total sum of squares of 1."""
    xp = get_namespace(variables)
    variables *= invert_root(xp.sum(vecdot(variables, variables), axis=1))[:, None, None]
    return xp.astype(variables, xp.float32)


def _compute_y_statistics(factor: Array, permutations: Permutations, variables: Array) -> Array:
    """(v, 1 + L) for the `variables` (v, w, n) of Y, against the `factor` (1, k, n) of X."""
    xp, (v, w, n) = get_namespace(variables), variables.shape
    flat, parts = xp.reshape(variables, (-1, n)), []
    variances = permutations.adjustment.fit_variances(factor) if permutations.has_spline else None
    for draws in split_batches(1 + permutations.count, v * w * n):
        permuted = xp.reshape(permutations.permute_columns(flat, draws), (-1, n))
        products = permuted @ factor[0, ...].T
        parts.append(xp.sum(xp.reshape(vecdot(products, products), (v, w, -1)), axis=1))
        if variances is not None:
            squares = xp.reshape((permuted * permuted) @ variances.T, (v, w, -1))
            parts[-1] *= invert_nonzero(xp.sum(squares, axis=1))
    return xp.concat(parts, axis=1)


def _correlate_chunk(
    adjustment: RowAdjustment, others: Array, other_positions: Array, chunk: ColumnChunk
) -> tuple[StrongestCorrelations, StrongestCorrelations]:
    """The strongest correlation of each of the chunk's columns, and of each of the `others`."""
    correlations = to_host(adjustment.standardize_columns(chunk.values) @ others.T)

    def select_columns(values: Array, own: Array, other: Array) -> StrongestCorrelations:
        magnitudes = np.abs(values).round(CORRELATION_DECIMALS)
        is_largest = magnitudes == magnitudes.max(axis=1, keepdims=True)
        best = np.where(is_largest, other, -1).argmax(axis=1)
        return StrongestCorrelations(values[np.arange(len(own)), best], own, other[best])

    return (
        select_columns(correlations, chunk.positions, other_positions),
        select_columns(correlations.T, other_positions, chunk.positions),
    )


def _select_strongest(
    parts: Iterable[StrongestCorrelations], variable_indices: Array
) -> StrongestCorrelations:
    """One entry for each variable, from any number for its coded columns."""
    correlation, own, other = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort(
        [other, own, np.abs(correlation).round(CORRELATION_DECIMALS), variable_indices[own]]
    )
    sorted_columns = own[order]
    sorted_variables = variable_indices[sorted_columns]
    is_last = np.diff(sorted_variables, append=-1) != 0
    best = order[is_last]
    return StrongestCorrelations(correlation[best].clip(-1, 1), own[best], other[best])
