"""Finding a fitted model's variables in another table: by name, or in an array by position."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

import pandas as pd

from crossblock.data.dataset import Block, Levels, StoredFrame
from crossblock.data.genotypes import match_unnamed_snps
from crossblock.data.selectors import NameIndex
from crossblock.errors import InputError, format_labels
from crossblock.io.checkboxes import UNCHECKED_LABEL, fill_checkboxes
from crossblock.io.codings import to_ordered
from crossblock.io.missing_codes import validate_missing_codes
from crossblock.io.missing_values import find_empty_rows, log_missing_values
from crossblock.io.options import LayoutHints
from crossblock.io.parsed_table import ParsedTable, find_text_columns, replace_columns
from crossblock.io.stored_table import StoredTable


def create_hints(variables: Sequence[Hashable], labels: Iterable[Hashable] = ()) -> LayoutHints:
    names = list(map(str, variables))
    return LayoutHints(
        names=names,
        variables=names,
        labels=list(map(str, labels)),
        numeric=names,
        has_all_variables=True,
    )


def get_levels(block: Block) -> Levels:
    """The labels of each text column, or its dtype if they are ordered."""
    columns = [] if isinstance(block, StoredFrame) else [block[n] for n in find_text_columns(block)]
    return {
        c.name: c.dtype if c.dtype == "category" else list(c.dropna().unique()) for c in columns
    }


def match_variables(table: ParsedTable, variables: Sequence[Hashable]) -> dict[Hashable, str]:
    """The column of `table` for each of the `variables` that it has."""
    columns, name_index = table.columns, table.name_index
    exact_names, matches = set(columns).intersection(map(str, variables)), {}
    for variable in variables:
        index = name_index.find_index(str(variable))
        # If the model has both CD4 and Cd4, neither may substitute for the other.
        is_exact = str(variable) in exact_names
        if index is not None and (is_exact or columns[index] not in exact_names):
            matches[variable] = columns[index]
    if isinstance(table, StoredTable) and table.numbers.alleles is not None:
        absent = [variable for variable in variables if variable not in matches]
        matches |= match_unnamed_snps(absent, set(columns) - exact_names if absent else ())
    return matches


def _match_array_columns(table: ParsedTable, variables: Sequence[Hashable]) -> dict[Hashable, str]:
    """An array needs the column numbers that the model was fitted on, or exactly its variables."""
    matches = match_variables(table, variables)
    if len(matches) == len(variables):
        unused = pd.Index(table.columns).drop(list(matches.values()))
        table.log.add_entry("unused_columns", f"Columns of {table.name} not in the model", unused)
        return matches
    if len(table.columns) != len(variables):
        raise InputError(
            f"{table.name} has {len(table.columns):,} columns and no names for them, but the model "
            f"has {len(variables):,} variables. Give it just those, in the model's order."
        )
    subject = f"{table.name} has no column names, so its columns are taken, in order, as"
    table.log.add_entry("columns_by_position", subject, variables)
    return dict(zip(variables, table.columns, strict=True))


def extract_block(
    table: ParsedTable,
    variables: Sequence[Hashable],
    levels: Levels,
    checkboxes: Collection[Hashable] = (),
) -> Block:
    """The model's `variables`, under its names for them. Those without `levels` are numeric."""
    matches = (_match_array_columns if table.is_array else match_variables)(table, variables)
    if absent := [variable for variable in variables if variable not in matches]:
        unused = pd.Index(table.columns).difference(list(matches.values()))
        hint = f" {NameIndex(unused).suggest_name(str(absent[0]))}".rstrip()
        raise InputError(
            f"{table.name} lacks {len(absent):,} of the model's {len(variables):,} variables: "
            f"{format_labels(absent)}.{hint} Add each as a column, empty if it was not measured."
        )
    columns = [matches[variable] for variable in variables]
    stored = table.get_stored(None, columns)
    # A SNP's levels are text, but the model derives them from the allele counts.
    if stored is not None and (not levels or stored.alleles is not None):
        return replace(stored, variables=pd.Index(variables))
    labels = {matches[variable]: known for variable, known in levels.items()}
    orders = {
        n: list(d.categories) for n, d in labels.items() if isinstance(d, pd.CategoricalDtype)
    }
    frame = table.parse_values(None, columns, labels=labels | orders, numeric=set(columns))
    ordered = {name: to_ordered(frame[name], order, table.name) for name, order in orders.items()}
    validate_missing_codes(frame, table)
    names = [matches[variable] for variable in variables if variable in checkboxes]
    names += [n for n, known in labels.items() if n not in orders and UNCHECKED_LABEL in known]
    frame = fill_checkboxes(replace_columns(frame, ordered), table, list(dict.fromkeys(names)))
    return frame.set_axis(pd.Index(variables), axis=1)


def read_block(
    table: ParsedTable,
    variables: Sequence[Hashable],
    levels: Levels = frozendict(),
    checkboxes: Collection[Hashable] = (),
) -> Block:
    """`extract_block`, with log entries for missing values."""
    block = extract_block(table, variables, levels, checkboxes)
    log_missing_values(block, table.log, table.name)
    subject = f"Samples of {table.name} with nothing observed"
    table.log.add_entry("empty_samples", subject, block.index[find_empty_rows(block)])
    return block
