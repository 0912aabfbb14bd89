"""The generalised SVD of the cross-product of two tables, for a batch of resamples.

The narrower table is held whole, as Z, and multiplied by the chunks of the wider one.
Adjusting Z for covariates adjusts the product for both tables, because that is a projection.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from crossblock.core.arrays import (
    Array,
    clip_below,
    compute_leading_signs,
    invert_nonzero,
    invert_root,
    sum_weights,
    take_rows,
    vecmat,
)
from crossblock.core.backend import cast_like, get_namespace, to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.preprocessing.covariates import BasisTransform, Covariates
from crossblock.core.svd.cross_product import NEGLIGIBLE_SHARE, CrossProduct
from crossblock.core.svd.operands import RowWeighting, SVDOperand
from crossblock.core.tolerances import ROUNDING


@dataclass(frozen=True)
class Factors:
    """One table's part in F decompositions.

    Attributes
    ----------
    transform : how the table is coded or scaled.
    masses : (F, width), all 1 for PLSC.
    weights : (F, H, width) saliences, or standard coordinates.
    inertias : (F, width) each column's part of the sum of squares of M.
    scores : (F, H, n) latent variables.
    totals : (F, n) what each row was divided by.
    effects : (F, H, r) what was subtracted from the scores, on the covariates' basis.
    """

    type_tag: ClassVar[str] = "factors"

    transform: ColumnTransform
    masses: Array
    weights: Array
    inertias: Array
    scores: Array
    totals: Array
    effects: Array | None = None

    @property
    def transition_terms(self) -> tuple[Array, Array | float]:
        """The `scores` and `totals` of the transition formula."""
        return self.scores, self.totals

    def compute_squared_cosines(self, singular_values: Array) -> Array:
        """(F, H, width) shares of each column's inertia, for singular values (F, H, 1)."""
        # The inertia of a column at the origin consists of rounding errors.
        inertias = self.inertias * (
            self.inertias > NEGLIGIBLE_SHARE**2 * singular_values[:, 0] ** 2
        )
        return (self.weights * singular_values) ** 2 * (self.masses * invert_nonzero(inertias))[
            :, None
        ]


@dataclass(frozen=True)
class Decomposition:
    """`singular_values` (F, H), 0 beyond the rank, and all their squares as `eigenvalues`."""

    type_tag: ClassVar[str] = "decomposition"

    singular_values: Array
    eigenvalues: Array
    x: Factors
    y: Factors
    basis: BasisTransform | None = None


