"""The mean of the blocks' predictions, and the class rules on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from crossblock.core.arrays import Array, apply_mask, invert_nonzero, vecdot
from crossblock.core.backend import get_namespace
from crossblock.core.pls.rules import AffineMap, ScoreRegression

# A principal axis of the predicted indicators with a smaller share of their variance is rounding.
MIN_VARIANCE_SHARE = 1e-12


@dataclass(frozen=True)
class BlockAverage:
    """Functions of the B H scores of some blocks, for every number of components.

    Attributes
    ----------
    regressions : of the targets on each block's own scores.
    covariance : (..., B H, B H) of the training scores, dividing by the total weight.
    """

    regressions: Sequence[ScoreRegression]
    covariance: Array

    def create_predictor(self) -> AffineMap:
        parts = [regression.create_predictor() for regression in self.regressions]
        slopes = get_namespace(self.covariance).concat([part.slopes for part in parts], axis=-1)
        return AffineMap(slopes / len(parts), parts[0].offsets)

    def create_rule(self, name: str) -> AffineMap:
        """A rule of `pls`, whose scores are the principal axes of the mean indicators."""
        xp, A = get_namespace(self.covariance), self.create_predictor().slopes
        if name == "max":
            absent = self.regressions[0].create_rule(name).offsets
            return AffineMap(A, absent)
        variance, axes = xp.linalg.eigh(A @ self.covariance[..., None, :, :] @ A.mT)
        variance = apply_mask(variance, variance > MIN_VARIANCE_SHARE * variance[..., -1:])
        projection = axes.mT @ A
        products = xp.concat([r.B * r.variance[..., None] for r in self.regressions], axis=-2)
        B = projection @ products[..., None, :, :] * invert_nonzero(variance)[..., None]
        mean = xp.broadcast_to(self.regressions[0].mean[..., None, :], variance.shape)
        rule = ScoreRegression(B, mean, variance, only_largest=True).create_rule(
            "mahalanobis" if name == "shrunk" else name
        )
        offsets = rule.offsets[..., 0, :]
        if name == "shrunk":
            offsets = offsets * xp.where(mean > 0, self._compute_shrinkage(), 1.0)
        return AffineMap(rule.slopes[..., 0, :, :] @ projection, offsets)

    def _compute_shrinkage(self) -> Array:
        """(..., sizes, k) the blocks' shrinkages, weighted by their shares of each centroid."""
        shrunk, fitted = [], []
        for regression in self.regressions:
            b = regression.create_predictor().slopes
            fitted.append(vecdot(b * regression.variance[..., None, None, :], b))
            shrunk.append(fitted[-1] * regression._compute_shrinkage())
        return sum(shrunk[1:], shrunk[0]) * invert_nonzero(sum(fitted[1:], fitted[0]))
