"""The grid of any format that a library loads as a DataFrame."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from crossblock.core.arrays import split_batches
from crossblock.data.alignment import is_default_index
from crossblock.data.text import normalize_text
from crossblock.errors import InputError
from crossblock.io.cells import format_cell, normalize_cells
from crossblock.io.layout.grid import Grid
from crossblock.io.options import ReadContext
from crossblock.io.parsed_table import replace_columns

_TEXT_DTYPE = pd.StringDtype(na_value=np.nan)


class FrameGrid(Grid):
    def __init__(self, name: str, frame: pd.DataFrame, context: ReadContext):
        if any(frame.index.names) or not is_default_index(frame.index):
            index_names = [name or "" for name in frame.index.names]
            frame = frame.reset_index(names=index_names, allow_duplicates=True)
        self.name, self.notation = name, context.options.notation
        self.header = [normalize_text(str(name)) for name in frame.columns.tolist()]
        self._set_frame(frame)

    def skip_rows(self, row_count: int) -> None:
        self._set_frame(self._frame.iloc[row_count:])

    def _set_frame(self, frame: pd.DataFrame) -> None:
        if frame.empty:
            raise InputError(f"{self.name} has no rows to read. Export it again.")
        frame.index, frame.columns = map(pd.RangeIndex, frame.shape)
        self._frame = frame
        head = frame.head(max(12, 20_000 // len(self.header)))
        self.preview = list(map(normalize_cells, _format_rows(head)))

    def read_body(self, text_indices: Collection[int]) -> pd.DataFrame:
        converted = {}
        for index, dtype in enumerate(self._frame.dtypes):
            is_ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
            is_supported = dtype.kind in "iuf" or dtype == _TEXT_DTYPE or is_ordered
            if index in text_indices or not is_supported:
                converted[index] = self.read_column(index).replace("", None)
            elif isinstance(dtype, pd.api.extensions.ExtensionDtype) and dtype.kind in "iuf":
                converted[index] = self._frame[index].astype(float)
        frame, codes = replace_columns(self._frame, converted), self.notation.missing_codes
        return frame.mask(frame.isin(codes)) if codes else frame

    def read_column(self, index: int) -> pd.Series:
        if (cells := self._frame[index]).dtype == "str":
            return cells.fillna("")
        if cells.dtype.kind in "iub" and not cells.hasnans:
            return cells.astype(str)
        return pd.Series([cell for (cell,) in _format_rows(self._frame[[index]])], dtype=str)

    def read_rows(self) -> Iterator[list[str]]:
        for batch in split_batches(len(self._frame), len(self.header), 100_000):
            yield from filter(any, _format_rows(self._frame.iloc[batch]))


def _format_rows(frame: pd.DataFrame) -> list[list[str]]:
    cells = frame.to_numpy(dtype=object)
    return [list(map(format_cell, row)) for row in np.where(pd.isna(cells), "", cells).tolist()]
