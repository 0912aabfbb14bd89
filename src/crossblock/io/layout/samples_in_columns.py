"""Parsing a grid with a column for each sample."""

import copy
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.data.selectors import NameIndex, deduplicate_names
from crossblock.data.text import get_name_key, normalize_text
from crossblock.errors import InputError, Message, format_labels
from crossblock.io.cells import is_quantity, normalize_cells
from crossblock.io.exports import ranks
from crossblock.io.layout.annotation_columns import find_annotation_columns, parse_annotations
from crossblock.io.layout.grid import Grid, create_unnamed_error, rename_duplicates
from crossblock.io.layout.ids import get_body_ids
from crossblock.io.layout.orientation import find_affixes, find_name_column, remove_affixes
from crossblock.io.layout.quantities import QUANTITY, find_requested_quantity, select_quantity
from crossblock.io.layout.summary_rows import (
    MAX_SUMMARY_ROW_COUNT,
    count_summary_rows,
    drop_summaries,
)
from crossblock.io.options import LayoutHints, ReadContext
from crossblock.io.parsed_table import ParsedTable, find_text_columns, replace_columns


@dataclass(frozen=True)
class ColumnIndices:
    names: int
    samples: list[int]
    annotations: list[int]


@dataclass(frozen=True)
class VariableRows:
    names: list[str]
    """Possibly empty or repeated."""
    numbers: Array
    """A row for each name, and a column for each sample."""
    text: dict[int, list[object]]
    """By index: the raw cells of each row that holds text. Its `numbers` are NaN."""
    annotations: pd.DataFrame

    def select_rows(self, mask: Array) -> VariableRows:
        if mask.all():
            return self
        new_indices = np.cumsum(mask) - 1
        return VariableRows(
            list(compress(self.names, mask)),
            self.numbers[mask],
            {int(new_indices[i]): cells for i, cells in self.text.items() if mask[i]},
            self.annotations[mask].reset_index(drop=True),
        )


def parse_grid(grid: Grid, context: ReadContext) -> ParsedTable:
    indices, ids = _classify_columns(grid, context)
    rows = read_variables(grid, indices, context)
    # MetaPhlAn's layout, which selects one rank, finds unnamed clades only in the first column.
    if indices.names != grid.used_indices[0] and ranks.is_nested(rows.names):
        raise create_column_order_error(grid, indices.names)
    table = create_table(grid, rows, ids, context)
    names, cells = ids[-MAX_SUMMARY_ROW_COUNT:].tolist(), table.cells
    count = count_summary_rows(names, lambda: cells.select_dtypes("number"), grid, context.log)
    cells = drop_summaries(cells, cells.index.to_frame(), count, grid, context.log)
    return table if len(cells) == len(ids) else replace(table, cells=cells)


def create_table(
    grid: Grid, rows: VariableRows, ids: pd.Index, context: ReadContext
) -> ParsedTable:
    log, names = context.log, [name or f"row {i}" for i, name in enumerate(rows.names, 1)]
    columns = pd.Index(rename_duplicates(names, grid, log), dtype=str)
    cells = pd.DataFrame(rows.numbers.T, ids, columns, copy=False)
    text = {columns[i]: pd.Series(row, ids, dtype=object) for i, row in rows.text.items()}
    cells, annotations = replace_columns(cells, text), rows.annotations.set_axis(columns)
    subject = f"Columns of {grid.name} taken to describe the variables"
    log.add_entry("annotations", subject, annotations.columns)
    return ParsedTable(grid.name, cells, grid.notation, log, annotations=annotations)


def create_sample_index(names: list[str], grid: Grid) -> pd.Index:
    ids = pd.Index(names, dtype=str, name="id")
    if ids.empty or not ids.is_unique:
        cause = f"repeats {format_labels(ids[ids.duplicated()])}" if len(ids) else "names none"
        raise InputError(f"The header of {grid.name} should name each sample once, but {cause}.")
    return ids


def create_no_names_error(grid: Grid) -> InputError:
    return InputError(
        f"{grid.name} has a column for each sample, but none that names the variables. "
        "Add one before the samples."
    )


def create_column_order_error(grid: Grid, index: int) -> InputError:
    return InputError(
        f"{grid.name}: column {index + 1:,} ('{grid.header[index]}') appears to name the "
        "variables, but in this layout their names come first. Make it the first column."
    )


def _classify_columns(grid: Grid, context: ReadContext) -> tuple[ColumnIndices, pd.Index]:
    """The role of each column, and the sample IDs."""
    hints, log = context.hints, context.log
    known_ids = hints.get_ids()
    candidates = {"ID".join(pair).strip(): pair for pair in find_affixes(grid.header, known_ids)}
    affixes = candidates[_select_form(list(candidates), grid, context)]
    sample_names = remove_affixes(grid.header, affixes)
    subject = f"Taken off the sample names in {grid.name}"
    log.add_entry("stripped_affixes", subject, filter(None, affixes))
    name_index = find_name_column(grid, set(map(get_name_key, hints.names)))[0]
    if sample_names[name_index] in known_ids:
        name_index = _find_names_after_samples(grid, sample_names, known_ids)
    annotations = find_annotation_columns(grid, name_index, sample_names, hints)
    assigned = {name_index, *annotations}
    samples = [j for j, name in enumerate(grid.header) if name and j not in assigned]
    ids = create_sample_index([sample_names[j] for j in samples], grid)
    other_quantities = {
        j
        for pair in candidates.values()
        for j, name in enumerate(remove_affixes(grid.header, pair))
        if name != grid.header[j] and name in known_ids
    }
    annotations = [j for j in annotations if j not in other_quantities]
    return ColumnIndices(name_index, samples, annotations), ids


