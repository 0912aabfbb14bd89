"""Applying the requested codings, and orders of text answers, to the columns of a file."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from crossblock.data.dataset import Block, StoredFrame
from crossblock.data.import_log import ImportLog
from crossblock.data.text import find_respellings
from crossblock.errors import InputError, Message, Parameter, format_labels
from crossblock.io.checkboxes import detect_checkboxes
from crossblock.io.missing_codes import validate_missing_codes
from crossblock.io.options import EXCLUDE, ID_COLUMN
from crossblock.io.parsed_table import ParsedTable, find_text_columns, replace_columns
from crossblock.models.coding.spec import CodingSpec


def parse_coded_values(
    table: ParsedTable, samples: pd.Index, columns: Sequence[str], spec: CodingSpec
) -> pd.DataFrame:
    """Parse `columns` for `samples`, applying the orders and validating the codings of `spec`."""
    nominal = dict.fromkeys(name for name in columns if spec.get_coding(name) == "nominal")
    booleans = {name for name in columns if spec.get_coding(name) not in ("auto", "nominal")}
    frame = table.parse_values(
        samples, columns, labels=spec.orders, lenient=nominal, booleans=booleans
    )
    exempt = [name for name in columns if spec.get_coding(name) in ("nominal", "counts")]
    validate_missing_codes(frame.drop(columns=exempt) if exempt else frame, table)
    ordered = {n: to_ordered(frame[n], order, table.name) for n, order in spec.orders.items()}
    frame = replace_columns(frame, ordered)
    single_labels = {}
    for name in dict.fromkeys([*find_text_columns(frame), *nominal]):
        if not isinstance((column := frame[name]).dtype, pd.CategoricalDtype):
            levels = column.array.unique().dropna()
            location = f"{table.name}, column '{name}'"
            _validate_labels(column, len(levels), spec.get_coding(name), location)
            if len(levels) == 1 and isinstance(levels[0], str):
                single_labels[name] = levels[0]
    return detect_checkboxes(frame, table, single_labels)


def _validate_labels(column: pd.Series, level_count: int, coding: str, location: str) -> None:
    if coding not in ("auto", "nominal"):
        raise InputError(
            f"{location}: text such as {format_labels(column.dropna().unique())} cannot be coded "
            f"as {coding}. Give the answers an order, as in '{column.name}=never<sometimes<often', "
            f"or code them as '{column.name}=nominal'."
        )
    if level_count > 10 and level_count > 0.8 * column.count():
        raise InputError(
            f"{location}: {level_count:,} levels in {column.count():,} samples make an ID or a "
            "measurement, not a nominal variable. ",
            Message("Leave it out with ", EXCLUDE, ", name it with ", ID_COLUMN),
            ", or code numbers as continuous.",
        )


def to_ordered(column: pd.Series, order: Collection[str], file: str) -> pd.Series:
    """A text `column` as an ordered categorical, spelled as in `order`."""
    column = column.replace(find_respellings(column.dropna(), order))
    if unknown := [level for level in column.dropna().unique() if level not in order]:
        raise InputError(
            f"{file}, column '{column.name}': "
            f"the order {' < '.join(order)} does not contain {format_labels(unknown)}. ",
            Message("Add that to the order, or name it with ", Parameter("missing"), "."),
        )
    return column.astype(pd.CategoricalDtype(list(order), ordered=True))


def log_codings(log: ImportLog, block: Block, codings: Mapping[str, str], side: str) -> None:
    """Log the `codings` that a model selected for the `side` "x", "y" or "supplementary"."""
    log.facts[f"{side}_coding"] = dict(codings)
    subject = f"Columns of {side.upper()}" if side in ("x", "y") else "Supplementary columns"
    for coding in dict.fromkeys(codings.values()):
        names = (name for name in codings if codings[name] == coding)
        log.add_entry(f"{side}_{coding}", f"{subject} coded as {coding}", names)
    if not isinstance(block, StoredFrame) or block.alleles is None:
        text, remedy = set(find_text_columns(block)), Parameter(f"{side}_coding", "ordinal")
        log.add_entry(
            "numbers_as_nominal",
            Message("Numbers taken as unordered levels; if they are ratings, use ", remedy),
            (name for name in codings if codings[name] == "nominal" and name not in text),
        )
