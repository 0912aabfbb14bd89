"""From `x_coding`, `y_coding` and `coding` to the requested kind and order of each variable."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from crossblock.data.dataset import Coding, Selector
from crossblock.data.selectors import NameIndex, to_list
from crossblock.data.text import find_respellings, normalize_text
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.models.coding.syntax import KINDS, CodingOption, CodingRequest, parse_kind

_CODING = rf"\s*({'|'.join(KINDS)})(\s*:\s*[-+.\d]+)*\s*$"
_CODING_AT_END = re.compile(rf"(^|=){_CODING}", re.IGNORECASE)


@dataclass(frozen=True)
class CodingSpec:
    coding: Coding = "auto"
    """One coding for the table, or one for each named column."""
    orders: dict[str, list[str]] = field(default_factory=dict)
    """The levels, in ascending order, of each column that has an explicit order."""

    def get_coding(self, column: str) -> str:
        return self.coding if isinstance(self.coding, str) else self.coding.get(column, "auto")

    def restrict_coding(self, columns: Collection[str]) -> Coding:
        """`coding`, without entries for names outside `columns`."""
        if isinstance(self.coding, str):
            return self.coding
        return {name: coding for name, coding in self.coding.items() if name in columns}


def parse_codings(items: Selector, columns: Sequence[str], file: str = "the table") -> CodingSpec:
    """Parse `items` such as ``ordinal``, ``fruity:hedonic=ordinal`` and ``q*=never<often<always``.

    An item without columns is the default. An order makes its columns ordinal; if levels contain
    ``<``, the separators need surrounding spaces.

    >>> parse_codings(["a=ordinal", "c=no<yes"], ["a", "b", "c"])
    CodingSpec(coding={'a': 'ordinal', 'c': 'ordinal'}, orders={'c': ['no', 'yes']})
    """
    name_index = NameIndex(columns, f"the columns chosen from {file}")
    default: str | list[str] = "auto"
    codings: dict[str, str | list[str]] = {}
    for item in (part for text in to_list(items) for part in _split_items(text, name_index)):
        selector, value = _split_item(item, name_index)
        if selector is None:
            default = _parse_coding(value)
        else:
            codings |= dict.fromkeys(name_index.select_names(selector), _parse_coding(value))
    if not codings and isinstance(default, str):
        return CodingSpec(default)
    if default != "auto":
        codings = dict.fromkeys(columns, default) | codings
    return CodingSpec(
        {name: value if isinstance(value, str) else "ordinal" for name, value in codings.items()},
        {name: value for name, value in codings.items() if not isinstance(value, str)},
    )


def _split_items(text: str, name_index: NameIndex) -> Iterator[str]:
    """Split `text` at the commas between items. Selectors and levels may contain commas too."""
    start = 0
    for comma in re.finditer(",", text):
        item, remainder = text[start : comma.start()], text[comma.end() :]
        has_order = "<" in _split_item(item, name_index)[1] and "=" in remainder
        if _CODING_AT_END.search(item) or (has_order and _starts_item(remainder, name_index)):
            yield item
            start = comma.end()
    yield text[start:]


def _starts_item(text: str, name_index: NameIndex) -> bool:
    selector, first = text.partition("=")[0], text.partition(",")[0]
    is_column = (
        name_index.select_present(first.partition("=")[0])
        or name_index.find_index(selector) is not None
    )
    return bool(_CODING_AT_END.search(first) or (is_column and "<" not in first.partition("=")[0]))


def _split_item(item: str, name_index: NameIndex) -> tuple[str | None, str]:
    """Split `item` into its selector and its coding. Either may contain an equals sign."""
    splits = [(item[: sign.start()], item[sign.end() :]) for sign in re.finditer("=", item)]
    for selector, value in reversed(splits):
        if re.match(_CODING, value, re.IGNORECASE) or name_index.find_index(selector) is not None:
            return selector, value
    return splits[0] if splits and not splits[0][0].endswith(("<", ">")) else (None, item)


def _parse_coding(text: str) -> str | list[str]:
    if "<" not in text:
        parse_kind(text)
        return text.strip().lower()
    order = [normalize_text(level) for level in text.split(" < " if " < " in text else "<")]
    if "" in order or len(set(order)) < len(order) or find_respellings(order):
        raise InputError(
            f"The order '{text}' has an empty or a repeated answer. List each once, "
            "and where answers hold a '<' themselves, put spaces around the ones between them."
        )
    return order


def parse_option(option: CodingOption, variables: pd.Index, name: str) -> CodingRequest:
    """`name` is that of the parameter."""
    keys = option.keys() if isinstance(option, Mapping | pd.Series) else ()
    if unknown := [key for key in keys if key not in variables]:
        raise InputError(
            Parameter(name), f" names {format_labels(unknown)}, which is not a column of the table."
        )
    try:
        default, codings, orders = _resolve_columns(option, variables)
        parsed = {text: parse_kind(text) for text in {default, *codings.values()}}
    except InputError as error:
        raise InputError(Parameter(name), " is invalid. ", *error.args) from None
    table = np.tile(parsed[default], (len(variables), 1))
    if codings:
        table = np.array([parsed[codings.get(variable, default)] for variable in variables])
    indexed = {j: orders[v] for j, v in enumerate(variables) if v in orders} if orders else {}
    return CodingRequest(table[:, 0].astype(np.uint8), table[:, 1:], indexed)


def _resolve_columns(
    option: CodingOption, variables: pd.Index
) -> tuple[str, dict[Any, str], dict[Any, list[str]]]:
    """The default coding, and the codings and orders of named variables."""
    if isinstance(option, Mapping | pd.Series):
        codings = {key: str(text) for key, text in option.items()}
        orders = {k: parse_codings(t, [""]).orders[""] for k, t in codings.items() if "<" in t}
        return "auto", codings | dict.fromkeys(orders, "ordinal"), orders
    items = list(map(str, option)) if isinstance(option, list | tuple) else [str(option)]
    if len(items) == 1 and not {"=", "<", ","} & set(items[0]):
        return items[0], {}, {}
    labels = {str(variable): variable for variable in variables}
    spec = parse_codings(items, list(labels))
    if isinstance(spec.coding, str):
        return spec.coding, {}, {}
    return (
        "auto",
        {labels[key]: text for key, text in spec.coding.items()},
        {labels[key]: order for key, order in spec.orders.items()},
    )
