"""Binding a model, or a scikit-learn Pipeline that ends in one, to its validation data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing
lazy from sklearn.pipeline import Pipeline

from crossblock.core.arrays import Array, Executor, run_sequentially, split_batches, take_indices
from crossblock.core.backend import cast_like
from crossblock.core.bootstrap_moments import Estimates
from crossblock.core.pls.held_out import HeldOutPredictions
from crossblock.core.problem import FitProblem, HeldOutResults, PermutationSettings, Statistic
from crossblock.core.resampling import Fold
from crossblock.core.svd.problem import SVDProblem
from crossblock.data.alignment import SampleIndex, get_row_labels
from crossblock.data.table import get_labels
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError, format_labels
from crossblock.models.base import Model
from crossblock.models.cells.design import read_factors
from crossblock.models.covariates.binding import bind_covariates, validate_held_out_levels
from crossblock.models.covariates.coding import read_covariates
from crossblock.models.labelled_problem import LabelledProblem

# A dataclass evaluates its annotations, but no alias. Importing `Pipeline` imports scipy.stats.
type LazyPipeline = Pipeline


@dataclass(frozen=True)
class PipelineProblem:
    """The procedures of a `FitProblem` after steps that may read y, and so are refitted each time.

    Attributes
    ----------
    full : the problem with the steps fitted to all rows.
    bind_rows : gives the problem with the steps fitted to some rows, and the targets in some order.
    bind_without_y : gives the problem after only the leading steps that do not need y.
    configure : is applied to each such problem.
    """

    full: LabelledProblem
    bind_rows: Callable[[Array | None, Array | None], LabelledProblem]
    bind_without_y: Callable[[], LabelledProblem]
    configure: Callable[[Any], Any] = lambda problem: problem

    def predict_held_out(self, folds: Sequence[Fold], executor: Executor) -> HeldOutResults:
        def predict_fold(fold: Fold) -> HeldOutResults:
            rows = fold.find_training_rows(self.full.problem.units.n)
            result = self._refit_steps(rows, None).predict_held_out([fold], run_sequentially)
            if isinstance(result, HeldOutPredictions):  # each fold may have other variables
                return replace(result, selection_counts=None)
            return result

        parts = list(executor(predict_fold, folds))
        return parts[0].concatenate_folds(parts)

    def split_draws(self, count: int) -> list[slice]:
        return split_batches(count, 1, 1)

    def compute_estimates(self, W: Array) -> Estimates:
        """One draw, on the variables of the full fit; 0 for those that its steps dropped."""
        labelled = self.bind_rows(np.repeat(np.arange(W.shape[1]), W[0].astype(int)), None)
        problem, unchanged = self.configure(labelled.problem), ["y_", "supplementary_"]
        if isinstance(problem, SVDProblem):
            # The selected variables may have more or fewer levels than those of the full fit.
            problem = replace(problem, fixed_anchor_side=self.full.problem.anchor_side)
            unchanged += ["singular_vectors"] * (problem.anchor_side == "y")
        estimates = problem.compute_estimates(W)
        columns, full_columns = _get_x_columns(labelled), _get_x_columns(self.full)
        if columns is None or full_columns is None or columns.equals(full_columns):
            return estimates
        indices = columns.get_indexer(full_columns)

        def reindex_variables(quantities: Mapping[str, Array]) -> dict[str, Array]:
            return {
                name: values
                if name.startswith(tuple(unchanged))
                else take_indices(values, indices) * cast_like(indices >= 0, values)
                for name, values in quantities.items()
            }

        return Estimates(
            reindex_variables(estimates.model_level),
            tuple(map(reindex_variables, estimates.families)),
        )

    def create_statistic(self, settings: PermutationSettings) -> Statistic:
        return RefittedStatistic(
            partial(self.full.problem.compute_refitted_statistic, self._refit_steps, settings)
        )

    def _refit_steps(self, rows: Array | None, order: Array | None) -> FitProblem[Any]:
        return self.configure(self.bind_rows(rows, order).problem)


def _get_x_columns(labelled: LabelledProblem) -> pd.Index | None:
    """The labels of the columns of X in the estimates: one for each level of a coded variable."""
    if labelled.variables is None or not isinstance(labelled.problem, SVDProblem):
        return labelled.variables
    return replace(labelled.encoding[0].encoder, variables=labelled.variables).labels


@dataclass(frozen=True)
class RefittedStatistic:
    compute_one: Callable[[Array], Array]

    def split_permutations(self, count: int) -> list[slice]:
        return split_batches(count, 1, 1)

    def compute_values(self, orders: Array) -> Array:
        return np.array([self.compute_one(order) for order in orders])


@dataclass(frozen=True)
class PipelineInput:
    """The steps before the `model`, and the data with its rows paired by position."""

    steps: LazyPipeline
    model: Model
    X: Any
    y: Any
    groups: Array | None
    covariates: pd.DataFrame | None = None
    cells: Array | None = None
    # scikit-learn's configuration is thread-local, so a worker would not have the caller's.
    config: dict[str, Any] = field(default_factory=get_config)

    @classmethod
    def from_pipeline(
        cls,
        pipeline: Pipeline,
        X: TableLike,
        y: TableLike,
        groups: ColumnLike | None,
        covariates: TableLike | None,
        cells: TableLike | None = None,
    ) -> Self:
        table: Any = np.asarray(X) if isinstance(X, list | tuple) else X
        samples = SampleIndex(table.shape[0], get_row_labels(X)).inherit_labels(y)
        group_labels = None
        if groups is not None:
            group_labels = np.asarray(samples.align_column(groups, "groups"))
        target = samples.align_rows(np.asarray(y) if isinstance(y, list) else y, "y")
        if samples.labels is not None and not isinstance(target, pd.Series | pd.DataFrame):
            # A step may return an unlabelled array; the results then use the sample labels of y.
            target = np.asarray(target)
            target = (pd.Series if target.ndim == 1 else pd.DataFrame)(target, samples.labels)
        frame = None if covariates is None else read_covariates(covariates, samples)
        factors = None if cells is None else read_factors(cells, samples).to_numpy(object)
        return cls(pipeline[:-1], pipeline[-1], table, target, group_labels, frame, factors)

    def bind_rows(
        self, kept: Array | None, rows: Array | None, order: Array | None
    ) -> LabelledProblem:
        """Fit the steps to `rows`, with y in `order`. Both index the rows that the model `kept`."""
        y = self.y
        if kept is not None and rows is not None:
            rows = kept[rows]
        if order is not None:
            if kept is not None:
                source_rows, order = kept[order], np.arange(self.X.shape[0])
                order[kept] = source_rows
            y = _safe_indexing(y, order)
            y = y.set_axis(self.y.index) if isinstance(y, pd.Series | pd.DataFrame) else y
        training = [data if rows is None else _safe_indexing(data, rows) for data in (self.X, y)]
        with config_context(**self.config):
            return self._bind_steps(clone(self.steps).fit(*training), y)

    def bind_without_y(self) -> LabelledProblem:
        """Fit the leading steps that need no y. Variables that y selected would appear related."""
        for step_count in range(len(self.steps), 0, -1):
            try:
                steps = clone(self.steps[:step_count]).fit(self.X)
            except Exception:  # a step that needs y may fail in any way
                continue
            return self._bind_steps(steps, self.y)
        return self._bind_model(self.X, self.y)

    def _bind_model(self, X: TableLike, y: TableLike) -> LabelledProblem:
        labelled = self.model._create_problem(X, y, self.groups)
        if self.covariates is not None:
            labels = get_labels(labelled.samples.labels, labelled.samples.count)
            # A permuted y may equal a covariate by chance.
            labelled = bind_covariates(
                labelled, self.covariates.set_axis(labels), is_checked=y is self.y
            )
        return self.model._bind_cells(labelled, self.cells)

    def _bind_steps(self, steps: Pipeline, y: TableLike) -> LabelledProblem:
        labelled = self._bind_model(steps.transform(self.X), y)
        names = get_output_names(steps)
        return labelled if names is None else replace(labelled, variables=names)


def get_output_names(steps: Pipeline) -> pd.Index | None:
    try:
        return pd.Index(steps.get_feature_names_out())
    except AttributeError:  # a step that does not name its output
        return None


def transform_rows(steps: Pipeline, X: TableLike) -> pd.DataFrame:
    """The output of fitted `steps`, labelled as the validation functions label it."""
    output = steps.transform(X)
    frame = pd.DataFrame(output.toarray() if sparse.issparse(output) else output)
    if (names := get_output_names(steps)) is not None:
        frame = frame.set_axis(names, axis=1)
    return frame.set_axis(X.index) if isinstance(X, pd.DataFrame) else frame


def describe_steps(steps: Pipeline) -> str:
    """Their sentence in the methods paragraph."""
    names = (type(step).__name__ for _, step in steps.steps if not isinstance(step, str | None))
    return (
        f"X first passed through a scikit-learn Pipeline ({', then '.join(names)}), which was "
        "refitted to the training samples of every resample."
    )


def split_pipeline(estimator: BaseEstimator, caller: str) -> tuple[Pipeline | None, Model]:
    """Any steps before the model, and the model. `caller` is the subject of the error message."""
    is_pipeline = not isinstance(estimator, Model) and isinstance(estimator, Pipeline)
    model = estimator[-1] if is_pipeline else estimator
    if not isinstance(model, Model):
        raise InputError(
            f"{caller} takes a crossblock model, such as PLSDA(), or a Pipeline that ends in "
            f"one, not {type(model).__name__}."
        )
    return estimator[:-1] if is_pipeline and len(estimator) > 1 else None, model


def bind_estimator(
    estimator: BaseEstimator,
    X: TableLike,
    y: TableLike | None,
    groups: ColumnLike | None,
    covariates: TableLike | None = None,
    cells: TableLike | None = None,
) -> tuple[Model, LabelledProblem, PipelineProblem | None]:
    """The model, its problem on all rows, and for a Pipeline the problem that refits its steps."""
    steps, model = split_pipeline(estimator, "Validation")
    y, cells = model._select_y(y, cells)
    model._require_y(y)
    assert y is not None
    if steps is None:
        labelled = bind_covariates(model._create_problem(X, y, groups), covariates)
        return model, _validate_groups(model._bind_cells(labelled, cells)), None
    source = PipelineInput.from_pipeline(estimator, X, y, groups, covariates, cells)
    labelled = _validate_groups(source.bind_rows(None, None, None))
    if labelled.problem.units.is_inferred and labelled.samples.kept is None:
        source = replace(source, groups=labelled.problem.units.groups)
    bind_rows = partial(source.bind_rows, labelled.samples.kept)
    return model, labelled, PipelineProblem(labelled, bind_rows, source.bind_without_y)


def _validate_groups(labelled: LabelledProblem) -> LabelledProblem:
    units = labelled.problem.units
    classes = None if units.groups is None else units.reduce_to_units(labelled.problem.strata)
    if classes is not None:
        single_group_classes = labelled.encoding.target.labels[np.bincount(classes) == 1]
        if len(single_group_classes):
            raise InputError(
                f"All samples of class {format_labels(single_group_classes)} are in one group, so "
                "the class cannot be told from that group, nor be both trained on and held out."
            )
    validate_held_out_levels(labelled)
    return labelled.group_copies()
