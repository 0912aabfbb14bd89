"""A text file as lines and records: its encoding, its separator and its decimal mark."""

import codecs
import csv
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TextIO

lazy import chardet
lazy import clevercsv

from crossblock.errors import InputError, Message, Parameter
from crossblock.io.cells import Notation
from crossblock.io.layout.header import SAMPLED_COLUMN_COUNT, Rows
from crossblock.io.options import ReadOptions

MAX_LINE_LENGTH = 1 << 26
MIN_PREVIEW_ROWS = 12
_SAMPLE_SIZE = 1 << 16
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_ENCODING = Parameter("encoding")
_FRACTION = re.compile(r"[-+]?\d*[,.]\d+([eE][-+]?\d+)?")
# By thousands mark: a number that may be a fraction instead, and one that cannot.
_AMBIGUOUS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ",."}
_GROUPED = {
    mark: re.compile(
        rf"{_AMBIGUOUS[mark].pattern}([{mark}]\d{{3}})*([{decimal}]\d+|[{mark}]\d{{3}})"
    )
    for mark, decimal in (",.", ".,")
}
_NON_DECIMAL_COMMA = re.compile(r"\D,|,\D|,\d+,")


@dataclass(frozen=True)
class TextFile:
    name: str
    path: Path
    encoding: str = "utf-8"
    separator: str = ","
    line_offset: int = 0
    """For a chunk of a longer file: the number of preceding lines."""

    @contextmanager
    def open_stream(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self.encoding) as stream:
                yield stream
        except UnicodeError:
            raise InputError(
                f"{self.name} is not in the encoding {self.encoding}, or mixes encodings. ",
                Message("Name its encoding with ", _ENCODING, ", or save it as UTF-8."),
            ) from None

    def read_lines(self) -> Iterator[str]:
        with self.open_stream() as stream:
            while line := stream.readline(MAX_LINE_LENGTH):
                if len(line) == MAX_LINE_LENGTH:
                    raise InputError(
                        f"{self.name} has a line of over {MAX_LINE_LENGTH:,} characters, "
                        "which is the limit. Save the table with samples in columns, or as Parquet."
                    )
                yield line

    def read_records(self, lines: Iterable[str] | None = None) -> Generator[tuple[int, list[str]]]:
        """Each row, with the number of its first line."""
        lines, line_number = iter(lines or self.read_lines()), self.line_offset + 1
        try:
            for line in lines:
                # MaxQuant's lists of IDs exceed the limit by which `csv` detects an open quote.
                is_long = self.separator == "\t" and len(line) > csv.field_size_limit()
                if is_long and '"' not in line:
                    row, line_count = line.removesuffix("\n").split("\t"), 1
                else:
                    reader = csv.reader(
                        chain([line], lines), delimiter=self.separator, skipinitialspace=True
                    )
                    row, line_count = next(reader), reader.line_num
                yield line_number, row
                line_number += line_count
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {line_number}: {error}. Check for an unclosed quotation mark."
            ) from None


def open_text(name: str, path: Path, options: ReadOptions) -> TextFile:
    encoding = options.encoding or _detect_encoding(name, path)
    if options.encoding and codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig"
    file, lines, size = TextFile(name, path, encoding), [], 0
    for line in file.read_lines():
        lines.append(line)
        size += len(line)
        if size > _SAMPLE_SIZE and len(lines) >= MIN_PREVIEW_ROWS:
            break
    separator = options.separator_character
    if separator is None or not any(separator in line for line in lines):
        separator = _detect_separator(lines)
    return replace(file, separator=separator)


