"""Covariate adjustment against a direct implementation, and its errors."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import crossblock as cb
from crossblock.core.preprocessing.covariates import Covariates
from crossblock.models.covariates.binding import bind_covariates

ROW_COUNT = 48
TEST = np.arange(0, ROW_COUNT, 4)
TRAIN = np.setdiff1d(np.arange(ROW_COUNT), TEST)
SPLITS = [(TRAIN, TEST), (np.arange(12, ROW_COUNT), np.arange(12))]


def generate_study(seed=0, column_count=12, missing_share=0.0):
    """X, the targets and the covariates, all of which depend on age and batch."""
    rng, index = np.random.default_rng(seed), [f"s{i}" for i in range(ROW_COUNT)]
    age, batch = rng.uniform(20, 80, ROW_COUNT), np.arange(ROW_COUNT) % 3
    nuisance, signal = np.sin(age / 15) + (batch == 1), rng.normal(size=ROW_COUNT)
    X = 20 + rng.normal(size=(ROW_COUNT, column_count))
    X += np.column_stack([nuisance, signal]) @ rng.normal(size=(2, column_count))
    X[rng.random(X.shape) < missing_share] = np.nan
    Y = (nuisance + signal)[:, None] + rng.normal(size=(ROW_COUNT, 3)) * [0.5, 1, 3]
    targets = pd.DataFrame(Y, index, ["a", "b", "c"])
    targets["two"] = np.where(Y[:, 0] > np.median(Y[:, 0]), "case", "control")
    targets["three"] = pd.qcut(Y[:, 0], 3, ["low", "middle", "high"]).astype(str)
    Z = pd.DataFrame({"age": age, "batch": batch + 1}, index)
    return pd.DataFrame(X, index).add_prefix("v"), targets, Z


def compute_residuals(table, Z, rows=TRAIN, weights=None):
    """`table` less its regression on Z in `rows`, with Harrell's form of the spline."""
    age = Z["age"].to_numpy()
    knots = np.quantile(age[rows], [0.05, 0.35, 0.65, 0.95])
    cubes, (c, d) = np.maximum(age[:, None] - knots, 0) ** 3, knots[2:]
    splines = [
        cubes[:, j] - (cubes[:, 2] * (d - knots[j]) - cubes[:, 3] * (c - knots[j])) / (d - c)
        for j in (0, 1)
    ]
    design = np.column_stack([age, *splines, pd.get_dummies(Z["batch"])]).astype(float)
    table = pd.DataFrame(table).astype(float)
    values = table.fillna(table.iloc[rows].mean()).to_numpy()
    root = np.ones((len(rows), 1)) if weights is None else np.sqrt(weights[rows, None])
    return values - design @ np.linalg.lstsq(design[rows] * root, values[rows] * root)[0]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-8)


def select_target(targets, name):
    return targets[["a", "b", "c"]] if name == "all" else targets[name]


MODELS = [
    (cb.PLSDA(), "two"),
    (cb.PLSDA("auto", distance="auto", impute="auto", max_components=3), "three"),
    (cb.PLSDA(preprocess="tss,log"), "three"),
    (cb.OPLSDA(), "two"),
    (cb.SparsePLSDA(keep_grid=[2, 5]), "three"),
    (cb.PLSRegression(impute="minimum", scale="pareto"), "all"),
    (cb.OPLSRegression(), "a"),
    (cb.SparsePLSRegression(keep=4), "all"),
    (cb.PLSC(), "all"),
    (cb.PLSC(preprocess="log"), "all"),
    (cb.PLSCA(x_coding="counts"), "three"),
    (cb.PLSCA(x_coding="ordinal"), "all"),
]
for_each_model = pytest.mark.parametrize(("model", "target"), MODELS, ids=str)


@pytest.mark.parametrize("missing_share", [0, 0.1])
def test_folds_equal_a_model_of_their_residuals(strategy, missing_share):
    X, targets, Z = generate_study(missing_share=missing_share)
    Y = select_target(targets, "all")
    cv = cb.cross_validate(cb.PLSRegression(3), X, Y, cv=[(TRAIN, TEST)] * 2, covariates=Z)
    x, e = compute_residuals(X, Z), compute_residuals(Y, Z)
    predicted = cb.PLSRegression(3).fit(x[TRAIN], e[TRAIN]).predict(x[TEST])
    assert_close(cv.predictions()[1].iloc[TEST], Y.iloc[TEST] - e[TEST] + predicted)
    q2 = 1 - ((e[TEST] - predicted) ** 2).sum(axis=0) / (e[TEST] ** 2).sum(axis=0)
    assert_close(cv.scores.loc[3, "q2"], q2)


