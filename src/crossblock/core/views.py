"""Sources that present another source mapped, or in part, without copying it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from crossblock.core.arrays import Array, take_indices
from crossblock.core.sources import (
    CHUNK_SIZE,
    CONVERSION_COST,
    FULL_SLICE,
    ROWS,
    Chunk,
    Source,
    Task,
    is_sparse,
)

type ChunkFunction = Callable[[Chunk], Chunk]


def apply_composed[T, R](first: Callable[[Chunk], T], second: Callable[[T], R], chunk: Chunk) -> R:
    return second(first(chunk))


class View(Source):
    """Delegates its tasks to the underlying source, so that they run where its chunks are."""

    def __init__(self, source: Source, shape: tuple[int, int]) -> None:
        self.source, self.shape, self.axes = source, shape, source.axes
        self.backend, self.density, self.in_memory = (
            source.backend,
            source.density,
            source.in_memory,
        )
        self.read_cost = source.read_cost + CONVERSION_COST * min(source.density, 1)

    @abstractmethod
    def locate_chunk(self, axis: int, part: slice) -> tuple[slice, ChunkFunction]:
        """The view's slice for a chunk of the source, and the function that converts that chunk."""

    @property
    def axis(self) -> int:
        return self.source.axis if self.source.axis in self.axes else self.axes[0]

    def map_chunks[R](
        self, axis: int, task: Task[R], chunk_size: int | None = None
    ) -> Iterator[tuple[slice, R]]:
        source_task = self._translate_task(axis, task)
        for part, result in self.source.map_chunks(axis, source_task, chunk_size or CHUNK_SIZE):
            view_part = self.locate_chunk(axis, part)[0]
            if view_part.stop > view_part.start:
                yield view_part, result

    def split_axis(self, axis: int, chunk_size: int | None) -> list[slice]:
        source_parts = self.source.split_axis(axis, chunk_size or CHUNK_SIZE)
        parts = (self.locate_chunk(axis, part)[0] for part in source_parts)
        return [part for part in parts if part.stop > part.start]

    def sum_chunks(self, axis: int, task: Task[Array], chunk_size: int | None = None) -> Array:
        return self.source.sum_chunks(
            axis, self._translate_task(axis, task), chunk_size or CHUNK_SIZE
        )

    def wrap_copy(self, values: Chunk) -> Source:
        return self.source.wrap_copy(values)

    def _translate_task[R](self, axis: int, task: Task[R]) -> Task[R]:
        def create_function(part: slice) -> Callable[[Chunk], R]:
            view_part, convert = self.locate_chunk(axis, part)
            if view_part.stop == view_part.start:
                return _skip_chunk
            return partial(apply_composed, convert, task(view_part))

        return create_function


def _skip_chunk(chunk: Chunk) -> Chunk:
    """None, for a chunk that lies outside the view."""


class MappedSource(View):
    """A source whose chunks are converted as they are read.

    `create_function`, given the columns of a chunk, returns the function to apply to it. That
    function turns each column into `width` columns.
    """

    def __init__(
        self,
        source: Source,
        create_function: Callable[[Array | slice], ChunkFunction],
        width: int = 1,
        *,
        whole_rows: bool = False,
    ) -> None:
        super().__init__(source, (source.shape[0], source.shape[1] * width))
        self.create_function, self.width = create_function, width
        self.axes = (ROWS,) if whole_rows else source.axes
        self.is_columnwise = width == 1 and not whole_rows

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        if self.is_columnwise:
            return self.create_function(columns)(self.source.read(rows, columns))
        chunk = self.create_function(FULL_SLICE)(self.source.read(rows, FULL_SLICE))
        return _select_elements(FULL_SLICE, columns, chunk)

    def locate_chunk(self, axis: int, part: slice) -> tuple[slice, ChunkFunction]:
        if axis == ROWS:
            return part, self.create_function(FULL_SLICE)
        return slice(part.start * self.width, part.stop * self.width), self.create_function(part)


class Subset(View):
    """Some `rows` and `columns` of another source."""

    def __init__(self, source: Source, rows: Array | None, columns: Array | None = None) -> None:
        n, p = source.shape
        shape = n if rows is None else len(rows), p if columns is None else len(columns)
        super().__init__(source, shape)
        self.indices, self.missing_code = (rows, columns), source.missing_code
        # Only an increasing selection follows the chunks of the source.
        self.is_sorted = [i is None or bool((np.diff(i) > 0).all()) for i in self.indices]

    @property
    def axis(self) -> int:
        return self.source.axis if self.is_sorted[ROWS] else self.axes[-1]

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        return self._read_subset(self.source.read, rows, columns)

    def read_stored(self, rows: slice, columns: Array | slice) -> Chunk:
        return self._read_subset(self.source.read_stored, rows, columns)

    def _read_subset(
        self, read: Callable[[slice, Array | slice], Chunk], rows: slice, columns: Array | slice
    ) -> Chunk:
        row_indices, column_indices = self.indices
        columns = columns if column_indices is None else column_indices[columns]
        if row_indices is None:
            return read(rows, columns)
        requested_rows = row_indices[rows]
        span = slice(int(requested_rows.min()), int(requested_rows.max()) + 1)
        return _select_elements(requested_rows - span.start, FULL_SLICE, read(span, columns))

    def locate_chunk(self, axis: int, part: slice) -> tuple[slice, ChunkFunction]:
        selection = [FULL_SLICE if indices is None else indices for indices in self.indices]
        if (indices := self.indices[axis]) is not None:
            view_part = slice(*indices.searchsorted([part.start, part.stop]).tolist())
            part, selection[axis] = view_part, indices[view_part] - part.start
        return part, partial(_select_elements, *selection)

    def split_axis(self, axis: int, chunk_size: int | None) -> list[slice]:
        return (View if self.is_sorted[axis] else Source).split_axis(self, axis, chunk_size)

    def map_chunks[R](
        self, axis: int, task: Task[R], chunk_size: int | None = None
    ) -> Iterator[tuple[slice, R]]:
        return (View if self.is_sorted[axis] else Source).map_chunks(self, axis, task, chunk_size)

    def sum_chunks(self, axis: int, task: Task[Array], chunk_size: int | None = None) -> Array:
        return (View if self.is_sorted[axis] else Source).sum_chunks(self, axis, task, chunk_size)


def _select_elements(rows: Array | slice, columns: Array | slice, chunk: Chunk) -> Chunk:
    if is_sparse(chunk):
        return chunk[rows][:, columns]
    return take_indices(take_indices(chunk, rows, 0), columns)
