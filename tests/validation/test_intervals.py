"""Confidence intervals of scores, test sets, model comparison and prediction intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import crossblock as cb
from benchmarks.calibration.scores import DESIGNS, Design, measure_scores
from crossblock.validation.verdict import verdict


def draw_samples(model, target_count=1, n=60, seed=0, **options):
    design = Design(model, n, 20, 0.5, target_count, **options)
    return design.draw_samples(np.random.default_rng(seed), n)


@pytest.mark.parametrize("cv", [None, "loo", ShuffleSplit(8, test_size=9, random_state=0)])
@pytest.mark.parametrize(
    ("model", "target_count"),
    [(cb.PLSDA(), 2), (cb.PLSDA("auto"), 3), (cb.PLSRegression(), 1), (cb.PLSRegression(), 3)],
)
def test_intervals_surround_the_model_scores_and_widen_with_the_level(model, target_count, cv):
    X, y, _ = draw_samples(model, target_count, 30)
    result = cb.cross_validate(model, X, y, cv=cv, repeats=2)
    narrow, wide = result.confidence_interval(0.8), result.confidence_interval()
    assert_allclose(wide["estimate"], result.model_scores[wide.index].astype(float))
    bounds = [wide["low"], narrow["low"], wide["estimate"], narrow["high"], wide["high"]]
    assert (np.diff(bounds, axis=0) > 0).all()


@pytest.mark.parametrize("name", ["3 classes, 60 x 100", "1 response, 20 groups of 4"])
def test_intervals_cover_the_population_scores(name):
    row = measure_scores(np.random.default_rng(0), DESIGNS[name], run_count=25)
    assert row["lowest coverage"] >= 0.84  # 4 of 25


@pytest.mark.parametrize("class_count", [2, 3])
def test_class_scores_match_scikit_learn(class_count):
    model = cb.PLSDA()
    model.fit(*draw_samples(model, class_count)[:2])
    X, y, _ = draw_samples(model, class_count, 47, seed=1)
    X[10:20] = X[:10]  # ties
    result, predicted = cb.evaluate_test_set(model, X, y, positive=1), model.predict(X)
    values = model.decision_function(X)
    values = np.column_stack([-values, values]) if class_count == 2 else values
    margins = [values[:, c] - np.delete(values, c, 1).max(1) for c in range(class_count)]
    expected = {
        "balanced_error": 1 - metrics.balanced_accuracy_score(y, predicted),
        "error": np.mean(y != predicted),
        "auc": np.mean([metrics.roc_auc_score(y == c, m) for c, m in enumerate(margins)]),
        "sensitivity": np.mean(predicted[y == 1] == 1),
        "specificity": np.mean(predicted[y != 1] != 1),
    }
    assert result.scores["estimate"].to_dict() == pytest.approx(expected)
    assert_allclose(result.confusion, metrics.confusion_matrix(y, predicted))
    wilson = stats.binomtest(int(np.sum(y != predicted)), 47).proportion_ci(method="wilson")
    assert_allclose(result.scores.loc["error", ["low", "high"]], wilson, atol=0.01)


def test_regression_scores_match_their_definitions():
    model = cb.PLSRegression()
    model.fit(*draw_samples(model)[:2])
    X, Y, _ = draw_samples(model, seed=1)
    y, predicted = Y[:, 0] + 0.5, model.predict(X)[:, 0]
    scores, errors = cb.evaluate_test_set(model, X, y).scores, predicted - y
    expected = {
        "q2": metrics.r2_score(y, predicted),
        "rmse": metrics.root_mean_squared_error(y, predicted),
        "bias": errors.mean(),
        "sep": errors.std(ddof=1),
        "slope": stats.linregress(predicted, y).slope,
        "rpd": y.std(ddof=1) / errors.std(ddof=1),
    }
    assert scores["estimate"].to_dict() == pytest.approx(expected)
    t_interval = stats.ttest_1samp(errors, 0).confidence_interval()
    assert_allclose(scores.loc["bias", ["low", "high"]], t_interval)


@pytest.mark.parametrize(
    ("model", "target_count"), [(cb.PLSDA(), 2), (cb.PLSRegression(), 2), (cb.PLSC(), 3)]
)
def test_copies_within_groups_do_not_narrow_the_intervals(model, target_count):
    model.fit(*draw_samples(model, target_count)[:2])
    X, y, _ = draw_samples(model, target_count, 100, seed=1, is_skewed=True)
    rows = np.repeat(np.arange(100), 9)
    single, grouped, ungrouped = (
        cb.evaluate_test_set(model, X[r], y[r], groups=g).scores.eval("high - low")
        for r, g in [(slice(None), None), (rows, rows), (rows, None)]
    )
    assert_allclose(grouped, single, rtol=0.3)
    assert (ungrouped < grouped / 2).all()


def test_test_set_is_matched_by_label_also_through_a_pipeline():
    X, y = cb.datasets.load_wine()
    model = cb.PLSDA().fit(X[::2], y[::2])
    expected = cb.evaluate_test_set(model, X[1::2], y[1::2]).scores
    pipeline = make_pipeline(StandardScaler(), cb.PLSDA()).fit(X[::2], y[::2])
    for fitted, X_test in [(model, X.iloc[1::2, ::-1]), (pipeline, X[1::2])]:
        with pytest.warns(cb.CrossblockWarning, match="reordered"):
            result = cb.evaluate_test_set(fitted, X_test, y[1::2][::-1])
        pd.testing.assert_frame_equal(result.scores, expected)
    with pytest.warns(cb.CrossblockWarning, match="88 of the 177 test samples"):
        cb.evaluate_test_set(model, X[1:], y[1:])


def test_undetermined_scores_are_missing():
    X, y = cb.datasets.load_wine()
    one_class = cb.evaluate_test_set(cb.PLSDA().fit(X[9:], y[9:]), X[:9], y[:9])
    assert one_class.scores.loc["auc"].isna().all()
    assert one_class.scores.loc["balanced_error", "high"] > 0.3
    assert "AUC unknown" in repr(one_class)
    response = X.pop("hue")
    one_row = cb.evaluate_test_set(cb.PLSRegression().fit(X[1:], response[1:]), X[:1], response[:1])
    assert one_row.scores["estimate"].dropna().index.tolist() == ["rmse", "bias"]
    assert one_row.scores[["low", "high"]].isna().all(axis=None)


def test_invalid_test_set_arguments_raise_input_errors():
    X, y, _ = draw_samples(cb.PLSDA(), 2)
    model = cb.PLSDA().fit(X, y)
    for target, options, message in [
        (y + 1, {}, "no class '2'"),
        (y[1:], {}, "same length"),
        (y, {"positive": 7}, "classes are"),
        (y, {"level": 95}, "between 0 and 1"),
    ]:
        with pytest.raises(cb.InputError, match=message):
            cb.evaluate_test_set(model, X, target, **options)


def test_comparison_is_paired_and_antisymmetric():
    X, y, _ = draw_samples(cb.PLSRegression())
    a, b = (cb.cross_validate(cb.PLSRegression(count), X, y) for count in (2, 3))
    difference, first = cb.compare_models(a, b), a.confidence_interval()
    assert_allclose(difference["estimate"], (first - b.confidence_interval())["estimate"])
    assert_allclose(cb.compare_models(b, a), -difference[["estimate", "high", "low"]])
    assert (difference.eval("high - low") < first.eval("high - low") / 2).all()


def test_comparison_requires_identical_samples_target_and_folds():
    X, y, _ = draw_samples(cb.PLSRegression())
    model = cb.PLSRegression()
    cv = cb.cross_validate(model, X, y)
    for other, message in [
        (cb.cross_validate(model, X, y, random_state=1), "different folds"),
        (cb.cross_validate(model, X, y, repeats=2), "different folds"),
        (cb.cross_validate(model, X, y + 1), "different targets"),
        (cb.cross_validate(model, X[1:], y[1:]), "same samples"),
        (model, "results of cross_validate"),
    ]:
        with pytest.raises(cb.InputError, match=message):
            cb.compare_models(cv, other)


def test_prediction_interval_is_saved_and_reset_by_fit(tmp_path):
    model = cb.PLSRegression()
    X, Y, _ = draw_samples(model, 2)
    cv = cb.cross_validate(model, X, Y)
    cb.calibrate_prediction_interval(model.fit(X, Y), cv).save(tmp_path / "model.npz")
    bounds = cb.load(tmp_path / "model.npz").predict_interval(X)
    assert_allclose(bounds["estimate"], model.predict(X))
    pd.testing.assert_frame_equal(bounds, model.predict_interval(X))
    with pytest.raises(cb.InputError, match="needs held-out residuals"):
        model.fit(X, Y + 1).predict_interval(X)
    with pytest.raises(cb.InputError, match="different samples or responses"):
        cb.calibrate_prediction_interval(model, cv)


def test_verdict_has_intervals_and_integer_labels():
    X, y, _ = draw_samples(cb.PLSDA(), 2)
    cv = cb.cross_validate(cb.PLSDA(), X, y + 1.0)
    result, (_, low, high) = verdict(cv, None), cv.confidence_interval().loc["balanced_error"]
    assert f"95% CI {low:.2f} to {high:.2f}" in result.headline
    error, low, high = cv.confidence_interval_by_target().loc[(2.0, "error")]
    assert f"'2' {error:.2f} ({low:.2f} to {high:.2f})" in result.details[0]
