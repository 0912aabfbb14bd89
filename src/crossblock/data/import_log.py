"""What was read, left out, renamed or missing, for the screen, the report and ``summary.json``."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from crossblock.errors import Message, MessagePart, Parameter, format_count, format_labels

_QUOTED_COUNT = 5


@dataclass
class FileEntry:
    """One input file and its layout. The field names are keys of ``summary.json``."""

    path: str
    sha256: str = ""
    sheet: str | None = None
    n_samples: int = 0
    n_columns: int = 0
    samples_in_columns: bool = False
    id_column: str | None = None
    """None if the samples were numbered, or named by the header."""
    of_samples: bool = False
    """False for a file that describes the variables."""

    def __str__(self) -> str:
        location = self.path if self.sheet is None else f"{self.path} (sheet '{self.sheet}')"
        if not self.of_samples:
            return f"Read {location}."
        start = f"Read {location}: {format_count(self.n_samples, 'sample')}"
        columns = format_count(self.n_columns, "row" if self.samples_in_columns else "column")
        if self.samples_in_columns:
            return f"{start} in columns, and {columns}."
        if self.path.endswith((".npy", ".npz")):
            return f"{start}, and {columns} numbered from 0."
        if self.id_column is None:
            return f"{start}, numbered from 1, as no column was taken for IDs, and {columns}."
        return f"{start}, with IDs from column '{self.id_column}', and {columns}."


@dataclass(frozen=True)
class ImportLogEntry:
    """A `message` about the samples or columns in `names`. `kind` is a key for programs."""

    kind: str
    message: Message = field(compare=False)
    names: list[str]
    text: str
    """The `message` with Python's parameter names."""


@dataclass
class TruncatedNameList:
    """Counts names that arrive in chunks. Only the first chunk's are all retained."""

    names: list[str] = field(default_factory=list)
    count: int = 0

    def add_names(self, names: Sequence[object]) -> None:
        stop = max(0, _QUOTED_COUNT - len(self.names)) if self.count else None
        self.names += map(str, names[:stop])
        self.count += len(names)

    def __str__(self) -> str:
        quoted, remaining_count = self.names[:_QUOTED_COUNT], self.count - _QUOTED_COUNT
        return format_labels(quoted) + f" and {remaining_count:,} more" * (remaining_count > 0)


@dataclass
class ImportLog:
    """The files that were read, and every change made to their contents."""

    files: list[FileEntry] = field(default_factory=list)
    entries: list[ImportLogEntry] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    """Sizes of the model's input: ``n_samples``, ``n_variables``, ``classes`` and so on."""
    conclusion: str = ""
    """The `facts` as a sentence."""

    def add_entry(
        self, kind: str, subject: MessagePart, names: Iterable[object] | TruncatedNameList
    ) -> None:
        """Add the sentence "subject: names.", unless `names` is empty."""
        if not isinstance(names, TruncatedNameList):
            labels = [str(name) for name in names]
            names = TruncatedNameList(labels, len(labels))
        message = Message(subject, f" ({names.count:,})" * (names.count > 1), f": {names}.")
        entry = ImportLogEntry(kind, message, names.names, str(message))
        if names.count and entry not in self.entries[-20:]:
            self.entries.append(entry)

    def get_names(self, *kinds: str) -> list[str]:
        """The names in all entries of these `kinds`."""
        return [name for entry in self.entries if entry.kind in kinds for name in entry.names]

    def merge_log(self, other: ImportLog, key: str) -> None:
        """Add the files and entries of `other`, and its facts under `key`."""
        self.files += [file for file in other.files if file not in self.files]
        self.entries += [entry for entry in other.entries if entry not in self.entries]
        self.facts[key] = other.facts

    def format_sentences(self, format_parameter: Callable[[Parameter], str] = str) -> list[str]:
        """The log as plain text, with each parameter spelled by `format_parameter`."""
        entries = (entry.message.render_text(format_parameter) for entry in self.entries)
        return [*dict.fromkeys(map(str, self.files)), *entries, self.conclusion]

    def to_json(self, format_parameter: Callable[[Parameter], str] = str) -> dict[str, Any]:
        """The log as JSON types, with each parameter spelled by `format_parameter`."""
        notes = [
            {"kind": e.kind, "text": e.message.render_text(format_parameter), "names": e.names}
            for e in self.entries
        ]
        return {"files": list(map(asdict, self.files)), **self.facts, "notes": notes}

    def __str__(self) -> str:
        return "\n".join(self.format_sentences())
