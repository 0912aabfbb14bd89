"""False discoveries and power of the variable tests, and of stability selection."""

from functools import partial

import numpy as np

import crossblock as cb

SIGNIFICANCE_LEVEL, RUN_COUNT, PERMUTATION_COUNT = 0.05, 600, 199
ERROR_LIMITS = {"FDR": 0.06, "FWER": 0.07, "false selections": 1}
ROW_COUNT, VARIABLE_COUNT, REAL_COUNT = 60, 300, 20


def simulate_variables(rng, signal, groups=None):
    """Log-normal variables in correlated blocks of 100. The first 20 follow `signal` (n,)."""

    def draw_noise(count):
        factors = rng.normal(size=(count, VARIABLE_COUNT // 100)).repeat(100, axis=1)
        return 0.6 * factors + 0.8 * rng.normal(size=(count, VARIABLE_COUNT))

    logs = draw_noise(len(signal))
    if groups is not None:
        logs = 0.6 * logs + 0.8 * draw_noise(groups.max() + 1)[groups]
    logs[:, :REAL_COUNT] += signal[:, None]
    return np.exp(0.7 * logs)


def simulate_classes(rng, sizes=(30, 30), effect=1.1):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return simulate_variables(rng, effect * (y == y[-1])), y, {}


def simulate_response(rng):
    y = rng.exponential(size=ROW_COUNT)
    return simulate_variables(rng, 0.6 * y), y, {}


def simulate_groups(rng, is_mixed):
    """20 groups of 2 to 5 rows. y is a class of groups, or a number that also varies within."""
    groups = np.repeat(np.arange(20), np.repeat([2, 3, 4, 5], 5))
    y = 0.8 * rng.normal(size=20)[groups] + 0.6 * rng.normal(size=70) if is_mixed else groups % 2
    return simulate_variables(rng, (0.9 if is_mixed else 1.8) * y, groups), y, {"groups": groups}


def simulate_batches(rng, keyword):
    """Three batches that differ in every variable, with 20, 50 and 80% cases."""
    batch = np.arange(ROW_COUNT) // 20
    y = (np.arange(ROW_COUNT) % 20 < np.array([4, 10, 16])[batch]).astype(int)
    X = simulate_variables(rng, 1.3 * y) * rng.lognormal(0, 0.3, (3, VARIABLE_COUNT))[batch]
    return X, y, {keyword: batch.astype(str)}


def simulate_nominal_batches(rng):
    X, y, arguments = simulate_batches(rng, "covariates")
    return np.digitize(X, [1, 2]), y, arguments


def simulate_age(rng, is_nominal=False):
    """Age has a curved effect on every variable, and on y."""
    age, residual = rng.uniform(-1, 1, ROW_COUNT), rng.normal(size=ROW_COUNT)
    effect = age + age**2
    X = simulate_variables(rng, 0.7 * residual) + effect[:, None] * rng.random(VARIABLE_COUNT)
    y = effect + residual
    if is_nominal:
        X, y = np.digitize(X, [1.2, 2.2]), np.digitize(y, [0, 1])
    return X, y, {"covariates": age}


def simulate_unequal_variances(rng):
    """Cases are rare among the young, whose variables also vary less."""
    age, residual = rng.uniform(-1, 1, ROW_COUNT), rng.normal(size=ROW_COUNT)
    X = simulate_variables(rng, 1.1 * residual) * np.exp(0.6 * age[:, None])
    return X, (residual + 1.5 * age > 1).astype(int), {"covariates": age}


def simulate_repeated_measures(rng):
    """15 subjects of 4 rows. X varies mostly between them, and y mostly within them."""
    groups = np.arange(ROW_COUNT) // 4
    age = rng.uniform(-1, 1, 15)[groups]
    residual = 0.5 * rng.normal(size=15)[groups] + 0.87 * rng.normal(size=ROW_COUNT)
    X = simulate_variables(rng, 0.8 * residual, groups) + age[:, None]
    return X, residual + age, {"groups": groups, "covariates": age}


def simulate_two_tables(rng, is_nominal):
    factor = rng.normal(size=ROW_COUNT)
    X, Y = simulate_variables(rng, 0.9 * factor), factor[:, None] + rng.normal(size=(ROW_COUNT, 4))
    return (np.digitize(X, [1, 2]), np.digitize(Y, [0, 1.2]), {}) if is_nominal else (X, Y, {})


def measure_errors(rng, model, simulate, real_count=REAL_COUNT):
    # The folds serve only the model's own statistic, so the minimum count suffices.
    settings, rows = {"n_resamples": PERMUTATION_COUNT, "cv": 2, "random_state": rng}, []
    for _ in range(RUN_COUNT):
        X, y, arguments = simulate(rng)
        table = cb.permutation_test(model, X, y, **settings, **arguments).variables
        by_q, by_fwer = table[["qvalue", "fwer_pvalue"]].to_numpy().T <= SIGNIFICANCE_LEVEL
        rows.append(
            {
                "FDR": by_q[real_count:].sum() / max(by_q.sum(), 1),
                "FWER": by_fwer[real_count:].any(),
                "power by q": by_q[:real_count].sum() / REAL_COUNT,
                "power by FWER": by_fwer[:real_count].sum() / REAL_COUNT,
            }
        )
    return {name: np.mean([row[name] for row in rows]) for name in rows[0]}


def measure_stability(rng, simulate):
    selected = []
    for _ in range(RUN_COUNT // 3):
        X, y, arguments = simulate(rng)
        table = cb.select_stable_variables(cb.SparsePLSDA(), X, y, random_state=rng, **arguments)
        selected.append(table["selected"])
    shares = np.mean(selected, axis=0)
    return {"false selections": shares[REAL_COUNT:].sum(), "power": shares[:REAL_COUNT].mean()}


CLASSIFIER, REGRESSION = cb.PLSDA(1), cb.PLSRegression(1)
NOMINAL = cb.PLSCA(1, x_coding="nominal", y_coding="nominal")
simulate_grouped_classes = partial(simulate_groups, is_mixed=False)
DESIGNS = {
    "two classes": (CLASSIFIER, simulate_classes),
    "no real variable": (CLASSIFIER, partial(simulate_classes, effect=0), 0),
    "three unequal classes": (CLASSIFIER, partial(simulate_classes, sizes=(30, 10, 20))),
    "skewed response": (REGRESSION, simulate_response),
    "classes of groups": (CLASSIFIER, simulate_grouped_classes),
    "mixed design": (REGRESSION, partial(simulate_groups, is_mixed=True)),
    "batches as strata": (CLASSIFIER, partial(simulate_batches, keyword="strata")),
    "batches as a covariate": (CLASSIFIER, partial(simulate_batches, keyword="covariates")),
    "age as a covariate": (REGRESSION, simulate_age),
    "PLSC": (cb.PLSC(1), partial(simulate_two_tables, is_nominal=False)),
    "PLSCA": (NOMINAL, partial(simulate_two_tables, is_nominal=True)),
    "PLSCA, batches as a covariate": (NOMINAL, simulate_nominal_batches),
    "PLSCA, age as a covariate": (NOMINAL, partial(simulate_age, is_nominal=True)),
    "variances that follow age": (CLASSIFIER, simulate_unequal_variances),
    "repeated measures, age as a covariate": (REGRESSION, simulate_repeated_measures),
}


def list_experiments():
    for name, design in DESIGNS.items():
        yield "variable tests", name, lambda rng, design=design: measure_errors(rng, *design)
    for name, simulate in [("samples", simulate_classes), ("groups", simulate_grouped_classes)]:
        yield "stability selection", name, partial(measure_stability, simulate=simulate)
