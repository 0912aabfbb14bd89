"""False positives and power of the permutation tests of canonical PLS and PLSCA regression."""

from functools import partial

import numpy as np

import crossblock as cb
from benchmarks.calibration.permutation import (
    Design,
    measure_level_and_power,
    simulate_counts,
    simulate_two_tables,
)


def simulate_confounded_tables(rng, effect):
    """Age shifts every variable of both tables."""
    X, Y, _ = simulate_two_tables(rng, effect, 50, 30)
    age = rng.normal(size=(50, 1))
    return X + age, Y + age, {"covariates": age}


def simulate_confounded_levels(rng, effect):
    X, Y, _ = simulate_two_tables(rng, effect, 60, 20, is_nominal=True)
    site = np.arange(60) % 2
    X, Y = (np.where(rng.random(T.shape) < 0.3, 2 * site[:, None], T) for T in (X, Y))
    return X, Y, {"covariates": site == 1}


def create_regression(component_count, coding):
    return cb.PLSCARegression(component_count, x_coding=coding, y_coding=coding)


simulate_wide_tables = partial(simulate_two_tables, n=40, p=200)
simulate_levels = partial(simulate_two_tables, n=60, p=50, is_nominal=True)
DESIGNS = {
    "canonical, 40 x 200": Design(cb.PLSCanonical(1), simulate_wide_tables, 0.4),
    "canonical component 2, 40 x 200": Design(
        cb.PLSCanonical(), partial(simulate_wide_tables, first=2), 0.5, 2
    ),
    "sparse canonical, 40 x 50": Design(
        cb.PLSCanonical(1, keep=10, keep_y=3), partial(simulate_two_tables, n=40, p=50), 0.5
    ),
    "sparse canonical component 2, 40 x 50": Design(
        cb.PLSCanonical(keep=10, keep_y=3),
        partial(simulate_two_tables, n=40, p=50, first=2),
        0.5,
        2,
    ),
    "canonical, adjusted": Design(cb.PLSCanonical(1), simulate_confounded_tables, 0.5),
    "regression, 60 x 50": Design(create_regression(1, "nominal"), simulate_levels, 0.5),
    "regression component 2, 60 x 50": Design(
        create_regression(2, "nominal"), partial(simulate_levels, first=1.5), 0.45, 2
    ),
    "regression, adjusted": Design(
        create_regression(1, "nominal"), simulate_confounded_levels, 0.9
    ),
    "regression counts, overdispersed": Design(
        create_regression(1, "counts"), partial(simulate_counts, spread=0.5), 0.8
    ),
    "regression counts, Poisson": Design(
        create_regression(1, "counts"), partial(simulate_counts, spread=0), 0.2
    ),
}


def list_experiments():
    for name, design in DESIGNS.items():
        yield "deflation", name, partial(measure_level_and_power, design=design)
