"""Samples coloured by group, or on a continuous scale."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection
from matplotlib.patches import Ellipse
from numpy.typing import ArrayLike
from scipy.special import chdtri

from crossblock.core.arrays import Array
from crossblock.data.labels import find_shared_labels
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.models.measurements import MeasurementModel
from crossblock.plot import style
from crossblock.plot.accessors import FittedModel, get_target
from crossblock.plot.labels import escape_label, escape_labels
from crossblock.plot.points import MAX_VECTOR_POINTS, draw_points, find_largest

MAX_GROUP_COUNT = 20
# A numeric column with at most this many distinct values is treated as categorical.
MAX_NUMERIC_LEVELS = 6
MISSING_STYLE: style.ArtistOptions = {"color": style.GREY, "marker": "X"}


@dataclass(frozen=True)
class Coloring:
    """The samples' `codes` into `groups`, or else their numeric `values`, or neither."""

    title: object = None
    groups: Sequence[object] = ()
    codes: Array | None = None
    values: Array | None = None

    @classmethod
    def from_model(
        cls, model: FittedModel, color_by: ArrayLike | None, index: pd.Index
    ) -> Coloring:
        """`color_by` for the training samples in `index`, or else the cells or the target."""
        if color_by is not None:
            training = model._fitted.samples
            if not isinstance(color_by, pd.Series) or len(color_by) == len(training.index):
                matched = pd.Series(training.align_rows(color_by, "color_by"))
                color_by = matched.infer_objects().set_axis(training.index)
            return cls.from_series(color_by, index)
        if isinstance(model, MeasurementModel) and not model.cells_.empty:
            return cls.from_series(model.cells_, index)
        if (target := get_target(model)) is None:
            return cls()
        column = target.iloc[:, 0].rename(target.columns[0] or None)
        return cls.from_series(column, index, model.description.task == "classification")

    @classmethod
    def from_series(cls, column: pd.Series, index: pd.Index, is_class: bool = False) -> Coloring:
        """Align `column` with `index`. Unless it holds classes, its smallest groups may merge."""
        if not column.index.equals(index):
            if not column.index.is_unique or not find_shared_labels(index, column.index).any():
                labels = f" must be indexed by unique sample labels: {format_labels(index, 3)}."
                raise InputError(Parameter("color_by"), labels)
            column = column.reindex(index)
        if not is_class and column.dtype.kind in "iuf" and column.nunique() > MAX_NUMERIC_LEVELS:
            return cls(column.name, values=column.to_numpy(float, na_value=np.nan))
        codes, levels = pd.factorize(column, sort=True)
        groups, is_missing = list(levels), codes < 0
        if not is_class and len(groups) > MAX_GROUP_COUNT:
            kept = np.sort(find_largest(np.bincount(codes[~is_missing]), MAX_GROUP_COUNT - 1))
            codes = np.where(np.isin(codes, kept), kept.searchsorted(codes), len(kept))
            groups = [*levels[kept], f"{len(groups) - len(kept):,} others"]
        if is_missing.any():
            codes, groups = np.where(is_missing, len(groups), codes), [*groups, "(missing)"]
        return cls(column.name, groups, codes)

    def add_legend(self, ax: Axes, entries: list[style.LegendEntry]) -> None:
        style.add_legend(ax, entries, self.title if self.groups else None)

    def draw_samples(self, ax: Axes, points: pd.DataFrame) -> list[style.LegendEntry]:
        """Draw `points`, and return the legend entries."""
        if self.values is not None:
            is_known = np.isfinite(self.values)
            if not is_known.all():
                draw_points(ax, points[~is_known], MISSING_STYLE, len(points))
            options = {"c": self.values[is_known], "cmap": "viridis"}
            self._add_colorbar(ax, draw_points(ax, points[is_known], options))
            return [] if is_known.all() else [(style.create_handle(MISSING_STYLE), "(missing)")]
        if self.codes is None:
            draw_points(ax, points, {"color": style.BLUE})
            return []
        # Large groups are interleaved, so that the last one does not cover the others.
        step = 1 if len(points) <= MAX_VECTOR_POINTS or len(self.groups) > MAX_GROUP_COUNT else 8
        styles = [style.get_group_style(code) for code in range(len(self.groups))]
        members = [points[self.codes == code] for code in range(len(self.groups))]
        for start, (group, options) in product(range(step), zip(members, styles, strict=True)):
            draw_points(ax, group.iloc[start::step], options, len(points))
        return self._create_entries(styles)

    def color_lines(self, ax: Axes, lines: LineCollection, rows: Array) -> None:
        """Colour `lines`, which show the samples at `rows`, and add a legend or a colour bar."""
        if self.values is not None:
            lines.set(
                array=self.values[rows], cmap=colormaps["viridis"].with_extremes(bad=style.GREY)
            )
            self._add_colorbar(ax, lines)
        elif self.codes is not None:
            colors = [style.get_group_style(code)["color"] for code in range(len(self.groups))]
            lines.set_color([colors[code] for code in self.codes[rows]])
            self.add_legend(
                ax, self._create_entries({"color": c, "linestyle": "-"} for c in colors)
            )
        else:
            lines.set_color(style.BLUE)

    def draw_ellipses(self, ax: Axes, points: pd.DataFrame) -> None:
        """Outline 95% of a normal distribution fitted to each group, for at most 12 groups."""
        for code in range(len(self.groups) if len(self.groups) <= len(style.PALETTE) else 0):
            if len(group := points.to_numpy()[self.codes == code]) > 2:
                region = chdtri(2, 0.05) * np.cov(group.T)
                draw_ellipse(ax, group.mean(axis=0), region, style.PALETTE[code], opacity=0.07)

    def _add_colorbar(self, ax: Axes, layer: Collection) -> None:
        style.add_colorbar(ax, layer, "" if self.title is None else escape_label(self.title))

    def _create_entries(self, styles: Iterable[style.ArtistOptions]) -> list[style.LegendEntry]:
        entries = zip(map(style.create_handle, styles), escape_labels(self.groups, 22), strict=True)
        return style.truncate_entries(list(entries), MAX_GROUP_COUNT + 1)


def draw_ellipse(ax: Axes, centre: Array, region: Array, color: str, opacity: float) -> None:
    """Draw the points x with (x - `centre`)' inv(`region`) (x - `centre`) <= 1."""
    squares, axes = np.linalg.eigh(region)
    minor, major = 2 * np.sqrt(np.maximum(squares, 0))
    x, y = axes[:, 1]
    angle = np.degrees(np.arctan2(y, x))
    ellipse = Ellipse((centre[0], centre[1]), major, minor, angle=angle, linewidth=0.8)
    ax.add_patch(ellipse).set(facecolor=(color, opacity), edgecolor=(color, 0.7))
