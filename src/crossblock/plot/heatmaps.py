"""The variables of highest VIP in each sample, as a heat map."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from crossblock.core.arrays import Array, invert_nonzero
from crossblock.core.sources import FULL_SLICE, to_dense
from crossblock.models.predictive import PredictiveModel
from crossblock.plot import accessors, style
from crossblock.plot.coloring import Coloring
from crossblock.plot.labels import escape_label, escape_labels
from crossblock.plot.points import find_largest
from crossblock.plot.variable_labels import label_variables

MAX_COLUMN_COUNT, MAX_SAMPLE_COUNT = 600, 60_000


@label_variables
def heatmap(model: PredictiveModel, X: object, ax: Axes | None = None, *, top: int = 20) -> Axes:
    """The variables of highest VIP in the training table `X`, standardised but not preprocessed.

    Samples are sorted by class, or by the first response. Above 600, adjacent samples are
    averaged, and above 60,000 only evenly spaced ones are read.
    """
    accessors.validate_type(model, PredictiveModel)
    columns = find_largest(model.vip_, min(top, int(np.count_nonzero(model.vip_))))
    target = pd.DataFrame(accessors.get_target(model)).iloc[:, 0]
    coloring = Coloring.from_model(model, None, target.index)
    rows = np.argsort(np.asarray(target if coloring.codes is None else coloring.codes), stable=True)
    rows = rows[:: -(-len(rows) // MAX_SAMPLE_COUNT)]
    bins = np.arange(len(rows)) * min(len(rows), MAX_COLUMN_COUNT) // len(rows)
    values = _read_standardised(model, X, rows, columns).groupby(bins).mean().to_numpy().T
    # Variables that peak in the same samples become adjacent.
    peaks = np.nan_to_num(values).clip(0) ** 2
    order = np.argsort(peaks @ np.arange(peaks.shape[1]) * invert_nonzero(peaks.sum(axis=1)))

    sort_key = target.name or ("class" if coloring.groups else "response")
    suffix = " and averaged in bins" if len(rows) > MAX_COLUMN_COUNT else ""
    ax = style.prepare_axes(ax, f"Samples, sorted by {escape_label(sort_key)}{suffix}")
    ax.set(xticks=[], facecolor=style.GREY)  # the colour of missing values
    ax.spines[:].set_visible(False)
    extent = 0, len(rows), len(order) - 0.5, -0.5
    image = ax.imshow(values[order], "RdBu_r", vmin=-3, vmax=3, extent=extent, **style.IMAGE)
    style.set_row_labels(ax, model.variables_[columns[order]], 30)
    style.add_colorbar(ax, image, "Standard deviations", 0.35)
    if coloring.codes is not None:
        _, starts = np.unique(bins, return_index=True)
        codes = coloring.codes[rows[starts]]
        _draw_group_strip(ax, codes, escape_labels(coloring.groups, 16))
    return ax


def _read_standardised(
    model: PredictiveModel, X: object, rows: Array, columns: Array
) -> pd.DataFrame:
    sorted_rows = np.sort(rows)  # a file is read fastest in ascending order
    source = accessors.align_training_table(model, X).take(sorted_rows, columns).source
    values = pd.DataFrame(to_dense(source.read(FULL_SLICE, FULL_SLICE)), sorted_rows).loc[rows]
    return (values - values.mean()) * invert_nonzero(values.std().fillna(0).to_numpy())


def _draw_group_strip(ax: Axes, codes: Array, labels: list[str]) -> None:
    strip = ax.inset_axes((0, 1.01, 1, 0.035))
    image = strip.imshow(codes[None], **style.create_group_colormap(len(labels)))
    strip.set_axis_off()
    entries = [(Patch(color=image.cmap(code)), label) for code, label in enumerate(labels)]
    style.add_legend(ax, style.truncate_entries(entries, 12))
