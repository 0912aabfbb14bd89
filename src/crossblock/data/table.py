"""A table of numbers with labels, in memory or not."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from crossblock.core.arrays import Array
from crossblock.core.backend import Backend, get_namespace, move_like, to_host
from crossblock.core.design_matrix import DesignMatrix, SampleMetadata
from crossblock.core.devices import transfer_source
from crossblock.core.preprocessing.missing_values import count_missing
from crossblock.core.sources import CHUNK_SIZE, FULL_SLICE, Chunk, Source, to_dense
from crossblock.core.views import MappedSource, Subset
from crossblock.data.genotypes import ABSENT_ALLELES
from crossblock.errors import InputError, format_labels
from crossblock.parallel.memory import check_memory_limit
from crossblock.parallel.threads import run_on_threads

MAX_SHORT_COLUMN_LENGTH = 256


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """A table of numbers, in memory or not. Without labels, `samples` and `variables` are None.

    Genotypes also have `alleles` (p, 2), the counted one and the other, and a `min_level_count`.
    """

    source: Source
    samples: pd.Index | None = None
    variables: pd.Index | None = None
    name: str = "X"
    alleles: Array | None = None
    min_level_count: int = 0

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Table of {self.shape[0]:,} samples and {self.shape[1]:,} variables>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        check_memory_limit(
            self.shape[0] * self.shape[1], "Loading this table", "Pass it to a model as it is."
        )
        return np.array(
            to_host(to_dense(self.source.read(FULL_SLICE, FULL_SLICE))), dtype, copy=copy
        )

    def to_frame(self) -> pd.DataFrame:
        """Load the whole table."""
        return pd.DataFrame(np.asarray(self), self.samples, self.variables)

    def align_alleles(self, alleles: Array | None) -> Table:
        """Return genotypes as counts of the first of `alleles`, whichever the file counted."""
        if alleles is None or self.alleles is None or np.array_equal(alleles, self.alleles):
            return self
        is_absent, comparisons = np.isin(alleles, ABSENT_ALLELES), []
        for order in (self.alleles, self.alleles[:, ::-1]):
            is_unknown = is_absent | np.isin(order, ABSENT_ALLELES)
            is_equal = (order == alleles) & ~is_unknown
            comparisons.append(((is_equal | is_unknown).all(axis=1), is_equal.any(axis=1)))
        (is_same, _), (is_swapped, has_swapped_match) = comparisons
        if not (is_same | is_swapped).all():
            names = format_labels(get_labels(self.variables, len(is_same))[~(is_same | is_swapped)])
            raise InputError(
                f"In {self.name}, SNP {names} has other alleles than in training. Align "
                "the strands."
            )
        # With an absent allele in both files, both orders are compatible.
        is_flipped = ~is_same | (is_swapped & has_swapped_match)
        source = MappedSource(self.source, lambda part: partial(_flip_alleles, is_flipped[part]))
        return replace(self, source=source, alleles=alleles)

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    def format_cell_label(self, row: int, column: int) -> str:
        return (
            f"In {self.name}, the value of {_format_label('variable', self.variables, column)} "
            f"for {_format_label('sample', self.samples, row)}"
        )

    def transfer_to(self, backend: Backend) -> Table:
        source = transfer_source(self.source, backend, run_on_threads)
        return self if source is self.source else replace(self, source=source)

    def to_row_major(self) -> Table:
        """Copy a wide table that is stored by column, as a frame is, if its columns are short.

        BLAS multiplies a vector with short columns at half speed, and a fit does so repeatedly.
        """
        source, (n, p) = self.source, self.shape
        if n * p <= CHUNK_SIZE or n > MAX_SHORT_COLUMN_LENGTH:
            return self
        if not (source.is_cacheable and source.density == 1 and source.backend.is_host):
            return self
        corner = source.read_stored(slice(2), slice(2))
        if corner.dtype != np.float64 or corner.strides[0] > corner.strides[1]:
            return self
        values = np.ascontiguousarray(source.read(FULL_SLICE, FULL_SLICE))
        return replace(self, source=source.wrap_copy(values))

    def to_matrix(
        self, origin: Array | None = None, metadata: SampleMetadata | None = None
    ) -> DesignMatrix:
        return DesignMatrix(
            self.source, self.format_cell_label, origin, metadata or SampleMetadata()
        )

    def compute_missing_shares(self) -> Array:
        """Return the (n,) fraction of each row that is missing."""
        return count_missing(self.source)[0] / self.shape[1]

    def compute_ranges(self) -> Array:
        """Return the (2, p) minimum and maximum of each variable."""
        n, p = self.shape
        if p == 0:
            return np.empty((2, 0))
        X, unit_weights = self.to_matrix(np.zeros(p)), np.ones((1, n))
        return np.concatenate(
            to_host([X.find_extremes(unit_weights, is_maximum=flag) for flag in (False, True)])
        )

    def find_out_of_range(self, low: Array, high: Array) -> pd.DataFrame:
        """Return a row for each value outside its variable's range, `low` to `high`."""
        (n, p), axis, chunk_results = self.shape, self.source.axis, [np.empty((3, 0))]

        def create_task(part: slice) -> partial[Array]:
            return partial(_find_out_of_range, *((low[part], high[part]) if axis else (low, high)))

        for part, chunk_result in (
            self.source.map_chunks(axis, create_task, CHUNK_SIZE) if p else ()
        ):
            chunk_result[axis] += part.start
            chunk_results.append(chunk_result)
        *indices, values = np.concatenate(chunk_results, axis=1)
        i, j = np.array(indices, int)
        labels = {"sample": get_labels(self.samples, n)[i]}
        labels["variable"] = get_labels(self.variables, p)[j]
        return pd.DataFrame(labels | {"value": values, "low": low[j], "high": high[j]})

    def take(self, rows: Array | None = None, columns: Array | None = None) -> Table:
        """Select `rows` and `columns` by index; None selects all."""
        n, p = self.shape
        table = replace(self, source=Subset(self.source, rows, columns).cache_in_memory())
        if rows is not None:
            table = replace(table, samples=get_labels(self.samples, n)[rows])
        if columns is None:
            return table
        alleles = None if self.alleles is None else self.alleles[columns]
        return replace(table, variables=get_labels(self.variables, p)[columns], alleles=alleles)


def _find_out_of_range(low: Array, high: Array, chunk: Chunk) -> Array:
    """Return the row indices, column indices and values of the out-of-range elements."""
    values = to_host(to_dense(chunk))
    i, j = np.nonzero((values < low) | (values > high))
    return np.array([i, j, values[i, j]])


def _flip_alleles(columns: Array, chunk: Chunk) -> Chunk:
    return get_namespace(chunk).where(move_like(columns, chunk), 2 - chunk, chunk)


def _format_label(kind: str, labels: pd.Index | None, index: int) -> str:
    if labels is None:
        return f"{kind} {index} (counting from 0)"
    return f"{kind} '{labels[index]}'"


def get_labels(labels: pd.Index | None, count: int) -> pd.Index:
    return pd.RangeIndex(count) if labels is None else labels
