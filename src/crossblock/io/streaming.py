"""Reading a long file as a sequence of tables, in constant memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import pandas as pd

from crossblock.errors import InputError
from crossblock.io.layout import samples_in_rows
from crossblock.io.layout.grid import Grid
from crossblock.io.layout.ids import IdColumn, find_id_column
from crossblock.io.options import ReadContext
from crossblock.io.parsed_table import ParsedTable


def parse_chunks(chunks: Iterable[Grid], context: ReadContext) -> Iterator[ParsedTable]:
    """The table of each chunk. The first determines the ID column."""
    row_count, id_column, totals = 0, None, None
    # An unnamed SQLite database is a temporary file.
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE ids (id TEXT PRIMARY KEY) WITHOUT ROWID")
        for grid in chunks:
            if not row_count:
                id_column = find_id_column(grid, context)
            body = samples_in_rows.read_body(grid, id_column, context.hints)
            body = samples_in_rows.drop_empty_rows(grid, body)
            if grid.is_last_chunk:
                body = samples_in_rows.drop_summary_rows(grid, body, context.log, totals)
            numbers = body.select_dtypes("number")
            sums = pd.DataFrame({"sum": numbers.sum(), "count": numbers.count()})
            totals = sums if totals is None else sums.add(totals, fill_value=0)
            table = samples_in_rows.create_table(grid, body, id_column, context, row_count)
            if table.is_numbered or id_column is None:
                id_column = None
            else:
                id_column = replace(id_column, is_required=True)
                _insert_ids(database, table.ids, id_column)
            row_count += len(body)
            yield table


def _insert_ids(database: sqlite3.Connection, ids: pd.Index, id_column: IdColumn) -> None:
    offset = database.total_changes
    try:
        database.executemany("INSERT INTO ids VALUES (?)", zip(ids.tolist()))
    except sqlite3.IntegrityError:
        raise id_column.create_duplicate_error([ids[database.total_changes - offset]]) from None
    except sqlite3.OperationalError as error:
        raise InputError(
            f"Cannot store the IDs in the temporary directory: {error}. Set TMPDIR to a larger one."
        ) from None
