"""From the arguments of a predictive model's `fit` to its record: binding, tuning and fitting."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.backend import to_host
from crossblock.core.design_matrix import SampleMetadata
from crossblock.core.pls.components import Components
from crossblock.core.pls.diagnostics import OutlierLimits, fit_outlier_limits
from crossblock.core.pls.held_out import calibrate_models
from crossblock.core.pls.plan import Hyperparameters, PLSData
from crossblock.core.pls.problem import PLSProblem
from crossblock.core.pls.recursion import RecursionState
from crossblock.core.pls.rules import AffineMap
from crossblock.core.pls.tuning import tune_hyperparameters
from crossblock.core.preprocessing.imputation import IMPUTATION_METHODS
from crossblock.core.preprocessing.missing_values import find_unobserved
from crossblock.core.preprocessing.preprocessor import FittedPreprocessing, Preprocessor
from crossblock.core.preprocessing.scaling import IMPUTATIONS, SCALES
from crossblock.core.resampling import ResamplingUnits
from crossblock.data.alignment import SampleIndex
from crossblock.data.conversion import as_table
from crossblock.data.table import Table, get_labels
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError, Parameter, emit_warning, format_labels
from crossblock.models import options
from crossblock.models.covariates.coding import CovariateAdjustment, CovariateCoding
from crossblock.models.labelled_problem import LabelledProblem, Target
from crossblock.models.rows import factorize_subjects, parse_sample_weight, warn_empty_variables
from crossblock.parallel.memory import check_memory_limit
lazy from crossblock.models.predictive import PredictiveModel


@dataclass(frozen=True)
class TargetEncoding:
    """The target, and the alleles that a table of genotypes counts."""

    target: Target
    alleles: Array | None


@dataclass(frozen=True)
class PredictiveFit:
    """The complete state of a fitted predictive model. `scores` is (H, n)."""

    type_tag: ClassVar[str] = "predictive-fit"

    samples: SampleIndex
    variables: pd.Index | None
    n_features: int
    target: Target
    hyperparameters: Hyperparameters
    preprocessing: FittedPreprocessing
    within_subject: bool
    components: Components
    scores: Array
    calibration: AffineMap | None
    limits: OutlierLimits | None
    requested_component_count: int
    alleles: Array | None
    is_weighted: bool = False
    interval_half_widths: Array | None = None
    adjustment: CovariateAdjustment | None = None

    @cached_property
    def rule_cache(self) -> dict[tuple[str, int], AffineMap]:
        """The class rules by name and model size. One takes longer to derive than to apply."""
        return {}


def bind_data(
    model: PredictiveModel,
    X: TableLike,
    y: TableLike,
    groups: ColumnLike | None,
    sample_weight: ColumnLike | None,
) -> LabelledProblem[PLSProblem, TargetEncoding]:
    """Validate the data and the parameters of `model`, and bind them in a problem."""
    model._require_y(y)
    impute = options.validate_choice(model.impute, "impute", (*IMPUTATION_METHODS, "auto"))
    table = as_table(X).transfer_to(options.resolve_backend(model.device, X))
    scale = options.validate_choice(model.scale, "scale", SCALES)
    options.validate_imputation(table, impute)
    steps = options.parse_preprocess(model.preprocess, model.band_starts, table)
    table, samples = _drop_empty_rows(table, y)
    n, p = table.shape
    weights = parse_sample_weight(sample_weight, samples)
    target = model._create_target(y, samples, weights)
    units = ResamplingUnits(n, samples.factorize_column(groups, "groups"))
    subjects = None
    if model.within_subject:
        subjects = factorize_subjects(groups, samples, target.Y)
        remedy = "Subtract the subjects' means beforehand, a chunk of variables at a time."
        check_memory_limit(4 * n * p, "Centring within subjects", remedy)
    matrix = table.to_matrix(metadata=SampleMetadata(subjects, weights))
    preprocessor = Preprocessor(matrix, scale, "mean" if impute == "auto" else impute, steps)
    hyperparameters = model._create_hyperparameters(get_labels(table.variables, p), target)
    if impute == "auto" and matrix.has_missing:
        hyperparameters = replace(hyperparameters, imputations=IMPUTATIONS)
    problem = PLSProblem(
        PLSData(preprocessor, target.Y, units), hyperparameters, model._summarize_fits
    )
    H = problem.component_count
    check_memory_limit(
        (n + 4 * p) * (H + target.Y.count),
        f"Fitting {H:,} components to {n:,} x {p:,}",
        "Use fewer components, or fit to some of the rows and transform the others in parts.",
    )
    return LabelledProblem(problem, samples, table.variables, TargetEncoding(target, table.alleles))


def _drop_empty_rows(table: Table, y: TableLike) -> tuple[Table, SampleIndex]:
    """Drop the samples without any observed value, and warn of such variables."""
    (n, p), (rows, columns) = table.shape, find_unobserved(table.source)
    samples = SampleIndex(n, table.samples).inherit_labels(y)
    if n - len(rows) < 2:
        raise InputError(
            f"X has {n - len(rows)} sample(s) with values, but a model needs 2 or more."
        )
    if len(columns):
        warn_empty_variables(table.name, get_labels(table.variables, p)[columns])
    if len(rows):
        emit_warning(
            f"Nothing is observed of sample {format_labels(samples.index[rows])}, so it is left "
            "out."
        )
        kept = np.setdiff1d(np.arange(n), rows)
        return table.take(kept), replace(samples, kept=kept)
    return table, samples


def fit_record(
    labelled: LabelledProblem[PLSProblem, TargetEncoding], outlier_limits: bool
) -> PredictiveFit:
    """Select the "auto" hyperparameters by cross-validation, and fit to all rows."""
    requested = labelled.problem.requested
    is_calibrated = "calibrated" in requested.rules
    needs_folds = requested.requires_tuning or outlier_limits or is_calibrated
    problem = (prepare_inner_folds(labelled) if needs_folds else labelled).problem
    (tuned,) = tune_hyperparameters(problem.data, problem.hyperparameters, [None])
    if requested.min_components and tuned.n_components == requested.n_components:
        emit_warning(
            f"Cross-validation selected {tuned.n_components} components, the most that were "
            "tried. Raise ",
            Parameter("max_components"),
            " to try more.",
        )
    plan = problem.data.create_plan(tuned, needs_variables=True)
    strategy = plan.create_strategy(np.ones((1, problem.units.n), np.uint8))
    state = plan.fit_batch(strategy, has_all_loadings=True)
    if not state.converged:
        emit_warning(
            "The sparse weights did not converge, so the selection is that of the last "
            "iteration. A slightly different ",
            Parameter("keep"),
            " usually converges.",
        )
    requested_count = (tuned if requested.min_components else requested).n_components
    components = to_host(Components.from_state(state))
    H = count_nonzero_components(components.score_squares[0], requested_count)
    components, hyperparameters = components.truncate_to(H), replace(tuned, n_components=H)
    record = create_record(labelled, hyperparameters, state, components, requested_count, plan.data)
    if is_calibrated:
        record = replace(record, calibration=calibrate_models(plan.data, hyperparameters, [None]))
    if outlier_limits:
        X = strategy.adjusted_matrix
        limits = fit_outlier_limits(plan.data, hyperparameters, components, X)
        record = replace(record, limits=limits)
    return record


def prepare_inner_folds[L: LabelledProblem](labelled: L) -> L:
    """Group the copies of a row, and require enough units for a cross-validation."""
    labelled = labelled.group_copies()
    if (count := labelled.problem.units.count) < 3:
        raise InputError(
            "These options need cross-validation, and so at least 3 samples or groups, but there "
            f"are {count}."
        )
    return labelled


def create_record(
    labelled: LabelledProblem[PLSProblem, TargetEncoding],
    hyperparameters: Hyperparameters,
    state: RecursionState,
    components: Components,
    requested_count: int,
    data: PLSData,
) -> PredictiveFit:
    """The record of the fit of `state` to all rows of `data`, without calibration and limits."""
    target = labelled.encoding.target
    return PredictiveFit(
        samples=labelled.samples,
        variables=labelled.variables,
        n_features=labelled.problem.column_count,
        target=target,
        hyperparameters=hyperparameters,
        preprocessing=data.preprocessor.fit_preprocessing(state.strategy.W, components.transform),
        within_subject=data.preprocessor.raw.metadata.subjects is not None,
        components=components,
        scores=to_host(state.compute_scores())[0, 0, : hyperparameters.n_components],
        calibration=None,
        limits=None,
        requested_component_count=requested_count,
        alleles=labelled.encoding.alleles,
        is_weighted=data.weights is not None and bool((data.weights != 1).any()),
        adjustment=_record_adjustment(labelled.covariate_coding, state, target),
    )


def _record_adjustment(
    coding: CovariateCoding | None, state: RecursionState, target: Target
) -> CovariateAdjustment | None:
    basis, effects = to_host((state.strategy.basis, state.y.effects))
    if coding is None or basis is None or effects is None:
        return None
    residuals = target.Y.table[0] - effects[0, 0] @ basis.vectors[0]
    x_effects = to_host(state.strategy.covariate_effects)[0]
    return CovariateAdjustment(coding, basis.transform, x_effects, effects[0, 0].T, residuals)


def count_nonzero_components(score_squares: Array, requested_count: int) -> int:
    H = len(score_squares) if score_squares.all() else int((score_squares > 0).argmin())
    if H == 0:
        raise InputError(
            "No component can be fitted: every variable of X is constant, or exactly "
            "uncorrelated with the target."
        )
    if requested_count > H:
        emit_warning(
            f"Only {H} of the {requested_count} requested components could be fitted: that is the "
            "rank of X, or Y is already explained as fully as X can."
        )
    return H
