"""The `Dataset` that is fitted: aligned, without leaking columns, and with replicates grouped."""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd

from crossblock.analysis.columns import Target, load_columns, load_new_columns
from crossblock.analysis.prediction import order_responses
from crossblock.analysis.preparation.replicates import find_replicates
from crossblock.analysis.preparation.screening import screen_columns
from crossblock.data.alignment import SampleIndex, is_default_index
from crossblock.data.conversion import as_array, as_frame, as_table, is_lazy, validate_nonempty
from crossblock.data.dataset import Block, Dataset, StoredFrame, load_frame
from crossblock.data.labels import find_shared_labels
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import (
    InputError,
    Message,
    MessagePart,
    Parameter,
    emit_warning,
    format_count,
    format_labels,
)
from crossblock.models.base import Model
from crossblock.models.covariates.coding import read_covariates


def convert_block(data: TableLike, name: str) -> Block:
    """Label an array or a frame without copying it. A table that is read in chunks stays so."""
    if is_lazy(data):
        table = as_table(data, name)
        return StoredFrame(
            table.source, table.samples, table.variables, name, table.alleles, table.min_level_count
        )
    if (frame := as_frame(data)[0]) is None:
        values = as_array(data, name, vector=name != "X", dtype=None)
        frame = pd.DataFrame(values, copy=False).infer_objects()
    validate_nonempty(frame.shape, name)
    return frame


def _set_index(block: Block, index: pd.Index) -> Block:
    if isinstance(block, StoredFrame):
        return replace(block, samples=index)
    return block.set_axis(index)


def _align_block(samples: SampleIndex, data: TableLike, name: str) -> Block:
    return _set_index(convert_block(samples.align_rows(data, name), name), samples.index)


def _align_column(samples: SampleIndex, data: ColumnLike, name: str) -> pd.Series:
    column = pd.Series(samples.align_column(data, name)).set_axis(samples.index)
    return column.rename(name) if column.name is None else column


def create_dataset(
    task: str,
    X: TableLike | Dataset,
    y: TableLike | None,
    *,
    groups: ColumnLike | None,
    strata: ColumnLike | None,
    covariates: TableLike | None,
    adjusted_covariates: TableLike | None,
    supplementary: TableLike | None,
    new: TableLike | None,
    color_by: ColumnLike | None = None,
) -> Dataset:
    """Align the arguments of `run_analysis` with X. They override the fields of a `Dataset`."""
    if isinstance(X, Dataset):
        # The steps add entries to the log, which must not reach the caller's dataset.
        dataset, samples = replace(X, log=deepcopy(X.log)), SampleIndex(len(X.X), X.X.index)
    else:
        block = convert_block(X, "X")
        labels = block.index if isinstance(X, pd.DataFrame | pd.Series) else None
        labels = block.samples if isinstance(block, StoredFrame) else labels
        samples = SampleIndex(len(block), labels).inherit_labels(y)
        dataset = Dataset({"X": _set_index(block, samples.index)})
        log_size(dataset)
    blocks, fields = dict(dataset.blocks), {}
    if (y := dataset.y if y is None else y) is None:
        raise InputError("y is None. Pass the target, or the second table.")
    if task == "association":
        blocks["Y"] = _align_block(samples, y, "Y")
    elif task == "classification" or np.ndim(y) == 1:  # type: ignore[arg-type]
        fields["target"] = _align_column(samples, y, "y")
    else:
        fields["target"] = load_frame(_align_block(samples, y, "y"))
    if task != "association":
        blocks.pop("Y", None)
    if supplementary is not None:
        if task != "association":
            raise InputError(Parameter("supplementary"), " applies only to PLSC and PLSCA.")
        blocks["supplementary"] = _align_block(samples, supplementary, "supplementary")
    if isinstance(groups, str):
        if groups != "none":
            raise InputError(f"groups is '{groups}'. Pass a label for each sample, or 'none'.")
        # One group per row also disables the validation functions' grouping of exact copies.
        fields["groups"] = pd.Series(np.arange(samples.count), samples.index)
        groups = None
    for name, column in {"groups": groups, "color_by": color_by, "strata": strata}.items():
        if column is not None:
            fields[name] = _align_column(samples, column, name)
    if adjusted_covariates is not None:
        fields["adjusted_covariates"] = read_covariates(adjusted_covariates, samples)
    if covariates is not None:
        fields["covariates"] = load_frame(_align_block(samples, covariates, "checked_covariates"))
        dataset = _add_metadata(dataset, fields["covariates"])
    if new is not None:
        fields["new"] = Dataset({"X": convert_new_samples(new, dataset.X.columns)})
    return replace(dataset, blocks=blocks, **fields)


