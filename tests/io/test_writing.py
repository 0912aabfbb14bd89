import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossblock.io import write_csv, write_json


def format_lines(table):
    stream = io.StringIO()
    write_csv(table, stream)
    return stream.getvalue().splitlines()


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_every_digit_is_kept(values):
    assert [float(line.split(",")[1]) for line in format_lines(pd.Series(values))[1:]] == values


@given(st.lists(st.text('a ,"\r\né'), min_size=1))
def test_text_is_quoted(texts):
    texts, stream = [f"x{text}" for text in texts], io.StringIO(newline="")
    write_csv(pd.Series(texts, texts), stream, header=False)
    stream.seek(0)
    assert list(csv.reader(stream)) == [[text, text] for text in texts]


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("Float64", 0.5, "0.5"),
        ("float32", -np.inf, "-inf"),
        ("Int64", 3, "3"),
        ("boolean", True, "True"),
    ],
)
def test_missing_values_are_empty(dtype, value, expected):
    assert format_lines(pd.Series([value, None], dtype=dtype))[1:] == [f"0,{expected}", "1,"]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"])
def test_formulas_stay_text(text):
    table = pd.DataFrame({text: pd.Categorical([text]), "n": [-2.5]}, pd.Index([text], name=text))
    assert format_lines(table) == [f"'{text},'{text},n", f"'{text},'{text},-2.5"]


def test_write_csv_flattens_labels_and_keeps_types(tmp_path):
    index = pd.MultiIndex.from_tuples([("max", 1), ("é,x", 2)], names=["rule", "n"])
    table = pd.DataFrame({("a", 1): [1, 2], ("a", 2): [0.5, np.nan], ("b", 1): ["-1", None]}, index)
    write_csv(table, tmp_path / "table.csv")
    written = (tmp_path / "table.csv").read_text(encoding="utf-8")
    assert written == 'rule,n,a 1,a 2,b 1\nmax,1,1,0.5,-1\n"é,x",2,2,,\n'


def test_write_csv_spans_batches():
    assert format_lines(pd.Series(range(120_000), name="n"))[1:] == [
        f"{i},{i}" for i in range(120_000)
    ]


def test_write_json_emits_strict_json(tmp_path):
    data = {np.int64(1): [np.float32(0.5), np.inf, pd.NA, np.True_], "rest": (Path("a"), np.eye(1))}
    write_json(data, tmp_path / "summary.json")
    read = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert read == {"1": [0.5, None, None, True], "rest": ["a", [[1.0]]]}
