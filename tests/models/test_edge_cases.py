"""Numerical edge cases, input containers, and input validation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import crossblock as cb
from tests.models.textbook import assert_close, fit_pls, generate_measurements

X, y, Y = generate_measurements(classes="ab")
NEW = generate_measurements(9, seed=1)[0]
MODELS = [
    cb.PLSDA(3),
    cb.PLSRegression(3),
    cb.SparsePLSDA(keep=3),
    cb.SparsePLSRegression(keep=3),
    cb.OPLSDA(),
    cb.OPLSRegression(),
    cb.PLSC(1),
    cb.PLSCA(1, x_coding="continuous"),
]
parametrize_models = pytest.mark.parametrize(
    "model", MODELS, ids=lambda model: type(model).__name__
)
parametrize_model_kinds = pytest.mark.parametrize(
    "model", MODELS[:2] + MODELS[-2:], ids=lambda model: type(model).__name__
)


def get_target(model):
    return y if hasattr(model, "distance") else Y["fat"]


def fit_model(model, table=X, other=None):
    return clone(model).fit(table, get_target(model) if other is None else other)


@pytest.mark.parametrize("model", MODELS[:-1], ids=repr)
@pytest.mark.parametrize("scale", ["standard", "pareto", "none"])
def test_constant_column_gets_zero_weight_and_stays_in_tables(model, scale):
    model = clone(model).set_params(scale=scale)
    fitted = fit_model(model, X.assign(flat=np.resize([0.1, 0.3 - 0.2], 24)))
    assert_close(fitted.transform(NEW.assign(flat=7.0)), fit_model(model).transform(NEW))
    for name in ("x_weights_", "x_loadings_", "vip_", "selectivity_ratio_", "x_cos2_"):
        if hasattr(fitted, name):
            assert np.all(getattr(fitted, name).loc["flat"] == 0)


@parametrize_models
@pytest.mark.parametrize(("unit", "shift"), [(1, 1e8), (1e-9, 0), (np.logspace(-9, 9, 6), 0)])
def test_fit_is_invariant_to_units_and_offsets(model, unit, shift):
    actual = fit_model(model, X * unit + shift).transform(NEW * unit + shift)
    assert_close(actual, fit_model(model).transform(NEW), 1e-6)


@pytest.mark.parametrize("scale", ["standard", "pareto", "none"])
def test_fit_handles_small_units_and_large_response_offset(scale):
    model = cb.PLSRegression(4, scale=scale)
    expected = fit_model(model, X, Y).predict(NEW)
    assert_close(fit_model(model, X * 1e-9, Y * 1e-9).predict(NEW * 1e-9) * 1e9, expected)
    assert_close(fit_model(model, X + 1e8, Y + 1e8).predict(NEW + 1e8) - 1e8, expected, 1e-6)


def test_fit_reports_small_classes_and_drops_unused_classes():
    table = generate_measurements(42)[0]
    labels = pd.Categorical(["a"] * 20 + ["b"] * 20 + ["rare"] * 2, ["a", "b", "rare", "unused"])
    with pytest.warns(cb.CrossblockWarning, match="'rare' has only 2"):
        model = cb.PLSDA("auto", distance="auto", outlier_limits=True).fit(table, labels)
    assert model.classes_.tolist() == ["a", "b", "rare"]
    with pytest.raises(cb.InputError, match="'rare' has only 1"):
        cb.PLSDA().fit(table[:-1], labels[:-1])


@pytest.mark.parametrize("n", [6, 8])
def test_tuning_adapts_to_few_samples(n):
    model = cb.SparsePLSDA("auto", distance="auto", outlier_limits=True).fit(X[:n], y[:n])
    assert np.isfinite(model.decision_function(NEW)).all()
    assert np.isfinite(model.outlier_limits_).all(axis=None)


@pytest.mark.parametrize(
    ("table", "rank"),
    [
        (X, 6),
        (X.iloc[:, :2] @ np.arange(16).reshape(2, 8), 2),
        (generate_measurements(5, 50)[0], 4),
    ],
)
def test_fit_caps_components_at_rank(table, rank):
    response = Y.head(len(table))
    with pytest.warns(cb.CrossblockWarning, match=f"Only {rank} of the 9"):
        model = cb.PLSRegression(9).fit(table, response)
    assert model.n_components_ == len(model.summary()) == rank
    assert_close(model.predict(table), cb.PLSRegression(rank).fit(table, response).predict(table))


def test_fit_stops_when_response_is_fully_explained():
    design = np.linalg.qr(X - X.mean())[0]
    with pytest.warns(cb.CrossblockWarning, match="Only 1 of the 3"):
        model = cb.PLSRegression(3).fit(design, design[:, 0] + design[:, 1])
    assert_close(model.coef_, [[1, 1, 0, 0, 0, 0]])


def test_tuning_breaks_ties_toward_simplest_model():
    separable = X.assign(v0=1.0 * (y == "a"))
    model = cb.SparsePLSDA("auto", distance="auto").fit(separable, y)
    assert (model.n_components_, model.distance_, model.keep_) == (1, "mahalanobis", [1])
    assert cb.OPLSDA("auto").fit(separable[["v0", "v0"]].to_numpy(), y).n_orthogonal_ == 0


def test_tuning_warns_when_best_size_is_max_components():
    with pytest.warns(cb.CrossblockWarning, match="Raise max_components"):
        assert cb.PLSRegression("auto", max_components=2).fit(X, Y).n_components_ == 2


def test_tuning_does_not_warn_when_smaller_model_is_selected():
    assert cb.PLSDA("auto").fit(*cb.datasets.load_wine()).n_components_ < 10


def test_mahalanobis_rule_is_stable_on_wide_data():
    rng, labels = np.random.default_rng(0), np.arange(190) % 3
    wide = rng.normal(size=(190, 5000)) + 0.25 * rng.normal(size=(3, 5000))[labels]
    model = cb.PLSDA(8).fit(wide[:40], labels[:40])
    for size in (3, 5, 8):
        right = {
            rule: np.mean(model.predict(wide[40:], n_components=size, distance=rule) == labels[40:])
            for rule in ("max", "centroid", "mahalanobis")
        }
        assert right["mahalanobis"] >= max(right.values()) - 0.05 > 0.8


@parametrize_models
def test_prediction_is_invariant_to_row_subset_and_column_order(model):
    fitted = fit_model(model)
    expected = fitted.transform(NEW)
    assert_close(fitted.transform(NEW.tail(1)), expected[-1:])
    assert_close(fitted.transform(NEW.iloc[:, ::-1].assign(note="text")), expected)
    assert_close(fitted.transform(NEW.to_numpy()), expected)
    with pytest.raises(cb.InputError, match=r"lacks 1 .*'v4'"):
        fitted.transform(NEW.drop(columns="v4"))
    with pytest.raises(cb.InputError, match=r"has 5 .* expecting 6"):
        fitted.transform(NEW.to_numpy()[:, 1:])


@parametrize_model_kinds
@pytest.mark.parametrize("names", [np.arange(900, 903, 0.5), range(6), [3, "a", 1.5, "b", 0, 1]])
def test_numeric_column_names_are_matched_as_labels(model, names):
    fitted, new = fit_model(model, X.set_axis(names, axis=1)), NEW.set_axis(names, axis=1)
    assert_close(fitted.transform(new.iloc[:, ::-1]), fit_model(model).transform(NEW))


@parametrize_model_kinds
@pytest.mark.filterwarnings("ignore:The rows of . were reordered")
def test_rows_are_matched_by_label_or_position(model):
    expected, other = fit_model(model).x_scores_, get_target(model)
    pd.testing.assert_frame_equal(fit_model(model, X, other[::-1]).x_scores_, expected)
    assert_close(fit_model(model, X.to_numpy(), other).x_scores_, expected)
    assert_close(fit_model(model, X, other.tolist()).x_scores_, expected)
    duplicated = np.arange(24) // 2
    assert_close(
        fit_model(model, X.set_axis(duplicated), other.set_axis(duplicated)).x_scores_, expected
    )


@parametrize_model_kinds
def test_unmatched_rows_raise_input_error(model):
    other, shuffled = get_target(model), X.reset_index(drop=True).sort_values("v0")
    for table, second, message in [
        (shuffled, pd.Series(other.to_numpy()), r"ambiguous.*\.to_numpy\(\).*\.loc"),
        (X, other.rename({"s3": "t3"}), r"'s3'.*'t3'"),
        (X, other.drop("s3"), "Only X has 's3'"),
        (X, other.to_numpy()[1:], "24 samples.* 23"),
        (X, other.rename({"s3": "s4"}), "repeats 's4'"),
    ]:
        with pytest.raises(cb.InputError, match=message):
            fit_model(model, table, second)


def test_weights_and_groups_are_matched_by_label():
    weights, groups = Y["fat"].rank(), pd.Series(np.arange(24) // 4, X.index)
    model = cb.PLSDA(within_subject=True)
    expected = clone(model).fit(X, y, weights.to_numpy(), groups=groups.to_numpy())
    order = X["v0"].sort_values().index
    assert_close(model.fit(X, y, weights[order], groups=groups[order]).coef_, expected.coef_)


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
@pytest.mark.filterwarnings("ignore:The rows of . were reordered")
def test_score_matches_rows_by_label(model):
    fitted, other = fit_model(model), get_target(model)
    assert fitted.score(X, other[::-1]) == pytest.approx(fitted.score(X, other))


def test_responses_are_matched_by_name_or_position():
    model = cb.PLSRegression().fit(X, Y)
    assert_close(model.score(X, Y.iloc[:, ::-1]), model.score(X, Y))
    assert_close(model.transform_y(Y.iloc[:, ::-1]), model.transform_y(Y))
    assert_close(cb.PLSRegression().fit(X, Y.to_numpy()).transform_y(Y), model.transform_y(Y))


def test_labels_that_differ_only_in_type_are_reported():
    numbered = X.set_axis(range(900, 906), axis=1).set_axis(range(1, 25))
    with pytest.raises(cb.InputError, match="text"):
        cb.PLSDA().fit(numbered, y.to_numpy()).predict(numbered.rename(columns=str))
    with pytest.raises(cb.InputError, match="text"):
        cb.PLSDA().fit(numbered, y.set_axis(numbered.index.astype(str)))


@parametrize_model_kinds
def test_renaming_result_index_does_not_modify_input(model):
    table, labels, responses = generate_measurements()
    fitted = fit_model(model, table, labels if hasattr(model, "distance") else responses)
    fitted.x_scores_.index.name = fitted.x_weights_.index.name = "renamed"
    assert table.index.name is table.columns.name is None


def make_read_only(values):
    values.flags.writeable = False
    return values


@parametrize_model_kinds
@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.to_numpy(np.float32),
        lambda table: table.to_numpy(np.uint8),
        lambda table: make_read_only(np.array(table, order="F")),
        lambda table: make_read_only(np.array(table, order="C")),
        lambda table: np.repeat(table.to_numpy(), 2, axis=1)[:, ::2],
        lambda table: table.to_numpy(object),
        lambda table: table.to_numpy().tolist(),
        lambda table: table.astype(object),
        lambda table: table.astype({"v0": "Int64", "v1": "Float32", "v2": "int16"}),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: pl.from_pandas(table.astype({"v0": int})),
    ],
)
def test_numeric_containers_give_equal_models_and_are_not_modified(model, convert):
    whole = (X * 3).round()
    table, expected = convert(whole), fit_model(model, whole)
    fitted = fit_model(model, table)
    assert_close(fitted.x_weights_, expected.x_weights_)
    assert_close(fitted.transform(table), expected.x_scores_)
    assert_array_equal(np.asarray(table, float), whole)


@pytest.mark.parametrize("shape", [(40_000, 30), (30, 40_000)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fit_handles_large_table_with_offset_constant_and_missing_value(shape, dtype):
    rng = np.random.default_rng(0)
    table = rng.normal(1e4, size=shape).astype(dtype)
    responses, filled = table[:, :2] + rng.normal(size=(len(table), 2)), table.astype(float)
    table[:, 5], table[-1, -1], filled[-1, -1] = 0.1, np.nan, filled[:-1, -1].mean()
    expected = fit_pls(np.delete(filled, 5, axis=1), responses, 2).tables["x_scores_"]
    for given in (table, pd.DataFrame(table).astype({0: float})):
        assert_close(cb.PLSRegression().fit(given, responses).x_scores_, expected)


@pytest.mark.parametrize("model", MODELS[:-1], ids=repr)
def test_sparse_input_equals_dense_input(model):
    half_zeros = X.where(X.median() < X, 0).to_numpy()
    matrix = sparse.csr_array(half_zeros)
    assert_close(fit_model(model, matrix).transform(matrix), fit_model(model, half_zeros).x_scores_)


@parametrize_model_kinds
def test_model_is_unaffected_by_later_input_mutation(model):
    table, other = X.to_numpy(copy=True), get_target(model).to_numpy(copy=True)
    fitted = fit_model(model, table, other)
    table[:], other[:] = 0, other[0]
    assert_close(fitted.transform(NEW), fit_model(model).transform(NEW))
    assert_close(fitted.y_scores_, fit_model(model).y_scores_)


@parametrize_model_kinds
@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinite_value_error_names_cell(model, value):
    broken = X.copy()
    broken.loc["s20", "v3"] = value
    for call in (lambda: fit_model(model, broken), lambda: fit_model(model).transform(broken)):
        with pytest.raises(cb.InputError, match=r"'v3' for sample 's20' is -?inf"):
            call()


@pytest.mark.parametrize("model", [cb.PLSDA(), cb.PLSC(), cb.PLSCA()], ids=repr)
@pytest.mark.parametrize("decimals", [0, 5])
def test_non_numeric_value_error_names_cell(model, decimals):
    table, labels, _ = generate_measurements(60)
    broken = table.round(decimals).astype(object)
    broken.loc["s20", "v3"] = "<LOD"
    with pytest.raises(cb.InputError, match="'v3' holds '<LOD' for sample 's20'"):
        model.fit(broken, labels)


@pytest.mark.parametrize(
    ("model", "other", "message"),
    [
        (cb.PLSDA(), y.replace("b", "a"), "one class, 'a'"),
        (cb.PLSDA(), y.mask(y.index == "s5"), "missing.*'s5'"),
        (cb.PLSDA(), Y["fat"], "continuous.*PLSRegression"),
        (cb.PLSDA(), Y, "one column"),
        (cb.PLSRegression(), y, "'diet' holds 'a'"),
        (cb.PLSRegression(), Y.assign(sugar=0.1)["sugar"], "'sugar' is constant"),
        (cb.PLSRegression(), Y.replace(Y.loc["s5", "fat"], np.inf), "'fat' is infinite.*'s5'"),
        (cb.PLSRegression(), Y.replace(Y.loc["s5", "fat"], np.nan), "'fat' is missing.*'s5'"),
        (cb.PLSC(), Y.assign(fat=0.1, sugar=2), "Y is constant.*'fat'|'fat'.* constant"),
        (cb.OPLSDA(), np.arange(24) % 3, "3 classes.*PLS-DA"),
        (cb.OPLSRegression(), Y, "one response.*PLSRegression"),
        (cb.PLSDA(0), y, "n_components.*at least 1.*not 0"),
        (cb.PLSDA(2.5), y, "n_components.*integer"),
        (cb.PLSC("auto"), Y, "n_components.*or None"),
        (cb.PLSDA(scale=True), y, "scale.*'standard', 'pareto', 'none'"),
        (cb.PLSDA(distance="max.dist"), y, "distance.*'max'"),
        (cb.PLSDA(impute="median"), y, "impute.*'mean', 'minimum'"),
    ],
)
def test_invalid_targets_and_options_raise_input_error(model, other, message):
    with pytest.raises(cb.InputError, match=message):
        model.fit(X, other)


def test_invalid_calls_on_fitted_model_raise_input_error():
    model = cb.PLSDA().fit(X, y)
    for call, message in [
        (lambda: model.predict(X, n_components=3), "only 2"),
        (lambda: model.predict(X, distance="calibrated"), "Fit the model with distance="),
        (lambda: model.diagnostics(), "outlier_limits=True"),
        (lambda: model.transform_y(["z"]), "no class 'z'"),
        (lambda: model.fit(X, y, np.zeros(24)), "zero for all samples"),
        (lambda: model.fit(X, y, np.arange(24) - 1), "negative.*'s0'"),
    ]:
        with pytest.raises(cb.InputError, match=message):
            call()
