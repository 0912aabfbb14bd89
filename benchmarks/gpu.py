"""Large studies on a GPU, through the public functions: the upload of X is part of every time.

The peer is ikpls on JAX, on the same GPU, with its data already there and its code compiled.
"""

import os
from functools import partial
from statistics import median

import numpy as np
from numpy.testing import assert_allclose

import crossblock as cb
from benchmarks.timing import generate_classes, is_selected, measure_seconds

H = 5
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take most of the memory


def report_time(name, job, count=3):
    """Print and return the median time after one warm-up call."""
    job()
    seconds = median(measure_seconds(job) for _ in range(count))
    print(f"{name:<58} {seconds:.3f} s", flush=True)
    return seconds


def measure_ikpls_permutation(X, y, count=10):
    """The seconds of one permutation with five folds."""
    import jax
    from ikpls.jax import PLS

    jax.config.update("jax_enable_x64", True)
    rng, model = np.random.default_rng(0), PLS(algorithm=1, ddof=1)
    tests = [np.arange(len(y)) % 5 == fold for fold in range(5)]
    folds = [(jax.device_put(X[~test]), jax.device_put(X[test]), ~test) for test in tests]

    def permute():
        Y = np.eye(3)[rng.permutation(y)]
        for X_train, X_test, train in folds:
            model.fit(X_train, Y[train], H).predict(X_test, H).block_until_ready()

    permute()
    return median(measure_seconds(permute) for _ in range(count))


def benchmark_plsda():
    (X, y), model = generate_classes(5000, 20_000), cb.PLSDA(H, device="cuda")
    validate = partial(cb.cross_validate, X=X, y=y, cv=5, repeats=10)
    assert_allclose(validate(model).indicators(), validate(cb.PLSDA(H)).indicators(), atol=1e-8)
    report_time("PLS-DA 5,000 x 20,000: fit", lambda: model.fit(X, y))
    report_time("PLS-DA 5,000 x 20,000: 10 x 5-fold", lambda: validate(model).scores)
    report_time("PLS-DA 5,000 x 20,000: 1,000 draws", lambda: cb.bootstrap(model, X, y))
    seconds = report_time(
        "PLS-DA 5,000 x 20,000: 999 permutations", lambda: cb.permutation_test(model, X, y)
    )
    peer_seconds = 1000 * measure_ikpls_permutation(X, y)
    print(f"{'  ikpls on JAX':<58} {peer_seconds:.1f} s = {peer_seconds / seconds:.0f}x")


def benchmark_plsc():
    X, Y = generate_classes(1000, 100_000)[0], generate_classes(1000, 20)[0]
    model = cb.PLSC(device="cuda")
    report_time("PLSC 1,000 x 100,000 against 20: 1,000 draws", lambda: cb.bootstrap(model, X, Y))
    report_time(
        "PLSC 1,000 x 100,000 against 20: 999 permutations",
        lambda: cb.permutation_test(model, X, Y),
    )


def benchmark_plsca():
    n, p, rng = 5000, 500_000, np.random.default_rng(0)
    X, frequencies = np.empty((n, p), np.int8), rng.integers(25, 128, p, np.uint8)
    for row in X:  # Generator.binomial would take a minute, and 20 GB
        alleles = np.frombuffer(rng.bytes(2 * p), np.uint8).reshape(2, p) < frequencies
        np.add(*alleles.view(np.int8), out=row)
    Y, model = rng.integers(1, 6, (n, 30), np.int8), cb.PLSCA(device="cuda")
    report_time(
        "PLSCA 5,000 x 500,000 against 30: fit, 999 permutations",
        lambda: (model.fit(X, Y), cb.permutation_test(model, X, Y)),
        count=1,
    )


def main():
    jobs = {"PLS-DA": benchmark_plsda, "PLSC bootstrap": benchmark_plsc, "PLSCA": benchmark_plsca}
    for name, job in jobs.items():
        if is_selected(name):
            job()
