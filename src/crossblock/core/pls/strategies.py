"""Four strategies that give the recursion X'Y and r -> X'X r.

All give the same model. They differ in the coordinates that a weight vector is written in (d of
them), and so in their cost; `cost_model` chooses between them.
"""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from crossblock.core.arrays import (
    Array,
    apply_mask,
    compute_gram,
    concatenate_padded,
    invert_nonzero,
    invert_root,
    is_all_true,
    sum_column_squares,
    sum_weights,
    take_indices,
    take_rows,
    vecdot,
)
from crossblock.core.backend import cast_like, get_namespace, to_host
from crossblock.core.design_matrix import ColumnMoments, DesignMatrix
from crossblock.core.low_rank import LowRankUpdateMatrix
from crossblock.core.preprocessing.covariates import CovariateBasis
from crossblock.core.preprocessing.scaling import ColumnScaling, Scaler
from crossblock.core.tolerances import ROUNDING, get_rounding


class ProductStrategy(ABC):
    """X, adjusted for any covariates and standardised, on F resamples. Vectors are (F, L, d)."""

    # Whether the coordinates are the variables, as a user's tables and sparse PLS need.
    is_by_variable: ClassVar[bool] = True
    # Whether the inner product of two vectors is the Euclidean one.
    is_euclidean: ClassVar[bool] = True
    # Whether a batch should hold the folds of only one partition of the rows.
    is_by_partition: ClassVar[bool] = False
    # Whether every component reads X, which single precision makes faster.
    supports_single: ClassVar[bool] = False

    def __init__(
        self,
        X: DesignMatrix,
        W: Array,
        scaler: Scaler,
        Y: Array,
        basis: CovariateBasis | None = None,
    ) -> None:
        """Y (1, q, n) is the carried response, for a strategy that multiplies by it in its first
        pass.
        """
        self.X, self.W, self.basis, self.xp = X, W, basis, X.backend.namespace
        self.scaling = self._fit_scaling(scaler, Y)
        self.transform = self.scaling.transform

    @abstractmethod
    def multiply_response(self, Y: Array, centre: Array) -> Array:
        """(F, L, q, d) products of X with Y (L, q, n), whose means are `centre` (F, L, q)."""

    @abstractmethod
    def multiply_gram(self, r: Array, t: Array | None) -> Array:
        """X'X r, given the result t of `multiply_rotation`."""

    def multiply_rotation(self, r: Array) -> Array | None:
        """The scores X r, in the strategies that obtain X'X r from them."""
        return None

    def compute_inner(self, A: Array, b: Array) -> Array:
        """Inner products along the last axis."""
        return vecdot(A, b)

    def compute_gram(self, S: Array) -> Array:
        """(F, L, q, q) inner products of the rows of S."""
        return compute_gram(S)

    def compute_explained(self, P: Array, T: Array | None, tt: Array) -> Array:
        """(F, L, H) the sum of squares of X that each component explains."""
        return tt * self.compute_inner(P, P)

    def exceeds_rounding(self, tt: Array, u: Array) -> Array:
        """Whether the sum of squares tt of the unit weight u's scores is more than rounding."""
        if is_all_true(is_above := tt > self._max_rounding_error):
            return is_above
        return tt > vecdot(u * u, self.scaling.rounding_errors[:, None, :])

    def compute_scores(self, R: Array, rows: Array | None) -> Array:
        """(F, L, H, r) scores of each resample's `rows` (F, r), or of all, for R (F, L, H, d)."""
        flat = self.xp.reshape(R, (R.shape[0], -1, R.shape[-1]))
        return self.xp.reshape(self._multiply_rows(flat, rows), (*R.shape[:3], -1))

    @cached_property
    def row_weights(self) -> Array:
        """(F, 1, n) W as floating-point numbers. W itself may be bytes, to save memory."""
        return self.X.backend.convert_array(self.W, self.X.dtype)[:, None, :]

    @cached_property
    def covariate_effects(self) -> Array:
        """(F, r, p) the coefficients of the columns of X on the `basis`."""
        assert self.basis is not None
        return self.basis.compute_column_effects(self.X, self.transform.fill)

    @property
    def adjusted_matrix(self) -> DesignMatrix:
        """X less the covariates' part."""
        if self.basis is None:
            return self.X
        return LowRankUpdateMatrix.from_factors(
            self.X, self.transform.fill, self.basis.vectors, self.covariate_effects
        )

    @cached_property
    def _max_rounding_error(self) -> Array:
        return self.xp.max(self.scaling.rounding_errors, axis=1, keepdims=True)

    def _fit_scaling(self, scaler: Scaler, Y: Array) -> ColumnScaling:
        explain = None if self.basis is None else partial(self.basis.sum_explained_squares, self.X)
        scaling = scaler.fit_state(self.X, self.W, explain=explain)
        if self.W.shape[0] == 1 and self.X.has_missing:
            self.X = self.X.fill_missing(scaling.transform)
        return scaling

    def _adjust_scores(self, T: Array) -> Array:
        return T if self.basis is None else self.basis.compute_residuals(T)

    def _multiply_rows(self, A: Array, rows: Array | None) -> Array:
        if rows is None:
            return self._adjust_scores(self.X.multiply_right(self.transform, A))
        if self.basis is not None:
            return take_rows(self._adjust_scores(self.X.multiply_right(self.transform, A)), rows)
        return self.X.multiply_rows(self.transform, A, rows)

    def _weight_response(self, Y: Array, centre: Array) -> Array:
        weighted = (cast_like(Y, centre) - centre[..., None]) * self.row_weights[:, None, ...]
        B = self.xp.reshape(weighted, (centre.shape[0], -1, Y.shape[2]))
        return B if self.basis is None else self.basis.compute_weighted_residuals(B)


