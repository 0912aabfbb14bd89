"""A file that assigns each variable to a group, such as a gene to its pathway."""

from collections.abc import Sequence

import pandas as pd

from crossblock.data.import_log import ImportLog
from crossblock.data.selectors import NameIndex
from crossblock.data.text import find_respellings, get_name_key, normalize_text
from crossblock.errors import InputError, Message, Parameter, format_count, format_labels
from crossblock.io.layout.grid import Grid
from crossblock.io.layout.ids import has_row_numbers
from crossblock.io.options import EXCLUDE


def read_variable_groups(grid: Grid, variables: Sequence[str], log: ImportLog) -> pd.Series:
    """The group of each of the `variables`, from a column of names and a column of groups."""
    indices = grid.used_indices
    if len(indices) == 3 and has_row_numbers(grid, indices[0]):
        indices = indices[1:]
    if len(indices) != 2:
        raise InputError(
            f"{grid.name} has {format_count(len(indices), 'column')}, but ",
            Parameter("variable_groups"),
            " takes two: each variable's name, and its group.",
        )
    # The header is treated as a row, because the file may have none.
    rows = [[normalize_text(row[j]) for j in indices] for row in [grid.header, *grid.read_rows()]]
    keys, name_index = set(map(get_name_key, variables)), NameIndex(variables)
    match_counts = [sum(get_name_key(row[j]) in keys for row in rows[1:]) for j in (0, 1)]
    if match_counts[1] > match_counts[0]:
        rows = [row[::-1] for row in rows]
    spellings = find_respellings(group for _, group in rows[1:])
    groups: dict[str, str] = {}
    for name, group in rows:
        index = name_index.find_index(name)
        if index is not None and not grid.notation.is_missing(group):
            variable, group = variables[index], spellings.get(group, group)
            if groups.setdefault(variable, group) != group:
                raise InputError(
                    f"{grid.name} puts '{variable}' in both '{groups[variable]}' and '{group}'. "
                    "Groups cannot overlap: keep one."
                )
    if ungrouped := [variable for variable in variables if variable not in groups]:
        raise InputError(
            f"{grid.name} gives no group to {format_labels(ungrouped)}. ",
            Message("Add a row for each, or leave them out with ", EXCLUDE, "."),
        )
    subject = f"Groups of variables in {grid.name}"
    log.add_entry("variable_groups", subject, dict.fromkeys(groups.values()))
    return pd.Series(groups, name="group")[list(variables)]
