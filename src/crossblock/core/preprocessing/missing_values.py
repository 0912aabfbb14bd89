"""Counting the missing values of a source."""

import numpy as np

from crossblock.core.arrays import Array
from crossblock.core.backend import to_host
from crossblock.core.chunk_operations import count_missing_in_chunk
from crossblock.core.sources import CHUNK_SIZE, FULL_SLICE, Source, to_dense


def count_missing(source: Source) -> tuple[Array, Array]:
    """The number of missing values in each row and in each column, from one pass."""
    (n, p), axis = source.shape, source.axis
    by_row, by_column = np.zeros(n, int), np.zeros(p, int)
    for part, counts in source.map_chunks(axis, lambda _: count_missing_in_chunk, CHUNK_SIZE):
        by_row[FULL_SLICE if axis else part] += counts[0]
        by_column[part if axis else FULL_SLICE] += counts[1]
    return by_row, by_column


def find_unobserved(source: Source) -> tuple[Array, Array]:
    """The indices of the rows, and of the columns, in which every value is missing."""
    n, p = source.shape
    # Such a row has a missing value in the first column, and such a column in the first row.
    edges = source.read(FULL_SLICE, slice(1)), source.read(slice(1), FULL_SLICE)
    if not any(np.isnan(to_host(to_dense(edge))).any() for edge in edges):
        return np.empty(0, int), np.empty(0, int)
    by_row, by_column = count_missing(source)
    return np.flatnonzero(by_row == p), np.flatnonzero(by_column == n)
