"""The PCA and the curves of X."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import crossblock as cb
from crossblock.plot import overview_data
from crossblock.plot.overview_data import Overview
from crossblock.plot.points import get_points


def simulate_intensities(n, p):
    return np.random.default_rng(0).lognormal(size=(n, p)), np.arange(n) % 2


@pytest.mark.parametrize("model", [cb.PLSDA(preprocess="log"), cb.PLSC(1, preprocess="log")])
@pytest.mark.parametrize("p", [5, 60])
def test_pca_equals_scikit_learn_and_projects_qc_samples(model, p):
    values, y = simulate_intensities(24, p)
    X, qc, model = values[:20], values[20:], model.fit(values[:20], y[:20])
    data = Overview(model, X, qc)
    logs = Overview(model, X)._preprocess_table(data._convert_table(values))
    assert np.corrcoef(logs[:, 0], np.log(values[:, 0]))[0, 1] > 0.99
    scaled = StandardScaler().fit(logs[:20]).transform(logs) * (19 / 20) ** 0.5
    expected, result = PCA(2).fit(scaled[:20]), data.components
    np.testing.assert_allclose(result.shares, expected.explained_variance_ratio_)
    np.testing.assert_allclose(
        pd.concat([result.scores, result.qc_scores]), expected.transform(scaled)
    )


def test_large_table_is_subsampled_alike_in_every_format(monkeypatch):
    monkeypatch.setattr(overview_data, "MAX_ROW_COUNT", 10)
    monkeypatch.setattr(overview_data, "MAX_HELD_SIZE", 70)
    X, y = simulate_intensities(30, 40)
    tables = X, sparse.csr_array(X)
    axes = [cb.plot.pca(cb.PLSDA().fit(T, y), T, Figure().subplots()) for T in tables]
    assert "10 of 30 samples and 7 of 40 columns" in axes[0].get_title("left")
    np.testing.assert_allclose(*map(get_points, axes))
    levels = pd.DataFrame(X > 1).map(str)
    assert Overview(cb.PLSCA(1).fit(levels, y), levels).components.scores.shape == (10, 2)


def test_pca_keeps_subject_effects_and_imputes():
    X, y = simulate_intensities(20, 8)
    X[:2] += 100
    X[5, 3] = np.nan
    model = cb.PLSDA(within_subject=True).fit(X, y, groups=np.arange(20) // 2)
    assert set(Overview(model, X).components.scores[0].nlargest(2).index) == {0, 1}


def test_pca_of_plsca_is_correspondence_analysis():
    X, y = simulate_intensities(30, 4)
    levels = pd.DataFrame(np.digitize(X, [0.7, 1.5])).map("level {}".format)
    indicators = pd.get_dummies(levels).to_numpy(float)
    expected = PCA(2).fit(indicators / np.sqrt(indicators.mean(axis=0)))
    shares = Overview(cb.PLSCA(1).fit(levels, y), levels).components.shares
    np.testing.assert_allclose(shares, expected.explained_variance_ratio_)


def test_curves_show_raw_and_preprocessed_values():
    X, y = simulate_intensities(12, 40)
    X = pd.DataFrame(X, columns=[f"{900 + 2 * j} nm" for j in range(40)])
    model = cb.PLSDA(preprocess="snv").fit(X, y)
    for preprocessed, expected in [(False, X.mean(axis=None)), (True, 0)]:
        ax = cb.plot.curves(model, X, Figure().subplots(), preprocessed=preprocessed)
        curves = np.array(ax.collections[0].get_segments())
        assert curves[..., 1].mean() == pytest.approx(expected)
        assert ax.get_xlabel() == "Wavelength (nm)"
