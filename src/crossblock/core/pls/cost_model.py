"""Choosing a strategy, and the size of its batches, from the shapes of a workload.

Cost is counted in floating-point operations of a large matrix product.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from crossblock.core.arrays import BATCH_SIZE, split_jobs
from crossblock.core.backend import CostConstants
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.pls.strategies import (
    CovarianceStrategy,
    DirectStrategy,
    DualStrategy,
    ProductStrategy,
    RotatedStrategy,
)
from crossblock.core.sources import (
    COLUMNS,
    CONVERSION_COST,
    MAX_CACHED_SIZE,
    MEMORY_READ_COST,
    ROWS,
)

# Elements in the compressed copies of X that one workload may hold: 400 MB.
MAX_COMPRESSED_SIZE = 50_000_000


@dataclass(frozen=True)
class WorkloadShape:
    """Resamples of X, in some partitions, each fitted to `target_count` target vectors."""

    X: DesignMatrix
    q: int
    H: int
    resample_count: int = 1
    partition_count: int = 1
    target_count: int = 1

    @property
    def fit_count(self) -> int:
        return self.resample_count * self.target_count

    @property
    def costs(self) -> CostConstants:
        return self.X.backend.costs

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Of the products. Several resamples of an incomplete X carry its missing indicators."""
        n, p = self.X.shape
        return n, p * (1 + (self.resample_count > 1 and self.X.is_known_incomplete))

    @cached_property
    def read_cost(self) -> float:
        """For each element of a pass. A small table is converted only once."""
        source, (n, p) = self.X.source, self.shape
        if source.in_memory and n * p <= MAX_CACHED_SIZE * source.backend.size_factor:
            return min(source.read_cost, MEMORY_READ_COST)
        is_converted = self.X.is_known_incomplete or self.X.is_shifted
        return source.read_cost + CONVERSION_COST * min(source.density, 1) * is_converted

    @property
    def max_compressed_size(self) -> float:
        return MAX_COMPRESSED_SIZE * self.X.backend.size_factor

    @property
    def batch_size(self) -> float:
        return BATCH_SIZE * self.X.backend.size_factor

    @property
    def pass_batch_size(self) -> float:
        """Elements in a batch that reads X. The more expensive a pass, the more fits share it."""
        n, p = self.shape
        return min(max(self.batch_size, n * p * self.read_cost / 6), self.max_compressed_size)

    def estimate_recursion(self, d: int, eigenproblem_size: int) -> float:
        """The cost of the operations between the products, on vectors of length d."""
        vectors = d * (self.H + 4 * self.q + 12) * self.costs.elementwise
        eigenproblem = eigenproblem_size * (self.q * d + 30 * eigenproblem_size**2)
        return self.fit_count * self.H * (vectors + eigenproblem)

    def estimate_passes(self, pass_count: int, product_count: int, fit_size: float) -> float:
        """The cost of `pass_count` passes for each batch, with `product_count` products for each
        fit.
        """
        n, p = self.shape
        product = 2 * n * p * self.X.source.density + 3 * (n + p) * self.costs.elementwise
        batch_count = math.ceil(self.fit_count * fit_size / self.pass_batch_size)
        reading = batch_count * pass_count * (n * p * self.read_cost + self.costs.pass_overhead)
        return self.fit_count * product_count * product + reading


@dataclass(frozen=True)
class CostEstimate:
    """A workload's `cost` under a strategy, and the elements that one fit and one batch hold."""

    cost: float
    fit_size: float
    batch_size: float


def _estimate_direct(workload: WorkloadShape) -> CostEstimate:
    (n, p), H, q = workload.X.shape, workload.H, workload.q
    fit_size = p * (3 * H + 2 * q + 8) + n * (H + 2 * q + 2)
    cost = workload.estimate_passes(2 * H + 3, 2 * H + q + 2, fit_size)
    return CostEstimate(
        cost + workload.estimate_recursion(p, min(p, q)), fit_size, workload.pass_batch_size
    )


