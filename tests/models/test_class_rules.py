"""The shrunk rule, and tuning on the Brier loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score

import crossblock as cb
from tests import simulate
from tests.models import textbook


def compute_shrunk_scores(X, y, X_new, component_count):
    """(samples, classes) values of the formula in docs/methods.md."""
    indicators = np.eye(y.max() + 1)[y]
    fit = textbook.fit_pls(X, indicators, component_count)
    T, C, B, R = (
        fit.tables[name] for name in ("x_scores_", "x_loadings_", "y_loadings_", "x_rotations_")
    )
    noise = ((fit.X1 - T @ C.T) ** 2).sum() / (len(X) - 1 - component_count)
    shrinkage = np.clip(1 - noise * ((R @ B.T) ** 2).sum(0) / ((T @ B.T) ** 2).sum(0), 0, 1)
    deviations = T.std(axis=0)
    centroids = indicators.T @ (T / deviations) / indicators.sum(axis=0)[:, None]
    residuals = T / deviations - centroids[y]
    values, vectors = np.linalg.eigh(residuals.T @ residuals / len(X))
    slopes = centroids @ (vectors / np.maximum(values, 0.01)) @ vectors.T
    scores = (X_new - X.mean(axis=0)) / X.std(axis=0, ddof=1) @ R / deviations
    return scores @ slopes.T - shrinkage * np.vecdot(slopes, centroids) / 2


@pytest.mark.parametrize("column_count", [6, 80])
@pytest.mark.parametrize("class_count", [2, 3])
def test_shrunk_rule_matches_textbook_formula(strategy, class_count, column_count):
    X, y = simulate.generate_classes(32, column_count, class_count, signal=0.3)
    pairs = simulate.create_splits(32)
    result = cb.cross_validate(cb.PLSDA(3), X, y, cv=pairs)
    for size in (1, 3):
        expected = np.empty((32, class_count))
        for train, test in pairs:
            expected[test] = compute_shrunk_scores(X[train], y[train], X[test], size)
        assert_array_equal(result.predictions(size)[1], expected.argmax(axis=1))
        if class_count == 3:
            margins = [expected[:, c] - np.delete(expected, c, 1).max(axis=1) for c in range(3)]
            textbook.assert_close(result.decision_scores(size), np.transpose(margins))
    model = cb.PLSDA(3).fit(X[train], y[train])
    assert_array_equal(model.predict(X[test]), expected[test].argmax(axis=1))


@pytest.mark.parametrize(
    "model",
    [
        cb.PLSDA(scale="pareto", impute="minimum"),
        cb.PLSDA(scale="none", preprocess="log"),
        cb.OPLSDA(1),
        cb.SparsePLSDA(keep=30, distance="shrunk"),
    ],
    ids=str,
)
def test_held_out_shrunk_predictions_equal_refitted_predictions(strategy, model):
    X, y = simulate.generate_classes(40, 70, 2, signal=0.2, missing_share=0.05)
    pairs, expected = simulate.create_splits(40), np.empty(40)
    for train, test in pairs:
        expected[test] = clone(model).fit(X[train], y[train]).predict(X[test])
    assert_array_equal(cb.cross_validate(model, X, y, cv=pairs).predictions()[1], expected)


@pytest.mark.parametrize("model", [cb.PLSDA(), cb.OPLSDA()], ids=str)
def test_default_rule_detects_minority_class_in_wide_data(model):
    y = (np.arange(260) % 4 == 0).astype(int)
    X = np.random.default_rng(0).normal(size=(260, 2000))
    X[y == 1, :60] += 0.9
    model = clone(model).fit(X[:60], y[:60])
    assert balanced_accuracy_score(y[60:], model.predict(X[60:])) > 0.85
    assert balanced_accuracy_score(y[60:], model.predict(X[60:], distance="mahalanobis")) < 0.7


def test_default_rule_is_shrunk_for_dense_and_mahalanobis_for_sparse_models():
    models = cb.PLSDA(), cb.OPLSDA(), cb.SparsePLSDA()
    assert [model.distance for model in models] == ["shrunk", "shrunk", "mahalanobis"]


def test_auto_keep_retains_informative_variables_after_error_reaches_zero():
    """Misclassification is 0 with a few variables, whereas the Brier loss still falls."""
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 200))
    X[y == 1, :40] += 3
    model = cb.SparsePLSDA(1, keep_grid=[5, 40, 200]).fit(X, y)
    assert list(model.keep_) == [40]


def test_class_means_equal_means_of_observed_values():
    X, y = cb.datasets.load_wine()
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    actual = cb.PLSDA(impute="minimum").fit(X, y).class_means(X)
    assert_allclose(actual, X.groupby(y).mean().loc[actual.index, actual.columns])
