import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import crossblock as cb

PLSDA = "plsda study.csv samples.csv --target treatment"
REGRESS = "regress study.csv samples.csv --target"


def test_the_headline_is_the_nested_estimate(study, run_fit):
    x, samples = study
    y = samples["treatment"].where(np.arange(36) % 7 > 0, "a")
    y.to_csv("samples.csv")
    result = run_fit(f"{PLSDA} --seed 3 --repeats 2 --max-components 4 --positive B")
    model = cb.PLSDA("auto", max_components=4, random_state=3)
    cv = cb.cross_validate(model, x, y, repeats=2, random_state=3)
    summary, predictions = result.summary, cv.predictions()
    assert summary["balanced_error"] == pytest.approx(cv.model_scores["balanced_error"])
    assert (
        summary["pvalue"] == cb.permutation_test(model, x, y, n_resamples=39, random_state=3).pvalue
    )
    assert summary["n_components"] == model.fit(x, y).n_components_
    assert (summary["n_samples"], summary["n_variables"], summary["seed"]) == (36, 12, 3)
    assert summary["sensitivity"] == pytest.approx((predictions[y == "b"] == "b").mean(axis=None))
    assert summary["specificity"] == pytest.approx((predictions[y != "b"] != "b").mean(axis=None))
    assert (result.read_table("held_out_predictions").iloc[:, 1:] == predictions.to_numpy()).all(
        axis=None
    )
    headline, by_class, rates = result.out.splitlines()[-3:]
    assert headline.startswith(
        f"Held-out balanced error {summary['balanced_error']:.2f} (chance 0.67)"
    )
    assert by_class.startswith("Held-out error by class: 'a' ")
    assert rates.endswith("for 'b'.")
    assert "not the headline estimate" in result.out
    assert "training samples, not held-out" in result.out


def test_noise_is_no_better_than_chance_and_lists_no_variables(study, run_fit):
    result = run_fit("plsda study.csv samples.csv --target site")
    assert result.out.splitlines()[-2].startswith("No better than chance")
    assert "vip" not in result.out
    assert result.summary["verdict"]["beats_chance"] is False


def test_the_recorded_command_repeats_the_tables(study, run_fit, run_command):
    first = run_fit(f"{PLSDA} --groups subject --strata site --jobs 1")
    before = {file: file.read_bytes() for file in Path("out/tables").iterdir()}
    run_command(shlex.join(shlex.split(first.summary["command"])[1:]))
    assert {file: file.read_bytes() for file in Path("out/tables").iterdir()} == before
    assert first.summary["permutation_test"]["scheme"] == "within groups within strata"
    assert [len(file["sha256"]) for file in first.summary["input"]["files"]] == [64, 64]
    assert first.summary["versions"]["numpy"] == np.__version__


def test_rerun_removes_stale_results_and_keeps_other_files(study, run_fit):
    run_fit(f"{PLSDA} --components 2")
    Path("out/notes.txt").write_text("mine")
    result = run_fit(f"{PLSDA} --components 2 --repeats 0 --permutations 0 --bootstraps 0")
    assert not list(Path("out/tables").glob("[bh][oe]*"))
    assert Path("out/notes.txt").read_text() == "mine"
    assert not {"pvalue", "balanced_error"} & set(result.summary)
    assert result.out.endswith("Not validated.\n")


def test_other_classes_and_new_samples_are_projected_but_not_fitted(study, run_fit):
    x, samples = study
    x.iloc[:4, ::-1].to_csv("new.csv")
    result = run_fit(f"{PLSDA} --classes a,b --drop-samples S00 --new new.csv --orthogonal 1")
    y = samples["treatment"].drop("S00")
    model = cb.OPLSDA(1).fit(x.loc[y.index[y != "c"]], y[y != "c"])
    other = result.read_table("other_predictions")
    assert set(other["observed"]) == {"c"}
    assert_allclose(other[["component_1"]], model.transform(x.loc[other.index]))
    assert_allclose(
        result.read_table("new_predictions")[["orthogonal_1"]], model.transform_orthogonal(x[:4])
    )
    assert result.summary["n_samples"] == 23


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--keep 3,2", cb.SparsePLSDA(2, keep=[3, 2])),
        ("--keep auto --keep-grid 2,4 --components 2", cb.SparsePLSDA(2, keep_grid=[2, 4])),
        (
            "--components 2 --scale pareto --preprocess log",
            cb.PLSDA(scale="pareto", preprocess="log"),
        ),
        ("--components 2 --within-subject --groups subject", cb.PLSDA(within_subject=True)),
    ],
)
def test_flags_set_model_parameters(options, model, study, run_fit):
    x, samples = study
    groups = samples["subject"] if "--groups" in options else None
    expected = model.fit(x, samples["treatment"], groups=groups).x_weights_
    assert_allclose(run_fit(f"{PLSDA} {options}").read_table("x_weights"), expected, atol=1e-12)


