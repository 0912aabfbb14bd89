"""Recording and suppressing the library's warnings."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

from crossblock.errors import CrossblockWarning

# A warning is attributed to the first stack frame outside these paths.
_INTERNAL_PREFIXES = (
    str(Path(__file__).parents[1]),
    str(Path(contextlib.__file__).with_suffix("")),
)


@contextlib.contextmanager
def record_notes(notes: list[str]) -> Iterator[None]:
    """Append each distinct `CrossblockWarning` to `notes`, and emit it once after the block.

    The caller's warning filters apply only to that emission, so they cannot change a report.
    """
    with warnings.catch_warnings(record=True, action="always", category=CrossblockWarning) as log:
        yield
    for entry in log:
        if not isinstance(entry.message, CrossblockWarning):
            warnings.warn_explicit(entry.message, entry.category, entry.filename, entry.lineno)
        elif str(entry.message) not in notes:
            notes.append(str(entry.message))
            warnings.warn(entry.message, skip_file_prefixes=_INTERNAL_PREFIXES)


@contextlib.contextmanager
def suppress_notes(pattern: str = "") -> Iterator[None]:
    """Ignore each `CrossblockWarning` that starts with the regular expression `pattern`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", pattern, CrossblockWarning)
        yield
