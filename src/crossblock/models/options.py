"""Validating parameter values, and converting them to the types of `core`."""

from collections.abc import Collection, Iterable
from typing import Any, cast

import numpy as np
import pandas as pd

from crossblock.core.backend import Backend, to_host
from crossblock.core.design_matrix import MAX_VALUE
from crossblock.core.devices import DEVICES, select_backend
from crossblock.core.preprocessing.filters import PresenceFilter
from crossblock.core.preprocessing.registry import Steps, parse_steps
from crossblock.data.table import Table, get_labels
from crossblock.data.types import RandomStateLike
from crossblock.errors import InputError, Message, Parameter, emit_warning, format_labels
from crossblock.parallel.memory import check_memory_limit


def validate_integer(value: object, name: str, minimum: int = 1, alternatives: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < minimum:
        raise InputError(
            Parameter(name),
            f" must be an integer of at least {minimum}{alternatives}, not {value!r}.",
        )
    return int(value)


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def validate_choice[T: str](value: object, name: str, choices: Collection[T]) -> T:
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            Parameter(name), f" must be one of {format_labels(choices, 9)}, not {value!r}."
        )
    return cast("T", value)


def as_list(value: object) -> list[Any]:
    """Convert `value` to a list; a scalar becomes a list of one."""
    return list(cast("Iterable[Any]", value)) if pd.api.types.is_list_like(value) else [value]


def resolve_seed(random_state: RandomStateLike) -> int:
    """Return an integer seed. A generator is advanced, and None uses fresh entropy."""
    if random_state is None or isinstance(
        random_state, np.random.Generator | np.random.RandomState
    ):
        return int(np.random.default_rng(random_state).integers(2**32))
    return validate_integer(random_state, "random_state", 0, ", a NumPy generator or None")


def resolve_backend(device: object, X: object) -> Backend:
    return select_backend(validate_choice(device, "device", DEVICES), X)


def validate_imputation(table: Table, impute: object) -> None:
    if impute == "knn":
        if table.source.density != 1:
            raise InputError(
                Parameter("impute", "knn"), " would fill in a sparse matrix. Pass X.toarray()."
            )
        remedy = "Use mean or minimum imputation, which do not copy X."
        check_memory_limit(8 * table.shape[0] * table.shape[1], "Imputing from neighbours", remedy)
    if impute == "minimum":
        reason = Message(
            Parameter("impute", "minimum"),
            " stands for values below a detection limit, so it needs finite values of 0 or more. "
            "Use ",
            Parameter("impute", "mean"),
            " for a table on a log or centred scale.",
        )
        table.to_matrix().validate_range(0, MAX_VALUE, reason)


def parse_preprocess(
    preprocess: str | Iterable[str] | None, band_starts: Iterable[Any] | None, table: Table
) -> Steps:
    if preprocess is None:
        return ()
    step_names = preprocess.split(",") if isinstance(preprocess, str) else as_list(preprocess)
    texts = tuple(str(step).strip().lower() for step in step_names if str(step).strip())
    names = pd.Index([] if band_starts is None else as_list(band_starts))
    starts = get_labels(table.variables, table.shape[1]).get_indexer_for(names)
    if (starts < 0).any():
        raise InputError(
            Parameter("band_starts"),
            f" names {format_labels(names[starts < 0])}, which X does not have.",
        )
    steps = parse_steps(texts, tuple(np.unique(starts[starts > 0]).tolist()), table.shape[1])
    if table.source.density != 1 and not all(step.is_filter for step in steps):
        raise InputError(
            Parameter("preprocess"),
            " would fill in a sparse matrix. Transform its stored values beforehand, or "
            "pass X.toarray().",
        )
    if any(isinstance(step, PresenceFilter) for step in steps):
        _warn_zeros_present(table)
    return steps


def _warn_zeros_present(table: Table) -> None:
    X = table.to_matrix()
    if not X.has_missing and (to_host(X.find_extremes(np.ones((1, X.shape[0])))) == 0).any():
        emit_warning(
            "Preprocessing step 'present' removes nothing: X has no missing value, and a zero "
            "counts as present. If 0 means not detected, make the zeros missing."
        )


def validate_level(value: object, name: str) -> float:
    """Return a confidence level."""
    if not isinstance(value, float | np.floating) or not 0 < value < 1:
        raise InputError(
            Parameter(name), f" must lie between 0 and 1, such as 0.95, not {value!r}."
        )
    return float(value)
