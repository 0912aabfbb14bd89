"""NumPy's .npy and SciPy's sparse .npz."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from crossblock.core.arrays import Array
from crossblock.core.sources import ArraySource, SparseSource
from crossblock.data.table import Table
from crossblock.io.files import InputFile, check_memory_limit, translate_errors
from crossblock.io.formats.base import FileFormat
from crossblock.io.options import ReadContext
from crossblock.io.parsed_table import generate_row_ids
from crossblock.io.stored_table import StoredTable, configure_source
from crossblock.parallel.threads import enable_threads


class NpySource(ArraySource):
    """A memory-mapped file, which is serialized as its path."""

    def __init__(self, path: Path, is_transposed: bool) -> None:
        self.path, self.is_transposed = path.resolve(), is_transposed
        values = np.lib.format.open_memmap(path, "r")
        _validate_array(values)
        super().__init__(values.T if is_transposed else values)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path, self.is_transposed)


def _load_sparse(path: Path, is_transposed: bool) -> SparseSource:
    with zipfile.ZipFile(path) as archive:
        check_memory_limit(str(path), sum(member.file_size for member in archive.infolist()))
    matrix = sparse.load_npz(path)
    _validate_array(matrix)
    if matrix.format in ("csr", "csc", "bsr"):
        matrix.check_format()  # SciPy's products do not check the indices.
    return SparseSource(matrix.T if is_transposed else matrix)


def _validate_array(values: Array) -> None:
    if values.ndim != 2 or 0 in values.shape or values.dtype.kind not in "biuf":
        raise ValueError(f"it holds {values.dtype} in the shape {values.shape}")


def _open_array(file: InputFile, context: ReadContext) -> StoredTable:
    path, is_transposed = file.path, context.options.samples_in_columns
    is_dense = path.suffix == ".npy"
    errors = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error
    remedy = (
        f"Save a two-dimensional array with {'numpy.save' if is_dense else 'scipy.sparse.save_npz'}"
        ", or copy the file again if it is truncated."
    )
    with translate_errors(errors, f"{path} is not a table of numbers", remedy):
        source = (NpySource if is_dense else _load_sparse)(path, is_transposed)
    return wrap_numbers(file.name, Table(enable_threads(source)), None, context)


def wrap_numbers(
    name: str, table: Table, id_column: str | None, context: ReadContext
) -> StoredTable:
    """A file that holds only numbers. Unnamed columns are numbered from 0, as in NumPy."""
    options, is_array = context.options, table.samples is None
    is_numbered = is_array or options.uses_row_numbers
    ids = generate_row_ids(len(table)) if is_numbered else pd.Index(table.samples, dtype=str)
    names = pd.Index(range(table.shape[1]) if is_array else table.variables).astype(str)
    return StoredTable(
        name,
        pd.DataFrame(index=ids),
        options.notation,
        context.log,
        id_column=None if is_numbered else id_column,
        is_numbered=is_numbered,
        is_array=is_array,
        numbers=replace(table, source=configure_source(table.source, options), variables=names),
        column_order=names.tolist(),
    )


FORMAT = FileFormat(
    lambda file: file.path.suffix in (".npy", ".npz"), _open_array, can_stay_on_disk=True
)
