"""Selecting hyperparameters by cross-validation: the simplest model with a loss near the lowest."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from crossblock.core.arrays import Array, invert_nonzero, split_batches
from crossblock.core.backend import to_host
from crossblock.core.pls.held_out import HeldOutPredictions, predict_folds
from crossblock.core.pls.keep_search import MAX_STALL_COUNT, KeepSearch, create_fold_strategies
from crossblock.core.pls.plan import Hyperparameters, PLSData
from crossblock.core.pls.response import Response
from crossblock.core.pls.rules import AffineMap, compute_class_indices
from crossblock.core.resampling import Fold, PaddedFoldIndex

# Repeats reduce the variance of a small study's loss curve; a large study does not need them.
MAX_REPEATED_ROW_COUNT, INNER_REPEAT_COUNT = 300, 3
# In standard errors. A whole one costs accuracy, and none keeps nearly twice the variables.
LOSS_TOLERANCE = 0.25


class ModelSelector:
    """Computes the losses of held-out rows, and selects a model by their class-balanced mean."""

    def __init__(
        self,
        Y: Response,
        index: PaddedFoldIndex,
        groups: Array | None,
        weights: Array | None = None,
    ) -> None:
        self.index, rows = index, index.samples
        weights = np.ones(len(rows)) if weights is None else weights[rows]
        self.strata = np.zeros(len(rows), np.uint8) if Y.strata is None else Y.strata[rows]
        totals = np.bincount(self.strata, weights)
        self.stratum_count = np.count_nonzero(totals)
        self.weights = weights * invert_nonzero(totals)[self.strata] / self.stratum_count
        self.units = rows if groups is None else groups[rows]
        self.observed, self.scale = Y.table[0][:, rows], np.ones((Y.count, 1))
        if Y.strata is None:
            # Whatever their units, responses count equally.
            self.scale = invert_nonzero(self.observed.std(axis=1, keepdims=True))

    def compute_squared_errors(self, predicted: Array) -> Array:
        """(..., N) from each fold's predictions (F, ..., k, m); for classes, the Brier loss."""
        errors = (self._pool_folds(predicted) - self.observed) * self.scale
        return np.einsum("...kn,...kn->...n", errors, errors)

    def compute_class_errors(self, values: Array) -> Array:
        """(..., N) whether the class is wrong, from each fold's values (F, ..., k, m) of a rule."""
        return self._pool_folds(compute_class_indices(values)) != self.strata

    def select_simplest(self, losses: Array, tolerance: float = LOSS_TOLERANCE) -> int:
        """Among models (M, N), the first within `tolerance` standard errors of the lowest loss."""
        means = np.array([np.dot(loss, self.weights) for loss in losses])
        best = losses[means.argmin()]
        stratum_means = np.bincount(self.strata, best * self.weights) * self.stratum_count
        # A row's repeats, and a group's rows, are not independent: they count as one.
        terms = np.bincount(self.units, (best - stratum_means[self.strata]) * self.weights)
        unit_count = np.count_nonzero(np.bincount(self.units))
        standard_error = np.sqrt(terms @ terms * unit_count / max(unit_count - 1, 1))
        return int((means <= means.min() * (1 + 1e-9) + tolerance * standard_error).argmax())

    def _pool_folds(self, padded: Array) -> Array:
        # Folds that were fitted in a larger batch may have more padding.
        return self.index.pool_folds(padded[..., : self.index.rows.shape[1]])


def compute_size_losses(
    held_out: HeldOutPredictions, function: AffineMap, compute_loss: Callable[[Array], Array]
) -> Array:
    """(sizes, N) losses of the predictor, or of a rule."""
    F, size_count, k = function.offsets.shape
    batches = split_batches(size_count, F * k * held_out.scores.shape[-1])
    if function is held_out.predictor:
        return np.concatenate([compute_loss(held_out.predict_targets(sizes)) for sizes in batches])
    return np.concatenate(
        [compute_loss(held_out.compute_values(function, sizes)) for sizes in batches]
    )


