"""The predictions of each fold's model for its held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crossblock.core.arrays import (
    Array,
    Executor,
    concatenate_padded,
    run_sequentially,
    split_batches,
)
from crossblock.core.backend import to_host
from crossblock.core.pls.calibration import compose_calibrated_rule, fit_calibration
from crossblock.core.pls.plan import Hyperparameters, PLSData
from crossblock.core.pls.rules import AffineMap
from crossblock.core.resampling import Fold, PaddedFoldIndex
from crossblock.core.sources import FULL_SLICE


@dataclass(frozen=True)
class HeldOutPredictions:
    """The held-out rows' scores, and each fold's functions of them.

    Attributes
    ----------
    scores : (F, H, m), padded as in a `PaddedFoldIndex`.
    predictor : gives the predicted Y, or indicators, for each model size.
    rules : give the class scores.
    component_counts : (F,) the components that each fold's training rows supported.
    selection_counts : (p,) in how many folds each variable had a weight, for a sparse model.
    choices : the tuned hyperparameters of each fold, if any were tuned.
    covariate_parts : (F, k, m) what covariates add to the predicted Y. No rule includes it.
    """

    scores: Array
    predictor: AffineMap
    rules: dict[str, AffineMap]
    component_counts: Array
    selection_counts: Array | None
    converged: bool
    choices: tuple[Hyperparameters, ...] = ()
    covariate_parts: Array | None = None

    def compute_values(self, function: AffineMap, sizes: slice, folds: slice = FULL_SLICE) -> Array:
        """(folds, sizes, k, m) the predictor or a rule, applied to the held-out scores."""
        return function[folds, sizes](self.scores[folds])

    def predict_targets(self, sizes: slice, folds: slice = FULL_SLICE) -> Array:
        """(folds, sizes, k, m) the predicted Y, with the covariates' part."""
        values = self.compute_values(self.predictor, sizes, folds)
        if self.covariate_parts is not None:
            values += self.covariate_parts[folds, None]
        return values

    def select_folds(self, folds: slice, sizes: slice = FULL_SLICE) -> HeldOutPredictions:
        rules = {name: rule[folds, sizes] for name, rule in self.rules.items()}
        selected = {"scores": self.scores[folds], "component_counts": self.component_counts[folds]}
        if self.covariate_parts is not None:
            selected["covariate_parts"] = self.covariate_parts[folds]
        return replace(self, predictor=self.predictor[folds, sizes], rules=rules, **selected)  # type: ignore[arg-type]

    @classmethod
    def concatenate_folds(cls, parts: Sequence[HeldOutPredictions]) -> HeldOutPredictions:
        """Parts may differ in their numbers of components and rows."""
        counts = [part.selection_counts for part in parts if part.selection_counts is not None]
        added = [part.covariate_parts for part in parts if part.covariate_parts is not None]
        return cls(
            concatenate_padded([part.scores for part in parts]),
            _concatenate_maps([part.predictor for part in parts]),
            {
                name: _concatenate_maps([part.rules[name] for part in parts])
                for name in parts[0].rules
            },
            concatenate_padded([part.component_counts for part in parts]),
            np.sum(counts, axis=0) if counts else None,
            all(part.converged for part in parts),
            tuple(choice for part in parts for choice in part.choices),
            concatenate_padded(added) if added else None,
        )


def predict_folds(
    data: PLSData,
    hyperparameters: Hyperparameters,
    folds: Sequence[Fold],
    rules: Sequence[str] = (),
    executor: Executor = run_sequentially,
    *,
    is_approximate: bool = False,
) -> HeldOutPredictions:
    """Fit the largest model in each fold, and with it every smaller one."""
    repeat_count = len({fold.repeat for fold in folds})
    plan = data.create_plan(
        hyperparameters, len(folds), repeat_count, is_approximate=is_approximate
    )

    def predict_batch(batch: slice) -> HeldOutPredictions:
        state = plan.fit_batch(
            plan.create_fold_strategy(folds[batch]), has_all_loadings="shrunk" in rules
        )
        regression, xp = to_host(state.regression), state.strategy.xp
        predictor = regression.create_predictor()[:, 0]
        functions = {
            name: regression.create_rule(name)[:, 0] for name in rules if name != "calibrated"
        }
        if "calibrated" in rules:
            training_sets = [fold.find_training_rows(data.n) for fold in folds[batch]]
            calibration = calibrate_models(data, hyperparameters, training_sets)
            functions["calibrated"] = compose_calibrated_rule(calibration, predictor)
        selection_counts = None
        if hyperparameters.sparsity is not None:
            selection_counts = to_host(
                xp.count_nonzero(xp.any(state.U[:, 0, ...] != 0, axis=1), axis=0)
            )
        rows = PaddedFoldIndex(folds[batch]).rows
        scores, added = to_host((state.compute_scores(rows), state.predict_from_covariates(rows)))
        component_counts = np.count_nonzero(regression.variance[:, 0], axis=1)
        return HeldOutPredictions(
            scores[:, 0],
            predictor,
            functions,
            component_counts,
            selection_counts,
            state.converged,
            covariate_parts=None if added is None else added[:, 0],
        )

    return HeldOutPredictions.concatenate_folds(
        list(executor(predict_batch, plan.split_folds(folds)))
    )


def calibrate_models(
    data: PLSData, hyperparameters: Hyperparameters, training_sets: Sequence[Array | None]
) -> AffineMap:
    """For each set of training rows, the calibration from a cross-validation within it."""
    calibrations = []
    for batch in split_batches(
        len(training_sets), data.n * hyperparameters.n_components * data.response.count
    ):
        folds = [
            replace(fold, repeat=i)
            for i, rows in enumerate(training_sets[batch])
            for fold in data.generate_inner_folds(rows, 1, hyperparameters.seed)
        ]
        held_out, index = predict_folds(data, hyperparameters, folds), PaddedFoldIndex(folds)
        weights = 1.0 if data.weights is None else data.weights[index.samples]
        members = data.response.table[0][:, index.samples] * weights
        indicators = index.pool_folds(held_out.predictor(held_out.scores))
        by_training_set = (
            concatenate_padded(index.split_repeats(a)) for a in (indicators, members)
        )
        calibrations.append(fit_calibration(*by_training_set))
    return _concatenate_maps(calibrations)


def _concatenate_maps(maps: Sequence[AffineMap]) -> AffineMap:
    return AffineMap(
        concatenate_padded([f.slopes for f in maps]), concatenate_padded([f.offsets for f in maps])
    )
