"""Figures in which each point is a variable."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from crossblock.core.arrays import Array
from crossblock.models.deflated.canonical import PLSCanonical
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.pairs import SupplementaryVariables
from crossblock.models.predictive import PredictiveModel
from crossblock.plot import accessors, style
from crossblock.plot.accessors import FittedModel, get_side_table
from crossblock.plot.labels import escape_label
from crossblock.plot.points import annotate_points, create_points, draw_points, find_largest
from crossblock.plot.variable_labels import get_display_names, label_variables, use_labels

SIDE_STYLES = {"x": style.get_group_style(0), "y": style.get_group_style(1)}
SUPPLEMENTARY_STYLE: style.ArtistOptions = {"color": style.BLACK, "marker": "^"}
# With at most this many variables, each has its own colour and marker. Triangles are reserved.
VARIABLE_MARKERS = ("o", "s", "D", "P", "X", "p")
# If a column of such a map has a longer label, the labels omit the variable's name.
MAX_LABEL_LENGTH = 20
MAX_OPAQUE_POINTS, MAX_JOINED_LEVELS = 150, 30


@dataclass(frozen=True)
class _Layer:
    """Columns by components in one style. Rows with equal `variables` are joined by a line."""

    name: str
    options: style.ArtistOptions
    table: pd.DataFrame
    labelled_rows: Array
    short_labels: pd.Index | None = None
    variables: pd.Series | None = None
    side: str = "x"


@label_variables
def factor_map(
    model: DescriptiveModel,
    ax: Axes | None = None,
    *,
    table: str = "both",
    components: Sequence[int] | None = None,
    asymmetric: bool = False,
    supplementary: SupplementaryVariables | None = None,
    top: int = 20,
    top_supplementary: int = 20,
) -> Axes:
    """The columns of a PLSC or PLSCA on two components, at equal aspect.

    Parameters
    ----------
    table : {"both", "x", "y"}
    components : one or two numbers, optional
    asymmetric : bool
        Draw Y at its weights instead of its factor scores, so that in PLSCA each column of X lies
        at the weighted average of Y's.
    supplementary : the result of ``model.supplementary_variables``, optional
        Drawn among the Y variables if `table` is "y", and otherwise among the X variables.
    top : int
        How many of each table's columns are labelled and have their variable's levels joined:
        those that contribute most. A variable of more than 30 levels is not joined.
    top_supplementary : int
        How many supplementary columns are labelled: those farthest from the origin.
    """
    accessors.validate_type(model, DescriptiveModel)
    sides = accessors.validate_side(table, ("both", "x", "y")).replace("both", "xy")
    components, layers = accessors.select_components(model.x_weights_, components), []
    for side in sides:
        name = "weights_" if asymmetric and side == "y" else "factor_scores_"
        shares = get_side_table(model, side, "contributions_") * model.explained_inertia_
        rows = find_largest(shares[components].sum(axis=1), top)
        values, variables = (get_side_table(model, side, key) for key in (name, "owners_"))
        layers.append(_Layer(side.upper(), SIDE_STYLES[side], values, rows, None, variables, side))
    layers = _split_by_variable(layers) or layers
    if supplementary is not None:
        name = "loadings" if asymmetric and table == "y" else "factor_scores"
        values = get_side_table(supplementary, sides[0], name)
        rows = find_largest((values[components] ** 2).sum(axis=1), top_supplementary)
        # The labels of the first layer have priority.
        layers.insert(0, _Layer("supplementary", SUPPLEMENTARY_STYLE, values, rows, side=""))
    ax = style.prepare_axes(ax, *(accessors.format_axis_label(model, h) for h in components))
    ax.margins(0.14)
    if len(components) == 2:
        ax.set_aspect("equal", "datalim")
    return _draw_layers(ax, layers, components)


@label_variables
def correlation_circle(
    model: FittedModel,
    ax: Axes | None = None,
    *,
    components: Sequence[int] | None = None,
    supplementary: SupplementaryVariables | None = None,
    table: str = "x",
    top: int = 15,
) -> Axes:
    """Correlations with the scores of two components; the `top` farthest variables are labelled.

    A predictive model shows its X variables, and a sparse one those that these components kept.
    Canonical PLS shows the kept variables of `table`.
    PLSC and PLSCA show `supplementary` variables, the result of ``model.supplementary_variables``,
    against the latent variables of `table`.
    """
    is_canonical = isinstance(model, PLSCanonical)
    if supplementary is None:
        accessors.validate_type(model, DescriptiveModel if is_canonical else PredictiveModel)
        side = table if is_canonical else "x"
        values, options = get_side_table(model, side, "correlations_"), SIDE_STYLES[side]
    else:
        side, options = "", SUPPLEMENTARY_STYLE
        values = get_side_table(supplementary, table, "correlations")
    components = accessors.select_components(values, components)
    if side and (is_canonical or model.description.variant == "sparse"):
        values = values[get_side_table(model, side, "weights_")[components].any(axis=1).to_numpy()]
    ax = style.prepare_axes(ax, *(accessors.format_axis_label(model, h) for h in components))
    if supplementary is not None:
        style.set_subtitle(ax, f"Correlations with the latent variables of {table.upper()}")
    ticks = np.linspace(-1, 1, 5)
    ax.set(xlim=(-1.55, 1.55), xticks=ticks)
    if len(components) == 2:
        for radius, color in ((0.5, style.LIGHT_GREY), (1, style.GREY)):
            ax.add_patch(Circle((0, 0), radius, fill=False, color=color, linewidth=0.8))
        ax.set(aspect="equal", ylim=(-1.1, 1.1), yticks=ticks)
    rows = find_largest((values[components] ** 2).sum(axis=1), top)
    return _draw_layers(ax, [_Layer("", options, values, rows, side=side)], components)


@label_variables
def s_plot(model: PredictiveModel, ax: Axes | None = None, *, top: int = 10) -> Axes:
    """Each variable's covariance with the first, or predictive, score against its correlation.

    The covariance is in the variable's own units, after any preprocessing: that of a standardised
    variable would only repeat its correlation. The `top` farthest along both axes are labelled.
    """
    accessors.validate_type(model, PredictiveModel)
    covariance = model.x_loadings_[1] * model.x_scores_[1].var() * model.x_scale_
    points = pd.DataFrame({"x": covariance, "y": model.x_correlations_[1]})
    name = accessors.format_component_name(model, 1).lower()
    ax = style.prepare_axes(ax, f"Covariance with {name}", f"Correlation with {name}")
    ax.set(xmargin=0.25, ylim=(-1.1, 1.1), yticks=np.linspace(-1, 1, 5))
    rows = find_largest(points["x"] * points["y"], top)
    return _draw_layers(ax, [_Layer("", SIDE_STYLES["x"], points, rows)], ["x", "y"])


def _split_by_variable(sides: list[_Layer]) -> list[_Layer]:
    """One layer per variable, if there are few variables and some have levels; otherwise none."""
    pairs = [(side, side.variables) for side in sides if side.variables is not None]
    variable_count = sum(variables.nunique() for _, variables in pairs)
    if variable_count > len(VARIABLE_MARKERS) or all(variables.is_unique for _, variables in pairs):
        return []
    layers: list[_Layer] = []
    texts = [text for side in sides for text in get_display_names(side.table.index, side.side)]
    is_long = any(len(str(text)) > MAX_LABEL_LENGTH for text in texts)
    for side, variables in pairs:
        for name in variables.unique():
            rows = np.flatnonzero(variables == name)
            options = style.get_group_style(len(layers)) | {"marker": VARIABLE_MARKERS[len(layers)]}
            table, labelled = side.table.iloc[rows], np.isin(rows, side.labelled_rows).nonzero()[0]
            (label,) = get_display_names([name], side.side)
            levels = get_display_names(table.index, side.side).astype(str)
            levels = levels.str.removeprefix(f"{label}." if is_long else "")
            title = escape_label(label, 22) + (f" ({side.name})" if len(sides) > 1 else "")
            layers.append(
                _Layer(title, options, table, labelled, levels, variables.iloc[rows], side.side)
            )
    return layers


def _draw_layers(ax: Axes, layers: list[_Layer], columns: Sequence[int | str]) -> Axes:
    """Draw the layers on two `columns`, or on one against its ranks."""
    style.draw_origin(ax, len(columns))
    heights = pd.concat([layer.table[columns[-1]] for layer in layers])
    if len(columns) == 1:
        ax.set(ylabel="In order of value", yticks=[])
        heights = heights.rank(method="first")
    ends = np.cumsum([len(layer.table) for layer in layers])
    labelled, colors = [], []
    for layer, y in zip(layers, np.split(heights.to_numpy(), ends[:-1]), strict=True):
        with use_labels(side=layer.side):
            points = create_points(layer.table[columns[0]], y, layer.table.index)
        opaque, rows = points, layer.labelled_rows
        if len(points) > MAX_OPAQUE_POINTS:  # only the labelled points stay opaque
            opaque, others = points.iloc[rows], np.delete(np.arange(len(points)), rows)
            draw_points(ax, points.iloc[others], layer.options | {"alpha": 0.3})
        draw_points(ax, opaque, layer.options | {"s": 24})
        color = layer.options["color"]
        if layer.variables is not None:
            codes = pd.factorize(layer.variables)[0]
            paths = [points.to_numpy()[codes == code] for code in np.unique(codes[rows])]
            paths = [path for path in paths if 1 < len(path) <= MAX_JOINED_LEVELS]
            ax.add_collection(LineCollection(paths, color=color, alpha=0.35, lw=0.9, zorder=1))
        if layer.short_labels is not None:
            points = points.set_axis(layer.short_labels)
        labelled.append(points.iloc[rows])
        colors += [color if len(layers) > 1 else style.BLACK] * len(rows)
    if len(layers) > 1 or layers[0].short_labels is not None:
        entries = [(style.create_handle(layer.options), layer.name) for layer in layers]
        style.add_legend(ax, entries, above=True)
    annotate_points(ax, pd.concat(labelled), colors)
    return ax
