"""Columns that are not measurements: copies of the target, identifiers and the run order."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from crossblock.analysis.columns import (
    Target,
    is_order_name,
    is_subject_name,
    load_columns,
    normalize_name,
)
from crossblock.core.arrays import sample_indices
from crossblock.data.conversion import is_numeric
from crossblock.data.dataset import Block, StoredFrame

# Every column is tested on a row sample first. Only the columns that pass are tested on all rows.
SAMPLED_ROW_COUNT = 200
# Of a table on disk, only this many cells are read, from its first and last columns.
MAX_LOADED_CELLS, MIN_LOADED_COLUMNS = 4_000_000, 4
# If more columns than this match a rule by their values, the match is a property of the assay.
MAX_MATCH_COUNT = 3
MAX_TARGET_COLUMNS = 20
MIN_OBSERVED_SHARE, MIN_ROW_COUNT = 0.7, 10
# The expected number of columns that reproduce the classes by chance must be below this.
MAX_CHANCE_MATCHES = 0.01
_QUANTITY_NAME = re.compile(
    r"\b(dose|dosage|conc\w*|level|time|age|days?|weeks?|months?|years?|hours?|temp\w*|rank|score"
    r"|count)\b"
)


def screen_columns(
    table: Block, target: Target | None = None, include: Collection[str] = ()
) -> dict[str, str]:
    """Find the columns of `table` that must not be fitted, and the reason for each.

    The columns in `include` are never returned.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> screen_columns(X.assign(code=pd.factorize(y)[0], injection=range(178)), y)
    {'injection': 'the run order', 'code': "a recoded copy of 'cultivar'"}
    """
    frame = _load_bounded(table)
    numbers = frame.select_dtypes("number")
    rows = sample_indices(len(numbers), SAMPLED_ROW_COUNT)
    sample = _RowSample(numbers, rows, numbers.iloc[rows].to_numpy(float))
    reasons, targets = _find_identifiers(frame, sample), pd.DataFrame(target)
    for name, column in targets.items() if targets.shape[1] <= MAX_TARGET_COLUMNS else ():
        copies = []
        if column.nunique() <= column.count() / 2:
            copies += _find_class_codes(sample, column)
        if is_numeric(column) and column.nunique() > 2:
            copies += _find_rescaled_copies(sample, column)
        reasons |= dict.fromkeys(copies, f"a recoded copy of '{name}'")
    return {name: reason for name, reason in reasons.items() if name not in include}


def _load_bounded(table: Block) -> pd.DataFrame:
    if not isinstance(table, StoredFrame):
        return table
    half = max(MIN_LOADED_COLUMNS, MAX_LOADED_CELLS // len(table)) // 2
    return load_columns(table, table.columns[:half].union(table.columns[-half:], sort=False))


class _RowSample(NamedTuple):
    """The `values` in some `rows` of a table's numeric columns, `numbers`."""

    numbers: pd.DataFrame
    rows: np.ndarray
    values: np.ndarray


def _sort_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps between each column's sorted values, and its number of distinct values."""
    steps = np.diff(np.sort(values, axis=0), axis=0)
    return steps, (steps > 0).sum(axis=0) + 1


def _find_identifiers(frame: pd.DataFrame, sample: _RowSample) -> dict[str, str]:
    is_integer = ~(sample.values > np.floor(sample.values)).any(axis=0)
    integers, values = sample.numbers.columns[is_integer], sample.values[:, is_integer]
    steps, level_counts = _sort_columns(values)
    reasons = {}
    text = frame.columns.difference(sample.numbers.columns, sort=False)
    for name in [*integers[level_counts >= 5], *text]:
        if is_subject_name(name) and frame[name].nunique() >= 5:
            reasons[name] = "an identifier"
        elif is_order_name(name) and frame[name].nunique() >= len(frame) / 2:
            reasons[name] = "the run order"
    # Serial numbers have mostly unit steps, which a row sample widens.
    is_dense = (steps <= 4 * len(frame) / len(values)).sum(axis=0) >= len(steps) / 2
    if len(values) == len(frame):
        is_dense &= (steps == 1).sum(axis=0) >= 0.75 * (level_counts - 1)
    is_diverse = level_counts >= max(MIN_ROW_COUNT, np.sqrt(len(values)))
    candidates = sample.numbers.iloc[:, np.flatnonzero(is_integer)[is_dense & is_diverse]]
    serial = [
        name
        for name, column in zip(candidates.columns, candidates.to_numpy(float).T, strict=True)
        if _is_serial_number(column) and not _QUANTITY_NAME.search(normalize_name(name))
    ]
    unnamed = [name for name in serial if name not in reasons]
    if len(unnamed) <= MAX_MATCH_COUNT and len(unnamed) < frame.shape[1]:
        reasons |= dict.fromkeys(unnamed, "a serial number")
    return reasons


