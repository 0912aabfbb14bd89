"""Checkbox columns, which survey programs export with one value if checked and empty if not."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from crossblock.data.genotypes import is_call
from crossblock.io.parsed_table import ParsedTable, replace_columns

UNCHECKED_LABEL = "(blank)"

_CHECK_MARK = re.compile(r"x|y|yes|true|on|checked|selected|ticked|[✓✔☑☒]", re.IGNORECASE)
# With fewer empty cells, the column is a constant with missing values.
_MIN_EMPTY_SHARE = 0.1


def detect_checkboxes(
    frame: pd.DataFrame, table: ParsedTable, labels: Mapping[str, str] = frozendict()
) -> pd.DataFrame:
    """`frame`, part of `table`, with its checkboxes filled. `labels` has the one-level columns."""
    floats = frame.select_dtypes("floating")
    head = floats.head(20).to_numpy()
    candidates = floats.loc[:, ((head == 1) | np.isnan(head)).all(axis=0)]
    if candidates.empty and not labels:
        return frame
    ones = candidates.columns[(candidates.min() == 1) & (candidates.max() == 1)].tolist()
    marks = [name for name, label in labels.items() if _CHECK_MARK.fullmatch(label)]
    # Some programs repeat the option's text. One such column may be a remark.
    options = [name for name, label in labels.items() if not (name in marks or is_call(label))]
    names = []
    for group, min_count in (([*ones, *marks], 1), (options, 2)):
        empty_shares = frame[group].isna().mean()
        if (empty_shares >= _MIN_EMPTY_SHARE).sum() >= min_count:
            names += empty_shares.index[empty_shares > 0].tolist()
    return fill_checkboxes(frame, table, names)


def fill_checkboxes(
    frame: pd.DataFrame, table: ParsedTable, names: Collection[str]
) -> pd.DataFrame:
    """Replace the empty cells of these columns with 0, or with `UNCHECKED_LABEL` among text.

    A sample without any value did not respond, unless `frame` has only checkboxes.
    """
    if not names:
        return frame
    has_response = frame.notna().any(axis=1) | (len(names) == frame.shape[1])
    filled = {}
    for name in names:
        unchecked = 0 if frame[name].dtype.kind in "iuf" else UNCHECKED_LABEL
        filled[name] = frame[name].mask(frame[name].isna() & has_response, unchecked)
    subject = f"Columns of {table.name} read as checkboxes, so that an empty cell is unchecked"
    table.log.add_entry("checkboxes", subject, names)
    return replace_columns(frame, filled)
