"""The interface of a file format, and the check for its optional library."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from crossblock.errors import InputError
from crossblock.io.files import InputFile
from crossblock.io.layout.grid import Contents
from crossblock.io.options import ReadContext


@dataclass(frozen=True)
class FileFormat:
    matches_file: Callable[[InputFile], bool]
    open_file: Callable[[InputFile, ReadContext], Contents]
    can_stay_on_disk: bool = False
    sidecar_suffixes: tuple[str, ...] = ()
    """The suffixes of further files that `open_file` reads."""


def require_extra(extra: str, module: str, file: str, description: str) -> None:
    """Validate that `module` is installed. `description` is the format, as in "an SPSS file"."""
    try:
        import_module(module)
    except ImportError:
        raise InputError(
            f"{file} is {description}, which needs crossblock's {extra} extra. "
            f"In a clone of crossblock, run `pip install '.[{extra}]'`, or save the table as CSV."
        ) from None
