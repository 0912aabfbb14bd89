"""Parquet files, through the optional pyarrow."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd

from crossblock.data.selectors import NameIndex, to_list
from crossblock.data.table import Table
from crossblock.data.text import normalize_text
from crossblock.errors import InputError, format_labels
from crossblock.io.files import InputFile, check_memory_limit
from crossblock.io.formats.base import FileFormat
from crossblock.io.formats.frames import FrameGrid
from crossblock.io.formats.parquet_source import ParquetSource, is_numeric_type, open_parquet
from crossblock.io.layout import ids, samples_in_rows
from crossblock.io.layout.grid import Grid
from crossblock.io.layout.id_evidence import is_id_or_subject_name
from crossblock.io.options import ReadContext
from crossblock.io.stored_table import StoredTable, configure_source
from crossblock.parallel.threads import enable_threads

_SIGNATURE = b"PAR1"
# Up to this size (80 MB), loading a file is faster than reading it on every pass.
MAX_LOADED_CELLS = 10_000_000


class LabelGrid(FrameGrid):
    """The columns of a large file that hold labels or may hold IDs. The others stay on disk."""

    def __init__(self, file: InputFile, context: ReadContext):
        with open_parquet(file.path, file.name) as parquet_file:
            schema = parquet_file.schema_arrow
        index_columns = (schema.pandas_metadata or {}).get("index_columns", [])
        fields = [field for field in schema if field.name not in index_columns]
        names = pd.Index([normalize_text(field.name) for field in fields])
        if not names.is_unique:
            repeated = format_labels(names[names.duplicated()])
            raise InputError(
                f"{file.name} has several columns called {repeated}. Give each its own name."
            )
        self._path, self._fields = file.path.resolve(), dict(zip(names, fields, strict=True))
        selector = to_list(context.hints.labels, context.options.id_column)
        self._labels = NameIndex(self._fields, file.name).select_present(selector) | {
            name for name, field in self._fields.items() if not is_numeric_type(field.type)
        }
        loaded = [
            field.name
            for j, (name, field) in enumerate(self._fields.items())
            if j < 2 or name in self._labels or is_id_or_subject_name(name)
        ]
        super().__init__(file.name, _load_frame(file, loaded), context)

    def create_stored_table(self, context: ReadContext) -> StoredTable:
        id_column = ids.find_id_column(self, context)
        body = samples_in_rows.read_body(self, id_column, context.hints)
        table = samples_in_rows.create_table(self, body, id_column, context)
        dropped = set(self.header) - set(table.columns)
        index_names = [name for name in table.columns if name not in self._fields]
        order = [*index_names, *(name for name in self._fields if name not in dropped)]
        labels = self._labels.union(index_names)
        names = [name for name in order if name not in labels]
        source = enable_threads(ParquetSource(self._path, [self._fields[n].name for n in names]))
        return StoredTable(
            **vars(replace(table, cells=table.cells.loc[:, table.cells.columns.isin(labels)])),
            numbers=Table(configure_source(source, context.options), None, pd.Index(names)),
            column_order=order,
        )


def _load_frame(file: InputFile, columns: list[str] | None = None) -> pd.DataFrame:
    with open_parquet(file.path, file.name) as parquet_file:
        metadata = parquet_file.metadata
        size = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
        size = max(size, 8 * metadata.num_rows * metadata.num_columns)
        fraction = 1 if columns is None else len(columns) / metadata.num_columns
        check_memory_limit(file.name, fraction * size)
        return parquet_file.read(columns, use_pandas_metadata=True).to_pandas()


def _is_parquet(file: InputFile) -> bool:
    """Both ends must have the signature: PAR1 is also a gene, and may start a text file."""
    if file.read_signature() != _SIGNATURE:
        return False
    with file.path.open("rb") as stream:
        stream.seek(-4, os.SEEK_END)
        return stream.read() == _SIGNATURE


def _open_grid(file: InputFile, context: ReadContext) -> Grid:
    options = context.options
    limit = MAX_LOADED_CELLS if options.max_loaded_cells is None else options.max_loaded_cells
    must_load = options.skip_rows or options.samples_in_columns or file.is_temporary
    if not must_load and limit < np.inf:
        with open_parquet(file.path, file.name) as parquet_file:
            cell_count = parquet_file.metadata.num_rows * parquet_file.metadata.num_columns
        if cell_count > limit:
            return LabelGrid(file, context)
    return FrameGrid(file.name, _load_frame(file), context)


FORMAT = FileFormat(_is_parquet, _open_grid, can_stay_on_disk=True)
