"""Rows that invalidate naive resampling: shared missing values, exact copies, gross outliers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import crossblock as cb
from crossblock.validation.verdict import verdict


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run_test(model, X, y, **arguments):
    return cb.permutation_test(model, X, y, n_resamples=99, **arguments)


@pytest.mark.parametrize("is_nominal", [False, True])
def test_shared_missing_values_are_not_significant(rng, is_nominal):
    model, pvalues = cb.PLSCA(1) if is_nominal else cb.PLSC(1), []
    for _ in range(9):
        X, Y = (rng.normal(size=(60, p)) for p in (20, 10))
        if is_nominal:
            X, Y = np.sign(X), np.sign(Y)
        for table in (X, Y):
            table[:25, 1:][rng.random(table[:25, 1:].shape) < 0.9] = np.nan
        test = run_test(model, X, Y)
        pvalues.append(test.pvalue)
    assert "share of missing values" in test.scheme
    assert np.median(pvalues) > 0.2


@pytest.mark.parametrize("groups", [None, np.arange(40) // 2], ids=["rows", "groups"])
def test_scattered_missing_values_keep_real_association(rng, groups):
    factor = rng.normal(size=(40, 1))
    X, Y = (factor + rng.normal(size=(40, p)) for p in (20, 8))
    Y[rng.random(Y.shape) < 0.25] = np.nan
    assert run_test(cb.PLSC(1), X, Y, groups=groups).pvalue == 0.01


def simulate_copies(rng, copy_count=2):
    """Noise in which each of 20 samples is stored `copy_count` times, in random order."""
    groups = rng.permutation(np.repeat(np.arange(20), copy_count))
    return rng.normal(size=(20, 60))[groups], groups % 2, groups


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X.round(1),
        lambda X: np.exp(3 + X).round(),
        lambda X: np.maximum(X, 0),
        lambda X: np.where(X > 1, np.nan, X),
    ],
    ids=["continuous", "rounded", "counts", "zero-inflated", "missing"],
)
@pytest.mark.parametrize("cv", [None, KFold(5, shuffle=True, random_state=0)], ids=["cv", "KFold"])
def test_exact_copies_are_held_out_together(rng, convert, cv):
    X, y, _ = simulate_copies(rng, 3)
    with pytest.warns(cb.CrossblockWarning, match="60 samples are exact copies"):
        result = cb.cross_validate(cb.PLSDA(), convert(X), y, cv=cv)
    assert result.model_scores["balanced_error"] > 0.3


@pytest.mark.parametrize(
    "model", [cb.PLSDA(), cb.PLSC(1), make_pipeline(StandardScaler(), cb.PLSDA())], ids=str
)
def test_exact_copies_are_permuted_together(rng, model):
    X, y, _ = simulate_copies(rng, 3)
    with pytest.warns(cb.CrossblockWarning, match="exact copies"):
        test = cb.permutation_test(model, X, y, n_resamples=19)
    assert test.scheme == "of whole groups"
    assert test.pvalue > 0.05


def test_explicit_groups_disable_copy_detection(rng):
    X, y, _ = simulate_copies(rng, 3)
    result = cb.cross_validate(cb.PLSDA(), X, y, groups=np.arange(60))
    assert result.model_scores["balanced_error"] < 0.2


@pytest.mark.parametrize(("level_count", "column_count"), [(2, 3), (5, 4), (7, 30)])
def test_equal_questionnaire_answers_are_not_copies(rng, level_count, column_count):
    X = rng.integers(0, level_count, (300, column_count))
    X[:10] = level_count - 1
    assert run_test(cb.PLSDA(1), X, np.arange(300) % 2).scheme == "of the samples"


@pytest.mark.parametrize("condition_count", [2, 3, 5])
def test_table_that_describes_few_conditions_is_not_grouped(rng, condition_count):
    """Y holds the composition of each animal's diet. The animals are independent."""
    diet = np.arange(40) % condition_count
    Y = rng.uniform(size=(condition_count, 8))[diet]
    X = rng.normal(size=(40, 30)) + rng.normal(size=(condition_count, 30))[diet]
    assert run_test(cb.PLSC(1), X, Y).pvalue == 0.01


@pytest.mark.parametrize("model", [cb.PLSC(1), cb.PLSC(1, scale="none"), cb.PLSCA(1)], ids=str)
@pytest.mark.parametrize("outlier_count", [1, 3])
def test_association_that_depends_on_outliers_is_not_significant(rng, model, outlier_count):
    X, Y = (pd.DataFrame(rng.normal(20, 2, (50, p))).add_prefix("s", axis=0) for p in (30, 6))
    X.iloc[:outlier_count] /= 100
    Y.iloc[:outlier_count] /= 100
    test = run_test(model, X, Y)
    assert test.outliers.equals(X.index[:outlier_count])
    assert test.pvalue_with_outliers <= 0.05 < test.pvalue == test.pvalue_without_outliers
    result = verdict(None, test)
    assert result.beats_chance is False
    assert "s0" in result.headline