def add_new_target(dataset: Dataset, y: TableLike | None, groups: ColumnLike | None) -> Dataset:
    """Align the target and the groups of the new samples with them."""
    if y is None and groups is None:
        return dataset
    if (new := dataset.new) is None or dataset.target is None:
        raise InputError("new_y and new_groups need a predictive model, and the samples in new.")
    labels = None if is_default_index(new.X.index) else new.X.index
    samples = SampleIndex(len(new.X), labels).inherit_labels(y)
    if y is not None:
        target = load_frame(convert_block(samples.align_rows(y, "new_y"), "new_y"))
        new = replace(new, target=order_responses(target, pd.DataFrame(dataset.target).columns))
    if groups is not None:
        new = replace(new, groups=_align_column(samples, groups, "new_groups"))
    return replace(dataset, new=new)


def add_new_covariates(dataset: Dataset, covariates: TableLike | None) -> Dataset:
    """Give the new samples their `covariates`: by default, their columns of the same names."""
    new, adjusted = dataset.new, dataset.adjusted_covariates
    if new is None or adjusted is None:
        if covariates is not None:
            raise InputError("new_covariates needs both new and covariates.")
        return dataset
    if covariates is None and new.adjusted_covariates is not None:
        return dataset
    block = next(iter(new.blocks.values()))
    if covariates is None:
        covariates = load_new_columns(block, adjusted.columns, "new_covariates")
    samples = SampleIndex(len(block), None if is_default_index(block.index) else block.index)
    frame = read_covariates(covariates, samples).set_axis(block.index)
    return replace(dataset, new=replace(new, adjusted_covariates=frame))


def convert_new_samples(data: TableLike, variables: pd.Index) -> Block:
    """An array has the columns of X by position, including any that screening removes."""
    block = convert_block(data, "new")
    if not isinstance(block.columns, pd.RangeIndex) or block.shape[1] != len(variables):
        return block
    if isinstance(block, StoredFrame):
        return replace(block, variables=variables)
    return block.set_axis(variables, axis=1)


def _add_metadata(dataset: Dataset, columns: pd.DataFrame) -> Dataset:
    """`find_replicates` searches the metadata for a column of subjects."""
    if dataset.sample_metadata.shape[1]:
        columns = pd.concat([dataset.sample_metadata, columns], axis=1)
    return replace(dataset, sample_metadata=columns.loc[:, ~columns.columns.duplicated()])


def log_size(dataset: Dataset) -> None:
    n, p = dataset.X.shape
    dataset.log.facts |= {"n_samples": n, "n_variables": p}
    dataset.log.conclusion = f"X has {format_count(n, 'sample')} and {format_count(p, 'variable')}."


def get_typed_target(dataset: Dataset, model: Model) -> Target | None:
    """Return the target with class labels as text, which is how the checks recognise classes."""
    if dataset.target is not None and model.description.task == "classification":
        return dataset.target.astype(str)
    return dataset.target


def validate_class_sizes(dataset: Dataset, model: Model) -> None:
    """Raise `InputError` for a file's class of one sample, naming the options that omit it."""
    sizes = dataset.log.facts.get("classes", {})
    labels = [label for label, size in sizes.items() if size == 1]
    if labels and dataset.log.files and model.description.task == "classification":
        raise InputError(
            f"Class {format_labels(labels)} has only 1 sample, which can be neither modelled nor "
            "validated. ",
            Message("Leave it out with ", Parameter("classes"), " or ", Parameter("drop_samples")),
            ", or merge it with another class.",
        )


def configure_model(model: Model, dataset: Dataset) -> None:
    """Copy what `dataset` states about its variables to the parameters that are at the default."""
    parameters = model.get_params()
    values = {f"{side}_coding": dataset.codings.get(side.upper()) for side in "xy"}
    values["variable_groups"] = dataset.variable_groups
    if parameters.get("preprocess"):
        values["band_starts"] = dataset.band_starts or None  # type: ignore[assignment]
    for name in values.keys() & parameters.keys():
        is_default = parameters[name] is None or str(parameters[name]) == "auto"
        if is_default and values[name] is not None:
            model.set_params(**{name: values[name]})


