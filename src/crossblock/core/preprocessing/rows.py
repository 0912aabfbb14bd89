"""Applying a NumPy function to whole rows, without the columns that a filter has removed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from crossblock.core.arrays import Array
from crossblock.core.backend import move_like, to_host
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.sources import CHUNK_SIZE, FULL_SLICE, ROWS, Chunk, Source, to_dense
from crossblock.core.views import MappedSource


def find_kept_columns(X: DesignMatrix) -> Array | slice:
    """The indices of the columns that the matrix of one resample retains."""
    return FULL_SLICE if X.column_mask is None else np.flatnonzero(to_host(X.column_mask)[0])


def locate_band_starts(X: DesignMatrix, band_starts: tuple[int, ...]) -> Array:
    """The indices among the kept columns at which a non-empty band starts, except the first."""
    columns = np.arange(X.shape[1])[find_kept_columns(X)]
    starts = np.unique(columns.searchsorted(band_starts))
    return starts[(starts > 0) & (starts < len(columns))]


def select_host_columns(columns: Array | slice, chunk: Chunk) -> Array:
    rows = to_host(to_dense(chunk))
    return rows[:, columns] if isinstance(columns, slice) else rows.take(columns, axis=1)


def read_host_columns(source: Source, columns: Array | slice = FULL_SLICE) -> Array:
    return to_host(to_dense(source.read(FULL_SLICE, columns)))


def gather_columns(source: Source, part: slice) -> Array:
    """Some columns of a source that is only read by rows. That takes a pass."""
    return source.concatenate_chunks(ROWS, lambda _: partial(_select_columns, part), CHUNK_SIZE).T


def map_rows(X: DesignMatrix, function: Callable[[Array], Array]) -> DesignMatrix:
    """X with `function` applied to the kept columns as it is read. The other columns become 0."""
    apply = partial(_apply_to_columns, function, find_kept_columns(X))
    return X.replace_source(MappedSource(X.source, lambda _: apply, whole_rows=True))


def _select_columns(part: slice, chunk: Chunk) -> Array:
    return to_dense(chunk[:, part]).T


def _apply_to_columns(
    function: Callable[[Array], Array], columns: Array | slice, chunk: Chunk
) -> Array:
    rows = select_host_columns(columns, chunk)
    if rows.shape[1] == chunk.shape[1]:
        return move_like(function(rows), chunk)
    result = np.zeros(chunk.shape)
    if rows.size:
        result[:, columns] = function(rows)
    return move_like(result, chunk)
