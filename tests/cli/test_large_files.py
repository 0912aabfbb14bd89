"""A file that stays on disk gives the results of the same table as CSV."""

import hashlib
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

import crossblock as cb
from crossblock.analysis import defaults
from crossblock.analysis.preparation import replicates, screening
from crossblock.core import sources
from crossblock.data.dataset import StoredFrame
from crossblock.io.formats import parquet

FIXED = "--components 2 --permutations 3 --bootstraps 3"


@pytest.fixture(autouse=True)
def _keep_files_on_disk(monkeypatch):
    def load(self, columns):
        assert len(columns) <= 3, "X was loaded"
        return original(self, columns)

    original = StoredFrame.load_columns
    monkeypatch.setattr(StoredFrame, "load_columns", load)
    monkeypatch.setattr(parquet, "MAX_LOADED_CELLS", 0)
    monkeypatch.setattr(screening, "MAX_LOADED_CELLS", 0)
    monkeypatch.setattr(screening, "MIN_LOADED_COLUMNS", 2)
    monkeypatch.setattr(replicates, "MAX_CELL_COUNT", 0)
    monkeypatch.setattr(replicates, "MIN_SAMPLED_COLUMNS", 3)
    monkeypatch.setattr(
        sources.Source,
        "split_axis",
        lambda self, axis, _: sources.split_batches(self.shape[axis], 1, 17),
    )


def save_table(x, name):
    match Path(name).suffix:
        case ".npy":
            np.save(name, x.to_numpy())
        case ".npz":
            sparse.save_npz(name, sparse.csc_array(x.to_numpy()))
        case ".parquet":
            x.to_parquet(name, row_group_size=10)
        case ".csv":
            x.to_csv(name)
        case ".bed":
            names = {"iid": x.index.tolist(), "sid": x.columns.tolist()}
            alleles = {"allele_1": ["T"] * x.shape[1], "allele_2": ["C"] * x.shape[1]}
            to_bed(name, x.to_numpy(np.float32, copy=True), properties=names | alleles)


def assert_same_tables(actual, expected):
    names = {file.stem for file in (expected.output_directory / "tables").iterdir()}
    assert {file.stem for file in (actual.output_directory / "tables").iterdir()} == names
    for name in names:
        assert_frame_equal(actual.read_table(name), expected.read_table(name), atol=1e-8, obj=name)


def parse_predictions(result):
    return pd.read_csv(StringIO(result.out), index_col="id")


@pytest.fixture
def incomplete_table(study):
    """The study with numbered columns, with missing values, a code, an empty row and column."""
    x = study[0].set_axis([str(j) for j in range(12)], axis=1)
    x.iloc[4, 2], x.iloc[7], x["10"], x.iloc[9, 3] = np.nan, np.nan, np.nan, -999
    return x


@pytest.mark.parametrize("kind", ["npy", "npz", "parquet"])
def test_plsda_on_disk_supports_sample_selection(kind, incomplete_table, run_fit):
    options = (
        f"samples.csv --target treatment --classes a,b --drop-samples S03 --exclude 5 {FIXED} "
        "--missing -999 --covariates age"
    )
    for suffix in (kind, "csv"):
        save_table(incomplete_table, f"x.{suffix}")
        save_table(incomplete_table[:9].set_axis(pd.RangeIndex(1, 10, name="id")), f"new.{suffix}")
    actual, expected = (run_fit(f"plsda x.{s} {options} --new new.{s}", s) for s in (kind, "csv"))
    assert_same_tables(actual, expected)
    read = actual.summary["input"]
    assert read["n_missing"] == expected.summary["input"]["n_missing"] == 2
    checksum = hashlib.sha256(Path(f"x.{kind}").read_bytes()).hexdigest()
    assert read["files"][0]["sha256"] == checksum
    assert ("paired by position with another file's: 'samples.csv'" in actual.out) == (
        kind != "parquet"
    )


@pytest.mark.parametrize("line", ["plsda {} --target treatment", "regress {} --target dose,yield"])
def test_target_is_read_from_parquet_file(line, study, run_fit, run_command):
    table = study[0].join(study[1]).reset_index()
    table.to_parquet("all.parquet")
    table.to_csv("all.csv", index=False)
    line += f" --exclude age --groups subject {FIXED}"
    actual, expected = (run_fit(line.format(f"all.{s}"), s) for s in ("parquet", "csv"))
    assert_same_tables(actual, expected)
    target = line.split()[3]
    actual, expected = (
        run_command(f"predict csv/model.npz all.{s} --target {target}") for s in ("parquet", "csv")
    )
    assert_frame_equal(parse_predictions(actual), parse_predictions(expected))
    assert actual.err.replace("all.parquet", "all.csv") == expected.err


@pytest.mark.parametrize("kind", ["npy", "parquet"])
@pytest.mark.parametrize("command", ["plsc", "plsca"])
def test_association_and_projection_match_csv(
    command, kind, study, incomplete_table, run_fit, run_command
):
    study[1][["site", "dose"]][:: -1 if kind == "parquet" else 1].to_csv("y.csv")
    for suffix in (kind, "csv"):
        save_table(incomplete_table, f"x.{suffix}")
    line = f"y.csv --exclude 3 --drop-samples S01 {FIXED}"
    actual, expected = (run_fit(f"{command} x.{s} {line}", s) for s in (kind, "csv"))
    assert_same_tables(actual, expected)
    projected = run_command(f"project csv/model.npz --x x.{kind} --out out").read_table("x_scores")
    fitted = expected.read_table("x_scores")
    assert_allclose(projected[incomplete_table.index.isin(fitted.index)], fitted, atol=1e-9)


