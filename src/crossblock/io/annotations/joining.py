"""Joining a file that describes variables, such as a peak table, to the tables that have them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from crossblock.data.import_log import ImportLog
from crossblock.data.selectors import deduplicate_names
from crossblock.data.text import get_name_key
from crossblock.errors import InputError, format_count, format_labels
from crossblock.io.annotations.recognition import match_id_column
from crossblock.io.cells import normalize_cells
from crossblock.io.layout.annotation_columns import parse_annotations
from crossblock.io.layout.grid import Grid
from crossblock.io.layout.header import is_id_name
from crossblock.io.layout.ids import has_row_numbers
from crossblock.io.options import LayoutHints
from crossblock.io.parsed_table import ParsedTable, find_text_columns


def join_annotations(
    tables: Sequence[ParsedTable], grids: Sequence[Grid], hints: LayoutHints
) -> list[ParsedTable]:
    """`tables` with the annotations of `grids`. An ID in two tables is assigned to one."""
    joined, described = list(tables), list[set[str]](set() for _ in tables)
    keys = [set(map(get_name_key, table.columns)) for table in tables]
    for grid in grids:
        matches = [match_id_column(grid, table_keys) for table_keys in keys]
        # Two peak tables that both list M1 to M40 belong to X and Y in the order given.
        order = sorted(range(len(tables)), key=lambda i: (-matches[i][0], len(described[i])))
        used: set[str] = set()
        for i in (i for i in order if matches[i][0]):
            _validate_header(grid, matches[i][1], tables[i])
            frame = _read_annotations(grid, matches[i][1], tables[i].columns)
            if used.isdisjoint(frame.index):
                used.update(frame.index)
                described[i].update(frame.index)
                joined[i] = replace(joined[i], annotations=_merge_columns(frame, joined[i]))
                count = format_count(len(frame), "variable")
                subject = f"Annotations of {count} of {tables[i].name}, from {grid.name}"
                tables[i].log.add_entry("annotation_file", subject, frame.columns)
        if not used:
            raise InputError(
                f"{grid.name} names neither the samples nor the variables of {tables[0].name}, "
                f"which are {format_labels(tables[0].ids, 3)} and "
                f"{format_labels(tables[0].columns, 3)}. Make its IDs the same, or leave it out."
            )
        _remove_unread_sheet(tables[0].log, grid)
    if not hints.has_metadata_columns:
        return joined
    return [_mark_metadata(*pair, hints) for pair in zip(joined, described, strict=True)]


def _validate_header(grid: Grid, id_index: int, table: ParsedTable) -> None:
    name = grid.header[id_index]
    is_column = table.has_column(name) and not is_id_name(name)
    if is_column and name not in find_text_columns(table.cells):
        raise InputError(
            f"{grid.name} describes variables, but has no header: its first row is that of "
            f"'{name}'. Add a row of column names, such as id and label."
        )


def _read_annotations(grid: Grid, id_index: int, variables: list[str]) -> pd.DataFrame:
    """The rows of `grid` for those of `variables` that it names, exactly or in another case."""
    indices = [j for j in grid.used_indices if j != id_index and grid.header[j]]
    indices = [j for j in indices if j != grid.used_indices[0] or not has_row_numbers(grid, j)]
    body = grid.read_body([id_index, *indices])
    names = normalize_cells(grid.read_column(id_index).reindex(body.index).fillna("").tolist())
    by_key = {get_name_key(name): name for name in variables}
    exact, listed = set(variables), set(names)
    by_key = {key: name for key, name in by_key.items() if name not in listed}
    index = pd.Index([n if n in exact else by_key.get(get_name_key(n)) for n in names], dtype=str)
    frame = body[indices].set_axis(deduplicate_names([grid.header[j] for j in indices]), axis=1)
    frame = parse_annotations(frame[index.notna()].reset_index(drop=True), grid.notation)
    return _combine_rows(frame.set_axis(index.dropna()), grid, exact)


def _combine_rows(frame: pd.DataFrame, grid: Grid, variables: set[str]) -> pd.DataFrame:
    """One row for each ID. Where the table repeats that name too, its rows follow their order."""
    if frame.index.is_unique:
        return frame
    numbered = pd.Index(deduplicate_names(frame.index.tolist()))
    frame = frame.set_axis(np.where(numbered.isin(variables), numbered, frame.index))
    groups = frame.groupby(level=0, sort=False)
    if (conflicts := groups.nunique() > 1).any(axis=None):
        row, column = np.argwhere(conflicts)[0]
        variable, name = conflicts.index[row], conflicts.columns[column]
        values = format_labels(frame.loc[[variable], name].dropna().unique())
        raise InputError(
            f"{grid.name} has several rows for the variable '{variable}', which differ in column "
            f"'{name}': {values}. Keep one row for each variable."
        )
    return groups.first()


def _merge_columns(frame: pd.DataFrame, table: ParsedTable) -> pd.DataFrame:
    """`frame` and the annotations of `table`. Columns of one name merge unless they disagree."""
    if (earlier := table.annotations) is None:
        return frame
    index = earlier.index.union(frame.index, sort=False)
    frame, earlier = frame.reindex(index), earlier.reindex(index)
    for name in frame.columns.intersection(earlier.columns):
        new, old = frame[name].astype(object), earlier[name].astype(object)
        if not (new.notna() & old.notna() & (new != old)).any():
            frame[name] = new.where(new.notna(), old).infer_objects()
            earlier = earlier.drop(columns=name)
    merged = pd.concat([frame, earlier], axis=1)
    return merged.set_axis(deduplicate_names(merged.columns.tolist()), axis=1)


def _mark_metadata(table: ParsedTable, described: set[str], hints: LayoutHints) -> ParsedTable:
    """Mark Age and Batch beside M1 to M40, but not the peaks that a table of identified ones omits.

    The `described` columns must be the majority. An omitted column is metadata if its name is
    unlike theirs, and either they are numbered, or it precedes an uninterrupted run of them in a
    table that has text or the target.
    """
    skipped = {*find_text_columns(table.cells), *table.metadata_columns} - described
    columns = [name for name in table.columns if name not in skipped]
    if not described or 2 * len(described) < len(columns):
        return table
    patterns = set(map(_get_pattern, described))
    start = next(j for j, name in enumerate(columns) if name in described)
    if 4 * len(patterns) <= len(described):
        candidates = columns
    else:
        is_contiguous = described.issuperset(columns[start : start + len(described)])
        has_metadata = skipped or table.name_index.select_present(hints.targets)
        candidates = columns[:start] if is_contiguous and has_metadata else []
    metadata = [name for name in candidates if _get_pattern(name) not in patterns]
    return replace(table, metadata_columns=[*table.metadata_columns, *metadata])


def _get_pattern(name: str) -> str:
    """The name with a 0 for each number, or for the whole of a hash."""
    return re.sub(r"[0-9a-f]{32,}|\d+(\.\d+)?| \(\d+\)$", lambda m: "0" * (m[0][0] != " "), name)


def _remove_unread_sheet(log: ImportLog, grid: Grid) -> None:
    """Opening the workbook's first sheet logged that this one was not read."""
    file = grid.name.removesuffix(f" (sheet '{grid.sheet}')")
    for entry in [e for e in log.entries if e.kind == "other_sheets" and f" {file} " in e.text]:
        log.entries.remove(entry)
        names = [name for name in entry.names if name != grid.sheet]
        log.add_entry(entry.kind, entry.message.args[0], names)
