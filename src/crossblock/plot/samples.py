"""Figures in which each point is a sample."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from crossblock.errors import InputError
from crossblock.models.base import Model
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel
from crossblock.plot import accessors, style
from crossblock.plot.accessors import FittedModel, get_component, validate_type
from crossblock.plot.coloring import Coloring
from crossblock.plot.group_means import draw_group_means
from crossblock.plot.labels import escape_labels
from crossblock.plot.points import annotate_points, create_points, draw_points, find_largest
from crossblock.validation.latent.bootstrap import LatentVariables
from crossblock.validation.results import PredictiveCrossValidation

NEW_SAMPLE_STYLE: style.ArtistOptions = {"color": style.BLACK, "marker": "*"}
MAX_LABEL_COUNT, REGION_GRID_SIZE = 10, 400


def scores(
    model: FittedModel,
    ax: Axes | None = None,
    *,
    components: Sequence[int] | None = None,
    color_by: ArrayLike | None = None,
    new: ArrayLike | None = None,
    ellipses: bool = True,
    table: str = "x",
    means: LatentVariables | None = None,
) -> Axes:
    """The training samples on two components, or in rows along a single one.

    Parameters
    ----------
    components : one or two numbers, optional
        By default the first two. For OPLS, 1 is the predictive one and 2 the first orthogonal.
    color_by : Series by sample, or an array, optional
        Text or numbers. By default the classes, or the first response.
    new : (n_new, n_components) DataFrame or array, optional
        Scores of new samples, as from ``model.transform``, drawn on top.
    ellipses : bool
        Outline 95% of a normal distribution fitted to each group, if there are at most 12.
    table : {"x", "y"}
        For PLSC and PLSCA, the table whose training scores and `new` scores are drawn.
    means : the result of `bootstrap_latent_variables` with `by`, optional
        Colour the samples by those groups, and draw their means with confidence ellipses instead of
        the normal-distribution ones.
    """
    validate_type(model, Model if accessors.validate_side(table) == "x" else DescriptiveModel)
    values = accessors.get_training_scores(model) if table == "x" else model.y_scores_
    new_scores = None if new is None else accessors.convert_new_scores(model, new)
    components = accessors.select_components(values, components)
    if means is None:
        coloring = Coloring.from_model(model, color_by, values.index)
    else:
        group_means = means._get_means(table)
        coloring = Coloring.from_series(pd.Series(means._by), values.index, is_class=True)
    ax = style.prepare_axes(ax, *(accessors.format_axis_label(model, h) for h in components))
    suffix = "" if model.description.is_predictive else f", scores of {table.upper()}"
    if means is not None:
        suffix += f"; means with {100 * means.confidence_level:g}% confidence regions"
        draw_group_means(ax, group_means, components, coloring)
    style.set_subtitle(ax, f"Training samples{suffix}")
    return _draw_scores(ax, values[components], coloring, ellipses and means is None, new_scores)


def held_out_scores(
    model: PredictiveModel,
    cv: PredictiveCrossValidation,
    ax: Axes | None = None,
    *,
    components: Sequence[int] | None = None,
    color_by: ArrayLike | None = None,
    ellipses: bool = True,
) -> Axes:
    """Each sample's scores under the model of the fold that held it out.

    `cv` is a cross-validation without ``"auto"``, of at least as many components as `model` has.
    """
    validate_type(cv, PredictiveCrossValidation)
    values = cv.x_scores(model)
    components = accessors.select_components(values, components)
    coloring = Coloring.from_model(model, color_by, values.index)
    # The axis labels omit the explained variance, which describes the training samples.
    names = [accessors.format_component_name(model, component) for component in components]
    ax = style.prepare_axes(ax, *(f"{name}, held out" for name in names))
    style.set_subtitle(ax, "Held-out samples")
    return _draw_scores(ax, values[components], coloring, ellipses)


def decision_regions(
    model: Classifier, ax: Axes | None = None, *, distance: str | None = None
) -> Axes:
    """The class that a rule assigns to each point, using only the first two components.

    `distance` is the rule, by default ``model.distance_``.
    """
    validate_type(model, Classifier)
    if model.description.variant == "orthogonal":
        raise InputError("Decision regions lie in the plane of PLS components. Pass a PLSDA.")
    ax = scores(model, ax, ellipses=False)
    limits = ax.get_xlim(), ax.get_ylim()
    centres = (np.arange(REGION_GRID_SIZE) + 0.5) / REGION_GRID_SIZE
    grid = np.stack(np.meshgrid(*(low + (high - low) * centres for low, high in limits)), axis=-1)
    classes = model.classify_scores(grid.reshape(-1, 2)[:, : model.n_components_], distance)
    codes = pd.Index(model.classes_).get_indexer(classes).reshape(grid.shape[:2])
    colormap = style.create_group_colormap(len(model.classes_), alpha=0.16)
    ax.imshow(codes, extent=(*limits[0], *limits[1]), origin="lower", **colormap)
    rule = distance or model.distance_
    style.set_subtitle(ax, f"Training samples, and the regions of the “{rule}” rule")
    return ax


def latent_variables(
    model: FittedModel,
    ax: Axes | None = None,
    *,
    component: int = 1,
    color_by: ArrayLike | None = None,
    ellipses: bool = True,
) -> Axes:
    """One component's scores in X against those in Y, with their training correlation."""
    x = get_component(accessors.get_training_scores(model), component)
    y = get_component(model.y_scores_, component)
    coloring = Coloring.from_model(model, color_by, x.index)
    ax = style.prepare_axes(ax, *(f"Latent variable {component} of {side}" for side in "XY"))
    name = accessors.format_axis_label(model, component)
    style.set_subtitle(ax, f"{name}, training r = {np.corrcoef(x, y)[0, 1]:.2f}")
    return _draw_scores(ax, create_points(x, y, x.index), coloring, ellipses)


