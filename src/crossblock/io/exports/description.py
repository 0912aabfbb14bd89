"""The vocabulary in which `layouts` describes an export."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from crossblock.io.layout.header import Rows


@dataclass(frozen=True)
class SampleColumns:
    """Which columns hold samples, and the export's metadata for those samples."""

    quantities: Mapping[str, Mapping[int, str]]
    """For each quantity, the default first: the sample name at each column index."""
    metadata: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """For each property of the samples: its value at each column index."""
    summaries: Sequence[int] = ()
    """The indices of columns that summarize several samples."""
    is_aligned: bool = True
    """False if the rows above the header cannot be matched to its columns."""


type SampleFinder = Callable[[Sequence[str], Rows, int], SampleColumns]
"""Takes the header, the non-empty rows above it, and the index of the variables' IDs."""


@dataclass(frozen=True)
class Sections:
    """For a file that holds more than its table: the lines around the table."""

    start: str
    """A pattern for the start of the line before the table."""
    end: str
    """A literal part of the line after it."""
    read_annotations: Callable[[Rows], pd.DataFrame] | None = None
    """Takes the rows after the table. The result's index names the variables."""


@dataclass(frozen=True, kw_only=True)
class ExportLayout:
    """One program's export. Patterns of column names are matched by `compile_name_pattern`."""

    name: str
    signature: str
    """A pattern that occurs in one of the first lines."""
    confirmation: str = ""
    """A further pattern that must occur in one of them."""
    header: str | None = None
    """A pattern that occurs in the header line, if that is not the line with the `signature`.
    If no line matches, the header is inferred among the lines before the `signature`."""
    sections: Sections | None = None
    find_samples: SampleFinder
    id_columns: Sequence[str] = ()
    """Candidates for the column that names the variables, best first; else the first column."""
    fallback_id_columns: Sequence[str] = ()
    """Columns whose values, joined by @, name a variable that has no ID."""
    name_columns: Sequence[str] = ()
    """Candidates for the first annotation, which labels the variables, best first."""
    unknown_name: str | None = None
    """The pattern of a name that the program gives to unidentified variables."""
    ignored_columns: str | None = None
    """Columns that are neither samples nor useful annotations."""
    flags: Mapping[str, str] = field(default_factory=dict)
    """For a column: the pattern of a cell that excludes its row."""
    missing: frozenset[str] = frozenset()
    zero_is_missing: str | None = None
    """The pattern of the quantities in which 0 means not quantified."""
    has_ranks: bool = False
    """Whether rows are clades, each of which includes the rows of its descendants."""


def compile_name_pattern(pattern: str) -> re.Pattern[str]:
    """`pattern` ignoring case. A space also matches the full stop that R's read.table substitutes.

    >>> bool(compile_name_pattern("Protein IDs").fullmatch("Protein.IDs"))
    True
    """
    return re.compile(pattern.replace(" ", "[ .]"), re.IGNORECASE)


def match_columns(header: Sequence[str], patterns: Sequence[str | None]) -> list[int]:
    """The indices of the names that match, in the order of `patterns`."""
    compiled = [compile_name_pattern(pattern) for pattern in patterns if pattern]
    return [j for pattern in compiled for j, name in enumerate(header) if pattern.fullmatch(name)]
