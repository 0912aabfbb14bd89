"""The style of all figures. It is set on each Axes, never in matplotlib's `rcParams`."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import ListedColormap, to_hex, to_rgb, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
lazy from matplotlib import pyplot

from crossblock.plot.labels import escape_label, escape_labels
from crossblock.plot.variable_labels import get_display_names

type LegendEntry = tuple[Artist, str]
type ArtistOptions = dict[str, Any]

FIGURE_SIZE = (6.0, 4.2)
FONT_SIZE, SMALL_FONT_SIZE = 10, 8.5
BLACK, GREY, LIGHT_GREY = "#222222", "#767676", "#d4d4d4"
# Okabe and Ito's colours without their yellow, followed by some of Paul Tol's.
BLUE, RED = "#0072b2", "#d55e00"
PALETTE: tuple[str, ...] = (BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
PALETTE += ("#332288", "#882255", "#999933", "#444444", "#aa4499", "#117733")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "p", "d", "h")
ORIGIN_LINE: ArtistOptions = {"color": LIGHT_GREY, "linewidth": 0.8, "zorder": 0.5}
REFERENCE_LINE: ArtistOptions = {"color": GREY, "linestyle": "--", "linewidth": 0.9}
IMAGE: ArtistOptions = {"aspect": "auto", "interpolation": "none"}

# matplotlib's default font has Latin, Greek and Cyrillic, but no East Asian or Indic script.
_FALLBACK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Yu Gothic",
    "Malgun Gothic",
    "Nirmala UI",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
)


@cache
def get_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["sans-serif", *(name for name in _FALLBACK_FONTS if name in installed)]


def get_group_style(index: int) -> ArtistOptions:
    """The colour and marker of a group. Each later cycle of `PALETTE` is lighter or darker."""
    cycle, offset = divmod(index, len(PALETTE))
    weight = 0.5 / ((cycle + 1) // 2) if cycle else 0
    red, green, blue = (value + weight * (cycle % 2 - value) for value in to_rgb(PALETTE[offset]))
    return {"color": to_hex((red, green, blue)), "marker": MARKERS[(offset + cycle) % len(MARKERS)]}


def create_group_colormap(group_count: int, alpha: float = 1) -> ArtistOptions:
    """The options of `imshow` that map each group code to the group's colour."""
    colors = [to_rgba(get_group_style(index)["color"], alpha) for index in range(group_count)]
    return {"cmap": ListedColormap(colors), "vmin": -0.5, "vmax": group_count - 0.5, **IMAGE}


def prepare_axes(ax: Axes | None, xlabel: str = "", ylabel: str = "") -> Axes:
    """Style `ax`, or the Axes of a new figure if it is None."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=FIGURE_SIZE, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(color=GREY, labelsize=SMALL_FONT_SIZE, labelfontfamily=get_fonts())
    for locator in (ax.xaxis.get_major_locator(), ax.yaxis.get_major_locator()):
        if isinstance(locator, MaxNLocator):  # the user's Axes may have fixed ticks, or a log scale
            locator.set_params(nbins=7, steps=[1, 2, 5, 10])
    ax.set_xlabel(xlabel, size=FONT_SIZE, family=get_fonts())
    ax.set_ylabel(ylabel, size=FONT_SIZE, family=get_fonts())
    return ax


def draw_origin(ax: Axes, dimension_count: int = 2) -> None:
    for draw_line in (ax.axvline, ax.axhline)[:dimension_count]:
        draw_line(0, **ORIGIN_LINE)


def set_row_labels(ax: Axes, labels: Iterable[Hashable], max_width: int) -> None:
    texts = escape_labels(get_display_names(labels), max_width)
    ax.set_yticks(range(len(texts)), texts)
    ax.tick_params(axis="y", length=0)


def set_subtitle(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", size=SMALL_FONT_SIZE)


def create_handle(options: ArtistOptions) -> Line2D:
    """A legend handle, whose size is independent of that of the points."""
    options = {"linestyle": "", "markersize": 5.5, **options}
    return Line2D([], [], **options)


def add_legend(
    ax: Axes, entries: Sequence[LegendEntry], title: object = None, *, above: bool = False
) -> None:
    """Add a legend outside `ax`, where it overlaps no data."""
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    options: ArtistOptions = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
    if above:
        column_count = 3 if max(map(len, labels)) <= 18 else 2
        options = {"loc": "lower right", "bbox_to_anchor": (1, 1.01), "ncols": column_count}
    font = {"family": get_fonts(), "size": SMALL_FONT_SIZE}
    options |= {"prop": font, "title_fontproperties": font, "frameon": False, "alignment": "left"}
    options |= {"borderaxespad": 0, "handletextpad": 0.4, "handlelength": 1.5, "columnspacing": 1.2}
    options["labelspacing"] = 0.5 if len(entries) <= 16 else 0.2  # fits the figure's height
    ax.legend(handles, labels, title=None if title is None else escape_label(title, 22), **options)


def truncate_entries(entries: Sequence[LegendEntry], max_count: int) -> list[LegendEntry]:
    """At most `max_count` entries, the last of which counts the omitted ones."""
    if len(entries) <= max_count:
        return list(entries)
    omitted_count = len(entries) - max_count + 1
    return [*entries[: max_count - 1], (Patch(visible=False), f"and {omitted_count:,} more")]


def add_colorbar(ax: Axes, mappable: ScalarMappable, label: str, height: float = 0.6) -> Colorbar:
    """Add a colour bar at the lower right, below the legend."""
    colorbar = ax.figure.colorbar(mappable, cax=ax.inset_axes((1.03, 0, 0.035, height)))
    if colorbar.solids is not None:
        colorbar.solids.set_alpha(1)
    colorbar.set_label(label, size=SMALL_FONT_SIZE, family=get_fonts())
    colorbar.ax.tick_params(color=GREY, labelsize=SMALL_FONT_SIZE)
    colorbar.ax.spines[:].set_visible(False)
    return colorbar
