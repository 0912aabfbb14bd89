"""Resolving a path, a pipe or an archive to a plain file, within the size limits."""

import bz2
import gzip
import hashlib
import lzma
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from crossblock.data.dataset import FilePath
from crossblock.errors import InputError, format_labels
from crossblock.parallel.memory import get_total_memory

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open}
_CORRUPTION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)
_BUFFER_SIZE = 1 << 24

type ErrorTypes = type[Exception] | tuple[type[Exception], ...]
type SizeCheck = Callable[[str, float], None]


@dataclass(frozen=True)
class InputFile:
    name: str
    """The file's name in messages."""
    original_path: Path
    path: Path
    """The decompressed contents."""
    temporary_directory: Path
    """Private to this file, and deleted after reading."""
    sheet: str | None
    """The sheet that the workbook must have, as in ``study.xlsx#samples``."""

    @property
    def is_temporary(self) -> bool:
        return self.path.is_relative_to(self.temporary_directory)

    @property
    def suffixes(self) -> list[str]:
        """The lowercase suffix of the file's name, and the one before it if it is compressed."""
        suffixes = [suffix.lower() for suffix in Path(self.name).suffixes]
        return suffixes[-2:] if suffixes and suffixes[-1] in (*_OPENERS, ".zip") else suffixes[-1:]

    def read_signature(self) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(4)


def split_sheet(path: FilePath) -> tuple[Path, str | None]:
    """Split ``study.xlsx#samples`` into its file and its sheet."""
    file, _, sheet = str(path).rpartition("#")
    if not Path(path).exists() and Path(file).is_file():
        return Path(file), sheet
    return Path(path), None


def resolve_input(path: FilePath, directory: Path, check_size: SizeCheck) -> InputFile:
    """Locate an input. A pipe is spooled, and an archive decompressed, into `directory`."""
    file, sheet = split_sheet(path)
    name = "standard input" if str(path) == "-" else str(file)
    with _report_errors(name):
        if str(path) == "-":
            file = _copy_stream(sys.stdin.buffer, directory / "piped")
        else:
            with file.open("rb") as stream:
                file = file if file.is_file() else _copy_stream(stream, directory / "piped")
        target = directory / "decompressed"
        contents = _decompress_file(name, file, file.suffix.lower(), target, check_size)
    return InputFile(name, file, contents, directory, sheet)


def decompress_contents(file: InputFile, suffix: str) -> InputFile:
    """Decompress a file whose format, and not its name, implies the compression `suffix`."""
    target = file.temporary_directory / "contents"
    with _report_errors(file.name):
        path = _decompress_file(file.name, file.path, suffix, target, check_memory_limit)
    return replace(file, path=path)


@contextmanager
def translate_errors(errors: ErrorTypes, subject: str, remedy: str) -> Iterator[None]:
    """Raise a library's `errors` as an `InputError` of the form "subject (cause). remedy"."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        cause = str(error).strip().rstrip(".")[:200] or "it is damaged"
        raise InputError(f"{subject} ({cause}). {remedy}") from None


@contextmanager
def _report_errors(name: str) -> Iterator[None]:
    subject = f"{name} is damaged or truncated"
    try:
        with translate_errors(_CORRUPTION_ERRORS, subject, "Copy it again."):
            yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot read {name}: {cause}. Check the path and the file.") from None


def compute_checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def get_memory_limit() -> int:
    """The size of the largest table, in bytes. Reading and fitting make a few copies."""
    return get_total_memory() // 4


def check_memory_limit(name: str, byte_count: float) -> None:
    if byte_count > (limit := get_memory_limit()):
        raise InputError(
            f"{name} would unpack to about {byte_count / 1e9:,.1f} GB, and the limit is a quarter "
            f"of this machine's memory, {limit / 1e9:,.1f} GB. Keep only the rows and columns that "
            "you need (in a workbook, look for a cell far from the table), or use a larger machine."
        )


def check_disk_space(free_byte_count: int, name: str, byte_count: float) -> None:
    if byte_count > free_byte_count:
        raise InputError(
            f"Decompressing {name} requires about {byte_count / 1e9:,.1f} GB, but the temporary "
            f"directory has {free_byte_count / 1e9:,.1f} GB free. Set TMPDIR to a larger one."
        )


def _copy_stream(stream: IO[bytes], target: Path) -> Path:
    with target.open("wb") as output:
        shutil.copyfileobj(stream, output)
    return target


def _decompress_file(
    name: str, path: Path, suffix: str, target: Path, check_size: SizeCheck
) -> Path:
    size = path.stat().st_size
    if suffix == ".zip":
        return _extract_member(name, path, target, check_size)
    if suffix not in _OPENERS:
        return path
    with path.open("rb") as raw, _OPENERS[suffix](raw) as stream, target.open("wb") as output:
        while data := stream.read(_BUFFER_SIZE):
            output.write(data)
            # Extrapolating the compression ratio rejects an oversized file early.
            check_size(name, output.tell() * size / raw.tell())
    return target


def _extract_member(name: str, path: Path, target: Path, check_size: SizeCheck) -> Path:
    with zipfile.ZipFile(path) as archive:
        members = [n for n in archive.namelist() if n[-1:] != "/" and not n.startswith("__MACOSX/")]
        if len(members) != 1:
            contents = format_labels(members) or "nothing"
            raise InputError(f"{name} should hold one table but holds {contents}. Unzip it first.")
        check_size(name, archive.getinfo(members[0]).file_size)
        with translate_errors(RuntimeError, f"{name} cannot be unpacked", "Unzip it first."):
            return _copy_stream(archive.open(members[0]), target)
