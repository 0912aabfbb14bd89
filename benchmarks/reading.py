"""Time and memory of `read_table` beside a bare `pandas.read_csv`.

Run with ``python -m benchmarks.reading``. It writes about 500 MB to a temporary directory.
"""

import csv
import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Job, compare_timings, is_selected, measure_seconds
from crossblock.io import read_table

# Each shape at full size and at a tenth.
SHAPES = [((200, 50_000), (200, 5_000)), ((1_000_000, 50), (100_000, 50))]
REPEATS = 5


def write_table(path: Path, n_samples: int, n_variables: int) -> Path:
    """IDs, and normal values to four decimals. Rows repeat, which a parser cannot exploit."""
    values = np.random.default_rng(0).normal(20, 5, (min(n_samples, 50), n_variables)).round(4)
    rows = [",".join(map(str, row)) for row in values.tolist()]
    with path.open("w") as stream:
        stream.write(",".join(["id", *(f"v{j}" for j in range(n_variables))]) + "\n")
        stream.writelines(f"S{i},{rows[i % len(rows)]}\n" for i in range(n_samples))
    return path


def measure_relative_peak(path: Path, warm_up: Path) -> float:
    """The rise in a fresh process's peak resident memory, over the size of the table."""
    read_table(warm_up)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    table = read_table(path)
    rise = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return rise * (1 if sys.platform == "darwin" else 1024) / table.memory_usage().sum()


def generate_forms(directory: Path) -> Iterator[tuple[str, Job, Job]]:
    """Files as researchers have them, each with our reader and pandas with explicit options."""
    rng = np.random.default_rng(0)

    def create_table(values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values).add_prefix("v").add_prefix("S", axis=0).rename_axis("id")

    long = create_table(rng.normal(20, 5, (200_000, 20)).round(4))
    incomplete = long.mask(rng.random(long.shape) < 0.3)
    genes = create_table(rng.normal(20, 5, (200, 20_000)).round(4))
    calls = create_table(rng.choice(["AA", "AB", "BB"], (1000, 5000)))
    answers = create_table(rng.choice(["never", "often", "always"], (100_000, 40)))
    commas = {"sep": ";", "decimal": ","}
    forms = {
        "IDs of digits.csv": (long.reset_index(drop=True).rename_axis("id"), {}),
        "all quoted.csv": (long, {"quoting": csv.QUOTE_ALL}),
        "decimal commas.csv": (long, commas),
        "compressed.csv.gz": (long, {"compression": {"method": "gzip", "compresslevel": 1}}),
        "30% missing.csv": (incomplete, {}),
        "30% missing as quoted NA.csv": (
            incomplete,
            {"na_rep": "NA", "quoting": csv.QUOTE_STRINGS},
        ),
        "genotypes as text.csv": (calls, {}),
        "answers as text.csv": (answers, {}),
    }
    for name, (frame, options) in forms.items():
        frame.to_csv(path := directory / name, **options)
        read_options = commas if options is commas else {}
        yield name, partial(read_table, path), partial(pd.read_csv, path, **read_options)
    for name, frame in {"genes in rows.csv": genes, "genotypes in rows.csv": calls}.items():
        frame.T.to_csv(path := directory / name)
        ours = partial(read_table, path, samples_in_columns=True)
        yield name, ours, lambda path=path: pd.read_csv(path, index_col=0).T
    for name, frame in {"numbers.parquet": long, "genotypes.parquet": calls}.items():
        frame.to_parquet(path := directory / name)
        yield name, partial(read_table, path), partial(pd.read_parquet, path)


def time_forms() -> None:
    with tempfile.TemporaryDirectory() as directory:
        for name, ours, baseline in generate_forms(Path(directory)):
            if is_selected(name):
                compare_timings(name, {"crossblock": ours}, {"pandas": baseline})


def time_sizes() -> None:
    print(f"{'table':>16} {'pandas':>8} {'ours':>8} {'ratio':>6} {'memory':>7} {'10x size':>9}")
    # A process inherits its parent's peak, so the workers start before any table is read.
    with (
        tempfile.TemporaryDirectory() as directory,
        multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool,
    ):
        tiny = write_table(Path(directory) / "tiny.csv", 5, 5)
        for shape, tenth in SHAPES:
            path = write_table(Path(directory) / "full.csv", *shape)
            small = write_table(Path(directory) / "tenth.csv", *tenth)
            memory = pool.apply(measure_relative_peak, (path, tiny))
            pd.testing.assert_frame_equal(read_table(small), pd.read_csv(small, index_col=0))
            jobs = [(pd.read_csv, path), (read_table, path), (read_table, small)]
            times = [[measure_seconds(partial(*job)) for job in jobs] for _ in range(REPEATS)]
            baseline, ours, ours_small = np.min(times, axis=0)
            print(
                f"{f'{shape[0]:,} x {shape[1]:,}':>16} {baseline:7.2f}s {ours:7.2f}s "
                f"{ours / baseline:6.2f} {memory:6.1f}x {ours / ours_small:8.1f}x"
            )


def main() -> None:
    if is_selected("sizes"):
        time_sizes()
    time_forms()


if __name__ == "__main__":
    main()
