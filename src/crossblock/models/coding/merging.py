"""Which levels of nominal variables share a coded column once the rare ones are merged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.preprocessing.binning import AdjacentMergeRule, BinningRule, PooledMergeRule
from crossblock.core.preprocessing.coding import MISSING_CODE

MAX_NAMED_LEVEL_COUNT = 4


@dataclass(frozen=True)
class LevelMerging:
    """The merges among all training rows. They label the coded columns; a fold learns its own.

    Attributes
    ----------
    is_ordered : (v,) whether a variable's rare levels join their neighbours, and not a pool.
    widths : (v,) the coded columns of each nominal variable.
    bins : the coded column of each of the coding's levels, within its variable.
    """

    type_tag: ClassVar[str] = "level-merging"

    min_count: int
    is_ordered: Array
    widths: Array
    bins: Array

    @classmethod
    def concatenate_variables(cls, parts: Sequence[LevelMerging]) -> LevelMerging:
        arrays = zip(*((part.is_ordered, part.widths, part.bins) for part in parts), strict=True)
        return cls(parts[0].min_count, *map(np.concatenate, arrays))

    def select_variables(self, variables: slice, levels: slice) -> LevelMerging:
        return LevelMerging(
            self.min_count, self.is_ordered[variables], self.widths[variables], self.bins[levels]
        )

    def split_variables(self, variables: Array) -> Iterator[tuple[Array, BinningRule, int]]:
        """The mask of each set of `variables` with one rule and width, its rule and its width."""
        is_ordered, widths = self.is_ordered[variables], self.widths[variables]
        for key in np.unique(2 * widths + is_ordered).tolist():
            rule = (AdjacentMergeRule if key % 2 else PooledMergeRule)(self.min_count)
            yield 2 * widths + is_ordered == key, rule, key // 2


def is_genotype(levels: Sequence[object]) -> bool:
    """Whether the `levels` are a homozygote, the heterozygote and the other homozygote.

    >>> is_genotype(["A/A", "A/G", "G/G"]), is_genotype(["A", "AB", "B"])
    (True, False)
    """
    pairs = [str(level).replace("/", "").replace("|", "") for level in levels]
    if len(pairs) != 3 or any(len(pair) != 2 for pair in pairs):
        return False
    first, middle, last = map(set, pairs)
    return len(first) == len(last) == 1 and middle == first | last


def join_level_names(names: Sequence[Any], bins: Array) -> list[Any]:
    """The name of each coded column, such as "AA+AG"."""
    groups: list[list[Any]] = [[] for _ in range(bins.max(initial=-1) + 1)]
    for name, index in zip(names, bins.tolist(), strict=True):
        groups[index].append(str(name))
    return [
        "+".join(
            group
            if len(group) <= MAX_NAMED_LEVEL_COUNT
            else [*group[:2], f"{len(group) - 2} others"]
        )
        for group in groups
    ]


def encode_unseen_levels(column: pd.Series, codes: Array, levels: Array, is_ordered: bool) -> Array:
    """`codes`, in which an unseen level is a rare one: beside its neighbours, or beyond all."""
    is_unseen, codes = (codes == MISSING_CODE) & column.notna().to_numpy(), codes.astype(np.int16)
    if not is_ordered:
        codes[is_unseen] = len(levels)
    elif all(isinstance(x, int | float) for x in [*levels.tolist(), *column[is_unseen].tolist()]):
        codes[is_unseen] = levels.astype(float).searchsorted(column[is_unseen].to_numpy(float))
    return codes
