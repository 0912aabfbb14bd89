"""Figures of cross-validation and permutation tests."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from crossblock.core.arrays import Array
from crossblock.data.labels import select_distinct_classes
from crossblock.errors import InputError, format_labels
from crossblock.models.descriptive import DescriptiveModel
from crossblock.plot import accessors, style
from crossblock.plot.accessors import validate_type
from crossblock.plot.coloring import MAX_GROUP_COUNT
from crossblock.plot.labels import escape_label, escape_labels
from crossblock.plot.points import create_points, draw_points
from crossblock.validation.permutation import PermutationTest
from crossblock.validation.results import (
    Classified,
    CrossValidation,
    PredictiveCrossValidation,
    Regressed,
)
from crossblock.validation.verdict import SIGNIFICANCE_LEVEL

LINE_STYLES = ("-", "--", "-.", ":")
NULL_COLOR = "#a9b4bd"
MAX_SCREE_BARS = 20
# The first of these columns that a cross-validation has is drawn.
METRIC_LABELS = {
    "balanced_error": "Held-out balanced error",
    "q2": "Held-out Q²",
    "correlation": "Held-out correlation of X and Y",
}


def error_curve(cv: CrossValidation, ax: Axes | None = None, *, chosen: int | None = None) -> Axes:
    """Held-out performance against the number of components, with chance marked.

    A classifier has a line of balanced error for each rule, a regression one of Q2 for each
    response, and PLSC or PLSCA the correlation of each component. Bands are one standard deviation
    over the repeats. `chosen` marks a number of components.
    """
    validate_type(cv, CrossValidation)
    if isinstance(cv, PredictiveCrossValidation) and cv.nested:
        raise InputError(
            "A nested cross-validation has one score, and so no curve. Cross-validate the model "
            "with a number instead of each 'auto'."
        )
    table, x_level, xlabel = cv.scores, "component", "Component"
    if isinstance(cv, PredictiveCrossValidation):
        x_level, xlabel = "n_components", "Number of components"
    metric = next(name for name in METRIC_LABELS if name in table)
    line_levels = [name for name in table.index.names if name != x_level]
    curves = list(table.groupby(level=line_levels[0], sort=False)) if line_levels else [("", table)]
    if len(curves) > MAX_GROUP_COUNT:
        curves = [(f"mean of {len(curves):,}", table.groupby(level=x_level).mean())]
    ax = style.prepare_axes(ax, xlabel, METRIC_LABELS[metric])
    entries: list[style.LegendEntry] = []
    for index, (name, rows) in enumerate(curves):
        x, y, sd = rows.index.get_level_values(x_level), rows[metric], rows[f"{metric}_sd"]
        options = style.get_group_style(index)
        ax.fill_between(x, y - sd, y + sd, color=options["color"], alpha=0.13, linewidth=0)
        (line,) = ax.plot(x, y.to_numpy(), markersize=4.5, linewidth=1.3, **options)
        if line_levels:
            entries.append((line, escape_label(name, 22)))
    chance = cv.chance if isinstance(cv, Classified) else 0
    entries.append((ax.axhline(chance, **style.REFERENCE_LINE), "chance"))
    if chosen is not None:
        entries.append((ax.axvline(chosen, color=style.LIGHT_GREY, lw=5, zorder=0), "this model"))
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    if isinstance(cv, Classified):
        ax.set_ylim(bottom=-0.01)
    style.add_legend(ax, entries, above=not line_levels)
    return ax


def confusion(
    cv: Classified,
    ax: Axes | None = None,
    *,
    n_components: int | None = None,
    distance: str | None = None,
) -> Axes:
    """Held-out samples by observed and predicted class, averaged over the repeats."""
    validate_type(cv, Classified)
    counts = cv.confusion(n_components, distance)
    shares, class_count = counts.div(counts.sum(axis=1), axis=0).to_numpy(), len(counts)
    ax = style.prepare_axes(ax, "Predicted class, held out", "Observed class")
    if class_count <= MAX_GROUP_COUNT:  # without it, a count of 71.7 resembles a percentage
        suffix = f", averaged over {cv.n_repeats} repeats" if cv.n_repeats > 1 else ""
        style.set_subtitle(ax, f"Numbers of samples{suffix}")
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, **style.IMAGE)
    labels = escape_labels(counts.index, 18)
    options: style.ArtistOptions = {}
    if class_count * max(map(len, labels)) > 40:
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        options = {"rotation": 90} if class_count > 12 else slanted
    ax.set_xticks(range(class_count), labels, **options)
    style.set_row_labels(ax, counts.index, 18)
    ax.tick_params(length=0, labelsize=min(style.SMALL_FONT_SIZE, 160 / class_count))
    ax.spines[:].set_visible(False)
    for (row, column), count in np.ndenumerate(counts.to_numpy()):
        if class_count <= 6 or (count and class_count <= MAX_GROUP_COUNT):
            text = f"{count:,.0f}" if count >= 100 else f"{round(count, 1):g}"
            color = "white" if shares[row, column] > 0.55 else style.BLACK
            size = min(10, 75 / class_count)
            ax.text(column, row, text, ha="center", va="center", color=color, size=size)
    style.add_colorbar(ax, image, "Share of the observed class", 1).formatter = PercentFormatter(1)
    return ax


def roc(
    cv: Classified,
    ax: Axes | None = None,
    *,
    n_components: int | None = None,
    distance: str | None = None,
) -> Axes:
    """Each class against the rest, from ``cv.decision_scores``, averaged over the repeats.

    With two classes there is one curve: for the second, unless that is the control.
    """
    validate_type(cv, Classified)
    scores, observed = cv.decision_scores(n_components, distance), cv.observed.to_numpy()
    classes, grid = scores.columns.unique("class"), np.linspace(0, 1, 501)
    ax = style.prepare_axes(ax, "False positive rate", "True positive rate")
    entries: list[style.LegendEntry] = []
    labels = list(enumerate(escape_labels(classes, 18)))
    for index, label in labels[select_distinct_classes(classes)]:
        # Overlapping test sets give one repeat several columns, which the AUC pools.
        repeats = scores.xs(classes[index], axis=1, level="class").to_numpy().T
        repeats = repeats.reshape(cv.n_repeats, -1)
        is_member = np.resize(observed == classes[index], repeats.shape[1])
        if curves := [curve for values in repeats if (curve := _compute_roc(values, is_member))]:
            heights = np.mean([np.interp(grid, fpr, tpr) for fpr, tpr in curves], axis=0)
            area = np.mean([np.trapezoid(tpr, fpr) for fpr, tpr in curves])
            color, dashes = style.get_group_style(index)["color"], LINE_STYLES[len(entries) % 4]
            (line,) = ax.plot(np.r_[0, grid], np.r_[0, heights], dashes, color=color, linewidth=1.5)
            entries.append((line, f"{label}, AUC {area:.2f}"))
    (diagonal,) = ax.plot([0, 1], [0, 1], **style.REFERENCE_LINE)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.add_legend(ax, [*style.truncate_entries(entries, MAX_GROUP_COUNT), (diagonal, "chance")])
    return ax


def _compute_roc(values: Array, is_member: Array) -> list[Array]:
    """The false and true positive rates, or an empty list unless both classes were held out.

    Importing `sklearn.metrics.roc_curve` would add a fifth to the time of a report.
    """
    is_held_out = np.isfinite(values)
    is_member, ranks = is_member[is_held_out], np.unique_inverse(-values[is_held_out])[1]
    if is_member.all() or not is_member.any():
        return []
    masks = ~is_member, is_member
    return [np.r_[0, np.bincount(ranks, mask).cumsum() / mask.sum()] for mask in masks]


def predicted(
    cv: Regressed,
    ax: Axes | None = None,
    *,
    response: Hashable = None,
    n_components: int | None = None,
) -> Axes:
    """A regression's held-out predictions, averaged over the repeats, against the observed values.

    `response` is by default the first.
    """
    validate_type(cv, Regressed)
    observed, predictions = cv.observed, cv.predictions(n_components)
    response = observed.columns[0] if response is None else response
    if response not in observed:
        raise InputError(f"There is no response '{response}', only {format_labels(observed)}.")
    if observed.shape[1] > 1:
        predictions = predictions.xs(response, axis=1, level="response")
    name = accessors.format_response_name(response)
    ax = style.prepare_axes(ax, f"Observed {name}", f"Predicted {name}, held out")
    points = create_points(observed[response], predictions.mean(axis=1), observed.index)
    draw_points(ax, points, {"color": style.BLUE})
    limits = np.nanmin(points), np.nanmax(points)
    (line,) = ax.plot(limits, limits, **style.REFERENCE_LINE)
    style.add_legend(ax, [(line, "exact prediction")], above=True)
    return ax


def permutation(test: PermutationTest, ax: Axes | None = None) -> Axes:
    """The null distribution of the statistic, and the observed value with its p.

    An AUC or Q2 here has folds of its own, and may be the best of several models. Quote those of
    `cross_validate` as performance.
    """
    validate_type(test, PermutationTest)
    null = test.null_distribution[np.isfinite(test.null_distribution)]
    suffix = ", not the model's performance" if test.components is None else ""
    title = f"Test statistic: {accessors.format_statistic_name(test)}{suffix}"
    ax = style.prepare_axes(ax, title, "Permutations")
    bin_count = int(np.clip(len(null) ** 0.5, 5, 30))
    # `hist` cannot bin values that differ only by rounding error; float32 makes them equal.
    rounded = null.astype(np.float32).astype(float)
    # The edge keeps a narrow distribution visible beside a distant observed value.
    ax.hist(rounded, bin_count, color=NULL_COLOR, edgecolor=NULL_COLOR, linewidth=1)
    line = ax.axvline(test.statistic, color=style.RED, linewidth=2)
    if ax.get_yscale() == "linear":
        ax.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    observed = f"observed {test.statistic:#.3g}".rstrip(".") + f", p = {test.pvalue:.3g}"
    if np.isfinite(test.pvalue_without_outliers):
        observed += f"\n({test.pvalue_with_outliers:.3g} with outliers, "
        observed += f"{test.pvalue_without_outliers:.3g} without)"
    entries = [(Patch(color=NULL_COLOR), f"{len(null):,} shuffles"), (line, observed)]
    style.add_legend(ax, entries, above=True)
    return ax


def scree(
    model: DescriptiveModel, ax: Axes | None = None, *, test: PermutationTest | None = None
) -> Axes:
    """Each dimension's share of the inertia. A permutation `test` stars the significant ones."""
    validate_type(model, DescriptiveModel)
    shares, label = model.eigenvalues_ / model.eigenvalues_.sum(), "Share of the inertia"
    if model.description.is_deflated:
        shares, label = model.explained_inertia_, "Share of Y that X's scores explain"
    total_count, shares = len(shares), shares.iloc[:MAX_SCREE_BARS]
    suffix = f" (the first {len(shares)} of {total_count:,})" if len(shares) < total_count else ""
    ax, colors = style.prepare_axes(ax, f"Component{suffix}", label), [style.BLUE]
    if test is not None:
        if test.components is None:
            raise InputError("This figure needs the permutation test of a PLSC or PLSCA.")
        pvalues = test.components["pvalue"].reindex(shares.index)
        conditions = [pvalues <= SIGNIFICANCE_LEVEL, pvalues > SIGNIFICANCE_LEVEL]
        colors = np.select(conditions, [style.BLUE, style.GREY], style.LIGHT_GREY).tolist()
        labels = {
            style.BLUE: f"p ≤ {SIGNIFICANCE_LEVEL}",
            style.GREY: f"p > {SIGNIFICANCE_LEVEL}",
            style.LIGHT_GREY: "not tested",
        }
        entries = [(Patch(color=color), labels[color]) for color in labels if color in colors]
        style.add_legend(ax, entries, above=True)
        for component, share in shares[pvalues <= SIGNIFICANCE_LEVEL].items():
            ax.text(component, share, "*", ha="center", va="baseline", size=11.5)
    ax.bar(shares.index, shares, 0.7, color=colors)
    ax.set(xticks=shares.index, xlim=(0.3, max(len(shares), 3) + 0.7))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return ax
