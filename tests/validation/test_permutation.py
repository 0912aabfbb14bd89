from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import crossblock as cb
from crossblock.core.permutation_schemes import create_scheme
from crossblock.core.resampling import ResamplingUnits
from crossblock.validation.verdict import verdict
from tests import simulate


def draw_orders(n, count):
    return create_scheme(np.arange(n), ResamplingUnits(n), None, "auto").draw_permutations(
        0, slice(0, count)
    )


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("size", [3, "auto"])
def test_null_distribution_equals_cross_validation_of_permuted_labels(strategy, k, size):
    (X, y), pairs = (
        simulate.generate_classes(30, 25, k, missing_share=0.05),
        simulate.create_splits(30),
    )
    test = cb.permutation_test(cb.PLSDA(size, max_components=3), X, y, cv=pairs, n_resamples=6)
    curves = [
        cb.cross_validate(cb.PLSDA(3), X, y[order], cv=pairs).scores.loc["shrunk", "auc"]
        for order in [np.arange(30), *draw_orders(30, 6)]
    ]
    expected = [curve.max() if size == "auto" else curve[3] for curve in curves]
    assert_allclose([test.statistic, *test.null_distribution], expected)


def test_regression_statistic_is_mean_q2(strategy):
    (X, Y), pairs = simulate.generate_responses(), simulate.create_splits(30)
    test = cb.permutation_test(cb.PLSRegression(), X, Y, cv=pairs, n_resamples=4)
    expected = [
        cb.cross_validate(cb.PLSRegression(), X, Y[order], cv=pairs).model_scores["q2"]
        for order in draw_orders(30, 4)
    ]
    assert_allclose(test.null_distribution, expected)
    assert test.pvalue == 1 / 5


@pytest.mark.filterwarnings("ignore:Class .* has fewer", "ignore:This design has so few")
def test_small_test_matches_exact_enumeration():
    X, y = simulate.generate_classes(8, 5, 2, seed=2, signal=0.8)[0], np.arange(8) < 4
    pairs = simulate.create_splits(8)

    def compute_auc(labels):
        return cb.cross_validate(cb.PLSDA(1), X, labels, cv=pairs).model_scores["auc"]

    every = np.array(
        [compute_auc(np.isin(range(8), chosen)) for chosen in combinations(range(8), 4)]
    )
    test = cb.permutation_test(cb.PLSDA(1), X, y, cv=pairs, n_resamples=19_999)
    assert test.pvalue == pytest.approx(np.mean(every >= compute_auc(y)), abs=0.012)
    assert set(test.null_distribution.round(9)) == set(every.round(9))
    assert test.smallest_pvalue == pytest.approx(2 / 70)


def test_folds_are_independent_of_labels():
    X, y = simulate.generate_classes(signal=0.3)
    for cv in (5, StratifiedKFold(shuffle=True, random_state=0)):
        first = cb.permutation_test(cb.PLSDA(), X, y, cv=cv, n_resamples=1)
        second = cb.permutation_test(cb.PLSDA(), X, y[draw_orders(30, 1)[0]], cv=cv, n_resamples=1)
        assert_allclose(first.null_distribution[0], second.statistic)


def test_paired_design_permutes_within_subjects_and_reports_smallest_pvalue():
    rng, subjects, visit = np.random.default_rng(0), np.repeat(range(6), 2), np.arange(12) % 2
    X = rng.normal(size=(12, 4000)) + 2 * visit[:, None]
    with pytest.warns(cb.CrossblockWarning, match="smallest possible p is about 0.031"):
        test = cb.permutation_test(cb.PLSDA(1), X, visit, groups=subjects)
    assert test.scheme == "within groups"
    assert test.pvalue == pytest.approx(2 / 64, abs=0.015)


def test_strata_make_batch_effect_not_significant():
    rng, batch = np.random.default_rng(0), np.arange(60) // 30
    y, pvalues = (np.arange(60) % 6 == 0) ^ batch, []
    for X in rng.normal(size=(9, 60, 40)) + 2 * batch[:, None]:
        assert cb.permutation_test(cb.PLSDA(1), X, y, n_resamples=99).pvalue == 0.01
        pvalues.append(cb.permutation_test(cb.PLSDA(1), X, y, strata=batch, n_resamples=99).pvalue)
    assert np.median(pvalues) > 0.2
    with pytest.raises(cb.InputError, match="constant within each stratum"):
        cb.permutation_test(cb.PLSDA(1), X, batch, strata=batch)


def test_pipeline_is_refitted_for_each_permutation():
    (X, y), pairs = simulate.generate_classes(30, 200, signal=0), simulate.create_splits(30)
    pipeline = make_pipeline(SelectKBest(k=5), cb.PLSDA())
    test = cb.permutation_test(pipeline, X, pd.Series(y), cv=pairs, n_resamples=3)
    expected = [
        cb.cross_validate(pipeline, X, y[order], cv=pairs).model_scores["auc"]
        for order in draw_orders(30, 3)
    ]
    assert_allclose(test.null_distribution, expected)


