"""Indicator codings that each resample learns: quantile bins, and merges of rare levels.

A rule gives (K, v) parameters for the K coded columns of v variables. They are stored as the
transform's `centre`, which indicators do not otherwise use, and so are saved with the model.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from crossblock.core.arrays import Array
from crossblock.core.backend import Backend, get_namespace, to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.preprocessing.coding import MISSING_CODE, IndicatorMatrix
from crossblock.core.sources import FULL_SLICE

# The parameter of a column that takes every level without a column of its own, or none.
POOLED_CODE, UNUSED_CODE = -2, -3


class BinningRule(Protocol):
    def fit_parameters(self, values: Array, weights: Array, bin_count: int) -> Array:
        """(bin_count, v) parameters, from `values` (n, v) under `weights` (n,)."""

    def assign_bins(self, values: Array, parameters: Array) -> Array:
        """(n, v) each value's bin, or MISSING_CODE."""


class QuantileRule:
    """The parameters are the bins' inclusive upper edges."""

    def fit_parameters(self, values: Array, weights: Array, bin_count: int) -> Array:
        ordered = np.sort(np.repeat(values, np.ceil(weights).astype(int), axis=0), axis=0)
        last = np.maximum(np.count_nonzero(ordered == ordered, axis=0) - 1, 0)
        ranks, remainders = np.divmod(last * np.arange(1, bin_count + 1)[:, None], bin_count)
        lower, upper = (
            np.take_along_axis(ordered, ranks + step, 0) for step in (0, remainders > 0)
        )
        edges = lower + (upper - lower) * (remainders / bin_count)
        # An edge at the maximum would merge a common top value with all lower ones.
        below = np.max(ordered, axis=0, where=ordered < edges[-1], initial=-np.inf)
        edges = np.where((edges == edges[-1]) & np.isfinite(below), below, edges)
        edges[-1] = np.inf
        return edges

    def assign_bins(self, values: Array, parameters: Array) -> Array:
        return _count_lower_edges(values, parameters, np.isnan(values))


@dataclass(frozen=True)
class AdjacentMergeRule:
    """Merges ordered levels into runs of at least `min_count` rows, from the more frequent end.

    The values are level codes, and the parameters each run's highest observed code.
    """

    min_count: int

    def fit_parameters(self, values: Array, weights: Array, bin_count: int) -> Array:
        counts = _count_levels(values, weights)
        is_observed, columns = counts > 0, np.arange(counts.shape[1])
        first, last = (c[(c > 0).argmax(axis=0), columns] for c in (counts, counts[::-1]))
        forward, backward = self._number_runs(counts), self._number_runs(counts[::-1])[::-1]
        runs = np.where(first >= last, forward, backward[0] - backward)
        edges = np.full((bin_count, counts.shape[1]), np.inf)
        for code, is_inner in enumerate(is_observed & (runs < runs[-1])):
            edges[runs[code, is_inner], is_inner] = code
        return edges

    def assign_bins(self, values: Array, parameters: Array) -> Array:
        return _count_lower_edges(values, parameters, values == MISSING_CODE)

    def _number_runs(self, counts: Array) -> Array:
        """This greedy rule gives the most runs, so no subset of the rows needs more columns."""
        runs, (closed, totals) = np.empty(counts.shape, int), np.zeros((2, counts.shape[1]))
        for code, level_counts in enumerate(counts):
            runs[code], totals = closed, totals + level_counts
            closed, totals = closed + (totals >= self.min_count), totals * (totals < self.min_count)
        return np.minimum(runs, np.maximum(closed - 1, 0).astype(int))


