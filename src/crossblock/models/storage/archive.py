"""The container of a model file: a checksummed .npz of one JSON document and numbered arrays."""

import hashlib
import json
import os
import secrets
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
from numpy.lib.format import read_array, write_array

from crossblock import __version__
from crossblock.core.arrays import Array
from crossblock.errors import InputError
from crossblock.parallel.memory import get_free_memory

FORMAT_VERSION = 2
HEADER_ENTRY, CONTENT_ENTRY = "crossblock.json", "model.json"
ZIP_SIGNATURE = b"PK\x03\x04"
# Upper estimate of the memory of parsed JSON, as a multiple of its text size.
JSON_EXPANSION_FACTOR = 30


def write_archive(path: Path, content: dict[str, Any], arrays: list[Array]) -> None:
    """Replace `path` atomically, by renaming a temporary file in its directory."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot save to {path}: it is not a file. Give a name such as model.npz.")
    temporary_path = target.with_name(f".crossblock-{secrets.token_hex(8)}.tmp")
    try:
        file = temporary_path.open("xb")
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"Cannot save to {path}: {error.strerror}. Choose a directory that exists and is "
            "writable."
        ) from None
    try:
        with file:
            _write_entries(file, json.dumps(content, allow_nan=False).encode(), arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            temporary_path.chmod(target.stat().st_mode)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_archive(path: Path) -> tuple[dict[str, Any], list[Array], int]:
    """Return the content and the arrays as they were written, and the format version."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    with file:
        if not file.peek().startswith(ZIP_SIGNATURE):
            raise _create_format_error(path)
        try:
            return _read_entries(file, path)
        except InputError:
            raise
        except Exception as error:  # zipfile, zlib, json and NumPy each raise several types
            raise InputError(
                f"{path} is damaged: it was truncated or modified after it was saved. Copy it "
                "again from the original, or fit and save the model again."
            ) from error


def _write_entries(file: BinaryIO, text: bytes, arrays: list[Array]) -> None:
    header = {"format": FORMAT_VERSION, "crossblock": __version__, "arrays": len(arrays)}
    header["sha256"] = _compute_checksum(text, arrays)
    # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
    with ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(HEADER_ENTRY), json.dumps(header))
        archive.writestr(ZipInfo(CONTENT_ENTRY), text, ZIP_DEFLATED, compresslevel=1)
        for index, array in enumerate(arrays):
            with archive.open(ZipInfo(f"{index}.npy"), "w", force_zip64=True) as entry:
                write_array(entry, array, allow_pickle=False)


def _read_entries(file: BinaryIO, path: Path) -> tuple[dict[str, Any], list[Array], int]:
    with ZipFile(file) as archive:
        if not {HEADER_ENTRY, CONTENT_ENTRY} & set(archive.namelist()):
            raise _create_format_error(path)
        _check_memory(archive, path)
        header = json.loads(_read_entry(archive, HEADER_ENTRY))
        if header["format"] > FORMAT_VERSION:
            raise InputError(
                f"{path} was saved by crossblock {header['crossblock']} in format "
                f"{header['format']}, but this is crossblock {__version__}, which reads up to "
                f"format {FORMAT_VERSION}. Upgrade crossblock to open it."
            )
        text, arrays = _read_entry(archive, CONTENT_ENTRY), []
        for index in range(header["arrays"]):
            with archive.open(f"{index}.npy") as entry:
                arrays.append(read_array(entry, allow_pickle=False))
    if _compute_checksum(text, arrays) != header["sha256"]:
        raise ValueError("The checksum does not match.")
    return json.loads(text), arrays, header["format"]


def _read_entry(archive: ZipFile, name: str) -> bytes:
    # Without a size, zipfile would decompress the whole stream before checking the declared size.
    with archive.open(name) as entry:
        return entry.read(archive.getinfo(name).file_size)


def _check_memory(archive: ZipFile, path: Path) -> None:
    required_bytes = sum(
        entry.file_size
        * (JSON_EXPANSION_FACTOR if entry.filename in (HEADER_ENTRY, CONTENT_ENTRY) else 1)
        for entry in archive.infolist()
    )
    if required_bytes > (free_bytes := get_free_memory()):
        raise InputError(
            f"{path} could take {required_bytes / 1e9:,.1f} GB of memory to unpack, but "
            f"{free_bytes / 1e9:,.1f} GB is free. Open it on a larger machine or, if the model is "
            f"a "
            "small one, copy the file again."
        )


def _compute_checksum(text: bytes, arrays: list[Array]) -> str:
    """Hash all entries together: zip's per-entry CRCs do not detect a replaced entry."""
    digest = hashlib.sha256(text)
    for array in arrays:
        digest.update(json.dumps([array.dtype.str, array.shape]).encode())
        digest.update(np.ravel(array).view(np.uint8).data)
    return digest.hexdigest()


def _create_format_error(path: Path) -> InputError:
    return InputError(
        f"{path} is not a crossblock model. Give the model.npz of a result directory, or a file "
        "written by model.save."
    )
