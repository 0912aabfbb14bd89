"""Applying a multiblock model to new samples, each of which may lack some blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crossblock.core.arrays import Array, label_distinct_rows
from crossblock.core.multiblock.average import BlockAverage
from crossblock.core.pls.rules import AffineMap
from crossblock.core.preprocessing.missing_values import find_unobserved
from crossblock.data.alignment import SampleIndex
from crossblock.data.table import get_labels
from crossblock.data.types import TableLike
from crossblock.errors import emit_warning, format_labels
from crossblock.models.covariates.coding import read_covariates
from crossblock.models.multiblock import inputs
from crossblock.models.plsda import PLSDA
from crossblock.models.training import PredictiveFit


@dataclass(frozen=True)
class Projection:
    """New `samples`, their `scores` (B, H, n), and whether each `is_observed` (B, n) in a block."""

    samples: SampleIndex
    scores: Array
    is_observed: Array

    @classmethod
    def from_blocks(
        cls, models: Mapping[str, PLSDA], X: inputs.BlocksLike, covariates: TableLike | None
    ) -> Self:
        tables, variables = {}, {name: model.variables_ for name, model in models.items()}
        for name, block in inputs.select_new_blocks(X, variables).items():
            with inputs.name_block_in_errors(name):
                tables[name] = models[name]._align_new_table(block)
        samples, indices = inputs.locate_new_rows(
            {k: (len(t), t.samples) for k, t in tables.items()}
        )
        frame = None if covariates is None else read_covariates(covariates, samples)
        scores = np.zeros((len(models), next(iter(models.values())).n_components_, samples.count))
        is_observed = np.zeros((len(models), samples.count), bool)
        for name, table in tables.items():
            with inputs.name_block_in_errors(name):
                rows = np.delete(np.arange(len(table)), find_unobserved(table.source)[0])
                if len(rows):
                    b, columns = list(models).index(name), indices[name][rows]
                    table = table if len(rows) == len(table) else table.take(rows)
                    labels = get_labels(table.samples, len(table))
                    Z = None if frame is None else frame.iloc[columns].set_axis(labels)
                    scores[b][:, columns] = models[name]._project_rows(table, None, Z)
                    is_observed[b, columns] = True
        if len(empty := samples.index[~is_observed.any(axis=0)]):
            emit_warning(
                f"Nothing is observed of sample {format_labels(empty)}, so its result is that of "
                "an average row."
            )
        return cls(samples, scores, is_observed)

    @property
    def mean_scores(self) -> Array:
        """(n, H) over each sample's own blocks."""
        return (self.scores.sum(axis=0) / np.maximum(self.is_observed.sum(axis=0), 1)).T

    def compute_values(self, fits: Sequence[PredictiveFit], rule: str | None, h: int) -> Array:
        """Return the (k, n) values of `rule`, or the indicators, with `h` components."""
        values = np.empty((fits[0].target.Y.count, self.samples.count))
        patterns = label_distinct_rows(self.is_observed.T)
        for pattern in range(patterns.max() + 1):
            rows = np.flatnonzero(patterns == pattern)
            mask = self.is_observed[:, rows[0]]
            present = np.flatnonzero(mask) if mask.any() else np.arange(len(fits))
            function = _create_average([fits[b] for b in present.tolist()], rule)[:, h - 1 : h]
            values[:, rows] = function(np.concatenate(self.scores[present])[None, :, rows])[0, 0]
        return values


def _create_average(fits: Sequence[PredictiveFit], rule: str | None) -> AffineMap:
    T = np.concatenate([fit.scores for fit in fits])
    regressions = [replace(f.components.regression, geometry=f.components.geometry) for f in fits]
    average = BlockAverage(regressions, (T @ T.T / T.shape[1])[None])
    return average.create_predictor() if rule is None else average.create_rule(rule)
