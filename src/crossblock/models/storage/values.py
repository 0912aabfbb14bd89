"""Serializing values as strict JSON, with their numeric arrays stored separately.

Strings, integers, finite floats, booleans, None and lists are stored directly. Any other value is
an object with one key: ``{"array": 3}``, ``{"tuple": [parts]}`` for each of `SERIALIZERS`, or
``{type_tag: {fields}}`` for a record. The keys and the order of the parts are stored in users'
files, so existing ones must not change.
"""

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, cast
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype
from pandas.tseries.frequencies import to_offset
lazy import narwhals.stable.v2 as nw

from crossblock.core.arrays import Array
from crossblock.models.registry import Record

type JSON = bool | int | float | str | list[JSON] | dict[str, JSON] | None

BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}


class ValueSerializer(NamedTuple):
    """Splits a value of `value_type` into serializable parts, and builds it from them."""

    value_type: type
    get_parts: Callable[[Any], Sequence[object]]
    build_value: Callable[..., Any]


def _get_values(labelled: pd.Index | pd.Series) -> Array | ExtensionArray:
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _build_object_array(shape: list[int], values: list[object], dtype: str) -> Array:
    # Unlike np.array, fromiter leaves a tuple as one element.
    return np.fromiter(values, object, len(values)).astype(dtype).reshape(shape)


def _get_dtype_name(dtype: ExtensionDtype) -> str:
    # pandas prints two different types as "string[pyarrow]", and reads that name as the other.
    return "utf8[pyarrow]" if str(dtype) == "string[pyarrow]" else str(dtype)


def _get_frequency(index: pd.DatetimeIndex | pd.TimedeltaIndex) -> str | None:
    """Return the frequency string of `index`; None if it has none, as for a custom calendar."""
    try:
        return index.freqstr if to_offset(index.freqstr) == index.freq else None
    except ValueError:
        return None


def _get_utc_offset(zone: dt.tzinfo) -> dt.timedelta:
    if (offset := zone.utcoffset(None)) is None:
        raise TypeError(f"the time zone {zone!r} is not from zoneinfo")
    return offset


def _localize_utc[T: (pd.Timestamp, pd.arrays.DatetimeArray)](
    timestamps: T, zone: dt.tzinfo | None
) -> T:
    return timestamps if zone is None else timestamps.tz_localize("UTC").tz_convert(zone)


def _build_bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    generator = BIT_GENERATORS[state["bit_generator"]]()
    generator.state = state
    return generator


def _build_random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_build_bit_generator(state))
    generator.set_state(state)
    return generator


