"""The result of cross-validating a regression."""

from functools import cached_property, partial

import numpy as np
import pandas as pd

from crossblock.core import metrics
from crossblock.core.pls.tuning import compute_size_losses
from crossblock.validation.intervals import Evaluation
from crossblock.validation.results.predictive import (
    PredictiveCrossValidation,
    compute_mean_square,
    format_target_scores,
)
from crossblock.validation.scores import ResponsePredictions


class Regressed(PredictiveCrossValidation):
    """The cross-validation of a regression."""

    @cached_property
    def scores(self) -> pd.DataFrame:
        """`rmse`, `q2` and `bias` (predicted less observed) by `n_components` and `response`."""
        mse = self._score_residuals(compute_mean_square)
        bias = self._score_residuals(partial(np.mean, axis=-1))
        q2 = metrics.compute_q2(mse, self._compute_baseline_errors())
        # The sums of squares of a constant response are rounding errors.
        q2[..., np.ptp(self._target_values, axis=1) == 0] = np.nan
        index = pd.Index(self._sizes, name="n_components")
        if self._responses is not None:
            index = pd.MultiIndex.from_product([index, self._responses])
        return self._tabulate_repeats(index, rmse=np.sqrt(mse), q2=q2, bias=bias)

    @property
    def model_scores(self) -> pd.Series:
        """The scores of the model as it was specified, averaged over the responses."""
        return self._average_responses(len(self._sizes) - 1)

    @cached_property
    def best(self) -> pd.Series:
        """The smallest model within a standard error of the lowest error, and its scores."""
        losses = compute_size_losses(
            self._held_out, self._held_out.predictor, self._selector.compute_squared_errors
        )
        return self._average_responses(self._selector.select_simplest(losses, tolerance=1))

    @property
    def observed(self) -> pd.DataFrame:
        """Samples by responses."""
        return pd.DataFrame(self._target_values.T, self.samples, self._target.labels)

    def predictions(self, n_components: int | None = None) -> pd.DataFrame:
        """Samples by repeats, and by `response` where there are several."""
        (pooled,) = self._predict_targets(self._get_size_slice(n_components))
        return self._tabulate_samples(
            pooled[0] if self._responses is None else pooled, self._responses
        )

    @property
    def _responses(self) -> pd.Index | None:
        return self._targets.rename("response") if self._target.Y.count > 1 else None

    def _average_responses(self, size: int) -> pd.Series:
        k = self._target.Y.count
        label, means = self._sizes[size], self.scores.iloc[size * k : (size + 1) * k].mean()
        return pd.Series({"n_components": label, **means}, dtype=object, name=label)

    @cached_property
    def _evaluation(self) -> Evaluation:
        (predicted,) = self._predict_targets(self._get_size_slice(None))
        baselines = [] if self._baseline is None else [self._baseline]
        return self._evaluate_repeats(ResponsePredictions, self._observed, predicted, *baselines)

    def _summarize_evidence(self) -> tuple[str, bool, list[str]]:
        q2 = self._evaluation.compute_interval("q2")
        score_text = f"{self._q2_name} {q2.format_against_chance('0')}"
        if self._responses is None:
            rmse = self._evaluation.compute_interval("rmse").format_estimate(".3g")
            return f"held-out {score_text}, RMSE {rmse}", q2.estimate > 0, []
        by_response = self._compute_target_intervals("q2")
        line = f"Held-out {self._q2_name} by response{format_target_scores(by_response)}"
        beats_baseline = any(interval.estimate > 0 for interval in by_response.values())
        return f"held-out mean {score_text}", beats_baseline, [line]

    def _format_summary(self) -> tuple[list[str], pd.DataFrame | None]:
        score_text, _, lines = self._summarize_evidence()
        lines = [f"Components: {self._sizes[-1]}; {score_text}.", *lines]
        return lines, self.scores[["rmse", "q2", "bias"]]
