"""What is known about a file before it is read."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from crossblock.data.dataset import FilePath
from crossblock.data.import_log import ImportLog
from crossblock.data.text import get_name_key, normalize_text
from crossblock.errors import InputError, Parameter
from crossblock.io.cells import MISSING_TEXTS, Notation

type DecimalMark = Literal[".", ","]

ID_COLUMN, NO_ID_COLUMN = Parameter("id_column"), Parameter("id_column", "none")
SAMPLES_IN_COLUMNS = Parameter("samples_in_columns", True)
EXCLUDE = Parameter("exclude")

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The format of the files, for `load_dataset`. Most files need no option.

    Attributes
    ----------
    sheet : str, optional
        The sheet to read from workbooks; by default the first visible one that holds a table.
    id_column : str, optional
        The column of sample IDs, in every file that has it. ``"none"`` numbers the samples.
    missing : collection of str
        Spellings of a missing value besides empty, NA, NaN, N/A, #N/A and a full stop. With
        ``"NA"`` among them, a number that resembles a further code, such as -99, is accepted.
    skip_rows : int
        The number of rows under the header that describe the columns. It applies to the files
        that show such rows, or else to the first.
    samples_in_columns : bool
        Whether the first file has a column for each sample. If False, that is detected.
    decimal : {".", ","}, optional
        The decimal mark, for ambiguous numbers such as 1,234. The other mark separates thousands.
    separator : str, optional
        The character between cells, or ``"tab"`` or ``"space"``, in every text file that has it.
    encoding : str, optional
        The encoding of the text files, such as ``"cp1251"`` or ``"gbk"``. UTF-8, UTF-16 and
        Windows-1252 are detected.
    quantity : str, optional
        For a file with several values for each sample and variable: the one to read, such as
        ``"iBAQ"`` or ``"Peak height"``. For nested clades it is the rank, such as ``"genus"``.
    min_level_count : int
        As for `read_plink`.
    max_loaded_cells : float, optional
        The numbers of a Parquet file with more cells stay on disk; by default 10 million.
    on_workers : bool
        Whether Dask workers read the numbers that stay on disk.
    """

    sheet: str | None = None
    id_column: str | None = None
    missing: Collection[str] = ()
    skip_rows: int = 0
    samples_in_columns: bool = False
    decimal: DecimalMark | None = None
    separator: str | None = None
    encoding: str | None = None
    quantity: str | None = None
    min_level_count: int = 0
    max_loaded_cells: float | None = None
    on_workers: bool = False

    def __post_init__(self) -> None:
        if self.skip_rows < 0:
            raise InputError(
                Parameter("skip_rows"), f" cannot be negative, but is {self.skip_rows}."
            )
        separator = self.separator_character
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise InputError(
                Parameter("separator"),
                f" must be one character other than a quotation mark or a line end, or 'tab' or "
                f"'space', but is {separator!r}.",
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError, ValueError:
            raise InputError(
                Parameter("encoding"),
                f" is '{self.encoding}', which is not a text encoding. Use a name such as "
                "'utf-8', 'cp1251', 'gbk' or 'shift_jis'.",
            ) from None

    @property
    def separator_character(self) -> str | None:
        return self.separator and _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)

    @property
    def uses_row_numbers(self) -> bool:
        return self.id_column is not None and get_name_key(self.id_column) == "none"

    @property
    def notation(self) -> Notation:
        """Decimal points, and the `missing` spellings. Only text files may use decimal commas."""
        texts = [self.missing] if isinstance(self.missing, str) else self.missing
        missing = {normalize_text(str(text)) for text in texts}
        return Notation(MISSING_TEXTS | missing, is_complete="NA" in missing)


@dataclass(frozen=True, kw_only=True)
class LayoutHints:
    """What the column roles, the other files or a saved model imply about a file."""

    names: Sequence[str] = ()
    """Expected column names. If they name rows instead, the file has samples in columns."""
    variables: Sequence[str] = ()
    """A selector of columns that are not IDs."""
    labels: Sequence[str] = ()
    """A selector of columns that hold labels, even if those parse as numbers."""
    targets: Sequence[str] = ()
    """A selector of the target's columns."""
    numeric: Sequence[str] | None = None
    """A selector of columns that must be numbers, even if those have value labels. None if the
    model codes labels itself."""
    quantities: Sequence[str] = ()
    """Those that a model was fitted on. A file of new samples must have one, if it has any."""
    has_all_variables: bool = False
    """Whether `variables` is complete, so that no other column is a measurement."""
    block_paths: Collection[FilePath] = ()
    """The further files that hold a block of variables, and so are never annotations."""
    has_metadata_columns: bool = False
    """Whether the columns that a peak table omits can be metadata, and are not another block."""
    shared_names: Collection[str] = ()
    """The keys of the column names that several files have."""
    get_ids: Callable[[], Collection[str]] = frozenset
    """Returns the sample IDs of the other files."""


@dataclass(frozen=True)
class ReadContext:
    """The state that formats and layouts share while one file is read."""

    options: ReadOptions
    hints: LayoutHints
    log: ImportLog = field(default_factory=ImportLog)

    def replace_hints(self, **changes: Any) -> Self:
        return replace(self, hints=replace(self.hints, **changes))
