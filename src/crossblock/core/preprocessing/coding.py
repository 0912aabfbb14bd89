"""The codings of PLSC and PLSCA. Coded columns are never formed whole; products stand for them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from crossblock.core.arrays import (
    CACHE_SIZE,
    Array,
    apply_mask,
    clip_below,
    invert_nonzero,
    invert_root,
    is_unweighted,
    make_contiguous,
    split_batches,
    sum_weights,
)
from crossblock.core.backend import cast_like, get_backend, get_namespace
from crossblock.core.chunk_operations import fill_missing
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import DesignMatrix, MatrixProducts
from crossblock.core.preprocessing.covariates import CovariateBasis
from crossblock.core.preprocessing.scaling import Scaler
from crossblock.core.sources import CHUNK_SIZE

MISSING_CODE = -1
# The indicators of several levels share one product, up to this many columns.
INDICATOR_WIDTH = 1024

type CodingRule = Callable[[DesignMatrix, Array], ColumnTransform]


@dataclass(frozen=True)
class CodedColumns:
    """A matrix, and the function that fits its transform to row weights."""

    matrix: MatrixProducts
    fit_transform: Callable[[Array], ColumnTransform]

    @classmethod
    def from_numbers(cls, X: DesignMatrix, rule: CodingRule) -> CodedColumns:
        return cls(X, partial(rule, X))

    @classmethod
    def from_indicators(cls, matrix: IndicatorMatrix) -> CodedColumns:
        return cls(matrix, matrix.fit_transform)


@dataclass(frozen=True)
class IndicatorMatrix:
    """Variables with equally many levels, as `codes` (n, v) from 0, or MISSING_CODE.

    The columns are ordered level by level. A missing value, and a level that a resample has not
    observed, gets that resample's proportions, which are the transform's `fill`. If `is_single`,
    products with the columns are in float32.
    """

    codes: Array
    level_count: int
    is_single: bool = False

    def fit_transform(self, W: Array) -> ColumnTransform:
        backend = get_backend(self.codes)
        xp = backend.namespace
        if backend.is_host and is_unweighted(W):
            narrow_type = np.min_scalar_type(len(self.codes))  # several times faster than int64
            masks = (self.codes == level for level in range(self.level_count))
            counts = np.array([[mask.view(np.uint8).sum(0, narrow_type) for mask in masks]], float)
        else:
            counts = self._multiply_indicators(backend.convert_floats(W))[:, : self.level_count, :]
        totals = xp.sum(counts, axis=1, keepdims=True)
        shares = xp.where(totals > 0, counts * invert_nonzero(totals), 1 / self.level_count)
        fill = xp.reshape(shares, (W.shape[0], -1))
        return ColumnTransform.create_identity(xp.zeros_like(fill[0, :]), fill)

    def multiply_left(
        self, transform: ColumnTransform, B: Array, *, is_centred: bool = False
    ) -> Array:
        xp, shares = get_namespace(B), self._get_shares(transform)
        products = self._multiply_indicators(xp.reshape(B, (-1, B.shape[-1])))
        products = xp.reshape(products, (*B.shape[:2], *products.shape[1:]))
        coded = products[:, :, : self.level_count, :]
        if self._has_missing:
            coded += products[:, :, -1:, :] * shares
        if not xp.all(shares > 0):
            coded = apply_mask(coded, shares > 0)
        return xp.reshape(coded, (*B.shape[:2], -1))

    def multiply_right(self, transform: ColumnTransform, A: Array) -> Array:
        xp, shares = get_namespace(A), self._get_shares(transform)
        (n, v), batch_shape = self.codes.shape, A.shape[:2]
        A = xp.reshape(A, (*batch_shape, self.level_count, v))
        mean = xp.sum(A * shares, axis=2, keepdims=True)
        values = xp.concat([xp.where(shares > 0, A, mean), mean], axis=2)
        values = xp.reshape(values, (-1, self.level_count + 1, v))
        differences = values[:, 1:, :] - values[:, :1, :]
        products = xp.tile(xp.sum(values[:, 0, :], axis=1, keepdims=True), (1, n))
        for rows, levels, indicators in self._iterate_indicators(values[:, 0, :]):
            flat = xp.reshape(differences[:, levels, :], (values.shape[0], -1))
            products[:, rows] += flat @ indicators.T
        return xp.reshape(products, (*batch_shape, n))

    def to_dense(self, transform: ColumnTransform) -> Array:
        xp, n = get_namespace(self.codes), self.codes.shape[0]
        shares = self._get_shares(transform)[:, 0, ..., None]
        codes = make_contiguous(self.codes.T)
        levels = xp.arange(self.level_count, dtype=codes.dtype, device=codes.device)
        is_level = (codes == levels[:, None, None]) & (shares > 0)
        values = cast_like(is_level, shares)
        if self._has_missing or not xp.all(shares > 0):
            values = xp.where(xp.any(is_level, axis=1, keepdims=True), values, shares)
        return xp.reshape(values, (shares.shape[0], -1, n)).mT

    @cached_property
    def _has_missing(self) -> bool:
        return bool(get_namespace(self.codes).min(self.codes) == MISSING_CODE)

    def _get_shares(self, transform: ColumnTransform) -> Array:
        shape = transform.fill.shape[0], 1, self.level_count, -1
        return get_namespace(transform.fill).reshape(transform.fill, shape)

    def _iterate_indicators(self, vectors: Array) -> Iterator[tuple[slice, slice, Array]]:
        """Some rows, some of the later levels, and their indicators side by side.

        The later levels are all but the first, which is the rest, and then any missing value. For a
        product with only a few `vectors`, the blocks are small enough to stay in the cache.
        """
        (n, v), backend = self.codes.shape, get_backend(vectors)
        xp, size_factor = backend.namespace, backend.size_factor
        later = np.array([*range(1, self.level_count), *[MISSING_CODE] * self._has_missing])
        later = backend.convert_array(later[:, None], self.codes.dtype)
        for levels in split_batches(later.shape[0], v, INDICATOR_WIDTH, size_factor):
            width = (levels.stop - levels.start) * v
            chunk_size = min(
                CHUNK_SIZE, max(2 * CACHE_SIZE * size_factor, 16 * vectors.shape[0] * width)
            )
            for rows in split_batches(n, width, chunk_size, size_factor):
                is_level = self.codes[rows, None, :] == later[levels, :]
                yield rows, levels, cast_like(xp.reshape(is_level, (-1, width)), vectors)

    def _multiply_indicators(self, B: Array) -> Array:
        """(m, levels, v) products with each level's indicator, and then with the missing one."""
        xp, m, v = get_namespace(B), B.shape[0], self.codes.shape[1]
        B = xp.astype(B, xp.float32) if self.is_single else B
        shape = m, self.level_count + self._has_missing, v
        products = xp.empty(shape, dtype=B.dtype, device=B.device)
        for rows, levels, indicators in self._iterate_indicators(B):
            part = xp.reshape(B[:, rows] @ indicators, (m, -1, v))
            if rows.start:
                products[:, levels.start + 1 : levels.stop + 1, :] += part
            else:
                products[:, levels.start + 1 : levels.stop + 1, :] = part
        products[:, 0, :] = xp.sum(B, axis=1, keepdims=True) - xp.sum(products[:, 1:, :], axis=1)
        return products


