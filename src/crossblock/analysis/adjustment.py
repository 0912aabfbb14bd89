"""The step that shows what adjusting for covariates changes."""

import pandas as pd

from crossblock.analysis import steps
from crossblock.analysis.notes import suppress_notes
from crossblock.analysis.result import AnalysisResult, Section
from crossblock.validation.comparison import describe_unadjusted


def compare_unadjusted(result: AnalysisResult) -> None:
    """Cross-validate the model on the same folds without its covariates."""
    if (terms := result.model.covariates_).empty:
        return
    result.summary["adjustment"] = entries = {"covariates": terms}
    phrases = (f"{name} ({term})" for name, term in terms.items())
    lines, table = [f"Terms: {', '.join(phrases)}."], None
    if (cv := result.cross_validation) is not None:
        with suppress_notes():
            result.unadjusted = steps.cross_validate_model(result, result.model, covariates=None)
        analyses = {"adjusted": cv, "unadjusted": result.unadjusted}
        intervals = {name: part.confidence_interval() for name, part in analyses.items()}
        result.tables["adjustment"] = both = pd.concat(intervals, names=["analysis"])
        entries["unadjusted_intervals"] = intervals["unadjusted"].T
        table = both["estimate"].unstack("analysis", sort=False)
        lines.append(describe_unadjusted(result.unadjusted))
    result.sections.append(Section("Adjustment", lines, table))
