"""Batch sizes, and the array operations that the array API standard lacks or NumPy does faster."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from crossblock.core.backend import Array, get_namespace, move_like

__all__ = ["Array"]

# Elements in the working arrays of one batch: 16 MB of doubles, so that they stay in the cache.
BATCH_SIZE = 2**21
# The same for the cache of one core, where element-wise operations are fastest.
CACHE_SIZE = 2**16
# glibc keeps freed memory up to twice the largest block so far. Freeing one of nearly its 32 MB
# limit, untouched, saves each batch the page faults of the last one's arrays: a third of its time.
np.empty(2**25 - 2**16, np.uint8)


class Executor(Protocol):
    """Applies a function to jobs and yields the results in order, sequentially or on workers."""

    def __call__[J, R](self, work: Callable[[J], R], jobs: Sequence[J], /) -> Iterable[R]: ...


def run_sequentially[J, R](work: Callable[[J], R], jobs: Sequence[J], /) -> Iterator[R]:
    return map(work, jobs)


def sample_indices(total_count: int, max_count: int) -> Array:
    """Draw at most `max_count` sorted indices. A fixed stride could alias a periodic layout."""
    if total_count <= max_count:
        return np.arange(total_count)
    return np.sort(np.random.default_rng(0).choice(total_count, max_count, replace=False))


def split_batches(
    count: int, item_size: float, budget: float | None = None, size_factor: float = 1
) -> list[slice]:
    """Split `count` items into nearly equal slices of at most `budget` elements, or of one item."""
    max_count = max(1, int((budget or BATCH_SIZE) * size_factor // max(item_size, 1)))
    return _split_evenly(count, -(-count // max_count))


def split_jobs(count: int, item_size: float, budget: float) -> list[slice]:
    """`split_batches`, in a number that keeps 2, 4, 8 or 16 workers equally busy.

    It cannot follow the actual number of workers, as the rounding of a result depends on its batch.
    """
    min_count = len(split_batches(count, item_size, budget))
    # Much smaller batches would cost more than an idle worker does.
    job_counts = (-(-min_count // multiple) * multiple for multiple in (16, 8, 4, 2, 1))
    return _split_evenly(count, next(n for n in job_counts if n <= min(1.4 * min_count, count)))


def _split_evenly(count: int, part_count: int) -> list[slice]:
    return [
        slice(count * i // part_count, count * (i + 1) // part_count) for i in range(part_count)
    ]


def count_elements(array: Array) -> int:
    return math.prod(array.shape)


def is_all_true(mask: Array) -> bool:
    """`all`, without the overhead that NumPy's has on a small array."""
    if isinstance(mask, np.ndarray):
        return np.count_nonzero(mask) == mask.size
    return bool(get_namespace(mask).all(mask))


def is_unweighted(W: Array) -> bool:
    """Whether the batch is a plain fit: one resample, in which every row has the weight 1."""
    return W.shape[0] == 1 and is_all_true(W == 1)


def sum_weights(W: Array) -> Array:
    """(F, 1) the total weight of each resample."""
    xp = get_namespace(W)
    return xp.sum(W, axis=1, dtype=xp.float64, keepdims=True)


def invert_nonzero(values: Array) -> Array:
    """1 / values, and 0 where they are 0: a quantity without variance gets no weight."""
    xp = get_namespace(values)
    return 1 / (
        values if xp is np and is_all_true(values != 0) else xp.where(values == 0, math.inf, values)
    )


def invert_root(values: Array) -> Array:
    """1 / sqrt(values), and 0 where they are not positive."""
    xp = get_namespace(values)
    is_positive = values > 0
    if xp is not np or not is_all_true(is_positive):
        values = xp.where(is_positive, values, math.inf)
    return 1 / xp.sqrt(values)


def apply_mask(values: Array, mask: Array) -> Array:
    """Finite `values` where `mask` is true, and 0 elsewhere."""
    xp = get_namespace(values)
    return values * mask if xp is np else xp.where(mask, values, 0.0)


def clip_below(values: Array, minimum: float) -> Array:
    xp = get_namespace(values)
    return np.maximum(values, minimum) if xp is np else xp.where(values < minimum, minimum, values)


def vecdot(a: Array, b: Array) -> Array:
    """Inner products along the last axis. GPU libraries would run one tiny product for each."""
    return np.vecdot(a, b) if isinstance(a, np.ndarray) else get_namespace(a).sum(a * b, axis=-1)


def normalize_rows(rows: Array) -> Array:
    """Scale to length 1 along the last axis. A row of zeros stays zero."""
    return rows * invert_root(vecdot(rows, rows))[..., None]


