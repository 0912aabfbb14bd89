"""Prediction intervals of a regression, from the residuals of its cross-validation."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from crossblock.errors import InputError
from crossblock.models import options
from crossblock.models.regression import Regressor
from crossblock.validation.intervals import CONFIDENCE_LEVEL
from crossblock.validation.results import Regressed


def calibrate_prediction_interval[M: Regressor](
    model: M, cv: Regressed, level: float = CONFIDENCE_LEVEL
) -> M:
    """Enable ``model.predict_interval``, and return the model. `save` keeps the calibration.

    The half-width is the split-conformal quantile (Lei et al. 2018) of the absolute held-out
    residuals. It is the same for every sample, and holds for samples like the training ones.

    Parameters
    ----------
    model : a fitted regression
    cv : the result of `cross_validate` for the same parameters and samples
    level : float
        The share of new observations that the intervals should contain.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, _ = cb.datasets.load_wine()
    >>> y = X.pop("flavanoids")
    >>> model = cb.PLSRegression(3).fit(X, y)
    >>> model = cb.calibrate_prediction_interval(model, cb.cross_validate(model, X, y))
    >>> model.predict_interval(X[:1]).round(1).to_dict("records")
    [{'estimate': 3.3, 'low': 2.4, 'high': 4.1}]
    """
    options.validate_level(level, "level")
    if not isinstance(model, Regressor) or not isinstance(cv, Regressed):
        raise InputError(
            "A prediction interval needs a fitted regression and its cross-validation, not "
            f"{type(model).__name__} and {type(cv).__name__}."
        )
    if not np.array_equal(model._fitted.target.Y.table[0], cv._target_values):
        raise InputError("model and cv have different samples or responses. Pass both the same y.")
    residuals = np.abs(cv._compute_residuals(cv._get_size_slice(None))[0])
    held_out_rows = cv._fold_index.samples
    unit_count = len(np.unique(held_out_rows if cv._groups is None else cv._groups[held_out_rows]))
    probability = level * (1 + 1 / unit_count)
    half_widths = np.quantile(residuals, min(probability, 1), axis=1, method="higher")
    if probability > 1:  # Too few units for that quantile to exist, so assume normal errors too.
        t = stdtrit(max(unit_count - 1, 1), (1 + level) / 2)
        half_widths = np.maximum(half_widths, t * np.sqrt(np.mean(residuals**2, axis=1)))
    model._record = replace(model._fitted, interval_half_widths=half_widths)
    return model
