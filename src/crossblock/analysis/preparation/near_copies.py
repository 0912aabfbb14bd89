"""Pairs of rows that are much closer to each other than the density of the data explains."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc

from crossblock.core.variables.null_counts import compute_qvalues

MIN_COLUMN_COUNT, MIN_ROW_COUNT = 5, 12
# The largest set of near-copies, and the smallest number of sets that the rows could form.
MAX_SET_SIZE, MIN_SET_COUNT = 25, 6
# A set's radius, relative to the distance to the nearest row outside it.
MAX_DISTANCE_RATIO = 0.6
FALSE_DISCOVERY_RATE = 0.01
# Distances are computed inside partitions of this size, so memory does not grow with n squared.
MAX_UNPARTITIONED_ROWS, PARTITION_SIZE, PARTITION_ROUNDS, PROBED_PARTITIONS = 1500, 400, 4, 4


def find_near_copies(features: np.ndarray) -> np.ndarray:
    """Find near-copies among the rows of standardized `features`, which may contain NaN.

    Returns an array of shape (pair count, 2) of row indices.
    """
    pairs = [np.empty((0, 2), int)]
    if len(features) < MIN_ROW_COUNT or features.shape[1] < MIN_COLUMN_COUNT:
        return pairs[0]
    if len(features) <= MAX_UNPARTITIONED_ROWS:
        return _find_close_pairs(features)
    random, filled = np.random.default_rng(0), np.nan_to_num(features)
    # A split can separate two near-copies, so the search is repeated with other directions.
    for _ in range(PARTITION_ROUNDS):
        for rows in _partition_rows(filled, np.arange(len(features)), random):
            pairs.append(rows[_find_close_pairs(features[rows])])
            if len(pairs) == PROBED_PARTITIONS + 1 and not any(map(len, pairs)):
                return pairs[0]
    return np.concatenate(pairs)


def _partition_rows(
    features: np.ndarray, rows: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Generate the leaves of a random projection tree."""
    if len(rows) <= PARTITION_SIZE:
        yield rows
        return
    projection = features[rows] @ random.standard_normal(features.shape[1], np.float32)
    for half in np.array_split(rows[projection.argsort()], 2):
        yield from _partition_rows(features, half, random)


def _compute_distances(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Root mean square differences over the columns that both rows have, and their count."""
    observed, filled = (~np.isnan(features)).astype(float), np.nan_to_num(features).astype(float)
    overlap, squares = observed @ observed.T, filled**2 @ observed.T
    distances = (squares + squares.T - 2 * filled @ filled.T) / np.maximum(overlap, 1)
    distances = np.sqrt(np.maximum(distances, 1e-12))
    distances[overlap < max(MIN_COLUMN_COUNT, features.shape[1] / 10)] = np.inf
    np.fill_diagonal(distances, np.inf)
    return distances, overlap


def _find_close_pairs(features: np.ndarray) -> np.ndarray:
    """Test each row for a discontinuity in the distances r_1, r_2 ... to its nearest neighbors.

    For independent rows of intrinsic dimension d, (r_k / r_(k+1)) ** (k d) is uniform on (0, 1).
    Smooth spectra have a small d, so close neighbors among them are not significant.
    """
    distances, overlap = _compute_distances(features)
    row_count = len(features)
    max_neighbors = min(MAX_SET_SIZE, max(row_count // MIN_SET_COUNT, 3)) - 1
    neighbors = np.argsort(distances, axis=1)[:, : 3 * max_neighbors + 3]
    radii = np.take_along_axis(distances, neighbors, axis=1)
    is_usable = np.isfinite(radii[:, -1]) & (radii[:, max_neighbors] > 1e-5)
    if not is_usable.any():
        return np.empty((0, 2), int)
    radii[~is_usable] = 1
    log_ratios = np.diff(np.log(radii), axis=1)
    statistics = log_ratios * np.arange(1, radii.shape[1])
    dimension = 1 / max(np.median(statistics[is_usable, max_neighbors:].mean(axis=1)), 1e-3)
    # Rows that share few observed columns are compared in fewer dimensions.
    dimensions = np.minimum(dimension, 0.6 * overlap[np.arange(row_count), neighbors[:, 0]])
    statistics = np.where(log_ratios >= -np.log(MAX_DISTANCE_RATIO), statistics, 0)
    statistics = statistics[:, :max_neighbors]
    pvalues = np.minimum(max_neighbors * np.exp(-dimensions * statistics.max(axis=1)), 1)
    is_significant = compute_qvalues(pvalues) <= FALSE_DISCOVERY_RATE
    set_radii = radii[np.arange(row_count), statistics.argmax(axis=1)]
    # In few dimensions no single row is significant, but most rows have the same set size.
    has_discontinuity = np.exp(-dimensions[:, None] * statistics) <= 0.1
    common = has_discontinuity.sum(axis=0).argmax()
    set_count, found_count = np.array([row_count, has_discontinuity[:, common].sum()]) // (
        common + 2
    )
    if found_count >= set_count / 2 and bdtrc(found_count - 1, set_count, 0.1) < 1e-5:
        set_radii = np.where(is_significant, set_radii, radii[:, common])
        is_significant |= has_discontinuity[:, common]
    limits = np.where(is_significant, set_radii, 0)
    if is_significant.mean() >= 1 / 3:
        # The study is replicated throughout, also where two sets are too close to be significant.
        limits = np.maximum(limits, 1.5 * np.median(set_radii[is_significant]))
    return np.argwhere(distances <= limits[:, None])
