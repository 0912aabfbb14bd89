"""What `DesignMatrix` does to one chunk of X. Plain functions, so that a cluster can run them."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from crossblock.core.arrays import (
    Array,
    is_unweighted,
    split_batches,
    sum_column_squares,
    take_indices,
)
from crossblock.core.backend import cast_like, get_backend, get_namespace, to_host
from crossblock.core.sources import FULL_SLICE, Chunk, is_sparse, to_dense


def subtract_origin(origin: Array, chunk: Chunk) -> Chunk:
    if not is_sparse(chunk):
        return chunk - origin
    # Only columns far from zero have an origin, and a sparse matrix stores those in full anyway.
    return chunk - sparse.csr_array(np.ones((chunk.shape[0], 1))) @ sparse.csr_array(origin[None])


def fill_missing(fill: Array | float, chunk: Chunk) -> Chunk:
    if not is_sparse(chunk):
        xp = get_namespace(chunk)
        return xp.where(xp.isnan(chunk), fill, chunk)
    fill = np.broadcast_to(fill, chunk.shape[1])[chunk.indices]
    values = np.where(np.isnan(chunk.data), fill, chunk.data)
    return sparse.csr_array((values, chunk.indices, chunk.indptr), shape=chunk.shape)


def interleave_missing_indicators(chunk: Chunk) -> Chunk:
    """Replace each column by two: its values with 0 where missing, and the indicator of that."""
    n, p = chunk.shape
    if is_sparse(chunk):
        missing_mask = np.isnan(chunk.data)
        values, indices = np.where(missing_mask, 1, chunk.data), 2 * chunk.indices + missing_mask
        return sparse.csr_array((values, indices, chunk.indptr), shape=(n, 2 * p))
    xp = get_namespace(chunk)
    missing_mask = xp.isnan(chunk)
    pairs = xp.empty((n, p, 2), dtype=chunk.dtype, device=chunk.device)
    pairs[..., 0], pairs[..., 1] = (
        xp.where(missing_mask, 0.0, chunk),
        cast_like(missing_mask, chunk),
    )
    return xp.reshape(pairs, (n, 2 * p))


def multiply_right(A: Array, chunk: Chunk) -> Array:
    return A @ chunk.T


def multiply_left(B: Array, chunk: Chunk) -> Array:
    return B @ chunk


def multiply_selected_rows(A: Array, rows: list[Array], chunk: Chunk) -> list[Array]:
    """For each resample f, the products of A[f] with the chunk's `rows[f]`."""
    return [A[f, ...] @ _take_rows(chunk, indices).T for f, indices in enumerate(rows)]


def multiply_kernel(B: Array, squared_slope: Array, chunk: Chunk) -> Array:
    """B X diag(squared_slope) X', for B (F m, n) and `squared_slope` (F, 1, p)."""
    xp = get_namespace(B)
    products = xp.reshape(B @ chunk, (squared_slope.shape[0], -1, chunk.shape[1]))
    products *= squared_slope
    return xp.reshape(products, (B.shape[0], -1)) @ chunk.T


def compute_moments(W: Array, chunk: Chunk) -> Array:
    """(2, F, p) weighted sums and sums of squares."""
    xp, W = get_namespace(W), get_backend(W).convert_floats(W)
    if not is_sparse(chunk) and is_unweighted(W):
        return xp.stack([W @ chunk, sum_column_squares(chunk)[None, :]])
    return xp.stack([W @ chunk, W @ (chunk * chunk)])


def compute_missing_weights(W: Array, chunk: Chunk) -> Array:
    missing_mask = chunk != chunk
    return W @ (missing_mask if is_sparse(chunk) else cast_like(missing_mask, W))


def compute_observed_moments(W: Array, chunk: Chunk) -> Array:
    """(3, F, p) the moments of the observed values, and the weight of the missing ones."""
    xp, W = get_namespace(W), get_backend(W).convert_floats(W)
    missing_weights = compute_missing_weights(W, chunk)
    return xp.concat([compute_moments(W, fill_missing(0.0, chunk)), missing_weights[None, ...]])


def find_extremes(is_maximum: bool, W: Array, chunk: Chunk) -> Array:
    """(F, p) the extreme observed value in the rows that each resample uses; NaN if none."""
    xp = get_namespace(W)
    if is_sparse(chunk):
        parts = split_batches(*chunk.shape)
        extremes = [find_extremes(is_maximum, W[:, part], chunk[part].toarray()) for part in parts]
        return reduce_extremes(is_maximum, np.array(extremes))
    if is_unweighted(W):
        return reduce_extremes(is_maximum, chunk)[None, :]
    masks = xp.unstack(W > 0)
    return xp.stack([reduce_extremes(is_maximum, chunk if xp.all(m) else chunk[m]) for m in masks])


