"""The example files and R's results, through the command."""

import json
import shutil
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.cases import Case

INPUTS = Path(__file__).parents[1] / "io" / "inputs"
CASES = json.loads((INPUTS / "cases.json").read_text())
GOOD = [name for name, case in CASES.items() if case["expect"] == "same"]
BARE = "--repeats 0 --permutations 0 --bootstraps 0"


def list_files(name):
    return " ".join(shutil.copy(INPUTS / file, Path(file).name) for file in CASES[name]["files"])


@pytest.mark.parametrize("name", GOOD)
def test_each_format_gives_reference_model_and_predictions(name, run_fit, run_command):
    options = f"--target group --components 2 --distance max {BARE}"
    clean, other = (
        run_fit(f"plsda {list_files('clean')} {options}", "clean"),
        run_fit(f"plsda {list_files(name)} {options}"),
    )
    for table in ("x_scores", "x_weights", "coef"):
        assert_frame_equal(other.read_table(table), clean.read_table(table))
    expected, actual = (
        pd.read_csv(StringIO(result.out), index_col="id", dtype={"id": str})
        for files in ("clean.csv", list_files(name))
        for result in [run_command(f"predict clean/model.npz {files} --target group")]
    )
    assert_frame_equal(actual.iloc[: len(expected)], expected, rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in CASES if name not in GOOD])
def test_each_invalid_file_is_rejected(name, run_rejected):
    message = run_rejected(f"plsda {list_files(name)} --target group --out out")
    for word in CASES[name]["expect"]:
        assert word in message


def is_plain_plsda(params):
    return params["method"] == "plsda" and set(params) == {"method", "n_components", "scale"}


@pytest.mark.reference(accept=is_plain_plsda)
def test_plsda_then_predict_agree_with_r(case, run_fit, run_command):
    size, scale = case.params["n_components"], "standard" if case.params["scale"] else "none"
    case.input("X").to_csv("x.csv")
    case.input("y").rename("label").to_csv("y.csv")
    case.input("X_test", "X").iloc[:, ::-1].to_csv("test.csv")
    options = f"--components {size} --scale {scale} --distance mahalanobis {BARE}"
    subjects = ""
    if "subject" in case.files:
        case.input("subject").rename("subject").to_csv("subjects.csv")
        subjects, options = "subjects.csv --groups subject", f"{options} --within-subject"
    result = run_fit(f"plsda x.csv y.csv {subjects} --target label {options}")
    case.align("x_weights", result.read_table("x_weights"))
    for name in ("x_weights", "x_scores", "x_loadings"):
        case.check(name, result.read_table(name), signed=True)
    if "class_mahalanobis" not in case:
        return
    if subjects:
        case.input("subject_test", "subject").rename("subject").to_csv("subjects.csv")
    printed = run_command(f"predict out/model.npz test.csv {subjects}").out
    predicted = pd.read_csv(StringIO(printed), dtype=str)
    expected = case.table("class_mahalanobis").iloc[:, -1]
    assert predicted["id"].tolist() == expected.index.tolist()
    assert predicted["prediction"].tolist() == expected.tolist()


def test_supplementary_variables_agree_with_r(public_data, run_fit):
    case = Case(public_data.parent / "reference" / "public" / "plsca_snps_supvar_x_itself.json")
    x, y = (public_data / "snps_druguse" / f"data{i}.csv" for i in (1, 2))
    result = run_fit(f"plsca {x} {y} --supplementary {x}")
    case.align("fi", result.read_table("x_factor_scores"))
    names = {
        "fj": "y_factor_scores",
        "sup.fi": "supplementary_x_factor_scores",
        "sup.fj": "supplementary_y_factor_scores",
        "loadings.sup.X": "supplementary_x_loadings",
        "loadings.sup.Y": "supplementary_y_loadings",
        "cor.lx": "supplementary_x_correlations",
        "cor.ly": "supplementary_y_correlations",
    }
    for reference_name, actual in names.items():
        case.check(reference_name, result.read_table(actual), signed=True)
