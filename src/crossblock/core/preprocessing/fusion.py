"""Imputation, a correction of each row, and a logarithm, for resamples that share one matrix.

In general each resample's fill values, filters and reference row give it a matrix of its own. But
a correction only scales each row and subtracts a low-rank term. After a logarithm, both dividing a
row and centring it are rank-one updates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from crossblock.core.arrays import Array, invert_nonzero, sum_weights, vecdot
from crossblock.core.backend import cast_like, to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.low_rank import LowRankUpdateMatrix
from crossblock.core.preprocessing.dilution import (
    MedianNormalization,
    QuotientNormalization,
    SortedColumns,
    compute_dilution_factors,
)
from crossblock.core.preprocessing.imputation import FillValues, Imputation
from crossblock.core.preprocessing.normalization import RowNormalization, take_logarithm
from crossblock.core.preprocessing.rows import map_rows, read_host_columns
from crossblock.core.preprocessing.spectra import ScatterCorrection, ScatterModel
from crossblock.core.preprocessing.step import PreprocessingStep

TOTAL, LOGARITHM, LOG_RATIO = (RowNormalization(name) for name in ("tss", "log", "clr"))
MEDIAN, QUOTIENT = MedianNormalization(), QuotientNormalization()
# The steps that may precede a logarithm.
DIVISIONS: tuple[list[object], ...] = ([], [TOTAL], [MEDIAN], [QUOTIENT])


@dataclass(frozen=True)
class FusedSteps(PreprocessingStep[DesignMatrix]):
    """The state is the matrix of the batch, up to a constant in each column.

    With the `logarithms` of the observed `values`, `row_step` is TOTAL, MEDIAN, QUOTIENT, LOG_RATIO
    or None. Without them it is QUOTIENT or a scatter correction. Products read `base`, which
    holds the logarithms, if any, and otherwise the values.
    """

    supports_batches: ClassVar[bool] = True

    imputation: Imputation
    row_step: PreprocessingStep[Any] | None
    values: DesignMatrix
    logarithms: DesignMatrix | None
    base: DesignMatrix

    def fit_state(self, X: DesignMatrix, W: Array) -> DesignMatrix:
        xp, fill = X.backend.namespace, self.imputation.fit_state(X, W)
        is_kept = fill.is_observed if X.column_mask is None else fill.is_observed & X.column_mask
        # Unused fill values become 1, which has a logarithm.
        fill = FillValues(xp.where(is_kept & X.has_missing, fill.values, 1.0), is_kept)
        W, base, scales = X.backend.convert_floats(W), self.base, None
        U, C = W[:, None, :][:, :0, :], xp.ones_like(fill.values)[:, None, :]
        if isinstance(self.row_step, ScatterCorrection):
            scales, U, C = self._fit_scatter(self.row_step.degree, W, fill)
        elif self.logarithms is not None and self.row_step is not None:
            U = self._compute_offsets(self.logarithms, W, fill)
        else:
            C = C[:, :0, :]
            scales = None if self.row_step is None else 1 / self._compute_median_factors(W, fill)
        # Centring the columns removes what all rows share. Doing so here preserves precision.
        U = U - (vecdot(U, W[:, None, :]) / sum_weights(W))[..., None]
        values = fill.values if self.logarithms is None else xp.log(fill.values)
        convert = partial(X.backend.convert_array, dtype=base.dtype)
        matrix = LowRankUpdateMatrix.from_factors(base, *map(convert, (values - base.origin, U, C)))
        return replace(matrix, column_mask=is_kept, row_scales=scales)

    def transform_matrix(self, X: DesignMatrix, state: DesignMatrix) -> DesignMatrix:
        return state

    def _compute_offsets(self, logarithms: DesignMatrix, W: Array, fill: FillValues) -> Array:
        """(F, 1, n) what is subtracted from the logarithms of each row."""
        xp, kept = logarithms.backend.namespace, cast_like(fill.is_observed, W)[:, None, :]
        if self.row_step == LOG_RATIO:
            shares = kept * invert_nonzero(xp.sum(kept, axis=-1, keepdims=True))
            return logarithms.multiply_right(_impute_only(logarithms, xp.log(fill.values)), shares)
        if self.row_step == TOTAL:
            totals = self.values.multiply_right(_impute_only(self.values, fill.values), kept)
            return xp.log(xp.where(totals > 0, totals, 1.0))
        return xp.log(self._compute_median_factors(W, fill))

    def _fit_scatter(self, degree: int, W: Array, fill: FillValues) -> tuple[Array, Array, Array]:
        """The (F, 1, n) scales of the rows, and the row and column factors of their polynomials."""
        X, transform = self.values, _impute_only(self.values, fill.values)
        means = to_host(X.multiply_left(transform, (W / sum_weights(W))[:, None, :]))[:, 0]
        pairs = zip(means, to_host(fill.is_observed), strict=True)
        models = [ScatterModel.from_reference(mean, degree, is_kept) for mean, is_kept in pairs]
        stacked = ScatterModel(*map(np.stack, zip(*models, strict=True)))
        model = ScatterModel(*map(X.backend.convert_floats, stacked))
        return *model.compute_terms(X.multiply_right(transform, model.rows)), model.rows[:, 1:, :]

    def _compute_median_factors(self, W: Array, fill: FillValues) -> Array:
        """(F, 1, n). Medians need the values of each resample, which are held one at a time."""
        W, fill, rows = to_host(W), to_host(fill), read_host_columns(self.values.source).copy()
        missing_indices, factors = np.flatnonzero(np.isnan(rows)), np.empty(W.shape)
        missing_columns = missing_indices % rows.shape[1]
        for f, (values, is_kept) in enumerate(zip(fill.values, fill.is_observed, strict=True)):
            rows.reshape(-1)[missing_indices] = values[missing_columns]
            is_quotient = self.row_step == QUOTIENT
            reference = self._sorted_columns.compute_medians(W[f], values) if is_quotient else 1
            factors[f] = compute_dilution_factors(rows, reference * is_kept)
        return self.values.backend.convert_floats(factors[:, None, :])

    @cached_property
    def _sorted_columns(self) -> SortedColumns:
        return SortedColumns(read_host_columns(self.values.source))


def fuse_steps(
    X: DesignMatrix, steps: Sequence[PreprocessingStep[Any]]
) -> tuple[PreprocessingStep[Any], ...] | None:
    """Steps for a whole batch that are equivalent to `steps` on X, if there are any."""
    indices = [index for index, step in enumerate(steps) if not step.supports_batches]
    before, after = steps[: indices[0]], steps[indices[-1] + 1 :]
    fused = list(steps[indices[0] : indices[-1] + 1])
    # X is complete if its imputation is not among the steps.
    imputation = fused.pop(0) if isinstance(fused[0], Imputation) else Imputation("mean")
    assert isinstance(imputation, Imputation)
    row_step: PreprocessingStep[Any] | None
    match fused:
        case [ScatterCorrection() | QuotientNormalization() as row_step]:
            is_logged = False
        case [*division, last] if last in (LOGARITHM, LOG_RATIO) and division in DIVISIONS:
            # Centring the logarithms cancels any division of the row.
            row_step, is_logged = last if last == LOG_RATIO else next(iter(division), None), True
        case _:
            return None
    if row_step in (MEDIAN, QUOTIENT) and not X.source.is_cacheable:
        return None
    logarithms = None
    if is_logged:
        # A zero counts as a share of its row's minimum, which fill values and filters change.
        is_fixed = not before and not X.has_missing and X.column_mask is None
        if not is_fixed and X.backend.namespace.any(X.find_extremes(np.ones((1, X.shape[0]))) <= 0):
            return None
        logarithms = X.replace_source(map_rows(X, take_logarithm).source.cache_in_memory())
    elif X.is_shifted:
        # The origin would be scaled with each row, and a held-out outlier can make it huge.
        X = replace(X, fixed_origin=np.zeros(X.shape[1]))
    return (*before, FusedSteps(imputation, row_step, X, logarithms, logarithms or X), *after)


def _impute_only(X: DesignMatrix, fill: Array) -> ColumnTransform:
    return ColumnTransform.create_identity(X.origin, fill - X.origin)