def test_indicators_exclude_the_prediction_of_the_covariates(strategy):
    X, targets, Z = generate_study()
    indicators = pd.get_dummies(targets["three"])
    cv = cb.cross_validate(cb.PLSDA(), X, targets["three"], cv=SPLITS[:1], covariates=Z)
    x, e = compute_residuals(X, Z), compute_residuals(indicators, Z)
    expected = cb.PLSRegression().fit(x[TRAIN], e[TRAIN]).predict(x[TEST])
    assert_close(cv.indicators()[1].iloc[TEST], expected + indicators.iloc[TRAIN].mean().to_numpy())


@pytest.mark.parametrize("target", ["all", "two", "three"])
def test_permuted_statistic_is_that_of_freedman_and_lane(strategy, target):
    X, targets, Z = generate_study()
    y, model = select_target(targets, target), cb.PLSRegression() if target == "all" else cb.PLSDA()
    test = cb.permutation_test(model, X, y, n_resamples=2, cv=SPLITS[:1], covariates=Z)
    problem = bind_covariates(model._create_problem(X, y, None), Z).problem
    order = problem.create_scheme(None, "auto", None).draw_permutations(0, slice(0, 2))[1]
    assert (Z["batch"].to_numpy()[order] == Z["batch"]).all()
    Y = pd.get_dummies(y).to_numpy(float)
    residuals = compute_residuals(Y, Z, np.arange(ROW_COUNT))
    expected = [
        cb.cross_validate(cb.PLSRegression(), X, values, cv=SPLITS[:1], covariates=Z)
        for values in (Y, Y - residuals + residuals[order])
    ]
    assert_close(
        [test.statistic, test.null_distribution[1]], [cv.model_scores["q2"] for cv in expected]
    )
    assert test.statistic_name == "held-out partial Q2"


@pytest.mark.parametrize("column_count", [2, 12, 60])
@pytest.mark.parametrize("scale", ["standard", "none"])
def test_plsc_equals_that_of_the_residuals(column_count, scale):
    X, targets, Z = generate_study(column_count=column_count, missing_share=0.03)
    Y, model, rows = select_target(targets, "all"), cb.PLSC(scale=scale), np.arange(ROW_COUNT)
    expected = clone(model).fit(compute_residuals(X, Z, rows), compute_residuals(Y, Z, rows))
    fitted = clone(model).fit(X, Y, covariates=Z)
    assert_close(fitted.x_weights_, expected.x_weights_)
    assert_close(fitted.y_scores_, expected.y_scores_)
    test = cb.permutation_test(model, X, Y, n_resamples=19, covariates=Z)
    assert_close(test.statistic, expected.eigenvalues_.sum())


def test_plsca_adjusts_the_profiles_and_keeps_the_masses():
    X, targets, Z = generate_study()
    model, rows = cb.PLSCA(x_coding="counts"), np.arange(ROW_COUNT)
    plain = clone(model).fit(X, targets["three"])
    fitted = clone(model).fit(X, targets["three"], covariates=Z)
    weights = (X.sum(axis=1) / X.sum(axis=None)).to_numpy()
    profiles = X.div(X.sum(axis=1), axis=0), pd.get_dummies(targets["three"])
    x, y = (
        compute_residuals(table, Z, rows, weights) / np.sqrt(weights @ table.to_numpy(float))
        for table in profiles
    )
    expected = np.linalg.svdvals(x.T * weights @ y)[:2]
    assert_close(fitted.singular_values_, expected)
    assert_close(fitted.x_masses_, plain.x_masses_)
    test = cb.permutation_test(model, X, targets["three"], n_resamples=19, covariates=Z)
    assert_close(test.statistic, expected @ expected)


@for_each_model
def test_held_out_row_does_not_change_the_model_of_its_fold(model, target):
    X, targets, Z = generate_study(missing_share=0.05)
    before = cb.cross_validate(model, X, select_target(targets, target), cv=SPLITS, covariates=Z)
    # Row 0 is held out by both folds. Its age moves every quantile, and its batch is new.
    X.iloc[0], Z.iloc[0], targets.iloc[0] = X.iloc[0] * 9, (500.0, 4), targets.iloc[1]
    after = cb.cross_validate(model, X, select_target(targets, target), cv=SPLITS, covariates=Z)
    name = "indicators" if model.description.task == "classification" else "predictions"
    before, after = (getattr(cv, name)().to_numpy(float) for cv in (before, after))
    assert_close(after[1:], before[1:])
    assert not np.allclose(after[0], before[0])


