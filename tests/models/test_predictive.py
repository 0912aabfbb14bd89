"""PLS regression and PLS-DA against the textbook, and the identities that they obey."""

import inspect

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cross_decomposition
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import crossblock as cb
from tests.models.textbook import assert_close, fit_pls, generate_measurements, standardize_columns

X, y, Y = generate_measurements()
NEW = generate_measurements(60)[0]
seeds, scales = st.integers(0, 10**6), st.sampled_from(["standard", "pareto", "none"])
shapes = st.sampled_from([(12, 5), (15, 90), (400, 6)])


@given(seeds, shapes, scales, st.sampled_from(["ab", "abcd", ""]))
def test_fitted_tables_match_textbook_pls(seed, shape, scale, classes):
    X, y, Y = generate_measurements(*shape, seed, classes or "abc")
    if classes:
        model, Y = cb.PLSDA(3, scale=scale).fit(X, y), pd.get_dummies(y)
    else:
        model = cb.PLSRegression(3, scale=scale).fit(X, Y)
    expected = fit_pls(X, Y, 3, scale)
    for name, table in expected.tables.items():
        assert_close(getattr(model, name), table)
    assert_close((model.predict_indicators if classes else model.predict)(X), expected.fitted)
    assert_close(X @ model.coef_.T + model.intercept_, expected.fitted)
    assert_close(model.transform(X), model.x_scores_)
    assert_close(model.transform_y(y if classes else Y, X), model.y_scores_)

    U, T = expected.tables["x_weights_"], expected.tables["x_scores_"]
    x, y = (
        ((T.T @ Z) ** 2).sum(axis=1) / (T**2).sum(axis=0) / (Z**2).sum()
        for Z in (expected.X1, expected.Y1)
    )
    assert_close(model.summary(), np.column_stack([x, x.cumsum(), y, y.cumsum()]))
    assert_close(model.explained_variance_, [x, y])
    assert_close(model.vip_, np.sqrt(len(U) * U**2 @ y / y.sum()))
    assert_close(model.x_correlations_, np.corrcoef(X.T, T.T)[:-3, -3:])


def test_regression_matches_scikit_learn_and_least_squares():
    peer = cross_decomposition.PLSRegression(3).fit(X, Y["fat"])
    assert_close(cb.PLSRegression(3).fit(X, Y["fat"]).predict(NEW), peer.predict(NEW))
    assert_close(
        cb.PLSRegression(6).fit(X, Y).coef_.T, np.linalg.lstsq(X - X.mean(), Y - Y.mean())[0]
    )
    assert cb.PLSRegression().fit(X, Y[["fat"]]).predict(NEW).shape == (60, 1)


@given(seeds, shapes)
def test_weights_and_scores_are_orthogonal_and_nested(seed, shape):
    X, y, _ = generate_measurements(*shape, seed)
    large, small = cb.PLSDA(5).fit(X, y), cb.PLSDA(2).fit(X, y)
    assert_close(large.x_weights_.T @ large.x_weights_, np.eye(5))
    assert_close(large.x_scores_.corr(), np.eye(5))
    for name in ("x_weights_", "y_weights_", "x_scores_", "y_scores_", "centroids_"):
        assert_close(getattr(large, name)[[1, 2]], getattr(small, name))
    assert_array_equal(large.predict(X, n_components=2), small.predict(X))


@pytest.mark.parametrize("size", [1, 2, 4])
def test_classic_rules_match_definitions(size):
    kept = (y != "a") | (np.arange(24) < 12)
    model, labels = cb.PLSDA(4).fit(X[kept], y[kept]), y[kept]
    T, new = model.x_scores_.iloc[:, :size], model.transform(NEW)[:, :size]
    G = T.groupby(labels).mean()
    within = np.linalg.inv(np.atleast_2d(np.cov((T - G.loc[labels].to_numpy()).T)))
    assert_close(model.centroids_.iloc[:, :size], G)
    for rule, distances in {
        "max": -model.predict_indicators(NEW, n_components=size),
        "centroid": cdist(new, G),
        "mahalanobis": cdist(new, G, "mahalanobis", VI=within),
    }.items():
        expected = model.classes_[distances.argmin(axis=1)]
        assert_array_equal(model.predict(NEW, n_components=size, distance=rule), expected)
        refitted = cb.PLSDA(size, distance=rule).fit(X[kept], labels)
        assert_array_equal(
            refitted.classes_[refitted.decision_function(NEW).argmax(axis=1)], expected
        )
        assert not hasattr(refitted, "predict_proba")


