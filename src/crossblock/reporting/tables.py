"""The page's tables of the model and its validation, formatted as text."""

import html
import math
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from crossblock.errors import InputError, Parameter, format_count, format_labels
from crossblock.plot.accessors import (
    FittedModel,
    format_component_name,
)
from crossblock.plot.labels import format_label, truncate_label
from crossblock.reporting.content import ReportContent
from crossblock.validation.intervals import Interval

MAX_COLUMN_COUNT, MAX_CELL_WIDTH, MAX_TABLE_BYTES = 40, 200, 100_000

COMPONENT_HEADINGS = {
    "x_explained": "Share of X",
    "x_cumulative": "X, cumulative",
    "y_explained": "Share of Y",
    "y_cumulative": "Y, cumulative",
    "singular_value": "Singular value",
    "explained_inertia": "Share of inertia",
    "cumulative_inertia": "Cumulative",
    "training_correlation": "Training correlation",
}
COVARIATE_HEADINGS = {
    "with": "Compared with",
    "measure": "Measure",
    "association": "Association",
    "pvalue": "p",
    "n_samples": "Samples",
}
SCORE_NAMES = {
    "balanced_error": "Balanced error",
    "error": "Error",
    "auc": "AUC",
    "q2": "Q²",
    "rmse": "RMSE",
    "correlation": "Correlation of the first latent variables",
}
TEST_SCORE_NAMES = SCORE_NAMES | {"q2": "R²", "rmse": "RMSEP", "sep": "SEP", "rpd": "RPD"}


@dataclass(frozen=True)
class FormattedTable:
    """The first `rows` of a table. The first column holds the row labels."""

    title: str
    note: str
    headings: list[str]
    is_numeric: list[bool]
    rows: list[list[str]]
    total_row_count: int
    omitted_column_count: int


def format_table(
    title: str, note: str, frame: pd.DataFrame, max_bytes: int = MAX_TABLE_BYTES
) -> FormattedTable:
    """The rows of `frame` that fit in `max_bytes` of HTML."""
    omitted_count = max(frame.shape[1] - MAX_COLUMN_COUNT, 0)
    frame, rows = frame.iloc[:, :MAX_COLUMN_COUNT], []
    for label, *values in frame.itertuples(name=None):
        rows.append([_format_heading(label), *map(_format_cell, values)])
        max_bytes -= len(html.escape("".join(rows[-1])).encode()) + 4 * len(rows[-1]) + 16
        if max_bytes < 0:
            break
    index_name = ", ".join(str(name) for name in frame.index.names if name is not None)
    headings = [index_name, *map(_format_heading, frame.columns)]
    is_numeric = [False, *(dtype.kind in "iuf" for dtype in frame.dtypes)]
    return FormattedTable(title, note, headings, is_numeric, rows, len(frame), omitted_count)


def _format_heading(label: object) -> str:
    text = ", ".join(map(str, label)) if isinstance(label, tuple) else label
    return truncate_label(text, MAX_CELL_WIDTH)


def _format_cell(value: object) -> str:
    if isinstance(value, float | np.floating) and not math.isnan(value):
        has_no_decimals = value == 0 or 100 <= math.fabs(value) < 1e7
        return f"{value:z.0f}" if has_no_decimals else f"{value:#.3g}".rstrip(".")
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return "" if pd.isna(value) is True else truncate_label(value, MAX_CELL_WIDTH)


def format_components(content: ReportContent) -> FormattedTable:
    summary = content.model.summary()
    for name in summary.filter(regex="explained|cumulative"):
        summary[name] = summary[name].map("{:.1%}".format)
    if content.component_pvalues is not None:
        summary["p"] = content.component_pvalues.map("{:.3g}".format)
    summary = summary.drop(columns="kind", errors="ignore").rename(columns=COMPONENT_HEADINGS)
    summary.columns = summary.columns.str.replace(r"(.*)_explained$", r"Share of \1", regex=True)
    summary.index = pd.Index([format_component_name(content.model, h) for h in summary.index])
    note = "These describe the fit, and are no measure of how it does on new samples."
    table = format_table("What the components explain in the training samples", note, summary)
    return replace(table, is_numeric=[False] + [True] * summary.shape[1])


