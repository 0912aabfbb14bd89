"""An analysis of a Pipeline: its last step is the model, and the others produce the X of the fit.

The validation functions receive the whole Pipeline and the raw X, so they refit every step.
"""

from dataclasses import replace

import pandas as pd
from sklearn.base import clone
lazy from sklearn.pipeline import Pipeline

from crossblock.analysis.result import AnalysisResult
from crossblock.data.dataset import Dataset, load_frame
from crossblock.data.variables import select_variables
from crossblock.validation.pipeline import describe_steps, transform_rows


def apply_steps(result: AnalysisResult, steps: Pipeline | None) -> None:
    """Fit `steps` to all rows, and replace every X of the dataset with their output."""
    if steps is None:
        return
    dataset = result.dataset
    X, y = load_frame(dataset.X), load_frame(dataset.y)
    y = y.squeeze(axis=1) if isinstance(y, pd.DataFrame) else y  # as scikit-learn's steps expect
    result.validation_input, fitted = (X, y), clone(steps).fit(X, y)
    name = "model" if "model" not in fitted.named_steps else "crossblock_model"
    result.pipeline = Pipeline([*fitted.steps, (name, result.model)])
    result.preparation.append(describe_steps(fitted))

    def transform_dataset(samples: Dataset) -> Dataset:
        if "X" not in samples.blocks:
            return samples
        rows = select_variables(load_frame(samples.X), X.columns, "X")
        return replace(samples, blocks={**samples.blocks, "X": transform_rows(fitted, rows)})

    result.dataset = replace(
        transform_dataset(dataset),
        new=dataset.new and transform_dataset(dataset.new),
        other_classes=dataset.other_classes and transform_dataset(dataset.other_classes),
        qc=None if dataset.qc is None else transform_rows(fitted, load_frame(dataset.qc)),
    )
