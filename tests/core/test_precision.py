"""Single precision gives the decisions of double precision, and is not used where it would not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crossblock as cb
from crossblock.core import precision
from crossblock.core.svd import kernels, permuted_product, profiles
from tests import simulate

pytestmark = pytest.mark.filterwarnings("ignore::crossblock.CrossblockWarning")

rng = np.random.default_rng(0)
X, y = simulate.generate_classes(40, 150)
Y = X[:, :3] + rng.normal(size=(40, 3))
SMOOTH = np.cos(np.outer(rng.random(40), np.linspace(0, 4, 150))) + 1e-7 * X
HALF_MISSING = np.append(1e5, np.where(np.arange(1, 40) % 2, X[1:, 0], np.nan))
# Each table, and whether single precision suffices for it.
TABLES = {
    "plain": (X, True),
    "near 1e8": (X + 1e8, True),
    "ill-scaled": (X * 10.0 ** rng.integers(-8, 9, 150), True),
    "missing": (np.where(rng.random(X.shape) < 0.1, np.nan, X), True),
    "five values in a column": (np.column_stack([X, [0, 1e-3, 5, 6, 7] + [np.nan] * 35]), False),
    "missing and an outlier": (np.column_stack([X, HALF_MISSING]), True),
    "rare counts": (rng.poisson(0.08, X.shape) * 1.0, True),
    "beyond float32": (X * 1e30, False),
    "collinear": (SMOOTH, False),
}


@pytest.fixture
def compare_precisions(monkeypatch):
    """Run a job in both precisions; also return whether a probe accepted single precision."""

    def compare(job):
        double, decisions, are_equivalent = job(), [], precision.are_equivalent

        def record_decision(*probes):
            decisions.append(are_equivalent(*probes))
            return decisions[-1]

        monkeypatch.setattr(precision, "MIN_ELEMENT_COUNT", 0)
        monkeypatch.setattr(precision, "are_equivalent", record_decision)
        return double, job(), any(decisions)

    return compare


@pytest.mark.parametrize("name", TABLES)
def test_nested_cross_validation_selects_the_same_models(name, compare_precisions):
    table, is_sufficient = TABLES[name]
    model = cb.PLSDA("auto", max_components=8)
    double, single, is_used = compare_precisions(
        lambda: cb.cross_validate(model, table, y, repeats=1).indicators()
    )
    assert is_used == is_sufficient
    assert_allclose(single, double, atol=1e-9)


@pytest.mark.parametrize("steps", ["clr", "present:0.8,pqn,log,variance:90"])
def test_shared_logarithms_give_the_same_models_and_errors(steps, compare_precisions):
    table, model = np.exp(TABLES["missing"][0] + 15), cb.PLSDA("auto", preprocess=steps)

    def run_validation():
        boot = cb.bootstrap(model, table, y, n_resamples=20)
        return cb.cross_validate(model, table, y, repeats=1).indicators(), boot[
            "vip"
        ].standard_error

    double, single, is_used = compare_precisions(run_validation)
    assert is_used
    assert_allclose(single[0], double[0], atol=1e-9)
    assert_allclose(single[1], double[1], rtol=2e-3)


@pytest.mark.parametrize("name", [name for name in TABLES if name != "collinear"])
@pytest.mark.parametrize(("model", "target"), [(cb.PLSDA(2), y), (cb.PLSC(), Y)])
def test_bootstrap_gives_the_same_standard_errors(name, model, target, compare_precisions):
    table, is_sufficient = TABLES[name]
    double, single, is_used = compare_precisions(
        lambda: cb.bootstrap(model, table, target, n_resamples=20)
    )
    assert is_used == is_sufficient
    for quantity in double:
        assert_allclose(single[quantity].standard_error, double[quantity].standard_error, rtol=2e-3)


@pytest.mark.parametrize("model_type", [cb.PLSRegression, cb.PLSC])
@pytest.mark.parametrize(
    ("table", "y_unit"),
    [
        (X, 1e22),
        (X, 1e-23),
        (X, 1e50),
        (X * 1e-11, 1e30),
        (np.where(X.max() == X, 1e9, X) + 1e8 * (X.min() == X), 1),
    ],
)
def test_unscaled_bootstrap_gives_the_same_standard_errors(
    model_type, table, y_unit, compare_precisions
):
    double, single, _ = compare_precisions(
        lambda: cb.bootstrap(model_type(scale="none"), table, Y * y_unit, n_resamples=20)
    )
    for quantity in double:
        assert_allclose(single[quantity].standard_error, double[quantity].standard_error, rtol=2e-3)


@pytest.mark.parametrize("strategy", ["Dual"], indirect=True)
def test_overflow_in_a_probe_selects_double_precision(strategy, compare_precisions):
    model, classes = cb.PLSDA("auto", max_components=5, scale="none"), np.arange(40) % 4
    double, single, is_used = compare_precisions(
        lambda: cb.cross_validate(model, np.sign(X) * 4e11, classes, repeats=1).indicators()
    )
    assert not is_used
    assert_allclose(single, double)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(("model", "target"), [(cb.PLSDA("auto"), y), (cb.PLSRegression(6), Y)])
@pytest.mark.parametrize("strategy", ["Direct", "Rotated"], indirect=True)
def test_permutations_give_the_same_p_value(name, model, target, strategy, monkeypatch):
    """The target is shuffled, so that the statistic lies among the permuted ones."""
    table, target = TABLES[name][0], np.random.default_rng(1).permutation(target)
    double = cb.permutation_test(model, table, target, n_resamples=49)
    monkeypatch.setattr(precision, "MIN_ELEMENT_COUNT", 0)
    single = cb.permutation_test(model, table, target, n_resamples=49)
    assert (single.statistic, single.pvalue) == (double.statistic, double.pvalue)
    assert_allclose(single.null_distribution, double.null_distribution, atol=2e-3, rtol=1e-4)
    if name in ("plain", "near 1e8", "ill-scaled") and target.ndim == 2:
        assert not np.array_equal(single.null_distribution, double.null_distribution)


def test_permutations_that_tie_with_the_statistic_count(monkeypatch):
    """With four groups, one permutation in 24 leaves the target as it is."""
    groups = np.arange(40) % 4
    monkeypatch.setattr(precision, "MIN_ELEMENT_COUNT", 0)
    test = cb.permutation_test(
        cb.PLSRegression(2), X + groups[:, None], groups * 1.0, groups=groups, cv=4, n_resamples=199
    )
    is_tied = np.isclose(test.null_distribution, test.statistic, rtol=1e-5)
    assert is_tied.sum() > 3
    assert_allclose(test.null_distribution[is_tied], test.statistic, rtol=1e-11)


@pytest.mark.parametrize("name", ["plain", "near 1e8", "ill-scaled", "missing", "rare counts"])
def test_search_selects_the_same_keep(name, compare_precisions):
    model = cb.SparsePLSDA("auto", max_components=3)
    double, single, is_used = compare_precisions(lambda: model.fit(TABLES[name][0], y).keep_)
    assert is_used
    assert single == double


@pytest.mark.parametrize("group_count", [6, 60])
def test_permutations_of_genotypes_give_the_same_p_values(group_count, monkeypatch):
    """With six groups, one permutation in ten ties with the observed statistic."""
    groups = np.arange(60) % group_count
    genotypes = rng.binomial(2, np.linspace(0.03, 0.5, 200), (60, 200)).astype(float)
    genotypes[rng.random(genotypes.shape) < 0.02] = np.nan
    genotypes[:, :20] = groups[:, None] % 2
    answers = np.column_stack([groups % 2, groups % 2 + 3])

    def run_test():
        return cb.permutation_test(cb.PLSCA(), genotypes, answers, groups=groups, n_resamples=199)

    double = run_test()
    monkeypatch.setattr(profiles, "MIN_SINGLE_KERNEL_COST", 0)
    monkeypatch.setattr(permuted_product, "MIN_SINGLE_PRODUCT_SIZE", 0)
    monkeypatch.setattr(kernels, "MAX_EIGEN_ROW_COUNT", 0)
    single = run_test()
    assert not np.array_equal(single.null_distribution, double.null_distribution)
    assert_allclose(single.null_distribution, double.null_distribution, rtol=1e-5)
    assert_array_equal(single.components["pvalue"], double.components["pvalue"])
