"""Coverage of bootstrap intervals, and false alarms of bootstrap ratios and outlier limits."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

import crossblock as cb

QUANTITIES = ("vip", "coef", "x_weights", "x_factor_scores")


def simulate_factor_model(noise, strength):
    """X and three targets from independent columns, of which the first holds -1 and 1.

    A fifth of the variables follow the first factor, a fifth the second, and the rest are null.
    """
    factors, Y, X = noise[:, :2], noise[:, 2:8].copy(), noise[:, 8:].copy()
    for h, loading in enumerate([strength, 0.6 * strength]):
        X[:, h::5] += loading * factors[:, [h]]
        Y[:, h::2] += loading * factors[:, [h]]
    return X, {"PLSDA": factors[:, 0] > 0, "PLSRegression": factors @ [1, 0.5] + noise[:, 2]}, Y


def draw_independent_columns(rng, n, p, exact=False):
    """With `exact`, the sample has the very moments of the population."""
    noise = np.column_stack([np.resize([-1.0, 1.0], n), rng.normal(size=(n, p + 7))])
    return np.linalg.qr(np.column_stack([np.ones(n), noise]))[0][:, 1:] * n**0.5 if exact else noise


def simulate_factor_data(model, noise, strength):
    X, targets, Y = simulate_factor_model(noise, strength)
    return X, targets.get(type(model).__name__, Y)


def collect_variable_values(tables):
    """Of the tables that are there: each variable's value for a component or the first class."""
    results = {}
    for name in {"vip", "coef"} & tables.keys():
        results[name] = np.atleast_2d(tables[name])[0]
    for name in {"x_weights", "x_factor_scores"} & tables.keys():
        results |= {f"{name} {h}": column.to_numpy() for h, column in tables[name].items()}
    return dict(sorted(results.items()))


def compute_bootstrap_fields(rng, model, n, p, strength, *fields):
    data = simulate_factor_data(model, draw_independent_columns(rng, n, p), strength)
    boot = cb.bootstrap(model, *data, n_resamples=200, random_state=rng)
    return [
        collect_variable_values({name: table[field] for name, table in boot.items()})
        for field in fields
    ]


def measure_coverage(rng, model, n, p, strength, run_count):
    """How often a 95% interval holds the population's value, for the factors' own variables."""
    population = draw_independent_columns(rng, 2 * p + 20, p, exact=True)
    fitted = clone(model).fit(*simulate_factor_data(model, population, strength))
    names = [name for name in QUANTITIES if hasattr(fitted, f"{name}_")]
    truth, results = (
        collect_variable_values({name: getattr(fitted, f"{name}_") for name in names}),
        [],
    )
    for _ in range(run_count):
        estimate, low, high = compute_bootstrap_fields(
            rng, model, n, p, strength, "estimate", "low", "high"
        )
        row = {}
        for name, value in truth.items():
            # A component's sign is arbitrary.
            signed = value * np.sign(value @ estimate[name]) if name.startswith("x_") else value
            covered = (low[name] <= signed) & (signed <= high[name])
            row[name] = covered[name.endswith("2") :: 5].mean()
        results.append(row)
    return dict(pd.DataFrame(results).mean())


def measure_false_alarms(rng, model, n, p, strength, run_count):
    """The share of null variables whose bootstrap ratio is beyond 2."""
    null, results = np.arange(p) % 5 > 1, []
    for _ in range(run_count):
        (ratios,) = compute_bootstrap_fields(rng, model, n, p, strength, "ratio")
        sizes = {name: ratio if name == "vip" else abs(ratio) for name, ratio in ratios.items()}
        results.append({name: (size[null] > 2).mean() for name, size in sizes.items()})
    return dict(pd.DataFrame(results).mean())


def measure_outliers(rng, n, p, run_count):
    """The shares of new and of training samples beyond the limits."""
    results = []
    for _ in range(run_count):
        X, targets, _ = simulate_factor_model(draw_independent_columns(rng, n + 200, p), 1.0)
        model = cb.PLSRegression(outlier_limits=True).fit(X[:n], targets["PLSRegression"][:n])
        tables = model.diagnostics(X[n:]), model.diagnostics()
        results.append(
            [table[f"{name}_outlier"].mean() for table in tables for name in ("t2", "q")]
        )
    names = ["new T2", "new Q", "training T2", "training Q"]
    return dict(zip(names, np.mean(results, axis=0), strict=True))


def list_experiments():
    for model in (cb.PLSDA(), cb.PLSRegression(), cb.PLSC()):
        for n, p, run_count in [(400, 10, 200), (100, 10, 200), (100, 50, 100), (50, 500, 30)]:
            for table, measure, signal, strength in [
                ("coverage", measure_coverage, "strong", 1.0),
                ("coverage", measure_coverage, "weak", 0.3),
                ("flagged", measure_false_alarms, "strong", 1.0),
                ("flagged", measure_false_alarms, "no", 0.0),
            ]:
                name = f"{type(model).__name__}, {n} x {p}, {signal} signal"
                sizes = {"n": n, "p": p, "run_count": run_count}
                yield table, name, partial(measure, model=model, strength=strength, **sizes)
    for n, p in [(200, 10), (40, 10), (40, 1000), (12, 30)]:
        yield "limits", f"{n} x {p}", partial(measure_outliers, n=n, p=p, run_count=200)
