"""Allele counts as nominal variables whose levels are named genotypes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from crossblock.core.arrays import Array
from crossblock.core.backend import cast_like, get_namespace, to_host
from crossblock.core.sources import COLUMNS, Chunk
from crossblock.core.views import MappedSource
from crossblock.data.table import Table, get_labels
from crossblock.models.coding.chunks import get_chunk_size
from crossblock.models.coding.scheme import Coding
from crossblock.models.coding.syntax import NOMINAL

ALLELE_COUNTS = np.arange(3, dtype=np.int8)


@dataclass(frozen=True)
class GenotypeCoding(Coding):
    """The coding of SNPs.

    `alleles` (v, 2) has the counted allele and the other. `merged` (v, 3) has, for each count of
    0, 1 and 2, the count that replaces it after rare genotypes are merged.
    """

    type_tag: ClassVar[str] = "genotype-coding"

    alleles: Array
    merged: Array

    @classmethod
    def from_table(cls, table: Table) -> GenotypeCoding:
        """Count the genotypes of `table` in one pass, and merge the rare ones."""
        assert table.alleles is not None
        counts = table.source.concatenate_chunks(
            COLUMNS, lambda _: _count_genotypes, get_chunk_size(table)
        ).T
        merged = _compute_merge_map(counts, table.min_level_count)
        present = np.column_stack([((merged == c) * counts).any(axis=1) for c in ALLELE_COUNTS])
        variables = get_labels(table.variables, len(counts))
        kinds, levels = np.full(len(counts), NOMINAL, np.uint8), np.nonzero(present)[1]
        coding = cls(variables, kinds, present.sum(axis=1), levels, table.alleles, merged)
        return coding.validate_levels(table.name, table.shape[0])

    def prepare_table(self, table: Table) -> Table:
        table = table.align_alleles(self.alleles)
        if (self.merged == ALLELE_COUNTS).all():
            return table
        source = MappedSource(
            table.source, lambda part: partial(_merge_genotypes, self.merged[part])
        )
        return replace(table, source=source)

    def get_level_names(self, variable: int) -> list[Any]:
        (counted, other), merged = self.alleles[variable].tolist(), self.merged[variable].tolist()
        separator = "" if len(counted) == len(other) == 1 else "/"
        names = [
            separator.join(pair)
            for pair in ((other, other), sorted((counted, other)), (counted, counted))
        ]
        return [
            "+".join(
                name
                for name, merged_level in zip(names, merged, strict=True)
                if merged_level == level
            )
            for level in self.get_variable_levels(variable).tolist()
        ]


def _count_genotypes(chunk: Chunk) -> Array:
    xp = get_namespace(chunk)
    return to_host(xp.stack([xp.count_nonzero(chunk == count, axis=0) for count in range(3)]))


def _compute_merge_map(counts: Array, min_count: int) -> Array:
    """Merge rare homozygotes with the heterozygote; if that is still rare, the rarer other too."""
    merged = np.tile(ALLELE_COUNTS, (len(counts), 1))
    if min_count <= 1:
        return merged
    is_rare = counts[:, ::2] < min_count
    heterozygote_counts = counts[:, 1] + (counts[:, ::2] * is_rare).sum(axis=1)
    unmerged_counts = np.where(is_rare, np.inf, counts[:, ::2])
    is_rare[np.arange(len(is_rare)), unmerged_counts.argmin(axis=1)] |= (
        heterozygote_counts < min_count
    )
    merged[:, ::2] = np.where(is_rare, 1, merged[:, ::2])
    return merged


def _merge_genotypes(merged: Array, chunk: Chunk) -> Chunk:
    xp, (low, high) = get_namespace(chunk), (cast_like(merged[:, i], chunk) for i in (0, 2))
    return xp.minimum(xp.maximum(chunk, low), high)
