"""The scores of one set of predictions, each with every row's influence on it.

A set is one repeat of a cross-validation, or a test set.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from statistics import fmean
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from crossblock.core import metrics
from crossblock.core.arrays import Array, invert_nonzero

type Scale = Literal["error", "accuracy", "q2", "correlation", "log", "linear"]


@dataclass(frozen=True)
class Score:
    """An estimate, and what determines its variance.

    Attributes
    ----------
    terms : (n,) each row's first-order contribution to the sampling error of `estimate`.
    scale : selects the form of the interval.
    min_variance : the variance under normality. That of `terms` is often too low in small samples.
    max_size : for a rate, the upper bound on its number of independent trials.
    """

    estimate: float
    terms: Array
    scale: Scale
    min_variance: float = 0.0
    max_size: float = math.inf


@dataclass(frozen=True)
class Predictions(ABC):
    """`units` numbers the rows' groups consecutively from 0, and is None for independent rows."""

    names: ClassVar[tuple[str, ...]]
    target_names: ClassVar[tuple[str, ...]] = ()

    units: Array | None = field(kw_only=True)

    @abstractmethod
    def compute_score(self, name: str, target: int | None = None) -> Score:
        """Compute one of `names`, or one of `target_names` for the target of index `target`."""


@dataclass(frozen=True)
class ClassPredictions(Predictions):
    """Class indices (n,), and the (k, n) values that each class's AUC ranks."""

    names = ("balanced_error", "error", "auc")
    target_names = ("error", "sensitivity", "specificity")

    observed: Array
    predicted: Array
    decision_scores: Array

    def compute_score(self, name: str, target: int | None = None) -> Score:
        is_misclassified = self.predicted != self.observed
        if name == "auc":
            return self._compute_auc()
        if name == "balanced_error":
            return self._average_rates(is_misclassified, self.observed, "error")
        if target is None:
            return self._average_rates(is_misclassified, np.zeros_like(self.observed), "error")
        is_member = (self.observed == target).astype(np.uint8)
        if name == "error":
            return self._average_rates(is_misclassified, is_member, "error", 1)
        is_correct = (self.predicted == target) == is_member
        return self._average_rates(is_correct, is_member, "accuracy", int(name == "sensitivity"))

    def _average_rates(
        self, is_event: Array, strata: Array, scale: Scale, stratum: int | None = None
    ) -> Score:
        """Average the rates of `is_event` in the non-empty `strata`, or take that in `stratum`."""
        sizes = np.bincount(strata, minlength=2)
        is_used = (sizes > 0) & (stratum is None or np.arange(len(sizes)) == stratum)
        if not is_used.any():
            return Score(math.nan, np.zeros(len(strata)), scale)
        weights, inverse_sizes = is_used / is_used.sum(), invert_nonzero(sizes.astype(float))
        rates = np.bincount(strata, is_event, 2) / np.maximum(sizes, 1)
        terms = (is_event - rates[strata]) * (weights * inverse_sizes)[strata]
        if self.units is not None:
            pairs = np.flatnonzero(np.bincount(self.units * len(sizes) + strata))
            sizes = np.bincount(pairs % len(sizes), minlength=2)
        max_size = 1 / np.sum(weights[is_used] ** 2 / sizes[is_used])
        return Score(rates[is_used].mean(), terms, scale, max_size=max_size)

    def _compute_auc(self) -> Score:
        classes = np.flatnonzero(np.bincount(self.observed))
        if len(classes) < 2:
            return Score(math.nan, np.zeros(len(self.observed)), "accuracy")
        classes = classes[:1] if len(self.decision_scores) == 2 else classes  # the AUCs are equal
        estimate, terms = 0.0, np.zeros(len(self.observed))
        for c in classes:
            auc, class_terms = _compute_placements(self.decision_scores[c], self.observed == c)
            estimate, terms = estimate + auc, terms + class_terms
        max_size = self.compute_score("balanced_error").max_size
        return Score(estimate / len(classes), terms / len(classes), "accuracy", max_size=max_size)


def tabulate_confusion(observed: Array, predicted: Array, classes: pd.Index) -> pd.DataFrame:
    """Count the rows by their `observed` and `predicted` class indices."""
    k = len(classes)
    counts = np.bincount(observed.astype(int) * k + predicted, minlength=k * k).reshape(k, k)
    return pd.DataFrame(counts, classes.rename("observed"), classes.rename("predicted"))


def _compute_placements(values: Array, is_member: Array) -> tuple[float, Array]:
    """Return the AUC and its terms (DeLong, DeLong and Clarke-Pearson 1988). A tie counts half."""
    ranks = np.unique_inverse(values).inverse_indices
    members, others = (np.bincount(ranks, mask) for mask in (is_member, ~is_member))
    member_count, other_count = members.sum(), others.sum()
    others_below = (others.cumsum() - others / 2) / other_count
    members_above = 1 - (members.cumsum() - members / 2) / member_count
    auc = members @ others_below / member_count
    terms = (others_below - auc) / member_count, (members_above - auc) / other_count
    return auc, np.where(is_member, terms[0][ranks], terms[1][ranks])


