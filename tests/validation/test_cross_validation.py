"""Cross-validation against a plain loop that refits the model."""

import pickle
from itertools import zip_longest

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, KFold, RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline

import crossblock as cb
from tests import simulate

pytestmark = pytest.mark.filterwarnings("ignore:Cross-validation selected")


def refit(model, X, y, pairs, method="predict", groups=None, **options):
    actual = {}
    for train, test in pairs:
        extra = {} if groups is None else {"groups": groups[train]}
        fitted = clone(model).fit(X[train], y[train], **extra)
        extra = {"groups": groups[test]} if getattr(model, "within_subject", False) else {}
        actual |= dict(zip(test, getattr(fitted, method)(X[test], **options, **extra), strict=True))
    return np.array([actual[row] for row in sorted(actual)])


@pytest.mark.parametrize(
    ("options", "p", "missing_share"),
    [
        ({}, 8, 0),
        ({"scale": "pareto"}, 70, 0),
        ({"scale": "none"}, 8, 0.1),
        ({"impute": "minimum"}, 70, 0.1),
        ({"impute": "minimum", "preprocess": "tss,log"}, 12, 0.1),
        ({"preprocess": "tss,log", "scale": "pareto"}, 70, 0.1),
        ({"preprocess": "log"}, 70, 0.1),
        ({"preprocess": "clr"}, 12, 0.1),
        ({"preprocess": "snv"}, 12, 0),
    ],
)
def test_every_strategy_equals_refit_loop(strategy, options, p, missing_share):
    X, y = simulate.generate_classes(38, p, signal=0.4, missing_share=missing_share)
    model, pairs = cb.PLSDA(3, distance="calibrated", **options), simulate.create_splits(38)
    result = cb.cross_validate(model, X, y, cv=pairs)
    for h in (1, 3):
        indicators = refit(model, X, y, pairs, "predict_indicators", n_components=h)
        assert_allclose(result.indicators(h), indicators, atol=1e-9)
        for rule in ("max", "centroid", "mahalanobis", "calibrated"):
            classes = refit(model, X, y, pairs, n_components=h, distance=rule)
            assert_array_equal(result.predictions(h, rule)[1], classes)
            scores, Y = result.scores.loc[rule, h], np.eye(3)[y]
            assert_allclose(scores["balanced_error"], 1 - balanced_accuracy_score(y, classes))
            assert_allclose(scores["error"], np.mean(classes != y))
            assert_allclose(scores["auc"], roc_auc_score(Y, result.decision_scores(h, rule)))
            assert_allclose(scores["q2"], r2_score(Y, indicators, multioutput="variance_weighted"))


@pytest.mark.parametrize("steps", ["log", "tss,log"])
@pytest.mark.parametrize("zero", [False, True])
def test_variable_observed_only_in_held_out_rows_gets_zero_weight(steps, zero):
    (X, y), pairs = simulate.generate_classes(40, missing_share=0.1), simulate.create_splits(40)
    X[1, 1] *= not zero
    (train, test), model = pairs[0], cb.PLSDA(preprocess=steps, impute="minimum")
    rare = np.column_stack([X, np.where(np.arange(40) == test[0], 5, np.nan)])
    expected = model.fit(X[train], y[train]).predict_indicators(X[test])
    actual = cb.cross_validate(model, rare, y, cv=pairs).indicators()
    assert_allclose(actual.loc[test], expected, atol=1e-9)


@pytest.mark.parametrize("steps", ["snv", "savgol:5:2", "clr", "tss", "tss,log"])
def test_variable_observed_only_in_held_out_rows_does_not_affect_others(steps):
    (X, Y), pairs = simulate.generate_responses(40), simulate.create_splits(40)
    (train, test), model = pairs[0], cb.PLSRegression(preprocess=steps)
    X[train, 4] = np.nan
    actual = cb.cross_validate(model, X, Y, cv=pairs).predictions().loc[test]
    weighted = model.fit(X, Y, np.isin(range(40), train))
    X[test, 4] *= 1000
    assert_allclose(cb.cross_validate(model, X, Y, cv=pairs).predictions().loc[test], actual)
    assert_allclose(weighted.predict(X[test]), actual)


