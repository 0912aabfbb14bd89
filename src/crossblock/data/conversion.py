"""Converting NumPy, pandas, Polars, SciPy and Dask containers to a `Table`."""

from dataclasses import replace
from os import PathLike
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array
lazy import array_api_compat
lazy import narwhals
lazy import narwhals.stable.v2 as nw

from crossblock.core.arrays import Array
from crossblock.core.backend import get_namespace
from crossblock.core.devices import is_device_array
from crossblock.core.sources import (
    CHUNK_SIZE,
    MAX_CACHED_SIZE,
    ArraySource,
    Chunk,
    Source,
    SparseSource,
)
from crossblock.data.dask import create_dask_source, is_dask
from crossblock.data.table import Table
from crossblock.errors import InputError
from crossblock.parallel.threads import enable_threads


class FrameSource(Source):
    """A large DataFrame, converted by chunk because its columns may not be contiguous."""

    read_cost = 100
    in_memory = True

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.shape = frame, frame.shape

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        return self.frame.iloc[rows, columns].to_numpy(np.float64, na_value=np.nan)


def as_frame(data: object) -> tuple[pd.DataFrame | None, bool]:
    """Return a pandas or Polars input as a DataFrame (else None), and whether it has row labels."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.to_frame() if isinstance(data, pd.Series) else data, True
    if isinstance(data, pd.Categorical):
        return pd.DataFrame({0: data}), False
    if (wrapped := _wrap_frame(data)) is None:
        return None, False
    dtypes = set(wrapped.schema.dtypes())
    if len(dtypes) == 1 and dtypes.pop().is_numeric():
        return pd.DataFrame(wrapped.to_numpy(), columns=wrapped.columns, copy=False), False
    # Column by column, because a conversion of the whole frame would need pyarrow.
    columns = {column.name: _convert_column(column) for column in wrapped.iter_columns()}
    return pd.DataFrame(columns), False


def _wrap_frame(data: object) -> narwhals.DataFrame[Any] | None:
    """Return a Polars or Arrow table or column as a Narwhals frame, and None for other input."""
    if isinstance(data, np.ndarray | pd.Series | Table) or is_device_array(data):
        return None
    wrapped = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    wrapped = wrapped.to_frame() if isinstance(wrapped, nw.Series) else wrapped
    return wrapped if isinstance(wrapped, nw.DataFrame) else None


def _convert_column(column: narwhals.Series[Any]) -> Array | pd.Categorical:
    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_list(), column.dtype.categories, ordered=True)
    return column.to_numpy()


def convert_numeric_frame(data: object, name: str) -> Any:
    """Return a Dask collection or a numeric Polars frame as a `Table`, and other input as it is."""
    if isinstance(data, np.ndarray | pd.DataFrame | Table):
        return data
    if is_dask(data):
        return Table(*create_dask_source(data, name), name)
    # A selector takes a fraction of the time of the schema, which has a Python object per column.
    if (wrapped := _wrap_frame(data)) is None or wrapped.select(~nw.selectors.numeric()).columns:
        return data
    validate_nonempty(wrapped.shape, name)
    if (values := wrapped.to_numpy()).dtype.kind not in "iuf":  # decimals
        return data
    return Table(enable_threads(ArraySource(values)), None, pd.Index(wrapped.columns), name)


def is_numeric(column: pd.Series) -> bool:
    """Booleans do not count."""
    return column.dtype.kind in "iuf"


def get_numeric_mask(dtypes: pd.Series) -> Array:
    """Return the mask of numeric `dtypes`, excluding booleans."""
    return np.array([dtype.kind in "iuf" for dtype in dtypes.tolist()], bool)


def as_table(data: object, name: str = "X", *, vector: bool = False) -> Table:
    """Wrap numeric `data`. With `vector`, a one-dimensional array is accepted as one column."""
    if isinstance(data := convert_numeric_frame(data, name), Table):
        return data if data.name == name else replace(data, name=name)
    frame, is_labelled = as_frame(data)
    if frame is not None:
        source = enable_threads(_create_frame_source(frame, name))
        samples = frame.index.view() if is_labelled else None
        return Table(source, samples, frame.columns.view(), name)
    if isinstance(data, sparse.sparray | sparse.spmatrix):
        validate_nonempty(data.shape, name)
        return Table(enable_threads(SparseSource(data)), name=name)
    return Table(enable_threads(ArraySource(as_array(data, name, vector=vector))), name=name)


def is_lazy(data: object) -> bool:
    """Whether a table is read in chunks instead of being converted to a DataFrame."""
    is_memory_mapped = isinstance(data, np.memmap) and data.ndim == 2
    return is_memory_mapped or isinstance(data, Table) or is_dask(data) or sparse.issparse(data)


def as_array(
    data: object, name: str, *, vector: bool = False, dtype: str | None = "numeric"
) -> Array:
    if isinstance(data, str | PathLike) or type(data).__name__ == "LazyFrame":
        raise InputError(
            f"{name} must be a table. Load a file with crossblock.read_table, or open a large "
            ".npy or Parquet file with crossblock.open_table."
        )
    if isinstance(data, np.ma.MaskedArray):
        data = data.astype(np.float64).filled(np.nan)
    values = cast("Array", data)
    if is_device_array(data):
        return _validate_device_array(values, name, vector)
    is_valid = type(data) in (np.ndarray, np.memmap) and values.dtype.kind in "biuf" and values.size
    if not (is_valid and (values.ndim == 2 or (vector and values.ndim == 1))):
        try:
            values = check_array(
                data, dtype=dtype, ensure_all_finite=False, ensure_2d=not vector, input_name=name
            )
        except ValueError as error:
            raise InputError(f"{name} is not a usable table. {error}") from None
    return values[:, None] if values.ndim == 1 else values


def _validate_device_array(values: Array, name: str, vector: bool) -> Array:
    xp = get_namespace(values)
    if array_api_compat.is_torch_array(values):
        values = cast("Any", values).detach()  # no gradient flows through a fit
    values = values[:, None] if vector and values.ndim == 1 else values
    validate_nonempty(tuple(values.shape), name)
    if xp.isdtype(values.dtype, "complex floating"):
        raise InputError(f"{name} holds complex numbers.")
    return values


def validate_nonempty(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"{name} needs at least one row and one column, but has shape {shape}.")


def _create_frame_source(frame: pd.DataFrame, name: str) -> Source:
    n, p = frame.shape
    validate_nonempty((n, p), name)
    # Text and nullable columns convert to objects, so only a small frame is converted unchecked.
    if n * p < CHUNK_SIZE // 8 and (values := frame.to_numpy()).dtype.kind in "biuf":
        return ArraySource(values)
    dtypes = set(frame.dtypes.tolist())
    if any(dtype.kind not in "iuf" for dtype in dtypes) and dtypes != {np.dtype(bool)}:
        frame = as_numbers(frame, name)
    elif all(isinstance(dtype, np.dtype) for dtype in dtypes) and (
        n * p <= MAX_CACHED_SIZE or _is_one_array(frame)
    ):
        return ArraySource(frame.to_numpy(np.result_type(*dtypes)))
    return FrameSource(frame).cache_in_memory()


def _is_one_array(frame: pd.DataFrame) -> bool:
    """Whether `to_numpy` makes no copy."""
    return np.shares_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1, 0].to_numpy())


def as_numbers(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """Convert non-numeric columns to float64. Raise `InputError` if a value is not a number."""
    frame = frame.copy(deep=False)
    for column_index in np.flatnonzero(~get_numeric_mask(frame.dtypes)):
        column = frame.iloc[:, column_index].astype(object)
        numbers = pd.to_numeric(column, errors="coerce")
        if numbers.dtype.kind == "c":
            raise InputError(f"In {name}, variable '{column.name}' holds complex numbers.")
        invalid_mask = (numbers.isna() & column.notna()).to_numpy()
        if invalid_mask.any():
            row = int(invalid_mask.argmax())
            raise InputError(
                f"In {name}, variable '{column.name}' holds '{column.iloc[row]}' for sample "
                f"'{frame.index[row]}', which is not a number. Drop the column if it is not a "
                "measurement, or make the cell missing."
            )
        frame.isetitem(int(column_index), numbers.astype(np.float64))
    return frame
