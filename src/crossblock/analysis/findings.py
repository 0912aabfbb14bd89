"""The variables of an analysis: their part of the summary and of the digest."""

import pandas as pd

from crossblock.analysis.labels import label_rows
from crossblock.analysis.result import AnalysisResult, Section
from crossblock.validation.permutation import SIGNIFICANCE_LEVEL
from crossblock.validation.variables.findings import count_findings, describe_findings

TITLE = "Leading variables"
HEADINGS = {
    "table": "table",
    "direction": "direction",
    "fold_change": "fold",
    "correlation": "r",
    "qvalue": "q",
    "fwer_pvalue": "family-wise p",
    "stable": "stable",
}


def summarize_findings(result: AnalysisResult, leading: pd.DataFrame) -> Section:
    """Add the counts to the summary, and return the section for the `leading` variables.

    With a permutation test, `leading` has the columns of `tabulate_findings`.
    """
    test, beats_chance = result.permutation_test, result.verdict.beats_chance
    lines = [] if test is None else describe_findings(test, beats_chance, result.stability)
    if test is not None:
        result.summary["variable_tests"] = {
            "level": SIGNIFICANCE_LEVEL,
            "by_qvalue": count_findings(test),
            "by_fwer_pvalue": count_findings(test, "fwer_pvalue"),
        }
    if beats_chance is False:
        reason = "None is listed: their ranking could be that of chance alone."
        return Section(TITLE, [*lines[:1], reason])
    leading = leading.set_axis(label_rows(result, leading))
    if test is not None:
        is_significant = leading["qvalue"] <= SIGNIFICANCE_LEVEL
        leading = _format_findings(leading[is_significant] if is_significant.any() else leading)
        if beats_chance and not is_significant.any():
            lines.append("These come closest, and are not findings.")
    if not beats_chance:
        lines.append("These are not findings until they are shown to beat chance.")
    return Section(TITLE, lines, leading)


def _format_findings(table: pd.DataFrame) -> pd.DataFrame:
    table = table.filter(HEADINGS)
    # Three decimals would show the smallest p-values as 0.
    formats = {"qvalue": "{:.2g}", "fwer_pvalue": "{:.2g}", "fold_change": "{:.3g}"}
    for name in table.columns.intersection(list(formats)):
        table[name] = table[name].map(formats[name].format, na_action="ignore")
    if "stable" in table:
        table["stable"] = table["stable"].map({True: "yes", False: "no"})
    return table.rename(columns=HEADINGS)
