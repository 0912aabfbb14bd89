"""The rows that a model is fitted on: empty rows, sample weights and subjects."""

from typing import cast

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.pls.response import Response
from crossblock.core.preprocessing.normalization import subtract_subject_means
from crossblock.core.resampling import ResamplingUnits
from crossblock.data.alignment import SampleIndex, get_row_labels
from crossblock.data.conversion import as_array, as_table
from crossblock.data.table import Table
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError, Parameter, emit_warning, format_labels


def drop_further_samples(data: TableLike, samples: SampleIndex) -> TableLike:
    """If labelled `data` has all training `samples`, drop and name its other rows."""
    labels = get_row_labels(data)
    if samples.labels is None or labels is None or len(labels) <= samples.count:
        return data
    if (is_known := labels.isin(samples.labels)).all() or not samples.labels.isin(labels).all():
        return data
    emit_warning(
        f"The model was not fitted on sample {format_labels(labels[~is_known])}, so the "
        "supplementary values of such samples are ignored."
    )
    return cast("Table", data).take(np.flatnonzero(is_known))


def warn_empty_samples(table_name: str, labels: pd.Index) -> None:
    if len(labels):
        emit_warning(
            f"In {table_name}, nothing is observed of sample {format_labels(labels)}; it counts "
            "as average."
        )


def warn_empty_variables(table_name: str, labels: pd.Index) -> None:
    if len(labels):
        emit_warning(
            f"In {table_name}, nothing is observed of variable {format_labels(labels)}, so the "
            "model gives it no weight."
        )


def parse_sample_weight(sample_weight: ColumnLike | None, samples: SampleIndex) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(samples.count, sample_weight)
    column = np.asarray(samples.align_column(sample_weight, "sample_weight"))
    weights = as_array(column, "sample_weight", vector=True)[:, 0].astype(np.float64)
    is_invalid = ~np.isfinite(weights) | (weights < 0)
    if is_invalid.any():
        raise InputError(
            Parameter("sample_weight"),
            f" is negative or infinite for {format_labels(samples.index[is_invalid])}.",
        )
    if np.count_nonzero(weights) == 0 or (weights.sum() == 1 and weights.max() == 1):
        raise InputError(
            Parameter("sample_weight"), " is zero for all samples, or for all but one."
        )
    if (weights % 1).any():
        # Integers count repetitions of a row. Other weights are relative, with a mean of 1.
        weights *= np.count_nonzero(weights) / weights.sum()
    return weights


def factorize_subjects(
    groups: ColumnLike | None, samples: SampleIndex, Y: Response | None = None
) -> Array:
    """Number the subjects whose means are to be subtracted."""
    if groups is None:
        raise InputError(
            "A within-subject model needs ",
            Parameter("groups"),
            ", the subject of each row: it works on each row's difference from its subject's mean.",
        )
    subjects, names = pd.factorize(samples.align_column(groups, "groups"))
    units = ResamplingUnits(len(subjects), subjects)
    if Y is not None and units.reduce_to_units(Y.table[0].T) is not None:
        raise InputError(
            "The target is constant within each subject, so subtracting the subjects' means would "
            "remove all information about it. Keep ",
            Parameter("groups"),
            ", but leave out ",
            Parameter("within_subject", True),
            ".",
        )
    has_single_row = np.bincount(subjects) == 1
    if has_single_row.all():
        raise InputError(
            "Each subject has a single row, so nothing is left once its mean is subtracted."
        )
    if has_single_row.any():
        emit_warning(
            f"Subject {format_labels(names[has_single_row])} has a single row, which is zero after "
            "centring, so its scores and prediction are uninformative."
        )
    return subjects


def within_subject(X: TableLike, groups: ColumnLike) -> pd.DataFrame | Array:
    """Subtract from each row the mean of its subject's rows (Westerhuis et al. 2010).

    The models apply this in both fitting and prediction with ``within_subject=True``.

    Parameters
    ----------
    X : table of shape (n_samples, n_variables)
        Missing cells stay missing.
    groups : (n_samples,)
        The subject of each row.

    Returns
    -------
    A DataFrame if X has column names, else an array, of the same shape.

    Examples
    --------
    >>> within_subject([[1.0], [3.0], [10.0], [20.0]], ["a", "a", "b", "b"]).ravel()
    array([-1.,  1., -5.,  5.])
    """
    table = as_table(X)
    table.to_matrix().validate_finite()
    subjects = factorize_subjects(groups, SampleIndex(table.shape[0], table.samples))
    centred = subtract_subject_means(np.asarray(table), subjects)
    if table.variables is None:
        return centred
    return pd.DataFrame(centred, table.samples, table.variables)