def fit_counts(X: DesignMatrix, W: Array) -> ColumnTransform:
    """The numbers as given."""
    return ColumnTransform.create_identity(X.origin, Scaler("none").fit_state(X, W).transform.fill)


def fit_ordinal(X: DesignMatrix, W: Array, declared_lows: Array | None = None) -> ColumnTransform:
    """(x - minimum) / range. X holds -x and then x, so that one formula gives both poles.

    `declared_lows` (p,) replace the training minima where they are not NaN.
    """
    low = fill_missing(0.0, X.find_extremes(W))
    if declared_lows is not None:
        low = fill_missing(low, X.backend.convert_floats(declared_lows)[None, :])
    span = -(low + X.backend.namespace.roll(low, low.shape[1] // 2, axis=1))
    is_constant = cast_like(span == 0, span)
    return replace(
        fit_counts(X, W), centre=low - X.origin - is_constant / 2, slope=1 / (span + is_constant)
    )


def fit_continuous(X: DesignMatrix, W: Array) -> ColumnTransform:
    """Escofier's (1 + z) / 2, with z standardised on the observed values. X is as for ordinal."""
    xp, scaling = X.backend.namespace, Scaler().fit_state(X, W)
    transform, total = scaling.transform, sum_weights(X.backend.convert_array(W))
    variance = (
        invert_nonzero(transform.slope**2)
        * (total - 1)
        / clip_below(scaling.observed_weights - 1, 1.0)
    )
    deviation = xp.sqrt(xp.where(variance == 0, 1.0, variance))
    return replace(transform, centre=transform.centre - deviation, slope=0.5 / deviation)


def fit_unit_squares(
    scaler: Scaler, basis: CovariateBasis | None, factors: Array | None, X: DesignMatrix, W: Array
) -> ColumnTransform:
    """PLSC's scaling: a standardised column, or its residual, has a sum of squares of 1.

    Any `factors` (F, 1) then multiply each resample's columns.
    """
    explain = None if basis is None else partial(basis.sum_explained_squares, X)
    transform = scaler.fit_state(X, W, explain=explain).transform
    if scaler.scale != "none":
        inverse_norms = invert_root(sum_weights(X.backend.convert_array(W)) - 1)
        factors = inverse_norms if factors is None else inverse_norms * factors
    if factors is None:
        return transform
    return replace(transform, slope=transform.slope * cast_like(factors, transform.slope))
