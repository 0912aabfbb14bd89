"""A table as the variable tests read it: chunks of coded columns that hold whole variables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from operator import iadd

import numpy as np

from crossblock.core.arrays import Array, invert_root, split_batches, take_indices
from crossblock.core.backend import get_namespace
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.preprocessing.coding import CodedColumns
from crossblock.core.preprocessing.preprocessor import Preprocessor
from crossblock.core.preprocessing.rows import gather_columns
from crossblock.core.sources import (
    CHUNK_SIZE,
    COLUMNS,
    FULL_SLICE,
    MAX_CACHED_SIZE,
    Chunk,
)
from crossblock.core.svd.kernels import factorize_kernel
from crossblock.core.svd.profiles import ProfileOperand
from crossblock.core.variables.permutations import RowAdjustment
from crossblock.core.views import apply_composed

# Every chunk is multiplied by all permuted targets, which this many columns amortise.
MIN_CHUNK_WIDTH = 512

# Given the positions and the variable_indices of coded columns, makes them dense.
type ChunkEncoder = Callable[[Array, Array, CodedColumns], ColumnChunk]


@dataclass(frozen=True)
class ColumnChunk:
    """Centred coded columns.

    Attributes
    ----------
    values : (columns, n), in float64.
    positions, variable_indices : (columns,) each one's index in the table, and its variable's.
    masses : (columns,) if each variable's columns, weighted by their root masses, sum to 0.
    """

    values: Array
    positions: Array
    variable_indices: Array
    masses: Array | None = None

    def split_variables(self, max_count: int) -> Iterator[Array]:
        """(v, w) column indices, for blocks of at most `max_count` variables of equal width."""
        order = np.lexsort([self.positions, self.variable_indices])
        _, starts, widths = np.unique(
            self.variable_indices[order], return_index=True, return_counts=True
        )
        for width in np.unique(widths).tolist():
            indices = order[starts[widths == width, None] + np.arange(width)]
            yield from (indices[part] for part in split_batches(len(indices), 1, max_count))

    def adjust_variables(self, indices: Array, adjustment: RowAdjustment) -> Array:
        """(v, w, n) the adjusted columns at `indices` (v, w)."""
        xp, values = get_namespace(self.values), take_indices(self.values, indices, 0)
        if self.masses is not None and indices.shape[1] > 1:
            # Householder's reflection makes the redundant first column zero.
            masses = take_indices(self.masses, indices)[..., None]
            root = xp.sqrt(masses) * invert_root(xp.sum(masses, axis=1, keepdims=True))
            values = values[:, 1:, :] - values[:, :1, :] * (root[:, 1:, :] / (1 + root[:, :1, :]))
        return adjustment.adjust_variables(values)


class CodedTable(ABC):
    """X or Y, as a model supplies it. `variable_indices` has each coded column's variable."""

    def __init__(self, n: int, variable_indices: Array) -> None:
        self.n, self.variable_indices = n, variable_indices

    @abstractmethod
    def map_chunks[R](self, work: Callable[[ColumnChunk], R]) -> Iterable[R]:
        """The result of `work` for every chunk."""

    def compute_factor(self, adjustment: RowAdjustment) -> Array:
        """At most n rows of length n with the same products as all the adjusted columns."""
        if len(self.variable_indices) <= self.n:
            parts = list(self.map_chunks(partial(_adjust_chunk, adjustment)))
            return get_namespace(parts[0]).concat(parts)
        kernel = reduce(iadd, self.map_chunks(partial(_compute_kernel, adjustment)))
        return factorize_kernel(kernel)


