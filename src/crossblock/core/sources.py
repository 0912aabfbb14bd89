"""How X is stored, apart from what is computed with it.

A source applies a task to its chunks. That is all that an array, a sparse matrix, a file or a
cluster has to supply; `DesignMatrix` builds every product from it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from crossblock.core.arrays import Array, split_batches, take_indices
from crossblock.core.backend import HOST, Backend, DType, get_backend, get_namespace
from crossblock.core.progress import PASS_DISPLAY, track_pass

type Chunk = Any  # a float64 array or CSR array
# Given a chunk's slice, returns the function to apply to it. The two stages let a cluster send
# each worker only its own slice of the operands.
type Task[R] = Callable[[slice], Callable[[Chunk], R]]

ROWS, COLUMNS = 0, 1
FULL_SLICE = slice(None)
CHUNK_SIZE = 2**20
# A converted copy of up to this many elements (200 MB) is cached; a larger X is converted on each
# pass.
MAX_CACHED_SIZE = 25_000_000
# The cost of an element in a pass, in floating-point operations of a large matrix product.
MEMORY_READ_COST, CONVERSION_COST, DISK_READ_COST = 15, 60, 200


class Source(ABC):
    """A table of numbers that can be read in chunks of whole rows or whole columns."""

    shape: tuple[int, int]
    backend: Backend = HOST
    read_cost: float = DISK_READ_COST
    # The share of the elements that a product reads, weighted by how slowly it reads them.
    density: float = 1
    axes: tuple[int, ...] = (ROWS, COLUMNS)
    in_memory: bool = False
    # What `read_stored` gives for a missing value, if that is not NaN.
    missing_code: int | None = None

    @property
    def axis(self) -> int:
        """The axis that is cheapest to split."""
        return COLUMNS if self.shape[1] > self.shape[0] and COLUMNS in self.axes else ROWS

    @property
    def is_cacheable(self) -> bool:
        size_limit = MAX_CACHED_SIZE * self.backend.size_factor
        return self.in_memory and self.shape[0] * self.shape[1] <= size_limit

    @abstractmethod
    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        """One chunk, as float64."""

    def read_stored(self, rows: slice, columns: Array | slice) -> Chunk:
        """One chunk in its stored type, which may be cheaper to transfer."""
        return self.read(rows, columns)

    def split_axis(self, axis: int, chunk_size: int | None) -> list[slice]:
        """The chunks' slices. `chunk_size` is None when the task makes no copy of its chunk."""
        length, width = self.shape[axis], self.shape[1 - axis]
        return split_batches(length, width, chunk_size or CHUNK_SIZE, self.backend.size_factor)

    def iterate_loaders(
        self, axis: int, chunk_size: int | None
    ) -> Iterator[tuple[slice, Callable[[], Chunk]]]:
        """Every chunk's slice, and the function that loads it."""
        for part in self.split_axis(axis, chunk_size):
            yield part, partial(self.read, *((FULL_SLICE, part) if axis else (part, FULL_SLICE)))

    def map_chunks[R](
        self, axis: int, task: Task[R], chunk_size: int | None = None
    ) -> Iterator[tuple[slice, R]]:
        """Every chunk's slice and result, in order."""
        for part, load in self.iterate_loaders(axis, chunk_size):
            yield part, task(part)(load())

    def sum_chunks(self, axis: int, task: Task[Array], chunk_size: int | None = None) -> Array:
        """The sum of the chunks' results. A task may return None for a chunk that adds nothing."""
        chunks: Iterable[tuple[slice, Array]] = self.map_chunks(axis, task, chunk_size)
        if PASS_DISPLAY.get() is not None:
            chunks = track_pass(chunks, len(self.split_axis(axis, chunk_size)))
        results = (result for _, result in chunks if result is not None)
        total = next(results)
        for result in results:
            total += result
        return total

    def concatenate_chunks(
        self, axis: int, task: Task[Array], chunk_size: int | None = None
    ) -> Array:
        """The chunks' results, concatenated along their last axis."""
        output = None
        for part, result in self.map_chunks(axis, task, chunk_size):
            if result.shape[-1] == self.shape[axis]:
                return result
            if output is None:
                shape = (*result.shape[:-1], self.shape[axis])
                output = get_namespace(result).empty(
                    shape, dtype=result.dtype, device=result.device
                )
            output[..., part] = result
        assert output is not None
        return output

    def cache_in_memory(self) -> Source:
        """A float64 copy in memory where that is small, which avoids work on every pass."""
        if self.is_cacheable and self.density == 1:
            return self.wrap_copy(self.read(FULL_SLICE, FULL_SLICE))
        return self

    def wrap_copy(self, values: Chunk) -> Source:
        """A source for values that were computed from this one."""
        return ArraySource(values)