def _is_serial_number(column: np.ndarray) -> bool:
    """Whether the values are consecutive integers that each occur equally often."""
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    size = np.bincount(counts).argmax()
    return bool(
        counts.sum() >= MIN_OBSERVED_SHARE * len(column)
        and len(levels) >= size
        and (counts == size).mean() >= 0.95
        and (np.diff(levels) == 1).mean() >= 0.75
    )


def _find_class_codes(sample: _RowSample, target: pd.Series) -> list[str]:
    """Find the columns that the class determines: class codes, and indicators of one class."""
    codes, classes = pd.factorize(target)
    numbers, rows, values = sample
    is_determined = np.ones(values.shape[1], bool)
    for code in np.unique(codes[rows][codes[rows] >= 0]):
        members = values[codes[rows] == code]
        is_determined &= ~(np.fmax.reduce(members) > np.fmin.reduce(members))
    is_determined &= np.fmax.reduce(values) > np.fmin.reduce(values)
    if not is_determined.any():
        return []
    discrete_count = (_sort_columns(values)[1] <= len(classes)).sum()
    copies = []
    for name in numbers.columns[is_determined]:
        column = numbers[name][codes >= 0]
        distinct_counts = column.groupby(codes[codes >= 0]).nunique()
        if column.notna().mean() < MIN_OBSERVED_SHARE or (distinct_counts != 1).any():
            continue
        # The probability that a random arrangement of the column's values is this one.
        counts = column.value_counts().to_numpy()
        probability = np.exp(gammaln(counts + 1).sum() - gammaln(counts.sum() + 1))
        if discrete_count * probability < MAX_CHANCE_MATCHES:
            copies.append(name)
    return copies if len(copies) <= len(classes) + MAX_MATCH_COUNT else []


def _find_rescaled_copies(sample: _RowSample, target: pd.Series) -> list[str]:
    """Find affine functions of the response, or of its rank, logarithm or square root."""
    numbers, rows, values = sample
    transforms, copies = np.array([*_generate_transforms(target)]), dict[str, None]()
    for index, position in np.argwhere(_correlate_columns(values, transforms[:, rows]) ** 2 > 0.99):
        column = numbers.iloc[:, position].to_numpy(float)
        if _is_affine(transforms[index], column) or _is_rounded_from(transforms[0], column):
            copies[numbers.columns[position]] = None
    return list(copies) if len(copies) <= MAX_MATCH_COUNT else []


def _generate_transforms(target: pd.Series) -> Iterator[np.ndarray]:
    response = target.to_numpy(float)
    yield from (response, target.rank().to_numpy(float))
    if target.min() >= 0:
        yield from (np.sqrt(response), np.log1p(response))
    if target.min() > 0:
        yield np.log(response)


def _correlate_columns(values: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """(k, p) Pearson's r of (k, n) `responses` with (n, p) `values`, where both are observed."""
    is_observed = ~np.isnan(values) & ~np.isnan(responses).any(axis=0)[:, None]
    weights, counts = is_observed.astype(float), is_observed.sum(axis=0)
    with np.errstate(all="ignore"):
        x = values - values.sum(axis=0, where=is_observed) / counts
        x[~is_observed] = 0
        y = np.nan_to_num(responses - np.fmin.reduce(responses, axis=1, keepdims=True))
        y_squares = y**2 @ weights - (y @ weights) ** 2 / counts
        return y @ x / np.sqrt(y_squares * np.einsum("ij,ij->j", x, x))


def _is_rounded_from(response: np.ndarray, column: np.ndarray) -> bool:
    # Integer responses may be exact, such as doses, so their step is not a rounding error.
    return bool((response % 1 > 0).any()) and _is_affine(column, response)


def _is_affine(source: np.ndarray, result: np.ndarray) -> bool:
    """Whether `result` is an affine function of `source`, up to the rounding of `result`."""
    is_observed = ~np.isnan(source) & ~np.isnan(result)
    if is_observed.sum() < max(MIN_ROW_COUNT, MIN_OBSERVED_SHARE * len(source)):
        return False
    source, result = source[is_observed], result[is_observed]
    residuals = result - np.polynomial.Polynomial.fit(source, result, 1)(source)
    steps = (10.0**-decimals for decimals in range(7))
    step = next((s for s in steps if np.allclose(result / s, np.round(result / s), 0, 1e-4)), 0)
    # Rounding errors are uniform, with a standard deviation of 0.29 steps.
    return bool(residuals.std() <= max(0.4 * step, 2e-4 * result.std()))
