"""The statistic of a predictive model's permutation test: the held-out AUC or Q2."""

from copy import copy
from dataclasses import replace
from typing import cast

import numpy as np

from crossblock.core import metrics
from crossblock.core.arrays import (
    CACHE_SIZE,
    Array,
    concatenate_padded,
    count_elements,
    invert_nonzero,
    split_batches,
    split_jobs,
    take_indices,
    vecdot,
)
from crossblock.core.backend import cast_like, get_namespace, to_host
from crossblock.core.pls.cost_model import split_fits
from crossblock.core.pls.keep_search import (
    MAX_STALL_COUNT,
    FoldStrategies,
    KeepSearch,
    create_fold_strategies,
)
from crossblock.core.pls.plan import Hyperparameters, PLSData
from crossblock.core.pls.recursion import RecursionState
from crossblock.core.pls.residuals import TargetResiduals
from crossblock.core.pls.response import Response
from crossblock.core.pls.rules import AffineMap
from crossblock.core.pls.sparsity import PERMUTATION_CONVERGENCE
from crossblock.core.pls.strategies import RotatedStrategy
from crossblock.core.problem import PermutationSettings
from crossblock.core.resampling import PaddedFoldIndex


def score_predictions(
    predicted: Array, Y: Array, rows: Array, baseline: Array | None = None
) -> Array:
    """(L, sizes) AUC or mean Q2 of predicted (L, sizes, k, N), for the `rows` of Y (L, k, n).

    Y holds booleans for classes, and numbers otherwise. Three or more classes take a rule's values.
    With the covariates' prediction as `baseline` (L, k, N), `predicted` is what X adds to that, and
    the score is the partial Q2.
    """
    observed = take_indices(Y, rows)[:, None, ...]
    if Y.dtype == get_namespace(Y).bool:
        is_binary = Y.shape[1] == 2
        return to_host(
            metrics.compute_auc(
                predicted if is_binary else metrics.compute_margins(predicted), observed
            )
        )
    if baseline is None:
        press, total = metrics.sum_squared_errors(predicted, observed)
    else:
        residuals = observed - baseline[:, None, ...]
        press, total = (
            metrics.sum_squared_errors(predicted, residuals)[0],
            vecdot(residuals, residuals),
        )
    weights = invert_nonzero(total)
    return to_host(metrics.compute_q2(vecdot(press, weights), vecdot(total, weights)))


def choose_ranking_rule(
    Y: Response, hyperparameters: Hyperparameters, is_centred: bool
) -> str | None:
    """The rule whose margins the AUC ranks; None where the predictions themselves are scored.

    Indicators mask a class that lies between two others. In label-blind folds the offsets of the
    classic rules follow the training class shares, whereas the shrunk ones vanish on noise.
    """
    if Y.strata is None or Y.count == 2:
        return None
    if hyperparameters.requires_keep_tuning:
        return "mahalanobis"  # the shrunk rule would need the loading of every candidate
    rule = hyperparameters.rules[0]
    return "shrunk" if is_centred or rule == "calibrated" else rule