def _describe_include(names: list[str]) -> MessagePart:
    return Message("To fit it, pass ", Parameter("include", names), ".")


def reject_columns(
    block: Block,
    target: Target | None,
    include: Collection[str],
    describe_override: Callable[[list[str]], MessagePart] = _describe_include,
) -> list[str]:
    """Return the columns of `block` that are not measurements, and warn of each."""
    reasons = screen_columns(block, target, include)
    if len(reasons) == block.shape[1]:
        raise InputError(
            f"No column is left to fit: {format_labels(reasons)} would be left out, as "
            f"{' or '.join(dict.fromkeys(reasons.values()))}. ",
            describe_override(list(reasons)),
        )
    for name, reason in reasons.items():
        text = f"Column '{name}' is left out, as it appears to be {reason}. "
        emit_warning(text, describe_override([name]))
    return list(reasons)


def screen_dataset(dataset: Dataset, model: Model, include: Collection[str]) -> Dataset:
    """Apply `reject_columns` to X and Y, unless `load_dataset` has screened them."""
    if dataset.roles.screen is not None:
        return dataset
    blocks = dict(dataset.blocks)
    keys = [key for key in ("Y", "X") if key in blocks]
    if unknown := [name for name in include if not any(name in blocks[k].columns for k in keys)]:
        raise InputError(Parameter("include"), f" names {format_labels(unknown)}: no such column.")
    for key in keys:
        block, target = blocks[key], get_typed_target(dataset, model)
        if not block.columns.is_unique:
            names = block.columns[block.columns.duplicated()].unique()
            raise InputError(f"{key} repeats the column {format_labels(names)}. Rename it.")
        if key == "X" and isinstance(blocks.get("Y"), pd.DataFrame):
            target = blocks["Y"]
        elif key == "X" and dataset.cells is not None:
            target = dataset.cells
        if names := reject_columns(block, target, [*dataset.included, *include]):
            blocks[key] = block.reindex(columns=block.columns.drop(names))
            dataset = _add_metadata(dataset, load_columns(block, pd.Index(names)))
            dataset = replace(dataset, blocks=blocks)
            subject = "Columns left out, as they are not measurements"
            dataset.log.add_entry("screened_columns", subject, names)
            log_size(dataset)
            restrict_parameters(model, key, block.columns, blocks[key].columns)
    return dataset


def restrict_parameters(model: Model, key: str, columns: pd.Index, kept: pd.Index) -> None:
    """Remove the screened columns of block `key` from the parameters that refer to columns."""
    parameters, is_kept = model.get_params(), find_shared_labels(columns, kept)
    for name in [f"{key.lower()}_coding", *["variable_groups"] * (key == "X")]:
        value = parameters.get(name)
        if isinstance(value, Mapping | pd.Series):
            screened = set(columns[~is_kept])
            model.set_params(**{name: {k: v for k, v in value.items() if k not in screened}})
        elif name == "variable_groups" and np.ndim(value) == 1 and len(value) == len(columns):
            model.set_params(**{name: np.asarray(value)[is_kept]})
    if key == "X" and parameters.get("preprocess"):
        # As in a file, a band starts after each omitted column.
        is_start = columns.isin(parameters["band_starts"] or ()) | ~np.r_[True, is_kept[:-1]]
        model.set_params(band_starts=kept[1:][is_start[is_kept][1:]].tolist() or None)


def group_replicates(dataset: Dataset, model: Model) -> Dataset:
    """Return `dataset` with the detected replicates as its groups, unless it has groups."""
    if dataset.groups is not None:
        return dataset
    tables = [dataset.blocks[key] for key in ("X", "Y") if key in dataset.blocks]
    target, covariates = get_typed_target(dataset, model), dataset.adjusted_covariates
    if dataset.cells is not None:  # the samples of a cell resemble one another, like a batch's
        covariates = pd.concat([covariates, dataset.cells.astype(str)], axis=1)
        covariates = covariates.loc[:, ~covariates.columns.duplicated()]
    replicates = find_replicates(tables, dataset.sample_metadata, target, covariates)
    if replicates is None:
        return dataset
    override = Parameter("groups", "none")
    emit_warning(replicates.format_note(), " ", override, " treats them as independent.")
    return replace(dataset, groups=replicates.groups)
