"""The fitted tables and the validation of canonical PLS and PLSCA regression."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import cross_decomposition
from sklearn.base import clone
from sklearn.feature_selection import VarianceThreshold
from sklearn.pipeline import make_pipeline

import crossblock as cb
from crossblock.plot.points import get_points
from tests import simulate

pytestmark = pytest.mark.filterwarnings("ignore::crossblock.CrossblockWarning")

RNG = np.random.default_rng(0)
X, Y = map(pd.DataFrame, simulate.generate_responses(40, 8, 4, missing_share=0.05))
WIDE_X, WIDE_Y = map(pd.DataFrame, simulate.generate_responses(40, 60, 50))
SURVEY, ANSWERS, CODINGS = simulate.generate_survey()
COUNTS = pd.DataFrame(RNG.poisson(RNG.gamma(4, 5, (40, 1)) * RNG.gamma(2, size=(40, 9))))
COVARIATES = pd.DataFrame({"age": RNG.normal(size=40), "site": list("ab") * 20})
CASES = {
    "dense": (cb.PLSCanonical(3), X, Y),
    "sparse": (cb.PLSCanonical(3, keep=[3, 5, 2], keep_y=3, scale="pareto"), X, Y),
    "wide": (cb.PLSCanonical(3, scale="none"), WIDE_X, WIDE_Y),
    "survey": (cb.PLSCARegression(3, x_coding=CODINGS), SURVEY, ANSWERS),
    "counts": (
        cb.PLSCARegression(3, x_coding="counts", y_coding="counts"),
        COUNTS.iloc[:, :5],
        COUNTS.iloc[:, 5:],
    ),
}
for_each_case = pytest.mark.parametrize("name", CASES)
with_and_without_covariates = pytest.mark.parametrize(
    "covariates", [None, COVARIATES], ids=["plain", "adjusted"]
)


def transform_pair(model, X, Y, covariates):
    x = {"X": X} if isinstance(model, cb.PLSCARegression) else {}
    return (
        model.transform(X, covariates=covariates),
        model.transform_y(Y, **x, covariates=covariates),
    )


@given(st.integers(8, 20), st.integers(3, 30), st.integers(3, 30), st.integers(0, 99))
def test_canonical_pls_matches_scikit_learn(n, p, q, seed):
    X, Y = simulate.generate_responses(n, p, q, seed)
    model = cb.PLSCanonical(3).fit(X, Y)
    expected = cross_decomposition.PLSCanonical(3, algorithm="svd").fit(X, Y)
    for name in ("x_weights_", "y_weights_", "x_loadings_", "y_loadings_"):
        assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-8)
    correlations = np.corrcoef(Y.T, model.y_scores_.T)[:q, q:]
    assert_allclose(model.y_correlations_, correlations, atol=1e-8)
    assert_allclose(X @ model.coef_.T + model.intercept_, model.predict(X), atol=1e-8)
    assert_allclose(model.singular_values_[1], cb.PLSC(1).fit(X, Y).singular_values_[1])


@for_each_case
@with_and_without_covariates
def test_training_rows_project_on_their_scores_after_loading(name, covariates, tmp_path):
    model, X, Y = CASES[name]
    clone(model).fit(X, Y, covariates=covariates).save(tmp_path / "model.npz")
    model = cb.load(tmp_path / "model.npz")
    actual = transform_pair(model, X, Y, covariates)
    assert_allclose(actual, [model.x_scores_, model.y_scores_], atol=1e-9)


@pytest.mark.parametrize("name", ["dense", "survey", "counts"])
@with_and_without_covariates
def test_all_components_explain_every_column(name, covariates):
    model, X, Y = CASES[name]
    Y = Y if name != "dense" else WIDE_Y
    model = clone(model).set_params(n_components=None).fit(X, Y, covariates=covariates)
    assert_allclose(model.x_cos2_.sum(axis=1), 1, atol=1e-8)
    assert_allclose(model.summary()["x_cumulative"].iloc[-1], 1)


@pytest.mark.parametrize("name", ["dense", "wide", "survey", "counts"])
def test_own_variables_project_on_their_factor_scores(name):
    model, X, Y = CASES[name]
    model = clone(model).fit(X, Y)
    for side, table in {"x": X, "y": Y}.items():
        projected = model.supplementary_variables(table, getattr(model, f"{side}_coding"))
        expected = getattr(model, f"{side}_factor_scores_")
        assert_allclose(getattr(projected, f"{side}_factor_scores"), expected, atol=1e-7)


@for_each_case
@with_and_without_covariates
def test_folds_equal_separate_fits(name, covariates):
    (model, X, Y), splits = CASES[name], simulate.create_splits(40)
    cv = cb.cross_validate(model, X, Y, cv=splits, covariates=covariates)
    errors = []
    for train, test in splits:
        Z, new_Z = (None if covariates is None else covariates.iloc[r] for r in (train, test))
        fitted = clone(model).fit(X.iloc[train], Y.iloc[train], covariates=Z)
        expected = np.array(transform_pair(fitted, X.iloc[test], Y.iloc[test], new_Z))[..., -1].T
        actual = cv.predictions(3).iloc[test].to_numpy()
        assert_allclose(actual * np.sign(actual[0] @ expected[0]), expected, atol=1e-7)
        if name in ("survey", "counts"):
            squares = fitted._compute_squared_errors(X.iloc[test], Y.iloc[test], new_Z)
            errors.append(np.sum(squares, axis=1) / fitted._decomposition.y.totals.sum())
    if errors:
        baseline, press = np.sum(errors, axis=0)
        assert_allclose(cv.scores.loc[3, "q2"], 1 - press / baseline)
        assert_allclose(cv.confidence_interval().loc["q2", "estimate"], 1 - press / baseline)


@for_each_case
def test_bootstrap_draw_equals_fit_to_repeated_rows(name):
    model, X, Y = CASES[name]
    W = np.random.default_rng(1).integers(1, 4, (2, 40)).astype(float)
    draws = model._create_problem(X, Y).problem.compute_estimates(W)
    repeated = (table.loc[table.index.repeat(W[1])].reset_index(drop=True) for table in (X, Y))
    fitted = clone(model).fit(*repeated)
    for quantity in ("x_factor_scores", "y_weights", "y_loadings"):
        expected = getattr(fitted, f"{quantity}_").abs().T
        assert_allclose(np.abs(draws.quantities[quantity][1]), expected, atol=1e-7)


@pytest.mark.parametrize("name", ["dense", "sparse", "wide", "survey"])
def test_null_distribution_equals_fits_to_permuted_rows(name):
    model, X, Y = CASES[name]
    orders = np.array([np.random.default_rng(seed).permutation(40) for seed in range(3)])
    test = cb.permutation_test(model, X, Y, permute=orders)
    fits = [clone(model).fit(X, Y.iloc[order].set_axis(Y.index)) for order in orders]
    assert_allclose(test.null_distribution, [fit.singular_values_[1] for fit in fits], rtol=1e-3)
    expected = clone(model).fit(X, Y).singular_values_
    assert_allclose(test.components["singular_value"], expected)
    assert_allclose(test.statistic, expected[1], rtol=1e-3)


@pytest.mark.parametrize("model", [cb.PLSCanonical(keep=3), cb.PLSCARegression()], ids=repr)
def test_covariates_remove_a_confounded_association(model):
    rng = np.random.default_rng(3)
    age = rng.normal(size=(80, 1))
    X, Y = (age + rng.normal(size=(80, p)) for p in (8, 3))
    plain, adjusted = (
        cb.permutation_test(model, X, Y, n_resamples=99, covariates=Z) for Z in (None, age)
    )
    assert plain.pvalue == 0.01
    assert (plain.variables["qvalue"] < 0.05).all()
    assert adjusted.pvalue > 0.05
    assert (adjusted.y_variables["qvalue"] > 0.05).all()
    fitted = clone(model).fit(X, Y, covariates=age)
    errors = fitted.predict_variables(X, covariates=age) - Y
    assert (errors.std() < 0.85 * Y.std(axis=0)).all()  # the covariates' part is predicted


def test_correlation_circle_shows_kept_variables():
    model = cb.PLSCanonical(keep_y=1).fit(X, Y.add_prefix("y"))
    ax = cb.plot.correlation_circle(model, Figure().subplots(), table="y")
    assert set(get_points(ax).index) == set(model.y_selected_["variable"])


def test_procedures_of_the_svd_are_rejected():
    with pytest.raises(cb.InputError, match="not PLSCARegression"):
        cb.bootstrap_latent_variables(*CASES["survey"])
    with pytest.raises(cb.InputError, match="not to Canonical PLS"):
        cb.cross_validate(*CASES["dense"], cells=np.arange(40) % 2)


def test_predicted_variables_have_their_own_units_and_levels():
    X = pd.DataFrame({"type": list("abc") * 10})
    values = {"age": [31.5, 40.25, 58.0], "rating": [1, 4, 2], "sick": ["no", "yes", "no"]}
    Y = pd.DataFrame(values | {"often": ["never", "always", "sometimes"]}).iloc[[0, 1, 2] * 10]
    Y = Y.set_axis(X.index)
    coding = "often=never<sometimes<always"
    for model in (
        cb.PLSCARegression(y_coding=f"rating=ordinal:0:9,{coding}"),
        cb.PLSCanonical(y_coding=coding),
    ):
        predicted = model.fit(X, Y).predict_variables(X)
        pd.testing.assert_frame_equal(predicted, Y, check_dtype=False, check_exact=False)


def test_regression_can_have_more_components_than_y_has_columns():
    y = ANSWERS["q0"] > 0
    model = cb.PLSCARegression(None, x_coding="nominal").fit(ANSWERS[["q1", "q2"]], y)
    design = pd.get_dummies(ANSWERS[["q1", "q2"]].astype(str)).to_numpy(float)
    least_squares = design @ np.linalg.lstsq(design, y.astype(float))[0]
    assert model.n_components_ == 4
    assert_allclose(model.y_fitted_["q0.True"], least_squares, atol=1e-9)


def test_sparse_matrix_and_pipeline_give_the_same_results():
    model, X = cb.PLSCanonical(keep=4), WIDE_X.to_numpy() * (WIDE_X.to_numpy() > 20)
    X = X[:, X.std(axis=0) > 0]
    variants = [(model, X), (model, sparse.csr_array(X))]
    variants.append((make_pipeline(VarianceThreshold(), model), X))
    results = [
        (
            cb.permutation_test(*variant, Y, n_resamples=5).null_distribution,
            cb.bootstrap(*variant, Y, n_resamples=5)["x_loadings"].standard_error,
        )
        for variant in variants
    ]
    for null, errors in results[1:]:
        assert_allclose(null, results[0][0], rtol=1e-3)
        assert_allclose(errors, results[0][1], atol=1e-7)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"keep": "auto"}, "no target to tune keep"),
        ({"keep": 9}, "only 8 columns in X"),
        ({"keep_y": [1, 2, 3]}, "3 values for 2 components"),
    ],
)
def test_invalid_keep_is_rejected(parameters, message):
    with pytest.raises(cb.InputError, match=message):
        cb.PLSCanonical(**parameters).fit(X, Y)


@pytest.mark.parametrize(
    ("name", "totals", "message"),
    [("survey", np.ones(40), "has no counts"), ("counts", -np.ones(40), "negative")],
)
def test_invalid_totals_are_rejected(name, totals, message):
    model, X, Y = CASES[name]
    with pytest.raises(cb.InputError, match=message):
        clone(model).fit(X, Y).predict(X, totals=totals)