def test_keep_is_tuned_for_each_permutation():
    (X, y), pairs = simulate.generate_classes(30, 40, signal=0.4), simulate.create_splits(30)
    test = cb.permutation_test(
        cb.SparsePLSDA(1, keep_grid=[2, 9, 40]), X, y, cv=pairs, n_resamples=4
    )
    fixed_tests = [
        cb.permutation_test(cb.SparsePLSDA(1, keep=keep), X, y, cv=pairs, n_resamples=4)
        for keep in (2, 9, 40)
    ]
    assert_allclose(
        test.null_distribution,
        np.max([one.null_distribution for one in fixed_tests], axis=0),
        atol=0.005,
    )


@pytest.mark.parametrize(("p", "q"), [(6, 4), (50, 4), (4, 50), (40, 50)])
def test_plsc_components_are_tested_after_deflation(p, q):
    X, Y = simulate.generate_responses(25, p, q)
    model = cb.PLSC(3).fit(X, Y)
    Zx, Zy = ((table - table.mean(axis=0)) / table.std(axis=0) / 5 for table in (X, Y))
    U, V = model.x_weights_.to_numpy(), model.y_weights_.to_numpy()
    left = [(Zx - Zx @ U[:, :h] @ U[:, :h].T, Zy - Zy @ V[:, :h] @ V[:, :h].T) for h in range(3)]
    null = np.array(
        [[np.linalg.norm(a.T @ b[order], 2) for a, b in left] for order in draw_orders(25, 49)]
    )
    expected = (
        1 + (null >= model.singular_values_.to_numpy() * np.sqrt([1, 23 / 24, 22 / 24])).sum(axis=0)
    ) / 50
    inertias = [np.sum((Zx.T @ Zy[order]) ** 2) for order in draw_orders(25, 49)]
    # The first component is tested by the total inertia.
    expected[0] = (1 + np.sum(inertias >= np.sum((Zx.T @ Zy) ** 2))) / 50
    for estimator in (model, make_pipeline(StandardScaler(), model)):
        test = cb.permutation_test(estimator, X, Y, n_resamples=49)
        assert_allclose(test.components["singular_value"], model.singular_values_)
        assert_allclose(test.components["pvalue"], np.maximum.accumulate(expected))
        assert_allclose(test.null_distribution, inertias)


@pytest.mark.parametrize(("p", "q"), [(5, 4), (40, 4), (4, 40)])
def test_plsca_permutes_y_profiles_and_keeps_totals(p, q):
    rng = np.random.default_rng(0)
    depth = rng.uniform(2, 30, (20, 1))
    X, Y = rng.poisson(depth, (20, p)), 1 + rng.poisson(depth, (20, q))
    model, totals = cb.PLSCA(x_coding="counts", y_coding="counts"), Y.sum(axis=1, keepdims=True)
    expected = [
        model.fit(X, (Y / totals)[order] * totals).eigenvalues_.sum()
        for order in draw_orders(20, 5)
    ]
    assert_allclose(cb.permutation_test(model, X, Y, n_resamples=5).null_distribution, expected)


def test_wide_nominal_null_distribution_with_missing_values_equals_refits():
    rng = np.random.default_rng(0)
    X, Y = (
        np.where(rng.random((20, p)) < 0.1, np.nan, rng.integers(0, 3, (20, p))) for p in (30, 9)
    )
    strata = np.unique(np.ceil(5 * np.isnan(Y).mean(axis=1)), return_inverse=True)[1]
    scheme = create_scheme(np.arange(20), ResamplingUnits(20), strata, "auto")
    expected = [
        cb.PLSCA().fit(X, Y[order]).eigenvalues_.sum()
        for order in scheme.draw_permutations(0, slice(0, 5))
    ]
    assert_allclose(
        cb.permutation_test(cb.PLSCA(), X, Y, n_resamples=5).null_distribution, expected
    )


def test_result_is_independent_of_batches_and_workers(use_minimal_batches):
    X, y = simulate.generate_classes(signal=0.3)
    first = [
        cb.permutation_test(m, X, y, n_resamples=20).null_distribution
        for m in (cb.PLSDA(), cb.PLSC(1))
    ]
    use_minimal_batches()
    repeated_result = [
        cb.permutation_test(m, X, y, n_resamples=20, n_jobs=2).null_distribution
        for m in (cb.PLSDA(), cb.PLSC(1))
    ]
    assert_allclose(repeated_result, first)


@pytest.mark.filterwarnings("ignore:Cross-validation selected")
def test_verdict_distinguishes_noise_signal_and_untested_models():
    model, noise = (
        cb.PLSDA("auto", max_components=4),
        simulate.generate_classes(50, 700, 2, signal=0),
    )
    result = verdict(
        cb.cross_validate(model, *noise, repeats=2), cb.permutation_test(model, *noise)
    )
    assert result.beats_chance is False
    assert result.headline.startswith("No better than chance")

    data = cb.PLSDA(), *simulate.generate_classes()
    cv = cb.cross_validate(*data)
    assert verdict(cv, cb.permutation_test(*data)).beats_chance is True
    assert verdict(cv, cb.permutation_test(*data, n_resamples=9)).headline.startswith("Too few")
    assert verdict(cv, None).beats_chance is None
    assert "by class" in str(verdict(cv, None))


def test_constant_table_has_pvalue_of_one():
    _, Y, _ = simulate.generate_survey()
    model = cb.PLSCA(x_coding="counts")
    assert cb.permutation_test(model, np.tile([1.0, 7, 3], (40, 1)), Y, n_resamples=99).pvalue == 1
