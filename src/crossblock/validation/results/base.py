"""The base class of cross-validation results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crossblock.core.arrays import Array
from crossblock.core.resampling import Fold, PaddedFoldIndex
from crossblock.data.labels import Labelled
from crossblock.models import options
from crossblock.models.base import render_html_card
from crossblock.models.covariates.coding import describe_adjustment
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.validation.intervals import CONFIDENCE_LEVEL, Evaluation
from crossblock.validation.scores import Predictions, renumber_units


class CrossValidation(Labelled, ABC):
    """The base class of the results of `cross_validate`.

    Attributes
    ----------
    n_folds, n_repeats : int
        The number of folds per repeat, and the number of repeats.
    grouped : bool
        Whether the rows of a group were held out together.
    covariates : tuple
        The names of the covariates that each fold adjusted for.
    """

    def __init__(self, labelled: LabelledProblem, folds: Sequence[Fold]) -> None:
        self.samples, self._fold_index = labelled.samples.index, PaddedFoldIndex(folds)
        self._folds, self._groups = folds, labelled.problem.units.groups
        self.grouped = self._groups is not None
        self.covariates = labelled.covariate_names
        self.n_repeats = folds[-1].repeat + 1
        self.n_folds = len(folds) // self.n_repeats

    @property
    @abstractmethod
    def scores(self) -> pd.DataFrame:
        """The mean and `_sd` over the repeats, each of which pools its folds."""

    def confidence_interval(self, level: float = CONFIDENCE_LEVEL) -> pd.DataFrame:
        """How the model, fitted to all rows, scores on new samples: `estimate`, `low` and `high`.

        The rows are `balanced_error`, `error` and `auc`; or `q2` and `rmse`, averaged over the
        responses; or the `correlation` of the first latent variables.
        """
        return self._evaluation.tabulate_scores(level)

    @property
    @abstractmethod
    def _evaluation(self) -> Evaluation:
        """The held-out predictions of the model as it was specified."""

    @property
    def _target_values(self) -> Array:
        """The (k, n) responses or indicators; empty for a model without a target."""
        return np.empty(0)

    @property
    def _targets(self) -> pd.Index:
        """The responses or classes."""
        return pd.Index([])

    def _score_repeats(self, score: Callable[..., ArrayLike], *pooled: Array) -> Array:
        """Return the (repeats, ...) values of `score` for each repeat's part of (..., N) arrays."""
        parts = zip(*map(self._fold_index.split_repeats, pooled), strict=True)
        return np.concatenate([score(*arrays) for arrays in parts])

    def _evaluate_repeats(self, create: Callable[..., Predictions], *pooled: Array) -> Evaluation:
        """`create` each repeat's predictions from its part of the (..., N) arrays."""
        index, n = self._fold_index, len(self.samples)
        labels = index.samples if self._groups is None else self._groups[index.samples]
        parts = [chain.from_iterable(index.split_repeats(array)) for array in (*pooled, labels)]
        repeats = [
            create(*arrays, units=renumber_units(repeat_labels))
            for *arrays, repeat_labels in zip(*parts, strict=True)
        ]
        sizes = [(n if f.rows is None else len(f.rows)) - len(f.test) for f in self._folds]
        return Evaluation(repeats, self._targets, n * len(sizes) / sum(sizes))

    @abstractmethod
    def _format_summary(self) -> tuple[list[str], pd.DataFrame | None]:
        """Return the sentences and the table of the summary."""

    @abstractmethod
    def _summarize_evidence(self) -> tuple[str, bool, list[str]]:
        """Return the main score as text, whether it outperforms the baseline, and details."""

    def _tabulate_repeats(self, index: pd.Index, **by_repeat: Array) -> pd.DataFrame:
        """Tabulate the mean and SD over the first axis. A single repeat has an SD of 0."""
        values = np.array(list(by_repeat.values())).reshape(len(by_repeat), self.n_repeats, -1)
        moments = np.stack(
            [values.mean(axis=1), values.std(axis=1, ddof=self.n_repeats > 1)], axis=1
        )
        columns = [name + suffix for name in by_repeat for suffix in ("", "_sd")]
        return pd.DataFrame(moments.reshape(len(columns), -1).T, index, columns)

    def _get_score_row(self, row_index: int) -> pd.Series:
        """Return a row of `scores`, preceded by its labels."""
        row = self.scores.iloc[row_index]
        labels = dict(zip(self.scores.index.names, options.as_list(row.name), strict=True))
        return pd.Series({**labels, **row}, dtype=object, name=row.name)

    def _tabulate_samples(self, pooled: Array, inner: pd.Index | None = None) -> pd.DataFrame:
        """Reshape `pooled` (N,), or (k, N) with k `inner` labels, to samples by repeats."""
        index, column_count = self._fold_index, int(self._fold_index.occurrences.max()) + 1
        columns = pd.RangeIndex(1, column_count + 1, name="repeat")
        shape = (len(self.samples), column_count, *pooled.shape[:-1])
        if len(index.samples) == shape[0] * shape[1]:
            table = np.empty(shape, pooled.dtype)
        else:
            table = np.full(shape, np.nan, float if pooled.dtype.kind == "f" else object)
        table[index.samples, index.occurrences] = pooled.T
        if inner is not None:
            columns = pd.MultiIndex.from_product([columns, inner])
        return pd.DataFrame(table.reshape(shape[0], -1), self.samples, columns)

    @property
    def _q2_name(self) -> str:
        return "partial Q2" if self.covariates else "Q2"

    @property
    def _title(self) -> str:
        repeats = f" x {self.n_repeats} repeats" if self.n_repeats > 1 else ""
        return f"Cross-validation of {len(self.samples):,} samples, {self.n_folds} folds{repeats}"

    def __repr__(self) -> str:
        lines, table = self._format_summary()
        lines[:0] = describe_adjustment(self.covariates)
        if table is not None:
            lines.append(table.to_string(float_format="{:.3f}".format, max_rows=20))
        return "\n".join([self._title, *lines])

    def _repr_html_(self) -> str:
        lines, table = self._format_summary()
        return render_html_card(self._title, table, *describe_adjustment(self.covariates), *lines)
