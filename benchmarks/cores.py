"""Four long jobs on every core that the process may use, and on one."""

from joblib import cpu_count

from benchmarks.baseline import JOBS, SOURCE_DIRECTORY, measure_version
from benchmarks.timing import is_selected

WORDS = ("PLSC bootstrap", "PLS-DA bootstrap", "nested", "search for keep")


def main():
    for name in JOBS:
        if any(word in name for word in WORDS) and is_selected(name):
            one = measure_version(SOURCE_DIRECTORY, name, OMP_NUM_THREADS="1")
            every = measure_version(SOURCE_DIRECTORY, name)
            print(f"{name:<40} {one:6.2f} s, on {cpu_count()} {every:6.2f} s = {one / every:.1f}x")
