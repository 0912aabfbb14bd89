"""Showing variables by their labels. Rows and points are labelled in `get_display_names` only."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps

import pandas as pd

from crossblock.data.labels import Labelled, VariableLabels, replace_ids

# Unset in figures of samples, whose IDs may equal those of variables.
_active: ContextVar[tuple[VariableLabels, str]] = ContextVar("labels", default=(frozendict(), "x"))


@contextmanager
def use_labels(source: object = None, side: str = "x") -> Iterator[None]:
    """Show the labels of one `side` of `source`, or if it has none, of the enclosing source."""
    labels = source._labels if isinstance(source, Labelled) else None
    token = _active.set((labels or _active.get()[0], side))
    try:
        yield
    finally:
        _active.reset(token)


def label_variables[**P, R](figure: Callable[P, R]) -> Callable[P, R]:
    """Decorate a figure of variables, to show the labels of its first argument's `table`."""
    first_name = next(iter(inspect.signature(figure).parameters))

    @wraps(figure)
    def draw_figure(*args: P.args, **kwargs: P.kwargs) -> R:
        with use_labels(args[0] if args else kwargs.get(first_name), str(kwargs.get("table", "x"))):
            return figure(*args, **kwargs)

    return draw_figure


def get_display_names(names: Iterable[Hashable], side: str | None = None) -> pd.Index:
    labels, active_side = _active.get()
    return replace_ids(labels, active_side if side is None else side, names)
