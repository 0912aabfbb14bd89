"""Joining tables by sample ID, or by position if one has no IDs."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.data.labels import find_shared_labels
from crossblock.data.selectors import NameIndex
from crossblock.data.text import find_respellings
from crossblock.errors import InputError, Message, format_labels
from crossblock.io.missing_codes import validate_missing_codes
from crossblock.io.options import ID_COLUMN, NO_ID_COLUMN, SAMPLES_IN_COLUMNS, ReadOptions
from crossblock.io.parsed_table import ParsedTable, find_text_columns

_TRANSPOSE_HINT = Message(" If each column is a sample, add ", SAMPLES_IN_COLUMNS, ".")


class JoinedTables:
    """Tables of `measurements` and of `metadata`, aligned to the samples of the first."""

    def __init__(self, measurements: Sequence[ParsedTable], metadata: Sequence[ParsedTable]):
        self.main, self.measurements, self.metadata = measurements[0], measurements, metadata
        self.tables, self.log = [*measurements, *metadata], self.main.log
        self.id_columns = [table.id_column for table in self.tables if table.id_column]
        columns = [name for table in self.tables for name in table.columns]
        self._location = " or ".join(dict.fromkeys(table.name for table in self.tables))
        self.name_index = NameIndex(dict.fromkeys([*columns, *self.id_columns]), self._location)

    def join_new_samples(self, table: ParsedTable) -> JoinedTables:
        """`table` with this metadata, unless an ID that it shares may denote another sample."""
        is_ambiguous = table.is_numbered or find_shared_labels(table.ids, self.main.ids).any()
        return JoinedTables([table], [] if is_ambiguous else self.metadata)

    def parse_labels(self, name: str, known: Collection[str] = ()) -> pd.Series:
        """A column as text. Tables that both have it must agree."""
        name = self.name_index.get_name(name)
        if not (tables := [table for table in self.tables if table.has_column(name)]):
            return self.main.ids.to_series(name=name)
        labels, *others = (t.parse_labels(name, known).reindex(self.main.ids) for t in tables)
        for table, other in zip(tables[1:], others, strict=True):
            other = other.replace(find_respellings(other.dropna(), labels.dropna().unique()))
            if (differs := labels.notna() & other.notna() & (labels != other)).any():
                raise InputError(
                    f"Column '{name}' is in both {tables[0].name} and {table.name}, and they "
                    f"disagree on {format_labels(labels.index[differs])}. Correct or remove one."
                )
            labels = labels.fillna(other)
        return labels

    def gather_columns(self, names: Sequence[str]) -> ParsedTable:
        """These columns, each from the first table that has it."""
        frames, sources, remaining = [], [], list(names)
        for table in self.tables:
            if present := [name for name in remaining if table.has_column(name)]:
                frames.append(table.parse_values(self.main.ids, present, lenient=set(present)))
                sources.append(table)
                remaining = [name for name in remaining if not table.has_column(name)]
        if remaining:
            raise InputError(
                f"Column '{remaining[0]}' of {self._location} holds the sample IDs. ",
                Message("To use it as a variable, choose other IDs with ", ID_COLUMN),
                Message(", or number the samples with ", NO_ID_COLUMN, "."),
            )
        for name in names:
            if sum(table.has_column(name) for table in self.tables) > 1:
                self.parse_labels(name)  # Validates that the tables agree.
        location, cells = " or ".join(t.name for t in sources), pd.concat(frames, axis=1)
        return ParsedTable(location, cells[list(names)], sources[0].notation, self.log)

    def parse_column(self, name: str, samples: pd.Index | None = None) -> pd.Series:
        """A column as numbers, or as labels if it holds any text."""
        return self.gather_columns([name]).parse_values(samples, lenient=[name])[name]

    def parse_responses(self, names: Sequence[str], samples: pd.Index) -> pd.Series | pd.DataFrame:
        """The numeric target of a regression: a Series if there is one response."""
        table = self.gather_columns(names)
        responses = table.parse_values(samples, booleans=names)
        validate_missing_codes(responses, table)
        if text := find_text_columns(responses):
            raise InputError(
                f"The target {format_labels(text)} holds text, but a regression predicts numbers. "
                "For classes, use PLS-DA (`crossblock plsda`)."
            )
        return responses if len(names) > 1 else responses[names[0]]

    def drop_samples(self, samples: pd.Index, mask: Array, kind: str, reason: str) -> pd.Index:
        """`samples` without those in `mask`, which are logged under `kind`."""
        mask = np.asarray(mask, dtype=bool)
        self.log.add_entry(kind, f"Samples left out, {reason}", samples[mask])
        if mask.all():
            raise InputError(
                f"Every sample of {self.main.name} would be left out, {reason}. "
                "Check the options that choose columns and samples."
            )
        return samples[~mask] if mask.any() else samples


def pair_by_position(main: ParsedTable, others: list[ParsedTable]) -> list[ParsedTable]:
    """Give each array, which has no IDs, those of another table."""
    if main.is_array and others:
        main = _inherit_ids(main, next((t for t in others if not t.is_numbered), others[0]))
        others = [_inherit_ids(t, main) if t.is_numbered else t for t in others]
    return [main, *(_inherit_ids(t, main) if t.is_array and t.is_numbered else t for t in others)]


def _inherit_ids(table: ParsedTable, source: ParsedTable) -> ParsedTable:
    array, other = (source, table) if source.is_array and not table.is_array else (table, source)
    if len(array.ids) != len(other.ids):
        raise InputError(
            f"{array.name} has no IDs, so its rows can only be paired by position, "
            f"but it has {len(array.ids):,} and {other.name} has {len(other.ids):,}. "
            "Give both the same samples in the same order.",
            _TRANSPOSE_HINT if len(array.columns) == len(other.ids) else "",
        )
    subject = f"{array.name} has no IDs, so its rows are paired by position with another file's"
    table.log.add_entry("paired_by_position", subject, [other.name])
    return table.replace_ids(source.ids)


def match_samples(main: ParsedTable, others: Sequence[ParsedTable], options: ReadOptions) -> None:
    """Validate that `others` can be joined to `main`, and log the unmatched samples."""
    for other in others:
        numbered = [table for table in (main, other) if table.is_numbered]
        is_positional = options.uses_row_numbers or main.is_array or other.is_array
        if numbered and not (is_positional and len(main.ids) == len(other.ids)):
            raise InputError(
                f"{main.name} and {other.name} are joined by sample ID, "
                f"but {numbered[0].name} has no column of distinct IDs. ",
                Message("Add one or name it with ", ID_COLUMN, ".", _TRANSPOSE_HINT),
                " If the files hold the same samples in the same order (they have ",
                Message(f"{len(main.ids):,} and {len(other.ids):,}), add ", NO_ID_COLUMN, "."),
            )
        if not find_shared_labels(main.ids, other.ids).any():
            raise InputError(
                f"{main.name} and {other.name} share no sample ID: one has "
                f"{format_labels(main.ids, 3)}, the other "
                f"{format_labels(other.ids.sort_values(), 3)}. Make the IDs the same, ",
                Message("or name their column with ", ID_COLUMN, ".", _TRANSPOSE_HINT),
            )
        for left, right in ((main, other), (other, main)):
            subject = f"Samples in {left.name} but not {right.name}"
            unmatched = left.ids[~find_shared_labels(left.ids, right.ids)]
            main.log.add_entry("unmatched_samples", subject, unmatched)
