"""DIABLO with explicit deflation, one fit at a time, and simulated blocks."""

from itertools import product

import numpy as np
import pandas as pd


def generate_blocks(n=36, widths=(12, 8, 5), k=3, seed=0, signal=1.0, nuisance=0.0):
    rng = np.random.default_rng(seed)
    index, codes = pd.Index([f"s{i}" for i in range(n)]), np.arange(n) % k
    shared = nuisance * rng.normal(size=(n, 2))
    blocks = {}
    for name, p in zip(("rna", "protein", "lipid"), widths, strict=False):
        values = signal * rng.normal(size=(k, p))[codes] + shared @ rng.normal(size=(2, p))
        values += rng.normal(size=(n, p)) + 20
        blocks[name] = pd.DataFrame(values, index, [f"v{j}" for j in range(p)])
    return blocks, pd.Series(np.array(list("abcdef"))[codes], index, name="class")


def standardize_tables(blocks, y):
    tables = [*blocks.values(), pd.get_dummies(y).astype(float)]
    return [((table - table.mean()) / table.std()).to_numpy() for table in tables]


def create_links(count, design):
    links = np.pad(np.full((count, count), float(design)), (0, 1), constant_values=1)
    return links * (1 - np.eye(count + 1))


def compute_criterion(scores, design):
    return np.sum(create_links(len(scores) - 1, design) * (scores @ scores.T)) / 2


def solve_from_all_signs(tables, keep, design):
    """Yield the first component's scores from each choice of signs of mixOmics' start."""
    links = create_links(len(tables) - 1, design)
    start = np.array([table @ np.linalg.svd(table)[2][0] for table in tables])
    for signs in product([1, -1], repeat=len(tables) - 1):
        scores = start * np.array([*signs, 1])[:, None]
        for _ in range(300):
            previous = scores.copy()
            for b, (table, count) in enumerate(zip(tables, [*keep, None], strict=True)):
                z = table.T @ (links[b] @ scores)
                if count is not None and count < len(z):
                    z = np.sign(z) * np.maximum(np.abs(z) - np.sort(np.abs(z))[-count - 1], 0)
                scores[b] = table @ z / np.linalg.norm(z)
            if np.abs(scores - previous).max() < 1e-7:
                break
        yield scores
