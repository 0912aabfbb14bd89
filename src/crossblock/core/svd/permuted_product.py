"""The cross-products of X with permuted rows of Y."""

from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from crossblock.core.arrays import (
    BATCH_SIZE,
    Array,
    clip_below,
    count_elements,
    invert_nonzero,
    invert_root,
    make_contiguous,
    split_batches,
    sum_column_squares,
    take_indices,
    vecdot,
)
from crossblock.core.backend import cast_like, get_backend, get_namespace, to_host
from crossblock.core.preprocessing.covariates import CovariateBasis, Covariates
from crossblock.core.screening import find_gross_outliers
from crossblock.core.svd.operands import RowWeighting, SVDOperand, label_projections

# From this many multiplications in a permutation on, they are made in single precision.
MIN_SINGLE_PRODUCT_SIZE = 2e6
# A triangular X is multiplied in panels of this many rows, without the zeros to their left.
PANEL_HEIGHT = 128
# With more subjects, their covariates take a negligible share of the variance between them.
MAX_SUBJECT_COUNT = 500


class PermutedProduct:
    """X (r, n), which includes the row `weights` (n,), and Y (a, n). Only Y's rows are permuted.

    With a `basis`, Y's residuals are permuted and adjusted again. That shortens them, so each
    column is restored to its norm. The norm weights each row by its sum of squares in X, because
    adjusting also moves variance from a noisy batch, where it counts most, to the others.

    With `masses` (a,), each permutation normalises Y's columns by its own masses.
    """

    def __init__(
        self,
        X: Array,
        Y: Array,
        weights: Array,
        basis: CovariateBasis | None,
        groups: Array | None,
        masses: Array | None = None,
    ) -> None:
        self.X, self.Y, self.weights, self.basis, self.masses = X, Y, weights, basis, masses
        self.n, self.subjects = X.shape[1], self._encode_subjects(groups)
        self._y_rows, self._row_order = make_contiguous(Y.T), np.arange(self.n)
        self._panels = [X]

    @classmethod
    def from_operands(
        cls,
        x: SVDOperand,
        y: SVDOperand,
        W: Array,
        covariates: Covariates | None,
        groups: Array | None,
    ) -> Self:
        """The product of the rows that have weight in W (1, n)."""
        W = x.backend.convert_floats(W)
        x, y = x.prepare_resamples(W), y.prepare_resamples(W)
        weighting = RowWeighting.from_operands(x, y, W, covariates)
        x, y = x.scale_columns(weighting.basis), y.scale_columns(weighting.basis)
        weights, (x_totals, y_totals), masses = weighting.weights, weighting.totals, None
        X = weighting.adjust_rows(x.compute_factor(W, x_totals, weights)[None, ...]) * weights
        used_weights = to_host(weights[W > 0])
        if covariates is not None or np.ptp(used_weights) <= 1e-12 * used_weights.max():
            Y = weighting.adjust_rows(y.compute_factor(W, y_totals, weights)[None, ...])
        else:
            Y, masses = y.normalize_columns(y.to_dense(y.fit_transform(W)), y_totals, weights)
            masses = masses[0, :]
        groups = None if x.has_profiles else groups
        return cls(X[0, ...], Y[0, ...], weights[0, :], weighting.basis, groups, masses)

    def convert_to_single(self) -> Self | None:
        """A copy that multiplies in float32; None where that is no faster."""
        is_large = count_elements(self.X) * self.Y.shape[0] > MIN_SINGLE_PRODUCT_SIZE
        if not (is_large and get_backend(self.X).is_host and self.masses is None):
            return None
        single, X = copy(self), self.X.astype(np.float32)
        single._y_rows, single._panels = self._y_rows.astype(np.float32), [X]
        if self.basis is None and len(X) > PANEL_HEIGHT:
            single._row_order, single._panels = _split_panels(X)
        return single

    def split_permutations(self, count: int) -> list[slice]:
        # Every batch reads all of X, so a large X is shared by more permutations.
        budget = max(BATCH_SIZE * get_backend(self.X).size_factor, count_elements(self.X) / 2)
        size = self.Y.shape[0] * (self.n + self.X.shape[0])
        return split_batches(
            count, size if self._y_rows.dtype == self.Y.dtype else size / 2, budget
        )

    def compute_products(self, orders: Array) -> Array:
        """(L, a, r) for `orders` (L, n)."""
        xp, shape = get_namespace(self.X), (len(orders), self.Y.shape[0])
        Y = xp.reshape(take_indices(self._y_rows, orders.T[self._row_order], 0), (self.n, -1))
        if len(self._panels) == 1:
            (X,) = self._panels
            M = xp.reshape(Y[self.n - X.shape[1] :, :].T @ X.T, (*shape, -1))
        else:
            M, top = np.empty((len(self.X), Y.shape[1]), Y.dtype), 0
            for panel in self._panels:
                np.matmul(panel, Y[self.n - panel.shape[1] :], out=M[top : top + len(panel)])
                top += len(panel)
            M = M.T.reshape(*shape, -1)
        if self.masses is not None:
            root, shifts = (
                xp.sqrt(clip_below(self.masses, 0.0)),
                xp.reshape(self.weights @ Y, shape),
            )
            M *= (root * invert_root(self.masses + root * shifts))[..., None]
        if self.basis is not None:
            residuals = self.basis.compute_residuals(Y.T[None, ...])[0, ...]
            residuals -= (residuals @ self.weights / xp.sum(self.weights))[:, None]
            squares = xp.reshape(self._compute_squares(residuals), shape)
            ratios = invert_root(squares) * xp.sqrt(self._compute_squares(self.Y))
            M *= cast_like(ratios, M)[..., None]
        return M

    def find_outliers(self) -> Array:
        tables, weights = (self.X * invert_nonzero(self.weights), self.Y), to_host(self.weights)
        # A row of little weight has a noisy profile, but little influence.
        discount = np.minimum(weights / weights.mean(), 1)
        directions = (cast_like(np.random.default_rng(0).random(t.shape[:1]), t) for t in tables)
        labels = [
            label_projections(to_host(d @ t)) for d, t in zip(directions, tables, strict=True)
        ]
        # A table with few distinct rows, such as a diagnosis, defines categories.
        categories = [row_labels for row_labels in labels if row_labels.max() < len(weights) / 4]
        return find_gross_outliers(
            [to_host(sum_column_squares(t)) * discount for t in tables], categories
        )

    def _compute_squares(self, T: Array) -> Array:
        """(m,) the squared norms of the rows of T (m, n).

        With subjects, the norm weights its parts between and within them by X's variances.
        A covariate of the subjects shortens only the first part, which counts most.
        """
        if self.subjects is None:
            return (T * T) @ self._row_squares
        between, within = self._split_squares(T)
        return self._variances[0] * between + self._variances[1] * within

    def _split_squares(self, T: Array) -> tuple[Array, Array]:
        assert self.subjects is not None
        means = T @ self.subjects.T
        between = vecdot(means, means)
        return between, (T * T) @ self.weights - between

    def _encode_subjects(self, groups: Array | None) -> Array | None:
        """(s, n) their normalised indicators. The row weights are 0 or 1."""
        if groups is None or self.basis is None:
            return None
        if len(labels := np.unique(groups)) >= min(len(groups), MAX_SUBJECT_COUNT):
            return None
        members = cast_like(labels[:, None] == groups, self.weights) * self.weights
        return members * invert_root(vecdot(members, members))[:, None]

    @cached_property
    def _row_squares(self) -> Array:
        return sum_column_squares(self.X)

    @cached_property
    def _variances(self) -> list[float]:
        """Those of X between and within the subjects."""
        assert self.basis is not None
        assert self.subjects is not None
        xp, vectors = get_namespace(self.X), self.basis.vectors[0, ...] * self.weights
        # The degrees of freedom of each part, less those of the intercept and the covariates.
        taken = [float(xp.sum(part)) for part in self._split_squares(vectors)]
        subject_count, total = float(xp.sum(self.subjects**2)), float(xp.sum(self.weights))
        counts = subject_count - 1 - taken[0], total - subject_count - taken[1]
        parts = zip(self._split_squares(self.X), counts, strict=True)
        return [float(xp.sum(part)) / max(count, 1) for part, count in parts]


def _split_panels(X: Array) -> tuple[Array, list[Array]]:
    """The order of columns that makes a pivoted Cholesky factor X triangular, and its panels.

    A dense X is one panel.
    """
    heights = len(X) - (X[::-1] != 0).argmax(axis=0)
    heights[~X.any(axis=0)] = 0
    order = np.argsort(heights, kind="stable")
    tops = np.arange(0, len(X), PANEL_HEIGHT)
    starts, indices = np.unique(heights[order].searchsorted(tops, "right"), return_index=True)
    bounds = zip(pairwise([*tops[indices], len(X)]), starts, strict=True)
    return order, [X[top:bottom].take(order[start:], axis=1) for (top, bottom), start in bounds]
