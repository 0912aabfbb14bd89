"""A figure as an SVG file, and that file as an HTML element."""

import base64
import io
import re
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox
from PIL import Image

from crossblock.plot.style import FIGURE_SIZE

# The unit of an SVG is a point, so at this resolution display coordinates are SVG coordinates.
POINTS_PER_INCH = 72
RASTER_DPI, MARGIN, MAX_IMAGE_BYTES = 160, 5, 130_000

# The figures of a page share most of their labels and ticks.
_measure_text = lru_cache(4096)(text_to_path.get_text_width_height_descent)


@lru_cache(64)
def _measure_font(properties: FontProperties) -> tuple[float, ...]:
    """The ascent, descent and line gap, which matplotlib otherwise reads for every text extent."""
    font = get_font(findfont(properties))
    table: Any = font.get_sfnt_table("OS/2")
    metrics = table["sTypoAscender"], -table["sTypoDescender"], table["sTypoLineGap"]
    return tuple(value * properties.get_size_in_points() / font.units_per_EM for value in metrics)


class _SinglePassFigure(Figure):
    def draw_without_rendering(self) -> None:
        """textalloc calls this to update the layout, which here is only the aspect ratio."""
        self.axes[0].apply_aspect()


class SinglePassCanvas(FigureCanvasBase):
    """Lays out and draws once. `savefig` with constrained layout takes over twice as long."""

    def __init__(self) -> None:
        super().__init__(_SinglePassFigure(FIGURE_SIZE, POINTS_PER_INCH))
        self._file, (width, height) = io.StringIO(), self.figure.bbox.size
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        vector: Any = RendererSVG(width, height, self._file, None, RASTER_DPI, metadata=metadata)  # type: ignore[no-untyped-call]
        vector.get_text_width_height_descent = _measure_text
        vector._get_font_height_metrics = lambda properties: _measure_font(properties.copy())
        self._renderer: Any = MixedModeRenderer(self.figure, *FIGURE_SIZE, RASTER_DPI, vector)  # type: ignore[no-untyped-call]

    def get_renderer(self) -> Any:
        return self._renderer

    def render_svg(self, ax: Axes) -> str:
        """Fit the only Axes `ax` into the figure, and return the file."""
        available = np.array(self.figure.bbox.padded(-MARGIN).extents)
        if self.figure.texts:  # a warning at the top
            available[3] = self.figure.texts[0].get_window_extent().y0 - MARGIN
        outside = [artist for artist in (ax.get_legend(), *ax.child_axes) if artist is not None]
        occupied = ax.get_tightbbox(bbox_extra_artists=outside, for_layout_only=True)
        assert occupied is not None
        position = Bbox.from_extents(*(available - occupied.extents + ax.bbox.extents))
        if min(position.size) > 0:  # a negative size would mirror the Axes
            _move_axes(ax, position)
        self.figure.draw(self._renderer)
        self._renderer.finalize()
        return self._file.getvalue()


def _move_axes(ax: Axes, position: Bbox) -> None:
    """Move `ax` with its axis labels, so that drawing need not measure the ticks to place them."""
    shifts = np.diag(np.subtract(position.min, ax.bbox.min))
    if ax.get_aspect() == "auto":  # otherwise the new shape may change the limits
        for axis, shift in zip((ax.yaxis, ax.xaxis), shifts, strict=True):
            x, y = axis.label.get_position() + shift
            axis.set_label_coords(x, y, axis.label.get_transform())
    ax.set_position(position.transformed(ax.figure.transFigure.inverted()))


def convert_to_element(file: str, label_id: str) -> str:
    """The SVG `file` as an element of a page, where ids must be unique and CSS sets the font."""
    view_box, body = re.findall(r'(?s)<svg [^>]*(viewBox="[^"]*")[^>]*>(.*)', file)[0]
    body = re.sub(r'(<image xlink:href="data:image/png;base64,)([^"]*)', _compress_image, body)
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    body = re.sub(r'(<text style="[^"]*?)font-family: [^;"]*;? ?', r"\1", body)
    body = re.sub(r"\n *", " ", body)
    return f'<svg {view_box} role="img" aria-labelledby="{label_id}">{body}'


def _compress_image(match: re.Match[str]) -> str:
    """Quantize, and then downscale, an embedded PNG until it is within `MAX_IMAGE_BYTES`."""
    prefix, data = match.groups()
    image, scale = Image.open(io.BytesIO(base64.b64decode(data))), 1.0
    while len(data) > MAX_IMAGE_BYTES:
        resized = image.resize((round(image.width * scale), round(image.height * scale)))
        resized.quantize(method=Image.Quantize.FASTOCTREE).save(stream := io.BytesIO(), "png")
        data, scale = base64.b64encode(stream.getvalue()).decode(), 0.8 * scale
    return prefix + data
