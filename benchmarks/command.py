"""Wall time of the command, from the shell's prompt to the next.

Run with ``python -m benchmarks.command [GENES CLASSES]``. The two files are those of the srbct
tumours, with a column ``class``. Without them, a table of the same shape is simulated.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import compile_package

# Options, the target in seconds, and how many runs the median is taken over.
JOBS = [(["--no-report"], 4, 5), ([], 15, 3), (["--keep", "auto"], 60, 1)]
HELP_TARGET = 0.3


def write_dataset(directory: Path) -> list[str]:
    """63 samples in 4 classes by 2,308 variables, 50 of them raised in each class."""
    classes = np.repeat(np.arange(4), [8, 23, 12, 20])
    values = np.random.default_rng(0).normal(size=(63, 2308))
    values += classes[:, None] == np.arange(2308) // 50
    ids = pd.Index([f"S{i}" for i in range(63)], name="id")
    files = [str(directory / "genes.csv.gz"), str(directory / "class.csv")]
    pd.DataFrame(values.round(4), ids).add_prefix("g").to_csv(files[0])
    pd.Series(np.array(list("ABCD"))[classes], ids, name="class").to_csv(files[1])
    return files


def measure_seconds(arguments: Sequence[str], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        command = [sys.executable, "-m", "crossblock", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(files: Sequence[str] = ()) -> None:
    compile_package()
    print(f"{'crossblock plsda':<28} {'time':>7} {'target':>7} {'permutations':>13}")
    print(f"{'--help':<28} {measure_seconds(['plsda', '--help'], 9):6.2f}s {HELP_TARGET:6}s")
    with tempfile.TemporaryDirectory() as directory:
        out = Path(directory) / "out"
        base = ["plsda", *(files or write_dataset(Path(directory))), "--target", "class", "--quiet"]
        for options, target, runs in JOBS:
            taken = measure_seconds([*base, *options, "--out", str(out)], runs)
            test = json.loads((out / "summary.json").read_text())["permutation_test"]
            name = " ".join(options) or "(defaults)"
            print(f"{name:<28} {taken:6.2f}s {target:6}s {test['permutations']:13}", flush=True)
        taken = measure_seconds(["predict", str(out), base[1], "--quiet"], 5)
        print(f"{'crossblock predict':<28} {taken:6.2f}s")
        taken = measure_seconds(["demo", "--out", str(Path(directory) / "demo"), "--quiet"], 1)
        print(f"{'crossblock demo':<28} {taken:6.2f}s")


if __name__ == "__main__":
    main(sys.argv[1:])