class TableSVD:
    """The first H components, or all. `weights`, `masses` and `totals` are by side: "x" or "y".

    The signs are arbitrary until `create_decomposition`. That and the scores need `needs_scores`.
    """

    def __init__(
        self,
        x: SVDOperand,
        y: SVDOperand,
        W: Array,
        H: int | None,
        covariates: Covariates | None,
        *,
        needs_scores: bool = True,
    ) -> None:
        self.W = W = x.backend.convert_floats(W)
        x, y = x.prepare_resamples(W), y.prepare_resamples(W)
        self.weighting = weighting = RowWeighting.from_operands(x, y, W, covariates)
        self.wide_side, self.narrow_side = ("x", "y") if x.width >= y.width else ("y", "x")
        operands = {"x": x.scale_columns(weighting.basis), "y": y.scale_columns(weighting.basis)}
        wide, narrow = operands[self.wide_side], operands[self.narrow_side]
        self.wide, self.totals = wide, dict(zip("xy", weighting.totals, strict=True))
        self.transform = narrow.fit_transform(W)
        self.coded = narrow.to_dense(self.transform)
        Z, masses = narrow.normalize_columns(
            self.coded, self.totals[self.narrow_side], weighting.weights
        )
        for needs_qr in (False, True):
            is_approximate = not (needs_qr or needs_scores)
            self.expand, columns = _compress_columns(Z, masses, narrow, wide, W, is_approximate)
            # A fit of every component would nearly always need the second attempt.
            is_exact = needs_qr or (needs_scores and (H or wide.n) >= columns.shape[1])
            blocks, unit = [(wide, W, self._weight_columns(columns))], x.unit * y.unit
            product = CrossProduct(blocks, H, unit, is_exact=is_exact, needs_inertias=needs_scores)
            if product.is_accurate:
                break
        self.product, self.singular_values = product, product.singular_values
        weights, self.wide_scores = product.combine_rows(
            product.transitions, needs_scores=needs_scores
        )
        narrow_weights = self.expand(product.leading_vectors) * invert_root(masses)[:, None, :]
        self.weights = {self.wide_side: weights, self.narrow_side: narrow_weights}
        self.masses = {self.wide_side: product.assemble_masses(), self.narrow_side: masses}

    def compute_scores(self, side: str) -> Array:
        """One table's unadjusted latent variables."""
        is_wide, scale = side == self.wide_side, compute_score_scale(self.wide, self.W)
        products = self.wide_scores[0] if is_wide else self.weights[side] @ self.coded.mT
        return products * invert_nonzero(self.totals[side])[:, None, :] * scale

    def create_decomposition(self) -> Decomposition:
        product, basis = self.product, self.weighting.basis
        signs, squares = compute_leading_signs(self.weights["x"])[..., None], product.values**2

        def create_factors(side: str) -> Factors:
            if side == self.wide_side:
                (transform,), inertias = product.assemble_transforms(), product.assemble_inertias()
            else:
                transform = self.transform
                inertias = vecmat(squares, self.expand(product.vectors) ** 2)
            masses, scores = self.masses[side], self.compute_scores(side) * signs
            return Factors(
                transform,
                get_namespace(inertias).ones_like(inertias) if masses is None else masses,
                self.weights[side] * signs,
                inertias,
                self.weighting.adjust_rows(scores),
                self.totals[side],
                None if basis is None else basis.compute_effects(scores),
            )

        x, y = create_factors("x"), create_factors("y")
        return Decomposition(
            self.singular_values, squares, x, y, None if basis is None else basis.transform
        )

    def _weight_columns(self, Z: Array) -> Array:
        """B of the `CrossProduct`."""
        inverse_totals = invert_nonzero(self.totals[self.wide_side])
        row_weights = (self.weighting.weights * inverse_totals)[:, None, :]
        B = self.weighting.adjust_rows(Z) * row_weights
        return get_namespace(B).concat([B, row_weights], axis=1) if self.wide.has_profiles else B


def compute_score_scale(operand: SVDOperand, W: Array) -> Array | float:
    """PLSCA's latent variables are divided by root n, so that lx'ly is the singular value."""
    return invert_root(sum_weights(W))[..., None] if operand.has_profiles else 1.0


def _compress_columns(
    Z: Array, masses: Array, narrow: SVDOperand, wide: SVDOperand, W: Array, is_approximate: bool
) -> tuple[Callable[[Array], Array], Array]:
    """Z in an orthonormal basis of its columns, if that saves work, and the map from that basis."""
    basis = None
    if narrow.width > narrow.n:
        if is_approximate:
            return _compress_used_rows(Z, W)
        basis, Z = get_namespace(Z).linalg.qr(Z)
    elif wide.width > 4 * narrow.width:
        basis, Z = narrow.compute_basis(masses), narrow.reduce_columns(Z, masses)
    return (lambda vectors: vectors if basis is None else vectors @ basis.mT), Z


def _compress_used_rows(Z: Array, W: Array) -> tuple[Callable[[Array], Array], Array]:
    """The same for only the rows that have weight, which are two thirds of a bootstrap draw.

    Cholesky's R of Z'Z is that of the QR decomposition, ten times as fast but with half the digits.
    """
    xp, is_unused = get_namespace(Z), to_host(W) == 0
    order, count = np.argsort(is_unused, axis=1), W.shape[1] - is_unused.sum(axis=1).min()
    used = take_rows(Z, order[:, :count])
    gram = used.mT @ used
    ridge = clip_below(ROUNDING * xp.linalg.trace(gram), 1e-300)[:, None, None]
    R = xp.linalg.cholesky(gram + ridge * cast_like(np.eye(count), gram)).mT
    # A row without weight may take any column of R.
    columns = take_rows(R, np.argsort(order, axis=1) % count)
    return (lambda vectors: (used @ xp.linalg.solve(R, vectors.mT)).mT), columns
