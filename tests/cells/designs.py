"""Simulated designs, and the definitions of both methods in plain NumPy."""

import numpy as np
import pandas as pd


def generate_design(sizes=(7, 9), condition_count=2, p=12, seed=0):
    """X, Y, the cells and the subjects, in random order. Both tables have subject effects."""
    rng = np.random.default_rng(seed)
    subjects = np.arange(sum(sizes)).repeat(condition_count)
    groups = np.repeat([f"g{i + 1}" for i in range(len(sizes))], sizes)[subjects]
    conditions = np.tile([f"c{i + 1}" for i in range(condition_count)], sum(sizes))
    index, n = [f"r{i}" for i in range(len(subjects))], len(subjects)
    X, Y = (
        pd.DataFrame(rng.normal(size=(n, k)) + rng.normal(size=(n, k))[subjects], index).add_prefix(
            name
        )
        for k, name in ((p, "x"), (2, "y"))
    )
    cells = pd.DataFrame({"group": groups, "condition": conditions}, index)
    order = rng.permutation(n)
    return tuple(t.iloc[order] for t in (X, Y, cells, pd.Series(subjects, index, name="subject")))


def join_cells(cells):
    return cells["group"] + "." + cells["condition"]


def stack_correlations(X, Y, cells):
    labels, q = join_cells(cells).to_numpy(), Y.shape[1]
    parts = [np.corrcoef(Y[labels == c].T, X[labels == c].T)[:q, q:] for c in np.unique(labels)]
    return np.vstack(parts)


def centre_cell_means(X, cells):
    means = X.groupby(join_cells(cells).to_numpy()).mean()
    return means - means.mean()
