import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import crossblock as cb
from crossblock.plot.points import get_points


def get_coordinates(ax, names):
    return get_points(ax).loc[names].to_numpy()


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_scores_show_each_class_in_its_own_colour_and_marker(wine, ax):
    assert cb.plot.scores(wine.model, ax, components=(3, 1)) is ax
    for layer, name in zip(ax.collections, get_legend_labels(ax), strict=True):
        assert_allclose(layer.get_offsets(), wine.model.x_scores_.loc[wine.y == name, [3, 1]])
    assert len({layer.get_facecolor().tobytes() for layer in ax.collections}) == 3
    assert len({layer.get_paths()[0].vertices.tobytes() for layer in ax.collections}) == 3
    assert ax.get_ylabel() == "Component 1 (36% of X)"


def test_ellipse_holds_95_percent_of_a_normal_class(ax):
    rng, y = np.random.default_rng(0), np.arange(6000) % 2
    X = rng.normal(size=(6000, 3)) @ rng.normal(size=(3, 3)) + y[:, None]
    model = cb.PLSDA().fit(X, y)
    cb.plot.scores(model, ax)
    for number, patch in enumerate(ax.patches):
        unit = patch.get_patch_transform().inverted().transform(model.x_scores_[y == number])
        assert np.mean(np.hypot(*unit.T) < 1) == pytest.approx(0.95, abs=0.01)
    assert len(ax.patches) == 2
    assert all(layer.get_rasterized() for layer in ax.collections)
    assert_allclose(get_coordinates(ax, range(6000)), model.x_scores_)


def test_new_samples_are_drawn_and_named(wine, ax):
    scores = wine.model.transform(wine.X[:2] * 1.1)
    cb.plot.scores(wine.model, ax, new=pd.DataFrame(scores, ["a", "b"]))
    assert_allclose(ax.collections[-1].get_offsets(), scores[:, :2])
    assert [text.get_text() for text in ax.texts] == ["a", "b"]


def test_one_component_gives_each_class_a_row(wine, ax):
    model = cb.PLSDA(1).fit(wine.X, wine.y)
    x, y = get_coordinates(cb.plot.scores(model, ax), wine.y.index).T
    rows = {tick.get_position()[1]: tick.get_text() for tick in ax.get_yticklabels()}
    assert_allclose(x, model.x_scores_[1])
    assert [rows[round(height)] for height in y] == wine.y.tolist()


def test_colours_are_matched_by_name_and_numbers_get_a_scale(wine, ax):
    values = wine.X["ash"].mask(wine.X.index == "wine 3")
    cb.plot.scores(wine.model, ax, color_by=values.sample(frac=1, random_state=0))
    missing, known = ax.collections
    assert_allclose(known.get_array(), values.dropna())
    assert_allclose(missing.get_offsets(), wine.model.x_scores_.loc[["wine 3"], [1, 2]])


def test_ambiguous_color_by_index_raises(wine, ax):
    X, y = (item.set_axis(range(1, 179)) for item in (wine.X, wine.y))
    with pytest.raises(cb.InputError, match="ambiguous"):
        cb.plot.scores(cb.PLSDA().fit(X, y), ax, color_by=y.reset_index(drop=True))


def test_very_many_groups_are_merged(wine, ax):
    cb.plot.scores(wine.model, ax, color_by=wine.y.index.to_numpy())
    assert get_legend_labels(ax)[-1] == "159 others"
    assert len(get_points(ax)) == 178


def test_truncated_legend_counts_omitted_classes(wine, ax):
    cb.plot.scores(cb.PLSDA().fit(wine.X, np.arange(178) % 30), ax)
    assert get_legend_labels(ax)[-2:] == ["19", "and 10 more"]


def test_held_out_scores_are_those_of_the_folds(wine, ax):
    cb.plot.held_out_scores(wine.model, wine.cv, ax)
    assert_allclose(get_coordinates(ax, wine.y.index), wine.cv.x_scores(wine.model)[[1, 2]])
    assert "%" not in ax.get_xlabel()


def test_opls_shows_the_predictive_against_the_orthogonal_component(wine, ax):
    model = cb.OPLSDA(2).fit(wine.X, wine.y == "cultivar 1")
    cb.plot.scores(model, ax, new=model.transform(wine.X[:1]))
    expected = np.c_[model.x_scores_[1], model.orthogonal_scores_[1]]
    assert_allclose(get_coordinates(ax, wine.y.index), expected)
    assert ax.get_ylabel().startswith("Orthogonal component 1")
    assert get_coordinates(ax, [0])[0, 1] < expected[:, 1].min()


