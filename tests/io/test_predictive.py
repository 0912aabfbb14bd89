import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from crossblock.errors import InputError
from crossblock.io import ColumnRoles, load_dataset


@pytest.fixture
def x(clean):
    return clean.drop(columns="group")


@pytest.fixture
def groups(clean, write_file):
    return write_file(clean["group"][::-1], "groups.csv")


def test_log_describes_files_and_sizes(inputs):
    log = load_dataset(inputs / "typed_labels.csv", target="group").log
    data = json.loads(json.dumps(log.to_json()))
    checksum = hashlib.sha256((inputs / "typed_labels.csv").read_bytes()).hexdigest()
    assert (data["files"][0]["sha256"], data["files"][0]["id_column"]) == (checksum, "id")
    assert (data["n_samples"], data["n_variables"], data["n_missing"]) == (18, 6, 0)
    text = " ".join(log.format_sentences())
    for words in ("18 samples, with IDs from column 'id'", "'Control as control'", "None (6)"):
        assert words in text


def test_files_are_joined_by_id(write_file, clean, x):
    labels = write_file(clean["group"][:0:-1].rename({"002": "stranger"}), "labels.csv")
    extra = pd.DataFrame({"visit": "a", "name": x.index, "age": range(18), "urea": 1})[::-1]
    roles = ColumnRoles(covariates="age", color_by="Visit", groups="id")
    dataset = load_dataset(
        [write_file(x), labels, write_file(extra, "extra.csv", index=False)],
        target="group",
        roles=roles,
    )
    assert dataset.y.to_dict() == clean["group"][2:].to_dict()
    assert dataset.covariates["age"].tolist() == list(range(2, 18))
    assert dataset.groups.tolist() == dataset.X.index.tolist()
    assert set(dataset.color_by) == {"a"}
    assert dataset.log.get_names("unmatched_samples") == ["001", "002", "stranger"]
    assert dataset.log.get_names("metadata_columns") == ["urea"]
    assert "urea" not in dataset.X


def test_files_are_never_joined_by_position_unless_asked(write_file, clean, x):
    data, labels = write_file(x, index=False), write_file(clean["group"], "labels.csv", index=False)
    with pytest.raises(InputError, match="id_column='none'"):
        load_dataset([data, labels], target="group")
    dataset = load_dataset([data, labels], target="group", id_column="none")
    assert dataset.y.tolist() == clean["group"].tolist()


def test_row_numbers_do_not_join_files(write_file, clean, x):
    shuffled = clean["group"][::-1].reset_index()
    dataset = load_dataset(
        [write_file(x.reset_index()), write_file(shuffled, "labels.csv")], target="group"
    )
    assert dataset.y.to_dict() == clean["group"].to_dict()


def test_conflicting_files_are_rejected(write_file, clean, groups):
    assert len(load_dataset([write_file(clean), groups], target="group").X) == 18
    clean.loc["004", "group"] = "treated"
    with pytest.raises(InputError, match="disagree on '004'"):
        load_dataset([write_file(clean), groups], target="group")


@pytest.mark.parametrize("form", ["{}.mzML Peak area", "Area: {}.raw", "X{}"])
def test_sample_header_affixes_are_stripped(write_file, x, groups, form):
    table = x.T.assign(QC1=5.0).rename(columns=form.format)
    table.insert(0, "row m/z", np.linspace(100, 600, 6))
    table.insert(1, "score", 0.5)
    table["adduct"] = "[M+H]+"
    dataset = load_dataset([write_file(table), groups], target="group")
    assert_frame_equal(dataset.X, x)
    assert dataset.log.get_names("stripped_affixes") == [part for part in form.split("{}") if part]
    assert dataset.log.get_names("unmatched_samples") == ["QC1"]
    assert dataset.variable_annotations["X"].loc["urea"].tolist() == [600, 0.5, "[M+H]+"]


def test_two_quantities_per_sample_are_rejected(write_file, x, groups):
    table = pd.concat([x.T.add_suffix(" area"), x.T.add_suffix(" height")], axis=1)
    with pytest.raises(InputError, match="several columns for each sample"):
        load_dataset([write_file(table), groups], target="group")


@pytest.mark.parametrize("form", ["{}", "g{}", "gene_{}"])
def test_numbered_variables_are_not_taken_for_numbered_samples(write_file, form):
    x = pd.DataFrame(np.ones((6, 40)), list("ABCDEF"), [form.format(j) for j in range(1, 41)])
    labels = write_file(pd.Series(list("xyxyxy"), range(1, 7), name="group"), "labels.csv")
    with pytest.raises(InputError, match="share no sample ID"):
        load_dataset([write_file(x), labels], target="group")
    assert load_dataset([write_file(x.set_axis(range(1, 7))), labels], target="group").X.shape == (
        6,
        40,
    )


