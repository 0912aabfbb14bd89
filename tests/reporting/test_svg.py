"""The single-pass canvas lays out text as matplotlib does."""

import io

import pytest
from matplotlib.backends.backend_svg import RendererSVG
from numpy.testing import assert_allclose

from crossblock.reporting.svg import SinglePassCanvas


@pytest.mark.parametrize("weight", ["normal", "bold"])
def test_cached_font_metrics_are_those_of_matplotlib(weight):
    canvas = SinglePassCanvas()
    text = canvas.figure.text(0.5, 0.5, "one\ntwo", size=8.5, weight=weight)
    cached = text.get_window_extent(canvas.get_renderer()).extents
    assert_allclose(cached, text.get_window_extent(RendererSVG(1, 1, io.StringIO())).extents)


@pytest.mark.parametrize("aspect", ["auto", "equal"])
def test_axis_labels_move_with_their_ticks(aspect):
    canvas = SinglePassCanvas()
    ax = canvas.figure.add_subplot(xlabel="x", ylabel="y", aspect=aspect)
    ax.set_yticks([0, 1], ["a", "a long tick label"])
    canvas.render_svg(ax)
    x_tick, y_tick = (axis.get_ticklabels()[1].get_window_extent() for axis in (ax.xaxis, ax.yaxis))
    assert x_tick.y0 - ax.xaxis.label.get_window_extent().y1 == pytest.approx(ax.xaxis.labelpad)
    assert y_tick.x0 - ax.yaxis.label.get_window_extent().x1 == pytest.approx(ax.yaxis.labelpad)
