"""Projecting new rows and supplementary variables on a decomposition."""

from functools import partial

import numpy as np

from crossblock.core.arrays import Array, invert_nonzero
from crossblock.core.backend import to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.preprocessing.coding import CodedColumns
from crossblock.core.svd.cross_product import NEGLIGIBLE_SHARE
from crossblock.core.svd.gsvd import Factors, compute_score_scale
from crossblock.core.svd.operands import SVDOperand


def project_rows(operand: SVDOperand, fitted: Factors) -> Array:
    """(H, n) latent variables of new rows, on the operand's backend."""
    backend = operand.backend
    transform, weights = backend.convert_record((fitted.transform, fitted.weights))
    totals = operand.compute_totals(operand.unit_weights, transform)
    scale = compute_score_scale(operand, backend.convert_floats(np.ones_like(fitted.totals)))
    return (
        operand.multiply_right(transform, weights) * invert_nonzero(totals)[:, None, :] * scale
    )[0, ...]


def project_supplementary_variables(
    V: SVDOperand, W: Array, scores: Array, totals: Array | float = 1.0
) -> tuple[Array, Array]:
    """Supplementary columns' factor scores (F, H, width) and masses, by the transition formula.

    `scores` (F, H, n) and `totals` are the other table's latent variables and row totals.
    """
    backend = V.backend
    xp, W = backend.namespace, backend.convert_floats(W)
    V, (scores, totals) = V.prepare_resamples(W), backend.convert_record((scores, totals))
    transform, row_weights = V.fit_transform(W), (W * totals)[:, None, :]
    if not V.has_profiles:
        products = V.multiply_left(transform, scores * row_weights, is_centred=True)
        return products, xp.ones_like(transform.slope)
    B = xp.concat([scores / compute_score_scale(V, W) * row_weights, row_weights], axis=1)
    products = V.multiply_left(transform, B)
    masses = products[:, -1, :]
    return products[:, :-1, :] * invert_nonzero(masses)[:, None, :], masses


def correlate_variables(V: SVDOperand, scores: Array) -> Array:
    """(H, width) Pearson correlations of coded columns with latent variables (H, n)."""
    work = partial(_correlate_chunk, _standardize_rows(scores))
    return V.assemble_columns(V.map_transformed(work, V.fit_transform(V.unit_weights)))


def _correlate_chunk(unit_scores: Array, transform: ColumnTransform, chunk: CodedColumns) -> Array:
    return unit_scores @ _standardize_rows(to_host(chunk.matrix.to_dense(transform))[0].T).T


def _standardize_rows(rows: Array) -> Array:
    centred = rows - rows.mean(axis=1, keepdims=True)
    spread, magnitude = (np.linalg.vector_norm(a, axis=1, keepdims=True) for a in (centred, rows))
    return centred * invert_nonzero(spread * (spread > NEGLIGIBLE_SHARE * magnitude))