def vecmat(v: Array, M: Array) -> Array:
    if M.shape[-2] == 1:  # NumPy's product would not use BLAS
        return v * M[..., 0, :]
    return np.vecmat(v, M) if isinstance(v, np.ndarray) else (v[..., None, :] @ M)[..., 0, :]


def matvec(M: Array, v: Array) -> Array:
    return np.matvec(M, v) if isinstance(v, np.ndarray) else vecdot(M, v[..., None, :])


def compute_gram(S: Array) -> Array:
    """(..., q, q) inner products of the rows of S."""
    if isinstance(S, np.ndarray):
        if S.shape[-2] <= 4:
            return np.vecdot(S[..., None, :], S[..., None, :, :])  # less overhead for each matrix
        if S.shape[-2] <= 10 and S.shape[-1] >= 1024 and S.strides[-1] == S.itemsize:
            return np.matvec(S[..., None, :, :], S)  # BLAS would spend most of its time on copies
    return S @ S.mT


def sum_column_squares(M: Array) -> Array:
    """Sums of squares along axis -2."""
    xp = get_namespace(M)
    return np.einsum("...ij,...ij->...j", M, M) if xp is np else xp.sum(M * M, axis=-2)


def make_contiguous(values: Array) -> Array:
    """`values` stored row by row. The standard has no layouts, but flattening copies if needed."""
    xp = get_namespace(values)
    return xp.reshape(xp.reshape(values, (-1,)), values.shape)


def take_indices(values: Array, indices: Array | slice, axis: int = -1) -> Array:
    """`values` at a slice, or at host or device `indices` of any shape, along `axis`."""
    axis %= values.ndim
    leading: list[Any] = [slice(None)] * axis
    if isinstance(indices, slice):
        start, stop, _ = indices.indices(values.shape[axis])
        return values[*leading, start:stop, ...]
    xp = get_namespace(values)
    if xp is np:
        return (
            values.take(indices, axis) if values.flags.c_contiguous else values[*leading, indices]
        )
    taken = xp.take(values, xp.reshape(move_like(indices, values), (-1,)), axis=axis)
    return xp.reshape(taken, (*values.shape[:axis], *indices.shape, *values.shape[axis + 1 :]))


def take_rows(T: Array, rows: Array) -> Array:
    """Each resample's own `rows` (F, r) along the last axis of T (F, ..., n)."""
    xp = get_namespace(T)
    if xp is np:
        return np.moveaxis(T[np.arange(len(rows))[:, None], ..., rows], 1, -1)
    indices = xp.reshape(move_like(rows, T), (rows.shape[0], *[1] * (T.ndim - 2), -1))
    return xp.take_along_axis(T, xp.broadcast_to(indices, (*T.shape[:-1], rows.shape[1])), axis=-1)


def concatenate_padded(parts: Sequence[Array]) -> Array:
    """Concatenate along the first axis, padding the others with zeros."""
    first, shapes = parts[0], np.array([part.shape for part in parts])
    if len(parts) == 1:
        return first
    shape = (int(shapes[:, 0].sum()), *shapes[:, 1:].max(axis=0).tolist())
    result = get_namespace(first).zeros(shape, dtype=first.dtype, device=first.device)
    for part, stop in zip(parts, shapes[:, 0].cumsum().tolist(), strict=True):
        result[stop - part.shape[0] : stop, *map(slice, part.shape[1:])] = part
    return result


def label_distinct_rows(rows: Array) -> Array:
    """Number the distinct rows of a table from 0. `np.unique(axis=0)` is several times slower."""
    order = np.lexsort(rows.T)
    is_new = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    return np.concatenate([[0], is_new.cumsum()])[np.argsort(order)]


def compute_leading_signs(weights: Array) -> Array:
    """The sign of each row's largest entry; among those equal to within rounding, the first."""
    xp = get_namespace(weights)
    high, low = xp.max(weights, axis=-1), xp.min(weights, axis=-1)
    if is_all_true(xp.abs(excess := high + low) > 2e-8 * high):
        return xp.sign(excess)
    magnitudes = xp.abs(weights)
    is_largest = magnitudes >= xp.max(magnitudes, axis=-1, keepdims=True) * (1 - 1e-8)
    first = xp.argmax(
        is_largest if xp is np else xp.astype(is_largest, xp.int8), axis=-1, keepdims=True
    )
    leading = xp.take_along_axis(weights, first, axis=-1)[..., 0]
    return xp.copysign(xp.ones_like(leading), leading)
