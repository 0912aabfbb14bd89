"""The products of X that every algorithm is built from.

X is never centred, scaled or imputed. Each resample's `ColumnTransform` is applied to the thin
side of a product instead, so a whole batch shares one X.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import NamedTuple, Protocol

import numpy as np

from crossblock.core import chunk_operations as operations
from crossblock.core.arrays import (
    CACHE_SIZE,
    Array,
    is_all_true,
    is_unweighted,
    split_batches,
    take_indices,
    take_rows,
    vecdot,
)
from crossblock.core.backend import Backend, DType, get_backend, get_namespace, to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.sources import CHUNK_SIZE, COLUMNS, FULL_SLICE, ROWS, Chunk, Source, to_dense
from crossblock.core.views import MappedSource
from crossblock.errors import InputError, MessagePart

# Names the value at a row and column, for messages.
type CellLabelFormatter = Callable[[int, int], str]

MAX_VALUE = 1e140  # sums of squares of larger numbers overflow
PROBE_ROW_COUNT = 16


class MatrixProducts(Protocol):
    """An n x p matrix under the transforms of F resamples."""

    def multiply_right(self, transform: ColumnTransform, A: Array) -> Array:
        """(F, m, n) products of A (F, m, p) with the transformed rows."""

    def multiply_left(
        self, transform: ColumnTransform, B: Array, *, is_centred: bool = False
    ) -> Array:
        """(F, m, p) products of B (F, m, n) with the columns. `is_centred` rows sum to 0."""

    def to_dense(self, transform: ColumnTransform) -> Array:
        """(F, n, p) transformed values."""


class ColumnMoments(NamedTuple):
    """(F, p) weighted sums over the observed values, and the weight of any missing ones."""

    sums: Array
    squares: Array
    missing_weights: Array | None = None


@dataclass(frozen=True)
class SampleMetadata:
    """(n,) what preprocessing steps may know of the rows. It never includes the target."""

    subjects: Array | None = None
    weights: Array | None = None


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """X behind a source, measured from `origin`.

    If values are missing, each column is read as two: its values with zeros for the missing ones,
    and their indicator. A resample's fill values are then one more operation on the thin side.

    Attributes
    ----------
    fixed_origin : (p,) the origin of the training rows, when these are new rows.
    column_mask : (F, p) the columns that preprocessing left in each resample; None for all.
    """

    source: Source
    format_cell: CellLabelFormatter = "The value at row {}, column {}".format
    fixed_origin: Array | None = None
    metadata: SampleMetadata = SampleMetadata()
    column_mask: Array | None = None
    # Holds `has_missing` once the first pass has determined it.
    _first_pass: list[bool] = field(default_factory=list, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    @property
    def backend(self) -> Backend:
        return self.source.backend

    @property
    def dtype(self) -> DType:
        """The type in which products are computed."""
        return self.backend.namespace.float64

    @cached_property
    def origin(self) -> Array:
        """(p,) a typical value of each column that lies far from zero for its spread, else 0."""
        origin = self._estimate_origin() if self.fixed_origin is None else self.fixed_origin
        return self.backend.convert_floats(origin)

    @cached_property
    def is_shifted(self) -> bool:
        return not is_all_true(self.origin == 0)

    @property
    def has_missing(self) -> bool:
        if not self._first_pass:
            _ = self._unweighted_moments
        return self._first_pass[0]

    @property
    def is_known_incomplete(self) -> bool:
        """`has_missing`, as far as it is known without a pass."""
        if not self._first_pass and self.fixed_origin is None and np.isnan(self._probe).any():
            return True
        return self._first_pass == [True]

    def replace_source(self, source: Source) -> DesignMatrix:
        """The same rows and columns with other values."""
        return DesignMatrix(source, self.format_cell, None, self.metadata, self.column_mask)

    def mask_columns(self, mask: Array) -> DesignMatrix:
        """The same values and caches, with only those kept columns that are in `mask` (F, p)."""
        if self.backend.namespace.all(mask):
            return self
        if mask.shape[0] > 1 and self.has_missing:
            _ = self._paired_source  # cached here, so that all batches share it
        masked = copy(self)
        vars(masked)["column_mask"] = mask if self.column_mask is None else mask & self.column_mask
        return masked

    def fill_missing(self, transform: ColumnTransform) -> DesignMatrix:
        """The complete matrix of one resample, whose products are half as wide."""
        fill = transform.fill[0, :] + self.origin
        source = MappedSource(
            self.source, lambda part: partial(operations.fill_missing, take_indices(fill, part))
        )
        return DesignMatrix(source, self.format_cell, self.origin, self.metadata, self.column_mask)

    def compute_moments(self, W: Array) -> ColumnMoments:
        if is_unweighted(W):
            return self._unweighted_moments
        return self._compute_moments(self.backend.convert_array(W), CHUNK_SIZE // 2)

    def compute_missing_weights(self, W: Array) -> Array:
        """(F, p) the weight of the rows in which each column is missing."""
        W = self.backend.convert_floats(W)
        return _sum_over_rows(self.source, operations.compute_missing_weights, W, CHUNK_SIZE)

    def compute_cross_products(self, W: Array, Y: Array) -> Array:
        """(F, width + q + 1, width) weighted products of [X, Y, 1] with X, in one pass."""
        xp = self.backend.namespace
        # Chunks must be tall enough for each fold's rows to outweigh its p x p result.
        chunk_size = max(CHUNK_SIZE, min(4 * CHUNK_SIZE, 4 * W.shape[0] * self.shape[1] ** 2))

        def compute_product(has_missing: bool) -> Array:
            return self._get_view(has_missing).sum_chunks(
                ROWS,
                lambda part: partial(operations.compute_cross_products, W[:, part], Y[:, part]),
                chunk_size,
            )

        # A row that no resample uses is skipped, so its missing values would go unnoticed.
        if self._first_pass or xp.all(xp.any(W > 0, axis=0)):
            return self._run_pass(compute_product)
        return compute_product(self.has_missing)

    def compute_target_products(self, transform: ColumnTransform, W: Array, Y: Array) -> Array:
        """(F, m, p) weighted products of Y (m, n) with the imputed, uncentred X."""
        products = self._get_view(self.has_missing).sum_chunks(
            ROWS,
            lambda part: partial(operations.compute_target_products, W[:, part], Y[:, part]),
            CHUNK_SIZE,
        )
        return self.reduce_products(transform, products)

    def find_extremes(self, W: Array, *, is_maximum: bool = False) -> Array:
        """(F, p) smallest or largest observed values, in the units of the source."""
        source, W = self.source, self.backend.convert_array(W)
        find = partial(operations.find_extremes, is_maximum)
        if source.axis == COLUMNS:
            return source.concatenate_chunks(COLUMNS, lambda _: partial(find, W), CHUNK_SIZE)
        results = source.map_chunks(ROWS, lambda part: partial(find, W[:, part]), CHUNK_SIZE)
        return reduce(
            lambda a, b: operations.reduce_extremes(
                is_maximum, self.backend.namespace.stack([a, b])
            ),
            (extremes for _, extremes in results),
        )

    def multiply_right(self, transform: ColumnTransform, A: Array) -> Array:
        xp, A = self.backend.namespace, self._convert_array(A * transform.slope[:, None, :])

        def compute_product(has_missing: bool) -> Array:
            view = self._get_view(has_missing)
            flat = xp.reshape(
                _expand_coefficients(transform, A) if has_missing else A, (-1, view.shape[1])
            )
            if view.axis == ROWS:
                return view.concatenate_chunks(
                    ROWS, lambda _: partial(operations.multiply_right, flat)
                )
            return view.sum_chunks(
                COLUMNS, lambda part: partial(operations.multiply_right, flat[:, part])
            )

        products = xp.reshape(self._run_pass(compute_product), (A.shape[0], -1, self.shape[0]))
        products -= A @ transform.centre[..., None]
        return products

    def multiply_rows(self, transform: ColumnTransform, A: Array, rows: Array) -> Array:
        """(F, m, r) `multiply_right` for only each resample's own sorted `rows` (F, r)."""
        if not self.backend.is_host:  # one large product is faster there than F gathers
            return take_rows(self.multiply_right(transform, A), rows)
        A = A * transform.slope[:, None]
        coefficients = _expand_coefficients(transform, A) if self.has_missing else A
        products = np.empty((*A.shape[:2], rows.shape[1]), A.dtype)

        def locate_rows(part: slice) -> list[slice]:
            return [slice(*indices.searchsorted([part.start, part.stop])) for indices in rows]

        def create_task(part: slice) -> Callable[[Chunk], list[Array]]:
            local_rows = [rows[f, span] - part.start for f, span in enumerate(locate_rows(part))]
            return partial(operations.multiply_selected_rows, coefficients, local_rows)

        view = self._get_view(self.has_missing)
        for part, results in view.map_chunks(ROWS, create_task, CHUNK_SIZE):
            for f, span in enumerate(locate_rows(part)):
                products[f, :, span] = results[f]
        products -= A @ transform.centre[..., None]
        return products

    def multiply_left(
        self, transform: ColumnTransform, B: Array, *, is_centred: bool = False
    ) -> Array:
        xp, B = self.backend.namespace, self._convert_array(B)
        flat = xp.reshape(B, (-1, self.shape[0]))
        flat = self._run_pass(
            lambda has_missing: _sum_over_rows(
                self._get_view(has_missing), operations.multiply_left, flat, None
            )
        )
        products = self.reduce_products(
            transform, xp.reshape(flat, (B.shape[0], -1, flat.shape[-1]))
        )
        if not is_centred:
            products -= xp.sum(B, axis=-1, keepdims=True) * transform.centre[:, None, :]
        products *= transform.slope[:, None, :]
        return products

    def multiply_kernel(self, transform: ColumnTransform, squared_slope: Array, B: Array) -> Array:
        """(F, m, n) products of centred rows B (F, m, n) with XX', up to a constant in each row."""
        if self.has_missing or self._shifted_source.axis == ROWS:
            return self.multiply_right(transform, self.multiply_left(transform, B, is_centred=True))
        xp = self.backend.namespace
        flat = xp.reshape(self._convert_array(B), (-1, self.shape[0]))
        # Both products use a chunk while it is in the cache.
        products = self._shifted_source.sum_chunks(
            COLUMNS,
            lambda part: partial(operations.multiply_kernel, flat, squared_slope[:, None, part]),
            CHUNK_SIZE // 2,
        )
        return xp.reshape(products, B.shape)

    def compute_kernel(self, transform: ColumnTransform, resample: int = 0) -> Array:
        """(n, n) inner products of the transformed rows, for one resample."""
        # Small chunks stay in the cache, but each must outweigh its n x n result.
        selected, chunk_size = (
            slice(resample, resample + 1),
            min(CHUNK_SIZE, 3 * self.shape[0] ** 2 + CACHE_SIZE),
        )
        return self.source.sum_chunks(
            COLUMNS,
            lambda part: partial(_compute_kernel, transform.select_columns(part, selected)),
            chunk_size,
        )

    def compute_row_squares(self, transform: ColumnTransform) -> Array:
        """(F, n) sums of squares of the transformed rows."""
        if self.source.axis == ROWS:
            return self.source.concatenate_chunks(
                ROWS, lambda _: partial(_sum_row_squares, transform), CHUNK_SIZE
            )
        return self.source.sum_chunks(
            COLUMNS,
            lambda part: partial(_sum_row_squares, transform.select_columns(part)),
            CHUNK_SIZE,
        )

    def to_dense(self, transform: ColumnTransform) -> Array:
        return transform.transform_chunk(self.source.read(FULL_SLICE, FULL_SLICE))

    def reduce_products(self, transform: ColumnTransform, products: Array) -> Array:
        """Products with any pairs of values and missing indicators, as products with imputed X."""
        if not self.has_missing:
            return products
        return products[..., ::2] + products[..., 1::2] * transform.fill[:, None, :]

    def validate_range(self, low: float, high: float, reason: MessagePart) -> None:
        """Raise `InputError` naming the first value outside [low, high], if there is one."""
        axis, search = self.source.axis, partial(operations.find_first_outside, low, high)
        for part, match in self.source.map_chunks(axis, lambda _: search, CHUNK_SIZE):
            if match is not None:
                row, column, value = match
                row, column = (row, column + part.start) if axis else (row + part.start, column)
                raise InputError(f"{self.format_cell(row, column)} is {value:g}. ", reason)

    def validate_finite(self) -> None:
        reason = "Infinite values cannot be analysed: correct it, or leave it missing."
        self.validate_range(-MAX_VALUE, MAX_VALUE, reason)

    @cached_property
    def _shifted_source(self) -> Source:
        source, origin = self.source, self.origin
        if self.is_shifted:
            source = MappedSource(
                source, lambda part: partial(operations.subtract_origin, take_indices(origin, part))
            )
        return source.cache_in_memory()

    @cached_property
    def _paired_source(self) -> Source:
        pair_columns = operations.interleave_missing_indicators
        return MappedSource(self._shifted_source, lambda _: pair_columns, width=2).cache_in_memory()

    @cached_property
    def _unweighted_moments(self) -> ColumnMoments:
        return self._compute_moments(self.backend.convert_floats(np.ones((1, self.shape[0]))), None)

    @cached_property
    def _probe(self) -> Array:
        chunk = self.source.read(slice(PROBE_ROW_COUNT), FULL_SLICE)
        return np.ascontiguousarray(to_host(to_dense(chunk)))

    def _convert_array(self, values: Array) -> Array:
        return self.backend.convert_array(values, self.dtype)

    def _get_view(self, has_missing: bool) -> Source:
        return self._paired_source if has_missing else self._shifted_source

    def _compute_moments(self, W: Array, chunk_size: int | None) -> ColumnMoments:
        def compute_product(has_missing: bool) -> Array:
            if has_missing:
                return _sum_over_rows(
                    self._shifted_source, operations.compute_observed_moments, W, CHUNK_SIZE // 4
                )
            return _sum_over_rows(self._shifted_source, operations.compute_moments, W, chunk_size)

        moments = self._run_pass(compute_product)
        return ColumnMoments(*(moments[i, ...] for i in range(moments.shape[0])))

    def _run_pass(self, compute_product: Callable[[bool], Array]) -> Array:
        """`compute_product(has_missing)`. The first product also reveals any missing values."""
        if self._first_pass:
            return compute_product(self._first_pass[0])
        xp = self.backend.namespace
        if not self.is_known_incomplete:
            with np.errstate(invalid="ignore", over="ignore"):
                result = compute_product(False)
                if xp.isfinite(xp.sum(result)):
                    self._first_pass[:] = [False]
                    return result
        self.validate_finite()
        self._first_pass[:] = [True]
        return compute_product(True)

    def _estimate_origin(self) -> Array:
        """The first rows suffice. Their two halves are tested separately, and the origin is their
        interquartile mean, so that no single outlier decides and no row enters a saved model.
        """
        probe, (n, p) = self._probe, self.shape
        half = len(probe) // 2 or 1
        halves = probe[: 2 * half].reshape(-1, half, p)
        high, low = np.fmax.reduce(halves, axis=1), np.fmin.reduce(halves, axis=1)
        with np.errstate(invalid="ignore"):
            is_near = 50 * (high - low) >= np.abs(high)
        origin = np.zeros(p)
        if is_all_true(is_near):
            return origin
        is_far = ~is_near.all(axis=0)
        ordered = np.sort(probe[:, is_far], axis=0)
        observed_counts, ranks = (
            np.count_nonzero(~np.isnan(ordered), axis=0),
            np.arange(len(probe))[:, None],
        )
        is_middle = (ranks >= observed_counts // 4) & (
            ranks < observed_counts - observed_counts // 4
        )
        with np.errstate(invalid="ignore", over="ignore"):
            origin[is_far] = np.where(is_middle, ordered, 0).sum(axis=0) / is_middle.sum(axis=0)
        if not observed_counts.all():
            minimum = to_host(self.find_extremes(np.ones((1, n))))[0]
            origin = np.where(np.isnan(origin), minimum, origin)
        return np.nan_to_num(origin, posinf=0, neginf=0)


