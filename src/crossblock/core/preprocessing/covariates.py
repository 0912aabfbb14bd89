"""Adjustment for covariates: each resample's regression on them, learned from its training rows.

Z holds an intercept, an indicator for each level of a categorical covariate, and a natural cubic
spline of each continuous one. With U an orthonormal basis of the centred Z under the row weights
W, the residual of a vector t is M t = t - U'U W t. MX is never formed: (MX) a = M (X a), and
(MX)'b = X'(M'b).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from crossblock.core.arrays import (
    CACHE_SIZE,
    Array,
    apply_mask,
    invert_nonzero,
    invert_root,
    label_distinct_rows,
    split_batches,
    sum_column_squares,
)
from crossblock.core.backend import cast_like, get_backend, get_namespace, to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.tolerances import get_rounding

KNOT_QUANTILES = np.array([0.05, 0.35, 0.65, 0.95])
KNOT_COUNT = len(KNOT_QUANTILES)
SPLINE_WIDTH = KNOT_COUNT - 1
# A residual sum of squares below this share of the total is rounding error.
NEGLIGIBLE_RESIDUAL = 1e-10
# Eigenvalues of Z'WZ, for columns of unit norm: a direction below the first is redundant, and one
# below the second is orthogonalised twice.
MIN_EIGENVALUE, MIN_ACCURATE_EIGENVALUE = 1e-10, 1e-5


@dataclass(frozen=True)
class BasisTransform:
    """Each resample's map from covariates to its basis: `knots` (F, c, 4), `mixing` (F, r, z)."""

    type_tag: ClassVar[str] = "basis-transform"

    knots: Array
    mixing: Array


@dataclass(frozen=True)
class CovariateBasis:
    """The basis U of F resamples, as `vectors` (F, r, n), and U W as `weighted`.

    A resample of lower rank than r has rows of zeros.
    """

    transform: BasisTransform
    vectors: Array
    weighted: Array

    def compute_effects(self, T: Array) -> Array:
        """(F, m, r) coefficients of the regression of T (F or 1, m, n) on the basis."""
        return T @ self.weighted.mT

    def compute_residuals(self, T: Array) -> Array:
        """M applied to the rows of T (F, m, n). They keep their weighted means."""
        return T - self.compute_effects(T) @ self.vectors

    def compute_weighted_residuals(self, B: Array) -> Array:
        """M' applied to rows B (F, m, n) that already include the weights."""
        return B - B @ self.vectors.mT @ self.weighted

    def compute_column_effects(self, X: DesignMatrix, fill: Array) -> Array:
        """(F, r, p) coefficients of the columns of X, imputed with `fill` (F, p)."""
        return _multiply_imputed(X, fill, self.weighted)

    def sum_explained_squares(self, X: DesignMatrix, fill: Array) -> Array:
        """(F, p) sums of squares of `compute_column_effects`, which is never held whole."""
        (F, r, _), p = self.vectors.shape, X.shape[1]
        # A source that is not in memory is read once.
        size_factor = X.backend.size_factor * (1 if X.source.in_memory else r)
        first, *others = split_batches(r, F * p, size_factor=size_factor)
        squares = sum_column_squares(_multiply_imputed(X, fill, self.weighted[:, first, :]))
        for part in others:
            squares += sum_column_squares(_multiply_imputed(X, fill, self.weighted[:, part, :]))
        return squares


