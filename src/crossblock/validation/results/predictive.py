"""What the cross-validations of classifiers and regressions share."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crossblock.core.arrays import CACHE_SIZE, Array, split_batches
from crossblock.core.pls.held_out import HeldOutPredictions
from crossblock.core.pls.plan import Hyperparameters
from crossblock.core.pls.problem import PLSProblem
from crossblock.core.pls.rules import AffineMap
from crossblock.core.pls.tuning import ModelSelector
from crossblock.core.resampling import Fold
from crossblock.data.table import get_labels
from crossblock.errors import InputError, Parameter, emit_warning, format_target_label
from crossblock.models import options
from crossblock.models.base import tabulate_components
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.predictive import PredictiveModel
from crossblock.models.training import TargetEncoding
from crossblock.validation.intervals import CONFIDENCE_LEVEL, Interval
from crossblock.validation.results.base import CrossValidation

MAX_LISTED_LABELS = 12  # classes or responses in one sentence


class PredictiveCrossValidation(CrossValidation):
    """The cross-validation of a predictive model.

    Attributes
    ----------
    nested : bool
        Whether the model has an ``"auto"`` that each fold tuned separately. Then there is one
        score, that of the whole procedure.
    """

    def __init__(
        self,
        labelled: LabelledProblem[PLSProblem, TargetEncoding],
        folds: Sequence[Fold],
        held_out: HeldOutPredictions,
    ) -> None:
        super().__init__(labelled, folds)
        problem, requested = labelled.problem, labelled.problem.requested
        self._held_out, self._hyperparameters = held_out, requested
        self.nested = requested.requires_model_tuning
        self._target = labelled.encoding.target
        self._variables = get_labels(labelled.variables, problem.column_count)
        self._sizes: Sequence[Any] = range(1, held_out.predictor.offsets.shape[1] + 1)
        if self.nested:
            self._sizes = ["auto" if requested.min_components else requested.n_components]
        elif (fitted_count := held_out.component_counts.min()) < requested.n_components:
            emit_warning(
                f"Some folds could fit only {fitted_count} of the {requested.n_components} "
                "components: that is their rank, or Y is explained as fully as X can. Larger "
                "models repeat that one."
            )
        if not held_out.converged:
            emit_warning(
                "In some folds the sparse weights did not converge; those of the last iteration "
                "count."
            )

    def confidence_interval_by_target(self, level: float = CONFIDENCE_LEVEL) -> pd.DataFrame:
        """As `confidence_interval`, with rows by `target` and `score`.

        A class has `error`, `sensitivity` and `specificity`; a response has `q2` and `rmse`.
        """
        return self._evaluation.tabulate_targets(level)

    @property
    def _targets(self) -> pd.Index:
        return pd.Index(self._target.labels)

    @property
    def _target_values(self) -> Array:
        return self._target.Y.table[0]

    def _compute_target_intervals(self, name: str) -> dict[Hashable, Interval]:
        targets = enumerate(self._targets)
        return {label: self._evaluation.compute_interval(name, j) for j, label in targets}

    @property
    def choices(self) -> pd.DataFrame:
        """What each fold of a nested run chose."""
        rows = [_tabulate_choices(hyperparameters) for hyperparameters in self._held_out.choices]
        return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="fold"))

    @property
    def selection_frequency(self) -> pd.Series:
        """For a sparse model, the share of the folds that gave each variable a weight."""
        if self._held_out.selection_counts is None:
            raise AttributeError(
                "Only a sparse model, outside a Pipeline, has a selection_frequency."
            )
        shares = self._held_out.selection_counts / len(self._held_out.scores)
        return pd.Series(shares, self._variables, name="selection_frequency")

    def x_scores(self, model: PredictiveModel) -> pd.DataFrame:
        """The first repeat's held-out scores, with the signs of a `model` fitted to all rows.

        For OPLS the predictive component comes first, and then the orthogonal ones.
        """
        held_out, reference = self._held_out, model._fitted.components.regression.B[0]
        H = len(reference)
        if held_out.component_counts.max() < H or self.nested:
            raise InputError(
                f"This needs a cross-validation of a model with {H} or more components, "
                "and no 'auto'."
            )
        slopes = held_out.predictor.slopes[:, -1].mT[:, :H]
        signs, index = np.copysign(1, np.vecdot(slopes, reference)), self._fold_index
        scores = index.pool_folds(held_out.scores[:, :H] * signs[..., None])
        rows, first = np.unique(index.samples, return_index=True)
        return tabulate_components(model._rotate_scores(scores[:, first]), self.samples[rows])

    def _get_size_slice(self, n_components: int | str | None) -> slice:
        count = len(self._sizes)
        if n_components is None or (self.nested and n_components == self._sizes[0]):
            return slice(count - 1, count)
        max_count = 0 if self.nested else self._hyperparameters.n_components
        n_components = options.validate_integer(n_components, "n_components")
        if n_components > max_count:
            available = (
                f"1 to {count} components" if max_count else "only the model that each fold chose"
            )
            raise InputError(
                Parameter("n_components"), f" is {n_components!r}, but this run scored {available}."
            )
        return slice(min(n_components, count) - 1, min(n_components, count))

    def _compute_values(self, function: AffineMap, sizes: slice) -> Array:
        """Return the (sizes, k, N) values of the predictor or of a rule."""
        return self._fold_index.pool_folds(self._held_out.compute_values(function, sizes))

    def _predict_targets(self, sizes: slice) -> Array:
        """Return the (sizes, k, N) predicted responses or indicators, with the covariates' part."""
        return self._fold_index.pool_folds(self._held_out.predict_targets(sizes))

    def _compute_residuals(self, sizes: slice) -> Array:
        """Return the (sizes, k, N) held-out predictions minus the observed values."""
        residuals = self._predict_targets(sizes)
        residuals -= self._observed
        return residuals

    @cached_property
    def _observed(self) -> Array:
        """The (k, N) responses or indicators."""
        return self._target_values.take(self._fold_index.samples, axis=1)

    @cached_property
    def _baseline(self) -> Array | None:
        """The (k, N) predictions from the covariates alone; None without covariates."""
        held_out = self._held_out
        if held_out.covariate_parts is None:
            return None
        means = held_out.predictor.offsets[:, 0, :, None]
        return self._fold_index.pool_folds(held_out.covariate_parts + means)

    def _score_residuals(self, score: Callable[[Array], ArrayLike]) -> Array:
        """Return the (repeats, sizes, k) values of `score`, which reduces the axis of rows."""
        batches = map(self._compute_residuals, self._size_batches)
        return np.hstack([self._score_repeats(score, residuals) for residuals in batches])

    def _compute_baseline_errors(self) -> Array:
        """Return the (repeats, 1, k) mean squares that Q2 is relative to."""
        if self._baseline is None:
            return self._score_repeats(partial(np.var, axis=-1), self._observed[None])
        return self._score_repeats(compute_mean_square, (self._baseline - self._observed)[None])

    @property
    def _size_batches(self) -> list[slice]:
        return split_batches(len(self._sizes), self._observed.size, CACHE_SIZE)

    @property
    def _selector(self) -> ModelSelector:
        return ModelSelector(self._target.Y, self._fold_index, self._groups)


def compute_mean_square(values: Array) -> Array:
    return np.vecdot(values, values) / values.shape[-1]


def format_target_scores(intervals: Mapping[Hashable, Interval]) -> str:
    """Return the end of a sentence that lists each target's score, or only the highest ones."""
    labels, qualifier = list(intervals), ""
    if len(labels) > MAX_LISTED_LABELS:
        labels = sorted(labels, key=lambda label: -intervals[label].estimate)[:MAX_LISTED_LABELS]
        qualifier = f", the {MAX_LISTED_LABELS} highest"
    items = (f"'{format_target_label(c)}' {intervals[c].format_estimate()}" for c in labels)
    return f"{qualifier}: {', '.join(items)}."


def _tabulate_choices(hyperparameters: Hyperparameters) -> dict[str, Any]:
    selected: dict[str, Any] = {"n_components": hyperparameters.n_components}
    if hyperparameters.rules:
        selected["distance"] = hyperparameters.rules[0]
    if hyperparameters.sparsity:
        selected["keep"] = list(hyperparameters.sparsity.keep[: hyperparameters.n_components])
    if hyperparameters.imputations:
        selected["impute"] = hyperparameters.imputations[0]
    return selected
