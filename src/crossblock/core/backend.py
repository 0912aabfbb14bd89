"""Where arrays are stored and multiplied: an array namespace and a device."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
lazy import array_api_compat

# Typed as NumPy's, whose interface includes the array API standard.
type Array = NDArray[Any]
type Namespace = Any
type DType = Any

_HOST_TYPES = (np.ndarray, np.generic, sparse.sparray)


@dataclass(frozen=True)
class CostConstants:
    """Durations, in floating-point operations of a large matrix product.

    The defaults were timed with OpenBLAS on two cores. They need only be approximate: near a
    switch between strategies, both take about as long.
    """

    elementwise: float = 25  # one element-wise operation on one element
    pass_overhead: float = 1e6  # Python's overhead in a pass over X
    partition_overhead: float = 3e7  # the same for a separate batch
    eigenvector: float = 12  # times n^3: all eigenvectors of an n x n matrix


@dataclass(frozen=True, eq=False)
class Backend:
    """`size_factor` multiplies every size limit: of chunks, of batches and of cached copies."""

    namespace: Namespace
    device: object
    size_factor: float = 1
    costs: CostConstants = CostConstants()

    @property
    def is_host(self) -> bool:
        return self.namespace is np

    def convert_array(self, values: Array, dtype: DType = None) -> Array:
        """`values` on this backend. They are transferred in their own type, and then cast."""
        xp = self.namespace
        if xp is np and type(values) is np.ndarray:
            return values if dtype is None else values.astype(dtype, copy=False)
        if get_namespace(values) is not xp:
            values = _copy_to_host(values)
            if not self.is_host:
                # PyTorch rejects negative strides, and read-only arrays.
                is_contiguous = values.flags.c_contiguous or values.flags.f_contiguous
                values = values if is_contiguous else np.ascontiguousarray(values)
                if array_api_compat.is_torch_namespace(xp) and not values.flags.writeable:
                    values = values.copy("K")
                values = xp.asarray(values, device=self.device)
        return values if dtype is None or values.dtype == dtype else xp.astype(values, dtype)

    def convert_floats(self, values: Array) -> Array:
        return self.convert_array(values, self.namespace.float64)

    def convert_record[T](self, record: T) -> T:
        """Nested dataclasses, tuples and dicts of host arrays, with every array on this backend."""
        return record if self.is_host else _map_arrays(self.convert_array, record)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A module cannot be pickled, and only the host is sent to other processes."""
        if not self.is_host:
            raise TypeError("Arrays on a device cannot be sent to another process.")
        return "HOST"


HOST = Backend(np, "cpu")
_NAMESPACES: dict[type, Namespace] = {}
_BACKENDS: dict[tuple[Namespace, str], Backend] = {}


def get_namespace(array: Array) -> Namespace:
    if isinstance(array, _HOST_TYPES):
        return np
    if type(array) not in _NAMESPACES:
        _NAMESPACES[type(array)] = array_api_compat.array_namespace(array)
    return _NAMESPACES[type(array)]


def get_backend(array: Array) -> Backend:
    """The backend that stores `array`."""
    xp = get_namespace(array)
    if xp is np:
        return HOST
    return _BACKENDS.get((xp, str(array.device))) or register_backend(Backend(xp, array.device))


def register_backend(backend: Backend) -> Backend:
    """Make `backend` the one of all arrays of its namespace and device."""
    _BACKENDS[backend.namespace, str(backend.device)] = backend
    return backend


def move_like(values: Array, reference: Array) -> Array:
    """`values`, such as indices drawn on the host, on the device of `reference`."""
    return get_backend(reference).convert_array(values)


def cast_like(values: Array, reference: Array) -> Array:
    """`values` on the device, and with the type, of `reference`."""
    if type(values) is type(reference) is np.ndarray:
        return values.astype(reference.dtype, copy=False)
    return get_backend(reference).convert_array(values, reference.dtype)


def to_host[T](record: T) -> T:
    """An array, or a record of arrays, in NumPy."""
    if is_dataclass(record) and not _NAMESPACES:  # no other library has computed anything
        return record
    return _map_arrays(_copy_to_host, record)


def _copy_to_host(array: Array) -> Array:
    if isinstance(array, _HOST_TYPES):
        return array
    if array_api_compat.is_cupy_array(array) or array_api_compat.is_torch_array(array):
        return np.asarray(array_api_compat.to_device(array, "cpu"))
    return np.from_dlpack(array, device="cpu")


def _map_arrays(convert: Callable[[Array], Array], value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return convert(value)
    if isinstance(value, tuple | list):
        return type(value)(_map_arrays(convert, item) for item in value)
    if isinstance(value, dict):
        return {key: _map_arrays(convert, item) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        old = {field.name: vars(value)[field.name] for field in fields(value)}
        new = {name: _map_arrays(convert, item) for name, item in old.items()}
        return value if all(new[name] is old[name] for name in old) else replace(value, **new)
    is_scalar = value is None or isinstance(value, int | float | str | np.generic)
    return value if is_scalar or not array_api_compat.is_array_api_obj(value) else convert(value)
