"""The tests of single variables, against their definition and under each kind of design."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.interpolate import CubicSpline
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_limits

import crossblock as cb
from crossblock.core.permutation_schemes import create_scheme
from crossblock.core.resampling import ResamplingUnits
from crossblock.core.variables import association, permutations, tables

PERMUTATION_COUNT = 199


def run_test(model, X, y, **arguments):
    return cb.permutation_test(model, X, y, n_resamples=PERMUTATION_COUNT, **arguments)


def simulate_classes(seed=0, n=40, p=60, class_count=2, effect=2.0):
    """The first five variables are higher in the last class."""
    rng, y = np.random.default_rng(seed), np.arange(n) % class_count
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    X[y == class_count - 1, :5] += effect
    return X, y


def draw_orders(n):
    scheme = create_scheme(np.arange(n), ResamplingUnits(n), None)
    return [np.arange(n), *scheme.draw_permutations(0, slice(0, PERMUTATION_COUNT))]


def correlate_columns(X, Y):
    return stats.zscore(X).T @ stats.zscore(Y) / len(X)


def assert_matches_definition(table, statistics):
    """`statistics` (1 + L, p) is held whole and sorted, as the definition reads."""
    z = stats.zscore(np.cbrt(statistics))
    pvalues = (1 + (z[1:, :, None] >= z[0] - 1e-6).sum(axis=(0, 1))) / (1 + z[1:].size)
    order, family_wise = np.argsort(z[0]), np.empty(z.shape[1])
    shares = (np.maximum.accumulate(z[:, order], axis=1) >= z[0, order] - 1e-6).mean(axis=0)
    family_wise[order] = np.maximum.accumulate(shares[::-1])[::-1]
    np.testing.assert_allclose(table["pvalue"], pvalues, rtol=0.01, atol=2 / z.size)
    np.testing.assert_allclose(table["qvalue"], stats.false_discovery_control(table["pvalue"]))
    np.testing.assert_allclose(table["fwer_pvalue"], family_wise, atol=1.01 / len(z))
    assert np.mean(np.isclose(table["fwer_pvalue"], family_wise)) > 0.7


def find_significant(table):
    return set(table.index[table["qvalue"] <= 0.05])


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("p", [1, 7, 300])
def test_classifier_matches_definition(class_count, p):
    X, y = simulate_classes(p, p=p, class_count=class_count, effect=0.9)
    Y, table = np.eye(class_count)[y], run_test(cb.PLSDA(1), X, y).variables
    squares = [(correlate_columns(X, Y[order]) ** 2).sum(axis=1) for order in draw_orders(40)]
    assert list(table) == ["correlation", "pvalue", "qvalue", "fwer_pvalue"]
    assert_matches_definition(table, np.array(squares))
    correlations = correlate_columns(X, Y)[:, class_count == 2 :]
    expected = correlations[np.arange(p), np.abs(correlations).argmax(axis=1)]
    np.testing.assert_allclose(table["correlation"], expected)


@pytest.mark.parametrize(("p", "k"), [(8, 4), (70, 3), (3, 70), (45, 50)])
def test_plsc_matches_definition_for_both_tables(p, k):
    rng = np.random.default_rng(p)
    X, Y = rng.normal(size=(30, p)) * rng.lognormal(size=p), rng.normal(size=(30, k))
    Y[:, 0] -= X[:, 0] / X[:, 0].std()
    test = run_test(cb.PLSC(scale="none"), X, Y)
    squares = np.array([correlate_columns(X, Y[order]) ** 2 for order in draw_orders(30)])
    assert_matches_definition(test.variables, squares.sum(axis=2))
    assert_matches_definition(test.y_variables, squares.sum(axis=1))
    assert test.y_variables["correlation"][0] == pytest.approx(-np.sqrt(squares[0, :, 0].max()))


@pytest.mark.parametrize("p", [5, 30])
def test_plsca_sums_each_variables_chi_square(p):
    rng = np.random.default_rng(p)
    X, Y = rng.integers(2 + np.arange(p) % 3, size=(50, p)), rng.integers(3, size=(50, 2))
    Y[:30, 0] = X[:30, 1]
    test = run_test(cb.PLSCA(x_coding="nominal", y_coding="nominal"), X, Y)
    x_coded, y_coded = (np.eye(4)[table] for table in (X, Y))
    expected = np.einsum("ja,kb->jkab", x_coded.sum(axis=0), y_coded.mean(axis=0))
    counts = np.array([np.einsum("nja,nkb->jkab", x_coded, y_coded[o]) for o in draw_orders(50)])
    chi_squares = ((counts - expected) ** 2 / np.maximum(expected, 1e-9)).sum(axis=(3, 4))
    assert_matches_definition(test.variables, chi_squares.sum(axis=2))
    assert_matches_definition(test.y_variables, chi_squares.sum(axis=1))


def test_text_and_ordinal_variables_have_one_row_each():
    X, y = simulate_classes(p=2, effect=3)
    X = pd.DataFrame({"up": X[:, 0], "site": np.tile(list("aabbccdd"), 5), "down": -X[:, 1]})
    for model in (cb.PLSC(), cb.PLSCA()):
        table = run_test(model, X, pd.Series(y + X["up"] / 10, name="score")).variables
        assert find_significant(table) == {"up", "down"}
        assert table.loc["up", "correlation"] > 0.7 > -0.7 > table.loc["down", "correlation"]


def test_tied_statistics_give_fishers_exact_pvalue():
    x, y = np.repeat([0.0, 1, 0, 1], [8, 2, 3, 7]), np.repeat([0, 1], 10)
    table = cb.permutation_test(cb.PLSDA(1), x[:, None], y, n_resamples=4999).variables
    expected = stats.fisher_exact([[8, 2], [3, 7]]).pvalue
    assert table.iloc[0, 1:].tolist() == pytest.approx([expected] * 3, abs=0.012)


def test_result_is_independent_of_chunks_threads_and_storage(monkeypatch):
    X, y = simulate_classes(p=300, class_count=3, effect=1.2)
    X[X < -1] = 0
    expected = run_test(cb.PLSDA(), X, y).variables
    results = [run_test(cb.PLSDA(), sparse.csr_array(X), y).variables]
    for module, name, value in [
        (tables, "CHUNK_SIZE", 1000),
        (tables, "MIN_CHUNK_WIDTH", 1),
        (association, "MAX_CACHED_SIZE", 0),
        (association, "BATCH_SIZE", 2000),
        (association, "MIN_BLOCK_VARIABLE_COUNT", 7),
        (permutations, "MAX_CACHED_SIZE", 0),
    ]:
        monkeypatch.setattr(module, name, value)
    with threadpool_limits(2):
        results.append(run_test(cb.PLSDA(), X, y, n_jobs=2).variables)
    for result in results:
        pd.testing.assert_frame_equal(result, expected, atol=1e-4)


def test_untestable_variables_change_no_other_pvalue():
    X, y = simulate_classes(effect=1)
    groups = np.arange(40) // 2
    # Within pairs, no permutation changes the statistic of a variable that is constant in each.
    extended = np.column_stack([X, np.full(40, 7.0), np.sin(groups[:, None] * np.arange(1, 50))])
    expected, table = (run_test(cb.PLSDA(), x, y, groups=groups).variables for x in (X, extended))
    pd.testing.assert_frame_equal(table[:60], expected, atol=1e-4)
    np.testing.assert_allclose(table[60:], [[0, 1, 1, 1]] * 50, atol=1e-12)


@pytest.mark.parametrize("design", ["groups", "strata"])
def test_design_removes_spurious_findings(design):
    rng, labels = np.random.default_rng(3), np.arange(60) // (6 if design == "groups" else 30)
    y = labels % 2 if design == "groups" else np.repeat([0, 1, 0, 1], [25, 5, 5, 25])
    X = rng.normal(size=(60, 80)) + 2 * rng.normal(size=(10, 80))[labels]
    assert len(find_significant(run_test(cb.PLSDA(), X, y).variables)) > 10
    with warnings.catch_warnings(action="ignore"):
        assert not find_significant(run_test(cb.PLSDA(), X, y, **{design: labels}).variables)


@pytest.mark.parametrize("model", [cb.PLSRegression(1), cb.PLSC()])
def test_finding_must_hold_without_gross_outliers(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 30)), rng.normal(size=40)
    X[:, 0] += 3 * y
    X[7], y[7] = X[7] + 40, 40
    test = run_test(model, X, y)
    assert list(test.outliers) == [7]
    assert (test.variables["pvalue"] <= 0.05).sum() <= 4
    assert test.variables["pvalue"].nlargest(15).min() > 0.3


def test_preprocessing_and_chosen_imputation_are_applied():
    X, y = simulate_classes()
    normalized = run_test(cb.PLSDA(preprocess="snv"), X, y).variables
    expected = run_test(cb.PLSDA(), stats.zscore(X, axis=1), y).variables
    pd.testing.assert_frame_equal(normalized, expected, atol=1e-4)
    X, y = simulate_classes(effect=0)
    X += 10
    X[(y == 0) & (np.arange(40) > 8), :5] = np.nan  # below the detection limit in one class
    assert cb.PLSDA(impute="auto").fit(X, y).impute_ == "minimum"
    table = run_test(cb.PLSDA(impute="auto"), X, y).variables
    pd.testing.assert_frame_equal(table, run_test(cb.PLSDA(impute="minimum"), X, y).variables)
    assert find_significant(table) >= set(range(5))


def test_pipeline_tests_variables_before_steps_that_read_y():
    X, y = simulate_classes()
    pipeline = make_pipeline(FunctionTransformer(np.tanh), SelectKBest(k=3), cb.PLSDA(1))
    table, expected = (
        cb.permutation_test(model, x, y, n_resamples=9, cv=2).variables
        for model, x in [(pipeline, X), (cb.PLSDA(1), np.tanh(X))]
    )
    pd.testing.assert_frame_equal(table, expected)


def test_pickled_test_keeps_its_tables_without_the_data():
    X, y = simulate_classes(n=400)
    test = run_test(cb.PLSC(), X, y)
    pickled = pickle.dumps(test)
    assert len(pickled) < X.nbytes / 5
    pd.testing.assert_frame_equal(pickle.loads(pickled).y_variables, test.y_variables)


def test_predictive_test_has_no_y_variables():
    with pytest.raises(AttributeError, match="PLSC or PLSCA"):
        _ = run_test(cb.PLSDA(), *simulate_classes()).y_variables


@pytest.mark.parametrize("model", [cb.PLSRegression(1), cb.PLSC()])
def test_covariates_follow_freedman_and_lane(model):
    rng = np.random.default_rng(0)
    age = rng.normal(size=40)
    X, y = rng.normal(size=(40, 20)) + age[:, None], rng.normal(size=40) + age
    X[:, 0] += 2 * y
    # Four knots of a natural spline, as cardinal splines that are linear beyond them.
    knots = np.quantile(age, [0.05, 0.35, 0.65, 0.95])
    spline, inner = CubicSpline(knots, np.eye(4), bc_type="natural"), age.clip(*knots[[0, -1]])
    Z = spline(inner) + spline(inner, 1) * (age - inner)[:, None]
    M = np.eye(40) - Z @ np.linalg.pinv(Z)
    residuals = stats.zscore([M @ (M @ y)[order] for order in draw_orders(40)], axis=1)
    r, squares = correlate_columns(residuals.T, M @ X), stats.zscore(M @ X) ** 2
    variances = np.maximum(squares - M @ squares, 0.1)
    table = run_test(model, X, y, covariates=pd.DataFrame({"age": age})).variables
    assert_matches_definition(table, r**2 / (residuals**2 @ variances))
    np.testing.assert_allclose(table["correlation"], r[0])
    assert find_significant(table) == {0}


@pytest.mark.parametrize("side", ["variables", "y_variables"])
def test_variances_that_depend_on_a_covariate_give_no_findings(side):
    rng = np.random.default_rng(0)
    age = rng.uniform(-1, 1, 150)
    X, Y = (rng.normal(size=(150, 200)) * np.exp(age)[:, None] for _ in range(2))
    X, Y = (X, Y[:, 0]) if side == "variables" else (X[:, :1], Y)
    table = getattr(run_test(cb.PLSC(1), X, Y, covariates=age), side)
    assert np.mean(table["pvalue"] <= 0.05) < 0.09


def test_covariates_of_the_subjects_give_no_findings():
    rng, groups, shares = np.random.default_rng(0), np.arange(64) // 4, []
    for _ in range(10):
        X = rng.normal(size=(16, 300))[groups] + 0.5 * rng.normal(size=(64, 300))
        y, Z = rng.normal(size=64), rng.uniform(size=(16, 2))[groups]
        y += rng.normal(size=16)[groups] / 2
        test = run_test(cb.PLSRegression(1), X, y, groups=groups, covariates=Z, cv=2)
        shares.append(np.mean(test.variables["pvalue"] <= 0.05))
    assert np.mean(shares) < 0.07


def test_adjusted_statistic_is_independent_of_the_order_of_levels():
    rng = np.random.default_rng(0)
    age = rng.normal(size=60)
    X = np.digitize(rng.normal(size=(60, 30)) + 2 * age[:, None], [-1, 1])
    model, y = cb.PLSCA(1, x_coding="nominal", y_coding="nominal"), rng.integers(2, size=60)
    table, expected = (run_test(model, x, y, covariates=age).variables for x in ((X + 1) % 3, X))
    np.testing.assert_allclose(table["pvalue"], expected["pvalue"], atol=1e-3)
