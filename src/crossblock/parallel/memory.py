"""Querying the machine's memory, and rejecting an operation that would exceed it."""

from functools import cache
from pathlib import Path

lazy import psutil

from crossblock.errors import InputError

MIN_CHECKED_ELEMENT_COUNT = 10**7  # below this, the system call costs more than the operation
# Of control groups, versions 2 and 1.
CONTAINER_LIMIT_PATHS = [
    Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")
]


@cache
def get_total_memory() -> int:
    """That of the machine, or the limit of this process's container if that is lower."""
    limits = [path.read_text().strip() for path in CONTAINER_LIMIT_PATHS if path.exists()]
    return min([psutil.virtual_memory().total, *(int(text) for text in limits if text.isdigit())])


def get_free_memory() -> int:
    return psutil.virtual_memory().available


def check_memory_limit(element_count: float, operation: str, remedy: str) -> None:
    """Raise `InputError` if `element_count` float64 values exceed 80% of total memory."""
    if element_count > MIN_CHECKED_ELEMENT_COUNT and 8 * element_count > 0.8 * get_total_memory():
        raise InputError(
            f"{operation} would need about {8 * element_count / 1e9:,.1f} GB of memory, and this "
            f"machine has "
            f"{get_total_memory() / 1e9:,.1f} GB. {remedy}"
        )
