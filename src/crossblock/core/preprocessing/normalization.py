"""Steps that transform each row, or each subject's rows, without learning from other samples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from crossblock.core.arrays import Array, invert_nonzero
from crossblock.core.backend import move_like, to_host
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.preprocessing.rows import map_rows
from crossblock.core.preprocessing.step import StatelessStep, StepRequest
from crossblock.core.sources import FULL_SLICE, ArraySource, to_dense


def divide_by_total(rows: Array) -> Array:
    return rows * invert_nonzero(rows.sum(axis=1, keepdims=True))


def take_logarithm(rows: Array) -> Array:
    """Natural logarithm. A zero counts as half the smallest positive value of its own row."""
    if rows.all():
        return np.log(rows)
    minimum = np.min(rows, axis=1, keepdims=True, where=rows > 0, initial=np.inf)
    return np.log(np.where(rows == 0, np.where(np.isinf(minimum), 1, minimum / 2), rows))


def compute_centred_log_ratio(rows: Array) -> Array:
    logarithms = take_logarithm(rows)
    logarithms -= logarithms.mean(axis=1, keepdims=True)
    return logarithms


def compute_standard_normal_variate(rows: Array) -> Array:
    centred = rows - rows[:, :1]  # makes a constant row exactly zero
    centred -= centred.mean(axis=1, keepdims=True)
    variances = np.vecdot(centred, centred) / max(rows.shape[1] - 1, 1)
    return centred * invert_nonzero(np.sqrt(variances))[:, None]


def subtract_subject_means(rows: Array, subjects: Array, weights: Array | None = None) -> Array:
    """Subtract from each row the mean of the observed values of its subject's rows."""
    weights = np.ones(len(rows)) if weights is None else weights
    members = sparse.csr_array((weights, (subjects, np.arange(len(rows)))))
    is_observed = ~np.isnan(rows)
    means = members @ np.where(is_observed, rows, 0) * invert_nonzero(members @ is_observed)
    centred = rows - means[subjects]
    # What is constant within subjects must give zeros, or scaling would inflate the rounding.
    return centred * ~(np.abs(centred) <= 1e-14 * np.abs(rows))


class RowFunction(NamedTuple):
    transform_rows: Callable[[Array], Array]
    method: str


ROW_FUNCTIONS = {
    "tss": RowFunction(divide_by_total, "Each sample was divided by its total."),
    "log": RowFunction(take_logarithm, "We took natural logarithms."),
    "clr": RowFunction(
        compute_centred_log_ratio, "We took each sample's centred log-ratios (Aitchison 1982)."
    ),
    "snv": RowFunction(
        compute_standard_normal_variate,
        "We took each sample's standard normal variate (Barnes et al. 1989).",
    ),
}


@dataclass(frozen=True)
class RowNormalization(StatelessStep):
    """One of `ROW_FUNCTIONS`."""

    type_tag: ClassVar[str] = "row-normalization"

    name: str

    @classmethod
    def from_request(cls, request: StepRequest) -> Self:
        return cls(request.name)

    @property
    def needs_non_negative(self) -> bool:
        return self.name != "snv"

    @property
    def preserves_sign(self) -> bool:
        return self.name == "tss"

    def transform_matrix(self, X: DesignMatrix, state: None) -> DesignMatrix:
        return map_rows(X, ROW_FUNCTIONS[self.name].transform_rows)

    def describe_method(self) -> str:
        return ROW_FUNCTIONS[self.name].method


@dataclass(frozen=True)
class SubjectCentring(StatelessStep):
    """Subtracts each subject's mean row. A subject's rows are always resampled together."""

    type_tag: ClassVar[str] = "subject-centring"

    def transform_matrix(self, X: DesignMatrix, state: None) -> DesignMatrix:
        subjects, weights = X.metadata.subjects, X.metadata.weights
        assert subjects is not None
        values = X.source.read(FULL_SLICE, FULL_SLICE)
        centred = subtract_subject_means(to_host(to_dense(values)), subjects, weights)
        return X.replace_source(ArraySource(move_like(centred, values)))

    def describe_method(self) -> str:
        return "Each subject's mean was subtracted from its samples (Westerhuis et al. 2010)."
