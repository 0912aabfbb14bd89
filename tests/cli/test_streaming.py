"""`predict` gives the same output for a file that it reads in chunks."""

import gzip
import sys
import tracemalloc
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import crossblock as cb
from crossblock import cli
from crossblock.io import files
from crossblock.io.formats import delimited

LINE = "predict model.npz new.csv"


@pytest.fixture
def new(study):
    x, samples = study
    cb.PLSDA(outlier_limits=True).fit(x[:24], samples["treatment"][:24]).save("model.npz")
    cb.PLSRegression().fit(x, samples[["dose", "yield"]]).save("doses.npz")
    x = x.join(samples[["treatment"]])
    x.iloc[[3, 30], 4], x.iloc[20, :12], x.iloc[[1, 33], 12] = None, None, None
    return x


@pytest.fixture
def compare_chunked(run_command, monkeypatch):
    """Run a line on the whole file and in chunks, compare all that it prints, and return that."""

    def compare_chunked(line, status=0):
        whole = run_command(line, status)
        monkeypatch.setattr(delimited, "CHUNK_LENGTH", 400)
        actual = run_command(line, status)
        assert sorted(actual.err.splitlines()) == sorted(whole.err.splitlines())
        if status:
            assert not actual.out
        else:
            assert_frame_equal(*(pd.read_csv(StringIO(result.out)) for result in (actual, whole)))
        return actual

    return compare_chunked


FORMS = {
    "plain": lambda x: x.to_csv(),
    "no IDs": lambda x: x.to_csv(index=False),
    "repeats first": lambda x: x.assign(site="north").set_index("site").to_csv(),
    "German": lambda x: "Messung\r\n\r\n" + x.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
    "quoted lines": lambda x: x.assign(note='a "b"\nc').to_csv() + "\n,,\n" * 300,
    "bare returns": lambda x: x.to_csv(lineterminator="\r"),
    "total": lambda x: (
        x.to_csv() + x.iloc[:, :12].sum().to_frame("Total").T.assign(t="").to_csv(header=False)
    ),
    "turned": lambda x: x.T.to_csv(),
}


@pytest.mark.parametrize("form", FORMS)
def test_chunked_formats_match_single_read(form, new, compare_chunked):
    Path("new.csv").write_text(FORMS[form](new), newline="")
    assert "Using 36 samples" in compare_chunked(f"{LINE} --target treatment --positive a").err


def test_chunks_join_reordered_metadata(new, study, compare_chunked):
    new[2:].to_csv("new.csv")
    study[1][25::-1].to_csv("samples.csv")
    stderr = compare_chunked("predict doses.npz new.csv samples.csv --target yield,dose").err
    assert "On 23 samples, dose" in stderr


@pytest.mark.parametrize(
    ("old", "corrupted", "expected_text"),
    [
        ("S31,", "S01,", "the ID 'S01' is repeated"),
        ("S31,", ",", "sample 32 (after 'S30') has no ID"),
        ("S31,", "S31,1,", "line 33"),
        ("S31,", "S31,x", "sample 'S31', column 'v0'"),
        ("v7,", "w7,", "lacks 1 of"),
    ],
)
def test_error_in_late_chunk_is_located_without_output(
    old, corrupted, expected_text, new, compare_chunked
):
    Path("new.csv").write_text(new.to_csv().replace(old, corrupted))
    assert expected_text in compare_chunked(LINE, status=2).err


@pytest.mark.parametrize("name", ["new.csv.gz", "-"])
def test_memory_is_independent_of_row_count(name, new, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_LENGTH", 60_000)
    monkeypatch.setattr(files, "_BUFFER_SIZE", 2**14)
    monkeypatch.setattr(files, "get_memory_limit", lambda: 1000)
    peaks = []
    for copies in (50, 200):
        text = pd.concat([new] * copies, ignore_index=True).rename_axis("id").to_csv().encode()
        Path("new.csv.gz").write_bytes(gzip.compress(text, 1))
        with Path("out.csv").open("w") as out:
            monkeypatch.setattr(sys, "stdin", TextIOWrapper(BytesIO(text)))
            monkeypatch.setattr(sys, "stdout", out)
            tracemalloc.start()
            assert cli.run_command_line(["predict", "model.npz", name]) == 0
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert pd.read_csv("out.csv")["id"].tolist() == list(range(36 * copies))
    assert peaks[1] < 1.5 * peaks[0]
