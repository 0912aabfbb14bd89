"""Choosing the annotation that labels the variables, and making its labels distinct."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace

import pandas as pd

from crossblock.data.dataset import Dataset
from crossblock.data.selectors import NameIndex, deduplicate_names
from crossblock.data.text import get_name_key
from crossblock.errors import InputError, Parameter, emit_warning
from crossblock.io.cells import format_cell

NO_ANNOTATIONS_HINT = (
    "the variables have no annotations. Add a file with a row for each variable, such as "
    "peaks.csv or study.xlsx#Peak, after the file of measurements."
)
# In order of preference, and matched against a name whose punctuation is replaced by spaces.
_NAME_PATTERNS = [
    r"((variable|feature|peak|display) )?label",
    r"(pg )?(gene ?(name|symbol)?s?|((hgnc|mgi) )?symbol|external gene name)",
    r"(compound|metabolite|lipid|analyte|chemical|common|refmet)s? ?(name|identification)?"
    r"|biochemical|row identity( main id)?",
    r"((variable|feature|peak) )?name",
    r"(pg )?protein ?names?",
    r"taxon(omy)?|(consensus ?)?lineage",
    r"annotation|identity|identification|accepted description|accepted compound id",
    r"(pg protein)?descriptions?|gene title|sequence",
]
_RANKS = ["domain", "kingdom", "phylum", "class", "order", "family", "genus", "species"]
_PLACEHOLDER = re.compile(
    r"[-?_ ]*|null|no match|unknown|un(identified|assigned|annotated|classified)", re.IGNORECASE
)
_UNNAMED_TAXON = re.compile(r"(uncultured|unidentified|unclassified|unknown|(\w+_)?metagenome).*")
_RANK_PREFIX = re.compile(r"([a-z]|D_\d+)__")
_HASH, _HASH_PREFIX_LENGTH = re.compile(r"[0-9a-f]{32,}"), 8


def find_name_columns(columns: Iterable[str]) -> list[str]:
    """Those of `columns` whose names suggest labels, the likeliest first.

    >>> find_name_columns(["m/z", "Description", "Gene.Symbol"])
    ['Gene.Symbol', 'Description']
    """
    keys = {name: re.sub(r"[\W_]+", " ", get_name_key(name)).strip() for name in columns}
    return [name for p in _NAME_PATTERNS for name, key in keys.items() if re.fullmatch(p, key)]


def add_labels(dataset: Dataset, label_by: str | None) -> Dataset:
    """`dataset` with labels from the annotation `label_by`; by default, from a name-like one."""
    frames = {key: frame for key, frame in dataset.variable_annotations.items() if frame.shape[1]}
    if label_by is not None:
        names = [name for frame in frames.values() for name in frame.columns]
        if get_name_key(label_by) == "none":
            return replace(dataset, variable_labels={})
        if not names:
            raise InputError(
                Parameter("label_by", label_by), f" names a column, but {NO_ANNOTATIONS_HINT}"
            )
        NameIndex(names, "the annotations of the variables").get_name(label_by)
    labels = {}
    for key, frame in frames.items():
        for name, column in _list_candidates(frame, label_by):
            if (series := _create_labels(column)) is not None:
                labels[key] = series
                subject = f"Labels of the variables of {key}"
                dataset.log.add_entry("variable_labels", subject, [name])
                break
    if label_by is not None and not labels:
        emit_warning(
            Parameter("label_by", label_by), " holds only blanks or IDs, so IDs are shown."
        )
    return replace(dataset, variable_labels=labels)


def _list_candidates(frame: pd.DataFrame, label_by: str | None) -> list[tuple[str, pd.Series]]:
    if label_by and (index := NameIndex(frame.columns).find_index(label_by)) is not None:
        return [(frame.columns[index], frame.iloc[:, index])]
    text = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
    candidates = [(name, frame[name]) for name in find_name_columns(map(str, text))]
    ranks = {rank: name for rank in _RANKS for name in text if get_name_key(name) == rank}
    if len(ranks) > 1 and ranks.keys() & {"phylum", "genus"}:
        taxa = [
            f"{rank[0]}__"
            + frame[name].astype(str).fillna("").str.replace(r"^[a-z]__", "", regex=True)
            for rank, name in ranks.items()
        ]
        candidates.append(("lowest named rank", taxa[0].str.cat(taxa[1:], sep=";")))
    return candidates


def _create_labels(column: pd.Series) -> pd.Series | None:
    """A distinct label for each variable, or None if `column` adds nothing to their IDs."""
    ids = list(map(str, column.index.tolist()))
    cells = ("" if pd.isna(cell) else format_cell(cell) for cell in column.tolist())
    cells = (shorten_lineage(" ".join(cell.split())) for cell in cells)
    labels = [i if _PLACEHOLDER.fullmatch(c) else c for i, c in zip(ids, cells, strict=True)]
    if labels == ids:
        return None
    counts = Counter(labels)
    labels = [
        label if counts[label] == 1 or label == i else f"{label} ({_shorten_id(i)})"
        for i, label in zip(ids, labels, strict=True)
    ]
    return pd.Series(deduplicate_names(labels), column.index, dtype=str, name="label")


def _shorten_id(variable: Hashable) -> str:
    return text[:_HASH_PREFIX_LENGTH] if _HASH.fullmatch(text := str(variable)) else text


def shorten_lineage(text: str) -> str:
    """The lowest named taxon of a lineage with rank prefixes. Other text is unchanged.

    >>> shorten_lineage("k__Bacteria; g__Blautia; s__"), shorten_lineage("g__Blautia; s__obeum")
    ('Blautia', 'Blautia obeum')
    """
    if not _RANK_PREFIX.match(text):
        return text
    label = ""
    for part in map(str.strip, re.split("[;|]", text)):
        taxon = _RANK_PREFIX.sub("", part, count=1)
        if taxon.strip("_") and not _UNNAMED_TAXON.fullmatch(taxon):
            is_epithet = part.startswith("s__") and taxon[0].islower()
            label = f"{label} {taxon}".strip() if is_epithet else taxon
    return label
