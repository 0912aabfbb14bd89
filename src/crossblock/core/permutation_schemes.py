"""Permutation schemes: the rearrangements of Y that the design leaves equally likely."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.special import gammaln

from crossblock.core.arrays import Array, label_distinct_rows
from crossblock.core.resampling import ResamplingUnits, draw_uniform

# Groups are exchanged with others of similar size, in blocks of at least this many.
MIN_BLOCK_SIZE = 5
MISSING_SHARE_BIN_COUNT = 5


class PermutationScheme(Protocol):
    """`description` completes "999 permutations ..."; `unit_count` counts independent units."""

    @property
    def description(self) -> str: ...

    @property
    def unit_count(self) -> int: ...

    def draw_permutations(self, seed: int, draws: slice) -> Array:
        """(L, n) the index of the row whose target each row takes."""

    def compute_minimum_pvalue(self, *, is_label_symmetric: bool) -> float:
        """The probability of drawing the observed arrangement.

        With `is_label_symmetric`, arrangements that only rename classes count as the observed one.
        """


@dataclass(frozen=True)
class RestrictedPermutationScheme:
    """Permutes the targets of whole `units` within blocks.

    `labels` numbers the distinct target of each unit, and `blocks` its block.
    """

    units: ResamplingUnits
    labels: Array
    blocks: Array
    description: str

    @property
    def unit_count(self) -> int:
        return self.units.count

    def draw_permutations(self, seed: int, draws: slice) -> Array:
        donors = _permute_within(self.blocks, draw_uniform(seed, draws, self.units.count))
        return self.units.expand_to_rows(self.units.first_rows[donors])

    def compute_minimum_pvalue(self, *, is_label_symmetric: bool) -> float:
        log_probability = _compute_log_probability(self.labels, self.blocks)
        if is_label_symmetric:
            log_probability += _count_log_renamings(self.labels, self.blocks)
        return min(1.0, math.exp(log_probability))


class GroupExchangeScheme:
    """Exchanges groups of similar size and, if `shuffles_rows`, permutes the rows of each.

    A group's j-th row in a stratum takes the donor's (j mod size)-th row in that stratum. With
    equal sizes and exchangeable rows, the test is exact.
    """

    def __init__(
        self, groups: Array, labels: Array, strata: Array, shuffles_rows: bool, suffix: str = ""
    ) -> None:
        self.groups, self.labels, self.shuffles_rows = groups, labels, shuffles_rows
        self.unit_count = int(groups.max()) + 1
        self.description = "of whole groups" + " and within them" * shuffles_rows + suffix
        self.blocks = _assign_size_blocks(np.bincount(groups), _label_strata_sets(groups, strata))
        # A cell holds the rows of one group in one stratum.
        self.cells = np.unique(groups * (strata.max() + 1) + strata, return_inverse=True)[1]
        self.cell_sizes = np.bincount(self.cells)
        self.cell_starts = self.cell_sizes.cumsum() - self.cell_sizes
        self.sorted_rows = np.argsort(self.cells, kind="stable")
        self.first_cells = np.full(self.unit_count, len(self.cell_sizes))
        np.minimum.at(self.first_cells, groups, self.cells)

    def draw_permutations(self, seed: int, draws: slice) -> Array:
        keys = draw_uniform(seed, draws, self.unit_count + len(self.groups))
        donors = _permute_within(self.blocks, keys[:, : self.unit_count])
        donor_cells = (self.first_cells[donors] - self.first_cells)[:, self.groups] + self.cells
        ranks = np.argsort(self.sorted_rows) - self.cell_starts[self.cells]
        positions = self.cell_starts[donor_cells] + ranks % self.cell_sizes[donor_cells]
        if not self.shuffles_rows:
            return self.sorted_rows[positions]
        shuffled_rows = np.argsort(keys[:, self.unit_count :] + self.cells, axis=1)
        return np.take_along_axis(shuffled_rows, positions, axis=1)

    def compute_minimum_pvalue(self, *, is_label_symmetric: bool) -> float:
        log_probability = self.compute_log_exchange_probability()
        if self.shuffles_rows:
            log_probability += _compute_log_probability(self.labels, self.cells)
        if is_label_symmetric:
            log_probability += _count_log_renamings(self.labels, self.blocks[self.groups])
        return min(1.0, math.exp(log_probability))

    def compute_log_exchange_probability(self) -> float:
        """The log probability that every group's donor has the same targets as the group."""
        order = np.lexsort([self.labels, self.cells]) if self.shuffles_rows else self.sorted_rows
        sequences = np.split(self.labels[order], np.bincount(self.groups).cumsum()[:-1])
        codes: dict[bytes, int] = {}
        patterns = [codes.setdefault(sequence.tobytes(), len(codes)) for sequence in sequences]
        return _compute_log_probability(np.array(patterns), self.blocks)


@dataclass(frozen=True)
class SubsetScheme:
    """Applies a scheme to some `rows` of n, and leaves the others in place."""

    scheme: PermutationScheme
    rows: Array
    n: int

    @property
    def description(self) -> str:
        return self.scheme.description

    @property
    def unit_count(self) -> int:
        return self.scheme.unit_count

    def draw_permutations(self, seed: int, draws: slice) -> Array:
        orders = np.tile(np.arange(self.n), (draws.stop - draws.start, 1))
        orders[:, self.rows] = self.rows[self.scheme.draw_permutations(seed, draws)]
        return orders

    def compute_minimum_pvalue(self, *, is_label_symmetric: bool) -> float:
        return self.scheme.compute_minimum_pvalue(is_label_symmetric=is_label_symmetric)


