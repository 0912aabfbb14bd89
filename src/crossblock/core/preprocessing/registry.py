"""From the names in `preprocess`, such as "snv" and "savgol:15:2:1", to steps."""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from crossblock.core.design_matrix import MAX_VALUE, DesignMatrix
from crossblock.core.preprocessing.dilution import MedianNormalization, QuotientNormalization
from crossblock.core.preprocessing.filters import PresenceFilter, VarianceFilter
from crossblock.core.preprocessing.imputation import FillValues, Imputation
from crossblock.core.preprocessing.neighbours import DonorRows, NeighbourImputation
from crossblock.core.preprocessing.normalization import RowNormalization, SubjectCentring
from crossblock.core.preprocessing.spectra import (
    BaselineCorrection,
    SavitzkyGolayFilter,
    ScatterCorrection,
)
from crossblock.core.preprocessing.step import PreprocessingStep, StepRequest
from crossblock.errors import InputError

type Steps = tuple[PreprocessingStep[Any], ...]

# Each key is the step's syntax: its name and numeric arguments, with optional ones in brackets.
STEP_TYPES: dict[str, type[Any]] = {
    "present:SHARE": PresenceFilter,
    "variance:COUNT": VarianceFilter,
    "tss": RowNormalization,
    "median": MedianNormalization,
    "pqn": QuotientNormalization,
    "log": RowNormalization,
    "clr": RowNormalization,
    "snv": RowNormalization,
    "msc": ScatterCorrection,
    "emsc:DEGREE": ScatterCorrection,
    "baseline[:SMOOTHNESS]": BaselineCorrection,
    "savgol:WINDOW:DEGREE[:DERIVATIVE]": SavitzkyGolayFilter,
}
# The steps, and their states, that a model file may hold.
SAVED_TYPES = (
    *dict.fromkeys(STEP_TYPES.values()),
    DonorRows,
    FillValues,
    Imputation,
    NeighbourImputation,
    SubjectCentring,
)


def parse_steps(texts: Sequence[str], band_starts: tuple[int, ...], column_count: int) -> Steps:
    """The steps for rows of `column_count` columns. Raises `InputError` for an invalid one."""
    steps = tuple(_parse_step(text, band_starts, column_count) for text in texts)
    signed_text = None
    for text, step in zip(texts, steps, strict=True):
        if signed_text and step.needs_non_negative:
            raise InputError(
                f"Preprocessing step '{text}' needs non-negative values, which '{signed_text}' "
                f"does not give. Put '{text}' first, or leave one of them out."
            )
        signed_text = signed_text if step.preserves_sign else text
        if column_count < 2 and not (step.is_filter or text == "log"):
            raise InputError("Preprocessing across a row needs at least 2 variables; X has 1.")
    return steps


def validate_input(X: DesignMatrix, steps: Steps) -> None:
    """Raise `InputError` for a value of the raw X that `steps` cannot take."""
    # `parse_steps` has checked that only steps that preserve the sign precede such a step.
    if step := next((step for step in steps if step.needs_non_negative), None):
        name = step.name if isinstance(step, RowNormalization) else _get_name(type(step))
        X.validate_range(
            0, MAX_VALUE, f"Preprocessing step '{name}' needs finite values of 0 or more."
        )
    elif not all(step.is_filter for step in steps):
        X.validate_finite()


def _get_name(step_type: type) -> str:
    return next(_parse_name(syntax) for syntax, known in STEP_TYPES.items() if known is step_type)


def _parse_name(syntax: str) -> str:
    return "".join(takewhile(str.isalpha, syntax))


def _parse_step(
    text: str, band_starts: tuple[int, ...], column_count: int
) -> PreprocessingStep[Any]:
    name, *arguments = (part.strip() for part in text.split(":"))
    syntax = next((syntax for syntax in STEP_TYPES if _parse_name(syntax) == name), None)
    if syntax is None:
        raise InputError(
            f"Unknown preprocessing step '{text}'. Choose from {', '.join(STEP_TYPES)}, as in "
            "'present:0.8,pqn,log'."
        )
    try:
        numbers = tuple(map(float, arguments))
    except ValueError:
        numbers = (math.nan,)
    min_count, max_count = syntax.partition("[")[0].count(":"), syntax.count(":")
    if not (min_count <= len(numbers) <= max_count and all(map(math.isfinite, numbers))):
        expected = f"has the form {syntax}, with numbers" if max_count else "takes no argument"
        raise InputError(f"Preprocessing step '{name}' {expected}, but '{text}' was given.")
    return STEP_TYPES[syntax].from_request(
        StepRequest(text, name, numbers, band_starts, column_count)
    )
