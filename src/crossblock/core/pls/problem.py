"""A predictive model that is bound to data."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import ClassVar

import numpy as np

from crossblock.core import precision
from crossblock.core.arrays import (
    Array,
    Executor,
    concatenate_padded,
    label_distinct_rows,
    run_sequentially,
    split_batches,
    split_jobs,
)
from crossblock.core.backend import Backend, to_host
from crossblock.core.bootstrap_moments import Estimates
from crossblock.core.permutation_schemes import PermutationScheme, create_scheme
from crossblock.core.pls.components import Components, summarize_components
from crossblock.core.pls.held_out import HeldOutPredictions, predict_folds
from crossblock.core.pls.plan import ExecutionPlan, Hyperparameters, PLSData
from crossblock.core.pls.residuals import TargetResiduals
from crossblock.core.pls.rules import CLASSIC_RULES
from crossblock.core.pls.statistic import HeldOutScore, choose_ranking_rule, score_predictions
from crossblock.core.pls.strategies import DirectStrategy
from crossblock.core.pls.tuning import tune_hyperparameters
from crossblock.core.preprocessing.covariates import Covariates
from crossblock.core.problem import PermutationSettings, Refit, Statistic
from crossblock.core.resampling import Fold, PaddedFoldIndex, ResamplingUnits
from crossblock.core.screening import find_gross_outliers
from crossblock.core.sources import Source

# The inner folds of up to this many outer folds form one job.
OUTER_FOLDS_PER_JOB = 4
# The same for the models that tuning has chosen.
TUNED_FOLDS_PER_JOB = 25


@dataclass(frozen=True)
class PLSProblem:
    """A `FitProblem`. `summarize` extracts what the bootstrap follows from a batch of fits."""

    uses_held_out_statistic: ClassVar[bool] = True

    data: PLSData
    requested: Hyperparameters
    summarize: Callable[[Components], Estimates] = summarize_components

    @property
    def hyperparameters(self) -> Hyperparameters:
        """The requested ones, without the components that the shape of X rules out."""
        max_components = min(self.data.n - 1, self.column_count)
        is_feasible = self.requested.n_components <= max_components
        return (
            self.requested if is_feasible else replace(self.requested, n_components=max_components)
        )

    @property
    def units(self) -> ResamplingUnits:
        return self.data.units

    @property
    def strata(self) -> Array | None:
        return self.data.response.strata

    @property
    def backend(self) -> Backend:
        return self.data.backend

    @property
    def column_count(self) -> int:
        return self.data.preprocessor.raw.shape[1]

    @property
    def component_count(self) -> int:
        return self.hyperparameters.n_components

    @property
    def sources(self) -> Sequence[Source]:
        return [self.data.preprocessor.raw.source]

    def replace_units(self, units: ResamplingUnits) -> PLSProblem:
        return replace(self, data=replace(self.data, units=units))

    @property
    def covariates(self) -> Covariates | None:
        return self.data.covariates

    def replace_covariates(self, covariates: Covariates) -> PLSProblem:
        covariates = replace(covariates, subjects=self.data.preprocessor.raw.metadata.subjects)
        return replace(self, data=replace(self.data, covariates=covariates))

    def find_determined_targets(self) -> Array:
        assert self.covariates is not None
        W, basis = np.ones((1, self.data.n)), self.covariates.full_basis
        return self.data.response.fit_scaling(W, False, basis).scale[0, 0] == 0

    def predict_held_out(
        self, folds: Sequence[Fold], executor: Executor = run_sequentially
    ) -> HeldOutPredictions:
        """Every size and the classic rules; if the model is tuned, only each fold's own model."""
        data, hyperparameters = self.data, self.hyperparameters
        rules = (
            tuple(dict.fromkeys(CLASSIC_RULES + hyperparameters.rules))
            if hyperparameters.rules
            else ()
        )
        if not hyperparameters.requires_tuning:
            return predict_folds(data, hyperparameters, folds, rules, executor)
        job_size = 1 if hyperparameters.requires_keep_tuning else OUTER_FOLDS_PER_JOB

        def tune_batch(batch: slice) -> list[Hyperparameters]:
            training_sets = [fold.find_training_rows(data.n) for fold in folds[batch]]
            return tune_hyperparameters(data, hyperparameters, training_sets)

        parts = executor(tune_batch, split_jobs(len(folds), 1, job_size))
        rules_or_own = None if hyperparameters.requires_model_tuning else rules
        return self._predict_tuned(folds, list(chain(*parts)), rules_or_own, executor)

    def split_draws(self, count: int) -> list[slice]:
        return self._plan_draws(count).split_resamples(count)

    def compute_estimates(self, W: Array) -> Estimates:
        plan = self._plan_draws(len(W))
        state = plan.fit_batch(plan.create_strategy(W), has_all_loadings=True)
        return self.summarize(Components.from_unsigned_state(state))

    def create_scheme(
        self, strata: Array | None, permute: str, rows: Array | None
    ) -> PermutationScheme:
        if permute == "auto" and self.data.preprocessor.raw.metadata.subjects is not None:
            permute = "within"  # the model has removed all differences between subjects
        labels = (
            label_distinct_rows(self.data.response.table[0].T)
            if self.strata is None
            else self.strata
        )
        if self.covariates is not None:
            labels, strata = (
                self.covariates.label_rows(labels),
                self.covariates.cross_strata(strata),
            )
        return create_scheme(labels, self.units, strata, permute, rows)

    def create_statistic(self, settings: PermutationSettings) -> Statistic:
        score, n = HeldOutScore(self.data, self.hyperparameters, settings), self.data.n
        is_large = settings.permutation_count * n >= precision.MIN_ELEMENT_COUNT
        single = score.convert_to_single() if is_large and self.backend.is_host else None
        return score if single is None else precision.mix_precisions(single, score, n)

    def compute_refitted_statistic(
        self, refit: Refit[PLSProblem], settings: PermutationSettings, order: Array
    ) -> Array:
        rule = choose_ranking_rule(self.data.response, self.hyperparameters, settings.is_centred)
        hyperparameters, is_centred = self.hyperparameters, settings.is_centred
        Y, baselines = self.data.response.permute_rows(order[None]), []
        if self.covariates is not None:
            # The Pipeline's steps read the permuted y, and the model the permuted residuals.
            Y = to_host(
                TargetResiduals.from_data(self.data, settings.rows).permute_rows(order[None])
            )
            hyperparameters, rule, is_centred = replace(hyperparameters, rules=()), None, True

        def predict_fold(fold: Fold) -> Array:
            rows = fold.find_training_rows(self.data.n)
            data = replace(refit(rows, order).data, response=Y)
            (tuned,) = tune_hyperparameters(data, hyperparameters, [rows])
            held_out = predict_folds(data, tuned, [fold], [rule] if rule else [])
            function = (held_out.rules[rule] if rule else held_out.predictor)[:, -1:]
            if held_out.covariate_parts is not None:
                baselines.append(held_out.covariate_parts[:, None] + function.offsets[..., None])
            return function(held_out.scores) - (
                function.offsets[..., None] if is_centred and not rule else 0
            )

        index = PaddedFoldIndex(settings.folds)
        predicted = index.pool_folds(
            concatenate_padded([predict_fold(fold) for fold in settings.folds])
        )
        baseline = index.pool_folds(concatenate_padded(baselines)) if baselines else None
        return score_predictions(predicted[None], Y.table, index.samples, baseline)[0]

    def find_outliers(self) -> Array:
        data, classes, W = self.data, self.strata, np.ones((1, self.data.n))
        covariates = data.covariates
        basis = None if covariates is None else data.backend.convert_record(covariates.full_basis)
        strategy = DirectStrategy(
            data.preprocessor.full_matrix,
            data.backend.convert_array(W),
            data.preprocessor.scaler,
            data.device_response.carried,
            basis,
        )
        squared_norms = [
            to_host(strategy.adjusted_matrix.compute_row_squares(strategy.transform))[0]
        ]
        if classes is None:
            Y = self.data.response.table[0].T
            E = Y if basis is None else to_host(TargetResiduals.from_data(data).residuals).T
            squared_norms.append((((E - E.mean(axis=0)) / E.std(axis=0)) ** 2).sum(axis=1))
            # The non-zero rows of a binary or zero-inflated response form a class.
            classes = (np.median(Y, axis=0) != Y).any(axis=1).astype(int)
        return find_gross_outliers(squared_norms, [classes])

    def _plan_draws(self, count: int) -> ExecutionPlan:
        return self.data.create_plan(
            self.hyperparameters, count, count, needs_variables=True, is_approximate=count > 1
        )

    def _predict_tuned(
        self,
        folds: Sequence[Fold],
        choices: Sequence[Hyperparameters],
        rules: Sequence[str] | None,
        executor: Executor,
    ) -> HeldOutPredictions:
        """Fit each fold's choice. Without `rules`, keep only its size, and its rule as "chosen"."""
        # Dense models that differ only in size are leading parts of one fit, so they share a batch.
        batches = defaultdict(list)
        for i, choice in enumerate(choices):
            batches[choice.imputations, choice.rules, choice.sparsity and i].append(i)

        def predict_batch(indices: list[int]) -> HeldOutPredictions:
            largest = max((choices[i] for i in indices), key=lambda choice: choice.n_components)
            return predict_folds(
                self.data,
                largest,
                [folds[i] for i in indices],
                largest.rules if rules is None else rules,
            )

        jobs = [
            indices[batch]
            for indices in batches.values()
            for batch in split_batches(len(indices), 1, TUNED_FOLDS_PER_JOB)
        ]
        parts = {}
        for indices, held_out in zip(jobs, executor(predict_batch, jobs), strict=True):
            if rules is None:
                held_out = replace(
                    held_out, rules=dict(zip(["chosen"], held_out.rules.values(), strict=False))
                )
            for position, i in enumerate(indices):
                size = choices[i].n_components
                sizes = slice(size - 1 if rules is None else 0, size)
                parts[i] = replace(
                    held_out.select_folds(slice(position, position + 1), sizes),
                    choices=(choices[i],),
                )
        return HeldOutPredictions.concatenate_folds([parts[i] for i in range(len(folds))])