class DirectStrategy(ProductStrategy):
    """Two products with X for each component. Best for few fits, or when X is large both ways."""

    supports_single = True

    def multiply_response(self, Y: Array, centre: Array) -> Array:
        products = self.X.multiply_left(
            self.transform, self._weight_response(Y, centre), is_centred=True
        )
        return self.xp.reshape(products, (*centre.shape, -1))

    def multiply_rotation(self, r: Array) -> Array:
        return self._adjust_scores(self.X.multiply_right(self.transform, r))

    def multiply_gram(self, r: Array, t: Array | None) -> Array:
        assert t is not None
        return self.X.multiply_left(self.transform, t * self.row_weights, is_centred=True)


class CovarianceStrategy(ProductStrategy):
    """X'X from one pass, which serves all the folds of a partition. Best for tall data."""

    is_by_partition = True

    def multiply_response(self, Y: Array, centre: Array) -> Array:
        xp, XY = self.xp, self.XY
        if Y is not self.Y:
            XY = self.X.compute_target_products(
                self.transform, self.W, xp.reshape(Y, (-1, Y.shape[-1]))
            )
        centred = XY - xp.reshape(centre, (XY.shape[0], -1, 1)) * self.sums
        if self.basis is not None:
            flat = cast_like(xp.reshape(Y, (1, -1, Y.shape[-1])), centre)
            centred -= self.basis.compute_effects(flat) @ self.covariate_effects
        return xp.reshape(centred * self.transform.slope[:, None, :], (*centre.shape, -1))

    def multiply_gram(self, r: Array, t: Array | None) -> Array:
        return r @ self.XX

    def _fit_scaling(self, scaler: Scaler, Y: Array) -> ColumnScaling:
        X, self.Y = self.X, Y
        products = X.compute_cross_products(self.W, Y[0, ...])
        width = products.shape[-1]
        XX, XY, sums = products[:, :width, :], products[:, width:-1, :], products[:, -1, :]
        squares = self.xp.linalg.diagonal(XX)
        moments = ColumnMoments(sums, squares)
        if X.has_missing:
            moments = ColumnMoments(sums[:, ::2], squares[:, ::2], sums[:, 1::2])
        explain = None if self.basis is None else self._fit_effects
        scaling = scaler.fit_state(X, self.W, moments, explain)
        transform = scaling.transform
        self.sums = (sum_weights(self.W) * transform.centre)[:, None, :]
        self.XY = X.reduce_products(transform, XY)
        XX = X.reduce_products(transform, X.reduce_products(transform, XX).mT)
        self.XX = XX - self.sums * transform.centre[..., None]
        if self.basis is not None:
            self.XX -= self.covariate_effects.mT @ self.covariate_effects
        self.XX *= transform.slope[:, None, :]
        self.XX *= transform.slope[..., None]
        return scaling

    def _fit_effects(self, fill: Array) -> Array:
        """Keep the `covariate_effects`, and return their sums of squares."""
        assert self.basis is not None
        self.covariate_effects = self.basis.compute_column_effects(self.X, fill)
        return sum_column_squares(self.covariate_effects)

    def _multiply_rows(self, A: Array, rows: Array | None) -> Array:
        if self.basis is None or rows is None:
            return super()._multiply_rows(A, rows)
        effects = A * self.transform.slope[:, None, :] @ self.covariate_effects.mT
        products = self.X.multiply_rows(self.transform, A, rows)
        products -= effects @ take_rows(self.basis.vectors, rows)
        return products


