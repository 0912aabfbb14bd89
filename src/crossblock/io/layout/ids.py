"""Finding and validating the column of sample IDs."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from crossblock.data.text import get_name_key, normalize_text
from crossblock.errors import InputError, Message, Parameter, format_labels
from crossblock.io.cells import is_mostly_distinct, is_quantity
from crossblock.io.layout.grid import Contents, Grid
from crossblock.io.layout.header import SAMPLED_COLUMN_COUNT, is_id_name
from crossblock.io.layout.id_evidence import (
    has_codes,
    has_date_serials,
    has_id_word,
    has_measurement_word,
    has_timestamps,
    is_ascending,
    is_id_or_subject_name,
    is_serial,
)
from crossblock.io.layout.pedigree import find_pedigree_columns
from crossblock.io.options import ID_COLUMN, NO_ID_COLUMN, LayoutHints, ReadContext, ReadOptions
from crossblock.io.parsed_table import ParsedTable

# With fewer rows, a column of classes may have distinct labels by chance.
_MIN_DISTINCT_ROW_COUNT = 11
_MAX_ID_WORD_COUNT = 3


@dataclass(frozen=True)
class IdColumn:
    """A candidate. Unless it `is_required`, row numbers may replace it if it has duplicates."""

    grid: Grid
    index: int
    is_required: bool = False
    family_index: int | None = None
    """In PLINK's files: the column that disambiguates repeated individual IDs."""
    may_repeat: bool = False
    """Whether duplicates are no error even under an ID-like name or among codes."""
    may_be_measured: bool = False
    """Whether only the values of these integers can show that they are IDs."""

    @property
    def name(self) -> str:
        return self.grid.header[self.index]

    def validate_ids(self, ids: pd.Index, offset: int) -> bool:
        """Whether `ids`, after `offset` rows, are usable. Raises if clearly meant as IDs."""
        is_empty = ids == ""
        # `is_unique` would convert every ID to a Python object.
        if not is_empty.any() and len(ids.array.unique()) == len(ids):
            return self.is_required or not self.may_be_measured or self._validate_integers(ids)
        if self.may_repeat and not self.is_required:
            return False
        is_code = has_codes(ids[~is_empty][:200]) and ids.nunique() > 0.8 * len(ids)
        if not (self.is_required or not self.name or is_id_name(self.name) or is_code):
            return False
        if is_empty.any():
            row = int(is_empty.argmax())
            after = f" (after '{ids[row - 1]}')" if row else ""
            raise self._create_error(f"sample {offset + row + 1:,}{after} has no ID. Give it one")
        raise self.create_duplicate_error(ids[ids.duplicated()].unique())

    def _validate_integers(self, ids: pd.Index) -> bool:
        numbers = pd.to_numeric(ids, errors="coerce").to_numpy(dtype=float)
        if np.isnan(numbers).any():  # A missing value, or text below the preview.
            return not ids[np.isnan(numbers)].isin(self.grid.notation.missing).all()
        if is_serial(numbers):
            return True
        if is_ascending(numbers):
            raise InputError(
                f"{self.grid.name}, column '{self.name}': the ascending integers "
                f"{format_labels(ids, 3)} could be IDs or measurements. If they are IDs, add ",
                Message(Parameter("id_column", self.name), ". Otherwise add ", NO_ID_COLUMN, "."),
            )
        return False

    def create_duplicate_error(self, ids: Collection[str]) -> InputError:
        cause = f"the ID {format_labels(ids)} is repeated. Give each row its own ID"
        return self._create_error(cause)

    def _create_error(self, cause: str) -> InputError:
        column = f"column '{self.name}'" if self.name else "first column"
        return InputError(
            Message(f"{self.grid.name}, {column}: {cause}, or choose another column with "),
            Message(ID_COLUMN, ", or number the samples with ", NO_ID_COLUMN, "."),
        )


