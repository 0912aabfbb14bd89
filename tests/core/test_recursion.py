"""The batched recursion, against a textbook PLS that deflates X."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.pls import cost_model, strategies
from crossblock.core.pls.plan import ExecutionPlan, Hyperparameters, PLSData
from crossblock.core.pls.response import CategoricalResponse, NumericResponse
from crossblock.core.preprocessing.preprocessor import Preprocessor
from crossblock.core.preprocessing.scaling import SCALES
from crossblock.core.resampling import ResamplingUnits
from crossblock.core.sources import ArraySource
from tests import simulate

STRATEGIES = [
    strategies.DirectStrategy,
    strategies.CovarianceStrategy,
    strategies.DualStrategy,
    strategies.RotatedStrategy,
]


def fit_textbook_pls(X, Y, new, H, scale):
    """(H, rows, k) predictions."""
    fill = np.nanmean(X, axis=0)
    X, new = (np.where(np.isnan(table), fill, table) - fill for table in (X, new))
    x_scale = X.var(axis=0, ddof=1) ** {"standard": 0.5, "pareto": 0.25, "none": 0}[scale]
    y_scale = 1 if scale == "none" else Y.std(axis=0, ddof=1)
    X, new, left = X / x_scale, new / x_scale, (Y - Y.mean(axis=0)) / y_scale
    predicted = [Y.mean(axis=0)]
    for _ in range(H):
        w = np.linalg.svd(X.T @ left)[0][:, 0]
        t, u = X @ w, new @ w
        p, q = X.T @ t / (t @ t), left.T @ t / (t @ t)
        X, new, left = X - np.outer(t, p), new - np.outer(u, p), left - np.outer(t, q)
        predicted.append(predicted[-1] + np.outer(u, q) * y_scale)
    return np.array(predicted[1:])


def fit_batch(strategy, X, Y, W, H, scale="standard", labels=None):
    data = PLSData(Preprocessor(DesignMatrix(ArraySource(X)), scale), Y, ResamplingUnits(len(X)))
    plan = ExecutionPlan(data, Hyperparameters(H), None, strategy)
    return plan.fit_batch(plan.create_strategy(W), labels)


def compute_predictions(state):
    """(F, L, H, rows, k)"""
    return state.regression.create_predictor()(state.compute_scores()).mT


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(
    seed=st.integers(0, 999),
    p=st.sampled_from([4, 9, 40]),
    k=st.integers(2, 6),
    scale=st.sampled_from(list(SCALES)),
    missing_share=st.sampled_from([0, 0.1]),
    classify=st.booleans(),
)
def test_batched_fit_equals_fits_of_repeated_rows(
    strategy, seed, p, k, scale, missing_share, classify
):
    n, H, rng = 36, 3, np.random.default_rng(seed)
    if classify:
        X, y = simulate.generate_classes(n, p, k, seed, missing_share=missing_share)
        Y = CategoricalResponse(y[None], k)
    else:
        X, y = simulate.generate_responses(n, p, k - 1, seed, missing_share)
        Y = NumericResponse(y.T[None])
    W = np.array([np.ones(n), np.arange(n) % 12 > 0, rng.integers(1, 4, n) * (np.arange(n) > 2)])
    labels = Y.permute_rows(np.array([rng.permutation(n) for _ in range(2)]))
    predictions = compute_predictions(fit_batch(strategy, X, Y, W, H, scale, labels))
    for f, w in enumerate(W):
        rows = np.repeat(np.arange(n), w.astype(int))
        for table, actual in zip(labels.table, predictions[f], strict=True):
            assert_allclose(
                actual, fit_textbook_pls(X[rows], table.T[rows] * 1.0, X, H, scale), atol=1e-8
            )


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize("p", [6, 60])
def test_every_strategy_stops_at_rank_for_any_units(strategy, unit, p):
    rng = np.random.default_rng(p)
    X = (rng.normal(size=(25, 3)) @ rng.normal(size=(3, p)) + 20) * unit
    Y = NumericResponse(rng.normal(size=(1, 2, 25)) * unit)
    W = np.array([np.arange(25) % 5 != f for f in range(5)], np.uint8)
    state = fit_batch(strategy, X, Y, W, 6, "none")
    assert (np.count_nonzero(state.tt, axis=-1) == 3).all()
    assert_allclose(compute_predictions(state)[:, :, -1], compute_predictions(state)[:, :, 2])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_large_offsets_do_not_reduce_precision(strategy):
    X, y = simulate.generate_classes(40, 12)
    X, Y = np.round(X * 64) / 64, CategoricalResponse(y[None], 3)
    W = np.array([np.arange(40) % 4 != f for f in range(4)], np.uint8)
    far = compute_predictions(fit_batch(strategy, X + np.logspace(0, 11, 12).round(), Y, W, 4))
    assert_allclose(far, compute_predictions(fit_batch(strategy, X, Y, W, 4)), atol=1e-10)


@pytest.mark.parametrize(
    ("shape", "job", "expected"),
    [
        ((200, 20_000), {}, strategies.DirectStrategy),
        ((4000, 4000), {}, strategies.DirectStrategy),
        ((200_000, 200), {"H": 20}, strategies.CovarianceStrategy),
        ((10**7, 20), {"resample_count": 5}, strategies.CovarianceStrategy),
        ((100_000, 300), {"resample_count": 10}, strategies.CovarianceStrategy),
        ((200, 20_000), {"resample_count": 50, "partition_count": 10}, strategies.DualStrategy),
        ((200, 5000), {"resample_count": 5, "target_count": 999}, strategies.RotatedStrategy),
    ],
)
def test_strategy_selection_depends_on_shape(shape, job, expected):
    X = DesignMatrix(ArraySource(np.zeros(shape)), str)
    assert (
        cost_model.choose_strategy(cost_model.WorkloadShape(X, **{"q": 2, "H": 5} | job), False)
        is expected
    )
