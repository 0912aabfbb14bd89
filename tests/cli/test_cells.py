"""Behavioural and mean-centred PLSC from the command line."""

from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

import crossblock as cb


def test_cells_with_y_fit_and_project_within_cells(study, run_fit, run_command):
    x, samples = study
    x.join(samples["site"])[15:21].to_csv("new.csv")
    line = "plsc study.csv samples.csv --y-columns dose,yield --cells site --components 2"
    result = run_fit(f"{line} --new new.csv")
    model = cb.PLSC().fit(x, samples[["dose", "yield"]], cells=samples["site"])
    assert "indicator" not in result.out
    assert_allclose(result.read_table("y_correlations"), model.y_correlations_)
    assert_allclose(result.read_table("new_x_scores"), model.x_scores_[15:21])
    run_command("project out --x study.csv --metadata samples.csv --out projected")
    assert_allclose(pd.read_csv("projected/tables/x_scores.csv", index_col=0), model.x_scores_)
    assert "no column 'site'" in run_command("project out --x study.csv", status=2).err


def test_cells_without_y_compare_means(study, run_fit, run_command):
    x, samples = study
    line = "plsc study.csv --metadata samples.csv --cells site,treatment --groups subject"
    result = run_fit(f"{line} --centering group")
    model = cb.MeanCenteredPLSC(centering="group").fit(x, samples[["site", "treatment"]])
    assert_allclose(result.read_table("y_factor_scores"), model.y_factor_scores_, atol=1e-12)
    assert result.summary["cells"]["north.a"] == 6
    run_command("project out --x study.csv --out projected")
    assert "has no Y" in run_command("project out --y study.csv", status=2).err


def test_contrasts_come_from_a_file(study, run_fit, run_rejected):
    Path("contrasts.csv").write_text("cell,b_vs_a,c_vs_rest\na,-1,-1\nb,1,-1\nc,0,2\n")
    line = "plsc study.csv --metadata samples.csv --cells treatment --contrasts contrasts.csv"
    result = run_fit(line)
    assert result.summary["contrasts"] == {"1": "b_vs_a", "2": "c_vs_rest"}
    assert_allclose(result.read_table("y_weights")["1"] * 2**0.5, [-1, 1, 0], atol=1e-12)
    assert "and no Y" in run_rejected(f"{line} --y-columns v0")
