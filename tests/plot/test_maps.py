from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import crossblock as cb
from crossblock.plot.points import get_points


def assert_points_equal(ax, *tables):
    """Each name is at its coordinates, and the points that are really drawn are the named ones."""
    expected, named = pd.concat(tables).iloc[:, :2], get_points(ax)
    assert len(named) == len(expected)
    assert_allclose(named.loc[expected.index], expected, atol=1e-12)
    layers = [item.get_offsets() for item in ax.collections if hasattr(item, "get_sizes")]
    assert_allclose(np.concatenate(layers), named)


def test_factor_map_shows_both_tables_and_supplementary_variables_at_equal_aspect(survey, ax):
    model = survey.model
    cb.plot.factor_map(model, ax, supplementary=survey.extra)
    assert_points_equal(
        ax, model.x_factor_scores_, model.y_factor_scores_, survey.extra.x_factor_scores
    )
    assert ax.get_aspect() == 1
    assert {"vote.Dole", "strong Republican"} <= {text.get_text() for text in ax.texts}


def test_asymmetric_map_puts_y_and_its_supplement_at_their_weights(survey, ax):
    cb.plot.factor_map(survey.model, ax, table="y", asymmetric=True, supplementary=survey.extra)
    assert_points_equal(ax, survey.model.y_weights_, survey.extra.y_loadings)


def test_levels_are_joined_in_their_order(survey, ax):
    cb.plot.factor_map(survey.model, ax, table="y", components=(1, 3))
    (path,) = ax.collections[1].get_segments()
    assert_allclose(path, survey.model.y_factor_scores_[[1, 3]])


def test_map_of_one_component(survey, ax):
    cb.plot.factor_map(survey.model, ax, table="x", components=[2])
    expected = survey.model.x_factor_scores_[2]
    assert_allclose(get_points(ax).loc[expected.index], np.c_[expected, expected.rank()])


def test_circle_shows_correlations_with_the_scores(wine, ax):
    scores = wine.model.x_scores_
    cb.plot.correlation_circle(wine.model, ax)
    assert_points_equal(ax, pd.DataFrame({h: wine.X.corrwith(scores[h]) for h in (1, 2)}))


def test_names_are_placed_in_a_subfigure_too(wine):
    ax = Figure((12, 4)).subfigures(1, 2)[1].subplots()
    assert len(cb.plot.correlation_circle(wine.model, ax, top=5).texts) == 5


def test_circle_of_a_sparse_model_shows_what_it_kept(wine, ax):
    model = cb.SparsePLSDA(keep=2).fit(wine.X, wine.y)
    cb.plot.correlation_circle(model, ax)
    assert_points_equal(ax, model.x_correlations_.loc[model.selected_["variable"]])


def test_circle_of_supplementary_variables(survey, ax):
    cb.plot.correlation_circle(survey.model, ax, supplementary=survey.extra, table="y")
    assert_points_equal(ax, survey.extra.y_correlations)


@pytest.mark.parametrize("scale", ["standard", "pareto", "none"])
def test_s_plot_shows_covariance_and_correlation(wine, ax, scale):
    model = cb.OPLSDA(scale=scale).fit(wine.X, wine.y == "cultivar 1")
    score = model.x_scores_[1]
    expected = pd.concat([wine.X.apply(score.cov), wine.X.corrwith(score)], axis=1)
    assert_points_equal(cb.plot.s_plot(model, ax), expected)


def test_only_top_variables_are_labelled_without_overlap(ax):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3000))).add_prefix("variable ")
    model = cb.PLSDA().fit(X, np.arange(30) % 3)
    cb.plot.correlation_circle(model, ax, top=15).figure.draw_without_rendering()
    assert_points_equal(ax, model.x_correlations_)
    leading = (model.x_correlations_**2).sum(axis=1).nlargest(15).index
    assert len(ax.texts) >= 10
    assert {text.get_text() for text in ax.texts} <= set(leading)
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert ax.collections[0].get_rasterized()


def test_few_variables_differ_by_marker_and_keep_short_names_whole(wine, ax):
    model = cb.PLSCA(x_coding="continuous").fit(wine.X[["ash", "hue", "alcohol"]], wine.y)
    cb.plot.factor_map(model, ax, table="x")
    assert {text.get_text() for text in ax.texts} == set(model.x_factor_scores_.index)
    assert len({item.get_marker() for item in ax.get_legend().legend_handles}) == 3


def test_supplementary_variables_can_be_named_alone(survey, ax):
    cb.plot.factor_map(survey.model, ax, supplementary=survey.extra, top=0)
    assert {text.get_text() for text in ax.texts} == {"vote.Clinton", "vote.Dole"}


def test_variable_of_very_many_levels_is_not_joined(ax):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, [40, 3], (600, 2)), columns=["town", "size"]).astype(
        "category"
    )
    model = cb.PLSCA().fit(X, pd.Series(rng.choice(list("abcd"), 600)))
    cb.plot.factor_map(model, ax, table="x", top=43)
    lines = [item.get_segments() for item in ax.collections if hasattr(item, "get_segments")]
    assert [len(path) for paths in lines for path in paths] == [3]
