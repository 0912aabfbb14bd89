"""What the variable tests found, in the sentences that the command and the report share."""

import numpy as np
import pandas as pd

from crossblock.core.variables.stability import MIN_FREQUENCY
from crossblock.data.labels import replace_ids
from crossblock.errors import format_count
from crossblock.validation.permutation import SIGNIFICANCE_LEVEL, PermutationTest

MEANING = (
    "Each variable is tested on its own: q shows association, not that the model needs the "
    f"variable, and on average at most {SIGNIFICANCE_LEVEL:.0%} of such a list is false."
)


def count_findings(test: PermutationTest, column: str = "qvalue") -> dict[str, int]:
    """The variables of each tested side, "x" or "y", whose `column` is significant."""
    results = test._variable_results
    return {
        side: int((results.get_table(side)[column] <= SIGNIFICANCE_LEVEL).sum())
        for side in results.sides
    }


def describe_findings(
    test: PermutationTest, beats_chance: bool | None, stability: pd.DataFrame | None = None
) -> list[str]:
    """The count of the variables, and how to read it given the verdict."""
    counts = count_findings(test)
    headline = f"{format_count(counts['x'], 'variable')} at q <= {SIGNIFICANCE_LEVEL}"
    if "y" in counts:
        headline += f" in X, and {counts['y']:,} in Y"
    if not any(counts.values()):
        explanation = "The relation is too weak, or too widely spread, to name any one variable."
        lines = [f"{headline}.", *[explanation] * bool(beats_chance)]
    elif beats_chance:
        strict = " and ".join(f"{n:,}" for n in count_findings(test, "fwer_pvalue").values())
        lines = [f"{headline}; {strict} also at family-wise p <= {SIGNIFICANCE_LEVEL}.", MEANING]
    else:
        state = "has not been shown to beat" if beats_chance is None else "is no better than"
        lines = [f"{headline}, but the model {state} chance: confirm them in new samples.", MEANING]
    if stability is not None and beats_chance:
        lines.append(
            f"Stability selection keeps "
            f"{format_count(int(stability['selected'].sum()), 'variable')}"
            f", each selected in at least {MIN_FREQUENCY:.0%} of the half-samples."
        )
    return lines


def tabulate_findings(test: PermutationTest, side: str = "x") -> pd.DataFrame:
    """`test.variables` or `test.y_variables`, with `direction` and any `fold_change`."""
    table = test._variable_results.get_table("x" if side == "x" else "y")
    names = [replace_ids(test._labels, side, ids) for ids in (table.index, table["column"])]
    partners = replace_ids(test._labels, "y" if side == "x" else "x", table["partner"])
    rows = zip(*(part.tolist() for part in (*names, partners, table["correlation"])), strict=True)
    directions = [_describe_direction(test._variable_results.has_classes, *row) for row in rows]
    columns = ["qvalue", "direction", "fold_change", "correlation", "pvalue", "fwer_pvalue"]
    return table.assign(direction=directions).filter(columns)


def sort_findings(table: pd.DataFrame) -> pd.DataFrame:
    """The smallest p first. The strongest variables tie at the smallest possible p."""
    # Rounding errors must not decide the order of equal correlations.
    magnitudes = table["correlation"].abs().round(9)
    return table.iloc[np.lexsort([-magnitudes, table["pvalue"]])]


def _describe_direction(
    has_classes: bool, variable: object, column: object, partner: object, correlation: float
) -> str | None:
    if abs(correlation) < 1e-12:
        return None
    if has_classes:
        label = str(partner).removesuffix(".0") if isinstance(partner, float) else partner
        return f"{'higher' if correlation > 0 else 'lower'} in {label}"
    # The upper pole of an ordinal or continuous variable represents the variable.
    level, partner = (str(label).removesuffix(".high") for label in (column, partner))
    subject = "" if level == str(variable) else f"{level} "
    return f"{subject}{'rises' if correlation > 0 else 'falls'} with {partner}"
