import gc
from pathlib import Path

import pytest
from hypothesis import settings

from crossblock.core import arrays, sources
from crossblock.core.pls import plan, strategies
from tests.cases import load_cases

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
# At the default threshold, the garbage collector takes 6% of the tests' CPU time.
gc.set_threshold(50_000)


@pytest.fixture
def public_data(request):
    """The directory of public data sets that the public reference cases were computed from."""
    directory = request.config.getoption("--public-reference")
    if directory is None:
        pytest.skip("needs --public-reference")
    return Path(directory).resolve().parents[1] / "data"


def pytest_generate_tests(metafunc):
    """`@pytest.mark.reference(accept)` runs a test on each stored R case that `accept` takes."""
    if marker := metafunc.definition.get_closest_marker("reference"):
        reference_cases = load_cases(metafunc.config, marker.kwargs["accept"])
        assert reference_cases
        metafunc.parametrize("case", reference_cases, ids=[case.name for case in reference_cases])


@pytest.fixture(params=["Direct", "Covariance", "Dual", "Rotated"])
def strategy(request, monkeypatch):
    """Force one product strategy for every job that it supports."""
    forced = getattr(strategies, f"{request.param}Strategy")

    def choose_strategy(workload, needs_variables):
        return (
            strategies.DirectStrategy if needs_variables and not forced.is_by_variable else forced
        )

    monkeypatch.setattr(plan, "choose_strategy", choose_strategy)
    return forced


@pytest.fixture
def use_minimal_batches(monkeypatch):
    """A function that minimizes the size of every batch and of every chunk of X."""

    def shrink_batches():
        monkeypatch.setattr(arrays, "BATCH_SIZE", 50)
        monkeypatch.setattr(
            plan,
            "split_fits",
            lambda job, strategy, count, *sizes: arrays.split_batches(count, 1, 2),
        )
        monkeypatch.setattr(sources, "MAX_CACHED_SIZE", 0)
        monkeypatch.setattr(
            sources.ArraySource,
            "split_axis",
            lambda self, axis, _: arrays.split_batches(self.shape[axis], 1, 7),
        )

    return shrink_batches
