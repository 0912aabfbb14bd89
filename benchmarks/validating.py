"""Cross-validation, permutation tests and the bootstrap, beside each peer's fastest method.

The peers only make the held-out predictions. Our times include drawing the folds and scoring.
"""

import contextlib
import io
from functools import partial

import numpy as np
import plskit
import pyplsc
from ikpls.fast_cross_validation.numpy import PLS as FastPLS
from joblib import Parallel, delayed
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import crossblock as cb
from benchmarks.fitting import encode_indicators, fit_ikpls, fit_prince
from benchmarks.timing import (
    compare_timings,
    generate_classes,
    generate_genotypes,
    is_selected,
    measure_peak_megabytes,
)

H = 5


def refit(X, jobs, algorithm=1):
    """The held-out predictions of every model size, for (Y, test rows) jobs."""
    return [fit_ikpls(X[~test], Y[~test], H, algorithm).predict(X[test]) for Y, test in jobs]


def refit_in_parallel(X, jobs, algorithm, prefer):
    halves = jobs[::2], jobs[1::2]
    return Parallel(2, prefer=prefer)(delayed(refit)(X, half, algorithm) for half in halves)


def run_fast_validation(X, partitions, n_jobs):
    with contextlib.redirect_stdout(io.StringIO()):
        for Y, folds in partitions:
            model = FastPLS(algorithm=2, ddof=1)
            model.cross_validate(X, Y, H, folds, lambda _, values: values, n_jobs=n_jobs, verbose=0)


def list_ikpls_methods(X, partitions):
    """Every method by which ikpls can cross-validate (Y, fold numbers) pairs."""
    jobs = [(Y, folds == fold) for Y, folds in partitions for fold in np.unique(folds)]
    tall, methods = X.shape[1] <= X.shape[0], {}
    for algorithm in (1, 2) if tall else (1,):
        if algorithm == 2 or len(X) < 10_000:
            methods[f"ikpls #{algorithm} loop"] = partial(refit, X, jobs, algorithm)
            methods[f"ikpls #{algorithm} on 2"] = partial(
                refit_in_parallel, X, jobs, algorithm, "processes"
            )
    if tall:
        methods |= {
            f"ikpls fast on {n}": partial(run_fast_validation, X, partitions, n) for n in (1, 2)
        }
    return methods


def compare_worker_counts(name, job, peers, share=1):
    compare_timings(name, {"default": job, "1 worker": partial(job, n_jobs=1)}, peers, share)
    if (megabytes := measure_peak_megabytes(job)) > 50:
        print(f"{'':<46} working memory {megabytes:,.0f} MB")


def pool_predictions(X, Y, folds):
    """Our splits, and the peer's held-out indicators for them."""
    tests, predicted = [folds == fold for fold in np.unique(folds)], np.empty_like(Y)
    for test, values in zip(tests, refit(X, [(Y, test) for test in tests]), strict=True):
        predicted[test] = values[-1]
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests], predicted


def benchmark_cross_validation(name, n, p, folds, repeats):
    (X, y), rng = generate_classes(n, p), np.random.default_rng(0)
    partitions = [(np.eye(3)[y], rng.permutation(n) % folds) for _ in range(repeats)]
    splits, peer_result = pool_predictions(X, *partitions[0])
    assert_allclose(
        cb.cross_validate(cb.PLSDA(H), X, y, cv=splits).indicators(), peer_result, atol=1e-8
    )

    def run_crossblock(n_jobs=None):
        return cb.cross_validate(cb.PLSDA(H), X, y, cv=folds, repeats=repeats, n_jobs=n_jobs).scores

    compare_worker_counts(name, run_crossblock, list_ikpls_methods(X, partitions))


def benchmark_permutations(name, n, p, k, timed):
    (X, y), rng = generate_classes(n, p, k), np.random.default_rng(0)
    Y, folds = np.eye(k)[y], rng.permutation(n) % 5
    splits, peer_result = pool_predictions(X, Y, folds)
    if k == 2:  # more classes are ranked by a class rule, which the peer lacks
        statistic = cb.permutation_test(cb.PLSDA(H), X, y, cv=splits).statistic
        assert_allclose(statistic, roc_auc_score(Y, peer_result))
    # With two classes the peer gets one column, for which it has a faster path.
    partitions = [(rng.permutation(Y[:, k == 2 :]), folds) for _ in range(timed)]
    crossblock_job = partial(cb.permutation_test, cb.PLSDA(H), X, y)
    compare_worker_counts(name, crossblock_job, list_ikpls_methods(X, partitions), timed / 1000)


