"""Selecting one rank from clades such as ``k__Bacteria|p__Firmicutes``, whose abundances nest."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

# In order of preference.
_RANKS = {
    "s": "species",
    "g": "genus",
    "f": "family",
    "o": "order",
    "c": "class",
    "p": "phylum",
    "t": "strain",
    "k": "kingdom",
    "d": "domain",
}
_TAXON = re.compile(r"([a-z])__(.*)")


def split_clade(clade: str) -> tuple[str | None, str]:
    """The rank, if it has one, and the name of the last taxon.

    >>> split_clade("k__Bacteria|g__Blautia"), split_clade("UNCLASSIFIED")
    (('genus', 'Blautia'), (None, 'UNCLASSIFIED'))
    """
    match = _TAXON.fullmatch(clade.rpartition("|")[2])
    return (_RANKS.get(match[1]), match[2]) if match else (None, clade)


def is_nested(clades: Collection[str]) -> bool:
    """Whether the parent of any clade with a rank is among `clades`."""
    parents = {c.rpartition("|")[0] for c in clades if "|" in c and split_clade(c)[0]}
    return not parents.isdisjoint(clades)


def list_ranks(clades: Iterable[str], expected: Iterable[str]) -> list[str]:
    """The ranks of `clades`. The first is that of the `expected` names, such as a model's."""
    present = {split_clade(clade)[0] for clade in clades}
    counts = Counter(split_clade(name)[0] for name in expected)
    return sorted((rank for rank in _RANKS.values() if rank in present), key=lambda r: -counts[r])
