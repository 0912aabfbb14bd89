"""A coded table as deflation takes it: centred, normalised and adjusted for covariates.

A table of counts with the row masses m and column masses w becomes sqrt(m) (profile - w) / sqrt(w).
A table of measurements is standardised as for PLSC. Neither is formed unless it is asked for.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

from crossblock.core.arrays import (
    Array,
    invert_nonzero,
    invert_root,
    matvec,
    sum_column_squares,
    sum_weights,
    vecmat,
)
from crossblock.core.backend import get_namespace
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.preprocessing.coding import CodedColumns, IndicatorMatrix
from crossblock.core.preprocessing.covariates import CovariateBasis, Covariates, subtract_explained
from crossblock.core.svd.operands import StandardizedOperand, SVDOperand


@dataclass(frozen=True)
class NormalizedTable:
    """One table under the row weights W (F, n).

    Attributes
    ----------
    totals : (F, n) what each row is divided by; all 1 for measurements.
    total_unit : (F, 1) the mass of a row whose total is 1.
    basis : that of any covariates, orthonormal under the `row_masses`.
    """

    operand: SVDOperand
    W: Array
    transform: ColumnTransform
    totals: Array
    total_unit: Array
    basis: CovariateBasis | None

    @classmethod
    def from_operand(cls, operand: SVDOperand, W: Array, covariates: Covariates | None) -> Self:
        W = operand.backend.convert_floats(W)
        operand = operand.prepare_resamples(W)
        totals = operand.compute_totals(W)
        unit = invert_nonzero(sum_weights(W * totals))
        if not operand.has_profiles:
            unit = get_namespace(W).ones_like(unit)
        basis = None if covariates is None else covariates.fit_basis(W, W * totals * unit)
        operand = operand.scale_columns(basis)
        return cls(operand, W, operand.fit_transform(W), totals, unit, basis)

    @cached_property
    def row_scales(self) -> Array:
        """(F, 1, n) the square root of each row's own mass."""
        return get_namespace(self.W).sqrt(self.totals * self.total_unit)[:, None, :]

    @cached_property
    def row_masses(self) -> Array:
        """(F, n) the masses times the row weights."""
        return self.W * self.totals * self.total_unit

    @cached_property
    def masses(self) -> Array:
        """(F, width) of the columns; all 1 for measurements."""
        if not self.operand.has_profiles:
            return get_namespace(self.W).ones_like(self.transform.slope)
        weights = (self.W * self.total_unit)[:, None, :]
        return self.operand.multiply_left(self.transform, weights)[:, 0, :]

    @property
    def score_scale(self) -> Array | float:
        """Converts scores of columns with unit sums of squares to those of unit variances."""
        operand = self.operand
        if isinstance(operand, StandardizedOperand) and operand.preprocessor.scale != "none":
            return get_namespace(self.W).sqrt(sum_weights(self.W) - 1)[..., None]
        return 1.0

    def adjust_rows(self, T: Array) -> Array:
        """T (F, m, n), less the covariates' part. Its rows are not multiplied by `row_scales`."""
        return T if self.basis is None else self.basis.compute_residuals(T)

    def centre_rows(self, T: Array) -> Array:
        """As `adjust_rows`, and less the weighted mean too."""
        means = matvec(T, self.row_masses) / sum_weights(self.row_masses)
        return self.adjust_rows(T - means[..., None])

    def compute_columns(self) -> Array:
        """(F, width, n) the columns before `adjust_rows` and `row_scales`."""
        coded = self.operand.to_dense(self.transform)
        return self.operand.normalize_columns(coded, self.totals, self.row_masses)[0]

    def to_dense(self) -> Array:
        """(F, width, n) the transposed table."""
        return self.adjust_rows(self.compute_columns()) * self.row_scales

    def combine_columns(self, A: Array) -> Array:
        """(F, m, n) products of A (F, m, width) with `compute_columns`."""
        if not self.operand.has_profiles:
            return self.operand.multiply_right(self.transform, A)
        A = A * invert_root(self.masses)[:, None, :]
        products = self.operand.multiply_right(self.transform, A)
        means = matvec(A, self.masses)[..., None]
        return products * invert_nonzero(self.totals)[:, None, :] - means

    def multiply_right(self, A: Array) -> Array:
        """(F, m, n) products of A (F, m, width) with the rows."""
        return self.adjust_rows(self.combine_columns(A)) * self.row_scales

    def multiply_left(self, B: Array) -> Array:
        """(F, m, width) products of the columns with B (F, m, n), which includes the weights W.

        For measurements, the rows of B must sum to 0.
        """
        B = B * self.row_scales
        if self.basis is not None:
            B = self.basis.compute_weighted_residuals(B)
        if not self.operand.has_profiles:
            return self.operand.multiply_left(self.transform, B, is_centred=True)
        products = self.operand.multiply_left(
            self.transform, B * invert_nonzero(self.totals)[:, None, :]
        )
        products -= get_namespace(B).sum(B, axis=-1, keepdims=True) * self.masses[:, None, :]
        products *= invert_root(self.masses)[:, None, :]
        return products

    def compute_factor(self) -> Array:
        """For one resample, at most n rows (1, a, n) with the same products as the columns."""
        factor = self.operand.compute_factor(self.W, self.totals, self.row_masses)
        return self.adjust_rows(factor[None, ...]) * self.row_scales

    def compute_squares(self) -> Array:
        """(F, width) the sum of squares of each column."""
        operand, basis = self.operand, self.basis
        if isinstance(operand, StandardizedOperand):
            explain = None if basis is None else partial(basis.sum_explained_squares, operand.X)
            scaling = operand.preprocessor.scaler.fit_state(operand.X, self.W, explain=explain)
            ratios = self.transform.slope * invert_nonzero(scaling.transform.slope)
            return scaling.squares * ratios**2
        inverse_totals, inverse_masses = invert_nonzero(self.totals), invert_nonzero(self.masses)
        task = partial(_sum_coded_squares, self.row_masses * inverse_totals**2)
        parts = operand.map_transformed(task, self.transform)
        explained = self.masses**2
        if basis is not None:
            weighted = basis.weighted * inverse_totals[:, None, :]
            explained = explained + sum_column_squares(
                operand.multiply_left(self.transform, weighted)
            )
        return subtract_explained(operand.assemble_columns(parts), explained) * inverse_masses


def _sum_coded_squares(weights: Array, transform: ColumnTransform, chunk: CodedColumns) -> Array:
    """(F, width) weighted sums of squares about 0. Numbers, which may be sparse, are not copied."""
    if isinstance(chunk.matrix, IndicatorMatrix):  # only a missing value differs from its square
        squared = replace(transform, fill=transform.fill**2)
        return chunk.matrix.multiply_left(squared, weights[:, None, :])[:, 0, :]
    if not isinstance(chunk.matrix, DesignMatrix):
        return vecmat(weights, chunk.matrix.to_dense(transform) ** 2)
    (sums, squares, missing), centre = chunk.matrix.compute_moments(weights), transform.centre
    if missing is not None:
        sums, squares = sums + missing * transform.fill, squares + missing * transform.fill**2
    return (squares - centre * (2 * sums - centre * sum_weights(weights))) * transform.slope**2
