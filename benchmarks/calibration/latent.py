"""Coverage of the intervals of correlations with latent variables, and of group means."""

from functools import partial

import numpy as np
import pandas as pd

import crossblock as cb

POPULATION_SIZE = 20_000
# name: (n, p, loading, run count, options of `simulate_tables`)
DESIGNS = {
    "PLSC, 30 x 10": (30, 10, 1.0, 100, {}),
    "PLSC, 50 x 50": (50, 50, 1.0, 100, {}),
    "PLSC, 100 x 20, weak": (100, 20, 0.5, 100, {}),
    "PLSC, 300 x 20, very weak": (300, 20, 0.3, 60, {}),
    "PLSC, 60 x 20, skewed": (60, 20, 1.0, 100, {"kind": "skewed"}),
    "PLSC, 60 x 500, weak": (60, 500, 0.3, 60, {}),
    "PLSCA, 100 x 10": (100, 10, 1.0, 60, {"kind": "nominal"}),
}


def simulate_tables(rng, n, p, loading, kind="normal"):
    """X and Y that share two factors, and three groups that follow the first."""
    factors, X, Y = rng.normal(size=(n, 2)), rng.normal(size=(n, p)), rng.normal(size=(n, 6))
    for h, weight in enumerate([loading, 0.6 * loading]):
        X[:, h::3] += weight * factors[:, [h]]
        Y[:, h::2] += weight * factors[:, [h]]
    convert = {
        "normal": lambda values: values,
        "skewed": lambda values: np.exp(values / 2),
        "nominal": lambda values: pd.DataFrame(np.digitize(values, [-0.6, 0.6])).astype("category"),
    }[kind]
    return convert(X), convert(Y), np.digitize(Y[:, 0] + rng.normal(size=n), [-0.7, 0.7])


def measure_coverage(rng, n, p, loading, run_count, options):
    """Correlations are scored where they have an interval, against the population's own fit.

    The true mean of a group is that of its population under the sample's model.
    """
    model = cb.PLSCA(2) if options.get("kind") == "nominal" else cb.PLSC(2)
    *population, population_by = simulate_tables(rng, POPULATION_SIZE, p, loading, **options)
    truth = cb.bootstrap_latent_variables(model, *population, n_resamples=0).correlations
    truth, covered, widths, mean_hits = truth["correlation"], [], [], []
    for _ in range(run_count):
        X, Y, by = simulate_tables(rng, n, p, loading, **options)
        result = cb.bootstrap_latent_variables(model, X, Y, by=by, random_state=rng)
        if "low" in (table := result.correlations):
            signs = np.sign((truth * table["correlation"]).sum().groupby("component").sum())
            signed, low, high = truth.mul(signs, level="component"), table["low"], table["high"]
            covered.append(((low <= signed) & (signed <= high)).astype(float).where(low.notna()))
            widths.append((high - low).mean(axis=None))
        scores = pd.DataFrame(model.fit(X, Y).transform(population[0]))
        means = result._get_means("x")
        for group, error in enumerate(
            scores.groupby(population_by).mean().values - means.means.values
        ):
            if (region := means.compute_region(group, [1, 2])) is not None:
                margins = np.sqrt([means.compute_region(group, [h])[0, 0] for h in (1, 2)])
                mean_hits.append(
                    [error @ np.linalg.solve(region, error) <= 1, *(abs(error) <= margins)]
                )
    row = dict(zip(["ellipses", "mean 1", "mean 2"], np.mean(mean_hits, axis=0), strict=True))
    if not covered:
        return row | {"lowest coverage": min(row.values())}
    cells = pd.concat(covered)
    for name, tables in {"own": ("X", "Y"), "other": ("Y", "X")}.items():
        parts = [
            cells.loc[table, latent] for table, latent in zip(tables, ("lx", "ly"), strict=True)
        ]
        row[f"{name} table"] = min(part.mean(axis=None) for part in parts)
    share = cells.notna().mean(axis=None) * len(covered) / run_count
    return row | {"lowest coverage": min(row.values()), "width": np.mean(widths), "given": share}


def list_experiments():
    for name, (n, p, loading, run_count, options) in DESIGNS.items():
        sizes = {"n": n, "p": p, "loading": loading, "run_count": run_count}
        yield "latent", name, partial(measure_coverage, **sizes, options=options)
