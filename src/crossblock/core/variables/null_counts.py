"""P-values from a permutation distribution that is visited once, a block of variables at a time.

Standardised statistics are rounded down to integer levels. The pooled null distribution is then a
histogram. For Westfall and Young's step-down procedure, permutation b exceeds variable j if some
variable i has observed(i) <= observed(j) <= permuted(b, i): that is, if observed(j) lies in the
union of b's intervals [observed(i), permuted(b, i)]. Histograms and unions merge in any order.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crossblock.core.arrays import Array, clip_below, vecdot
from crossblock.core.backend import get_namespace, to_host

# Rounding to a level raises a p-value by at most 1e-4. Z-scores below `MIN_Z_SCORE` are tied.
LEVELS_PER_UNIT, MIN_Z_SCORE = 4096, -4
# In levels: equality to within single-precision rounding is an exceedance.
TIE_TOLERANCE = 0.25
# Added to each statistic, so that the cube root does not magnify the rounding errors around 0.
STATISTIC_OFFSET = 1e-12
# A cube root with a smaller standard deviation over the permutations varies only by rounding.
MIN_DEVIATION = 1e-5
# An interval's bounds are stored as permutation * LEVEL_STRIDE + level.
LEVEL_STRIDE = 2**32


class PValues(NamedTuple):
    """(p,) unadjusted, adjusted for the false discovery rate, and for the family-wise error."""

    pvalue: Array
    qvalue: Array
    fwer_pvalue: Array


@dataclass(frozen=True)
class NullCounts:
    """The summary of some variables, without those whose statistic no permutation changes.

    Attributes
    ----------
    variables, observed : (v,) their indices, and their observed levels.
    histogram : the number of permuted statistics at each level.
    starts, stops : the inclusive bounds of the disjoint intervals of all permutations.
    """

    variables: Array
    observed: Array
    histogram: Array
    starts: Array
    stops: Array

    @classmethod
    def from_statistics(cls, variables: Array, statistics: Array) -> NullCounts:
        """`statistics` (v, 1 + L) are of order 1 or less, the observed first.

        They are overwritten.
        """
        levels, is_testable = to_host(_compute_levels(statistics))
        if not is_testable.all():
            variables, levels = variables[is_testable], levels[is_testable]
        observed = np.maximum(levels[:, 0] - TIE_TOLERANCE, 0).astype(np.int32)
        null = levels[:, 1:].astype(np.int32)
        np.maximum(null, 0, out=null)
        intervals = _merge_intervals(*_find_intervals(observed, null))
        return cls(variables, observed, np.bincount(null.ravel()), *intervals)

    def merge_counts(self, other: NullCounts) -> NullCounts:
        shorter, longer = sorted([self.histogram, other.histogram], key=len)
        histogram = longer.copy()
        histogram[: len(shorter)] += shorter
        return NullCounts(
            np.append(self.variables, other.variables),
            np.append(self.observed, other.observed),
            histogram,
            *_merge_intervals(
                np.append(self.starts, other.starts), np.append(self.stops, other.stops)
            ),
        )

    def compute_pvalues(self, variable_count: int, permutation_count: int) -> tuple[Array, Array]:
        """(p,) pooled and family-wise p-values; NaN for a variable that cannot be tested."""
        order = np.argsort(self.observed)[::-1]
        observed, pvalues = self.observed[order], np.full((2, variable_count), np.nan)
        tails = np.append(self.histogram[::-1].cumsum()[::-1], 0)
        pooled = (1 + tails[np.minimum(observed, len(tails) - 1)]) / (1 + tails[0])
        starts, stops = np.sort([self.starts % LEVEL_STRIDE, self.stops % LEVEL_STRIDE])
        exceedances = starts.searchsorted(observed, "right") - stops.searchsorted(observed)
        family_wise = (1 + np.maximum.accumulate(exceedances)) / (1 + permutation_count)
        pvalues[:, self.variables[order]] = pooled, family_wise
        return pvalues[0], pvalues[1]


def adjust_pvalues(pvalues: Array, family_wise: Array) -> PValues:
    """Add the q-values, and replace NaN with 1."""
    qvalues = compute_qvalues(pvalues)
    return PValues(np.nan_to_num(pvalues, nan=1), qvalues, np.nan_to_num(family_wise, nan=1))


def compute_qvalues(pvalues: Array) -> Array:
    """Benjamini and Hochberg's q-values. A NaN is not counted, and gets 1."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))][::-1]
    qvalues = np.ones(len(pvalues))
    qvalues[order] = np.minimum.accumulate(
        pvalues[order] * len(order) / np.arange(len(order), 0, -1)
    )
    return qvalues


def _compute_levels(statistics: Array) -> tuple[Array, Array]:
    """Each variable's standardised cube roots, in levels, and whether they vary.

    The cube root makes a chi-squared variable nearly normal, so all variables share one scale.
    """
    xp = get_namespace(statistics)
    statistics += STATISTIC_OFFSET
    roots = xp.log(statistics)
    roots /= 3
    roots = xp.exp(roots)
    roots -= xp.mean(roots, axis=1, keepdims=True)
    deviations = xp.sqrt(vecdot(roots, roots) / roots.shape[1])
    roots *= LEVELS_PER_UNIT / clip_below(deviations, MIN_DEVIATION)[:, None]
    roots -= MIN_Z_SCORE * LEVELS_PER_UNIT
    return roots, deviations > MIN_DEVIATION


def _find_intervals(observed: Array, null: Array) -> tuple[Array, Array]:
    """Intervals with the same union as all of them, for `observed` (v,) and `null` (v, L).

    An interval adds nothing unless it ends above all that start earlier. In runs of variables
    that double in length, about one interval of each permutation does.
    """
    starts, stops = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    start, bound = 0, np.full(null.shape[1], -1, null.dtype)
    order = np.argsort(observed)
    while start < len(observed):
        indices = order[start : 2 * start + 1]
        lows, run = observed[indices], null[indices]
        bound = np.maximum(bound, lows[0] - 1)
        rows, permutations = np.divmod(np.flatnonzero(run > bound), null.shape[1])
        low, high = lows[rows], run[rows, permutations]
        starts.append((permutations * LEVEL_STRIDE + low)[high >= low])
        stops.append((permutations * LEVEL_STRIDE + high)[high >= low])
        start, bound = 2 * start + 1, np.maximum(bound, run.max(axis=0))
    return np.concatenate(starts), np.concatenate(stops)


def _merge_intervals(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The union, as disjoint intervals. It does not depend on which start has which stop."""
    starts, stops = np.sort(starts), np.sort(stops)
    is_first = np.ones(len(starts), bool)
    is_first[1:] = starts[1:] > stops[:-1]
    return starts[is_first], stops[np.roll(is_first, -1)]
