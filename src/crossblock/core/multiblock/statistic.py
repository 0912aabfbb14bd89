"""The statistic of the permutation test: the held-out AUC, or partial Q2, of the block average."""

from dataclasses import replace

import numpy as np

from crossblock.core.arrays import Array, concatenate_padded
from crossblock.core.multiblock.data import MultiblockData, MultiblockHyperparameters
from crossblock.core.multiblock.recursion import (
    PERMUTATION_SETTINGS,
    RESAMPLE_SETTINGS,
    MultiblockState,
)
from crossblock.core.pls.residuals import TargetResiduals
from crossblock.core.pls.response import Response
from crossblock.core.pls.statistic import choose_ranking_rule, score_predictions
from crossblock.core.problem import PermutationSettings
from crossblock.core.resampling import PaddedFoldIndex

# The positions in the grid, as shares of its length, that stand for a tuned `keep`.
GRID_POSITIONS = np.array([0.25, 1])


class MultiblockScore:
    """As `HeldOutScore`. A tuned `keep` scores the better of a small and the largest count.

    The test is exact for any statistic that treats all labellings alike. So where the statistic
    need not equal that of a cross-validation on given folds, the weights are iterated only roughly.
    """

    def __init__(
        self,
        data: MultiblockData,
        hyperparameters: MultiblockHyperparameters,
        settings: PermutationSettings,
    ) -> None:
        self.data, self.H, folds = data, hyperparameters.n_components, settings.folds
        self.solver = PERMUTATION_SETTINGS if settings.is_centred else RESAMPLE_SETTINGS
        self.targets: Response | TargetResiduals = data.first.device_response
        self.rule = choose_ranking_rule(data.first.response, hyperparameters, settings.is_centred)
        self.is_centred = settings.is_centred and self.rule is None
        if data.first.covariates is not None:
            self.targets = TargetResiduals.from_data(data.first, settings.rows)
            self.rule, self.is_centred, self.solver = None, True, PERMUTATION_SETTINGS
        self.candidates = [hyperparameters.keep]
        if (grids := hyperparameters.grids) is not None:
            positions = np.unique((GRID_POSITIONS * (grids.shape[1] - 1)).round().astype(int))
            self.candidates = [grids[:, [g] * self.H] for g in positions]
        self.index = PaddedFoldIndex(folds)
        self.batches = [
            (data.create_fold_strategies(folds[batch]), self.index.rows[batch])
            for batch in data.split_resamples(len(folds), self.H)
        ]

    def split_permutations(self, count: int) -> list[slice]:
        fold_count = max(len(rows) for _, rows in self.batches)
        return self.data.split_fits(count, fold_count * self.data.count_vectors(self.H))

    def compute_values(self, orders: Array) -> Array:
        Y = self.targets.permute_rows(orders)
        return np.max([self._score_candidate(keep, Y) for keep in self.candidates], axis=0)

    def _score_candidate(self, keep: Array | None, Y: Response) -> Array:
        """(L, 1)"""
        parts, baselines = [], []
        for strategies, rows in self.batches:
            state = MultiblockState.from_response(self.data, strategies, self.H, Y)
            average, first = state.add_components(keep, self.solver).average, state.blocks[0]
            function = average.create_rule(self.rule) if self.rule else average.create_predictor()
            if self.is_centred:
                function = replace(function, offsets=0 * function.offsets)
            parts.append(function[:, :, -1:](state.compute_scores(rows)))
            if (added := first.predict_from_covariates(rows)) is not None:
                baselines.append(added + first.y.mean[..., None])
        predicted = self.index.pool_folds(concatenate_padded(parts))
        baseline = self.index.pool_folds(concatenate_padded(baselines)) if baselines else None
        return score_predictions(predicted, Y.table, self.index.samples, baseline)