def benchmark_plskit(name):
    """plskit fits one response, and has the same test: permutations of a 5-fold Q2."""
    X, classes = generate_classes(200, 5000)
    y, model = classes + X[:, 0], cb.PLSRegression(H)
    peer_result = plskit.pls1_predict(plskit.pls1_fit(X, y, H), X)
    assert_allclose(model.fit(X, y).predict(X), peer_result, atol=1e-8)
    fit = {"arrays": lambda: model.fit(X, y)}
    compare_timings(f"{name}: fit", fit, {"plskit": lambda: plskit.pls1_fit(X, y, H)})
    options = {"test_method": "raw_perm", "args": {"n_perm": 19, "n_folds": 5}, "seed": 0}
    peers = {"plskit": partial(plskit.pls1_confirmatory_test, X, y, H, **options)}
    compare_worker_counts(
        f"{name}: 999 permutations", partial(cb.permutation_test, model, X, y), peers, 20 / 1000
    )


def benchmark_plsc(name, crossblock_job, method, options):
    X, Y = generate_classes(100, 50_000)[0], generate_classes(100, 10)[0]
    peer = pyplsc.PLSC(random_state=0)
    peer._z_transform = False  # it would decompose Fisher's z of the correlations, and take longer
    peer.fit(X, Y)
    assert_allclose(cb.PLSC(None).fit(X, Y).singular_values_, peer.singular_vals_, rtol=1e-9)
    methods = {
        f"pyplsc on {n}": partial(getattr(peer, method), 50, n_jobs=n, print_prog=False, **options)
        for n in (1, 2)
    }
    compare_worker_counts(name, partial(crossblock_job, cb.PLSC(), X, Y), methods, 50 / 1000)


def benchmark_plsca(name):
    X, Y = generate_genotypes(1000, 20_000)
    coded, rng = (encode_indicators(X), encode_indicators(Y)), np.random.default_rng(0)
    inertia = cb.permutation_test(cb.PLSCA(), X, Y, n_resamples=1).statistic
    assert_allclose(inertia, fit_prince(*coded).total_inertia_, rtol=1e-6)
    methods = {"prince": lambda: fit_prince(coded[0], rng.permutation(coded[1]))}
    compare_worker_counts(name, partial(cb.permutation_test, cb.PLSCA(), X, Y), methods, 1 / 1000)


def main():
    jobs = {
        f"{repeats} x {folds}-fold, {n:,} x {p:,}": partial(
            benchmark_cross_validation, n=n, p=p, folds=folds, repeats=repeats
        )
        for n, p, folds, repeats in [
            (200, 20_000, 5, 10),
            (63, 2308, 5, 10),
            (200, 100, 5, 10),
            (100_000, 300, 10, 1),
        ]
    }
    for n, p, k, timed in [
        (200, 5000, 3, 60),
        (200, 5000, 2, 60),
        (200, 100, 3, 200),
        (200, 100, 2, 200),
    ]:
        jobs[f"999 permutations, {n} x {p:,}, {k} classes"] = partial(
            benchmark_permutations, n=n, p=p, k=k, timed=timed
        )
    jobs["one response, 200 x 5,000"] = benchmark_plskit
    jobs["PLSC permutations, 100 x 50,000"] = partial(
        benchmark_plsc, crossblock_job=cb.permutation_test, method="permute", options={}
    )
    jobs["PLSC bootstrap, 100 x 50,000"] = partial(
        benchmark_plsc,
        crossblock_job=cb.bootstrap,
        method="bootstrap",
        options={"return_boot_stat_dist": False},
    )
    jobs["PLSCA permutations, 1,000 x 20,000"] = benchmark_plsca
    for name, job in jobs.items():
        if is_selected(name):
            job(name)
