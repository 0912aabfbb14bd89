"""Figure specifications, and their rendering as SVG with the positions of the tooltips."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes

from crossblock.plot import style
from crossblock.plot.labels import truncate_label
from crossblock.plot.points import get_points, select_one_per_cell
from crossblock.reporting import svg

MAX_TOOLTIP_BYTES, MAX_TOOLTIP_WIDTH = 70_000, 120


@dataclass(frozen=True)
class FigureSpec:
    """A figure of the page. `name` is its element id and the stem of its file."""

    name: str
    title: str
    caption: str
    draw: Callable[[Axes], Axes]


@dataclass(frozen=True)
class RenderedFigure:
    """The `svg` file of a figure, and its `tooltips` (x, y, label) in the SVG's coordinates."""

    spec: FigureSpec
    svg: str
    tooltips: list[tuple[float, float, str]]

    @property
    def element(self) -> str:
        return svg.convert_to_element(self.svg, label_id=f"{self.spec.name}-title")


def render_figure(spec: FigureSpec, warning: str = "") -> RenderedFigure:
    """Draw with matplotlib's default `rcParams`. The `warning` stays with a saved figure."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": spec.name}  # editable text, stable ids
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # The browser renders the text, and has fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        canvas = svg.SinglePassCanvas()
        if warning:
            canvas.figure.suptitle(warning, color=style.RED, size=style.FONT_SIZE, weight="bold")
        ax = spec.draw(canvas.figure.subplots())
        return RenderedFigure(spec, canvas.render_svg(ax), _compute_tooltips(ax))


def _compute_tooltips(ax: Axes) -> list[tuple[float, float, str]]:
    """All points, or above `MAX_TOOLTIP_BYTES` one per grid cell, which keeps isolated points."""
    points = get_points(ax).dropna()
    if points.empty:
        return []
    coordinates = ax.transData.transform(points.to_numpy())
    coordinates[:, 1] = ax.figure.bbox.height - coordinates[:, 1]
    sample = points.index[:: len(points) // 100 + 1]
    # A character outside ASCII takes six bytes in the page.
    size = 18 + np.mean([len(ascii(truncate_label(label, MAX_TOOLTIP_WIDTH))) for label in sample])
    indices, cell_size = np.arange(len(points)), 1.0
    while len(indices) * size > MAX_TOOLTIP_BYTES:
        indices = indices[select_one_per_cell(coordinates[indices] / cell_size)]
        cell_size *= 1.3
    labels = [truncate_label(label, MAX_TOOLTIP_WIDTH) for label in points.index[indices]]
    return list(zip(*coordinates[indices].round(1).T.tolist(), labels, strict=True))
