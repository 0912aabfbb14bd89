"""The cells of a design: their labels, and the cell of each row."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.data.alignment import SampleIndex
from crossblock.data.conversion import as_frame
from crossblock.data.types import TableLike
from crossblock.errors import InputError, Parameter, format_labels


@dataclass(frozen=True)
class CellDesign:
    """The C cells, sorted by their first factor and then by the others.

    Attributes
    ----------
    factors : the names of the columns, such as group and condition.
    levels : those of each factor, as text.
    labels : each cell's level, or its levels joined by dots.
    groups : (C,) the index of each cell's level of the first factor.
    codes : (n,) the cell of each training row.
    """

    type_tag: ClassVar[str] = "cell-design"

    factors: pd.Index
    levels: tuple[tuple[str, ...], ...]
    labels: pd.Index
    groups: Array
    codes: Array

    @classmethod
    def from_input(cls, data: TableLike, samples: SampleIndex) -> CellDesign:
        frame = read_factors(data, samples)
        levels = np.column_stack([_rank_levels(column) for _, column in frame.items()])
        distinct, first_rows, codes = np.unique(
            levels, axis=0, return_index=True, return_inverse=True
        )
        labels = _join_levels(frame.iloc[first_rows])
        if not labels.is_unique:
            raise InputError(
                "Different ",
                Parameter("cells"),
                f" have the same label, {format_labels(labels[labels.duplicated()])}. Rename a "
                "level.",
            )
        if frame.shape[1] == 1 and frame.dtypes.iloc[0].kind in "biu":
            labels = pd.Index(frame.iloc[first_rows, 0].tolist())
        names = tuple(tuple(map(_format_level, c.unique().tolist())) for _, c in frame.items())
        return cls(frame.columns, names, labels.rename("cell"), distinct[:, 0], codes.ravel())

    @property
    def sizes(self) -> Array:
        return np.bincount(self.codes)

    def find_codes(self, data: TableLike | None, samples: SampleIndex) -> Array:
        """(n,) the cells of new rows. Levels are matched as text, which is how files hold them."""
        if data is None:
            raise InputError(
                f"The model was fitted within the cells {format_labels(self.labels)}, so new "
                "samples need ",
                Parameter("cells"),
                " too.",
            )
        if isinstance(data, pd.DataFrame) and self.factors.isin(data.columns).all():
            data = data[self.factors]
        labels = _join_levels(read_factors(data, samples))
        codes = self.labels.astype(str).get_indexer(labels)
        if (codes < 0).any():
            raise InputError(
                Parameter("cells"),
                f" has {format_labels(labels[codes < 0].unique())}, but the model knows only "
                f"{format_labels(self.labels)}.",
            )
        return codes


def read_factors(data: TableLike, samples: SampleIndex) -> pd.DataFrame:
    """A complete column for each factor, with the rows of `samples`."""
    frame, is_labelled = as_frame(data)
    if frame is None:
        values = np.asarray(data, object if isinstance(data, list | tuple) else None)
        if values.ndim not in (1, 2):
            raise InputError(
                Parameter("cells"),
                f" must hold a label for each sample, or a frame of group and condition, not "
                f"{data!r:.40}.",
            )
        frame = pd.DataFrame(values)
    if frame.shape[1] == 0:
        raise InputError(Parameter("cells"), " has no columns.")
    columns = [
        pd.Series(samples.align_column(column if is_labelled else column.to_numpy(), "cells"))
        .infer_objects()
        .reset_index(drop=True)
        for _, column in frame.items()
    ]
    return pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)


def _rank_levels(column: pd.Series) -> Array:
    return pd.factorize(column.astype(str) if column.dtype == object else column, sort=True)[0]


def _join_levels(frame: pd.DataFrame) -> pd.Index:
    columns = ([_format_level(level) for level in column.tolist()] for _, column in frame.items())
    return pd.Index([".".join(levels) for levels in zip(*columns, strict=True)], dtype=str)


def _format_level(level: object) -> str:
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)
