"""The verdict under default settings, on invented studies whose correct result is known."""

import json
import shutil
import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

STUDIES = Path(__file__).parent / "studies"
CASES = json.loads((STUDIES / "cases.json").read_text())
LABELLED_TABLES = {"classes": "centroids", "x_variables": "x_weights", "y_variables": "y_weights"}


@pytest.fixture(autouse=True)
def _copy_studies(tmp_path):
    for path in STUDIES.glob("*/*"):
        shutil.copy(path, tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_default_verdict_matches_expected(name, run_fit, run_rejected):
    command, expectations = CASES[name]["command"], CASES[name]["expected"]
    if "error_words" in expectations and not expectations.get("or_result"):
        message = run_rejected(command)
        assert all(word in message for word in expectations["error_words"])
        return
    result = run_fit(command)
    summary, verdict = result.summary, result.summary["verdict"]
    messages = " ".join([*summary["notes"], *verdict["details"]])
    for key, expected in expectations.items():
        match key:
            case "error_words" | "or_result":
                pass
            case "first_id":
                assert result.read_table("x_scores").index[0] == expected
            case "classes" | "x_variables" | "y_variables":
                assert sorted(result.read_table(LABELLED_TABLES[key]).index) == expected
            case "x_row_count":
                assert len(result.read_table("x_weights")) == expected
            case "beats_chance":
                assert verdict["beats_chance"] is expected
            case "no_finding":
                assert verdict["beats_chance"] is not True
            case "warning_words":
                assert all(word in messages for word in expected)
            case "pvalue_above":
                assert summary["pvalue"] > expected
            case "auc_above":
                assert summary["cross_validation"]["held_out_scores"]["auc"] > expected
            case _:
                assert summary[key] == expected
    if name.startswith("control_"):
        assert "--groups none" not in messages


@pytest.mark.parametrize("name", ["ungrouped_replicates", "duplicated_rows"])
def test_groups_none_treats_replicates_as_independent(name, run_fit):
    line = f"{CASES[name]['command']} --components 3"
    grouped, ungrouped = run_fit(line), run_fit(f"{line} --groups none")
    assert "--groups none" in grouped.err
    assert "together" not in ungrouped.out + ungrouped.err
    assert ungrouped.summary["verdict"]["beats_chance"]


@pytest.mark.parametrize(("permute", "expected"), [("within", None), ("between", True)])
def test_permute_selects_the_tested_effect(permute, expected, run_fit):
    summary = run_fit(f"{CASES['replicates']['command']} --permute {permute}").summary
    assert summary["verdict"]["beats_chance"] is expected


def test_class_specific_missing_values_are_detected(run_fit):
    result = run_fit(CASES["absent_in_controls"]["command"])
    assert result.summary["impute"] == "minimum"
    assert result.read_table("variables")["highest_in"].iloc[0] == "case"


def test_without_a_finding_no_component_or_variable_is_significant(run_fit):
    result = run_fit(CASES["one_zero_row"]["command"])
    assert (result.read_table("components")["pvalue"] > 0.05).all()
    assert "None is listed" in result.out


def test_plsc_groups_replicates(run_fit):
    line = "plsc ungrouped_replicates.csv --x-columns m1:m20 --exclude group"
    result = run_fit(line)
    assert result.summary["n_y_variables"] == 20
    assert "60 samples in 20 sets share a value of 'subject'" in result.err


def test_a_named_column_is_fitted(run_fit):
    line = CASES["target_copy"]["command"]
    assert "--include '*,Class'" in run_fit(line).err
    assert run_fit(f"{line} --include '*,Class'").summary["n_variables"] == 13
    line = "plsc run_order.csv --x-columns m1:m6 --exclude group"
    assert run_fit(line, "plsc").summary["n_y_variables"] == 6
    assert run_fit(f"{line} --y-columns m7,run_order", "plsc").summary["n_y_variables"] == 2


def test_new_samples_need_no_screened_column(run_fit):
    pd.read_csv("target_copy.csv").drop(columns=["group", "Class"]).to_csv("new.csv", index=False)
    result = run_fit(f"{CASES['target_copy']['command']} --new new.csv")
    assert len(result.read_table("new_predictions")) == 40


def test_an_unrelated_covariate_gives_no_warning(run_fit):
    table = pd.read_csv("age_confound.csv")
    table["age"] = np.random.default_rng(0).permutation(table["age"])
    table.to_csv("age_confound.csv", index=False)
    assert "associated" not in run_fit(CASES["age_confound"]["command"]).err


def test_confounding_check_accounts_for_groups(run_fit):
    line = "regress ungrouped_replicates.csv --target m1 --groups subject --covariates weight"
    table = pd.read_csv("ungrouped_replicates.csv")
    table.assign(weight=table["m1"] + 0.3 * table["m2"]).to_csv(line.split()[1], index=False)
    assert "The target is associated with 'weight'" in run_fit(line).err


def test_project_keeps_the_results_of_an_analysis(run_fit, run_rejected):
    run_fit("plsc age_confound.csv --x-columns roi*")
    shutil.copy("out/model.npz", "model.npz")
    assert "crossblock plsc" in run_rejected("project model.npz --x age_confound.csv --out out")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_standard_output_keeps_the_results():
    line = f"{CASES['run_order']['command']} --permutations 0 --repeats 0 --bootstraps 0"
    command = [sys.executable, "-m", "crossblock", *line.split(), "--no-report", "--out", "out"]
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert process.returncode == 2
    assert process.stderr.endswith("No space left on device. The results are in out.\n")
    assert Path("out/model.npz").exists()


def test_saved_models_read_empty_checkboxes_as_unchecked(run_fit, run_command):
    pd.read_csv("checkboxes.csv").iloc[[2]].to_csv("new.csv", index=False)
    line = "regress checkboxes.csv --target sleep1 --include symptom* --components 2"
    expected = run_fit(f"{line} --new new.csv").read_table("new_predictions")
    predicted = run_command("predict out new.csv")
    assert "read as checkboxes" in predicted.err
    actual = pd.read_csv(StringIO(predicted.out), index_col=0)
    pd.testing.assert_frame_equal(actual, expected[actual.columns])
    expected = run_fit(CASES["checkboxes"]["command"], "plsca").read_table("x_scores")
    run_command("project plsca --x new.csv --out projected")
    actual = pd.read_csv("projected/tables/x_scores.csv", index_col=0)
    np.testing.assert_allclose(actual, expected.iloc[[2]])


def test_separator_and_encoding_override_detection(run_fit):
    table = pd.read_csv("run_order.csv").replace({"case": "случай"})
    table.to_csv("saved.txt", sep="~", encoding="cp1251", index=False)
    result = run_fit("plsda saved.txt --target group --separator ~ --encoding cp1251")
    assert "случай" in result.read_table("centroids").index
    assert "(see --encoding): 'cp1251'" in result.out
