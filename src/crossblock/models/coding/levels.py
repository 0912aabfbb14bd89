"""Finding the levels of columns, and converting values to level codes.

Integer columns with a small range, such as 20,000 genotypes, are vectorized across the table.
Other columns are factorized individually.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from crossblock.core.arrays import CACHE_SIZE, Array, split_batches, take_indices
from crossblock.core.backend import get_backend, get_namespace, move_like, to_host
from crossblock.core.chunk_operations import reduce_extremes
from crossblock.core.preprocessing.coding import MISSING_CODE
from crossblock.core.sources import FULL_SLICE
from crossblock.data.genotypes import find_call_spellings, is_call
lazy from crossblock.models.coding.frame import Frame

# An integer column whose range is below this is compared with each possible value.
SMALL_SPAN = 16
MAX_AUTO_LEVEL_COUNT = 10

_find_cached_spellings = lru_cache(1024)(find_call_spellings)


# A column's codes, with MISSING_CODE for a missing value; its distinct values; whether they are
# ordered.
type Factorization = tuple[Array, list[Any], bool]


def factorize_column(column: pd.Series) -> Factorization:
    values = column.array
    if isinstance(values, pd.Categorical):
        present = np.bincount(values.codes + 1, minlength=len(values.categories) + 1)[1:] > 0
        code_map = np.array([*(present.cumsum() - 1), MISSING_CODE], values.codes.dtype)
        return code_map[values.codes], list(compress(values.categories.tolist(), present)), True
    codes, distinct = values.factorize()
    return codes.astype(np.min_scalar_type(-1 - len(distinct))), distinct.tolist(), False


@dataclass(frozen=True)
class LevelSummary:
    """The levels and (2, v) `ranges` of columns. A range is NaN for text or an empty column.

    The `is_small` columns have their levels concatenated in `small_levels`, the others in `lists`.
    """

    is_integer: Array
    counts: Array
    ranges: Array
    is_small: Array
    small_levels: Array
    lists: dict[int, list[Any]]

    @classmethod
    def concatenate_chunks(cls, parts: Sequence[tuple[slice, LevelSummary]]) -> LevelSummary:
        """Concatenate the summaries of consecutive column chunks."""
        lists = {
            part.start + j: level_list
            for part, item in parts
            for j, level_list in item.lists.items()
        }
        *arrays, _ = zip(*(vars(item).values() for _, item in parts), strict=True)
        is_integer, counts, ranges, is_small, levels = (
            np.concatenate(item, axis=-1) for item in arrays
        )
        return cls(is_integer, counts, ranges, is_small, levels, lists)

    def flatten_levels(self, selected: Array, others: dict[int, list[Any]]) -> tuple[Array, Array]:
        """Return the level counts and concatenated levels of `selected` columns and `others`."""
        counts = self.counts * selected
        counts[list(others)] = [len(levels) for levels in others.values()]
        lists = {j: levels for j, levels in self.lists.items() if selected[j]} | others
        levels, ends = np.empty(counts.sum(), object if lists else int), counts.cumsum()
        kept = np.repeat(selected[self.is_small], self.counts[self.is_small])
        levels[np.repeat(self.is_small, counts)] = self.small_levels[kept]
        for j, level_list in lists.items():
            levels[ends[j] - len(level_list) : ends[j]] = np.fromiter(level_list, object)
        return counts, levels


def summarize_levels(frame: Frame, is_auto: Array, is_nominal: Array) -> LevelSummary:
    """Find the levels of `is_nominal` columns, and of `is_auto` ones with text or integers."""
    numeric, column_count = frame.numeric, frame.shape[1]
    is_integer, is_small = np.zeros((2, column_count), bool)
    counts, levels = np.zeros(column_count, int), np.empty(0, int)
    ranges = np.full((2, column_count), np.nan)
    if numeric.any():
        values = frame.numbers
        low, high = to_host([reduce_extremes(is_maximum, values) for is_maximum in (False, True)])
        ranges[:, numeric] = low, high
        is_integer[numeric] = selected = _find_integer_columns(
            values, (is_auto | is_nominal)[numeric]
        )
        is_small[numeric], small_counts, levels = _find_small_levels(values, selected, low, high)
        counts[is_small] = small_counts
    lists = {}
    for j in np.flatnonzero(
        ~is_small & (is_nominal | (is_auto & (is_integer | ~numeric)))
    ).tolist():
        if (
            numeric[j]
            and is_auto[j]
            and (count := frame.cells.iloc[:, j].nunique()) > MAX_AUTO_LEVEL_COUNT
        ):
            counts[j] = count  # continuous, so its levels are not needed
        else:
            lists[j] = get_levels(frame.get_factorization(j))
            counts[j] = len(lists[j])
    return LevelSummary(is_integer, counts, ranges, is_small, levels, lists)


def _find_integer_columns(values: Array, candidates: Array) -> Array:
    """Return the mask of `candidates` that contain only integers and missing values."""
    xp, is_integer = get_namespace(values), candidates.copy()
    if not xp.isdtype(values.dtype, "real floating"):
        return is_integer
    # The first rows rule out nearly every column of measurements.
    for rows in (slice(20), FULL_SLICE):
        selected = _select_columns(take_indices(values, rows, 0), is_integer)
        is_integer[is_integer] = ~to_host(xp.any(selected > xp.floor(selected), axis=0))
    return is_integer


def _find_small_levels(
    values: Array, is_integer: Array, low: Array, high: Array
) -> tuple[Array, Array, Array]:
    """Return the mask of integer columns with a small range, their level counts and levels."""
    with np.errstate(invalid="ignore"):
        span = high.astype(np.float64) - low
    is_small = is_integer & (span < SMALL_SPAN) & (np.abs(high.astype(np.float64)) < 2**53)
    values, low, span = _select_columns(values, is_small), low[is_small], span[is_small]
    steps = np.arange(int(span.max(initial=0)) + 1)
    present = (steps == 0) | (steps == span[:, None])
    for step in steps[1:-1].tolist():
        inside = step < span
        level = move_like(np.where(inside, low + low.dtype.type(step), low), values)
        present[:, step] |= inside & to_host(get_namespace(values).any(values == level, axis=0))
    return is_small, present.sum(axis=1), (low.astype(np.int64)[:, None] + steps)[present]


def _select_columns(values: Array, mask: Array) -> Array:
    return values if mask.all() else take_indices(values, np.flatnonzero(mask))


def get_levels(column: Factorization, known: Sequence[Any] = ()) -> list[Any]:
    """Return the levels that occur: in a categorical's own order, else sorted.

    A genotype has one spelling, the `known` one if there is any, and a failed call is no level.
    """
    _, distinct, ordered = column
    if spellings := _get_call_spellings(distinct, known):
        distinct = list(dict.fromkeys(filter(None, (spellings.get(x, x) for x in distinct))))
    if ordered:
        return distinct
    levels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct]
    return sorted(levels, key=lambda x: (0, x) if isinstance(x, int | float) else (1, str(x)))


def _get_call_spellings(distinct: Sequence[Any], known: Sequence[Any]) -> dict[str, str | None]:
    # Thousands of SNPs share a few sets of levels.
    is_genotype = all(map(is_call, distinct))
    return _find_cached_spellings(frozenset(distinct), frozenset(known)) if is_genotype else {}


def encode_numeric_levels(values: Array, levels: Array) -> Array:
    """Encode `values` (n, v) by each column's `levels` (v, L); any other value is MISSING_CODE."""
    backend = get_backend(values)
    xp, dtype = backend.namespace, values.dtype
    if xp.isdtype(dtype, "integral"):
        # Bytes are compared as bytes, unless a level is outside their range.
        is_representable = (
            xp.iinfo(dtype).min <= levels.min() and levels.max() <= xp.iinfo(dtype).max
        )
        dtype = dtype if is_representable and not (levels % 1).any() else xp.float64
    elif (levels.astype(np.float32) != levels).any():
        dtype = xp.float64
    level_rows = backend.convert_array(np.ascontiguousarray(levels.T), dtype)
    codes = xp.full_like(values, MISSING_CODE, dtype=xp.int8)
    # Each contiguous slice stays in the CPU cache while it is compared with every level.
    axis = int(backend.is_host and values.strides[0] < values.strides[1])
    for part in split_batches(
        codes.shape[axis], codes.shape[1 - axis], 2 * CACHE_SIZE, backend.size_factor**2
    ):
        rows, columns = (FULL_SLICE, part) if axis else (part, FULL_SLICE)
        chunk = backend.convert_array(values[rows, columns], dtype)
        for level in range(levels.shape[1]):
            matches = chunk == level_rows[level, columns]
            matches = matches.view(np.int8) if backend.is_host else xp.astype(matches, xp.int8)
            codes[rows, columns] += matches * (level + 1)
    return codes


def encode_levels(column: Factorization, levels: Array) -> Array:
    """Encode one column of any type by `levels`; any other value is MISSING_CODE."""
    codes, distinct, _ = column
    code_map = {level: code for code, level in enumerate(levels.tolist())}
    if not all(value in code_map for value in distinct):
        spellings = _get_call_spellings(distinct, levels.tolist())
        distinct = [spellings.get(value, value) for value in distinct]
    return np.array(
        [*(code_map.get(value, MISSING_CODE) for value in distinct), MISSING_CODE], np.int16
    )[codes]
