"""The permuted targets of the variable tests, and the adjustment that both tables undergo."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from crossblock.core.arrays import (
    Array,
    apply_mask,
    invert_nonzero,
    invert_root,
    sum_column_squares,
    take_indices,
    vecdot,
)
from crossblock.core.backend import cast_like, get_namespace
from crossblock.core.permutation_schemes import PermutationScheme
from crossblock.core.sources import MAX_CACHED_SIZE

# A variance that is fitted to the covariates is at least this share of the mean variance.
MIN_VARIANCE_SHARE = 0.1


@dataclass(frozen=True)
class RowAdjustment:
    """Weights the rows and removes the mean and any covariates, so that products are correlations.

    Attributes
    ----------
    root_weights : (n,) the roots of the row weights; 0 for an excluded row.
    basis : (n, rank) orthonormal columns that span the weighted intercept and covariates.
    """

    root_weights: Array
    basis: Array

    @classmethod
    def from_weights(cls, weights: Array, covariates: Array | None = None) -> RowAdjustment:
        """`weights` is (n,), and `covariates` (r, n) need not include the intercept."""
        root = np.sqrt(weights / weights.max())
        vectors = root[None] if covariates is None else np.vstack([root, covariates * root])
        return cls(root, orth(vectors.T))

    def standardize_columns(self, columns: Array) -> Array:
        """The weighted residuals of `columns` (..., n), each with a sum of squares of 1, or 0."""
        residuals, squares, _ = self._compute_residuals(columns)
        residuals *= invert_root(squares)[..., None]
        return residuals

    def adjust_variables(self, variables: Array) -> Array:
        """The weighted residuals of centred `variables` (v, w, n). Each variable keeps its norm.

        Its columns do not: that would magnify the skewed residuals of a level that a covariate
        nearly determines, and depend on the order of the levels.
        """
        xp, squared_norms = get_namespace(variables), vecdot(variables, variables)
        residuals, squares, totals = self._compute_residuals(variables)
        adjusted = squared_norms * squares * invert_nonzero(totals)
        ratios = xp.sum(squared_norms, axis=1) * invert_nonzero(xp.sum(adjusted, axis=1))
        residuals *= (xp.sqrt(adjusted * ratios[:, None]) * invert_root(squares))[..., None]
        return residuals

    def remove_weights(self, columns: Array) -> Array:
        """Standardised `columns` (..., n) as unweighted residuals, which are exchangeable."""
        return columns * cast_like(invert_root(self.root_weights**2), columns)

    def fit_variances(self, variables: Array) -> Array:
        """(v, n) the regression of the squares of `variables` (v, w, n) on the covariates.

        Each variable has a sum of squares of 1, and its variances have a mean of about 1.
        """
        root, basis = cast_like(self.root_weights, variables), cast_like(self.basis, variables)
        fitted = self.remove_weights(sum_column_squares(variables)) @ basis @ basis.T
        minimum = MIN_VARIANCE_SHARE * root / vecdot(root, root)
        return get_namespace(root).maximum(fitted, minimum) * root * root.shape[0]

    def _compute_residuals(self, columns: Array) -> tuple[Array, Array, Array]:
        """The weighted residuals (..., n), their sums of squares, and those of the `columns`."""
        xp, basis = get_namespace(columns), cast_like(self.basis, columns)
        flat = xp.reshape(columns, (-1, columns.shape[-1])) * cast_like(self.root_weights, columns)
        totals, coordinates = xp.reshape(vecdot(flat, flat), columns.shape[:-1]), flat @ basis
        flat -= coordinates * basis.T if basis.shape[1] == 1 else coordinates @ basis.T
        squares = xp.reshape(vecdot(flat, flat), totals.shape)
        # A column whose residual has a smaller sum of squares is explained, but for rounding.
        squares = apply_mask(squares, squares > xp.finfo(flat.dtype).eps ** 1.5 * totals)
        return xp.reshape(flat, columns.shape), squares, totals


@dataclass(frozen=True)
class Permutations:
    """The identity, followed by the `count` permutations that the model's test drew.

    Residuals on a continuous covariate (`has_spline`) are not exchangeable. Their variance may
    depend on it, and permutations do not stay within its levels.
    """

    scheme: PermutationScheme
    seed: int
    count: int
    adjustment: RowAdjustment
    groups: Array | None
    has_spline: bool

    @property
    def preserves_norms(self) -> bool:
        """Whether `permute_columns` only reorders the rows."""
        root, basis = self.adjustment.root_weights, self.adjustment.basis
        return self.groups is None and basis.shape[1] == 1 and bool(np.isin(root, (0, 1)).all())

    def permute_columns(self, columns: Array, draws: slice) -> Array:
        """(k, L, n) from adjusted `columns` (k, n), by Freedman and Lane's procedure.

        The residuals are permuted and adjusted again, and each column regains its norm. A covariate
        of the groups shortens only the part between them, so that part regains its own norm.
        """
        orders = self._draw_orders(draws) if self._orders is None else self._orders[draws]
        permuted = take_indices(self.adjustment.remove_weights(columns), orders)
        if self.preserves_norms:
            return permuted
        xp, permuted = get_namespace(columns), self.adjustment.standardize_columns(permuted)
        if self.groups is None or not self.has_spline:
            permuted *= xp.sqrt(vecdot(columns, columns))[:, None, None]
            return permuted
        pairs = zip(self._split_by_groups(columns), self._split_by_groups(permuted), strict=True)
        rounding = xp.finfo(columns.dtype).eps
        between, within = (
            new * xp.sqrt(vecdot(old, old)[:, None] / (vecdot(new, new) + rounding))[..., None]
            for old, new in pairs
        )
        return between + within

    def _split_by_groups(self, columns: Array) -> tuple[Array, Array]:
        """The parts of weighted `columns` (..., n) between the groups and within them."""
        assert self.groups is not None
        xp, root, groups = get_namespace(columns), self.adjustment.root_weights, self.groups
        unit = cast_like(root * invert_root(np.bincount(groups, root**2))[groups], columns)
        # The array API standard has no sum by group.
        ordered = take_indices(columns * unit, np.argsort(groups, kind="stable"))
        running = xp.cumulative_sum(ordered, axis=-1, include_initial=True)
        sums = xp.diff(take_indices(running, np.append(0, np.bincount(groups).cumsum())))
        between = take_indices(sums, groups) * unit
        return between, columns - between

    @cached_property
    def _orders(self) -> Array | None:
        size = self.count * len(self.adjustment.basis)
        return self._draw_orders(slice(0, 1 + self.count)) if size <= MAX_CACHED_SIZE / 4 else None

    def _draw_orders(self, draws: slice) -> Array:
        orders = self.scheme.draw_permutations(
            self.seed, slice(max(draws.start - 1, 0), draws.stop - 1)
        )
        return orders if draws.start else np.vstack([np.arange(orders.shape[1]), orders])
