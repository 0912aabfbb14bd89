"""Sparse PLS-DA's tuning beside a refit loop, and OPLS-DA beside PLS-DA."""

import warnings
from functools import partial

import numpy as np

import crossblock as cb
from benchmarks.timing import compare_timings, generate_classes, is_selected
from crossblock.core.pls.tuning import ModelSelector, tune_keep
from crossblock.core.resampling import PaddedFoldIndex, generate_folds

GRID = [*range(1, 11), *range(20, 301, 10)]


def benchmark_tuning(name, X, y):
    """mixOmics' tune.splsda job: 4 components, 39 values of keep, 10 x 5-fold.

    `fit` tunes on one repeat, so this calls the search that it uses with ten.
    """
    problem = cb.SparsePLSDA(4, keep_grid=GRID)._create_problem(X, y, None).problem
    folds = generate_folds(problem.units, problem.strata, 5, 10, 0)

    def run_search():
        selector = ModelSelector(problem.data.response, PaddedFoldIndex(folds), None, None)
        return tune_keep(problem.data, problem.hyperparameters, folds, selector).sparsity.keep

    def run_refit_loop(keep=None):
        for size in range(1, 5):
            for candidate in GRID:
                for fold in folds[:5]:
                    train, model = (
                        fold.find_training_rows(len(X)),
                        cb.SparsePLSDA(size, keep=[*keep[: size - 1], candidate]),
                    )
                    model.fit(X[train], y[train]).predict(X[fold.test])

    compare_timings(
        name,
        {"search": run_search},
        {"refit loop": partial(run_refit_loop, run_search())},
        share=0.1,
    )


def benchmark_orthogonal(name, job, n, p):
    X, y = generate_classes(n, p, 2)
    compare_timings(
        name,
        {"OPLS-DA": lambda: job(cb.OPLSDA(2), X, y)},
        {"PLS-DA": lambda: job(cb.PLSDA(3), X, y)},
    )


def main(files=()):
    """`files` may name srbct's two; otherwise data of its shape is simulated."""
    warnings.simplefilter("ignore", cb.CrossblockWarning)
    X, y = (
        (np.asarray(cb.read_table(file)).squeeze() for file in files)
        if files
        else generate_classes(63, 2308, 4)
    )
    jobs = {"tuning keep, 63 x 2,308": partial(benchmark_tuning, X=X, y=y)}
    for label, job in {
        "fit and scores": lambda model, X, y: model.fit(X, y).x_scores_,
        "cross-validation": lambda *data: cb.cross_validate(*data).scores,
        "permutations": cb.permutation_test,
    }.items():
        jobs[f"{label}, 200 x 5,000"] = partial(benchmark_orthogonal, job=job, n=200, p=5000)
    for name, job in jobs.items():
        if is_selected(name):
            job(name)