def tune_hyperparameters(
    data: PLSData, hyperparameters: Hyperparameters, training_sets: Sequence[Array | None]
) -> list[Hyperparameters]:
    """Tune on each set of rows alone (None for all). Their inner folds are fitted as one batch."""
    if not hyperparameters.requires_tuning:
        return [hyperparameters] * len(training_sets)
    inner_folds = [_generate_inner_folds(data, hyperparameters, rows) for rows in training_sets]
    selectors = [
        ModelSelector(data.response, PaddedFoldIndex(folds), data.units.groups, data.weights)
        for folds in inner_folds
    ]
    candidates = hyperparameters.split_imputations()
    if not hyperparameters.requires_keep_tuning:
        return _select_models(data, candidates, inner_folds, selectors)
    return [
        _select_models(
            data, [tune_keep(data, c, folds, selector) for c in candidates], [folds], [selector]
        )[0]
        for folds, selector in zip(inner_folds, selectors, strict=True)
    ]


def tune_keep(
    data: PLSData, hyperparameters: Hyperparameters, folds: Sequence[Fold], selector: ModelSelector
) -> Hyperparameters:
    """Choose how many variables each component keeps, one component after another."""
    sparsity = hyperparameters.sparsity
    assert sparsity is not None
    plan = data.create_plan(
        hyperparameters, len(folds), folds[-1].repeat + 1, len(sparsity.grid), is_approximate=True
    )
    search = KeepSearch(plan, create_fold_strategies(plan, folds, selector.index))
    keep, accepted_losses = [], []
    for size in range(1, hyperparameters.n_components + 1):
        losses = selector.compute_squared_errors(to_host(search.predict_candidates())[:, :, 0])
        candidate = selector.select_simplest(losses)
        search.accept_candidates(np.array([candidate]))
        keep.append(sparsity.grid[candidate])
        accepted_losses.append(losses[candidate])
        if (
            hyperparameters.min_components
            and size - selector.select_simplest(np.array(accepted_losses)) > MAX_STALL_COUNT
        ):
            break
    return replace(
        hyperparameters, n_components=len(keep), sparsity=replace(sparsity, keep=tuple(keep))
    )


def _generate_inner_folds(
    data: PLSData, hyperparameters: Hyperparameters, rows: Array | None
) -> list[Fold]:
    is_small = (data.n if rows is None else len(rows)) <= MAX_REPEATED_ROW_COUNT
    repeat_count = (
        INNER_REPEAT_COUNT if is_small and not hyperparameters.requires_keep_tuning else 1
    )
    return data.generate_inner_folds(rows, repeat_count, hyperparameters.seed)


def _select_models(
    data: PLSData,
    candidates: Sequence[Hyperparameters],
    inner_folds: Sequence[Sequence[Fold]],
    selectors: Sequence[ModelSelector],
) -> list[Hyperparameters]:
    """For each set of inner folds, the candidate, its size and its rule."""
    if len(candidates) == 1 and not candidates[0].requires_tuning:
        return [candidates[0]] * len(selectors)
    rules = candidates[0].rules if len(candidates[0].rules) > 1 else ()
    all_folds = [
        replace(fold, repeat=i * INNER_REPEAT_COUNT + fold.repeat)
        for i, folds in enumerate(inner_folds)
        for fold in folds
    ]
    # The inner folds of a single fit do not repay a copy of X.
    predictions = [
        predict_folds(data, candidate, all_folds, rules, is_approximate=len(selectors) > 1)
        for candidate in candidates
    ]
    stops = np.cumsum([len(folds) for folds in inner_folds]).tolist()
    return [
        _select_model(
            candidates,
            [held_out.select_folds(slice(start, stop)) for held_out in predictions],
            selector,
        )
        for start, stop, selector in zip([0, *stops], stops, selectors, strict=False)
    ]


def _select_model(
    candidates: Sequence[Hyperparameters],
    predictions: Sequence[HeldOutPredictions],
    selector: ModelSelector,
) -> Hyperparameters:
    models, parts = [], []
    for candidate, held_out in zip(candidates, predictions, strict=True):
        min_size = candidate.min_components or candidate.n_components
        models += [
            (candidate, held_out, size) for size in range(min_size, candidate.n_components + 1)
        ]
        parts.append(
            compute_size_losses(held_out, held_out.predictor, selector.compute_squared_errors)[
                min_size - 1 :
            ]
        )
    losses = np.concatenate(parts)
    chosen, held_out, size = models[selector.select_simplest(losses)]
    rules = chosen.rules
    if len(rules) > 1:
        values = [
            held_out.compute_values(held_out.rules[name], slice(size - 1, size)) for name in rules
        ]
        # Misclassification is a noisy loss, so another rule must beat the first clearly.
        errors = selector.compute_class_errors(np.concatenate(values, axis=1))
        rules = (rules[selector.select_simplest(errors, tolerance=1)],)
    return replace(chosen, n_components=size, min_components=None, rules=rules)
