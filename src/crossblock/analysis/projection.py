"""Projecting supplementary variables and new samples on a PLSC or PLSCA model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Number
from pathlib import Path

import pandas as pd

from crossblock.analysis.result import Result, Section
from crossblock.core.arrays import Array
from crossblock.data.dataset import Block, Coding, Dataset
from crossblock.errors import InputError, emit_warning, format_count, format_labels
from crossblock.io import ReadOptions, load_dataset, log_codings
from crossblock.io.missing_values import find_empty_rows
from crossblock.models.coding import Frame
from crossblock.models.coding.inference import infer_coding
from crossblock.models.deflated.base import DeflatedModel
from crossblock.models.deflated.regression import PLSCARegression
from crossblock.models.descriptive import SUPPLEMENTARY_NAME, DescriptiveModel
from crossblock.models.pairs import SupplementaryVariables

DISPLAYED_COMPONENT_COUNT = 3


def run_projection(model: DescriptiveModel, datasets: Mapping[str, Dataset]) -> Result:
    """Project the `datasets` under the keys "supplementary", "x" and "y"."""
    result, phrases, blocks, sources = Result(), [], {}, {}
    result.summary |= {"model": type(model).__name__, "n_components": model.n_components_}
    for key, dataset in datasets.items():
        result.log.merge_log(dataset.log, key)
        if key == "supplementary":
            add_supplementary(result, model, dataset.blocks[key], dataset.codings[key])
            phrases.append(format_count(dataset.blocks[key].shape[1], "supplementary variable"))
        else:
            blocks[key.upper()], sources[key.upper()] = dataset.X, dataset
            phrases.append(f"{format_count(len(dataset.X), 'sample')} of {key.upper()}")
    add_samples(result, model, blocks, sources)
    result.conclusion = [f"Projected {' and '.join(phrases)}."]
    return result


def load_new_samples(
    model: DescriptiveModel, side: str, paths: Sequence[Path], options: ReadOptions
) -> Dataset:
    """Read new rows of the `side` "x" or "y", with the training levels of its text variables."""
    if side not in model.description.sides:
        raise InputError(f"{model.description.name} has no Y. Project new samples of X alone.")
    design = model._design if "y" in model.description.sides else None
    variables = model.variables_ if side == "x" else model.y_variables_
    # A model that was fitted in Python may have levels, such as True, that a file holds as text.
    levels_by_text = {
        variable: {str(level): level for level in levels}
        for variable, levels in (model.x_levels_ if side == "x" else model.y_levels_).items()
        if any(isinstance(level, bool) or not isinstance(level, Number) for level in levels)
    }
    labels = {variable: list(levels) for variable, levels in levels_by_text.items()}
    new = load_dataset(
        paths,
        variables=variables.tolist(),
        covariate_labels=model._covariate_labels,
        cell_labels=dict(zip(design.factors, design.levels, strict=True)) if design else {},
        levels=labels,
        checkboxes=model._checkboxes,
        quantities=model._quantities,
        options=options,
    )
    for variable, levels in levels_by_text.items():
        if isinstance(new.X, pd.DataFrame) and list(levels) != list(levels.values()):
            new.X[variable] = [levels.get(text, text) for text in new.X[variable]]
    return new


def predict_coded_files(
    model: DeflatedModel, paths: Sequence[Path], options: ReadOptions
) -> Iterator[tuple[pd.DataFrame, Dataset]]:
    """As `predict_files`, in one chunk."""
    new = load_new_samples(model, "x", paths, options)
    table = tabulate_coded_predictions(model, new.X, new.adjusted_covariates)
    if len(outside := model.outside_range(new.X)):
        _warn_of_extrapolation(outside)
    yield table, new


def tabulate_coded_predictions(
    model: DeflatedModel, X: Block, covariates: pd.DataFrame | None
) -> pd.DataFrame:
    """Each variable's prediction, and then that of each level or pole. An empty row has none."""
    variables, sources = model.predict_variables(X, covariates=covariates), model.y_owners_
    coded = pd.DataFrame(model._predict_coded(X, None, covariates), variables.index, sources.index)
    levels = coded.loc[:, sources.duplicated(keep=False).to_numpy()]
    table = pd.concat([variables.add_prefix("prediction_"), levels.add_prefix("coded_")], axis=1)
    table = table.reset_index(drop=True)
    return table[~find_empty_rows(X)].reindex(table.index).set_axis(X.index.rename("id"))


def add_supplementary(
    result: Result, model: DescriptiveModel, block: Block, coding: Coding
) -> SupplementaryVariables:
    """Project the variables of `block`, and add their six tables."""
    projected = model.supplementary_variables(block, coding)
    if model.description.variant == "correspondence":
        codings = infer_coding(Frame.from_input(block, SUPPLEMENTARY_NAME), coding, "coding")[0]
        log_codings(result.log, block, codings.names.to_dict(), "supplementary")
    for name, values in vars(projected).items():
        result.tables[f"supplementary_{name}"] = values.rename_axis("variable")
    sides = {"X ": projected.x_correlations, "Y ": projected.y_correlations}
    parts = [part.iloc[:, :DISPLAYED_COMPONENT_COUNT].add_prefix(k) for k, part in sides.items()]
    lines = ["Their correlations with the first latent variables of the training samples:"]
    displayed = pd.concat(parts, axis=1).rename_axis("variable")
    result.sections.append(Section("Supplementary variables", lines, displayed))
    return projected


def add_samples(
    result: Result,
    model: DescriptiveModel,
    blocks: Mapping[str, Block],
    sources: Mapping[str, Dataset],
    prefix: str = "",
) -> dict[str, pd.DataFrame]:
    """Project new rows of the `blocks` "X" and "Y". Return their scores, under "x" and "y".

    Each block's covariates and cells are those of its dataset in `sources`.
    """
    scores, X, Y = {}, blocks.get("X"), blocks.get("Y")
    transforms: dict[str, Callable[..., Array]] = {"x": model.transform, "y": model.transform_y}
    if isinstance(model, DeflatedModel) and X is not None:
        result.tables[f"{prefix}predictions"] = tabulate_coded_predictions(
            model, X, sources["X"].adjusted_covariates
        )
        if isinstance(model, PLSCARegression) and Y is not None and Y.index.equals(X.index):
            transforms["y"] = partial(model.transform_y, X=X)
    for side, transform in transforms.items():
        if (block := blocks.get(side.upper())) is not None:
            source = sources[side.upper()]
            cells = {} if source.cells is None else {"cells": source.cells}
            table = pd.DataFrame(
                transform(block, covariates=source.adjusted_covariates, **cells),
                block.index.rename("id"),
                model.x_scores_.columns,
            )
            scores[side] = result.tables[f"{prefix}{side}_scores"] = table
            title = f"Scores of the new samples in {side.upper()}"
            result.sections.append(Section(title, (), table.iloc[:, :DISPLAYED_COMPONENT_COUNT]))
    if scores and len(outside := model.outside_range(X, Y)):
        result.tables["outside_range"] = outside.set_index("sample").rename_axis("id")
        _warn_of_extrapolation(outside)
    return scores


def _warn_of_extrapolation(outside: pd.DataFrame) -> None:
    first = outside.iloc[0]
    emit_warning(
        f"New samples have {format_count(len(outside), 'value')} outside the training range, in "
        f"{format_labels(outside['variable'].unique())}, so their scores extrapolate. Sample "
        f"'{first['sample']}' has {first['value']:g} for '{first['variable']}', which ranged from "
        f"{first['low']:g} to {first['high']:g}."
    )
