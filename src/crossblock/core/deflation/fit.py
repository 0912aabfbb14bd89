"""The components of two normalised tables, for a batch of resamples.

Each component is the leading singular pair (u, v) of S = Y'X, with the scores t = X u and s = Y v.
X is then deflated by t. Regression deflates Y by t too, which is the recursion of `pls`. The
canonical mode deflates Y by s: with the loading d = Y's / s's, that also multiplies S by I - dv'.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from crossblock.core.arrays import (
    Array,
    apply_mask,
    clip_below,
    compute_leading_signs,
    invert_nonzero,
    invert_root,
    matvec,
    sum_weights,
    vecdot,
    vecmat,
)
from crossblock.core.backend import get_namespace
from crossblock.core.pls.recursion import RecursionState, add_component, find_dense_weights
from crossblock.core.pls.response import ResponseScaling
from crossblock.core.pls.sparsity import SparsityConstraint
from crossblock.core.pls.strategies import ProductStrategy
from crossblock.core.svd.cross_product import NEGLIGIBLE_SHARE
from crossblock.core.svd.normalized_table import NormalizedTable


@dataclass(frozen=True)
class DeflationSettings:
    mode: Literal["canonical", "regression"]
    sparsity: SparsityConstraint | None = None

    def compresses_y(self, n: int, x_width: int, y_width: int) -> bool:
        """Whether n orthonormal combinations replace the columns of Y, so that S stays small."""
        return min(x_width, y_width) > n and not (self.sparsity and self.sparsity.keep_y)


def is_y_much_wider(n: int, x_width: int, y_width: int) -> bool:
    """Whether X is made dense, in place of Y."""
    return x_width <= min(n, y_width / 4)


@dataclass(frozen=True)
class DenseTable:
    """The products of a `NormalizedTable`, from its `columns` (F, width, n)."""

    columns: Array
    W: Array

    def multiply_right(self, A: Array) -> Array:
        return A @ self.columns

    def multiply_left(self, B: Array) -> Array:
        return B @ self.columns.mT

    def compute_squares(self) -> Array:
        return matvec(self.columns * self.columns, self.W)


class TableStrategy(ProductStrategy):
    """The direct strategy for a `NormalizedTable`, which has fitted its own scaling."""

    def __init__(self, table: NormalizedTable) -> None:
        self.table, self.W, self.xp = table, table.W, get_namespace(table.W)
        self.row_weights = table.W[:, None, :]

    def multiply_response(self, Y: Array, centre: Array) -> Array:
        """Y (F, q, n) is each resample's own normalised table, so its `centre` is 0."""
        return self.table.multiply_left(Y * self.row_weights)[:, None, ...]

    def multiply_rotation(self, r: Array) -> Array:
        return self.table.multiply_right(r)

    def multiply_gram(self, r: Array, t: Array | None) -> Array:
        assert t is not None
        return self.table.multiply_left(t * self.row_weights)

    def exceeds_rounding(self, tt: Array, u: Array) -> Array:
        """`deflate_tables` has already masked a negligible component."""
        return tt > 0


class TableComponents(NamedTuple):
    """One table's unit `weights`, `rotations` and `loadings` (F, H, width), and `scores` (F, H, n).

    In regression, Y's loadings are on the scores of X, and its rotations are its weights.
    """

    weights: Array
    rotations: Array
    loadings: Array
    scores: Array


class DeflatedComponents(NamedTuple):
    """`singular_values` (F, H) are 0 beyond the rank. `coefficients` (F, H, q) regress Y on t."""

    singular_values: Array
    x: TableComponents
    y: TableComponents
    coefficients: Array
    is_converged: bool


def create_state(strategy: TableStrategy, S: Array, y_squares: Array, H: int) -> RecursionState:
    """The start of the recursion for S (F, L, q, p), and Y's sum of squares (F, 1)."""
    ones = strategy.xp.ones_like(S[..., 0])
    zeros, total = 0 * ones, sum_weights(strategy.W)[..., None]
    identity = ResponseScaling(
        total, zeros, ones[..., None], ones[..., None, :], zeros, ones, y_squares
    )
    return RecursionState.from_products(strategy, identity, S, H, has_all_loadings=True)


