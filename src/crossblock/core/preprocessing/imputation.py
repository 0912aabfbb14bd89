"""Imputation on the raw scale, for the steps that need complete rows."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from crossblock.core.arrays import Array, apply_mask, take_indices
from crossblock.core.backend import get_namespace
from crossblock.core.chunk_operations import fill_missing
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.preprocessing.scaling import Scaler, compute_low_fill
from crossblock.core.preprocessing.step import PreprocessingStep
from crossblock.core.sources import Chunk, to_dense
from crossblock.core.views import MappedSource

IMPUTATION_METHODS = ("mean", "minimum", "knn")


@dataclass(frozen=True)
class FillValues:
    """(F, p) fill values, and whether each resample observed the column at all."""

    type_tag: ClassVar[str] = "fill-values"

    values: Array
    is_observed: Array


@dataclass(frozen=True)
class Imputation(PreprocessingStep[FillValues]):
    """Fills a missing value with its column's training "mean", or from its "minimum".

    A column that the training rows never observed is removed. Without `masks_unobserved`, as in
    files of format 1, it takes part in later steps as zeros.
    """

    type_tag: ClassVar[str] = "imputation"

    method: str
    masks_unobserved: bool = True

    @property
    def preserves_sign(self) -> bool:
        return True

    def depends_on_resample(self, X: DesignMatrix) -> bool:
        return X.has_missing

    def fit_state(self, X: DesignMatrix, W: Array) -> FillValues:
        xp = X.backend.namespace
        if self.method == "minimum":
            fill = compute_low_fill(X, W)
            return FillValues(fill_missing(0.0, fill), ~xp.isnan(fill))
        scaling = Scaler("none").fit_state(X, W)
        is_observed = xp.broadcast_to(scaling.observed_weights > 0, scaling.squares.shape)
        return FillValues(apply_mask(X.origin + scaling.transform.fill, is_observed), is_observed)

    def transform_matrix(self, X: DesignMatrix, state: FillValues) -> DesignMatrix:
        state = X.backend.convert_record(state)
        fill, is_observed = state.values[0, :], state.is_observed[0, :]
        X = X.replace_source(
            MappedSource(
                X.source,
                lambda part: partial(
                    _fill_chunk, take_indices(fill, part), take_indices(is_observed, part)
                ),
            )
        )
        return X.mask_columns(state.is_observed) if self.masks_unobserved else X

    def describe_method(self) -> str:
        fill = "half its variable's" if self.method == "minimum" else "its variable's"
        return f"Each missing value of X was replaced by {fill} training {self.method}."


def _fill_chunk(fill: Array, is_observed: Array, chunk: Chunk) -> Array:
    values = fill_missing(fill, to_dense(chunk))
    return values if get_namespace(values).all(is_observed) else apply_mask(values, is_observed)
