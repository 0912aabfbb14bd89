"""Dask arrays and data frames as sources. Dask does the scheduling and the retries."""

import operator
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Protocol, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy import dask

from crossblock.core.arrays import Array
from crossblock.core.backend import to_host
from crossblock.core.devices import is_device_array
from crossblock.core.sources import COLUMNS, ROWS, Chunk, Source, Task
from crossblock.errors import InputError, format_labels


class DaskCollection(Protocol):
    """A Dask array, series or data frame. Dask is optional, so its own types are not imported."""

    def __dask_graph__(self) -> object: ...

    def __getattr__(self, name: str) -> Any: ...

    def __getitem__(self, key: object) -> Any: ...


def is_dask(data: object) -> TypeGuard[DaskCollection]:
    return not isinstance(data, pd.DataFrame | pd.Series) and hasattr(data, "__dask_graph__")


def materialize_input(data: object) -> Any:
    """Bring a small input, such as y, from Dask or from a device. Return other input unchanged."""
    if is_device_array(data):
        return to_host(data)
    if not is_dask(data):
        return data
    values = data.compute()
    needs_index = isinstance(values, pd.Series | pd.DataFrame) and _is_per_partition_index(
        values.index
    )
    return values.reset_index(drop=True) if needs_index else values


def _is_per_partition_index(index: pd.Index) -> bool:
    """Whether each partition numbers its rows from 0, as `read_csv` leaves them."""
    return index.dtype.kind == "i" and index.name is None and not index.is_unique


def create_dask_source(
    data: DaskCollection, name: str
) -> tuple[Source, pd.Index | None, pd.Index | None]:
    """Return the source, and the labels of its rows and columns."""
    samples = variables = None
    if hasattr(data, "to_dask_array"):
        data = data.to_frame() if data.ndim == 1 else data
        if non_numeric := [
            column for column, dtype in data.dtypes.items() if dtype.kind not in "biuf"
        ]:
            raise InputError(
                f"In {name}, {format_labels(non_numeric)} does not hold numbers. Drop or convert "
                "it."
            )
        index, lengths = dask.compute(data.index, data.map_partitions(len))
        samples, variables = None if _is_per_partition_index(index) else index, data.columns
        data = data.astype(np.float64).to_dask_array(lengths=tuple(lengths))
    elif np.isnan(data.shape).any():
        data = data.copy().compute_chunk_sizes()
    if data.ndim != 2 or 0 in data.shape or data.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be a table of numbers, not {data.dtype} of shape {data.shape}."
        )
    return DaskSource(data), samples, variables


class ScheduledSource(Source):
    """A source whose tasks run on the workers that hold its chunks. Only results are returned."""

    read_cost = 1000

    @abstractmethod
    def create_jobs(self, axis: int, chunk_functions: list[Callable[[Chunk], Any]]) -> list[Any]:
        """Return a delayed call of each of `works` on the corresponding chunk along `axis`."""

    def map_chunks[R](
        self, axis: int, task: Task[R], chunk_size: int | None = None
    ) -> Iterator[tuple[slice, R]]:
        return zip(
            self.split_axis(axis, None), _compute_jobs(self._bind_task(axis, task)), strict=True
        )

    def sum_chunks(self, axis: int, task: Task[Array], chunk_size: int | None = None) -> Array:
        jobs = self._bind_task(axis, task)
        while len(jobs) > 1:
            jobs = [dask.delayed(_sum_parts)(*jobs[i : i + 8]) for i in range(0, len(jobs), 8)]
        return np.array(_compute_jobs(jobs)[0])

    def _bind_task(self, axis: int, task: Task[Any]) -> list[Any]:
        return self.create_jobs(
            axis, [partial(_apply_to_chunk, task(part)) for part in self.split_axis(axis, None)]
        )


class DaskSource(ScheduledSource):
    """A Dask array."""

    def __init__(self, array: DaskCollection) -> None:
        self.array, self.shape = array, array.shape

    @property
    def axis(self) -> int:
        row_chunk_count, column_chunk_count = self.array.numblocks
        if (row_chunk_count == 1) == (column_chunk_count == 1):
            return super().axis
        return ROWS if column_chunk_count == 1 else COLUMNS

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        return np.asarray(self.array[rows, columns].compute(), np.float64)

    def split_axis(self, axis: int, chunk_size: int | None) -> list[slice]:
        edges = pairwise(np.cumsum([0, *self._rechunk_along(axis).chunks[axis]]).tolist())
        return [slice(start, stop) for start, stop in edges if stop > start]

    def _rechunk_along(self, axis: int) -> DaskCollection:
        spans_other_axis = self.array.numblocks[1 - axis] == 1
        return self.array if spans_other_axis else self.array.rechunk({axis: "auto", 1 - axis: -1})

    def create_jobs(self, axis: int, chunk_functions: list[Callable[[Chunk], Any]]) -> list[Any]:
        array = self._rechunk_along(axis)
        chunks = array.to_delayed().ravel()[np.array(array.chunks[axis]) > 0]
        return [
            dask.delayed(work)(chunk) for work, chunk in zip(chunk_functions, chunks, strict=True)
        ]


def _compute_jobs(jobs: list[Any]) -> tuple[Any, ...]:
    with warnings.catch_warnings():
        # The graph contains each chunk's rows of Y and of the folds, which the workers need.
        warnings.filterwarnings("ignore", "Sending large graph")
        return dask.compute(*jobs)


def _apply_to_chunk[R](work: Callable[[Chunk], R], chunk: ArrayLike) -> R:
    with np.errstate(invalid="ignore", over="ignore"):  # the client checks the result for NaN
        return work(np.asarray(chunk, np.float64))


def _sum_parts(*parts: Array | None) -> Array | None:
    arrays = [part for part in parts if part is not None]
    with np.errstate(invalid="ignore", over="ignore"):
        return reduce(operator.add, arrays) if arrays else None
