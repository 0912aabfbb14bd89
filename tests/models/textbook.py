"""Small data sets, and textbook implementations that the models are compared with."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose


def assert_close(actual, expected, tolerance=1e-8):
    """Equal in shape, and in value to a share of the largest, with no NaN."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, 0, tolerance * (np.abs(expected).max() or 1), equal_nan=False)


def generate_measurements(n=24, p=6, seed=0, classes="abc"):
    """Positive measurements, classes that they discriminate, and two responses."""
    rng, codes = np.random.default_rng(seed), np.arange(n) % len(classes)
    values = rng.gamma(9, size=(n, p)) + rng.uniform(0, 6, (len(classes), p))[codes]
    X = pd.DataFrame(values * rng.uniform(0.5, 2, p)).add_prefix("v").add_prefix("s", axis=0)
    Y = values @ rng.normal(size=(p, 2)) + rng.normal(size=(n, 2))
    y = pd.Series(np.array(list(classes))[codes], X.index, name="diet")
    return X, y, pd.DataFrame(Y, X.index, ["fat", "sugar"])


def generate_answers(n=40, seed=0):
    """A survey with a column for each coding."""
    rng = np.random.default_rng(seed)
    columns = {
        "region": rng.permutation(np.resize(["north", "south", "west"], n)),
        "smokes": rng.permutation(np.resize([True, False], n)),
        "rating": rng.permutation(np.resize([1, 2, 3, 5], n)),
        "age": rng.normal(50, 9, n),
        "party": rng.permutation(np.resize(["blue", "green", "red", "none"], n)),
        "visits": rng.poisson(4, n) + 1,
    }
    return pd.DataFrame(columns).add_prefix("s", axis=0)


def compute_signs(weights):
    """What makes each column's first entry of largest magnitude positive."""
    first = (np.abs(weights) >= np.abs(weights).max(axis=0) * (1 - 1e-9)).argmax(axis=0)
    return np.sign(weights[first, range(len(first))])


def standardize_columns(table, power=1):
    table = np.asarray(table, float)
    return (table - table.mean(axis=0)) / table.std(axis=0, ddof=1) ** power


def fit_pls(X, Y, H, scale="standard"):
    """PLS by deflation."""
    X1 = A = standardize_columns(X, {"standard": 1, "pareto": 0.5, "none": 0}[scale])
    Y1 = B = standardize_columns(Y, scale != "none")
    actual = []
    for _ in range(H):
        U, _, Vt = np.linalg.svd(A.T @ B, full_matrices=False)
        u, v = U[:, 0] * compute_signs(U)[0], Vt[0] * compute_signs(U)[0]
        t = A @ u
        c, b = A.T @ t / (t @ t), B.T @ t / (t @ t)
        actual.append((u, v, t, B @ v, c, b))
        A, B = A - np.outer(t, c), B - np.outer(t, b)
    U, V, T, S, C, D = map(np.column_stack, zip(*actual, strict=True))
    fitted = T @ D.T * np.asarray(Y, float).std(axis=0, ddof=1) ** (scale != "none")
    return SimpleNamespace(
        X1=X1,
        Y1=Y1,
        fitted=fitted + np.asarray(Y, float).mean(axis=0),
        tables={
            "x_weights_": U,
            "y_weights_": V,
            "x_scores_": T,
            "y_scores_": S,
            "x_loadings_": C,
            "y_loadings_": D,
            "x_rotations_": U @ np.linalg.inv(C.T @ U),
        },
    )


def compute_profiles(table):
    table = np.asarray(table, float)
    return table / table.sum(axis=1, keepdims=True)


def fit_correspondence(X, Y, H):
    """The fitted tables of the correspondence analysis of X'Y, for coded X and Y."""
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    Z = X.T @ Y / (X.T @ Y).sum()
    r, c = Z.sum(axis=1), Z.sum(axis=0)
    M = (Z - np.outer(r, c)) / np.sqrt(np.outer(r, c))
    U, d, Vt = np.linalg.svd(M, full_matrices=False)
    sign = compute_signs(U[:, :H] / np.sqrt(r)[:, None])
    tables = {"singular_values_": d[:H], "explained_inertia_": d[:H] ** 2 / (d @ d)}
    for side, table, masses, vectors, rows in (("x", X, r, U, M), ("y", Y, c, Vt.T, M.T)):
        vectors = vectors[:, :H] * sign
        weights = vectors / np.sqrt(masses)[:, None]
        tables |= {
            f"{side}_masses_": masses,
            f"{side}_weights_": weights,
            f"{side}_factor_scores_": weights * d[:H],
            f"{side}_contributions_": vectors**2,
            f"{side}_cos2_": (vectors * d[:H]) ** 2 / (rows**2).sum(axis=1, keepdims=True),
            f"{side}_scores_": compute_profiles(table) @ weights / np.sqrt(len(table)),
        }
    return tables
