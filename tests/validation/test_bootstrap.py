import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

import crossblock as cb
from crossblock.core.bootstrap_moments import BootstrapMoments, Estimates
from crossblock.core.resampling import ResamplingUnits, draw_bootstrap_weights
from crossblock.validation.variables.table import variable_table
from tests import simulate


def draw_resamples(n, count, strata=None):
    weights = draw_bootstrap_weights(ResamplingUnits(n), strata, 0, slice(0, count))
    return [np.repeat(np.arange(n), w.astype(int)) for w in weights]


def compute_standard_error(name, original, values, n, classes):
    """The draws' deviation; for vectors of bounded length, over their shrinkage squared."""
    original = np.asarray(original)
    error = np.std(values, axis=0, ddof=1) * np.sqrt(n / (n - classes))
    if not name.endswith(("coef", "weights")):
        return error
    along = {"axis": int(name == "coef"), "keepdims": True}
    shrinkage = (np.mean(values, axis=0) * original).sum(**along) / (original**2).sum(**along)
    return error / np.clip(shrinkage, 0.5, 1) ** 2


def match_components(reference, vectors):
    """The order and signs that bring the columns of `vectors` closest to the reference."""
    cosines, H = np.asarray(reference).T @ np.asarray(vectors), reference.shape[1]
    order = list(
        max(itertools.permutations(range(H)), key=lambda o: np.abs(cosines[range(H), o]).sum())
    )
    return order, np.sign(cosines[range(H), order])


@pytest.mark.parametrize(
    "model", [cb.PLSDA(3), cb.SparsePLSDA(3, keep=5), cb.PLSDA(3, preprocess="tss,log")], ids=repr
)
def test_draws_are_refitted_matched_and_aligned(strategy, model):
    X, y = simulate.generate_classes(signal=0.5, missing_share=0.05)
    original = clone(model).fit(X, y)
    boot = cb.bootstrap(model, X, y, n_resamples=12, confidence_level=0.9)
    fits = [clone(model).fit(X[rows], y[rows]) for rows in draw_resamples(30, 12, y)]
    weights = [
        fit.x_weights_.to_numpy()[:, order] * signs
        for fit in fits
        for order, signs in [match_components(original.x_weights_, fit.x_weights_)]
    ]
    actual = {
        "vip": [fit.vip_ for fit in fits],
        "coef": [fit.coef_ for fit in fits],
        "x_weights": weights,
    }
    for name, values in actual.items():
        estimate = np.asarray(getattr(original, f"{name}_"))
        error = compute_standard_error(name, estimate, values, 30, 3)
        assert_allclose(boot[name].standard_error, error, atol=1e-9)
        assert_allclose(
            boot[name].ratio * error, (estimate - (name == "vip")) * (error > 0), atol=1e-9
        )
        assert_allclose(boot[name].high, estimate + 1.6448536269514722 * error, atol=1e-9)
        assert_allclose(boot[name].low, estimate - 1.6448536269514722 * error, atol=1e-9)


def test_plsca_bootstrap_includes_supplementary_variables():
    X, Y, coding = simulate.generate_survey(60)
    X, V = X.drop(columns=["type", "sex"]), X["sex"]
    model = cb.PLSCA(x_coding=coding).fit(X, Y)
    boot = cb.bootstrap(model, X, Y, n_resamples=10, supplementary=V)
    actual = {"y_factor_scores": [], "x_weights": [], "supplementary_x_factor_scores": []}
    for rows in draw_resamples(60, 10):
        resampled_tables = [table.iloc[rows].reset_index(drop=True) for table in (X, Y, V)]
        fit = clone(model).fit(*resampled_tables[:2])
        order, signs = match_components(
            *(np.sqrt(m.x_masses_.to_numpy())[:, None] * m.x_weights_ for m in (model, fit))
        )
        tables = (
            fit.y_factor_scores_,
            fit.x_weights_,
            fit.supplementary_variables(resampled_tables[2]).x_factor_scores,
        )
        for values, table in zip(actual.values(), tables, strict=True):
            values.append(table.to_numpy()[:, order] * signs)
    for name, values in actual.items():
        expected = compute_standard_error(name, boot[name].estimate, values, 60, 1)
        assert_allclose(boot[name].standard_error, expected, atol=1e-9)
    assert boot["supplementary_y_factor_scores"].ratio.index.tolist() == ["sex.f", "sex.m"]


def test_opls_bootstrap_uses_rotated_components():
    X, y = simulate.generate_classes(k=2)
    boot = cb.bootstrap(cb.OPLSDA(2), X, y, n_resamples=8)
    fits = [cb.OPLSDA(2).fit(X[rows], y[rows]) for rows in draw_resamples(30, 8, y)]
    for name in ("vip", "orthogonal_vip"):
        assert_allclose(
            boot[name].standard_error,
            compute_standard_error(name, None, [getattr(fit, f"{name}_") for fit in fits], 30, 2),
        )
    assert boot["orthogonal_weights"].ratio.shape == (8, 2)


