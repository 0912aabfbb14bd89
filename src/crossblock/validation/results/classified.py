"""The result of cross-validating a classifier."""

from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from crossblock.core import metrics
from crossblock.core.arrays import Array, invert_nonzero, run_sequentially
from crossblock.core.pls.rules import CLASSIC_RULES, AffineMap, compute_class_indices
from crossblock.core.pls.tuning import compute_size_losses
from crossblock.errors import format_target_label
from crossblock.models import options
from crossblock.parallel.threads import run_on_threads
from crossblock.validation.intervals import Evaluation
from crossblock.validation.results.predictive import (
    PredictiveCrossValidation,
    compute_mean_square,
    format_target_scores,
)
from crossblock.validation.scores import ClassPredictions, tabulate_confusion


class Classified(PredictiveCrossValidation):
    """The cross-validation of a classifier.

    Its methods take `n_components` and `distance`, which default to the model's own.
    """

    @cached_property
    def scores(self) -> pd.DataFrame:
        """`balanced_error`, `error`, `auc` and `q2` by `distance` and `n_components`.

        Q2 comes from the predicted indicators, and the AUC from `decision_scores`.
        """
        rules, size_count = self._rules, len(self._sizes)
        mse, baseline = self._score_residuals(compute_mean_square), self._compute_baseline_errors()
        q2 = np.tile(metrics.compute_q2(mse.sum(axis=-1), baseline.sum(axis=-1)), len(rules))
        is_misclassified, auc = self._score_rules()
        rates = self._score_repeats(_compute_error_rates, is_misclassified, self._observed)
        codes = np.divmod(np.arange(len(rules) * size_count), size_count)
        index = pd.MultiIndex(
            [rules, self._sizes], codes, names=["distance", "n_components"], verify_integrity=False
        )
        return self._tabulate_repeats(
            index, balanced_error=rates[..., 0], error=rates[..., 1], auc=auc, q2=q2
        )

    @property
    def model_scores(self) -> pd.Series:
        """The scores of the model as it was specified."""
        return self._get_score_row((self._rules.index(self._model_rule) + 1) * len(self._sizes) - 1)

    @cached_property
    def best(self) -> pd.Series:
        """The simplest model within a standard error of the lowest balanced error, and its scores.

        Selection on these scores biases them. Validate ``"auto"`` to avoid that.
        """
        held_out, selector = self._held_out, self._selector
        errors = [
            compute_size_losses(held_out, rule, selector.compute_class_errors)
            for rule in held_out.rules.values()
        ]
        losses = np.stack(errors, axis=1).reshape(-1, len(self._fold_index.samples))
        size, rule = divmod(selector.select_simplest(losses, tolerance=1), len(errors))
        return self._get_score_row(rule * len(self._sizes) + size)

    @property
    def chance(self) -> float:
        """The balanced error of random prediction."""
        return 1 - 1 / self._target.Y.count

    @property
    def observed(self) -> pd.Series:
        """Each sample's class."""
        return pd.Series(self._target.labels[self._codes], self.samples, name=self._target.name)

    def predictions(
        self, n_components: int | None = None, distance: str | None = None
    ) -> pd.DataFrame:
        """Samples by repeats: the class given by the model that left the sample out."""
        predicted = compute_class_indices(self._apply_rule(n_components, distance))[0]
        return self._tabulate_samples(self._target.labels[predicted])

    def indicators(self, n_components: int | None = None) -> pd.DataFrame:
        """Samples by repeats and `class`: the predicted indicators."""
        size = self._get_size_slice(n_components)
        (pooled,) = self._compute_values(self._held_out.predictor, size)
        return self._tabulate_samples(pooled, self._targets)

    def decision_scores(
        self, n_components: int | None = None, distance: str | None = None
    ) -> pd.DataFrame:
        """Samples by repeats and `class`: the held-out values that each class's AUC ranks.

        With three or more classes, that is the rule's score for the class minus the highest score
        of another. With two, every rule ranks like the predicted indicator, which is used.
        """
        values, size = self._apply_rule(n_components, distance), self._get_size_slice(n_components)
        (scores,) = self._compute_decision_scores(values, size)
        return self._tabulate_samples(scores, self._targets)

    def confusion(
        self, n_components: int | None = None, distance: str | None = None
    ) -> pd.DataFrame:
        """Observed by predicted classes: numbers of samples, averaged over the repeats."""
        predicted = compute_class_indices(self._apply_rule(n_components, distance))[0]
        repeat_count = len(predicted) / np.count_nonzero(np.bincount(self._fold_index.samples))
        return tabulate_confusion(self._pooled_codes, predicted, self._targets) / repeat_count

    def class_errors(
        self, n_components: int | None = None, distance: str | None = None
    ) -> pd.Series:
        """The share of each class that was misclassified."""
        counts = self.confusion(n_components, distance)
        return (1 - np.diag(counts) / counts.sum(axis=1)).rename("error").rename_axis("class")

    @property
    def _targets(self) -> pd.Index:
        return pd.Index(self._target.labels, name="class")

    @property
    def _codes(self) -> Array:
        assert self._target.Y.strata is not None
        return self._target.Y.strata

    @cached_property
    def _pooled_codes(self) -> Array:
        return self._codes[self._fold_index.samples]

    @property
    def _model_rule(self) -> str:
        return "auto" if len(self._hyperparameters.rules) > 1 else self._hyperparameters.rules[0]

    @property
    def _rules(self) -> list[str]:
        return [self._model_rule] if self.nested else list(self._held_out.rules)

    @cached_property
    def _evaluation(self) -> Evaluation:
        values = self._apply_rule(None, None)
        (scores,) = self._compute_decision_scores(values, self._get_size_slice(None))
        predicted = compute_class_indices(values)[0]
        return self._evaluate_repeats(ClassPredictions, self._pooled_codes, predicted, scores)

    def _score_rules(self) -> tuple[Array, Array]:
        """Return the (models, N) mask of errors and the (repeats, models) AUC, as in `scores`."""
        rules = list(self._held_out.rules.values())

        def score_models(job: tuple[AffineMap, slice]) -> tuple[Array, Array | None]:
            (rule, sizes), values = job, self._compute_values(*job)
            is_misclassified = compute_class_indices(values) != self._pooled_codes
            if self._target.Y.count == 2 and rule is not rules[0]:
                return is_misclassified, None  # all rules have the same AUC
            ranked = self._compute_decision_scores(values, sizes)
            auc = self._score_repeats(metrics.compute_auc, ranked, self._observed[None])
            return is_misclassified, auc

        # Threads are only worth starting for more rows than one batch holds.
        executor = run_on_threads if len(self._size_batches) > 1 else run_sequentially
        parts = list(executor(score_models, list(product(rules, self._size_batches))))
        is_misclassified = np.concatenate([mask for mask, _ in parts])
        auc = np.hstack([values for _, values in parts if values is not None])
        return is_misclassified, np.tile(auc, len(is_misclassified) // auc.shape[1])

    def _apply_rule(self, n_components: int | None, distance: str | None) -> Array:
        """Return the (1, k, N) values of one model's rule."""
        name = options.validate_choice(distance or self._model_rule, "distance", self._rules)
        rule = list(self._held_out.rules.values())[self._rules.index(name)]
        return self._compute_values(rule, self._get_size_slice(n_components))

    def _compute_decision_scores(self, values: Array, sizes: slice) -> Array:
        """Return the (sizes, k, N) `decision_scores` for a rule's `values`."""
        if self._target.Y.count == 2:
            return self._compute_values(self._held_out.predictor, sizes)
        return metrics.compute_margins(values)

    def _summarize_evidence(self) -> tuple[str, bool, list[str]]:
        error, errors = self._evaluation.compute_interval("balanced_error"), self.class_errors()
        score_text = f"held-out balanced error {error.format_against_chance(f'{self.chance:.2f}')}"
        by_class = format_target_scores(self._compute_target_intervals("error"))
        lines = [f"Held-out error by class{by_class}"]
        is_classic = self._model_rule in CLASSIC_RULES
        if is_classic and errors.max() > 0.9 and self.model_scores["auc"] > 0.7:
            lines.append(
                "The scores rank the classes well, but this rule hardly ever picks "
                f"'{format_target_label(errors.idxmax())}'. The shrunk or the calibrated rule may "
                "do much better."
            )
        return score_text, error.estimate < self.chance - 1e-9, lines

    def _format_summary(self) -> tuple[list[str], pd.DataFrame | None]:
        model_scores, (score_text, _, lines) = self.model_scores, self._summarize_evidence()
        model = f"Components: {model_scores['n_components']}; rule: {model_scores['distance']}"
        auc = self._evaluation.compute_interval("auc").format_estimate()
        lines = [f"{model}; {score_text}, AUC {auc}.", *lines]
        if self.nested:
            return [*lines, "Each fold chose its own model, from its training rows alone."], None
        table = self.scores["balanced_error"].unstack("distance", sort=False)
        return [*lines, "Held-out balanced error of every model:"], table


def _compute_error_rates(is_misclassified: Array, is_member: Array) -> Array:
    """Return the (R, m, 2) balanced and overall error, for (R, m, n) and (R, k, n) masks."""
    errors, sizes = metrics.count_class_errors(is_misclassified, is_member)
    balanced = np.vecdot(errors, invert_nonzero(sizes)) / np.count_nonzero(sizes, axis=-1)
    return np.stack([balanced, errors.sum(axis=-1) / sizes.sum(axis=-1)], axis=-1)
