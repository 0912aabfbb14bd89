"""Figures of one value per variable: bars for the largest, or a line along a spectrum."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from crossblock.core.arrays import Array
from crossblock.errors import InputError, format_labels
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.predictive import PredictiveModel
from crossblock.plot import accessors, style
from crossblock.plot.accessors import get_component, get_side_table, validate_type
from crossblock.plot.labels import escape_label
from crossblock.plot.points import MAX_VECTOR_POINTS, create_points, find_largest, register_points
from crossblock.plot.spectra import find_band_breaks, parse_spectral_axis
from crossblock.plot.variable_labels import label_variables
from crossblock.validation.bootstrap import STABLE_RATIO, Bootstrap
from crossblock.validation.latent.bootstrap import LatentVariables
from crossblock.validation.results import PredictiveCrossValidation

BAND_STYLE: style.ArtistOptions = {"color": style.BLUE, "alpha": 0.22, "linewidth": 0}


@label_variables
def loadings(
    model: PredictiveModel,
    ax: Axes | None = None,
    *,
    component: int = 1,
    top: int = 20,
    spectrum: bool | None = None,
) -> Axes:
    """One component's X loadings: a line along a spectrum, or else bars for the `top` largest.

    `spectrum` is by default inferred from the labels: evenly spaced numbers, such as "900 nm".
    """
    validate_type(model, PredictiveModel)
    values = get_component(model.x_loadings_, component)
    name = accessors.format_axis_label(model, component)
    return _draw_values(ax, values, f"Loading on {name[0].lower()}{name[1:]}", top, spectrum)


@label_variables
def vip(
    model: PredictiveModel | MultiblockPLSDA,
    ax: Axes | None = None,
    *,
    boot: Bootstrap | None = None,
    top: int = 20,
    spectrum: bool | None = None,
) -> Axes:
    """Variable importance in projection, marking the variables that are stable in `boot`.

    `top` and `spectrum` are as for `loadings`.
    """
    if isinstance(model, MultiblockPLSDA):
        values = pd.concat(model.vip_.values()).set_axis(model.variables_)
    else:
        validate_type(model, PredictiveModel)
        values = model.vip_
    is_stable = None if boot is None else boot["vip"].ratio.to_numpy() > STABLE_RATIO
    references = "average variable", [1.0]
    return _draw_values(ax, values, "VIP", top, spectrum, references, is_stable=is_stable)


@label_variables
def coefficients(
    model: PredictiveModel,
    ax: Axes | None = None,
    *,
    boot: Bootstrap | None = None,
    response: Hashable = None,
    top: int = 20,
    spectrum: bool | None = None,
) -> Axes:
    """Regression coefficients of the scaled variables, which unlike `coef_` can be compared.

    `response` is a class or a response: by default the first, or the class that `roc` draws.
    `boot` adds confidence intervals or, if it has a `caveat`, marks the stable variables as in
    `vip`.
    """
    validate_type(model, PredictiveModel)
    names = model.y_loadings_.index
    response = accessors.get_distinct_responses(model)[0] if response is None else response
    if response not in names:
        raise InputError(
            f"There is no class or response '{response}', only {format_labels(names)}."
        )
    row, scale, ranges, is_stable = names.get_loc(response), model.x_scale_.to_numpy(), None, None
    if boot is not None and boot.caveat:
        is_stable = boot["coef"].ratio.iloc[row].abs().to_numpy() > STABLE_RATIO
    elif boot is not None:
        bounds = np.array([boot["coef"].low.iloc[row], boot["coef"].high.iloc[row]]) * scale
        ranges = f"{100 * boot.confidence_level:g}% confidence interval", bounds
    values = pd.Series(model.coef_[row] * scale, model.variables_)
    is_class = model.description.task == "classification"
    name = escape_label(response, 22) if is_class else accessors.format_response_name(response)
    title = f"{'Coefficient' if model.scale == 'none' else 'Scaled coefficient'} for {name}"
    return _draw_values(ax, values, title, top, spectrum, ranges=ranges, is_stable=is_stable)


@label_variables
def selection_frequency(
    cv: PredictiveCrossValidation,
    ax: Axes | None = None,
    *,
    top: int = 20,
    spectrum: bool | None = None,
) -> Axes:
    """The share of the folds in which a sparse model kept each variable."""
    if (values := accessors.get_selection_frequency(cv)) is None:
        raise InputError("This figure needs the cross-validation of a sparse model.")
    ax = _draw_values(ax, values, "Folds that selected it", top, spectrum)
    (ax.xaxis if ax.yaxis_inverted() else ax.yaxis).set_major_formatter(
        PercentFormatter(1, decimals=0)
    )
    return ax


@label_variables
def contributions(
    model: DescriptiveModel,
    ax: Axes | None = None,
    *,
    table: str = "x",
    component: int = 1,
    top: int = 20,
    spectrum: bool | None = None,
) -> Axes:
    """Each column's share of a PLSC or PLSCA component, signed like its factor score."""
    validate_type(model, DescriptiveModel)
    signs = np.sign(get_component(get_side_table(model, table, "weights_"), component))
    values = 100 * get_side_table(model, table, "contributions_")[component] * signs
    title, share = f"Signed contribution to component {component} (%)", 100 / len(values)
    return _draw_values(ax, values, title, top, spectrum, ("equal share", [-share, share]))


@label_variables
def bootstrap_ratios(
    boot: Bootstrap,
    ax: Axes | None = None,
    *,
    table: str = "x",
    component: int = 1,
    top: int = 20,
    spectrum: bool | None = None,
) -> Axes:
    """Factor scores, or a predictive model's weights, over their bootstrap standard errors."""
    name = f"{accessors.validate_side(table)}_factor_scores"
    values = get_component(boot[name if name in boot else f"{table}_weights"].ratio, component)
    title = f"Bootstrap ratio on component {component}"
    return _draw_values(ax, values, title, top, spectrum, ("±2", [-2, 2]))


