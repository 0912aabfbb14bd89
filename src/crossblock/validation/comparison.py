"""The difference between two models that were cross-validated on the same folds."""

import numpy as np
import pandas as pd

from crossblock.errors import InputError
from crossblock.validation.intervals import CONFIDENCE_LEVEL, tabulate_intervals
from crossblock.validation.results import Classified, Correlated, CrossValidation, Regressed

RESULT_KINDS = (Classified, Regressed, Correlated)


def compare_models(
    cv_a: CrossValidation, cv_b: CrossValidation, level: float = CONFIDENCE_LEVEL
) -> pd.DataFrame:
    """The scores of model A less those of model B, with paired confidence intervals.

    Parameters
    ----------
    cv_a, cv_b : results of `cross_validate`
        With the same samples, target and folds. The models and the variables may differ.
    level : float
        The confidence level.

    Returns
    -------
    DataFrame
        `estimate`, `low` and `high`, for the rows of ``cv_a.confidence_interval()``. An interval
        that includes 0 is no evidence that either model is better.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> one, two = (cb.cross_validate(cb.PLSDA(count), X, y) for count in (1, 2))
    >>> cb.compare_models(one, two).loc["balanced_error"].round(2).to_dict()
    {'estimate': 0.12, 'low': 0.08, 'high': 0.17}
    """
    _validate_pair(cv_a, cv_b)
    a, b = cv_a._evaluation, cv_b._evaluation
    names = list(a.repeats[0].names)
    if set(cv_a.covariates) != set(cv_b.covariates):
        names = [name for name in names if name != "q2"]  # the two are shares of different sums
    return tabulate_intervals((a.compute_difference(b, name, level) for name in names), names)


def describe_unadjusted(unadjusted: CrossValidation) -> str:
    """A sentence on the main score of a cross-validation that left out the covariates."""
    return f"Without the adjustment: {unadjusted._summarize_evidence()[0]}."


def _validate_pair(cv_a: CrossValidation, cv_b: CrossValidation) -> None:
    if not any(isinstance(cv_a, kind) and isinstance(cv_b, kind) for kind in RESULT_KINDS):
        raise InputError(
            "cv_a and cv_b must be results of cross_validate for the same kind of target, but "
            f"they are {type(cv_a).__name__} and {type(cv_b).__name__}."
        )
    if not cv_a.samples.equals(cv_b.samples):
        raise InputError(
            "cv_a and cv_b must have the same samples in the same order, but their "
            f"{len(cv_a.samples):,} and {len(cv_b.samples):,} labels differ."
        )
    if not np.array_equal(cv_a._target_values, cv_b._target_values):
        raise InputError("cv_a and cv_b have different targets. Cross-validate both on the same y.")
    has_same_folds = len(cv_a._folds) == len(cv_b._folds) and all(
        np.array_equal(a.test, b.test) and np.array_equal(np.asarray(a.rows), np.asarray(b.rows))
        for a, b in zip(cv_a._folds, cv_b._folds, strict=True)
    )
    if not has_same_folds or not np.array_equal(cv_a._groups, cv_b._groups):
        raise InputError(
            "cv_a and cv_b have different folds, so their predictions cannot be paired. Pass the "
            "same cv, repeats, groups and integer random_state to both calls of cross_validate."
        )
