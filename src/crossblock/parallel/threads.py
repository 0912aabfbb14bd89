"""Running jobs on threads, which share X. NumPy releases the interpreter lock.

BLAS parallelises only its products, and thin ones poorly. One job for each thread also
parallelises the element-wise operations around them.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import cache, partial
from multiprocessing import parent_process
from threading import Lock

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from crossblock.core.arrays import Array
from crossblock.core.devices import report_memory_errors
from crossblock.core.sources import CHUNK_SIZE, Chunk, Source, Task

MAX_CHUNK_THREAD_COUNT = 8  # each holds a chunk, so this bounds the extra memory
# BLAS has one thread count for the whole process, so only one caller at a time may change it.
_BLAS_LOCK = Lock()
_MACHINE_CORE_COUNT = os.cpu_count() or 1


def count_cores() -> int:
    """The cores that the CPU affinity, the container and the limit on BLAS threads all allow.

    `threadpoolctl`, OMP_NUM_THREADS and joblib's worker processes set that limit. A worker of
    `multiprocessing` has none, and its siblings need the other cores.
    """
    if parent_process() is not None and "OMP_NUM_THREADS" not in os.environ:
        return 1
    return min(_count_allowed_cores(), _count_blas_threads())


@contextmanager
def manage_resources() -> Iterator[None]:
    """The context of a fit or a validation: BLAS stays within `count_cores`, and a GPU's lack of
    memory is an `InputError`. BLAS threads spin, so an excess can take thirty times as long.
    """
    is_shared = parent_process() is not None or _count_allowed_cores() != _MACHINE_CORE_COUNT
    is_excessive = is_shared and count_cores() < _count_blas_threads()
    limit = _get_blas().limit(limits=count_cores()) if is_excessive else nullcontext()
    with limit, report_memory_errors():
        yield


def _count_blas_threads() -> int:
    return min((info["num_threads"] for info in _get_blas().info()), default=_MACHINE_CORE_COUNT)


@cache
def _count_allowed_cores() -> int:
    return cpu_count()


def map_on_threads[R](
    jobs: Iterator[Callable[[], R]], job_count: int, thread_count: int | None = None
) -> Iterator[R]:
    """The results in order, with a bounded number of jobs in progress.

    By default there is a thread for each core. A call from within a job, or from another thread
    while one is in progress, runs sequentially.
    """
    core_count = 1 if job_count == 1 else count_cores()
    # Chunks take equally long, and may have large results. Other jobs need a longer queue.
    queued_count = thread_count or 1
    thread_count = min(thread_count or min(core_count, MAX_CHUNK_THREAD_COUNT), job_count)
    if thread_count == 1 or not _BLAS_LOCK.acquire(blocking=False):
        yield from (job() for job in jobs)
        return
    pending = deque[Future[R]]()
    try:
        with (
            _get_blas().limit(limits=max(1, core_count // thread_count)),
            ThreadPoolExecutor(thread_count) as pool,
        ):
            for job in jobs:
                # The context carries NumPy's error state to the thread.
                pending.append(pool.submit(copy_context().run, job))
                if len(pending) >= thread_count + queued_count:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
    finally:
        _BLAS_LOCK.release()


def run_on_threads[J, R](work: Callable[[J], R], jobs: Sequence[J], /) -> Iterator[R]:
    """An `Executor` for the chunks of a large table."""
    return map_on_threads((partial(work, job) for job in jobs), len(jobs))


def enable_threads(source: Source) -> Source:
    """The source, with its chunks on several threads if it has enough of them."""
    is_large = source.shape[0] * source.shape[1] > 2 * CHUNK_SIZE
    return ThreadedSource(source) if is_large and source.backend.is_host else source


class ThreadedSource(Source):
    def __init__(self, source: Source) -> None:
        self.source, self.shape, self.axes = source, source.shape, source.axes
        self.missing_code = source.missing_code
        self.read_cost, self.density, self.in_memory = (
            source.read_cost,
            source.density,
            source.in_memory,
        )

    @property
    def axis(self) -> int:
        return self.source.axis

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        return self.source.read(rows, columns)

    def read_stored(self, rows: slice, columns: Array | slice) -> Chunk:
        return self.source.read_stored(rows, columns)

    def split_axis(self, axis: int, chunk_size: int | None) -> list[slice]:
        return self.source.split_axis(axis, chunk_size)

    def cache_in_memory(self) -> Source:
        cached = self.source.cache_in_memory()
        return self if cached is self.source else ThreadedSource(cached)

    def wrap_copy(self, values: Chunk) -> Source:
        return ThreadedSource(super().wrap_copy(values))

    def map_chunks[R](
        self, axis: int, task: Task[R], chunk_size: int | None = None
    ) -> Iterator[tuple[slice, R]]:
        loaders = self.source.iterate_loaders(axis, chunk_size)
        jobs = (partial(_apply_to_chunk, task(part), part, load) for part, load in loaders)
        return map_on_threads(jobs, len(self.split_axis(axis, chunk_size)))


@cache
def _get_blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _apply_to_chunk[R](
    work: Callable[[Chunk], R], part: slice, load: Callable[[], Chunk]
) -> tuple[slice, R]:
    return part, work(load())
