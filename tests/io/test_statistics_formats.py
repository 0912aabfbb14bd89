"""SPSS, Stata, R and MATLAB files."""

import gzip
import struct
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.io import savemat

from crossblock.errors import InputError
from crossblock.io import files, load_dataset

GROUPS = ["control", "treated"] * 3
IDS = list("ABCDEF")
MATRIX = np.random.default_rng(0).normal(size=(6, 4))
ANSWERS = {1: "never", 2: "sometimes", 3: "often"}


@pytest.fixture(params=["sav", "dta"])
def survey(request, tmp_path):
    frame = pd.DataFrame({"id": IDS, "group": [1, 2] * 3, "site": [1, 1, 2, 2, 3, 3]})
    frame = frame.assign(q1=[1, 2, 3, 3, 2, 1], q2=[3, 3, 1, 2, 2, 1], q3=[2, 1, 1, 3, 3, 2])
    labels = dict.fromkeys(["q1", "q2", "q3"], ANSWERS) | {"pain": {0: "none", 9: "worst"}}
    labels |= {"group": {1: "control", 2: "treated"}, "site": {1: "Lyon", 2: "Oslo", 3: "Bern"}}
    options = {"variable_value_labels": labels, "column_labels": {"q1": "I sleep well"}}
    frame, path = frame.assign(pain=[0, 4, 9, 2, 5, 7]), tmp_path / f"survey.{request.param}"
    if request.param == "sav":
        frame["age"] = [31, 999, 45, 28, 52, 39]
        pyreadstat.write_sav(frame, path, missing_ranges={"age": [999]}, **options)
    else:
        frame["age"] = [31.0, "a", 45.0, 28.0, 52.0, 39.0]
        pyreadstat.write_dta(frame, path, missing_user_values={"age": ["a"]}, **options)
    return path


def test_classification_has_labelled_classes_and_numeric_ratings(survey):
    dataset = load_dataset(survey, target="group")
    assert dataset.y.to_dict() == dict(zip(IDS, GROUPS, strict=True))
    assert list(dataset.X) == ["q1", "q2", "q3", "pain", "age"]
    assert dataset.X["q1"].tolist() == [1, 2, 3, 3, 2, 1]
    assert dataset.X["age"].isna().tolist() == [False, True, False, False, False, False]
    assert dataset.sample_metadata["site"].iloc[0] == "Lyon"
    assert dataset.variable_annotations["X"].loc["q1", "description"] == "I sleep well"
    assert_frame_equal(load_dataset(survey, variables=list(dataset.X)).X, dataset.X)


def test_association_has_ordered_ratings_and_nominal_labels(survey):
    dataset = load_dataset(survey, x_columns="q1:q3", y_columns="site,pain")
    assert list(dataset.X["q2"].cat.categories) == list(ANSWERS.values())
    assert dataset.y.iloc[2].tolist() == ["Oslo", 9]


def test_labelled_column_is_numeric_on_request(survey):
    assert load_dataset(survey, target="site", task="regression").y.tolist() == [1, 1, 2, 2, 3, 3]
    assert load_dataset(survey, target="group", include="site,q1").X["site"].max() == 3


def test_codes_with_one_label_stay_distinct(tmp_path):
    frame = pd.DataFrame({"id": IDS, "group": [1, 2, 3] * 2, "x": MATRIX[:, 0]})
    labels = {"group": {1: "other", 2: "other"}}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_value_labels=labels)
    classes = load_dataset(path, target="group", task="classification").y
    assert set(classes) == {"other (1)", "other (2)", "3"}


def encode_r(value, **attributes):
    """R's XDR serialization of strings, a list or an array. `_` in an attribute means `.`."""
    flags = 0x200 * bool(attributes) | 0x100 * ("class_" in attributes)
    if isinstance(value, np.ndarray):
        kind, dtype = (14, ">f8") if value.dtype.kind == "f" else (13, ">i4")
        body = struct.pack(">ii", kind | flags, value.size) + value.astype(dtype).tobytes("F")
    elif isinstance(value[0], str):
        body = struct.pack(">ii", 16 | flags, len(value)) + b"".join(map(encode_r_string, value))
    else:
        body = struct.pack(">ii", 19 | flags, len(value)) + b"".join(value)
    for name, attribute in attributes.items():
        tag = encode_r_string(name.strip("_").replace("_", "."))
        body += struct.pack(">ii", 0x402, 1) + tag + encode_r(attribute)
    return body + struct.pack(">i", 254) * bool(attributes)


