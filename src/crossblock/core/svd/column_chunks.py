"""The chunks of coded columns of a table: held in a list, or coded from a source as it is read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd

import numpy as np

from crossblock.core.arrays import Array, Executor, run_sequentially
from crossblock.core.backend import get_backend, get_namespace
from crossblock.core.preprocessing.coding import CodedColumns
from crossblock.core.progress import track_pass
from crossblock.core.sources import COLUMNS, Source, Task
from crossblock.core.views import apply_composed

# Given a chunk's index, returns the function to apply to it.
type ChunkTask[R] = Callable[[int], Callable[[CodedColumns], R]]

KERNEL_WIDTH = 4096


@dataclass(frozen=True)
class StoredChunks:
    chunks: Sequence[CodedColumns]
    executor: Executor = run_sequentially

    def map_chunks[R](self, task: ChunkTask[R]) -> Iterable[R]:
        return self.executor(lambda i: task(i)(self.chunks[i]), range(len(self.chunks)))

    def sum_chunks(self, task: ChunkTask[Array]) -> Array:
        return reduce(iadd, self.map_chunks(task))

    def sum_kernels(self, task: ChunkTask[Array], widths: Sequence[int]) -> Array:
        """The sum of ZZ' over the results Z (n, m). Joined chunks outweigh each n x n sum."""
        groups = np.cumsum(widths) // KERNEL_WIDTH
        jobs = np.split(np.arange(len(widths)), np.flatnonzero(np.diff(groups)) + 1)

        def compute_kernel(indices: Array) -> Array:
            parts = [task(i)(self.chunks[i]) for i in indices.tolist()]
            return _multiply_rows(get_namespace(parts[0]).concat(parts, axis=1))

        return reduce(iadd, track_pass(self.executor(compute_kernel, jobs), len(jobs)))


class StreamedChunks:
    """Chunks of `chunk_size` elements that are coded where they are stored, and then released.

    `create_encoder`, given a chunk's columns, returns the function that codes it.
    """

    def __init__(self, source: Source, chunk_size: int, create_encoder: Task[CodedColumns]) -> None:
        self.source, self.chunk_size, self.create_encoder = source, chunk_size, create_encoder
        self.parts = source.split_axis(COLUMNS, chunk_size)

    def map_chunks[R](self, task: ChunkTask[R]) -> Iterable[R]:
        results = self.source.map_chunks(COLUMNS, self._translate_task(task), self.chunk_size)
        return (result for _, result in results)

    def sum_chunks(self, task: ChunkTask[Array]) -> Array:
        return self.source.sum_chunks(COLUMNS, self._translate_task(task), self.chunk_size)

    def sum_kernels(self, task: ChunkTask[Array], widths: Sequence[int]) -> Array:
        return self.sum_chunks(lambda i: partial(apply_composed, task(i), _multiply_rows))

    def _translate_task[R](self, task: ChunkTask[R]) -> Task[R]:
        indices = {part.start: i for i, part in enumerate(self.parts)}
        return lambda part: partial(
            apply_composed, self.create_encoder(part), task(indices[part.start])
        )


def _multiply_rows(Z: Array) -> Array:
    return get_backend(Z).convert_floats(Z @ Z.T)
