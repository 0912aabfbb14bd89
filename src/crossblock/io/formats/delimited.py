"""CSV, TSV and other delimited text."""

import copy
import re
import warnings
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.data.text import normalize_text
from crossblock.errors import InputError, Message, Parameter
from crossblock.io.cells import Notation, normalize_cells
from crossblock.io.exports.recognition import find_export
from crossblock.io.files import InputFile
from crossblock.io.formats.base import FileFormat
from crossblock.io.formats.text import MIN_PREVIEW_ROWS, TextFile, detect_notation, open_text
from crossblock.io.layout.grid import Grid
from crossblock.io.layout.header import Rows, find_header, get_trimmed_length
from crossblock.io.layout.pedigree import generate_header
from crossblock.io.layout.summary_rows import MAX_SUMMARY_ROW_COUNT
from crossblock.io.options import ReadContext

CHUNK_LENGTH = 1 << 23
_WIDE_COLUMN_COUNT, _SHORT_ROW_COUNT = 1000, 10_000
# The last chunk must hold the summary rows and two data rows.
_MIN_LAST_CHUNK_ROWS = MAX_SUMMARY_ROW_COUNT + 2
_QUOTED_TEXT = re.compile(r'"[^"\n]*"')


class DelimitedGrid(Grid):
    def __init__(self, file: TextFile, notation: Notation, temporary_directory: Path):
        export = find_export(file, temporary_directory)
        file = file if export is None else export.file
        self.export = export if export is not None and export.columns.quantities else None
        self.name, self.notation, self._file = file.name, notation, file
        self._chunk_path = temporary_directory / "chunk"
        self._column_cache: dict[int, pd.Series] = {}
        with file.open_stream() as stream:
            prefix, newlines = stream.read(1 << 20), stream.newlines
        self._has_cr_newlines = "\r" in (newlines if isinstance(newlines, tuple) else [newlines])
        # `skipinitialspace` slows pandas down.
        self._has_leading_spaces = file.separator == " " or f"{file.separator} " in prefix
        head = _read_head(file)
        header_index = find_header(head) if export is None else export.header_index
        self.titles = [" ".join(filter(None, row)) for row in head[:header_index] if any(row)]
        header, self._row_offset = head[header_index], header_index + 1
        if (generated := generate_header(file.name, head[0])) is not None:
            header, self.titles, self._row_offset = generated, [], 0
        if not (rows := [row for row in head[self._row_offset :] if any(row)]):
            raise InputError(f"{file.name} has a header but no rows under it. Export it again.")
        if _is_short_header(header, rows):
            header = ["", *header[: get_trimmed_length(header)]]
        self._named_count = get_trimmed_length(header)
        column_count = max(map(len, [header, *rows]))
        self.header, *self.preview = (_pad_row(row, column_count) for row in [header, *rows])
        for index in range(self._row_offset, len(head)):
            self._validate_row(file.line_offset + index + 1, head[index])
        row_length = sum(len(row) + sum(map(len, row)) for row in rows) / len(rows)
        self.unread_byte_count = 8 * column_count * file.path.stat().st_size / row_length

    def split_chunks(self) -> Iterator[Grid]:
        if self._file.path.stat().st_size <= CHUNK_LENGTH:
            return
        buffer: list[str] = []

        def buffer_lines() -> Iterator[str]:
            for line in self._file.read_lines():
                buffer.append(line)
                yield line

        records = self._file.read_records(buffer_lines())
        deque(islice(records, self._row_offset), maxlen=0)
        line_offset = len(buffer)
        buffer.clear()
        # A full chunk ends at buffer[stop], and is released once enough rows follow it.
        length = stop = following_count = 0
        for _, row in records:
            if not stop:
                length += len(buffer[-1]) * any(row)
                stop = len(buffer) * (length >= CHUNK_LENGTH)
            elif (following_count := following_count + any(row)) == _MIN_LAST_CHUNK_ROWS:
                chunk = self._write_chunk(buffer[:stop], line_offset)
                chunk.is_last_chunk = False
                del buffer[:stop]
                yield chunk
                line_offset, length, stop, following_count = line_offset + stop, 0, 0, 0
        yield self._write_chunk(buffer, line_offset)

    def _write_chunk(self, lines: list[str], line_offset: int) -> Grid:
        """A grid of `lines` under this header. It overwrites the previous chunk's file."""
        (path := self._chunk_path).write_text("".join(lines), encoding="utf-8")
        chunk = copy.copy(self)
        chunk._file = replace(self._file, path=path, encoding="utf-8", line_offset=line_offset)
        chunk._row_offset, chunk._column_cache, chunk._has_cr_newlines = 0, {}, False
        return chunk

    def skip_rows(self, row_count: int) -> None:
        with closing(self._file.read_records()) as records:
            non_empty = (i for i, (_, row) in enumerate(records) if any(map(normalize_text, row)))
            indices = list(islice((i for i in non_empty if i >= self._row_offset), row_count + 1))
        if len(indices) <= row_count:
            parameter = Parameter("skip_rows", row_count)
            raise InputError(parameter, f" leaves no rows in {self.name}. Skip fewer.")
        self._row_offset, self._column_cache = indices[-1], {}
        self.preview = self.preview[row_count:] or [normalize_cells(next(self.read_rows()))]

    def read_body(self, text_indices: Collection[int]) -> pd.DataFrame:
        is_wide = len(self.header) > _WIDE_COLUMN_COUNT
        if is_wide and (frame := self._read_wide_body(text_indices)) is not None:
            return frame
        frame = self._read_typed(text_indices)
        # pandas pads a short row without an error, which leaves its last column missing.
        has_excess = frame.iloc[:, self._named_count :].notna().any(axis=None)
        if has_excess or frame[self._named_count - 1].hasnans:
            self._validate_rows()
        return frame

    def read_subset(self, indices: list[int], text_indices: Collection[int]) -> pd.DataFrame:
        if 2 * len(indices) > len(self.header):
            return super().read_subset(indices, text_indices)
        self._validate_rows()  # With `usecols`, pandas accepts rows of any length.
        return self._read_typed(text_indices, usecols=indices)

    def _read_typed(self, text_indices: Collection[int], **options: object) -> pd.DataFrame:
        # Converters slow pandas down, and it infers text for a column that starts with words.
        inferred = [j for j in text_indices if any(self._is_word(row[j]) for row in self.preview)]
        frame = self._read_csv(
            converters={j: str for j in text_indices if j not in inferred},
            na_values=[*self.notation.missing, *self.notation.missing_codes],
            keep_default_na=False,
            decimal=self.notation.decimal,
            **options,
        )
        if len(frame) < _SHORT_ROW_COUNT:
            frame = frame.copy()  # Merges the columns, which later operations would loop over.
        if codes := self.notation.missing_codes:
            # In integer columns pandas matches codes by spelling, and would miss 099 or +99.
            numbers = frame.select_dtypes("number")
            for index in numbers.columns[numbers.isin(codes).any()]:
                frame[index] = numbers[index].mask(numbers[index].isin(codes))
        for index in inferred:
            if frame[index].dtype != "str":
                frame[index] = self.read_column(index).replace("", None)
        return frame

    def _read_wide_body(self, text_indices: Collection[int]) -> pd.DataFrame | None:
        """A mostly numeric table, for which pandas needs six times its size; otherwise None."""
        last_row = self.preview[-1]
        indices = [j for j, cell in enumerate(last_row) if j in text_indices or self._is_word(cell)]
        if len(indices) > _WIDE_COLUMN_COUNT:
            return None
        if not (parts := self._parse_plain_rows(indices) or self._parse_rows(indices)):
            return None
        labels = [[None if c in self.notation.missing else c for c in row] for row in parts[0]]
        columns = pd.RangeIndex(len(self.header))
        numbers = pd.DataFrame(parts[1], columns=columns.difference(indices), copy=False)
        return pd.concat([pd.DataFrame(labels, columns=indices), numbers], axis=1)[columns]

    def _parse_rows(self, text_indices: list[int]) -> tuple[Rows, Array] | None:
        """The cells at `text_indices`, and the others as numbers; None if any of those is text."""
        labels, numbers = [], []
        for line_number, row in self._read_records():
            if len(row) > 1 or any(map(normalize_text, row)):  # The rows that pandas counts.
                self._validate_row(line_number, row)
                row = _pad_row(row, len(self.header))
                labels.append([row.pop(j) for j in reversed(text_indices)][::-1])
                numbers.append(self.notation.parse_numbers(row))
                if numbers[-1] is None:
                    return None
        return labels, np.array(numbers)

    def _parse_plain_rows(self, text_indices: list[int]) -> tuple[Rows, Array] | None:
        """`_parse_rows` in a third of the time, if no number is missing or in another notation."""
        notation, lines = self.notation, self._file.read_lines()
        if notation.decimal != "." or notation.missing_codes or self._has_leading_spaces:
            return None
        cells: list[str] = []

        def store_cell(cell: str) -> float:
            cells.append(cell)
            return 0

        deque(islice(self._file.read_records(lines), self._row_offset), maxlen=0)
        try:
            numbers = np.loadtxt(
                lines,
                delimiter=self._file.separator,
                quotechar='"',
                comments=None,
                converters=dict.fromkeys(text_indices, store_cell),
                ndmin=2,
            )
        except ValueError:
            return None
        if not numbers.shape[1] == self._named_count == len(self.header):
            return None
        if any(cell.startswith(" ") for cell in cells):  # `csv` skips it, and then sees a quote
            return None
        labels = np.array(cells, object).reshape(len(numbers), len(text_indices)).tolist()
        is_number = np.isin(range(len(self.header)), text_indices, invert=True)
        return labels, numbers.compress(is_number, axis=1)

    def _is_word(self, cell: str) -> bool:
        return cell[:1].isalpha() and cell not in self.notation.missing

    def read_column(self, index: int) -> pd.Series:
        if index not in self._column_cache:  # Each column costs a pass over the file.
            frame = self._read_csv(usecols=[index], dtype=str, na_filter=False)
            self._column_cache[index] = frame[index]
        return self._column_cache[index]

    def read_rows(self) -> Iterator[list[str]]:
        for line_number, row in self._read_records():
            if any(map(normalize_text, row)):
                self._validate_row(line_number, row)
                yield _pad_row(row, len(self.header))

    def _read_csv(self, **options: object) -> pd.DataFrame:
        with self._file.open_stream() as stream, warnings.catch_warnings():
            # `ParsedTable` resolves columns that mix numbers and text.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error", pd.errors.ParserWarning)
            try:
                return pd.read_csv(
                    # A path is read on all cores, but pandas miscounts lines that end in CR.
                    stream if self._has_cr_newlines else self._file.path,
                    sep=self._file.separator,
                    encoding=self._file.encoding,
                    compression=None,
                    skiprows=self._row_offset,
                    header=None,
                    names=range(len(self.header)),
                    index_col=False,
                    skipinitialspace=self._has_leading_spaces,
                    **options,
                )
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                self._validate_rows()
                raise InputError(
                    f"{self.name} is not a regular table ({str(error).strip()}). "
                    "Check that row for an extra separator or quotation mark."
                ) from None

    def _read_records(self) -> Iterator[tuple[int, list[str]]]:
        return islice(self._file.read_records(), self._row_offset, None)

    def _validate_rows(self) -> None:
        if not self._has_regular_lines():
            for line_number, row in self._read_records():
                self._validate_row(line_number, row)

    def _has_regular_lines(self) -> bool:
        """Whether each line has the expected number of separators. Faster than parsing."""
        separator = self._file.separator
        with self._file.open_stream() as stream:
            for _ in range(self._row_offset):
                stream.readline()
            while text := _QUOTED_TEXT.sub("x", stream.read(1 << 20) + stream.readline()):
                counts = set(map(str.count, filter(None, text.split("\n")), repeat(separator)))
                if '"' in text or separator == " " or not counts <= {self._named_count - 1}:
                    return False
        return True

    def _validate_row(self, line_number: int, row: list[str]) -> None:
        is_short, excess = len(row) < self._named_count, row[self._named_count :]
        if any(map(normalize_text, row if is_short else excess)):
            raise InputError(
                f"{self.name}, line {line_number} (starting '{row[0][:40]}'): the header names "
                f"{self._named_count:,} columns but this row has "
                f"{len(row) if is_short else get_trimmed_length(row):,}. Look for an extra or "
                "missing separator or quotation mark, and remove any notes around the table."
            )


