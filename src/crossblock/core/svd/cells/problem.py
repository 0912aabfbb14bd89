"""Behavioural and mean-centred PLSC that are bound to data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from crossblock.core.arrays import (
    Array,
    invert_nonzero,
    label_distinct_rows,
    sum_weights,
    take_indices,
)
from crossblock.core.backend import cast_like
from crossblock.core.bootstrap_moments import Estimates
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.permutation_schemes import PermutationScheme
from crossblock.core.svd.cells.blocks import CellTable, RowBlock, select_covariates, split_operand
from crossblock.core.svd.cells.decomposition import BlockSVD, CellDecomposition
from crossblock.core.svd.cells.stacked_product import StackedProduct
from crossblock.core.svd.inertia import ContrastInertia, Inertia
from crossblock.core.svd.operands import StandardizedOperand, SVDOperand
from crossblock.core.svd.problem import SVDProblem, name_weights


@dataclass(frozen=True, kw_only=True)
class CellProblem(SVDProblem, ABC):
    """A `FitProblem` whose rows are in the cells that `codes` (n,) numbers from 0.

    `contrasts` (H, C) are unit vectors that take the place of the singular vectors.
    """

    has_correlations: ClassVar[bool] = False

    codes: Array
    contrasts: Array | None = None

    @property
    def cell_count(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def unit_strata(self) -> Array:
        """(n,) the sets of cells that share subjects, within which folds and draws are balanced."""
        if (groups := self.units.groups) is None:
            return self.codes
        first_cells = self.codes[self.units.first_rows][groups]
        links = coo_array((np.ones(len(groups)), (first_cells, self.codes)), [self.cell_count] * 2)
        return connected_components(links, directed=False)[1][self.codes]

    @property
    def resample_size(self) -> float:
        a, n, C = self._product_height, self.units.n, len(self.block_rows)
        x = self._first_block_operand
        covariate_width = 0 if self.covariates is None else self.covariates.width
        size = (2 * C + 2 * self.component_count) * self.x.width + a * x.batch_chunk_width
        return x.element_size * size + 4 * a * n + 3 * n * covariate_width

    def decompose_resamples(self, W: Array) -> CellDecomposition:
        blocks = self.fit_blocks(W)
        svd = BlockSVD(blocks, self.n_components, self.contrasts, is_fit=True, needs_scores=True)
        return svd.create_decomposition(self._score_y(blocks, svd.y))

    def _compute_estimates(self, W: Array) -> Estimates:
        svd = BlockSVD(
            self.fit_blocks(W),
            self.n_components,
            self.contrasts,
            is_fit=False,
            needs_scores=self.has_correlations,
        )
        family = name_weights({"y": svd.y, "x": svd.x}, svd.singular_values)
        if self.has_correlations:
            family["y_correlations"] = svd.compute_correlations()
        return Estimates(families=(family,))

    def create_x_table(
        self, blocks: Sequence[RowBlock], W: Array, variable_indices: Array
    ) -> CellTable:
        """X under the `blocks` of the one resample W."""
        assert isinstance(self.x, StandardizedOperand)
        return CellTable(self.x.preprocessor.prepare_matrix(W).source, variable_indices, blocks)

    @property
    @abstractmethod
    def block_rows(self) -> Sequence[Array]: ...

    @abstractmethod
    def fit_blocks(self, W: Array) -> list[RowBlock]:
        """The blocks of the resamples W (F, n)."""

    @abstractmethod
    def _score_y(self, blocks: Sequence[RowBlock], weights: Array) -> list[Array]:
        """Each block's unadjusted (F, H, m) latent variables of Y, for its `weights`."""

    @property
    def _first_block_operand(self) -> SVDOperand:
        return self.x

    @property
    def _product_height(self) -> int:
        return len(self.block_rows) * self.y.width

    def apply_contrasts(self, block: RowBlock) -> RowBlock:
        """The block whose columns of Y are those that are tested."""
        if self.contrasts is None:
            return block
        return replace(block, Z=cast_like(self.contrasts, block.Z) @ block.Z)

    def _create_inertia(self, rows: Array | None) -> Inertia[StackedProduct]:
        W = self._select_rows(rows)
        blocks = [self.apply_contrasts(block) for block in self.fit_blocks(W)]
        factor = self.create_x_table(blocks, W, np.arange(self.x.width)).compute_plain_factor()
        product = StackedProduct(blocks, factor, self.codes, self.units.groups)
        if self.contrasts is None:
            return Inertia(product, self.n_components, self.x.unit)
        return ContrastInertia(product, self.x.unit)

    def _create_restricted_scheme(
        self, blocks: Array | None, strata: Array | None, permute: str, rows: Array | None
    ) -> PermutationScheme:
        """The scheme within `strata` crossed with the `blocks` of the design."""
        if blocks is not None:
            strata = label_distinct_rows(
                np.column_stack([blocks, *[strata] * (strata is not None)])
            )
        return super().create_scheme(strata, permute, rows)


