"""The table of a multiblock model's results for new samples."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from crossblock.analysis.notes import suppress_notes
from crossblock.analysis.prediction import create_roles, fill_covariates, tabulate_scores
from crossblock.core.metrics import compute_margins
from crossblock.data.dataset import Dataset, Selector
from crossblock.io import ReadOptions
from crossblock.io.assembly.blocks import load_new_blocks
from crossblock.models.multiblock.model import MultiblockPLSDA


def predict_block_files(
    model: MultiblockPLSDA,
    paths: Sequence[Path],
    options: ReadOptions,
    target: Selector,
    groups: str | None,
) -> Iterator[tuple[pd.DataFrame, Dataset]]:
    """As `predict_files`, in one chunk: a sample's rows may be anywhere in each block's file."""
    roles = create_roles(model, target, groups if target else None)
    dataset = load_new_blocks(paths, model._block_variables, roles, options)
    yield tabulate_block_predictions(model, dataset), dataset


@suppress_notes("Nothing is observed of sample")  # Their output rows are empty instead.
def tabulate_block_predictions(model: MultiblockPLSDA, dataset: Dataset) -> pd.DataFrame:
    """As `tabulate_predictions`, with the `blocks` that each prediction used."""
    covariates, is_incomplete = dataset.adjusted_covariates, np.zeros(len(dataset.X), bool)
    if covariates is not None:
        covariates, is_incomplete = fill_covariates(covariates)
    projection = model._project_blocks(dataset.X, covariates)
    margins = compute_margins(model._apply_average(projection, model.distance_)).T
    table = tabulate_scores(projection.mean_scores)
    table.insert(0, "prediction", model.classes_[margins.argmax(axis=1)])
    table.insert(1, "blocks", ["+".join(model._names[mask]) for mask in projection.is_observed.T])
    scores = pd.DataFrame(margins, columns=[f"decision_score_{c}" for c in model.classes_])
    is_predicted = projection.is_observed.any(axis=0) & ~is_incomplete
    if not is_predicted.all():
        table = table[is_predicted].astype(object).reindex(table.index)
    if dataset.target is not None:
        table["observed"] = np.ravel(dataset.target)
    return table.join(scores[is_predicted]).set_axis(dataset.X.index.rename("id"))
