"""Iterating a sparse weight on only the columns that can pass its threshold.

A working set holds the columns that covary most with an earlier target, its anchor. While the
target stays near that, the Cauchy-Schwarz inequality proves that no other column reaches the
threshold. The weights are then those of a product with all of X, which need not be read.
"""

from dataclasses import dataclass, fields

import numpy as np

from crossblock.core.arrays import Array, invert_nonzero, normalize_rows, vecdot
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.pls.thresholding import apply_soft_threshold, compute_threshold
from crossblock.core.sources import COLUMNS, FULL_SLICE

# A working set holds this multiple of the kept columns, and this share of all columns.
KEEP_MULTIPLE, COLUMN_SHARE = 4, 0.01
# It saves time if it has at most this share of the columns, and as many values as this many rows.
MAX_COLUMN_SHARE, MAX_ROW_COUNT = 1 / 16, 4


@dataclass(frozen=True)
class WorkingSets:
    """Those of N fits, on the host. Their arrays are updated in place.

    Attributes
    ----------
    columns, values : (N, m) indices, and (N, m, n) those columns, transformed and weighted.
    anchors, limits : (N, n) targets, and (N,) the largest product of any other column with each.
    max_norms : (N,) the largest norm of any column.
    """

    columns: Array
    values: Array
    anchors: Array
    limits: Array
    max_norms: Array

    @classmethod
    def create_empty(cls, X: DesignMatrix, keep: Array, max_norms: Array) -> WorkingSets | None:
        """None unless they are much smaller than X, and its columns are cheap to gather."""
        (n, p), N = X.shape, len(keep)
        m = KEEP_MULTIPLE * int(keep.max()) + int(COLUMN_SHARE * p)
        is_gatherable = X.backend.is_host and X.source.in_memory and COLUMNS in X.source.axes
        if not is_gatherable or m > p * min(MAX_COLUMN_SHARE, MAX_ROW_COUNT / n):
            return None
        columns, values = np.zeros((N, m), int), np.zeros((N, m, n))
        return cls(columns, values, np.zeros((N, n)), np.zeros(N), max_norms)

    def select_fits(self, indices: Array) -> WorkingSets:
        return WorkingSets(*(vars(self)[field.name][indices] for field in fields(self)))

    def replace_columns(
        self, fits: Array, X: DesignMatrix, transform: ColumnTransform, targets: Array, root: Array
    ) -> None:
        """Anchor the `fits` at their `targets`. The other arguments hold only those fits."""
        products = X.multiply_left(transform, (targets * root)[:, None], is_centred=True)[:, 0]
        magnitudes, m = np.abs(products, out=products), self.columns.shape[1]
        for i, fit in enumerate(fits):
            order = np.argpartition(magnitudes[i], -m - 1)
            columns, self.limits[fit] = np.sort(order[-m:]), magnitudes[i, order[-m - 1]]
            selected = transform.select_columns(columns, slice(i, i + 1))
            values = selected.transform_chunk(X.source.read(FULL_SLICE, columns))[0]
            self.columns[fit], self.values[fit] = columns, values.T * root[i]
        self.anchors[fits] = targets

    def threshold_products(self, targets: Array, keep: Array) -> tuple[Array, Array]:
        """The (N, m) weights for `targets` (N, n), and the fits for which they may be wrong."""
        products, anchors = np.matvec(self.values, targets), self.anchors
        levels = compute_threshold(np.abs(products), keep)
        slopes = vecdot(targets, anchors) * invert_nonzero(vecdot(anchors, anchors))
        distances = np.linalg.norm(targets - slopes[:, None] * anchors, axis=1)
        bounds = np.abs(slopes) * self.limits + distances * self.max_norms
        return apply_soft_threshold(products, levels), np.flatnonzero(bounds > levels[:, 0])

    def expand_weights(self, weights: Array, p: int) -> tuple[Array, Array]:
        """`weights` (N, m) for all p columns, and the (N, n) scores of unit ones."""
        expanded = np.zeros((len(weights), p))
        np.put_along_axis(expanded, self.columns, weights, axis=1)
        return expanded, np.vecmat(normalize_rows(weights), self.values)