@dataclass(frozen=True)
class PooledMergeRule:
    """Pools the levels of fewer than `min_count` rows; a rare pool takes the next rarest too.

    The values are level codes, and the parameters the code that each column holds.
    """

    min_count: int

    def fit_parameters(self, values: Array, weights: Array, bin_count: int) -> Array:
        counts = _count_levels(values, weights)
        is_kept, columns = counts >= self.min_count, np.arange(counts.shape[1])
        pooled_counts = (counts * ~is_kept).sum(axis=0)
        rarest = np.where(is_kept, counts, np.inf).argmin(axis=0)
        is_kept[rarest, columns] &= (pooled_counts == 0) | (pooled_counts >= self.min_count)
        parameters = np.full((bin_count, len(columns)), float(UNUSED_CODE))
        codes, variables = np.nonzero(is_kept)
        parameters[is_kept.cumsum(axis=0)[is_kept] - 1, variables] = codes
        parameters[is_kept.sum(axis=0)[pooled_counts > 0], pooled_counts > 0] = POOLED_CODE
        return parameters

    def assign_bins(self, values: Array, parameters: Array) -> Array:
        bins = np.full(values.shape, MISSING_CODE, np.int16)
        for index, codes in enumerate(parameters):  # the pool follows the kept levels
            is_pooled = (codes == POOLED_CODE) & (bins == MISSING_CODE) & (values != MISSING_CODE)
            bins[(values == codes) | is_pooled] = index
        return bins


@dataclass(frozen=True)
class BinnedMatrix:
    """The indicators of the bins that a `rule` assigns to host `values` (n, v), bin by bin."""

    values: Array
    rule: BinningRule
    bin_count: int
    backend: Backend

    def fit_transform(self, W: Array) -> ColumnTransform:
        parameters = np.stack([self._fit_parameters(weights) for weights in to_host(W)])
        centre = self.backend.convert_floats(parameters.reshape(len(parameters), -1))
        fill = self.backend.namespace.concat(
            [
                matrix.fit_transform(W[part, :]).fill
                for part, matrix in self._iterate_matrices(centre)
            ]
        )
        origin = self.backend.namespace.zeros_like(fill[0, :])
        return replace(ColumnTransform.create_identity(origin, fill), centre=centre)

    def multiply_left(
        self, transform: ColumnTransform, B: Array, *, is_centred: bool = False
    ) -> Array:
        return self._map_resamples(transform, lambda X, t, part: X.multiply_left(t, B[part, ...]))

    def multiply_right(self, transform: ColumnTransform, A: Array) -> Array:
        return self._map_resamples(transform, lambda X, t, part: X.multiply_right(t, A[part, ...]))

    def to_dense(self, transform: ColumnTransform) -> Array:
        return self._map_resamples(transform, lambda X, t, _: X.to_dense(t))

    def _fit_parameters(self, weights: Array) -> Array:
        # A bootstrap follows the coded columns of the fit, so its draws keep the fit's merges.
        if weights.max() > 1 and not isinstance(self.rule, QuantileRule):
            weights = np.ones(len(weights))
        return self.rule.fit_parameters(self.values, weights, self.bin_count)

    def _iterate_matrices(self, centre: Array) -> Iterator[tuple[slice, IndicatorMatrix]]:
        """Each run of resamples with equal parameters, and its indicators."""
        parameters = to_host(centre)
        starts = [
            0,
            *(np.flatnonzero((parameters[1:] != parameters[:-1]).any(axis=1)) + 1).tolist(),
        ]
        for start, stop in zip(starts, [*starts[1:], len(parameters)], strict=True):
            bins = self.rule.assign_bins(self.values, parameters[start].reshape(self.bin_count, -1))
            yield (
                slice(start, stop),
                IndicatorMatrix(self.backend.convert_array(bins), self.bin_count),
            )

    def _map_resamples(
        self,
        transform: ColumnTransform,
        compute: Callable[[IndicatorMatrix, ColumnTransform, slice], Array],
    ) -> Array:
        parts = [
            compute(matrix, transform.select_columns(FULL_SLICE, part), part)
            for part, matrix in self._iterate_matrices(transform.centre)
        ]
        return parts[0] if len(parts) == 1 else get_namespace(parts[0]).concat(parts)


def _count_levels(codes: Array, weights: Array) -> Array:
    """(levels, v) how many of the rows with a weight have each code."""
    rows = codes if weights.all() else codes[weights > 0]
    return np.array(
        [np.count_nonzero(rows == code, axis=0) for code in range(max(int(codes.max()), 0) + 1)]
    )


def _count_lower_edges(values: Array, edges: Array, is_missing: Array) -> Array:
    bins = np.zeros(values.shape, np.int8 if len(edges) < 128 else np.int16)
    for edge in edges[:-1]:
        bins += values > edge
    bins[is_missing] = MISSING_CODE
    return bins
