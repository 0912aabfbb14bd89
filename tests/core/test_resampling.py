import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from crossblock.core import metrics
from crossblock.core.permutation_schemes import create_scheme
from crossblock.core.resampling import ResamplingUnits, draw_bootstrap_weights, generate_folds

seeds = st.integers(0, 999)
GROUPS = np.repeat(np.arange(12), [2, 3, 1] * 4)


@given(seeds, st.integers(2, 7))
def test_folds_partition_rows_and_balance_classes(seed, count):
    y = np.random.default_rng(seed).integers(0, 3, 31)
    folds = generate_folds(ResamplingUnits(31), y, count, 1, seed)
    assert_array_equal(np.sort(np.concatenate([fold.test for fold in folds])), np.arange(31))
    assert np.ptp([np.bincount(y[fold.test], minlength=3) for fold in folds], axis=0).max() <= 1


@given(seeds)
def test_folds_and_bootstrap_draws_keep_groups_intact(seed):
    units = ResamplingUnits(len(GROUPS), GROUPS)
    for fold in generate_folds(units, GROUPS % 2, 5, 2, seed):
        assert not set(GROUPS[fold.test]) & set(GROUPS[fold.find_training_rows(len(GROUPS))])
    for w in draw_bootstrap_weights(units, GROUPS % 2, seed, slice(0, 5)):
        by_group = units.reduce_to_units(w)
        assert by_group[::2].sum() == by_group[1::2].sum() == 6


@given(seeds)
def test_permutations_respect_groups_and_strata(seed):
    units, strata = ResamplingUnits(len(GROUPS), GROUPS), GROUPS // 6
    for order in create_scheme(GROUPS % 2, units, strata, "auto").draw_permutations(
        seed, slice(0, 5)
    ):
        assert sorted(units.reduce_to_units(GROUPS[order])) == list(range(12))
        assert_array_equal(strata[order], strata)
    for order in create_scheme(np.arange(len(GROUPS)) % 2, units, None, "within").draw_permutations(
        seed, slice(0, 5)
    ):
        assert_array_equal(GROUPS[order], GROUPS)
        assert len(set(order)) == len(order)


def test_permutations_are_independent_of_batch_boundaries():
    scheme = create_scheme(np.arange(9), ResamplingUnits(9), None, "auto")
    assert_array_equal(
        scheme.draw_permutations(1, slice(0, 8))[5:], scheme.draw_permutations(1, slice(5, 8))
    )
    assert len(np.unique(scheme.draw_permutations(1, slice(0, 8)), axis=0)) == 8


@given(seeds, st.integers(2, 4), st.sampled_from([0, 9]))
def test_auc_counts_ties_as_half(seed, k, decimals):
    values = np.random.default_rng(seed).normal(size=(k, 20)).round(decimals)
    values[-1] = -values[0] if k == 2 else values[-1]
    truth = np.arange(20) % k == np.arange(k)[:, None]
    assert_allclose(metrics.compute_auc(values, truth), roc_auc_score(truth.T, values.T))


@pytest.mark.parametrize("n", [40, metrics.MAX_SHORT_KEY_COUNT + 1])
def test_auc_separates_values_that_differ_in_late_digits(n):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 3, (3, n)) + 1e-12 * rng.integers(0, 5, (3, n))
    truth = rng.integers(0, 3, n) == np.arange(3)[:, None]
    assert_allclose(metrics.compute_auc(values, truth), roc_auc_score(truth.T, values.T))


@given(seeds, st.integers(2, 6))
def test_margins_subtract_the_best_other_class(seed, k):
    values = np.random.default_rng(seed).integers(0, 4, (2, k, 9)) * 1.0
    others = [np.delete(values, c, axis=1).max(axis=1) for c in range(k)]
    assert_array_equal(metrics.compute_margins(values), values - np.stack(others, axis=1))


def test_pvalue_counts_ties_within_rounding_error():
    null = np.array([0.3 - 1e-15, 0.29, 0.31, 0.1])
    assert metrics.compute_pvalues(np.array(0.3), null) == pytest.approx(3 / 5)