def detect_notation(file: TextFile, rows: Rows, options: ReadOptions) -> Notation:
    """The notation of numbers, from `options.decimal` or else from the first `rows`."""
    if options.decimal is not None:
        thousands = "," if options.decimal == "." else "."
        return replace(options.notation, decimal=options.decimal, thousands=thousands)
    rows = [row[len(row) > 1 : SAMPLED_COLUMN_COUNT] for row in rows]
    cells = [cell for row in rows for cell in row]
    fractions = list(filter(_FRACTION.fullmatch, cells))
    commas, points = ([cell for cell in fractions if mark in cell] for mark in ",.")
    is_ambiguous = {
        mark: all(map(_AMBIGUOUS[mark].fullmatch, numbers))
        for mark, numbers in ((",", commas), (".", points))
    }
    for thousands, decimal in (",.", ".,"):
        if is_ambiguous[thousands] and any(map(_GROUPED[thousands].fullmatch, cells)):
            return replace(options.notation, decimal=decimal, thousands=thousands)
    # Semicolons separate the fields in locales that use decimal commas.
    has_semicolons = file.separator == ";"
    if len(points) > len(commas):
        if is_ambiguous["."] and (has_semicolons or _has_integers_among_points(rows)):
            raise _create_mark_error(file, points[0], "point")
        return options.notation
    if commas and is_ambiguous[","] and not has_semicolons:
        raise _create_mark_error(file, commas[0], "comma")
    return replace(options.notation, decimal=",") if commas or has_semicolons else options.notation


def _has_integers_among_points(rows: Rows) -> bool:
    """Whether numbers such as 959 share a column with 1.020. Fixed decimals would give 959.000."""
    integers = {
        cell
        for column in zip(*rows, strict=True)
        if any(map(_FRACTION.fullmatch, column))
        for cell in column
        if re.fullmatch(r"[1-9]\d\d?", cell)
    }
    # Two integers may be codes for missing values.
    return len(integers) > 2


def _create_mark_error(file: TextFile, example: str, mark_name: str) -> InputError:
    comma, point = Parameter("decimal", ","), Parameter("decimal", ".")
    as_thousands, as_fraction = (comma, point) if "." in example else (point, comma)
    return InputError(
        f"{file.name} has numbers such as '{example}', where the {mark_name} could mark decimals "
        "or thousands. Name the decimal mark: ",
        Message(as_thousands, f" if that is {re.sub('[,.]', '', example)}, or "),
        Message(as_fraction, " if it is a fraction."),
    )


def _detect_encoding(name: str, path: Path) -> str:
    with path.open("rb") as stream:
        # ASCII is no evidence, and the first other byte may be anywhere.
        while (sample := stream.read(_SAMPLE_SIZE)) and sample.isascii() and b"\0" not in sample:
            pass
        sample += b"" if b"\0" in sample else stream.readline(_SAMPLE_SIZE)
    result = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding=None)
    encoding = result["encoding"]
    if encoding is None or "\0" in sample.decode(encoding, "ignore"):
        raise InputError(
            f"{name} is not a text table, a workbook or a Parquet file, "
            "or it holds NUL characters. Save it as CSV in UTF-8, or name its encoding with ",
            _ENCODING,
            ".",
        )
    return codecs.lookup(encoding).name


def _detect_separator(lines: list[str]) -> str:
    # CleverCSV is slow, so its sample is a few lines below any titles, without quoted text.
    unquoted = re.sub(r'"[^"]*"', "x", "".join(lines))
    sample = [line for line in unquoted.splitlines() if line.strip(" ,;\t")][-10:]
    if not sample:
        return ","
    if any(len(line) > 1000 for line in sample):
        sample = [max(sample[-2:], key=len)[:1000]]
    marks = [mark for mark in "\t;,|" if 2 * sum(mark in line for line in sample) >= len(sample)]
    if marks == [","] and " " in sample[-1] and not _NON_DECIMAL_COMMA.search(unquoted):
        marks = []
    # A space is a last resort, since labels and timestamps contain spaces.
    if len(marks) <= 1:
        return marks[0] if marks else " "
    dialect = clevercsv.Detector().detect("\n".join(sample), delimiters=marks)
    return dialect.delimiter if dialect and dialect.delimiter in marks else marks[0]