def test_variable_proportional_to_row_totals_is_constant_after_tss():
    (X, y), pairs = simulate.generate_classes(40), simulate.create_splits(40)
    (train, test), model = pairs[0], cb.PLSDA(preprocess="tss,log")
    X = np.column_stack([X, X.sum(axis=1)])
    X /= np.exp(np.log(X[train, -1]).mean())
    X[test, 0] = np.nan
    expected = model.fit(X[train], y[train]).predict_indicators(X[test])
    actual = cb.cross_validate(model, X, y, cv=pairs).indicators()
    assert_allclose(actual.loc[test], expected, atol=1e-9)


def test_regression_equals_refit_loop(strategy, use_minimal_batches):
    (X, Y), pairs = simulate.generate_responses(missing_share=0.05), simulate.create_splits(30)
    predicted = refit(cb.PLSRegression(3), X, Y, pairs)
    use_minimal_batches()
    result = cb.cross_validate(cb.PLSRegression(3), X, Y, cv=pairs)
    assert_allclose(result.predictions()[1], predicted)
    assert_allclose(result.scores.loc[3, "rmse"], np.sqrt(((predicted - Y) ** 2).mean(axis=0)))
    assert_allclose(result.scores.loc[3, "bias"], (predicted - Y).mean(axis=0))
    assert_allclose(result.scores.loc[3, "q2"], r2_score(Y, predicted, multioutput="raw_values"))
    assert result.scores.index.names == ["n_components", "response"]


