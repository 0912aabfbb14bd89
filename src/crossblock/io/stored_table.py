"""Tables whose numbers stay on disk, to be read in chunks locally or by Dask workers."""

import pickle
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
lazy import dask

from crossblock.core.arrays import Array, split_batches
from crossblock.core.sources import FULL_SLICE, Chunk, Source
from crossblock.core.views import MappedSource
from crossblock.data.dask import ScheduledSource
from crossblock.data.dataset import Block, StoredFrame
from crossblock.data.table import Table
from crossblock.errors import InputError, Message, format_labels
from crossblock.io.files import check_memory_limit
from crossblock.io.options import EXCLUDE, ReadOptions
from crossblock.io.parsed_table import ParsedTable, find_text_columns

# 64 MB, so that the scheduling overhead is small relative to a task.
TASK_CELL_COUNT = 2**23


@dataclass(frozen=True, kw_only=True)
class StoredTable(ParsedTable):
    """`cells` has only the label columns. A column of `numbers` is loaded if it has a role."""

    numbers: Table
    column_order: list[str]

    @cached_property
    def columns(self) -> list[str]:
        return self.column_order

    @cached_property
    def _frame(self) -> StoredFrame:
        return StoredFrame(**vars(replace(self.numbers, samples=self.ids, name=self.name)))

    def has_column(self, name: str) -> bool:
        return name in self.cells.columns or name in self._frame.columns

    def drop_columns(self, names: Collection[str]) -> Self:
        order = [name for name in self.column_order if name not in names]
        return replace(super().drop_columns(names), column_order=order)

    def get_stored(self, samples: pd.Index | None, columns: Sequence[str]) -> StoredFrame | None:
        is_loaded = self.cells.columns.isin(columns).any()
        return None if is_loaded else self._frame.reindex(samples, columns)

    def get_numeric_block(self, samples: pd.Index, columns: Sequence[str]) -> Block:
        loaded = self.cells.columns[self.cells.columns.isin(columns)].tolist()
        text = find_text_columns(self.parse_values(samples, loaded))
        others = self.parse_values(None, [name for name in loaded if name not in text])
        if numeric := others.dropna(axis=1, how="all").columns.tolist():
            raise InputError(
                f"In {self.name}, {format_labels(numeric)} holds numbers as text. The file is too "
                "large to convert: save that as a column of numbers, ",
                Message("or leave it out with ", EXCLUDE, "."),
            )
        return self._frame.reindex(samples, pd.Index(columns).drop(loaded).tolist())

    def _get_cells(self, columns: Sequence[str]) -> pd.DataFrame:
        if not (stored := [name for name in columns if name not in self.cells.columns]):
            return self.cells[list(columns)]
        check_memory_limit(self.name, 8 * len(self.ids) * len(stored))
        return pd.concat([self.cells, self._frame.load_columns(stored)], axis=1)[list(columns)]


def configure_source(source: Source, options: ReadOptions) -> Source:
    """Apply `options.on_workers` and `options.missing` to `source`."""
    if options.on_workers and not source.in_memory:
        source = WorkerSource(source)
    codes = options.notation.missing_codes
    if 0 in codes and source.density != 1:
        raise InputError("A sparse matrix cannot take 0 as missing. Store such cells as NaN.")
    return MappedSource(source, lambda _: partial(_mask_codes, codes)) if codes else source


def _mask_codes(codes: list[float], chunk: Chunk) -> Chunk:
    chunk = chunk.copy()
    values = chunk if isinstance(chunk, np.ndarray) else chunk.data
    # A float32 file holds the code -9.9 only to that precision.
    values[np.isin(values, [*codes, *np.array(codes, np.float32)])] = np.nan
    return chunk


class WorkerSource(ScheduledSource):
    """A file of which each Dask worker reads its own chunks, so that no values are transferred."""

    def __init__(self, file: Source) -> None:
        self.file, self.shape = file, file.shape

    @property
    def axis(self) -> int:
        return self.file.axis

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        return self.file.read(rows, columns)

    def split_axis(self, axis: int, chunk_size: int | None) -> list[slice]:
        return split_batches(self.shape[axis], self.shape[1 - axis], TASK_CELL_COUNT)

    def create_jobs(self, axis: int, chunk_functions: list[Callable[[Chunk], Any]]) -> list[Any]:
        file = dask.delayed(pickle.dumps(self.file))
        pairs = zip(chunk_functions, self.split_axis(axis, None), strict=True)
        return [dask.delayed(partial(run_on_chunk, task, axis, part))(file) for task, part in pairs]


def run_on_chunk[R](task: Callable[[Chunk], R], axis: int, part: slice, file: bytes) -> R:
    try:
        # Deserialized on the worker, so that the scheduler needs no access to the file.
        chunk = pickle.loads(file).read(*((FULL_SLICE, part) if axis else (part, FULL_SLICE)))
    except OSError as error:
        raise InputError(
            f"A Dask worker cannot read the table ({error}). "
            "Every worker needs the file under the same path: put it on a shared disk."
        ) from None
    return task(chunk)
