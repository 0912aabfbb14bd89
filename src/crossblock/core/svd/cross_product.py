"""The SVD of a cross-product M (F, a, p) with a wide table, which is read a chunk at a time.

The first pass fits each chunk's transform and sums MM', which gives the singular values and the
left vectors. The second gives the wide table's own vectors and its scores.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from operator import add, iadd
from typing import NamedTuple

import numpy as np

from crossblock.core.arrays import (
    BATCH_SIZE,
    Array,
    apply_mask,
    clip_below,
    compute_gram,
    invert_nonzero,
    invert_root,
    sum_column_squares,
)
from crossblock.core.backend import cast_like, get_namespace
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.preprocessing.coding import CodedColumns
from crossblock.core.sources import CONVERSION_COST
from crossblock.core.svd.column_chunks import StoredChunks
from crossblock.core.svd.operands import SVDOperand

# Eigenvalues of MM' lose the precision of singular values below this share of the first.
MIN_CONDITIONED_SHARE = 1e-2
NEGLIGIBLE_SHARE = 1e-11
# The cost of allocating, writing and reading an element of M, in floating-point operations.
STORAGE_COST = 200


class ChunkSummary(NamedTuple):
    """What the first pass learns of one chunk: a transform for each block, and (F, w) values."""

    transforms: list[ColumnTransform]
    masses: Array | None = None
    inertias: Array | None = None
    M: Array | None = None


class CrossProduct:
    """M stacks the products of each block's B (F, a, m) with its operand, under its W (F, m).

    Plain PLSC and PLSCA have one block. For profiles, B's last row holds the row weights: it gives
    the column masses, and is no part of M. `unit` is as for an `SVDOperand`.

    Attributes
    ----------
    values : (F, min(a, p)) all singular values, 0 beyond the rank.
    vectors : their left vectors, as rows.
    singular_values, leading_vectors : the first H of both, up to the largest rank in the batch.
    is_accurate : whether those are precise. If not, the product must be repeated with `is_exact`.
    """

    def __init__(
        self,
        blocks: Iterable[tuple[SVDOperand, Array, Array]],
        H: int | None,
        unit: float,
        *,
        is_exact: bool,
        needs_inertias: bool,
    ) -> None:
        self.operands, weights, self.B = zip(*blocks, strict=True)
        self.wide = wide = self.operands[0]
        self.summaries: list[ChunkSummary] = []
        xp, height = wide.backend.namespace, sum(B.shape[1] for B in self.B)
        H = min(
            H or height, height - wide.has_profiles, wide.width, sum(x.n for x in self.operands)
        )
        is_exact = is_exact or height - wide.has_profiles > wide.width
        if wide.fixed_kernel is None or is_exact or needs_inertias:
            total = self._run_first_pass(weights, H, is_exact, needs_inertias)
        else:
            transforms = wide.fit_chunk_transforms(wide.unit_weights)
            self.summaries = [ChunkSummary([transform]) for transform in transforms]
            total = self.B[0] @ wide.fixed_kernel @ self.B[0].mT
        if is_exact:
            _, values, self.vectors = xp.linalg.svd(total, full_matrices=False)
        else:
            squares, vectors = (xp.flip(a, axis=-1) for a in xp.linalg.eigh(total))
            values = xp.sqrt(xp.abs(apply_mask(squares, squares > 1e-14 * squares[:, :1])))
            self.vectors = vectors.mT
        is_small = values[:, H - 1] <= MIN_CONDITIONED_SHARE * values[:, 0]
        self.is_accurate = is_exact or not xp.any(is_small)
        self.values = apply_mask(
            values, values > NEGLIGIBLE_SHARE * clip_below(values[:, :1], unit)
        )
        H = max(1, min(H, int(xp.max(xp.count_nonzero(self.values, axis=1)))))
        self.singular_values = self.values[:, :H]
        is_nonzero = self.singular_values[..., None] > 0
        self.leading_vectors = apply_mask(self.vectors[:, :H, :], is_nonzero)

    @property
    def transitions(self) -> Array:
        """(F, H, a) the combinations of M's rows that are its right singular vectors."""
        return self.leading_vectors * invert_nonzero(self.singular_values)[..., None]

    def combine_rows(self, A: Array, *, needs_scores: bool) -> tuple[Array, list[Array]]:
        """The wide table's weights AM (F, H, p), and each block's scores (F, H, m) if needed."""
        has_profiles, latent, start = self.wide.has_profiles, [], 0
        for B in self.B:
            height = B.shape[1] - has_profiles
            latent.append(A[..., start : start + height] @ B[:, :height, :])
            start += height
        scores: list[list[Array]] = []

        def iterate_weights() -> Iterator[Array]:
            for weights, parts in self._map_chunks(
                lambda i: partial(_project_chunk, self.summaries[i], A, latent, needs_scores)
            ):
                scores.append(parts)
                yield weights

        weights = self.wide.assemble_columns(iterate_weights())
        return weights, [reduce(add, parts) for parts in zip(*scores, strict=True)]

    def assemble_transforms(self) -> tuple[ColumnTransform, ...]:
        """One for each block."""
        by_block = zip(*(summary.transforms for summary in self.summaries), strict=True)
        return tuple(map(self.wide.assemble_transform, by_block))

    def assemble_masses(self) -> Array | None:
        """(F, p) for profiles; otherwise None."""
        parts = [summary.masses for summary in self.summaries if summary.masses is not None]
        return self.wide.assemble_columns(parts) if parts else None

    def assemble_inertias(self) -> Array:
        """(F, p) the sums of squares of M's columns."""
        parts = (summary.inertias for summary in self.summaries if summary.inertias is not None)
        return self.wide.assemble_columns(parts)

    def _run_first_pass(
        self, weights: Sequence[Array], H: int, is_exact: bool, needs_inertias: bool
    ) -> Array:
        """MM' or, if `is_exact`, its triangular factor."""
        wide, F, total = self.wide, weights[0].shape[0], None
        column_size, n = F * sum(B.shape[1] for B in self.B), sum(x.n for x in self.operands)
        stores_product = (
            isinstance(wide.chunks, StoredChunks)
            and column_size * wide.width <= 4 * BATCH_SIZE * wide.backend.size_factor
            and STORAGE_COST * column_size < n * (CONVERSION_COST + 2 * F * H)
        )
        options = wide.has_profiles, needs_inertias, stores_product, is_exact
        task = partial(_summarize_chunk, weights, self.B, *options)
        for summary, product in self._map_chunks(lambda _: task):
            self.summaries.append(summary)
            if total is None:
                total = product
            elif is_exact:
                total = compute_triangular_factor(
                    wide.backend.namespace.concat([total, product], axis=1)
                )
            else:
                total += product
        assert total is not None
        return total

    def _map_chunks[R](self, task: Callable[[int], Callable[..., R]]) -> Iterable[R]:
        """`task(i)` of the chunk i of all blocks. Only one block can be streamed."""
        if len(self.operands) == 1:
            return self.wide.chunks.map_chunks(task)
        blocks = (x.chunks.map_chunks(lambda _: lambda chunk: chunk) for x in self.operands)
        return (task(i)(*chunks) for i, chunks in enumerate(zip(*blocks, strict=True)))