def _select_form(forms: list[str], grid: Grid, context: ReadContext) -> str:
    """One of the `forms` of the sample columns' names, such as "ID Peak area"."""
    if find_requested_quantity(forms, context):
        return select_quantity(forms, grid.name, context)
    if len(forms) > 1:
        raise InputError(
            f"{grid.name} has several columns for each sample, of the forms "
            f"{format_labels(forms, 20)}. ",
            Message("Name one, or a part that only it has, with ", QUANTITY, "."),
        )
    return forms[0]


def _find_names_after_samples(grid: Grid, sample_names: list[str], known: Collection[str]) -> int:
    for index in grid.used_indices:
        cell = grid.preview[-1][index]
        if sample_names[index] not in known and cell and not is_quantity(cell):
            return index
    raise create_no_names_error(grid)


def read_variables(grid: Grid, indices: ColumnIndices, context: ReadContext) -> VariableRows:
    """All rows, except closing summaries such as a total."""
    rows = _join_parts(grid, indices, _read_parts(grid, indices, context.hints))
    is_variable = rows.names[-1] in context.hints.variables
    last_names = [] if is_variable else rows.names[-MAX_SUMMARY_ROW_COUNT:]
    count = count_summary_rows(last_names, lambda: pd.DataFrame(rows.numbers), grid, context.log)
    return rows.select_rows(np.arange(len(rows.names)) < len(rows.names) - count)


def _read_parts(grid: Grid, indices: ColumnIndices, hints: LayoutHints) -> list[VariableRows]:
    """Leading rows of text are split off, so that the parser receives numeric columns."""
    preview_names = [row[indices.names] for row in grid.preview]
    labels = NameIndex(preview_names, grid.name).select_present(hints.labels)
    is_text = [
        name in labels or grid.notation.parse_numbers([row[j] for j in indices.samples]) is None
        for name, row in zip(preview_names, grid.preview, strict=True)
    ]
    offset = max((i + 1 for i, value in enumerate(is_text) if value), default=0)
    if offset < len(grid.preview):
        remainder = copy.copy(grid)
        if offset:
            remainder.skip_rows(offset)
        tail = _read_numeric_rows(remainder, indices)
        if tail and not NameIndex(tail.names, grid.name).select_present(hints.labels):
            head = _parse_rows(grid, grid.preview[:offset], indices, labels)
            return [head, tail] if offset else [tail]
    names = normalize_cells(grid.read_column(indices.names).tolist()) if hints.labels else []
    labels = NameIndex(names, grid.name).select_present(hints.labels)
    return [_parse_rows(grid, grid.read_rows(), indices, labels)]


def _join_parts(grid: Grid, indices: ColumnIndices, parts: list[VariableRows]) -> VariableRows:
    """Concatenate `parts`, of which only the first has text rows, and parse the annotations."""
    annotations = pd.concat([part.annotations for part in parts], ignore_index=True)
    annotations.columns = deduplicate_names([grid.header[j] for j in indices.annotations])
    return VariableRows(
        [name for part in parts for name in part.names],
        np.concatenate([part.numbers for part in parts]) if parts[1:] else parts[0].numbers,
        parts[0].text,
        parse_annotations(annotations, grid.notation),
    )


def _parse_rows(
    grid: Grid, rows: Iterable[list[str]], indices: ColumnIndices, labels: Collection[str]
) -> VariableRows:
    names, values, annotations = [], [], []
    text: dict[int, list[object]] = {}
    unnamed, no_numbers = _find_unnamed(grid, indices), np.full(len(indices.samples), np.nan)
    for i, row in enumerate(rows):
        if unexpected := [j for j in unnamed if normalize_text(row[j])]:
            raise create_unnamed_error(grid, unexpected[0], row[unexpected[0]])
        cells = [row[j] for j in indices.samples]
        names.append(normalize_text(row[indices.names]))
        numbers = None if names[-1] in labels else grid.notation.parse_numbers(cells)
        if numbers is None:
            text[i] = list(cells)
        values.append(no_numbers if numbers is None else numbers)
        annotations.append([row[j] for j in indices.annotations])
    frame = pd.DataFrame(annotations, range(len(names)), indices.annotations, dtype=object)
    return VariableRows(names, np.array(values), text, frame)


def _read_numeric_rows(grid: Grid, indices: ColumnIndices) -> VariableRows | None:
    """None unless the sample columns hold only numbers."""
    unnamed = _find_unnamed(grid, indices)
    used = sorted([indices.names, *indices.samples, *indices.annotations, *unnamed])
    body = grid.read_subset(used, {indices.names})
    numbers = body[indices.samples]
    if find_text_columns(numbers) or body[unnamed].notna().any(axis=None):
        return None
    names = get_body_ids(grid, body, indices.names)
    values = numbers.to_numpy(dtype=float, copy=True)
    rows = VariableRows(names.tolist(), values, {}, body[indices.annotations])
    is_empty = np.array(names == "")
    is_empty[is_empty] = body[is_empty].drop(columns=indices.names).isna().all(axis=1)
    return rows.select_rows(~is_empty)


def _find_unnamed(grid: Grid, indices: ColumnIndices) -> list[int]:
    allowed = (indices.names, grid.used_indices[0])
    return [j for j, name in enumerate(grid.header) if not name and j not in allowed]
