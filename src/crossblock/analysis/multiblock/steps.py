"""The steps that are particular to a multiblock model, among those of a classifier."""

import pandas as pd
from sklearn.base import clone

from crossblock.analysis import new_samples, predictive, steps
from crossblock.analysis.adjustment import compare_unadjusted
from crossblock.analysis.multiblock.inputs import get_blocks
from crossblock.analysis.multiblock.prediction import tabulate_block_predictions
from crossblock.analysis.notes import suppress_notes
from crossblock.analysis.prediction import tabulate_scores
from crossblock.analysis.result import AnalysisResult, Section, Step
from crossblock.analysis.scoring import find_class
from crossblock.errors import InputError, format_count
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.sparse import SparsePLSDA
from crossblock.validation.multiblock import MultiblockClassified, compare_blocks

type MultiblockResult = AnalysisResult[MultiblockPLSDA]


def fit_model(result: MultiblockResult) -> None:
    model, dataset = result.model, result.dataset
    if result.pipeline is not None:
        raise InputError("A multiblock model takes no Pipeline. Use its parameter preprocess.")
    result.validation_input = blocks, y = get_blocks(dataset), dataset.y
    model.fit(blocks, y, groups=dataset.groups, covariates=dataset.adjusted_covariates)
    find_class(result.options.positive, model.classes_)  # raises before the slow steps


def add_model(result: MultiblockResult) -> None:
    model = result.model
    result.summary |= {"distance": model.distance_, "keep": model.keep_, "design": model.design_}
    result.tables |= {
        "x_scores": pd.concat(model.x_scores_, names=["block", "id"]),
        "x_weights": pd.concat(model.x_weights_, names=["block", "variable"]),
        "x_loadings": pd.concat(model.x_loadings_, names=["block", "variable"]),
        "vip": pd.concat(model.vip_, names=["block", "variable"]),
    }
    predictive.add_training_tables(result)
    blocks = model.blocks_
    table = pd.DataFrame({"variables": {name: m.n_features_in_ for name, m in blocks.items()}})
    if selected := {k: m.selected_ for k, m in blocks.items() if isinstance(m, SparsePLSDA)}:
        result.tables["selected"] = pd.concat(selected, names=["block"]).droplevel(1)
        heading = "kept (auto)" if str(model.keep) == "auto" else "kept"
        table[heading] = [" + ".join(map(str, counts)) for counts in model.keep_.values()]
    size = format_count(model.n_components_, "component")
    line = f"{model.description.name} with {size}, the {model.distance_} rule."
    result.sections.append(Section("Model", [line], table.rename_axis("block")))


def predict_samples(result: MultiblockResult) -> None:
    """Predict the new samples, and those of the classes that are not fitted."""
    dataset = result.dataset
    for name, samples in zip(new_samples.TITLES, (dataset.other_classes, dataset.new), strict=True):
        if samples is not None:
            result.tables[name] = table = tabulate_block_predictions(result.model, samples)
            scores = table.filter(regex=r"^component_\d+$").dropna().astype(float)
            scores = scores.set_axis(result.model.y_scores_.columns, axis=1)
            result.new_scores["x"] = pd.concat([result.new_scores.get("x"), scores])


def run_bootstrap(result: MultiblockResult) -> None:
    model = result.model
    keep = None if model.keep is None else model.keep_
    predictive.add_bootstrap(
        result, clone(model).set_params(n_components=model.n_components_, keep=keep)
    )


def check_covariates(result: MultiblockResult) -> None:
    steps.check_covariates(result, tabulate_scores(result.model._mean_scores))


def compare_single_blocks(result: MultiblockResult) -> None:
    cv, dataset, options = result.cross_validation, result.dataset, result.options
    if not isinstance(cv, MultiblockClassified) or len(dataset.block_variables) < 2:
        return
    assert result.validation_input is not None
    with suppress_notes():
        result.block_comparison = comparison = compare_blocks(
            result.model,
            *result.validation_input,
            cv,
            groups=dataset.groups,
            covariates=dataset.adjusted_covariates,
            n_jobs=options.n_jobs,
            progress=options.progress,
        )
    result.tables["block_comparison"] = comparison.scores
    result.summary["block_comparison"] = {
        "best_block": comparison.best_block,
        "is_better": comparison.is_better,
        "scores": comparison.scores.T,
    }
    line = "Held-out balanced error, and that of all blocks less it, with a paired 95% interval:"
    result.sections.append(Section("Each block alone", [line], comparison.scores))
    if result.verdict.beats_chance is not False:
        result.conclusion.append(comparison.format_sentence())


def add_predictions(result: MultiblockResult) -> None:
    for name, title in new_samples.TITLES.items():
        if name in result.tables:
            displayed = result.tables[name].filter(["prediction", "observed", "blocks"])
            result.sections.append(Section(title, [], displayed))


FIT_STEPS: tuple[Step, ...] = (fit_model, steps.add_fitted_tables, add_model, predict_samples)
VALIDATION_STEPS: tuple[Step, ...] = (
    steps.run_permutation_test,
    steps.run_cross_validation,
    run_bootstrap,
    steps.add_verdict,
    predictive.add_variables,
    compare_unadjusted,
    check_covariates,
    predictive.add_held_out_performance,
    compare_single_blocks,
    add_predictions,
    new_samples.add_test_set,
)
