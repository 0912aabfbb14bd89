"""Running batches of resamples on one worker or several, with a progress bar on long work."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
lazy from tqdm import tqdm

from crossblock.core.problem import FitProblem
from crossblock.core.progress import PASS_DISPLAY
from crossblock.errors import InputError, Parameter
from crossblock.parallel.memory import get_total_memory
from crossblock.parallel.threads import count_cores, map_on_threads

# A batch holds at most 400 MB, and half of the memory is left to the data.
BYTES_PER_WORKER = 800 * 10**6


@dataclass(frozen=True)
class Workers:
    """An `Executor` on `n_jobs` threads, or on the backend that `joblib.parallel_config` names.

    Without either, there is a thread for each core if `is_parallel_by_default`.
    """

    title: str
    n_jobs: int | None
    shows_progress: bool
    is_parallel_by_default: bool = True

    def __post_init__(self) -> None:
        if self.n_jobs is not None and not (
            isinstance(self.n_jobs, int | np.integer) and self.n_jobs
        ):
            raise InputError(
                Parameter("n_jobs"),
                f" must be a number of workers, -1 for all cores, or None, not {self.n_jobs!r}.",
            )

    def adapt_to(self, problem: FitProblem[Any], pipeline: object = None) -> Workers:
        """A GPU runs one batch at a time, and data on disk has its chunks on threads instead.

        The steps of a `pipeline` may not be thread-safe, or may share NumPy's global generator.
        """
        is_in_memory = problem.backend.is_host and all(s.in_memory for s in problem.sources)
        return replace(self, is_parallel_by_default=is_in_memory and pipeline is None)

    def __call__[J, R](self, work: Callable[[J], R], jobs: Sequence[J], /) -> Iterable[R]:
        return self._display_progress(self.title, self._map_jobs(work, jobs), len(jobs))

    @contextmanager
    def display_passes(self, title: str) -> Iterator[None]:
        """Within this context, each long pass over X has a progress bar."""
        token = PASS_DISPLAY.set(partial(self._display_progress, title))
        try:
            yield
        finally:
            PASS_DISPLAY.reset(token)

    def _display_progress[R](self, title: str, results: Iterable[R], count: int) -> Iterable[R]:
        is_interactive = "ipykernel" in sys.modules or (
            sys.stderr is not None and sys.stderr.isatty()
        )
        if not (self.shows_progress and is_interactive and count > 1):
            return results
        style = "{desc} {percentage:3.0f}%|{bar}| {remaining} left"
        return tqdm(results, title, count, leave=False, delay=1, bar_format=style)

    def _map_jobs[J, R](self, work: Callable[[J], R], jobs: Sequence[J]) -> Iterable[R]:
        if len(jobs) < 2:
            return map(work, jobs)
        is_threaded = isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend)
        is_unset = self.n_jobs is None and get_active_backend()[1] is None
        if is_threaded and is_unset and self.is_parallel_by_default:
            worker_count = max(1, min(count_cores(), get_total_memory() // BYTES_PER_WORKER))
        else:
            worker_count = effective_n_jobs(self.n_jobs)
        if is_threaded or worker_count == 1:
            return map_on_threads((partial(work, job) for job in jobs), len(jobs), worker_count)
        shared = SharedWork(work)
        return Parallel(self.n_jobs, return_as="generator")(
            delayed(call)(shared, job) for job in jobs
        )


@dataclass(frozen=True, eq=False)
class SharedWork[J, R]:
    """Work that holds X. joblib sends Dask's workers an argument only once if it appears large."""

    work: Callable[[J], R]

    def __call__(self, job: J) -> R:
        return self.work(job)

    def __sizeof__(self) -> int:
        return 10**4
