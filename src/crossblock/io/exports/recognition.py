"""Recognising an export in a text file, and locating its table."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import TextIO

import pandas as pd

from crossblock.errors import InputError
from crossblock.io.cells import normalize_cells
from crossblock.io.exports.description import ExportLayout, SampleColumns, Sections, match_columns
from crossblock.io.exports.layouts import LAYOUTS
from crossblock.io.files import translate_errors
from crossblock.io.formats.text import MAX_LINE_LENGTH, TextFile
from crossblock.io.layout.header import Rows, find_header, get_trimmed_length

_SEARCHED_LINE_COUNT = 11
_SEARCHED_LENGTH = 1 << 16
_BLOCK_LENGTH = 1 << 18
_SEPARATORS = "\t;,"
# mwTab repeats the factors of `SUBJECT_SAMPLE_FACTORS` in a row under the header.
_FACTORS_ROW = re.compile(r'(^|[\t;,])"?Factors"?([\t;,]|$)')


@dataclass(frozen=True)
class Export:
    """The table of a recognised export."""

    layout: ExportLayout
    file: TextFile
    header_index: int
    columns: SampleColumns
    """It has no quantities if `file` holds only the sample metadata."""
    annotations: pd.DataFrame | None = None
    """Those from another section of the file, indexed by variable name."""


def find_export(file: TextFile, temporary_directory: Path) -> Export | None:
    lines = [
        line[:_SEARCHED_LENGTH].replace("\N{NO-BREAK SPACE}", " ")
        for line in islice(file.read_lines(), _SEARCHED_LINE_COUNT)
    ]
    for layout in LAYOUTS:
        index = _find_line(lines, layout.signature)
        if index is None or _find_line(lines, layout.confirmation) is None:
            continue
        if layout.sections is not None:
            # The separator is the first one after the key at the start of a line.
            marks = re.findall(r'^"?[!\w:]+ *"?([\t;,])', "".join(lines[index:]), re.MULTILINE)
            separated = replace(file, separator=[*marks, "\t"][0])
            return _extract_table(layout, layout.sections, separated, temporary_directory / "table")
        if (export := _locate_header(layout, file, lines, index)) is not None:
            return export
    return None


def _locate_header(
    layout: ExportLayout, file: TextFile, lines: Sequence[str], signature_index: int
) -> Export | None:
    """None unless a header is found, and the layout's sample columns are in it."""
    line_index = _find_line(lines, layout.header or layout.signature)
    last_index = signature_index if line_index is None else line_index
    unquoted = re.sub(r'"[^"]*"', "", lines[last_index])
    file = replace(file, separator=max(_SEPARATORS, key=unquoted.count))
    records = takewhile(lambda record: record[0] <= last_index + 1, file.read_records())
    rows = [normalize_cells(row) for _, row in records]
    index = len(rows) - 1
    if line_index is None:
        if (index := find_header(rows)) == len(rows) - 1:
            return None
        # R's write.table omits the name of the first column.
        if get_trimmed_length(rows[-1]) == len(rows[index]) + 1:
            rows[index].insert(0, "")
    columns = _find_samples(layout, file, rows[index], list(filter(any, rows[:index])), rows[-1])
    return Export(layout, file, index, columns) if any(columns.quantities.values()) else None


def _find_samples(
    layout: ExportLayout, file: TextFile, header: list[str], above: Rows, row: Sequence[str] = ()
) -> SampleColumns:
    """The IDs are in the column that the layout names, or else in the first that `row` fills."""
    filled = (j for j, cell in enumerate(row) if cell)
    id_index = [*match_columns(header, layout.id_columns), *filled, 0][0]
    if not (columns := layout.find_samples(header, above, id_index)).is_aligned:
        raise InputError(
            f"The columns of {file.name} are not in their exported order ({layout.name}), so the "
            "rows above the header cannot be matched to the samples. Restore the order, or export "
            "the table again."
        )
    return columns


def _find_line(lines: Sequence[str], pattern: str) -> int | None:
    return next((i for i, line in enumerate(lines) if re.search(pattern, line)), None)


def _extract_table(layout: ExportLayout, sections: Sections, file: TextFile, path: Path) -> Export:
    """Copy the lines between the markers of `sections` to `path`."""
    with file.open_stream() as stream:
        above = _read_preamble(stream, re.compile(f'"?{sections.start}'), file.name, layout.name)
        table = replace(file, path=path, encoding="utf-8", line_offset=len(above))
        header, has_rows, below = _copy_table(stream, sections.end, table)
    columns = _find_samples(layout, file, header, _split_lines(above, file))
    if not any(columns.quantities.values()):
        raise InputError(
            f"{file.name}, line {len(above) + 1:,}: the table of this {layout.name} names no "
            "samples. Use the study's separate results file."
        )
    if not has_rows:
        return Export(layout, _write_metadata(columns, table), 0, SampleColumns({}))
    read_annotations = sections.read_annotations
    annotations = read_annotations(_split_lines(below, file)) if read_annotations else None
    return Export(layout, table, 0, columns, annotations)


def _read_preamble(stream: TextIO, start: re.Pattern[str], file: str, layout: str) -> list[str]:
    """The lines up to and including the first that matches `start`."""
    lines = []
    while line := stream.readline(MAX_LINE_LENGTH):
        lines.append(line)
        if start.match(line):
            return lines
    raise InputError(
        f"{file} starts like a {layout}, but none of its {len(lines):,} lines starts a table. "
        "Download it again, and do not reorder its columns. If the study keeps its measurements "
        "in a separate results file, "
        "use that file and a table of the samples."
    )


def _copy_table(stream: TextIO, end: str, table: TextFile) -> tuple[list[str], bool, list[str]]:
    """Write the lines before the one that contains `end` to `table`.

    Returns the header, whether any row follows it, and the lines after the table.
    """
    header, text = stream.readline(MAX_LINE_LENGTH), stream.readline(MAX_LINE_LENGTH)
    if end in header:
        return [], False, []
    text, has_rows = "\n" if _FACTORS_ROW.search(text) else text, False
    with table.path.open("w", encoding=table.encoding) as output:
        output.write(header)
        while text:
            index = text.find(end)
            stop = len(text) if index < 0 else text.rfind("\n", 0, index) + 1
            has_rows = has_rows or bool(text[:stop].strip(f"{_SEPARATORS}\n"))
            output.write(text[:stop])
            if index >= 0:
                below = (text[stop:] + stream.read()).split("\n")
                return next(iter(_split_lines([header], table)), []), has_rows, below
            text = stream.read(_BLOCK_LENGTH) + stream.readline(MAX_LINE_LENGTH)
    raise InputError(
        f"{table.name} is truncated: the table that starts at line {table.line_offset + 1:,} has "
        f"no closing line with '{end}'. Download it again."
    )


def _split_lines(lines: Iterable[str], file: TextFile) -> list[list[str]]:
    """The non-empty rows. Each line is parsed alone, since free text may have an unpaired quote."""
    with translate_errors(csv.Error, f"{file.name} has an unreadable line", "Download it again."):
        rows = [next(csv.reader([line], delimiter=file.separator), []) for line in lines]
    return list(filter(any, map(normalize_cells, rows)))


def _write_metadata(columns: SampleColumns, table: TextFile) -> TextFile:
    """Replace an empty `table`, as of a sequencing study, by a row for each sample."""
    (samples,) = columns.quantities.values()
    frame = pd.DataFrame(columns.metadata, index=list(samples)).set_axis(list(samples.values()))
    frame.to_csv(table.path, index_label="sample", encoding=table.encoding)
    return replace(table, separator=",", line_offset=0)
