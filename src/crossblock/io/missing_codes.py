"""Rejecting numbers such as -99 that are far outside their scale, and so mark missing values."""

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.data.dataset import Block
from crossblock.errors import InputError, Message, Parameter
from crossblock.io.parsed_table import ParsedTable

_NEGATIVE_CODES = (-7, -8, -9, -66, -77, -88, -97, -98, -99, -777, -888, -998, -999, -9999, -99999)
_POSITIVE_CODES = (66, 77, 88, 97, 98, 99, 666, 777, 888, 997, 998, 999, 9998, 9999, 99999)
_MAX_RATING, _MIN_GAP = 10, 4
_MAX_COUNT_COLUMNS = 3
# Fewer values do not show a column's scale.
_MIN_VALUE_COUNT = 8


def validate_missing_codes(block: Block, table: ParsedTable) -> None:
    """Raise `InputError` if `block`, which is part of `table`, has an undeclared code."""
    if table.notation.is_complete or not isinstance(block, pd.DataFrame):
        return
    numbers = block.select_dtypes("number")
    if numbers.empty or len(numbers) < _MIN_VALUE_COUNT:
        return
    values = numbers.to_numpy()
    minima = np.fmin.reduce(values, axis=0)
    if (is_rating := _find_rating_columns(values, minima)).any():
        maxima = np.fmax.reduce(values, axis=0)
        is_rating &= (is_rating & ((maxima > _MAX_RATING) | (maxima == 9))).any()
    for columns, find_codes in (
        (np.isin(minima, _NEGATIVE_CODES), _find_negative_codes),
        (is_rating, _find_positive_codes),
    ):
        if columns.any() and (mask := find_codes(values[:, columns])).any():
            raise _create_code_error(numbers.loc[:, columns], mask, table.name)


def _find_negative_codes(values: Array) -> Array:
    """The mask of codes below a rating scale, or repeated among non-negative measurements."""
    is_code = np.isin(values, _NEGATIVE_CODES)
    others = np.where(is_code, np.nan, values)
    low, high = np.fmin.reduce(others, axis=0), np.fmax.reduce(others, axis=0)
    is_rating = (high <= _MAX_RATING) & (low >= -_MAX_RATING / 2) & ~(others % 1 > 0).any(axis=0)
    mask = is_code & (values <= low - _MIN_GAP) & is_rating
    is_negative = is_code & (low >= 0)
    mask = mask | is_negative if is_negative.sum() > 1 else mask
    # Among many columns of signed integers, a few have only such a negative value by chance.
    return np.asarray(mask & (2 * mask.any(axis=0).sum() >= values.shape[1]))


def _find_rating_columns(values: Array, minima: Array) -> Array:
    """The mask of the columns whose first rows are mostly small integers."""
    head = values[:50]
    is_rating = np.isnan(head) | ((head <= _MAX_RATING) & (head == np.floor(head)))
    return np.asarray((minima >= -_MAX_RATING / 2) & (is_rating.mean(axis=0) > 0.5))


def _find_positive_codes(values: Array) -> Array:
    """The mask of codes above the rating scales. In a table of counts, 99 is only a count."""
    is_code, is_large = np.isin(values, _POSITIVE_CODES), values > _MAX_RATING
    is_other = (is_large & ~is_code).any(axis=0) | (values % 1 > 0).any(axis=0)
    mask = is_code & ~is_other
    if mask.any(axis=0).sum() > is_other.sum():
        return np.asarray(mask)
    # A survey has few counts, and those include zeros.
    mask &= (np.fmin.reduce(values, axis=0) > 0) & (is_other.sum() <= _MAX_COUNT_COLUMNS)
    if mask.any():
        return np.asarray(mask)
    # Counts that reach 9 several times also take the values around it.
    is_nine = values == 9
    return np.asarray(is_nine & (is_nine.sum() > 2 and not ((values > 5) & ~is_nine).any()))


def _create_code_error(numbers: pd.DataFrame, mask: Array, file: str) -> InputError:
    row, column = np.argwhere(mask)[0]
    codes = [f"{code:.0f}" for code in dict.fromkeys(numbers.to_numpy()[mask].tolist())]
    others = numbers.iloc[~mask[:, column], column]
    remedies = [part for code in codes for part in (" and ", Parameter("missing", code))]
    return InputError(
        f"{file}, sample '{numbers.index[row]}', column '{numbers.columns[column]}': {codes[0]} "
        f"among values from {others.min():g} to {others.max():g} looks like a code for a missing "
        "value. If it is, add ",
        *remedies[1:],
        Message(". If it is a real value, add ", Parameter("missing", "NA"), "."),
    )
