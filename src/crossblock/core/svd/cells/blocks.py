"""Blocks of rows that are centred, scaled and adjusted separately."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import attrgetter, iadd

import numpy as np
from scipy.linalg import block_diag

from crossblock.core.arrays import Array, invert_root, take_indices
from crossblock.core.backend import get_namespace
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import SampleMetadata
from crossblock.core.preprocessing.covariates import CovariateBasis, Covariates
from crossblock.core.preprocessing.preprocessor import Preprocessor
from crossblock.core.sources import Chunk, Source, to_dense
from crossblock.core.svd.kernels import factorize_kernel
from crossblock.core.svd.operands import StandardizedOperand, SVDOperand
from crossblock.core.variables.tables import CodedTable, ColumnChunk, StandardizedTable
from crossblock.core.views import Subset


@dataclass(frozen=True)
class RowBlock:
    """The sorted `rows` of F resamples, with X still to be read.

    Attributes
    ----------
    W : (F, m) the weights of the m rows.
    Z : (F, a, m) the coded and adjusted columns of Y.
    """

    rows: Array
    W: Array
    x: SVDOperand
    y_transform: ColumnTransform
    Z: Array
    basis: CovariateBasis | None

    @cached_property
    def x_transform(self) -> ColumnTransform:
        return self.x.fit_transform(self.W)

    def adjust_rows(self, T: Array) -> Array:
        return T if self.basis is None else self.basis.compute_residuals(T)

    def correlate_columns(self, scores: Array) -> Array:
        """(F, H, a) correlations of Y's columns with centred `scores` (F, H, m)."""
        W = self.W[..., None]
        products = scores @ (self.Z.mT * W)
        return products * invert_root(scores**2 @ W) * invert_root(self.Z**2 @ W).mT


@dataclass(frozen=True)
class CellTransforms:
    """A `ColumnTransform` of one resample for each block of `rows`."""

    rows: Sequence[Array]
    transforms: Sequence[ColumnTransform]

    def select_columns(self, columns: slice) -> CellTransforms:
        return replace(self, transforms=[part.select_columns(columns) for part in self.transforms])

    def transform_chunk(self, chunk: Chunk) -> Array:
        """(1, n, p) transformed values."""
        if len(self.rows) == 1:
            return self.transforms[0].transform_chunk(chunk)
        dense = to_dense(chunk)
        pairs = zip(self.rows, self.transforms, strict=True)
        parts = [part.transform_chunk(take_indices(dense, rows, 0)) for rows, part in pairs]
        return merge_blocks(parts, self.rows, axis=1)


class CellTable(StandardizedTable):
    """The `source` of X under the transforms of the `blocks`, before any adjustment."""

    def __init__(self, source: Source, variable_indices: Array, blocks: Sequence[RowBlock]) -> None:
        CodedTable.__init__(self, source.shape[0], variable_indices)
        transforms = CellTransforms([b.rows for b in blocks], [b.x_transform for b in blocks])
        self.source, self.transform = source, transforms  # type: ignore[assignment]

    def compute_plain_factor(self) -> Array:
        """At most n rows of length n with the same products as the unadjusted columns."""
        if len(self.variable_indices) <= self.n:
            parts = list(self.map_chunks(attrgetter("values")))
            return get_namespace(parts[0]).concat(parts)
        return factorize_kernel(reduce(iadd, self.map_chunks(_compute_kernel)))


@dataclass(frozen=True)
class CellCovariates:
    """An intercept for each of the `cell_rows`, and separate effects of any `covariates`."""

    cell_rows: Sequence[Array]
    covariates: Covariates | None

    def compute_span(self, weights: Array) -> Array:
        """As that of `Covariates`."""
        parts = [np.ones((1, len(rows))) for rows in self.cell_rows]
        if self.covariates is not None:
            parts = [
                np.vstack(
                    [ones, select_covariates(self.covariates, rows).compute_span(weights[rows])]
                )
                for ones, rows in zip(parts, self.cell_rows, strict=True)
            ]
        return expand_blocks(parts, self.cell_rows)


def split_operand(
    preprocessor: Preprocessor, W: Array, cell_rows: Sequence[Array]
) -> list[StandardizedOperand]:
    """The table after the steps that W learns from all rows, as an operand for each cell."""
    X, scaler = preprocessor.prepare_matrix(W), preprocessor.scaler
    matrices = (X.replace_source(Subset(X.source, rows).cache_in_memory()) for rows in cell_rows)
    return [
        StandardizedOperand(
            Preprocessor(replace(matrix, metadata=SampleMetadata()), scaler.scale, scaler.impute)
        )
        for matrix in matrices
    ]


def select_covariates(covariates: Covariates, rows: Array) -> Covariates:
    return replace(covariates, numbers=covariates.numbers[:, rows], codes=covariates.codes[:, rows])


def merge_blocks(parts: Sequence[Array], cell_rows: Sequence[Array], axis: int = -1) -> Array:
    """The blocks' values along `axis`, in the order of the rows."""
    merged, rows = get_namespace(parts[0]).concat(parts, axis=axis), np.concatenate(cell_rows)
    return merged if (np.diff(rows) > 0).all() else take_indices(merged, np.argsort(rows), axis)


def expand_blocks(parts: Sequence[Array], cell_rows: Sequence[Array]) -> Array:
    """The blocks' (a, m) host arrays, stacked, with zeros in the columns of the other blocks."""
    return merge_blocks([block_diag(*parts)], cell_rows)


def _compute_kernel(chunk: ColumnChunk) -> Array:
    return chunk.values.T @ chunk.values
