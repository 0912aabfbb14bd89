"""One of the two tables of PLSC or PLSCA.

PLSCA is PLSC of row profiles: a row is divided by its total and weighted by the product of its
two totals, and a column is divided by the square root of its mass. So both methods share one
decomposition, and differ only in their operands.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise, starmap
from operator import methodcaller
from typing import Any

import numpy as np

from crossblock.core.arrays import Array, invert_nonzero, take_indices
from crossblock.core.backend import Backend, get_namespace, to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.precision import SinglePrecisionMatrix, supports_single_precision
from crossblock.core.preprocessing.coding import CodedColumns, CodingRule, fit_unit_squares
from crossblock.core.preprocessing.covariates import CovariateBasis, Covariates
from crossblock.core.preprocessing.preprocessor import Preprocessor
from crossblock.core.sources import CHUNK_SIZE, COLUMNS, FULL_SLICE, ArraySource, Chunk, to_dense
from crossblock.core.svd.column_chunks import StoredChunks, StreamedChunks
from crossblock.core.svd.kernels import factorize_kernel
from crossblock.core.tolerances import ROUNDING

# Columns in a block whose cross-products with a batch of resamples stay in the cache.
BLOCK_WIDTH = 4096
# Up to this many rows, a kernel takes less time than the products of a hundred draws.
MAX_KERNEL_ROW_COUNT = 500
# NumPy's loops are slow along a last axis of up to this length.
MAX_SHORT_LENGTH = 32


class SVDOperand(ABC):
    """`chunks` of coded columns, and the `positions` of each chunk's columns in the table.

    Positions are either all slices, in order, or all index arrays.
    """

    has_profiles: bool
    # The magnitude of an association that is surely not rounding, or 0 if that depends on units.
    unit: float = 1
    # Whether one batch can hold several resamples.
    supports_batches: bool = True
    # The relative error of `compute_kernel`.
    kernel_rounding: float = ROUNDING
    # (n, n) inner products of the rows, where all resamples share them and they are worth keeping.
    fixed_kernel: Array | None = None
    # The size of an element of its products, in doubles.
    element_size: float = 1

    def __init__(
        self,
        n: int,
        backend: Backend,
        chunks: StoredChunks | StreamedChunks,
        positions: Sequence[Array | slice],
    ) -> None:
        self.n, self.backend, self.chunks, self.positions = n, backend, chunks, positions
        self.chunk_widths = [
            p.stop - p.start if isinstance(p, slice) else len(p) for p in positions
        ]
        self.width = sum(self.chunk_widths)

    @property
    def unit_weights(self) -> Array:
        return self.backend.convert_floats(np.ones((1, self.n)))

    @property
    def batch_chunk_width(self) -> int:
        """The most columns in a chunk, for a batch of several resamples."""
        W = self.backend.convert_floats(np.ones((2, self.n)))
        return max(self.prepare_resamples(W).chunk_widths)

    def prepare_resamples(self, W: Array) -> SVDOperand:
        """The table after the preprocessing that the resamples W learn."""
        return self

    def scale_columns(
        self, basis: CovariateBasis | None, factors: Array | None = None
    ) -> SVDOperand:
        """The table whose columns are scaled for their residuals, if it scales them at all.

        Any `factors` (F, 1) then multiply the columns of each resample. The products are not
        adjusted: the decomposition does that on the thin side.
        """
        return self

    def convert_to_single(self, *, allows_kernel: bool) -> SVDOperand | None:
        """A float32 copy for batches of resamples; None if it is impossible or no faster."""
        return None

    def assemble_columns(self, parts: Iterable[Array], axis: int = -1) -> Array:
        """The chunks' results, merged along a negative `axis` into the order of the table."""
        merged, order = None, self._column_order
        # Each part is copied while it is in the cache, and then released.
        for part, stop in zip(parts, accumulate(self.chunk_widths), strict=True):
            if (width := part.shape[axis]) == self.width:
                merged = part
                continue
            if merged is None:
                shape = list(part.shape)
                shape[axis] = self.width
                merged = get_namespace(part).empty(
                    tuple(shape), dtype=part.dtype, device=part.device
                )
            index: list[Any] = [..., slice(stop - width, stop), *[FULL_SLICE] * (-1 - axis)]
            merged[*index] = part
        assert merged is not None
        return merged if order is None else take_indices(merged, order, axis)

    def assemble_transform(self, parts: Sequence[ColumnTransform]) -> ColumnTransform:
        if len(parts) == 1 and self._column_order is None:
            return parts[0]
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return ColumnTransform(*map(self.assemble_columns, fields))

    def select_transform(self, transform: ColumnTransform, chunk_index: int) -> ColumnTransform:
        return transform.select_columns(self.positions[chunk_index])

    def map_transformed[R](
        self, work: Callable[[ColumnTransform, CodedColumns], R], transform: ColumnTransform
    ) -> Iterable[R]:
        """`work` for each chunk, with its columns of `transform`."""
        return self.chunks.map_chunks(lambda i: partial(work, self.select_transform(transform, i)))

    def fit_chunk_transforms(self, W: Array) -> list[ColumnTransform]:
        return list(self.chunks.map_chunks(lambda _: methodcaller("fit_transform", W)))

    def fit_transform(self, W: Array) -> ColumnTransform:
        return self.assemble_transform(self.fit_chunk_transforms(W))

    def to_dense(self, transform: ColumnTransform) -> Array:
        """(F, n, width), stored column by column, as every product and selection reads it."""
        return self.assemble_columns(self.map_transformed(_densify_chunk, transform), -2).mT

    def multiply_left(
        self, transform: ColumnTransform, B: Array, *, is_centred: bool = False
    ) -> Array:
        work = partial(_multiply_chunk_left, B, is_centred)
        return self.assemble_columns(self.map_transformed(work, transform))

    def multiply_right(self, transform: ColumnTransform, A: Array) -> Array:
        def create_task(i: int) -> Callable[[CodedColumns], Array]:
            columns = take_indices(A, self.positions[i])
            return partial(_multiply_chunk_right, columns, self.select_transform(transform, i))

        return self.chunks.sum_chunks(create_task)

    def label_rows(self) -> Array:
        """Number the distinct rows from 0, by a random projection that only equal rows share."""
        direction = self.backend.convert_array(np.random.default_rng(0).random((1, 1, self.width)))
        projected = self.multiply_right(self.fit_transform(self.unit_weights), direction)
        return label_projections(to_host(projected)[0, 0], ROUNDING)

    def compute_factor(self, W: Array, totals: Array, weights: Array) -> Array:
        """At most n rows of length n with the same products as the table's normalised columns."""
        if self.width <= self.n:
            coded = self.to_dense(self.fit_transform(W))
            Z, masses = self.normalize_columns(coded, totals, weights)
            return self.reduce_columns(Z, masses)[0, ...]
        # Unweighted, a row of negligible weight could be so large that all others lose precision.
        kernel, root = self.compute_kernel(W, totals, weights), self.backend.namespace.sqrt(weights)
        kernel *= root
        kernel *= root.T
        return factorize_kernel(kernel, self.kernel_rounding) * invert_nonzero(root)

    def reduce_columns(self, Z: Array, masses: Array) -> Array:
        """Normalised columns (F, width, m), rotated so that the coding's redundancy drops out."""
        return Z

    def compute_basis(self, masses: Array) -> Array | None:
        """(F, width, rank) the orthonormal axes of `reduce_columns`; None for the identity."""
        return None

    @abstractmethod
    def compute_totals(self, W: Array, transform: ColumnTransform | None = None) -> Array:
        """(F, n) what each row is divided by. The transform is fitted to W unless it is given."""

    @staticmethod
    @abstractmethod
    def normalize_columns(coded: Array, totals: Array, weights: Array) -> tuple[Array, Array]:
        """Coded values (F, n, width) as the decomposition takes them (F, width, n), and masses."""

    @abstractmethod
    def compute_kernel(self, W: Array, totals: Array, weights: Array) -> Array:
        """(n, n) inner products of the normalised rows."""

    @cached_property
    def _column_order(self) -> Array | None:
        indices = [part for part in self.positions if not isinstance(part, slice)]
        return np.argsort(np.concatenate(indices)) if indices else None