def test_association_that_an_outlier_hides_is_inconclusive(rng):
    factor = rng.normal(size=(50, 1))
    X, Y = (factor + rng.normal(size=(50, p)) for p in (20, 4))
    X[7] = -60 * np.sign(Y[7].sum()) + rng.normal(size=20)
    test = run_test(cb.PLSC(1), X, Y)
    assert list(test.outliers) == [7]
    assert test.pvalue_without_outliers <= 0.05 < test.pvalue_with_outliers == test.pvalue
    result = verdict(None, test)
    assert result.beats_chance is None
    assert result.headline.startswith("Inconclusive because of gross outliers")
    assert "may hide a real effect" in str(result)


@pytest.mark.parametrize("model", [cb.PLSC(2), cb.PLSCA(2)], ids=str)
def test_retest_equals_test_of_remaining_rows(rng, model):
    X, Y = rng.normal(size=(40, 10)), rng.normal(size=(40, 4))
    X[7], Y[7] = 30, 30
    expected = run_test(model, np.delete(X, 7, axis=0), np.delete(Y, 7, axis=0))
    assert_allclose(run_test(model, X, Y).pvalue_without_outliers, expected.pvalue)


@pytest.mark.parametrize("model", [cb.PLSDA(), cb.PLSRegression(), cb.PLSC(1)], ids=str)
def test_real_effect_survives_and_outlier_is_named(rng, model):
    y = np.arange(50) % 2
    X = rng.normal(size=(50, 20)) + y[:, None]
    X[4] = 12 * rng.normal(size=20)
    test = run_test(model, X, y)
    assert list(test.outliers) == [4]
    assert test.pvalue == 0.01
    assert "Gross outlier: " in str(verdict(None, test))


@pytest.mark.parametrize("model", [cb.PLSDA(1), cb.PLSC(1)], ids=str)
def test_distant_rare_class_is_not_an_outlier(rng, model):
    y = (np.arange(60) < 4).astype(int)
    test = run_test(model, rng.normal(size=(60, 30)) + 8 * y[:, None], y)
    assert test.outliers.empty
    assert test.pvalue == 0.01


@pytest.mark.parametrize("values", [[1, 1, 1, 1], [0.8, 1, 1.1, 1.4]], ids=["binary", "dose"])
def test_mostly_zero_response_has_no_outliers(rng, values):
    y = np.r_[values, np.zeros(76)]
    test = run_test(cb.PLSRegression(1), rng.normal(size=(80, 30)) + 2 * y[:, None], y)
    assert test.outliers.empty
    assert test.pvalue == 0.01


def test_distinct_subpopulation_keeps_association(rng):
    shift = 4 * (np.arange(100) < 10)[:, None]
    X, Y = (rng.normal(size=(100, p)) + shift for p in (30, 6))
    assert run_test(cb.PLSC(1), X, Y).pvalue == 0.01


def test_moderately_extreme_row_is_not_significant(rng):
    shift = 2 * (np.arange(50) == 0)[:, None]
    pvalues = [
        run_test(cb.PLSC(1), *(rng.normal(size=(50, p)) + shift for p in (100, 6))).pvalue
        for _ in range(20)
    ]
    assert np.mean(np.less_equal(pvalues, 0.05)) <= 0.15


def test_rare_diagnosis_beside_continuous_variable_keeps_association(rng):
    is_case = np.arange(100) < 5
    X = rng.normal(size=(100, 30)) + 1.5 * is_case[:, None]
    Y = pd.DataFrame({"case": is_case.astype(int), "age": rng.normal(50, 9, 100)})
    assert run_test(cb.PLSC(1), X, Y).pvalue == 0.01


def test_rare_level_shared_by_nominal_tables_keeps_association(rng):
    X, Y = (rng.choice(["a", "b"], (120, p)).astype(object) for p in (4, 6))
    X[:6, 0], Y[:6, :2] = "variant", "severe"
    assert run_test(cb.PLSCA(1), pd.DataFrame(X), pd.DataFrame(Y)).pvalue == 0.01


@pytest.mark.parametrize("shape", [(12, 5), (40, 1), (40, 200), (1000, 3)], ids=str)
def test_normal_data_has_no_outliers(rng, shape):
    tests = [
        cb.permutation_test(
            cb.PLSRegression(1), rng.normal(size=shape), rng.normal(size=shape[0]), n_resamples=1
        )
        for _ in range(20)
    ]
    assert sum(len(test.outliers) for test in tests) <= 1


@pytest.mark.parametrize("model", [cb.PLSRegression(1), cb.PLSC(1)], ids=str)
def test_log_normal_data_keeps_its_association(rng, model):
    for factor in rng.normal(size=(5, 80, 1)):
        X, y = (np.exp(factor + 0.5 * rng.normal(size=(80, p))) for p in (20, 1))
        assert run_test(model, X, y).pvalue <= 0.02
