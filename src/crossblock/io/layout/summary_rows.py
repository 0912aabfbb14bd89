"""Detecting rows such as Mean and SD, which summarize other rows."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from crossblock.data.import_log import ImportLog
from crossblock.data.text import casefold_text
from crossblock.io.layout.grid import Grid
from crossblock.io.layout.group_summaries import (
    MAX_AMBIGUOUS_LENGTH,
    STATISTIC_PATTERNS,
    find_group_summaries,
    has_statistic_name,
)

MAX_SUMMARY_ROW_COUNT = 12

_SUMMARY_NAME = re.compile("|".join(f"(?P<{k}>{v})" for k, v in STATISTIC_PATTERNS.items()))
_QUALIFIER = re.compile(r"\(.*\)$|\b(all|grand|overall|group|column|of|samples|values?)\b")


def count_summary_rows(
    row_names: Sequence[object],
    get_numbers: Callable[[], pd.DataFrame],
    grid: Grid,
    log: ImportLog,
    totals: pd.DataFrame | None = None,
) -> int:
    """The number of final rows whose names and values are statistics of the other rows.

    `totals` has the "sum" and "count" of each column in earlier chunks.
    """
    statistics: list[str] = []
    for name in reversed(row_names):
        if (statistic := _find_statistic(name)) is None:
            break
        statistics.insert(0, statistic)
    numbers = get_numbers() if statistics else pd.DataFrame()
    for row_count in range(min(len(statistics), len(numbers) - 2), 0, -1):
        above, names = numbers.iloc[:-row_count], row_names[-row_count:]
        # A later row that matches its statistic does not confirm an ambiguous name.
        stop = 0 if len(str(names[0])) > MAX_AMBIGUOUS_LENGTH else 1 - row_count
        if any(
            _matches_statistic(numbers.iloc[i], statistics[i], above, totals)
            for i in range(-row_count, stop)
        ):
            _log_summaries(names, grid, log)
            return row_count
    return 0


def drop_summaries(
    cells: pd.DataFrame, labels: pd.DataFrame, final_count: int, grid: Grid, log: ImportLog
) -> pd.DataFrame:
    """`cells` without its last `final_count` rows and the group summaries that `labels` names."""
    stop = len(cells) - final_count
    mask = np.arange(len(cells)) >= stop
    for _, names in labels.select_dtypes(exclude="number").items():
        if has_statistic_name(names.iloc[:stop]):
            is_summary = find_group_summaries(names, cells) & ~mask
            _log_summaries(names[is_summary].tolist(), grid, log)
            mask |= is_summary
    return cells[~mask] if mask[:stop].any() else cells.iloc[:stop]


def _log_summaries(names: Sequence[object], grid: Grid, log: ImportLog) -> None:
    log.add_entry("summary_rows", f"Left out of {grid.name}, as a summary of the others", names)


def _find_statistic(name: object) -> str | None:
    """The key of `STATISTIC_PATTERNS` for a row name such as ``Mean (n = 30)`` or ``%CV``."""
    key = _QUALIFIER.sub("", casefold_text(name)).strip(" :.")
    match = _SUMMARY_NAME.fullmatch(key) or _SUMMARY_NAME.fullmatch(key.strip(" :.%"))
    return match and match.lastgroup


def _matches_statistic(
    row: pd.Series, statistic: str, above: pd.DataFrame, totals: pd.DataFrame | None
) -> bool:
    """Whether at least half of the values in `row` equal that statistic of their columns."""
    row = row.dropna()
    above = above[row.index]
    sums, counts, sd = above.sum(), above.count(), above.std()
    if totals is not None:
        totals = totals.reindex(row.index, fill_value=0)
        sums, counts = sums + totals["sum"], counts + totals["count"]
    mean = sums / counts
    # Spreadsheets round these rows, and divide the variance by n or by n - 1.
    is_location = partial(np.isclose, row, rtol=0.01, atol=0.1 * sd.fillna(0))
    is_spread = partial(np.isclose, row, rtol=0.1)
    match statistic:
        case "sum" | "mean":
            matches = np.isclose(row, sums, rtol=0.01) | is_location(mean)
        case "median" | "min" | "max":
            matches = is_location(above.agg(statistic))
        case "sd" | "se" | "variance":
            expected = {"sd": sd, "se": sd / np.sqrt(counts), "variance": sd**2}[statistic]
            matches = is_spread(expected)
        case "cv":
            matches = is_spread(sd / mean) | is_spread(100 * sd / mean)
        case "count":
            matches = np.isclose(row, counts)
        case _:
            return False
    return bool(2 * matches.sum() >= len(matches))
