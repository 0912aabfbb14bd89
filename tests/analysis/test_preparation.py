"""Pooled QC samples, and Pipelines, in `run_analysis` and the report."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import crossblock as cb

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.gamma(20, size=(30, 6)), [f"s{i}" for i in range(30)], list("abcdef"))
y = pd.Series(np.resize(["case", "control"], 30), X.index)
X["a"] += 9 * (y == "case")
# The RSDs are 10, 20, 50, 10 and 10%; "f" has too few values.
QC = pd.DataFrame(1 + np.outer([-1, 0, 1], [0.1, 0.2, 0.5, 0.1, 0.1, 0.1]), columns=X.columns)
QC.loc[0, "f"] = np.nan
COUNTS = {"repeats": 1, "permutations": 4, "bootstraps": 5, "n_jobs": 1}


def test_rsd_filter_equals_dropping_columns():
    model = cb.PLSDA(preprocess="pqn,log")
    result = cb.run_analysis(model, X, y, qc=QC.iloc[:, ::-1], max_rsd=30, new=X[:2], **COUNTS)
    expected = cb.run_analysis(model, X[list("abde")], y, **COUNTS)
    pd.testing.assert_frame_equal(result.variables, expected.variables)
    pd.testing.assert_frame_equal(result.qc, QC[list("abde")])
    assert_allclose(result.tables["qc"]["rsd"], [10, 20, 50, 10, 10, np.nan])
    assert "removed 2 variables whose relative" in result.preparation[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_rsd": 30}, "needs the pooled QC"),
        ({"qc": QC, "max_rsd": 0.3}, "lowest RSD is 10%"),
        ({"qc": QC, "max_rsd": -1}, "positive percentage"),
        ({"qc": QC[:2], "max_rsd": 30}, "at least 3 QC samples"),
        ({"qc": QC[["a"]]}, "'b'"),
        ({"qc": X[:3]}, "Remove the QC rows"),
    ],
)
def test_invalid_qc_is_rejected(arguments, message):
    with pytest.raises(cb.InputError, match=message):
        cb.run_analysis(cb.PLSDA(), X, y, **arguments)


@pytest.mark.parametrize("model", [cb.PLSDA(), cb.PLSC(1)], ids=repr)
def test_pipeline_is_refitted_in_every_fold(model, tmp_path):
    pipeline = make_pipeline(StandardScaler(), SelectKBest(k=3), model)
    result = cb.run_analysis(pipeline, X, y, new=X[:2].iloc[:, ::-1], **COUNTS)
    expected = cb.cross_validate(pipeline, X, y, repeats=1)
    pd.testing.assert_frame_equal(result.cross_validation.scores, expected.scores)
    assert "a" in result.variables.index
    with pytest.warns(cb.CrossblockWarning, match="No model.npz"):
        result.save(tmp_path, report=False)
    assert not (tmp_path / "model.npz").exists()
    assert json.loads((tmp_path / "summary.json").read_text())["n_variables"] == 3
    scores = pipeline.fit(X, y).transform(X[:2])
    assert_allclose(result.new_scores["x"], scores)
    assert_allclose(result.pipeline.transform(X[:2]), scores)


def test_report_names_steps_and_variables_of_pipeline(tmp_path):
    labels = y.to_numpy()
    pipeline = make_pipeline(SelectKBest(k=3), cb.PLSDA()).fit(X, labels)
    test = cb.permutation_test(pipeline, X, labels, n_resamples=4)
    cv, boot = (
        cb.cross_validate(pipeline, X, labels, repeats=1),
        cb.bootstrap(pipeline, X, labels, n_resamples=5),
    )
    page = cb.report(pipeline, tmp_path / "a.html", X=X, cv=cv, test=test, boot=boot).read_text()
    assert "Pipeline (SelectKBest)" in page
    assert "s29" in page
    assert pipeline[-1].variables_.tolist() == [0, 1, 2]


def test_pipeline_without_output_names_takes_arrays():
    pipeline = make_pipeline(FunctionTransformer(np.log), cb.PLSRegression())
    result = cb.run_analysis(pipeline, X.to_numpy()[:, 1:], X["a"].to_numpy(), **COUNTS)
    assert_allclose(result.model.coef_, cb.PLSRegression().fit(np.log(X.iloc[:, 1:]), X["a"]).coef_)
