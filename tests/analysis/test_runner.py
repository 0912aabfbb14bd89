import html
import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import crossblock as cb
from crossblock import cli

COUNTS = {"repeats": 1, "n_resamples": 19, "n_jobs": 1}


@pytest.fixture
def data():
    random, index = np.random.default_rng(0), pd.Index([f"S{i}" for i in range(40)], name="id")
    y = pd.Series(np.tile(["case", "control"], 20), index, name="group")
    X = pd.DataFrame(random.normal(size=(40, 8)).round(3), index).add_prefix("v")
    X.loc[y == "case", :"v2"] += 3
    return X, y


def test_results_equal_those_of_validation_functions(data):
    model = cb.PLSDA()
    result = cb.run_analysis(model, *data, random_state=3, **COUNTS)
    cv = cb.cross_validate(model, *data, repeats=1, random_state=3)
    test = cb.permutation_test(model, *data, n_resamples=19, random_state=3)
    boot = cb.bootstrap(model, *data, n_resamples=19, random_state=3)
    assert_frame_equal(result.cross_validation.scores, cv.scores)
    assert_allclose(result.permutation_test.null_distribution, test.null_distribution)
    assert_allclose(result.bootstrap["vip"].ratio, boot["vip"].ratio)
    assert result.verdict == cb.verdict(cv, test)
    assert set(result.variables.index[:3]) == {"v0", "v1", "v2"}
    assert not model.__sklearn_is_fitted__()
    assert repr(result).startswith("PLS-DA: 40 samples, 8 variables, 2 components.\nHeld-out")


def test_save_writes_same_files_as_command(data, tmp_path):
    X, y = data
    X.assign(injection=range(40)).join(y).to_csv(path := tmp_path / "study.csv")
    flags = "--target group --repeats 1 --permutations 19 --bootstraps 19 --no-report -q"
    assert not cli.run_command_line(["plsda", str(path), *flags.split(), f"--out={tmp_path}/a"])
    dataset = cb.load_dataset(path, target="group")
    with pytest.warns(cb.CrossblockWarning, match="injection"):
        result = cb.run_analysis(cb.PLSDA("auto", outlier_limits=True), dataset, **COUNTS)
    result.save(tmp_path / "b", report=False)
    expected, actual = (
        {file.name: file.read_text() for file in tmp_path.glob(f"{name}/tables/*")} for name in "ab"
    )
    assert actual == expected != {}
    summaries = [json.loads((tmp_path / name / "summary.json").read_text()) for name in "ab"]
    assert summaries[0].keys() == summaries[1].keys()
    assert "injection" in dataset.X
    assert not dataset.log.get_names("screened_columns")


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        sparse.csr_array,
        lambda X: pl.DataFrame(X.to_dict("list")),
        lambda X: X.set_axis(["a"] * 40),
    ],
)
@pytest.mark.parametrize("model", [cb.PLSDA(), cb.PLSRegression(), cb.PLSC(1)])
def test_container_type_does_not_change_result(model, convert, data, tmp_path):
    X, y = data
    y = X.pop("v0") if model.description.task != "classification" else y
    expected = cb.run_analysis(model, X, y, **COUNTS)
    age = np.random.default_rng(1).normal(size=40)
    result = cb.run_analysis(
        model, convert(X), y.tolist(), checked_covariates=age, new=convert(X), **COUNTS
    )
    assert result.verdict.headline == expected.verdict.headline
    assert_allclose(result.new_scores["x"], expected.model.x_scores_, atol=1e-9)
    assert (result.save(tmp_path, report=False) / "tables/covariates.csv").exists()


def test_labelled_inputs_are_aligned(data):
    X, y = data
    site = y.map({"case": "north", "control": "south"}).rename("site")[::-1]
    with pytest.warns(cb.CrossblockWarning) as caught:
        result = cb.run_analysis(cb.PLSDA(), X, y[::-1], checked_covariates=site, **COUNTS)
    assert [str(entry.message) for entry in caught] == result.notes
    assert [entry.filename for entry in caught] == [__file__] * 2
    assert result.tables["covariates"]["association"].iloc[0] == pytest.approx(1)


