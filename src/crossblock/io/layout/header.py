"""Finding the header, the titles above it and the description rows under it, in the first rows."""

import re
from collections.abc import Sequence
from itertools import pairwise

from crossblock.data.text import get_name_key
from crossblock.io.cells import MISSING_TEXTS, NOT_DETECTED, is_quantity

type Rows = Sequence[Sequence[str]]

# Heuristics inspect at most this many columns, which bounds their cost on a wide table.
SAMPLED_COLUMN_COUNT = 200

_ID_NAME = re.compile(r"#?((.*[ _.-])?id|(sample|subject|patient)id|sample([ _.-]?name)?)")


def is_id_name(name: str) -> bool:
    """Whether a column's `name` indicates sample IDs.

    >>> [is_id_name(name) for name in ("Sample ID", "#SampleID", "uric acid")]
    [True, True, False]
    """
    return bool(_ID_NAME.fullmatch(get_name_key(name)))


def get_trimmed_length(row: Sequence[str]) -> int:
    """The length of `row` without its trailing empty cells."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1]), 0)


def find_header(rows: Rows) -> int:
    """The index of the header in `rows`, at least one of which is not empty.

    >>> find_header([["Plasma study", "", ""], [], ["id", "age", "bmi"], ["A", "31", "24.2"]])
    2
    """
    sizes = [len(row) - row.count("") for row in rows]
    if max(sizes) > 1:
        # In a table of two columns, a comment could be mistaken for R's short header.
        sizes = [
            0 if size == 1 and row[0].startswith(("# ", "sep=")) else size
            for size, row in zip(sizes, rows, strict=True)
        ]
    sorted_sizes = sorted(filter(None, sizes))
    # One overlong row must not determine the width.
    width = sorted_sizes[-2] if len(sorted_sizes) > 3 else sorted_sizes[-1]
    header, *candidates = [i for i, size in enumerate(sizes) if size and 2 * size >= width][:30]
    for candidate in candidates:
        if is_id_name(rows[header][0]) and sizes[header] >= width:
            break
        row = rows[candidate]
        if _is_data_row(row, rows[candidate + 1 :]) and not is_id_name(row[0]):
            if sizes[header] >= width - 1 and width > 3:
                break
        elif _is_better_header(rows, candidate, header, width):
            header = candidate
    return header


def _is_better_header(rows: Rows, candidate: int, header: int, width: int) -> bool:
    """Whether the later row `candidate` shows that the row `header` is a title."""
    above, below = ([cell for cell in rows[i] if cell] for i in (header, candidate))
    if len(below) < len(above) or candidate == len(rows) - 1:
        return False
    # A header may omit the name of the ID column, as R's does.
    if len(above) < width - 1:
        return len(below) > len(above)
    follows_empty_row = not any(rows[candidate - 1]) and candidate - header <= 10
    is_longer = len(above) < len(below) and bool(rows[header][0])
    if is_id_name(below[0]):
        return follows_empty_row or is_longer
    return follows_empty_row and is_longer and width <= 3


def _is_data_row(row: Sequence[str], below: Rows) -> bool:
    """Whether `row` is mostly numbers, or labels that recur in their columns."""
    cells = [(j, cell) for j, cell in enumerate(row[:SAMPLED_COLUMN_COUNT]) if cell][1:]
    value_count = sum(
        is_quantity(cell) or any(cell in other[j : j + 1] for other in below) for j, cell in cells
    )
    return 2 * value_count >= len(cells)


def has_values_as_header(header: Sequence[str]) -> bool:
    """Whether `header` holds measurements. Wavelengths are numbers too, but monotonic."""
    cells = [cell for cell in header[:SAMPLED_COLUMN_COUNT] if cell]
    if len(cells) < 3 or not header[0] or not all(map(is_quantity, cells)):
        return False
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return True
    return len({(a < b) - (a > b) for a, b in pairwise(values)}) > 1


def count_description_rows(rows: Rows, missing: frozenset[str] = MISSING_TEXTS) -> int:
    """The number of leading `rows` that describe the columns instead of a sample.

    >>> count_description_rows([["#q2:types", "numeric"], ["A", "31"], ["B", "45"]])
    1
    """
    row_count = 0
    for i, row in enumerate(rows[:10]):
        has_marker = row[0].lower().startswith(("#q2:", '{"importid"'))
        if has_marker or _is_description_row(row, rows[i + 1 :], missing):
            row_count = i + 1
        elif any(map(is_quantity, row[1:SAMPLED_COLUMN_COUNT])):
            break
    return row_count


def _is_description_row(row: Sequence[str], below: Rows, missing: frozenset[str]) -> bool:
    """Whether `row` has words, and no number, in the columns that are numeric `below`."""
    cells = [(j, cell) for j, cell in enumerate(row[:SAMPLED_COLUMN_COUNT]) if cell not in missing]
    if any(is_quantity(cell) for _, cell in cells[1:]):
        return False
    words = set()
    for j, cell in cells:
        tail = [other[j] for other in below[-5:] if j < len(other) and other[j] not in missing]
        if j and tail and not NOT_DETECTED.fullmatch(cell) and all(map(is_quantity, tail)):
            words.add(cell)
    # An ID followed by one repeated word is a sample below the detection limit.
    return len(words) > 1 or (len(words) == 1 and not row[0])