class StandardizedOperand(SVDOperand):
    """A table of PLSC: the result X of the `preprocessor`, by default for all rows.

    `blocks` are copies of consecutive columns of X, which then replace it in all products.
    """

    has_profiles = False

    def __init__(
        self,
        preprocessor: Preprocessor,
        X: DesignMatrix | None = None,
        blocks: Sequence[DesignMatrix] = (),
        *,
        is_streamed: bool = False,
        basis: CovariateBasis | None = None,
        factors: Array | None = None,
    ) -> None:
        self.blocks, self.element_size = blocks, 0.5 if blocks else 1
        self.preprocessor, self.unit = preprocessor, float(preprocessor.scale == "standard")
        self.X = X = X or preprocessor.full_matrix
        self.is_streamed = is_streamed
        (n, p), rule = X.shape, partial(fit_unit_squares, preprocessor.scaler, basis, factors)
        if blocks:
            stops = np.cumsum([block.shape[1] for block in blocks]).tolist()
            stored = StoredChunks([CodedColumns.from_numbers(block, rule) for block in blocks])
            super().__init__(n, X.backend, stored, list(starmap(slice, pairwise([0, *stops]))))
        elif (
            is_streamed and X.source.axis == COLUMNS and n * p > CHUNK_SIZE * X.backend.size_factor
        ):
            chunk_size = max(CHUNK_SIZE // 4, 256 * n)
            chunks = StreamedChunks(
                X.source, chunk_size, lambda part: partial(_encode_numbers, rule, X.origin[part])
            )
            super().__init__(n, X.backend, chunks, chunks.parts)
        else:
            super().__init__(
                n, X.backend, StoredChunks([CodedColumns.from_numbers(X, rule)]), [slice(0, p)]
            )

    @property
    def supports_batches(self) -> bool:  # type: ignore[override]
        return self.preprocessor.batch_steps is not None

    def prepare_resamples(self, W: Array) -> SVDOperand:
        """A wide table is streamed, unless it is in memory and there is one resample.

        A batch's cross-product then stays in the cache, and a file is read only twice.
        """
        if self.blocks:
            return self
        X = self.preprocessor.prepare_matrix(W)
        is_streamed = self.preprocessor.is_shared if W.shape[0] > 1 else not X.source.in_memory
        is_streamed = is_streamed and X.column_mask is None
        if X is self.X and is_streamed == self.is_streamed:
            return self
        return StandardizedOperand(self.preprocessor, X, is_streamed=is_streamed)

    def convert_to_single(self, *, allows_kernel: bool) -> SVDOperand | None:
        X = self.X
        is_fixed = self.preprocessor.batch_steps == () and X.column_mask is None
        if not (is_fixed and supports_single_precision(X)) or self.preprocessor.is_ill_conditioned:
            return None
        parts = X.source.cache_in_memory().map_chunks(
            COLUMNS, lambda _: partial(_copy_to_single, X), BLOCK_WIDTH * self.n
        )
        blocks = [block for _, block in parts]
        if None in blocks:
            return None
        single = StandardizedOperand(self.preprocessor, X, list(filter(None, blocks)))
        is_unscaled = self.preprocessor.scale == "none" and not X.has_missing
        if allows_kernel and is_unscaled and self.n <= min(MAX_KERNEL_ROW_COUNT, self.width / 4):
            single.fixed_kernel = X.compute_kernel(self.fit_transform(self.unit_weights))
        return single

    def scale_columns(
        self, basis: CovariateBasis | None, factors: Array | None = None
    ) -> SVDOperand:
        if basis is None and factors is None:
            return self
        return StandardizedOperand(
            self.preprocessor,
            self.X,
            self.blocks,
            is_streamed=self.is_streamed,
            basis=basis,
            factors=factors,
        )

    def compute_totals(self, W: Array, transform: ColumnTransform | None = None) -> Array:
        return self.backend.namespace.ones_like(W)

    @staticmethod
    def normalize_columns(coded: Array, totals: Array, weights: Array) -> tuple[Array, Array]:
        return coded.mT, get_namespace(coded).ones_like(coded[:, 0, :])

    def compute_kernel(self, W: Array, totals: Array, weights: Array) -> Array:
        return self.X.compute_kernel(self.fit_transform(W))


@dataclass(frozen=True)
class RowWeighting:
    """The rows' `weights` in the cross-product, and each table's `totals`, all (F, n).

    The `basis` of any covariates is orthonormal under those weights.
    """

    weights: Array
    totals: tuple[Array, Array]
    basis: CovariateBasis | None = None

    @classmethod
    def from_operands(
        cls, x: SVDOperand, y: SVDOperand, W: Array, covariates: Covariates | None = None
    ) -> RowWeighting:
        totals = x.compute_totals(W), y.compute_totals(W)
        weights = W * totals[0] * totals[1]
        if x.has_profiles:
            weights *= invert_nonzero(get_namespace(W).sum(weights, axis=1, keepdims=True))
        return cls(
            weights, totals, None if covariates is None else covariates.fit_basis(W, weights)
        )

    def adjust_rows(self, T: Array) -> Array:
        """The rows of T (F, m, n), less the covariates' part."""
        return T if self.basis is None else self.basis.compute_residuals(T)


def label_projections(projected: Array, tolerance: float = 1e-9) -> Array:
    """Number the distinct values from 0, to within a relative `tolerance`."""
    order = np.argsort(projected)
    is_new = np.diff(projected[order]) > tolerance * np.abs(projected).max()
    return np.concatenate([[0], is_new.cumsum()])[np.argsort(order)]


# Tasks are module-level functions, so that a cluster can run them.


def _encode_numbers(rule: CodingRule, origin: Array, chunk: Chunk) -> CodedColumns:
    return CodedColumns.from_numbers(DesignMatrix(ArraySource(chunk), fixed_origin=origin), rule)


def _copy_to_single(X: DesignMatrix, chunk: Chunk) -> DesignMatrix | None:
    if (block := SinglePrecisionMatrix.from_values(chunk, X)) is not None:
        block.compute_moments(np.ones((1, len(chunk))))  # fills its caches on the chunk's thread
    return block


def _densify_chunk(transform: ColumnTransform, chunk: CodedColumns) -> Array:
    """(F, width, n)."""
    X = chunk.matrix
    if isinstance(X, DesignMatrix) and X.backend.is_host and X.shape[1] <= MAX_SHORT_LENGTH:
        values = to_dense(X.source.read(FULL_SLICE, FULL_SLICE))
        return transform.transform_chunk(np.asfortranarray(values)).mT
    return X.to_dense(transform).mT


def _multiply_chunk_left(
    B: Array, is_centred: bool, transform: ColumnTransform, chunk: CodedColumns
) -> Array:
    return chunk.matrix.multiply_left(transform, B, is_centred=is_centred)


def _multiply_chunk_right(A: Array, transform: ColumnTransform, chunk: CodedColumns) -> Array:
    return chunk.matrix.multiply_right(transform, A)
