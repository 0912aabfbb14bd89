"""Cross-validation."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from crossblock.core.deflation.problem import HeldOutProfiles
from crossblock.data.types import ColumnLike, RandomStateLike, TableLike
from crossblock.errors import emit_warning, format_labels
from crossblock.models import options
from crossblock.parallel.memory import check_memory_limit
from crossblock.parallel.threads import manage_resources
from crossblock.parallel.workers import Workers
from crossblock.validation.folds import FoldsLike, create_folds
from crossblock.validation.multiblock import MultiblockClassified
from crossblock.validation.pipeline import bind_estimator
from crossblock.validation.results import Classified, Correlated, ProfilesRegressed, Regressed

MIN_CLASS_SIZE = 5
RESULT_TYPES: dict[str, Any] = {
    "classification": Classified,
    "multiblock": MultiblockClassified,
    "regression": Regressed,
    "association": Correlated,
}


@manage_resources()
def cross_validate(
    model: BaseEstimator,
    X: TableLike,
    y: TableLike | None = None,
    *,
    cv: FoldsLike = None,
    repeats: int = 10,
    groups: ColumnLike | None = None,
    cells: TableLike | None = None,
    covariates: TableLike | None = None,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Any:
    """Score a model on held-out rows.

    Everything is learned again inside each fold: fill values, means, scales, codings, selected
    variables, and whatever is ``"auto"``. Without ``"auto"``, one pass scores every smaller number
    of components and, beside its own, the three classic rules.

    Parameters
    ----------
    model : a crossblock model, or a Pipeline that ends in one
        It is not changed, and need not be fitted.
    X, y : as for the model's `fit`
    cv : int, "loo", a scikit-learn splitter, or (train, test) pairs of row numbers
        By default 5 folds, or one for each sample or group if fewer. They are stratified by class.
    repeats : int
        How often a number of folds is drawn.
    groups : (n_samples,), optional
        The subject of each row. A subject's rows are held out together.
    cells : labels, or a frame of group and condition, optional
        For PLSC and mean-centred PLSC, as in their `fit`. Folds are stratified by them.
    covariates : table of shape (n_samples, n_covariates), optional
        Numbers and categories, such as age and batch. Each fold removes their effects, as its
        training rows give them, from X and y. Q2 is then partial: the share that X predicts of what
        the covariates leave. Classes are predicted from the adjusted X alone.
    random_state : int, Generator or None
    n_jobs : int, optional
        Workers; by default one for each core, or one for a Pipeline. The result is the same.
    progress : bool
        Whether long work may show a bar, at a terminal or in a notebook.

    Returns
    -------
    Classified, Regressed or Correlated
        Each has `scores`, `best` and `predictions()`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> cv = cb.cross_validate(cb.PLSDA(3), X, y)
    >>> cv.scores.loc["mahalanobis", "balanced_error"].round(2).tolist()
    [0.14, 0.02, 0.02]
    """
    estimator, labelled, pipeline = bind_estimator(model, X, y, groups, covariates, cells)
    executor = Workers("Cross-validating", n_jobs, progress).adapt_to(labelled.problem, pipeline)
    repeats, seed = options.validate_integer(repeats, "repeats"), options.resolve_seed(random_state)
    problem, repeat_count = labelled.problem, repeats if cv is None or isinstance(cv, int) else 1
    check_memory_limit(
        2 * repeat_count * problem.units.n * (problem.component_count + 2),
        f"Cross-validating {problem.units.n:,} samples",
        "Use fewer repeats or components.",
    )
    folds = create_folds(cv, repeats, seed, labelled.samples, problem.units, labelled.unit_strata)
    held_out = (pipeline or problem).predict_held_out(folds, executor)
    description = estimator.description
    result_type = RESULT_TYPES.get(description.variant, RESULT_TYPES[description.task])
    if isinstance(held_out, HeldOutProfiles):
        result_type = ProfilesRegressed
    result = result_type(labelled, folds, held_out)
    if (
        problem.strata is not None
        and (is_small := np.bincount(problem.strata) < MIN_CLASS_SIZE).any()
    ):
        emit_warning(
            f"Class {format_labels(labelled.encoding.target.labels[is_small])} has fewer than "
            f"{MIN_CLASS_SIZE} samples, so its held-out error is very uncertain."
        )
    return result
