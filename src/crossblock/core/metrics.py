"""Scores of held-out predictions. Rows are the last axis; the leading axes broadcast."""

import math
from itertools import accumulate

import numpy as np

from crossblock.core.arrays import (
    Array,
    apply_mask,
    clip_below,
    count_elements,
    invert_nonzero,
    split_batches,
    vecdot,
)
from crossblock.core.backend import get_backend, get_namespace

# Up to this many rows, 32-bit sort keys rarely tie, and float32 holds a sum of ranks exactly.
MAX_SHORT_KEY_COUNT = 5000


def compute_auc(values: Array, is_member: Array) -> Array:
    """Mean over the classes (axis -2) of the probability that a member outranks a non-member."""
    backend = get_backend(values)
    xp, (k, n) = backend.namespace, values.shape[-2:]
    if k == 2:  # the second class has the same AUC
        values, is_member, k = values[..., :1, :], is_member[..., :1, :], 1
    batches = split_batches(k, count_elements(values) / k, size_factor=backend.size_factor)
    rank_sums = xp.concat(
        [
            _sum_ranks(values[..., c, :], is_member[..., c, :], n > MAX_SHORT_KEY_COUNT)
            for c in batches
        ],
        axis=-1,
    )
    member_counts = backend.convert_floats(xp.count_nonzero(is_member, axis=-1))
    pair_counts = member_counts * (n - member_counts)
    by_class = (rank_sums - member_counts * (member_counts + 1) / 2) * invert_nonzero(pair_counts)
    class_counts = xp.sum(xp.sign(pair_counts), axis=-1)
    return xp.sum(by_class, axis=-1) / xp.where(class_counts > 0, class_counts, math.nan)


def _sum_ranks(values: Array, is_member: Array, has_long_keys: bool) -> Array:
    """The sum of the members' ranks, with ties averaged.

    Sorting is much faster than argsort, so each value becomes an integer whose last bit is its
    membership. Short keys are faster still; the rows in which they tie are ranked again.
    """
    xp = get_namespace(values)
    key_type, rank_type = (xp.int64, xp.float64) if has_long_keys else (xp.int32, xp.float32)
    keys = xp.astype(_scale_to_range(values, 2.0 ** (xp.iinfo(key_type).bits - 3)), key_type)
    keys <<= 1
    keys |= xp.astype(is_member, key_type)
    keys = xp.sort(keys, axis=-1, stable=False)
    ranks = xp.arange(1, values.shape[-1] + 1, dtype=rank_type, device=values.device)
    rank_sums = xp.astype(vecdot(xp.astype(keys & 1, rank_type), ranks), xp.float64)
    is_tied = xp.any(keys[..., 1:] ^ keys[..., :-1] == 1, axis=-1)
    if not xp.any(is_tied):
        return rank_sums
    if has_long_keys:
        # Members were sorted after the non-members that they tie with. Average with the reverse.
        keys = xp.sort(keys ^ 1, axis=-1, stable=False)
        return (rank_sums + vecdot(xp.astype(~keys & 1, rank_type), ranks)) / 2
    is_member = xp.broadcast_to(is_member, values.shape)
    rank_sums[is_tied] = _sum_ranks(values[is_tied], is_member[is_tied], has_long_keys=True)
    return rank_sums


def _scale_to_range(values: Array, bound: float) -> Array:
    """Each row, scaled to a largest magnitude of `bound`. Margins at their limit count as twice
    the largest other value.
    """
    xp, limit = get_namespace(values), _get_margin_limit(values) / 2
    magnitudes = xp.abs(values)
    largest = xp.max(magnitudes, axis=-1, keepdims=True)
    if xp.max(largest) >= limit:
        largest = 2 * xp.max(apply_mask(magnitudes, magnitudes < limit), axis=-1, keepdims=True) + 1
        values = xp.minimum(xp.maximum(values, -largest), largest)
    return values * (bound / clip_below(largest, bound / limit))


def compute_margins(values: Array) -> Array:
    """Each class's value (..., k, m) less the largest value of the other classes."""
    xp = get_namespace(values)
    # A class that a fold lacks has the value -inf.
    values = clip_below(values, -_get_margin_limit(values))
    rows = xp.unstack(values, axis=-2)
    earlier = list(accumulate(rows[:-1], xp.maximum))
    later = list(accumulate(rows[:0:-1], xp.maximum))[::-1]
    others = [
        later[0],
        *(xp.maximum(a, b) for a, b in zip(earlier, later[1:], strict=False)),
        earlier[-1],
    ]
    values -= xp.stack(others, axis=-2)
    return values


def _get_margin_limit(values: Array) -> float:
    return float(get_namespace(values).finfo(values.dtype).max) / 16


def sum_squared_errors(predicted: Array, observed: Array) -> tuple[Array, Array]:
    """For each response: PRESS, and the sum of squares about the mean."""
    backend, n = get_backend(predicted), predicted.shape[-1]
    mean = backend.namespace.mean(observed, axis=-1, keepdims=True)
    press, total = [], []
    for batch in split_batches(n, count_elements(predicted) / n, size_factor=backend.size_factor):
        errors, deviations = (
            predicted[..., batch] - observed[..., batch],
            observed[..., batch] - mean,
        )
        press.append(vecdot(errors, errors))
        total.append(vecdot(deviations, deviations))
    return sum(press[1:], press[0]), sum(total[1:], total[0])


def compute_q2(press: Array, total: Array) -> Array:
    return 1 - press / get_namespace(total).where(total > 0, total, math.nan)


def count_class_errors(is_wrong: Array, is_member: Array) -> tuple[Array, Array]:
    """For (R, m, n) and (R, k, n) masks: each class's errors (R, m, k) and size (R, 1, k)."""
    n = is_wrong.shape[-1]
    errors = np.zeros((*is_wrong.shape[:-1], is_member.shape[-2]))
    for batch in split_batches(n, (is_wrong.size + is_member.size) / n):
        errors += (
            is_wrong[..., batch].astype(np.float32) @ is_member[..., batch].astype(np.float32).mT
        )
    return errors, np.count_nonzero(is_member, axis=-1)[:, None]


def compute_correlation(a: Array, b: Array) -> Array:
    a, b = a - a.mean(axis=-1, keepdims=True), b - b.mean(axis=-1, keepdims=True)
    return np.vecdot(a, b) * invert_nonzero(np.sqrt(np.vecdot(a, a)) * np.sqrt(np.vecdot(b, b)))


def compute_pvalues(observed: Array, null: Array) -> Array:
    """(1 + exceedances) / (1 + resamples). Equality to within rounding is an exceedance."""
    exceedance_counts = np.count_nonzero(~(null < observed - 1e-9 * np.abs(observed)), axis=0)
    return (1 + exceedance_counts) / (1 + len(null))