@label_variables
def correlations(
    latent: LatentVariables,
    ax: Axes | None = None,
    *,
    table: str = "x",
    against: str | None = None,
    component: int = 1,
    top: int = 20,
    spectrum: bool | None = None,
) -> Axes:
    """Each column's correlation with a latent variable, and its interval if it has one.

    `latent` is the result of `bootstrap_latent_variables`. The latent variable is that of the table
    `against`, "x" or "y": by default the other table. R's cor.lx is ``table="y"``.
    """
    side = accessors.validate_side(table).upper()
    other = accessors.validate_side(against or ("x" if table == "y" else "y"))
    fields = latent.correlations.xs(side).xs(f"l{other}", axis=1, level="latent_variable")
    values, ranges = get_component(fields["correlation"], component), None
    if latent.has_intervals(component):
        bounds = np.array([fields["low", component], fields["high", component]])
        ranges = f"{100 * latent.confidence_level:g}% confidence interval", bounds
    title = f"Training correlation with latent variable {component} of {other.upper()}"
    return _draw_values(ax, values, title, top, spectrum, ranges=ranges)


def _draw_values(
    ax: Axes | None,
    values: pd.Series,
    title: str,
    top: int,
    spectrum: bool | None,
    references: tuple[str, list[float]] | None = None,
    ranges: tuple[str, Array] | None = None,
    is_stable: Array | None = None,
) -> Axes:
    """Draw `values`, with labelled reference lines, and labelled (2, p) bounds or a (p,) mask."""
    axis = None if spectrum is False else parse_spectral_axis(values.index)
    if axis is None and spectrum:
        axis = np.arange(1.0, len(values) + 1), "Position"
    bounds = None if ranges is None else ranges[1]
    if axis is None:
        ax = style.prepare_axes(ax, title)
        if len(title) > 30:  # long tick labels narrow the Axes, so the title extends leftwards
            ax.xaxis.label.set(x=1, horizontalalignment="right")
        handle = _draw_bars(ax, values, bounds, is_stable, top)
    else:
        ax = style.prepare_axes(ax, escape_label(axis[1]), title)
        handle = _draw_spectrum(ax, values, bounds, is_stable, axis[0])
    entries = [] if ranges is None else [(handle, ranges[0])]
    if is_stable is not None:
        entries.append((handle, f"stable: bootstrap ratio beyond {STABLE_RATIO}"))
    if references is not None:
        for position in references[1]:
            (ax.axvline if axis is None else ax.axhline)(position, **style.REFERENCE_LINE)
        entries.append((style.create_handle(style.REFERENCE_LINE), references[0]))
    style.add_legend(ax, entries, above=True)
    return ax


def _draw_bars(
    ax: Axes, values: pd.Series, bounds: Array | None, is_stable: Array | None, top: int
) -> Artist:
    """Returns the legend handle of `bounds` or `is_stable`, as `_draw_spectrum` does."""
    indices = find_largest(values.abs(), min(top, int(np.count_nonzero(values)) or top))
    indices = indices[find_largest(values.iloc[indices], top)]
    widths, rows = values.iloc[indices], np.arange(len(indices))
    opacity = np.full(len(rows), 0.9 if bounds is None else 0.55)
    if is_stable is not None:
        opacity[~is_stable[indices]] = 0.3
    # One collection draws several times as fast as the patches of `barh`.
    corners = [
        [(0, y - 0.35), (x, y - 0.35), (x, y + 0.35), (0, y + 0.35)] for y, x in enumerate(widths)
    ]
    colors = np.where(widths >= 0, style.BLUE, style.RED).tolist()
    bars = PolyCollection(corners, facecolors=colors, alpha=opacity, snap=True)
    bars.sticky_edges.x.append(0)
    register_points(ax.add_collection(bars), create_points(widths, rows, widths.index))
    if bounds is not None:
        ax.hlines(rows, *bounds[:, indices], color=style.BLACK, linewidth=1)
    style.set_row_labels(ax, widths.index, 38)
    ax.set_ylim(max(len(rows), 4) - 0.4, -0.6)
    if len(rows) < len(values):
        label = f"Leading {len(rows)} of {len(values):,}"
        ax.set_ylabel(label, color=style.GREY, size=style.SMALL_FONT_SIZE)
    if is_stable is not None:
        return Patch(color=style.BLUE, alpha=0.9, linewidth=0)
    return style.create_handle({"color": style.BLACK, "linestyle": "-", "linewidth": 1})


def _draw_spectrum(
    ax: Axes, values: pd.Series, bounds: Array | None, is_stable: Array | None, positions: Array
) -> Artist:
    points, breaks = create_points(positions, values, values.index), find_band_breaks(positions)
    x, y = np.insert(points.to_numpy(), breaks, np.nan, axis=0).T
    rasterized = len(values) > 2 * MAX_VECTOR_POINTS
    if bounds is not None:
        low, high = np.insert(bounds, breaks, np.nan, axis=1)
        ax.fill_between(x, low, high, rasterized=rasterized, **BAND_STYLE)
    if is_stable is not None:
        where = np.insert(is_stable, breaks, False)
        ax.fill_between(x, y, where=where, rasterized=rasterized, **BAND_STYLE)
    ax.axhline(0, **style.ORIGIN_LINE)
    (line,) = ax.plot(x, y, color=style.BLUE, linewidth=1.1, rasterized=rasterized)
    register_points(line, points)
    ax.set_xlim(positions[0], positions[-1])
    return Patch(**BAND_STYLE)
