"""Single precision, for the resamples that are only ranked or averaged.

It halves both the arithmetic and the memory traffic on a CPU. A procedure uses it only after
probe resamples have given the same results in both precisions.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import numpy as np

from crossblock.core.arrays import Array
from crossblock.core.backend import DType
from crossblock.core.chunk_operations import fill_missing
from crossblock.core.design_matrix import ColumnMoments, DesignMatrix
from crossblock.core.sources import FULL_SLICE, ArraySource, Source
lazy from crossblock.core.problem import Statistic

# Below this many elements, the copy and the probe take longer than they save.
MIN_ELEMENT_COUNT = 50_000
# Squares of a column's spread, and of its inverse, must stay far inside the range of float32.
MAX_SPREAD = 1e12
# The largest error, as a share of the difference between the two probe resamples.
MAX_RELATIVE_ERROR = 1e-3
# A difference between two values of an AUC or a Q2 that single precision may get wrong.
NEAR_TIE, PROBE_PERMUTATION_COUNT = 1e-4, 8
ORIGIN_ROW_COUNT = 15
# Of a column with fewer values, a resample may keep only some that are close together and far from
# the origin. Their variance is lost in float32, and the probes, which keep every row, cannot tell.
MIN_OBSERVED_COUNT = 16
# Held while X is copied and probed, which every worker would otherwise do at the same time.
COPY_LOCK = Lock()


@dataclass(frozen=True, eq=False)
class SinglePrecisionMatrix(DesignMatrix):
    """A copy in float32, measured from a median of each column so that no digits are wasted."""

    @classmethod
    def from_values(cls, values: Array, X: DesignMatrix) -> SinglePrecisionMatrix | None:
        """`values` are columns of X. None if float32 cannot represent them."""
        # With missing cells, the only value in a sample of the rows could be an outlier.
        step = 1 if X.has_missing else max(1, len(values) // ORIGIN_ROW_COUNT)
        sorted_rows = np.sort(values[::step], axis=0)
        counts = np.count_nonzero(~np.isnan(sorted_rows), axis=0, keepdims=True)
        if X.has_missing and ((counts > 2) & (counts < MIN_OBSERVED_COUNT)).any():
            return None
        origin = fill_missing(0.0, np.take_along_axis(sorted_rows, counts // 2, axis=0)[0])
        spread = np.fmax(np.fmax.reduce(values) - origin, origin - np.fmin.reduce(values))
        if ((spread > MAX_SPREAD) | ((spread > 0) & (spread < 1 / MAX_SPREAD))).any():
            return None
        single = cls(ArraySource(values), X.format_cell, origin, X.metadata, X.column_mask)
        single._first_pass.append(X.has_missing)
        return single

    @property
    def dtype(self) -> DType:
        return np.float32

    def compute_moments(self, W: Array) -> ColumnMoments:
        W = W.astype(np.float32)
        sums = W @ self._get_view(self.has_missing).read(FULL_SLICE, FULL_SLICE)
        if not self.has_missing:
            return ColumnMoments(sums, W @ self._squares)
        return ColumnMoments(sums[:, ::2].copy(), W @ self._squares, sums[:, 1::2].copy())

    @cached_property
    def _shifted_source(self) -> Source:
        values, shifted = self.source.read(FULL_SLICE, FULL_SLICE), np.empty(self.shape, np.float32)
        return ArraySource(np.subtract(values, self.origin, shifted), np.float32)

    @cached_property
    def _squares(self) -> Array:
        squares = self._shifted_source.read(FULL_SLICE, FULL_SLICE) ** 2
        return fill_missing(0.0, squares) if self.has_missing else squares


@dataclass(frozen=True)
class MixedPrecisionStatistic:
    """Permutations in single precision, and again in double if they nearly tie with `observed`."""

    single: Statistic
    double: Statistic
    observed: Array

    def split_permutations(self, count: int) -> list[slice]:
        return self.single.split_permutations(count)

    def compute_values(self, orders: Array) -> Array:
        if len(orders) == 1:
            return self.double.compute_values(orders)
        values = np.full((len(orders), len(self.observed)), np.nan)
        with _suppress_overflow():
            values = self.single.compute_values(orders)
        near = np.flatnonzero(~(np.abs(values - self.observed) > NEAR_TIE).all(axis=1))
        for batch in self.double.split_permutations(len(near)):
            values[near[batch]] = self.double.compute_values(orders[near[batch]])
        return values


def mix_precisions(single: Statistic, double: Statistic, n: int) -> Statistic:
    """Both statistics of n rows if probe permutations agree to `NEAR_TIE`; otherwise `double`."""
    orders = np.tile(np.arange(n), (PROBE_PERMUTATION_COUNT, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    batches = double.split_permutations(len(orders))
    with _suppress_overflow():
        approximate, exact = (
            np.concatenate([statistic.compute_values(orders[batch]) for batch in batches])
            for statistic in (single, double)
        )
        if (np.abs(approximate - exact) < NEAR_TIE).all():
            return MixedPrecisionStatistic(single, double, exact[0])
    return double


@contextmanager
def _suppress_overflow() -> Iterator[None]:
    """Values outside the range of float32 give NaN, or an error from LAPACK that ends the block."""
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        yield


def supports_single_precision(X: DesignMatrix) -> bool:
    """Whether X is a dense matrix on the host, of a size at which a copy is worthwhile."""
    source, (n, p) = X.source, X.shape
    is_dense = X.backend.is_host and source.density == 1 and type(X) is DesignMatrix
    return is_dense and source.is_cacheable and n * p >= MIN_ELEMENT_COUNT


def draw_probe_weights(n: int) -> Array:
    """(2, n) two resamples that are like bootstrap draws, but leave out no row and no class."""
    return np.random.default_rng(0).exponential(size=(2, n)) + 0.1


def select_precision[T](single: T, double: T, probe: Callable[[T], Iterable[Array]]) -> T:
    """`single` if the results of the `probe` agree in both precisions, and otherwise `double`."""
    with _suppress_overflow():
        if are_equivalent(probe(single), probe(double)):
            return single
    return double


def are_equivalent(single: Iterable[Array], double: Iterable[Array]) -> bool:
    """Whether results (2, ..., p) of the probe resamples agree, along each of their last axes."""
    for approximate, exact in zip(single, double, strict=True):
        if approximate.shape != exact.shape:
            return False
        error, change, size = (
            np.linalg.norm(values, axis=-1)
            for values in (approximate - exact, exact[0] - exact[1], exact)
        )
        if not (error <= MAX_RELATIVE_ERROR * change + 1e-12 * size).all():
            return False
    return True
