"""The inner products of the rows of a wide table, and a square root of that matrix."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from crossblock.core.arrays import Array, invert_root, make_contiguous, take_indices
from crossblock.core.backend import DType, cast_like, get_backend, get_namespace, move_like
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.preprocessing.coding import MISSING_CODE, IndicatorMatrix
from crossblock.core.tolerances import ROUNDING

# Beyond this many rows, the eigendecomposition would take longer than the kernel.
MAX_EIGEN_ROW_COUNT = 500


def factorize_kernel(kernel: Array, rounding: float = ROUNDING) -> Array:
    """F (rank, n) such that F'F is the kernel, whose relative errors are `rounding`."""
    xp, n = get_namespace(kernel), kernel.shape[0]
    if xp is np and n > MAX_EIGEN_ROW_COUNT:
        tolerance = max(rounding, ROUNDING * n / 100) * kernel.diagonal().max()
        upper, pivots, rank, _ = dpstrf(kernel.T, tolerance)
        return np.triu(upper[: max(rank, 1)]).take(np.argsort(pivots), axis=1) * (rank > 0)
    values, vectors = xp.linalg.eigh(kernel)
    first = int(xp.count_nonzero(values < rounding * values[-1]))
    return vectors.T[first:, :] * xp.sqrt(values[first:])[:, None]


def code_contrasts(
    matrix: IndicatorMatrix, transform: ColumnTransform, masses: Array, total: int, dtype: DType
) -> Array:
    """(n, v (L - 1)) columns with the same inner products as the normalised profiles.

    They are those of `ProfileOperand.reduce_columns`, looked up in a table with a row for each
    code of each variable. `masses` is (L, v), and every row of the table sums to `total`.
    """
    backend, (n, v), L = get_backend(masses), matrix.codes.shape, matrix.level_count
    xp, all_codes = backend.namespace, np.arange(MISSING_CODE, L, dtype=np.int16)
    examples = IndicatorMatrix(move_like(np.repeat(all_codes[:, None], v, axis=1), masses), L)
    profiles = xp.reshape(examples.to_dense(transform), (L + 1, L, v)) / total
    Z, root = (profiles - masses) * invert_root(masses), xp.sqrt(masses * total)
    table = Z[:, 1:, :] - Z[:, :1, :] * (root[1:, :] / (1 + root[0, :]))
    table = make_contiguous(xp.astype(xp.permute_dims(table, (2, 0, 1)), dtype))
    table = xp.reshape(table, (v * (L + 1), L - 1))
    offsets = move_like(np.arange(v) * (L + 1) - MISSING_CODE, masses)
    indices = cast_like(make_contiguous(matrix.codes), offsets) + offsets
    return xp.reshape(take_indices(table, indices, 0), (n, v * (L - 1)))
