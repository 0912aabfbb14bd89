"""Figures of a multiblock model."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from numpy.typing import ArrayLike

from crossblock.core.arrays import Array, invert_root
from crossblock.core.backend import to_host
from crossblock.core.metrics import compute_correlation
from crossblock.models import options
from crossblock.models.multiblock.inputs import BlocksLike, qualify_variables, select_new_blocks
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.plsda import PLSDA
from crossblock.plot import accessors, style
from crossblock.plot.coloring import Coloring
from crossblock.plot.labels import escape_label, escape_labels
from crossblock.plot.points import create_points, find_largest
from crossblock.plot.samples import scores
from crossblock.plot.variable_labels import label_variables

PANEL_GAP = 0.015


def block_scores(
    model: MultiblockPLSDA,
    block: str,
    ax: Axes | None = None,
    *,
    components: tuple[int, ...] | None = None,
    color_by: ArrayLike | None = None,
) -> Axes:
    """The training samples on the components of one `block`. The options are those of `scores`."""
    accessors.validate_type(model, MultiblockPLSDA)
    part = model.blocks_[options.validate_choice(block, "block", list(model._names))]
    ax = scores(part, ax, components=components, color_by=color_by)
    style.set_subtitle(ax, f"Training samples, block {escape_label(block)}")
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_text(axis.label.get_text().replace("of X)", "of the block)"))
    return ax


def block_agreement(
    model: MultiblockPLSDA,
    ax: Axes | None = None,
    *,
    component: int = 1,
    color_by: ArrayLike | None = None,
) -> Axes:
    """One component's training scores in each pair of blocks, and their correlation."""
    accessors.validate_type(model, MultiblockPLSDA)
    columns = [accessors.get_component(table, component) for table in model.x_scores_.values()]
    coloring, count = Coloring.from_model(model, color_by, columns[0].index), len(columns)
    if count == 2:
        x, y = columns
        ax = style.prepare_axes(ax, *escape_labels(model._names, 48))
        correlation = compute_correlation(x.to_numpy(), y.to_numpy())
        style.set_subtitle(ax, f"Training samples, component {component}, r = {correlation:z.2f}")
        style.draw_origin(ax)
        coloring.add_legend(ax, coloring.draw_samples(ax, create_points(x, y, x.index)))
        return ax
    ax, entries = style.prepare_axes(ax), []
    ax.set(xticks=[], yticks=[], xlim=(0, count), ylim=(count, 0))
    ax.spines[:].set_visible(False)
    style.set_subtitle(ax, f"Training samples, component {component}")
    names = escape_labels(model._names, 48 // count)
    text: style.ArtistOptions = {"ha": "center", "va": "center", "family": style.get_fonts()}
    for row, column in product(range(count), repeat=2):
        x, y, centre = columns[column], columns[row], (column + 0.5, row + 0.5)
        if row == column:
            ax.text(*centre, names[row], size=style.FONT_SIZE, weight="bold", **text)
        elif row < column:
            correlation = compute_correlation(x.to_numpy(), y.to_numpy())
            ax.text(*centre, f"r = {correlation:z.2f}", size=style.FONT_SIZE, **text)
        else:
            size = 1 / count - PANEL_GAP
            panel = ax.inset_axes((column / count, 1 - (row + 1) / count, size, size))
            panel.set(xticks=[], yticks=[])
            panel.spines[:].set_color(style.LIGHT_GREY)
            entries = coloring.draw_samples(panel, create_points(x, y, x.index))
            for layer in panel.findobj(PathCollection):
                layer.set_sizes(layer.get_sizes() * 1.5 / count)
    coloring.add_legend(ax, entries)
    return ax


@label_variables
def block_correlations(
    model: MultiblockPLSDA, X: BlocksLike, ax: Axes | None = None, *, top: int = 30
) -> Axes:
    """Correlations among the selected variables, in the training blocks `X` after preprocessing.

    The blocks share the `top` rows equally, and each shows its variables of highest VIP.
    """
    accessors.validate_type(model, MultiblockPLSDA)
    given, values, labels = select_new_blocks(X, model._block_variables), [], {}
    count = max(options.validate_integer(top, "top") // len(given), 1)
    for name, part in model.blocks_.items():
        if name in given:
            columns = find_largest(part.vip_, min(count, int(np.count_nonzero(part.vip_))))
            # Variables that correlate alike with the first component become adjacent.
            columns = columns[np.argsort(-part.x_correlations_[1].to_numpy()[columns], stable=True)]
            values.append(_read_preprocessed(part, given[name], columns))
            labels[name] = part.variables_[columns]
    Z = np.concatenate(values)
    Z *= invert_root(np.vecdot(Z, Z))[:, None]
    ax = style.prepare_axes(ax)
    ax.spines[:].set_visible(False)
    image = ax.imshow(Z @ Z.T, "RdBu_r", vmin=-1, vmax=1, **style.IMAGE)
    sizes = np.array([len(part) for part in values])
    for stop in sizes.cumsum()[:-1]:
        for draw_line in (ax.axhline, ax.axvline):
            draw_line(stop - 0.5, color=style.BLACK, linewidth=0.8)
    ax.set_xticks(sizes.cumsum() - sizes / 2 - 0.5, escape_labels(labels, 48 // len(labels)))
    ax.tick_params(axis="x", length=0)
    style.set_row_labels(ax, qualify_variables(labels), 30)
    ax.tick_params(axis="y", labelsize=min(style.SMALL_FONT_SIZE, 220 / len(Z)))
    style.add_colorbar(ax, image, "Correlation")
    return ax


def _read_preprocessed(model: PLSDA, X: object, columns: Array) -> Array:
    """(len(columns), n) centred values."""
    preprocessing = model._fitted.preprocessing
    matrix = preprocessing.transform_matrix(accessors.align_training_table(model, X).to_matrix())
    selector = (columns[None, :, None] == np.arange(matrix.shape[1])).astype(float)
    arguments = matrix.backend.convert_record((preprocessing.transform, selector))
    return to_host(matrix.multiply_right(*arguments))[0]
