"""The volcano plot of the variable tests."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from crossblock.errors import InputError, Parameter
from crossblock.models.options import validate_choice
from crossblock.plot import accessors, style
from crossblock.plot.labels import escape_label
from crossblock.plot.points import annotate_points, create_points, draw_points
from crossblock.plot.variable_labels import get_display_names, label_variables
from crossblock.validation.permutation import SIGNIFICANCE_LEVEL, PermutationTest


@label_variables
def volcano(
    test: PermutationTest,
    ax: Axes | None = None,
    *,
    table: str = "x",
    effect: Literal["auto", "correlation"] = "auto",
    top: int = 10,
) -> Axes:
    """Each variable's p-value against its effect, for the variables of `table`, "x" or "y".

    The effect is the fold change for two classes of intensities, unless `effect` is
    ``"correlation"``. Variables at q <= 0.05 are coloured by direction, and the `top` are labelled.
    """
    accessors.validate_type(test, PermutationTest)
    validate_choice(effect, "effect", ("auto", "correlation"))
    tested, side = test._variable_results, accessors.validate_side(table)
    if side not in tested.sides:
        raise InputError(Parameter("table", table), " needs the test of a PLSC or PLSCA.")
    results = tested.get_table("x" if side == "x" else "y")
    effects, partners = results["correlation"], results["partner"].dropna().unique()
    name = escape_label(get_display_names(partners[:1], "y" if side == "x" else "x")[0], 22)
    if len(partners) > 1:
        other = "a class" if tested.has_classes else "Y" if side == "x" else "X"
        title = f"Strongest correlation with {other}"
    elif effect == "auto" and "fold_change" in results and _has_ratios(results):
        effects, title = results["fold_change"], f"log₂ fold change in {name}"
        effects = np.log2(effects.where(effects > 0))
    else:
        title = f"Correlation with {'class ' * tested.has_classes}{name}"
    ax = style.prepare_axes(ax, title, "-log₁₀ p")
    points = create_points(effects, -np.log10(results["pvalue"]), results.index)
    is_drawn = np.isfinite(points["x"].to_numpy())
    is_significant = (results["qvalue"] <= SIGNIFICANCE_LEVEL).to_numpy()
    is_positive, entries = points["x"].to_numpy() > 0, []
    for mask, color, name in [
        (is_significant & ~is_positive, style.RED, "negative"),
        (is_significant & is_positive, style.BLUE, "positive"),
        (~is_significant, style.GREY, f"at q > {SIGNIFICANCE_LEVEL}"),
    ]:
        if (mask := mask & is_drawn).any():
            draw_points(ax, points[mask], {"color": color}, len(points))
            handle = style.create_handle({"color": color, "marker": "o"})
            entries.append((handle, f"{mask.sum():,} {name}"))
    style.draw_origin(ax, 1)
    limit = 1.25 * points["x"][is_drawn].abs().max()
    ax.set_xlim((-limit, limit) if limit > 0 else (-1, 1))
    ax.set_ylim(0, max(1.15 * points["y"].max(), 2))
    style.add_legend(ax, entries, above=True)
    leading = points[is_significant & is_drawn]
    annotate_points(ax, leading.iloc[np.lexsort([-leading["x"].abs(), -leading["y"]])[:top]])
    return ax


def _has_ratios(results: pd.DataFrame) -> bool:
    """False if a significant variable is absent from a class: it has no position on a log scale."""
    return bool((results["fold_change"][results["qvalue"] <= SIGNIFICANCE_LEVEL] > 0).all())