def test_empty_sample_is_dropped(data):
    X, y = data
    X.iloc[3] = np.nan
    age = np.random.default_rng(1).normal(size=40)
    with pytest.warns(cb.CrossblockWarning, match="Nothing is observed of sample 'S3'"):
        result = cb.run_analysis(cb.PLSDA(), X, y, checked_covariates=age, **COUNTS)
    assert set(result.tables["covariates"]["n_samples"]) == {result.summary["n_samples"]} == {39}


def test_target_copy_is_screened_unless_included(data):
    X, y = data
    codes = (y == "case").astype(int)
    X.insert(2, "code", 5 - codes)
    model = cb.SparsePLSDA(1, keep=1, variable_groups=list("aaxabbbcc"))
    with warnings.catch_warnings(action="ignore"):
        result = cb.run_analysis(model, X, codes, positive=1, **COUNTS)
    assert "include=['code']" in result.notes[0]
    assert "code" not in result.variables.index
    assert list(result.model.variable_groups) == list("aaabbbcc")
    assert result.summary["sensitivity"] > 0.9
    assert "code" in cb.run_analysis(cb.PLSDA(), X, y, include="code", **COUNTS).variables.index


def test_replicates_are_grouped_unless_groups_is_none():
    random, subjects = np.random.default_rng(0), np.repeat(np.arange(20), 3)
    X = random.normal(size=(20, 50))[subjects] + random.normal(0, 0.05, (60, 50))
    with pytest.warns(cb.CrossblockWarning, match="groups='none' treats them as independent"):
        grouped = cb.run_analysis(cb.PLSDA(), X, subjects % 2, **COUNTS)
    ungrouped = cb.run_analysis(cb.PLSDA(), X, subjects % 2, groups="none", **COUNTS)
    assert grouped.dataset.groups.nunique() == 20
    assert ungrouped.summary["balanced_error"] < 0.1 < 0.3 < grouped.summary["balanced_error"]


def test_plsca_projects_supplementary_variables():
    table = cb.datasets.load_election().head(120)
    X, Y = table[["party", "education"]], table.filter(like="_placement")
    result = cb.run_analysis(cb.PLSCA(2), X, Y, supplementary=table[["vote"]], **COUNTS)
    expected = result.model.supplementary_variables(table[["vote"]]).x_factor_scores
    assert_allclose(result.tables["supplementary_x_factor_scores"], expected)


def test_fold_generator_serves_every_procedure(data):
    folds = KFold(4).split(data[0])
    result = cb.run_analysis(cb.PLSDA(), *data, cv=folds, **COUNTS)
    assert result.cross_validation.n_folds == result.curve.n_folds == 4


def test_notebook_html_is_escaped_report_in_sandbox(data):
    result = cb.run_analysis(cb.PLSDA(1), *data, repeats=0, n_resamples=0)
    assert result.cross_validation is result.permutation_test is result.bootstrap is None
    element = result._repr_html_()
    assert element.count("<") == 2
    assert 'sandbox="allow-scripts"' in element
    assert "<svg " in html.unescape(element)
    assert "Not validated." in element


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"model": make_pipeline(StandardScaler())}, "takes a crossblock model"),
        ({"y": None}, "y is None"),
        ({"X": "study.csv"}, "must be a table"),
        ({"groups": "subject"}, "a label for each sample"),
        ({"strata": [1, 2]}, "strata has 2"),
        ({"include": ["absent"]}, "no such column"),
        ({"positive": "absent"}, "no class 'absent'"),
        ({"permutations": -1}, "permutations"),
        ({"bootstraps": 1}, "bootstraps"),
        ({"supplementary": np.ones(40)}, "only to PLSC"),
    ],
)
def test_invalid_argument_raises_input_error(keywords, expected, data):
    with pytest.raises(cb.InputError, match=expected):
        cb.run_analysis(**{"model": cb.PLSDA(), "X": data[0], "y": data[1]} | keywords)
