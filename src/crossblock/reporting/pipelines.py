"""The last step of a fitted Pipeline, as the model of a report."""

from copy import copy
from dataclasses import replace

import pandas as pd
lazy from sklearn.pipeline import Pipeline

from crossblock.data.types import TableLike
from crossblock.models.base import Model
from crossblock.models.pairs import DescriptiveFit
from crossblock.validation.pipeline import get_output_names, transform_rows


def label_last_step(
    model: Model, steps: Pipeline, X: TableLike | None
) -> tuple[Model, pd.DataFrame | None]:
    """A copy of `model` with the labels that `steps` dropped, and their output for the raw `X`."""
    record, names = model._fitted, get_output_names(steps)
    if (
        isinstance(X, pd.DataFrame)
        and record.samples.labels is None
        and len(X) == record.samples.count
    ):
        record = replace(record, samples=replace(record.samples, labels=X.index))
    if names is not None and isinstance(record, DescriptiveFit):
        x, y = record.encoders
        encoders, has_names = (replace(x, variables=names), y), (True, record.has_names[1])
        record = replace(record, encoders=encoders, has_names=has_names)
    elif names is not None:
        record = replace(record, variables=names)
    labelled = copy(model)
    labelled._record = record
    if X is None:
        return labelled, None
    rows = transform_rows(steps, X)
    if not isinstance(X, pd.DataFrame) and record.samples.labels is not None:
        rows = rows.set_axis(record.samples.labels)
    return labelled, rows