@pytest.mark.parametrize(
    "model",
    [
        cb.PLSDA("auto", distance="auto", max_components=4),
        cb.PLSDA(2, distance="auto"),
        cb.PLSDA("auto", within_subject=True, max_components=3),
        cb.PLSRegression("auto"),
        cb.OPLSRegression("auto", max_components=3),
        cb.SparsePLSDA(2, keep=[3, 5]),
        cb.SparsePLSDA("auto", max_components=3),
        cb.SparsePLSRegression(2),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:Cross-validation selected")
def test_tuning_and_selection_run_inside_each_fold(model):
    (X, y), groups = simulate.generate_classes(48, 30, signal=0.35), np.arange(48) % 16
    pairs = simulate.create_splits(48)
    result = cb.cross_validate(model, X, y, cv=pairs, groups=groups)
    assert_allclose(result.predictions()[1], refit(model, X, y, pairs, groups=groups), atol=1e-9)
    assert result.nested == (len(result.scores) == 1) == ("auto" in model.get_params().values())


@pytest.mark.parametrize("last", [cb.PLSDA(2), cb.PLSDA("auto", max_components=3)], ids=repr)
@pytest.mark.filterwarnings("ignore:The rows of . were reordered")
def test_pipeline_is_refitted_in_each_fold(last):
    (X, y), pairs = simulate.generate_classes(40, 300, signal=0), simulate.create_splits(40)
    pipeline = make_pipeline(SelectKBest(k=10), last)
    labelled = pd.DataFrame(X).rename(index="s{}".format), pd.Series(y).rename(index="s{}".format)
    result = cb.cross_validate(pipeline, labelled[0], labelled[1][::-1], cv=pairs)
    assert_array_equal(result.predictions()[1], refit(pipeline, X, y, pairs))
    assert result.predictions().index[0] == "s0"
    assert result.model_scores["balanced_error"] > 0.4


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("method", ["plsc", "plsca", "swapped", "snv", "tss,log"])
def test_descriptive_models_equal_refit_loop(method):
    X, Y, coding = simulate.generate_survey()
    model = {"plsca": cb.PLSCA(x_coding=coding), "plsc": cb.PLSC()}.get(method)
    if method == "plsc":
        X = X.drop(columns="type")
    elif method == "swapped":
        model, X, Y = (
            cb.PLSCA(y_coding=coding),
            pd.concat([Y, Y.add_suffix("b")[::-1].set_axis(Y.index)], axis=1),
            X,
        )
    elif model is None:
        model, X = (
            cb.PLSC(preprocess=method),
            pd.DataFrame(simulate.generate_classes(40, missing_share=0.1)[0]),
        )
    pairs, latent = simulate.create_splits(40), np.empty((2, 40, 2))
    for train, test in pairs:
        fitted = clone(model).fit(X.iloc[train], Y.iloc[train])
        latent[:, test] = fitted.transform(X.iloc[test]), fitted.transform_y(Y.iloc[test])
    result = cb.cross_validate(model, X, Y, cv=pairs)
    assert_allclose(result.predictions(2)[1], latent[..., 1].T, atol=1e-9)
    assert_allclose(
        result.scores["correlation"], [np.corrcoef(latent[..., h])[0, 1] for h in (0, 1)]
    )


@pytest.mark.parametrize(
    "model", [cb.PLSDA(3), cb.PLSDA("auto", distance="auto", max_components=3)], ids=repr
)
@pytest.mark.parametrize("change", [np.nan, 1e13])
def test_held_out_row_does_not_affect_fold_model(strategy, model, change):
    (X, y), pairs = (
        simulate.generate_classes(40, 12, missing_share=0.05),
        simulate.create_splits(40),
    )
    before = cb.cross_validate(model, X, y, cv=pairs)
    X[0, :6], y[0] = change, (y[0] + 1) % 3
    after = cb.cross_validate(model, X, y, cv=pairs[:1] if change > 0 else pairs)
    group_members = pairs[0][1][1:]
    assert_allclose(
        after.indicators().loc[group_members], before.indicators().loc[group_members], atol=1e-9
    )
    assert_array_equal(
        after.predictions().loc[group_members], before.predictions().loc[group_members]
    )


def test_folds_are_pooled_and_repeats_averaged():
    X, y = simulate.generate_classes(signal=0.3)
    splitter = RepeatedStratifiedKFold(n_splits=3, n_repeats=4, random_state=0)
    result = cb.cross_validate(cb.PLSDA(), X, y, cv=splitter)
    errors = [1 - balanced_accuracy_score(y, actual) for _, actual in result.predictions().items()]
    selected_scores = result.model_scores
    assert (result.n_folds, result.n_repeats) == (3, 4)
    assert_allclose(
        [selected_scores["balanced_error"], selected_scores["balanced_error_sd"]],
        [np.mean(errors), np.std(errors, ddof=1)],
    )
    assert_allclose(result.class_errors().mean(), selected_scores["balanced_error"])
    assert_allclose(result.confusion().sum(axis=1), np.bincount(y))
    assert f"{selected_scores['balanced_error']:.2f} (chance 0.67)" in repr(
        pickle.loads(pickle.dumps(result))
    )


def test_partial_overlapping_splits_are_pooled():
    (X, Y), groups = simulate.generate_responses(k=1), np.repeat(np.arange(10), [2, 4] * 5)
    splitter = GroupShuffleSplit(6, test_size=0.6, random_state=1)
    result = cb.cross_validate(cb.PLSRegression(), X, Y[:, 0], cv=splitter, groups=groups)
    expected = [[] for _ in X]
    for train, test in splitter.split(X, groups=groups):
        predicted = refit(cb.PLSRegression(), X, Y[:, 0], [(train, test)])
        for row, value in zip(test, predicted, strict=True):
            expected[row].append(value)
    expected = np.array(list(zip_longest(*expected, fillvalue=np.nan))).T
    assert_allclose(result.predictions(), expected)
    assert_allclose(result.model_scores["rmse"], np.sqrt(np.nanmean((expected - Y) ** 2)))


def test_result_is_independent_of_batches_and_workers(use_minimal_batches):
    X, y = simulate.generate_classes(signal=0.3)
    first = cb.cross_validate(cb.PLSDA(3), X, y).scores
    use_minimal_batches()
    pd.testing.assert_frame_equal(cb.cross_validate(cb.PLSDA(3), X, y, n_jobs=2).scores, first)
    assert not cb.cross_validate(cb.PLSDA(3), X, y, random_state=1).scores.equals(first)


def test_class_absent_from_training_fold_is_never_predicted():
    X, _ = simulate.generate_classes(42)
    y = np.array(["a", "b"] * 20 + ["c"] * 2)
    pairs = [(np.arange(30), np.arange(30, 42)), (np.arange(30, 42), np.arange(30))]
    with pytest.warns(cb.CrossblockWarning, match="'c'"):
        result = cb.cross_validate(cb.PLSDA(distance="calibrated"), X, y, cv=pairs)
    assert result.scores.notna().all(axis=None)
    for rule in ("max", "centroid", "mahalanobis"):
        expected = refit(cb.PLSDA(distance=rule), X, y, pairs[:1])
        assert_array_equal(result.predictions(distance=rule)[1][30:], expected)


def test_column_constant_in_one_fold_equals_refit(strategy):
    (X, y), pairs = simulate.generate_classes(), simulate.create_splits(30)
    spiked = np.column_stack([X, np.where(np.arange(30) == 20, 7.3, 0.1)])
    with_variable, without = (
        cb.cross_validate(cb.PLSDA(), table, y, cv=pairs).indicators() for table in (spiked, X)
    )
    assert_allclose(with_variable.iloc[::4], without.iloc[::4], atol=1e-9)


def test_components_beyond_fold_rank_warn():
    X, Y = simulate.generate_responses(8, 20)
    with pytest.warns(cb.CrossblockWarning, match="only 5 of the 9"):
        result = cb.cross_validate(cb.PLSRegression(9), X, Y)
    assert result.scores.notna().all(axis=None)
    assert_allclose(result.predictions(9), result.predictions(6))


def test_default_folds_adapt_and_invalid_counts_raise_input_error():
    X, Y = simulate.generate_responses(8)
    assert cb.cross_validate(cb.PLSRegression(1), X, Y, groups=np.arange(8) // 2).n_folds == 4
    with pytest.raises(cb.InputError, match="from 2 to 8, or 'loo'"):
        cb.cross_validate(cb.PLSRegression(1), X, Y, cv=10)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([([0, 1, 2], [2, 3])], "no row among both"),
        ([([0, 1, 2], [99])], "from 0 to 29"),
        ([([0, 1, 1], [5])], "twice"),
        ([(np.arange(1, 30), [0])], "would leak"),
        (KFold(4, shuffle=True, random_state=0), "would leak"),
        ([], "no splits"),
        ("all", "'loo'"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_invalid_splits_raise_input_error(cv, message):
    with pytest.raises(cb.InputError, match=message):
        cb.cross_validate(
            cb.PLSDA(), *simulate.generate_classes(), cv=cv, groups=np.arange(30) // 2
        )


def test_empty_sample_is_excluded():
    (X, y), pairs = simulate.generate_classes(), simulate.create_splits(30)
    X[5] = np.nan
    with pytest.warns(cb.CrossblockWarning, match="sample '5'"):
        result = cb.cross_validate(cb.PLSDA(), X, y, cv=pairs)
    without = [(train[train != 5], test[test != 5]) for train, test in pairs]
    assert_array_equal(result.predictions()[1], refit(cb.PLSDA(), X, y, without))


def test_separable_classes_select_default_rule_and_smallest_best_model():
    X, y = simulate.generate_classes(40, 20, k=2, signal=5)
    assert cb.PLSDA("auto", distance="auto").fit(X, y).distance_ == "shrunk"
    best = cb.cross_validate(cb.PLSDA(5), X, y).best
    assert (best["n_components"], best["distance"]) == (1, "max")


def test_best_is_simplest_model_within_one_standard_error():
    X, Y = simulate.generate_responses(60, 15, k=1, seed=3)
    result = cb.cross_validate(cb.PLSRegression(8), X, Y, repeats=3)
    losses = np.array([((result.predictions(h) - Y) ** 2).mean(axis=1) for h in range(1, 9)])
    lowest = losses[losses.mean(axis=1).argmin()]
    is_within_standard_error = losses.mean(axis=1) <= lowest.mean() + lowest.std(ddof=1) / np.sqrt(
        60
    )
    assert (
        1
        < result.best["n_components"]
        == 1 + is_within_standard_error.argmax()
        < 1 + losses.mean(axis=1).argmin()
    )
    assert (
        cb.PLSRegression("auto", max_components=8).fit(X, Y).n_components_
        == 1 + is_within_standard_error.argmax()
    )


@pytest.mark.filterwarnings("error:Cross-validation selected")
def test_best_at_maximum_size_is_reported():
    with pytest.warns(cb.CrossblockWarning, match="Raise max_components"):
        cb.PLSRegression("auto", max_components=2).fit(*simulate.generate_responses(80, 10))


def test_replicates_of_noise_score_at_chance_only_with_groups():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20), 3)
    X, y = rng.normal(size=(20, 200))[groups] + rng.normal(size=(60, 200)) / 5, groups % 2
    model = cb.PLSDA("auto", max_components=5)
    assert cb.cross_validate(model, X, y, repeats=2).model_scores["balanced_error"] < 0.1
    for cv in (5, GroupKFold()):
        result = cb.cross_validate(model, X, y, cv=cv, repeats=2, groups=groups)
        assert result.model_scores["balanced_error"] > 0.3


def test_auto_beats_classic_rules_on_wide_unbalanced_data():
    rng, y = np.random.default_rng(0), np.arange(500) % 4 == 0
    X = rng.normal(size=(500, 5000)) + np.outer(y, np.arange(5000) < 200) * 0.4
    model = cb.PLSDA(distance="auto").fit(X[:100], y[:100])
    errors = {
        rule: 1 - balanced_accuracy_score(y[100:], model.predict(X[100:], distance=rule))
        for rule in (None, "max", "centroid", "mahalanobis")
    }
    assert errors.pop(None) < min(errors.values()) - 0.15


def test_selection_frequency_is_share_of_folds():
    (X, y), pairs = simulate.generate_classes(40, 30), simulate.create_splits(40)
    model = cb.SparsePLSDA(2, keep=4)
    chosen = [clone(model).fit(X[train], y[train]).x_weights_.any(axis=1) for train, _ in pairs]
    assert_allclose(
        cb.cross_validate(model, X, y, cv=pairs).selection_frequency, np.mean(chosen, axis=0)
    )


def test_held_out_scores_use_signs_of_full_model():
    X, y = simulate.generate_classes(60, signal=2)
    model = cb.PLSDA().fit(X, y)
    held_out = cb.cross_validate(cb.PLSDA(4), X, y).x_scores(model)
    assert (held_out.corrwith(model.x_scores_) > 0.9).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": GroupKFold(3)}, "GroupKFold cannot split"),
        ({"cv": [1, 2, 3] * 10}, "PredefinedSplit"),
        ({"groups": simulate.generate_classes()[1]}, "are in one group"),
    ],
)
def test_invalid_arguments_give_explanatory_errors(options, message):
    with pytest.raises(cb.InputError, match=message):
        cb.cross_validate(cb.PLSDA(), *simulate.generate_classes(), **options)


def test_summary_reports_rule_that_ignores_minority_class():
    y = np.arange(40) % 4 == 0
    X = np.random.default_rng(0).normal(size=(40, 5000)) + np.outer(y, np.arange(5000) < 100) * 0.9
    result = cb.cross_validate(cb.PLSDA(distance="mahalanobis"), X, y, repeats=2)
    assert "hardly ever picks 'True'" in repr(result)


def test_summary_lists_worst_of_many_classes():
    X, y = simulate.generate_classes(150, k=14)
    result = cb.cross_validate(cb.PLSDA(3), X, y, repeats=1)
    (line,) = [line for line in repr(result).splitlines() if "by class" in line]
    assert line.count("(") == 12
    assert f"highest: '{result.class_errors().idxmax()}' " in line
