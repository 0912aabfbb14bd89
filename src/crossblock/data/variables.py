"""Aligning the columns of new data with a model's: by name where both have names."""

from dataclasses import replace
from typing import Any, cast

import pandas as pd

from crossblock.data.conversion import as_frame, as_table
from crossblock.data.dask import is_dask
from crossblock.data.genotypes import match_unnamed_snps
from crossblock.data.labels import find_shared_labels
from crossblock.data.table import Table
from crossblock.errors import InputError, format_labels


def select_variables(data: object, expected: pd.Index | None, name: str) -> Any:
    """Select the `expected` columns of `data` in that order, if both are named."""
    data = as_table(data, name) if is_dask(data) else data
    if expected is None:
        return data
    frame = as_frame(data)[0]
    present = None if frame is None else frame.columns
    if isinstance(data, Table):
        present = data.variables
    if present is None or present.equals(expected):
        return data
    if len(expected) == len(present) == 1 and (expected[0] in (0, "") or present[0] in (0, "")):
        return data  # one of the two was a Series without a name
    ambiguous = expected[expected.duplicated() | expected.isin(present[present.duplicated()])]
    if len(ambiguous):
        raise InputError(
            f"The variables of {name} cannot be matched by name, because several are called "
            f"{format_labels(ambiguous.unique())}. Give them distinct names."
        )
    if isinstance(data, Table) and data.alleles is not None:
        aliases = match_unnamed_snps(expected.difference(present), present.difference(expected))
        present = pd.Series(index=present).rename({v: k for k, v in aliases.items()}).index
        data = replace(data, variables=present)
    absent = expected[~find_shared_labels(expected, present)]
    if len(absent):
        remedy = format_type_mismatch(expected, present)
        if frame is not None and expected.isin(frame.index).all():
            remedy = " Its rows have those names: transpose it, and select one row as X.iloc[[i]]."
        remedy = remedy or " Add what is absent, with missing values if it was not measured."
        raise InputError(
            f"{name} lacks {len(absent):,} of the model's {len(expected):,} variables: "
            f"{format_labels(absent)}. It has {format_labels(present, 3)}.{remedy}"
        )
    column_indices = present.get_indexer_for(expected)
    if frame is None:
        return cast("Table", data).take(columns=column_indices)
    return frame.iloc[:, column_indices]


def format_type_mismatch(labels: pd.Index, other_labels: pd.Index) -> str:
    """Return a sentence to append if mismatched labels are equal as text."""
    match_count = labels.isin(other_labels).sum()
    is_equal_as_text = labels.map(str).isin(other_labels.map(str)).sum() > match_count
    hint = " One side has text where the other has numbers: convert one, with .astype."
    return hint if is_equal_as_text else ""


def validate_column_count(actual: int, expected: int, name: str, model: object) -> None:
    if actual != expected:
        raise InputError(
            f"{name} has {actual} features, but {type(model).__name__} is expecting {expected} "
            "features as input. Pass a DataFrame to have the columns matched by name."
        )
