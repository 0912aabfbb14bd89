"""The kinds of coding, and the syntax for one of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.errors import InputError

type CodingOption = str | Sequence[str] | Mapping[Any, str] | pd.Series

# A model file stores the indices.
KINDS = ("nominal", "counts", "ordinal", "continuous", "auto", "quantiles")
NOMINAL, COUNTS, ORDINAL, CONTINUOUS, AUTO, QUANTILES = range(len(KINDS))
CODING_SYNTAX = "auto, nominal, counts, ordinal[:LOW:HIGH], continuous or quantiles:COUNT"
MAX_BIN_COUNT = 100


@dataclass(frozen=True)
class CodingRequest:
    """Each variable's kind; its (v, 2) `arguments`, or NaN; and the `orders` of text, by index."""

    kinds: Array
    arguments: Array
    orders: dict[int, list[str]] = field(default_factory=dict)

    def get_arguments(self, kinds: Array) -> Array | None:
        """The arguments of the variables whose resolved `kinds` are as requested; None if none."""
        arguments = np.where((kinds == self.kinds)[:, None], self.arguments, np.nan)
        return None if np.isnan(arguments).all() else arguments


def parse_kind(text: str) -> tuple[int, float, float]:
    """A coding's kind and arguments: the number of bins, or the ends of the scale.

    >>> parse_kind("ordinal:1:7") == (ORDINAL, 1, 7)
    True
    """
    name, *parts = (part.strip() for part in text.lower().split(":"))
    try:
        numbers = list(map(float, parts))
    except ValueError:
        numbers = [math.nan]
    match name, numbers:
        case "quantiles", [count] if count.is_integer() and 2 <= count <= MAX_BIN_COUNT:
            return QUANTILES, count, math.nan
        case "quantiles", _:
            raise InputError(f"'{text}' needs 2 to {MAX_BIN_COUNT} bins, as in 'quantiles:4'.")
        case _, [] if name in KINDS:
            return KINDS.index(name), math.nan, math.nan
        case "ordinal", [low, high] if 0 < high - low < math.inf:
            return ORDINAL, low, high
        case "ordinal", _:
            raise InputError(f"'{text}' needs the scale's low and high end, as in 'ordinal:1:7'.")
    raise InputError(
        f"'{text}' is not a coding. Use one of {CODING_SYNTAX}, "
        "or give answers an order, as in 'q1:q9=never<sometimes<often'."
    )


def format_kind(kind: int, arguments: Array) -> str:
    """The inverse of `parse_kind`."""
    return ":".join([KINDS[kind], *(f"{value:.15g}" for value in arguments[~np.isnan(arguments)])])
