"""Each example gives its documented result, and the command in its docstring agrees with it."""

import runpy
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import crossblock as cb
from tests.shell import run_in_process

ROOT = Path(__file__).parents[1]
FAST_OPTIONS = "--repeats 1 --permutations 39 --bootstraps 10 --no-report"


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_example(name):
    """The variables that an example leaves."""
    variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    commands = variables["__doc__"].split("the command does the same:")[1]
    run_in_process(commands.replace("--out ", f"{FAST_OPTIONS} --out "))
    script_model, command_model = variables["model"], cb.load(f"out/{name}/command/model.npz")
    # The command sorts the levels that it reads as text, so a sign may differ.
    signs = (script_model.x_scores_.to_numpy() * command_model.x_scores_.to_numpy()).sum(axis=0) > 0
    assert_allclose(command_model.x_scores_ * (2 * signs - 1), script_model.x_scores_, atol=1e-9)
    return variables


def test_metabolomics_example_finds_disease_metabolites():
    variables = run_example("metabolomics")
    assert set(variables["model"].vip_.nlargest(8).index) == {f"M{j}" for j in range(1, 9)}
    related = variables["covariates"].query("pvalue < 0.01")["with"]
    assert related["age"] == "orthogonal"
    assert "group" in set(related[["bmi"]])


def test_classifier_example_predicts_test_set():
    variables = run_example("classifier")
    assert (variables["predicted"] == variables["new"]["diagnosis"]).mean() > 0.9


def test_calibration_example_flags_contaminated_sample():
    variables = run_example("calibration")
    assert variables["cv"].model_scores["q2"] > 0.95
    assert variables["results"]["q"].idxmax() == "S80"
    assert variables["results"].loc["S80", "q_outlier"]


def test_survey_example_recovers_vote():
    variables = run_example("survey")
    assert abs(variables["supplementary"].x_correlations.loc["vote.Dole", 1]) > 0.7
    assert variables["nearest"] == variables["survey"]["vote"].iloc[0]


def test_gallery_writes_every_manual_image(monkeypatch):
    monkeypatch.setattr("sys.argv", ["gallery.py", "images"])
    runpy.run_path(str(ROOT / "examples" / "gallery.py"), run_name="__main__")
    drawn = {path.name for path in Path("images").iterdir()}
    assert drawn == {path.name for path in (ROOT / "docs" / "images").iterdir()}