def test_variable_groups_are_matched_by_name(study, run_fit):
    x, samples = study
    groups = pd.Series(np.repeat(list("pqrstu"), 2), x.columns.rename("name"), name="pathway")
    groups[::-1].to_csv("groups.csv")
    result = run_fit(f"{PLSDA} --variable-groups groups.csv --keep 1 --components 2")
    model = cb.SparsePLSDA(2, keep=1, variable_groups=groups).fit(x, samples["treatment"])
    assert result.read_table("selected").index.tolist() == model.selected_["variable"].tolist()
    assert result.read_table("variables")["variable_group"].to_dict() == groups.to_dict()
    assert result.summary["input"]["files"][-1]["path"] == "groups.csv"


def test_smoothing_respects_bands_and_minimum_imputes(study, run_fit):
    x, samples = study
    x.iloc[0, 1] = np.nan
    x.to_csv("study.csv")
    options = "--components 2 --preprocess savgol:3:1 --exclude v5:v6 --impute minimum"
    model = cb.PLSRegression(2, preprocess="savgol:3:1", band_starts=["v7"], impute="minimum")
    model.fit(x.drop(columns=["v5", "v6"]), samples["dose"])
    assert_allclose(run_fit(f"{REGRESS} dose {options}").read_table("coef").T, model.coef_)


def test_regress_scores_each_response(study, run_fit):
    x, samples = study
    result = run_fit(f"{REGRESS} dose,yield --components 3")
    cv = cb.cross_validate(cb.PLSRegression(3), x, samples[["dose", "yield"]], repeats=1)
    assert result.summary["q2"] == pytest.approx(cv.scores.loc[3, "q2"].mean())
    held_out = result.read_table("held_out_predictions")
    assert_allclose(held_out[["repeat 1 dose", "repeat 1 yield"]], cv.predictions())
    assert_allclose(held_out["observed yield"], samples["yield"])


def test_confounder_emits_warning(study, run_fit):
    result = run_fit(f"{PLSDA} --components 2 --covariates age,dose")
    table = result.read_table("covariates")
    assert table.loc["dose", "with"].tolist() == ["treatment", "component_1", "component_2"]
    assert "associated with 'dose' (" in result.err
    assert any("'dose'" in note for note in result.summary["notes"])


def test_annotations_are_joined_and_escaped(study, run_fit):
    x, _ = study
    table = x.rename(columns={"v0": "=cmd()", "v1": "[bold]\x1b[2J"}).T.rename_axis("name")
    table.insert(0, "m/z", np.arange(12) + 100.5)
    table.to_csv("study.csv")
    result = run_fit(f"{PLSDA} --components 2")
    assert result.read_table("variables").loc["'=cmd()", ["m/z", "highest_in"]].tolist() == [
        100.5,
        "a",
    ]
    assert "[bold]" in result.out
    assert "\x1b" not in result.out


def test_notes_are_deduplicated_and_name_flags(study, run_fit):
    result = run_fit(f"{PLSDA} --max-components 1")
    assert result.err.count("Raise --max-components") == 1
    assert "Note" not in result.out


def test_quiet_prints_the_verdict_alone(study, run_fit):
    result = run_fit(f"{PLSDA} --max-components 1 --quiet")
    assert result.err == ""
    assert result.out.splitlines()[0] == result.summary["verdict"]["headline"]
    assert result.summary["notes"]


def test_without_out_nothing_is_written(study, run_command):
    result = run_command(f"{PLSDA} --components 2 --repeats 1 --bootstraps 0")
    assert "--out" in result.err
    assert sorted(file.name for file in Path().iterdir()) == ["samples.csv", "study.csv"]


def test_the_report_gets_the_orthogonal_scores_of_new_samples(study, run_command, monkeypatch):
    given = {}
    monkeypatch.setattr(
        "crossblock.reporting.page.sections.list_sample_figures",
        lambda content: given.update(vars(content)) or [],
    )
    skipped = "--repeats 0 --permutations 0 --bootstraps 0"
    run_command(f"{REGRESS} dose --orthogonal 2 --new study.csv {skipped} --out out")
    model = cb.load("out/model.npz")
    assert given["new"].columns.tolist() == [1, 2, 3]
    assert_allclose(given["new"], np.hstack([model.x_scores_, model.orthogonal_scores_]), atol=1e-9)
