"""The steps that all model families share."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

import pandas as pd
from sklearn.base import clone

from crossblock.analysis import confounding
from crossblock.analysis.defaults import get_relative_cost, resolve_counts
from crossblock.analysis.inputs import get_typed_target
from crossblock.analysis.result import AnalysisResult, Section
from crossblock.data.labels import Labelled, find_shared_labels
from crossblock.errors import Parameter, emit_warning, format_count
from crossblock.models.base import Model
from crossblock.validation.bootstrap import bootstrap
from crossblock.validation.cross_validation import cross_validate
from crossblock.validation.intervals import Interval
from crossblock.validation.permutation import permutation_test
from crossblock.validation.results import Classified, CrossValidation, PredictiveCrossValidation
from crossblock.validation.variables.stability import TooFewUnitsError, select_stable_variables


def add_fitted_tables(result: AnalysisResult) -> None:
    model = result.model
    result.summary |= {
        "model": type(model).__name__,
        "n_samples": len(model.y_scores_),
        "n_variables": model.n_features_in_,
        "n_components": model.n_components_,
    }
    for name, index_name in model.description.tables.items():
        result.tables[name] = getattr(model, f"{name}_").rename_axis(index_name)


def select_counts(result: AnalysisResult) -> None:
    model, blocks = result.model, result.dataset.blocks
    variable_count = sum(blocks[key].shape[1] for key in ("X", "Y") if key in blocks)
    result.options = resolve_counts(
        result.options,
        (len(blocks["X"]), variable_count),
        relative_cost=get_relative_cost(model, blocks["X"]),
        # Any multiblock fit iterates, as a sparse one does, and its permutations do not search.
        keep=1 if model.description.variant == "multiblock" else model.get_params().get("keep"),
        target_count=len(model.y_weights_) if model.description.is_predictive else 1,
    )


def validate_model[R](
    function: Callable[..., R], result: AnalysisResult, model: Model, **keywords: object
) -> R:
    """Call a validation function with the data and the options that all of them take."""
    dataset, options = result.dataset, result.options
    keywords.setdefault("covariates", dataset.adjusted_covariates)
    if dataset.cells is not None and "Y" in dataset.blocks:  # otherwise they are y
        keywords["cells"] = dataset.cells
    keywords |= {"random_state": options.random_state, "n_jobs": options.n_jobs}
    X, y = result.validation_input or (dataset.X, dataset.y)
    if result.pipeline is not None:
        model = clone(result.pipeline).set_params(**{result.pipeline.steps[-1][0]: model})
    validation = function(model, X, y, groups=dataset.groups, progress=options.progress, **keywords)
    if isinstance(validation, Labelled):
        validation._set_labels(result.model._labels)
    return validation


def run_permutation_test(result: AnalysisResult) -> None:
    """Run before the other procedures, so that invalid `cv` or `strata` raise early."""
    options = result.options
    if not options.permutations:
        return
    scheme = {"cv": options.cv, "strata": result.dataset.strata, "permute": options.permute}
    result.permutation_test = test = validate_model(
        permutation_test, result, result.model, n_resamples=options.permutations, **scheme
    )
    null = pd.Series(test.null_distribution, name=test.statistic_name)
    result.tables["null_distribution"] = null.set_axis(null.index + 1).rename_axis("draw")
    names = ("statistic_name", "statistic", "pvalue", "smallest_pvalue", "scheme", "outliers")
    entries = {"permutations": len(null)} | {name: getattr(test, name) for name in names}
    result.summary |= {"pvalue": test.pvalue, "permutation_test": entries}


def cross_validate_model(
    result: AnalysisResult, model: Model, **keywords: object
) -> CrossValidation:
    options = result.options
    return validate_model(
        cross_validate, result, model, repeats=options.repeats, cv=options.cv, **keywords
    )


def run_cross_validation(result: AnalysisResult) -> None:
    if result.options.repeats:
        result.cross_validation = cv = cross_validate_model(result, result.model)
        result.summary["cross_validation"] = {"folds": cv.n_folds, "repeats": cv.n_repeats}
        result.tables["cross_validation"] = cv.scores
        result.tables["held_out_intervals"] = intervals = cv.confidence_interval()
        result.summary["cross_validation"]["intervals"] = intervals.T


def run_bootstrap(result: AnalysisResult, model: Model, **keywords: object) -> None:
    if draw_count := result.options.bootstraps:
        level = {"confidence_level": result.options.confidence_level}
        result.bootstrap = boot = validate_model(
            bootstrap, result, model, n_resamples=draw_count, **level, **keywords
        )
        result.summary["bootstrap"] = {"draws": boot.n_resamples, **level, "caveat": boot.caveat}


def add_verdict(result: AnalysisResult) -> None:
    verdict = result.verdict
    result.summary |= {"verdict": asdict(verdict), "seed": result.options.random_state}
    result.conclusion = [verdict.headline, *verdict.details]


def run_stability_selection(result: AnalysisResult) -> None:
    """Run for a tested sparse model, unless it has too few units for half-samples."""
    if result.model.description.variant == "sparse" and result.permutation_test is not None:
        with suppress(TooFewUnitsError):
            result.stability = validate_model(select_stable_variables, result, result.model)


def describe_validation(result: AnalysisResult) -> list[str]:
    """Return a sentence for each procedure that was run."""
    lines, groups = [], result.dataset.groups
    if (cv := result.cross_validation) is not None:
        text = f"Cross-validation: {format_count(cv.n_repeats, 'repeat')} of {cv.n_folds} folds"
        if groups is not None and groups.name is not None:
            text += f" that keep each '{groups.name}' together"
        is_nested = isinstance(cv, PredictiveCrossValidation) and cv.nested
        lines.append(f"{text}." + " Each fold made its own choices." * is_nested)
        if isinstance(cv, Classified):
            auc = Interval(*result.tables["held_out_intervals"].loc["auc"])
            lines.append(f"Held-out AUC {auc.format_estimate('.3f', '95% CI ')}.")
    if (test := result.permutation_test) is not None:
        # The statistic is omitted: as the best of many models, it overstates their performance.
        permutations = format_count(len(test.null_distribution), "permutation")
        lines.append(f"Test: {permutations} {test.scheme}; p = {test.pvalue:.3g}.")
    return lines


def check_covariates(result: AnalysisResult, scores: pd.DataFrame) -> None:
    """Add the covariates' association with `scores`, and with the target if there is one."""
    dataset = result.dataset
    if dataset.covariates is None:
        return
    # The fit drops samples without observed values.
    is_fitted = find_shared_labels(dataset.X.index, scores.index)
    covariates, target, groups = (
        None if part is None else part[is_fitted]
        for part in (dataset.covariates, get_typed_target(dataset, result.model), dataset.groups)
    )
    table = confounding.compute_associations(covariates, scores, target, groups)
    result.tables["covariates"] = table
    result.summary["covariates"] = table.reset_index().to_dict("records")
    line = (
        "With the training scores, which are not held-out. 0 is no association, 1 or -1 complete."
    )
    wide = table["association"].set_axis(pd.MultiIndex.from_arrays([table.index, table["with"]]))
    result.sections.append(Section("Covariates", [line], wide.unstack(sort=False)))
    table = table[~table.index.isin(result.model.covariates_.index)]
    if target is None:
        warning = confounding.describe_shared_confounding(table, result.model.n_components_)
    else:
        warning = confounding.describe_target_confounding(table, scores)
    if warning is not None:
        emit_warning(warning, " To remove its effect, use ", Parameter("covariates"), ".")
