"""Invariance to the units of the data and of `sample_weight`, and the alignment warning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier

import crossblock as cb
from tests import simulate
from tests.models import textbook


def compute_unit_free_results(model, X, y):
    fitted = clone(model).set_params(outlier_limits=True).fit(X, y)
    scores = cb.cross_validate(model, X, y, repeats=1).model_scores
    return [
        fitted.vip_,
        fitted.selectivity_ratio_,
        fitted.explained_variance_,
        fitted.diagnostics()[["t2", "t2_outlier", "q_outlier"]].astype(float),
        scores.filter(["q2", "auc", "balanced_error"]).astype(float),
        cb.permutation_test(model, X, y, n_resamples=3).null_distribution,
        cb.bootstrap(model, X, y, n_resamples=10)["vip"].standard_error,
    ]


@pytest.mark.parametrize("unit", [1e-130, 1e-90, 1e76, 1e130])
@pytest.mark.parametrize(
    "model",
    [
        cb.PLSDA(scale="none"),
        cb.PLSDA(scale="pareto"),
        cb.SparsePLSDA(1, keep_grid=[2, 5, 40], scale="none"),
        cb.PLSRegression(scale="none"),
        cb.OPLSRegression(scale="none"),
    ],
    ids=str,
)
def test_results_are_invariant_to_extreme_units(model, unit):
    is_classifier = hasattr(model, "distance")
    X, y = (
        simulate.generate_classes(30, 40)
        if is_classifier
        else simulate.generate_responses(30, 40, 1)
    )
    y = y.ravel()
    rescaled = compute_unit_free_results(model, X * unit, y if is_classifier else y * unit)
    for actual, expected in zip(rescaled, compute_unit_free_results(model, X, y), strict=True):
        textbook.assert_close(actual, expected, 1e-6)


@pytest.mark.parametrize("unit", [1e-90, 1e76, 1e130])
def test_unscaled_plsc_is_invariant_to_extreme_units_of_one_table(unit):
    (X, Y), model = simulate.generate_responses(), cb.PLSC(scale="none")
    textbook.assert_close(clone(model).fit(X * unit, Y).x_weights_, model.fit(X, Y).x_weights_)
    actual, expected = (cb.permutation_test(model, X * u, Y, n_resamples=19) for u in (unit, 1))
    assert_allclose(actual.null_distribution / unit**2, expected.null_distribution)


def test_unscaled_plsc_rejects_inertia_outside_floating_point_range():
    X, Y = simulate.generate_responses()
    with pytest.raises(cb.InputError, match="range of floating-point numbers"):
        cb.PLSC(scale="none").fit(X * 1e100, Y * 1e100)


@pytest.mark.parametrize("total", [1e-6, 1, 1234.5])
def test_non_integer_weights_are_relative_and_not_modified(total):
    (X, y), weights = simulate.generate_classes(), np.random.default_rng(0).dirichlet(np.ones(30))
    scaled_weights = weights * total
    model = cb.PLSDA().fit(X, y, sample_weight=scaled_weights)
    assert_allclose(model.x_scores_, cb.PLSDA().fit(X, y, sample_weight=weights * 30).x_scores_)
    assert_array_equal(scaled_weights, weights * total)


def test_uniform_weights_that_sum_to_one_equal_no_weights():
    X, y = simulate.generate_classes()
    weighted = cb.PLSDA().fit(X, y, sample_weight=np.full(30, 1 / 30))
    assert_allclose(weighted.x_scores_, cb.PLSDA().fit(X, y).x_scores_)


def test_adaboost_fits_plsda():
    X, y = simulate.generate_classes(60, signal=0.6)
    ensemble = AdaBoostClassifier(cb.PLSDA(), n_estimators=5, random_state=0).fit(X, y)
    assert len(ensemble.estimators_) > 1
    assert ensemble.score(X, y) > 0.7


@pytest.mark.parametrize(
    "class_sizes",
    [
        (20, 20, 3),
        (30, 6),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Class .* has fewer")
def test_bagging_fits_draws_with_few_rows_of_one_class(class_sizes):
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 6)) + 4 * np.eye(6)[y]
    assert BaggingClassifier(cb.PLSDA(), 40, random_state=0).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("model", [cb.PLSRegression(), cb.PLSC()], ids=str)
def test_reordered_target_is_aligned_with_warning(model):
    X, _, Y = textbook.generate_measurements()
    with pytest.warns(cb.CrossblockWarning, match=r"reordered.*to_numpy\(\)"):
        reordered = clone(model).fit(X, Y[::-1])
    assert_allclose(reordered.x_weights_, clone(model).fit(X, Y).x_weights_)
