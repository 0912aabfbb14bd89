"""The one PLS recursion, in the form of Dayal and MacGregor (1997), which never deflates X.

With S = Y'X, each component takes a unit weight u and computes

    r = u - sum_j (p_j . u) r_j     the rotation: the scores are t = X r
    p = X'X r / t't                 the X loading
    q = S u / t't                   the Y loading

and then subtracts t't q p' from S. Dense and sparse PLS differ only in how they choose u. Arrays
have the batch axes (F, L) in front; a single fit is a batch of one.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from crossblock.core.arrays import (
    Array,
    apply_mask,
    invert_nonzero,
    invert_root,
    is_all_true,
    matvec,
    take_indices,
    take_rows,
    vecdot,
    vecmat,
)
from crossblock.core.backend import cast_like
from crossblock.core.pls.eigen import find_leading_eigenpair
from crossblock.core.pls.response import Response, ResponseScaling
from crossblock.core.pls.rules import FitGeometry, ScoreRegression
from crossblock.core.pls.strategies import ProductStrategy

# A component that explains less of Y's sum of squares than this consists of rounding errors.
NEGLIGIBLE_SHARE = 1e-23


class Component(NamedTuple):
    """One more component. It is all zeros where X or Y has no variance left."""

    u: Array
    r: Array
    p: Array | None
    q: Array
    tt: Array
    t: Array | None


@dataclass
class RecursionState:
    """A batch of fits after `h` components. Arrays are allocated for H components.

    S is (F, L, q, d); U, R and P are (F, L, H, d); Q and V are (F, L, H, q); tt is (F, L, H); and
    T is (F, L, H, n) in the strategies that compute the scores anyway. U and V are filled only if
    the coordinates are the variables. The last row of P may be unfilled unless that holds and
    `has_all_loadings` is set.
    """

    strategy: ProductStrategy
    y: ResponseScaling
    S: Array
    U: Array
    R: Array
    P: Array
    Q: Array
    V: Array
    tt: Array
    has_all_loadings: bool
    T: Array | None = None
    h: int = 0
    converged: bool = True

    @classmethod
    def from_response(
        cls, strategy: ProductStrategy, Y: Response, is_scaled: bool, H: int, has_all_loadings: bool
    ) -> RecursionState:
        y = Y.fit_scaling(strategy.W, is_scaled, strategy.basis)
        S = y.standardize_products(strategy.multiply_response(Y.carried, y.centre))
        return cls.from_products(strategy, y, S, H, has_all_loadings)

    @classmethod
    def from_products(
        cls, strategy: ProductStrategy, y: ResponseScaling, S: Array, H: int, has_all_loadings: bool
    ) -> RecursionState:
        F, L, q, d = S.shape
        shapes = *[(F, L, H, d)] * 3, (F, L, H, q), (F, L, H, q), (F, L, H)
        U, R, P, Q, V, tt = (
            strategy.xp.empty(shape, dtype=S.dtype, device=S.device) for shape in shapes
        )
        return cls(strategy, y, S, U, R, P, Q, V, tt, has_all_loadings)

    @property
    def regression(self) -> ScoreRegression:
        """(F, L) regressions of Y on the scores."""
        strategy, geometry, y = self.strategy, None, self.y
        if self.has_all_loadings:
            xp = strategy.xp
            explained = xp.cumulative_sum(
                strategy.compute_explained(self.P, self.T, self.tt), axis=-1
            )
            total = strategy.scaling.total_squares[..., None]
            geometry = FitGeometry(strategy.compute_gram(self.R), total - explained, y.total)
        return ScoreRegression(
            y.restore_units(self.Q), y.mean, self.tt / y.total, geometry=geometry
        )

    def select_targets(self, indices: Array) -> RecursionState:
        """A copy with only some of the L target vectors."""

        def select_fields(record: object, names: Iterable[str]) -> dict[str, Any]:
            values = {name: vars(record)[name] for name in names}
            return {k: take_indices(v, indices, 1) for k, v in values.items() if v is not None}

        y_names = "centre", "forward", "inverse", "mean", "scale", "squares", "effects"
        y = replace(self.y, **select_fields(self.y, y_names))
        return replace(self, y=y, **select_fields(self, ("S", "U", "R", "P", "Q", "V", "tt", "T")))

    def compute_scores(self, rows: Array | None = None) -> Array:
        """(F, L, H, r) scores of each resample's `rows` (F, r), or of every row."""
        if self.T is None:
            return self.strategy.compute_scores(self.R, rows)
        return self.T if rows is None else take_rows(self.T, rows)

    def predict_from_covariates(self, rows: Array) -> Array | None:
        """(F, L, k, r) what covariates add to the prediction of each resample's `rows` (F, r)."""
        if self.y.effects is None or self.strategy.basis is None:
            return None
        return self.y.effects @ take_rows(self.strategy.basis.vectors, rows)[:, None, ...]


