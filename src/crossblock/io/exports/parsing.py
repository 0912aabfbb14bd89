"""Parsing the grid of a recognised export, as its `ExportLayout` describes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.data.import_log import ImportLog
from crossblock.data.selectors import NameIndex, deduplicate_names
from crossblock.errors import InputError
from crossblock.io.cells import format_cell, is_measurement, is_quantity
from crossblock.io.exports import ranks
from crossblock.io.exports.description import ExportLayout, match_columns
from crossblock.io.exports.recognition import Export
from crossblock.io.layout import samples_in_columns
from crossblock.io.layout.annotation_columns import parse_annotations
from crossblock.io.layout.grid import Grid
from crossblock.io.layout.orientation import extract_sample_names
from crossblock.io.layout.quantities import select_quantity
from crossblock.io.layout.samples_in_columns import ColumnIndices, VariableRows
from crossblock.io.options import ReadContext
from crossblock.io.parsed_table import ParsedTable

_RAW_FILE_SUFFIX = re.compile(r"\.(raw|d|wiff2?|mzx?ml|htrms|cdf)$", re.IGNORECASE)


def parse_export(grid: Grid, export: Export, context: ReadContext) -> ParsedTable:
    layout, quantities, log = export.layout, export.columns.quantities, context.log
    log.add_entry("layout", f"Layout of {grid.name}", [layout.name])
    grid.notation = replace(grid.notation, missing=grid.notation.missing | layout.missing)
    quantity = next(iter(quantities))
    if not layout.has_ranks:
        quantity = select_quantity(list(quantities), grid.name, context)
    samples = quantities[quantity]
    ids = _select_sample_ids(grid, export, samples, context.hints.get_ids())
    indices = _classify_columns(grid, export, list(samples), log)
    rows = samples_in_columns.read_variables(grid, indices, context)
    rows = _add_annotations(rows, export, grid.header[indices.names], grid)
    # Keep all of a fitted model's variables, regardless of flags or ranks.
    required = set(context.hints.names if context.hints.has_all_variables else ())
    rows = _drop_flagged_rows(rows, layout, required, grid.name, log)
    if layout.has_ranks:
        rows = _select_rank(rows, required, grid.name, context)
    if match_columns([quantity], [layout.zero_is_missing]):
        rows.numbers[rows.numbers == 0] = np.nan
        log.add_entry("missing_codes", f"Read as missing in {grid.name}", ["0"])
    rows = _name_variables(rows, layout, grid.header[indices.names])
    table = samples_in_columns.create_table(grid, rows, ids, context)
    return _add_metadata(table, export.columns.metadata, samples)


def get_default_ids(export: Export) -> list[str]:
    """The sample IDs, unless another file spells them differently."""
    return list(map(_strip_suffix, next(iter(export.columns.quantities.values())).values()))


def _strip_suffix(sample: str) -> str:
    return _RAW_FILE_SUFFIX.sub("", sample)


def _select_sample_ids(
    grid: Grid, export: Export, samples: Mapping[int, str], known_ids: Collection[str]
) -> pd.Index:
    """The spelling of the samples that has the most `known_ids`, such as S1, S1.raw or a title."""
    stems = list(map(_strip_suffix, samples.values()))
    candidates = [stems, list(samples.values()), [grid.header[j] for j in samples]]
    if title := export.columns.metadata.get("title"):
        candidates.append([title.get(j, name) for j, name in samples.items()])
    if not any(name in known_ids for names in candidates for name in names):
        candidates.append(extract_sample_names(stems, known_ids))
    unique = [names for names in candidates if len(set(names)) == len(names)] or candidates
    names = max(unique, key=lambda names: sum(name in known_ids for name in names))
    return samples_in_columns.create_sample_index(names, grid)


def _classify_columns(
    grid: Grid, export: Export, samples: list[int], log: ImportLog
) -> ColumnIndices:
    layout, columns, header = export.layout, export.columns, grid.header
    summaries = (header[j] for j in columns.summaries)
    log.add_entry("summary_columns", f"Left out of {grid.name}, as summaries of samples", summaries)
    measured = set(columns.summaries).union(*columns.quantities.values())
    if not (others := [j for j in grid.used_indices if j not in measured]):
        raise samples_in_columns.create_no_names_error(grid)
    named = match_columns(header, layout.id_columns)
    name_index = [*named, *others][0]
    if not named:
        _validate_sample_columns(grid, name_index, samples)
    ignored = {name_index, *match_columns(header, [layout.ignored_columns])}
    return ColumnIndices(name_index, samples, [j for j in others if header[j] and j not in ignored])


def _validate_sample_columns(grid: Grid, name_index: int, samples: list[int]) -> None:
    """An ID column with an unknown name is assumed to be first. It may be among `samples`."""
    if any(map(is_quantity, grid.get_preview_cells(name_index))):
        for j in samples:
            cells = set(grid.get_preview_cells(j)) - grid.notation.missing
            if len(cells) > 1 and not any(map(is_measurement, cells)):
                raise samples_in_columns.create_column_order_error(grid, j)


def _add_annotations(
    rows: VariableRows, export: Export, id_column: str, grid: Grid
) -> VariableRows:
    """Add the variables' IDs, which a flag may refer to, and the annotations of other sections."""
    annotations = rows.annotations
    if export.annotations is not None and len(export.annotations):
        # The sections of one file may punctuate a name differently.
        extra = export.annotations.set_axis(_get_name_keys(export.annotations.index))
        keys = _get_name_keys(pd.Index(rows.names))
        if not extra.index.equals(keys):
            extra = extra[~extra.index.duplicated(keep=False)].reindex(keys)
        extra = parse_annotations(extra.reset_index(drop=True), grid.notation)
        annotations = annotations.join(extra, suffixes=("", " (2)"))
    return replace(rows, annotations=annotations.assign(**{id_column: rows.names}))


