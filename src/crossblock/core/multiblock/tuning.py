"""Choosing `keep` by cross-validation, one component after another."""

from dataclasses import replace

import numpy as np

from crossblock.core.arrays import Array, concatenate_padded, take_rows
from crossblock.core.backend import to_host
from crossblock.core.multiblock.data import MultiblockData, MultiblockHyperparameters
from crossblock.core.multiblock.recursion import SEARCH_SETTINGS, MultiblockState
from crossblock.core.pls.recursion import RecursionState, compute_component
from crossblock.core.pls.tuning import ModelSelector
from crossblock.core.resampling import PaddedFoldIndex


def tune_keep(
    data: MultiblockData, hyperparameters: MultiblockHyperparameters, rows: Array | None
) -> MultiblockHyperparameters:
    """Tune on `rows` alone (None for all).

    Candidate g gives every block its g-th count. Each block then takes the smallest count whose
    own held-out predictions are nearly its best, so the cost is that of G fits, not of G^B, and a
    block remains a good predictor when the others are absent.
    """
    if (grids := hyperparameters.grids) is None:
        return hyperparameters
    first, H = data.first, hyperparameters.n_components
    folds = first.generate_inner_folds(rows, 1, hyperparameters.seed)
    index = PaddedFoldIndex(folds)
    selector = ModelSelector(first.response, index, first.units.groups)
    batches = data.split_resamples(len(folds), H)
    states = [
        MultiblockState.from_response(data, data.create_fold_strategies(folds[batch]), H)
        for batch in batches
    ]
    keep = np.empty((len(grids), H), int)
    for h in range(H):
        parts = [
            _predict_candidates(state, grids, index.rows[batch])
            for state, batch in zip(states, batches, strict=True)
        ]
        for b, predicted in enumerate(zip(*parts, strict=True)):
            losses = selector.compute_squared_errors(concatenate_padded(predicted))
            keep[b, h] = grids[b, selector.select_simplest(losses)]
        for state in states if h + 1 < H else ():
            state.add_component(keep[None, :, h], SEARCH_SETTINGS)
    return replace(hyperparameters, keep=keep, grids=None)


def _predict_candidates(state: MultiblockState, grids: Array, rows: Array) -> list[Array]:
    """For each block, its (F, G, k, m) predictions of `rows` with each candidate, on the host."""
    parts = []
    for batch in state.data.split_fits(grids.shape[1], 4 * len(rows)):
        weights = state.solve_candidates(grids.T[batch], SEARCH_SETTINGS).weights
        pairs = zip(state.blocks, weights, strict=True)
        parts.append([to_host(_predict_block(block, u, rows)) for block, u in pairs])
    return [np.concatenate(block_parts, axis=1) for block_parts in zip(*parts, strict=True)]


def _predict_block(state: RecursionState, u: Array, rows: Array) -> Array:
    new, y, h = compute_component(state, u, needs_loading=False), state.y, state.h
    assert new.t is not None
    slopes = y.restore_units(new.q[..., None, :])
    predicted = y.mean[..., None] + slopes.mT * take_rows(new.t, rows)[..., None, :]
    if h and state.T is not None:
        predicted += y.restore_units(state.Q[..., :h, :]).mT @ take_rows(state.T[..., :h, :], rows)
    added = state.predict_from_covariates(rows)
    return predicted if added is None else predicted + added
