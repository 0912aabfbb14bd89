"""Resampling of behavioural and mean-centred PLSC."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import crossblock as cb
from crossblock.core.resampling import draw_bootstrap_weights
from crossblock.validation.pipeline import bind_estimator
from tests.cells.designs import centre_cell_means, generate_design, join_cells, stack_correlations

X, Y, CELLS, SUBJECTS = generate_design((12, 14), p=60)
DESIGN = {"cells": CELLS, "groups": SUBJECTS}
MODELS = [
    (cb.PLSC(), Y),
    (cb.PLSC(preprocess="variance:20"), Y),
    (cb.MeanCenteredPLSC(scale="standard"), None),
    (cb.MeanCenteredPLSC(centering="group", contrasts=[1, -1, -1, 1]), None),
]


def draw_orders(model, y):
    problem = bind_estimator(model, X, y, SUBJECTS, None, CELLS)[1].problem
    return problem.create_scheme(None, "auto", None).draw_permutations(0, slice(0, 30))


def test_opposite_correlations_are_found_only_within_cells():
    x, y, cells, _ = generate_design((40, 40), 1, 20)
    x.iloc[:, :5] += 1.5 * (y["y0"] * np.where(cells["group"] == "g1", 1, -1)).to_numpy()[:, None]
    assert cb.permutation_test(cb.PLSC(), x, y).pvalue > 0.05
    test = cb.permutation_test(cb.PLSC(), x, y, cells=cells["group"])
    assert test.pvalue == 0.001
    assert test.components["pvalue"][2] > 0.05
    assert (test.variables["qvalue"] <= 0.01).tolist() == [True] * 5 + [False] * 15
    assert (test.y_variables["qvalue"] <= 0.01).tolist() == [True, False]
    correlations = stack_correlations(x, y, cells)
    assert_allclose(test.variables["correlation"].abs(), np.abs(correlations).max(axis=0))
    assert cb.cross_validate(cb.PLSC(), x, y, cells=cells).scores["correlation"][1] > 0.8
    ratios = cb.bootstrap(cb.PLSC(), x, y, cells=cells, n_resamples=100)["y_correlations"].ratio[1]
    assert ratios["g1.c1.y0"] * ratios["g2.c1.y0"] < -25


def test_behavioural_permutations_exchange_whole_subjects_within_cells():
    orders, labels = draw_orders(cb.PLSC(), Y), join_cells(CELLS).to_numpy()
    assert (labels[orders] == labels).all()
    donors = pd.DataFrame(SUBJECTS.to_numpy()[orders].T).groupby(SUBJECTS.to_numpy())
    assert (donors.nunique() == 1).all(axis=None)
    test = cb.permutation_test(cb.PLSC(), X, Y, n_resamples=30, **DESIGN)
    expected = [(stack_correlations(X, Y.iloc[order], CELLS) ** 2).sum() for order in orders]
    assert_allclose(test.null_distribution, expected)
    assert test.scheme.endswith("within cells")
    with pytest.raises(cb.InputError, match="between cells"):
        cb.permutation_test(cb.PLSC(), X, Y, cells=CELLS, permute=orders[:, ::-1])


def test_mean_centred_permutations_keep_a_subject_in_one_group():
    model, groups = cb.MeanCenteredPLSC(), CELLS["group"].to_numpy()
    orders = draw_orders(model, None)
    assert (pd.DataFrame(groups[orders].T).groupby(SUBJECTS.to_numpy()).nunique() == 1).all(
        axis=None
    )
    test = cb.permutation_test(model, X, n_resamples=30, **DESIGN)
    expected = [(centre_cell_means(X, CELLS.iloc[order]) ** 2).sum(axis=None) for order in orders]
    assert_allclose(test.null_distribution, expected)
    assert (groups[draw_orders(cb.MeanCenteredPLSC(centering="group"), None)] == groups).all()


def test_each_contrast_has_its_own_pvalue():
    x = X.add(1.0 * (CELLS["condition"] == "c2"), axis=0)
    contrasts = {"group": [1, 1, -1, -1], "condition": [1, -1, 1, -1]}
    test = cb.permutation_test(cb.MeanCenteredPLSC(contrasts=contrasts), x, **DESIGN)
    assert test.pvalue == 0.001
    assert (test.components["pvalue"] <= 0.05).tolist() == [False, True]


@pytest.mark.parametrize(("model", "y"), MODELS)
@pytest.mark.parametrize("covariates", [None, pd.DataFrame({"site": SUBJECTS % 2 == 0})])
def test_held_out_scores_equal_those_of_refits(model, y, covariates):
    x = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    splits = list(GroupKFold(3).split(x, groups=SUBJECTS))
    cv = cb.cross_validate(model, x, y, cv=splits, covariates=covariates, **DESIGN)

    def select_rows(rows):
        return [None if t is None else t.iloc[rows] for t in (x, y, CELLS, covariates)]

    for train, test in splits:
        x_train, y_train, cells, adjusted = select_rows(train)
        model.fit(x_train, y_train, cells=cells, covariates=adjusted)
        x_test, _, cells, adjusted = select_rows(test)
        scores = model.transform(
            x_test, covariates=adjusted, **({} if y is None else {"cells": cells})
        )
        assert_allclose(cv.predictions()[1, "X"].iloc[test], scores[:, 0], atol=1e-9)


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_bootstrap_draws_keep_cell_sizes_and_equal_refits(model, y):
    labelled = bind_estimator(model, X, y, SUBJECTS, None, CELLS)[1]
    problem = labelled.problem
    W = draw_bootstrap_weights(problem.units, labelled.unit_strata, 0, slice(0, 2))
    batches = problem.split_draws(2)
    draws = [problem.compute_estimates(W[b]).quantities["x_factor_scores"] for b in batches]
    for weights, draw in zip(W, np.concatenate(draws), strict=True):
        assert np.bincount(problem.codes, weights).tolist() == [12, 12, 14, 14]
        rows = np.repeat(np.arange(len(X)), weights.astype(int))
        x, targets, cells = (None if t is None else t.to_numpy()[rows] for t in (X, y, CELLS))
        expected = model.fit(x, targets, cells=cells).x_factor_scores_.T
        assert_allclose(np.abs(draw), expected.abs(), atol=1e-5)


@pytest.mark.parametrize(("model", "y"), MODELS[::3])
def test_pipeline_gives_the_same_results(model, y):
    pipeline, options = make_pipeline(FunctionTransformer(), model), {"n_resamples": 4, **DESIGN}
    tests = [cb.permutation_test(m, X, y, **options) for m in (model, pipeline)]
    assert_allclose(*(test.null_distribution for test in tests))
    draws = [cb.bootstrap(m, X, y, **options)["x_weights"] for m in (model, pipeline)]
    assert_allclose(*(draw.standard_error for draw in draws), atol=1e-5)


@pytest.mark.parametrize(("model", "y"), MODELS[::2])
def test_gross_outlier_is_named(model, y):
    x, y = (
        None if t is None else t.add(30.0 * (t.index == "r3"), axis=0)
        for t in (X, Y if y is not None else None)
    )
    test = cb.permutation_test(model, x, y, n_resamples=99, **DESIGN)
    assert test.outliers.tolist() == ["r3"]
    assert test.pvalue > 0.05
    assert test.variables["qvalue"].min() > 0.05


@pytest.mark.parametrize(("model", "y"), MODELS[::2])
def test_draws_in_single_precision_equal_those_in_double(model, y):
    x = 100 + np.random.default_rng(0).normal(size=(len(X), 5000)) + Y[["y0"]].to_numpy()
    problem = replace(bind_estimator(model, x, y, SUBJECTS, None, CELLS)[1].problem, n_components=2)
    W = draw_bootstrap_weights(problem.units, problem.unit_strata, 0, slice(0, 2))
    single, double = (
        problem.compute_estimates(W).quantities,
        problem._compute_estimates(W).quantities,
    )
    assert single["x_weights"].dtype == np.float32
    for name, expected in double.items():
        assert_allclose(np.abs(single[name]), np.abs(expected), atol=1e-3)


def test_fold_without_a_cell_scores_its_rows_zero():
    is_last = (join_cells(CELLS) == "g2.c2").to_numpy()
    split = np.flatnonzero(~is_last), np.flatnonzero(is_last)
    cv = cb.cross_validate(cb.PLSC(), X, Y, cells=CELLS, cv=[split])
    assert (cv.predictions()[is_last] == 0).all(axis=None)
