"""Steps that are learned from the training rows: against R, against NumPy, and inside folds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pybaselines import Baseline
from scipy import sparse
from sklearn.base import clone
from sklearn.impute import KNNImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import crossblock as cb
from crossblock.core.pls.strategies import RotatedStrategy
from crossblock.core.preprocessing import preprocessor
from crossblock.core.preprocessing.dilution import SortedColumns, compute_column_medians
from crossblock.core.preprocessing.registry import STEP_TYPES
from crossblock.core.resampling import Fold
from crossblock.core.sources import FULL_SLICE
from crossblock.data.conversion import as_table
from crossblock.reporting.content import ReportContent
from crossblock.reporting.methods import describe_methods
from tests.simulate import create_splits

SINGLE_STEPS = ["present:0.8", "variance:9", "tss", "median", "pqn", "log", "clr", "snv", "msc"]
SINGLE_STEPS += ["emsc:2", "baseline:100", "savgol:5:2"]
CHAINS = ["present:0.8,pqn,log", "present:0.8,median,log,variance:6", "variance:9,tss,clr"]
CHAINS += ["tss,present:0.8,log", "log,present:0.8", "present:0.8,variance:6"]
OPTIONS = [{"preprocess": steps} for steps in SINGLE_STEPS + CHAINS] + [
    {"impute": "knn"},
    {"impute": "knn", "preprocess": "present:0.8,variance:9,log"},
    {"impute": "minimum", "preprocess": "variance:9"},
    {"impute": "minimum", "preprocess": "present:0.8,pqn,log"},
]
every_option = pytest.mark.parametrize("options", OPTIONS, ids=lambda o: ",".join(o.values()))


def generate_spectra(n=20, seed=0, is_complete=False):
    """Diluted peaks. The columns' missing shares range from 0 to 30%."""
    rng = np.random.default_rng(seed)
    X = rng.gamma(20, size=(n, 14)) * (2 + np.sin(np.arange(14))) * rng.uniform(1, 3, (n, 1))
    y = X[:, 0] / X[:, 1] + 0.1 * rng.normal(size=n)
    is_missing = rng.random(X.shape) < np.linspace(0, 0 if is_complete else 0.3, 14)
    return np.where(is_missing, np.nan, X), y


def apply_steps(X, new, **options):
    """The new rows after the steps that were fitted to X."""
    model = cb.PLSRegression(1, **options).fit(X, np.arange(len(X)))
    matrix = model._fitted.preprocessing.transform_matrix(as_table(new).to_matrix())
    return matrix.source.read(FULL_SLICE, FULL_SLICE)


def test_options_cover_every_step():
    names = {syntax.split(":")[0].rstrip("[") for syntax in STEP_TYPES}
    assert names == {step.split(":")[0] for step in SINGLE_STEPS}


@pytest.mark.reference(accept=lambda params: params.get("method") in ("msc", "pqn"))
def test_correction_equals_stored_result(case):
    X, options = case.input("X"), {"preprocess": case.params["method"]}
    case.check("x_corrected", apply_steps(X, X, **options))
    case.check("x_test_corrected", apply_steps(X, case.input("X_test"), **options))


def test_row_steps_equal_their_definitions():
    (X, _), (new, _) = (generate_spectra(seed=seed, is_complete=True) for seed in (0, 1))
    expected = new / np.median(new, axis=1, keepdims=True)
    assert_allclose(apply_steps(X, new, preprocess="median"), expected)
    polynomials = np.vander(np.arange(14.0), 3)
    terms = np.linalg.lstsq(np.column_stack([X.mean(axis=0), polynomials]), new.T)[0]
    expected = (new - terms[1:].T @ polynomials.T) / terms[:1].T
    assert_allclose(apply_steps(X, new, preprocess="emsc:2"), expected)
    baselines = [np.hstack([Baseline().asls(b, 100)[0] for b in np.split(r, [6])]) for r in new]
    actual = apply_steps(X, new, preprocess="baseline:100", band_starts=[6])
    assert_allclose(actual, new - baselines, atol=1e-9)


@pytest.mark.parametrize("step", ["median", "pqn", "msc", "emsc:2"])
def test_dilution_is_removed_from_rows_with_zeros(step):
    X, _ = generate_spectra(is_complete=True)
    X[:, 5:], X[0] = X[:, 5:] * (np.arange(20) % 3 == 0)[:, None], 0
    corrected = apply_steps(X, X, preprocess=step)
    assert_allclose(apply_steps(X, 7 * X, preprocess=step), corrected, atol=1e-9)
    assert np.array_equal(corrected.any(axis=1), np.arange(20) > 0)


def test_knn_equals_scikit_learn_on_standardized_columns():
    (X, _), (new, _) = generate_spectra(), generate_spectra(seed=1)
    pipeline = make_pipeline(StandardScaler(), KNNImputer()).fit(X)
    for rows in (X, new):
        expected = pipeline[0].inverse_transform(pipeline.transform(rows))
        assert_allclose(apply_steps(X, rows, impute="knn"), expected)


