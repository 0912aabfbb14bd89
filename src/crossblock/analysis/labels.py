"""The variables' annotations and labels in an analysis: on the model, and in its table."""

from collections.abc import Hashable
from dataclasses import replace

import pandas as pd

from crossblock.analysis.result import AnalysisResult
from crossblock.data.conversion import as_frame
from crossblock.data.dataset import Dataset
from crossblock.data.labels import find_shared_labels, replace_ids
from crossblock.data.selectors import deduplicate_names
from crossblock.data.types import TableLike
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.io.annotations.labels import add_labels
from crossblock.models.descriptive import DescriptiveModel

_ANNOTATIONS = Parameter("annotations")


def annotate_dataset(
    dataset: Dataset, annotations: TableLike | None, label_by: str | None
) -> Dataset:
    """Apply the arguments of `run_analysis`, which override the dataset's own."""
    if annotations is not None:
        frame = _align_annotations(annotations, dataset.X.columns)
        dataset = replace(
            dataset, variable_annotations={**dataset.variable_annotations, "X": frame}
        )
    elif label_by is None:
        return dataset
    dataset.log.entries = [e for e in dataset.log.entries if e.kind != "variable_labels"]
    return add_labels(dataset, label_by)


def _align_annotations(annotations: TableLike, variables: pd.Index) -> pd.DataFrame:
    """Match the IDs as text, by the index or else by the first column that has most of them."""
    if isinstance(annotations, pd.Series | dict):
        annotations = pd.Series(annotations).to_frame("label")
    if (frame := as_frame(annotations)[0]) is None:
        raise InputError(_ANNOTATIONS, " must be a DataFrame, or a Series or dict of labels.")
    frame, ids = frame.rename(columns=str), variables.map(str)
    frame = frame.set_axis(deduplicate_names(frame.columns.tolist()), axis=1)
    if not find_shared_labels(ids, frame.index.map(str)).all():
        candidates = [frame, *(frame.set_index(name) for name in frame.columns)]
        frame = max(candidates, key=lambda c: find_shared_labels(ids, c.index.map(str)).sum())
    keys = frame.index.map(str)
    if not (is_used := find_shared_labels(keys, ids)).any():
        raise InputError(
            _ANNOTATIONS,
            f" has the index {format_labels(keys, 3)}, but the variables of X are "
            f"{format_labels(ids, 3)}. Index it by variable.",
        )
    if len(repeated := keys[is_used & keys.duplicated()]):
        raise InputError(_ANNOTATIONS, f" has several rows for {format_labels(repeated.unique())}.")
    return frame.set_axis(keys)[is_used].reindex(ids).set_axis(variables.rename("variable"))


def label_model(result: AnalysisResult) -> None:
    """Give the fitted model its labels. The coded column ``M1.high`` becomes ``urea.high``."""
    model, labels = result.model, {}
    for key, series in result.dataset.variable_labels.items():
        mapping: dict[Hashable, str] = dict(
            zip(series.index.tolist(), series.tolist(), strict=True)
        )
        if isinstance(model, DescriptiveModel):
            sources = model.x_owners_ if key == "X" else model.y_owners_
            for column, source in sources.items():
                if column != source and source in series.index:
                    level = str(column).removeprefix(str(source))
                    mapping.setdefault(column, mapping[source] + level)
        labels[key.lower()] = mapping
    model._set_labels(labels)


def label_rows(result: AnalysisResult, table: pd.DataFrame) -> pd.Index:
    """The label of each row of a table of variables. Its column `table`, if any, is X or Y."""
    labels = replace_ids(result.model._labels, "x", table.index)
    if "table" in table and not result.model.description.is_predictive:
        y_labels = replace_ids(result.model._labels, "y", table.index)
        labels = labels.where(table["table"] == "X", y_labels)
    return labels.rename(table.index.name)


def add_label_column(result: AnalysisResult) -> None:
    """Insert the labels after the IDs in the table of variables."""
    if result.model._labels:
        table = result.tables["variables"].copy()
        labels = label_rows(result, table)
        if "label" in table and result.log.get_names("variable_labels") == ["label"]:
            del table["label"]
        table.insert(0, "label", labels.map(str), allow_duplicates=True)
        result.tables["variables"] = table.set_axis(deduplicate_names(list(table)), axis=1)
