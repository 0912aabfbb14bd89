"""The permuted cross-products of a design."""

from collections.abc import Sequence

import numpy as np

from crossblock.core.arrays import (
    CACHE_SIZE,
    Array,
    invert_nonzero,
    split_batches,
    sum_column_squares,
    take_indices,
)
from crossblock.core.backend import get_backend, to_host
from crossblock.core.screening import find_gross_outliers
from crossblock.core.svd.cells.blocks import RowBlock, merge_blocks
from crossblock.core.svd.permuted_product import PermutedProduct
from crossblock.errors import InputError, Parameter


class StackedProduct:
    """A `PermutedProduct` for each of the `blocks` of one resample, with X's `factor` (r, n).

    The rows are in the cells `codes` (n,), and belong to the subjects `groups` (n,).
    """

    def __init__(
        self, blocks: Sequence[RowBlock], factor: Array, codes: Array, groups: Array | None
    ) -> None:
        self.backend, self.codes, self.n = get_backend(factor), codes, len(codes)
        self.rows, self.parts = [block.rows for block in blocks], []
        for block in blocks:
            X = block.adjust_rows(take_indices(factor, block.rows)[None, ...])[0, ...] * block.W
            subjects = None if groups is None else groups[block.rows]
            self.parts.append(
                PermutedProduct(X, block.Z[0, ...], block.W[0, :], block.basis, subjects)
            )
        self._positions = merge_blocks([np.arange(len(rows)) for rows in self.rows], self.rows)

    def convert_to_single(self) -> None:
        """The blocks are too small to gain from float32."""

    def split_permutations(self, count: int) -> list[slice]:
        size = sum(part.Y.shape[0] * (part.n + 2 * part.X.shape[0]) for part in self.parts)
        return split_batches(count, size, 8 * CACHE_SIZE, self.backend.size_factor)

    def compute_products(self, orders: Array) -> Array:
        """(L, a, r) for `orders` (L, n)."""
        if len(self.parts) == 1:
            return self.parts[0].compute_products(orders)
        if (self.codes[orders] != self.codes).any():
            raise InputError(
                Parameter("permute"),
                " moves rows of Y between cells. Each permutation must stay within ",
                Parameter("cells"),
                ".",
            )
        positions, pairs = self._positions[orders], zip(self.parts, self.rows, strict=True)
        products = [part.compute_products(positions[:, rows]) for part, rows in pairs]
        return self.backend.namespace.concat(products, axis=1)

    def find_outliers(self) -> Array:
        def compute_norms(tables: Sequence[Array]) -> Array:
            # The rows of a small cell are longer, because each cell has the same sum of squares.
            norms = [to_host(sum_column_squares(table)) for table in tables]
            scaled = [values * invert_nonzero(values.mean(keepdims=True)) for values in norms]
            return merge_blocks(scaled, self.rows)

        norms = [compute_norms([part.X for part in self.parts])]
        if len(self.parts) > 1:  # otherwise Y is the design
            norms.append(compute_norms([part.Y for part in self.parts]))
        return find_gross_outliers(norms, [self.codes])
