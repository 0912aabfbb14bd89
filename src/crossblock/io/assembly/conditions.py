"""Selecting samples and variables by conditions such as ``QC_RSD<20``, which are parsed as text."""

import operator
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.data.dataset import ColumnRoles, Selector
from crossblock.data.selectors import NameIndex, to_list
from crossblock.data.text import normalize_text
from crossblock.errors import InputError, Message, Parameter, format_labels
from crossblock.io.annotations.labels import NO_ANNOTATIONS_HINT
from crossblock.io.cells import MISSING_TEXTS, Notation, format_cell
from crossblock.io.joining import JoinedTables
from crossblock.io.parsed_table import find_text_columns

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATOR = re.compile(r"[<>!=]=|[<>=]")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Condition:
    """A `column`, an operator's `symbol` and a `value`. `parameter` quotes it in messages."""

    parameter: Parameter
    column: str
    symbol: str
    value: str

    def compute_mask(self, cells: pd.Series) -> Array:
        """A mask of the matching `cells`. A missing cell equals only NA, and has no order."""
        if self.symbol in _ORDERINGS:
            return self._compare_order(cells)
        is_equal = self._find_equal(cells)
        return ~is_equal if self.symbol == "!=" else is_equal

    def _find_equal(self, cells: pd.Series) -> Array:
        items, observed = [item.strip() for item in self.value.split(",")], cells.dropna()
        values = [item for item in items if item not in MISSING_TEXTS]
        is_missing = cells.isna().to_numpy() & (len(values) < len(items))
        if observed.empty or not values:
            return is_missing
        if cells.dtype.kind in "iuf":
            return is_missing | cells.isin(list(map(self._parse_value, values))).to_numpy()
        index = NameIndex(map(str, observed.unique()), f"column '{self.column}'", "value")
        try:
            labels = index.select_names(",".join(values) if items != values else self.value)
        except InputError as error:
            raise InputError(self.parameter, ": ", error, self._suggest_repetition()) from None
        return is_missing | cells.astype(str).isin(labels).to_numpy()

    def _compare_order(self, cells: pd.Series) -> Array:
        compare = _ORDERINGS[self.symbol]
        if cells.dtype.kind in "iuf":
            return compare(cells.to_numpy(float, na_value=np.nan), self._parse_value(self.value))
        texts = cells.dropna().map(format_cell).astype(str)
        if _ISO_DATE.fullmatch(self.value) and texts.str.match(_ISO_DATE.pattern).all():
            is_true = compare(texts.str[: len(self.value)], self.value)
        else:
            numbers = texts.map(_parse_number).astype(float)
            if len(words := texts[numbers.isna()]):
                raise InputError(
                    self.parameter,
                    f" compares numbers, but column '{self.column}' has '{words.iloc[0]}' for "
                    f"'{words.index[0]}'. Use = or != for text, or mark it as missing with ",
                    Message(Parameter("missing", words.iloc[0]), "."),
                )
            is_true = compare(numbers, self._parse_value(self.value))
        return is_true.reindex(cells.index, fill_value=False).to_numpy(bool)

    def _parse_value(self, text: str) -> float:
        if (number := _parse_number(text)) is None:
            raise InputError(
                self.parameter,
                f": column '{self.column}' holds numbers, but '{text}' is not one number, such as "
                "20 or 0.05.",
                self._suggest_repetition(),
            )
        return number

    def _suggest_repetition(self) -> Message:
        hint = " For several conditions, give ", Parameter(self.parameter.name), " each separately."
        return Message(*hint) if _OPERATOR.search(self.value) else Message()


def _parse_number(text: str) -> float | None:
    """A comma is a decimal mark, except where it could separate thousands."""
    text = text.removesuffix("%").strip()
    is_decimal_comma = "," in text and not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text)
    return Notation(decimal="," if is_decimal_comma else ".").parse_number(text)


