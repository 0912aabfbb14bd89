"""The steps of a Pipeline are the user's code, which threads must not change."""

import threading

from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import crossblock as cb
from crossblock.parallel import workers

X, y = cb.datasets.load_wine()


def record_calls(n_jobs):
    """The thread and the input type of each call of a step."""
    calls = []

    def record_call(table):
        calls.append((threading.get_ident(), type(table)))
        return table

    model = make_pipeline(StandardScaler(), FunctionTransformer(record_call), cb.PLSDA(2))
    with config_context(transform_output="pandas"):
        cb.cross_validate(model, X, y, repeats=1, n_jobs=n_jobs)
    return calls


def test_steps_run_on_the_calling_thread_by_default(monkeypatch):
    monkeypatch.setattr(workers, "count_cores", lambda: 3)
    assert {thread for thread, _ in record_calls(None)} == {threading.get_ident()}


def test_worker_threads_have_the_configuration_of_the_caller():
    threads, types = zip(*record_calls(3), strict=True)
    assert len(set(threads)) > 1
    assert set(types) == {type(X)}