def _get_name_keys(names: pd.Index) -> pd.Index:
    return names.str.replace(r"[\W_]", "_", regex=True).str.lower()


def _drop_flagged_rows(
    rows: VariableRows, layout: ExportLayout, required: set[str], file: str, log: ImportLog
) -> VariableRows:
    is_kept, titles = np.ones(len(rows.names), bool), rows.annotations.columns.tolist()
    for column_pattern, cell_pattern in layout.flags.items():
        for j in match_columns(titles, [column_pattern]):
            cells = rows.annotations.iloc[:, j].astype(str)
            mask = cells.str.fullmatch(cell_pattern).to_numpy(bool) & is_kept
            mask[mask] = [name not in required for name in _get_names(rows, mask)]
            subject = f"Rows of {file} left out, as flagged in '{titles[j]}'"
            log.add_entry("flagged_rows", subject, _get_names(rows, mask))
            is_kept &= ~mask
    if not is_kept.any():
        raise InputError(
            f"Every row of {file} is flagged as a decoy or a contaminant. "
            "Check the database of the search, and export the table again."
        )
    return rows.select_rows(is_kept)


def _get_names(rows: VariableRows, mask: Array) -> list[str]:
    return [rows.names[i] for i in np.flatnonzero(mask)]


def _select_rank(
    rows: VariableRows, required: set[str], file: str, context: ReadContext
) -> VariableRows:
    """The clades of one rank, and any rows that the user added and names, such as the target."""
    row_ranks, taxa = zip(*map(ranks.split_clade, rows.names), strict=True)
    names = pd.DataFrame({"name": taxa}, dtype=str)
    rows = replace(rows, annotations=names.join(rows.annotations, suffixes=("", " (2)")))
    if not ranks.is_nested(rows.names):
        return rows
    rank = select_quantity(ranks.list_ranks(rows.names, context.hints.names), file, context)
    unranked = [name for name, r in zip(rows.names, row_ranks, strict=True) if r is None]
    named = required | NameIndex(unranked).select_present(context.hints.variables)
    is_kept = (np.array(row_ranks) == rank) | [name in named for name in rows.names]
    subject = f"Rows of {file} left out, as their rank is not {rank}"
    context.log.add_entry("other_ranks", subject, _get_names(rows, ~is_kept))
    return rows.select_rows(is_kept)


def _name_variables(rows: VariableRows, layout: ExportLayout, id_column: str) -> VariableRows:
    """Name the variables without an ID, and move the layout's name column to the front."""
    annotations, names = rows.annotations, rows.names
    titles = annotations.columns.tolist()
    if "" in names and (indices := match_columns(titles, layout.fallback_id_columns)):
        parts = annotations.iloc[:, indices].to_numpy(dtype=object).tolist()
        names = [n or "@".join(map(format_cell, p)) for n, p in zip(names, parts, strict=True)]
    first = [titles[j] for j in match_columns(titles, layout.name_columns)]
    first = [title for title in first if annotations[title].notna().any()][:1]
    annotations = annotations[first + [t for t in titles if t not in (*first, id_column)]]
    for title in first:
        labels = annotations[title].astype(str)
        is_unknown = labels.str.fullmatch(layout.unknown_name or "")
        annotations[title] = labels.mask(is_unknown)
    return replace(rows, names=names, annotations=annotations)


def _add_metadata(
    table: ParsedTable, metadata: Mapping[str, Mapping[int, str]], samples: Collection[int]
) -> ParsedTable:
    if not metadata:
        return table
    # A variable keeps its name, since a saved model or another file may refer to it.
    conflicting_names = [name for name in metadata if table.has_column(name)]
    names = deduplicate_names([*conflicting_names, *metadata])[len(conflicting_names) :]
    values = [[cells.get(j, "") for cells in metadata.values()] for j in samples]
    frame = pd.DataFrame(values, table.ids, names, dtype=str)
    return replace(table, cells=pd.concat([frame, table.cells], axis=1), metadata_columns=names)
