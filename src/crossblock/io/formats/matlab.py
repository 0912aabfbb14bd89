"""MATLAB .mat files up to version 7, through SciPy."""

import math
import struct
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
lazy from scipy import io as scipy_io

from crossblock.io.files import InputFile, check_memory_limit, translate_errors
from crossblock.io.formats.base import FileFormat
from crossblock.io.formats.workspace import collect_objects, open_objects
from crossblock.io.layout.grid import Contents
from crossblock.io.options import ReadContext

_HEADER_SIZE, _COMPRESSED_TYPE = 128, 15
_REMEDY = (
    "In MATLAB, use save(name, '-v7') with a numeric matrix, and cellstr for any labels; "
    "save a table with writetable."
)


def _open_matlab(file: InputFile, context: ReadContext) -> Contents:
    subject = f"{file.name} is a MATLAB file that cannot be read"
    # SciPy has no single error type for a damaged file.
    with translate_errors(Exception, subject, _REMEDY), warnings.catch_warnings(action="ignore"):
        _validate_file(file)
        contents = scipy_io.loadmat(file.path, appendmat=False, simplify_cells=True, spmatrix=False)
        variables = {name: value for name, value in contents.items() if not name.startswith("__")}
        objects = collect_objects(variables, lambda value: _convert_array(value, file.name))
    return open_objects(objects, file, context, _REMEDY)


def _convert_array(value: object, file: str) -> pd.DataFrame | pd.Series | None:
    """A numeric matrix, or a vector of numbers or text; None for anything else."""
    if isinstance(value, sparse.sparray):
        check_memory_limit(file, 8 * math.prod(value.shape))
        value = value.toarray()
    if not isinstance(value, np.ndarray) or value.ndim not in (1, 2):
        return None
    if value.dtype.kind in "biuf":
        check_memory_limit(file, 8 * value.size)
        numbers = value.astype(float, copy=False)
        return pd.Series(numbers) if value.ndim == 1 else pd.DataFrame(numbers, copy=False)
    # An empty cell is an empty array, and the rows of a char matrix are padded with spaces.
    cells = ["" if isinstance(c, np.ndarray) and not c.size else c for c in value.flat]
    if value.ndim == 1 and all(isinstance(cell, str) for cell in cells):
        return pd.Series([cell.strip() or None for cell in cells], dtype=str)
    return None


def _validate_file(file: InputFile) -> None:
    version = scipy_io.matlab.matfile_version(file.path, appendmat=False)[0]
    if version == 2:
        raise ValueError("version 7.3")
    if version == 1:
        check_memory_limit(file.name, _get_unpacked_size(file.path))
    variables = scipy_io.whosmat(file.path, appendmat=False)
    shapes = [shape for _, shape, kind in variables if kind != "sparse"]
    check_memory_limit(file.name, 8 * sum(map(math.prod, shapes)))


def _get_unpacked_size(path: Path) -> int:
    """The sum of the variables' declared sizes, which include their cells and fields."""
    total = 0
    with path.open("rb") as stream:
        tag = struct.Struct("<II" if stream.read(_HEADER_SIZE).endswith(b"IM") else ">II")
        while len(data := stream.read(tag.size)) == tag.size:
            element_type, size = tag.unpack(data)
            end = stream.tell() + size
            if element_type == _COMPRESSED_TYPE:
                size = tag.unpack(zlib.decompressobj().decompress(stream.read(4096), tag.size))[1]
            total += size
            stream.seek(end)
    return total


def _is_matlab(file: InputFile) -> bool:
    """Version 4 has no signature, and starts with a small integer."""
    signature = file.read_signature()
    is_version_4 = b"\0" in signature[2:3] + signature[:1]
    return ".mat" in file.suffixes and (signature == b"MATL" or is_version_4)


FORMAT = FileFormat(_is_matlab, _open_matlab)
