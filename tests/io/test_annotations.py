import numpy as np
import pandas as pd
import pytest

import crossblock as cb
from crossblock.errors import InputError

IDS = [f"M{j}" for j in range(1, 9)]
NAMES = [f"compound {j}" for j in range(1, 9)]


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """x.csv, its transpose xt.csv, samples.csv, both in data.csv, and peaks.csv, reversed."""
    monkeypatch.chdir(tmp_path)
    index = pd.Index([f"S{i:02}" for i in range(12)], name="id")
    x = pd.DataFrame(np.random.default_rng(0).normal(9, 1, (12, 8)).round(3), index, IDS)
    columns = {"Class": ["a", "b"] * 6, "Matrix": ["serum"] * 8 + ["urine"] * 3 + [None]}
    columns |= {"Age": [*range(20, 75, 5), None], "Date": [f"2024-{m:02}-15" for m in range(1, 13)]}
    samples = pd.DataFrame(columns, index)
    peaks = pd.DataFrame({"Name": IDS, "Label": NAMES, "Class": "lipid", "QC_RSD": range(16, 24)})
    x.to_csv("x.csv")
    x.T.to_csv("xt.csv", index_label="feature")
    samples.to_csv("samples.csv")
    samples.join(x).to_csv("data.csv")
    peaks[::-1].to_csv("peaks.csv", index=False)
    return x, samples, peaks


def load_study(files="data.csv peaks.csv", **keywords):
    return cb.load_dataset(files.split(), target="Class", **keywords)


def load_labels(columns, **keywords):
    pd.DataFrame({"feature": IDS, **columns}).to_csv("names.csv", index=False)
    return load_study("data.csv names.csv", **keywords).variable_labels["X"].tolist()


@pytest.mark.parametrize(
    "files",
    [
        "data.csv peaks.csv",
        "x.csv samples.csv peaks.csv",
        "x.csv peaks.csv samples.csv",
        "xt.csv samples.csv peaks.csv",
        "xt.csv peaks.csv samples.csv",
    ],
)
def test_peak_table_is_joined_by_id_even_with_a_column_named_like_the_target(files, study):
    dataset = load_study(files)
    pd.testing.assert_frame_equal(dataset.X, study[0], check_names=False)
    assert dataset.y.tolist() == ["a", "b"] * 6
    assert dataset.variable_labels["X"].to_dict() == dict(zip(IDS, NAMES, strict=True))
    assert dataset.variable_annotations["X"]["QC_RSD"].tolist() == list(range(16, 24))


def test_numbered_variables_are_not_confused_with_numbered_samples_or_ages(study):
    x, _, peaks = study
    index = pd.RangeIndex(1, 13, name="id")
    x.set_axis(index).set_axis(range(1, 9), axis=1).assign(Class=["a", "b"] * 6).to_csv("data.csv")
    pd.DataFrame({"age": [1, 2, 3, 4, 5, 6] * 2}, index).to_csv("samples.csv")
    peaks.assign(Name=range(1, 9)).to_csv("peaks.csv", index=False)
    dataset = load_study("data.csv samples.csv peaks.csv")
    assert list(dataset.sample_metadata) == ["age"]
    assert dataset.variable_labels["X"].tolist() == NAMES


@pytest.mark.parametrize("rows", [[1, 4], [2, 3, 4, 5, 6, 7]])
def test_variables_without_a_row_are_fitted(rows, study):
    study[2].iloc[rows].to_csv("peaks.csv", index=False)
    labels = load_study("x.csv samples.csv peaks.csv").variable_labels["X"]
    assert labels.tolist() == [NAMES[j] if j in rows else IDS[j] for j in range(8)]


def test_unlisted_metadata_is_fitted_only_if_included():
    assert "Age" in load_study().log.get_names("metadata_columns")
    assert set(load_study(include="Age,M1:M8").X) == {"Age", *IDS}


def test_unlisted_leading_columns_are_metadata_only_beside_other_metadata(study):
    x = study[0].set_axis(list("abcdefgh"), axis=1)
    x.to_csv("x.csv")
    study[1].join(x).to_csv("data.csv")
    study[2].assign(Name=x.columns)[1:].to_csv("peaks.csv", index=False)
    assert list(load_study("x.csv samples.csv peaks.csv").X) == list(x)
    study[2].assign(Name=x.columns).to_csv("peaks.csv", index=False)
    assert list(load_study().X) == list(x)


def test_peak_table_without_a_header_is_rejected(study):
    study[2].to_csv("peaks.csv", index=False, header=False)
    with pytest.raises(InputError, match="has no header: its first row is that of 'M1'"):
        load_study()


def test_repeated_rows_must_agree(study):
    peaks = study[2]
    pd.concat([peaks, peaks[:1]]).to_csv("peaks.csv", index=False)
    assert load_study().variable_labels["X"].tolist() == NAMES
    pd.concat([peaks, peaks[:1].assign(Label="other")]).to_csv("peaks.csv", index=False)
    with pytest.raises(InputError, match=r"peaks.csv has several rows for .*'M1'.*'Label'"):
        load_study()


