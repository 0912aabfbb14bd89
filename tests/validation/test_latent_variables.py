"""Correlations with latent variables, and group means."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import crossblock as cb


def simulate_tables(n=80, p=6, loading=1.5):
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(n, 1))
    X, Y = (pd.DataFrame(loading * factor + rng.normal(size=(n, k))) for k in (p, 4))
    return X.add_prefix("x"), Y.add_prefix("y"), pd.Series(np.where(factor[:, 0] > 0, "a", "b"))


@pytest.mark.parametrize("model", [cb.PLSC(), cb.PLSC(scale="none"), cb.PLSCA()])
def test_correlations_equal_those_of_supplementary_variables(model):
    X, Y, _ = simulate_tables()
    if isinstance(model, cb.PLSCA):
        X, Y = ((table > 0.3).map(str) for table in (X, Y))
    table = cb.bootstrap_latent_variables(model, X, Y, n_resamples=0).correlations
    for side, data in {"X": X, "Y": Y}.items():
        expected = model.fit(X, Y).supplementary_variables(data)
        np.testing.assert_allclose(table["correlation"]["lx"].loc[side], expected.x_correlations)
        np.testing.assert_allclose(table["correlation"]["ly"].loc[side], expected.y_correlations)


def test_correlations_are_partial_with_covariates():
    X, Y, by = simulate_tables()
    result = cb.bootstrap_latent_variables(
        cb.PLSC(), X, Y, covariates=by.to_frame(), n_resamples=20
    )
    scores = cb.PLSC().fit(X, Y, covariates=by.to_frame()).x_scores_[1]
    expected = (Y - Y.groupby(by).transform("mean")).corrwith(scores)
    np.testing.assert_allclose(result.correlations["correlation", "lx", 1]["Y"], expected)


def test_only_stable_components_of_tall_tables_get_intervals():
    result = cb.bootstrap_latent_variables(cb.PLSC(), *simulate_tables()[:2])
    first = result.correlations.xs(1, axis=1, level="component")
    assert (first["low"] < first["correlation"]).all(axis=None)
    assert (first["high"] - first["correlation"]).stack().between(0.01, 0.2).all()
    assert result.correlations["low"].xs(2, axis=1, level="component").isna().all(axis=None)
    for data in simulate_tables(p=200), simulate_tables(n=20), simulate_tables(p=40, loading=0):
        result = cb.bootstrap_latent_variables(cb.PLSC(), *data[:2], n_resamples=50)
        assert "low" not in result.correlations
        assert "no intervals" in result.caveat


def test_group_means_have_about_their_standard_errors_and_resample_subjects():
    X, Y, by = simulate_tables()
    scores = cb.PLSC().fit(X, Y).x_scores_[1].groupby(by)
    table = cb.bootstrap_latent_variables(cb.PLSC(), X, Y, by=by).group_means.loc["X", :, 1]
    np.testing.assert_allclose(table["mean"], scores.mean())
    np.testing.assert_allclose(table["high"] - table["mean"], 2 * scores.sem(), rtol=0.2)
    rows = np.repeat(np.arange(len(X)), 4)
    X, Y, by = (part.iloc[rows].reset_index(drop=True) for part in (X, Y, by))
    copied = cb.bootstrap_latent_variables(cb.PLSC(), X, Y, by=by, groups=rows).group_means
    np.testing.assert_allclose(2 * copied.loc["X", :, 1], table)  # scores shrink with root n


@pytest.mark.parametrize(("component_count", "ellipse_count"), [(1, 0), (2, 2)])
def test_small_group_gets_no_ellipse(component_count, ellipse_count):
    X, Y, by = simulate_tables()
    by[:3], by[3], model = "c", None, cb.PLSC(component_count).fit(X, Y)
    result = cb.bootstrap_latent_variables(model, X, Y, by=by, n_resamples=30)
    assert len(cb.plot.scores(model, Figure().subplots(), means=result).patches) == ellipse_count
    assert result.group_means["low"].xs("c", level="group").isna().all()


def test_invalid_arguments_are_named():
    X, Y, _ = simulate_tables()
    with pytest.raises(cb.InputError, match="1 to 12 distinct labels, not 80"):
        cb.bootstrap_latent_variables(cb.PLSC(), X, Y, by=X["x0"])
    for model in cb.PLSRegression(), cb.PLSCARegression():
        with pytest.raises(cb.InputError, match="must be a PLSC or a PLSCA"):
            cb.bootstrap_latent_variables(model, X, Y)


def test_analysis_tabulates_correlations_and_means():
    X, Y, by = simulate_tables()
    result = cb.run_analysis(cb.PLSC(), X, Y, color_by=by, n_resamples=19, repeats=0)
    assert {"correlation_lx_1", "low_ly_1"} <= set(result.tables["latent_correlations"])
    assert len(result.tables["group_means"]) == 8