def find_id_column(grid: Grid, context: ReadContext) -> IdColumn | None:
    options, hints = context.options, context.hints
    if options.uses_row_numbers:
        return None
    pedigree, index = find_pedigree_columns(grid.header), _find_named_column(grid, options)
    if pedigree and index in (None, pedigree["iid"]):
        return IdColumn(grid, pedigree["iid"], is_required=True, family_index=pedigree.get("fid"))
    if index is not None:
        return IdColumn(grid, index, is_required=True)
    candidates = _rank_candidates(grid, hints)
    if not (known_ids := hints.get_ids()):
        return next(iter(candidates), None)
    for candidate in candidates:
        if _matches_known_ids(candidate, known_ids, hints):
            return replace(candidate, may_be_measured=False)
    if (matching := _find_matching_column(grid, known_ids)) is not None:
        return IdColumn(grid, matching, is_required=True)
    return next(iter(candidates), None)


def _rank_candidates(grid: Grid, hints: LayoutHints) -> list[IdColumn]:
    """The leading column and a later one, if they can hold IDs. The more probable is first."""
    variables = grid.name_index.select_present(hints.variables)
    if (index := infer_id_index(grid, variables)) is None:
        return _find_later_column(grid, variables)
    name, cells = grid.header[index], grid.get_preview_cells(index)
    leading, is_preferred = IdColumn(grid, index, may_repeat=name in variables), True
    if has_timestamps(cells) and not is_id_name(name):
        leading, is_preferred = replace(leading, may_repeat=True), False
    elif not is_mostly_distinct(cells):
        is_preferred = not name
    elif has_row_numbers(grid, index):
        is_preferred = bool(name) and has_id_word(name)
    elif not (has_codes(set(cells) - grid.notation.missing) or has_id_word(name)):
        numbers = np.array([grid.notation.parse_number(cell) for cell in cells], dtype=float)
        if not hints.has_all_variables and (has_measurement_word(name) or (numbers < 0).any()):
            return _find_later_column(grid, variables)
        leading = replace(leading, may_be_measured=not hints.has_all_variables, may_repeat=True)
        is_preferred = is_serial(numbers)
    if is_preferred:
        return [leading]
    return [*(c for c in _find_later_column(grid, variables) if c.index > index), leading]


def _find_later_column(grid: Grid, variables: Collection[str]) -> list[IdColumn]:
    """At most one column of distinct values after the first: with an ID-like name, or of codes."""
    codes = []
    for index in grid.used_indices[1:SAMPLED_COLUMN_COUNT]:
        name = grid.header[index]
        is_named, cell = is_id_or_subject_name(name), grid.preview[0][index]
        if name in variables or not (is_named or has_codes([cell])):
            continue
        cells = grid.get_preview_cells(index)
        distinct = set(cells) - grid.notation.missing
        if is_named and len(distinct) == len(cells) > 0.8 * len(grid.preview):
            return [IdColumn(grid, index, may_repeat=True)]
        is_distinct = len(distinct) == len(grid.preview) >= _MIN_DISTINCT_ROW_COUNT
        is_short = all(len(cell.split()) <= _MAX_ID_WORD_COUNT for cell in cells)
        is_code = all(has_codes([cell]) for cell in cells) and not has_timestamps(cells)
        if name and is_distinct and is_short and is_code:
            codes.append(IdColumn(grid, index, may_repeat=True))
    return codes[:1]


def _matches_known_ids(column: IdColumn, known_ids: Collection[str], hints: LayoutHints) -> bool:
    """Whether `column` shares IDs with the other files. Measurements share some by chance."""
    ids = read_id_set(column.grid, column.index)
    shared_count = len(ids.intersection(known_ids))
    if not column.may_be_measured:
        return shared_count > 0
    smaller, larger = sorted([len(ids), len(known_ids)])
    has_shared_name = get_name_key(column.name) in hints.shared_names
    return shared_count >= 0.8 * smaller and (has_shared_name or shared_count >= 0.8 * larger)


def infer_id_index(grid: Grid, variables: Collection[str] = ()) -> int | None:
    """From the preview: the first column, or the second if the first holds row numbers."""
    first, *others = grid.used_indices
    if others and has_row_numbers(grid, first) and _can_hold_ids(grid, others[0], variables):
        cells = grid.get_preview_cells(others[0])
        has_no_fractions = all(not is_quantity(c) or re.fullmatch(r"\d+", c) for c in cells)
        is_code = has_codes(cells) and has_no_fractions and is_mostly_distinct(cells)
        if is_code or is_id_or_subject_name(grid.header[others[0]]):
            return others[0]
    return first if others and _can_hold_ids(grid, first, variables) else None


