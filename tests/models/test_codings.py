"""Quantile bins, declared scales, merged levels, and the command's syntax in Python."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

import crossblock as cb
from crossblock.core.preprocessing.binning import AdjacentMergeRule, PooledMergeRule
from crossblock.core.resampling import Fold
from crossblock.reporting.content import ReportContent
from crossblock.reporting.methods import describe_methods

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": np.where(np.arange(40) == 7, np.nan, rng.normal(50, 9, 40)),
        "q1": rng.integers(2, 6, 40),
        "q2": rng.permutation(np.repeat([1, 2, 3, 5, 7], [1, 14, 5, 17, 3])),
        "job": rng.permutation(np.repeat(list("abcde"), [2, 20, 5, 10, 3])),
        "mood": rng.choice(["low", "fair", "high"], 40),
    },
    [f"s{i}" for i in range(40)],
)
Y = pd.DataFrame({"site": rng.choice(list("xyz"), 40), "dose": rng.normal(size=40)}, X.index)
OPTIONS = {"x_coding": "age=quantiles:4,q1=ordinal:1:7", "min_level_count": 5}


def test_quantile_bins_equal_qcut():
    expected = cb.encode(pd.qcut(X["age"], 4, labels=["Q1", "Q2", "Q3", "Q4"]))
    pd.testing.assert_frame_equal(cb.encode(X["age"], "quantiles:4"), expected)
    model = cb.PLSCA(**OPTIONS).fit(X, Y)
    assert_allclose(model.x_cut_points_["age"], X["age"].quantile([0.25, 0.5, 0.75]))
    assert model.x_coding_[:2].tolist() == ["quantiles:4", "ordinal:1:7"]
    assert cb.encode([0] + [1] * 9, "quantiles:2").sum().tolist() == [1, 9]


def test_declared_ends_replace_observed_ones():
    coded = cb.encode(X[["q1", "q2"]], {"q1": "ordinal:1:7", "q2": "ordinal"})
    assert_allclose(coded[["q1.high", "q2.high"]], (X[["q1", "q2"]] - 1) / 6)
    model = cb.PLSCA(**OPTIONS).fit(X, Y)
    assert model.outside_range(X.assign(q1=7)).empty
    with pytest.raises(cb.InputError, match=r"'q1'.*'s0' is 9, outside .* from 1 to 7"):
        model.transform(X.assign(q1=9))


def test_merged_levels_equal_manual_merging():
    manual = X.assign(
        q2=X["q2"].map({1: "1+2", 2: "1+2", 3: "3", 5: "5+7", 7: "5+7"}),
        job=X["job"].replace({"a": "a+e", "e": "a+e"}),
    )
    actual, expected = cb.PLSCA(min_level_count=5).fit(X, Y), cb.PLSCA().fit(manual, Y)
    pd.testing.assert_frame_equal(actual.x_weights_, expected.x_weights_, check_like=True)
    with pytest.warns(cb.CrossblockWarning, match="counts as a rare level"):
        scores = actual.transform(X.assign(job="new", q2=9))
    assert_allclose(scores, expected.transform(manual.assign(job="a+e", q2="5+7")))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([2, 28, 10], ["AA+AG", "GG"]),
        ([10, 28, 2], ["AA", "AG+GG"]),
        ([12, 3, 25], ["AA+AG", "GG"]),
    ],
)
def test_rare_homozygote_joins_heterozygote(counts, expected):
    snp = pd.DataFrame({"snp": np.repeat(["AA", "AG", "GG"], counts)}, X.index)
    model = cb.PLSCA(1, min_level_count=5).fit(snp, Y)
    assert model.x_weights_.index.tolist() == [f"snp.{name}" for name in expected]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=40), st.integers(2, 8), st.data())
def test_bins_are_frequent_and_subsets_need_no_more(codes, min_count, data):
    values, subset = np.array(codes)[:, None], np.ones(len(codes))
    subset[1 : data.draw(st.integers(1, len(codes)))] = 0
    for rule in (AdjacentMergeRule(min_count), PooledMergeRule(min_count)):
        bin_count = 6
        for weights in (np.ones(len(codes)), subset):
            bins = rule.assign_bins(values, rule.fit_parameters(values, weights, bin_count))
            counts = np.bincount(bins[weights > 0, 0])
            assert len(counts) == 1 or counts.min() >= min_count
            bin_count = len(counts)


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("is_changed", [False, True])
def test_fold_learns_cut_points_and_merges_from_training_rows(is_changed):
    model, table = cb.PLSCA(1, y_coding={"dose": "quantiles:3"}, **OPTIONS), X.copy()
    folds = [Fold(np.arange(start, 40, 4), None, 0) for start in range(4)]
    if is_changed:
        table.iloc[folds[0].test[:5], [0, 2, 3]] = [1e3, 7, "a"]
    held_out = model._create_problem(table, Y).problem.predict_held_out(folds).values
    for fold, (x_scores, y_scores) in zip(folds, held_out[:, :, 0], strict=True):
        rows = fold.find_training_rows(40)
        fitted = clone(model).fit(table.iloc[rows], Y.iloc[rows])
        assert_allclose(x_scores, fitted.transform(table.iloc[fold.test])[:, 0], atol=1e-10)
        assert_allclose(y_scores, fitted.transform_y(Y.iloc[fold.test])[:, 0], atol=1e-10)


def test_streamed_table_equals_frame(tmp_path):
    values = X[["age", "q1", "q2"]].to_numpy(float)
    np.save(tmp_path / "x.npy", values)
    model = cb.PLSCA(x_coding="0=quantiles:4,1=ordinal:1:7", min_level_count=5)
    streamed = clone(model).fit(np.load(tmp_path / "x.npy", mmap_mode="r"), Y)
    pd.testing.assert_frame_equal(streamed.x_weights_, model.fit(values, Y).x_weights_)


def test_model_is_saved_validated_and_described(tmp_path):
    model = cb.PLSCA(**OPTIONS).fit(X, Y)
    model.save(tmp_path / "model.npz")
    assert_allclose(cb.load(tmp_path / "model.npz").transform(X.head(3)), model.x_scores_.head(3))
    errors = cb.bootstrap(model, X, Y, n_resamples=20)["x_factor_scores"].to_frame()
    assert np.isfinite(errors).all(axis=None)
    assert cb.permutation_test(model, X, Y, n_resamples=19).variables["pvalue"].notna().all()
    paragraph, _ = describe_methods(ReportContent(model))
    assert all(text in paragraph for text in ("4 bins", "from 1 to 7", "fewer than 5"))


@pytest.mark.parametrize(
    "coding",
    [
        "q1:q2=ordinal:1:7, AGE=quantiles:4,mood=low<fair<high",
        ["quantiles:4", "q*=ordinal:1:7", "job=nominal", "mood=low<fair<high"],
        {"q1": "ordinal:1:7", "q2": "ordinal:1:7", "age": "quantiles:4", "mood": "low<fair<high"},
    ],
)
def test_command_syntax_equals_mapping(coding):
    ordered = X.assign(mood=pd.Categorical(X["mood"], ["low", "fair", "high"]))
    mapping = {"q1": "ordinal:1:7", "q2": "ordinal:1:7", "age": "quantiles:4", "mood": "ordinal"}
    pd.testing.assert_frame_equal(cb.encode(X, coding), cb.encode(ordered, mapping))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (cb.PLSCA(x_coding="age=quantiles:1"), "x_coding.*2 to 100 bins"),
        (cb.PLSCA(x_coding="quantiles"), "2 to 100 bins"),
        (cb.PLSCA(x_coding={"q1": "ordinal:7:1"}), "low and high end"),
        (cb.PLSCA(x_coding="q1=ordinal:3:7"), "'q1'.* is 2, outside"),
        (cb.PLSCA(x_coding="job=quantiles:3"), "job"),
        (cb.PLSCA(x_coding="job=ordinal:1:7"), "job"),
        (cb.PLSCA(x_coding="agee=ordinal"), "Did you mean 'age'"),
        (cb.PLSCA(x_coding="mood=low<high"), "does not contain 'fair'"),
        (cb.PLSCA(min_level_count=2.5), "min_level_count must be an integer"),
        (cb.PLSC(x_coding="age=quantiles:4"), "only in PLSCA"),
    ],
)
def test_invalid_coding_is_rejected(model, message):
    with pytest.raises(cb.InputError, match=message):
        model.fit(X, Y)


@pytest.mark.parametrize("kind", [cb.PLSC, cb.PLSCA])
def test_supplementary_variables_ignore_and_name_further_samples(kind):
    model = kind().fit(X[["age", "mood"]][2:], Y[2:])
    with pytest.warns(cb.CrossblockWarning, match="'s1', 's0'"):
        actual = model.supplementary_variables(X["job"][::-1])
    expected = model.supplementary_variables(X["job"][2:])
    pd.testing.assert_frame_equal(actual.x_factor_scores, expected.x_factor_scores)
    with pytest.raises(cb.InputError, match="Only X has 's39'"):
        model.supplementary_variables(X["job"][:-1])