class HeldOutScore:
    """Where hyperparameters have several candidates, the best score of any.

    Taking the best again for every permutation makes the test exact without nested folds. In
    label-blind folds a training set's class shares are anticorrelated with its test rows', which
    hides a weak signal; `is_centred` subtracts them from the predictions.

    With covariates the targets are permuted residuals, and the score is their partial Q2.
    """

    def __init__(
        self, data: PLSData, hyperparameters: Hyperparameters, settings: PermutationSettings
    ) -> None:
        self.targets: Response | TargetResiduals = data.device_response
        if data.covariates is not None:
            self.targets = TargetResiduals.from_data(data, settings.rows)
            data = replace(
                data, response=to_host(self.targets.permute_rows(np.arange(data.n)[None]))
            )
            settings = replace(settings, is_centred=True)
        self.data, self.hyperparameters, folds = data, hyperparameters, settings.folds
        self.rule = choose_ranking_rule(data.response, hyperparameters, settings.is_centred)
        self.is_centred = settings.is_centred and self.rule is None
        target_count = settings.permutation_count
        if hyperparameters.sparsity and hyperparameters.requires_keep_tuning:
            target_count = len(hyperparameters.sparsity.grid)
        self.folds, self.index = folds, PaddedFoldIndex(folds)
        self.plans = [
            data.create_plan(
                candidate,
                len(folds),
                folds[-1].repeat + 1,
                target_count,
                is_approximate=hyperparameters.requires_keep_tuning,
            )
            for candidate in hyperparameters.split_imputations()
        ]
        self.strategies = [
            create_fold_strategies(plan, folds, self.index, settings.executor)
            for plan in self.plans
        ]

    def convert_to_single(self) -> HeldOutScore | None:
        """The same statistic in single precision; None where that is no faster."""
        if self.hyperparameters.requires_keep_tuning:
            return None  # the search is approximate, and has chosen its precision
        single = copy(self)
        single.plans, single.strategies = [], []
        for plan, strategies in zip(self.plans, self.strategies, strict=True):
            converted: FoldStrategies
            if plan.strategy_type is RotatedStrategy:
                single.plans.append(replace(plan, precision_factor=2))
                converted = [
                    (cast(RotatedStrategy, s).convert_to_single(), r) for s, r in strategies
                ]
            elif (single_plan := plan.convert_to_single()) is not None:
                single.plans.append(single_plan)
                converted = create_fold_strategies(single_plan, self.folds, self.index)
            else:
                return None
            single.strategies.append(converted)
        return single

    def split_permutations(self, count: int) -> list[slice]:
        fold_count = max(len(rows) for _, rows in self.strategies[0])
        if self.hyperparameters.requires_keep_tuning:
            workload = self.plans[0].workload
            size = workload.resample_count * sum(workload.X.shape) * (3 * workload.H + workload.q)
            return split_jobs(count, size, 4 * workload.batch_size)
        plan = self.plans[0]
        return split_fits(
            plan.workload, plan.strategy_type, count, fold_count / plan.precision_factor
        )

    def compute_values(self, orders: Array) -> Array:
        Y, is_search = self.targets.permute_rows(orders), self.hyperparameters.requires_keep_tuning
        score = self._search_keep if is_search else self._score_sizes
        scores = [score(candidate, Y) for candidate in range(len(self.plans))]
        min_size = self.hyperparameters.min_components
        return np.array(scores)[..., min_size - 1 if min_size else -1 :].max(axis=(0, 2))[:, None]

    def _score_sizes(self, candidate: int, Y: Response) -> Array:
        """(L, sizes)"""
        parts, baselines = [], []
        for strategy, rows in self.strategies[candidate]:
            state = self.plans[candidate].fit_batch(
                strategy, Y, has_all_loadings=self.rule == "shrunk"
            )
            regression = replace(
                state.regression, only_largest=self.hyperparameters.min_components is None
            )
            if self.is_centred:
                regression = replace(regression, mean=0 * regression.mean)
            function = (
                regression.create_rule(self.rule) if self.rule else regression.create_predictor()
            )
            T = state.compute_scores(rows)
            parts.append(
                (AffineMap(cast_like(function.slopes, T), cast_like(function.offsets, T)), T)
            )
            baselines.append(_predict_baseline(state, rows))
        baseline = self._pool_baselines(baselines)

        def score_targets(targets: slice) -> Array:
            predicted = concatenate_padded(
                [function[:, targets](T[:, targets, ...]) for function, T in parts]
            )
            return score_predictions(
                self.index.pool_folds(predicted),
                Y.table[targets, ...],
                self.index.samples,
                None if baseline is None else baseline[targets, ...],
            )

        # The predictions of every model size are much larger than the scores, so they are batched.
        target_size = count_elements(parts[0][0].offsets[0, 0, ...]) * len(self.index.samples)
        batches = split_batches(
            Y.table.shape[0], target_size, 4 * CACHE_SIZE, self.data.backend.size_factor**1.5
        )
        return np.concatenate([score_targets(batch) for batch in batches])

    def _search_keep(self, candidate: int, Y: Response) -> Array:
        """(L, sizes) the best score of any `keep`, for each component until the search stops."""
        plan, table = self.plans[candidate], Y.table
        search = KeepSearch(plan, self.strategies[candidate], Y, PERMUTATION_CONVERGENCE)
        xp, H, min_size = (
            get_namespace(table),
            self.hyperparameters.n_components,
            self.hyperparameters.min_components,
        )
        best_scores, active = np.full((table.shape[0], H), -np.inf), np.arange(table.shape[0])
        for h in range(H):
            predicted = search.predict_candidates(self.rule)
            baseline = self._pool_baselines([_predict_baseline(*pair) for pair in search.states])
            if baseline is None and self.is_centred:
                means = concatenate_padded([state.y.mean for state, _ in search.states])
                predicted -= means[:, None, ..., None]
            predicted = self.index.pool_folds(predicted)
            predicted = xp.permute_dims(
                predicted if baseline is None else predicted - baseline, (1, 0, 2, 3)
            )
            scores = score_predictions(
                predicted, take_indices(table, active, 0), self.index.samples, baseline
            )
            best_scores[active, h] = scores.max(axis=1)
            stall_counts = h - _find_first_best(best_scores[active])
            is_searching = (stall_counts < MAX_STALL_COUNT) | (h + 1 < (min_size or H))
            if h + 1 == H or not is_searching.any():
                break
            search.accept_candidates(_find_first_best(scores))
            if not is_searching.all():
                active = active[is_searching]
                search.keep_targets(np.flatnonzero(is_searching))
        return best_scores

    def _pool_baselines(self, baselines: list[Array | None]) -> Array | None:
        parts = [part for part in baselines if part is not None]
        return self.index.pool_folds(concatenate_padded(parts)) if parts else None


def _find_first_best(scores: Array) -> Array:
    return np.argmax(scores >= scores.max(axis=1, keepdims=True) - 1e-12, axis=1)


def _predict_baseline(state: RecursionState, rows: Array) -> Array | None:
    """(F, L, k, m) the prediction from the covariates alone; None without any."""
    added = state.predict_from_covariates(rows)
    return None if added is None else added + state.y.mean[..., None]
