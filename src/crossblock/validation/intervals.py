"""Confidence intervals for a fitted model's scores on new samples. They need no refits."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtrit

from crossblock.core.arrays import Array
from crossblock.models import options
from crossblock.validation.scores import Predictions, Scale, Score

CONFIDENCE_LEVEL = 0.95
# In cross-validation each row both trains and tests, which inflates the variance by up to this.
REUSE_FACTOR = 2


class Interval(NamedTuple):
    """An estimate and its bounds. Any of them is NaN where the data do not determine it.

    >>> Interval(0.25, 0.1, 0.5).format_estimate(), Interval(0.25, 0.1, math.nan).format_bounds()
    ('0.25 (0.10 to 0.50)', 'unknown')
    """

    estimate: float
    low: float
    high: float

    def format_bounds(self, spec: str = "z.2f") -> str:
        if math.isnan(self.low + self.high):
            return "unknown"
        return f"{self.low:{spec}} to {self.high:{spec}}"

    def format_estimate(self, spec: str = "z.2f", prefix: str = "") -> str:
        if math.isnan(self.estimate):
            return "unknown"
        return f"{self.estimate:{spec}} ({prefix}{self.format_bounds(spec)})"

    def format_against_chance(self, chance: str, prefix: str = "95% CI ") -> str:
        return f"{self.estimate:.2f} (chance {chance}), {prefix}{self.format_bounds()}"


@dataclass(frozen=True)
class Evaluation:
    """Predictions of rows that the model was not fitted to.

    Attributes
    ----------
    repeats : one for each repeat of a cross-validation, or a single one for a test set.
    targets : the classes or responses.
    size_ratio : all rows over a fold's training rows; None for a test set.
    """

    repeats: Sequence[Predictions]
    targets: pd.Index
    size_ratio: float | None = None

    def compute_interval(
        self, name: str, target: int | None = None, level: float = CONFIDENCE_LEVEL
    ) -> Interval:
        """Return the interval of score `name`, overall or for the target of index `target`."""
        rows = []
        for repeat in self.repeats:
            score = repeat.compute_score(name, target)
            variance, unit_count = _estimate_variance(score.terms, repeat.units)
            rows.append(
                (score.estimate, max(variance, score.min_variance), score.max_size, unit_count)
            )
        estimate, variance, max_size, mean_count = np.mean(rows, axis=0).tolist()
        t = _compute_quantile(level, mean_count)
        if self.size_ratio is not None:
            t *= math.sqrt(REUSE_FACTOR)
        if math.isnan(t + estimate + variance):
            return Interval(estimate, math.nan, math.nan)
        with np.errstate(over="ignore"):
            low, high = _compute_bounds(score.scale, estimate, variance, max_size, t)
        if self.size_ratio is not None:
            low, high = _extend_bounds(score.scale, low, high, self.size_ratio)
        return Interval(estimate, min(float(low), estimate), max(float(high), estimate))

    def compute_difference(self, other: Evaluation, name: str, level: float) -> Interval:
        """Return the interval of this score minus that of `other`, for the same rows and folds."""
        rows = []
        for first, second in zip(self.repeats, other.repeats, strict=True):
            a, b = first.compute_score(name), second.compute_score(name)
            variance, unit_count = _estimate_variance(a.terms - b.terms, first.units)
            rows.append((a.estimate - b.estimate, _inflate_variance(variance, a), unit_count))
        estimate, variance, mean_count = np.mean(rows, axis=0).tolist()
        half_width = _compute_quantile(level, mean_count) * math.sqrt(variance)
        return Interval(estimate, estimate - half_width, estimate + half_width)

    def tabulate_scores(self, level: float, names: Sequence[str] = ()) -> pd.DataFrame:
        names = names or self.repeats[0].names
        return tabulate_intervals((self.compute_interval(n, None, level) for n in names), names)

    def tabulate_targets(self, level: float, names: Sequence[str] = ()) -> pd.DataFrame:
        names = names or self.repeats[0].target_names
        targets = range(len(self.targets))
        intervals = [self.compute_interval(name, j, level) for j in targets for name in names]
        index = pd.MultiIndex.from_product([self.targets, names], names=["target", "score"])
        return pd.DataFrame(intervals, index)


def tabulate_intervals(intervals: Iterable[Interval], names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(list(intervals), pd.Index(names, name="score"))


def _estimate_variance(terms: Array, units: Array | None) -> tuple[float, int]:
    """Return the cluster-robust variance of the sum of `terms`, and the number of units."""
    sums = terms if units is None else np.bincount(units, terms)
    return float(sums @ sums) * len(sums) / max(len(sums) - 1, 1), len(sums)


def _inflate_variance(variance: float, score: Score) -> float:
    """Adjust the `variance` of a difference between two models' values of `score`."""
    if score.scale == "error":  # Two models may agree on every row by chance.
        return variance + 1 / score.max_size**2
    return REUSE_FACTOR * variance


def _compute_quantile(level: float, unit_count: float) -> float:
    """Return Student's t, which is NaN for a single unit."""
    return float(stdtrit(unit_count - 1, (1 + options.validate_level(level, "level")) / 2))


def _compute_bounds(
    scale: Scale, estimate: float, variance: float, max_size: float, t: float
) -> Array:
    offsets = np.array([-t, t]) * math.sqrt(variance)
    match scale:
        case "error" | "accuracy":  # Wilson (1927), with the effective number of trials
            binomial = max(estimate * (1 - estimate), 0)
            size = min(binomial / variance, max_size) if binomial and variance else max_size
            ratio = t**2 / size
            offsets = np.array([-1, 1]) * math.sqrt(ratio * binomial + ratio**2 / 4)
            return np.clip((estimate + ratio / 2 + offsets) / (1 + ratio), 0, 1)
        case "log" if estimate > 0:
            return estimate * np.exp(offsets / estimate)
        case "q2" if estimate < 1:
            return 1 - (1 - estimate) * np.exp(-offsets / (1 - estimate))
        case "correlation" if abs(estimate) < 1:
            return np.tanh(np.arctanh(estimate) + offsets / (1 - estimate**2))
    return estimate + offsets


def _extend_bounds(scale: Scale, low: float, high: float, ratio: float) -> tuple[float, float]:
    """Move the favourable bound, since the final model has `ratio` times a fold's training rows.

    This assumes the most that they can help: a signal-to-noise ratio proportional to the rows.
    """
    if scale == "error" and low < 0.5:
        low = ndtr(math.sqrt(ratio) * ndtri(low))
    elif scale == "accuracy" and high > 0.5:
        high = ndtr(math.sqrt(ratio) * ndtri(high))
    elif scale == "q2" and high > 0:
        high = ratio * high / (1 + (ratio - 1) * high)
    elif scale == "correlation" and high > 0:
        high *= math.sqrt(ratio / (1 + (ratio - 1) * high**2))
    return low, high
