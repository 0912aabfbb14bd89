"""The code of docs/studies.md finds the truth in small simulated studies."""

import json
import runpy
import shlex
from functools import partial, partialmethod
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import crossblock as cb
from crossblock import cli
from tests.test_docs import ROOT, parse_code_blocks

COUNTS = {"repeats": 1, "permutations": 99, "bootstraps": 20}
_, METABOLOMICS, PREDICTION, QUESTIONNAIRE, MULTIOMICS = (
    block.content for block in parse_code_blocks(ROOT / "docs" / "studies.md")
)


@pytest.fixture(autouse=True)
def _simulate_studies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["simulate_studies.py", "--size", "200"])
    runpy.run_path(str(ROOT / "examples" / "simulate_studies.py"), run_name="__main__")


def run_study(command):
    counts = [f"--{name}={count}" for name, count in COUNTS.items()]
    arguments = shlex.split(command.replace("\\\n", ""))[1:]
    assert cli.run_command_line([*arguments, *counts, "--no-report"]) == 0


def read_result(study, name):
    return pd.read_csv(f"{study}/results/tables/{name}.csv", index_col=0)


def read_findings(study):
    """The variables at q <= 0.05, with their true role."""
    truth = pd.read_csv(f"{study}/truth.csv", index_col=0)
    findings = read_result(study, "variables").query("qvalue <= 0.05")
    if "source" in findings:  # PLSCA has a row for each coded column
        findings = findings.groupby("source").first()
    return findings.join(truth)


def test_metabolomics_names_the_disease_compounds(capsys):
    run_study(METABOLOMICS)
    findings = read_findings("metabolomics")
    true_positives = findings.query("role == 'disease'")
    assert len(true_positives) >= max(10, len(findings) - 2)
    assert true_positives["label"].str.fullmatch(r"\w+ 30:\d").all()
    assert (
        true_positives["direction"]
        == np.where(true_positives.index % 2, "lower in case", "higher in case")
    ).all()
    assert np.log(true_positives["fold_change"]).abs().median() == pytest.approx(
        np.log(1.5), abs=0.08
    )
    assert not read_result("metabolomics", "qc").loc[35:54, "kept"].any()
    summary = json.loads(Path("metabolomics/results/summary.json").read_text())
    assert (summary["n_samples"], summary["test_set"]["n_samples"]) == (140, 60)
    assert summary["input"]["n_missing"] > 0  # MS-DIAL's zeros
    assert summary["test_set"]["scores"]["auc"]["low"] > 0.6

    capsys.readouterr()
    assert cli.run_command_line(shlex.split(PREDICTION.partition(">")[0])[1:]) == 0
    Path("predictions.csv").write_text(capsys.readouterr().out)
    predicted = pd.read_csv("predictions.csv", index_col=0)["decision_score_case"]
    expected = read_result("metabolomics", "new_predictions")["decision_score_case"]
    assert_allclose(predicted[expected.index], expected)
    assert predicted.isna().equals(predicted.index.to_series().str.startswith("QC"))


def test_metabolomics_learns_nothing_from_the_test_set():
    run_study(METABOLOMICS)
    names = ["variables", "cross_validation", "null_distribution", "qc", "diagnostics"]
    expected = {name: read_result("metabolomics", name) for name in names}
    samples = pd.read_csv("metabolomics/samples.csv", index_col=0)
    is_test = samples["cohort"] == "validation"
    samples.loc[is_test, ["diagnosis", "age"]] = "case", 99
    samples.to_csv("metabolomics/samples.csv")
    cells = pd.read_csv("metabolomics/alignment.txt", sep="\t", header=None, dtype=str)
    columns = cells.columns[cells.loc[4].isin(samples.index[is_test])]
    cells.loc[5:, columns] = cells.loc[5:, columns].to_numpy()[::-1]
    cells.to_csv("metabolomics/alignment.txt", sep="\t", header=False, index=False)
    run_study(METABOLOMICS)
    for name, table in expected.items():
        pd.testing.assert_frame_equal(read_result("metabolomics", name), table)


def test_questionnaire_finds_strain_and_not_age():
    run_study(QUESTIONNAIRE)
    assert read_findings("questionnaire")["role"].tolist() == ["strain"] * 8
    correlations = read_result("questionnaire", "supplementary_x_correlations")["1"]
    assert correlations["job.nurse"] > 0.2 > -0.2 > correlations["job.clerk"]


def test_multiomics_finds_the_markers_of_both_blocks(monkeypatch):
    monkeypatch.setattr(cb, "run_analysis", partial(cb.run_analysis, **COUNTS))
    monkeypatch.setattr(
        cb.AnalysisResult, "save", partialmethod(cb.AnalysisResult.save, report=False)
    )
    exec(MULTIOMICS, variables := {})
    roles = read_findings("multiomics")["role"]
    assert (roles == "subtype").sum() == 20
    assert len(roles) <= 23
    assert "site" not in set(roles)
    assert variables["result"].block_comparison.is_better
