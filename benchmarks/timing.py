"""Interleaved timing, and the data that the benchmarks share."""

import compileall
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np

import crossblock

type Job = Callable[[], object]


def is_selected(name: str) -> bool:
    """Whether the words after the suite's name, if any, are all in a job's name."""
    return all(word in name for word in sys.argv[2:])


def measure_process_seconds(job: Job) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def measure_seconds(job: Job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


@cache
def compile_package() -> None:
    """An installed package has bytecode. A checkout has none under PYTHONDONTWRITEBYTECODE."""
    compileall.compile_dir(Path(crossblock.__file__).parent, quiet=1)


def run_command(arguments: list[str], directory: str) -> None:
    """Run crossblock in `directory`, and discard its results."""
    compile_package()
    with tempfile.TemporaryDirectory() as output_directory:
        command = [
            sys.executable,
            "-m",
            "crossblock",
            *arguments,
            "--quiet",
            "--out",
            output_directory,
        ]
        subprocess.run(command, check=True, capture_output=True, cwd=directory)


def compare_timings(
    name: str, crossblock_jobs: dict[str, Job], peers: dict[str, Job], share: float = 1
) -> None:
    """Print our median times and the fastest peer's, interleaved for about two seconds.

    A peer that would take minutes does only a `share` of the job, and its time is scaled up.
    """
    trials = {
        label: min(measure_seconds(job), measure_seconds(job)) for label, job in peers.items()
    }
    peer = min(trials, key=trials.get)
    jobs = [*crossblock_jobs.values(), peers[peer]]
    rounds = int(np.clip(2 / sum(map(measure_seconds, jobs)), 3, 300))
    *crossblock_times, peer_time = map(
        median, zip(*([*map(measure_seconds, jobs)] for _ in range(rounds)), strict=True)
    )
    peer_time /= share
    results = [
        f"{k} {1e3 * t:,.4g} ms = {peer_time / t:.1f}x"
        for k, t in zip(crossblock_jobs, crossblock_times, strict=True)
    ]
    print(
        f"{name:<34} {peer} {1e3 * peer_time:,.{0 if peer_time > 1 else 2}f} ms | "
        f"{' | '.join(results)}",
        flush=True,
    )


def measure_peak_megabytes(job: Job) -> float:
    """The peak of what Python and NumPy allocate during a job."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def generate_classes(
    n: int, p: int, k: int = 3, dtype: type = np.float64
) -> tuple[np.ndarray, np.ndarray]:
    """Noise plus 30 latent factors of falling size, some of which differ between k classes."""
    rng = np.random.default_rng(n + p)
    y = rng.permutation(n) % k
    factors = rng.normal(size=(n, 30)) + rng.normal(size=(k, 30))[y] / 3
    loadings = rng.normal(size=(30, p)) / np.arange(1, 31)[:, None]
    X = rng.standard_normal((n, p), dtype)
    X += factors.astype(dtype) @ loadings.astype(dtype)
    return X, y


def generate_genotypes(n: int, p: int, items: int = 20) -> tuple[np.ndarray, np.ndarray]:
    """Allele counts, and five-point answers."""
    rng = np.random.default_rng(n + p)
    X = rng.binomial(2, rng.uniform(0.1, 0.5, p), (n, p)).astype(np.int8)
    return X, rng.integers(1, 6, (n, items), np.int8)
