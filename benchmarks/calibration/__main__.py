"""Run the calibration experiments.

``python -m benchmarks.calibration [WORDS ...] [--data DIRECTORY]``, or
``make calibration ARGS=...``.

Words select the rows whose table or name contains one of them. The exit status is 1 if a test has
too many false positives, or if an interval covers too rarely.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits

import crossblock as cb
from benchmarks.calibration import (
    cells,
    covariates,
    create_generator,
    deflation,
    intervals,
    latent,
    permutation,
    prediction,
    scores,
    variables,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--data", type=Path, help="a directory of the files in PUBLIC_SETS")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", cb.CrossblockWarning)
    failed_names = []
    experiments = [
        *permutation.list_experiments(),
        *covariates.list_experiments(),
        *deflation.list_experiments(),
        *cells.list_experiments(),
        *variables.list_experiments(),
        *intervals.list_experiments(),
        *latent.list_experiments(),
        *scores.list_experiments(),
        *prediction.list_experiments(arguments.data),
    ]
    for table, name, measure in experiments:
        title, start = f"{table}: {name}", time.process_time()
        if not any(word in title for word in arguments.words or [""]):
            continue
        with threadpool_limits(1):
            row = measure(create_generator(title))
        entries = [f"{k} {v:.3f}" if isinstance(v, float) else f"{k} {v}" for k, v in row.items()]
        print(f"{title:48} {', '.join(entries)} ({time.process_time() - start:.0f} s)", flush=True)
        if row.get("false positives", 0) > permutation.compute_false_positive_limit(
            permutation.NULL_RUN_COUNT
        ):
            failed_names.append(name)
        if row.get("lowest coverage", 1) < scores.MIN_COVERAGE:
            failed_names.append(name)
        if any(row.get(rate, 0) > limit for rate, limit in variables.ERROR_LIMITS.items()):
            failed_names.append(title)
    if failed_names:
        sys.exit(f"Miscalibrated: {'; '.join(failed_names)}.")


if __name__ == "__main__":
    main()
