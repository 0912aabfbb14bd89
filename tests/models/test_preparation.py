"""Missing cells, preprocessing and within-subject centring, against explicit computations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import savgol_filter
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import crossblock as cb
from tests.models.textbook import assert_close, generate_measurements

X, y, Y = generate_measurements(24, 12)
NEW = generate_measurements(9, 12, seed=1)[0]
SUBJECTS, NEW_SUBJECTS = pd.Series(np.arange(24) // 3, X.index), np.arange(9) // 3
both_families = pytest.mark.parametrize("kind", [cb.PLSRegression, cb.PLSC])


def insert_missing(table):
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.15)


def apply_snv(table):
    return stats.zscore(np.asarray(table), axis=1, ddof=1)


def subtract_subject_means(table, subjects):
    return table - table.groupby(subjects).transform("mean")


@pytest.mark.parametrize(
    "model", [cb.PLSDA(3), cb.SparsePLSDA(keep=4), cb.PLSDA(scale="none"), cb.PLSC()], ids=repr
)
@pytest.mark.parametrize("shape", [(24, 12), (15, 80), (600, 5)])
@pytest.mark.parametrize("shift", [0, 1e6])
def test_mean_imputation_uses_training_mean(model, shape, shift):
    table, labels, _ = generate_measurements(*shape)
    table, new = (
        insert_missing(table) + shift,
        insert_missing(generate_measurements(9, shape[1], seed=1)[0]) + shift,
    )
    fitted = clone(model).fit(table, labels)
    pipeline = make_pipeline(SimpleImputer(), clone(model)).fit(table, labels)
    assert_close(fitted.transform(new), pipeline.transform(new))
    assert_close(fitted.transform(table), fitted.x_scores_)


@both_families
def test_minimum_imputation_uses_half_training_minimum(kind):
    fill = insert_missing(X).min() / 2
    expected = (
        kind().fit(insert_missing(X).fillna(fill), Y).transform(insert_missing(NEW).fillna(fill))
    )
    assert_close(
        kind(impute="minimum").fit(insert_missing(X), Y).transform(insert_missing(NEW)), expected
    )
    expected = kind().fit(X, Y).transform(insert_missing(NEW).fillna(X.min() / 2))
    assert_close(kind(impute="minimum").fit(X, Y).transform(insert_missing(NEW)), expected)
    with pytest.raises(cb.InputError, match=r"'v2'.*impute='minimum'"):
        kind(impute="minimum").fit(X.assign(v2=-X["v2"]), Y)


@pytest.mark.parametrize("dtype", ["Float64", "double[pyarrow]", object])
def test_all_missing_value_types_are_equivalent(dtype):
    table = insert_missing(X).astype("Float64").astype(dtype)
    assert_close(cb.PLSDA().fit(table, y).coef_, cb.PLSDA().fit(insert_missing(X), y).coef_)


def test_unobserved_rows_and_columns_are_excluded_with_warning():
    table = X.drop("s4").reindex(X.index).assign(absent=np.nan)
    with pytest.warns(
        cb.CrossblockWarning, match="variable 'absent'|sample 's4'|reordered"
    ) as warnings_record:
        model = cb.PLSDA().fit(table, y[::-1], np.arange(24) + 1, groups=SUBJECTS)
    expected = cb.PLSDA().fit(X.drop("s4"), y.drop("s4"), np.delete(np.arange(24) + 1, 4))
    assert len(warnings_record) == 3
    pd.testing.assert_frame_equal(model.x_scores_, expected.x_scores_)
    assert_close(model.transform(NEW.assign(absent=3.0)), expected.transform(NEW))


def test_empty_new_sample_warns():
    with pytest.warns(cb.CrossblockWarning, match="'s4'"):
        cb.PLSDA().fit(X, y).predict(NEW.drop("s4").reindex(NEW.index))


@both_families
@pytest.mark.parametrize(
    ("steps", "manual_result"),
    [
        ("tss", lambda rows: rows / rows.sum(axis=1, keepdims=True)),
        ("log", np.log),
        ("clr", lambda rows: np.log(rows / stats.gmean(rows, axis=1, keepdims=True))),
        ("snv", apply_snv),
        ("savgol:5:2", lambda rows: savgol_filter(rows, 5, 2)),
        ("snv,savgol:5:2:1", lambda rows: savgol_filter(apply_snv(rows), 5, 2, 1)),
        (["savgol:5:2:1", "snv"], lambda rows: apply_snv(savgol_filter(rows, 5, 2, 1))),
    ],
)
def test_imputation_precedes_preprocessing_and_scaling(kind, steps, manual_result):
    for impute, fill in (
        ("mean", insert_missing(X).mean()),
        ("minimum", insert_missing(X).min() / 2),
    ):
        model = kind(preprocess=steps, impute=impute).fit(insert_missing(X), Y)
        table, new = (
            manual_result(insert_missing(rows).fillna(fill).to_numpy()) for rows in (X, NEW)
        )
        expected = kind().fit(table, Y).transform(new)
        assert_close(model.transform(insert_missing(NEW).iloc[:, ::-1]), expected)
        assert_close(model.transform(insert_missing(NEW).head(1)), expected[:1])


def test_log_replaces_zero_with_half_row_minimum():
    zeros = insert_missing(X).fillna(0)
    manual_result = np.log(insert_missing(X).T.fillna(insert_missing(X).min(axis=1) / 2).T)
    assert_close(
        cb.PLSDA(preprocess="log").fit(zeros, y).coef_, cb.PLSDA().fit(manual_result, y).coef_
    )


@pytest.mark.parametrize("step", ["tss", "log", "clr", "snv"])
def test_all_zero_row_gives_no_nan(step):
    blank = X.mul(X.index != "s3", axis=0)
    assert np.isfinite(cb.PLSDA(preprocess=step).fit(blank, y).transform(blank)).all()


@pytest.mark.parametrize("step", ["tss", "log", "clr"])
def test_negative_value_error_names_cell(step):
    negative, model = X.copy(), cb.PLSDA(preprocess=step)
    negative.loc["s7", "v2"] = -3
    for call in (lambda: model.fit(negative, y), lambda: model.fit(X, y).predict(negative)):
        with pytest.raises(cb.InputError, match=f"'v2' for sample 's7' is -3.*'{step}'"):
            call()


@both_families
def test_smoothing_does_not_cross_excluded_band(kind):
    model = kind(preprocess="savgol:5:2:1", band_starts=["v7"]).fit(X, Y)
    table, new = (
        np.hstack([savgol_filter(band, 5, 2, 1) for band in np.hsplit(rows.to_numpy(), [7])])
        for rows in (X, NEW)
    )
    assert_close(model.transform(NEW), kind().fit(table, Y).transform(new))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preprocess": "banana,log"}, "Unknown.*'banana'.*snv"),
        ({"preprocess": "present"}, "form present:SHARE"),
        ({"preprocess": "present:80"}, r"share in \(0, 1\]"),
        ({"preprocess": "variance:2.5"}, "count of variables"),
        ({"preprocess": "variance:nan"}, "form variance:COUNT"),
        ({"preprocess": "pqn:2"}, "takes no argument"),
        ({"preprocess": "emsc:10"}, "more than 12 variables"),
        ({"preprocess": "baseline:0"}, "smoothness"),
        ({"preprocess": "msc,variance:5,log"}, "'log' needs non-negative.*'msc'"),
        ({"preprocess": "variance:3,savgol:5:2"}, "window of 5.* has 3"),
        ({"preprocess": "savgol:4:2"}, "odd window"),
        ({"preprocess": "savgol:13:2"}, "window of 13.* has 12"),
        ({"preprocess": "snv,log"}, "'log' needs non-negative"),
        ({"preprocess": "savgol:5:2", "band_starts": ["v9"]}, "window of 5.* has 3"),
        ({"preprocess": "savgol:5:2", "band_starts": ["v99"]}, "'v99'"),
    ],
)
def test_invalid_preprocessing_raises_input_error(options, message):
    with pytest.raises(cb.InputError, match=message):
        cb.PLSDA(**options).fit(X, y)


def test_within_subject_subtracts_subject_means():
    actual = cb.within_subject(insert_missing(X), SUBJECTS[::-1])
    pd.testing.assert_frame_equal(actual, subtract_subject_means(insert_missing(X), SUBJECTS))
    assert_close(
        cb.within_subject(X.to_numpy(), SUBJECTS.astype(str).tolist()),
        subtract_subject_means(X, SUBJECTS),
    )


@pytest.mark.parametrize("kind", [cb.PLSDA, cb.SparsePLSDA])
def test_within_subject_centering_follows_preprocessing(kind):
    model = kind(within_subject=True, preprocess="log").fit(X, y, groups=SUBJECTS)
    expected = kind().fit(subtract_subject_means(np.log(X), SUBJECTS), y, groups=SUBJECTS)
    new = subtract_subject_means(np.log(NEW), NEW_SUBJECTS)
    assert_close(model.decision_function(NEW, groups=NEW_SUBJECTS), expected.decision_function(new))
    with pytest.raises(cb.InputError, match="needs groups"):
        model.predict(NEW)


def test_within_subject_model_supports_fit_transform_and_score():
    model = cb.PLSDA(within_subject=True)
    assert_close(model.fit_transform(X, y, groups=SUBJECTS), model.x_scores_)
    assert model.score(X, y, groups=SUBJECTS) == np.mean(model.predict(X, groups=SUBJECTS) == y)


def test_within_subject_regression_ignores_subject_offsets():
    model = cb.PLSRegression(within_subject=True)
    expected = clone(model).fit(X.assign(age=0), Y, groups=SUBJECTS).coef_
    shifted = X.add(SUBJECTS * 100, axis=0).assign(age=SUBJECTS * 0.1 + 30)
    assert_close(model.fit(shifted, Y, groups=SUBJECTS).coef_, expected)


def test_subject_mean_uses_sample_weights():
    model, counts = cb.PLSDA(within_subject=True), np.resize([2, 1, 0, 3], 24)
    rows = np.repeat(range(24), counts)
    expected = model.fit(X.iloc[rows], y.iloc[rows], groups=SUBJECTS.iloc[rows]).coef_
    assert_close(model.fit(X, y, counts, groups=SUBJECTS).coef_, expected)


def test_invalid_within_subject_design_is_reported():
    model = cb.PLSDA(within_subject=True)
    with pytest.raises(cb.InputError, match="constant within each subject"):
        model.fit(X, SUBJECTS % 2, groups=SUBJECTS)
    with pytest.warns(cb.CrossblockWarning, match="Subject '99' has a single row"):
        model.fit(X, y, groups=SUBJECTS.mask(X.index == "s0", 99))
