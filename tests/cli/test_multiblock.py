"""`crossblock multiblock`, and `predict` with its model."""

import io
import shutil

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crossblock as cb

LINE = "multiblock rna.csv lipids.csv.gz --metadata samples.csv --target treatment"


@pytest.fixture
def blocks(study):
    x, _ = study
    blocks = {"rna": x.iloc[:, ::2], "lipids": x.iloc[:, 1::2]}
    blocks["rna"].to_csv("rna.csv")
    blocks["lipids"][::-1].to_csv("lipids.csv.gz")
    return blocks


def test_command_fits_the_library_model(run_fit, blocks, study):
    blocks["rna"][1:].to_csv("rna.csv")
    options = "--keep 2 --keep rna=3,1 --preprocess lipids=log --design 0.5 --exclude v10,age"
    result = run_fit(f"{LINE} {options} --adjust site")
    assert "as they lack a block: 'S00'" in result.out + result.err
    assert "the best single block" in result.out
    kept = {"rna": blocks["rna"][1:].drop(columns="v10"), "lipids": blocks["lipids"][1:]}
    samples = study[1][1:]
    expected = cb.MultiblockPLSDA(
        keep={"rna": [3, 1], "lipids": 2}, design=0.5, preprocess={"lipids": "log"}
    )
    expected.fit(kept, samples["treatment"], covariates=samples["site"])
    assert_allclose(cb.load("out/model.npz").coef_, expected.coef_, atol=1e-9)


def test_default_tunes_keep_and_ignores_the_order_of_the_files(run_fit, blocks):
    first = run_fit(LINE).summary
    second = run_fit(LINE.replace("rna.csv lipids.csv.gz", "lipids.csv.gz rna.csv")).summary
    assert first["cross_validation"]["nested"]
    for key in ("keep", "balanced_error", "pvalue"):
        assert first[key] == second[key]


def test_new_samples_may_lack_a_block(run_fit, run_command, blocks):
    new = {"lipids": blocks["lipids"][:9] + 0.5, "rna": blocks["rna"][6:12] - 0.5}
    for path, block in zip(("first.csv", "second.csv"), new.values(), strict=True):
        block.to_csv(path)
    result = run_fit(f"{LINE} --keep all --new first.csv --new second.csv --new samples.csv")
    table = result.read_table("new_predictions")
    assert table["blocks"].tolist() == ["lipids"] * 6 + ["rna+lipids"] * 3 + ["rna"] * 3
    assert_array_equal(table["prediction"], cb.load("out/model.npz").predict(new))
    assert result.summary["test_set"]["n_samples"] == 12

    output = run_command("predict out first.csv second.csv samples.csv --target treatment")
    assert_allclose(pd.read_csv(io.StringIO(output.out))["component_1"], table["component_1"])
    assert "On 12 samples" in output.err


def test_file_of_new_samples_must_identify_its_block(run_fit, run_command, run_rejected, blocks):
    blocks["lipids"].set_axis(blocks["rna"].columns, axis=1).to_csv("lipids.csv.gz")
    run_fit(f"{LINE} --keep all --repeats 0 --permutations 0 --bootstraps 0")
    shutil.copy("rna.csv", "new.csv")
    assert "Put the name of its block" in run_rejected("predict out new.csv")
    shutil.copy("rna.csv", "new_rna.csv")
    assert ",rna," in run_command("predict out new_rna.csv").out
    blocks["rna"].iloc[:, 1:].to_csv("new_rna.csv")
    assert "v0" in run_rejected("predict out lipids.csv.gz new_rna.csv")
    assert "has the variables of a block" in run_rejected("predict out samples.csv")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINE.replace("rna.csv", ""), "two or more files"),
        (LINE.replace("lipids.csv.gz", "rna.csv"), "distinct names"),
        (f"{LINE} --keep dna=3", "no block 'dna'"),
        (f"{LINE} --keep auto --keep rna=3", "cannot be combined"),
        (f"{LINE} --keep 30", "Block 'rna': --keep is 30"),
        (f"{LINE} --scale none --scale pareto", "given twice"),
        (f"{LINE} --design 2", "--design must be"),
        (f"{LINE} --exclude v99", "no column 'v99'"),
    ],
)
def test_invalid_command_is_rejected(run_rejected, blocks, line, message):
    assert message in run_rejected(line)


def test_annotations_apply_only_to_the_block_that_they_describe(run_fit, blocks):
    names = blocks["rna"].columns
    annotations = pd.DataFrame({"id": names, "tag": "g" + names, "rank": range(len(names))})
    annotations.to_csv("genes.csv", index=False)
    run_fit(f"{LINE} --metadata genes.csv --variables-where rank<3 --label-by tag --keep all")
    weights = cb.load("out/model.npz").x_weights_
    assert weights["rna"].index.tolist() == names[:3].tolist()
    assert weights["lipids"].index.tolist() == blocks["lipids"].columns.tolist()
