"""Seeded data for the tests of the core and of validation."""

import numpy as np
import pandas as pd


def generate_classes(n=30, p=8, k=3, seed=0, signal=1.0, missing_share=0.0):
    """Positive columns of unequal spread, whose means differ between k unequal classes."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % (k + 1) % k)
    X = (rng.normal(size=(n, p)) + signal * rng.normal(size=(k, p))[y] + 9) * rng.uniform(1, 5, p)
    X[rng.random(X.shape) < missing_share] = np.nan
    return X, y


def generate_responses(n=30, p=8, k=2, seed=0, missing_share=0.0):
    X, _ = generate_classes(n, p, seed=seed, signal=0)
    rng = np.random.default_rng(seed + 1)
    Y = X @ rng.normal(size=(p, k)) + rng.normal(size=(n, k)) * 5
    X[rng.random(X.shape) < missing_share] = np.nan
    return X, Y


def generate_survey(n=40, seed=0):
    """Two related tables with every coding, missing values and a rare level; and X's codings."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=n)
    X = pd.DataFrame(
        {
            "sex": rng.choice(["f", "m"], n),
            "type": np.where(np.arange(n) == 3, "rare", np.where(trait > 0, "a", "b")),
            "rating": np.digitize(trait + rng.normal(size=n), [-2, -1, 0, 1, 2]).astype(float),
            "age": 40 + 5 * trait + rng.normal(size=n),
            "visits": rng.poisson(2, n).astype(float),
        }
    )
    X = X.mask((rng.random(X.shape) < 0.08) & (np.arange(n) != 3)[:, None])
    Y = pd.DataFrame({f"q{j}": np.digitize(trait + rng.normal(size=n), [-1, 1]) for j in range(3)})
    return X, Y, {"rating": "ordinal", "visits": "counts"}


def create_splits(n, count=4):
    return [
        (np.flatnonzero(np.arange(n) % count != f), np.arange(f, n, count)) for f in range(count)
    ]
