"""The column that gives each sample's batch, for the PCA of the report."""

import re

import pandas as pd

from crossblock.data.dataset import Dataset

BATCH_NAME = re.compile(
    r"batch|(?<![a-z])(plate|site|(run|injection).?order)(?![a-z])", re.IGNORECASE
)


def find_batches(dataset: Dataset) -> pd.Series | None:
    """The first column that varies and is named like a batch, and otherwise the strata."""
    for table in (dataset.adjusted_covariates, dataset.covariates, dataset.sample_metadata):
        for name, column in () if table is None else table.items():
            if BATCH_NAME.search(str(name)) and column.nunique() > 1:
                return column
    return dataset.strata
