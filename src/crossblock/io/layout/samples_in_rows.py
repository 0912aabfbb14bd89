"""Parsing a grid with a row for each sample."""

from dataclasses import replace

import pandas as pd

from crossblock.data.import_log import ImportLog
from crossblock.errors import InputError, Message, Parameter, format_labels
from crossblock.io.layout import ids
from crossblock.io.layout.grid import Grid, create_unnamed_error, rename_duplicates
from crossblock.io.layout.header import has_values_as_header
from crossblock.io.layout.pedigree import find_pedigree_columns, mask_phenotype_codes
from crossblock.io.layout.summary_rows import (
    MAX_SUMMARY_ROW_COUNT,
    count_summary_rows,
    drop_summaries,
)
from crossblock.io.options import ID_COLUMN, SAMPLES_IN_COLUMNS, LayoutHints, ReadContext
from crossblock.io.parsed_table import ParsedTable, generate_row_ids

_MAX_LABEL_COLUMN_COUNT = 5


def parse_grid(grid: Grid, context: ReadContext) -> ParsedTable:
    id_column = ids.find_id_column(grid, context)
    body = drop_empty_rows(grid, read_body(grid, id_column, context.hints))
    return create_table(grid, drop_summary_rows(grid, body, context.log), id_column, context)


def read_body(grid: Grid, id_column: ids.IdColumn | None, hints: LayoutHints) -> pd.DataFrame:
    """Validate the header, and read every cell, with IDs and labels as text."""
    if has_values_as_header(grid.header):
        raise InputError(
            f"{grid.name} starts with numbers ({format_labels(grid.header, 3)}) "
            "where the names of its columns should be. Add a header row."
        )
    if row_count := grid.description_row_count:
        starts = format_labels(next(filter(None, row))[:40] for row in grid.preview[:row_count])
        raise InputError(
            f"{grid.name} has text instead of numbers in the first "
            f"{'row' if row_count == 1 else f'{row_count} rows'} under its header, starting "
            f"{starts}",
            Message(". If that describes the columns, add ", Parameter("skip_rows", row_count)),
            Message(". If each column is a sample, add ", SAMPLES_IN_COLUMNS, "."),
        )
    labels = grid.name_index.select_present(hints.labels)
    text_indices = {j for j, name in enumerate(grid.header) if name in labels}
    if id_column is not None:
        text_indices.update(j for j in (id_column.index, id_column.family_index) if j is not None)
    return grid.read_body(text_indices)


def drop_empty_rows(grid: Grid, body: pd.DataFrame) -> pd.DataFrame:
    first = grid.used_indices[0]
    if not (mask := body[first].isna() | (body[first] == "")).any():
        return body
    mask &= ids.normalize_ids(grid.read_column(first)) == ""
    empty_rows = body.index[mask][(body[mask].isna() | (body[mask] == "")).all(axis=1)]
    return body.drop(index=empty_rows) if len(empty_rows) else body


def drop_summary_rows(
    grid: Grid, body: pd.DataFrame, log: ImportLog, totals: pd.DataFrame | None = None
) -> pd.DataFrame:
    # A spreadsheet has the name of the statistic in any of the columns before the numbers.
    label_indices = grid.used_indices[:_MAX_LABEL_COLUMN_COUNT]
    cells = body.iloc[-MAX_SUMMARY_ROW_COUNT:, label_indices]
    names = [
        next((cell for cell in row if isinstance(cell, str) and cell.strip()), "")
        for row in cells.to_numpy(dtype=object)
    ]
    row_count = count_summary_rows(names, lambda: body.select_dtypes("number"), grid, log, totals)
    return drop_summaries(body, body.iloc[:, label_indices], row_count, grid, log)


def create_table(
    grid: Grid,
    body: pd.DataFrame,
    id_column: ids.IdColumn | None,
    context: ReadContext,
    offset: int = 0,
) -> ParsedTable:
    """The rows of `body`, which follow `offset` others, indexed by `id_column` or by number."""
    log, id_index, id_name, pedigree_ids = context.log, None, None, None
    if id_column is not None:
        sample_ids = ids.get_body_ids(grid, body, id_column.index).rename(id_column.name or "id")
        if id_column.family_index is not None:
            pedigree_ids = ids.get_body_ids(grid, body, id_column.family_index) + "_" + sample_ids
            sample_ids = sample_ids if sample_ids.is_unique else pedigree_ids.rename("id")
        if id_column.validate_ids(sample_ids, offset):
            id_index, id_name = id_column.index, id_column.name or "(unnamed)"
        elif id_column.may_be_measured and len(sample_ids.array.unique()) == len(sample_ids):
            subject = Message(f"Integers in {grid.name} taken as a variable (see ", ID_COLUMN, ")")
            log.add_entry("integers_as_variable", subject, [id_column.name])
    indices = _find_variable_columns(grid, body, id_index, log)
    cells = body.iloc[:, indices]
    cells.index = generate_row_ids(len(body), offset) if id_index is None else sample_ids
    cells.columns = rename_duplicates([grid.header[j] for j in indices], grid, log)
    table = ParsedTable(grid.name, cells, grid.notation, log, id_name, is_numbered=id_index is None)
    pedigree = find_pedigree_columns(grid.header)
    described = {*pedigree.values(), *ids.find_timestamp_columns(grid)}
    metadata = [name for j, name in zip(indices, table.columns, strict=True) if j in described]
    table = replace(table, metadata_columns=metadata, pedigree_ids=pedigree_ids)
    if not pedigree:
        return table
    return mask_phenotype_codes(table, table.name_index.select_present(context.hints.targets))


def _find_variable_columns(
    grid: Grid, body: pd.DataFrame, id_index: int | None, log: ImportLog
) -> list[int]:
    """Every column except the IDs, row numbers before the IDs, and empty unnamed ones."""
    first, dropped = grid.used_indices[0], {id_index}
    has_row_numbers = id_index is not None and ids.has_row_numbers(grid, first)
    has_row_numbers &= not find_pedigree_columns(grid.header)
    if first != id_index and (has_row_numbers or not grid.header[first]):
        dropped.add(first)
        subject = f"Left out of {grid.name}, as row numbers or names"
        log.add_entry("row_numbers", subject, [grid.header[first] or "(unnamed)"])
    for j, name in enumerate(grid.header):
        if not name and j not in dropped and body[j].notna().any():
            raise create_unnamed_error(grid, j, body[j].dropna().iloc[0])
    return [j for j, name in enumerate(grid.header) if name and j not in dropped]
