"""The labels of variables and of classes that the screen and the figures show."""

import re
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array

# For the sides "x" and "y": the label of each variable and of each of its coded columns.
type VariableLabels = Mapping[str, Mapping[Hashable, str]]

_CONTROL_NAME = re.compile(
    r"(controls?|ctrl|healthy|normal|wt|wild.?type|placebo|untreated|vehicle|sham|mock)\b", re.I
)


class Labelled:
    """A model or a validation result, which `run_analysis` gives the labels of its dataset."""

    @property
    def _labels(self) -> VariableLabels:
        return vars(self).get("_variable_labels", {})

    def _set_labels(self, labels: VariableLabels) -> None:
        vars(self)["_variable_labels"] = labels  # The validation results are frozen.


def replace_ids(labels: VariableLabels, side: str, names: Iterable[Hashable]) -> pd.Index:
    """The label of each of `names`, or the name itself if it has none."""
    mapping = labels.get(side)
    if isinstance(names, pd.Index) and not mapping:
        return names
    # Iterating over Arrow strings is ten times as slow as converting them to a list.
    items = names.tolist() if isinstance(names, pd.Index | pd.Series) else list(names)
    if not mapping:
        return pd.Index(items, object, tupleize_cols=False)
    return pd.Index([mapping.get(name, name) for name in items], tupleize_cols=False)


def select_distinct_classes(classes: Iterable[Hashable]) -> slice:
    """All `classes`, but of two, which mirror each other, the second unless it is the control.

    >>> ["case", "control"][select_distinct_classes(["case", "control"])]
    ['case']
    """
    if len(labels := list(classes)) != 2:
        return slice(None)
    return slice(0, 1) if _CONTROL_NAME.match(str(labels[1])) else slice(1, 2)


def find_shared_labels(labels: pd.Index, others: pd.Index) -> Array:
    """``labels.isin(others)``, which for Arrow strings converts `others` one label at a time."""
    if labels.equals(others):
        return np.ones(len(labels), bool)
    return labels.astype(object).isin(others.astype(object))
