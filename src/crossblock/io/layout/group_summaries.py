"""Detecting rows such as "Mean control", which summarize a group of samples, anywhere in a table.

Real samples have such names too ("SD rat 1", "Max Weber"), so a name only makes a row a candidate.
Its values must also equal that statistic of some group, up to their rounding.
"""

import re
import string
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.data.text import casefold_text

STATISTIC_PATTERNS = {
    "sum": r"(sub)?totals?|summ?e?|somme|suma|gesamt",
    "mean": r"means?|averages?|avg|mittelwert|moyenne|media|promedio|gemiddelde",
    "median": r"median[ae]?",
    "sd": r"s\.?d|std?\.? ?dev(iation)?|std|standard deviation|stabw|standardabweichung|écart.type",
    "se": r"s\.?e(\.?m)?|std?\.? ?err(or)?|standard error",
    "variance": r"var(iance)?",
    "cv": r"cv|rsd",
    "min": r"min(imum)?",
    "max": r"max(imum)?",
    "range": r"range",
    "quartile": r"q[13]|iqr|(25|50|75) ?%",
    "count": r"n|count",
}
# Names of at most this length are also IDs: SE is Sweden.
MAX_AMBIGUOUS_LENGTH = 3

# A sample can equal its group's minimum or maximum, so those statistics confirm nothing alone.
_CONFIRMING = ("sum", "mean", "median", "sd", "se", "variance", "cv")
_MAX_COMPARED_COLUMN_COUNT = 50
_MAX_GROUPING_COLUMN_COUNT = 6
# Beyond this many groups, a candidate is compared with its own group only.
_MAX_SEARCHED_GROUP_COUNT = 24
_MIN_MATCHING_SHARE = 0.8
_WORD_BREAK = re.compile(r"_|(?<=[a-z])(?=[A-Z])")


def _compile_words(*statistics: str) -> re.Pattern[str]:
    words = "|".join(f"(?P<{name}>{STATISTIC_PATTERNS[name]})" for name in statistics)
    return re.compile(rf"\b(?:{words})(?!\w)")


_CONFIRMING_WORD, _ANY_WORD = _compile_words(*_CONFIRMING), _compile_words(*STATISTIC_PATTERNS)


def has_statistic_name(names: pd.Series) -> bool:
    """Whether any of `names` could confirm a summary: a fast check before the search."""
    texts = names.astype(str).dropna()
    # Names that differ only in a final number are searched once.
    stems = texts.str.rstrip(string.digits)
    stems = stems.where(stems == texts, stems + "0").unique()
    return bool(_CONFIRMING_WORD.search(_normalize_name("\n".join(stems.tolist()))))