def encode_r_string(text):
    return struct.pack(">ii", 0x8009, len(text.encode())) + text.encode()


def create_rds(body):
    return gzip.compress(b"X\n" + struct.pack(">iii", 2, 0x40000, 0x20300) + body)


R_NA = np.iinfo(np.int32).min
R_GROUPS = encode_r(np.array([1, 2] * 3), levels=GROUPS[:2], class_=["factor"])


def test_r_data_frame_with_factor_date_and_matrix_column(write_file):
    columns = {
        "group": encode_r(np.array([1, 2, 1, 2, 1, R_NA]), levels=GROUPS[:2], class_=["factor"]),
        "day": encode_r(np.arange(6.0), class_=["Date"]),
        "count": encode_r(np.array([7, R_NA, 1, 3, 2, 5])),
        "area": encode_r((np.arange(6) + 2**40).view(float), class_=["integer64"]),
        "NIR": encode_r(MATRIX, dim=np.array([6, 4]), class_=["AsIs"]),
    }
    options = {"names": list(columns), "row_names": IDS, "class_": ["tbl_df", "data.frame"]}
    path = write_file(create_rds(encode_r(list(columns.values()), **options)), "a.RDS")
    dataset = load_dataset(path, target="group")
    assert dataset.y.to_dict() == dict(zip(IDS[:5], GROUPS[:5], strict=True))
    expected = np.c_[[7, np.nan, 1, 3, 2, 5], np.arange(6) + 2**40, MATRIX]
    np.testing.assert_array_equal(dataset.X, expected[:5])
    assert dataset.sample_metadata["day"].iloc[1] == "1970-01-02"


def test_r_matrix_of_genes_by_samples_is_transposed(write_file):
    names = [encode_r(list("wxyz")), encode_r(IDS)]
    matrix = encode_r(MATRIX.T, dim=np.array([4, 6]), dimnames=names)
    samples = write_file(pd.Series(GROUPS, IDS, name="group")[::-1])
    with_list = write_file(create_rds(encode_r([matrix, R_GROUPS], names=["X", "group"])), "b.rds")
    for paths in ([write_file(create_rds(matrix), "a.rds"), samples], with_list):
        dataset = load_dataset(paths, target="group")
        assert dataset.X.to_dict() == pd.DataFrame(MATRIX, IDS, list("wxyz")).to_dict()
        assert dataset.y.tolist() == GROUPS


def test_r_workspace_selects_object_by_name(tmp_path):
    frames = {
        "samples": pd.DataFrame({"group": pd.Categorical(GROUPS[::-1])}, IDS[::-1]),
        "peaks": pd.DataFrame(MATRIX, IDS, list("wxyz")),
    }
    for frame in frames.values():
        frame.index, frame.columns = (axis.astype(object) for axis in frame.axes)
    rdata.write_rda(path := tmp_path / "study.RData", frames, compression="xz")
    dataset = load_dataset([path, f"{path}#samples"], target="group")
    np.testing.assert_array_equal(dataset.X, MATRIX)
    assert dataset.y.tolist() == GROUPS
    with pytest.raises(InputError, match="no object 'other'"):
        load_dataset(f"{path}#other", target="group")


