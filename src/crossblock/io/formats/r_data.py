"""R's .rds and .rda, through the optional rdata. It parses the file and evaluates nothing."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import rdata
lazy import xarray

from crossblock.core.arrays import Array
from crossblock.io.files import InputFile, check_memory_limit, decompress_contents, translate_errors
from crossblock.io.formats.base import FileFormat, require_extra
from crossblock.io.formats.workspace import Objects, collect_objects, open_objects
from crossblock.io.layout.grid import Contents
from crossblock.io.options import ReadContext

type Attributes = Mapping[str, Any]

_COMPRESSIONS = {b"\x1f\x8b": ".gz", b"BZh": ".bz2", b"\xfd7zX": ".xz", b"\x28\xb5\x2f\xfd": ".zst"}
_RDS_SIGNATURES, _RDA_SIGNATURES = (b"X\n", b"A\n", b"A\r\n", b"B\n"), (b"RDX", b"RDA", b"RDB")
_REMEDY = (
    "In R, use saveRDS on a data frame or a matrix, such as assay(x) or exprs(x) "
    "of a Bioconductor object."
)


def _open_r_data(file: InputFile, context: ReadContext) -> Contents:
    require_extra("r", "rdata", file.name, "an R data file")
    for signature, suffix in _COMPRESSIONS.items():
        # rdata would decompress the file without a size limit.
        if file.read_signature().startswith(signature):
            file = decompress_contents(file, suffix)
            break
    # rdata has no single error type for a damaged file.
    with translate_errors(Exception, f"{file.name} cannot be read as R data", _REMEDY):
        if not file.read_signature().startswith(_RDS_SIGNATURES + _RDA_SIGNATURES):
            raise ValueError("it was not written by save or saveRDS")
        # rdata warns of each class, such as a tibble's, that it reads as the class under it.
        with warnings.catch_warnings(action="ignore"):
            objects = _load_objects(file)
    return open_objects(objects, file, context, _REMEDY)


def _load_objects(file: InputFile) -> Objects:
    is_workspace = file.read_signature().startswith(_RDA_SIGNATURES)
    parsed = rdata.parser.parse_data(
        file.path.read_bytes(),
        altrep_constructor_dict=_limit_sequences(file.name),
        extension=".rda" if is_workspace else ".rds",
    )
    constructors: dict[str | bytes, Callable[..., object]] = {
        "data.frame": _create_frame,
        "factor": lambda codes, attributes: _create_factor(codes, attributes).astype(str),
        "ordered": _create_factor,
        "Date": lambda days, _: _format_times(days, "D"),
        "POSIXct": lambda seconds, _: _format_times(seconds, "s"),
        "integer64": _convert_integer64,
    }
    root = rdata.conversion.convert(
        parsed, constructors, default_encoding=parsed.extra.encoding or "utf-8"
    )
    named = root if isinstance(root, dict) else {Path(file.name).stem: root}
    return collect_objects(named, _convert_object)


def _limit_sequences(name: str) -> dict[bytes, Callable[..., Any]]:
    """rdata's constructors, with a limit on sequences such as 1:1e9, which take a few bytes."""
    constructors, byte_count = dict(rdata.parser.DEFAULT_ALTREP_MAP), 0.0

    def limit_constructor(construct: Callable[..., Any]) -> Callable[..., Any]:
        def construct_sequence(state: rdata.parser.RObject) -> object:
            nonlocal byte_count
            # rdata expands a sequence through Python integers.
            byte_count += 40 * abs(state.value[0])
            check_memory_limit(name, byte_count)
            return construct(state)

        return construct_sequence

    keys = (b"compact_intseq", b"compact_realseq")
    return constructors | {key: limit_constructor(constructors[key]) for key in keys}


def _convert_object(value: object) -> pd.DataFrame | pd.Series | None:
    """A data frame, a numeric matrix or a vector; None for anything else."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value
    if isinstance(value, xarray.DataArray) and value.ndim in (1, 2):
        converted = _convert_object(value.to_numpy())
        for axis, dimension in enumerate(value.dims):
            if converted is not None and dimension in value.coords:
                converted = converted.set_axis(value[dimension].to_numpy().astype(str), axis=axis)
        return converted
    if not isinstance(value, np.ndarray) or value.ndim not in (1, 2):
        return None
    if value.ndim == 1 and value.dtype.kind in "UO":
        return pd.Series(value, dtype=str)
    if value.dtype.kind not in "biuf":
        return None
    numbers = _fill_missing(value)
    if value.ndim == 2:
        return pd.DataFrame(numbers, copy=False)
    return pd.Series(numbers).astype("boolean") if value.dtype.kind == "b" else pd.Series(numbers)


def _fill_missing(values: Array) -> Array:
    """Floats with NaN. R's NA is a signalling NaN, on which NumPy's arithmetic warns."""
    numbers = np.ma.filled(values.astype(float, copy=False), np.nan)
    return np.where(np.isnan(numbers), np.nan, numbers) if np.isnan(numbers).any() else numbers


def _create_frame(columns: Mapping[str, object], attributes: Attributes) -> pd.DataFrame:
    """A data frame. A matrix column, such as a spectrum, becomes several columns."""
    if len(names := pd.Index(attributes["names"])) != len(columns):
        raise ValueError(f"a data frame repeats the column name '{names[names.duplicated()][0]}'")
    parts: dict[str, object] = {}
    for name, value in columns.items():
        # A Series for each of thousands of columns would double the time.
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iuf":
            parts[name] = _fill_missing(value)
            continue
        match _convert_object(value):
            case pd.Series() as column:
                parts[name] = column.array
            case pd.DataFrame() as matrix:
                parts |= {f"{name}.{key}": column.array for key, column in matrix.items()}
            case _:
                parts[name] = "(list)"
    row_names = attributes["row.names"]
    # Automatic row names are stored as NA and the negated number of rows.
    row_count = abs(row_names[1]) if np.ma.is_masked(row_names) else len(row_names)
    index = row_names.astype(str) if row_names.dtype.kind in "UO" else pd.RangeIndex(row_count)
    return pd.DataFrame(parts, index)


def _create_factor(codes: Array, attributes: Attributes) -> pd.Series:
    """The labels of a factor, in the order of its levels. A level may be NA."""
    levels = pd.Series(attributes["levels"], dtype=str)
    numbers = pd.Series(_convert_object(codes))
    labels = pd.Categorical(levels.reindex(numbers - 1), levels.dropna().unique(), ordered=True)
    return pd.Series(labels, numbers.index)


def _format_times(values: Array, unit: str) -> pd.Series:
    return pd.Series(pd.to_datetime(_fill_missing(values), unit=unit, errors="coerce")).astype(str)


def _convert_integer64(values: Array, attributes: Attributes) -> pd.Series:
    """data.table reads large intensities as bit64 integers, which are stored as doubles."""
    integers = np.asarray(values).view(np.int64)
    return pd.Series(pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min))


FORMAT = FileFormat(
    lambda file: bool({".rds", ".rda", ".rdata"} & set(file.suffixes)), _open_r_data
)
