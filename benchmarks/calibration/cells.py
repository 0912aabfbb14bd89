"""False positives and power of the tests of behavioural and mean-centred PLSC."""

from functools import partial

import numpy as np

import crossblock as cb
from benchmarks.calibration.permutation import NULL_RUN_COUNT, SIGNIFICANCE_LEVEL

POWER_RUN_COUNT = 100
CONTRASTS = {"condition": [1, -1, 0] * 2, "interaction": [1, -1, 0, -1, 1, 0]}


def simulate_design(rng, condition_count, *, missing_share=0.0, has_covariate=False):
    """Groups of 10 and 14 subjects, who account for half the variance of X (60 columns) and Y."""
    subjects = np.arange(24).repeat(condition_count)
    cells = np.column_stack([subjects >= 10, np.tile(np.arange(condition_count), 24)])
    is_kept = rng.random(len(subjects)) >= missing_share * (subjects % 2)
    subjects, cells = subjects[is_kept], cells[is_kept]
    X, Y = (rng.normal(size=(len(cells), k)) + rng.normal(size=(24, k))[subjects] for k in (60, 3))
    design = {"cells": cells, "groups": subjects if condition_count > 1 else None}
    if has_covariate:  # it differs between the groups, and affects both tables
        design["covariates"] = age = rng.normal(size=24)[subjects] + cells[:, 0]
        X, Y = (table + np.outer(age, rng.normal(size=table.shape[1])) for table in (X, Y))
    return X, Y, design


def simulate_behavioural(rng, effect, *, first=0.0, **options):
    """The cells differ in mean and spread, and the groups have opposite correlations."""
    X, Y, design = simulate_design(rng, **options)
    groups, conditions = design["cells"].T
    X[:, :10] += effect * (Y[:, 0] * (2 * groups - 1))[:, None]
    X[:, 10:30] += first * Y[:, 1:2]
    X, Y = (
        (table + (2 * groups + conditions)[:, None]) * (1 + groups)[:, None] for table in (X, Y)
    )
    return X, Y, design


def simulate_means(rng, effect, *, group_effect=0.0, condition_effect=0.0, **options):
    """The `effect` shifts one cell. The other two are main effects, in other variables."""
    X, _, design = simulate_design(rng, **options)
    groups, conditions = design["cells"].T
    X[(groups == 1) & (conditions == 0), :10] += 3 * effect
    X[groups == 1, 10:30] += group_effect
    X[conditions == 0, 30:50] += condition_effect
    return X, None, design


def measure_rates(rng, model, simulate, component=None):
    def run_test(effect):
        X, Y, design = simulate(rng, effect)
        seed = int(rng.integers(2**31))
        test = cb.permutation_test(model, X, Y, n_resamples=99, random_state=seed, **design)
        return test.pvalue if component is None else test.components["pvalue"][component]

    return {
        name: np.mean([run_test(effect) <= SIGNIFICANCE_LEVEL for _ in range(count)])
        for name, effect, count in (
            ("false positives", 0, NULL_RUN_COUNT),
            ("power", 0.5, POWER_RUN_COUNT),
        )
    }


def measure_familywise_error(rng, model, simulate):
    def has_finding():
        X, Y, design = simulate(rng, 0)
        test = cb.permutation_test(model, X, Y, n_resamples=99, **design)
        return test.variables["fwer_pvalue"].min() <= SIGNIFICANCE_LEVEL

    return {"false positives": np.mean([has_finding() for _ in range(NULL_RUN_COUNT)])}


def list_experiments():
    behavioural, means = (
        partial(simulate, condition_count=3) for simulate in (simulate_behavioural, simulate_means)
    )
    plsc, centred = cb.PLSC(), cb.MeanCenteredPLSC()
    within_groups = cb.MeanCenteredPLSC(centering="group")
    contrasts = cb.MeanCenteredPLSC(contrasts=CONTRASTS)
    rows = {
        "behavioural, groups": (plsc, partial(behavioural, condition_count=1)),
        "behavioural, crossed": (plsc, behavioural),
        "behavioural, incomplete": (plsc, partial(behavioural, missing_share=0.3)),
        "behavioural, covariate": (plsc, partial(behavioural, has_covariate=True)),
        "behavioural, component 2": (plsc, partial(behavioural, first=1.0), 2),
        "mean-centred, groups": (centred, partial(means, condition_count=1)),
        "mean-centred, crossed": (centred, means),
        "mean-centred, incomplete": (centred, partial(means, missing_share=0.3)),
        "mean-centred, covariate": (centred, partial(means, has_covariate=True)),
        "mean-centred, within groups": (within_groups, partial(means, group_effect=2)),
        "mean-centred, component 2": (centred, partial(means, condition_effect=2), 2),
        "mean-centred, component 2 after groups": (centred, partial(means, group_effect=3), 2),
        "contrast": (contrasts, means, 2),
        "contrast, beside a real one": (contrasts, partial(means, condition_effect=1), 2),
    }
    for name, (model, simulate, *component) in rows.items():
        options = {"model": model, "simulate": simulate, "component": next(iter(component), None)}
        yield "cells", name, partial(measure_rates, **options)
    for name in ("behavioural, crossed", "mean-centred, within groups"):
        model, simulate = rows[name]
        measure = partial(measure_familywise_error, model=model, simulate=simulate)
        yield "cells", f"variables of {name}", measure
