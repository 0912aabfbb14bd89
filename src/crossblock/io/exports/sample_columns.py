"""The ways in which exports mark their sample columns, each as a `SampleFinder`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from crossblock.io.exports.description import SampleColumns, compile_name_pattern, match_columns
from crossblock.io.layout.header import Rows, get_trimmed_length


@dataclass(frozen=True)
class NamePatterns:
    """A column's name gives its quantity and its sample."""

    patterns: Mapping[str, str]
    """For each quantity, the default first: a pattern whose first group is the sample."""

    def __call__(self, header: Sequence[str], above: Rows, id_index: int) -> SampleColumns:
        quantities = {}
        for quantity, pattern in self.patterns.items():
            matches = map(compile_name_pattern(pattern).fullmatch, header)
            if samples := {j: match[1] for j, match in enumerate(matches) if match}:
                # Beside the channel "1 plex2", the column "1" is its sum over all plexes.
                totals = {name.partition(" ")[0] for name in samples.values() if " " in name}
                totals = set(filter(str.isdigit, totals))
                quantities[quantity] = {j: n for j, n in samples.items() if n not in totals}
        return SampleColumns(quantities)


@dataclass(frozen=True)
class RemainingColumns:
    """Every named column is a sample, unless it holds the IDs or matches `annotations`."""

    quantity: str
    annotations: str | None = None

    def __call__(self, header: Sequence[str], above: Rows, id_index: int) -> SampleColumns:
        excluded = {id_index, *match_columns(header, [self.annotations])}
        samples = {j: name for j, name in enumerate(header) if name and j not in excluded}
        return SampleColumns({self.quantity: samples})


@dataclass(frozen=True)
class LabelledRows:
    """Rows above the header describe the samples. One other column holds their labels."""

    quantity: str
    first_label: str
    summary_labels: Collection[str]

    def __call__(self, header: Sequence[str], above: Rows, id_index: int) -> SampleColumns:
        start = next((i for i, row in enumerate(above) if self.first_label in row), None)
        if start is None:
            return SampleColumns({})
        label_index = above[start].index(self.first_label)
        rows = [dict(enumerate(row)) for row in above[start:] if any(row[label_index:])]
        described = {j for row in rows for j, cell in row.items() if cell and j != label_index}
        indices = [j for j, name in enumerate(header) if name and j in described]
        summaries = [j for j in indices if rows[-1].get(j) in self.summary_labels]
        samples = {j: header[j] for j in indices if j not in summaries}
        metadata = {row[label_index]: row for row in rows if row[label_index]}
        is_aligned = id_index not in described
        return SampleColumns({self.quantity: samples}, metadata, summaries, is_aligned)


@dataclass(frozen=True)
class MergedRows:
    """Rows above the header name the quantity and the condition, once for each run of columns."""

    quantities: Collection[str]
    leading_columns: str
    """The pattern of a header that precedes the first quantity."""
    trailing_columns: str
    """The pattern of a header or condition that ends the last quantity."""

    def __call__(self, header: Sequence[str], above: Rows, id_index: int) -> SampleColumns:
        rows = [row for row in above[-2:] if set(row).intersection(self.quantities)]
        if not rows:
            return SampleColumns({})
        titles, conditions = rows[0], () if rows[0] is above[-1] else above[-1]
        starts = [j for j, title in enumerate(titles) if title]
        trailing = [self.trailing_columns]
        stops = [*match_columns(header, trailing), *match_columns(conditions, trailing)]
        stop = min([get_trimmed_length(header), *(j for j in stops if j > starts[-1])])
        if len(starts) > 1:
            stop = min(stop, starts[-1] + starts[1] - starts[0])
        quantities = {
            titles[first]: {j: header[j] for j in range(first, last)}
            for first, last in pairwise([*starts, stop])
        }
        filled: dict[int, str] = {}
        for j in range(starts[0], stop) if conditions else ():
            filled[j] = "".join(conditions[j : j + 1]) or filled.get(j - 1, "")
        metadata = {"Condition": filled} if filled else {}
        # Only a sample's name occurs twice, once for each quantity.
        leading = pd.Index(filter(None, header[: starts[0]]))
        misplaced = match_columns(header[starts[0] : stop], [self.leading_columns])
        is_aligned = id_index < starts[0] and leading.is_unique and not misplaced
        return SampleColumns(quantities, metadata, is_aligned=is_aligned)