def test_binary_model_has_two_coefficient_rows_and_one_decision_value():
    model = cb.PLSDA(distance="calibrated").fit(X, y == "a")
    chances, decision = model.predict_proba(NEW), model.decision_function(NEW)
    assert model.coef_.shape == (2, 6)
    assert_close(chances.sum(axis=1), np.ones(60))
    assert_close(np.log(chances[:, 1] / chances[:, 0]), decision)
    assert_array_equal(model.predict(NEW), decision > 0, strict=True)


def test_calibrated_rule_detects_minority_class_in_wide_data():
    rng, case = np.random.default_rng(0), np.arange(500) % 4 == 0
    X = rng.normal(size=(500, 2000)) + np.outer(case, np.arange(2000) < 50)
    model = cb.PLSDA(distance="calibrated").fit(X[:80], case[:80])
    actual = pd.Series(model.predict(X[80:]) == case[80:]).groupby(case[80:]).mean()
    assert actual.min() > 0.8


@pytest.mark.parametrize(
    "model",
    [
        cb.PLSDA(3),
        cb.PLSDA(impute="minimum", preprocess="log"),
        cb.PLSRegression(scale="pareto"),
        cb.SparsePLSDA(keep=3),
        cb.OPLSRegression(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shape", [(24, 6), (18, 40)])
def test_integer_weight_equals_repeated_rows(model, shape):
    X, y, Y = generate_measurements(*shape)
    X.iloc[[1, 5], [2, 3]] = np.nan
    target, counts = y if hasattr(model, "distance") else Y["fat"], np.resize([2, 1, 0, 3], len(X))
    rows = np.repeat(range(len(X)), counts)
    weighted = clone(model).fit(X, target, sample_weight=counts)
    repeated = clone(model).fit(X.iloc[rows], target.iloc[rows])
    for name in ("coef_", "intercept_", "vip_", "x_loadings_", "selectivity_ratio_"):
        assert_close(getattr(weighted, name), getattr(repeated, name))
    assert_close(weighted.x_scores_.iloc[rows], repeated.x_scores_)
    assert_close(weighted.explained_variance_, repeated.explained_variance_)


def test_zero_weight_row_does_not_change_limits():
    extreme, model = X.mul([100] + [1] * 23, axis=0), cb.PLSDA(outlier_limits=True)
    expected = model.fit(X[1:], y[1:]).outlier_limits_
    assert_close(model.fit(extreme, y, [0] + [1] * 23).outlier_limits_, expected)


def test_selectivity_ratio_is_explained_over_residual_variance_after_target_projection():
    model, Z = cb.PLSRegression(3).fit(X, Y), standardize_columns(X)
    for response, t in zip(Y, standardize_columns(model.predict(X)).T, strict=True):
        explained = np.outer(t, t @ Z / (t @ t))
        assert_close(model.selectivity_ratio_[response], explained.var(0) / (Z - explained).var(0))


@pytest.mark.parametrize("model", [cb.PLSDA(3), cb.OPLSDA(2)], ids=repr)
def test_diagnostics_equal_hotelling_t2_and_squared_residual(model):
    model = clone(model).set_params(outlier_limits=True).fit(X, y == "a")
    tables, Z = fit_pls(X, pd.get_dummies(y == "a"), 3).tables, (NEW - X.mean()) / X.std()
    T, actual = Z.to_numpy() @ tables["x_rotations_"], model.diagnostics(NEW)
    assert actual.columns.tolist() == ["t2", "q", "t2_outlier", "q_outlier"]
    assert actual.index.equals(NEW.index)
    assert_close(actual["t2"], (T**2 / tables["x_scores_"].var(axis=0, ddof=1)).sum(axis=1))
    assert_close(actual["q"], ((Z - T @ tables["x_loadings_"].T) ** 2).sum(axis=1))
    assert_close(model.diagnostics()[["t2", "q"]], model.diagnostics(X)[["t2", "q"]])
    assert model.diagnostics(X.head(1) * 9)[["t2_outlier", "q_outlier"]].all(axis=None)


@pytest.mark.parametrize(("n", "p"), [(40, 500), (200, 10)])
def test_diagnostics_flag_five_percent_of_samples(n, p):
    rng, new, training = np.random.default_rng(0), [], []
    for _ in range(20):
        hidden = rng.normal(size=(n + 200, 3))
        X = hidden @ rng.normal(size=(3, p)) + 2 * rng.normal(size=(n + 200, p))
        model = cb.PLSDA(outlier_limits=True).fit(X[:n], hidden[:n, 0] > 0)
        new.append(model.diagnostics(X[n:]))
        training.append(model.diagnostics())
    for actual in (new, training):
        assert pd.concat(actual)[["t2_outlier", "q_outlier"]].mean().between(0.02, 0.08).all()


@pytest.mark.parametrize(
    ("kind", "defaults"),
    [
        (cb.PLSDA, {"n_components": 2, "distance": "shrunk"}),
        (cb.PLSRegression, {"n_components": 2}),
        (cb.SparsePLSDA, {"n_components": 2, "keep": "auto", "variable_groups": None}),
        (cb.SparsePLSRegression, {"n_components": 2, "keep_y": None, "l1_ratio": 0.0}),
        (cb.OPLSDA, {"n_orthogonal": 1, "distance": "shrunk"}),
        (cb.OPLSRegression, {"n_orthogonal": 1}),
    ],
)
def test_public_parameters_and_attributes_match_manual(kind, defaults):
    shared = {"scale": "standard", "impute": "mean", "preprocess": None, "random_state": 0}
    shared |= {"max_components": 10, "outlier_limits": False}
    assert kind().get_params().items() >= (defaults | shared).items()
    options = inspect.signature(kind).parameters.values()
    assert [o.name for o in options if o.kind != o.KEYWORD_ONLY] == list(defaults)[:1]
    with pytest.raises(NotFittedError):
        kind().predict(X)

    classifies = hasattr(kind, "distance")
    model = kind().fit(X, y.replace("c", "b") if classifies else Y["fat"])
    responses, components = ["a", "b"] if classifies else ["fat"], [1, 2]
    assert model.summary().index.tolist() == components
    for names, labels in [
        ("x_weights_ x_loadings_ x_rotations_", X.columns),
        ("x_scores_ y_scores_", X.index),
        ("y_weights_ y_loadings_" + " centroids_" * classifies, responses),
    ]:
        for table in (getattr(model, name) for name in names.split()):
            assert table.index.tolist() == list(labels)
            assert table.columns.tolist() == components[: defaults.get("n_components", 1)]
    assert not hasattr(model, "outlier_limits_")
    assert model.vip_.index.equals(X.columns)
    for array in (model.coef_, model.intercept_, model.predict(X), model.transform(X)):
        assert type(array) is np.ndarray


def test_mutating_returned_table_does_not_modify_model():
    for model in (cb.PLSDA().fit(X, y), cb.PLSRegression().fit(X, Y), cb.PLSCA().fit(X, y)):
        for name in dir(type(model)):
            table = getattr(model, name, None)
            if isinstance(table, pd.Series | pd.DataFrame):
                before = table.copy()
                table.iloc[:] = table.to_numpy()[::-1].copy()
                assert getattr(model, name).equals(before), name