def _expand_coefficients(transform: ColumnTransform, A: Array) -> Array:
    """Coefficients of the imputed columns, as those of their values and missing indicators."""
    xp = get_namespace(A)
    return xp.reshape(xp.stack([A, A * transform.fill[:, None, :]], axis=-1), (*A.shape[:-1], -1))


def _sum_over_rows(
    source: Source,
    compute_product: Callable[[Array, Chunk], Array],
    B: Array,
    chunk_size: int | None,
) -> Array:
    """A product that sums over the rows, whichever axis of the source is split."""
    if source.axis == ROWS:
        return source.sum_chunks(
            ROWS, lambda part: partial(compute_product, B[:, part]), chunk_size
        )
    return source.concatenate_chunks(COLUMNS, lambda _: partial(compute_product, B), chunk_size)


def _compute_kernel(transform: ColumnTransform, chunk: Chunk) -> Array:
    values = transform.transform_chunk(chunk)[0, ...]
    return values @ values.T


def _sum_row_squares(transform: ColumnTransform, chunk: Chunk) -> Array:
    # In parts that stay in the cache. A sparse chunk is large once it is dense.
    backend, F = get_backend(transform.slope), transform.slope.shape[0]
    parts = split_batches(
        chunk.shape[0], F * chunk.shape[1], 4 * CACHE_SIZE, backend.size_factor**1.5
    )
    values = (transform.transform_chunk(chunk[part, :]) for part in parts)
    return backend.namespace.concat([vecdot(rows, rows) for rows in values], axis=1)