def test_transposed_metadata_is_joined(write_file, clean, x):
    labels = write_file(clean[["group"]].T, "labels.csv")
    for data in (x, x.T):
        dataset = load_dataset([write_file(data), labels], target="group")
        assert_frame_equal(dataset.X, x)
        assert dataset.y.tolist() == clean["group"].tolist()


def test_numeric_labels_stay_text(write_file, x):
    table = x.assign(dose=["01", "1", "1.0"] * 6, batch=["07", "08"] * 9)
    for data in (table, table.T):
        dataset = load_dataset(
            write_file(data), target="dose", task="classification", strata="batch"
        )
        assert dataset.y.tolist() == table["dose"].tolist()
        assert dataset.strata.tolist() == table["batch"].tolist()
        assert_frame_equal(dataset.X, x)


def test_a_first_column_with_a_role_is_not_the_ids(write_file):
    dataset = load_dataset(
        write_file("age,a\n31,1.5\n45,2\n52,4\n"), target="age", task="regression"
    )
    assert dataset.y.to_dict() == {"1": 31, "2": 45, "3": 52}


def test_dropped_rows_and_columns_are_logged(write_file, clean):
    table = clean.assign(site="Lyon", blank=np.nan, flag=["ok", 1, 2] * 6).astype({"urea": object})
    table.loc["001", ["group", "urea"]] = [None, "failed run"]
    table.loc["002", "citrate":"urea"] = np.nan
    table.loc["003", "citrate"] = np.nan
    dataset = load_dataset(write_file(table), target="group", exclude="flag,id", drop_samples="01?")
    assert dataset.X.shape == (7, 6)
    assert np.isnan(dataset.X.at["003", "citrate"])
    assert dataset.log.facts["n_missing"] == 1
    assert dataset.log.get_names("unlabelled_samples") == ["001"]
    assert dataset.log.get_names("empty_samples") == ["002"]
    assert dataset.log.get_names("dropped_samples") == [f"01{i}" for i in range(9)]
    assert dataset.log.get_names("text_columns") == ["site"]
    assert dataset.log.get_names("empty_columns") == ["blank"]
    assert dataset.log.get_names("excluded_columns") == ["flag"]


def test_a_copy_of_the_target_stays_out_of_x(write_file):
    path = write_file("id,y,a,y\nA,1,5,1\nB,2,3,2\n")
    assert list(load_dataset(path, target="y", task="regression").X) == ["a"]


def test_other_classes_and_new_samples_are_separate_datasets(inputs, write_file, clean, x):
    new = write_file(x.iloc[:1, ::-1].assign(extra="ignored").T)
    dataset = load_dataset(inputs / "clean.csv", target="group", classes="Control,treated", new=new)
    assert set(dataset.y) == {"control", "treated"}
    assert_frame_equal(dataset.other_classes.X, x[clean["group"] == "None"])
    assert set(dataset.other_classes.y) == {"None"}
    assert_frame_equal(dataset.new.X, x.iloc[:1])


def test_range_selects_several_responses(inputs, clean):
    dataset = load_dataset(inputs / "clean.csv", target="412.07:urea", task="regression")
    assert_frame_equal(dataset.y, clean[["412.07", "urea"]])
    assert list(dataset.X) == list(clean.columns[1:5])


def test_band_starts_follow_excluded_columns(write_file):
    table = pd.DataFrame(np.eye(4, 10), list("ABCD"), [f"{900 + 2 * j} nm" for j in range(10)])
    table.insert(8, "y", [1.5, 2, 3, 4])
    roles = ColumnRoles(exclude="900:900,904:906,912:912")
    dataset = load_dataset(write_file(table), target="y", task="regression", roles=roles)
    assert dataset.band_starts == ["908 nm", "914 nm"]


def test_skip_rows_applies_only_to_files_with_description_rows(write_file, clean, x):
    labels = write_file(
        "id,group\n#q2:types,categorical\n" + clean["group"].to_csv(header=False), "m.csv"
    )
    for row_count in (0, 1):
        dataset = load_dataset([write_file(x), labels], target="group", skip_rows=row_count)
        assert_frame_equal(dataset.X, x)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "grup"}, "Did you mean 'group'"),
        ({"target": "urea"}, "continuous.*regress"),
        ({"target": "id"}, "continuous"),
        ({"target": "group,urea"}, "exactly one"),
        ({"target": "group", "task": "regression"}, "holds text.*plsda"),
        ({"target": "group", "classes": "control,treatd"}, "Did you mean 'treated'"),
        ({"target": "group", "classes": "control"}, "only one class"),
        ({"target": "group", "drop_samples": "19"}, "no sample '19'"),
        ({"target": "group", "drop_samples": "*"}, "Every sample"),
        ({"target": "group", "exclude": "citrate:urea"}, "no columns"),
    ],
)
def test_invalid_input_raises_expected_message(inputs, arguments, message):
    with pytest.raises(InputError, match=message):
        load_dataset(inputs / "clean.csv", **{"task": "classification"} | arguments)


