"""Scatter layers whose points keep their labels, for annotations and the report's tooltips."""

import contextlib
import io
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from numpy.typing import ArrayLike
lazy import textalloc

from crossblock.core.arrays import Array, invert_nonzero
from crossblock.plot import style
from crossblock.plot.labels import escape_labels
from crossblock.plot.variable_labels import get_display_names

# A layer with more points is rasterized inside a vector file.
MAX_VECTOR_POINTS = 1000
# Above MAX_DRAWN_POINTS, dense regions are subsampled, keeping one point in each grid cell.
MAX_DRAWN_POINTS, SUBSAMPLING_GRID_SIZE = 100_000, 100
OBSTACLE_GRID_SIZE = 60

_points_by_artist: WeakKeyDictionary[Artist, pd.DataFrame] = WeakKeyDictionary()


def create_points(x: ArrayLike, y: ArrayLike, labels: pd.Index) -> pd.DataFrame:
    """Points as this package passes them: `x` and `y` in data coordinates, indexed by label."""
    coordinates = {"x": np.asarray(x, float), "y": np.asarray(y, float)}
    return pd.DataFrame(coordinates, get_display_names(labels))


def register_points(artist: Artist, points: pd.DataFrame) -> None:
    _points_by_artist[artist] = points


def get_points(ax: Axes) -> pd.DataFrame:
    """The points of every sample or variable in `ax`."""
    layers = [_points_by_artist[child] for child in ax.get_children() if child in _points_by_artist]
    return pd.concat(layers) if layers else pd.DataFrame({"x": [], "y": []})


def draw_points(
    ax: Axes, points: pd.DataFrame, options: style.ArtistOptions, total_count: int = 0
) -> PathCollection:
    """Draw one layer. Markers shrink as `total_count`, the points in all layers, grows."""
    count = max(total_count, len(points), 1)
    defaults: style.ArtistOptions = {
        "s": float(np.clip(320 / np.sqrt(count), 2, 34)),
        "alpha": 0.9 if count <= 300 else 0.6,
        "linewidths": 0.4 if count <= 300 else 0,
        "edgecolors": "white",
        "rasterized": count > MAX_VECTOR_POINTS,
        "zorder": 2,
    }
    options, coordinates = defaults | options, points.to_numpy()
    if count > MAX_DRAWN_POINTS and len(points):
        strided = np.arange(0, len(points), -(-count // MAX_DRAWN_POINTS))
        indices = np.union1d(strided, _subsample_on_grid(coordinates, SUBSAMPLING_GRID_SIZE))
        coordinates = coordinates[indices]
        if "c" in options:
            options["c"] = options["c"][indices]
    layer = ax.scatter(*coordinates.T, **options)
    register_points(layer, points)
    return layer


def annotate_points(ax: Axes, points: pd.DataFrame, colors: str | list[str] = style.BLACK) -> None:
    """Label `points` in order of priority, omitting the labels that would overlap.

    Call it last: the positions depend on the axis limits and the layout.
    """
    if points.empty:
        return
    coordinates = get_points(ax).dropna().to_numpy()
    obstacles = coordinates[_subsample_on_grid(coordinates, OBSTACLE_GRID_SIZE)]
    with contextlib.redirect_stdout(io.StringIO()):  # textalloc prints when it omits a label
        *_, texts, lines = textalloc.allocate(
            _RootFigureProxy(ax),
            points["x"].to_numpy(),
            points["y"].to_numpy(),
            escape_labels(points.index, 32),
            x_scatter=obstacles[:, 0],
            y_scatter=obstacles[:, 1],
            textsize=7.5,
            textcolor=colors,
            linecolor=style.GREY,
            linewidth=0.4,
            margin=0.007,
            min_distance=0.014,
            max_distance=0.16,
            draw_all=False,
            avoid_label_lines_overlap=True,
            plot_kwargs={"scalex": False, "scaley": False},
            family=style.get_fonts(),
        )
    for artist in [*texts, *lines]:
        if isinstance(artist, Artist):
            artist.set_in_layout(False)


@dataclass(frozen=True)
class _RootFigureProxy:
    """An Axes that reports its root figure, because textalloc cannot measure a subfigure."""

    ax: Axes

    def get_figure(self) -> object:
        return self.ax.get_figure(root=True)

    def __getattr__(self, name: str) -> object:
        return getattr(self.ax, name)


def select_one_per_cell(coordinates: Array) -> Array:
    """The index of the first of the (n, 2) `coordinates` in each cell of a unit grid."""
    return np.flatnonzero(~pd.Index(np.floor(coordinates) @ [2.0**26, 1]).duplicated())


def _subsample_on_grid(coordinates: Array, grid_size: int) -> Array:
    shifted = coordinates - np.fmin.reduce(coordinates)
    return select_one_per_cell(shifted * invert_nonzero(np.fmax.reduce(shifted)) * grid_size)


def find_largest(values: ArrayLike, count: int) -> Array:
    """The indices of the `count` largest `values`, in descending order of value."""
    return pd.Series(np.asarray(values, float)).nlargest(count).index.to_numpy()
