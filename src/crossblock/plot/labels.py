"""Users' labels, truncated and escaped for display."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from crossblock.errors import format_target_label

# Most of these are invalid in XML.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def format_label(label: object) -> str:
    """`label` as one line."""
    return _CONTROL_CHARACTERS.sub(" ", format_target_label(label))


def truncate_label(label: object, max_width: int) -> str:
    """Remove the middle of a long `label`, because labels usually differ at their ends.

    >>> truncate_label("phosphatidylcholine 36:4", 16)
    'phosphatid… 36:4'
    """
    text = format_label(label)
    if not text.isascii():  # an East Asian character has double width
        wide_count = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
        max_width = max_width * len(text) // (len(text) + wide_count)
    tail = max_width // 3
    return text if len(text) <= max_width else f"{text[: max_width - tail - 1]}…{text[-tail:]}"


def escape_label(label: object, max_width: int = 30) -> str:
    """Truncate `label`, and prevent matplotlib from parsing it as mathtext."""
    return truncate_label(label, max_width).replace("$", r"\$")


def escape_labels(labels: Iterable[object], max_width: int = 30) -> list[str]:
    """As `escape_label`, but labels that would collide show their first difference.

    >>> escape_labels(["how often: not at all, this year", "how often: every day, this year"], 18)
    ['how of…not at all…', 'how of…every day,…']
    """
    texts = list(map(format_label, labels))
    collisions: defaultdict[str, set[str]] = defaultdict(set)
    for text in texts:
        collisions[truncate_label(text, max_width)].add(text)
    escaped = []
    for text in texts:
        if len(colliding := collisions[truncate_label(text, max_width)]) > 1:
            prefix = takewhile(lambda column: len(set(column)) == 1, zip(*colliding, strict=False))
            text = f"{text[: max_width // 3]}…{text[len(list(prefix)) :]}"
            text = text if len(text) <= max_width else f"{text[: max_width - 1]}…"
        escaped.append(escape_label(text, max_width))
    return escaped
