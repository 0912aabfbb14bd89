"""``--scheduler``: a connection to the user's Dask cluster, and a joblib backend that uses it."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec

from joblib.parallel import BatchedCalls, ParallelBackendBase, parallel_config
lazy from distributed import Future, get_client
lazy from distributed.protocol import pickle

from crossblock.cli.terminal import Terminal
from crossblock.errors import InputError, format_labels

CONNECT_TIMEOUT_SECONDS = 3
# An argument of this size is sent to the cluster once, instead of with every task.
MIN_SHARED_BYTES = 1000


@contextmanager
def connect_scheduler(address: str, terminal: Terminal) -> Iterator[None]:
    """Within this context, Dask submits its tasks to the scheduler at `address`."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            "--scheduler needs the dask extra. In crossblock's clone, run `pip install '.[dask]'`."
        ) from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}' ({error}). Check that it is running, and "
            "give the address that it prints, such as tcp://HOST:8786."
        ) from None
    with _disable_logging(), client:
        try:
            # A worker that is being replaced cannot answer.
            installed = client.run(lambda: find_spec("crossblock") is not None, on_error="ignore")
            if missing := [
                worker for worker, is_installed in installed.items() if not is_installed
            ]:
                raise InputError(
                    f"The Dask worker {format_labels(missing)} lacks crossblock. Install the same "
                    "version on the scheduler and on every worker."
                )
            if not installed:
                terminal.print_message(
                    f"The scheduler at {address} has no workers yet. Waiting for one."
                )
            yield
        except Exception as error:
            # Dask raises many types, including Exception, when its connection is closed.
            if client.status != "running" or client.scheduler_comm.comm.closed():
                raise InputError(
                    f"The connection to the Dask scheduler at {address} was lost. Check that it is "
                    "running, and repeat the command."
                ) from None
            if isinstance(error, KilledWorker | CancelledError):
                raise InputError(
                    f"The Dask cluster at {address} cancelled a task ({error}). Check its logs; "
                    "workers that terminate may need more memory."
                ) from None
            raise


@contextmanager
def _disable_logging() -> Iterator[None]:
    """Dask, Tornado and asyncio each log a traceback of the failure that is reported above."""
    previous_level = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(previous_level)


def distribute_resamples() -> AbstractContextManager[object]:
    """While this is entered, the validation functions send their batches to the cluster."""
    return parallel_config(backend=ClusterBackend())


class ClusterBackend(ParallelBackendBase):
    """A joblib backend whose tasks are rescheduled even if every worker fails.

    joblib's Dask backend scatters large arguments, and Dask cannot restore scattered data. Here
    each is the result of a task, which the scheduler runs again on a new worker.
    """

    supports_retrieve_callback = True

    def __init__(self) -> None:
        super().__init__()
        self._client = get_client()
        self._shared: dict[int, tuple[object, Future[object]]] = {}

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        # With a count of 1, joblib would run the tasks in this process.
        return max(2, sum(self._client.nthreads().values()))

    def submit(
        self, func: BatchedCalls, callback: Callable[[Future[object]], None]
    ) -> Future[object]:
        calls = [
            [function, [self._share_argument(argument) for argument in arguments], keywords]
            for function, arguments, keywords in func.items
        ]
        future = self._client.submit(_run_batch, calls, pure=False)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[object]) -> object:
        return out.result()

    def _share_argument(self, argument: object) -> object:
        if sys.getsizeof(argument) < MIN_SHARED_BYTES:
            return argument
        if id(argument) not in self._shared:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                future = self._client.submit(pickle.loads, pickle.dumps(argument), pure=False)
            # The reference to the argument prevents the reuse of its id.
            self._shared[id(argument)] = argument, future
        return self._shared[id(argument)][1]


def _run_batch(
    calls: list[tuple[Callable[..., object], list[object], dict[str, object]]],
) -> list[object]:
    return [function(*arguments, **keywords) for function, arguments, keywords in calls]
