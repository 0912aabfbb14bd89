"""Imputation from the nearest training rows."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from crossblock.core.arrays import CACHE_SIZE, Array, invert_nonzero, invert_root, split_batches
from crossblock.core.backend import to_host
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.preprocessing.rows import (
    find_kept_columns,
    map_rows,
    read_host_columns,
    select_host_columns,
)
from crossblock.core.preprocessing.step import PreprocessingStep

NEIGHBOUR_COUNT = 5
# Only this many donors of a row are sorted, unless too few of them observe one of its columns.
CANDIDATE_COUNT = 24


@dataclass(frozen=True)
class DonorRows:
    """The (m, p) training `values`, with their (m,) `weights`. They are the raw data."""

    type_tag: ClassVar[str] = "donor-rows"

    values: Array
    weights: Array


@dataclass(frozen=True)
class NeighbourImputation(PreprocessingStep[DonorRows]):
    """Fills a missing value with the mean of the nearest training rows that observed its column.

    The distance is the mean squared difference over the standardised columns that both rows
    observed. A row counts as many times as its weight.
    """

    type_tag: ClassVar[str] = "neighbour-imputation"

    @property
    def preserves_sign(self) -> bool:
        return True

    def depends_on_resample(self, X: DesignMatrix) -> bool:
        return X.has_missing

    def fit_state(self, X: DesignMatrix, W: Array) -> DonorRows:
        weights = to_host(W)[0].astype(np.float64)
        values = read_host_columns(X.source)
        return DonorRows(values[weights > 0], weights[weights > 0])

    def transform_matrix(self, X: DesignMatrix, state: DonorRows) -> DesignMatrix:
        donors = to_host(state)
        X = X.mask_columns(X.backend.convert_array(~np.isnan(donors.values).all(axis=0)[None]))
        values = select_host_columns(find_kept_columns(X), donors.values)
        return map_rows(X, partial(_fill_rows, DonorRows(values, donors.weights)))

    def describe_method(self) -> str:
        return (
            f"Each missing value of X was replaced by the mean of the {NEIGHBOUR_COUNT} nearest "
            "training samples, by the distance over standardised variables (Troyanskaya et al. "
            "2001)."
        )


def _fill_rows(donors: DonorRows, rows: Array) -> Array:
    incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
    if not len(incomplete):
        return rows
    is_observed = ~np.isnan(donors.values)
    observed, Z = is_observed.astype(np.float64), np.where(is_observed, donors.values, 0)
    totals = donors.weights @ observed
    means = donors.weights @ Z / totals
    Z -= means
    Z *= observed
    variances = donors.weights @ (Z * Z) / totals
    # The variance of a constant column consists of rounding errors.
    slopes = invert_root(variances * (variances > (1e-14 * means) ** 2))
    Z *= slopes
    observed *= slopes > 0
    filled, donor_terms = rows.copy(), np.hstack([observed, -2 * Z, Z * Z])
    for batch in split_batches(
        len(incomplete), len(Z) + 4 * rows.shape[1], 8 * CACHE_SIZE + donor_terms.size // 4
    ):
        part = rows[incomplete[batch]]
        is_missing = np.isnan(part)
        A, present = np.where(is_missing, 0, (part - means) * slopes), 1.0 - is_missing
        shared_counts = present @ observed.T
        distances = np.hstack([A * A, A, present]) @ donor_terms.T
        distances *= invert_nonzero(shared_counts)
        distances[shared_counts == 0] = np.inf
        # Rounded, equal distances are ordered by row whatever the batch.
        distances.round(10, out=distances)
        i, j = np.nonzero(is_missing)
        filled[incomplete[batch][i], j] = _average_nearest(donors, distances, i, j, means[j])
    return filled


def _average_nearest(
    donors: DonorRows,
    distances: Array,
    rows: Array,
    columns: Array,
    default: Array,
    count: int = CANDIDATE_COUNT,
) -> Array:
    """The fill value of each cell (`rows`, `columns`); `default` if it has no comparable donor."""
    is_partial = count < distances.shape[1]
    candidates = np.broadcast_to(np.arange(distances.shape[1]), distances.shape)
    if is_partial:
        candidates = np.sort(np.argpartition(distances, count - 1, axis=1)[:, :count], axis=1)
    row_indices = np.arange(len(distances))[:, None]
    order = candidates[row_indices, np.argsort(distances[row_indices, candidates], kind="stable")]
    ordered = distances[row_indices, order]
    # The last candidate may tie with an earlier row that the partition left out.
    ordered_weights = donors.weights[order] * (
        ordered < (ordered[:, -1:] if is_partial else np.inf)
    )
    sums, totals = np.zeros((2, len(rows)))
    pending = np.arange(len(rows))
    for nearest, weights in zip(order.T, ordered_weights.T, strict=True):
        pending_rows = rows[pending]
        donor_rows = nearest[pending_rows]
        values = donors.values[donor_rows, columns[pending]]
        is_observed = ~np.isnan(values)
        used = np.minimum(weights[pending_rows], NEIGHBOUR_COUNT - totals[pending]) * is_observed
        sums[pending] += used * np.where(is_observed, values, 0)
        totals[pending] += used
        pending = pending[totals[pending] < NEIGHBOUR_COUNT - 1e-9]
        if not len(pending):
            break
    averages = np.where(totals > 0, sums * invert_nonzero(totals), default)
    if is_partial and len(pending):
        distinct, positions = np.unique(rows[pending], return_inverse=True)
        averages[pending] = _average_nearest(
            donors, distances[distinct], positions, columns[pending], default[pending], 8 * count
        )
    return averages