def read_candidate_ids(contents: Contents, options: ReadOptions) -> set[str]:
    """The cells of the columns that may identify the rows."""
    if isinstance(contents, ParsedTable):
        return contents.named_ids
    indices = _find_candidate_columns(contents, options)
    return {name for index in indices for name in read_id_set(contents, index)}


def _find_candidate_columns(grid: Grid, options: ReadOptions) -> list[int]:
    """`options.id_column`; or else the inferred ID column, and others with an ID-like name."""
    if (index := _find_named_column(grid, options)) is not None:
        return [index]
    named = [j for j, name in enumerate(grid.header[:SAMPLED_COLUMN_COUNT]) if is_id_name(name)]
    if pedigree := find_pedigree_columns(grid.header):
        return [pedigree["iid"]]
    ranked = [column.index for column in _rank_candidates(grid, LayoutHints())]
    return list(dict.fromkeys([*ranked, *named[:3]]))


def find_timestamp_columns(grid: Grid) -> list[int]:
    """The leading columns of dates: as day numbers, or as text too distinct to be nominal."""
    indices = []
    for index, cell in enumerate(grid.preview[0][:SAMPLED_COLUMN_COUNT]):
        name = grid.header[index]
        if has_timestamps([cell]) or has_date_serials(name, [cell]):
            cells = grid.get_preview_cells(index)
            if has_date_serials(name, cells) or (
                is_mostly_distinct(cells) and has_timestamps(cells)
            ):
                indices.append(index)
    return indices


def _find_named_column(grid: Grid, options: ReadOptions) -> int | None:
    return None if options.id_column is None else grid.name_index.find_index(options.id_column)


def _find_matching_column(grid: Grid, known_ids: Collection[str]) -> int | None:
    """A column that holds `known_ids`. Plain numbers count only under an ID-like name."""
    for index in grid.used_indices[:SAMPLED_COLUMN_COUNT]:
        cells = grid.get_preview_cells(index)
        shared = [cell for cell in cells if cell in known_ids]
        is_id_like = has_codes(shared) or is_id_or_subject_name(grid.header[index])
        if shared and is_id_like and len(set(cells)) == len(cells):
            return index
    return None


def normalize_ids(cells: pd.Series) -> pd.Index:
    ids = pd.Index(cells, dtype=str).str.strip()
    return ids if ids.str.isascii().all() else pd.Index(list(map(normalize_text, ids)), dtype=str)


def get_body_ids(grid: Grid, body: pd.DataFrame, index: int) -> pd.Index:
    """A text column of `body` as IDs. It is read again if an ID such as NA became missing."""
    cells = body[index]
    return normalize_ids(grid.read_column(index).loc[body.index] if cells.hasnans else cells)


def read_id_set(grid: Grid, index: int | None) -> set[str]:
    return set() if index is None else set(normalize_ids(grid.read_column(index)).tolist())


def has_row_numbers(grid: Grid, index: int) -> bool:
    name, cells = grid.header[index], grid.get_preview_cells(index)
    if has_measurement_word(name) or (is_id_name(name) and get_name_key(name) != "row id"):
        return False
    if not all(re.fullmatch(r"0|[1-9]\d*", cell) for cell in cells):
        return False
    # R and pandas write row numbers without a name, and keep the original ones after sorting.
    numbers, is_unnamed = list(map(int, cells)), name in ("", "Unnamed: 0")
    return is_unnamed or any(numbers == list(range(n, n + len(numbers))) for n in (0, 1))


def _can_hold_ids(grid: Grid, index: int, variables: Collection[str]) -> bool:
    name, cells = grid.header[index], grid.get_preview_cells(index)
    if is_id_name(name) or not name:
        return True
    values = map(grid.notation.parse_number, cells)
    has_fractions = any(value is not None and not value.is_integer() for value in values)
    return bool(cells) and not has_fractions and name not in variables