class DualStrategy(ProductStrategy):
    """A weight X'a is stored as the n numbers a, followed by its scores XX'a.

    The products with X are those of the direct strategy, but the vectors between them have the
    length n instead of p. Best for many folds of wide data.
    """

    is_by_variable = is_euclidean = False
    supports_single = True

    def multiply_response(self, Y: Array, centre: Array) -> Array:
        return self.xp.reshape(
            self._append_scores(self._weight_response(Y, centre)), (*centre.shape, -1)
        )

    def multiply_rotation(self, r: Array) -> Array:
        return r[..., self.X.shape[0] :]

    def multiply_gram(self, r: Array, t: Array | None) -> Array:
        assert t is not None
        return self._append_scores(t * self.row_weights)

    def compute_inner(self, A: Array, b: Array) -> Array:
        n = self.X.shape[0]
        return vecdot(A[..., :n], b[..., n:])

    def compute_gram(self, S: Array) -> Array:
        n = self.X.shape[0]
        return S[..., :n] @ S[..., n:].mT

    def compute_explained(self, P: Array, T: Array | None, tt: Array) -> Array:
        """The norm of the last loading takes one product with X, where storing it takes two."""
        assert T is not None
        last = self.X.multiply_left(
            self.transform, T[..., -1, :] * self.row_weights, is_centred=True
        )
        parts = (
            super().compute_explained(P[..., :-1, :], T, tt[..., :-1]),
            (self.xp.sum(last * last, axis=-1) * invert_nonzero(tt[..., -1]))[..., None],
        )
        return self.xp.concat(parts, axis=-1)

    def exceeds_rounding(self, tt: Array, u: Array) -> Array:
        return tt > get_rounding(u) * self.scaling.total_squares

    def _append_scores(self, a: Array) -> Array:
        products = self.X.multiply_kernel(self.transform, self.scaling.squared_slope, a)
        # X'a needs no centring, as a sums to zero, and X X'a is centred most cheaply here.
        means = vecdot(products, self.row_weights) / self.xp.sum(self.row_weights, axis=-1)
        return self.xp.concat([a, self._adjust_scores(products - means[..., None])], axis=-1)


class RotatedStrategy(ProductStrategy):
    """The principal axes of each fold replace the variables.

    PLS is invariant to the rotation, and X'X becomes diagonal. Best for many target vectors,
    unless X is tall.

    Attributes
    ----------
    variances : (F, 1, d) the diagonal of X'X.
    axes : (F, n, d) every row's scores on the axes.
    """

    is_by_variable = False

    def __init__(
        self,
        X: DesignMatrix,
        W: Array,
        scaler: Scaler,
        Y: Array,
        basis: CovariateBasis | None = None,
    ) -> None:
        super().__init__(X, W, scaler, Y, basis)
        weights = to_host(self.row_weights)[:, 0]
        if X.shape[1] < np.count_nonzero(weights, axis=1).min():
            self.variances, self.axes = self._decompose_covariance()
        else:
            parts = [self._decompose_kernel(f, w) for f, w in enumerate(weights)]
            self.variances, self.axes = map(concatenate_padded, zip(*parts, strict=True))
        self.weighted_axes = self.axes * self.row_weights.mT

    def convert_to_single(self) -> RotatedStrategy:
        single = copy(self)
        for name in ("variances", "axes", "weighted_axes"):
            vars(single)[name] = vars(self)[name].astype(np.float32)
        return single

    def multiply_response(self, Y: Array, centre: Array) -> Array:
        flat = self.xp.reshape(cast_like(Y, self.axes), (-1, Y.shape[-1]))
        return self.xp.reshape(flat @ self.weighted_axes, (*centre.shape, -1))

    def multiply_gram(self, r: Array, t: Array | None) -> Array:
        return r * self.variances

    def exceeds_rounding(self, tt: Array, u: Array) -> Array:
        # X'X is diagonal and was computed in float64, so only the square of u's error adds to that.
        return tt > (ROUNDING + get_rounding(u) ** 2) * self.scaling.total_squares

    def _multiply_rows(self, A: Array, rows: Array | None) -> Array:
        return A @ (self.axes.mT if rows is None else take_rows(self.axes.mT, rows))

    def _decompose_covariance(self) -> tuple[Array, Array]:
        values = self.adjusted_matrix.to_dense(self.transform)
        variances, vectors = _find_principal_axes(values.mT * self.row_weights @ values)
        return variances[:, None, :], values @ (vectors * self.xp.sign(variances)[:, None, :])

    def _decompose_kernel(self, resample: int, weights: Array) -> tuple[Array, Array]:
        rows = np.flatnonzero(weights)
        root = cast_like(np.sqrt(weights[rows]), self.row_weights)
        kernel = take_indices(self._compute_kernel(resample), rows) * root
        variances, vectors = _find_principal_axes(take_indices(kernel, rows, 0) * root[:, None])
        return variances[None, None, :], (kernel @ (vectors * invert_root(variances)))[None, ...]

    def _compute_kernel(self, resample: int) -> Array:
        kernel = self.X.compute_kernel(self.transform, resample)
        if self.basis is not None:
            U, weighted = self.basis.vectors[resample, ...], self.basis.weighted[resample, ...]
            kernel -= kernel @ weighted.T @ U
            kernel -= U.T @ (weighted @ kernel)
        return kernel


def _find_principal_axes(gram: Array) -> tuple[Array, Array]:
    """Eigenpairs, with 0 for the values that are rounding errors."""
    values, vectors = get_namespace(gram).linalg.eigh(gram)
    return apply_mask(values, values > ROUNDING / 10 * values[..., -1:]), vectors
