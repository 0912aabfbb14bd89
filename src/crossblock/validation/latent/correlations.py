"""Correlations of coded columns with latent variables, and their intervals."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from scipy.special import stdtrit

from crossblock.core.arrays import Array, invert_root
from crossblock.core.backend import to_host
from crossblock.core.preprocessing.covariates import Covariates
from crossblock.core.tolerances import ROUNDING
from crossblock.core.variables.permutations import RowAdjustment
from crossblock.core.variables.tables import CodedTable, ColumnChunk

MAX_CORRELATION = 1 - 1e-12  # Fisher's z of 1 is infinite


def create_adjustment(W: Array, weights: Array, covariates: Covariates | None) -> RowAdjustment:
    """The adjustment for a resample with the counts W (n,), of rows that have `weights` (n,)."""
    vectors = None if covariates is None else covariates.compute_span(W)
    return RowAdjustment.from_weights(W * weights, vectors)


def correlate_columns(columns: Array, scores: Array, adjustment: RowAdjustment) -> Array:
    """(m, width) correlations of centred `columns` (width, n) with `scores` (m, n).

    A constant column has 0. The columns are only multiplied, so no weighted copy is made.
    """
    root = adjustment.root_weights
    factors = np.vstack([adjustment.standardize_columns(scores), adjustment.basis.T]) * root
    products, effects = np.split(factors @ columns.T, [len(scores)])
    squares = np.einsum("jn,jn,n->j", columns, columns, root**2)
    residuals = squares - (effects**2).sum(axis=0)
    return (products * invert_root(residuals * (residuals > ROUNDING * squares))).clip(-1, 1)


def correlate_table(table: CodedTable, scores: Array, adjustment: RowAdjustment) -> Array:
    """`correlate_columns` of a table that is read in chunks."""
    return _assemble_chunks(table.map_chunks(partial(_correlate_chunk, scores, adjustment)))


def load_columns(table: CodedTable) -> Array:
    """(width, n) all coded columns."""
    return _assemble_chunks(table.map_chunks(_load_chunk)).T


def compute_bounds(estimate: Array, draws: Array, unit_count: int, level: float) -> Array:
    """(2, ...) the low and high bounds of correlations, from their `draws` (F, ...).

    The fit inflates a training correlation. The normal interval of Fisher's z is therefore extended
    to include the one that is corrected for the draws' bias.
    """
    z, z_draws = (np.arctanh(r.clip(-MAX_CORRELATION, MAX_CORRELATION)) for r in (estimate, draws))
    margin = stdtrit(unit_count - 2, (1 + level) / 2) * z_draws.std(axis=0, ddof=1)
    corrected = 2 * z - z_draws.mean(axis=0)
    return np.tanh([np.minimum(z, corrected) - margin, np.maximum(z, corrected) + margin])


def _assemble_chunks(chunks: Iterable[tuple[Array, Array]]) -> Array:
    positions, values = zip(*chunks, strict=True)
    return np.hstack(values)[:, np.argsort(np.concatenate(positions))]


# Tasks are module-level functions, so that a cluster can run them.


def _correlate_chunk(
    scores: Array, adjustment: RowAdjustment, chunk: ColumnChunk
) -> tuple[Array, Array]:
    return chunk.positions, correlate_columns(to_host(chunk.values), scores, adjustment)


def _load_chunk(chunk: ColumnChunk) -> tuple[Array, Array]:
    return chunk.positions, to_host(chunk.values).T
