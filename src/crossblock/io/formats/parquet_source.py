"""Reading a Parquet file's numbers in chunks."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
lazy import pyarrow.parquet

from crossblock.core.arrays import Array
from crossblock.core.sources import CHUNK_SIZE, ROWS, Chunk, Source
from crossblock.io.files import translate_errors
from crossblock.io.formats.base import require_extra

# Without a buffer, pyarrow reads a row group's whole column at once, which may be most of the file.
BUFFER_BYTES = 2**16


@contextmanager
def open_parquet(path: Path, name: str) -> Iterator[pyarrow.parquet.ParquetFile]:
    require_extra("parquet", "pyarrow.parquet", name, "a Parquet file")
    with _report_corruption(name), pyarrow.parquet.ParquetFile(path) as file:
        yield file


def _report_corruption(name: object) -> AbstractContextManager[None]:
    errors = pyarrow.ArrowException, OSError
    return translate_errors(errors, f"{name} is a damaged Parquet file", "Copy it again.")


def is_numeric_type(dtype: pyarrow.DataType) -> bool:
    types = pyarrow.types
    checks = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    return any(check(dtype) for check in checks)


class ParquetSource(Source):
    """The numeric `columns` of a Parquet file."""

    def __init__(self, path: Path, columns: list[str]) -> None:
        self.path, self.columns = path, columns
        metadata = pyarrow.parquet.read_metadata(path)
        sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
        self.offsets, self.shape = np.cumsum([0, *sizes]), (metadata.num_rows, len(columns))

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        start, stop, _ = rows.indices(self.shape[0])
        names = np.array(self.columns, object)[columns].tolist()
        chunk = np.empty((stop - start, len(names)), order="F")
        batch_size = max(1, min(stop - start, CHUNK_SIZE // len(names)))
        for offset, batch in self._read_batches(start, stop, names, batch_size):
            low, high = max(offset, start), min(offset + len(batch), stop)
            if high > low:
                chunk[low - start : high - start] = _to_array(batch.slice(low - offset, high - low))
        return chunk

    def iterate_loaders(
        self, axis: int, chunk_size: int | None
    ) -> Iterator[tuple[slice, Callable[[], Chunk]]]:
        if axis != ROWS:
            yield from super().iterate_loaders(axis, chunk_size)
            return
        batch_size = max(1, (chunk_size or CHUNK_SIZE) // self.shape[1])
        for offset, batch in self._read_batches(0, self.shape[0], self.columns, batch_size):
            yield slice(offset, offset + len(batch)), partial(_to_array, batch)

    def _read_batches(
        self, start: int, stop: int, names: list[str], batch_size: int
    ) -> Iterator[tuple[int, pyarrow.RecordBatch]]:
        """Batches that cover the rows from `start` to `stop`, each with its row offset."""
        groups = np.flatnonzero((self.offsets[1:] > start) & (self.offsets[:-1] < stop))
        offset = int(self.offsets[groups[0]])
        file = pyarrow.parquet.ParquetFile(self.path, buffer_size=BUFFER_BYTES, pre_buffer=False)
        with file, _report_corruption(self.path):
            for batch in file.iter_batches(batch_size, groups.tolist(), names):
                yield offset, batch.select(names)
                if (offset := offset + len(batch)) >= stop:
                    return


def _to_array(batch: pyarrow.RecordBatch) -> Chunk:
    """`batch` as float64, with NaN for nulls."""
    chunk = np.empty(batch.shape, order="F")
    for j, column in enumerate(batch.columns):
        chunk[:, j] = column.to_numpy(zero_copy_only=False)
    return chunk
