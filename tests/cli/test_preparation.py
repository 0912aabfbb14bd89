"""The flags for QC samples, learned steps, codings and the user's own permutations."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crossblock as cb


@pytest.fixture(autouse=True)
def _write_study(_change_to_temporary_directory):
    rng, is_qc = np.random.default_rng(0), np.arange(35) % 7 == 0
    spread = np.where(is_qc[:, None], [0.05] * 5 + [1], 0.4)
    table = pd.DataFrame(100 * rng.lognormal(0, spread), columns=list("abcdef")).round(2)
    table.loc[1:3, "b"] = np.nan
    table["group"] = np.where(is_qc, "QC", np.resize(["case", "control"], 35))
    table["type"] = np.where(is_qc, "pool", "study")
    table.index = [f"{'Pool' if flag else 'S'}{i}" for i, flag in enumerate(is_qc)]
    table.to_csv("study.csv", index_label="id")


@pytest.mark.parametrize(
    "line",
    [
        "plsda study.csv --target group --qc qc",
        "plsda study.csv --target group --qc 'Pool*'",
        "regress study.csv --target a --qc type=pool",
    ],
)
def test_qc_samples_filter_variables_and_are_not_fitted(line, run_fit):
    result = run_fit(f"{line} --max-rsd 30 --preprocess present:0.8,pqn,log --components 1")
    assert result.summary["n_samples"] == 30
    assert result.read_table("qc").query("not kept").index.tolist() == ["f"]
    assert "f" not in cb.load("out/model.npz").variables_


def test_unknown_qc_is_rejected(run_rejected):
    assert "--qc blank matches no sample" in run_rejected(
        "plsda study.csv --target group --qc blank"
    )


def test_knn_model_is_saved_only_on_request(run_fit):
    line = "plsda study.csv --target group --impute knn --components 1"
    assert "--include-training-rows" in " ".join(run_fit(line).summary["notes"])
    assert not Path("out/model.npz").exists()
    run_fit(f"{line} --include-training-rows")
    assert cb.load("out/model.npz").impute_ == "knn"


def test_permutation_files_count_from_0_or_1(run_fit, run_rejected):
    orders = np.array([np.roll(np.arange(35), shift) for shift in range(1, 25)])
    np.save("orders.npy", orders)
    np.savetxt("orders.csv", orders + 1, "%d", ",")
    line = "plsc study.csv --x-columns a:c --y-columns d:f --permute"
    first, second = (
        run_fit(f"{line} orders.{suffix}").read_table("null_distribution")
        for suffix in ("npy", "csv")
    )
    assert len(first) == 24
    assert first.equals(second)
    assert "without a header" in run_rejected(f"{line} study.csv")
    assert "nor a file" in run_rejected(f"{line} whithin")


def test_codings_with_arguments_are_saved_and_projected(run_fit, run_command):
    columns = "--x-columns a:c --y-columns d,group --min-level-count 6"
    result = run_fit(f"plsca study.csv {columns} --x-coding a:b=quantiles:3,c=ordinal:0:999")
    assert result.summary["input"]["x_coding"]["b"] == "quantiles:3"
    assert {"a.Q3", "c.high", "group.QC+case"} <= set(result.read_table("variables").index)
    run_command("project out/model.npz --x study.csv --y study.csv --out projected")
    projected = pd.read_csv("projected/tables/y_scores.csv", index_col=0)
    np.testing.assert_allclose(projected, result.read_table("y_scores"), atol=1e-9)
