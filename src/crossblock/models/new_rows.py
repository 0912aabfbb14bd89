"""Applying a fitted predictive model to new rows, whose columns are aligned with its own."""

import math

import numpy as np

from crossblock.core.arrays import CACHE_SIZE, Array
from crossblock.core.backend import to_host
from crossblock.core.design_matrix import DesignMatrix, SampleMetadata
from crossblock.core.low_rank import LowRankUpdateMatrix
from crossblock.core.preprocessing.missing_values import find_unobserved
from crossblock.core.sources import FULL_SLICE, ArraySource
from crossblock.data.alignment import SampleIndex
from crossblock.data.table import Table, get_labels
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError, Parameter, emit_warning, format_labels
from crossblock.models import options
from crossblock.models.covariates.coding import compute_new_basis
from crossblock.models.rows import factorize_subjects
from crossblock.models.training import PredictiveFit


def create_matrix(
    fitted: PredictiveFit, table: Table, groups: ColumnLike | None, covariates: TableLike | None
) -> DesignMatrix:
    """Return the rows after the fitted preprocessing and adjustment for covariates."""
    samples = SampleIndex(table.shape[0], table.samples)
    subjects = factorize_subjects(groups, samples) if fitted.within_subject else None
    basis = compute_new_basis(fitted.adjustment, covariates, samples, subjects)
    matrix = fitted.preprocessing.transform_matrix(
        table.to_matrix(metadata=SampleMetadata(subjects))
    )
    if basis is None or fitted.adjustment is None:
        return matrix
    return LowRankUpdateMatrix.from_factors(
        matrix, fitted.components.transform.fill, basis[None], fitted.adjustment.x_effects[None]
    )


def compute_scores(
    fitted: PredictiveFit, table: Table, groups: ColumnLike | None, covariates: TableLike | None
) -> Array:
    """Return the (H, n) PLS scores."""
    if covariates is None and (scores := _project_few_rows(fitted, table)) is not None:
        return scores
    matrix, components = create_matrix(fitted, table, groups, covariates), fitted.components
    vectors = matrix.backend.convert_record((components.transform, components.rotations))
    scores = to_host(matrix.multiply_right(*vectors))[0]
    may_have_missing = matrix.has_missing or fitted.preprocessing.steps or fitted.adjustment
    if may_have_missing and len(empty := find_unobserved(table.source)[0]):
        names = format_labels(get_labels(table.samples, table.shape[0])[empty])
        emit_warning(
            f"Nothing is observed of sample {names}, so its result is that of an average row."
        )
    return scores


def _project_few_rows(fitted: PredictiveFit, table: Table) -> Array | None:
    """Standardise a few complete rows, which is cheaper than scaling the rotations; else None."""
    source, components = table.source, fitted.components
    if (
        fitted.preprocessing.steps
        or fitted.adjustment
        or fitted.within_subject
        or not (isinstance(source, ArraySource) and source.backend.is_host)
        or source.values.size > max(CACHE_SIZE, components.rotations.size)
    ):
        return None
    transform = components.transform
    with np.errstate(invalid="ignore", over="ignore"):
        rows = source.read(FULL_SLICE, FULL_SLICE) - transform.origin - transform.centre
        scores = components.rotations[0] @ (rows * transform.slope).T
        return scores if math.isfinite(scores.sum()) else None


def predict_from_scores(fitted: PredictiveFit, scores: Array, n_components: int | None) -> Array:
    """Return the (n, k) responses or indicators for `scores`, without the covariates' part."""
    H, components = resolve_component_count(fitted, n_components), fitted.components
    return scores[:H].T @ components.y_loadings[0, :H] * components.y_scale + components.y_mean


def predict_from_covariates(
    fitted: PredictiveFit,
    samples: SampleIndex,
    groups: ColumnLike | None,
    covariates: TableLike | None,
) -> Array:
    """Return the (n, k) part of Y that the covariates predict, or (1, 1) zeros without any."""
    adjustment = fitted.adjustment
    subjects = factorize_subjects(groups, samples) if adjustment and fitted.within_subject else None
    basis = compute_new_basis(adjustment, covariates, samples, subjects)
    if basis is None or adjustment is None:
        return np.zeros((1, 1))
    return basis.T @ adjustment.y_effects


def predict_baseline(
    fitted: PredictiveFit, samples: SampleIndex, groups: ColumnLike | None, covariates: TableLike
) -> Array:
    """Return the (n, k) predictions from the covariates alone."""
    return predict_from_covariates(fitted, samples, groups, covariates) + fitted.components.y_mean


def resolve_component_count(fitted: PredictiveFit, n_components: int | None) -> int:
    """Validate `n_components`, and cap it at the number that the rank allowed."""
    H = len(fitted.scores)
    if n_components is None:
        return H
    if options.validate_integer(n_components, "n_components") > fitted.requested_component_count:
        raise InputError(
            Parameter("n_components"), f" is {n_components}, but the model has only {H}."
        )
    return min(n_components, H)