def diagnostics(
    model: PredictiveModel,
    ax: Axes | None = None,
    *,
    X: object = None,
    groups: ArrayLike | None = None,
    covariates: object = None,
    color_by: ArrayLike | None = None,
) -> Axes:
    """Hotelling's T2 against the Q residual, with 95% limits and the largest outliers labelled.

    It shows the training samples, or new ones `X` (with `groups` or `covariates` if needed)
    under the limits for new samples. The model needs ``outlier_limits=True``.
    """
    validate_type(model, PredictiveModel)
    table, coloring = model.diagnostics(X, groups=groups, covariates=covariates), Coloring()
    limits = model.outlier_limits_.loc["training" if X is None else "new"].to_numpy()
    if X is None:
        coloring = Coloring.from_model(model, color_by, table.index)
    elif color_by is not None:
        coloring = Coloring.from_series(pd.Series(color_by), table.index)
    ax = style.prepare_axes(
        ax, "Hotelling's T² (distance within the model)", "Q (distance from the model)"
    )
    points = create_points(table["t2"], table["q"], table.index)
    entries = coloring.draw_samples(ax, points)
    for draw_line, limit in zip((ax.axvline, ax.axhline), limits, strict=True):
        if np.isfinite(limit):
            draw_line(limit, **style.REFERENCE_LINE)
    coloring.add_legend(ax, [*entries, (style.create_handle(style.REFERENCE_LINE), "95% limits")])
    ax.update_datalim([(0, 0)])
    ax.margins(0.05)
    outliers = points[(table["t2_outlier"] | table["q_outlier"]).to_numpy()]
    rows = find_largest((outliers / limits).max(axis=1), MAX_LABEL_COUNT)
    annotate_points(ax, outliers.iloc[rows])
    return ax


def _draw_scores(
    ax: Axes,
    table: pd.DataFrame,
    coloring: Coloring,
    ellipses: bool,
    new: pd.DataFrame | None = None,
) -> Axes:
    """Draw samples on two columns of `table`, or on one with a jittered row for each group."""
    style.draw_origin(ax, table.shape[1])
    if table.shape[1] == 2:
        y = table.iloc[:, 1].to_numpy()
    elif coloring.codes is None:
        ax.set_ylabel("Sample, in the table's order")
        y = np.arange(1, len(table) + 1)
    else:
        ax.set_yticks(-np.arange(len(coloring.groups)), escape_labels(coloring.groups, 22))
        y = np.random.default_rng(0).uniform(-0.25, 0.25, len(table)) - coloring.codes
    points = create_points(table.iloc[:, 0], y, table.index)
    entries, new_points = coloring.draw_samples(ax, points), points.iloc[:0]
    if ellipses and table.shape[1] == 2:
        coloring.draw_ellipses(ax, points)
    if new is not None and len(new):
        new_points = _draw_new_samples(ax, new, list(table.columns))
        entries.append((style.create_handle(NEW_SAMPLE_STYLE | {"markersize": 8}), "new samples"))
    coloring.add_legend(ax, entries)
    if len(new_points) <= MAX_LABEL_COUNT:
        annotate_points(ax, new_points)
    return ax


def _draw_new_samples(ax: Axes, table: pd.DataFrame, components: list[int]) -> pd.DataFrame:
    """Draw and return the points. Without a second score, they form a row below all others."""
    low, high = ax.get_ylim()
    y = np.full(len(table), low - 0.04 * (high - low))
    if len(components) == 2 and components[1] in table.columns:
        y = table[components[1]].to_numpy()
    points = create_points(get_component(table, components[0]), y, table.index)
    size = float(np.clip(600 / np.sqrt(len(points)), 12, 130))
    draw_points(ax, points, NEW_SAMPLE_STYLE | {"s": size, "zorder": 3})
    return points