@for_each_model
def test_saved_model_predicts_as_its_fold_does(model, target, tmp_path):
    X, targets, Z = generate_study(missing_share=0.05)
    y = select_target(targets, target)
    cv = cb.cross_validate(model, X, y, cv=SPLITS, covariates=Z)
    clone(model).fit(X.iloc[TRAIN], y.iloc[TRAIN], covariates=Z.iloc[TRAIN]).save(tmp_path / "m")
    loaded, new = cb.load(tmp_path / "m"), X.iloc[TEST]
    # Rows are matched by label, columns by name, and levels as text.
    covariates = Z.iloc[TEST[::-1], ::-1].astype({"batch": str}).assign(other=1)
    if model.description.task == "classification":
        predicted = loaded.predict(new, covariates=covariates)
        assert predicted.tolist() == cv.predictions()[1].iloc[TEST].tolist()
    elif model.description.task == "regression":
        assert_close(loaded.predict(new, covariates=covariates), cv.predictions()[1].iloc[TEST])
    else:
        scores = loaded.transform(new, covariates=covariates)[:, 0]
        assert_close(scores, cv.predictions()[1, "X"].iloc[TEST])
    training = {"covariates": Z.iloc[TRAIN]}
    assert_close(loaded.transform(X.iloc[TRAIN], **training), loaded.x_scores_)
    tables = [y.iloc[TRAIN], *[X.iloc[TRAIN]] * model.description.is_predictive]
    assert_close(loaded.transform_y(*tables, **training), loaded.y_scores_)
    assert loaded.covariates_.to_dict() == {"age": "spline", "batch": "3 levels"}


@for_each_model
def test_real_effect_is_found_and_bootstrapped(model, target):
    X, targets, Z = generate_study()
    data = model, X, select_target(targets, target)
    test = cb.permutation_test(*data, n_resamples=19, covariates=Z)
    assert test.pvalue <= 0.1
    assert test.covariates == ("age", "batch")
    weights = cb.bootstrap(*data, n_resamples=10, covariates=Z)["x_weights"]
    assert_close(weights.estimate, clone(model).fit(*data[1:], covariates=Z).x_weights_)
    assert np.isfinite(weights.standard_error).all(axis=None)


def test_results_do_not_depend_on_the_batches(use_minimal_batches):
    X, targets, Z = generate_study(missing_share=0.05)

    def compute_results():
        for model in (cb.PLSRegression(), cb.PLSC()):
            data = model, X, select_target(targets, "all")
            yield cb.cross_validate(*data, repeats=1, covariates=Z).scores
            yield cb.permutation_test(*data, n_resamples=5, covariates=Z).null_distribution
            yield cb.bootstrap(*data, n_resamples=5, covariates=Z)["x_weights"].standard_error

    expected = list(compute_results())
    use_minimal_batches()
    for pair in zip(compute_results(), expected, strict=True):
        assert_close(*pair)


def test_sample_weights_count_repetitions():
    X, targets, Z = generate_study()
    counts = np.random.default_rng(0).integers(0, 4, ROW_COUNT)
    rows = np.repeat(np.arange(ROW_COUNT), counts)
    weighted = cb.PLSRegression().fit(X, targets["a"], counts, covariates=Z)
    repeated = cb.PLSRegression().fit(
        X.iloc[rows], targets["a"].iloc[rows], covariates=Z.iloc[rows]
    )
    assert_close(weighted.predict(X, covariates=Z), repeated.predict(X, covariates=Z))


def test_diagnostics_measure_the_residuals():
    X, targets, Z = generate_study(missing_share=0.05)
    model = cb.PLSRegression(outlier_limits=True)
    x, e = compute_residuals(X, Z), compute_residuals(targets["a"], Z)[:, 0]
    expected = clone(model).fit(x[TRAIN], e[TRAIN])
    model.fit(X.iloc[TRAIN], targets["a"].iloc[TRAIN], covariates=Z.iloc[TRAIN])
    columns = ["t2", "q"]
    assert_close(model.diagnostics(X, covariates=Z)[columns], expected.diagnostics(x)[columns])
    assert_close(model.diagnostics()[columns], expected.diagnostics()[columns])


def test_covariate_that_is_constant_within_subjects_changes_no_within_subject_model():
    X, targets, Z = generate_study()
    subjects, model = np.arange(ROW_COUNT) // 2, cb.PLSRegression(within_subject=True)
    age = Z[["age"]].iloc[subjects].set_axis(X.index)
    expected = clone(model).fit(X, targets["a"], groups=subjects).predict(X, groups=subjects)
    model.fit(X, targets["a"], groups=subjects, covariates=age)
    assert_close(model.predict(X, groups=subjects, covariates=age), expected)


