"""The user's own permutations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import crossblock as cb
from crossblock.core.permutation_schemes import remove_from_cycles

rng = np.random.default_rng(0)
X, y = rng.normal(size=(20, 5)), rng.normal(size=20)
SHIFTS = np.array([np.roll(np.arange(20), shift) for shift in range(1, 20)])


@pytest.mark.parametrize("model", [cb.PLSC(1), cb.PLSRegression(1)], ids=repr)
def test_null_distribution_holds_statistic_of_each_given_order(model):
    test = cb.permutation_test(model, X, y, permute=SHIFTS)
    expected = [cb.permutation_test(model, X, y[row], n_resamples=1).statistic for row in SHIFTS]
    assert_allclose(test.null_distribution, expected)
    assert test.smallest_pvalue == 1 / 20
    assert "19 permutations given by the analyst" in repr(test)
    assert_allclose(
        test.variables["fwer_pvalue"] * 20, (test.variables["fwer_pvalue"] * 20).round()
    )


def test_empty_row_and_outlier_are_removed_from_permutations():
    table = np.where(np.arange(20)[:, None] == 3, np.nan, X)
    with pytest.warns(cb.CrossblockWarning, match="left out|few distinct"):
        actual = cb.permutation_test(cb.PLSRegression(1), table, y, permute=SHIFTS[:1])
    shift, kept = [np.roll(np.arange(19), 1)], np.arange(20) != 3
    expected = cb.permutation_test(cb.PLSRegression(1), X[kept], y[kept], permute=shift)
    assert_allclose(actual.null_distribution, expected.null_distribution)
    test = cb.permutation_test(cb.PLSC(1), X + 99 * ~kept[:, None], y + 99 * ~kept, permute=SHIFTS)
    assert test.pvalue_with_outliers == 0.05 < test.pvalue


@given(st.permutations(range(7)), st.sets(st.integers(0, 6), min_size=1))
def test_induced_permutation_keeps_surviving_pairs(order, kept):
    (induced,) = remove_from_cycles(np.array([order]), np.array(sorted(kept)))
    assert sorted(induced) == list(range(7))
    assert all(induced[i] == order[i] for i in kept if order[i] in kept)
    assert all(induced[i] == i for i in range(7) if i not in kept)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"permute": SHIFTS + 1}, "subtract 1"),
        ({"permute": SHIFTS.T}, "19 columns.*Transpose"),
        ({"permute": SHIFTS[0]}, "a row for each permutation"),
        ({"permute": [[0, 1], [0]]}, "integer array"),
        ({"permute": np.vstack([SHIFTS[:2], SHIFTS[2] // 2])}, "Row 2 .* not a permutation"),
        ({"permute": SHIFTS + 0.5}, "not a permutation"),
        ({"permute": [range(20)]}, "No permutation"),
        ({"permute": SHIFTS, "strata": np.arange(20) % 2}, "Row 0 .* out of its stratum"),
    ],
)
def test_invalid_permutations_are_rejected(arguments, message):
    with pytest.raises(cb.InputError, match=message):
        cb.permutation_test(cb.PLSC(1), X, y, **arguments)