def format_test_set(content: ReportContent) -> FormattedTable | None:
    """The overall scores, and then those of each of several classes or responses."""
    if (test_set := content.test_set) is None:
        return None
    rows = {_format_score_name(name): row for name, row in test_set.scores.iterrows()}
    if len(test_set.scores_by_target.index.unique("target")) > 1:
        for name in ("Sensitivity", "Specificity"):  # listed for every class below
            rows.pop(name, None)
        rows |= {
            f"{_format_score_name(name)}, {format_label(label)}": row
            for (label, name), row in test_set.scores_by_target.dropna(how="all").iterrows()
            if name != "error"
        }
    headings = ["Estimate", *(f"{100 * test_set.level:g}% CI, {end}" for end in ("low", "high"))]
    frame = pd.DataFrame(rows).T.set_axis(headings, axis=1).rename_axis("Score")
    note = "They count as independent only if these samples played no part in choosing the model."
    if content.model.description.task == "regression":
        note += " Bias is predicted less observed, and the slope is of observed on predicted."
    return format_table(f"Scores on {format_count(test_set.n_samples, 'test sample')}", note, frame)


def _format_score_name(name: str) -> str:
    return TEST_SCORE_NAMES.get(name, name.capitalize())


def format_adjustment(content: ReportContent) -> FormattedTable | None:
    if content.cv is None or content.unadjusted is None:
        return None
    columns = {
        heading: {
            SCORE_NAMES[name]: Interval(*row).format_estimate(".3g" if name == "rmse" else "z.2f")
            for name, *row in cv.confidence_interval().itertuples()
        }
        for heading, cv in (("Adjusted", content.cv), ("Unadjusted", content.unadjusted))
    }
    description = content.model.description
    note = (
        "Both use the same folds, with 95% intervals. The unadjusted scores include whatever X and "
        f"{'the target' if description.is_predictive else 'Y'} share through the covariates, so "
        "they are not the finding."
    )
    if description.task == "regression":
        note += (
            " The adjusted Q² is partial: the share predicted of what the covariates leave. The "
            "adjusted RMSE is that of X and the covariates together."
        )
    frame = pd.DataFrame(columns).rename_axis("Held-out score")
    return format_table("With and without the adjustment for covariates", note, frame)


def format_block_comparison(content: ReportContent) -> FormattedTable | None:
    if (comparison := content.block_comparison) is None:
        return None
    rows = {"All blocks": [f"{comparison.combined_error:.3f}", ""]}
    for name, error, *difference in comparison.scores.itertuples():
        rows[f"{name} alone"] = [f"{error:.3f}", Interval(*difference).format_estimate("+z.3f")]
    headings = ["Held-out balanced error", f"All blocks less this ({100 * comparison.level:g}% CI)"]
    frame = pd.DataFrame.from_dict(rows, "index", columns=headings).rename_axis("Model")
    note = (
        "Each block has a PLS-DA of its own, on the same folds. A negative difference favours "
        "combining; the intervals are paired."
    )
    return format_table("Does combining beat the best single block?", note, frame)


def format_covariates(content: ReportContent) -> FormattedTable | None:
    """The associations of the covariates, strongest first."""
    if content.covariates is None:
        return None
    frame = pd.DataFrame(content.covariates)
    if not set(COVARIATE_HEADINGS) <= set(frame.columns):
        raise InputError(
            Parameter("covariates"),
            f" has the columns {format_labels(frame.columns, 3)}, but the report shows "
            "associations, and never the values of samples. Pass cb.covariate_table(covariates, "
            "model.x_scores_, y).",
        )
    frame = frame.sort_values("association", key=abs, ascending=False, kind="stable")
    frame = frame[list(COVARIATE_HEADINGS)].assign(
        **{"with": [_format_score_column(content.model, name) for name in frame["with"]]},
        measure=frame["measure"].replace({"eta": "η"}),
        association=frame["association"].map("{:z.2f}".format, na_action="ignore"),
        pvalue=frame["pvalue"].map(lambda p: "< 0.001" if p < 0.001 else f"{p:.3f}", "ignore"),
    )
    frame = frame.rename(columns=COVARIATE_HEADINGS).rename_axis("Covariate")
    note = (
        "0 is no association, and ±1 a complete one: r between numbers, η between numbers and "
        "levels, V between levels. Scores are those of the training samples, and no p is corrected "
        "for the number of tests."
    )
    table = format_table("Covariates, strongest association first", note, frame)
    return replace(table, is_numeric=[False] * 3 + [True] * 3)


def _format_score_column(model: FittedModel, column: object) -> object:
    """The name that the figures give to a `column` of scores. Other labels are unchanged."""
    match = re.fullmatch(r"(?:([xy])_)?(?:component_|(orthogonal_))?([1-9]\d*)", str(column))
    if match is None:
        return column
    side, orthogonal, number = match.groups()
    name = format_component_name(model, int(number) + bool(orthogonal))
    return f"{name} of {side.upper()}" if side else name
