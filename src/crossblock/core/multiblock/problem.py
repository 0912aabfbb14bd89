"""A multiblock model that is bound to data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from crossblock.core.arrays import Array, Executor, run_sequentially
from crossblock.core.backend import Backend, to_host
from crossblock.core.bootstrap_moments import Estimates
from crossblock.core.multiblock.data import MultiblockData, MultiblockHyperparameters
from crossblock.core.multiblock.recursion import RESAMPLE_SETTINGS, MultiblockState
from crossblock.core.multiblock.statistic import MultiblockScore
from crossblock.core.multiblock.tuning import tune_keep
from crossblock.core.permutation_schemes import PermutationScheme
from crossblock.core.pls.held_out import HeldOutPredictions
from crossblock.core.pls.plan import PLSData
from crossblock.core.pls.problem import PLSProblem
from crossblock.core.pls.rules import CLASSIC_RULES
from crossblock.core.preprocessing.covariates import Covariates
from crossblock.core.problem import PermutationSettings, Refit
from crossblock.core.resampling import Fold, PaddedFoldIndex, ResamplingUnits
from crossblock.core.sources import Source
from crossblock.errors import InputError


@dataclass(frozen=True)
class MultiblockProblem:
    """A `FitProblem`. Its results list the variables, or scores, of one block after another."""

    uses_held_out_statistic: ClassVar[bool] = True

    data: MultiblockData
    requested: MultiblockHyperparameters

    @property
    def block_problems(self) -> list[PLSProblem]:
        """A model of each block alone, with the same hyperparameters."""
        blocks = enumerate(self.data.blocks)
        return [PLSProblem(block, self.requested.select_block(b)) for b, block in blocks]

    @property
    def units(self) -> ResamplingUnits:
        return self.data.first.units

    @property
    def strata(self) -> Array | None:
        return self.data.first.response.strata

    @property
    def backend(self) -> Backend:
        return self.data.first.backend

    @property
    def column_count(self) -> int:
        return sum(self.data.widths)

    @property
    def component_count(self) -> int:
        return self.requested.n_components

    @property
    def sources(self) -> Sequence[Source]:
        return [self.data.blocks[b].preprocessor.raw.source for b in self.data.order]

    @property
    def covariates(self) -> Covariates | None:
        return self.data.first.covariates

    def replace_units(self, units: ResamplingUnits) -> MultiblockProblem:
        return self._replace_blocks([replace(block, units=units) for block in self.data.blocks])

    def replace_covariates(self, covariates: Covariates) -> MultiblockProblem:
        return self._replace_blocks([replace(b, covariates=covariates) for b in self.data.blocks])

    def find_determined_targets(self) -> Array:
        return self.block_problems[0].find_determined_targets()

    def find_outliers(self) -> Array:
        return np.unique(np.concatenate([block.find_outliers() for block in self.block_problems]))

    def predict_held_out(
        self, folds: Sequence[Fold], executor: Executor = run_sequentially
    ) -> HeldOutPredictions:
        """Every size and the classic rules; if `keep` is tuned, only each fold's own model."""
        data, requested, choices = self.data, self.requested, []
        if requested.requires_keep_tuning:
            training_sets = [fold.find_training_rows(self.units.n) for fold in folds]
            choices = list(executor(lambda rows: tune_keep(data, requested, rows), training_sets))
        batches = data.split_resamples(len(folds), self.component_count)
        parts = executor(lambda batch: self._predict_batch(folds[batch], choices[batch]), batches)
        return HeldOutPredictions.concatenate_folds(list(parts))

    def split_draws(self, count: int) -> list[slice]:
        return self.data.split_resamples(count, self.component_count)

    def compute_estimates(self, W: Array) -> Estimates:
        xp, strategies = self.backend.namespace, self.data.create_strategies(W)
        state = MultiblockState.from_response(self.data, strategies, self.component_count)
        blocks = state.add_components(self.requested.keep, RESAMPLE_SETTINGS).extract_components()
        vip, coef, weights, loadings = (
            xp.concat(parts, axis=-1)
            for parts in zip(*((b.vip, b.coef, b.weights, b.loadings) for b in blocks), strict=True)
        )
        family = {"x_weights": weights, "x_loadings": loadings}
        return Estimates({"vip": vip, "coef": coef / len(blocks)}, (family,))

    def create_scheme(
        self, strata: Array | None, permute: str, rows: Array | None
    ) -> PermutationScheme:
        return self.block_problems[0].create_scheme(strata, permute, rows)

    def create_statistic(self, settings: PermutationSettings) -> MultiblockScore:
        return MultiblockScore(self.data, self.requested, settings)

    def compute_refitted_statistic(
        self, refit: Refit[MultiblockProblem], settings: PermutationSettings, order: Array
    ) -> Array:
        raise InputError(
            "A Pipeline's steps take one table, so a multiblock model cannot be tested behind "
            "them. Give each block its steps with the model's preprocess."
        )

    def _replace_blocks(self, blocks: Sequence[PLSData]) -> MultiblockProblem:
        return replace(self, data=replace(self.data, blocks=tuple(blocks)))

    def _predict_batch(
        self, folds: Sequence[Fold], choices: Sequence[MultiblockHyperparameters]
    ) -> HeldOutPredictions:
        xp, requested = self.backend.namespace, self.requested
        keep = np.array([choice.keep for choice in choices]) if choices else requested.keep
        strategies, rows = self.data.create_fold_strategies(folds), PaddedFoldIndex(folds).rows
        state = MultiblockState.from_response(self.data, strategies, self.component_count)
        average = to_host(state.add_components(keep, RESAMPLE_SETTINGS).average)
        names = requested.rules if choices else dict.fromkeys(CLASSIC_RULES + requested.rules)
        sizes, selection_counts = slice(-1 if choices else 0, None), None
        if keep is not None:
            masks = [xp.any(block.U[:, 0, ...] != 0, axis=1) for block in state.blocks]
            selection_counts = to_host(xp.count_nonzero(xp.concat(masks, axis=1), axis=0))
        added = to_host(state.blocks[0].predict_from_covariates(rows))
        is_fitted = np.any([r.variance[:, 0] > 0 for r in average.regressions], axis=0)
        return HeldOutPredictions(
            to_host(state.compute_scores(rows))[:, 0],
            average.create_predictor()[:, 0, sizes],
            {name: average.create_rule(name)[:, 0, sizes] for name in names},
            np.count_nonzero(is_fitted, axis=1),
            selection_counts,
            state.converged,
            tuple(choices),
            None if added is None else added[:, 0],
        )
