import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import crossblock as cb
from crossblock.plot.spectra import parse_spectral_axis


def get_bar_widths(ax):
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    return pd.Series([bar.vertices[1, 0] for bar in ax.collections[0].get_paths()], names)


def get_ranges(ax):
    return np.array(ax.collections[1].get_segments())[..., 0]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_vip_marks_stable_variables_and_has_no_intervals(wine, ax):
    displayed = get_bar_widths(cb.plot.vip(wine.model, ax, boot=wine.boot, top=10))
    assert displayed.to_dict() == wine.model.vip_.nlargest(10).to_dict()
    is_stable = wine.boot["vip"].ratio[displayed.index] > 2
    assert is_stable.nunique() == 2
    assert (ax.collections[0].get_alpha() > 0.5).tolist() == is_stable.tolist()
    assert len(ax.collections) == 1
    assert ax.get_ylabel() == "Leading 10 of 13"


@pytest.mark.parametrize("figure", [cb.plot.vip, cb.plot.coefficients])
def test_biased_estimates_get_no_intervals(spectra, ax, figure):
    assert spectra.boot.caveat
    assert get_legend_labels(figure(spectra.model, ax, boot=spectra.boot))[0].startswith("stable")


def test_coefficients_are_per_standard_deviation(wine, ax):
    displayed = get_bar_widths(
        cb.plot.coefficients(wine.model, ax, boot=wine.boot, response="cultivar 2")
    )
    assert_allclose(displayed, (wine.model.coef_[1] * wine.X.std())[displayed.index])
    low = wine.boot["coef"].low.loc["cultivar 2"] * wine.X.std()
    assert_allclose(get_ranges(ax)[:, 0], low[displayed.index])


def test_loadings_are_the_largest_of_either_sign(wine, ax):
    displayed, loadings = (
        get_bar_widths(cb.plot.loadings(wine.model, ax, top=6)),
        wine.model.x_loadings_[1],
    )
    assert displayed.to_dict() == loadings[loadings.abs().nlargest(6).index].to_dict()
    assert displayed.min() < 0 < displayed.max()


def test_spectrum_is_a_line_that_breaks_at_excluded_band(spectra, ax):
    x, y = cb.plot.loadings(spectra.model, ax, component=2).lines[-1].get_data()
    assert_allclose(x[28:33], [956, 958, np.nan, 1100, 1102])
    assert_allclose(np.delete(y, 30), spectra.model.x_loadings_[2])
    assert ax.get_xlabel() == "Wavelength (nm)"


@pytest.mark.parametrize(
    ("names", "is_spectrum"),
    [
        (np.arange(4000, 3000, -4.0), True),
        (np.linspace(0.5, 9.5, 200).round(3), True),
        ([f"X{nm}" for nm in range(900, 1000)], True),
        (np.arange(900, 4000), True),
        ([*range(900, 4000), "age"], False),
        (range(100), False),
        ([f"g{number}" for number in range(1, 100)], False),
        ([f"OTU{number}" for number in range(500, 600)], False),
        (np.sort(np.random.default_rng(0).uniform(50, 900, 100)).round(4), False),
    ],
)
def test_parse_spectral_axis_rejects_numbered_variables_and_peak_lists(names, is_spectrum):
    assert (parse_spectral_axis(pd.Index(names)) is not None) == is_spectrum


def test_selection_frequency(wine, ax):
    cv = cb.cross_validate(cb.SparsePLSDA(keep=2), wine.X, wine.y, repeats=1)
    frequency = cv.selection_frequency
    assert (
        get_bar_widths(cb.plot.selection_frequency(cv, ax)).to_dict()
        == frequency[frequency > 0].to_dict()
    )


def test_contributions_are_signed_percentages(survey, ax):
    displayed = get_bar_widths(cb.plot.contributions(survey.model, ax, component=2))
    assert_allclose(displayed.abs(), 100 * survey.model.x_contributions_.loc[displayed.index, 2])
    assert (displayed * survey.model.x_factor_scores_[2] > 0).all()


def test_bootstrap_ratios(survey, ax):
    displayed = get_bar_widths(cb.plot.bootstrap_ratios(survey.boot, ax, table="y"))
    assert displayed.to_dict() == survey.boot["y_factor_scores"].ratio[1].to_dict()


def test_heat_map_matches_rows_and_columns_by_name_and_sorts_by_class(wine, ax):
    X = wine.X.sample(frac=1, random_state=0)
    model = cb.PLSDA().fit(X, wine.y[X.index])
    (image,) = cb.plot.heatmap(model, wine.X.iloc[:, ::-1], ax, top=4).images
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    assert set(names) == set(model.vip_.nlargest(4).index)
    order = wine.y[X.index].sort_values(kind="stable").index
    assert_allclose(image.get_array(), ((X - X.mean()) / X.std()).loc[order, names].T)


def test_unscaled_coefficients_are_not_called_scaled(spectra, ax):
    model = cb.PLSRegression(scale="none").fit(spectra.X, spectra.y)
    assert cb.plot.coefficients(model, ax).get_ylabel() == "Coefficient for fat"


def test_heat_map_of_a_tall_table_reads_evenly_spaced_samples(wine, ax, monkeypatch):
    monkeypatch.setattr("crossblock.plot.heatmaps.MAX_SAMPLE_COUNT", 60)
    X = wine.X.sample(frac=1, random_state=0)
    (image,) = cb.plot.heatmap(cb.PLSDA().fit(X, wine.y[X.index]), X, ax, top=4).images
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    read = X.loc[wine.y[X.index].sort_values(kind="stable").index[::3], names]
    assert_allclose(image.get_array(), ((read - read.mean()) / read.std()).T)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("X{}.nm", "Wavelength (nm)"),
        ("{} (nm)", "Wavelength (nm)"),
        ("X{}.cm.1", "Wavenumber (cm⁻¹)"),
        ("{} cm-1", "Wavenumber (cm⁻¹)"),
        ("X{}.eV", "Position (eV)"),
    ],
)
def test_spectral_unit_excludes_punctuation(pattern, expected):
    positions, title = parse_spectral_axis(pd.Index(map(pattern.format, range(900, 1000, 2))))
    assert (positions[0], title) == (900, expected)


def test_heatmap_gives_30_classes_distinct_colours(wine, ax):
    cb.plot.heatmap(cb.PLSDA().fit(wine.X, np.arange(178) % 30), wine.X, ax)
    (strip,) = ax.child_axes[-1].images
    assert len(np.unique(strip.to_rgba(strip.get_array())[0], axis=0)) == 30