def find_dense_weights(state: RecursionState) -> tuple[Array, Array]:
    """The leading singular vectors u and v of S, exactly, from the smaller of SS' and S'S."""
    S, strategy = state.S, state.strategy
    q, d = S.shape[-2:]
    if q == 1:
        return S[..., 0, :] * invert_root(strategy.compute_inner(S, S)), strategy.xp.ones_like(
            S[..., 0]
        )
    if q > d and strategy.is_euclidean:
        eigenvalue, u = find_leading_eigenpair(S.mT @ S)
        return u, matvec(S, u) * invert_root(eigenvalue[..., None])
    eigenvalue, v = find_leading_eigenpair(strategy.compute_gram(S))
    return vecmat(v * invert_root(eigenvalue[..., None]), S), v


def compute_component(state: RecursionState, u: Array, *, needs_loading: bool = True) -> Component:
    """The component that the weight u would add. Several candidates may share one state.

    Only a later component needs the X loading, which is half the work in some strategies.
    """
    strategy, h = state.strategy, state.h
    r = u
    if h:
        r = u - vecmat(
            strategy.compute_inner(state.P[..., :h, :], u[..., None, :]), state.R[..., :h, :]
        )
    t = strategy.multiply_rotation(r)
    p: Array | None
    if t is None:
        p = strategy.multiply_gram(r, t)
        tt = strategy.compute_inner(r, p)
    else:
        p = strategy.multiply_gram(r, t) if needs_loading else None
        tt = vecdot(t * strategy.row_weights, t)
    Yt = strategy.compute_inner(state.S, u[..., None, :])
    is_above_tolerance = strategy.exceeds_rounding(tt, u) & (
        vecdot(Yt, Yt) > NEGLIGIBLE_SHARE * state.y.squares * tt
    )
    if is_all_true(is_above_tolerance):
        inverse = 1 / tt[..., None]
    else:
        mask = is_above_tolerance[..., None]
        u, r, tt = apply_mask(u, mask), apply_mask(r, mask), apply_mask(tt, is_above_tolerance)
        t = None if t is None else apply_mask(t, mask)
        inverse = invert_nonzero(tt)[..., None]
    if p is not None:
        p *= cast_like(inverse, p)
    return Component(u, r, p, Yt * inverse, tt, t)


def add_component(state: RecursionState, u: Array, v: Array) -> None:
    """Add the component with X weight u and Y weight v."""
    h, is_last = state.h, state.h + 1 == state.tt.shape[-1]
    needs_loading = not is_last or (state.has_all_loadings and state.strategy.is_by_variable)
    u, r, p, q, tt, t = compute_component(state, u, needs_loading=needs_loading)
    state.R[..., h, :], state.Q[..., h, :], state.tt[..., h] = r, q, tt
    if state.strategy.is_by_variable:
        state.U[..., h, :], state.V[..., h, :] = u, v
    if t is not None:
        if state.T is None:
            state.T = state.strategy.xp.empty(
                (*state.tt.shape, t.shape[-1]), dtype=t.dtype, device=t.device
            )
        state.T[..., h, :] = t
    if p is not None:
        state.P[..., h, :] = p
        if not is_last:
            state.S -= cast_like(tt[..., None] * q, p)[..., None] * p[..., None, :]
    state.h += 1
