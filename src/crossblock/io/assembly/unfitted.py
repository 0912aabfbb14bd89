"""The samples that a predictive model is not fitted to: a test set, or those of another file."""

from dataclasses import replace

import pandas as pd

from crossblock.data.dataset import Block, ColumnRoles, Dataset, FilePath
from crossblock.data.selectors import to_list
from crossblock.errors import InputError, Parameter, emit_warning
from crossblock.io.assembly import conditions, covariates, model_variables
from crossblock.io.checkboxes import fill_checkboxes
from crossblock.io.joining import JoinedTables
from crossblock.io.parsed_table import ParsedTable
from crossblock.io.reader import FileReader


def read_rows(table: ParsedTable, samples: pd.Index, dataset: Dataset) -> Block:
    """The variables of `dataset` for other `samples` of its `table`."""
    variables = dataset.X.columns.tolist()
    if (stored := table.get_stored(samples, variables)) is not None:
        return stored
    rows = table.parse_values(samples, variables, numeric=set(variables))
    return fill_checkboxes(rows, table, rows.columns.intersection(dataset.checkboxes).tolist())


def read_samples(
    joined: JoinedTables, table: ParsedTable, samples: pd.Index, dataset: Dataset
) -> Dataset:
    """`read_rows`, with the covariates of those `samples`."""
    adjusted = covariates.read_design_like(joined, dataset).adjusted_covariates
    adjusted = None if adjusted is None else adjusted.reindex(samples)
    return Dataset({"X": read_rows(table, samples, dataset)}, adjusted_covariates=adjusted)


def split_test_set(
    joined: JoinedTables, roles: ColumnRoles, samples: pd.Index
) -> tuple[pd.Index, pd.Index]:
    """The training `samples`, and those that satisfy every condition of `roles.test_set`."""
    if not roles.test_set:
        return samples, samples[:0]
    if roles.new is not None:
        raise InputError("Give either ", Parameter("test_set"), " or ", Parameter("new"), ".")
    is_test = conditions.match_conditions(joined, "test_set", roles.test_set)[samples]
    if not is_test.any():
        raise InputError(Parameter("test_set"), " matches none of the samples to analyse.")
    training = joined.drop_samples(samples, is_test, "test_samples", "as the test set")
    return training, samples[is_test]


def read_new_file(
    reader: FileReader, path: FilePath, training: JoinedTables, dataset: Dataset
) -> Dataset:
    """The variables of `dataset` in another file, with any target, groups and covariates."""
    variables, roles = dataset.X.columns.tolist(), dataset.roles
    targets, groups = _get_targets(dataset), to_list(roles.groups)
    labels = groups + ([] if roles.task == "regression" else targets)
    hints = model_variables.create_hints(variables, labels)
    hints = replace(hints, variables=to_list(hints.variables, targets, groups), targets=targets)
    table = reader.read_new_samples(path, covariates.extend_hints(hints, dataset))
    block = model_variables.read_block(table, variables, checkboxes=dataset.checkboxes)
    joined = training.join_new_samples(table)
    new = replace(covariates.read_design_like(joined, dataset), blocks={"X": block})
    for source in joined.tables:
        if len(matches := model_variables.match_variables(source, targets)) == len(targets):
            return add_target(new, joined, list(matches.values()), dataset)
    return new


def _get_targets(dataset: Dataset) -> list[str]:
    return list(pd.DataFrame(dataset.target).columns)


def add_target(new: Dataset, joined: JoinedTables, names: list[str], dataset: Dataset) -> Dataset:
    """`new` with the target in the columns `names`, and with its groups if `joined` has them."""
    samples, groups = new.X.index, dataset.roles.groups
    try:
        if dataset.roles.task == "regression":
            y = joined.parse_responses(names, samples)
            y = y.set_axis(_get_targets(dataset), axis=1) if len(names) > 1 else y
        else:
            y = joined.parse_labels(names[0], to_list(pd.Series(dataset.target).unique()))[samples]
    except InputError as error:  # A placeholder for unknown targets must not prevent predictions.
        emit_warning(f"{joined.main.name} is not scored as a test set. {error}")
        return new
    if pd.DataFrame(y).isna().all(axis=None):
        return new
    if groups and joined.name_index.find_index(groups) is not None:
        new = replace(new, groups=joined.parse_labels(groups)[samples].fillna(samples.to_series()))
    return replace(new, target=y)
