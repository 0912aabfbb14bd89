"""Validating the permutations that a user passes as `permute`."""

import numpy as np
from numpy.typing import ArrayLike

from crossblock.core.arrays import Array
from crossblock.core.permutation_schemes import GivenPermutationScheme, remove_from_cycles
from crossblock.data.alignment import SampleIndex
from crossblock.errors import InputError, Parameter

PERMUTE = Parameter("permute")


def parse_permutations(
    permute: ArrayLike, samples: SampleIndex, strata: Array | None, unit_count: int
) -> GivenPermutationScheme:
    """The scheme for the kept `samples`, from permutations of all rows of X."""
    orders = _convert_to_indices(permute, samples.count)
    if samples.kept is not None:
        orders = samples.kept.searchsorted(
            remove_from_cycles(orders, samples.kept)[:, samples.kept]
        )
    if strata is not None and (is_crossing := (strata[orders] != strata).any(axis=1)).any():
        raise InputError(
            f"Row {is_crossing.argmax()} (from 0) of ",
            PERMUTE,
            " moves a sample out of its stratum. Correct it, or leave out ",
            Parameter("strata"),
            ".",
        )
    return GivenPermutationScheme(orders, unit_count)


def _convert_to_indices(permute: ArrayLike, sample_count: int) -> Array:
    try:
        values = np.asarray(permute)
    except ValueError:
        values = np.empty(0)  # rows of unequal length
    if values.ndim != 2 or values.dtype.kind not in "iuf" or not values.size:
        raise InputError(
            PERMUTE,
            " must be 'auto', 'within', 'between', or an integer array with a row for each "
            "permutation and a column for each sample.",
        )
    if values.shape[1] != sample_count:
        hint = " Transpose it." if len(values) == sample_count else ""
        raise InputError(
            PERMUTE,
            f" has {values.shape[1]:,} columns, but there are {sample_count:,} samples.{hint}",
        )
    ordered = np.sort(values, axis=1)
    if (is_invalid := (ordered != np.arange(sample_count)).any(axis=1)).any():
        remedy = "Match rotated positions one to one, so that no sample is used twice."
        if (ordered == np.arange(1, sample_count + 1)).all():
            remedy = "It counts from 1: subtract 1."
        elif (
            len(values) == sample_count
            and (np.sort(values.T, axis=1) == np.arange(sample_count)).all()
        ):
            remedy = "Transpose it."
        raise InputError(
            f"Row {is_invalid.argmax()} (from 0) of ",
            PERMUTE,
            f" is not a permutation: it must contain each index from 0 to {sample_count - 1} "
            f"once. {remedy}",
        )
    return values.astype(np.intp)
