"""The cells of a design in an analysis: as its input, and as its section."""

from dataclasses import replace

import pandas as pd

from crossblock.analysis.columns import load_new_columns
from crossblock.analysis.result import AnalysisResult, Section
from crossblock.data.alignment import SampleIndex
from crossblock.data.dataset import Block, Dataset
from crossblock.data.types import TableLike
from crossblock.errors import InputError, Parameter
from crossblock.models.base import Model
from crossblock.models.cells.design import read_factors
from crossblock.models.cells.mean_centered import MeanCenteredPLSC
from crossblock.models.plsc import PLSC

DISPLAYED_COMPONENT_COUNT = 3


def add_cells(
    dataset: Dataset, model: Model, cells: TableLike | None, new_cells: TableLike | None
) -> Dataset:
    """Align the cells with the samples. Those of mean-centred PLSC arrive as the block Y."""
    if isinstance(model, MeanCenteredPLSC):
        blocks = dict(dataset.blocks)
        if dataset.cells is not None and dataset.roles.cells and dataset.roles.has_y:
            raise InputError("Mean-centred PLSC has no Y. To relate X to Y within cells, use PLSC.")
        dataset = replace(dataset, cells=_align_cells(blocks.pop("Y"), dataset.X), blocks=blocks)
    elif cells is not None:
        dataset = replace(dataset, cells=_align_cells(cells, dataset.X))
    if dataset.cells is not None and not isinstance(model, PLSC | MeanCenteredPLSC):
        raise InputError(
            Parameter("cells"),
            f" applies to PLSC and mean-centred PLSC, not to {model.description.name}.",
        )
    if (new := dataset.new) is None or dataset.cells is None or not isinstance(model, PLSC):
        if new_cells is not None:
            raise InputError("new_cells needs a PLSC with both new and cells.")
        return dataset
    if new_cells is None and new.cells is not None:
        return dataset
    block = next(iter(new.blocks.values()))
    if new_cells is None:
        new_cells = load_new_columns(block, dataset.cells.columns, "new_cells")
    return replace(dataset, new=replace(new, cells=_align_cells(new_cells, block)))


def _align_cells(cells: TableLike, block: Block) -> pd.DataFrame:
    return read_factors(cells, SampleIndex(len(block), block.index)).set_axis(block.index)


def summarize_cells(result: AnalysisResult) -> None:
    model = result.model
    if not isinstance(model, PLSC | MeanCenteredPLSC) or model.cells_.empty:
        return
    sizes = model.cells_.value_counts(sort=False)
    result.summary["cells"], result.tables["cells"] = sizes, model.cells_.rename_axis("id")
    lines = [f"Samples: {', '.join(f'{cell} ({size:,})' for cell, size in sizes.items())}."]
    if isinstance(model, PLSC):
        table = result.tables["y_correlations"] = model.y_correlations_.rename_axis("variable")
        lines.append("Each cell's training correlations of Y with the latent variables of X:")
    elif len(model.contrasts_):
        table, result.summary["contrasts"] = model.y_weights_, model.contrasts_
        names = ", ".join(f"{h} is {name}" for h, name in model.contrasts_.items())
        lines.append(f"Each component is a contrast: {names}. Their weights:")
    else:
        table = model.y_factor_scores_
        lines.append("Each cell's centred mean score:")
    result.sections.insert(1, Section("Cells", lines, table.iloc[:, :DISPLAYED_COMPONENT_COUNT]))
