"""A fitted PLS model variable by variable, and what is derived from it."""

from dataclasses import dataclass, replace
from typing import ClassVar

from crossblock.core.arrays import (
    Array,
    compute_leading_signs,
    invert_nonzero,
    invert_root,
    matvec,
    vecdot,
    vecmat,
)
from crossblock.core.backend import cast_like, get_namespace
from crossblock.core.bootstrap_moments import Estimates
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.pls.recursion import RecursionState
from crossblock.core.pls.rules import FitGeometry, ScoreRegression

_COMPONENT_FIELDS = ("weights", "rotations", "loadings", "y_weights", "y_loadings", "score_squares")


@dataclass(frozen=True)
class Components:
    """F fits. Weights and loadings are in standardised units.

    Attributes
    ----------
    transform : how X is standardised.
    weights, rotations, loadings : (F, H, p)
    y_weights, y_loadings : (F, H, k)
    score_squares : (F, H) sums of squares of the scores.
    x_squares : (F, p) sums of squares of the standardised columns of X.
    y_squares : (F, 1) sum of squares of the standardised Y.
    y_mean, y_scale : (F, k)
    total : (F, 1) sum of the row weights.
    column_mask : (F, p) the columns that the filters kept; None for all.
    """

    type_tag: ClassVar[str] = "components"

    transform: ColumnTransform
    weights: Array
    rotations: Array
    loadings: Array
    y_weights: Array
    y_loadings: Array
    score_squares: Array
    x_squares: Array
    y_squares: Array
    y_mean: Array
    y_scale: Array
    total: Array
    column_mask: Array | None = None

    @classmethod
    def from_state(cls, state: RecursionState, signs: Array | None = None) -> Components:
        """The fits of a state with one target vector. Fixes the signs of the state's components."""
        signs = (compute_leading_signs(state.U) if signs is None else signs)[..., None]
        for vectors in (state.U, state.R, state.P, state.Q, state.V, state.T):
            if vectors is not None:
                vectors *= signs
        return cls.from_unsigned_state(state)

    @classmethod
    def from_unsigned_state(cls, state: RecursionState) -> Components:
        """The same with arbitrary signs, for resamples."""
        y, scaling = state.y, state.strategy.scaling
        V, Q = (y.restore_units(M)[:, 0, ...] * invert_nonzero(y.scale) for M in (state.V, state.Q))
        return cls(
            transform=scaling.transform,
            weights=state.U[:, 0, ...],
            rotations=state.R[:, 0, ...],
            loadings=state.P[:, 0, ...],
            y_weights=V / y.unit,
            y_loadings=Q,
            score_squares=state.tt[:, 0, :],
            x_squares=scaling.squares,
            y_squares=y.squares * y.unit**2,
            y_mean=y.mean[:, 0, :],
            y_scale=y.scale[:, 0, :],
            total=y.total[:, 0, :],
            column_mask=state.strategy.X.column_mask,
        )

    def truncate_to(self, H: int) -> Components:
        """The model made of the first H components."""
        if self.weights.shape[1] == H:
            return self
        return replace(self, **{name: vars(self)[name][:, :H, ...] for name in _COMPONENT_FIELDS})

    @property
    def regression(self) -> ScoreRegression:
        B = self.y_loadings * self.y_scale[:, None, :]
        return ScoreRegression(B, self.y_mean, self.score_squares / self.total)

    @property
    def geometry(self) -> FitGeometry:
        xp = get_namespace(self.weights)
        total = xp.sum(self.x_squares, axis=1, keepdims=True)
        residual_squares = total * (1 - xp.cumulative_sum(self.x_explained, axis=-1))
        return FitGeometry(self.rotations @ self.rotations.mT, residual_squares, self.total)

    @property
    def coef(self) -> Array:
        """(F, k, p) in the units of X and Y."""
        coefficients = cast_like(self.regression.B.mT, self.rotations) @ self.rotations
        coefficients *= self.transform.slope[:, None, :]
        return coefficients

    @property
    def intercept(self) -> Array:
        return self.y_mean - matvec(self.coef, self.transform.origin + self.transform.centre)

    @property
    def x_explained(self) -> Array:
        """(F, H) shares of X's sum of squares."""
        total = get_namespace(self.weights).sum(self.x_squares, axis=1, keepdims=True)
        return self.score_squares * vecdot(self.loadings, self.loadings) * invert_nonzero(total)

    @property
    def y_explained(self) -> Array:
        """(F, H) shares of Y's sum of squares that the X scores predict."""
        return vecdot(self._fitted_y, self._fitted_y) * invert_nonzero(self.y_squares)

    @property
    def vip(self) -> Array:
        """(F, p) variable importance in projection."""
        return compute_importance(self.weights, self.y_explained, self.column_mask)

    @property
    def selectivity_ratio(self) -> Array:
        """(F, k, p) each variable's variance along a response's prediction, over the rest of it."""
        xp, directions = get_namespace(self.weights), self._fitted_y.mT
        directions = directions * invert_root(vecdot(directions, directions))[..., None]
        explained = (directions * xp.sqrt(self.score_squares)[:, None, :] @ self.loadings) ** 2
        squares = self.x_squares[:, None, :]
        return explained * invert_nonzero(xp.maximum(squares - explained, 1e-15 * squares))

    @property
    def _fitted_y(self) -> Array:
        """(F, H, k) the fitted standardised Y, in an orthonormal basis of the scores."""
        return self.y_loadings * get_namespace(self.weights).sqrt(self.score_squares)[..., None]


def compute_importance(vectors: Array, shares: Array, column_mask: Array | None = None) -> Array:
    """Root mean square of unit `vectors` (F, H, p), weighted by `shares`.

    Its squares average 1 over the columns in `column_mask`, or over all.
    """
    xp = get_namespace(vectors)
    shares = shares * invert_nonzero(xp.sum(shares, axis=1, keepdims=True))
    count = (
        vectors.shape[-1]
        if column_mask is None
        else xp.sum(xp.astype(column_mask, shares.dtype), axis=1, keepdims=True)
    )
    return xp.sqrt(vecmat(cast_like(count * shares, vectors), vectors * vectors))


def summarize_components(components: Components) -> Estimates:
    """What the bootstrap follows in a PLS model."""
    family = {"x_weights": components.weights, "x_loadings": components.loadings}
    family |= {"y_weights": components.y_weights, "y_loadings": components.y_loadings}
    return Estimates({"vip": components.vip, "coef": components.coef}, (family,))
