"""The figure of a design: how each cell expresses a component."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from crossblock.errors import InputError, Parameter
from crossblock.models.cells.mean_centered import MeanCenteredPLSC
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.plsc import PLSC
from crossblock.plot import accessors, style
from crossblock.plot.labels import escape_label, escape_labels
from crossblock.plot.points import find_largest
from crossblock.plot.variable_labels import label_variables
from crossblock.validation.bootstrap import Bootstrap

MAX_BAR_COUNT = 40


@label_variables
def cell_profile(
    model: DescriptiveModel,
    ax: Axes | None = None,
    *,
    component: int = 1,
    boot: Bootstrap | None = None,
) -> Axes:
    """Each cell's correlations of Y with a component's X scores, or its centred mean score.

    The first is for behavioural PLSC, which shows the strongest columns of a wide Y, and the second
    for mean-centred PLSC. `boot` adds the range from `low` to `high`.
    """
    accessors.validate_type(model, DescriptiveModel)
    if not isinstance(model, PLSC | MeanCenteredPLSC) or model.cells_.empty:
        raise InputError("This figure needs a PLSC that was fitted with ", Parameter("cells"), ".")
    cells, subtitle = model.cells_.cat.categories, accessors.format_axis_label(model, component)
    if isinstance(model, PLSC):
        name, table, label = "y_correlations", model.y_correlations_, "Correlation with X's scores"
    else:
        name, table, label = "y_factor_scores", model.y_factor_scores_, "Centred mean score"
        if component in model.contrasts_.index:
            subtitle += f": contrast {escape_label(model.contrasts_[component], 30)}"
            label = "Weight in the contrast, times its size"
    tables = [table] if boot is None else [table, boot[name].low, boot[name].high]
    # (estimate and bounds, cells, columns of Y)
    values = np.array([accessors.get_component(t, component) for t in tables])
    values = values.reshape(len(tables), len(cells), -1)
    ax = style.prepare_axes(ax, label)
    style.set_subtitle(ax, subtitle)
    if isinstance(model, PLSC):
        count = max(1, MAX_BAR_COUNT // len(cells))
        displayed_indices = np.sort(find_largest((values[0] ** 2).sum(axis=0), count))
        rows, values = (
            model._fitted.encoders[1].columns[displayed_indices],
            values[..., displayed_indices].clip(-1, 1),
        )
        offsets = (np.arange(len(cells)) - (len(cells) - 1) / 2) * 0.8 / len(cells)
        positions, height = offsets[:, None] + np.arange(len(rows)), 0.8 / len(cells)
    else:
        rows, positions, height = cells, np.arange(len(cells), dtype=float)[:, None], 0.7
    colors = [style.get_group_style(index)["color"] for index in range(len(cells))]
    for position, estimates, color in zip(positions, values[0], colors, strict=True):
        ax.barh(position, estimates, height, color=color)
    if boot is not None:
        ax.hlines(positions.ravel(), *values[1:].reshape(2, -1), color=style.BLACK, linewidth=0.9)
    style.draw_origin(ax, 1)
    style.set_row_labels(ax, rows, 24)
    ax.invert_yaxis()
    if isinstance(model, PLSC):
        entries = zip([Patch(color=c) for c in colors], escape_labels(cells, 22), strict=True)
        style.add_legend(ax, style.truncate_entries(list(entries), 20), "cell")
    return ax
