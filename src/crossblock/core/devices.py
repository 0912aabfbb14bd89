"""Selecting a GPU, and transferring X to it: whole if it fits, and otherwise chunk by chunk."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

import numpy as np
lazy import array_api_compat

from crossblock.core.arrays import Array, Executor, run_sequentially, split_batches
from crossblock.core.backend import HOST, Backend, CostConstants, get_backend, register_backend
from crossblock.core.sources import CHUNK_SIZE, FULL_SLICE, ArraySource, Chunk, Source
from crossblock.errors import InputError, Parameter

DEVICES = ("cpu", "cuda")
# Estimated from an H100's specifications: relative to its memory, it multiplies faster than a CPU.
GPU_COSTS = CostConstants(
    elementwise=300, pass_overhead=5e9, partition_overhead=5e10, eigenvector=160
)
# The free device memory, in bytes, for each multiple of the host's size limits.
BYTES_PER_SIZE_FACTOR = 1.1e9
# X is transferred whole if it takes at most this share of that memory.
MAX_RESIDENT_SHARE = 0.3


def is_device_array(data: object) -> bool:
    """Whether `data` belongs to one of the mutable array libraries that `core` runs on."""
    return type(data).__module__.partition(".")[0] in ("cupy", "torch", "array_api_strict")


def select_backend(device: str, data: object = None) -> Backend:
    """The backend of `data` if that is an array on a GPU; otherwise the one that `device` names."""
    array: Array = data  # type: ignore[assignment]
    if is_device_array(data) and (device == "cpu" or _is_on_gpu(array)):
        return _configure_gpu(array) if _is_on_gpu(array) else get_backend(array)
    return HOST if device == "cpu" else _configure_gpu(_allocate_on_gpu())


def fits_on_device(byte_count: float, backend: Backend) -> bool:
    return byte_count <= MAX_RESIDENT_SHARE * BYTES_PER_SIZE_FACTOR * backend.size_factor


def transfer_source(
    source: Source, backend: Backend, executor: Executor = run_sequentially
) -> Source:
    """`source` on `backend`. Values are transferred in their stored type, such as genotypes."""
    if source.backend.namespace is backend.namespace:
        return source
    if source.density != 1:
        raise InputError(
            "A sparse matrix is multiplied on the host. Use ",
            Parameter("device", "cpu"),
            ", or pass a dense array.",
        )
    item_size = np.asarray(HOST.convert_array(source.read_stored(slice(1), slice(1)))).itemsize
    if not fits_on_device(source.shape[0] * source.shape[1] * item_size, backend):
        return DeviceSource(source, backend, source.missing_code)
    if source.in_memory:
        values = backend.convert_array(source.read_stored(FULL_SLICE, FULL_SLICE))
    else:
        axis = source.axis
        parts = split_batches(source.shape[axis], source.shape[1 - axis], 16 * CHUNK_SIZE)
        chunks = executor(
            lambda part: source.read_stored(*((FULL_SLICE, part) if axis else (part, FULL_SLICE))),
            parts,
        )
        values = backend.namespace.concat(
            [backend.convert_array(chunk) for chunk in chunks], axis=axis
        )
    resident = ArraySource(values)
    return (
        resident
        if source.missing_code is None
        else DeviceSource(resident, backend, source.missing_code)
    )


class DeviceSource(Source):
    """Transfers each chunk of `stored` as it is read, and expands it to float64 on the device."""

    def __init__(self, stored: Source, backend: Backend, stored_missing_code: int | None) -> None:
        self.stored, self.backend, self.stored_missing_code = stored, backend, stored_missing_code
        self.shape, self.axes = stored.shape, stored.axes
        self.in_memory = stored.backend.namespace is backend.namespace
        # The bus is about this many times slower than the device's products.
        self.read_cost = stored.read_cost if self.in_memory else 40_000

    @property
    def axis(self) -> int:
        return self.stored.axis

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        codes = self.backend.convert_array(self.stored.read_stored(rows, columns))
        values = self.backend.convert_floats(codes)
        if self.stored_missing_code is None:
            return values
        return self.backend.namespace.where(codes == self.stored_missing_code, math.nan, values)


@contextmanager
def report_memory_errors() -> Iterator[None]:
    """Turn a GPU library's out-of-memory error into an `InputError` with a remedy."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if type(error).__name__ != "OutOfMemoryError":
            raise
        raise InputError(
            "The GPU has no memory left. Release the other arrays and processes that use it, or "
            "use ",
            Parameter("device", "cpu"),
            ".",
        ) from error


def _is_on_gpu(array: Array) -> bool:
    return array_api_compat.is_cupy_array(array) or str(array.device).startswith("cuda")


def _allocate_on_gpu() -> Array:
    """An array on the current GPU, from CuPy or else from PyTorch."""
    library = next((name for name in ("cupy", "torch") if find_spec(name)), None)
    if library is None:
        raise InputError(
            Parameter("device", "cuda"),
            " needs CuPy or PyTorch. In a clone of crossblock, run `pip install '.[gpu]'`.",
        )
    try:
        with report_memory_errors():
            return import_module(library).zeros(
                1, **({"device": "cuda"} if library == "torch" else {})
            )
    except (ImportError, RuntimeError, AssertionError) as error:
        raise InputError(
            Parameter("device", "cuda"),
            f" needs an NVIDIA GPU, but {library} finds none "
            f"({str(error).strip().splitlines()[0]}). "
            "Check the driver with nvidia-smi, or use ",
            Parameter("device", "cpu"),
            ".",
        ) from None


def _configure_gpu(array: Array) -> Backend:
    """The backend of `array`, with size limits that follow the memory that is free now."""
    if array_api_compat.is_cupy_array(array):
        cupy = import_module("cupy")
        free_bytes = (
            cupy.cuda.Device(array.device).mem_info[0] + cupy.get_default_memory_pool().free_bytes()
        )
    else:
        cuda = import_module("torch").cuda
        cached_bytes = cuda.memory_reserved(array.device) - cuda.memory_allocated(array.device)
        free_bytes = cuda.mem_get_info(array.device)[0] + cached_bytes
    # A power of two, so that small changes in the free memory do not change the batches.
    size_factor = 2.0 ** math.floor(math.log2(max(free_bytes / BYTES_PER_SIZE_FACTOR, 1 / 8)))
    namespace = array_api_compat.array_namespace(array)
    return register_backend(Backend(namespace, array.device, size_factor, GPU_COSTS))