@pytest.mark.parametrize(("model", "target"), [MODELS[i] for i in (0, 4, 5, 8)], ids=str)
def test_pipeline_equals_its_model(model, target):
    X, targets, Z = generate_study()
    results = []
    for estimator in (model, make_pipeline(FunctionTransformer(np.asarray), model)):
        if isinstance(model, cb.SparsePLSDA):  # a Pipeline nests the tuning in its permutations
            estimator = clone(estimator)
            (estimator if isinstance(estimator, cb.SparsePLSDA) else estimator[-1]).keep = 3
        data, options = (estimator, X, select_target(targets, target)), {"covariates": Z[::-1]}
        test = cb.permutation_test(*data, n_resamples=2, cv=2, **options)
        scores = cb.cross_validate(*data, cv=2, repeats=1, **options).scores
        error = cb.bootstrap(*data, n_resamples=2, **options)["x_weights"].standard_error
        results.append([test.null_distribution, scores, error])
    for pair in zip(*results, strict=True):
        assert_close(*pair)


def test_pipeline_passes_covariates_to_its_model():
    X, targets, Z = generate_study()
    pipeline = make_pipeline(SelectKBest(f_regression, k=5), cb.PLSRegression())
    pipeline.fit(X, targets["a"], plsregression__covariates=Z)
    selected = X.loc[:, pipeline[0].get_support()]
    expected = cb.PLSRegression().fit(selected, targets["a"], covariates=Z)
    assert_close(pipeline.predict(X, covariates=Z), expected.predict(selected, covariates=Z))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("run", np.arange(48) % 4 * 100, "4 levels"),
        ("run", np.arange(48.0) % 12 + 1, "12 levels"),
        ("PlateID", np.arange(48) % 16 * 7 + 300, "16 levels"),
        ("date", pd.to_datetime(np.arange(48) % 3, unit="D"), "3 levels"),
        ("smoker", np.arange(48) % 5 == 0, "2 levels"),
        ("age", np.arange(48) % 12 + 1, "spline"),
        ("weight", np.arange(48) % 16 + 60, "spline"),
        ("plate_position", np.arange(48) * 5 % 48, "spline"),
        ("date", pd.to_datetime(np.arange(48), unit="D"), "spline"),
        ("packs", np.maximum(np.arange(48) - 30, 0) / 2, "spline"),
    ],
)
def test_codes_are_categories_and_quantities_are_splines(name, values, expected):
    X, targets, _ = generate_study()
    covariate = pd.Series(values, X.index, name=name)
    model = cb.PLSRegression().fit(X, targets["a"], covariates=covariate)
    assert model.covariates_.to_dict() == {name: expected}
    assert_close(model.transform(X, covariates=covariate), model.x_scores_)


@given(st.integers(0, 1000), st.integers(-8, 8), st.integers(2, 30))
def test_basis_is_orthonormal_and_spans_the_covariates(seed, exponent, distinct_count):
    rng = np.random.default_rng(seed)
    values = (50 + rng.choice(rng.lognormal(0, 2, distinct_count), 30)) * 10.0**exponent
    codes, W = rng.integers(0, 3, (1, 30)), rng.multinomial(30, np.ones(30) / 30, 3) * 1.0
    basis = Covariates(np.array([values, 2 * values]), codes, (3,)).fit_basis(W)
    gram = basis.weighted @ basis.vectors.mT
    np.testing.assert_allclose(gram, gram.round() * np.eye(gram.shape[1]), atol=1e-9)
    table = np.array([[values / values.std(), codes[0] == 1]])
    table = table - (table @ W[..., None]) / 30
    np.testing.assert_allclose(basis.compute_residuals(table) * W[:, None], 0, atol=1e-4)


def test_variable_that_the_covariates_determine_gets_no_weight():
    X, targets, Z = generate_study()
    for model in (cb.PLSRegression(), cb.PLSC(1)):
        model.fit(X.assign(months=12 * Z["age"]), targets["a"], covariates=Z)
        assert not model.x_weights_.loc["months"].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda Z: None, "adjusted for 'age', 'batch', so new samples need covariates"),
        (lambda Z: Z[["age"]], "lack covariate 'batch'"),
        (lambda Z: Z.replace({"batch": {3: 7}}), "'batch' is '7' for sample 's2'.*'1', '2', '3'"),
        (lambda Z: Z.assign(age=Z["age"].mask(Z.index == "s5")), "'age' is missing.*'s5'"),
        (lambda Z: Z.assign(age="old"), "'age' must be a number, but is 'old'"),
        (lambda Z: Z[1:], "Only X has 's0'"),
    ],
)
@pytest.mark.parametrize("model", [cb.PLSRegression(), cb.PLSC(1)])
def test_invalid_covariates_of_new_rows_are_named(model, change, message):
    X, targets, Z = generate_study()
    model.fit(X, targets["a"], covariates=Z)
    with pytest.raises(cb.InputError, match=message):
        model.transform(X, covariates=change(Z))