def _estimate_dual(workload: WorkloadShape) -> CostEstimate:
    (n, p), H, q = workload.X.shape, workload.H, workload.q
    fit_size = p * (q + 1) / 2 + 2 * n * (4 * H + 2 * q + 4) + 2 * q * q
    cost = workload.estimate_passes(2 * H + 4, 2 * H + 2 * q + 2, fit_size)
    return CostEstimate(
        cost + workload.estimate_recursion(2 * n, q), fit_size, workload.pass_batch_size
    )


def _estimate_covariance(workload: WorkloadShape) -> CostEstimate:
    (n, p), H, q, source = workload.shape, workload.H, workload.q, workload.X.source
    F, is_permuted, elementwise = (
        workload.resample_count,
        workload.target_count > 1,
        workload.costs.elementwise,
    )
    reading = (
        2 * n * p * (workload.read_cost + elementwise * (F > 1)) + workload.costs.partition_overhead
    )
    cost = workload.partition_count * (1.3 * n * p * p * max(source.density, 0.3) + reading)
    # X'Y comes with X'X unless the targets are permuted. Five folds share it, and the rows to
    # score.
    # Products of X'X with a few vectors run at half speed.
    cost += workload.fit_count * (4 * p * p * H + 2 * n * p * (q * is_permuted + H) / 5)
    cost += F * p * p * 10 * (elementwise + H) + workload.estimate_recursion(p, min(p, q))
    if (
        ROWS not in source.axes
        or p > n
        or 4 * (F if is_permuted else 1) * p * p > workload.max_compressed_size
    ):
        cost = math.inf
    if is_permuted:
        return CostEstimate(
            cost, p * (3 * H + 2 * q + 4) + n * (3 * q + H) / 5, workload.pass_batch_size
        )
    # A fold is a byte for each row; a bootstrap draw is several numbers.
    weight_size = n * (4 if workload.partition_count == F else 1 / 8)
    return CostEstimate(cost, 4 * p * p + weight_size, workload.max_compressed_size)


def _estimate_rotated(workload: WorkloadShape) -> CostEstimate:
    (n, p), H, q, costs = workload.X.shape, workload.H, workload.q, workload.costs
    d = min(n, p)
    gram = n * p * (d * (1 if n < p else 4) + workload.read_cost + 4 * costs.elementwise)
    cost = workload.resample_count * (gram + d * d * (costs.eigenvector * d + 6000))
    fits = workload.fit_count * 2 * n * d * (q + H / 5) + workload.estimate_recursion(d, min(d, q))
    # The fits of many targets run in single precision.
    cost += fits / (2 if workload.target_count > 1 and workload.X.backend.is_host else 1)
    if (
        COLUMNS not in workload.X.source.axes
        or 1.5 * workload.resample_count * n * d > workload.max_compressed_size
    ):
        cost = math.inf
    return CostEstimate(cost, d * (2 * H + 2 * q + 4) + n * (q + H / 5), workload.batch_size)


ESTIMATORS: dict[type[ProductStrategy], Callable[[WorkloadShape], CostEstimate]] = {
    DirectStrategy: _estimate_direct,
    CovarianceStrategy: _estimate_covariance,
    DualStrategy: _estimate_dual,
    RotatedStrategy: _estimate_rotated,
}


def choose_strategy(workload: WorkloadShape, needs_variables: bool) -> type[ProductStrategy]:
    """The cheapest strategy; if `needs_variables`, one whose coordinates are the variables."""
    n, p = workload.X.shape
    if workload.fit_count == 1 and n * p < 50_000:
        # A small fit is all overhead, which is least where no component reads X.
        return CovarianceStrategy if p <= min(n, 100) else DirectStrategy
    candidates = [
        strategy for strategy in ESTIMATORS if strategy.is_by_variable or not needs_variables
    ]
    return min(candidates, key=lambda strategy: ESTIMATORS[strategy](workload).cost)


def split_fits(
    workload: WorkloadShape,
    strategy: type[ProductStrategy],
    count: int,
    fits_per_item: float = 1,
    extra_size: int = 0,
) -> list[slice]:
    """Split `count` items into batches of the size that suits `strategy`.

    Each item holds `extra_size` elements besides its fits.
    """
    estimate = ESTIMATORS[strategy](workload)
    return split_jobs(count, fits_per_item * estimate.fit_size + extra_size, estimate.batch_size)