@dataclass(frozen=True, kw_only=True)
class BehaviouralProblem(CellProblem):
    """Each cell is centred, scaled, imputed and adjusted alone. M stacks their products."""

    has_correlations: ClassVar[bool] = True

    # Copies of X's cells in float32, which then replace it.
    single_cells: Sequence[SVDOperand] = ()

    @cached_property
    def block_rows(self) -> Sequence[Array]:
        return [np.flatnonzero(self.codes == cell) for cell in range(self.cell_count)]

    @property
    def component_count(self) -> int:
        return min(self.n_components or self.units.n, self.x.width, self._product_height)

    def fit_blocks(self, W: Array) -> list[RowBlock]:
        x_cells = self._x_cells if self._supports_batches else self._split_operand(self.x, W)
        cells = zip(self.block_rows, x_cells, self._y_cells, strict=True)
        return [self._fit_cell(rows, W[:, rows], x, y) for rows, x, y in cells]

    def create_scheme(
        self, strata: Array | None, permute: str, rows: Array | None
    ) -> PermutationScheme:
        """Y stays within its cell, and a subject takes all its rows of Y from one donor."""
        scheme = self._create_restricted_scheme(self.codes, strata, permute, rows)
        return RenamedScheme(scheme, "cells" if strata is None else "cells and strata")

    def label_targets(self) -> Array:
        return label_distinct_rows(np.column_stack([self.y.label_rows(), self.codes]))

    @property
    def _supports_batches(self) -> bool:
        assert isinstance(self.x, StandardizedOperand)
        return self.x.preprocessor.batch_steps == ()

    @cached_property
    def _x_cells(self) -> Sequence[SVDOperand]:
        return self.single_cells or self._split_operand(self.x, np.ones((1, self.units.n)))

    @cached_property
    def _y_cells(self) -> Sequence[SVDOperand]:
        return self._split_operand(self.y, np.ones((1, self.units.n)))

    @property
    def _first_block_operand(self) -> SVDOperand:
        return self._x_cells[0]

    def _convert_to_single(self) -> SVDProblem | None:
        cells = [
            cell.convert_to_single(allows_kernel=False)
            for cell in self._x_cells
            if self._supports_batches
        ]
        if not cells or None in cells:
            return None
        return replace(self, single_cells=list(filter(None, cells)))

    def _split_operand(self, operand: SVDOperand, W: Array) -> Sequence[SVDOperand]:
        assert isinstance(operand, StandardizedOperand)
        return split_operand(operand.preprocessor, W, self.block_rows)

    def _fit_cell(self, rows: Array, weights: Array, x: SVDOperand, y: SVDOperand) -> RowBlock:
        # A cell of which a resample has fewer than 2 rows gets slopes of 0.
        is_usable = weights.sum(axis=1, keepdims=True) >= 2
        W, basis = self.backend.convert_floats(np.where(is_usable, weights, 1)), None
        if self.covariates is not None:
            basis = select_covariates(self.covariates, rows).fit_basis(W)
        factors = None if is_usable.all() else cast_like(is_usable, W)
        x, y = x.scale_columns(basis, factors), y.scale_columns(basis, factors)
        transform = y.fit_transform(W)
        block = RowBlock(rows, W, x, transform, y.to_dense(transform).mT, basis)
        return replace(block, Z=block.adjust_rows(block.Z))

    def _score_y(self, blocks: Sequence[RowBlock], weights: Array) -> list[Array]:
        q = self.y.width
        return [
            y.multiply_right(block.y_transform, weights[:, :, cell * q : (cell + 1) * q])
            for cell, (block, y) in enumerate(zip(blocks, self._y_cells, strict=True))
        ]


