"""Permutation tests of grouped rows, and the `permute` parameter."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import crossblock as cb
from crossblock.core.permutation_schemes import create_scheme
from crossblock.core.resampling import ResamplingUnits

pytestmark = pytest.mark.filterwarnings("ignore:This design has so few")
GROUP_SIZES = {"equal": [3] * 14, "unequal": [2, 3, 5] * 5, "distinct": range(2, 14)}


def create_groups(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def draw_orders(labels, groups, permute, strata=None, count=50):
    scheme = create_scheme(labels, ResamplingUnits(len(groups), groups), strata, permute)
    return scheme.draw_permutations(0, slice(0, count))


@pytest.mark.parametrize("model", [cb.PLSRegression(1), cb.PLSC(1)], ids=str)
@pytest.mark.parametrize("sizes", GROUP_SIZES.values(), ids=GROUP_SIZES)
def test_auto_detects_between_group_effect_when_target_varies_within_groups(model, sizes):
    rng, groups = np.random.default_rng(0), create_groups(sizes)
    level = rng.normal(size=len(sizes))[groups]
    X = level[:, None] + 0.5 * rng.normal(size=(len(groups), 20))
    y = level + 0.05 * rng.normal(size=len(groups))
    auto, within = (
        cb.permutation_test(model, X, y, groups=groups, permute=permute, n_resamples=99)
        for permute in ("auto", "within")
    )
    assert (auto.scheme, within.scheme) == ("of whole groups and within them", "within groups")
    assert auto.pvalue <= 0.02 < 0.05 < within.pvalue


def test_one_discordant_twin_pair_does_not_hide_class_effect():
    rng, groups = np.random.default_rng(0), create_groups([2] * 20)
    y = groups % 2
    y[0] = 1
    X = rng.normal(size=(20, 30))[groups] + rng.normal(size=(40, 30)) + 1.5 * y[:, None]
    assert cb.permutation_test(cb.PLSDA(), X, y, groups=groups, n_resamples=99).pvalue == 0.01


def test_paired_design_with_dropouts_keeps_within_subject_effect():
    rng, groups = np.random.default_rng(0), create_groups([2] * 14 + [1] * 3)
    y = np.r_[np.tile([0, 1], 14), 0, 0, 0]
    X = rng.normal(size=(17, 30))[groups] + 0.3 * rng.normal(size=(31, 30)) + y[:, None]
    assert cb.permutation_test(cb.PLSDA(), X, y, groups=groups, n_resamples=99).pvalue == 0.01


@given(
    st.lists(st.integers(1, 5), min_size=3, max_size=16),
    st.sampled_from(["auto", "between", "within"]),
    st.integers(0, 999),
)
def test_each_group_has_one_donor_and_rows_keep_their_stratum(sizes, permute, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(create_groups(sizes))
    strata = rng.integers(0, 2, len(groups))
    for order in draw_orders(np.arange(len(groups)), groups, permute, strata, count=5):
        assert_array_equal(strata[order], strata)
        donors = dict(zip(groups, groups[order], strict=True))
        assert_array_equal([donors[group] for group in groups], groups[order])
        assert sorted(donors.values()) == list(range(len(sizes)))


def test_between_preserves_row_order_within_groups():
    orders = draw_orders(np.arange(24), create_groups([4] * 6), "between")
    assert (orders % 4 == np.arange(24) % 4).all()
    assert len(np.unique(orders, axis=0)) > 40


def test_groups_are_exchanged_only_with_groups_of_similar_size():
    sizes = np.array([2] * 5 + [20] * 5)
    groups = create_groups(sizes)
    orders = draw_orders(np.arange(len(groups)), groups, "auto")
    assert (sizes[groups[orders]] == sizes[groups]).all()


@pytest.mark.parametrize("permute", ["auto", "within", "between"])
def test_pvalue_and_smallest_pvalue_match_exact_enumeration(permute):
    rng, groups = np.random.default_rng(3), create_groups([2] * 3)
    X, y = rng.normal(size=(6, 4)), rng.normal(size=6)
    exchanges = [(0, 1, 2)] if permute == "within" else list(permutations(range(3)))
    swaps = [(0, 0, 0)] if permute == "between" else list(product([0, 1], repeat=3))
    orders = [
        2 * np.repeat(donors, 2) + (np.arange(6) % 2 ^ np.repeat(swap, 2))
        for donors, swap in product(exchanges, swaps)
    ]
    inertias = np.array([(np.corrcoef(y[order], X.T)[0, 1:] ** 2).sum() for order in orders])
    test = cb.permutation_test(cb.PLSC(1), X, y, groups=groups, permute=permute, n_resamples=9999)
    assert set(test.null_distribution.round(8)) == set(inertias.round(8))
    assert test.pvalue == pytest.approx(np.mean(inertias >= inertias[0] - 1e-12), abs=0.015)
    assert test.smallest_pvalue == pytest.approx(1 / len(orders))


@pytest.mark.parametrize("permute", ["auto", "within", "between"])
@pytest.mark.parametrize(
    "y", [[0, 0, 1, 1, 0, 1, 1, 0], [0, 0, 0, 0, 1, 1, 0, 1], [0, 1, 0, 1, 1, 0, 1, 0]], ids=str
)
def test_smallest_pvalue_is_frequency_of_observed_partition(permute, y):
    y, groups = np.array(y), create_groups([2] * 4)
    counts = Counter(map(tuple, y[draw_orders(y, groups, permute, count=20_000)]))
    X = np.random.default_rng(0).normal(size=(8, 3))
    test = cb.permutation_test(cb.PLSDA(1), X, y, groups=groups, permute=permute)
    expected = (counts[tuple(y)] + counts[tuple(1 - y)]) / 20_000
    assert test.smallest_pvalue == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"permute": "within"}, "needs groups"),
        ({"permute": "rows", "groups": np.arange(20) // 2}, "permute must be"),
        ({"permute": "between", "groups": np.arange(20) // 2}, "No permutation"),
        ({"permute": "within", "groups": np.arange(20) % 10}, "No permutation"),
    ],
)
def test_invalid_permute_raises_input_error(arguments, message):
    X = np.random.default_rng(0).normal(size=(20, 3))
    with pytest.raises(cb.InputError, match=message):
        cb.permutation_test(cb.PLSDA(), X, np.arange(20) % 2, **arguments)
