"""``--adjust`` in the commands that fit, and the covariates of a saved model's new samples."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crossblock as cb

OPTIONS = "--adjust age,batch --permutations 39 --bootstraps 5 --repeats 2 --components 2"
VARIABLES = [f"m{j}" for j in range(12)]


@pytest.fixture
def cohort():
    """80 samples whose measurements, classes and doses are related only through the covariates."""
    rng = np.random.default_rng(1)
    age, batch = rng.integers(20, 80, 80), np.arange(80) % 3
    nuisance = np.column_stack([((age - 45) / 20) ** 2, 2 * (batch == 1)])
    values = rng.normal(size=(80, 12)) + nuisance @ rng.normal(size=(2, 12))
    dose = nuisance.sum(axis=1) + rng.normal(size=80)
    table = pd.DataFrame(values, pd.Index([f"s{i}" for i in range(80)], name="id"), VARIABLES)
    table = table.assign(dose=dose, group=np.where(dose > 1.5, "case", "control"), age=age)
    table["batch"] = np.array(["01", "02", "2b"])[batch]
    table[:60].to_csv("train.csv")
    table[60:].to_csv("new.csv")
    table[:60][VARIABLES].to_csv("x.csv")
    table[60:][VARIABLES].to_csv("new_x.csv")
    table.drop(columns=VARIABLES).to_csv("metadata.csv")
    return table


def test_adjustment_removes_a_confounded_finding(cohort, run_fit):
    result = run_fit(f"plsda x.csv metadata.csv --target group --covariates age {OPTIONS}")
    summary, verdict = result.summary, result.summary["verdict"]
    assert verdict["beats_chance"] is False
    assert verdict["details"][0] == "Adjusted for 'age', 'batch'."
    assert summary["adjustment"]["covariates"] == {"age": "spline", "batch": "3 levels"}
    assert summary["adjustment"]["unadjusted_intervals"]["auc"]["estimate"] > 0.75
    assert summary["cross_validation"]["held_out_scores"]["auc"] < 0.65
    assert not any("may reflect" in note for note in summary["notes"])


def test_report_compares_the_scores_and_states_the_method(cohort, monkeypatch):
    for name in ("validation_figures", "sample_figures", "variable_figures", "volcanoes"):
        monkeypatch.setattr(f"crossblock.reporting.sections.list_{name}", lambda content: [])
    result = cb.run_analysis(
        cb.PLSRegression(),
        cohort[VARIABLES].to_numpy(),
        cohort["dose"].to_numpy(),
        covariates=cohort[["age", "batch"]],
        n_resamples=19,
        repeats=1,
    )
    page = (result.save("results") / "report.html").read_text()
    expected = cb.cross_validate(cb.PLSRegression(), cohort[VARIABLES], cohort["dose"], repeats=1)
    assert f"<td>{expected.model_scores['q2']:.2f} (" in page.split("Unadjusted")[1]
    for text in ("adjusted for age (spline), batch (3 levels)", "partial Q²", "Freedman D, Lane D"):
        assert text in page


@pytest.mark.parametrize(
    ("training", "new"),
    [
        ("train.csv --new new.csv", "new.csv"),
        ("x.csv metadata.csv --new new_x.csv", "new_x.csv metadata.csv"),
    ],
)
def test_new_samples_use_their_own_covariates(cohort, run_fit, run_command, training, new):
    fit = run_fit(f"regress {training} --target dose {OPTIONS}")
    names, model = ["age", "batch"], cb.PLSRegression()
    model.fit(cohort[:60][VARIABLES], cohort[:60]["dose"], covariates=cohort[:60][names])
    expected = model.predict(cohort[60:], covariates=cohort[60:])
    output = run_command(f"predict out {new} --target dose")
    for table in (fit.read_table("new_predictions"), pd.read_csv(StringIO(output.out))):
        np.testing.assert_allclose(table["prediction"], expected, rtol=1e-5)
    scores = cb.evaluate_test_set(model, cohort[60:], cohort[60:]["dose"], covariates=cohort[60:])
    assert scores.format_sentences()[0] in " ".join(output.err.split())


def test_predict_names_absent_covariates_and_unseen_batches(cohort, run_fit, run_command):
    run_fit(f"plsda train.csv --target group --exclude dose {OPTIONS}")
    assert "no column 'age', 'batch'" in run_command("predict out new_x.csv", status=2).err
    cohort[cohort["batch"] == "01"].to_csv("first.csv")  # labels that read as a number
    assert run_command("predict out first.csv").out.count("\n") == 28
    cohort.assign(batch="07").to_csv("unseen.csv")
    assert "'batch' is '07'" in run_command("predict out unseen.csv", status=2).err


@pytest.mark.parametrize("command", ["plsc", "plsca"])
def test_projection_is_adjusted(cohort, run_fit, run_command, command):
    line = f"{command} train.csv --x-columns m0:m8 --y-columns m9:m11 --new new.csv {OPTIONS}"
    fit = run_fit(line)
    expected = cb.load("out/model.npz").transform(cohort[60:], covariates=cohort[60:])
    run_command("project out --x new_x.csv --metadata metadata.csv --out projected")
    projected = pd.read_csv(Path("projected/tables/x_scores.csv"), index_col=0)
    for table in (fit.read_table("new_x_scores"), projected):
        np.testing.assert_allclose(table, expected, rtol=1e-5)
    assert fit.summary["pvalue"] > 0.05


def test_samples_without_a_covariate_are_left_out(cohort, run_fit):
    cohort.loc[["s3", "s4", "s5"], "age"] = np.nan
    cohort.loc["s5", "group"] = "blank"
    cohort.to_csv("incomplete.csv")
    result = run_fit(f"plsda incomplete.csv --target group --classes case,control {OPTIONS}")
    assert result.summary["n_samples"] == 77
    assert "no 'age' to adjust for" in result.out + result.err
    assert any("other classes are not projected" in note for note in result.summary["notes"])


def test_invalid_covariates_are_rejected_with_the_flag(cohort, run_rejected):
    cohort.assign(ward=cohort["group"].str[:2]).to_csv("wards.csv")
    error = " ".join(run_rejected("plsda wards.csv --target group --adjust ward,batch").split())
    assert "'ward' determines the target" in error
    assert "out of --adjust" in error
    assert "cannot also be in --adjust" in run_rejected(
        "plsda train.csv --target group --adjust group,batch"
    )
    cohort.assign(age=["unknown", *cohort["age"][1:] % 30]).to_csv("text.csv")
    assert "correct 'unknown'" in run_rejected("plsda text.csv --target group --adjust age,batch")


def test_run_analysis_takes_the_covariates_of_new_rows(cohort):
    training, new, names = cohort[:60], cohort[60:], ["age", "batch"]
    data = cb.PLSRegression(), training[VARIABLES], training["dose"]
    options = {"covariates": training[names][::-1], "n_resamples": 0, "repeats": 0}
    with pytest.raises(cb.InputError, match="pass new_covariates"):
        cb.run_analysis(*data, new=new[VARIABLES], **options)
    apart = cb.run_analysis(*data, new=new[VARIABLES], new_covariates=new[::-1], **options)
    joined = cb.run_analysis(*data, new=new[VARIABLES + names], **options)
    for result in (apart, joined):
        expected = result.model.predict(new, covariates=new)
        np.testing.assert_allclose(result.tables["new_predictions"]["prediction"], expected)


@pytest.mark.filterwarnings("ignore:96 samples in 48 sets")
@pytest.mark.parametrize("replicate_count", [1, 2])
def test_adjusted_plates_are_not_taken_for_replicates(replicate_count):
    rng, plate = np.random.default_rng(0), np.arange(96) // 8
    samples = np.arange(96) // replicate_count
    X = rng.normal(size=(96, 40))[samples] + 5 * rng.normal(size=(12, 40))[plate]
    X += 0.1 * rng.normal(size=X.shape)
    options = {"covariates": {"plate": plate}, "n_resamples": 0, "repeats": 0}
    groups = cb.run_analysis(cb.PLSDA(), X, samples % 2, **options).dataset.groups
    assert (96 if groups is None else groups.nunique()) == 96 // replicate_count