@dataclass(frozen=True, kw_only=True)
class MeanCenteredProblem(CellProblem):
    """M holds centred cell means. `y` holds the cells' indicators.

    `cell_groups` (C,) has the group within which each cell is centred; all 0 for one common mean.
    """

    cell_groups: Array

    @property
    def block_rows(self) -> Sequence[Array]:
        return [np.arange(self.units.n)]

    @property
    def component_count(self) -> int:
        return super().component_count if self.contrasts is None else len(self.contrasts)

    @property
    def centring(self) -> Array:
        """(C, C) the projection that subtracts from each cell the mean of its group's cells."""
        is_same = self.cell_groups == self.cell_groups[:, None]
        return np.eye(self.cell_count) - is_same / is_same.sum(axis=1)

    def fit_blocks(self, W: Array) -> list[RowBlock]:
        xp, W = self.backend.namespace, self.backend.convert_floats(W)
        x = self.x.prepare_resamples(W)
        basis = None if self.covariates is None else self.covariates.fit_basis(W)
        assert isinstance(x, StandardizedOperand)
        # A scaled column has a standard deviation of 1 here, and not a sum of squares of 1.
        factors = None if x.preprocessor.scale == "none" else xp.sqrt(sum_weights(W) - 1)
        sizes = W @ self._indicators.T
        Z = self.backend.convert_floats(self.centring) * invert_nonzero(sizes)[:, None, :]
        Z = Z @ self._indicators
        # A cell that a resample lacks counts as the mean of all rows.
        Z = Z - Z @ W[..., None] / sum_weights(W)[..., None]
        identity = ColumnTransform.create_identity(xp.zeros_like(sizes[0, :]), xp.zeros_like(sizes))
        block = RowBlock(self.block_rows[0], W, x.scale_columns(basis, factors), identity, Z, basis)
        return [replace(block, Z=block.adjust_rows(Z))]

    def create_scheme(
        self, strata: Array | None, permute: str, rows: Array | None
    ) -> PermutationScheme:
        """Groups whose means were removed may differ, so the labels stay within them."""
        if not self.cell_groups.any():
            return super().create_scheme(strata, permute, rows)
        return self._create_restricted_scheme(self.cell_groups[self.codes], strata, permute, rows)

    @cached_property
    def _indicators(self) -> Array:
        return self.backend.convert_floats(self.codes == np.arange(self.cell_count)[:, None])

    def _score_y(self, blocks: Sequence[RowBlock], weights: Array) -> list[Array]:
        return [take_indices(weights, self.codes)]


@dataclass(frozen=True)
class RenamedScheme:
    """A `scheme` whose description calls its strata by their `name`."""

    scheme: PermutationScheme
    name: str

    @property
    def description(self) -> str:
        return self.scheme.description.replace("strata", self.name)

    @property
    def unit_count(self) -> int:
        return self.scheme.unit_count

    def draw_permutations(self, seed: int, draws: slice) -> Array:
        return self.scheme.draw_permutations(seed, draws)

    def compute_minimum_pvalue(self, *, is_label_symmetric: bool) -> float:
        return self.scheme.compute_minimum_pvalue(is_label_symmetric=is_label_symmetric)
