"""The results of cross-validating the models of two tables."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from crossblock.core import metrics
from crossblock.core.deflation.problem import HeldOutProfiles
from crossblock.core.resampling import Fold
from crossblock.core.svd.problem import HeldOutLatentVariables
from crossblock.errors import InputError, Parameter
from crossblock.models import options
from crossblock.models.base import create_component_index
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.validation.intervals import Evaluation
from crossblock.validation.results.base import CrossValidation
from crossblock.validation.scores import LatentPredictions, ProfilePredictions


class Correlated(CrossValidation):
    """The cross-validation of PLSC or PLSCA."""

    def __init__(
        self, labelled: LabelledProblem, folds: Sequence[Fold], held_out: HeldOutLatentVariables
    ) -> None:
        super().__init__(labelled, folds)
        self._latent = self._fold_index.pool_folds(held_out.values)  # (2, H, N)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """For each component, the `correlation` of the held-out latent variables of X and Y."""
        correlation = self._score_repeats(metrics.compute_correlation, *self._latent)
        index = create_component_index(self._latent.shape[1])
        return self._tabulate_repeats(index, correlation=correlation)

    @property
    def best(self) -> pd.Series:
        """The `component` with the highest correlation, and its scores."""
        return self._get_score_row(self.scores["correlation"].argmax())

    def predictions(self, n_components: int = 1) -> pd.DataFrame:
        """One component's held-out latent variables: samples by repeats and `table`."""
        if options.validate_integer(n_components, "n_components") > self._latent.shape[1]:
            raise InputError(
                Parameter("n_components"),
                f" is {n_components}, but this run scored {self._latent.shape[1]}.",
            )
        return self._tabulate_samples(
            self._latent[:, n_components - 1], pd.Index(["X", "Y"], name="table")
        )

    @cached_property
    def _evaluation(self) -> Evaluation:
        return self._evaluate_repeats(LatentPredictions, *self._latent[:, 0])

    def _summarize_evidence(self) -> tuple[str, bool, list[str]]:
        first = self._evaluation.compute_interval("correlation")
        text = first.format_estimate(prefix="95% CI ")
        return f"held-out correlation of the first latent variables {text}", first.estimate > 0, []

    def _format_summary(self) -> tuple[list[str], pd.DataFrame | None]:
        return ["Held-out correlation of the latent variables:"], self.scores


class ProfilesRegressed(Correlated):
    """The cross-validation of PLSCA regression."""

    def __init__(
        self, labelled: LabelledProblem, folds: Sequence[Fold], held_out: HeldOutProfiles
    ) -> None:
        super().__init__(labelled, folds, held_out)
        self._errors = self._fold_index.pool_folds(held_out.errors)  # (H + 1, N)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Also `q2`: the share of Y's held-out inertia that the components up to each predict."""
        correlations = super().scores
        sums = self._score_repeats(partial(np.sum, axis=-1), self._errors)
        q2 = metrics.compute_q2(sums[:, 1:], sums[:, :1])
        return correlations.join(self._tabulate_repeats(correlations.index, q2=q2))

    @property
    def best(self) -> pd.Series:
        """The last `component` of the model with the highest Q2, and its scores."""
        return self._get_score_row(self.scores["q2"].argmax())

    @cached_property
    def _evaluation(self) -> Evaluation:
        errors = self._errors[0], self._errors[-1]
        return self._evaluate_repeats(ProfilePredictions, *self._latent[:, 0], *errors)

    def _summarize_evidence(self) -> tuple[str, bool, list[str]]:
        q2 = self._evaluation.compute_interval("q2")
        text = f"held-out {self._q2_name} {q2.format_against_chance('0')}"
        if q2.estimate > 0:
            return text, True, []
        return text, False, ["Do not rely on the predictions: they are no better than guessing."]

    def _format_summary(self) -> tuple[list[str], pd.DataFrame | None]:
        return ["Held-out correlation of the latent variables, and cumulative Q2:"], self.scores
