"""What a column's name and values indicate about whether it holds sample IDs."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from crossblock.core.arrays import Array
from crossblock.data.text import get_name_key
from crossblock.io.cells import is_quantity
from crossblock.io.layout.header import is_id_name

_SUBJECT_NAME = re.compile(r"subject|patient|participant|specimen|individual")
_CAMEL_CASE_ID = re.compile(r".*[a-z](Id|ID)")
_ID_WORD = re.compile(
    rf"{_SUBJECT_NAME.pattern}|sample|subj|animal|mouse|donor|respondent|person|case|record|row"
    r"|obs|observation|accession|barcode|identifier|name|code|key|no|nr|#|[a-z]?id|ptid|seqn|mrn"
)
_MEASUREMENT_WORD = re.compile(
    r"age|score|count|counts|reads|total|area|intensity|height|weight|mass|length|size|volume|dose"
    r"|conc|concentration|temp|temperature|pressure|income|price|yield|iq|bmi|rt|duration"
)
_TIMESTAMP = re.compile(
    r"(\d{4}([-/.]\d\d?){2}|(\d\d?[-/.]){2}\d\d(\d\d)?|\d\d?[- ][A-Z][a-z]{2}[- ]\d\d(\d\d)?)"
    r"(,?[ T]+\d\d?:\d\d.*)?|\d\d?:\d\d(:[\d.]+)?( ?[AP]M)?"
)
_DATE_SERIAL = re.compile(r"[345]\d{4}([.,]\d+)?")
# Among this many expected collisions, measurements would not all be distinct.
_MIN_EXPECTED_COLLISIONS = 20


def is_id_or_subject_name(name: str) -> bool:
    """Whether `name` indicates IDs in any column, such as ``Subject`` or ``ResponseId``."""
    key = get_name_key(name)
    return is_id_name(name) or bool(_SUBJECT_NAME.fullmatch(key) or _CAMEL_CASE_ID.fullmatch(name))


def has_id_word(name: str) -> bool:
    """Whether `name` indicates IDs in a leading column, such as ``Mouse no.`` or ``eid``."""
    words = _split_words(name)
    if is_id_or_subject_name(name) or words in ([], ["index"], ["number"]):
        return True
    return any(map(_ID_WORD.fullmatch, words)) and not has_measurement_word(name)


def has_measurement_word(name: str) -> bool:
    return any(map(_MEASUREMENT_WORD.fullmatch, _split_words(name)))


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def has_codes(cells: Iterable[str]) -> bool:
    """Whether any cell is text, or digits with a leading zero."""
    return any(not is_quantity(cell) or re.match(r"0\d", cell) for cell in cells)


def has_timestamps(cells: Collection[str]) -> bool:
    """Whether most `cells` are dates or times."""
    return 2 * sum(bool(_TIMESTAMP.fullmatch(cell)) for cell in cells) > len(cells)


def has_date_serials(name: str, cells: Collection[str]) -> bool:
    """Whether a column holds dates from 1982 to 2064 as a spreadsheet's day numbers."""
    is_in_range = all(map(_DATE_SERIAL.fullmatch, cells))
    return is_in_range and not {"date", "datum", "timestamp"}.isdisjoint(_split_words(name))


def is_serial(numbers: Array) -> bool:
    """Whether distinct integers are too densely packed to be measurements.

    >>> is_serial(np.array([104, 101, 102, 103, 107])), is_serial(np.array([63, 61, 48, 53, 43]))
    (True, False)
    """
    steps = np.diff(np.sort(numbers))
    collision_count = len(numbers) ** 2 / (2 * steps.sum() + 1)
    return bool(
        3 * (steps == 1).sum() >= 2 * len(steps) or collision_count > _MIN_EXPECTED_COLLISIONS
    )


def is_ascending(numbers: Sequence[float] | Array) -> bool:
    """Whether `numbers` increase, and are too many to do so by chance."""
    return len(numbers) > 5 and bool((np.diff(numbers) > 0).all())
