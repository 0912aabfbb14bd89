"""Deflated components in the records of the SVD, and their use on new rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from crossblock.core.arrays import Array, invert_nonzero, invert_root, vecdot
from crossblock.core.backend import get_namespace, to_host
from crossblock.core.deflation.fit import (
    DeflatedComponents,
    DeflationSettings,
    TableComponents,
    normalize_scores,
)
from crossblock.core.preprocessing.covariates import BasisTransform
from crossblock.core.svd.gsvd import Decomposition, Factors, compute_score_scale
from crossblock.core.svd.normalized_table import NormalizedTable
from crossblock.core.svd.operands import SVDOperand


@dataclass(frozen=True, kw_only=True)
class DeflatedFactors(Factors):
    """One table's part. Its `inertias` are the sums of squares of its own columns.

    Attributes
    ----------
    rotations : (F, H, width) applied to a row's profile or standardised values.
    score_unit : (F, 1) the result is multiplied by the root of this times the row's total.
    loadings : (F, H, width) the regression of the normalised columns on the deflating scores.
    explained : (F, H, width) the part of `inertias` that each of those scores explains.
    transitions : (F, H, n) what projects a supplementary variable among those of the other table.
    basis : of any covariates. It differs between tables whose rows have different masses.
    """

    type_tag: ClassVar[str] = "deflated-factors"

    rotations: Array
    score_unit: Array
    loadings: Array
    explained: Array
    transitions: Array
    basis: BasisTransform | None

    @property
    def transition_terms(self) -> tuple[Array, Array | float]:
        return self.transitions, 1.0

    def compute_squared_cosines(self, singular_values: Array) -> Array:
        return self.explained * invert_nonzero(self.inertias)[:, None, :]

    def project_rows(self, operand: SVDOperand, vectors: Array | None) -> Array:
        """(H, n) scores of new rows, on the host. `vectors` (r, n) is the `basis` at those rows."""
        transform, rotations = operand.backend.convert_record((self.transform, self.rotations))
        (totals,) = to_host(operand.compute_totals(operand.unit_weights, transform))
        scores = to_host(operand.multiply_right(transform, rotations))[0] * invert_nonzero(totals)
        if vectors is not None and self.effects is not None:
            scores -= self.effects[0] @ vectors
        return scores * np.sqrt(totals * self.score_unit[0])


@dataclass(frozen=True, kw_only=True)
class DeflatedDecomposition(Decomposition):
    """Its `eigenvalues` are those of the fitted components only.

    Attributes
    ----------
    coefficients : (F, H, q) the regression of the normalised Y on the scores of X.
    y_explained : (F, H) the shares of Y's sum of squares that it explains.
    column_effects : (F, q, r) the regression of Y's normalised columns on Y's basis.
    """

    type_tag: ClassVar[str] = "deflated-decomposition"

    x: DeflatedFactors
    y: DeflatedFactors
    coefficients: Array
    y_explained: Array
    column_effects: Array | None
    is_converged: bool

    def predict_columns(self, scores: Array, totals: Array, vectors: Array | None) -> Array:
        """(n, q) columns of Y, normalised but not weighted, from the first X `scores` (h, n).

        `totals` (n,) are those of the rows of Y, and `vectors` (r, n) is Y's basis at them.
        """
        scores = scores * invert_root(totals * self.y.score_unit[0])
        predicted = scores.T @ self.coefficients[0, : len(scores)]
        if vectors is not None and self.column_effects is not None:
            predicted += (self.column_effects[0] @ vectors).T
        return predicted


def create_decomposition(
    x: NormalizedTable,
    y: NormalizedTable,
    components: DeflatedComponents,
    settings: DeflationSettings,
) -> DeflatedDecomposition:
    """The record of `components`."""
    xp, values, W = get_namespace(x.W), components.singular_values, x.W
    t, s, coefficients = components.x.scores, components.y.scores, components.coefficients
    y_axes = s if settings.mode == "canonical" else t
    x_factors = _create_factors(x, components.x, t, compute_transitions(y, t, y_axes))
    y_factors = _create_factors(y, components.y, y_axes, compute_transitions(x, s, t))
    predicted_squares = vecdot(t * W[:, None, :], t) * vecdot(coefficients, coefficients)
    y_squares = xp.sum(y_factors.inertias, axis=1, keepdims=True)
    return DeflatedDecomposition(
        values,
        values**2,
        x=x_factors,
        y=y_factors,
        basis=x_factors.basis,
        coefficients=coefficients,
        y_explained=predicted_squares * invert_nonzero(y_squares),
        column_effects=None if y.basis is None else y.basis.compute_effects(y.compute_columns()),
        is_converged=components.is_converged,
    )


def compute_transitions(table: NormalizedTable, partners: Array, axes: Array) -> Array:
    """What the SVD's transition formula needs to project a further column of `table`.

    Such a column is deflated by the earlier `axes` (F, H, n), and multiplied by the other table's
    scores `partners`. Deflating the partners instead gives the same product.
    """
    xp, axes = get_namespace(axes), normalize_scores(axes, table.W)
    partners = partners - xp.tril(partners * table.W[:, None, :] @ axes.mT, k=-1) @ axes
    transitions = table.centre_rows(partners * invert_nonzero(table.row_scales))
    return transitions * compute_score_scale(table.operand, table.W)


def _create_factors(
    table: NormalizedTable, part: TableComponents, axes: Array, transitions: Array
) -> DeflatedFactors:
    """`axes` (F, H, n) are the scores that deflate the table."""
    inverse_roots, scale = invert_root(table.masses)[:, None, :], table.score_scale
    axis_squares, basis = vecdot(axes * table.W[:, None, :], axes), table.basis
    return DeflatedFactors(
        table.transform,
        table.masses,
        part.weights * inverse_roots,
        table.compute_squares(),
        part.scores * scale,
        table.totals,
        None if basis is None else basis.compute_effects(table.combine_columns(part.rotations)),
        rotations=part.rotations * inverse_roots,
        score_unit=(table.total_unit[..., None] * scale**2)[..., 0],
        loadings=part.loadings,
        explained=part.loadings**2 * axis_squares[..., None],
        transitions=transitions,
        basis=None if basis is None else basis.transform,
    )