def find_group_summaries(names: pd.Series, cells: pd.DataFrame) -> Array:
    """The mask of the rows of `cells` whose text in `names` and values are a group's statistic."""
    mask = np.zeros(len(names), bool)
    keys = names.fillna("").map(_normalize_name).reset_index(drop=True)
    candidates, cells = _parse_names(keys), cells.reset_index(drop=True)
    numbers = cells.select_dtypes("number")
    numbers = numbers.iloc[:, :: 1 + numbers.shape[1] // _MAX_COMPARED_COLUMN_COUNT].astype(float)
    is_match = pd.Series(False, candidates.index)
    # A candidate with a number in its name, such as "N 12", may be one of the summarized samples.
    is_numbered = candidates["qualifier"].str.contains(r"^[^(]*\d")
    for excluded in dict.fromkeys([tuple(candidates.index), tuple(candidates.index[~is_numbered])]):
        is_sample = ~keys.index.isin(excluded)
        for groups in _generate_groupings(keys, cells, is_sample):
            if is_match.all() or not is_sample.any():
                break
            pending = candidates["statistic"][~is_match]
            is_match[pending.index] = _match_groups(pending, numbers, groups, is_sample)
    mask[_select_summaries(candidates, is_match, numbers.loc[candidates.index])] = True
    return mask


def _normalize_name(name: object) -> str:
    return casefold_text(_WORD_BREAK.sub(" ", str(name)))


def _parse_names(keys: pd.Series) -> pd.DataFrame:
    """For each of `keys` that names a statistic: which, by which word, and the remaining text."""
    rows = {
        i: (match.lastgroup, match[0], (key[: match.start()] + key[match.end() :]).strip(" :.%"))
        for i, key in keys.items()
        if (match := _CONFIRMING_WORD.search(key) or _ANY_WORD.search(key))
    }
    return pd.DataFrame(rows.values(), list(rows), ["statistic", "word", "qualifier"])


def _generate_groupings(keys: pd.Series, cells: pd.DataFrame, is_sample: Array) -> Iterator[Array]:
    """Group codes: all rows, blocks of rows, ID prefixes, label columns and pairs of those."""
    yield np.zeros(len(keys), int)
    yield np.cumsum(is_sample & ~np.r_[True, is_sample[:-1]])
    yield pd.factorize(keys.str.replace(r"[\W\d]+$", "", regex=True))[0]
    limit = _MAX_GROUPING_COLUMN_COUNT
    labels = cells.select_dtypes(exclude="number")
    label_codes = _factorize_groups(labels.iloc[:, :limit], is_sample)
    yield from label_codes
    yield from _factorize_groups(cells.select_dtypes("number").iloc[:, :limit], is_sample)
    yield from _factorize_groups(cells.iloc[:, -1:], is_sample)
    for first, second in combinations(label_codes, 2):
        yield first * len(keys) + second


def _factorize_groups(columns: pd.DataFrame, is_sample: Array) -> list[Array]:
    """The codes of those `columns` whose values repeat enough to define groups of samples."""
    codes = (pd.factorize(column, use_na_sentinel=False)[0] for _, column in columns.items())
    return [code for code in codes if 1 < len(np.unique(code[is_sample])) <= is_sample.sum() / 2]


def _match_groups(
    statistics: pd.Series, numbers: pd.DataFrame, groups: Array, is_sample: Array
) -> pd.Series:
    """Whether each row in `statistics` equals its statistic of any of the `groups`."""
    is_match = pd.Series(False, statistics.index)
    grouped = numbers[is_sample].groupby(groups[is_sample])
    sd = grouped.std()
    for statistic, rows in statistics.groupby(statistics).groups.items():
        values = numbers.loc[rows].to_numpy()[:, None]
        # (rows or 1, groups) indices; a label that no sample has gives -1, the row of NaN.
        indices = np.arange(len(sd))[None]
        if len(sd) > _MAX_SEARCHED_GROUP_COUNT:
            indices = sd.index.get_indexer(groups[rows])[:, None]
        for expected, scale in _compute_statistic(statistic, grouped, sd):
            expected, scale = (
                np.vstack([t, np.full(t.shape[1], np.nan)])[indices] for t in (expected, scale)
            )
            tolerance = np.clip(_compute_rounding_step(values), 0.01 * scale, 0.1 * scale)
            is_compared = ~np.isnan(values) & (scale > 0)
            counts = (is_compared & (np.abs(values - expected) <= tolerance)).sum(axis=-1)
            required = np.maximum(2, _MIN_MATCHING_SHARE * is_compared.sum(axis=-1))
            is_match[rows] |= (counts >= required).any(axis=1)
    return is_match


def _compute_statistic(
    statistic: str, grouped: pd.api.typing.DataFrameGroupBy, sd: pd.DataFrame
) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """Each common form of `statistic` by group and column, with the scale of its tolerance."""
    if statistic in ("sum", "mean", "median", "min", "max"):
        return [(grouped.agg(statistic), sd)]
    counts = grouped.count()
    spreads = [sd, sd * np.sqrt((counts - 1) / counts)]
    match statistic:
        case "sd":
            forms = spreads
        case "se":
            forms = [spread / np.sqrt(counts) for spread in spreads]
        case "variance":
            forms = [spread**2 for spread in spreads]
        case "cv":
            forms = [factor * spread / grouped.mean() for spread in spreads for factor in (1, 100)]
        case "count":
            forms = [counts]
        case _:
            forms = []
    return [(form, form.abs().replace(np.inf, np.nan)) for form in forms]


def _compute_rounding_step(values: Array) -> Array:
    """The unit of each value's last decimal."""
    return np.select([values.round(d) == values for d in range(7)], 10.0 ** -np.arange(7), 0.0)


def _select_summaries(candidates: pd.DataFrame, is_match: pd.Series, values: pd.DataFrame) -> Array:
    """The positions of the confirmed candidates, and of those that accompany one."""
    # If most rows with a word do not match, it is part of sample names, and a match is chance.
    is_confirmed = is_match & (is_match.groupby(candidates["word"]).transform("mean") > 0.5)
    is_confirmed &= candidates["statistic"].isin(_CONFIRMING)
    has_fractions = (values % 1 > 0).sum(axis=1) > 2
    is_confirmed &= has_fractions | (candidates["word"].str.len() > MAX_AMBIGUOUS_LENGTH)
    runs = candidates.index - np.arange(len(candidates))
    is_accompanying = is_match & is_confirmed.groupby(runs).transform("any")
    has_confirmed_group = is_confirmed.groupby([runs, candidates["qualifier"]]).transform("any")
    is_unverifiable = candidates["statistic"].isin(["range", "quartile"])
    is_qualified = candidates["qualifier"] != ""
    is_accompanying |= has_confirmed_group & (is_unverifiable | is_qualified)
    return candidates.index[is_accompanying].to_numpy()
