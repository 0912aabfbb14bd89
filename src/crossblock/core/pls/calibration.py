"""The calibrated rule: a Gaussian model of held-out predicted indicators."""

import numpy as np

from crossblock.core.arrays import Array, invert_nonzero
from crossblock.core.pls.rules import AffineMap, invert_floored


def fit_calibration(indicators: Array, members: Array) -> AffineMap:
    """Fit the model, with a shared covariance and equal priors.

    `indicators` is (F, sizes, k, m), and `members` (F, k, m) has each row's weight in its class.
    The result maps all but the last indicator, which the others determine, to log-probabilities
    up to a constant.

    On noise, held-out predictions are often anticorrelated with the classes. A model that reversed
    them would score well on these rows and on no others, so all classes then get equal values.
    """
    Z, members = indicators[:, :, :-1], members[:, None]
    counts = members.sum(axis=-1, keepdims=True)
    total = counts.sum(axis=-2, keepdims=True)
    weights = members.sum(axis=-2, keepdims=True) / total
    mean = Z @ weights.mT
    Z = Z - mean
    deviation = np.sqrt((Z * Z) @ weights.mT)
    inverse_deviation = invert_nonzero(deviation * (deviation > 1e-12))
    Z *= inverse_deviation
    G = members @ Z.mT * invert_nonzero(counts)
    within = (Z * weights) @ Z.mT - (G * (counts / total)).mT @ G
    slopes = G @ invert_floored(*np.linalg.eigh(within))
    gains = np.vecdot(indicators, members * invert_nonzero(counts) - weights * (counts > 0))
    slopes *= (gains.sum(axis=-1) > 0)[..., None, None]
    offsets = -np.vecdot(slopes, G) / 2
    slopes *= inverse_deviation.mT
    return AffineMap(
        slopes, np.where(counts[..., 0] > 0, offsets - (slopes @ mean)[..., 0], -np.inf)
    )


def compose_calibrated_rule(calibration: AffineMap, predictor: AffineMap) -> AffineMap:
    """The calibration as a function of the scores."""
    slopes = calibration.slopes @ predictor.slopes[..., :-1, :]
    return AffineMap(
        slopes, np.matvec(calibration.slopes, predictor.offsets[..., :-1]) + calibration.offsets
    )
