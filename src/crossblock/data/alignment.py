"""Aligning the rows of several inputs: by label where both have labels, else by position."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from crossblock.core.arrays import Array
from crossblock.data.conversion import as_frame
from crossblock.data.dask import materialize_input
from crossblock.data.table import Table, get_labels
from crossblock.data.types import ColumnLike, TableLike
from crossblock.data.variables import format_type_mismatch
from crossblock.errors import InputError, emit_warning, format_labels


@dataclass(frozen=True)
class SampleIndex:
    """The `count` rows of X, their `labels`, and the indices of the `kept` rows (None for all)."""

    type_tag: ClassVar[str] = "sample-index"

    count: int
    labels: pd.Index | None = None
    kept: Array | None = None

    @property
    def index(self) -> pd.Index:
        """The labels of the kept rows."""
        labels = get_labels(self.labels, self.count)
        return labels.view() if self.kept is None else labels[self.kept]

    def inherit_labels(self, other: object) -> SampleIndex:
        """Use the labels of `other` if X has none, so that further inputs are aligned with it."""
        if self.labels is not None or not isinstance(other, pd.Series | pd.DataFrame):
            return self
        return replace(self, labels=other.index.view()) if len(other) == self.count else self

    def find_rows(self, labels: pd.Index | None, count: int, name: str) -> Array | None:
        """Return the indices of the kept rows in another input; None if it is already aligned."""
        x_labels = self.labels
        if labels is None or x_labels is None or x_labels.equals(labels):
            if count != self.count:
                raise InputError(
                    f"X has {self.count:,} samples (rows) but {name} has {count:,}. They need the "
                    "same length: one row for each sample."
                )
            return self.kept
        if count == self.count and is_default_index(x_labels) != is_default_index(labels):
            unlabelled, other = ("X", name) if is_default_index(x_labels) else (name, "X")
            raise InputError(
                f"The pairing of rows is ambiguous: {unlabelled} has the default index 0, 1, 2, "
                f"... and {other} has another. To pair by position, pass {name}.to_numpy(). To "
                f"pair by label, pass {name}.loc[X.index]."
            )
        for index, input_name in ((x_labels, "X"), (labels, name)):
            if not index.is_unique:
                raise InputError(
                    f"The rows of X and {name} cannot be matched by label, because {input_name} "
                    f"repeats {format_labels(index[index.duplicated()].unique())}. Make the "
                    f"labels unique, or pass {name}.to_numpy() to pair by position."
                )
        order = labels.get_indexer(x_labels)
        if count != self.count or (order < 0).any():
            unmatched = {"X": x_labels[order < 0], name: labels[~labels.isin(x_labels)]}
            sentences = [
                f"Only {input_name} has {format_labels(unmatched_labels)}."
                for input_name, unmatched_labels in unmatched.items()
                if len(unmatched_labels)
            ]
            raise InputError(
                f"X has {self.count:,} samples and {name} has {count:,}, and their labels do not "
                f"match. {' '.join(sentences)} Select the same samples in both, with .loc."
                + format_type_mismatch(x_labels, labels)
            )
        if name.lower() == "y":
            emit_warning(
                f"The rows of {name} were reordered to match the labels of X. If {name} was "
                f"shuffled on purpose, pass {name}.to_numpy() to pair the rows by position."
            )
        return order if self.kept is None else order[self.kept]

    def align_rows(self, data: TableLike, name: str) -> Any:
        """Return a table or column with its rows in the order of the kept rows."""
        values = materialize_input(data)
        if not hasattr(values, "shape"):
            values = np.asarray(values, object if isinstance(values, list | tuple) else None)
        labels = get_row_labels(values)
        order = self.find_rows(labels, values.shape[0] if values.shape else 1, name)
        if order is None:
            return values
        is_labelled = isinstance(values, pd.Series | pd.DataFrame | Table)
        return values.take(order) if is_labelled else values[order]

    def align_column(self, data: TableLike, name: str) -> Array | pd.Series:
        """Return one value for each kept row. Raise `InputError` if any is missing."""
        values = self.align_rows(_as_column(materialize_input(data), name), name)
        if values.dtype.kind not in "biuU" or not isinstance(values.dtype, np.dtype):
            missing_mask = np.asarray(pd.isna(values))
            if missing_mask.any():
                raise InputError(
                    f"{name} is missing (NaN) for sample "
                    f"{format_labels(self.index[missing_mask])}. Fill it in, or leave such "
                    "samples out."
                )
        return values

    def factorize_column(self, data: ColumnLike | None, name: str) -> Array | None:
        """Number groups or strata from 0, in order of appearance."""
        return None if data is None else pd.factorize(self.align_column(data, name))[0]


def get_row_labels(data: object) -> pd.Index | None:
    if isinstance(data, pd.Series | pd.DataFrame):
        return data.index
    return data.samples if isinstance(data, Table) else None


def _as_column(data: object, name: str) -> Array | pd.Series:
    if isinstance(data, pd.Series):
        return data
    frame, is_labelled = as_frame(data)
    if frame is not None:
        if frame.shape[1] != 1:
            raise InputError(f"{name} must be one column, but has {frame.shape[1]}.")
        return frame.iloc[:, 0] if is_labelled else frame.iloc[:, 0].to_numpy()
    # Without the object dtype, NumPy converts a missing value among strings to "nan".
    has_missing = isinstance(data, list | tuple) and pd.isna(np.array(data, object)).any()
    values = np.asarray(data, object if has_missing else None)
    try:
        return values if values.ndim == 1 else column_or_1d(values, warn=True)
    except ValueError:
        raise InputError(f"{name} should be a 1d array, but has shape {values.shape}.") from None


def is_default_index(index: pd.Index) -> bool:
    """Whether the labels are 0, 1, 2, ..., which pandas assigns to unlabelled rows."""
    return index.dtype.kind in "iu" and index.equals(pd.RangeIndex(len(index)))