@dataclass(frozen=True)
class ResponsePredictions(Predictions):
    """Responses (k, n).

    `baseline` (k, n) is the covariate-only prediction. Q2 and RPD are then relative to it.
    """

    names = ("q2", "rmse")
    target_names = names

    observed: Array
    predicted: Array
    baseline: Array | None = None

    def compute_score(self, name: str, target: int | None = None) -> Score:
        """Without a `target`, this is the mean over the responses."""
        if target is not None:
            observed = self.observed[target]
            deviations = (
                _center_values(observed)
                if self.baseline is None or np.ptp(observed) == 0
                else observed - self.baseline[target]
            )
            with np.errstate(divide="ignore", invalid="ignore"):  # constant values give NaN
                return _score_response(name, observed, self.predicted[target], deviations)
        scores = [self.compute_score(name, j) for j in range(len(self.observed))]
        # A constant response has no Q2.
        scores = [score for score in scores if not math.isnan(score.estimate)] or scores
        return Score(
            fmean(score.estimate for score in scores),
            np.mean([score.terms for score in scores], axis=0),
            scores[0].scale,
            fmean(score.min_variance for score in scores) / len(scores),
        )


def _score_response(name: str, observed: Array, predicted: Array, deviations: Array) -> Score:
    n, errors = len(observed), predicted - observed
    if name == "bias":
        # The bias of the training rows is only rounding error.
        bias = errors.mean() if abs(errors.mean()) > 1e-13 * np.abs(observed).max() else 0.0
        return Score(bias, _center_values(errors) / n, "linear")
    if name == "slope":
        return _compute_slope(_center_values(observed), _center_values(predicted))
    if name in ("sep", "rpd"):
        errors, deviations = _center_values(errors), _center_values(deviations)
    # Each remaining score is a power of `mse`, or of its ratio to `total`. The terms and the
    # normal-theory variance below are those of the logarithm of that quantity.
    mse, total = np.mean(errors**2), np.mean(deviations**2) or math.nan
    terms = (errors**2 / (mse or 1) - 1) / n
    variance = 2 * (1 - (errors.mean() ** 2 / (mse or 1)) ** 2) / n
    if name in ("rmse", "sep"):
        root = np.sqrt(mse if name == "rmse" else mse * n / (n - 1))
        return Score(root, terms * root / 2, "log", variance * root**2 / 4)
    terms -= (deviations**2 / total - 1) / n
    variance += (2 - 4 * np.mean(errors * deviations) ** 2 / ((mse or 1) * total)) / n
    ratio = mse / total
    if name == "q2":
        return Score(1 - ratio, -terms * ratio, "q2", variance * ratio**2)
    rpd = 1 / np.sqrt(ratio or math.nan)
    return Score(rpd, -terms * rpd / 2, "log", variance * rpd**2 / 4)


def _compute_slope(y: Array, x: Array) -> Score:
    """Regress the centred `y` on the centred `x`. The terms are leave-one-out changes (HC3)."""
    n, squares = len(x), x @ x or math.nan
    slope = x @ y / squares
    residuals, leverages = y - slope * x, 1 / n + x**2 / squares
    terms = x * residuals / (squares * (1 - leverages)) if n > 2 else np.full(n, math.nan)
    return Score(slope, terms, "linear", residuals @ residuals / ((n - 2) * squares))


def _center_values(values: Array) -> Array:
    shifted = values - values[0]  # so that a constant gives exact zeros
    return shifted - shifted.mean()


@dataclass(frozen=True)
class LatentPredictions(Predictions):
    """The first latent variables (n,) of X and of Y."""

    names: ClassVar[tuple[str, ...]] = ("correlation",)

    x: Array
    y: Array

    def compute_score(self, name: str, target: int | None = None) -> Score:
        r, n = float(metrics.compute_correlation(self.x, self.y)), len(self.x)
        x, y = ((v - v.mean()) / (v.std() or 1) for v in (self.x, self.y))
        terms = (x * y - r * (x**2 + y**2) / 2) / n
        return Score(r, terms, "correlation", (1 - r**2) ** 2 / max(n - 3, 1))


@dataclass(frozen=True)
class ProfilePredictions(LatentPredictions):
    """With each row's squared error (n,) in Y: the `baseline` without X, and `errors` with it."""

    names = ("q2", "correlation")

    baseline: Array
    errors: Array

    def compute_score(self, name: str, target: int | None = None) -> Score:
        if name == "correlation":
            return super().compute_score(name)
        total = self.baseline.sum() or math.nan
        ratio = self.errors.sum() / total
        return Score(1 - ratio, (ratio * self.baseline - self.errors) / total, "q2")


def renumber_units(labels: Array) -> Array | None:
    """Number the integer `labels` consecutively from 0. Return None if all are distinct."""
    counts = np.bincount(labels)
    return None if counts.max() == 1 else (np.cumsum(counts > 0) - 1)[labels]
