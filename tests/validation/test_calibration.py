"""A small, seeded part of ``make calibration``. Each test names the defect that it detects."""

from dataclasses import replace

import pytest

import crossblock as cb
from benchmarks.calibration import create_generator, intervals, prediction
from benchmarks.calibration.permutation import (
    DESIGNS,
    compute_false_positive_limit,
    simulate_classes,
)
from crossblock.core.permutation_schemes import create_scheme
from crossblock.core.resampling import ResamplingUnits

pytestmark = pytest.mark.filterwarnings("ignore::crossblock.CrossblockWarning")


@pytest.fixture
def rng(request):
    return create_generator(request.node.name)


@pytest.mark.parametrize(
    ("name", "run_count"),
    [
        ("labels between subjects", 200),  # shuffling rows, not subjects
        ("batches as strata", 100),  # shuffling across batches
        ("PLSC component 2, 40 x 200", 200),  # comparing the second singular value with the second
        ("PLSCA counts, overdispersed", 200),  # moving row totals along with the profiles
        ("mixed design, unequal sizes, inertia", 100),  # ignoring the groups
        ("permute between, drift, inertia", 100),  # shuffling the rows of a time series
    ],
)
def test_permutation_test_holds_level_and_has_power(rng, name, run_count):
    design = replace(DESIGNS[name], permutation_count=19)
    assert design.measure_rejection_rate(rng, 0, run_count) <= compute_false_positive_limit(
        run_count
    )
    assert design.measure_rejection_rate(rng, design.effect, 40) >= 0.5


@pytest.mark.parametrize("model", [cb.PLSDA(), cb.PLSDA("auto"), cb.SparsePLSDA()], ids=str)
def test_null_statistics_equal_statistics_of_permuted_labels(rng, model):
    """This makes a test exact. Folds or tuning that follow the real labels would break it."""
    X, y, _ = simulate_classes(rng, 0, (10, 10), 30)
    orders = create_scheme(y, ResamplingUnits(len(y)), None, "auto").draw_permutations(
        0, slice(0, 20)
    )
    as_real = [cb.permutation_test(model, X, y[order], n_resamples=1).statistic for order in orders]
    null = cb.permutation_test(model, X, y, n_resamples=20).null_distribution
    assert null == pytest.approx(as_real)


@pytest.mark.parametrize("model", [cb.PLSDA("auto", max_components=4), cb.SparsePLSDA(1)], ids=str)
def test_nested_error_on_noise_is_at_chance(rng, model):
    """Choosing variables or components before the folds are drawn would lower it."""
    results = prediction.measure_error_on_noise(rng, model, 60)
    assert results["balanced error"] == pytest.approx(0.5, abs=3 * results["standard error"])


@pytest.mark.parametrize("strength", [0, 1])
@pytest.mark.parametrize("model", [cb.PLSDA(), cb.PLSRegression(), cb.PLSC()], ids=str)
def test_bootstrap_ratios_flag_few_null_variables(rng, model, strength):
    """VIP over its error, rotated draws, and errors from shrunken draws all flag more."""
    shares = intervals.measure_false_alarms(rng, model, 50, 300, strength, run_count=6)
    assert shares.pop("coef", 0) < 0.13
    assert max(shares.values()) < 0.08, shares


@pytest.mark.parametrize("model", [cb.PLSDA(), cb.PLSC()], ids=str)
def test_intervals_cover_population_value_on_tall_data(rng, model):
    shares = intervals.measure_coverage(rng, model, 400, 10, 1.0, run_count=50)
    assert min(shares.values()) > 0.85, shares


@pytest.mark.parametrize(("n", "p"), [(100, 10), (40, 500)])
def test_limits_flag_five_percent_of_new_samples(rng, n, p):
    """On wide data, a Q limit from the training residuals flags far more."""
    shares = intervals.measure_outliers(rng, n, p, run_count=30)
    assert [shares["new T2"], shares["new Q"]] == pytest.approx([0.05, 0.05], abs=0.025)


def test_shrunk_and_auto_beat_classic_rules_on_wide_data_with_few_cases(rng):
    errors = prediction.compare_rules_on_new_samples(rng, 0.8, run_count=3, p=2000)
    assert max(errors.pop("auto"), errors.pop("shrunk")) < min(errors.values()) - 0.15
