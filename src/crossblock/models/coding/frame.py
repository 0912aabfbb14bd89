"""A table of mixed types, before its variables are coded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array, take_indices
from crossblock.core.backend import HOST, Backend, get_backend, get_namespace, to_host
from crossblock.core.sources import ArraySource, Source
from crossblock.data.conversion import as_array, as_frame, get_numeric_mask, validate_nonempty
from crossblock.data.table import get_labels
from crossblock.models.coding.levels import Factorization, factorize_column


@dataclass(frozen=True)
class Frame:
    """A table of any dtypes. `samples` and `variables` are None if the input had no labels.

    Its numbers are coded on `backend`. An array of numbers becomes a DataFrame only if needed.
    """

    data: pd.DataFrame | Array
    samples: pd.Index | None
    variables: pd.Index | None
    name: str
    backend: Backend = HOST

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def columns(self) -> pd.Index:
        return (
            self.data.columns
            if isinstance(self.data, pd.DataFrame)
            else get_labels(self.variables, self.shape[1])
        )

    @cached_property
    def cells(self) -> pd.DataFrame:
        if isinstance(self.data, pd.DataFrame):
            return self.data
        return pd.DataFrame(to_host(self.data), columns=self.columns, copy=False)

    @cached_property
    def numbers(self) -> Array:
        """The numeric columns on `backend`, in their common dtype or else float64."""
        values = self.data
        if isinstance(values, pd.DataFrame):
            frame = values if self.numeric.all() else values.iloc[:, self.numeric]
            values = frame.to_numpy()
            values = (
                values
                if values.dtype.kind in "iuf"
                else frame.to_numpy(np.float64, na_value=np.nan)
            )
        return self.backend.convert_array(values)

    def select_numbers(self, columns: Array) -> Array:
        """Some of the numeric columns, by their sorted indices in the table."""
        if len(columns) == self.numbers.shape[1]:
            return self.numbers
        return take_indices(self.numbers, (self.numeric.cumsum() - 1)[columns])

    @cached_property
    def get_factorization(self) -> Callable[[int], Factorization]:
        """A memoized function from a column index to its factorization."""
        cells = self.cells
        if self.numeric.mean() > 0.5:
            return cache(lambda j: factorize_column(cells.iloc[:, j]))
        columns = [column for _, column in cells.items()]  # twice as fast, for most columns
        return cache(lambda j: factorize_column(columns[j]))

    @cached_property
    def numeric(self) -> Array:
        """The mask of numeric columns."""
        if isinstance(self.data, pd.DataFrame):
            return get_numeric_mask(self.data.dtypes)
        return np.ones(self.shape[1], bool)

    @property
    def source(self) -> Source:
        """The numeric columns."""
        return ArraySource(self.numbers)

    def compute_missing_shares(self) -> Array:
        """Return the (n,) fraction of each row that is missing."""
        return self.cells.isna().to_numpy().mean(axis=1)

    @classmethod
    def from_input(cls, data: object, name: str, *, vector: bool = True) -> Frame:
        frame, labelled = as_frame(data)
        if frame is not None:
            validate_nonempty(frame.shape, name)
            return cls(
                frame.infer_objects(),
                frame.index.view() if labelled else None,
                frame.columns.view(),
                name,
            )
        if isinstance(data, list | tuple):
            data = np.array(data, object)  # otherwise NumPy converts mixed values to strings
        values = as_array(data, name, vector=vector, dtype=None)
        if get_namespace(values).isdtype(values.dtype, ("integral", "real floating")):
            return cls(values, None, None, name, get_backend(values))
        return cls(pd.DataFrame(to_host(values), copy=False).infer_objects(), None, None, name)