def _read_head(file: TextFile) -> list[list[str]]:
    head, cell_count, row_count = [], 0, 0
    for _, row in file.read_records():
        head.append(normalize_cells(row))
        if any(head[-1]):
            cell_count, row_count = cell_count + len(row), row_count + 1
        if row_count >= 200 or (cell_count > 20_000 and row_count >= MIN_PREVIEW_ROWS):
            break
    if not row_count:
        raise InputError(f"{file.name} is empty. Export it again.")
    return head


def _is_short_header(header: list[str], rows: Rows) -> bool:
    """Whether `header` omits the first column, as R's write.table does."""
    modal_length = Counter(map(len, rows)).most_common(1)[0][0]
    longer_count = sum(get_trimmed_length(row) == len(header) + 1 for row in rows)
    return modal_length == len(header) + 1 and 2 * longer_count > len(rows)


def _pad_row(row: list[str], length: int) -> list[str]:
    return row if len(row) == length else (row + [""] * length)[:length]


def _open_delimited(file: InputFile, context: ReadContext) -> Grid:
    text_file = open_text(file.name, file.path, context.options)
    if not text_file.encoding.startswith("utf-8"):
        subject = Message(f"Encoding of {file.name} (see ", Parameter("encoding"), ")")
        context.log.add_entry("encoding", subject, [text_file.encoding])
    grid = DelimitedGrid(text_file, context.options.notation, file.temporary_directory)
    grid.notation = detect_notation(grid._file, grid.preview, context.options)
    return grid


FORMAT = FileFormat(lambda file: True, _open_delimited)
