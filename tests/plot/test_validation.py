from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import roc_curve
from sklearn.model_selection import ShuffleSplit

import crossblock as cb
from crossblock.plot.validation import _compute_roc


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_error_curve_has_a_line_for_each_rule_and_marks_chance(wine, ax):
    *lines, chance, chosen = cb.plot.error_curve(wine.cv, ax, chosen=2).lines
    assert get_legend_labels(ax)[:3] == ["max", "centroid", "mahalanobis"]
    for line, rule in zip(lines, get_legend_labels(ax), strict=False):
        expected = wine.cv.scores.loc[rule, "balanced_error"]
        assert_allclose(line.get_xydata(), expected.reset_index())
    assert chance.get_ydata()[0] == pytest.approx(2 / 3)
    assert chosen.get_xdata()[0] == 2


def test_curve_of_a_regression_has_a_line_for_each_response(spectra, ax):
    _, water, chance = cb.plot.error_curve(spectra.cv, ax).lines
    assert_allclose(water.get_ydata(), spectra.cv.scores["q2"].xs("water", level="response"))
    assert chance.get_ydata()[0] == 0


def test_curve_of_plsca_shows_held_out_correlations(survey, ax):
    line = cb.plot.error_curve(survey.cv, ax).lines[0]
    assert_allclose(line.get_ydata(), survey.cv.scores["correlation"])


def test_nested_run_has_no_curve(wine, ax):
    nested = cb.cross_validate(cb.PLSDA("auto", max_components=4), wine.X, wine.y, repeats=1)
    with pytest.raises(cb.InputError, match="nested"):
        cb.plot.error_curve(nested, ax)


def test_confusion_has_observed_classes_in_rows(wine, ax):
    counts = wine.cv.confusion(1, "max").to_numpy()
    cb.plot.confusion(wine.cv, ax, n_components=1, distance="max")
    assert_allclose(ax.images[0].get_array(), counts / counts.sum(axis=1, keepdims=True))
    assert len(ax.texts) == 9
    for text in ax.texts:
        assert float(text.get_text()) == counts[text.get_position()[::-1]]


def test_areas_under_the_roc_curves_are_the_reported_auc(wine, ax):
    *curves, _ = cb.plot.roc(wine.cv, ax, n_components=1).lines
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in curves]
    assert np.mean(areas) == pytest.approx(wine.cv.scores.loc[("shrunk", 1), "auc"], abs=0.002)
    assert_allclose([float(entry[-4:]) for entry in get_legend_labels(ax)[:3]], areas, atol=0.007)


def test_predicted_against_observed(spectra, ax):
    (points,) = cb.plot.predicted(spectra.cv, ax, response="water").collections
    predictions = spectra.cv.predictions()
    expected = np.c_[spectra.y["water"], (predictions[1, "water"] + predictions[2, "water"]) / 2]
    assert_allclose(points.get_offsets(), expected)


def test_null_distribution_counts_every_permutation(wine, ax):
    cb.plot.permutation(wine.test, ax)
    assert sum(bar.get_height() for bar in ax.patches) == 39
    assert ax.patches[0].get_x() == pytest.approx(wine.test.null_distribution.min())
    assert ax.lines[0].get_xdata()[0] == wine.test.statistic
    assert get_legend_labels(ax)[1].endswith("p = 0.025")


def test_scree_stars_the_components_beyond_chance(survey, ax):
    cb.plot.scree(survey.model, ax, test=survey.test)
    eigenvalues, p = survey.model.eigenvalues_, survey.test.components["pvalue"]
    assert_allclose([bar.get_height() for bar in ax.patches], eigenvalues / eigenvalues.sum())
    assert [star.get_position()[0] for star in ax.texts] == p.index[p <= 0.05].tolist() != []
    assert get_legend_labels(ax)[-1] == "not tested"


def test_permutation_label_distinguishes_statistic_from_performance(wine, ax):
    title = cb.plot.permutation(wine.test, ax).get_xlabel()
    assert title == "Test statistic: AUC, not the model's performance"


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.5, 1.0, 2.0]), st.booleans()), min_size=1))
def test_roc_curves_agree_with_scikit_learn_where_values_tie(pairs):
    values, members = map(np.array, zip(*pairs, strict=True))
    result = _compute_roc(np.r_[values, np.nan], np.r_[members, True])
    if len(set(members)) == 1:
        assert result == []
    else:
        assert_allclose(result, roc_curve(members, values, drop_intermediate=False)[:2])


def test_confusion_subtitle_states_counts(wine, ax):
    title = cb.plot.confusion(wine.cv, ax).get_title("left")
    assert title == "Numbers of samples, averaged over 2 repeats"


def test_large_statistic_has_no_trailing_decimal_point(wine, ax):
    cb.plot.permutation(replace(wine.test, statistic=166.2), ax)
    assert get_legend_labels(ax)[1] == "observed 166, p = 0.025"


def test_roc_pools_overlapping_test_sets_as_the_auc_does(wine, ax):
    splitter = ShuffleSplit(6, test_size=0.4, random_state=0)
    cv = cb.cross_validate(cb.PLSDA(1), wine.X, wine.y, cv=splitter)
    *curves, _ = cb.plot.roc(cv, ax).lines
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in curves]
    assert np.mean(areas) == pytest.approx(cv.model_scores["auc"], abs=0.002)