@dataclass(frozen=True)
class Covariates:
    """The covariates of n rows, on the host.

    Attributes
    ----------
    numbers : (c, n) the continuous ones.
    codes : (d, n) the levels of the categorical ones, from 0 to their `level_counts` - 1.
    subjects : (n,) if X is centred within subjects; Z is then centred in the same way.
    """

    numbers: Array
    codes: Array
    level_counts: tuple[int, ...]
    subjects: Array | None = None

    @property
    def width(self) -> int:
        """The columns of Z, with the intercept and every level."""
        return 1 + SPLINE_WIDTH * len(self.numbers) + sum(self.level_counts)

    @cached_property
    def full_basis(self) -> CovariateBasis:
        """The basis when all rows train, on the host."""
        return self.fit_basis(np.ones((1, self.codes.shape[1])))

    @property
    def rank(self) -> int:
        """The degrees of freedom that the covariates take, without the intercept."""
        return int(np.count_nonzero(self.full_basis.transform.mixing[0].any(axis=1)))

    def fit_basis(self, W: Array, weights: Array | None = None) -> CovariateBasis:
        """The basis on the backend of W (F, n). It is orthonormal under `weights`, by default W."""
        backend, W = get_backend(W), to_host(W)
        weights = W if weights is None else to_host(weights)
        # The indicators of each categorical covariate sum to the intercept.
        (F, n), r = W.shape, max(1, self.width - 1 - len(self.codes))
        knots, mixing = np.empty((F, len(self.numbers), KNOT_COUNT)), np.empty((F, r, self.width))
        vectors, weighted = np.empty((2, F, r, n))
        for part in split_batches(F, self.width * n, 2 * CACHE_SIZE):
            knots[part], w = self._find_knots(W[part]), weights[part, None].astype(np.float64)
            Z = self._expand_columns(knots[part])
            mixing[part], is_accurate = _orthonormalize_columns((Z * w) @ Z.mT, r)
            U = np.matmul(mixing[part], Z, out=vectors[part])
            if not is_accurate:
                # Löwdin's correction to first order, which leaves rows of zeros as they are.
                correction = 1.5 * np.eye(r) - (U * w) @ U.mT / 2
                mixing[part], U[:] = correction @ mixing[part], correction @ U
            np.multiply(U, w, out=weighted[part])
        return CovariateBasis(
            BasisTransform(knots, mixing), *backend.convert_record((vectors, weighted))
        )

    def compute_span(self, weights: Array) -> Array:
        """(r, n) the basis under one vector of `weights` (n,), on the host."""
        return self.fit_basis(weights[None]).vectors[0]

    def compute_vectors(self, transform: BasisTransform) -> Array:
        """(F, r, n) a fitted basis at these rows, which may be new rows."""
        return transform.mixing @ self._expand_columns(transform.knots)

    def label_rows(self, labels: Array) -> Array:
        """Number the distinct residuals: the combinations of target `labels` and covariates."""
        return label_distinct_rows(np.vstack([labels, self.numbers, self.codes]).T)

    def cross_strata(self, strata: Array | None) -> Array | None:
        """`strata` crossed with the categorical covariates, whose levels may differ in variance."""
        if not len(self.codes):
            return strata
        columns = self.codes if strata is None else np.vstack([self.codes, strata])
        return label_distinct_rows(columns.T)

    @cached_property
    def _sort_orders(self) -> Array:
        return np.argsort(self.numbers, axis=1)

    @cached_property
    def _indicators(self) -> Array:
        pairs = zip(self.codes, self.level_counts, strict=True)
        parts = [codes == np.arange(count)[:, None] for codes, count in pairs]
        return np.concatenate([np.empty((0, self.codes.shape[1]), bool), *parts])

    def _find_knots(self, W: Array) -> Array:
        """(F, c, 4) quantiles of each resample, in which a weight counts repetitions of its row."""
        knots = np.empty((len(W), len(self.numbers), KNOT_COUNT))
        totals = W.sum(axis=1, dtype=np.float64, keepdims=True)
        fractions, below = np.modf((totals - 1) * KNOT_QUANTILES)
        # One cumulative sum runs through all resamples, so each one's ranks follow the last one's.
        ranks = np.minimum([below, below + 1], totals - 1) + (totals.cumsum()[:, None] - totals)
        for j, order in enumerate(self._sort_orders):
            cumulative = W.take(order, axis=1).cumsum(dtype=np.float64)
            positions = cumulative.searchsorted(ranks + 1e-6, side="right") % len(order)
            low, high = self.numbers[j, order[positions]]
            knots[:, j] = low + fractions * (high - low)
        return knots

    def _expand_columns(self, knots: Array) -> Array:
        """(F, width, n) the transposed Z."""
        F, n = len(knots), self.codes.shape[1]
        Z, start = np.empty((F, self.width, n)), 1
        Z[:, 0] = 1
        for j, values in enumerate(self.numbers):
            for part in split_batches(
                n, 4 * F, CACHE_SIZE
            ):  # the temporary arrays stay in the cache
                _write_spline(values[part], knots[:, j], Z[:, start : start + SPLINE_WIDTH, part])
            start += SPLINE_WIDTH
        Z[:, start:] = self._indicators
        if self.subjects is not None:
            members = sparse.csr_array((np.ones(n), (np.arange(n), self.subjects)))
            means = Z.reshape(-1, n) @ members / members.sum(axis=0)
            centred = Z - means[:, self.subjects].reshape(Z.shape)
            Z[:, 1:] = apply_mask(centred, np.abs(centred) > 1e-12 * np.abs(Z))[:, 1:]
        return Z


def subtract_explained(squares: Array, explained: Array) -> Array:
    """Residual sums of squares; exactly 0 for a column that the covariates determine."""
    residual, share = squares - explained, max(NEGLIGIBLE_RESIDUAL, get_rounding(squares))
    return apply_mask(cast_like(residual, squares), (residual > share * squares) & (squares > 0))


def _write_spline(values: Array, knots: Array, output: Array) -> None:
    """Write the natural cubic spline of `values` (n,) with `knots` (F, 4) to `output` (F, 3, n).

    The basis is that of Hastie, Tibshirani and Friedman (2009), equations 5.4 and 5.5.
    """
    first, span = knots[:, :1], knots[:, -1:] - knots[:, :1]
    slope = 1 / np.where(span > 0, span, 1.0)
    knots, output[:, 0] = (knots - first) * slope, (values - first) * slope
    excess = np.maximum(output[:, :1] - knots[..., None], 0)
    cubes = excess * excess
    cubes *= excess
    differences = cubes[:, :-1] - cubes[:, -1:]
    differences *= invert_nonzero(knots[:, -1:] - knots[:, :-1])[..., None]
    np.subtract(differences[:, :-1], differences[:, -1:], out=output[:, 1:])


def _orthonormalize_columns(gram: Array, r: int) -> tuple[Array, bool]:
    """From Z'WZ (F, z, z), the map (F, r, z) to a centred basis, and whether it is accurate."""
    means = gram[:, 1:, :1] / gram[:, :1, :1]
    covariance = gram[:, 1:, 1:] - means * gram[:, :1, 1:]
    variances, squares = np.linalg.diagonal(covariance), np.linalg.diagonal(gram)[:, 1:]
    slopes = invert_root(variances * (variances > NEGLIGIBLE_RESIDUAL * squares))[:, None]
    values, vectors = np.linalg.eigh(covariance * slopes * slopes.mT)
    is_kept = values > MIN_EIGENVALUE
    mixing = (vectors.mT * invert_root(values * is_kept)[..., None] * slopes)[:, -r:]
    is_accurate = values[is_kept].min(initial=1) > MIN_ACCURATE_EIGENVALUE
    return np.concatenate([-mixing @ means, mixing], axis=-1), bool(is_accurate)


def _multiply_imputed(X: DesignMatrix, fill: Array, B: Array) -> Array:
    xp = get_namespace(fill)
    transform = ColumnTransform(X.origin, xp.zeros_like(fill), xp.ones_like(fill), fill)
    return X.multiply_left(transform, B, is_centred=True)
