"""Every allowed core is used by default, and no result depends on how the work is divided."""

import io
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal

import crossblock as cb
from crossblock.core.arrays import split_jobs
from crossblock.core.pls.problem import OUTER_FOLDS_PER_JOB
from crossblock.core.pls.statistic import HeldOutScore
from crossblock.core.sources import COLUMNS, ArraySource
from crossblock.parallel import threads, workers
from crossblock.parallel.workers import Workers
from tests import simulate


def count_threads(executor, job_count=6):
    return len(set(executor(lambda _: threading.get_ident(), range(job_count))) - {MAIN_THREAD})


MAIN_THREAD = threading.get_ident()


@pytest.fixture
def three_cores(monkeypatch):
    for module in (threads, workers):
        monkeypatch.setattr(module, "count_cores", lambda: 3)


@given(st.integers(0, 2000), st.integers(1, 300))
def test_jobs_cover_every_item_within_the_budget(count, budget):
    jobs = [range(count)[job] for job in split_jobs(count, 1, budget)]
    assert [item for job in jobs for item in job] == list(range(count))
    assert all(1 <= len(job) <= budget for job in jobs)


def test_nested_cross_validation_has_a_job_for_each_of_sixteen_workers():
    assert len(split_jobs(50, 1, OUTER_FOLDS_PER_JOB)) == 16


def test_default_runs_a_job_on_each_core(three_cores):
    barrier = threading.Barrier(3, timeout=10)
    assert sorted(Workers("", None, False)(lambda _: barrier.wait(), range(3))) == [0, 1, 2]


def test_default_follows_joblib_and_the_memory_limit(three_cores, monkeypatch):
    with parallel_config(n_jobs=1):
        assert count_threads(Workers("", None, False)) == 0
    monkeypatch.setattr(workers, "get_total_memory", lambda: 10**9)
    assert count_threads(Workers("", None, False)) == 0


def test_nested_call_starts_no_threads(three_cores):
    executor = Workers("", None, False)

    def list_threads(_):
        return {threading.get_ident(), *executor(lambda _: threading.get_ident(), range(4))}

    assert [len(identifiers) for identifiers in executor(list_threads, range(3))] == [1, 1, 1]


def test_core_count_follows_the_blas_limit():
    with threads._get_blas().limit(limits=1):
        assert threads.count_cores() == 1


@pytest.mark.parametrize(("parent", "allowed_count"), [("a process pool", 2), (None, 1)])
def test_blas_stays_within_the_allowed_cores(parent, allowed_count, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "parent_process", lambda: parent)
    monkeypatch.setattr(threads, "_count_allowed_cores", lambda: allowed_count)
    monkeypatch.setattr(threads, "_MACHINE_CORE_COUNT", 2)
    with threads._get_blas().limit(limits=2):
        with threads.manage_resources():
            assert (threads.count_cores(), threads._count_blas_threads()) == (1, 1)
        assert threads._count_blas_threads() == 2


def test_long_pass_has_a_progress_bar(monkeypatch):
    bars, terminal = [], io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(
        workers, "tqdm", lambda results, *details, **_: bars.append(details) or results
    )
    with Workers("Permuting", 1, True).display_passes("Reading"):
        total = ArraySource(np.ones((2, 6))).sum_chunks(COLUMNS, lambda _: np.sum, 4)
    assert (total, bars) == (12, [("Reading", 3)])


@pytest.mark.parametrize("n_components", ["auto", 3])
def test_search_for_keep_is_the_same_in_any_batch(n_components, monkeypatch):
    X, y = simulate.generate_classes(30, 60, k=3, signal=0.3)
    model = cb.SparsePLSDA(n_components, max_components=6, keep_grid=[2, 5, 20])
    batched = cb.permutation_test(model, X, y, n_resamples=12)
    threaded = cb.permutation_test(model, X, y, n_resamples=12, n_jobs=3)
    monkeypatch.setattr(
        HeldOutScore, "split_permutations", lambda _, count: [slice(i, i + 1) for i in range(count)]
    )
    separate = cb.permutation_test(model, X, y, n_resamples=12)
    assert_array_equal(threaded.null_distribution, batched.null_distribution)
    assert_allclose(separate.null_distribution, batched.null_distribution)