def test_files_for_different_variables_share_their_columns(study):
    study[2][:4].to_csv("positive.csv", index=False)
    study[2][4:].to_csv("negative.csv", index=False)
    dataset = load_study("data.csv positive.csv negative.csv", variables_where="QC_RSD<22")
    assert dataset.variable_labels["X"].tolist() == NAMES[:6]


def test_tables_with_the_same_ids_get_their_own_annotations(study):
    (study[0] ** 2).to_csv("y.csv")
    study[2].assign(Label=list("abcdefgh")).to_csv("y_peaks.csv", index=False)
    labels = cb.load_dataset(["x.csv", "peaks.csv", "y_peaks.csv"], y="y.csv").variable_labels
    assert (labels["X"].tolist(), labels["Y"].tolist()) == (NAMES, list("abcdefgh"))


def test_duplicate_and_blank_labels_are_distinct():
    names = ["glucose", "glucose", None, "Unknown", "M3", "glucose (M1)", " a\nb ", "---"]
    expected = ["glucose (M1)", "glucose (M2)", "M3", "M4", "M3 (M5)", "glucose (M1) (2)", "a b"]
    assert load_labels({"Compound name": names}) == [*expected, "M8"]


@pytest.mark.parametrize("seed", range(5))
def test_random_labels_are_distinct(seed):
    names = np.random.default_rng(seed).choice(["", "a", "a (M1)", "a (M2)", "M1", "M2"], 8)
    assert len(set(load_labels({"Label": names}))) == 8


def test_lowest_named_rank_is_the_label():
    ranks = {"Family": list("ABCDEFGH"), "Genus": ["Blautia", "g__", "uncultured", *[None] * 5]}
    labels = load_labels(ranks | {"Species": ["obeum", *[None] * 7]})
    assert labels == ["Blautia obeum", *"BCDEFGH"]


def test_label_by_selects_any_annotation():
    assert load_study(label_by="qc_rsd").variable_labels["X"]["M1"] == "16"
    assert not load_study(label_by="none").variable_labels


def test_label_by_an_empty_column_warns(study):
    study[2].assign(Label=None).to_csv("peaks.csv", index=False)
    with pytest.warns(UserWarning, match="only blanks or IDs"):
        assert not load_study(label_by="Label").variable_labels


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("matrix = SERUM", range(8)),
        ("Matrix=='serum'", range(8)),
        ("Matrix!=ser*", range(8, 12)),
        ("Matrix=urine,NA", range(8, 12)),
        ("Matrix!=NA", range(11)),
        ("Age>=60", range(8, 11)),
        ("Age<27,5", range(2)),
        ("Age=20,25.0", range(2)),
        ("Date>2024-10-15", range(10, 12)),
        ("id!=S00:S03", range(4, 12)),
        (["Matrix=serum", "Age>30"], range(3, 8)),
    ],
)
@pytest.mark.parametrize("files", ["data.csv", "xt.csv samples.csv"])
def test_where_selects_samples(files, where, expected):
    assert load_study(files, where=where).X.index.tolist() == [f"S{i:02}" for i in expected]


@pytest.mark.parametrize(
    ("include", "expected"), [((), IDS[:4]), ("M2:M8", IDS[1:4]), ("M*,M8", [*IDS[:4], "M8"])]
)
def test_variables_where_keeps_only_explicitly_included_columns(include, expected):
    dataset = load_study(variables_where="QC_RSD<20", include=include, exclude="Matrix")
    assert list(dataset.X) == expected


def test_variables_where_keeps_the_other_block_of_a_shared_file():
    files, columns = ["data.csv", "peaks.csv"], {"x_columns": "M1:M8", "y_columns": "Age"}
    dataset = cb.load_dataset(files, variables_where="QC_RSD<20", **columns)
    assert (list(dataset.X), list(dataset.y)) == (IDS[:4], ["Age"])


@pytest.mark.parametrize(("where", "count"), [("Matrix=serum", 3), ("Age<65", 1)])
def test_where_selects_among_qc_samples_unless_it_rejects_all(where, count):
    assert len(load_study(where=where, qc="Matrix=urine").qc) == count


def test_column_name_may_contain_an_operator(study):
    study[2].assign(**{"CV<=30 (%)": ["5%", "50%"] * 4}).to_csv("peaks.csv", index=False)
    assert list(load_study(variables_where="CV<=30 (%)<20").X) == IDS[::2]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"where": "Matrix"}, "is not a condition"),
        ({"where": "Matrx=serum"}, "Did you mean 'Matrix'"),
        ({"where": "Matrix!=serun"}, "Did you mean 'serum'"),
        ({"where": "Matrix<3"}, "has 'serum' for 'S00'"),
        ({"where": "Age>1+1"}, "not one number"),
        ({"where": "Age>1,000"}, "not one number"),
        ({"where": "Age>30 and Age<50"}, "several conditions"),
        ({"where": "Age>100"}, "Every sample"),
        ({"variables_where": "QC_RSD<1"}, "leaves no variable"),
        ({"label_by": "Lable"}, "Did you mean 'Label'"),
        ({"files": "data.csv", "label_by": "Label"}, "no annotations"),
        ({"files": "data.csv", "variables_where": "QC_RSD<1"}, "no annotations"),
    ],
)
def test_invalid_selection_is_explained(keywords, message):
    with pytest.raises(InputError, match=message):
        load_study(**keywords)
