"""The steps of an analysis by PLSC or PLSCA."""

from contextlib import nullcontext

import pandas as pd

from crossblock.analysis import steps
from crossblock.analysis.adjustment import compare_unadjusted
from crossblock.analysis.cells import summarize_cells
from crossblock.analysis.findings import summarize_findings
from crossblock.analysis.new_samples import record_test_set
from crossblock.analysis.notes import suppress_notes
from crossblock.analysis.projection import add_samples, add_supplementary
from crossblock.analysis.result import AnalysisResult, Section, Step
from crossblock.errors import format_count
from crossblock.io import log_codings
from crossblock.models.deflated.canonical import PLSCanonical, describe_selection
from crossblock.models.descriptive import DescriptiveModel
from crossblock.validation.external import evaluate_test_set
from crossblock.validation.latent.bootstrap import (
    DRAW_COUNT,
    bootstrap_latent_variables,
    is_supported_model,
)
from crossblock.validation.latent.means import has_group_labels
from crossblock.validation.variables.findings import sort_findings, tabulate_findings

type DescriptiveResult = AnalysisResult[DescriptiveModel]

AUTO_COMPONENT_COUNT, LEADING_VARIABLE_COUNT = 10, 5
COMPONENT_HEADINGS = {
    "explained_inertia": "inertia",
    "cumulative_inertia": "cumulative",
    "x_explained": "share of X",
    "y_explained": "share of Y",
    "training_correlation": "training r",
    "held_out_correlation": "held-out r",
    "held_out_q2": "held-out Q2",
    "pvalue": "p",
}


def fit_model(result: DescriptiveResult) -> None:
    """``n_components="auto"`` fits all components, up to `AUTO_COMPONENT_COUNT`."""
    model, dataset, blocks = result.model, result.dataset, result.dataset.blocks
    cells = {"cells": dataset.cells} if dataset.cells is not None and "Y" in blocks else {}
    if is_auto := model.n_components == "auto":
        model.set_params(n_components=AUTO_COMPONENT_COUNT)
    with suppress_notes(r"Only \d+ of the ") if is_auto else nullcontext():
        model.fit(dataset.X, dataset.y, covariates=dataset.adjusted_covariates, **cells)
    if is_auto or not model.description.is_deflated:  # `keep` may list the requested components
        model.set_params(n_components=model.n_components_)
    result.summary["n_y_variables"] = blocks["Y"].shape[1] if "Y" in blocks else 0
    if model.description.variant == "correspondence":
        log_codings(result.log, blocks["X"], model.x_coding_.to_dict(), "x")
        log_codings(result.log, blocks["Y"], model.y_coding_.to_dict(), "y")
    else:
        y_variables = model.y_owners_
        if cells:  # every label of Y then starts with a cell
            y_variables = y_variables[y_variables.isin(list(model.y_levels_))]
        variables = pd.concat([model.x_owners_, y_variables])
        names = dict.fromkeys(name for label, name in variables.items() if label != name)
        subject = "Columns taken as an indicator for each level"
        result.log.add_entry("indicators", subject, names)


def add_projections(result: DescriptiveResult) -> None:
    model, dataset = result.model, result.dataset
    if (block := dataset.blocks.get("supplementary")) is not None:
        coding = dataset.codings.get("supplementary", "auto")
        result.supplementary = add_supplementary(result, model, block, coding)
    if dataset.new is not None:
        sources = dict.fromkeys(dataset.new.blocks, dataset.new)
        result.new_scores = add_samples(result, model, dataset.new.blocks, sources, prefix="new_")


def add_selection(result: DescriptiveResult) -> None:
    if isinstance(model := result.model, PLSCanonical):
        if model.keep is not None:
            result.tables["selected"] = model.selected_.set_index("variable")
        if model.keep_y is not None:
            result.tables["y_selected"] = model.y_selected_.set_index("variable")


def add_test_set(result: DescriptiveResult) -> None:
    """Score the new samples of a model that predicts, if they have both tables."""
    if (new := result.dataset.new) is None or not result.model.description.is_deflated:
        return
    if {"X", "Y"} <= new.blocks.keys():
        X, Y, covariates = new.blocks["X"], new.blocks["Y"], new.adjusted_covariates
        test_set = evaluate_test_set(result.model, X, Y, groups=new.groups, covariates=covariates)
        record_test_set(result, test_set, new.groups)


def run_bootstrap(result: DescriptiveResult) -> None:
    block = result.dataset.blocks.get("supplementary")
    coding = result.dataset.codings.get("supplementary", "auto")
    steps.run_bootstrap(result, result.model, supplementary=block, supplementary_coding=coding)
    for name, estimate in (result.bootstrap or {}).items():
        if name.endswith(("factor_scores", "correlations")):
            result.tables[f"bootstrap_{name}"] = estimate.to_frame().rename_axis("variable")


