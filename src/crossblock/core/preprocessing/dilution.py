"""Steps that correct for dilution: each row is divided by a median of its values or quotients."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from crossblock.core.arrays import Array, split_batches
from crossblock.core.backend import to_host
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.preprocessing.rows import (
    find_kept_columns,
    gather_columns,
    map_rows,
    select_host_columns,
)
from crossblock.core.preprocessing.step import PreprocessingStep, StatelessStep
from crossblock.core.sources import CHUNK_SIZE, COLUMNS, FULL_SLICE, MAX_CACHED_SIZE


@dataclass(frozen=True)
class MedianNormalization(StatelessStep):
    """Divides each row by the median of its positive values."""

    type_tag: ClassVar[str] = "median-normalization"

    @property
    def needs_non_negative(self) -> bool:
        return True

    @property
    def preserves_sign(self) -> bool:
        return True

    def transform_matrix(self, X: DesignMatrix, state: None) -> DesignMatrix:
        return map_rows(X, partial(_divide_by_factors, np.ones(X.shape[1])[find_kept_columns(X)]))

    def describe_method(self) -> str:
        return "Each sample was divided by the median of its positive values."


@dataclass(frozen=True)
class QuotientNormalization(PreprocessingStep[Array]):
    """PQN. The state is the reference: the training medians of the kept columns."""

    type_tag: ClassVar[str] = "quotient-normalization"

    @property
    def preserves_sign(self) -> bool:
        return True

    def fit_state(self, X: DesignMatrix, W: Array) -> Array:
        (weights,) = to_host(W)
        medians = [compute_column_medians(block, weights) for block in _iterate_column_blocks(X)]
        return np.concatenate(medians)[find_kept_columns(X)]

    def transform_matrix(self, X: DesignMatrix, state: Array) -> DesignMatrix:
        return map_rows(X, partial(_divide_by_factors, to_host(state)))

    def describe_method(self) -> str:
        return (
            "Each sample was corrected by probabilistic quotient normalisation (Dieterle et al. "
            "2006), with the training medians as the reference."
        )


class SortedColumns:
    """The order of each column of `rows`, which serves the medians of any weights."""

    def __init__(self, rows: Array) -> None:
        missing_mask = np.isnan(rows)
        self.columns = np.ascontiguousarray(np.where(missing_mask, np.inf, rows).T)
        self.order, self.missing_counts = np.argsort(self.columns), missing_mask.sum(axis=0)

    def compute_medians(self, weights: Array, fill: Array | float = 0) -> Array:
        """(p,) the medians under `weights` (n,), with `fill` (p,) for the missing values."""
        (p, n), indices = self.order.shape, np.arange(len(self.order))
        # In integers, one cumulative sum can run through all columns without losing precision.
        unit_count = min(2**48, 2**62 // p)
        units = np.rint(weights * (unit_count / weights.sum(dtype=np.float64))).astype(np.int64)
        cumulative, total = units.take(self.order).ravel(), units.sum()
        np.cumsum(cumulative, out=cumulative)
        starts = indices * total

        def find_quantiles(ranks: Array) -> Array:
            positions = cumulative.searchsorted((starts + ranks).T).T
            return np.where(ranks > 0, self.columns[indices, self.order.take(positions)], -np.inf)

        # The margin of n units exceeds the rounding of the weights.
        middle = np.array([[total // 2 - n], [total // 2 + n]])
        medians = find_quantiles(middle)
        if self.missing_counts.any():
            # The fill value is the median, unless the observed values bound it.
            ends = (indices + 1) * n - self.missing_counts
            missing_units = starts + total - cumulative[ends - 1] * (ends > 0)
            medians = np.clip(fill, find_quantiles(middle - missing_units), medians)
        return medians.mean(axis=0)


def compute_dilution_factors(rows: Array, reference: Array) -> Array:
    """(n,) the median of each row's quotients with `reference`; 1 if there is none.

    Only positive values and references count: a zero says nothing about the dilution.
    """
    quotients, (n, p) = rows / np.where(reference > 0, reference, np.inf), rows.shape
    first = np.count_nonzero(reference <= 0)
    if first < p - 1 and rows.min(initial=1) > 0:
        # The median has the same rank in every row, so a partition replaces the sort.
        rank = (first + p) // 2
        quotients.partition(rank, axis=1)
        upper = quotients[:, rank]
        return upper if (first + p) % 2 else (quotients[:, :rank].max(axis=1) + upper) / 2
    quotients.sort(axis=1)
    firsts = np.count_nonzero(quotients <= 0, axis=1)
    lower, upper = (
        quotients[np.arange(n), np.minimum((firsts + p - offset) // 2, p - 1)] for offset in (1, 0)
    )
    return np.where(upper > 0, (lower + upper) / 2, 1)


def compute_column_medians(rows: Array, weights: Array) -> Array:
    """(p,) weighted medians. An integer weight is equivalent to that many copies of the row."""
    total = weights.sum(dtype=np.float64)
    if total > 2 * len(rows) or (weights % 1).any():
        return SortedColumns(rows).compute_medians(weights)
    # Sorting contiguous values is several times faster than an indirect sort.
    columns = rows[np.repeat(np.arange(len(rows)), weights.astype(int))].T.copy()
    columns.sort(axis=1)
    return (columns[:, (int(total) - 1) // 2] + columns[:, int(total) // 2]) / 2


def _divide_by_factors(reference: Array, rows: Array) -> Array:
    return rows / compute_dilution_factors(rows, reference)[:, None]


def _iterate_column_blocks(X: DesignMatrix) -> Iterator[Array]:
    """Whole columns, on the host. A source of whole rows takes one pass for each block."""
    source, (n, p) = X.source, X.shape
    if COLUMNS in source.axes:
        task = partial(select_host_columns, FULL_SLICE)
        yield from (block for _, block in source.map_chunks(COLUMNS, lambda _: task, CHUNK_SIZE))
    else:
        parts = split_batches(p, n, MAX_CACHED_SIZE / 4)
        yield from (to_host(gather_columns(source, part)) for part in parts)