@given(st.lists(st.integers(0, 9), min_size=2, max_size=8).filter(any), st.sampled_from([1, 0.3]))
def test_weighted_median_equals_median_of_copies(counts, unit):
    rows = np.random.default_rng(len(counts)).normal(size=(len(counts), 3))
    expected = np.median(np.repeat(rows, counts, axis=0), axis=0)
    assert_allclose(compute_column_medians(rows, unit * np.array(counts)), expected)


@given(st.integers(0, 1000), st.integers(1, 9))
def test_sorted_columns_give_median_of_imputed_copies(seed, n):
    rng = np.random.default_rng(seed)
    rows, fill = rng.normal(size=(n, 12)).round(1), rng.normal(size=12)
    counts = rng.multinomial(n, [1 / n] * n)
    rows[rng.random(rows.shape) < np.linspace(1, 0, 12)] = np.nan
    expected = np.median(np.repeat(np.where(np.isnan(rows), fill, rows), counts, axis=0), axis=0)
    assert_allclose(SortedColumns(rows).compute_medians(counts, fill), expected)


@pytest.mark.parametrize("steps", ["pqn", "pqn,log", "msc", "variance:9,emsc:1,variance:6"])
@pytest.mark.parametrize("defect", ["zeros", "offset", "baseline"])
def test_fused_steps_equal_separate_fits(steps, defect):
    (X, y), pairs = generate_spectra(is_complete=True), create_splits(20)
    if defect == "zeros":
        X[X < 40], X[3] = 0, 0
    elif defect == "baseline":
        X = X + 1e8
    else:
        X = X + 1e5 * np.cos(np.arange(14)) + 2e5
    model, expected = cb.PLSRegression(preprocess=steps), np.empty(20)
    for train, test in pairs:
        expected[test] = clone(model).fit(X[train], y[train]).predict(X[test])
    assert_allclose(cb.cross_validate(model, X, y, cv=pairs).predictions().squeeze(), expected)


@pytest.mark.parametrize("steps", ["pqn", "msc"])
def test_held_out_outlier_in_a_rare_column_leaves_its_fold_unchanged(steps):
    (X, y), rows = generate_spectra(is_complete=True), np.arange(20)
    X[3:, 0] = np.nan
    pairs = [(rows[rows % 4 != fold], rows[fold::4]) for fold in range(4)]

    def predict_fold(table):
        result = cb.cross_validate(cb.PLSRegression(preprocess=steps), table, y, cv=pairs)
        return result.predictions().to_numpy()[4::4]

    assert_allclose(predict_fold(X * np.where(rows, 1, 1e6)[:, None]), predict_fold(X), rtol=1e-8)


def test_outlier_limits_after_msc_do_not_depend_on_fusion(monkeypatch):
    X, y = generate_spectra(is_complete=True)
    X[3] *= 1e9
    model = cb.PLSRegression(preprocess="msc", outlier_limits=True)
    actual = model.fit(X, y).outlier_limits_
    monkeypatch.setattr(preprocessor, "fuse_steps", lambda *_: None)
    assert_allclose(actual, model.fit(X, y).outlier_limits_, rtol=1e-5)


@pytest.mark.parametrize("steps", ["msc", "pqn,log"])
def test_column_observed_only_at_zero_weight_is_dropped(steps):
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(110, 6)), rng.normal(size=110)
    X[1:, -1] = np.nan
    for weights in rng.random((8, 110)) * (np.arange(110) > 0):
        actual, expected = (
            cb.PLSRegression(preprocess=steps).fit(table, y, sample_weight=weights).predict(table)
            for table in (X, X[:, :-1])
        )
        assert_allclose(actual, expected)


@pytest.mark.parametrize("later_step", ["", *SINGLE_STEPS[1:]])
def test_filter_equals_dropping_columns(later_step):
    (X, y), (new, _) = generate_spectra(), generate_spectra(seed=1)
    X[:, 3] = np.where(np.arange(20) < 16, X[:, 0] + 1, np.nan)  # exactly at the threshold
    is_kept = (~np.isnan(X)).sum(axis=0) >= 16
    actual = cb.PLSRegression(preprocess=f"present:0.8,{later_step}").fit(X, y)
    expected = cb.PLSRegression(preprocess=later_step).fit(X[:, is_kept], y)
    assert 9 < is_kept.sum() < 14
    assert_allclose(actual.predict(new), expected.predict(new[:, is_kept]))
    assert_allclose(actual.vip_[is_kept], expected.vip_)
    assert not actual.coef_[:, ~is_kept].any()


def test_filters_read_the_documented_values():
    X, y = generate_spectra()
    for steps, is_kept in {
        "log,present:0.8": np.isnan(X).sum(axis=0) <= 4,
        "variance:5": pd.DataFrame(X).fillna(pd.DataFrame(X).mean()).var().rank() > 9,
    }.items():
        assert np.array_equal(cb.PLSRegression(preprocess=steps).fit(X, y).x_scale_ > 0, is_kept)
    copies = sparse.csr_array(np.tile(X[:, :1], 4))
    model = cb.PLSRegression(1, preprocess="variance:3").fit(copies, y)
    assert (model.x_scale_ > 0).tolist() == [True, True, True, False]


