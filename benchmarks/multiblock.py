"""Multiblock PLS-DA: ``python -m benchmarks.multiblock [DIRECTORY]``. Times are process times.

DIRECTORY may hold mixOmics' breast.TCGA as the files in `FILES`; otherwise data of its shape are
simulated.
"""

import contextlib
import io
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import crossblock as cb
from benchmarks.timing import generate_classes, measure_peak_megabytes, measure_process_seconds
from crossblock.cli import run_command_line

WIDTHS = {"mrna": 200, "mirna": 184, "protein": 142}
FILES = {name: f"{name}_train.csv.gz" for name in WIDTHS} | {"subtype": "subtype_train.csv"}
KEEP = {"mrna": [8, 25], "mirna": [14, 5], "protein": [10, 5]}
# mixOmics 6.3.2's perf() of this model, 10 x 5-fold, on a two-core machine.
MIXOMICS_SECONDS = 9.25


def generate_blocks(n, widths):
    X, y = generate_classes(n, sum(widths.values()))
    parts = np.split(X, np.cumsum(list(widths.values()))[:-1], axis=1)
    return dict(zip(widths, map(np.ascontiguousarray, parts), strict=True)), y


def write_simulated_files(directory):
    blocks, y = generate_blocks(150, WIDTHS)
    ids = pd.Index([f"s{i}" for i in range(len(y))], name="id")
    tables = {name: pd.DataFrame(X, ids).add_prefix(name) for name, X in blocks.items()}
    for name, table in (tables | {"subtype": pd.Series(y, ids, name="subtype")}).items():
        table.to_csv(directory / FILES[name])


def benchmark_files(directory, output_directory):
    *paths, metadata = (str(directory / name) for name in FILES.values())
    blocks = dict(zip(WIDTHS, map(cb.read_table, paths), strict=True))
    y, model = cb.read_table(metadata)["subtype"], cb.MultiblockPLSDA(keep=KEEP)
    seconds = min(
        measure_process_seconds(lambda: cb.cross_validate(model, blocks, y).scores)
        for _ in range(10)
    )
    print(f"10 x 5-fold: {1e3 * seconds:.0f} ms = {MIXOMICS_SECONDS / seconds:.0f}x mixOmics")
    line = ["multiblock", *paths, "--metadata", metadata, "--target", "subtype", "--quiet"]
    with contextlib.redirect_stdout(io.StringIO()):
        start = time.process_time()
        status = run_command_line([*line, "--out", str(output_directory)])
    print(f"default command: {time.process_time() - start:.1f} s, exit status {status}")


def benchmark_memory():
    blocks, y = generate_blocks(100, dict.fromkeys(WIDTHS, 50_000))
    fixed, tuned = cb.MultiblockPLSDA(keep=KEEP), cb.MultiblockPLSDA(keep="auto")
    jobs = {
        "fit with keep='auto'": lambda: tuned.fit(blocks, y),
        "10 x 5-fold": lambda: cb.cross_validate(fixed, blocks, y),
        "19 permutations": lambda: cb.permutation_test(fixed, blocks, y, n_resamples=19),
        "50 bootstrap draws": lambda: cb.bootstrap(fixed, blocks, y, n_resamples=50),
    }
    for name, job in jobs.items():
        start, peak = time.process_time(), measure_peak_megabytes(job)
        seconds = time.process_time() - start
        print(f"100 x (3 x 50,000), {name}: {seconds:.1f} s, peak {peak:.0f} MB", flush=True)


def main(directory=None):
    warnings.simplefilter("ignore", cb.CrossblockWarning)
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        if directory is None:
            write_simulated_files(Path(name))
        benchmark_files(Path(directory or name), Path(name) / "results")
        benchmark_memory()


if __name__ == "__main__":
    main(*sys.argv[1:2])
