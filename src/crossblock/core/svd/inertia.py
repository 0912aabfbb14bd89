"""The statistic of the permutation test of PLSC and PLSCA."""

import numpy as np

from crossblock.core.arrays import Array, compute_gram, vecdot
from crossblock.core.backend import cast_like, get_namespace, to_host
from crossblock.core.svd.cross_product import MIN_CONDITIONED_SHARE, NEGLIGIBLE_SHARE
from crossblock.core.svd.eigenvalues import find_largest_eigenvalues
from crossblock.core.svd.permuted_product import PermutedProduct
lazy from crossblock.core.svd.cells.stacked_product import StackedProduct

TIE_MARGIN = 1e-5


class Inertia[P: PermutedProduct | StackedProduct]:
    """The total inertia, and then a singular value for each of H components after the first.

    For a later component, the earlier weights are projected out of both tables, and the first
    singular value of the residual is taken. `unit` is as for an `SVDOperand`.
    """

    def __init__(self, product: P, H: int | None, unit: float) -> None:
        self.product, self.min_inertia = product, (NEGLIGIBLE_SHARE * unit) ** 2
        M = _orient_products(product.compute_products(np.arange(product.n)[None]))[0, ...]
        xp = get_namespace(M)
        self.short_vectors, values, long_vectors = xp.linalg.svd(M, full_matrices=False)
        values = to_host(values)
        H = min(H or product.n, max(1, int((values > NEGLIGIBLE_SHARE * values[0]).sum())))
        self.singular_values, self.total_inertia = values[:H], values @ values
        self.long_vectors = long_vectors[: H - 1, :]
        is_conditioned = unit and values[H - 1] > MIN_CONDITIONED_SHARE * values[0] > 1e-12
        self.single_product = product.convert_to_single() if is_conditioned else None

    def split_permutations(self, count: int) -> list[slice]:
        return (self.single_product or self.product).split_permutations(count)

    def compute_values(self, orders: Array) -> Array:
        if self.single_product is None:
            return self._compute_statistics(self.product.compute_products(orders))
        values = self._compute_statistics(self.single_product.compute_products(orders))
        # Single precision cannot tell whether these tie with the observed value.
        is_close = np.abs(values[:, 0] - self.total_inertia) < TIE_MARGIN * self.total_inertia
        if is_close.any():
            products = self.product.compute_products(orders[is_close])
            values[is_close] = self._compute_statistics(products)
        return values

    def _compute_statistics(self, M: Array) -> Array:
        xp, M, H = get_namespace(M), _orient_products(M), len(self.singular_values)
        if H == 1:
            values = [to_host(xp.sum(vecdot(M, M), axis=1, dtype=xp.float64))]
        else:
            C, U = compute_gram(M), cast_like(self.short_vectors, M)
            values = [to_host(xp.sum(xp.linalg.diagonal(C), axis=1, dtype=xp.float64))]
            # In the basis U, projecting out a short vector removes a row and a column of C.
            C, projections = U.T @ C @ U, cast_like(self.long_vectors, M) @ M.mT @ U
        for h in range(1, H):
            projection = projections[:, h - 1, h:]
            C = C[:, 1:, 1:] - projection[:, :, None] * projection[:, None, :]
            values.append(np.sqrt(np.abs(find_largest_eigenvalues(C))))
        # Where a table is constant, all values are rounding errors, and must tie.
        return np.column_stack(values) * (values[0] > self.min_inertia)[:, None]


class ContrastInertia[P: PermutedProduct | StackedProduct](Inertia[P]):
    """The total inertia of the contrasts, which are the columns of Y, and then each one's root."""

    def __init__(self, product: P, unit: float) -> None:
        self.product, self.min_inertia = product, (NEGLIGIBLE_SHARE * unit) ** 2
        self.single_product = None
        self.singular_values = self.compute_values(np.arange(product.n)[None])[0, 1:]

    def compute_values(self, orders: Array) -> Array:
        M = self.product.compute_products(orders)
        squares = to_host(vecdot(M, M))
        squares *= squares > self.min_inertia
        return np.column_stack([squares.sum(axis=1), np.sqrt(squares)])


def _orient_products(M: Array) -> Array:
    """The products (L, a, r) with their shorter axis first."""
    return M if M.shape[1] <= M.shape[2] else M.mT