# The first matching serializer is used, so a subclass precedes its base.
SERIALIZERS = {
    "numpy_text": ValueSerializer(np.str_, lambda v: [str(v)], np.str_),
    "numpy_scalar": ValueSerializer(
        np.generic,
        lambda v: [v.dtype.str, v.tobytes()],
        lambda dtype, data: np.frombuffer(data, dtype)[0],
    ),
    "float": ValueSerializer(float, lambda v: [repr(v)], float),
    "bytes": ValueSerializer(bytes, lambda v: [v.hex()], bytes.fromhex),
    "tuple": ValueSerializer(tuple, list, lambda *items: items),
    "set": ValueSerializer(set, list, lambda *items: set(items)),
    "range": ValueSerializer(range, lambda v: [v.start, v.stop, v.step], range),
    "dict": ValueSerializer(
        Mapping, lambda v: [list(pair) for pair in v.items()], lambda *pairs: dict(pairs)
    ),
    "decimal": ValueSerializer(Decimal, lambda v: [str(v)], Decimal),
    "uuid": ValueSerializer(UUID, lambda v: [str(v)], UUID),
    "path": ValueSerializer(Path, lambda v: [v.as_posix()], Path),
    "na": ValueSerializer(type(pd.NA), lambda v: [], lambda: pd.NA),
    "nat": ValueSerializer(type(pd.NaT), lambda v: [], lambda: pd.NaT),
    "timestamp": ValueSerializer(
        pd.Timestamp,
        lambda v: [v.asm8, v.tz],
        lambda utc, zone: _localize_utc(pd.Timestamp(utc), zone),
    ),
    "duration": ValueSerializer(pd.Timedelta, lambda v: [v.asm8], pd.Timedelta),
    "period": ValueSerializer(
        pd.Period,
        lambda v: [v.ordinal, v.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": ValueSerializer(pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "datetime": ValueSerializer(dt.datetime, lambda v: [v.date(), v.timetz()], dt.datetime.combine),
    "date": ValueSerializer(dt.date, lambda v: [v.year, v.month, v.day], dt.date),
    "time": ValueSerializer(
        dt.time,
        lambda v: [v.fold, v.hour, v.minute, v.second, v.microsecond, v.tzinfo],
        lambda fold, *parts: dt.time(*parts).replace(fold=fold),
    ),
    "timedelta": ValueSerializer(
        dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], dt.timedelta
    ),
    "zone": ValueSerializer(ZoneInfo, lambda v: [v.key], ZoneInfo),
    "offset": ValueSerializer(dt.tzinfo, lambda v: [_get_utc_offset(v)], dt.timezone),
    "objects": ValueSerializer(
        np.ndarray, lambda v: [list(v.shape), v.ravel().tolist(), v.dtype.char], _build_object_array
    ),
    "categorical": ValueSerializer(
        pd.Categorical, lambda v: [v.codes, v.categories, v.ordered], pd.Categorical.from_codes
    ),
    "timestamps": ValueSerializer(
        pd.arrays.DatetimeArray,
        lambda v: [v.to_numpy(f"datetime64[{v.unit}]"), v.tz],
        lambda utc, zone: _localize_utc(pd.array(utc), zone),
    ),
    "pandas_array": ValueSerializer(
        ExtensionArray, lambda v: [v.tolist(), _get_dtype_name(v.dtype)], pd.array
    ),
    "range_index": ValueSerializer(
        pd.RangeIndex, lambda v: [range(v.start, v.stop, v.step), v.name], pd.RangeIndex.from_range
    ),
    "multi_index": ValueSerializer(
        pd.MultiIndex,
        lambda v: [list(v.levels), list(v.codes), list(v.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "datetime_index": ValueSerializer(
        pd.DatetimeIndex,
        lambda v: [_get_values(v), _get_frequency(v), v.name],
        lambda values, freq, name: pd.DatetimeIndex(values, freq, name=name),
    ),
    "duration_index": ValueSerializer(
        pd.TimedeltaIndex,
        lambda v: [_get_values(v), _get_frequency(v), v.name],
        lambda values, freq, name: pd.TimedeltaIndex(values, freq, name=name),
    ),
    "index": ValueSerializer(
        pd.Index,
        lambda v: [_get_values(v), v.name],
        lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    ),
    "frame": ValueSerializer(
        pd.DataFrame,
        lambda v: [v.index, v.columns, *(_get_values(column) for _, column in v.items())],
        lambda index, names, *columns: pd.DataFrame(dict(enumerate(columns)), index).set_axis(
            names, axis=1
        ),
    ),
    "series": ValueSerializer(
        pd.Series,
        lambda v: [_get_values(v), v.index, v.name],
        lambda values, index, name: pd.Series(values, index, values.dtype, name),
    ),
    "generator": ValueSerializer(
        np.random.Generator,
        lambda v: [v.bit_generator.state],
        lambda state: np.random.Generator(_build_bit_generator(state)),
    ),
    "random_state": ValueSerializer(
        np.random.RandomState, lambda v: [v.get_state(legacy=False)], _build_random_state
    ),
}


class Codec:
    """Converts values to and from JSON. It builds only `SERIALIZERS` and `record_types`."""

    def __init__(self, record_types: Sequence[type[Record]], arrays: Sequence[Array] = ()) -> None:
        self.record_types = {record_type.type_tag: record_type for record_type in record_types}
        self.arrays = list(arrays)
        self.encoded_types: set[type] = set()

    def encode(self, value: object) -> JSON:
        value_type = type(value)
        is_finite_float = type(value) is float and math.isfinite(value)
        if value is None or value_type in (str, int, bool) or is_finite_float:
            return cast("JSON", value)
        if type(value) is list:
            return [self.encode(item) for item in value]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return {"array": self._register_array(value)}
        if value_type in self.record_types.values():
            record = cast("Record", value)
            self.encoded_types.add(value_type)
            names = [field.name for field in fields(record)]
            return {record.type_tag: {name: self.encode(getattr(record, name)) for name in names}}
        for name, serializer in SERIALIZERS.items():
            if isinstance(value, serializer.value_type):
                return {name: self.encode(serializer.get_parts(value))}
        if nw.dependencies.is_polars_series(value):
            return self.encode(value.to_list())
        raise TypeError(f"{value!r:.60} is of type {value_type.__name__}")

    def decode(self, stored: JSON) -> Any:
        if isinstance(stored, list):
            return [self.decode(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((name, payload),) = stored.items()
        if name == "array" and isinstance(payload, int):
            return self.arrays[payload]
        if isinstance(payload, dict):
            return self.record_types[name](**{key: self.decode(v) for key, v in payload.items()})
        return SERIALIZERS[name].build_value(*self.decode(payload))

    def _register_array(self, array: Array) -> int:
        """Return the index of `array`. An array that several records share is stored once."""
        for index, registered in enumerate(self.arrays):
            if registered is array:
                return index
        self.arrays.append(array)
        return len(self.arrays) - 1
