"""Binding covariates to a problem, and checking that residual variance remains."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import gammaln

from crossblock.core.arrays import Array
from crossblock.core.preprocessing.covariates import Covariates
from crossblock.data.types import TableLike
from crossblock.errors import InputError, Parameter, emit_warning, format_labels
from crossblock.models.covariates.coding import CovariateCoding, read_covariates
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.training import TargetEncoding

# A covariate determines a class if their ranges are disjoint, with a probability below this.
MAX_SEPARATION_PROBABILITY = 1e-6
MIN_RESIDUAL_DEGREES = 3


def bind_covariates(
    labelled: LabelledProblem, data: TableLike | None, *, is_checked: bool = True
) -> LabelledProblem:
    """Return the problem in which every resample adjusts X and Y for the covariates `data`."""
    if data is None:
        return labelled
    frame = read_covariates(data, labelled.samples)
    adjusted = _bind_frame(labelled, frame)
    if not is_checked:
        return adjusted
    _validate_rank(frame.columns, adjusted.problem.covariates)
    if determined := _find_determined_targets(adjusted):
        determining_names = [
            name
            for index, name in enumerate(frame.columns)
            if _find_determined_targets(_bind_frame(labelled, frame.iloc[:, [index]]))
        ]
        subject = f"Covariate {format_labels(determining_names)} determines"
        if not determining_names:
            subject = f"Together, covariates {format_labels(frame.columns)} determine"
        raise InputError(
            f"{subject} the target ({format_labels(determined)}), so no analysis can tell their "
            "effects apart, and nothing is left of it after the adjustment. Leave it out of ",
            Parameter("covariates"),
            ", and interpret any result as the effect of either.",
        )
    return adjusted


def validate_held_out_levels(labelled: LabelledProblem) -> None:
    """Reject a categorical covariate whose held-out levels never occur in the training rows."""
    coding, covariates = labelled.covariate_coding, labelled.problem.covariates
    groups = labelled.problem.units.groups
    if coding is None or groups is None or covariates.subjects is not None:
        return
    names = coding.names[[levels is not None for levels in coding.levels]]
    for name, codes, count in zip(names, covariates.codes, covariates.level_counts, strict=True):
        if len(np.unique(groups * count + codes)) == count:
            raise InputError(
                f"Each level of covariate '{name}' lies within one group, so a fold cannot learn "
                "its effect on the groups that it holds out. Leave it out of ",
                Parameter("covariates"),
                ", or choose other ",
                Parameter("groups"),
                ".",
            )


def _bind_frame(labelled: LabelledProblem, frame: pd.DataFrame) -> LabelledProblem:
    coding = CovariateCoding.from_frame(frame)
    problem = labelled.problem.replace_covariates(coding.encode_frame(frame))
    return replace(labelled, problem=problem, covariate_coding=coding)


def _validate_rank(names: pd.Index, covariates: Covariates) -> None:
    n, rank = covariates.codes.shape[1], covariates.rank
    summary = (
        f"Adjusting for {format_labels(names)} takes {rank:,} of the {n - 1:,} degrees of freedom"
    )
    if n - 1 - rank < MIN_RESIDUAL_DEGREES:
        raise InputError(f"{summary}, which leaves too few. Use fewer covariates.")
    if rank > n / 2:
        emit_warning(f"{summary}, so only a strong effect can be detected.")


def _find_determined_targets(labelled: LabelledProblem) -> list[object]:
    """Return the classes, responses or variables of Y that are functions of the covariates."""
    problem = labelled.problem
    is_determined = problem.find_determined_targets()
    if isinstance(labelled.encoding, TargetEncoding):
        if problem.strata is not None and problem.covariates.subjects is None:
            is_determined |= _find_separated_classes(problem.covariates.numbers, problem.strata)
        labels, Y = labelled.encoding.target.labels, labelled.encoding.target.Y.table[0]
        return list(labels[is_determined & (Y.max(axis=1) > Y.min(axis=1))])
    encoder = labelled.encoding[1].encoder
    by_variable = pd.Series(is_determined).groupby(encoder.variable_indices).all()
    return list(encoder.variables[by_variable.index[by_variable]])


def _find_separated_classes(numbers: Array, classes: Array) -> Array:
    """Whether a threshold on one of the `numbers` (c, n) separates each class from all others."""
    sizes = np.bincount(classes)
    log_counts = gammaln(len(classes) + 1) - gammaln(sizes + 1) - gammaln(len(classes) - sizes + 1)
    members = [numbers[:, classes == code] for code in range(len(sizes))]
    low = np.array([values.min(axis=1) for values in members])
    high = np.array([values.max(axis=1) for values in members])
    # The class's own range is the only one that reaches that far.
    is_highest = (high[None] >= low[:, None]).sum(axis=1) == 1
    is_lowest = (low[None] <= high[:, None]).sum(axis=1) == 1
    is_unlikely = 2 * np.exp(-log_counts) < MAX_SEPARATION_PROBABILITY
    return (is_highest | is_lowest).any(axis=1) & is_unlikely
