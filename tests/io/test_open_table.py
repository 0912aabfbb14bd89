from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

import crossblock as cb


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.parquet"])
def test_stored_table_fits_like_dataframe(name):
    X, y = cb.datasets.load_wine()
    np.save("x.npy", X)
    sparse.save_npz("x.npz", sparse.coo_array(X))
    X.to_parquet("x.parquet")
    table = cb.open_table(name)
    assert (table.samples is None) == (table.variables is None) == (name != "x.parquet")
    assert table.source.in_memory == (name == "x.npz")
    assert_allclose(cb.PLSDA().fit(table, y).coef_, cb.PLSDA().fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("as_index", [True, False])
def test_parquet_table_has_ids_and_numeric_columns(as_index):
    X, y = cb.datasets.load_wine()
    X.iloc[0, :2] = np.nan
    saved = X.join(y).astype({"proline": "Int64"})
    (saved if as_index else saved.reset_index()).to_parquet("x.parquet")
    with pytest.warns(cb.CrossblockWarning, match="hold text: 'cultivar'"):
        assert_frame_equal(cb.open_table("x.parquet").to_frame(), X)
    chosen = cb.open_table("x.parquet", columns="ash:magnesium,proline", exclude="alcal*")
    assert_frame_equal(chosen.to_frame(), X[["ash", "magnesium", "proline"]])


def test_row_with_leading_missing_values_is_kept():
    X = pd.DataFrame({"a": [0.5, None, 1.5], "b": [0.5, None, 2.5], "c": [1.0, 2.0, -9.0]})
    X.to_parquet("x.parquet")
    assert_array_equal(cb.open_table("x.parquet", missing=["-9"]), X.replace(-9, np.nan))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1, unique=True), st.sampled_from(["f4", ">f8", "i2"]))
def test_array_columns_are_selected_by_index(tmp_path_factory, columns, dtype):
    values, path = np.arange(24).reshape(4, 6), tmp_path_factory.mktemp("array") / "x.npy"
    np.save(path, values.astype(dtype))
    frame = cb.open_table(path, columns=[str(j) for j in columns]).to_frame()
    assert frame.columns.tolist() == columns
    assert_array_equal(frame, values[:, columns])


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("x.npy", lambda name: np.save(name, np.arange(3)), r"shape \(3,\)"),
        ("x.npy", lambda name: np.save(name, np.full((2, 2), None)), "not a table of numbers"),
        ("x.npy", lambda name: Path(name).write_text("a,b\n1,2\n"), "numpy.save"),
        ("x.npz", lambda name: np.savez(name, x=np.eye(2)), "scipy.sparse.save_npz"),
        ("x.npz", lambda name: Path(name).write_text(""), "not a table of numbers"),
        ("x.csv", lambda name: Path(name).write_text("a,b\n1,2\n"), "read_table"),
        ("x.parquet", lambda name: Path(name).write_text("PAR1 cut short PAR1"), "damaged"),
        ("x.parquet", lambda name: None, "Cannot read x.parquet"),
        ("x.npy", lambda name: None, "Cannot read x.npy"),
    ],
)
def test_open_table_rejects_invalid_files(name, write, message):
    write(name)
    with pytest.raises(cb.InputError, match=message):
        cb.open_table(name)
