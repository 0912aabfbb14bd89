"""Excel and OpenDocument workbooks. A sheet is converted to CSV, and read as delimited text."""

import csv
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

lazy import python_calamine as calamine

from crossblock.data.text import get_name_key
from crossblock.errors import InputError, Message, Parameter, format_labels
from crossblock.io.cells import format_cell
from crossblock.io.files import InputFile, check_memory_limit, translate_errors
from crossblock.io.formats.base import FileFormat
from crossblock.io.formats.delimited import DelimitedGrid
from crossblock.io.formats.text import TextFile
from crossblock.io.layout.header import find_header
from crossblock.io.options import ReadContext

# A zip archive (.xlsx, .xlsb, .ods), or a compound file (.xls, or any workbook with a password).
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# calamine allocates this many bytes for each cell of a sheet's bounding rectangle.
_CELL_BYTES = 32
_HEAD_ROW_COUNT = 40
_NON_EMPTY_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def _open_workbook(file: InputFile, context: ReadContext) -> DelimitedGrid:
    errors = calamine.CalamineError, zipfile.BadZipFile, zlib.error, OSError
    remedy = "Save it again as .xlsx, without a password."
    with translate_errors(errors, f"{file.name} cannot be opened as a workbook", remedy):
        has_merged_cells = _scan_archive(file)
        with file.path.open("rb") as stream:
            workbook = calamine.CalamineWorkbook.from_filelike(stream)
        sheet = _select_sheet(workbook, file, context, has_merged_cells)
    rows = _fill_merged_cells(sheet) if has_merged_cells else _format_rows(sheet)
    path = file.temporary_directory / "sheet"
    with path.open("w", encoding="utf-8", newline="") as output:
        csv.writer(output).writerows(rows)
    name = f"{file.name} (sheet '{sheet.name}')" if len(workbook.sheet_names) > 1 else file.name
    grid = DelimitedGrid(TextFile(name, path), context.options.notation, file.temporary_directory)
    grid.sheet = sheet.name
    return grid


def _select_sheet(
    workbook: calamine.CalamineWorkbook,
    file: InputFile,
    context: ReadContext,
    has_merged_cells: bool,
) -> calamine.CalamineSheet:
    """`file.sheet`; or else `options.sheet`, if it exists; or else the first with a table."""
    requested, names = file.sheet or context.options.sheet, workbook.sheet_names
    matches = [n for n in names if requested and get_name_key(n) == get_name_key(requested)]
    if file.sheet and not matches:
        available = format_labels(names, 20)
        raise InputError(f"{file.name} has no sheet '{file.sheet}'. Choose among {available}.")
    candidates = matches or [
        entry.name
        for entry in workbook.sheets_metadata
        if entry.visible == calamine.SheetVisibleEnum.Visible
        and entry.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    for name in candidates:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merged_cells)
        # A cover sheet of notes has one column.
        if min(sheet.height, sheet.width) >= min(2, len(candidates)):
            subject = Message(f"Sheets of {file.name} not read (see ", Parameter("sheet"), ")")
            context.log.add_entry("other_sheets", subject, (n for n in candidates if n != name))
            return sheet
    raise InputError(f"{file.name} has no table. Name its sheet with ", Parameter("sheet"), ".")


def _format_rows(sheet: calamine.CalamineSheet) -> Iterator[list[str]]:
    """The rows from the first of the sheet, and the columns from the first that is used."""
    return (list(map(_format_value, row)) for row in sheet.iter_rows(preserve_errors=True))


def _fill_merged_cells(sheet: calamine.CalamineSheet) -> Iterator[list[str]]:
    """`_format_rows`, with the value of each merged cell in all the rows that it spans.

    Under the header it also fills the columns, unless it starts the row, as a note does.
    """
    rows = _format_rows(sheet)
    head = list(islice(rows, _HEAD_ROW_COUNT))
    header_index = find_header(head) if any(map(any, head)) else 0
    offset = (sheet.start or (0, 0))[1]
    ranges_by_row = defaultdict(list)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        stop = (right if top > header_index and left > offset else left) + 1
        ranges_by_row[top].append((bottom, left - offset, stop - offset))
    active: list[tuple[int, int, int, str]] = []
    for i, row in enumerate(chain(head, rows)):
        active = [merged for merged in active if merged[0] >= i]
        active += [(*r, row[r[1]]) for r in ranges_by_row.pop(i, ()) if 0 <= r[1] < len(row)]
        for _, start, stop, value in active if any(row) else ():
            row[start:stop] = [cell or value for cell in row[start:stop]]
        yield row


def _format_value(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return cell.value if isinstance(cell, calamine.CellError) else format_cell(cell)


def _scan_archive(file: InputFile) -> bool:
    """Check the size limit. Returns whether cells may be merged: loading those costs a pass."""
    if not zipfile.is_zipfile(file.path):
        return True
    with zipfile.ZipFile(file.path) as archive:
        check_memory_limit(file.name, sum(member.file_size for member in archive.infolist()))
        members = archive.namelist()
        has_merged_cells = "xl/workbook.bin" in members
        for member in members:
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
                cell_count, is_merged = _scan_sheet(archive, member)
                check_memory_limit(file.name, _CELL_BYTES * cell_count)
                has_merged_cells |= is_merged
    return has_merged_cells


def _scan_sheet(archive: zipfile.ZipFile, member: str) -> tuple[int, bool]:
    """The area of a sheet's non-empty bounding rectangle, and whether it has merged cells."""
    columns: set[bytes] = set()
    row_count, overlap, has_merged_cells = 0, b"", False
    with archive.open(member) as stream:
        while data := stream.read(1 << 22):
            if cells := _NON_EMPTY_CELL.findall(text := overlap + data):
                columns.update(column for column, _ in cells)
                row_count = max(row_count, int(cells[-1][1]))
            overlap, has_merged_cells = data[-200:], has_merged_cells or b"mergeCell " in text
    return row_count * max(map(_parse_column_number, columns), default=0), has_merged_cells


def _parse_column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(letters[::-1]))


FORMAT = FileFormat(lambda file: file.read_signature() in _SIGNATURES, _open_workbook)
