"""The `covariates` parameter: which columns are categories, and what a model saves of them."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.preprocessing.covariates import BasisTransform, Covariates
from crossblock.data.alignment import SampleIndex
from crossblock.data.conversion import as_frame
from crossblock.data.dask import materialize_input
from crossblock.data.types import TableLike
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.models.coding.levels import MAX_AUTO_LEVEL_COUNT

# Words in a column's name that mark its numbers as labels, however many there are.
BATCH_WORDS = re.compile(
    r"(?<![a-z])(batch|plate|site|cent(er|re)|cohort|scanner|chip|slide|lane|flowcell|lab|study"
    r"|operator|instrument|hospital|clinic|school|cage|litter|block)(e?s|id|no|nr|num)?(?![a-z])"
)
# Integers from 0 or 1 without a gap are labels if each has this many samples on average,
# unless the name is that of a quantity.
MIN_SAMPLES_PER_CODE = 4
QUANTITY_WORDS = re.compile(r"(?<![a-z])(age|year|month|education|score|count|dose)s?(?![a-z])")


@dataclass(frozen=True)
class CovariateCoding:
    """The covariates' `names`, and each one's `levels` as text; None for a continuous one."""

    type_tag: ClassVar[str] = "covariate-coding"

    names: pd.Index
    levels: tuple[pd.Index | None, ...]
    has_names: bool

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        if frame.columns.has_duplicates:
            repeated = frame.columns[frame.columns.duplicated()].unique()
            raise InputError(f"Several covariates are called {format_labels(repeated)}.")
        _validate_complete(frame)
        levels = tuple(_infer_levels(column) for _, column in frame.items())
        return cls(frame.columns, levels, not isinstance(frame.columns, pd.RangeIndex))

    def encode_frame(self, frame: pd.DataFrame) -> Covariates:
        frame = self._select_columns(frame)
        _validate_complete(frame)
        numbers, codes, level_counts = [], [], []
        for (_, column), levels in zip(frame.items(), self.levels, strict=True):
            if levels is None:
                numbers.append(convert_numbers(column))
            else:
                codes.append(_encode_levels(column, levels))
                level_counts.append(len(levels))
        return Covariates(
            np.array(numbers, np.float64).reshape(-1, len(frame)),
            np.array(codes, np.intp).reshape(-1, len(frame)),
            tuple(level_counts),
        )

    def describe_terms(self) -> pd.Series:
        """How each covariate enters the regression: "spline", or its number of levels."""
        terms = ["spline" if levels is None else f"{len(levels)} levels" for levels in self.levels]
        return pd.Series(terms, self.names.rename("covariate"), name="term")

    @property
    def text_labels(self) -> dict[Hashable, list[str]]:
        """Each covariate's levels if some are text, so that a file's cells are read as labels."""
        return {
            name: []
            if levels is None or pd.to_numeric(levels, errors="coerce").notna().all()
            else levels.tolist()
            for name, levels in zip(self.names, self.levels, strict=True)
        }

    def _select_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        is_positional = not self.has_names or isinstance(frame.columns, pd.RangeIndex)
        if is_positional and frame.shape[1] == len(self.names):
            return frame.set_axis(self.names, axis=1)
        frame = frame.loc[:, ~frame.columns.duplicated()]
        if len(absent := self.names[~self.names.isin(frame.columns)]):
            raise InputError(
                f"The model was adjusted for {format_labels(self.names)}, but the new samples "
                f"lack covariate {format_labels(absent)}."
            )
        return frame[self.names]


@dataclass(frozen=True)
class CovariateAdjustment:
    """What a model learned of its covariates.

    Attributes
    ----------
    x_effects, y_effects : (r, m) coefficients on the basis: of the columns of X and Y in a
        predictive model, and of their latent variables in PLSC and PLSCA.
    y_residuals : (k, n) a predictive model's adjusted training targets.
    """

    type_tag: ClassVar[str] = "covariate-adjustment"

    coding: CovariateCoding
    basis: BasisTransform
    x_effects: Array
    y_effects: Array
    y_residuals: Array | None = None


def read_covariates(data: TableLike, samples: SampleIndex) -> pd.DataFrame:
    """Return the covariates of the kept samples, indexed by their labels."""
    data = materialize_input(data)
    if isinstance(data, dict):
        is_labelled = any(isinstance(column, pd.Series) for column in data.values())
        frame = pd.DataFrame(data)
    else:
        frame, is_labelled = as_frame(data)
    if frame is None:
        if np.ndim(data if isinstance(data, np.ndarray) else np.array(data, object)) not in (1, 2):
            raise InputError(
                Parameter("covariates"), f" must be a table of values, not {data!r:.40}."
            )
        frame = pd.DataFrame(data)
    elif isinstance(data, pd.Series) and data.name is None:
        frame = frame.set_axis(pd.RangeIndex(1), axis=1)
    if frame.shape[1] == 0 or (len(frame) != samples.count and _lists_names(data)):
        raise InputError(
            Parameter("covariates"),
            " must hold the values of one or more covariates, such as frame[['age', 'batch']].",
        )
    rows = samples.find_rows(frame.index if is_labelled else None, len(frame), "covariates")
    return (frame if rows is None else frame.iloc[rows]).infer_objects().set_axis(samples.index)


def compute_new_basis(
    adjustment: CovariateAdjustment | None,
    data: TableLike | None,
    samples: SampleIndex,
    subjects: Array | None = None,
) -> Array | None:
    """Return the (r, n) basis at new rows; None for a model without covariates."""
    if adjustment is None:
        if data is not None:
            raise InputError("The model was fitted without ", Parameter("covariates"), ".")
        return None
    if data is None:
        raise InputError(
            f"The model was adjusted for {format_labels(adjustment.coding.names)}, so new samples "
            "need ",
            Parameter("covariates"),
            " too.",
        )
    covariates = adjustment.coding.encode_frame(read_covariates(data, samples))
    return replace(covariates, subjects=subjects).compute_vectors(adjustment.basis)[0]


def describe_adjustment(names: Sequence[Hashable]) -> list[str]:
    """A sentence that names the covariates, if there are any."""
    return [f"Adjusted for {format_labels(names, 20)}."] if len(names) else []


def _lists_names(data: object) -> bool:
    return isinstance(data, list | tuple) and all(isinstance(item, str) for item in data)


def _validate_complete(frame: pd.DataFrame) -> None:
    for name, column in frame.items():
        is_missing = column.isna().to_numpy()
        if column.dtype.kind == "f" and not is_missing.any():
            is_missing = np.isinf(column.to_numpy(np.float64))
        if is_missing.any():
            raise InputError(
                f"Covariate '{name}' is missing or infinite for sample "
                f"{format_labels(frame.index[is_missing])}. Fill it in, or leave such samples out."
            )


def _infer_levels(column: pd.Series) -> pd.Index | None:
    """Return the sorted levels of a categorical covariate, and None for a continuous one."""
    distinct, kind = column.unique(), column.dtype.kind
    if kind in "iufmM" and not _holds_codes(column, distinct):
        return None
    texts = pd.Series(np.asarray(distinct, object))
    is_text = pd.to_numeric(texts, errors="coerce").isna()
    is_mostly_numeric = 0 < is_text.mean() < 0.5
    is_measured = is_mostly_numeric and len(distinct) > MAX_AUTO_LEVEL_COUNT
    if len(distinct) > max(len(column) / 2, 2) or (is_measured and not _names_batch(column)):
        remedy = "If it is a measurement, convert it to numbers; an identifier is no covariate."
        if is_mostly_numeric:
            remedy = f"If it is a measurement, correct {format_labels(texts[is_text])}."
        raise InputError(
            f"Covariate '{column.name}' has {len(distinct):,} categories for {len(column):,} "
            f"samples. {remedy}"
        )
    return _format_levels(distinct).unique().sort_values()


def _holds_codes(column: pd.Series, distinct: Array) -> bool:
    """Whether numbers or dates label batches, whose effects need not follow their order."""
    count, n = len(distinct), len(column)
    if count > n / 2:
        return False
    if column.dtype.kind in "mM":
        return count <= MAX_AUTO_LEVEL_COUNT or _names_batch(column)
    values = np.asarray(distinct, np.float64)
    if (values % 1).any():
        return False
    is_numbering = values.min() in (0, 1) and np.ptp(values) == count - 1
    return (
        count <= MAX_AUTO_LEVEL_COUNT
        or _names_batch(column)
        or (
            is_numbering
            and n >= MIN_SAMPLES_PER_CODE * count
            and not QUANTITY_WORDS.search(_split_words(column))
        )
    )


def _split_words(column: pd.Series) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column.name)).lower()


def _names_batch(column: pd.Series) -> bool:
    return BATCH_WORDS.search(_split_words(column)) is not None


def _format_levels(values: Iterable[object]) -> pd.Index:
    """Levels as text, so that batch 2, 2.0 and "2" are the same."""
    return pd.Index(
        [
            str(int(value) if isinstance(value, float | np.floating) and value % 1 == 0 else value)
            for value in values
        ]
    )


def _encode_levels(column: pd.Series, levels: pd.Index) -> Array:
    codes, distinct = pd.factorize(column)
    labels = _format_levels(distinct)
    indices = levels.get_indexer(labels)
    if (indices < 0).any():
        raise InputError(
            f"Covariate '{column.name}' is {format_labels(labels[indices < 0])} for sample "
            f"{format_labels(column.index[indices[codes] < 0], 3)}, but the model was trained only "
            f"on {format_labels(levels, 10)}, so that effect is unknown. Leave those samples out, "
            "or fit the model with some samples of that level."
        )
    return indices[codes]


def convert_numbers(column: pd.Series) -> Array:
    """Return a continuous covariate as floats; dates and durations count days."""
    if column.dtype.kind in "mM":
        durations = column.to_numpy(f"{column.dtype.kind}8[s]").astype("m8[s]")
        return durations / np.timedelta64(1, "D")
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if (is_invalid := ~np.isfinite(numbers)).any():
        raise InputError(
            f"Covariate '{column.name}' must be a number, but is "
            f"{format_labels(column[is_invalid].unique())}."
        )
    return numbers
