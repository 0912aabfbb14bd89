"""Thresholds that keep a number of variables, or of groups (Liquet et al. 2016)."""

import numpy as np
lazy import array_api_extra as xpx

from crossblock.core.arrays import Array, apply_mask, invert_nonzero, take_indices
from crossblock.core.backend import get_namespace, move_like


def compute_threshold(magnitudes: Array, keep: Array) -> Array:
    """(N, 1) the level above which each row has its `keep` largest values; 0 if it keeps all.

    `keep` (N,) is on the host.
    """
    xp, p = get_namespace(magnitudes), magnitudes.shape[1]
    count = int(keep.max(initial=0, where=keep < p)) + 1
    largest = _select_largest(magnitudes, count)
    if (keep == count - 1).all():
        level, last_kept = largest[:, :1], xp.min(largest[:, 1:], axis=1, keepdims=True)
    else:
        positions = np.arange(len(keep))[:, None] * count + np.maximum(
            count - keep[:, None] - [1, 0], 0
        )
        boundary = take_indices(
            xp.reshape(xp.sort(largest, axis=1, stable=False), (-1,)), positions
        )
        level, last_kept = (
            apply_mask(boundary[:, :1], move_like(keep[:, None] < p, largest)),
            boundary[:, 1:],
        )
    last_kept = last_kept * (1 - (1e-12 if magnitudes.dtype == xp.float64 else 1e-6))
    is_tied = (level >= last_kept) & (level > 0)
    if xp.any(is_tied):
        # Equal variables stay together. A threshold at their own level would drop them all.
        below = xp.max(apply_mask(magnitudes, magnitudes < last_kept), axis=1, keepdims=True)
        level = xp.where(is_tied, below, level)
    return level


def _select_largest(magnitudes: Array, count: int) -> Array:
    """The `count` largest of each row: the smallest of them first, and the others in any order."""
    start = magnitudes.shape[1] - count
    if not isinstance(magnitudes, np.ndarray):
        return xpx.partition(magnitudes, start, axis=1)[:, start:]
    # Magnitudes have the order of their bit patterns, and integers are partitioned faster.
    keys = magnitudes.view(f"i{magnitudes.itemsize}").copy()
    keys.partition(start)
    return keys[:, start:].view(magnitudes.dtype)


def apply_soft_threshold(z: Array, level: Array) -> Array:
    """z, moved towards 0 by `level`."""
    xp = get_namespace(z)
    return z - xp.maximum(xp.minimum(z, level), -level)


def threshold_variables(z: Array, keep: Array) -> Array:
    return apply_soft_threshold(z, compute_threshold(get_namespace(z).abs(z), keep))


def threshold_groups(z: Array, keep: Array, groups: Array, l1_ratio: float) -> Array:
    """The sparse-group threshold of z (N, p), for `groups` (p,). It needs NumPy arrays."""
    root_sizes = np.sqrt(np.bincount(groups))
    penalty, half_ratio = (1 - l1_ratio) * root_sizes, l1_ratio / 2
    # Each element's group, numbered consecutively through the rows.
    flat_groups = groups + len(penalty) * np.arange(len(z))[:, None]

    def compute_norms(values: Array) -> Array:
        return np.sqrt(np.bincount(flat_groups.ravel(), values.ravel() ** 2)).reshape(len(z), -1)

    norms = compute_norms(z)
    vanishing_levels = norms / (penalty + half_ratio)
    if half_ratio:
        # That is an upper bound, and this a lower one. Only close groups need the exact level.
        is_close = vanishing_levels >= compute_threshold(
            norms / (penalty + half_ratio * root_sizes), keep
        )
        mask = is_close[:, groups]
        members = (is_close.cumsum() - 1)[flat_groups[mask]]
        penalties = np.broadcast_to(penalty, is_close.shape)[is_close]
        vanishing_levels[is_close] = _solve_vanishing_levels(
            np.abs(z[mask]), members, penalties, half_ratio
        )
    level = compute_threshold(vanishing_levels, keep)
    if half_ratio:
        z = apply_soft_threshold(z, half_ratio * level)
        norms = compute_norms(z)
    shrinkage = 1 - level * penalty * invert_nonzero(norms)
    return z * (shrinkage * (vanishing_levels > level))[:, groups]


def _solve_vanishing_levels(
    magnitudes: Array, groups: Array, penalty: Array, half_ratio: float
) -> Array:
    """For each group, the root of ||soft(magnitudes, half_ratio * level)|| = level * penalty.

    The difference is convex and decreasing, so Newton's method converges monotonically from 0.
    """
    level = np.zeros(len(penalty))
    for _ in range(100):
        remainders = np.maximum(magnitudes - half_ratio * level[groups], 0)
        norms = np.sqrt(np.bincount(groups, remainders * remainders))
        slope = half_ratio * np.bincount(groups, remainders) * invert_nonzero(norms) + penalty
        step = (norms - level * penalty) / slope
        level += step
        if (step <= 1e-14 * level).all():
            break
    return level