@pytest.mark.parametrize(
    ("model", "target", "column", "message"),
    [
        (cb.PLSDA(), "two", lambda t: t["two"] == "case", "'z' determines the target"),
        (cb.PLSDA(), "three", lambda t: t["three"] == "low", r"determines the target \('low'\)"),
        (cb.PLSDA(), "two", lambda t: t["a"], "'z' determines the target"),
        (cb.PLSRegression(), "all", lambda t: 3 * t["b"], r"determines the target \('b'\)"),
        (cb.PLSC(), "all", lambda t: t["c"], r"determines the target \('c'\)"),
        (cb.PLSCA(), "three", lambda t: t["three"], r"determines the target \('three'\)"),
        (cb.PLSDA(), "two", lambda t: t.index, "'z' has 48 categories"),
        (cb.PLSDA(), "two", lambda t: ["?", *t["c"][1:].astype(str)], r"correct '\?'"),
        (cb.PLSDA(), "two", lambda t: [None, *t["three"][1:]], "'z' is missing.*'s0'"),
    ],
)
def test_invalid_training_covariates_are_named(model, target, column, message):
    X, targets, Z = generate_study()
    with pytest.raises(cb.InputError, match=message):
        model.fit(X, select_target(targets, target), covariates=Z.assign(z=column(targets)))


def test_misused_covariates_are_rejected():
    X, targets, Z = generate_study()
    with pytest.raises(cb.InputError, match="must hold the values"):
        cb.PLSDA().fit(X, targets["two"], covariates=["age", "batch"])
    with pytest.raises(cb.InputError, match="fitted without covariates"):
        cb.PLSDA().fit(X, targets["two"]).predict(X, covariates=Z)
    with pytest.raises(cb.InputError, match="'batch' lies within one group"):
        cb.cross_validate(cb.PLSDA(), X, targets["two"], groups=Z["batch"], covariates=Z)
    with pytest.raises(cb.InputError, match="degrees of freedom"):
        cb.PLSDA().fit(X, targets["two"], covariates=np.random.default_rng(0).random((48, 15)))


@pytest.mark.parametrize("model", [cb.PLSRegression(), cb.PLSC(1)])
def test_variables_get_partial_correlations(model):
    X, targets, Z = generate_study()
    x, e = (compute_residuals(table, Z, np.arange(ROW_COUNT)) for table in (X, targets["a"]))
    test = cb.permutation_test(model, X, targets["a"], n_resamples=19, covariates=Z)
    assert_close(test.variables["correlation"], np.corrcoef(e.T, x.T)[0, 1:])


@pytest.mark.parametrize(("model", "target"), [MODELS[i] for i in (0, 5, 8)], ids=str)
def test_test_set_is_scored_like_a_fold(model, target):
    X, targets, Z = generate_study()
    y = select_target(targets, target)
    fitted = clone(model).fit(X.iloc[TRAIN], y.iloc[TRAIN], covariates=Z.iloc[TRAIN])
    result = cb.evaluate_test_set(fitted, X.iloc[TEST], y.iloc[TEST], covariates=Z.iloc[TEST[::-1]])
    cv = cb.cross_validate(model, X, y, cv=SPLITS[:1], covariates=Z)
    name, estimate = result.scores.index[0], result.scores["estimate"].iloc[0]
    assert_close(estimate, cv._evaluation.compute_interval(name).estimate)
    scores = cv.model_scores if model.description.is_predictive else cv.scores.iloc[0]
    assert_close(estimate, scores[name])


def test_subject_level_covariate_leaves_plsc_pvalues_uniform():
    subjects, pvalues = np.repeat(np.arange(10), 3), []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        age = rng.normal(size=(10, 1))[subjects]
        X, Y = (
            rng.normal(size=(10, p))[subjects] + rng.normal(size=(30, p)) / 2 + age for p in (30, 3)
        )
        options = {"groups": subjects, "covariates": age, "n_resamples": 19, "random_state": seed}
        pvalues.append(cb.permutation_test(cb.PLSC(1), X, Y, **options).pvalue)
    assert 0.45 < np.mean(pvalues) < 0.7
