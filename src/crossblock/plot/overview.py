"""Figures of X that do not depend on the target: its PCA, and the curves of spectra."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from crossblock.data.types import TableLike
from crossblock.errors import InputError
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.predictive import PredictiveModel
from crossblock.plot import style
from crossblock.plot.coloring import Coloring
from crossblock.plot.labels import escape_label
from crossblock.plot.overview_data import Overview
from crossblock.plot.points import annotate_points, create_points, draw_points, find_largest
from crossblock.plot.spectra import find_band_breaks, parse_spectral_axis

QC_STYLE: style.ArtistOptions = {"color": style.BLACK, "marker": "*"}
# Samples beyond this many standard deviations from the centre of the PCA are labelled.
OUTLIER_DISTANCE, MAX_LABEL_COUNT = 3.5, 5
MAX_CURVE_COUNT, MAX_CURVE_POINT_COUNT = 100, 300_000


def pca(
    model: PredictiveModel | DescriptiveModel,
    X: TableLike,
    ax: Axes | None = None,
    *,
    qc: TableLike | None = None,
    color_by: ArrayLike | None = None,
) -> Axes:
    """The first two principal components of the training table `X`, as `model` preprocesses it.

    Covariates and subjects' means are not removed. A large table is subsampled, as the figure says.

    Parameters
    ----------
    qc : table, optional
        Pooled QC samples with the columns of `X`. They are projected, and drawn as stars.
    color_by : Series by sample, or an array, optional
        Text or numbers, such as the batch. By default the classes, or the first response.
    """
    return draw_pca(Overview(model, X, qc), ax, color_by=color_by)


def curves(
    model: PredictiveModel | DescriptiveModel,
    X: TableLike,
    ax: Axes | None = None,
    *,
    preprocessed: bool = False,
    color_by: ArrayLike | None = None,
) -> Axes:
    """Up to 100 training spectra of `X`: raw, or `preprocessed` by the steps of `model`."""
    return draw_curves(Overview(model, X), ax, preprocessed=preprocessed, color_by=color_by)


def draw_pca(overview: Overview, ax: Axes | None, *, color_by: ArrayLike | None = None) -> Axes:
    result = overview.components
    coloring = Coloring.from_model(overview.model, color_by, overview.samples)
    labels = (f"PC {h} ({share:.1%} of X)" for h, share in enumerate(result.shares, 1))
    ax = style.prepare_axes(ax, *labels)
    style.set_subtitle(ax, f"Preprocessed samples{overview.describe_subsample()}")
    style.draw_origin(ax)
    points = create_points(result.scores[0], result.scores[1], overview.samples)
    entries = coloring.draw_samples(ax, points)
    if (qc := result.qc_scores) is not None:
        draw_points(ax, create_points(qc[0], qc[1], qc.index), QC_STYLE | {"s": 90, "zorder": 3})
        entries.append((style.create_handle(QC_STYLE | {"markersize": 8}), "QC samples"))
    coloring.add_legend(ax, entries)
    distances = np.sqrt(((points / points.std()) ** 2).sum(axis=1)).to_numpy()
    rows = find_largest(distances, MAX_LABEL_COUNT)
    annotate_points(ax, points.iloc[rows[distances[rows] > OUTLIER_DISTANCE]])
    return ax


def draw_curves(
    overview: Overview,
    ax: Axes | None,
    *,
    preprocessed: bool = False,
    color_by: ArrayLike | None = None,
) -> Axes:
    model = overview.model
    if model.description.variant == "correspondence":
        raise InputError("Curves need measurements, and PLSCA has coded levels.")
    labels = model.x_weights_.index
    positions, title = parse_spectral_axis(labels) or (np.arange(1.0, len(labels) + 1), "Position")
    values = overview.preprocessed_values if preprocessed else overview.raw_values
    count = min(len(values), MAX_CURVE_COUNT, max(MAX_CURVE_POINT_COUNT // values.shape[1], 10))
    rows = np.random.default_rng(0).permutation(len(values))[:count]
    breaks = overview.columns.searchsorted(find_band_breaks(positions))
    x = np.insert(positions[overview.columns], breaks, np.nan)
    paths = [np.column_stack([x, y]) for y in np.insert(values[rows], breaks, np.nan, axis=1)]
    ylabel = "Preprocessed" if preprocessed else "Raw value"
    ax = style.prepare_axes(ax, escape_label(title), ylabel)
    if count < (total := len(model._fitted.samples.index)):
        style.set_subtitle(ax, f"A random {count:,} of {total:,} samples")
    lines = LineCollection(paths, linewidths=0.6, alpha=0.7, rasterized=True)
    ax.add_collection(lines)
    ax.autoscale_view()
    ax.set_xlim(positions[0], positions[-1])
    Coloring.from_model(model, color_by, overview.samples).color_lines(ax, lines, rows)
    return ax