def find_geo_samples(header: Sequence[str], above: Rows, id_index: int) -> SampleColumns:
    """The title, the characteristics, and any other ``!Sample_`` row that varies."""
    quantities = RemainingColumns("VALUE")(header, above, id_index).quantities
    rows = [(cell, row) for row in above for cell in row if cell.startswith("!Sample_")]
    indices = _match_geo_columns(quantities["VALUE"], dict(rows))
    metadata: dict[str, dict[int, str]] = defaultdict(dict)
    for label, row in rows:
        key = label.removeprefix("!Sample_")
        cells = {indices[i]: cell for i, cell in enumerate(row) if cell and i in indices}
        if key.startswith("characteristics"):
            # A sample that lacks one characteristic has the later ones in earlier rows.
            suffix = "" if key.endswith("ch1") else key.removeprefix("characteristics")
            for j, cell in cells.items():
                name, colon, value = cell.partition(":")
                name, value = (name.strip() + suffix, value) if colon else (key, cell)
                _add_value(metadata, name, j, value)
        elif key != "geo_accession" and (key == "title" or len(set(cells.values())) > 1):
            for j, cell in cells.items():
                _add_value(metadata, key, j, cell)
    has_labels_as_values = any(row.index(label) in indices for label, row in rows)
    return SampleColumns(quantities, metadata, is_aligned=not has_labels_as_values)


def _match_geo_columns(
    samples: Mapping[int, str], rows: Mapping[str, Sequence[str]]
) -> dict[int, int]:
    """For each sample's index in `rows`, its column in the table, which may be reordered."""
    for label in ("!Sample_geo_accession", "!Sample_title"):
        positions = {name: i for i, name in enumerate(rows.get(label, ()))}
        indices = {positions[name]: j for j, name in samples.items() if name in positions}
        if any(i != j for i, j in indices.items()):
            return indices
        if indices:
            break
    # Renamed samples can only be matched by position.
    return {j: j for j in samples}


def find_workbench_samples(header: Sequence[str], above: Rows, id_index: int) -> SampleColumns:
    """The subject, the factors and the additional data of each ``SUBJECT_SAMPLE_FACTORS`` row."""
    units = [row[1] for row in above if row[0].endswith("_DATA:UNITS") and any(row[1:2])]
    quantities = RemainingColumns([*units, "value"][0])(header, above, id_index).quantities
    indices = {name: j for j, name in enumerate(header)}
    metadata: dict[str, dict[int, str]] = defaultdict(dict)
    for row in above:
        key, subject, sample, factors, additional, *_ = [*row, "", "", "", ""]
        if key == "SUBJECT_SAMPLE_FACTORS" and sample in indices:
            pairs = [*_split_pairs(factors, "|", ":"), *_split_pairs(additional, ";", "=")]
            for name, value in [*pairs, ("Subject", subject)]:
                if value.strip() not in ("", "-"):
                    _add_value(metadata, name.strip(), indices[sample], value)
    return SampleColumns(quantities, metadata)


def _split_pairs(text: str, separator: str, mark: str) -> Iterable[tuple[str, str]]:
    return (item.partition(mark)[::2] for item in text.split(separator))


def _add_value(metadata: dict[str, dict[int, str]], name: str, index: int, value: str) -> None:
    """A property that one sample states twice keeps both values."""
    previous, value = metadata[name].get(index), value.strip()
    metadata[name][index] = value if previous in (None, value) else f"{previous}; {value}"
