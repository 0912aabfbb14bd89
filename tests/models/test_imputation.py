"""`impute="auto"`: the choice between the mean and the detection limit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

import crossblock as cb
from crossblock.core.preprocessing import neighbours
from crossblock.validation.variables.table import variable_table
from tests import simulate


def simulate_absent_proteins(offset=20):
    """Proteins 0 to 3 are below the detection limit in class 0."""
    y = np.arange(40) % 2
    X = np.random.default_rng(0).normal(offset, 1, (40, 30))
    X[y == 0, :4] = np.nan
    return X, y


@pytest.mark.parametrize("offset", [20, 0, -20])
@pytest.mark.parametrize(
    "model", [cb.PLSDA(), cb.OPLSDA(), cb.SparsePLSDA(1, keep=4), cb.PLSRegression()], ids=str
)
def test_auto_detects_proteins_absent_from_one_class(model, offset):
    (X, y), model = simulate_absent_proteins(offset), clone(model).set_params(impute="auto")
    assert model.fit(X, y).impute_ == "minimum"
    assert np.mean(model.predict(X).round() == y) > 0.9
    assert cb.permutation_test(model, X, y, n_resamples=39).pvalue == 1 / 40


def test_auto_selects_mean_for_values_missing_at_random():
    X, y = simulate.generate_classes(60, 20, signal=0.6, missing_share=0.2)
    model = cb.PLSDA(impute="auto").fit(X, y)
    assert model.impute_ == "mean"
    assert_allclose(model.coef_, cb.PLSDA().fit(X, y).coef_)


@pytest.mark.parametrize("preprocess", [None, "log"])
def test_auto_fit_equals_fit_with_selected_imputation(preprocess, tmp_path):
    X, y = simulate_absent_proteins()
    auto, fixed = (
        cb.PLSDA(impute=impute, preprocess=preprocess, outlier_limits=True).fit(X, y)
        for impute in ("auto", "minimum")
    )
    auto.save(tmp_path / "model.npz")
    for model in (auto, cb.load(tmp_path / "model.npz")):
        assert model.impute_ == "minimum"
        assert_allclose(model.predict_indicators(X), fixed.predict_indicators(X))
        for data in (None, X):
            assert_allclose(*(m.diagnostics(data).astype(float) for m in (model, fixed)))


def test_bootstrap_uses_selected_imputation():
    auto, fixed = (
        cb.bootstrap(cb.PLSDA(impute=impute), *simulate_absent_proteins(), n_resamples=20)
        for impute in ("auto", "minimum")
    )
    assert_allclose(auto["vip"].to_frame(), fixed["vip"].to_frame())


def test_auto_is_selected_from_training_rows_only():
    X, y = simulate.generate_classes(40, 10, 2, signal=0.2, missing_share=0.2)
    model, pairs = cb.PLSDA(impute="auto"), simulate.create_splits(40, 8)
    result = cb.cross_validate(model, X, y, cv=pairs)
    models = [clone(model).fit(X[train], y[train]) for train, _ in pairs]
    assert list(result.choices["impute"]) == [fitted.impute_ for fitted in models]
    assert set(result.choices["impute"]) == {"mean", "minimum"}
    for fitted, (_, test) in zip(models, pairs, strict=True):
        assert_allclose(result.indicators().iloc[test], fitted.predict_indicators(X[test]))


def test_each_permutation_takes_best_imputation():
    X, y = simulate.generate_classes(signal=0, missing_share=0.2)
    auto, *fixed = (
        cb.permutation_test(cb.PLSDA(impute=impute), X, y, n_resamples=20).null_distribution
        for impute in ("auto", "mean", "minimum")
    )
    assert_allclose(auto, np.max(fixed, axis=0))


@pytest.mark.parametrize("impute", ["auto", "minimum", "mean"])
def test_highest_in_names_class_where_protein_is_present(impute):
    X, y = simulate_absent_proteins()
    table = variable_table(cb.PLSDA(impute=impute).fit(X, y), X=X)
    assert list(table["highest_in"].sort_index()[:4]) == [1] * 4


def test_highest_in_ignores_one_high_value_in_class_where_protein_is_mostly_absent():
    X, y = simulate_absent_proteins()
    X[0, 0] = 25
    assert variable_table(cb.PLSDA(impute="auto").fit(X, y), X=X)["highest_in"].sort_index().iloc[0]


@given(seed=st.integers(0, 999), missing_share=st.floats(0.05, 0.8))
def test_nearest_candidates_give_the_fill_of_a_full_sort(seed, missing_share):
    """Few distinct values make distances tie."""
    rng = np.random.default_rng(seed)
    distances = np.where(rng.random((9, 80)) < 0.1, np.inf, rng.integers(0, 6, (9, 80)))
    values = np.where(rng.random((80, 4)) < missing_share, np.nan, rng.normal(size=(80, 4)))
    donors = neighbours.DonorRows(values, rng.integers(1, 3, 80) * 1.0)
    cells = *np.indices((9, 4)).reshape(2, -1), np.zeros(36)
    partial, full = (neighbours._average_nearest(donors, distances, *cells, c) for c in (6, 80))
    np.testing.assert_array_equal(partial, full)
