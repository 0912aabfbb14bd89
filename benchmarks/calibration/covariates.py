"""False positives and power of the permutation test with covariates."""

from functools import partial

import numpy as np
import pandas as pd

import crossblock as cb
from benchmarks.calibration.permutation import NULL_RUN_COUNT

ROW_COUNT, VARIABLE_COUNT, PERMUTATION_COUNT, POWER_RUN_COUNT = 60, 100, 19, 100


def simulate_study(rng, effect, groups=None):
    """X and Y, which follow age along a curve, and three batches. One batch has twice the noise."""
    batch = np.arange(ROW_COUNT) * 3 // ROW_COUNT
    units = np.arange(ROW_COUNT) if groups is None else groups

    def draw_noise(width):
        shared = rng.normal(size=(ROW_COUNT, width))[units]
        own = rng.normal(size=(ROW_COUNT, width))
        return (0.8 * shared + 0.6 * own) * np.where(batch == 2, 2, 1)[:, None]

    age = rng.uniform(20, 80, ROW_COUNT)[units]
    curve, noise = 2 * ((age - 45) / 35) ** 2, draw_noise(4)
    X = draw_noise(VARIABLE_COUNT) + rng.normal(size=(3, VARIABLE_COUNT))[batch]
    X += np.outer(curve, rng.normal(size=VARIABLE_COUNT))
    X[:, :20] += effect * noise[:, :1]
    Y = noise + (curve + np.array([-1, 0, 1.3])[batch])[:, None]
    return X, Y, pd.DataFrame({"age": age, "batch": batch})


def split_quantiles(values, count):
    return np.digitize(values, np.quantile(values, np.arange(1, count) / count))


def remove_cells(rng, X):
    """A tenth of the cells are missing, most of them in the last batch."""
    shares = np.repeat([0.03, 0.07, 0.2], ROW_COUNT // 3)[:, None]
    return np.where(rng.random(X.shape) < shares, np.nan, X)


def draw_counts(rng, values):
    depths = rng.lognormal(1.5, 0.5, (ROW_COUNT, 1))
    return rng.poisson(depths * np.exp(0.3 * (values - values.mean(axis=1, keepdims=True))))


def select_classes(rng, X, Y, count=2):
    return X, split_quantiles(Y[:, 0], count)


COUNTS = cb.PLSCA(x_coding="counts", y_coding="counts")
DESIGNS = {
    "two classes": (cb.PLSDA(), select_classes),
    "three classes": (cb.PLSDA(), partial(select_classes, count=3)),
    '"auto"': (cb.PLSDA("auto", max_components=5), select_classes),
    "sparse": (cb.SparsePLSDA(keep=10), select_classes),
    "missing cells": (cb.PLSDA(), lambda rng, X, Y: select_classes(rng, remove_cells(rng, X), Y)),
    "regression": (cb.PLSRegression(), lambda rng, X, Y: (X, Y[:, 0])),
    "groups": (cb.PLSRegression(), lambda rng, X, Y: (X, Y[:, 0]), np.arange(ROW_COUNT) // 2),
    "PLSC": (cb.PLSC(), lambda rng, X, Y: (X, Y)),
    "PLSCA": (cb.PLSCA(), lambda rng, X, Y: (np.digitize(X, [0, 2]), np.digitize(Y, [0, 2]))),
    "PLSCA of counts": (COUNTS, lambda rng, X, Y: (draw_counts(rng, X), draw_counts(rng, Y))),
}


def measure_rates(rng, model, convert_tables, groups=None):
    def compute_rejection_rate(effect, run_count, is_adjusted=True):
        pvalues = []
        for _ in range(run_count):
            X, Y, Z = simulate_study(rng, effect, groups)
            test = cb.permutation_test(
                model,
                *convert_tables(rng, X, Y),
                groups=groups,
                covariates=Z if is_adjusted else None,
                n_resamples=PERMUTATION_COUNT,
                random_state=rng,
            )
            pvalues.append(test.pvalue)
        return np.mean(np.array(pvalues) <= 0.05)

    return {
        "false positives": compute_rejection_rate(0, NULL_RUN_COUNT),
        "unadjusted": compute_rejection_rate(0, POWER_RUN_COUNT, is_adjusted=False),
        "power": compute_rejection_rate(0.6, POWER_RUN_COUNT),
    }


def list_experiments():
    for name, design in DESIGNS.items():
        yield "covariates", name, lambda rng, design=design: measure_rates(rng, *design)