def test_pipeline_draws_are_aligned_by_variable_name():
    X, y = simulate.generate_classes(signal=0.5)
    X = pd.DataFrame(X, columns=list("abcdefgh"))
    pipeline = make_pipeline(SelectKBest(k=4).set_output(transform="pandas"), cb.PLSDA())
    original = clone(pipeline).fit(X, y)[-1].vip_
    vips = [
        clone(pipeline).fit(X.iloc[rows], y[rows])[-1].vip_.reindex(original.index, fill_value=0)
        for rows in draw_resamples(30, 8, y)
    ]
    error = cb.bootstrap(pipeline, X, y, n_resamples=8)["vip"].standard_error
    pd.testing.assert_series_equal(
        error, pd.DataFrame(vips).std() * np.sqrt(30 / 27), check_names=False
    )


@pytest.mark.parametrize("model_class", [cb.PLSCA, cb.PLSCARegression])
@pytest.mark.parametrize(("output", "y_level_count"), [("default", 6), ("pandas", 7)])
def test_pipeline_draws_are_aligned_by_level(model_class, output, y_level_count):
    """The two selected variables have 5 to 7 levels, so either table may be the narrower."""
    rng, y = np.random.default_rng(0), np.arange(90) % y_level_count
    X = pd.DataFrame({f"v{j}": rng.integers(0, 2 + j % 3, 90) for j in range(6)})
    X.insert(3, "signal", np.where(rng.random(90) < 0.9, np.minimum(y // 3, 1), 2))
    model = model_class(1, x_coding="nominal", y_coding="nominal")
    pipeline = make_pipeline(SelectKBest(k=2).set_output(transform=output), model)
    result = cb.bootstrap(pipeline, X, y, n_resamples=6)["x_factor_scores"]
    estimate, draws = result.estimate[1], []
    for rows in draw_resamples(90, 6):
        fitted = clone(pipeline).set_output(transform="pandas").fit(X.iloc[rows], y[rows])
        scores = fitted[-1].x_factor_scores_[1].reindex(estimate.index, fill_value=0)
        is_signal = estimate.index.str.startswith("signal")
        draws.append(scores * np.sign(scores[is_signal] @ estimate[is_signal]))
    assert_allclose(result.standard_error[1], np.std(draws, axis=0, ddof=1) * np.sqrt(90 / 89))


def test_group_resampling_widens_errors_of_replicates():
    X, Y = simulate.generate_responses(20, 4, 1)
    groups = np.repeat(np.arange(20), 20)
    rows, whole = (
        cb.bootstrap(cb.PLSRegression(1), X[groups], Y[groups], groups=g, n_resamples=200)
        for g in (np.arange(400), groups)
    )
    assert (whole["coef"].standard_error > 2 * rows["coef"].standard_error).all(axis=None)
    assert rows.caveat is None
    assert "not confidence intervals" in repr(whole)


def test_result_is_independent_of_batches_and_workers(use_minimal_batches):
    X, y = simulate.generate_classes()
    first = cb.bootstrap(cb.PLSDA(), X, y, n_resamples=9)["x_weights"].to_frame()
    use_minimal_batches()
    pd.testing.assert_frame_equal(
        cb.bootstrap(cb.PLSDA(), X, y, n_resamples=9, n_jobs=2)["x_weights"].to_frame(), first
    )


def test_variable_table_combines_model_and_bootstrap():
    X, y = cb.datasets.load_wine()
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    model, boot = cb.PLSDA().fit(X, y), cb.bootstrap(cb.PLSDA(), X, y, n_resamples=20)
    table, means = variable_table(model, X[::-1], boot), X.groupby(y).mean().T
    assert table["vip"].is_monotonic_decreasing
    table = table.loc[X.columns]
    assert_allclose(table.filter(like="mean_"), means)
    assert_allclose(table.filter(like="coef_"), model.coef_.T)
    assert_allclose(table["vip_ratio"], boot["vip"].ratio)
    assert not {"vip_low", "vip_high"} & set(table)
    assert table["highest_in"].tolist() == means.idxmax(axis=1).tolist()


def test_too_small_class_raises_input_error():
    X, _ = simulate.generate_classes(12)
    with pytest.warns(cb.CrossblockWarning, match="fewer than 5 samples in each class"):
        boot = cb.bootstrap(cb.PLSDA(), X, np.arange(12) < 4, n_resamples=5)
    assert boot["coef"].to_frame().shape == (8, 10)


def test_identical_draws_have_zero_standard_error():
    original = Estimates({"value": np.random.default_rng(0).random((1, 50))})
    moments = BootstrapMoments.from_draws(Estimates({"value": np.zeros((7, 50))}), original)
    assert not moments.compute_standard_error("value").any()