@pytest.mark.parametrize("distance", ["max", "centroid", "mahalanobis"])
@pytest.mark.parametrize("size", [1, 3])
def test_sample_lies_in_the_region_of_its_predicted_class(wine, ax, distance, size):
    model = cb.PLSDA(size).fit(wine.X, wine.y)
    (image,) = cb.plot.decision_regions(model, ax, distance=distance).images
    low, high = np.reshape(image.get_extent(), (2, 2)).T
    i, j = (
        ((get_coordinates(ax, wine.y.index) - low) / (high - low) * image.get_size()).astype(int).T
    )
    predicted = model.predict(wine.X, n_components=min(size, 2), distance=distance)
    # A sample may share a pixel with the boundary.
    assert (model.classes_[image.get_array()[j, i]] != predicted).sum() <= 1


def test_latent_variables(survey, ax):
    cb.plot.latent_variables(survey.model, ax, component=2, color_by=survey.vote)
    expected = np.c_[survey.model.x_scores_[2], survey.model.y_scores_[2]]
    assert_allclose(get_coordinates(ax, survey.vote.index), expected)
    assert get_legend_labels(ax) == ["Clinton", "Dole"]


@pytest.mark.parametrize("kind", ["training", "new"])
def test_diagnostics_draw_the_right_limits_and_name_only_outliers(wine, ax, kind):
    X = None if kind == "training" else wine.X[:30] * 1.1
    table = wine.model.diagnostics(X)
    cb.plot.diagnostics(wine.model, ax, X=X)
    assert_allclose(get_coordinates(ax, table.index), table[["t2", "q"]])
    limits = ax.lines[0].get_xdata()[0], ax.lines[1].get_ydata()[0]
    assert_allclose(limits, wine.model.outlier_limits_.loc[kind])
    named = [text.get_text() for text in ax.texts]
    assert named
    assert table.loc[named, ["t2_outlier", "q_outlier"]].any(axis=1).all()


def test_unsupported_model_raises_with_cause(wine, spectra, survey):
    ax = Figure().subplots()
    with pytest.raises(cb.InputError, match="needs a classifier"):
        cb.plot.decision_regions(spectra.model, ax)
    with pytest.raises(cb.InputError, match="no component '4', only 1 to 3"):
        cb.plot.scores(wine.model, ax, components=(1, 4))
    with pytest.raises(cb.InputError, match="needs a predictive model"):
        cb.plot.vip(survey.model, ax)
    with pytest.raises(ValueError, match="not fitted"):
        cb.plot.vip(cb.PLSDA(), ax)


def test_raw_rows_as_new_scores_raise(wine, ax):
    two = wine.X.iloc[:, :2]
    for model, raw in [(wine.model, wine.X.to_numpy()), (cb.PLSDA(2).fit(two, wine.y), two)]:
        with pytest.raises(cb.InputError, match=r"model\.transform\(X_new\)"):
            cb.plot.scores(model, ax, new=raw)
    assert not ax.collections


def test_scores_of_y_with_new_sample(survey, wine, ax):
    cb.plot.scores(survey.model, ax, table="y", new=[[0.1, 0.2, 0.3]])
    assert_allclose(ax.collections[0].get_offsets(), survey.model.y_scores_[[1, 2]])
    assert_allclose(ax.collections[-1].get_offsets(), [[0.1, 0.2]])
    with pytest.raises(cb.InputError, match="PLSC or PLSCA"):
        cb.plot.scores(wine.model, ax, table="y")


def test_subtitle_identifies_training_samples(wine, ax):
    assert cb.plot.scores(wine.model, ax).get_title("left") == "Training samples"
    title = cb.plot.decision_regions(wine.model, ax, distance="max").get_title("left")
    assert title == "Training samples, and the regions of the “max” rule"


def test_subsampling_keeps_isolated_points(ax):
    X = np.random.default_rng(0).normal(size=(210_000, 2))
    X[12_346] = 9
    model = cb.PLSRegression().fit(X, X[:, 0] + X[:, 1] ** 3)
    (layer,) = cb.plot.scores(model, ax).collections
    assert 70_000 <= len(layer.get_offsets()) == len(layer.get_array()) < 80_000
    assert model.x_scores_.loc[12_346].tolist() in layer.get_offsets().tolist()


def test_integer_labels_stored_as_floats_have_no_decimals(wine, ax):
    batch = pd.Series(np.arange(178) % 2 + 1, wine.y.index).mask(wine.y.index == "wine 3")
    cb.plot.scores(wine.model, ax, color_by=batch)
    assert get_legend_labels(ax) == ["1", "2", "(missing)"]
