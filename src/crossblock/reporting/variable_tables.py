"""The page's tables of variables: their tests, and their part in the model."""

import numpy as np
import pandas as pd

from crossblock.data.labels import find_shared_labels, replace_ids
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel
from crossblock.plot.accessors import (
    get_side_table,
)
from crossblock.plot.labels import format_label
from crossblock.reporting.content import ReportContent
from crossblock.reporting.tables import MAX_COLUMN_COUNT, FormattedTable, format_table
from crossblock.validation.variables.findings import (
    sort_findings,
    tabulate_findings,
)
from crossblock.validation.variables.table import variable_table

MAX_COMPONENT_COUNT, MAX_VARIABLE_TABLE_BYTES = 3, 800_000

FINDING_NOTE = "Only q and the family-wise p allow for the number of variables."
FINDING_HEADINGS = {
    "qvalue": "q",
    "direction": "Direction",
    "fold_change": "Fold change",
    "correlation": "Correlation",
    "pvalue": "p",
    "fwer_pvalue": "Family-wise p",
    "stable": "Stably selected",
    "stability_frequency": "Share of half-samples",
}
IMPORTANCE_HEADINGS = FINDING_HEADINGS | {
    "vip": "VIP",
    "vip_ratio": "VIP bootstrap ratio",
    "selected": "Selected",
    "selection_frequency": "Selection frequency",
    "selectivity_ratio": "Selectivity ratio",
    "highest_in": "Highest in",
}


def format_findings(content: ReportContent) -> list[FormattedTable]:
    """The tests of each table's variables. A predictive model's table also describes the model."""
    model, tables = content.model, []
    if content.test is None:
        return []
    if not isinstance(model, DescriptiveModel):
        return [_format_importance_table(content, model)]
    for side in model.description.sides:
        frame = sort_findings(tabulate_findings(content.test, side))
        frame = frame.rename(columns=FINDING_HEADINGS).rename_axis("Variable")
        frame = _add_annotations(frame, content, frame.index, side)
        title = f"Variables of {side.upper()}"
        tables.append(format_table(title, FINDING_NOTE, frame, MAX_VARIABLE_TABLE_BYTES // 4))
    return tables


def format_variables(content: ReportContent) -> list[FormattedTable]:
    model, max_bytes = content.model, MAX_VARIABLE_TABLE_BYTES // (4 if content.test else 2)
    if not isinstance(model, DescriptiveModel):
        return [] if content.test else [_format_importance_table(content, model)]
    note, tables = "The number in a heading is the component.", []
    for side in "xy":
        frame = _build_factor_table(content, model, side)
        tables.append(format_table(f"Columns of {side.upper()}", note, frame, max_bytes))
    if content.supplementary is not None:
        parts = {
            f"{title} {side.upper()}": get_side_table(content.supplementary, side, name)
            for name, title in [("factor_scores", "Score in"), ("correlations", "Correlation with")]
            for side in "xy"
        }
        tables.append(format_table("Supplementary variables", note, _interleave_tables(parts, 2)))
    return tables


def _format_importance_table(
    content: ReportContent, model: PredictiveModel | MultiblockPLSDA
) -> FormattedTable:
    if (table := content.variables) is None:
        validations = content.X, content.boot, content.cv
        table = variable_table(model, *validations, test=content.test, stability=content.stability)
    table, headings = table.drop(columns="block", errors="ignore"), dict(IMPORTANCE_HEADINGS)
    if content.test is not None:  # `direction` duplicates it, after the preprocessing
        table = table.drop(columns="highest_in", errors="ignore")
    if isinstance(model, Classifier | MultiblockPLSDA) and len(model.classes_) == 2:
        table = table.drop(columns=f"coef_{model.classes_[0]}")  # the negation of the other
    if "highest_in" in table:
        table["highest_in"] = table["highest_in"].map(format_label, na_action="ignore")
    labels = {str(label): format_label(label) for label in model.y_weights_.index}
    for name in table.columns.difference(list(headings)):
        kind, _, target = name.partition("_")
        prefix = "Mean in" if kind == "mean" else "Coefficient for"
        headings[name] = f"{prefix} {labels.get(target, target)}"
    # On a narrow page the last columns require scrolling, so the least used ones come last.
    is_last = table.columns.str.startswith(("coef_", "selectivity_ratio"))
    is_first = table.columns.isin(["vip", "highest_in", *FINDING_HEADINGS])
    table = table.iloc[:, np.argsort(is_last.astype(int) - is_first, kind="stable")]
    table = _add_annotations(
        table.rename(columns=headings).rename_axis("Variable"), content, table.index
    )
    note = FINDING_NOTE if content.test else ""
    note += " Coefficients are for the variables before scaling."
    return format_table("Variables", note, table, MAX_VARIABLE_TABLE_BYTES)


def _build_factor_table(content: ReportContent, model: DescriptiveModel, side: str) -> pd.DataFrame:
    shares = get_side_table(model, side, "contributions_")
    scores = get_side_table(model, side, "factor_scores_")
    parts = {"Factor score": scores, "Contribution (%)": 100 * shares}
    if content.boot is not None:
        parts["Bootstrap ratio"] = content.boot[f"{side}_factor_scores"].ratio
    if content.latent is not None:
        correlations = content.latent.correlations["correlation"].xs(side.upper())
        other = "y" if side == "x" else "x"
        parts[f"Correlation with {other.upper()}"] = correlations[f"l{other}"]
    variables = pd.Index(get_side_table(model, side, "owners_"))
    table = _interleave_tables(parts, MAX_COMPONENT_COUNT)
    table = _add_annotations(table, content, variables, side)
    return table.iloc[np.argsort(-(shares @ model.explained_inertia_).to_numpy(), kind="stable")]


def _interleave_tables(parts: dict[str, pd.DataFrame], component_count: int) -> pd.DataFrame:
    first = next(iter(parts.values()))
    columns = {
        f"{name}\N{NO-BREAK SPACE}{component}": part[component].to_numpy()
        for component in first.columns[:component_count]
        for name, part in parts.items()
    }
    return pd.DataFrame(columns, first.index).rename_axis("Column")


def _add_annotations(
    table: pd.DataFrame, content: ReportContent, keys: pd.Index, side: str = "x"
) -> pd.DataFrame:
    """Label the rows, and add the annotations of `keys`, unrounded: m/z is an identifier."""
    labels = replace_ids(content.model._labels, side, table.index)
    annotations = content.annotations if side == "x" else None
    is_labelled, parts = side in content.model._labels, [table]
    if is_labelled:
        parts.insert(0, table.index.to_frame(name="ID").astype(str))
    if annotations is not None and find_shared_labels(keys, annotations.index).any():
        unique = annotations.iloc[~annotations.index.duplicated(), : MAX_COLUMN_COUNT // 4]
        # Labels already identify the rows, and the findings must be visible without scrolling.
        parts.insert(len(parts) * is_labelled, unique.astype("string").reindex(keys))
    joined = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    return joined.set_axis(labels.set_names(table.index.names))
