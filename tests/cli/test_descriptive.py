from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import crossblock as cb

PLSCA = "plsca tasting.csv --x-columns color,origin --y-columns fruity:sweet"


def test_one_file_gives_both_tables_supplementary_variables_and_new_samples(tasting, run_fit):
    tasting[:1].assign(origin="France", sweet=9).to_csv("new.csv")
    result = run_fit(f"{PLSCA} --y-coding ordinal --supplementary-columns price --new new.csv")
    x, y = tasting[["color", "origin"]], tasting.loc[:, "fruity":"sweet"]
    model = cb.PLSCA(None, y_coding="ordinal").fit(x, y)
    assert_allclose(result.read_table("y_factor_scores"), model.y_factor_scores_, atol=1e-12)
    projected = model.supplementary_variables(tasting["price"])
    assert_allclose(result.read_table("supplementary_y_factor_scores"), projected.y_factor_scores)
    assert_allclose(result.read_table("new_y_scores"), model.transform_y(y[:1].assign(sweet=9)))
    assert result.read_table("outside_range").loc["W0"].tolist() == ["sweet", 9, 1, 5]
    assert "'origin.France' was not seen" in result.err
    assert "Only" not in result.err
    summary = result.summary
    assert summary["pvalue"] == cb.permutation_test(model, x, y, n_resamples=39).pvalue
    assert summary["n_components"] == 3
    assert summary["input"]["supplementary_coding"] == {"price": "continuous"}
    assert result.read_table("variables").loc["color.red", ["table", "source"]].tolist() == [
        "X",
        "color",
    ]


def test_leading_variables_omit_redundant_poles_and_levels(tasting, run_fit):
    result = run_fit(f"{PLSCA} --y-coding continuous --permutations 0")
    lines = result.out.partition("Leading variables")[2].partition("\n\n")[0].splitlines()
    displayed = [line.split()[0] for line in lines[4:]]
    assert displayed[-3:] == ["fruity.high", "woody.high", "sweet.high"]
    assert sorted(name.split(".")[0] for name in displayed[:-3]) == ["color", *["origin"] * 3]
    assert {"fruity.low", "color.red", "color.white"} < set(result.read_table("variables").index)


def test_integers_coded_as_nominal_are_logged(tasting, run_fit):
    result = run_fit(f"{PLSCA} --components 20")
    assert "--y-coding ordinal" in result.out
    assert "Only 3 of the 20 requested components" in result.err


def test_plsc_smooths_within_bands_and_checks_covariates(study, run_fit):
    x, samples = study
    samples[["dose", "yield"]].to_csv("y.csv")
    samples[["site"]].to_csv("sites.csv")
    options = "--exclude v5:v6 --preprocess savgol:3:1 --metadata sites.csv --covariates site"
    result = run_fit(f"plsc study.csv y.csv {options}")
    model = cb.PLSC(preprocess="savgol:3:1", band_starts=["v7"])
    model.fit(x.drop(columns=["v5", "v6"]), samples[["dose", "yield"]])
    assert_allclose(result.read_table("x_weights"), model.x_weights_)
    assert len(result.read_table("covariates")) == 4


def test_project_needs_no_training_table(tasting, run_fit, run_command):
    tasting[::-1][["price"]].to_csv("price.csv")
    tasting[:3].to_csv("new.csv")
    fitted = run_fit(f"{PLSCA} --supplementary price.csv")
    Path("tasting.csv").unlink()
    projected = run_command(
        "project out/model.npz --variables price.csv --x new.csv --y new.csv --out placed"
    )
    projected.output_directory = Path("placed")
    for name in ("supplementary_x_factor_scores", "supplementary_y_correlations"):
        assert_frame_equal(projected.read_table(name), fitted.read_table(name))
    for name in ("x_scores", "y_scores"):
        assert_frame_equal(projected.read_table(name), fitted.read_table(name)[:3])
    assert [file["path"] for file in projected.summary["input"]["files"]] == [
        "price.csv",
        "new.csv",
    ]
    assert not Path("placed/model.npz").exists()


def test_project_reads_the_levels_of_a_model_from_python(tasting, run_command):
    order = pd.CategoricalDtype(["Spain", "Chile", "Italy"], ordered=True)
    x = pd.DataFrame({"red": tasting["color"] == "red", "origin": tasting["origin"].astype(order)})
    model = cb.PLSCA(x_coding={"origin": "ordinal"}).fit(x, tasting[["fruity", "woody"]])
    model.save("model.npz")
    x.to_csv("new.csv")
    result = run_command("project model.npz --x new.csv --out out")
    assert_allclose(result.read_table("x_scores"), model.x_scores_, atol=1e-12)


def test_project_does_not_replace_its_own_model(tasting, run_fit, run_rejected):
    run_fit(PLSCA)
    assert "another directory" in run_rejected("project out/model.npz --x tasting.csv --out out")
    assert "crossblock project" in run_rejected("predict out/model.npz tasting.csv")


def test_currency_values_are_rejected(tasting, run_rejected):
    tasting.assign(price="$" + tasting["sweet"].astype(str)).to_csv("tasting.csv")
    message = run_rejected(f"{PLSCA} --supplementary-columns price")
    assert f"column 'price': '${tasting['sweet'].iloc[0]}' is not a number" in message


def test_plsc_logs_indicator_coded_columns(tasting, run_fit):
    result = run_fit("plsc tasting.csv --x-columns color,price --y-columns fruity:sweet")
    assert "an indicator for each level: 'color'." in result.out
