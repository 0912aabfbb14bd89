"""A table of PLSCA, whose rows are compared as profiles."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from crossblock.core import precision
from crossblock.core.arrays import (
    Array,
    apply_mask,
    clip_below,
    invert_nonzero,
    invert_root,
    matvec,
    take_indices,
)
from crossblock.core.backend import Backend, DType, cast_like, get_namespace, to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.preprocessing.coding import CodedColumns, IndicatorMatrix
from crossblock.core.svd.column_chunks import StoredChunks, StreamedChunks
from crossblock.core.svd.kernels import code_contrasts
from crossblock.core.svd.operands import SVDOperand
from crossblock.core.tolerances import SINGLE_ROUNDING

# From this many operations on, a kernel is multiplied in single precision and summed in double.
MIN_SINGLE_KERNEL_COST = 2e10


class ProfileOperand(SVDOperand):
    """Its rows sum to `fixed_total` if it has no counts.

    Then `variable_widths` says how many coded columns each variable has. Otherwise it is None.
    """

    has_profiles = True

    def __init__(
        self,
        n: int,
        backend: Backend,
        chunks: StoredChunks | StreamedChunks,
        positions: Sequence[Array | slice],
        variable_widths: Array | None,
    ) -> None:
        super().__init__(n, backend, chunks, positions)
        self.variable_widths = variable_widths
        self.fixed_total = 0 if variable_widths is None else int(np.count_nonzero(variable_widths))
        # Counts may differ by orders of magnitude, whereas codes are all of one size.
        if self.fixed_total and backend.is_host and n * n * self.width > MIN_SINGLE_KERNEL_COST:
            self.kernel_rounding = SINGLE_ROUNDING

    def convert_to_single(self, *, allows_kernel: bool) -> SVDOperand | None:
        """Indicators are exact in float32. A table with other codings stays in float64."""
        is_large = self.backend.is_host and self.n * self.width >= precision.MIN_ELEMENT_COUNT
        if not (is_large and self.fixed_total and isinstance(self.chunks, StoredChunks)):
            return None
        matrices = [chunk.matrix for chunk in self.chunks.chunks]
        singles = [replace(X, is_single=True) for X in matrices if isinstance(X, IndicatorMatrix)]
        if len(singles) < len(matrices):
            return None
        single = copy(self)
        single.chunks = replace(self.chunks, chunks=[*map(CodedColumns.from_indicators, singles)])
        single.element_size = 0.5
        return single

    def reduce_columns(self, Z: Array, masses: Array) -> Array:
        """Each variable loses one column.

        Its columns sum to 1, so once normalised they are orthogonal to their root masses.
        Householder's reflection of those onto the first column makes that column zero.
        """
        if (first_columns := self._find_first_columns(masses)) is None:
            return Z
        others = np.flatnonzero(first_columns != np.arange(self.width))
        root, firsts = (
            get_namespace(Z).sqrt(masses * self.fixed_total)[..., None],
            first_columns[others],
        )
        ratio = take_indices(root, others, 1) / (1 + take_indices(root, firsts, 1))
        return take_indices(Z, others, 1) - take_indices(Z, firsts, 1) * ratio

    def compute_basis(self, masses: Array) -> Array | None:
        if (first_columns := self._find_first_columns(masses)) is None:
            return None
        # `reduce_columns` holds only for vectors that are orthogonal to the root masses.
        root = get_namespace(masses).sqrt(masses * self.fixed_total)[..., None]
        is_same_variable = cast_like(first_columns[:, None] == first_columns, masses)
        projector = cast_like(np.eye(self.width), masses) - is_same_variable * root * root.mT
        return self.reduce_columns(projector, masses).mT

    def compute_totals(self, W: Array, transform: ColumnTransform | None = None) -> Array:
        if self.variable_widths is not None:
            return self.backend.namespace.full_like(W, self.fixed_total)
        return self.chunks.sum_chunks(
            lambda i: partial(_sum_rows, W, transform and self.select_transform(transform, i))
        )

    @staticmethod
    def normalize_columns(coded: Array, totals: Array, weights: Array) -> tuple[Array, Array]:
        profiles = coded.mT * invert_nonzero(totals)[:, None, :]
        masses = matvec(profiles, weights)
        profiles -= masses[..., None]
        profiles *= invert_root(masses)[..., None]
        if get_namespace(totals).any(totals == 0):
            profiles = apply_mask(profiles, (totals != 0)[:, None, :])
        return profiles, masses

    def compute_kernel(self, W: Array, totals: Array, weights: Array) -> Array:
        xp, is_single = self.backend.namespace, self.kernel_rounding == SINGLE_ROUNDING
        used_weights = to_host(weights[weights > 0])
        code = partial(
            _code_normalized,
            W,
            totals,
            weights,
            self.fixed_total,
            bool(np.ptp(used_weights) <= 1e-12 * used_weights.max()),
            xp.float32 if is_single else xp.float64,
        )
        return self.chunks.sum_kernels(lambda _: code, self.chunk_widths)

    def _find_first_columns(self, masses: Array) -> Array | None:
        """For each coded column, the first of its variable; None if no column can be removed."""
        widths = self.variable_widths
        if (
            widths is None
            or self.width == self.fixed_total
            or get_namespace(masses).any(masses < 0)
        ):
            return None
        return np.repeat(widths.cumsum() - widths, widths)


def _sum_rows(W: Array, transform: ColumnTransform | None, chunk: CodedColumns) -> Array:
    transform = transform or chunk.fit_transform(W)
    ones = get_namespace(W).ones_like(transform.slope)[:, None, :]
    return chunk.matrix.multiply_right(transform, ones)[:, 0, :]


def _code_normalized(
    W: Array,
    totals: Array,
    weights: Array,
    fixed_total: int,
    has_equal_weights: bool,
    dtype: DType,
    chunk: CodedColumns,
) -> Array:
    """(n, m) columns with the same inner products as the chunk's normalised profiles."""
    xp, matrix = get_namespace(totals), chunk.matrix
    if isinstance(matrix, ProfileOperand):  # a streamed chunk consists of smaller ones
        code = partial(_code_normalized, W, totals, weights, fixed_total, has_equal_weights, dtype)
        return xp.concat(list(matrix.chunks.map_chunks(lambda _: code)), axis=1)
    transform = chunk.fit_transform(W)
    if not (fixed_total and isinstance(matrix, IndicatorMatrix)):
        Z = ProfileOperand.normalize_columns(matrix.to_dense(transform), totals, weights)[0]
        return xp.astype(Z[0, ...].T, dtype, copy=False)
    shares = (
        transform.fill if has_equal_weights else matrix.multiply_left(transform, weights[None, ...])
    )
    masses = xp.reshape(shares, (matrix.level_count, -1)) / fixed_total
    return code_contrasts(matrix, transform, clip_below(masses, 0.0), fixed_total, dtype)
