"""The shortcuts of PLSC and PLSCA for large tables give the results of the direct formulas."""

import array_api_strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import crossblock as cb
from crossblock.core.deflation import fit
from crossblock.core.resampling import draw_bootstrap_weights
from crossblock.core.svd import permuted_product
from crossblock.core.svd.eigenvalues import find_largest_eigenvalues
from crossblock.core.svd.permuted_product import PermutedProduct
from crossblock.validation.pipeline import bind_estimator

seeds = st.integers(0, 2**32 - 1)


@given(
    seeds, st.integers(60, 90), st.sampled_from([0, 1, 3, 90]), st.sampled_from([1e-150, 1, 1e150])
)
def test_largest_eigenvalues_equal_lapacks(seed, size, rank, scale):
    M = np.random.default_rng(seed).normal(size=(3, size, rank))
    C = np.concatenate([M @ M.mT, np.eye(size)[None]]) * scale
    expected = np.linalg.eigvalsh(C)[:, -1]
    assert_allclose(find_largest_eigenvalues(C), expected, rtol=1e-8)
    assert_allclose(find_largest_eigenvalues(array_api_strict.asarray(C)), expected, rtol=1e-8)


@given(seeds, st.integers(1, 20), st.booleans())
def test_panels_give_the_whole_product(seed, rank, is_triangular):
    rng = np.random.default_rng(seed)
    X, Y = rng.normal(size=(rank, 20)), rng.normal(size=(3, 20))
    X = rng.permutation(np.triu(X) if is_triangular else X, axis=1) * (rng.random(20) < 0.8)
    orders = rng.random((4, 20)).argsort(axis=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(permuted_product, "MIN_SINGLE_PRODUCT_SIZE", 0)
        patch.setattr(permuted_product, "PANEL_HEIGHT", 3)
        single = PermutedProduct(X, Y, np.ones(20), None, None).convert_to_single()
    expected = [Y[:, order] @ X.T for order in orders]
    assert_allclose(single.compute_products(orders), expected, atol=1e-5)


@pytest.mark.parametrize("model", [cb.PLSC(), cb.PLSC(scale="none")])
@pytest.mark.parametrize("first_unit", [1, 1e7])
@pytest.mark.parametrize("y_width", [2, 40])
def test_draws_equal_fits_to_the_drawn_rows(model, first_unit, y_width):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(20, 60)), rng.normal(size=(20, y_width))
    Y[:, 0] *= first_unit
    problem = bind_estimator(model, X, Y, None, None)[1].problem
    W = draw_bootstrap_weights(problem.units, None, 0, slice(0, 3))
    draws = problem.compute_estimates(W).quantities
    for i, counts in enumerate(W.astype(int)):
        model.fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0))
        for name in ("x_weights", "y_weights"):
            assert_allclose(np.abs(draws[name][i].T), getattr(model, f"{name}_").abs(), atol=1e-7)


def generate_tables(kind, x_width, y_width):
    values = np.random.default_rng(0).normal(size=(30, x_width + y_width))
    values = np.digitize(values, [-0.5, 0.8]).astype(float) if kind == "codes" else values
    values[0, 0] = values[1, -1] = np.nan
    return values[:, :x_width], values[:, x_width:]


@pytest.mark.parametrize(
    ("model", "kind"), [(cb.PLSCanonical(3), "numbers"), (cb.PLSCARegression(3), "codes")]
)
@pytest.mark.parametrize("has_covariates", [False, True])
def test_wide_y_need_not_be_dense(model, kind, has_covariates, monkeypatch):
    X, Y = generate_tables(kind, 4, 50)
    covariates = np.arange(30.0)[:, None] if has_covariates else None

    def compute_results():
        test = cb.permutation_test(model, X, Y, covariates=covariates, n_resamples=9)
        model.fit(X, Y, covariates=covariates)
        return test.null_distribution, model.y_scores_, model.y_loadings_, model.explained_variance_

    coded = compute_results()
    monkeypatch.setattr(fit, "is_y_much_wider", lambda *sizes: False)
    monkeypatch.setattr(fit.DeflationSettings, "compresses_y", lambda *sizes: False)
    for actual, expected in zip(coded, compute_results(), strict=True):
        assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "kind"), [(cb.PLSC(scale="none"), "numbers"), (cb.PLSCA(), "codes")]
)
def test_single_precision_draws_of_unscaled_and_coded_tables(model, kind):
    X, Y = generate_tables(kind, 2000, 4)
    problem = bind_estimator(model, np.nan_to_num(X), Y, None, None)[1].problem
    W = draw_bootstrap_weights(problem.units, None, 0, slice(0, 3))
    single, double = problem.compute_estimates(W), problem._compute_estimates(W)
    assert single.quantities["x_weights"].dtype == np.float32
    for name, expected in double.quantities.items():
        assert_allclose(np.abs(single.quantities[name]), np.abs(expected), rtol=1e-4, atol=1e-4)
