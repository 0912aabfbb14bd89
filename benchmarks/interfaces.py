"""Shapes and inputs that nothing was tuned to, beside ikpls or the bare products of the job."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import crossblock as cb
from benchmarks.fitting import encode_indicators, fit_ikpls
from benchmarks.timing import compare_timings, generate_classes, generate_genotypes, is_selected
from benchmarks.validating import list_ikpls_methods

H = 5
FITS = [(30, 10), (60, 400), (500, 500), (3000, 90), (3000, 700), (20_000, 1500), (90, 150_000)]
FOLDS = [(30, 10), (400, 60), (400, 400), (120, 1500), (5000, 40), (3000, 1000), (900, 9000)]


def create_peer_jobs(X, Y, size=H):
    tall = (1, 2) if X.shape[1] <= X.shape[0] else (1,)
    return {f"ikpls #{a}": partial(fit_ikpls, X, Y, size, a) for a in tall}


def benchmark_fit(name, n, p, k=3):
    X, y = generate_classes(n, p, k)
    frame = pd.DataFrame(X).add_prefix("v")
    inputs = {"array": X, "float32": X.astype(np.float32), "pandas": frame, "offset": X + 1000}
    if p <= 2000:
        inputs["mixed"] = frame.assign(v0=np.arange(n) % 7)
        inputs["Polars"] = pl.DataFrame(X)
    compare_timings(
        name,
        {kind: partial(cb.PLSDA(H).fit, data, y) for kind, data in inputs.items()},
        create_peer_jobs(X, np.eye(k)[y]),
    )


def benchmark_responses(name, n, p, k):
    X, Y = generate_classes(n, p)[0], generate_classes(n, k)[0]
    compare_timings(name, {"array": partial(cb.PLSRegression(H).fit, X, Y)}, create_peer_jobs(X, Y))


def benchmark_missing_values(name, n, p):
    X, y = generate_classes(n, p)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan

    def fill_and_fit(algorithm):
        fit_ikpls(np.where(np.isnan(X), np.nanmean(X, axis=0), X), np.eye(3)[y], H, algorithm)

    compare_timings(
        name,
        {"array": partial(cb.PLSDA(H).fit, X, y)},
        {"fill, ikpls": partial(fill_and_fit, 1 + (p < n))},
    )


def benchmark_predict(name, rows, p):
    (X, y), new = generate_classes(200, p), generate_classes(rows, p)[0]
    frames = [pd.DataFrame(table).add_prefix("v") for table in (X, new)]
    crossblock_job = {"array": partial(cb.PLSDA(H).fit(X, y).predict, new)}
    crossblock_job["pandas"] = partial(cb.PLSDA(H).fit(frames[0], y).predict, frames[1])
    compare_timings(
        name, crossblock_job, {"ikpls": partial(fit_ikpls(X, np.eye(3)[y], H).predict, new, H)}
    )


def benchmark_folds(name, n, p, k=3, cv=5, repeats=3):
    (X, y), rng = generate_classes(n, p, k), np.random.default_rng(0)
    partitions = [(np.eye(k)[y], rng.permutation(n) % cv) for _ in range(repeats)]
    incomplete = np.where(rng.random(X.shape) < 0.05, np.nan, X)

    def run_crossblock(data):
        return cb.cross_validate(cb.PLSDA(H), data, y, cv=cv, repeats=repeats).scores

    compare_timings(
        name,
        {"array": partial(run_crossblock, X), "missing": partial(run_crossblock, incomplete)},
        list_ikpls_methods(X, partitions),
    )


def benchmark_peaks(name, n, p):
    """10 x 5 folds of peak areas with missing values: half the minimum, tss and log."""
    (X, y), rng = generate_classes(n, p), np.random.default_rng(0)
    X, Y = np.where(rng.random(X.shape) < 0.05, np.nan, np.exp(X / 2)), np.eye(3)[y]

    def refit(algorithm):
        for test in (np.arange(n) % 5 == fold for fold in range(5)):
            rows = np.where(np.isnan(X), np.nanmin(X[~test], axis=0) / 2, X)
            rows = np.log(rows / rows.sum(axis=1, keepdims=True))
            fit_ikpls(rows[~test], Y[~test], H, algorithm).predict(rows[test])

    crossblock_job = {
        steps: lambda steps=steps: (
            cb.cross_validate(cb.PLSDA(H, impute="minimum", preprocess=steps), X, y).scores
        )
        for steps in ("tss,log", "clr")
    }
    compare_timings(name, crossblock_job, {"NumPy, ikpls": partial(refit, 1 + (p < n))}, 1 / 10)


def benchmark_permutations(name, n, p, k):
    """199 permutations of k responses."""
    X, Y = generate_classes(n, p)[0], generate_classes(n, k)[0]
    crossblock_job = partial(cb.permutation_test, cb.PLSRegression(H), X, Y, n_resamples=199)
    compare_timings(
        name, {"array": crossblock_job}, list_ikpls_methods(X, [(Y, np.arange(n) % 5)] * 2), 2 / 200
    )


def benchmark_bootstrap(name, n, p):
    (X, y), rng = generate_classes(n, p), np.random.default_rng(0)
    Y, draws = np.eye(3)[y], rng.integers(0, n, (10, n))
    methods = {
        f"ikpls #{a}": lambda a=a: [fit_ikpls(X[rows], Y[rows], H, a) for rows in draws]
        for a in ((1, 2) if p < n else (1,))
    }
    compare_timings(
        name,
        {"array": partial(cb.bootstrap, cb.PLSDA(H), X, y, n_resamples=200)},
        methods,
        10 / 200,
    )


def benchmark_plsc(name, n, p, q):
    X, Y = generate_classes(n, p)[0], generate_classes(n, q)[0]

    def run_baseline():
        A, B = ((table - table.mean(axis=0)) / table.std(axis=0) for table in (X, Y))
        U, _, V = np.linalg.svd(A.T @ B, full_matrices=False)
        return A @ U[:, :2], B @ V[:2].T

    compare_timings(name, {"array": partial(cb.PLSC().fit, X, Y)}, {"NumPy": run_baseline})


def benchmark_plsca(name, n, p):
    X, Y = generate_genotypes(n, p)

    def run_baseline(A):
        B = encode_indicators(Y)
        U, _, V = np.linalg.svd(A.T @ B, full_matrices=False)
        return A @ U[:, :2], B @ V[:2].T

    kinds = ("nominal", "counts", "ordinal", "continuous")
    crossblock_job = {kind: partial(cb.PLSCA(x_coding=kind).fit, X, Y) for kind in kinds}
    compare_timings(name, crossblock_job, {"NumPy": lambda: run_baseline(encode_indicators(X))})
    text = pd.DataFrame(np.array(["AA", "AG", "GG"], object)[X])
    for kind, frame in {"text": text, "categorical": text.astype("category")}.items():
        dummies = {
            "pandas, NumPy": lambda frame=frame: run_baseline(pd.get_dummies(frame).to_numpy(float))
        }
        compare_timings("", {kind: partial(cb.PLSCA().fit, frame, Y)}, dummies)


def main():
    warnings.simplefilter("ignore", cb.CrossblockWarning)
    cases = [
        (benchmark_fit, [*FITS, (2000, 3000, 20)]),
        (benchmark_responses, [(500, 2000, 200), (20_000, 100, 200), (60, 300, 1500)]),
        (benchmark_missing_values, [(150, 9000), (60_000, 150)]),
        (benchmark_predict, [(1, 100), (1, 20_000), (50_000, 300)]),
        (benchmark_folds, [*FOLDS, (600, 2000, 20), (80, 3000, 2, 80, 1)]),
        (benchmark_peaks, [(120, 100), (150, 3000), (4000, 150)]),
        (benchmark_permutations, [(4000, 150, 12), (40_000, 60, 1), (200, 500, 200)]),
        (benchmark_bootstrap, [(80, 100), (80, 8000), (8000, 80)]),
        (benchmark_plsc, [(50, 20, 8), (50_000, 200, 50), (100, 3000, 1000)]),
        (benchmark_plsca, [(300, 30), (60_000, 40), (400, 4000)]),
    ]
    for job, shapes in cases:
        for shape in shapes:
            if is_selected(
                name := f"{job.__name__.removeprefix('benchmark_')} {' x '.join(map(str, shape))}"
            ):
                job(name, *shape)
