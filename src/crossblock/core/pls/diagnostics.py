"""How unlike the training data a row is: Hotelling's T2 within the model, and the residual Q."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import betaincinv, chdtri

from crossblock.core.arrays import Array, invert_nonzero
from crossblock.core.backend import to_host
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.pls.components import Components
from crossblock.core.pls.plan import Hyperparameters, PLSData
from crossblock.core.resampling import compute_training_weights, generate_folds

CONFIDENCE_LEVEL = 0.95
# Many folds, since a model of fewer rows has larger residuals; few rows suffice for a quantile.
LIMIT_FOLD_COUNT, MAX_LIMIT_ROW_COUNT = 20, 2000


def compute_distances(model: Components, X: DesignMatrix) -> Array:
    """(2, F n) T2 and Q of the rows of X under each of the F fits, which are on the host."""
    transform, P = X.backend.convert_record(model.transform), model.loadings
    vectors = X.backend.convert_array(np.concatenate([model.rotations, P], axis=1))
    T, projections = np.split(to_host(X.multiply_right(transform, vectors)), 2, axis=1)
    t2 = np.vecmat(invert_nonzero(model.score_squares / (model.total - 1)), T * T)
    squares = to_host(X.compute_row_squares(transform))
    q = squares + np.einsum("fhn,fhn->fn", T, P @ P.mT @ T - 2 * projections)
    return np.array([t2.ravel(), (q * (q > 1e-10 * squares)).ravel()])


@dataclass(frozen=True)
class OutlierLimits:
    """The training rows' distances (2, n), and the (2,) limits for them and for new rows.

    A model fits its training rows more closely than new ones, on wide data much more, so the two
    need different limits. Those for new rows are quantiles of held-out distances.
    """

    type_tag: ClassVar[str] = "outlier-limits"

    training_distances: Array
    training: Array
    new: Array


def fit_outlier_limits(
    data: PLSData, hyperparameters: Hyperparameters, model: Components, X: DesignMatrix
) -> OutlierLimits:
    distances = compute_distances(model, X)
    training_limits = _compute_training_limits(distances[1], data.weights, model)
    return OutlierLimits(
        distances, training_limits, _compute_held_out_limits(data, hyperparameters)
    )


def _compute_training_limits(q: Array, weights: Array | None, model: Components) -> Array:
    """Tracy, Young and Mason's (1992) beta limit for T2, and Box's (1954) approximation for Q."""
    n, H = model.total.item(), model.weights.shape[1]
    t2_limit = np.inf
    if n > H + 1:
        t2_limit = (n - 1) ** 2 / n * betaincinv(H / 2, (n - H - 1) / 2, CONFIDENCE_LEVEL)
    mean = np.average(q, weights=weights)
    relative_variance = np.average((q / (mean or 1) - 1) ** 2, weights=weights) * n / (n - 1)
    if relative_variance <= 1e-16:
        return np.array([t2_limit, mean * (1 + 1e-6)])
    quantile = chdtri(2 / relative_variance, 1 - CONFIDENCE_LEVEL)
    return np.array([t2_limit, mean * relative_variance / 2 * quantile])


def _compute_held_out_limits(data: PLSData, hyperparameters: Hyperparameters) -> Array:
    fold_count, parts = min(LIMIT_FOLD_COUNT, data.units.count), []
    folds = generate_folds(data.units, data.response.strata, fold_count, 1, hyperparameters.seed)
    is_counted = np.ones(data.n, bool) if data.weights is None else data.weights > 0
    row_counts = np.cumsum([is_counted[fold.test].sum() for fold in folds])
    folds = folds[: row_counts.searchsorted(MAX_LIMIT_ROW_COUNT) + 1]
    plan = data.create_plan(hyperparameters, len(folds), needs_variables=True)
    for batch in plan.split_folds(folds):
        strategy = plan.create_fold_strategy(folds[batch])
        models = Components.from_unsigned_state(plan.fit_batch(strategy, has_all_loadings=True))
        is_held_out = is_counted & (compute_training_weights(folds[batch], data.n) == 0)
        parts.append(
            compute_distances(to_host(models), strategy.adjusted_matrix)[:, is_held_out.ravel()]
        )
    # A new row exceeds this quantile with exactly the nominal probability.
    return np.quantile(np.concatenate(parts, axis=1), CONFIDENCE_LEVEL, axis=1, method="weibull")
