"""From scores to predictions and classes, for every number of components at once.

Predictions and all class rules are affine in the scores. Only the calibrated rule needs the
training rows: class centroids follow from the Y loadings, and the within-class covariance from the
centroids.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from crossblock.core.arrays import (
    Array,
    clip_below,
    compute_gram,
    invert_nonzero,
    invert_root,
    vecdot,
)
from crossblock.core.backend import cast_like, get_namespace
from crossblock.core.pls.eigen import find_eigenpairs

CLASSIC_RULES = ("max", "centroid", "mahalanobis")
RULES = (*CLASSIC_RULES, "shrunk", "calibrated")
# On wide data the within-class covariance is nearly singular, and its inverse would amplify noise.
MIN_EIGENVALUE = 0.01


@dataclass(frozen=True)
class AffineMap:
    """For each fit and model size, an affine function of the H scores.

    `slopes` is (..., sizes, k, H) and `offsets` (..., sizes, k).
    """

    type_tag: ClassVar[str] = "affine-map"

    slopes: Array
    offsets: Array

    def __call__(self, T: Array) -> Array:
        """(..., sizes, k, m) values for scores T (..., H, m)."""
        xp, (*batch_shape, size_count, k, H) = get_namespace(T), self.slopes.shape
        values = xp.reshape(self.slopes, (*batch_shape, size_count * k, H)) @ T
        values = xp.reshape(values, (*batch_shape, size_count, k, -1))
        values += self.offsets[..., None]
        return values

    def __getitem__(self, index: tuple[slice | int, ...]) -> AffineMap:
        """Index the leading axes."""
        return AffineMap(self.slopes[*index, ...], self.offsets[*index, ...])


def compute_class_indices(values: Array) -> Array:
    """The class with the largest of values (..., k, m), the first on a tie."""
    # argmax would iterate over the short class axis for each row, which is several times slower.
    best = values[..., 0, :]
    indices = np.zeros(best.shape, np.min_scalar_type(values.shape[-2]))
    for c in range(1, values.shape[-2]):
        np.maximum(indices, (values[..., c, :] > best) * indices.dtype.type(c), out=indices)
        best = np.maximum(best, values[..., c, :])
    return indices


@dataclass(frozen=True)
class FitGeometry:
    """What the shrunk rule needs to know of X.

    Attributes
    ----------
    rotation_gram : (..., H, H) inner products of the rotations.
    residual_squares : (..., H) sum of squares of X that is left after each component.
    total : (..., 1) sum of the row weights.
    """

    rotation_gram: Array
    residual_squares: Array
    total: Array


@dataclass(frozen=True)
class ScoreRegression:
    """The regression of Y on the scores, for any batch of fits.

    Attributes
    ----------
    B : (..., H, k) slopes, in Y's own units.
    mean : (..., k) means of Y; for classes, their shares.
    variance : (..., H) of the scores, dividing by the total weight.
    only_largest : whether to skip the models with fewer than H components.
    """

    B: Array
    mean: Array
    variance: Array
    only_largest: bool = False
    geometry: FitGeometry | None = None

    @cached_property
    def centroids(self) -> Array:
        """(..., k, H) class means of the scores."""
        return self.B.mT * self.variance[..., None, :] * invert_nonzero(self.mean)[..., None]

    def create_predictor(self) -> AffineMap:
        slopes = self._expand_sizes(self.B.mT)
        return AffineMap(
            slopes, get_namespace(slopes).broadcast_to(self.mean[..., None, :], slopes.shape[:-1])
        )

    def create_rule(self, name: str) -> AffineMap:
        """Any rule but the calibrated one. It predicts the class with the largest value."""
        if name == "max":
            predictor = self.create_predictor()
            slopes, offsets = predictor.slopes, predictor.offsets
        else:
            G = self.centroids
            slopes = self._expand_sizes(G) if name == "centroid" else self._whitened_centroids
            offsets = -vecdot(slopes, G[..., None, :, :]) / 2
            if name == "shrunk":
                offsets *= self._compute_shrinkage()
        return AffineMap(
            slopes, get_namespace(slopes).where(self.mean[..., None, :] > 0, offsets, -math.inf)
        )

    def _compute_shrinkage(self) -> Array:
        """(..., sizes, k) the share of each class's centroid that new rows are expected to reach.

        A training row's fitted indicator includes the product of its own noise with itself, which
        a new row's lacks. That part is the residual variance times the squared coefficients.
        """
        assert self.geometry is not None
        xp, geometry, b, H = get_namespace(self.B), self.geometry, self.B.mT, self.B.shape[-2]
        # What each component adds to the quadratic form: its own term, and twice each earlier one.
        increments = geometry.rotation_gram * cast_like(2 * np.tri(H).T - np.eye(H), b)
        coefficient_squares = xp.cumulative_sum(b @ increments * b, axis=-1)
        fitted_squares = xp.cumulative_sum(
            b * b * (self.variance * geometry.total)[..., None, :], axis=-1
        )
        degrees_of_freedom = geometry.total - 1 - xp.cumulative_sum(xp.sign(self.variance), axis=-1)
        noise = clip_below(geometry.residual_squares, 0.0) / clip_below(degrees_of_freedom, 1.0)
        shares = 1 - noise[..., None, :] * coefficient_squares * invert_nonzero(fitted_squares)
        return clip_below(shares[..., H - 1 if self.only_largest else 0 :].mT, 0.0)

    def _expand_sizes(self, slopes: Array) -> Array:
        """(..., k, H) to (..., sizes, k, H), with zeros beyond each size."""
        slopes = slopes[..., None, :, :]
        return slopes if self.only_largest else slopes * self._size_masks

    @cached_property
    def _size_masks(self) -> Array:
        return cast_like(np.tri(self.B.shape[-2])[:, None], self.B)

    @cached_property
    def _whitened_centroids(self) -> Array:
        """The centroids times W^-1, with W the floored within-class covariance of the scores.

        Standardised, W = I - A'A for the k weighted centroids A, which sum to zero. In a basis of
        the other k - 1 dimensions, a problem of that order serves each model size.
        """
        G = self.centroids
        xp, identity = get_namespace(G), cast_like(np.eye(G.shape[-2]), G)
        root = xp.sqrt(self.mean)[..., None]
        inverse_deviation = invert_root(self.variance)[..., None, :]
        normal = root + identity[:, -1:]  # of the reflection that maps `root` to the last axis
        basis = identity[:, :-1] - normal * (normal[..., :-1, :] / normal[..., -1:, :]).mT
        A = self._expand_sizes(basis.mT @ (G * root * inverse_deviation))
        between, vectors = find_eigenpairs(compute_gram(A))
        inverse = (basis * invert_nonzero(root))[..., None, :, :] @ invert_floored(
            1 - between, vectors
        )
        return inverse @ A * inverse_deviation[..., None, :, :]


def invert_floored(values: Array, vectors: Array) -> Array:
    """The inverse of a matrix from its eigenpairs, with eigenvalues of at least MIN_EIGENVALUE."""
    return vectors / clip_below(values, MIN_EIGENVALUE)[..., None, :] @ vectors.mT