def reduce_extremes(is_maximum: bool, values: Array) -> Array:
    """The maximum or minimum along the first axis, ignoring NaN; NaN if nothing is observed."""
    xp, neutral = get_namespace(values), -math.inf if is_maximum else math.inf
    if xp.isdtype(values.dtype, "integral"):
        return (xp.max if is_maximum else xp.min)(values, axis=0)
    if xp is np:
        return (np.fmax if is_maximum else np.fmin).reduce(values, initial=np.nan)
    if values.shape[0] == 0:
        return xp.full(values.shape[1:], math.nan, dtype=values.dtype, device=values.device)
    extremes = (xp.max if is_maximum else xp.min)(fill_missing(neutral, values), axis=0)
    return xp.where(xp.all(xp.isnan(values), axis=0), math.nan, extremes)


def count_missing_in_chunk(chunk: Chunk) -> tuple[Array, Array]:
    """The number of missing values in each row, and in each column."""
    missing_mask = chunk != chunk
    if is_sparse(chunk):
        return missing_mask.sum(axis=1), missing_mask.sum(axis=0)
    count = get_namespace(chunk).count_nonzero
    return to_host((count(missing_mask, axis=1), count(missing_mask, axis=0)))


def compute_cross_products(W: Array, Y: Array, chunk: Chunk) -> Array:
    """(F, p + q + 1, p) weighted products of [X, Y, 1] with X."""
    xp = get_namespace(W)

    def compute_product(rows: Array | slice, part: Chunk, weighted: Chunk) -> Array:
        ones = xp.ones((1, part.shape[0]), dtype=xp.float64, device=W.device)
        thin = xp.concat([cast_like(take_indices(Y, rows), ones), ones])
        return xp.concat([to_dense(part.T @ weighted), thin @ weighted])

    return _sum_by_weight_pattern(W, chunk, compute_product)


def compute_target_products(W: Array, Y: Array, chunk: Chunk) -> Array:
    """(F, m, p) weighted products of Y (m, n) with X."""
    xp, to_floats = get_namespace(W), get_backend(W).convert_floats
    (F, n), m = W.shape, Y.shape[0]
    if n < 16 * F:  # folds of so few rows do not justify a product each
        weighted = xp.reshape(to_floats(W)[:, None, :] * to_floats(Y), (-1, n))
        return xp.reshape(weighted @ chunk, (F, m, -1))
    return _sum_by_weight_pattern(W, chunk, lambda rows, _, X: to_floats(take_indices(Y, rows)) @ X)


def _take_rows(chunk: Chunk, rows: Array) -> Chunk:
    return chunk[rows] if is_sparse(chunk) else take_indices(chunk, rows, 0)


def _sum_by_weight_pattern(
    W: Array, chunk: Chunk, compute_product: Callable[[Array | slice, Chunk, Chunk], Array]
) -> Array:
    """Each resample's sum of `compute_product(row indices, rows, weighted rows)`.

    The folds of one partition weight their rows in only a few patterns. Each pattern's products
    are computed once and added, never subtracted, so a held-out row cannot affect the rounding.
    """
    if is_unweighted(W):
        return compute_product(FULL_SLICE, chunk, chunk)[None, ...]
    backend, host_weights = get_backend(W), to_host(W)
    xp, F = backend.namespace, W.shape[0]
    hashes = np.einsum("f,fn->n", np.random.default_rng(0).random(F), host_weights)
    distinct_hashes = np.unique(hashes)
    if len(distinct_hashes) > F + 1:
        weights = xp.unstack(backend.convert_floats(W))
        return xp.stack([compute_product(FULL_SLICE, chunk, chunk * w[:, None]) for w in weights])
    patterns = [np.flatnonzero(hashes == value) for value in distinct_hashes]
    patterns = [rows for rows in patterns if host_weights[:, rows[0]].any()] or patterns
    products = xp.stack(
        [compute_product(rows, part := _take_rows(chunk, rows), part) for rows in patterns]
    )
    pattern_weights = backend.convert_floats(host_weights[:, [rows[0] for rows in patterns]])
    return xp.tensordot(pattern_weights, products, axes=1)


def find_first_outside(low: float, high: float, chunk: Chunk) -> tuple[int, int, float] | None:
    """Row, column and value of the first element outside [low, high]."""
    if is_sparse(chunk):
        rows, columns = ((chunk < low) + (chunk > high)).nonzero()
    else:
        rows, columns = to_host(get_namespace(chunk).nonzero((chunk < low) | (chunk > high)))
    if len(rows) == 0:
        return None
    row, column = int(rows[0]), int(columns[0])
    return row, column, float(chunk[row, column])