def parse_conditions(name: str, texts: Selector, columns: NameIndex) -> list[Condition]:
    """The conditions of the parameter `name`. A column's name may itself contain an operator."""
    conditions = []
    for text in to_list(texts):
        parameter = Parameter(name, text)
        splits = [
            (_strip_quotes(text[: match.start()]), match[0], _strip_quotes(text[match.end() :]))
            for match in _OPERATOR.finditer(text)
            if text[: match.start()].strip()
        ]
        if not splits:
            raise InputError(
                parameter,
                " is not a condition. Write a column, one of = != < <= > >= and a value, in quotes "
                "in a shell: 'Matrix=serum' or 'QC_RSD<20'.",
            )
        known = [split for split in splits if columns.find_index(split[0]) is not None]
        column, symbol, value = known[-1] if known else splits[0]
        conditions.append(Condition(parameter, columns.get_name(column), symbol, value))
    return conditions


def _strip_quotes(text: str) -> str:
    text = normalize_text(text)
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def list_columns(joined: JoinedTables, name: str, texts: Selector) -> list[str]:
    return [condition.column for condition in parse_conditions(name, texts, joined.name_index)]


def match_conditions(joined: JoinedTables, name: str, texts: Selector) -> pd.Series:
    """For each sample of the main table, whether it satisfies every condition in `texts`."""
    is_true = pd.Series(True, joined.main.ids)
    for condition in parse_conditions(name, texts, joined.name_index):
        column = condition.column
        if any(table.has_column(column) for table in joined.tables):
            cells = joined.parse_column(column)
        else:
            cells = joined.parse_labels(column)  # The sample IDs.
        is_true &= condition.compute_mask(cells)
    return is_true


def filter_samples(joined: JoinedTables, roles: ColumnRoles, samples: pd.Index) -> pd.Index:
    """The `samples` that satisfy every condition of `roles.where`."""
    for text in to_list(roles.where):
        is_true = match_conditions(joined, "where", text)[samples]
        samples = joined.drop_samples(samples, ~is_true, "filtered_samples", f"as they fail {text}")
    return samples


def find_rejected_variables(joined: JoinedTables, roles: ColumnRoles) -> set[str]:
    """The variables that fail `roles.variables_where`, in each table that has its annotation.

    A column that `roles.include` names alone, and not as the end of a range, is never rejected.
    """
    if not roles.variables_where:
        return set()
    blocks = joined.measurements
    frames = [(t, t.annotations) for t in blocks if t.annotations is not None]
    if not (names := [name for _, frame in frames for name in frame.columns]):
        raise InputError(Parameter("variables_where"), f" is set, but {NO_ANNOTATIONS_HINT}")
    index, rejected = NameIndex(names, "the annotations of the variables"), set[str]()
    # If X and Y share one file, its columns without annotations are the other block.
    is_shared = not roles.target and len(blocks) == 1
    for condition in parse_conditions("variables_where", roles.variables_where, index):
        for table, frame in frames:
            if (position := NameIndex(frame.columns).find_index(condition.column)) is None:
                continue
            cells = frame.iloc[:, position]
            if not is_shared:  # A predictive model leaves out text for its own reason.
                text = set(find_text_columns(table.cells) if roles.target else ())
                text.difference_update(cells.index)
                cells = cells.reindex([n for n in table.variable_columns if n not in text])
            rejected.update(cells.index[~condition.compute_mask(cells)])
            if rejected.issuperset(cells.index):
                values = format_labels(map(format_cell, cells.dropna().drop_duplicates()))
                raise InputError(
                    condition.parameter,
                    f" leaves no variable of {table.name}. Column '{condition.column}' has "
                    f"{values or 'no values'}.",
                )
    items = joined.name_index.select_items(roles.include)
    explicit = joined.name_index.select_explicit(roles.include)
    return rejected - {item[0] for item in items if len(item) == 1 and item[0] in explicit}
