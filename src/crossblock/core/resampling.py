"""Folds and bootstrap draws, as row indices and row weights on the host.

Each sequence of resamples has its own random stream, so it depends on neither the batch size nor
the number of workers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crossblock.core.arrays import Array, take_indices
from crossblock.core.backend import get_namespace

# Separate streams: data that was simulated from the same seed must not correlate with the folds.
FOLD_STREAM, DRAW_STREAM = 7001, 7002


@dataclass(frozen=True)
class Fold:
    """Hold out the sorted rows `test` from among `rows` (None for all); the others train."""

    test: Array
    rows: Array | None = None
    repeat: int = 0

    def find_training_rows(self, n: int) -> Array:
        return np.flatnonzero(compute_training_weights([self], n)[0])


@dataclass(frozen=True)
class ResamplingUnits:
    """What is resampled: single rows, or the groups that `groups` (n,) numbers from 0."""

    n: int
    groups: Array | None = None
    # Whether the groups are copies of rows that were detected, and not given by the user.
    is_inferred: bool = False

    @cached_property
    def first_rows(self) -> Array:
        if self.groups is None:
            return np.arange(self.n)
        return np.unique(self.groups, return_index=True)[1]

    @property
    def count(self) -> int:
        return self.n if self.groups is None else len(self.first_rows)

    def select_rows(self, rows: Array) -> ResamplingUnits:
        if self.groups is None:
            return ResamplingUnits(len(rows))
        return ResamplingUnits(len(rows), np.unique(self.groups[rows], return_inverse=True)[1])

    def expand_to_rows(self, unit_values: Array) -> Array:
        return unit_values if self.groups is None else unit_values[..., self.groups]

    def reduce_to_units(self, values: Array | None) -> Array | None:
        """Each unit's value, or None if the rows of some unit differ."""
        if values is None or self.groups is None:
            return values
        unit_values = values[self.first_rows]
        return unit_values if np.array_equal(unit_values[self.groups], values) else None


def compute_training_weights(folds: Sequence[Fold], n: int) -> Array:
    """(F, n) ones for the training rows."""
    W = np.ones((len(folds), n), np.uint8)
    for w, fold in zip(W, folds, strict=True):
        if fold.rows is not None:
            w[:] = 0
            w[fold.rows] = 1
        w[fold.test] = 0
    return W


def restrict_folds(folds: Sequence[Fold], rows: Array) -> list[Fold]:
    """The folds without any row that is not among the sorted `rows`."""
    restricted = [
        Fold(
            np.intersect1d(fold.test, rows),
            rows if fold.rows is None else np.intersect1d(fold.rows, rows),
            fold.repeat,
        )
        for fold in folds
    ]
    return [fold for fold in restricted if len(fold.test)]


def generate_folds(
    units: ResamplingUnits, strata: Array | None, fold_count: int, repeat_count: int, seed: int
) -> list[Fold]:
    """Assign shuffled `units` to `fold_count` folds round-robin, ordered by `strata`."""
    rng, strata = np.random.default_rng([seed, FOLD_STREAM]), units.reduce_to_units(strata)
    cycle = (np.arange(units.count) % fold_count).astype(np.min_scalar_type(fold_count))
    folds = []
    for repeat in range(repeat_count):
        order = rng.permutation(units.count)
        if strata is not None:
            order = order[np.argsort(strata[order], kind="stable")]
        assignment = np.empty_like(cycle)
        assignment[order] = cycle
        assignment = units.expand_to_rows(assignment)
        rows, stops = (
            np.argsort(assignment, kind="stable"),
            np.bincount(assignment).cumsum().tolist(),
        )
        folds += [Fold(rows[a:b], None, repeat) for a, b in zip([0, *stops], stops, strict=False)]
    return folds


def draw_uniform(seed: int, draws: slice, count: int) -> Array:
    """`count` numbers for each draw. A draw gets the same ones in any batch."""
    rng = np.random.Generator(np.random.PCG64([seed, DRAW_STREAM]).advance(draws.start * count))
    return rng.random((draws.stop - draws.start, count))


def draw_bootstrap_weights(
    units: ResamplingUnits, strata: Array | None, seed: int, draws: slice
) -> Array:
    """(F, n) how often each row is drawn. Units are drawn within strata that they do not cross."""
    strata = units.reduce_to_units(strata)
    strata = np.zeros(units.count, int) if strata is None else strata
    members, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    size, start = np.repeat(sizes, sizes), np.repeat(sizes.cumsum() - sizes, sizes)
    positions = start + (draw_uniform(seed, draws, units.count) * size).astype(int)
    counts = [np.bincount(members[row], minlength=units.count) for row in positions]
    return units.expand_to_rows(np.array(counts, dtype=np.float64))


class PaddedFoldIndex:
    """The positions of held-out rows in arrays that have a padded row for each fold.

    Attributes
    ----------
    rows : (F, m) each fold's row indices, padded by repeating the last.
    samples : (N,) the row index of each pooled result, fold after fold.
    """

    def __init__(self, folds: Sequence[Fold]) -> None:
        sizes = np.array([len(fold.test) for fold in folds])
        self.samples = np.concatenate([fold.test for fold in folds])
        self._is_valid = np.arange(sizes.max()) < sizes[:, None]
        self._repeat_sizes = np.bincount([fold.repeat for fold in folds], sizes).astype(int)
        if self._is_valid.all():
            self.rows = self.samples.reshape(self._is_valid.shape)
        else:
            self.rows = np.repeat(self.samples[sizes.cumsum() - 1][:, None], sizes.max(), axis=1)
            self.rows[self._is_valid] = self.samples

    @cached_property
    def occurrences(self) -> Array:
        """(N,) how often the row of each pooled result was held out before."""
        order, counts = np.argsort(self.samples, kind="stable"), np.bincount(self.samples)
        occurrences = np.empty_like(order)
        occurrences[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
        return occurrences

    def pool_folds(self, padded: Array) -> Array:
        """(F, ..., m) to (..., N)."""
        xp = get_namespace(padded)
        flat = xp.reshape(xp.moveaxis(padded, 0, -2), (*padded.shape[1:-1], -1))
        if flat.shape[-1] == len(self.samples):
            return flat
        return take_indices(flat, np.flatnonzero(self._is_valid))

    def split_repeats(self, pooled: Array) -> list[Array]:
        """(..., N) to arrays (repeats, ..., rows): only one if all repeats have the same size."""
        sizes = self._repeat_sizes
        if (sizes == sizes[0]).all():
            return [np.moveaxis(pooled.reshape(*pooled.shape[:-1], len(sizes), -1), -2, 0)]
        return [part[None] for part in np.split(pooled, sizes.cumsum()[:-1], axis=-1)]
