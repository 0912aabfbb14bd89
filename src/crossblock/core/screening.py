"""Rows that would invalidate a resampling procedure: exact copies and gross outliers."""

from collections.abc import Iterable

import numpy as np

from crossblock.core.arrays import Array, label_distinct_rows
from crossblock.core.backend import to_host
from crossblock.core.sources import FULL_SLICE, Source, to_dense

# Rows that agree on this many continuous columns are copies; the other columns are not read.
PROBE_COLUMN_COUNT = 32
# A taller table is not searched: reading its columns would cost a further pass.
MAX_SEARCHED_ROW_COUNT = 200_000
# A value in more than this share of the rows is a level or a rating, and identifies no sample.
MAX_VALUE_SHARE = 0.1
# In a small table, a sample may have this many copies although they exceed `MAX_VALUE_SHARE`.
MAX_COPY_COUNT = 4
# A gross outlier exceeds both: a multiple of the 90th percentile, and a robust z-score.
MIN_OUTLIER_RATIO, MIN_OUTLIER_Z_SCORE = 2.5, 6
# A row with a smaller share of the table's sum of squares cannot carry a result.
MIN_OUTLIER_SHARE = 0.005
# Extreme rows that exceed both this count and this share of the rows are a subpopulation.
MAX_OUTLIER_COUNT, MAX_OUTLIER_ROW_SHARE = 3, 0.05


def find_copies(source: Source) -> Array | None:
    """(n,) group numbers under which exact copies of a continuous row share one; None if none do.

    Equal rows count only if their values are too rare to agree by chance, so equal answers to a
    questionnaire do not.
    """
    n, p = source.shape
    if n > MAX_SEARCHED_ROW_COUNT or p == 0:
        return None
    if len(np.unique(to_host(to_dense(source.read(FULL_SLICE, slice(1)))))) == n:
        return None
    column_indices = np.unique(np.linspace(0, p - 1, PROBE_COLUMN_COUNT).astype(int))
    probe = to_host(to_dense(source.read(FULL_SLICE, column_indices)))
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in probe.T])
    labels = label_distinct_rows(codes)
    copy_counts = np.bincount(labels)[labels]
    if copy_counts.max() == 1:
        return None
    # Values are counted over the distinct rows, so that a frequent row does not make its own rare.
    distinct_rows = np.unique(labels, return_index=True)[1]
    counts = np.array([np.bincount(column[distinct_rows])[column] for column in codes.T])
    is_rare = (counts - 1 <= MAX_VALUE_SHARE * len(distinct_rows)) & ~np.isnan(probe.T)
    information = (is_rare * np.log(len(distinct_rows) / counts)).sum(axis=0)
    # A row that is more frequent describes a condition, such as a diet, and not a sample.
    information *= copy_counts <= max(MAX_COPY_COUNT, MAX_VALUE_SHARE * n)
    # Among n^2 pairs of rows, fewer than 0.001 are expected to agree so well by chance.
    is_copy = (copy_counts > 1) & (information > np.log(1000.0 * n * n))
    if not is_copy.any():
        return None
    return np.unique(np.where(is_copy, labels, n + np.arange(n)), return_inverse=True)[1]


def find_gross_outliers(squared_norms: Iterable[Array], categories: Iterable[Array] = ()) -> Array:
    """The indices of the rows that are extreme in any table.

    `squared_norms` has each table's (n,) squared distances from its centre. A class, or another
    of the `categories` (n,), in which most rows are extreme is a signal, and has no outliers.
    """
    is_outlier = np.any([_is_extreme(norms) for norms in squared_norms], axis=0)
    is_signal = np.zeros_like(is_outlier)
    for labels in categories:
        extreme_counts = np.bincount(labels, is_outlier)
        is_signal |= ((extreme_counts > 1) & (2 * extreme_counts > np.bincount(labels)))[labels]
    outliers = np.flatnonzero(is_outlier & ~is_signal)
    max_count = max(MAX_OUTLIER_COUNT, MAX_OUTLIER_ROW_SHARE * len(is_outlier))
    return outliers if len(outliers) <= max_count else outliers[:0]


def _is_extreme(squared_norms: Array) -> Array:
    n = len(squared_norms)
    upper_decile = np.sort(squared_norms)[-1 - max(1, n // 10)]
    is_extreme = squared_norms > max(
        MIN_OUTLIER_RATIO * upper_decile, MIN_OUTLIER_SHARE * squared_norms.sum()
    )
    if not is_extreme.any():
        return is_extreme
    # The cube root makes a chi-squared variable nearly normal (Wilson and Hilferty 1931).
    deviations = np.cbrt(squared_norms) - np.cbrt(np.median(squared_norms))
    return is_extreme & (deviations > MIN_OUTLIER_Z_SCORE * 1.4826 * np.median(np.abs(deviations)))
