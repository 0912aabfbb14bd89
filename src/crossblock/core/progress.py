"""Lets a caller display the progress of long passes over X, without `core` knowing how."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

# Given results that are computed as they are consumed, and their number, yields the same.
type ProgressDisplay = Callable[[Iterable[Any], int], Iterable[Any]]

PASS_DISPLAY: ContextVar[ProgressDisplay | None] = ContextVar("PASS_DISPLAY", default=None)


def track_pass[R](results: Iterable[R], count: int) -> Iterable[R]:
    display = PASS_DISPLAY.get()
    return results if display is None else display(results, count)