def test_ineffective_presence_filter_is_reported():
    X, y = generate_spectra()
    with pytest.warns(cb.CrossblockWarning, match="a zero counts as present"):
        cb.PLSRegression(preprocess="present:0.8").fit(np.nan_to_num(X), y)
    with pytest.raises(cb.InputError, match="removes every variable"):
        cb.PLSRegression(preprocess="present:1").fit(np.where(np.eye(20, 14), np.nan, X), y)


@every_option
@pytest.mark.parametrize("is_complete", [False, True])
def test_fold_model_is_that_of_its_training_rows(options, is_complete):
    """Changing a held-out row leaves the predictions for the fold's other rows unchanged."""
    (X, y), pairs = generate_spectra(is_complete=is_complete), create_splits(20)[:2]
    (train, test), model = pairs[0], cb.PLSRegression(**options)
    expected = clone(model).fit(X[train], y[train]).predict(X[test[1:]])
    X[test[0]], y[test[0]] = np.geomspace(1e-3, 1e4, 14), 100
    actual = cb.cross_validate(model, X, y, cv=pairs).predictions().loc[test[1:]]
    assert_allclose(actual.to_numpy().ravel(), expected, rtol=1e-7)


@every_option
def test_plsc_fold_model_is_that_of_its_training_rows(options):
    (X, y), pairs = generate_spectra(), create_splits(20)[:2]
    (train, test), model = pairs[0], cb.PLSC(1, **options)
    expected = clone(model).fit(X[train], y[train]).transform(X[test[1:]])
    X[test[0]], y[test[0]] = np.geomspace(1e-3, 1e4, 14), 100
    problem = model._create_problem(X, y).problem
    folds = [Fold(rows, None, 0) for _, rows in pairs]
    assert_allclose(problem.predict_held_out(folds).values[0, 0, 0, 1 : len(test)], expected[:, 0])


@every_option
def test_integer_weights_equal_copies_and_survive_saving(options, tmp_path):
    (X, y), (new, _) = generate_spectra(), generate_spectra(4, seed=1)
    counts, model = np.resize([2, 1, 0, 3], 20), cb.PLSRegression(**options)
    expected = clone(model).fit(np.repeat(X, counts, axis=0), np.repeat(y, counts)).predict(new)
    model.fit(X, y, counts).save(tmp_path / "model.npz", include_training_rows=True)
    assert_allclose(cb.load(tmp_path / "model.npz").predict(new), expected)


@pytest.mark.parametrize("steps", ["present:0.8,variance:6", "present:0.8,pqn,log", "clr", "msc"])
def test_results_do_not_depend_on_batches_or_strategy(steps, strategy, use_minimal_batches):
    (X, y), pairs = generate_spectra(), create_splits(20)
    model, expected = cb.PLSRegression(preprocess=steps), np.empty(20)
    for train, test in pairs:
        expected[test] = clone(model).fit(X[train], y[train]).predict(X[test])
    if strategy is not RotatedStrategy:  # it is never chosen for rows that are not cached
        use_minimal_batches()
    assert_allclose(cb.cross_validate(model, X, y, cv=pairs).predictions().squeeze(), expected)


@pytest.mark.parametrize("steps", ["present:0.8,variance:6", "present:0.8,pqn,log", "clr", "msc"])
def test_steps_precede_covariate_adjustment_in_each_fold(steps):
    (X, y), pairs = generate_spectra(), create_splits(20)
    model, expected = cb.PLSRegression(preprocess=steps), np.empty(20)
    ages = np.random.default_rng(1).normal(size=(20, 1))
    for train, test in pairs:
        fitted = clone(model).fit(X[train], y[train], covariates=ages[train])
        expected[test] = fitted.predict(X[test], covariates=ages[test])
    actual = cb.cross_validate(model, X, y, cv=pairs, covariates=ages)
    assert_allclose(actual.predictions().squeeze() - actual.observed.squeeze(), expected - y)


def test_saving_training_rows_needs_explicit_option(tmp_path):
    model = cb.PLSC(1, impute="knn").fit(*generate_spectra()).set_params(impute="mean")
    with pytest.raises(cb.InputError, match="include_training_rows=True"):
        model.save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_methods_paragraph_names_steps_in_order():
    model = cb.PLSRegression(preprocess="present:0.8,pqn,emsc:2,baseline,variance:9", impute="knn")
    model.fit(*generate_spectra(), np.arange(20) % 3)
    paragraph, references = describe_methods(ReportContent(model))
    phrases = ["80%", "5 nearest", "quotient", "degree 2", "baseline", "9 variables", "sample weig"]
    positions = [paragraph.index(phrase) for phrase in phrases]
    assert positions == sorted(positions)
    assert {"Dieterle", "Eilers", "Martens", "Troyanskaya"} <= {r.split()[0] for r in references}
