"""Result tables as CSV that is safe to open in a spreadsheet, and summaries as strict JSON."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
lazy import msgspec

from crossblock.core.arrays import split_batches

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_BATCH_CELL_COUNT = 100_000


def write_csv(
    table: pd.DataFrame | pd.Series, target: str | Path | TextIO, *, header: bool = True
) -> None:
    """Write a table with its labels first, every digit of its numbers, and missing values empty.

    Text that a spreadsheet would run as a formula gets an apostrophe before it. Each level of the
    index takes a column, and levels of the column labels are joined by spaces.

    Examples
    --------
    >>> import sys
    >>> labels = pd.Index(["urea", "=1+1"], name="variable")
    >>> write_csv(pd.Series([-0.1, None], labels, name="vip"), sys.stdout)
    variable,vip
    urea,-0.1
    '=1+1,
    """
    if isinstance(target, str | Path):
        with Path(target).open("w", encoding="utf-8", newline="") as stream:
            return write_csv(table, stream, header=header)
    frame = pd.DataFrame(table)
    if header:
        names = ["" if name is None else name for name in frame.index.names]
        names += [" ".join(map(str, c)) if isinstance(c, tuple) else c for c in frame.columns]
        target.write(",".join(map(_format_text, names)) + "\n")
    parts = frame.index.to_frame(index=False), frame
    columns = [column for part in parts for _, column in part.items()]
    for rows in split_batches(len(frame), len(columns), _BATCH_CELL_COUNT):
        cells = zip(*(_format_column(column.iloc[rows]) for column in columns), strict=True)
        target.write("\n".join(map(",".join, cells)) + "\n")
    return None


def _format_column(column: pd.Series) -> list[str]:
    if column.dtype.kind == "f":
        # msgspec finds the same shortest digits as `repr`, in a tenth of the time.
        values = column.to_numpy(float, na_value=np.nan)
        cells = msgspec.json.encode(values.tolist()).decode()[1:-1].split(",")
        for row in np.flatnonzero(np.isinf(values)):  # JSON has no infinity
            cells[row] = str(values[row])
    else:
        cells = list(map(str if column.dtype.kind in "biu" else _format_text, column.tolist()))
    for row in np.flatnonzero(column.isna().to_numpy()):
        cells[row] = ""
    return cells


def _format_text(cell: object) -> str:
    text = str(cell)
    if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_json(data: object, path: str | Path) -> None:
    """Write `to_json_types` of the data, indented."""
    text = json.dumps(to_json_types(data), indent=2, allow_nan=False)
    Path(path).write_text(text + "\n", encoding="utf-8")


def to_json_types(data: object) -> object:
    """Convert arrays, tables, paths and dataclasses to JSON types, and NaN or infinity to None.

    Examples
    --------
    >>> to_json_types({"q2": np.float64("nan"), "sizes": pd.Series({1: np.int64(6)})})
    {'q2': None, 'sizes': {'1': 6}}
    """
    match data:
        case np.datetime64() | np.timedelta64():
            return str(data)
        case np.generic():
            return to_json_types(data.item())
        case float():
            return data if math.isfinite(data) else None
        case None | str() | int():
            return data
        case Mapping() | pd.Series() | pd.DataFrame():
            return {str(key): to_json_types(value) for key, value in data.items()}
        case np.ndarray() | pd.Index():
            return to_json_types(data.tolist())
        case list() | tuple() | range():
            return [to_json_types(value) for value in data]
        case set() | frozenset():
            return [to_json_types(value) for value in sorted(data, key=str)]
        case _ if data is pd.NA or data is pd.NaT:
            return None
        case _ if dataclasses.is_dataclass(data):
            return {f.name: to_json_types(getattr(data, f.name)) for f in dataclasses.fields(data)}
    return str(data)
