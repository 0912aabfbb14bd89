"""The selector syntax for columns, samples and classes: names, patterns and ranges."""

import difflib
import fnmatch
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from crossblock.data.dataset import Selector
from crossblock.data.text import casefold_text, get_name_key
from crossblock.errors import InputError, format_labels

_LEADING_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_PREFIXED_NUMBER = re.compile(r"(\D+)(\d+([.,]\d+)?)")
# The limit for one item of a selector, which may be a range of two names that hold commas.
_MAX_COMMA_COUNT = 16


class NameIndex:
    """Looks up `names`, ignoring case and outer spaces. `location` and `noun` are for messages."""

    def __init__(self, names: Iterable[str], location: str = "the table", noun: str = "column"):
        self._names, self._location, self._noun = list(names), location, noun
        self._exact_indices = dict(
            zip(self._names[::-1], range(len(self._names))[::-1], strict=True)
        )

    @cached_property
    def _indices_by_key(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for i, name in enumerate(self._names):
            indices.setdefault(get_name_key(name), []).append(i)
        return indices

    def find_index(self, name: str) -> int | None:
        """The index of `name`. An exact match takes precedence over one in another case."""
        if name.strip() in self._exact_indices:
            return self._exact_indices[name.strip()]
        indices = self._indices_by_key.get(get_name_key(name), [])
        if len({self._names[i] for i in indices}) > 1:
            raise InputError(
                f"'{name}' could be any of {format_labels(self._names[i] for i in indices)} "
                f"in {self._location}. Type it in the same case as the one you mean."
            )
        return indices[0] if indices else None

    def get_name(self, name: str) -> str:
        """The stored spelling of `name`, which must exist."""
        if (index := self.find_index(name)) is None:
            hint = self.suggest_name(name) or f"It has {format_labels(self._names, 8)}."
            raise InputError(
                f"There is no {self._noun} '{name.strip()}' in {self._location}. {hint}"
            )
        return self._names[index]

    def suggest_name(self, name: str) -> str:
        """A question that offers the closest name, or "" if none is close."""
        keys = difflib.get_close_matches(get_name_key(name), self._indices_by_key, n=1)
        return f"Did you mean '{self._names[self._indices_by_key[keys[0]][0]]}'?" if keys else ""

    def select_names(self, selector: Selector) -> list[str]:
        """Resolve comma-separated names, patterns and ranges, in order and without duplicates.

        A range between numbers that are not names selects the names whose number is in it. A name
        may itself contain commas, colons and wildcards.

        >>> index = NameIndex(["2,3-butanediol", "C16:0", "C18:0", "C18:1", "urea"])
        >>> index.select_names("2,3-butanediol, Urea"), index.select_names("C16:0:C18:0")
        (['2,3-butanediol', 'urea'], ['C16:0', 'C18:0'])
        """
        selected = []
        for item, matches in self._resolve_items(selector):
            if item.strip() and not matches:
                self.get_name(self._find_unmatched_name(item))  # Raises InputError.
            selected += matches
        return list(dict.fromkeys(selected))

    def select_present(self, selector: Selector) -> set[str]:
        """`select_names`, ignoring items that match nothing."""
        return {name for _, matches in self._resolve_items(selector) for name in matches}

    def select_items(self, selector: Selector) -> list[list[str]]:
        """The matches of each name, pattern and range in `selector`."""
        return [matches for _, matches in self._resolve_items(selector)]

    def select_explicit(self, selector: Selector) -> list[str]:
        """The names that `selector` spells out, alone or as the ends of a range."""
        explicit = []
        for item, matches in self._resolve_items(selector):
            if matches and (self.find_index(item) is not None or not is_pattern(item)):
                explicit += [matches[0], matches[-1]]
        return list(dict.fromkeys(explicit))

    def _resolve_items(self, selector: Selector) -> Iterator[tuple[str, list[str]]]:
        for text in to_list(selector):
            parts, start = text.split(","), 0
            while start < len(parts):
                # Longest match first, since a comma may belong to a name.
                for stop in range(min(len(parts), start + _MAX_COMMA_COUNT + 1), start, -1):
                    if matches := self._resolve_item(item := ",".join(parts[start:stop])):
                        break
                yield item, matches
                start = stop

    def _resolve_item(self, item: str) -> list[str]:
        if (index := self.find_index(item)) is not None:
            return [self._names[index]]
        for colon in re.finditer(":", item):
            first, last = item[: colon.start()].strip(), item[colon.end() :].strip()
            if matches := self._resolve_range(first, last):
                return matches
        if not is_pattern(item):
            return []
        # Brackets are literal, as in [M+H]+.
        pattern = re.compile(fnmatch.translate(casefold_text(item).replace("[", "[[]")))
        return [name for name in self._names if pattern.match(casefold_text(name))]

    def _resolve_range(self, first: str, last: str) -> list[str]:
        start, stop = self.find_index(first), self.find_index(last)
        if start is not None and stop is not None:
            return self._names[min(start, stop) : max(start, stop) + 1]
        if not (_LEADING_NUMBER.fullmatch(first) and _LEADING_NUMBER.fullmatch(last)):
            return []
        low, high = sorted([float(first), float(last)])
        numbers = filter(None, map(_LEADING_NUMBER.match, self._names))
        matches = [number.string for number in numbers if low <= float(number[0]) <= high]
        return matches or self._resolve_prefixed_range(low, high)

    def _resolve_prefixed_range(self, low: float, high: float) -> list[str]:
        """Names such as ``NIR.900 nm``, if one prefix has them all or most of the table's names."""
        numbers = list(filter(None, map(_PREFIXED_NUMBER.match, self._names)))
        matches = [n for n in numbers if low <= float(n[2].replace(",", ".")) <= high]
        if len({number[1] for number in matches}) > 1:
            ((prefix, count),) = Counter(number[1] for number in numbers).most_common(1)
            matches = [n for n in matches if n[1] == prefix and count > 0.8 * len(numbers)]
        return [number.string for number in matches]

    def _find_unmatched_name(self, item: str) -> str:
        """The one unknown end of a range, or else the whole `item`."""
        unknown = [end for end in item.split(":") if self.find_index(end) is None]
        return unknown[0] if len(unknown) == 1 and unknown[0].strip() else item


def is_pattern(item: str) -> bool:
    return "*" in item or "?" in item


def to_list(*selectors: Selector | None) -> list[str]:
    """The items of `selectors`, each of which is a string, a sequence of strings or None."""
    return [item for s in selectors for item in ([s] if isinstance(s, str) else s or ())]


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name.

    >>> deduplicate_names(["urea", "citrate", "urea"])
    ['urea', 'citrate', 'urea (2)']
    """
    used_names, counts, unique_names = set(names), Counter[str](), []
    if len(used_names) == len(names):
        return list(names)
    for name in names:
        counts[name] += 1
        if counts[name] > 1:
            while f"{name} ({counts[name]})" in used_names:
                counts[name] += 1
            name = f"{name} ({counts[name]})"
            used_names.add(name)
        unique_names.append(name)
    return unique_names
