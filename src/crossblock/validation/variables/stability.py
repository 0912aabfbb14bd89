"""Stability selection for sparse models."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from crossblock.core.arrays import Array
from crossblock.core.backend import to_host
from crossblock.core.pls.problem import PLSProblem
from crossblock.core.variables.stability import MIN_FREQUENCY, compute_keep_count, draw_half_samples
from crossblock.data.table import get_labels
from crossblock.data.types import ColumnLike, RandomStateLike, TableLike
from crossblock.errors import InputError, Parameter
from crossblock.models import options
from crossblock.models.sparse import SparseModel
from crossblock.models.tested_tables import choose_imputation
from crossblock.parallel.workers import Workers
from crossblock.validation.pipeline import bind_estimator

MIN_UNIT_COUNT, MIN_CLASS_UNIT_COUNT = 8, 4


class TooFewUnitsError(InputError):
    """The half-samples would be too small to fit."""


def select_stable_variables(
    model: BaseEstimator,
    X: TableLike,
    y: TableLike,
    *,
    groups: ColumnLike | None = None,
    covariates: TableLike | None = None,
    expected_false_count: float = 1,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Find the variables that a sparse model selects in nearly every half of the samples.

    One component is fitted to 50 complementary pairs of half-samples, drawn by class and by group.
    Each fit keeps sqrt(2.3 E p) of the p variables, whatever the model's `keep`, so that at most E
    false selections are expected. With `variable_groups`, these count groups of variables.

    Parameters
    ----------
    model : SparsePLSDA or SparsePLSRegression, or a Pipeline that ends in one
    expected_false_count : float
        The bound E.
    X, y, groups, covariates, random_state, n_jobs, progress
        As for `cross_validate`.

    Returns
    -------
    DataFrame
        For each variable, the share of the fits that kept it (`frequency`), and whether that is
        at least 90% (`selected`).

    References
    ----------
    Shah and Samworth (2013), Journal of the Royal Statistical Society B 75, 55-80.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> stable = cb.select_stable_variables(cb.SparsePLSDA(), X, y)
    >>> float(stable.loc["flavanoids", "frequency"])
    1.0
    """
    estimator, labelled, pipeline = bind_estimator(model, X, y, groups, covariates)
    executor = Workers("Selecting", n_jobs, progress).adapt_to(labelled.problem, pipeline)
    if not isinstance(estimator, SparseModel):
        raise InputError(
            "Stability selection needs a model that selects variables, such as SparsePLSDA or "
            f"SparsePLSRegression, not {type(estimator).__name__}."
        )
    is_number = isinstance(expected_false_count, int | float | np.number)
    if not is_number or not 0 < expected_false_count < np.inf:
        raise InputError(
            Parameter("expected_false_count"),
            f" must be a positive number, not {expected_false_count!r}.",
        )
    problem = labelled.problem
    if not _has_enough_units(problem):
        raise TooFewUnitsError(
            f"Stability selection halves the samples, so it needs at least {MIN_UNIT_COUNT} "
            f"samples or groups, and {MIN_CLASS_UNIT_COUNT} in each class."
        )
    W = draw_half_samples(problem.units, problem.strata, options.resolve_seed(random_state))
    requested = choose_imputation(problem)
    assert requested.sparsity is not None
    keep = compute_keep_count(_count_candidates(problem), expected_false_count)
    requested = replace(
        requested,
        n_components=1,
        min_components=None,
        rules=requested.rules[:1],
        sparsity=replace(requested.sparsity, keep=(keep,)),
    )

    def set_hyperparameters(problem: PLSProblem) -> PLSProblem:
        return replace(problem, requested=requested)

    resampled = (
        set_hyperparameters(problem)
        if pipeline is None
        else replace(pipeline, configure=set_hyperparameters)
    )

    def count_selections(draws: slice) -> Array:
        weights = to_host(resampled.compute_estimates(W[draws]).quantities["x_weights"])
        return np.count_nonzero(weights[:, 0], axis=0)

    frequency = sum(executor(count_selections, resampled.split_draws(len(W)))) / len(W)
    variables = get_labels(labelled.variables, problem.column_count).rename("variable")
    return pd.DataFrame({"frequency": frequency, "selected": frequency >= MIN_FREQUENCY}, variables)


def _has_enough_units(problem: PLSProblem) -> bool:
    classes = problem.units.reduce_to_units(problem.strata)
    has_classes = classes is None or np.bincount(classes).min() >= MIN_CLASS_UNIT_COUNT
    return bool(has_classes) and problem.units.count >= MIN_UNIT_COUNT


def _count_candidates(problem: PLSProblem) -> int:
    """The variables, or their groups, that can be selected. Constant ones would void the bound."""
    preprocessor, sparsity = problem.data.preprocessor, problem.requested.sparsity
    scaling = preprocessor.scaler.fit_state(preprocessor.full_matrix, np.ones((1, problem.data.n)))
    indices = np.flatnonzero(to_host(scaling.squares)[0])
    assert sparsity is not None
    return len(indices if sparsity.groups is None else np.unique(sparsity.groups[indices]))
