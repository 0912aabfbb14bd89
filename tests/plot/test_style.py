import io
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure

import crossblock as cb
from crossblock.plot.labels import escape_label, escape_labels
from crossblock.plot.style import get_group_style

# Whether this machine has a font for a script is outside the scope of these tests.
pytestmark = pytest.mark.filterwarnings("ignore:Glyph", "ignore:Matplotlib currently does not")


def get_svg_texts(figure):
    stream = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(stream, format="svg")
    return [item.text for item in ElementTree.fromstring(stream.getvalue()).iterfind(".//{*}text")]


def test_without_axes_a_figure_is_made_and_no_setting_changes(wine):
    pyplot.switch_backend("agg")
    before = dict(mpl.rcParams)
    ax = cb.plot.correlation_circle(wine.model)
    assert pyplot.gcf() is ax.figure
    assert dict(mpl.rcParams) == before
    pyplot.close(ax.figure)


@given(st.text("$\\_^{}<&aé代", min_size=1, max_size=12))
def test_any_name_is_drawn_as_it_is(name):
    figure = Figure()
    figure.text(0, 0, escape_label(name))
    assert get_svg_texts(figure) == [name]


@given(st.text())
def test_any_name_gives_a_short_line_of_valid_xml(name):
    displayed = escape_label(name).replace(r"\$", "$")
    assert len(displayed) <= 30
    assert "\n" not in displayed
    ElementTree.fromstring(ElementTree.tostring(ElementTree.Element("text", name=displayed)))


def test_long_names_that_differ_only_in_the_middle_stay_distinct():
    names = [f"{'question ' * 5}{number} {'answer ' * 5}" for number in range(12)]
    assert len(set(escape_labels(names))) == 12


def test_groups_differ_in_colour_and_in_marker():
    for field in ("color", "marker"):
        assert len({get_group_style(index)[field] for index in range(12)}) == 12
    assert len({tuple(get_group_style(index).values()) for index in range(144)}) == 144


def test_twelve_classes_with_long_mathtext_names_fit_in_every_figure():
    rng, codes = np.random.default_rng(0), np.arange(72) % 12
    X = pd.DataFrame(rng.normal(size=(72, 8)) + 3 * rng.normal(size=(12, 8))[codes])
    X = X.add_prefix("$\\frac{ " + "代謝物" * 20 + " $")
    y = pd.Series([f"_${code}$ {'long name ' * 9}" for code in codes], name="$_$")
    model = cb.PLSDA(3).fit(X, y)
    cv = cb.cross_validate(model, X, y, repeats=1)
    for draw, *given_ in [
        (cb.plot.scores, model),
        (cb.plot.coefficients, model),
        (cb.plot.heatmap, model, X),
        (cb.plot.confusion, cv),
        (cb.plot.roc, cv),
    ]:
        figure = Figure((6, 4.2), layout="constrained")
        ax = draw(*given_, figure.subplots())
        assert any("_$0$" in text for text in get_svg_texts(figure))
        figure.draw_without_rendering()
        box = figure.get_tightbbox()
        assert box.x0 > -0.02
        assert box.x1 < 6.02
        assert ax.get_position().width > 0.25


def test_axes_with_a_log_scale_or_fixed_ticks_are_preserved(wine, ax):
    ax.set(yscale="log", xticks=[0.5, 1])
    cb.plot.permutation(wine.test, ax)
    assert (ax.get_yscale(), ax.get_xticks().tolist()) == ("log", [0.5, 1])
