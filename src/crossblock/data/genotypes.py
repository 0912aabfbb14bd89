"""The different spellings of one genotype call, and of one unnamed SNP."""

import re
from collections.abc import Collection, Hashable, Iterable
from typing import TypeGuard

NO_CALLS = frozenset({"-", "--", "-/-", "00", "0 0", "NN", "N/N", "NC", "??", "./.", ".|."})
MAX_CALL_LENGTH = 3
# PLINK 1 and PLINK 2 write these for an allele that no sample in the file has.
ABSENT_ALLELES = ("0", ".")

# Nucleotides, insertions and deletions; Illumina's A and B; VCF's allele numbers; Mendel's Aa.
_CALL = re.compile(r"[ACGTID][/| :]?[ACGTID]|[AB][/|]?[AB]|[0-3][/|][0-3]|(?i:([a-z])[/|]?\1)")
_POSITIONAL_NAME = re.compile(r"([^:]+:\d+):([^:]+):([^:]+)")


def is_call(label: object) -> TypeGuard[str]:
    """Whether `label` is spelled like a genotype or like a failed call."""
    return isinstance(label, str) and (label in NO_CALLS or bool(_CALL.fullmatch(label)))


def has_variant_spellings(calls: Collection[str]) -> bool:
    """Whether `calls` include a failed one, or two spellings of one genotype."""
    return not NO_CALLS.isdisjoint(calls) or len(set(map(_get_call_key, calls))) < len(calls)


def _get_call_key(call: str) -> str:
    return "".join(sorted(call[0] + call[-1]))


def find_call_spellings(
    labels: Collection[str], known: Collection[str] = ()
) -> dict[str, str | None]:
    """For the distinct `labels` of a column of genotypes: the replacement of each that needs one.

    A failed call becomes None. The spellings of one genotype become the `known` one, or else the
    first in alphabetical order. Any other column needs no replacement.

    >>> find_call_spellings(["AA", "GA", "AG", "--"]), find_call_spellings(["AB", "BA", "--"])
    ({'GA': 'AG', '--': None}, {})
    """
    if not (all(map(is_call, labels)) and all(map(is_call, known))):
        return {}
    calls = [*sorted(known), *sorted(labels)]
    keys = {call: _get_call_key(call) for call in calls if call not in NO_CALLS}
    has_homozygote = any(key[0] == key[1] for key in keys.values())
    has_only_nucleotides = set("".join(keys.values())) <= set("ACGT")
    if not keys or not (has_homozygote or has_only_nucleotides):
        return {}
    # Illumina never writes BA, which is therefore a treatment order or a reciprocal cross.
    if "BA" in keys:
        return {}
    spellings = {key: call for call, key in reversed(keys.items())}
    replacements = {x: spellings.get(keys.get(x, "")) for x in labels if x not in known}
    return {label: spelling for label, spelling in replacements.items() if label != spelling}


def match_unnamed_snps(
    expected: Iterable[Hashable], present: Iterable[Hashable]
) -> dict[Hashable, str]:
    """The name in `present` of each `expected` SNP that is named by its position and alleles.

    >>> match_unnamed_snps(["1:100:A:G", "1:200:C:T"], ["1:100:G:A", "1:200:A:T", "1:200:.:T"])
    {'1:100:A:G': '1:100:G:A', '1:200:C:T': '1:200:.:T'}
    """
    expected_snps = {x: snp for x in expected if (snp := _POSITIONAL_NAME.fullmatch(str(x)))}
    snps_by_position: dict[str, list[re.Match[str]]] = {}
    for snp in filter(None, map(_POSITIONAL_NAME.fullmatch, map(str, present))):
        snps_by_position.setdefault(snp[1], []).append(snp)
    matches = {}
    for name, snp in expected_snps.items():
        candidates = [
            other[0]
            for other in snps_by_position.get(snp[1], ())
            if len({snp[2], snp[3], other[2], other[3]}.difference(ABSENT_ALLELES)) <= 2
        ]
        if len(candidates) == 1:
            matches[name] = candidates[0]
    return matches
