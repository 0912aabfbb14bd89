import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossblock import CrossblockWarning
from crossblock.analysis.defaults import (
    GPU_SPEEDUP,
    LARGE_ELEMENT_COUNT,
    AnalysisOptions,
    resolve_counts,
)


def get_default_counts(shape, **keywords):
    options = resolve_counts(AnalysisOptions(), shape, **keywords)
    return options.repeats, options.permutations, options.bootstraps


def test_lowered_defaults_emit_warning():
    with pytest.warns(CrossblockWarning, match=r"keep='auto'.* permutations=199 \(from 999\)\."):
        assert get_default_counts((63, 8000), keep="auto") == (5, 199, 1000)
    assert get_default_counts((63, 2308), keep="auto") == (10, 999, 1000)


def test_gpu_restores_resamples_of_large_input():
    with pytest.warns(CrossblockWarning, match="repeats=3"):
        assert get_default_counts((5000, 100_000), relative_cost=1 / GPU_SPEEDUP) == (3, 199, 1000)


def test_requested_counts_are_kept():
    requested = AnalysisOptions(repeats=20, permutations=0, bootstraps=5000, n_jobs=3)
    assert resolve_counts(requested, (10**6, 10**4)) == requested


def test_many_responses_lower_defaults():
    assert get_default_counts((200, 500), target_count=100) == (10, 999, 1000)
    with pytest.warns(CrossblockWarning, match="and 200 classes or responses"):
        assert get_default_counts((200, 500), target_count=200) == (1, 199, 500)


@given(
    st.integers(3, 10**6), st.integers(1, 10**6), st.integers(1, 100), st.sampled_from([None, 5])
)
def test_counts_decrease_with_size_and_allow_one_percent_pvalue(n, p, factor, keep):
    with warnings.catch_warnings(action="ignore", category=CrossblockWarning):
        small = get_default_counts((n, p), keep=keep)
        large = get_default_counts((n * factor, p + factor), keep=keep)
    assert all(a >= b for a, b in zip(small, large, strict=True))
    assert large[0] >= 1
    assert large[1] >= 99 or n * factor * (p + factor) >= LARGE_ELEMENT_COUNT


@pytest.mark.parametrize(
    ("shape", "density", "expected"),
    [
        ((10_000_000, 200), 1, (1, 0, 0)),
        ((5000, 500_000), 1, (1, 99, 0)),
        ((200_000, 20_000), 0.6, (1, 0, 0)),
        ((20_000, 20_000), 0.02, (1, 199, 500)),
    ],
)
def test_large_input_skips_procedures_with_many_passes(shape, density, expected):
    with pytest.warns(CrossblockWarning, match=rf"bootstraps={expected[2]} \(from 1000\)"):
        assert get_default_counts(shape, relative_cost=density) == expected