@pytest.mark.parametrize("matrix", [MATRIX, MATRIX.T, sparse.csc_array(MATRIX)])
@pytest.mark.parametrize("is_nested", [False, True])
def test_matlab_matrix_takes_target_and_names_from_vectors(matrix, is_nested, tmp_path):
    variables = {"X": matrix, "group": np.array(GROUPS, object), "nm": [900, 902.5, 905, 907.5]}
    variables |= {"ids": IDS, "age": np.arange(6.0)}
    contents = {"study": variables} if is_nested else variables
    savemat(path := tmp_path / "a.mat", contents, do_compression=is_nested)
    dataset = load_dataset(path, target="group")
    expected = pd.DataFrame(MATRIX, IDS, ["900", "902.5", "905", "907.5"])
    assert dataset.X.to_dict() == expected.to_dict()
    assert dataset.y.tolist() == GROUPS


@pytest.mark.parametrize("version", ["4", "5"])
def test_matlab_matrices_are_paired_by_position(version, tmp_path, write_file):
    contents = {"X": MATRIX, "Y": MATRIX[:, :2] ** 2, "y": [1.0, 2] * 3}
    savemat(path := tmp_path / "a.mat", contents, format=version)
    np.testing.assert_array_equal(load_dataset(path, y=f"{path}#Y").y, contents["Y"])
    assert load_dataset(path, y=f"{path}#y").y["y"].tolist() == contents["y"]
    assert load_dataset(path, target="y", task="classification").y.tolist() == ["1", "2"] * 3
    samples = write_file(pd.Series(GROUPS, IDS, name="group"))
    assert load_dataset([path, samples], target="group").X.index.tolist() == IDS


def test_matlab_hdf5_and_mismatched_vector_name_the_remedy(write_file, tmp_path):
    with pytest.raises(InputError, match=r"version 7\.3.*-v7"):
        load_dataset(write_file(b"MATLAB 7.3".ljust(124) + b"\0\2IM", "a.mat"), target="y")
    savemat(path := tmp_path / "b.mat", {"X": MATRIX, "y": [1, 2, 3]})
    with pytest.raises(InputError, match=r"'y' has 3 values.*6 samples"):
        load_dataset(path, target="y")


@pytest.fixture(params=["sav", "dta", "rds", "mat"])
def large_file(request, tmp_path):
    frame = pd.DataFrame(np.zeros((5000, 4)), columns=list("wxyz"))
    writers = {
        "sav": lambda: pyreadstat.write_sav(frame, path, compress=True),
        "dta": lambda: pyreadstat.write_dta(frame, path),
        "rds": lambda: rdata.write_rds(path, frame.to_numpy()),
        "mat": lambda: savemat(path, {"a": {"X": frame.to_numpy()}}, do_compression=True),
    }
    path = tmp_path / f"zeros.{request.param}"
    writers[request.param]()
    return path


def test_file_over_memory_limit_is_rejected(large_file, monkeypatch):
    monkeypatch.setattr(files, "get_memory_limit", lambda: 100_000)
    with pytest.raises(InputError, match="would unpack to"):
        load_dataset(large_file, target="w")


@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.8])
def test_truncated_file_is_rejected(large_file, fraction):
    contents = large_file.read_bytes()
    large_file.write_bytes(contents[: int(fraction * len(contents))])
    with pytest.raises(InputError, match="zeros"):
        load_dataset(large_file, target="w")


def test_r_sequence_over_memory_limit_is_rejected(write_file):
    cells = [(1, b"compact_realseq"), (1, b"base")]
    info = b"".join(struct.pack(">iiii", 2, kind, 0x40009, len(s)) + s for kind, s in cells)
    info += struct.pack(">i", 2) + encode_r(np.array([14])) + struct.pack(">i", 254)
    state = encode_r(np.array([1e13, 1, 1]))
    body = struct.pack(">i", 238) + info + state + struct.pack(">i", 254)
    with pytest.raises(InputError, match="would unpack to"):
        load_dataset(write_file(create_rds(body), "a.rds"), target="y")


@pytest.mark.parametrize(
    ("name", "contents", "module", "extra"),
    [("a.sav", b"$FL2", "pyreadstat", "spss"), ("a.rds", b"X\n", "rdata", "r")],
)
def test_absent_extra_gives_install_command(name, contents, module, extra, write_file, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"clone.*pip install '\.\[{extra}\]'"):
        load_dataset(write_file(contents, name), target="y")
