"""Converting the `cv` parameter to folds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like

from crossblock.core.arrays import Array
from crossblock.core.resampling import Fold, ResamplingUnits, generate_folds
from crossblock.data.alignment import SampleIndex
from crossblock.errors import InputError, Parameter
from crossblock.models import options

DEFAULT_FOLD_COUNT = 5


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn cross-validator."""

    def split(self, X: Array, y: Array, groups: Array | None = None) -> Iterable[Split]: ...


type Split = Sequence[ArrayLike]  # the training rows and the test rows
type FoldsLike = int | str | Splitter | Iterable[Split] | None


def create_folds(
    cv: FoldsLike,
    repeats: int,
    seed: int,
    samples: SampleIndex,
    units: ResamplingUnits,
    strata: Array | None,
) -> list[Fold]:
    """Create folds of the kept rows, stratified by `strata` if given."""
    unit_count, unit = units.count, "samples" if units.groups is None else "groups"
    if unit_count < 2 or units.n < 3:
        raise InputError(
            f"Cross-validation needs at least 3 samples and 2 groups; there are {unit_count} "
            f"{unit}."
        )
    if cv is None or isinstance(cv, str | int | float | np.number):
        if cv is None or cv == "loo":
            fold_count = unit_count if cv else min(DEFAULT_FOLD_COUNT, unit_count)
        else:
            alternatives = ", 'loo', a splitter, or pairs of row numbers"
            fold_count = options.validate_integer(cv, "cv", 2, alternatives)
        if fold_count > unit_count:
            raise InputError(
                f"{fold_count} folds were requested, but there are only {unit_count} {unit}. Set ",
                Parameter("cv"),
                f" to a number from 2 to {unit_count}, or 'loo'.",
            )
        # With one unit per fold, all repeats would be identical.
        return generate_folds(
            units, strata, fold_count, 1 if fold_count == unit_count else repeats, seed
        )
    if isinstance(cv, Splitter):
        labels = np.zeros(units.n, int) if strata is None else strata
        group_arguments = (
            {} if units.groups is None or units.is_inferred else {"groups": units.groups}
        )
        try:
            pairs = list(cv.split(np.empty((units.n, 0)), labels, **group_arguments))
        except ValueError as error:
            raise InputError(f"{type(cv).__name__} cannot split these samples: {error}") from None
        return _convert_splits(pairs, SampleIndex(units.n), units)
    return _convert_splits(cv, samples, units)


def _convert_splits(
    pairs: Iterable[Split], samples: SampleIndex, units: ResamplingUnits
) -> list[Fold]:
    """Create folds from (train, test) pairs.

    If they hold out the same rows several times over, each pass is a repeat. Otherwise overlapping
    test sets are too small to score apart, and are pooled as one repeat.
    """
    folds, held_out_mask, repeat = [], np.zeros(units.n, bool), 0
    for split_number, pair in enumerate(pairs, 1):
        if not is_list_like(pair) or len(pair) != 2 or not all(map(is_list_like, pair)):
            raise InputError(
                "A list given as ",
                Parameter("cv"),
                " must hold (train, test) pairs of row numbers. For a fold "
                "number for each row, use scikit-learn's PredefinedSplit.",
            )
        train, test = (_create_row_mask(rows, samples, split_number) for rows in pair)
        if units.is_inferred and units.groups is not None:
            train &= test | ~np.isin(units.groups, units.groups[test])
        if (train & test).any() or train.sum() < 2 or not test.any():
            raise InputError(
                f"Split {split_number} of ",
                Parameter("cv"),
                " needs 2 or more training rows, 1 or more test rows, and no row among both.",
            )
        if units.groups is not None and np.isin(units.groups[test], units.groups[train]).any():
            raise InputError(
                f"Split {split_number} of ",
                Parameter("cv"),
                " puts rows of one group on both sides, which would leak. Use "
                "a number of folds, or a splitter that honours groups, such as GroupKFold.",
            )
        if (held_out_mask & test).any():
            held_out_mask[:], repeat = False, repeat + 1
        held_out_mask |= test
        used_mask = train | test
        folds.append(
            Fold(
                np.flatnonzero(test), None if used_mask.all() else np.flatnonzero(used_mask), repeat
            )
        )
    if not folds:
        raise InputError(
            Parameter("cv"), " gave no splits. If it is a generator, it may have been used already."
        )
    counts = np.bincount(np.concatenate([fold.test for fold in folds]))
    if (counts[counts > 0] == repeat + 1).all():
        return folds
    return [replace(fold, repeat=0) for fold in folds]


def _create_row_mask(rows: ArrayLike, samples: SampleIndex, split_number: int) -> Array:
    mask, rows = np.zeros(samples.count, bool), np.asarray(rows)
    try:
        mask[rows] = True
    except IndexError:
        raise InputError(
            f"Split {split_number} of ",
            Parameter("cv"),
            f" must hold row numbers from 0 to {samples.count - 1}.",
        ) from None
    if rows.dtype != bool and mask.sum() < len(rows):
        raise InputError(f"Split {split_number} of ", Parameter("cv"), " lists a row twice.")
    return mask if samples.kept is None else mask[samples.kept]
