"""--scheduler, against a local cluster."""

import socket
import subprocess
import sys
import time

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import crossblock as cb
from crossblock.cli import cluster
from crossblock.io import stored_table
from crossblock.io.formats import parquet
from tests.cli.test_large_files import save_table

PLSDA = "samples.csv --target treatment --permutations 3 --bootstraps 3"


@pytest.fixture(scope="module")
def local_cluster(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    directory = tmp_path_factory.mktemp("workers")
    with LocalCluster(
        n_workers=2, threads_per_worker=1, local_directory=directory, **options
    ) as local_cluster:
        yield local_cluster


def count_finished_tasks(local_cluster):
    """How many tasks of each kind the workers have finished."""
    kinds = local_cluster.scheduler.task_prefixes
    return {name: kind.state_counts["memory"] for name, kind in kinds.items()}


@pytest.mark.parametrize(
    ("line", "task"),
    [
        (f"plsda x.npy {PLSDA} --components 2 --distance max --drop-samples S03", "run_on_chunk"),
        (f"plsda x.parquet {PLSDA} --components 2 --distance max --exclude v1", "run_on_chunk"),
        ("plsca x.bed samples.csv --y-columns site,dose --permutations 3", "run_on_chunk"),
        (f"plsda study.csv {PLSDA} --max-components 2", "run_batch"),
    ],
)
def test_cluster_results_equal_local_results(
    line, task, local_cluster, study, run_fit, monkeypatch
):
    monkeypatch.setattr(parquet, "MAX_LOADED_CELLS", 0)
    monkeypatch.setattr(stored_table, "TASK_CELL_COUNT", 250)
    save_table(study[0], "x.npy")
    save_table(study[0], "x.parquet")
    save_table(cb.datasets.make_genotypes(36, 12)[0].set_axis(study[0].index), "x.bed")
    before = count_finished_tasks(local_cluster)
    actual, expected = (
        run_fit(f"{line} --scheduler {local_cluster.scheduler_address}"),
        run_fit(line, "local"),
    )
    assert any(
        task in name and n > before.get(name, 0)
        for name, n in count_finished_tasks(local_cluster).items()
    )
    for name in ("variables", "x_scores", "cross_validation", "null_distribution"):
        assert_frame_equal(actual.read_table(name), expected.read_table(name), atol=1e-8)


def test_file_missing_on_workers_is_reported(local_cluster, tmp_path):
    np.save("x.npy", np.eye(3))
    source = stored_table.WorkerSource(cb.open_table("x.npy").source)
    (tmp_path / "x.npy").rename("moved.npy")
    with Client(local_cluster), pytest.raises(cb.InputError, match="shared disk"):
        source.sum_chunks(0, lambda _: np.sum)


def test_connection_timeout_is_reported(study, run_rejected, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    message = run_rejected(f"plsda study.csv {PLSDA} --scheduler {address} --out out")
    assert f"No Dask scheduler answers at '{address}'" in message


def test_scheduler_requires_dask_extra(local_cluster, study, run_fit, run_rejected, monkeypatch):
    line = f"plsda study.csv {PLSDA} --components 1"
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[dask]'" in run_rejected(
        f"{line} --scheduler {local_cluster.scheduler_address}"
    )
    assert run_fit(line).summary["n_components"] == 1


@pytest.mark.parametrize("failure", ["worker", "scheduler"])
def test_cluster_failure_is_handled(failure, study, run_fit, tmp_path):
    line = "plsda study.csv samples.csv --target treatment --max-components 2 --keep 3"
    line += " --permutations 199 --repeats 2 --bootstraps 10"
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    options |= {"scheduler_kwargs": {"dashboard": False}, "processes": False, "protocol": "tcp"}
    # Closing a cluster whose scheduler has stopped waits for this timeout.
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        LocalCluster(
            n_workers=1, threads_per_worker=1, local_directory=tmp_path, **options
        ) as single,
    ):
        arguments = f"{line} --scheduler {single.scheduler_address} -q --no-report --out remote"
        command = [sys.executable, "-m", "crossblock", *arguments.split()]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while not single.scheduler.tasks and process.poll() is None:
                time.sleep(0.002)
            single.sync(single.workers[0].close)
            if failure == "worker":
                single.scale(2)
            else:
                single.sync(single.scheduler.close)
            error_text = process.communicate(timeout=60)[1]
    if failure == "worker":
        assert (process.returncode, error_text) == (0, "")
        expected = run_fit(line).read_table("null_distribution")
        actual = pd.read_csv("remote/tables/null_distribution.csv", index_col=0)
        np.testing.assert_allclose(actual, expected, atol=1e-8)
    else:
        assert (process.returncode, error_text.count("\n")) == (2, 1), error_text
        assert "connection to the Dask scheduler" in error_text