def test_public_studies_load_with_expected_shapes(public_data):
    vac18, sacurine = public_data / "vac18", public_data / "sacurine"
    metadata = [vac18 / "stimulation.csv", vac18 / "subject.csv"]
    roles = ColumnRoles(groups="subject")
    dataset = load_dataset([vac18 / "genes.csv.gz", *metadata], target="stimulation", roles=roles)
    assert (dataset.X.shape, dataset.groups.nunique()) == ((42, 1000), 12)
    dataset = load_dataset(
        [sacurine / "data_matrix.csv", sacurine / "sample_metadata.csv"],
        target="gender",
        covariates="age,bmi",
    )
    assert (dataset.X.shape, dataset.covariates.shape) == ((183, 109), (183, 2))


def test_transposed_table_allows_totals_and_trailing_names(write_file, x, groups):
    table = x.assign(Total=x.sum(axis=1)).T.rename_axis("feature").reset_index()
    dataset = load_dataset(
        [write_file(table.iloc[:, ::-1].assign(rt=np.inf), index=False), groups], target="group"
    )
    assert_frame_equal(dataset.X, x[::-1])
    assert dataset.log.get_names("summary_rows") == ["Total"]


def test_labelled_column_with_annotation_name_is_a_sample(write_file):
    dataset = load_dataset(
        write_file("id,m/z,AB,RT,CD\ngroup,,x,y,y\nurea,61.04,1,2,3\n"), target="group"
    )
    assert dataset.y.to_dict() == {"AB": "x", "RT": "y", "CD": "y"}
    assert dataset.variable_annotations["X"].to_dict() == {"m/z": {"urea": 61.04}}


@pytest.mark.parametrize("position", [1, 2, 20])
def test_names_of_a_transposed_table_may_be_in_any_column(position, clean, write_file):
    table = clean.T
    table.insert(0, "m/z", [None, *(100.5 + j for j in range(6))])
    table.insert(1, "rt", [None, *(1.25 * j for j in range(6))])
    table.insert(position, "name", table.index)
    dataset = load_dataset(write_file(table, index=False), target="group")
    pd.testing.assert_frame_equal(dataset.X, clean.drop(columns="group"))
    assert dataset.y.tolist() == clean["group"].tolist()
    assert dataset.variable_annotations["X"].columns.tolist() == ["m/z", "rt"]


def test_class_label_as_target_does_not_transpose(inputs):
    with pytest.raises(InputError, match="no column 'control'"):
        load_dataset(inputs / "clean.csv", target="control")


@pytest.mark.parametrize(
    ("include", "columns", "included"),
    [
        ("*", ["a", "b"], []),
        ("age,a", ["a", "age"], ["age", "a"]),
        ("b,bmi", ["b", "bmi"], ["b", "bmi"]),
    ],
)
def test_include_selects_the_columns_of_x(write_file, include, columns, included):
    data = write_file("id,y,a,b,age\nA,1,5,1,30\nB,2,3,2,40\n")
    metadata = write_file("id,age,bmi\nB,40,21\nA,30,25\n", "metadata.csv")
    roles = ColumnRoles(include=include)
    dataset = load_dataset([data, metadata], target="y", task="regression", roles=roles)
    assert (list(dataset.X), dataset.included) == (columns, included)


def test_sample_metadata_has_every_column_outside_x(write_file):
    data = write_file("id,y,patient,a,run\nA,u,P1,5,1\nB,v,P2,3,2\nC,,P3,1,3\n")
    metadata = write_file("id,y,age,dose\nB,v,40,<LOD\nA,u,30,2\n", "metadata.csv")
    dataset = load_dataset([data, metadata], target="y", exclude="run")
    assert dataset.sample_metadata.to_dict("index") == {
        "A": {"patient": "P1", "run": 1, "age": 30, "dose": "2"},
        "B": {"patient": "P2", "run": 2, "age": 40, "dose": "<LOD"},
    }


@pytest.mark.parametrize(("target", "task"), [("group", "classification"), ("urea", "regression")])
def test_task_is_inferred_from_target(inputs, clean, target, task):
    dataset = load_dataset(inputs / "clean.csv", target=target)
    assert (dataset.roles.task, dataset.y.tolist()) == (task, clean[target].tolist())
