"""Coding a table that is not in memory: one chunk of variables at a time, on its worker."""

from dataclasses import replace
from functools import partial

from crossblock.core.backend import get_backend
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.preprocessing.coding import CodedColumns, fit_counts
from crossblock.core.sources import CHUNK_SIZE, COLUMNS, Chunk
from crossblock.core.svd.column_chunks import StoredChunks, StreamedChunks
from crossblock.core.svd.profiles import ProfileOperand
from crossblock.data.table import Table
from crossblock.errors import InputError, Parameter
from crossblock.models.coding.frame import Frame
from crossblock.models.coding.merging import LevelMerging
from crossblock.models.coding.scheme import (
    MIN_CHUNK_WIDTH,
    Coding,
    create_counts_matrix,
    get_coding_parameter,
)
from crossblock.models.coding.syntax import COUNTS


def get_chunk_size(table: Table) -> int:
    """Return the element count of a chunk of complete columns."""
    if COLUMNS not in table.source.axes:
        raise InputError(
            f"{table.name} is sparse, and only the 'counts' coding keeps it so. Use ",
            Parameter(get_coding_parameter(table.name), "counts"),
            ", or convert it to a dense array (toarray).",
        )
    return max(4 * CHUNK_SIZE, MIN_CHUNK_WIDTH * table.shape[0])


def create_chunked_operand(
    coding: Coding, table: Table, transform: ColumnTransform | None = None
) -> ProfileOperand:
    """Code `table` as streamed chunks. For new rows, pass `transform`."""
    table, (n, p) = coding.prepare_table(table), table.shape
    if (coding.kinds == COUNTS).all():
        chunks = StoredChunks([CodedColumns.from_numbers(create_counts_matrix(table), fit_counts)])
        return ProfileOperand(n, table.source.backend, chunks, [slice(0, p)], None)
    edges = [0, *coding.widths.cumsum().tolist()]

    def get_coded_slice(part: slice) -> slice:
        return slice(edges[part.start], edges[part.stop])

    def create_task(part: slice) -> partial[CodedColumns]:
        return partial(
            _code_chunk,
            coding.select_variables(part),
            transform and transform.select_columns(get_coded_slice(part)),
            table.name,
        )

    streamed = StreamedChunks(table.source, get_chunk_size(table), create_task)
    positions = [get_coded_slice(part) for part in streamed.parts]
    return ProfileOperand(n, table.source.backend, streamed, positions, coding.normalized_widths)


def merge_chunked_levels(coding: Coding, table: Table, min_count: int) -> Coding:
    """`coding` with the rare levels of `table` merged, in one pass."""
    if min_count <= 1 or not coding.level_counts.any():
        return coding
    parts = coding.prepare_table(table).source.map_chunks(
        COLUMNS,
        lambda part: partial(_merge_chunk, coding.select_variables(part), min_count),
        get_chunk_size(table),
    )
    merged = replace(
        coding, merging=LevelMerging.concatenate_variables([part for _, part in parts])
    )
    return merged.validate_levels(table.name, table.shape[0])


def _merge_chunk(coding: Coding, min_count: int, chunk: Chunk) -> LevelMerging:
    return coding.fit_merging(
        Frame(chunk, None, coding.variables, "", get_backend(chunk)), min_count
    )


def _code_chunk(
    coding: Coding, transform: ColumnTransform | None, name: str, chunk: Chunk
) -> CodedColumns:
    operand = coding.create_operand(
        Frame(chunk, None, coding.variables, name, get_backend(chunk)), transform
    )
    return CodedColumns(operand, operand.fit_transform)