@pytest.fixture
def genotypes():
    counts, items = cb.datasets.make_genotypes(60, 25, 3, missing=0.05)
    save_table(counts, "study.bed")
    traits = items.assign(case=np.where(items["item1"] > 3, "case", "control"))
    traits[:2:-1].to_csv("traits.csv")
    return counts


@pytest.mark.parametrize(
    "line",
    [
        "plsca {} traits.csv",
        "plsca traits.csv {}",
        "plsc {} traits.csv",
        "plsda {} traits.csv --target case",
        "regress {} traits.csv --target item2",
    ],
)
def test_plink_results_match_csv(line, genotypes, run_fit):
    named = genotypes.replace({0: "CC", 1: "CT", 2: "TT"})
    (named if "plsca" in line else genotypes).to_csv("study.csv")
    line += f" --exclude snp3 {FIXED}"
    actual, expected = (run_fit(line.format(f"study.{s}"), s) for s in ("bed", "csv"))
    assert_same_tables(actual, expected)
    files = {file["path"] for file in actual.summary["input"]["files"]}
    assert files == {"study.bed", "study.bim", "study.fam", "traits.csv"}


def test_plink_merges_rare_genotypes_and_projects_samples(genotypes, run_command):
    save_table(genotypes.iloc[3:9, ::-1], "new.bed")
    line = f"plsca study.bed traits.csv --min-level-count 5 --repeats 1 {FIXED}"
    result = run_command(f"{line} --new new.bed --out out")
    assert result.read_table("variables").index.str.endswith(".CT+TT").any()
    assert_allclose(result.read_table("new_x_scores"), result.read_table("x_scores")[:6], atol=1e-9)
    assert "Read study.bed: 60 samples" in Path("out/report.html").read_text()
    expected = result.read_table("new_x_scores")
    run_command("project out/model.npz --x new.bed --out out2")
    assert_allclose(pd.read_csv("out2/tables/x_scores.csv", index_col=0), expected)


def test_large_input_fixes_parameters_and_warns(
    incomplete_table, run_command, run_fit, monkeypatch
):
    monkeypatch.setattr(defaults, "LARGE_ELEMENT_COUNT", 100)
    save_table(incomplete_table, "x.npy")
    line = "plsda x.npy samples.csv --target treatment"
    result = run_command(f"{line} --repeats 1 --out out")
    assert "--components 5 instead of auto, --impute mean instead of auto" in result.err
    assert "--permutations 0 (from 999), --bootstraps 0" in result.err
    assert not result.summary["cross_validation"]["nested"]
    assert Path("out/figures/heatmap.svg").exists()
    assert run_fit(f"{line} --components auto --permutations 0").summary["cross_validation"][
        "nested"
    ]


def test_an_array_is_predicted_by_position(study, run_fit, run_command, run_rejected):
    run_fit(f"plsda study.csv samples.csv --target treatment {FIXED}")
    save_table(study[0], "x.npy")
    save_table(study[0].T, "transposed.npy")
    save_table(study[0].iloc[:, 1:], "narrow.npy")
    line = "predict out/model.npz {} samples.csv --target treatment"
    actual, expected = (
        run_command(line.format("x.npy")),
        parse_predictions(run_command(line.format("study.csv"))),
    )
    assert_frame_equal(parse_predictions(actual), expected)
    assert "no column names, so its columns are taken, in order" in actual.err
    assert_frame_equal(
        parse_predictions(run_command(line.format("transposed.npy") + " --samples-in-columns")),
        expected,
    )
    assert "11 columns and no names" in run_rejected(line.format("narrow.npy"))
    assert "add --samples-in-columns" in run_rejected(line.format("transposed.npy"))


def test_labels_without_ids_pair_with_an_array_of_their_length(study, run_fit, run_rejected):
    x, samples = study
    save_table(x, "x.npy")
    samples["treatment"].to_csv("labels.csv", index=False)
    assert (
        run_fit(f"plsda x.npy labels.csv --target treatment {FIXED}").summary["balanced_error"] == 0
    )
    samples[1:].to_csv("fewer.csv")
    assert "it has 36 and fewer.csv has 35" in run_rejected(
        "plsda x.npy fewer.csv --target treatment"
    )


@pytest.mark.parametrize(
    ("cell", "expected_text"),
    [
        ("<LOD", "sample 'S05', column 'v4': '<LOD' is not a number"),
        ("3", "'v4' holds numbers as text"),
        (np.inf, "variable 'v4' for sample 'S05'"),
    ],
)
def test_invalid_parquet_cell_is_named(cell, expected_text, study, run_rejected):
    x = study[0].astype({"v4": type(cell)})
    x.loc["S05", "v4"] = cell
    save_table(x, "x.parquet")
    assert expected_text in run_rejected("plsda x.parquet samples.csv --target treatment")
