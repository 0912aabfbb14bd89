"""Parsing the text of a cell as a number, a label or a missing value."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crossblock.data.text import normalize_text

MISSING_TEXTS = frozenset({"", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "-nan"})
# As Python, R and spreadsheets in several languages write them, casefolded.
BOOLEANS = frozendict(
    dict.fromkeys(["true", "wahr", "vrai", "verdadero", "vero", "waar"], 1.0)
    | dict.fromkeys(["false", "falsch", "faux", "falso", "onwaar"], 0.0)
)

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
# A measurement in any notation, including unparsable ones: 12,5 or <0.05 or 1'200 or 40% or $9.
_QUANTITY = re.compile(
    r"[<>≤≥~]?=? ?[-+\N{MINUS SIGN}]?([$€£¥] ?)?(\d{1,3}([,.' ]\d{3})+|\d*)[.,]?\d+"
    r"([eE][-+]?\d+)? ?[%$€£¥]?"
)
_SPACED_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2}([ '\u2019\u2009\u202f]\d{3})+([.,]\d+)?"
)
# The minus sign, and the full-width forms that East Asian input methods type.
_ASCII_EQUIVALENTS = {0x2212: "-"} | {0xFEE0 + ord(c): c for c in "+,-.0123456789"}
NOT_DETECTED = re.compile(r"[<>] ?[LU]?LO[DQ]|n\.d\.", re.IGNORECASE)


def normalize_cells(cells: Sequence[str]) -> list[str]:
    """`normalize_text` for a row, with a fast path for ASCII."""
    return list(map(str.strip if "".join(cells).isascii() else normalize_text, cells))


def format_cell(cell: object) -> str:
    """A stored value as text. The ID 17, stored as a float, must not become 17.0."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return repr(float(cell)).removesuffix(".0") if isinstance(cell, float) else str(cell)


def is_quantity(text: str) -> bool:
    """Whether `text` is a number, in any notation."""
    return len(text) < 40 and bool(_QUANTITY.fullmatch(text) or _NUMBER.fullmatch(text))


def is_measurement(text: str) -> bool:
    """Whether a cell is a quantity, or marks a value below the detection limit."""
    return is_quantity(text) or bool(NOT_DETECTED.fullmatch(text))


def is_mostly_distinct(cells: Collection[str]) -> bool:
    return len(set(cells)) > 0.8 * len(cells)


def is_mostly_numeric(cells: Collection[str]) -> bool:
    """Whether these observed cells make a column of numbers, despite some non-numeric text.

    >>> is_mostly_numeric(["n.d.", "n.d.", "n.d.", "0.4"]), is_mostly_numeric(["0", "low", "high"])
    (True, False)
    """
    counts = Counter(cells)
    numbers = list(filter(is_measurement, counts))
    is_majority = 2 * sum(counts[cell] for cell in numbers) >= len(cells)
    return bool(numbers) and (2 * len(numbers) >= len(counts) or is_majority)


@dataclass(frozen=True)
class Notation:
    """How one file writes numbers and missing values."""

    missing: frozenset[str] = MISSING_TEXTS
    decimal: str = "."
    thousands: str | None = None
    is_complete: bool = False
    """Whether the user has stated that no further number marks a missing value."""

    def parse_number(self, text: str) -> float | None:
        """The value of a normalized cell, or None if it is not a number."""
        if self.decimal == "." and _NUMBER.fullmatch(text):
            return float(text)
        text = text if text.isascii() else text.translate(_ASCII_EQUIVALENTS)
        if spaced := _SPACED_NUMBER.fullmatch(text):
            text = text.replace(spaced[1][0], "")
        if self.thousands and self.thousands in text:
            if not re.fullmatch(rf"[-+]?\d{{1,3}}([{self.thousands}]\d{{3}})+(\D\d*)?", text):
                return None
            text = text.replace(self.thousands, "")
        if self.decimal != ".":
            if "." in text:
                return None
            text = text.replace(self.decimal, ".")
        return float(text) if _NUMBER.fullmatch(text) else None

    def restore_text(self, cell: object) -> str:
        """A cell of a text column. pandas parses long columns in chunks, some of them as floats."""
        is_float = isinstance(cell, float)
        return format_cell(cell).replace(".", self.decimal) if is_float else str(cell)

    def is_missing(self, text: str) -> bool:
        """Whether a normalized cell is missing. The code -999 covers -999.0 too."""
        return text in self.missing or bool(
            self.missing_codes and self.parse_number(text) in self.missing_codes
        )

    @cached_property
    def missing_codes(self) -> list[float]:
        """The numbers that mark a missing value, with a decimal point or the file's mark."""
        numbers = (float(t) if _NUMBER.fullmatch(t) else self.parse_number(t) for t in self.missing)
        return [code for code in numbers if code is not None]

    def parse_numbers(self, cells: Sequence[str]) -> NDArray[np.float64] | None:
        """The values of raw cells, with NaN for the missing; None if any holds other text."""
        if (values := self._parse_plain_numbers(cells)) is not None:
            return values
        parsed = []
        for cell in map(normalize_text, cells):
            if (number := np.nan if self.is_missing(cell) else self.parse_number(cell)) is None:
                return None
            parsed.append(number)
        return np.array(parsed, dtype=float)

    def _parse_plain_numbers(self, cells: Sequence[str]) -> NDArray[np.float64] | None:
        """The canonical case, with no Python code run for each cell."""
        joined = "\0".join(cells)
        # Python would read 1_2 as twelve, and 1.200 as a fraction whatever the decimal mark.
        if "_" in joined or (self.decimal == "," and "." in joined):
            return None
        if self.decimal == ",":
            cells = joined.replace(",", ".").split("\0")
        texts = map(self._nan_spellings.get, cells, cells, strict=True)
        try:
            values = np.fromiter(map(float, texts), float, len(cells))
        except ValueError:
            return None
        if self.missing_codes:
            values[np.isin(values, self.missing_codes)] = np.nan
        return values

    @cached_property
    def _nan_spellings(self) -> dict[str, str]:
        return dict.fromkeys(self.missing, "nan")
