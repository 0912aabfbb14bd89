"""Fold changes between classes, on the values that the variable tests see."""

import numpy as np

from crossblock.core.arrays import Array, invert_nonzero, split_batches
from crossblock.core.backend import to_host
from crossblock.core.preprocessing.normalization import RowNormalization, SubjectCentring
from crossblock.core.preprocessing.preprocessor import Preprocessor
from crossblock.core.preprocessing.rows import read_host_columns
from crossblock.core.variables.permutations import RowAdjustment

# Logarithms and ratings stay below both: their ratios are not fold changes.
MIN_INTENSITY_MAXIMUM, MIN_INTENSITY_SKEWNESS = 100, 2
PROBE_COLUMN_COUNT = 200


def compute_fold_changes(
    preprocessor: Preprocessor, indicators: Array, adjustment: RowAdjustment
) -> Array | None:
    """(k, p) each class's mean over that of the others, for `indicators` (k, n).

    It is geometric after a logarithm. None unless X is in memory and holds intensities.
    """
    steps = [
        step
        for step in preprocessor.steps
        if not step.is_filter and not isinstance(step, SubjectCentring)
    ]
    is_logged = bool(steps) and steps[-1] in (RowNormalization("log"), RowNormalization("clr"))
    if not preprocessor.raw.source.is_cacheable or not (is_logged or _has_ratios(preprocessor)):
        return None
    X, indicators = preprocessor.full_matrix, indicators.astype(np.float64)
    transform = to_host(preprocessor.scaler.fit_state(X, np.ones((1, X.shape[0]))).transform)
    residuals, shares = adjustment.standardize_columns(indicators), indicators.mean(axis=1)[:, None]
    contrasts = residuals * invert_nonzero(np.vecdot(residuals, indicators))[:, None]
    parts = []
    for part in split_batches(*X.shape[::-1]):
        values = read_host_columns(X.source, part)
        values = np.where(np.isnan(values), (transform.origin + transform.fill[0])[part], values)
        if preprocessor.impute == "mean":  # the overall mean would shrink the change towards 1
            is_observed = ~np.isnan(read_host_columns(preprocessor.raw.source, part))
            values = _fill_class_means(values, is_observed, indicators)
        differences = contrasts @ values
        if is_logged:
            parts.append(np.exp(differences))
        else:
            others = values.mean(axis=0) - shares * differences
            is_defined = (others > 1e-9 * np.abs(differences)) & (
                differences >= -others * (1 + 1e-9)
            )
            ratios = np.maximum(1 + differences * invert_nonzero(others), 0)
            parts.append(np.where(is_defined, ratios, np.nan))
    return np.where(transform.slope != 0, np.concatenate(parts, axis=1), np.nan)


def _has_ratios(preprocessor: Preprocessor) -> bool:
    """Whether X is not negative after its steps, and not logarithms or ratings already."""
    raw, steps = preprocessor.raw, preprocessor.steps
    if not all(step.preserves_sign for step in steps):
        return False
    if (to_host(raw.find_extremes(np.ones((1, raw.shape[0])))) < 0).any():
        return False
    columns = np.unique(np.linspace(0, raw.shape[1] - 1, PROBE_COLUMN_COUNT).astype(int))
    values = read_host_columns(raw.source, columns)
    values = values[values > 0]
    if any(step.needs_non_negative for step in steps):
        return True
    if len(values) == 0 or np.ptp(values) < 1e-6 * values.max():
        return False
    skewness = np.mean(((values - values.mean()) / values.std()) ** 3)
    return bool(values.max() > MIN_INTENSITY_MAXIMUM or skewness > MIN_INTENSITY_SKEWNESS)


def _fill_class_means(values: Array, is_observed: Array, indicators: Array) -> Array:
    """`values`, with each missing one replaced by its class's mean; NaN if the class has none."""
    if is_observed.all():
        return values
    counts = indicators @ is_observed
    means = indicators @ (values * is_observed) / np.where(counts > 0, counts, np.nan)
    return np.where(is_observed, values, means[indicators.argmax(axis=0)])
