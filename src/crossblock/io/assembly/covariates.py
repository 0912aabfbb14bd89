"""Reading the covariates that a model is adjusted for."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from crossblock.data.dataset import Dataset
from crossblock.errors import InputError, format_labels
from crossblock.io.assembly.model_variables import match_variables
from crossblock.io.joining import JoinedTables
from crossblock.io.missing_codes import validate_missing_codes
from crossblock.io.options import LayoutHints
from crossblock.io.parsed_table import find_text_columns

# For each covariate, its labels if they are text; none for numbers.
type CovariateLabels = Mapping[Hashable, Sequence[str]]


def read_training_covariates(
    joined: JoinedTables, names: list[str], samples: pd.Index
) -> pd.DataFrame:
    """The columns `names` of those `samples` that have them all. The others are logged."""
    frame = _parse_covariates(joined, names, samples)
    for name, column in frame.items():
        mask, reason = column[samples].isna(), f"with no '{name}' to adjust for"
        samples = joined.drop_samples(samples, mask, "samples_without_covariates", reason)
    return frame.reindex(samples)


def _read_model_columns(
    joined: JoinedTables, labels: CovariateLabels, role: str
) -> pd.DataFrame | None:
    if not labels:
        return None
    matches: dict[Hashable, str] = {}
    for table in joined.tables:
        matches = match_variables(table, list(labels)) | matches
    if absent := [name for name in labels if name not in matches]:
        raise InputError(
            f"The model {role} {format_labels(labels)}, but "
            f"{' or '.join(table.name for table in joined.tables)} has no column "
            f"{format_labels(absent)}. Add it for the new samples."
        )
    columns = {
        name: joined.parse_labels(matches[name], known).reindex(joined.main.ids)
        if known
        else _parse_covariates(joined, [matches[name]], joined.main.ids)[matches[name]]
        for name, known in labels.items()
    }
    return pd.DataFrame(columns, joined.main.ids)


def read_model_design(
    joined: JoinedTables, covariates: CovariateLabels, cells: CovariateLabels
) -> Dataset:
    """A fitted model's `covariates` and `cells` for the main table's samples, without blocks."""
    adjusted = _read_model_columns(joined, covariates, "is adjusted for")
    cell_columns = _read_model_columns(joined, cells, "has cells of")
    return Dataset({}, adjusted_covariates=adjusted, cells=cell_columns)


def read_design_like(joined: JoinedTables, training: Dataset) -> Dataset:
    """`read_model_design` for the model that will be fitted to `training`."""
    return read_model_design(joined, get_labels(training), _get_cell_labels(training))


def _get_cell_labels(dataset: Dataset) -> CovariateLabels:
    """Behavioural PLSC scales new samples within their cells."""
    if dataset.cells is None or "Y" not in dataset.blocks:
        return {}
    return {name: list(column.unique()) for name, column in dataset.cells.items()}


def extend_hints(hints: LayoutHints, dataset: Dataset) -> LayoutHints:
    """`hints` for a file of new samples, in which no covariate of `dataset` holds the IDs."""
    columns = {**get_labels(dataset), **_get_cell_labels(dataset)}
    labels = {str(name): known for name, known in columns.items()}
    text = [name for name, known in labels.items() if known]
    return replace(hints, variables=[*hints.variables, *labels], labels=[*hints.labels, *text])


def get_labels(dataset: Dataset) -> CovariateLabels:
    if (covariates := dataset.adjusted_covariates) is None:
        return {}
    text = find_text_columns(covariates)
    return {n: list(c.dropna().unique()) if n in text else [] for n, c in covariates.items()}


def _parse_covariates(joined: JoinedTables, names: list[str], samples: pd.Index) -> pd.DataFrame:
    table = joined.gather_columns(names)
    # Batches may be called 1, 2 and 2b. The model rejects text among a measurement's numbers.
    frame = table.parse_values(samples, lenient=set(names))
    validate_missing_codes(frame, table)
    return frame