class StandardizedTable(CodedTable):
    """Numbers after the `preprocessor`'s steps and imputation. Scaling changes no correlation."""

    def __init__(self, preprocessor: Preprocessor, variable_indices: Array | None = None) -> None:
        X = preprocessor.full_matrix
        super().__init__(
            X.shape[0], np.arange(X.shape[1]) if variable_indices is None else variable_indices
        )
        scaler = replace(preprocessor.scaler, scale="standard")
        self.source, self.transform = X.source, scaler.fit_state(X, np.ones((1, self.n))).transform

    def map_chunks[R](self, work: Callable[[ColumnChunk], R]) -> Iterable[R]:
        source, (n, p) = self.source, self.source.shape

        def create_task(part: slice) -> Callable[[Chunk], R]:
            transform, positions = self.transform.select_columns(part), np.arange(*part.indices(p))
            encode = partial(_standardize_chunk, transform, positions, self.variable_indices[part])
            return partial(apply_composed, encode, work)

        if (np.diff(self.variable_indices) == 0).any():  # indicators of text, which are in memory
            return [create_task(FULL_SLICE)(source.read(FULL_SLICE, FULL_SLICE))]
        if COLUMNS in source.axes:
            chunk_size = max(CHUNK_SIZE, min(MIN_CHUNK_WIDTH * n, MAX_CACHED_SIZE // 4))
            return (result for _, result in source.map_chunks(COLUMNS, create_task, chunk_size))
        parts = split_batches(p, n, MAX_CACHED_SIZE // 2)
        return (create_task(part)(gather_columns(source, part)) for part in parts)


class ConcatenatedTable(CodedTable):
    """Several `parts` side by side, each with one coded column for each variable."""

    def __init__(self, parts: Sequence[CodedTable]) -> None:
        self.parts, self.offsets = (
            parts,
            np.cumsum([0, *(len(part.variable_indices) for part in parts)]),
        )
        super().__init__(parts[0].n, np.arange(self.offsets[-1]))

    def map_chunks[R](self, work: Callable[[ColumnChunk], R]) -> Iterable[R]:
        for part, offset in zip(self.parts, self.offsets, strict=False):
            yield from part.map_chunks(partial(apply_composed, partial(_shift_chunk, offset), work))


class ProfileTable(CodedTable):
    """A table of PLSCA, under its row `totals` and the row `weights`, both (1, n).

    `factor` is the unadjusted one that the model's test has computed.
    """

    def __init__(
        self,
        operand: ProfileOperand,
        variable_indices: Array,
        totals: Array,
        weights: Array,
        factor: Array,
    ) -> None:
        super().__init__(operand.n, variable_indices)
        self.operand, self.totals, self.weights, self.factor = operand, totals, weights, factor

    def map_chunks[R](self, work: Callable[[ColumnChunk], R]) -> Iterable[R]:
        is_redundant = self.operand.variable_widths is not None
        encode = partial(_normalize_chunk, self.totals, self.weights, is_redundant)
        return _map_coded_chunks(
            encode, work, self.operand, np.arange(len(self.variable_indices)), self.variable_indices
        )

    def compute_factor(self, adjustment: RowAdjustment) -> Array:
        if len(self.variable_indices) <= self.n:
            return super().compute_factor(adjustment)
        return adjustment.adjust_variables(self.factor[None, ...])[0, ...]


# Tasks are module-level functions, so that a cluster can run them.


def _standardize_chunk(
    transform: ColumnTransform, positions: Array, variable_indices: Array, chunk: Chunk
) -> ColumnChunk:
    return ColumnChunk(transform.transform_chunk(chunk)[0, ...].T, positions, variable_indices)


def _map_coded_chunks[R](
    encode: ChunkEncoder,
    work: Callable[[ColumnChunk], R],
    operand: ProfileOperand,
    positions: Array,
    variable_indices: Array,
) -> Iterator[R]:
    """`work` for each chunk of `operand`, which may be a part of the table."""

    def create_task(index: int) -> Callable[[CodedColumns], list[R]]:
        part = operand.positions[index]
        return partial(_process_coded_chunk, encode, work, positions[part], variable_indices[part])

    return chain.from_iterable(operand.chunks.map_chunks(create_task))


def _process_coded_chunk[R](
    encode: ChunkEncoder,
    work: Callable[[ColumnChunk], R],
    positions: Array,
    variable_indices: Array,
    chunk: CodedColumns,
) -> list[R]:
    # A streamed chunk is an operand of smaller chunks, which are made dense one at a time.
    if isinstance(chunk.matrix, ProfileOperand):
        return list(_map_coded_chunks(encode, work, chunk.matrix, positions, variable_indices))
    return [work(encode(positions, variable_indices, chunk))]


def _normalize_chunk(
    totals: Array,
    weights: Array,
    is_redundant: bool,
    positions: Array,
    variable_indices: Array,
    chunk: CodedColumns,
) -> ColumnChunk:
    xp = get_namespace(weights)
    coded = chunk.matrix.to_dense(chunk.fit_transform(xp.ones_like(weights)))
    values, masses = ProfileOperand.normalize_columns(coded, totals, weights)
    is_redundant = is_redundant and bool(xp.all(masses >= 0))
    return ColumnChunk(
        values[0, ...], positions, variable_indices, masses[0, :] if is_redundant else None
    )


def _shift_chunk(offset: int, chunk: ColumnChunk) -> ColumnChunk:
    return replace(
        chunk, positions=chunk.positions + offset, variable_indices=chunk.variable_indices + offset
    )


def _adjust_chunk(adjustment: RowAdjustment, chunk: ColumnChunk) -> Array:
    xp, (column_count, n) = get_namespace(chunk.values), chunk.values.shape
    blocks = (chunk.adjust_variables(i, adjustment) for i in chunk.split_variables(column_count))
    return xp.concat([xp.reshape(block, (-1, n)) for block in blocks])


def _compute_kernel(adjustment: RowAdjustment, chunk: ColumnChunk) -> Array:
    values = _adjust_chunk(adjustment, chunk)
    return values.T @ values