def add_latent_variables(result: DescriptiveResult) -> None:
    """Correlations with the latent variables, and means by the column that colours the samples."""
    model, by = result.model, result.dataset.color_by
    if not is_supported_model(model) or result.pipeline is not None:
        return
    if result.dataset.cells is not None:  # `summarize_cells` gives the correlations within cells
        return
    by = by if by is not None and has_group_labels(by) else None
    options = {"n_resamples": min(result.options.bootstraps or 0, DRAW_COUNT), "by": by}
    options["confidence_level"] = result.options.confidence_level
    with suppress_notes():
        latent = steps.validate_model(bootstrap_latent_variables, result, model, **options)
    result.latent_variables, table = latent, latent.correlations
    names = ["_".join(map(str, levels)) for levels in table.columns]
    result.tables["latent_correlations"] = table.set_axis(names, axis=1)
    if by is not None:
        result.tables["group_means"] = latent.group_means


def add_components(result: DescriptiveResult) -> None:
    model, cv, test = result.model, result.cross_validation, result.permutation_test
    table = model.summary()
    if cv is not None:
        table["held_out_correlation"] = cv.scores["correlation"]
        if "q2" in cv.scores:
            table["held_out_q2"] = cv.scores["q2"]
    if test is not None and test.components is not None:
        table["pvalue"] = test.components["pvalue"]
    result.tables["components"] = result.summary["components"] = table
    size, shares = f", of {format_count(len(model.eigenvalues_), 'dimension')}", "inertia"
    if model.description.is_deflated:
        size, shares = describe_selection(model), "shares, which X's scores explain,"
    lines = [
        f"{model.description.name} with {format_count(model.n_components_, 'component')}{size}.",
        *steps.describe_validation(result),
        f"r correlates the latent variables of X and Y. The {shares} and the training r are not "
        "held-out." + " Q2 is cumulative." * ("held_out_q2" in table),
    ]
    displayed = table.filter(COMPONENT_HEADINGS).rename(columns=COMPONENT_HEADINGS)
    result.sections.insert(0, Section("Model", lines, displayed))


def add_variables(result: DescriptiveResult) -> None:
    """Add one table of the coded columns of X and Y. Each has the test of its variable."""
    boot, test, parts, leading = result.bootstrap, result.permutation_test, {}, []
    for side in result.model.description.sides:
        columns = {
            "source": getattr(result.model, f"{side}_owners_").to_frame(""),
            "factor_score_": result.tables[f"{side}_factor_scores"],
            "contribution_": result.tables[f"{side}_contributions"],
        }
        if boot is not None:
            columns["bootstrap_ratio_"] = boot[f"{side}_factor_scores"].ratio
        part = pd.concat([part.add_prefix(name) for name, part in columns.items()], axis=1)
        part = _sort_by_contribution(part)
        part.insert(0, "table", side.upper())
        if test is None:
            leading.append(_select_leading_columns(part))
        else:
            findings = sort_findings(tabulate_findings(test, side))
            leading.append(findings.head(LEADING_VARIABLE_COUNT).assign(table=side.upper()))
            part = _insert_findings(part, findings)
        parts[side] = part
        annotations = result.dataset.variable_annotations.get(side.upper())
        if annotations is not None and annotations.shape[1]:
            parts[side] = part.join(annotations, on="source", suffixes=("", " (2)"))
    result.tables["variables"] = pd.concat(parts.values()).rename_axis("variable")
    section = summarize_findings(result, pd.concat(leading).rename_axis("variable"))
    result.sections.insert(1, section)


def _insert_findings(part: pd.DataFrame, findings: pd.DataFrame) -> pd.DataFrame:
    """The columns in the order of their variables' `findings`, which follow `source`."""
    ranks = findings.index.get_indexer_for(part["source"])
    tests = findings.iloc[ranks].set_axis(part.index)
    table = pd.concat([part.iloc[:, :2], tests, part.iloc[:, 2:]], axis=1)
    return table.iloc[ranks.argsort(kind="stable")]


def _sort_by_contribution(part: pd.DataFrame) -> pd.DataFrame:
    # A variable's two poles may tie, and rounding errors must not decide their order.
    return part.sort_values("contribution_1", key=lambda s: -s.astype("float32"), kind="stable")


def _select_leading_columns(part: pd.DataFrame) -> pd.DataFrame:
    """Two poles or levels are redundant: keep the larger contribution, or else the later column."""
    ranked = _sort_by_contribution(part[::-1])
    is_paired = ranked.groupby("source", sort=False)["source"].transform("size") == 2
    distinct = part.drop(ranked.index[is_paired & ranked.duplicated("source")])
    leading = _sort_by_contribution(distinct).head(LEADING_VARIABLE_COUNT)
    return leading.filter(["table", "factor_score_1", "contribution_1", "bootstrap_ratio_1"])


def check_covariates(result: DescriptiveResult) -> None:
    scores = [result.tables[f"{side}_scores"].add_prefix(f"{side}_component_") for side in "xy"]
    steps.check_covariates(result, pd.concat(scores, axis=1))


FIT_STEPS: tuple[Step, ...] = (fit_model, steps.add_fitted_tables, add_selection, add_projections)
VALIDATION_STEPS: tuple[Step, ...] = (
    steps.run_permutation_test,
    steps.run_cross_validation,
    run_bootstrap,
    add_latent_variables,
    steps.add_verdict,
    add_components,
    add_variables,
    summarize_cells,
    compare_unadjusted,
    check_covariates,
    add_test_set,
)