@dataclass(frozen=True)
class GivenPermutationScheme:
    """The user's own `orders` (L, n), in sequence."""

    orders: Array
    unit_count: int
    description: str = "given by the analyst"

    def draw_permutations(self, seed: int, draws: slice) -> Array:
        return self.orders[draws]

    def compute_minimum_pvalue(self, *, is_label_symmetric: bool) -> float:
        return float((self.orders == np.arange(self.orders.shape[1])).all(axis=1).mean())

    def restrict_rows(self, rows: Array | None) -> GivenPermutationScheme:
        """The scheme that permutes only `rows`, or all."""
        return self if rows is None else replace(self, orders=remove_from_cycles(self.orders, rows))


def remove_from_cycles(orders: Array, rows: Array) -> Array:
    """The permutations that `orders` induce on `rows`; every other row keeps its own target.

    A row whose donor is removed takes that donor's donor, so most pairs stay as they were.
    """
    orders = orders.copy()
    for removed in np.setdiff1d(np.arange(orders.shape[1]), rows):
        orders[orders == removed] = orders[:, removed]
        orders[:, removed] = removed
    return orders


def create_scheme(
    labels: Array,
    units: ResamplingUnits,
    strata: Array | None,
    permute: str = "auto",
    rows: Array | None = None,
    missing_shares: Array | None = None,
) -> PermutationScheme:
    """The scheme for targets numbered by `labels`; `permute` is "auto", "within" or "between".

    Only `rows` are permuted, if given. `missing_shares` (n,) are those of the rows of Y.
    """
    suffix = " within strata" * (strata is not None)
    if (
        missing_shares is not None
        and (crossed := _stratify_by_missing_share(missing_shares, strata)) is not strata
    ):
        strata, suffix = crossed, f"{suffix}, matched on the share of missing values"
    strata = np.zeros(units.n, int) if strata is None else strata
    if rows is None:
        return _choose_scheme(labels, units, strata, permute, suffix)
    return SubsetScheme(
        _choose_scheme(labels[rows], units.select_rows(rows), strata[rows], permute, suffix),
        rows,
        units.n,
    )


def _choose_scheme(
    labels: Array, units: ResamplingUnits, strata: Array, permute: str, suffix: str
) -> PermutationScheme:
    if units.groups is None:
        return RestrictedPermutationScheme(units, labels, strata, f"of the samples{suffix}")
    if permute != "within":
        if (group_labels := units.reduce_to_units(labels)) is not None:
            blocks = _label_strata_sets(units.groups, strata)
            return RestrictedPermutationScheme(
                units, group_labels, blocks, f"of whole groups{suffix}"
            )
        scheme = GroupExchangeScheme(units.groups, labels, strata, permute == "auto", suffix)
        # Where all groups have the same targets, as in a paired design, an exchange is a no-op.
        if permute == "between" or scheme.compute_log_exchange_probability() < -1e-9:
            return scheme
    cells = label_distinct_rows(np.column_stack([units.groups, strata]))
    return RestrictedPermutationScheme(
        ResamplingUnits(units.n), labels, cells, f"within groups{suffix}"
    )


def _stratify_by_missing_share(missing_shares: Array, strata: Array | None) -> Array | None:
    """`strata` crossed with bins of each row's share of missing values; complete rows are apart.

    An imputed row has little variance. If the same samples are incomplete in both tables,
    unrestricted permutations break that pairing, and noise appears related.
    """
    bins = np.ceil(missing_shares * MISSING_SHARE_BIN_COUNT - 1e-9).astype(int)
    if np.ptp(bins) == 0:
        return strata
    return label_distinct_rows(np.column_stack([bins] if strata is None else [bins, strata]))


def _permute_within(blocks: Array, keys: Array) -> Array:
    """(L, m) permutations that stay within `blocks` (m,), from uniform `keys` (L, m)."""
    if not blocks.any():
        return np.argsort(keys, axis=1)
    donors = np.empty(keys.shape, np.intp)
    donors[:, np.argsort(blocks, kind="stable")] = np.argsort(keys + blocks, axis=1)
    return donors


def _label_strata_sets(groups: Array, strata: Array) -> Array:
    """Number the groups by their set of strata: only groups with equal sets are exchangeable."""
    is_present = np.zeros((groups.max() + 1, strata.max() + 1), bool)
    is_present[groups, strata] = True
    return label_distinct_rows(is_present)


def _assign_size_blocks(sizes: Array, strata_sets: Array) -> Array:
    """Each group's block. Blocks are filled in order of size, and never split equal sizes."""
    blocks, block = np.empty(len(sizes), int), -1
    for strata_set in range(strata_sets.max() + 1):
        members = np.flatnonzero(strata_sets == strata_set)
        block, block_size, remaining_count = block + 1, 0, len(members)
        for size, count in zip(*np.unique(sizes[members], return_counts=True), strict=True):
            if min(block_size, remaining_count) >= MIN_BLOCK_SIZE:
                block, block_size = block + 1, 0
            has_size = sizes[members] == size
            selected = members[has_size]
            blocks[selected] = block
            block_size, remaining_count = block_size + int(count), remaining_count - int(count)
    return blocks


def _compute_log_probability(labels: Array, blocks: Array) -> float:
    """The log probability that a permutation within `blocks` leaves `labels` unchanged."""
    counts = np.unique(blocks * (int(labels.max()) + 1) + labels, return_counts=True)[1]
    return gammaln(counts + 1).sum() - gammaln(np.bincount(blocks) + 1).sum()


def _count_log_renamings(labels: Array, blocks: Array) -> float:
    """The log count of the permutations of class names that preserve each block's class sizes."""
    counts = np.zeros((int(labels.max()) + 1, blocks.max() + 1), int)
    np.add.at(counts, (labels, blocks), 1)
    return gammaln(np.bincount(label_distinct_rows(counts)) + 1).sum()
