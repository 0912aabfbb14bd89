"""Y as the recursion takes it: numbers, or the indicators of classes."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from operator import iadd
from typing import ClassVar

import numpy as np

from crossblock.core.arrays import (
    Array,
    clip_below,
    invert_nonzero,
    split_batches,
    sum_weights,
    take_indices,
    vecdot,
)
from crossblock.core.backend import cast_like, get_backend, get_namespace, move_like, to_host
from crossblock.core.preprocessing.covariates import CovariateBasis, subtract_explained
from crossblock.core.tolerances import compute_centred_squares


@dataclass(frozen=True)
class ResponseScaling:
    """How each of (F, L) fits standardises its responses.

    Attributes
    ----------
    total : (F, 1, 1) sum of the row weights.
    centre : (F, L, q) means of the carried columns.
    forward : (F, L, q, q) maps the centred carried columns to the recursion's responses.
    inverse : (F, L, q, k) maps those back to all k responses, in their own units.
        For numbers both are diagonal, and only that is stored: (F, L, q, 1) and (F, L, 1, k).
    mean, scale : (F, L, k) of all k responses; the scale is 0 for a constant one.
    squares : (F, L) sum of squares of the recursion's responses.
    unit : what unscaled responses are divided by, to keep their products from overflowing.
    effects : (F, L, k, r) coefficients on the covariates' basis. The scale is then the residuals'.
    """

    total: Array
    centre: Array
    forward: Array
    inverse: Array
    mean: Array
    scale: Array
    squares: Array
    unit: float = 1.0
    effects: Array | None = None

    def standardize_products(self, S: Array) -> Array:
        """(F, L, q, d) products with the carried columns, as products with the responses."""
        forward = cast_like(self.forward, S)
        return forward * S if forward.shape[-1] == 1 else forward @ S

    def restore_units(self, Q: Array) -> Array:
        """(F, L, H, q) loadings, for all k responses in their own units."""
        return Q * self.inverse if self.inverse.shape[-2] == 1 else Q @ self.inverse


@dataclass(frozen=True)
class NumericResponse:
    """`values` is (L, k, n): a table for each target vector."""

    type_tag: ClassVar[str] = "numeric-response"

    values: Array

    @property
    def count(self) -> int:
        return self.values.shape[1]

    @property
    def strata(self) -> Array | None:
        """What folds and bootstrap draws are balanced on."""
        return None

    @property
    def table(self) -> Array:
        return self.values

    @cached_property
    def origin(self) -> Array:
        first_rows = take_indices(self.values[0, ...], slice(15))
        return move_like(np.median(to_host(first_rows), axis=-1), self.values)

    @cached_property
    def carried(self) -> Array:
        return self.values - self.origin[:, None]

    def permute_rows(self, orders: Array) -> NumericResponse:
        xp, permuted = get_namespace(self.values), take_indices(self.values[0, ...], orders)
        return NumericResponse(xp.stack(xp.unstack(permuted), axis=1))

    def fit_scaling(
        self, W: Array, is_scaled: bool, basis: CovariateBasis | None = None
    ) -> ResponseScaling:
        xp, total = get_namespace(W), sum_weights(W)[..., None]
        sums = _sum_weighted(W, self.carried)
        squares = compute_centred_squares(
            sums, _sum_weighted(W, self.carried**2), total, self.origin
        )
        effects, squares = _regress_on_covariates(self.carried, squares, basis)
        if is_scaled:
            scale, unit = xp.sqrt(squares * invert_nonzero(total - 1)), 1.0
        else:
            # A common factor changes no weight, and dividing by a power of two is exact.
            scale, unit = (
                xp.sign(squares),
                2.0 ** math.frexp(float(xp.max(xp.abs(self.carried))))[1],
            )
        slope, centre = invert_nonzero(scale * unit), sums / total
        forward, inverse = slope[..., None], (scale * unit)[..., None, :]
        size = vecdot(squares * slope, slope)
        return ResponseScaling(
            total, centre, forward, inverse, centre + self.origin, scale, size, unit, effects
        )


@dataclass(frozen=True)
class CategoricalResponse:
    """`codes` is (L, n), with values from 0 to `count` - 1.

    Centred indicators sum to zero, so the recursion carries one fewer. `forward` preserves their
    geometry, and the components are those of all k.
    """

    type_tag: ClassVar[str] = "categorical-response"

    codes: Array
    count: int

    @property
    def strata(self) -> Array | None:
        return self.codes[0, :]

    @cached_property
    def table(self) -> Array:
        xp, codes = get_namespace(self.codes), self.codes
        return (
            codes[:, None, :]
            == xp.arange(self.count, dtype=codes.dtype, device=codes.device)[:, None]
        )

    @cached_property
    def carried(self) -> Array:
        return self.table[:, :-1, :]

    def permute_rows(self, orders: Array) -> CategoricalResponse:
        return CategoricalResponse(take_indices(self.codes[0, :], orders), self.count)

    def fit_scaling(
        self, W: Array, is_scaled: bool, basis: CovariateBasis | None = None
    ) -> ResponseScaling:
        xp, total = get_namespace(W), sum_weights(W)[..., None]
        counts = _sum_weighted(W, self.table)
        mean = counts / total
        squares = clip_below(counts * (1 - mean), 0.0)
        effects, squares = _regress_on_covariates(self.table, squares, basis)
        variance = squares / clip_below(total - 1, 1e-9) if is_scaled else xp.sign(squares)
        # A class that a fold lacks has a column of zeros, for which any scale is valid.
        weights = xp.where(variance > 0, variance, 1.0)
        forward, inverse = _factor_contrasts(weights)
        size = vecdot(squares, 1 / weights)
        return ResponseScaling(
            total, mean[..., :-1], forward, inverse, mean, xp.sqrt(variance), size, 1.0, effects
        )


type Response = NumericResponse | CategoricalResponse


def _factor_contrasts(variance: Array) -> tuple[Array, Array]:
    """`forward` and `inverse` for k indicators that are standardised by their `variance` (..., k).

    The k - 1 carried ones have the metric diag(1 / v) + 1 / v_k, whose Cholesky factor has a closed
    form: each class is contrasted with the pool of the earlier classes and the last.
    """
    xp, k = get_namespace(variance), variance.shape[-1]
    pool, later, identity = (cast_like(mask, variance) for mask in _create_contrast_masks(k))
    pooled = 1 / (variance @ pool.T)[..., None]
    diagonal = xp.sqrt(pooled + 1 / variance[..., :-1, None])
    forward = (identity * diagonal + later * (pooled / diagonal))[..., :-1]
    return forward, (identity - pool * variance[..., None, :] * pooled) / diagonal


@lru_cache(4)
def _create_contrast_masks(k: int) -> Array:
    """(3, k - 1, k) for each carried class: its pool, the later classes, and itself."""
    own, other = np.arange(k - 1)[:, None], np.arange(k)
    return np.array([(other < own) | (other == k - 1), other > own, other == own])


def _regress_on_covariates(
    table: Array, squares: Array, basis: CovariateBasis | None
) -> tuple[Array | None, Array]:
    """The effects (F, L, k, r) on `table` (L, k, n), and what they leave of `squares` (F, L, k)."""
    if basis is None:
        return None, squares
    xp = get_namespace(table)
    flat = cast_like(xp.reshape(table, (1, -1, table.shape[-1])), squares)
    effects = xp.reshape(basis.compute_effects(flat), (*squares.shape, -1))
    return effects, subtract_explained(squares, vecdot(effects, effects))


def _sum_weighted(W: Array, table: Array) -> Array:
    """(F, L, k) sums, in chunks of rows so that small integers are never all converted."""
    backend = get_backend(W)
    xp, to_floats = backend.namespace, backend.convert_floats
    flat = xp.reshape(table, (-1, table.shape[-1]))
    parts = split_batches(W.shape[1], W.shape[0] + flat.shape[0], size_factor=backend.size_factor)
    sums = reduce(iadd, (to_floats(W[:, part]) @ to_floats(flat[:, part]).T for part in parts))
    return xp.reshape(sums, (W.shape[0], *table.shape[:2]))
