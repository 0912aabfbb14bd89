"""Counting and logging missing values, in memory or on disk."""

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.data.dataset import Block, StoredFrame
from crossblock.data.import_log import ImportLog
from crossblock.errors import InputError
from crossblock.io.parsed_table import find_text_columns


def count_missing_values(block: Block) -> tuple[Array, Array]:
    """The number of missing values in each row and in each column."""
    if isinstance(block, StoredFrame):
        return block.missing_counts
    # One array: pandas reduces text columns one at a time, which is slow.
    missing_mask = block.isna().to_numpy(dtype=bool)
    return missing_mask.sum(axis=1), missing_mask.sum(axis=0)


def find_empty_rows(block: Block) -> Array:
    """The mask of the samples without observed values."""
    if isinstance(block, pd.DataFrame) and block.shape[1] and not block.iloc[:, 0].hasnans:
        return np.zeros(len(block), bool)
    return count_missing_values(block)[0] == block.shape[1]


def drop_empty_columns(block: Block, log: ImportLog, location: str) -> Block:
    # One complete row of numbers saves a pass over the table.
    if (
        isinstance(block, pd.DataFrame)
        and block.size
        and not find_text_columns(block)
        and block.iloc[0].notna().all()
    ):
        return block
    is_empty = count_missing_values(block)[1] == len(block)
    subject = f"Columns of {location} left out, with nothing observed"
    log.add_entry("empty_columns", subject, block.columns[is_empty])
    if is_empty.all():
        raise InputError(
            f"{location} has no variables left to analyse. Check the options that choose columns, "
            "and that no metadata file repeats the names of the variables."
        )
    return block.reindex(columns=block.columns[~is_empty]) if is_empty.any() else block


def log_missing_values(block: Block, log: ImportLog, location: str) -> int:
    """Log the columns with missing values, and return the number of those values."""
    counts = pd.Series(count_missing_values(block)[1], block.columns)
    return log_missing_counts(counts, len(block), log, location)


def log_missing_counts(counts: pd.Series, row_count: int, log: ImportLog, location: str) -> int:
    total = int(counts.sum())
    subject = f"Missing in {location}: {total:,} of {row_count * len(counts):,} cells, in columns"
    log.add_entry("missing_cells", subject, counts.index[counts > 0])
    return total
