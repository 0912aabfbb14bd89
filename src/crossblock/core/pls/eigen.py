"""Eigenpairs of a batch of small symmetric matrices."""

import math

import numpy as np
from scipy.linalg.lapack import dsyevx

from crossblock.core.arrays import Array
from crossblock.core.backend import Namespace, get_namespace

# From this size on, finding one pair of each matrix in turn beats finding all pairs of the batch.
MIN_SINGLE_PAIR_SIZE = 10


def find_eigenpairs(M: Array) -> tuple[Array, Array]:
    """Rising values (..., q), and unit vectors as the columns of (..., q, q).

    Two and three classes are common, and LAPACK's overhead on their problems is most of its time.
    """
    xp, q = get_namespace(M), M.shape[-1]
    if q == 1:
        return M[..., 0], xp.ones_like(M)
    if q > 2:
        return tuple(xp.linalg.eigh(M))
    if xp is np and M.size == 4:  # floats are faster than arrays of one element
        entries = np.array(_solve_order_two(math, *M.ravel().tolist()), M.dtype)
        return entries[:2].reshape(M.shape[:-1]), entries[2:].reshape(M.shape)
    results = _solve_order_two(xp, *(M[..., i, j] for i in (0, 1) for j in (0, 1)))
    return xp.stack(results[:2], axis=-1), xp.reshape(xp.stack(results[2:], axis=-1), M.shape)


def _solve_order_two(functions: Namespace, a: Array, _: Array, b: Array, c: Array) -> list[Array]:
    """The two values of [[a, b], [b, c]], and the four entries of its vectors."""
    difference, mean = (a - c) / 2, (a + c) / 2
    angle, radius = functions.atan2(b, difference) / 2, functions.hypot(difference, b)
    cosine, sine = functions.cos(angle), functions.sin(angle)
    return [mean - radius, mean + radius, -sine, cosine, cosine, sine]


def find_leading_eigenpair(M: Array) -> tuple[Array, Array]:
    """Values (...) and unit vectors (..., q) of M (..., q, q)."""
    xp, q = get_namespace(M), M.shape[-1]
    if M.dtype != xp.float64 and q > 2:
        values, vectors = find_leading_eigenpair(xp.astype(M, xp.float64))
        return xp.astype(values, M.dtype), xp.astype(vectors, M.dtype)
    if q < MIN_SINGLE_PAIR_SIZE or xp is not np:
        values, vectors = find_eigenpairs(M)
        return values[..., -1], vectors[..., -1]
    values, vectors = np.empty(M.shape[:-2], M.dtype), np.empty(M.shape[:-1], M.dtype)
    # scipy.linalg.eigh calls the same routine, after checks that take longer than it does.
    for index in np.ndindex(values.shape):
        value, vector, count, _, status = dsyevx(M[index].T, range="I", il=q, iu=q)
        if status or count != 1:  # bisection can fail to separate equal eigenvalues
            value, vector = (result[..., ::-1] for result in np.linalg.eigh(M[index]))
        values[index], vectors[index] = value[0], vector[:, 0]
    return values, vectors
