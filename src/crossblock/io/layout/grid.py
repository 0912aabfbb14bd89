"""A file as a header and rows of cells, before samples and variables are identified."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from crossblock.data.import_log import ImportLog
from crossblock.data.selectors import NameIndex, deduplicate_names
from crossblock.errors import InputError
from crossblock.io.cells import Notation
from crossblock.io.exports.recognition import Export
from crossblock.io.layout.header import count_description_rows
from crossblock.io.options import ReadContext
from crossblock.io.parsed_table import ParsedTable

type Contents = Grid | ParsedTable
"""An opened file. It is a `Grid` if its layout remains to be detected."""


class Grid(ABC):
    """A file's cells. Columns are addressed by index, since names may be repeated or empty."""

    name: str
    notation: Notation
    header: list[str]
    """A normalized name, possibly empty, for every column."""
    preview: list[list[str]]
    """The first non-empty rows under the header, normalized and as long as the header."""
    titles: Sequence[str] = ()
    """The rows above the header."""
    sheet: str | None = None
    export: Export | None = None
    """Set if the file has a known program's layout."""
    annotations: pd.DataFrame | None = None
    """What the format stores about each column, indexed by name."""
    unread_byte_count: float = 0
    """The estimated memory that `read_body` allocates."""
    is_last_chunk = True

    @abstractmethod
    def skip_rows(self, row_count: int) -> None:
        """Discard the first `row_count` rows under the header."""

    @abstractmethod
    def read_body(self, text_indices: Collection[int]) -> pd.DataFrame:
        """Every cell. Columns that hold only numbers are numeric, unless in `text_indices`."""

    @abstractmethod
    def read_column(self, index: int) -> pd.Series:
        """One column's text, without conversion of missing values, indexed like the body."""

    @abstractmethod
    def read_rows(self) -> Iterator[list[str]]:
        """The text of each non-empty row."""

    def read_subset(self, indices: list[int], text_indices: Collection[int]) -> pd.DataFrame:
        """The columns of `read_body` at `indices`, which a format may read faster on their own."""
        return self.read_body(text_indices)[indices]

    def split_chunks(self) -> Iterator[Grid]:
        """Grids of consecutive rows under this header; none if the file is read whole."""
        return iter(())

    def create_stored_table(self, context: ReadContext) -> ParsedTable | None:
        """The table of a file whose numbers stay on disk; None for any other."""
        return None

    @property
    def name_index(self) -> NameIndex:
        return NameIndex(self.header, self.name)

    @property
    def used_indices(self) -> list[int]:
        """The columns that have a name, or a value in the preview."""
        return [j for j, name in enumerate(self.header) if name or self.get_preview_cells(j)]

    @property
    def description_row_count(self) -> int:
        return count_description_rows(self.preview, self.notation.missing)

    def get_preview_cells(self, index: int) -> list[str]:
        return [row[index] for row in self.preview if row[index]]


def create_unnamed_error(grid: Grid, index: int, example: object) -> InputError:
    return InputError(
        f"{grid.name}: column {index + 1:,} holds values, such as '{example}', but has no name. "
        "Name it or remove it, and check that no row is shifted."
    )


def rename_duplicates(names: list[str], grid: Grid, log: ImportLog) -> list[str]:
    unique_names = deduplicate_names(names)
    renamed = (new for new, old in zip(unique_names, names, strict=True) if new != old)
    log.add_entry("repeated_names", f"Repeated names in {grid.name}, kept and numbered", renamed)
    return unique_names