class ArraySource(Source):
    """An array of any numeric type: in memory, mapped from a file, or on a device.

    Its chunks have the type `dtype`, by default float64.
    """

    def __init__(self, values: Array, dtype: DType = None) -> None:
        self.values, self.shape, self.backend = (
            values,
            (values.shape[0], values.shape[1]),
            get_backend(values),
        )
        self.in_memory = not isinstance(values, np.memmap)
        self.dtype = self.backend.namespace.float64 if dtype is None else dtype
        # BLAS reads an array without a copy, also if it is a slice of a larger one.
        self.needs_conversion = values.dtype != self.dtype or (
            self.backend.is_host and min(values.strides) != values.itemsize
        )
        if self.in_memory:
            self.read_cost = CONVERSION_COST if self.needs_conversion else MEMORY_READ_COST

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        return self.backend.convert_array(self.read_stored(rows, columns), self.dtype)

    def read_stored(self, rows: slice, columns: Array | slice) -> Chunk:
        if self.backend.is_host:
            return np.asarray(self.values[rows, columns])
        return take_indices(take_indices(self.values, rows, 0), columns)

    def split_axis(self, axis: int, chunk_size: int | None) -> list[slice]:
        if self.in_memory and not self.needs_conversion and chunk_size is None:
            return [slice(0, self.shape[axis])]
        return super().split_axis(axis, chunk_size)

    def cache_in_memory(self) -> Source:
        if not (self.needs_conversion and self.is_cacheable):
            return self
        return self.wrap_copy(self.backend.namespace.astype(self.values, self.dtype))

    def wrap_copy(self, values: Chunk) -> Source:
        return ArraySource(values, self.dtype)


class SparseSource(Source):
    """A SciPy sparse matrix. Its chunks stay sparse."""

    axes = (ROWS,)
    in_memory = True
    read_cost = 1

    def __init__(self, values: sparse.sparray) -> None:
        self.values = sparse.csr_array(values)
        if not self.values.has_canonical_format:
            # An element stored twice would be squared in two parts. The caller's matrix is
            # unchanged.
            self.values = self.values.copy()
            self.values.sum_duplicates()
        self.shape = self.values.shape
        self.stored_share = self.values.nnz / max(1, self.shape[0] * self.shape[1])
        self.density = 20 * self.stored_share + 1e-9

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        start, stop, _ = rows.indices(self.shape[0])
        pointers = self.values.indptr[start : stop + 1]
        stored = slice(pointers[0], pointers[-1])
        # Filling an empty array shares the memory; SciPy's own slicing and constructor copy it.
        chunk = sparse.csr_array((stop - start, self.shape[1]))
        chunk.data = self.values.data[stored].astype(np.float64, copy=False)
        chunk.indices, chunk.indptr = self.values.indices[stored], pointers - pointers[0]
        return chunk if columns is FULL_SLICE else chunk[:, columns]

    def split_axis(self, axis: int, chunk_size: int | None) -> list[slice]:
        stored_count = self.shape[1 - axis] * self.stored_share
        return split_batches(self.shape[axis], stored_count, 4 * CHUNK_SIZE)


def is_sparse(chunk: Chunk) -> bool:
    return isinstance(chunk, sparse.sparray)


def to_dense(chunk: Chunk) -> Array:
    return chunk.toarray() if is_sparse(chunk) else chunk