def compute_singular_values(S: Array, u: Array, v: Array, magnitude: Array | float) -> Array:
    """(F, L) v'S u, or 0 where that is rounding error beside `magnitude`."""
    values = vecdot(v, matvec(S, u))
    return apply_mask(values, values > NEGLIGIBLE_SHARE * magnitude)


def deflate_tables(
    x: NormalizedTable, y_table: NormalizedTable, H: int, settings: DeflationSettings
) -> DeflatedComponents:
    """Fit at most H components."""
    strategy, basis, n, p = TableStrategy(x), None, x.operand.n, x.operand.width
    xp, weights = strategy.xp, strategy.row_weights
    y: NormalizedTable | DenseTable = y_table
    if is_y_much_wider(n, p, y_table.operand.width):
        S = y.multiply_left(x.to_dense() * weights).mT[:, None, ...]
    else:
        Y = y_table.to_dense()
        if settings.compresses_y(n, p, Y.shape[1]):
            basis, Y = xp.linalg.qr(Y)
        y, S = DenseTable(Y, x.W), strategy.multiply_response(Y, 0 * x.total_unit)
    y_squares = xp.sum(y.compute_squares(), axis=1, keepdims=True)
    state = create_state(strategy, S, y_squares, H)
    singular_values, y_scores = xp.zeros_like(state.tt[:, 0, :]), []
    y_rotations, y_loadings = xp.zeros_like(state.V[:, 0, ...]), xp.zeros_like(state.V[:, 0, ...])
    unit, inverse_roots = x.operand.unit, invert_root(x.masses)[:, None, :]
    find_weights = settings.sparsity.find_weights if settings.sparsity else find_dense_weights
    for h in range(H):
        u, v = find_weights(state)
        values = compute_singular_values(state.S, u, v, clip_below(singular_values[:, :1], unit))
        if h and not xp.any(values > 0):
            break
        signs = apply_mask(compute_leading_signs(u * inverse_roots), values > 0)[..., None]
        u, v = u * signs, v * signs
        add_component(state, u, v)
        assert state.T is not None
        singular_values[:, h], v = values[:, 0], v[:, 0, :]
        if settings.mode == "regression":
            y_rotations[:, h, :], y_loadings[:, h, :] = v, state.Q[:, 0, h, :]
            earlier = vecmat(matvec(y_loadings[:, :h, :], v), state.T[:, 0, :h, :])
            y_scores.append(y.multiply_right(v[:, None, :])[:, 0, :] - earlier)
            continue
        rotation = v - vecmat(matvec(y_loadings[:, :h, :], v), y_rotations[:, :h, :])
        y_scores.append(s := y.multiply_right(rotation[:, None, :])[:, 0, :])
        products = y.multiply_left(s[:, None, :] * weights)[:, 0, :]
        loading = products * invert_nonzero(vecdot(s * x.W, s))[:, None]
        y_rotations[:, h, :], y_loadings[:, h, :] = rotation, loading
        state.S -= loading[:, None, :, None] * vecmat(v[:, None, :], state.S)[..., None, :]
    assert state.T is not None
    H = state.h
    U, R, P, T, V = (a[:, 0, :H, :] for a in (state.U, state.R, state.P, state.T, state.V))
    coefficients = y.multiply_left(T * weights) * invert_nonzero(state.tt[:, 0, :H])[..., None]
    V, y_rotations, y_loadings, coefficients = (
        a[:, :H, :] if basis is None else a[:, :H, :] @ basis.mT
        for a in (V, y_rotations, y_loadings, coefficients)
    )
    return DeflatedComponents(
        singular_values[:, :H],
        TableComponents(U, R, P, T),
        TableComponents(V, y_rotations, y_loadings, xp.stack(y_scores, axis=1)),
        coefficients,
        state.converged,
    )


def normalize_scores(scores: Array, W: Array) -> Array:
    """Scores (F, H, n) of unit length under the row weights W."""
    return scores * invert_root(vecdot(scores * W[:, None, :], scores))[..., None]
