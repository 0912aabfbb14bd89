"""Which column holds the sample IDs, and which final rows are not samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossblock.errors import InputError
from crossblock.io import load_dataset

ROW_COUNT = 20
CODES = [f"R_{i:02}x" for i in range(ROW_COUNT)]
ROW_NUMBERS = [str(i + 1) for i in range(ROW_COUNT)]
SCATTERED = np.random.default_rng(0).choice(np.arange(1000, 9000), ROW_COUNT, replace=False)
TIMES = pd.date_range("2026-03-02 09:10", periods=ROW_COUNT, freq="37min")


def create_table(**leading):
    values = np.random.default_rng(1).normal(10, 1, (ROW_COUNT, 3)).round(3)
    return pd.concat([pd.DataFrame(leading), pd.DataFrame(values, columns=["a", "b", "y"])], axis=1)


@pytest.fixture
def load_table(write_file):
    def load_table(table, **keywords):
        return load_dataset(write_file(table, index=False), target="y", **keywords)

    return load_table


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("peak_area", SCATTERED),
        ("ACTB", SCATTERED),
        ("Patient age", np.arange(31, 51)),
        ("dose", np.arange(ROW_COUNT)),
        ("offset", np.arange(-10, 10)),
    ],
)
def test_measured_integers_stay_a_variable(load_table, name, values):
    X = load_table(create_table(**{name: values})).X
    assert X.index.tolist() == ROW_NUMBERS
    np.testing.assert_array_equal(X[name], values)


@pytest.mark.parametrize(
    ("name", "values"),
    [("eid", SCATTERED), ("Mouse no.", SCATTERED), ("Tree", np.arange(120, 100, -1))],
)
def test_integers_are_ids_by_name_or_density(load_table, name, values):
    assert load_table(create_table(**{name: values})).X.index.tolist() == list(map(str, values))


def test_ascending_scattered_integers_are_ambiguous(load_table):
    table = create_table(Probe=np.sort(SCATTERED))
    with pytest.raises(InputError, match=r"data.csv, column 'Probe'.*id_column='Probe'.*'none'"):
        load_table(table)
    assert "Probe" not in load_table(table, id_column="Probe").X
    assert "Probe" in load_table(table, id_column="none").X


@pytest.mark.parametrize("names", [("age", "score"), ("age", "age"), ("wt", "ht")])
def test_files_are_not_joined_on_measurements(write_file, names):
    rng, paths = np.random.default_rng(0), []
    for i, name in enumerate(names):
        table = create_table(**{name: rng.choice(np.arange(20, 70), ROW_COUNT, replace=False)})
        paths.append(write_file(table, f"{i}.csv", index=False))
    with pytest.raises(InputError, match="no column of distinct IDs"):
        load_dataset(paths[0], y=paths[1])


@pytest.mark.parametrize(("name", "row_count"), [("Probe", 12), ("id", ROW_COUNT)])
def test_scattered_integers_are_ids_if_another_file_has_them(write_file, name, row_count):
    table = create_table(Probe=SCATTERED)
    x = write_file(table[["Probe", "a", "b"]].head(row_count), "x.csv", index=False)
    y = write_file(table[["Probe", "y"]][::-1], "y.csv", index=False, header=[name, "y"])
    dataset = load_dataset([x, y], target="y")
    np.testing.assert_array_equal(dataset.y, table["y"].head(row_count))
    assert list(dataset.X) == ["a", "b"]


@pytest.mark.parametrize("name", ["ResponseId", "Sample", "tube"])
@pytest.mark.parametrize(
    "first",
    [
        {"site": ["north", "south"] * 10},
        {"patient_id": np.repeat(list("PQRST"), 4)},
        {"depth": np.linspace(0.5, 3, ROW_COUNT)},
        {"reads": SCATTERED},
        {"StartDate": TIMES},
        {"Timestamp": TIMES.strftime("%m/%d/%Y %I:%M:%S %p")},
        {"": range(ROW_COUNT), "Datum": TIMES.strftime("%d.%m.%Y %H:%M")},
    ],
    ids=lambda first: list(first)[-1],
)
def test_id_column_need_not_be_first(load_table, first, name):
    table = create_table(**first, progress=100, **{name: CODES})
    assert load_table(table).X.index.tolist() == CODES


def test_timestamps_are_ids_only_if_distinct_and_alone(load_table):
    assert load_table(create_table(time=TIMES)).X.index[0] == "2026-03-02 09:10:00"
    assert load_table(create_table(time=[TIMES[0], *TIMES[:-1]])).X.index.tolist() == ROW_NUMBERS


def test_timestamps_are_not_variables(write_file):
    table = create_table(StartDate=TIMES, EndDate=TIMES.shift(1), ResponseId=CODES)
    table["visit date"] = 45352 + np.arange(ROW_COUNT) // 4
    assert list(load_dataset(write_file(table, index=False), y_columns="y").X) == ["a", "b"]


def test_remarks_are_not_ids(load_table):
    table = create_table(site=["north", "south"] * 10, remark=[f"it was run {c}" for c in CODES])
    assert load_table(table).X.index.tolist() == ROW_NUMBERS


def test_repeated_ids_are_accepted_as_groups(load_table):
    table = create_table(record_id=np.repeat(np.arange(101, 111), 2))
    assert load_table(table, groups="record_id").groups.tolist()[:3] == ["101", "101", "102"]
    with pytest.raises(InputError, match="is repeated"):
        load_table(table)


STATISTICS = {"Mean (n = 20)": "mean", "SD": "std", "S.E.M.": "sem", "Median": "median"}
STATISTICS |= {"Group average": "mean", "Std. Deviation": "std"}
STATISTICS |= {"min": "min", "Maximum": "max", "N": "count", "Total:": "sum", "Variance": "var"}


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(list(STATISTICS)), min_size=1, max_size=9, unique=True), st.booleans()
)
def test_summary_rows_are_dropped(tmp_path_factory, names, is_label_second):
    table = create_table(id=CODES).set_index("id")
    summary = pd.DataFrame([table.agg(STATISTICS[name]) for name in names], names).round(2)
    full = pd.concat([table, summary]).reset_index(names="id")
    if is_label_second:
        full.insert(0, "site", pd.Series(["north", "south"] * 10))
    full.to_csv(path := tmp_path_factory.mktemp("summary") / "data.csv", index=False)
    dataset = load_dataset(path, target="y")
    pd.testing.assert_frame_equal(dataset.X, table[["a", "b"]])
    assert dataset.log.get_names("summary_rows") == names


def test_summary_columns_of_a_transposed_file_are_dropped(write_file):
    table = create_table(id=CODES).set_index("id")
    path = write_file(pd.concat([table, table.agg(["mean", "std"])]).T)
    assert load_dataset(path, target="y").X.index.tolist() == CODES


def test_samples_named_like_statistics_are_kept(load_table):
    table = create_table(id=[*CODES[:-2], "SD", "SE"])
    table.loc[ROW_COUNT] = ["Total", *table[["a", "b", "y"]].sum()]
    assert load_table(table).X.index.tolist()[-2:] == ["SD", "SE"]
