"""Rows that summarize a group are left out; samples with similar names are kept."""

import numpy as np
import pandas as pd
import pytest

from crossblock.io import load_dataset

STATISTICS = {"Mean": "mean", "SD": "std", "SEM": "sem", "Min": "min", "Max": "max", "N": "count"}
STATISTICS |= {"Average": "mean", "Median": "median", "Total": "sum"}
VARIABLES = ["urea", "citrate", "alanine", "lactate"]


def create_table(ids="S{:02}", labels=("control", "treated", "case"), is_sorted=False):
    values = np.random.default_rng(0).normal(10, 1, (24, 4)).round(3)
    codes = np.arange(24) // 8 if is_sorted else np.arange(24) % 3
    table = pd.DataFrame(values + 3 * codes[:, None], columns=VARIABLES).round(3)
    table.insert(0, "group", np.array(labels)[codes])
    return table.set_axis(pd.Index([ids.format(i) for i in range(24)], name="id"))


def summarize_group(rows, template, words, has_label=True):
    label = rows["group"].iloc[0]
    summary = rows[VARIABLES].agg([STATISTICS[word] for word in words]).round(2)
    summary.index = pd.Index([template.format(word, label) for word in words], name="id")
    return summary.assign(group=label) if has_label else summary


def assert_equals_clean_file(path, table):
    dataset = load_dataset(path, target="group", task="classification")
    assert dataset.X.index.tolist() == table.index.tolist()
    np.testing.assert_allclose(dataset.X, table[VARIABLES])
    return dataset


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{} {}", ["Mean", "SD"]),
        ("{} ({})", ["Average"]),
        ("{1}_{0}", ["SD"]),
        ("{} of {} (n = 8)", ["Median", "Total"]),
        ("{}", ["Min", "Mean", "SD", "SEM", "Max", "N"]),
    ],
)
@pytest.mark.parametrize(("has_label", "is_interleaved"), [(False, False), (True, True)])
def test_group_summaries_are_dropped(write_file, template, words, has_label, is_interleaved):
    table = create_table(is_sorted=is_interleaved)
    groups = [rows for _, rows in table.groupby("group", sort=False)]
    summaries = [summarize_group(rows, template, words, has_label) for rows in groups]
    parts = sum(zip(groups, summaries, strict=True), ()) if is_interleaved else [table, *summaries]
    dataset = assert_equals_clean_file(write_file(pd.concat(parts)), table)
    assert len(dataset.log.get_names("summary_rows")) >= len(words)


@pytest.mark.parametrize(
    ("ids", "labels", "is_transposed"),
    [("S{}", (0, 1, 2), False), ("N {}", (0, 1, 2), True), ("SD rat {}", ("a", "b", "c"), False)],
)
def test_summaries_before_and_after_the_samples_are_dropped(write_file, ids, labels, is_transposed):
    table = create_table(ids, labels)
    first, *others = (
        summarize_group(rows, "{} {}x", ["Mean", "SD"]).rename(
            lambda n: n.translate({48: "a", 49: "b", 50: "c"})
        )
        for _, rows in table.groupby("group")
    )
    full = pd.concat([first, table, *others])[table.columns]
    assert_equals_clean_file(write_file(full.T if is_transposed else full), table)


def test_subtotals_named_in_the_class_column_are_dropped(write_file):
    table, parts = create_table(is_sorted=True), []
    for label, rows in [*table.groupby("group", sort=False), ("Grand", table)]:
        summary = summarize_group(rows, "", ["Average"]).assign(group=f"{label} Average")
        parts += [summary] if label == "Grand" else [rows, summary]
    assert_equals_clean_file(write_file(pd.concat(parts)), table)


@pytest.mark.parametrize("ids", ["SD rat {}", "Total RNA {}", "media_{}", "Max {}", "{} min"])
def test_samples_named_like_summaries_are_kept(write_file, ids):
    table = create_table(labels=("baja", "media", "SD"))
    table[VARIABLES] = np.random.default_rng(0).integers(1, 4, (24, 4))
    table.index = pd.Index([*table.index[:12], *map(ids.format, range(12))], name="id")
    assert_equals_clean_file(write_file(table), table)
