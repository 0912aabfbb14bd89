"""One fit, through the public `fit`, beside ikpls, scikit-learn and prince."""

from functools import partial

import numpy as np
import pandas as pd
import prince
from ikpls.numpy import PLS
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression

import crossblock as cb
from benchmarks.timing import (
    compare_timings,
    generate_classes,
    generate_genotypes,
    is_selected,
    measure_peak_megabytes,
)


def fit_ikpls(X, Y, n_components, algorithm=1):
    model = PLS(algorithm=algorithm, ddof=1)
    model.fit(X, Y, n_components)
    return model


def encode_indicators(codes):
    levels = np.unique(codes[:100])
    return (codes[:, :, None] == levels).reshape(len(codes), -1).astype(np.float64)


def fit_prince(X, Y):
    """X and Y are indicator tables."""
    return prince.CA(n_components=2, random_state=0).fit(pd.DataFrame(X.T @ Y))


def benchmark_plsda(name, n, p, H):
    X, y = generate_classes(n, p)
    Y, frame = np.eye(3)[y], pd.DataFrame(X).add_prefix("v")
    labels = pd.Series(np.array(["a", "b", "c"])[y])
    model = cb.PLSDA(H).fit(X, y)
    assert model.n_components_ == H
    assert_allclose(model.predict_indicators(X), fit_ikpls(X, Y, H).predict(X, H), atol=1e-8)
    crossblock_job = {
        "arrays": lambda: cb.PLSDA(H).fit(X, y),
        "DataFrames": lambda: cb.PLSDA(H).fit(frame, labels),
    }
    algorithms = (1, 2) if p <= n else (1,)
    compare_timings(
        name, crossblock_job, {f"ikpls #{a}": partial(fit_ikpls, X, Y, H, a) for a in algorithms}
    )
    if n < 10_000:  # scikit-learn would take most of the run on the tall table
        compare_timings("", crossblock_job, {"scikit-learn": lambda: PLSRegression(H).fit(X, Y)})


def benchmark_plsca(name):
    X, Y = generate_genotypes(1000, 20_000)
    frames = pd.DataFrame(X).add_prefix("snp"), pd.DataFrame(Y).add_prefix("item")
    exact = prince.CA(n_components=2, engine="scipy")
    exact.fit(pd.DataFrame(encode_indicators(X).T @ encode_indicators(Y)))
    assert_allclose(cb.PLSCA().fit(X, Y).eigenvalues_[:2], exact.eigenvalues_, rtol=1e-9)
    crossblock_job = {
        "arrays": lambda: cb.PLSCA().fit(X, Y),
        "DataFrames": lambda: cb.PLSCA().fit(*frames),
    }
    compare_timings(
        name,
        crossblock_job,
        {"prince": lambda: fit_prince(encode_indicators(X), encode_indicators(Y))},
    )


def benchmark_memory(name):
    for dtype in (np.float64, np.float32):
        cells = 10**9 // np.dtype(dtype).itemsize
        for n in (cells // 250, 10_000, 500):
            X, y = generate_classes(n, cells // n, dtype=dtype)
            shares = [
                measure_peak_megabytes(partial(cb.PLSDA(5).fit, data, y)) / 1000
                for data in (X, pd.DataFrame(X, copy=False))
            ]
            print(f"{name}, {n:,} x {cells // n:,} {dtype.__name__}: {max(shares):.2f} of X")


def main():
    shapes = [(200, 20_000, 10), (200_000, 200, 20), (4000, 4000, 10), (100, 50, 5)]
    jobs = {
        f"PLS-DA, {n:,} x {p:,}, {H} components": partial(benchmark_plsda, n=n, p=p, H=H)
        for n, p, H in shapes
    }
    jobs |= {"PLSCA, 1,000 x 20,000 genotypes": benchmark_plsca, "extra memory": benchmark_memory}
    for name, job in jobs.items():
        if is_selected(name):
            job(name)
