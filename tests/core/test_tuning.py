"""The choice among models, and the calibrated rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import crossblock as cb
from crossblock.core.pls.response import CategoricalResponse
from crossblock.core.pls.tuning import ModelSelector
from crossblock.core.resampling import Fold, PaddedFoldIndex
from tests import simulate

CODES = np.repeat([0, 1], [90, 10])


def select_model(*errors):
    """Among models that get so many of each class wrong."""
    selector = ModelSelector(
        CategoricalResponse(CODES[None], 2), PaddedFoldIndex([Fold(np.arange(100))]), None, None
    )
    return selector.select_simplest(
        np.array([np.r_[np.arange(90) < a, np.arange(10) < b] for a, b in errors])
    )


def test_model_selection_weights_classes_equally():
    assert select_model((0, 8), (18, 0)) == 1


@pytest.mark.parametrize(("simpler", "chosen"), [(45, 0), (46, 0), (47, 1)])
def test_loss_tolerance_is_quarter_of_standard_error(simpler, chosen):
    # 45 errors in 90 rows have a standard error of sqrt(90 * 0.5 * 0.5) = 4.7.
    assert select_model((simpler, 0), (45, 0)) == chosen


def test_calibrated_rule_is_gaussian_in_held_out_indicators():
    X, y = simulate.generate_classes(80, 20, signal=0.4)
    held_out = cb.cross_validate(cb.PLSDA(3), X, y, repeats=1).indicators().to_numpy()[:, :2]
    means = np.array([held_out[y == c].mean(axis=0) for c in range(3)])
    covariance = np.cov((held_out - means[y]).T, ddof=0)
    model = cb.PLSDA(3, distance="calibrated").fit(X, y)
    points = model.predict_indicators(X)[:, :2]
    densities = np.column_stack(
        [multivariate_normal(mean, covariance).pdf(points) for mean in means]
    )
    assert_allclose(
        model.predict_proba(X), densities / densities.sum(axis=1, keepdims=True), atol=1e-9
    )


def test_large_unscaled_column_does_not_reduce_precision():
    (X, y), pairs = simulate.generate_classes(40, 3000, signal=0.3), simulate.create_splits(40, 20)
    X[:, 0] *= 1e8
    model, expected = cb.PLSDA(4, scale="none"), np.empty((40, 3))
    for train, test in pairs:
        expected[test] = model.fit(X[train], y[train]).predict_indicators(X[test])
    assert_allclose(cb.cross_validate(model, X, y, cv=pairs).indicators(), expected, atol=1e-5)


def test_calibrated_rule_preserves_class_order():
    y, constant_count = np.arange(40) % 2, 0
    for X in np.random.default_rng(0).normal(size=(8, 40, 500)):
        model = cb.PLSDA(1, distance="calibrated").fit(X, y)
        second = model.predict_proba(X)[:, 1]
        assert second[y == 1].mean() >= second[y == 0].mean()
        constant_count += np.ptp(second) == 0
    assert 0 < constant_count < 8
