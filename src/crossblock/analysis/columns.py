"""Access to some columns of a table, in memory or on disk, and what their names indicate."""

import re

import numpy as np
import pandas as pd

from crossblock.data.alignment import is_default_index
from crossblock.data.conversion import is_numeric
from crossblock.data.dataset import Block, StoredFrame
from crossblock.errors import InputError, format_labels

type Target = pd.Series | pd.DataFrame

_SUBJECT = (
    "subject|subj|patient|participant|person|individual|donor|animal|mouse|rat|specimen|sample"
    "|respondent|volunteer|record|family"
)
_SUBJECT_NAME = re.compile(
    rf"(.* )?id|({_SUBJECT}) ?(id|no|nr|num|number|code)?|id ({_SUBJECT})|[ifp]id|mrn|barcode"
)
_ORDER_NAME = re.compile(
    r"((run|injection|inj|acquisition|analysis|analytical|measurement|sample|row) ?)"
    r"(order|index|idx|sequence|seq|no|nr|num|number)|run|injection|order|idx|sequence|row"
)


def is_subject_name(name: object) -> bool:
    """Whether a column name denotes an identifier.

    >>> [is_subject_name(name) for name in ("PatientID", "subject", "patient_age", "lipid")]
    [True, True, False, False]
    """
    return _SUBJECT_NAME.fullmatch(normalize_name(name)) is not None


def is_order_name(name: object) -> bool:
    """Whether a column name denotes the order of acquisition."""
    return _ORDER_NAME.fullmatch(normalize_name(name)) is not None


def normalize_name(name: object) -> str:
    """Convert snake case, camel case and punctuation to lowercase words."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()


def is_integer_valued(column: pd.Series) -> bool:
    return is_numeric(column) and bool((column.dropna() % 1 == 0).all())


def load_columns(table: Block, names: pd.Index) -> pd.DataFrame:
    if not isinstance(table, StoredFrame):
        return table[names]
    # The cells of a file on disk are validated later, by the fit.
    return table.load_columns(names.tolist()).replace([np.inf, -np.inf], np.nan)


def load_new_columns(new: Block, names: pd.Index, parameter: str) -> pd.DataFrame:
    """The default of `parameter`: the new samples' own columns of these `names`."""
    if is_default_index(names) or not names.isin(new.columns).all():
        raise InputError(f"The new samples need {format_labels(names)}: pass {parameter}.")
    return load_columns(new, names)


def encode_columns(table: Target) -> np.ndarray:
    """Convert to a float matrix, with an indicator column for each level of a text column."""
    return pd.get_dummies(pd.DataFrame(table)).to_numpy(float)
