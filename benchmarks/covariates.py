"""The cost of adjusting for age, sex and three batches: ``python -m benchmarks.covariates``."""

import time
import timeit
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import crossblock as cb

SHAPES = [(100, 5000), (500, 500), (10_000, 300), (20_000, 50)]


def measure_time(function):
    return min(timeit.repeat(function, number=1, repeat=2, timer=time.process_time))


def main():
    rng = np.random.default_rng(0)
    for n, p in SHAPES:
        X, is_small = rng.normal(size=(n, p)), n < 5000
        columns = {"age": rng.uniform(20, 80, n), "sex": rng.integers(0, 2, n)}
        covariates = pd.DataFrame(columns | {"batch": rng.integers(0, 3, n)})
        procedures = [
            cb.cross_validate,
            partial(cb.permutation_test, n_resamples=999 if is_small else 199),
            partial(cb.bootstrap, n_resamples=200 if is_small else 40),
        ]
        for model, y in [
            (cb.PLSDA(3), rng.integers(0, 2, n)),
            (cb.PLSC(), rng.normal(size=(n, 5))),
        ]:
            calls = [partial(procedure, model, X, y, n_jobs=1) for procedure in procedures]
            ratios = [
                measure_time(partial(c, covariates=covariates)) / measure_time(c) for c in calls
            ]
            print(f"{n} x {p}, {model.description.name}:", *(f"{ratio:.1f}" for ratio in ratios))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
