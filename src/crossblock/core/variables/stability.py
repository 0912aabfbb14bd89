"""Complementary pairs stability selection (Shah and Samworth 2013)."""

import math

import numpy as np

from crossblock.core.arrays import Array
from crossblock.core.resampling import ResamplingUnits, draw_uniform

PAIR_COUNT, MIN_FREQUENCY = 50, 0.9
# For those two values, the unimodal bound on the expected false selections is keep^2 / (2.3 p).
BOUND_FACTOR = 2.3


def compute_keep_count(candidate_count: int, expected_false_count: float) -> int:
    """How many of the candidates each fit keeps. The bound does not hold for most of them."""
    keep = math.floor(math.sqrt(BOUND_FACTOR * expected_false_count * candidate_count))
    return max(1, min(keep, candidate_count // 2))


def draw_half_samples(units: ResamplingUnits, strata: Array | None, seed: int) -> Array:
    """(2 PAIR_COUNT, n) row weights of 0 or 1. A pair takes disjoint halves of every stratum."""
    strata = units.reduce_to_units(strata)
    strata = np.zeros(units.count, int) if strata is None else strata
    sizes, keys = np.bincount(strata), draw_uniform(seed, slice(0, PAIR_COUNT), units.count)
    ranks = np.argsort(np.argsort(keys + strata, axis=1), axis=1) - (sizes.cumsum() - sizes)[strata]
    halves = ranks // (sizes // 2)[strata]
    return units.expand_to_rows(np.concatenate([halves == 0, halves == 1])).astype(np.float64)
