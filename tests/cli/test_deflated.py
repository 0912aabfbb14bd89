"""Canonical PLS and PLSCA regression from the command line."""

import io
from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

import crossblock as cb

REGRESSION = "plsca tasting.csv --x-columns fruity:sweet --y-columns color,price --regression"


def test_keep_fits_a_sparse_canonical_model(study, run_fit, run_command):
    x, samples = study
    y = samples[["dose", "yield", "age"]]
    result = run_fit("plsc study.csv samples.csv --y-columns dose:age --keep 4,2,1 --keep-y 2")
    model = cb.PLSCanonical(3, keep=[4, 2, 1], keep_y=2).fit(x, y)
    assert_allclose(result.read_table("y_scores"), model.y_scores_, atol=1e-12)
    assert result.read_table("selected").index.tolist() == model.selected_["variable"].tolist()
    assert "kept 4 + 2 + 1 of the columns of X and 2 + 2 + 2" in " ".join(result.out.split())
    predicted = pd.read_csv(io.StringIO(run_command("predict out study.csv").out), index_col=0)
    assert_allclose(predicted, model.predict(x))


def test_regression_predicts_and_scores_new_samples(tasting, run_fit, run_command):
    new = tasting[:12].rename(index=str.lower)
    new.to_csv("new.csv")
    result = run_fit(
        f"{REGRESSION} --x-coding ordinal --new new.csv --supplementary-columns origin"
    )
    x, y = ["fruity", "woody", "sweet"], ["color", "price"]
    model = cb.PLSCARegression(x_coding="ordinal").fit(tasting[x], tasting[y])
    predicted = result.read_table("new_predictions")
    assert predicted["prediction_color"].tolist() == new["color"].tolist()
    assert_allclose(predicted.filter(like="coded_"), model.predict(new))
    assert_allclose(result.read_table("new_y_scores"), model.y_scores_[:12])
    expected = cb.evaluate_test_set(model, new[x], new[y]).scores
    assert_allclose(result.read_table("test_set_scores"), expected)
    assert result.read_table("components")["held_out_q2"].min() > 0
    assert run_command("predict out new.csv").out == Path(
        "out/tables/new_predictions.csv"
    ).read_text("utf-8-sig")
    assert "Leave out --target" in run_command("predict out new.csv --target color", status=2).err


def test_report_describes_regression(tasting, run_command):
    model = cb.PLSCARegression(1, x_coding="ordinal")
    tables = tasting[["fruity", "woody"]], tasting[["color"]]
    cb.run_analysis(model, *tables, permutations=19, bootstraps=0, repeats=1).save("out")
    page = Path("out/report.html").read_text("utf-8")
    assert "inertia predicted, was" in page
    assert "bioRxiv 598888" in page
