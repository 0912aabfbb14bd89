"""The time to make a full report, figure files included, and the size of its page.

Run with ``python -m benchmarks report``. The validation is done beforehand and is not timed.
"""

import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import crossblock as cb
from benchmarks.timing import generate_classes, generate_genotypes, is_selected, measure_seconds


def generate_blocks(n: int, p: int, q: int) -> tuple[np.ndarray, np.ndarray]:
    """Two tables of numbers that share their latent factors."""
    both, _ = generate_classes(n, p + q)
    return both[:, :p], both[:, p:]


JOBS = [
    (cb.PLSDA(4, outlier_limits=True), generate_classes, (63, 2_308, 4)),
    (cb.PLSDA(4, outlier_limits=True), generate_classes, (100, 50_000, 4)),
    (cb.PLSDA(4, outlier_limits=True), generate_classes, (100_000, 50, 4)),
    (cb.PLSDA(4, outlier_limits=True), generate_classes, (30, 500_000, 3)),
    (cb.PLSC(), generate_blocks, (100, 50_000, 20)),
    (cb.PLSCA(), generate_genotypes, (100, 50_000, 5)),
    (cb.PLSCA(), generate_genotypes, (100_000, 20, 5)),
]


def main() -> None:
    for model, generate_data, shape in JOBS:
        name = f"{type(model).__name__} {shape[0]:,} x {shape[1]:,}"
        if not is_selected(name):
            continue
        values, y = generate_data(*shape)
        X = pd.DataFrame(values).add_prefix("variable_").add_prefix("sample_", axis=0)
        results = {
            "cv": cb.cross_validate(model, X, y, progress=False),
            "test": cb.permutation_test(model, X, y, n_resamples=19, progress=False),
            "boot": cb.bootstrap(model, X, y, n_resamples=10, progress=False),
        }
        with tempfile.TemporaryDirectory() as directory:
            page = Path(directory) / "report.html"
            job = partial(cb.report, model.fit(X, y), page, X=X, figures=directory, **results)
            elapsed = median(measure_seconds(job) for _ in range(3))
            print(f"{name:<24} {elapsed:5.1f} s {page.stat().st_size / 1e6:5.2f} MB", flush=True)


if __name__ == "__main__":
    main()