# Tasks are module-level functions, so that a cluster can run them.


def _summarize_chunk(
    weights: Sequence[Array],
    factors: Sequence[Array],
    has_profiles: bool,
    needs_inertias: bool,
    stores_product: bool,
    is_exact: bool,
    *chunks: CodedColumns,
) -> tuple[ChunkSummary, Array]:
    """The summary, and the chunk's MM' or, if `is_exact`, its triangular factor."""
    xp, masses = get_namespace(weights[0]), None
    transforms = [chunk.fit_transform(W) for chunk, W in zip(chunks, weights, strict=True)]
    parts = [
        chunk.matrix.multiply_left(transform, B, is_centred=not has_profiles)
        for chunk, transform, B in zip(chunks, transforms, factors, strict=True)
    ]
    M = xp.concat(parts, axis=1) if len(parts) > 1 else parts[0]
    if has_profiles:
        M, masses = M[:, :-1, :], xp.asarray(M[:, -1, :], copy=True)
        M *= invert_root(masses)[:, None, :]
    inertias = sum_column_squares(M) if needs_inertias else None
    product = compute_triangular_factor(M.mT) if is_exact else compute_gram(M)
    summary = ChunkSummary(transforms, masses, inertias, M if stores_product else None)
    return summary, xp.astype(product, xp.float64, copy=False)


def _project_chunk(
    summary: ChunkSummary,
    A: Array,
    latent: Sequence[Array],
    needs_scores: bool,
    *chunks: CodedColumns,
) -> tuple[Array, list[Array]]:
    """The chunk's weights, by the transition formula, and its part of each block's scores."""
    pairs = list(zip((chunk.matrix for chunk in chunks), summary.transforms, strict=True))
    if summary.M is None:
        products = (
            matrix.multiply_left(transform, t, is_centred=summary.masses is None)
            for (matrix, transform), t in zip(pairs, latent, strict=True)
        )
        weights = reduce(iadd, products)
    else:
        weights = cast_like(A, summary.M) @ summary.M
    if summary.masses is not None:
        # A stored M is already divided by the root masses once.
        weights *= invert_root(summary.masses)[:, None, :] ** (1 + (summary.M is None))
    return weights, [matrix.multiply_right(t, weights) for matrix, t in pairs if needs_scores]


def compute_triangular_factor(M: Array) -> Array:
    """R of the QR decomposition. The standard has no mode that skips Q."""
    xp = get_namespace(M)
    return xp.linalg.qr(M, mode="r") if isinstance(M, np.ndarray) else xp.linalg.qr(M)[1]
