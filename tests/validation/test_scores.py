"""Held-out scores agree with the class rule, the splitter, the test statistic and the verdict."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import (
    LeavePOut,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedShuffleSplit,
    TimeSeriesSplit,
)

import crossblock as cb
from crossblock.validation.verdict import verdict
from tests import simulate


def simulate_doses():
    y = np.arange(45) % 3
    return np.random.default_rng(0).normal(size=(45, 20)) + 3 * y[:, None], y


@pytest.mark.parametrize("distance", ["shrunk", "mahalanobis", "centroid", "calibrated"])
def test_auc_is_one_for_separable_ordered_classes(distance):
    model = cb.PLSDA(1, distance=distance)
    scores = cb.cross_validate(model, *simulate_doses(), repeats=2).model_scores
    assert (scores["balanced_error"], scores["auc"]) == (0, 1)
    assert cb.permutation_test(model, *simulate_doses(), n_resamples=1).statistic > 0.99


@pytest.mark.parametrize("class_count", [2, 4])
def test_auc_equals_scikit_learn_auc_of_decision_scores(class_count):
    X, y = simulate.generate_classes(50, 8, class_count, signal=0.5)
    result = cb.cross_validate(cb.PLSDA(), X, y, repeats=1)
    expected = roc_auc_score(np.eye(class_count)[y], result.decision_scores())
    assert_allclose(result.model_scores["auc"], expected)


@pytest.mark.parametrize(
    "splitter",
    [LeavePOut(2), ShuffleSplit(12, test_size=0.2, random_state=0), TimeSeriesSplit(3)],
    ids=lambda splitter: type(splitter).__name__,
)
def test_q2_pools_predictions_of_splitter_without_repeats(splitter):
    (X, y), model = simulate.generate_responses(14, 3, 1), cb.PLSRegression()
    pairs = list(splitter.split(X))
    predicted = [clone(model).fit(X[train], y[train]).predict(X[test]) for train, test in pairs]
    expected = r2_score(np.concatenate([y[test] for _, test in pairs]), np.concatenate(predicted))
    assert_allclose(cb.cross_validate(model, X, y, cv=splitter).model_scores["q2"], expected)
    assert_allclose(
        cb.permutation_test(model, X, y, cv=splitter, n_resamples=1).statistic, expected
    )


def test_repeated_kfold_keeps_its_repeats():
    splitter = RepeatedKFold(n_splits=3, n_repeats=4, random_state=0)
    assert cb.cross_validate(cb.PLSDA(), *simulate.generate_classes(), cv=splitter).n_repeats == 4


def test_overlapping_test_sets_give_auc_and_one_count_per_sample():
    splitter = StratifiedShuffleSplit(30, test_size=0.2, random_state=0)
    result = cb.cross_validate(cb.PLSDA(), *simulate_doses(), cv=splitter)
    assert result.model_scores["auc"] > 0.99
    assert_allclose(result.confusion().to_numpy().sum(), result.predictions()[1].count())


def test_statistic_equals_reported_q2_for_responses_in_different_units():
    (X, Y), pairs = simulate.generate_responses(), simulate.create_splits(30)
    arguments = cb.PLSRegression(scale="none"), X, Y * [1e4, 1e-2]
    assert_allclose(
        cb.permutation_test(*arguments, cv=pairs, n_resamples=1).statistic,
        cb.cross_validate(*arguments, cv=pairs).model_scores["q2"],
    )


def test_tuning_weights_responses_equally_whatever_their_units():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(60, 2))
    X = factors @ rng.normal(size=(2, 20)) + 0.1 * rng.normal(size=(60, 20))
    Y = (factors + [1.5, 0.05] * rng.normal(size=(60, 2))) * [1e4, 1e-2]
    model = cb.PLSRegression("auto", scale="none").fit(X, Y)
    assert r2_score(Y[:, 1], model.predict(X)[:, 1]) > 0.95


@pytest.mark.parametrize("model", [cb.PLSC(3), cb.PLSCA(3)], ids=str)
def test_verdict_agrees_with_count_of_significant_components(model):
    rng, decisions = np.random.default_rng(0), set()
    for factor in 0.35 * rng.normal(size=(20, 40, 1)):
        X, Y = (factor + rng.normal(size=(40, p)) for p in (12, 5))
        test = cb.permutation_test(model, X, Y, n_resamples=39)
        result = verdict(None, test)
        assert result.beats_chance == (test.components["pvalue"] <= 0.05).any()
        assert result.beats_chance == ("Components beyond chance" in str(result))
        decisions.add(result.beats_chance)
    assert decisions == {False, True}


@pytest.mark.parametrize("class_count", [2, 3])
def test_scores_do_not_depend_on_the_batches_of_model_sizes(monkeypatch, class_count):
    y = np.arange(47) % class_count
    X = np.random.default_rng(0).normal(size=(47, 8)) + y[:, None] / 2
    expected = cb.cross_validate(cb.PLSDA(4), X, y).scores
    monkeypatch.setattr("crossblock.validation.results.predictive.CACHE_SIZE", 1)
    np.testing.assert_allclose(cb.cross_validate(cb.PLSDA(4), X, y).scores, expected, atol=1e-12)
