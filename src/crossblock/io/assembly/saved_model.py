"""Datasets for a fitted model: new samples, or supplementary variables of its training samples."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from crossblock.data.dataset import ColumnRoles, Dataset, FilePath
from crossblock.data.import_log import TruncatedNameList
from crossblock.data.selectors import to_list
from crossblock.errors import InputError, Parameter, format_count
from crossblock.io.assembly import model_variables
from crossblock.io.assembly.covariates import read_model_design
from crossblock.io.assembly.predictive import log_size, resolve_task
from crossblock.io.cells import Notation
from crossblock.io.codings import parse_coded_values
from crossblock.io.joining import JoinedTables, match_samples, pair_by_position
from crossblock.io.missing_values import (
    count_missing_values,
    drop_empty_columns,
    log_missing_counts,
    log_missing_values,
)
from crossblock.io.options import LayoutHints, ReadOptions
from crossblock.io.parsed_table import ParsedTable
from crossblock.io.reader import FileReader
from crossblock.io.stored_table import StoredTable
from crossblock.models.coding.spec import parse_codings


def create_hints(roles: ColumnRoles) -> LayoutHints:
    labels = to_list(() if roles.task == "regression" else roles.target, roles.groups)
    labels += [str(name) for name, has_labels in roles.covariate_labels.items() if has_labels]
    labels += map(str, roles.cell_labels)
    hints = model_variables.create_hints(_get_variables(roles), [*roles.levels, *labels])
    targets = to_list(roles.target)
    variables = to_list(hints.variables, targets, labels, list(map(str, roles.covariate_labels)))
    return replace(
        hints, variables=variables, numeric=variables, quantities=roles.quantities, targets=targets
    )


def _get_variables(roles: ColumnRoles) -> list[Hashable]:
    if roles.variables is None:
        raise InputError("Reading new samples requires the model's ", Parameter("variables"), ".")
    return list(roles.variables)


def assemble_chunks(
    chunks: Iterable[ParsedTable],
    metadata: list[ParsedTable],
    roles: ColumnRoles,
    options: ReadOptions,
) -> Iterator[Dataset]:
    """Yield a dataset for each chunk, and then run the checks that span all chunks."""
    variables = _get_variables(roles)
    sample_count, missing_counts, chunk_ids = 0, np.zeros(len(variables), int), []
    empty, unlabelled, ungrouped = TruncatedNameList(), TruncatedNameList(), TruncatedNameList()
    for chunk in chunks:
        x = model_variables.extract_block(chunk, variables, roles.levels, roles.checkboxes)
        row_counts, column_counts = count_missing_values(x)
        sample_count, missing_counts = sample_count + len(x), missing_counts + column_counts
        empty.add_names(x.index[row_counts == len(variables)])
        chunk_ids += [chunk.ids] * bool(metadata)
        joined = JoinedTables([chunk], [_select_rows(table, chunk.ids) for table in metadata])
        y = groups = None
        if targets := joined.name_index.select_names(roles.target):
            if (roles := resolve_task(joined, roles, chunk.ids)).task == "classification":
                y = joined.parse_labels(targets[0], to_list(roles.classes))
            else:
                y = joined.parse_responses(targets, chunk.ids)
            unlabelled.add_names(chunk.ids[pd.DataFrame(y).isna().any(axis=1)])
        if roles.groups is not None:
            groups = joined.parse_labels(roles.groups)
            ungrouped.add_names(chunk.ids[groups.isna()])
        design = read_model_design(joined, roles.covariate_labels, roles.cell_labels)
        yield replace(design, blocks={"X": x}, target=y, groups=groups, roles=roles, log=chunk.log)
    if metadata:
        all_ids = pd.DataFrame(index=chunk_ids[0].append(chunk_ids[1:]))
        match_samples(replace(chunk, cells=all_ids), metadata, options)
    if ungrouped.count:
        raise InputError(
            f"Column '{roles.groups}' gives no group for {ungrouped}. "
            f"Fill that in, or remove those samples from {chunk.name}."
        )
    log = chunk.log
    log_missing_counts(pd.Series(missing_counts, variables), sample_count, log, chunk.name)
    log.add_entry("empty_samples", f"Samples of {chunk.name} with nothing observed", empty)
    log.add_entry("unlabelled_samples", "Samples with no target to score against", unlabelled)
    log.conclusion = f"Using {log_size(log, sample_count, len(variables))}."


def _select_rows(metadata: ParsedTable, ids: pd.Index) -> ParsedTable:
    """The rows for `ids`, so that the cost of a chunk is proportional to its size."""
    if isinstance(metadata, StoredTable):
        return metadata
    rows = metadata.ids.get_indexer(ids)
    return replace(metadata, cells=metadata.cells.iloc[rows[rows >= 0]])


def assemble_supplementary(
    reader: FileReader, paths: Sequence[FilePath], roles: ColumnRoles
) -> Dataset:
    """A row for each of `roles.samples`. Those that the file lacks have missing values."""
    if len(paths) > 1:
        raise InputError(f"Supplementary variables come from one file, but there are {len(paths)}.")
    samples, log = pd.Index(roles.samples), reader.log
    ids = pd.Index(list(map(str, samples)), dtype=str)
    hints = LayoutHints(variables=to_list(roles.supplementary_columns), get_ids=lambda: set(ids))
    model = ParsedTable("the model", pd.DataFrame(index=ids), Notation(), log)
    model, table = pair_by_position(model, reader.read_tables(paths, hints))
    match_samples(model, [table], reader.options)
    columns = table.name_index.select_names(roles.supplementary_columns) or table.variable_columns
    spec = parse_codings(roles.supplementary_coding, columns, table.name)
    # `match_samples` accepts numbered rows only if `id_column` is "none".
    frame = parse_coded_values(table, table.ids if table.is_numbered else ids, columns, spec)
    frame = drop_empty_columns(frame.set_axis(samples), log, table.name)
    log_missing_values(frame, log, table.name)
    log_size(log, *frame.shape)
    log.conclusion = f"Projecting {format_count(frame.shape[1], 'supplementary variable')}."
    codings = {"supplementary": spec.restrict_coding(frame.columns)}
    return Dataset({"supplementary": frame}, codings=codings, roles=roles, log=log)
