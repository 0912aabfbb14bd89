"""False positives and power of the permutation test."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation
from scipy.stats import binom
from sklearn.base import clone

import crossblock as cb

SIGNIFICANCE_LEVEL = 0.05
NULL_RUN_COUNT, POWER_RUN_COUNT = 1000, 200


def compute_false_positive_limit(run_count):
    """The share that an exact test exceeds in only one such simulation in 1,000."""
    return binom.ppf(0.999, run_count, SIGNIFICANCE_LEVEL) / run_count


# Data for permutation tests: X, y and the test's further arguments. An effect of 0 is the null.


def simulate_classes(rng, effect, sizes, p, shifted_count=10):
    """Normal noise, with the last class shifted in the first variables."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(y), p))
    X[y == y[-1], :shifted_count] += effect
    return X, y, {}


def simulate_blocks(rng, effect, sizes, has_covariate=False):
    """Blocks of 30 and 15 variables that share a factor. As a covariate, it predicts y too."""
    X, y, _ = simulate_classes(rng, effect, sizes, 45, shifted_count=6)
    factor = rng.normal(size=len(y)) + has_covariate * (y == y[-1])
    X += np.outer(factor, rng.normal(0, 0.5, 45))
    blocks = {"first": X[:, np.arange(45) % 3 > 0], "second": X[:, ::3]}
    return blocks, y, {"covariates": factor} if has_covariate else {}


def simulate_subjects(rng, effect, within):
    """16 subjects with 4 rows each, which share 80% of their variance."""
    groups = np.repeat(np.arange(16), 4)
    y = np.tile([0, 1], 32) if within else groups % 2
    X = 0.5 * rng.normal(size=(64, 100)) + rng.normal(size=(16, 100))[groups]
    X[y == 1, :10] += effect
    return X, y, {"groups": groups}


def simulate_batches(rng, effect):
    """Two batches that differ in every variable, with 25% and 75% cases."""
    X, y, _ = simulate_classes(rng, effect, (20, 20), 100)
    batch = np.repeat([0, 1, 0, 1], [15, 5, 5, 15])
    return X + 0.5 * rng.normal(size=(2, 100))[batch], y, {"strata": batch}


def simulate_response(rng, effect):
    """A skewed response."""
    X, y = rng.normal(size=(40, 100)), rng.exponential(size=40)
    X[:, :10] += effect * y[:, None]
    return X, y, {}


def simulate_two_tables(rng, effect, n, p, first=0.0, is_nominal=False):
    """Tables that share one factor of strength `first` and another of strength `effect`."""
    X, Y, factors = rng.normal(size=(n, p)), rng.normal(size=(n, 6)), rng.normal(size=(2, n, 1))
    # A continuous factor, cut into levels, would add a real second dimension: the horseshoe.
    factors = np.sign(factors) if is_nominal else factors
    for h, strength in enumerate([first, effect]):
        X[:, h::5] += strength * factors[h]
        Y[:, h::2] += strength * factors[h]
    if is_nominal:
        X, Y = np.digitize(X, [-0.5, 0.5]), np.digitize(Y, [-0.5, 0.5])
    return X, Y, {}


def simulate_counts(rng, effect, spread):
    """Counts with log-normal `spread`. The tables share each row's depth, which varies tenfold."""
    depth = 1000 * rng.lognormal(0, 0.6, (40, 1))
    factor = effect * rng.choice([-1, 1], (40, 1))
    logs = [spread * rng.normal(size=(40, p)) + factor * (np.arange(p) % 3 == 0) for p in (30, 6)]
    tables = [np.exp(table) for table in logs]
    X, Y = (rng.poisson(depth * table / table.sum(axis=1, keepdims=True)) for table in tables)
    return X, Y, {}


def simulate_mixed_design(rng, effect, sizes, target, has_drift=False):
    """Groups with random effects in X and y. `target` is "classes" or "numbers".

    y varies within groups too. With `has_drift`, X and y follow independent trends in each group.
    """
    groups, group_count = np.repeat(np.arange(len(sizes)), sizes), len(sizes)
    noise = 0.5 * rng.normal(size=(len(groups), 51))
    values = rng.normal(size=(group_count, 51))[groups] + noise
    if has_drift:
        times = np.concatenate([np.linspace(-1, 1, size) for size in sizes])
        values += times[:, None] * rng.normal(1, 1, (group_count, 51))[groups]
    X, y = values[:, 1:], values[:, 0]
    if target == "classes":
        y = (y > np.median(y)).astype(int)
    X[:, :10] += effect * y[:, None]
    return X, y, {"groups": groups}


def simulate_shared_missing(rng, effect, is_nominal):
    """35% of the rows lack half or 90% of their values in both tables."""
    X, Y, _ = simulate_two_tables(rng, effect, 90, 20, is_nominal=is_nominal)
    shares = np.where(np.arange(90) < 32, rng.choice([0.5, 0.9], 90), 0)[:, None]
    masks = [
        (rng.random(table.shape) < shares) & (np.arange(table.shape[1]) > 0) for table in (X, Y)
    ]
    return np.where(masks[0], np.nan, X), np.where(masks[1], np.nan, Y), {}


def simulate_extreme_row(rng, effect):
    """The first row is shifted by 8 standard deviations in both tables."""
    X, Y, _ = simulate_two_tables(rng, effect, 40, 50)
    X[0], Y[0] = X[0] - 8, Y[0] - 8
    return X, Y, {}


def simulate_copies(rng, effect):
    """Each of 20 samples is stored twice, and no groups are given."""
    X, y, _ = simulate_classes(rng, effect, (10, 10), 50)
    return X.repeat(2, axis=0), y.repeat(2), {}


def create_sphere(count):
    """(count, 3) evenly spaced points: a Fibonacci lattice."""
    heights, angles = np.linspace(-1, 1, 2 * count + 1)[1::2], np.arange(count) * 2.399963229728653
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])


SPHERE, ANGLES = create_sphere(100), np.linspace(0, 2 * np.pi, 100, endpoint=False)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
CIRCLE_ROTATIONS = (np.arange(1, 100)[:, None] + np.arange(100)) % 100


def draw_rotations(count):
    """Permutations that match the rotated points to the original ones, one to one."""
    rotations = Rotation.random(count, rng=0).as_matrix()
    return np.array([linear_sum_assignment(-SPHERE @ R @ SPHERE.T)[1] for R in rotations])


def simulate_smooth_maps(rng, effect, points):
    """20 maps and one more, on unit vectors, each correlated over about 45 degrees."""
    maps = np.exp(4 * (points @ points.T - 1)) @ rng.normal(size=(len(points), 21))
    maps[:, 1:6] += effect * maps[:, :1]
    return maps[:, 1:], maps[:, 0], {}


def simulate_absent_variables(rng, effect):
    """10% of the values are missing, and `effect` more in the first 5 variables of class 0."""
    X, y, _ = simulate_classes(rng, 0, (15, 15), 50)
    is_missing = rng.random(X.shape) < 0.1 + effect * np.outer(y == 0, np.arange(50) < 5)
    return np.where(is_missing, np.nan, X + 10), y, {}


@dataclass(frozen=True)
class Design:
    """A permutation test of `model`, or of one `component`, on data from `simulate`."""

    model: object
    simulate: Callable
    effect: float
    component: int | None = None
    permutation_count: int = 99
    permute: str | np.ndarray = "auto"

    def measure_rejection_rate(self, rng, effect, run_count):
        return np.mean(
            [self._compute_pvalue(rng, effect) <= SIGNIFICANCE_LEVEL for _ in range(run_count)]
        )

    def _compute_pvalue(self, rng, effect):
        X, y, arguments = self.simulate(rng, effect)
        test = cb.permutation_test(
            self.model,
            X,
            y,
            n_resamples=self.permutation_count,
            permute=self.permute,
            random_state=rng,
            **arguments,
        )
        return test.components["pvalue"][self.component] if self.component else test.pvalue


NOMINAL = cb.PLSCA(x_coding="nominal", y_coding="nominal")
COUNTS = cb.PLSCA(x_coding="counts", y_coding="counts")
simulate_wide_classes = partial(simulate_classes, sizes=(15, 15), p=500)
simulate_narrow_classes = partial(simulate_classes, sizes=(15, 15), p=50, shifted_count=3)
DESIGNS = {
    "wide, 30 x 500": Design(cb.PLSDA(), simulate_wide_classes, 1.3),
    "tall, 150 x 10, 3 classes": Design(
        cb.PLSDA(), partial(simulate_classes, sizes=[50] * 3, p=10), 0.3
    ),
    "classes of 34 and 6, 40 x 100": Design(
        cb.PLSDA(), partial(simulate_classes, sizes=(34, 6), p=100), 1.2
    ),
    "labels between subjects": Design(cb.PLSDA(), partial(simulate_subjects, within=False), 1.3),
    "labels within subjects": Design(cb.PLSDA(), partial(simulate_subjects, within=True), 0.45),
    "batches as strata": Design(cb.PLSDA(), simulate_batches, 1.0),
    "auto components and rule, 30 x 50": Design(
        cb.PLSDA("auto", distance="auto"), simulate_narrow_classes, 1.5
    ),
    "sparse, auto keep, 30 x 50": Design(
        cb.SparsePLSDA(1), simulate_narrow_classes, 1.5, permutation_count=19
    ),
    "multiblock, 3 classes, 36 x 45": Design(
        cb.MultiblockPLSDA(),
        partial(simulate_blocks, sizes=(14, 12, 10)),
        1.4,
        permutation_count=19,
    ),
    "multiblock, auto keep, 30 x 45": Design(
        cb.MultiblockPLSDA(1, keep="auto"),
        partial(simulate_blocks, sizes=(15, 15)),
        1.2,
        permutation_count=19,
    ),
    "multiblock, sparse, a covariate, 40 x 45": Design(
        cb.MultiblockPLSDA(1, keep=5),
        partial(simulate_blocks, sizes=(20, 20), has_covariate=True),
        1.2,
        permutation_count=19,
    ),
    "regression, 40 x 100": Design(cb.PLSRegression(), simulate_response, 0.5),
    "PLSC component 1, 40 x 200": Design(
        cb.PLSC(), partial(simulate_two_tables, n=40, p=200), 0.4, 1
    ),
    "PLSC component 2, 40 x 200": Design(
        cb.PLSC(), partial(simulate_two_tables, n=40, p=200, first=2), 0.5, 2
    ),
    "PLSC component 2, 200 x 10": Design(
        cb.PLSC(), partial(simulate_two_tables, n=200, p=10, first=1), 0.4, 2
    ),
    "PLSCA component 1, 60 x 50": Design(
        NOMINAL, partial(simulate_two_tables, n=60, p=50, is_nominal=True), 0.5, 1
    ),
    "PLSCA component 2, 60 x 50": Design(
        NOMINAL, partial(simulate_two_tables, n=60, p=50, first=1.5, is_nominal=True), 0.45, 2
    ),
    "PLSCA counts, overdispersed": Design(COUNTS, partial(simulate_counts, spread=0.5), 0.8),
    "PLSCA counts, Poisson": Design(COUNTS, partial(simulate_counts, spread=0), 0.2),
}
GROUP_SIZES = {"equal": [4] * 14, "unequal": [2, 3, 6] * 5, "distinct": range(2, 13)}
GROUP_STATISTICS = {
    "Q2": (cb.PLSRegression(1), "numbers", 0.6),
    "AUC": (cb.PLSDA(1), "classes", 1.3),
    "inertia": (cb.PLSC(1), "numbers", 0.5),
}
DESIGNS |= {
    f"mixed design, {size_name} sizes, {statistic}": Design(
        model, partial(simulate_mixed_design, sizes=sizes, target=target), effect
    )
    for statistic, (model, target, effect) in GROUP_STATISTICS.items()
    for size_name, sizes in GROUP_SIZES.items()
}
simulate_unequal_groups = partial(
    simulate_mixed_design, sizes=GROUP_SIZES["unequal"], target="numbers"
)
simulate_time_series = partial(
    simulate_mixed_design, sizes=GROUP_SIZES["equal"], target="numbers", has_drift=True
)
DESIGNS |= {
    "permute within, unequal sizes, inertia": Design(
        cb.PLSC(1), simulate_unequal_groups, 0.6, permute="within"
    ),
    "permute between, drift, Q2": Design(
        cb.PLSRegression(1), simulate_time_series, 0.6, permute="between"
    ),
    "permute between, drift, inertia": Design(
        cb.PLSC(1), simulate_time_series, 0.6, permute="between"
    ),
    "smooth maps on a circle, own rotations": Design(
        cb.PLSC(1), partial(simulate_smooth_maps, points=CIRCLE), 1.0, permute=CIRCLE_ROTATIONS
    ),
    "shared missing values, PLSC": Design(
        cb.PLSC(1), partial(simulate_shared_missing, is_nominal=False), 0.5
    ),
    "shared missing values, PLSCA": Design(
        clone(NOMINAL).set_params(n_components=1),
        partial(simulate_shared_missing, is_nominal=True),
        0.7,
    ),
    "one extreme row, PLSC": Design(cb.PLSC(1), simulate_extreme_row, 0.55),
    "exact copies, 40 x 50": Design(cb.PLSDA(), simulate_copies, 1.1),
    "auto imputation, 30 x 50": Design(cb.PLSDA(impute="auto"), simulate_absent_variables, 0.4),
    "3 unequal classes, 40 x 100": Design(
        cb.PLSDA(), partial(simulate_classes, sizes=(18, 12, 10), p=100), 1.2
    ),
}


def measure_level_and_power(rng, design):
    return {
        "false positives": design.measure_rejection_rate(rng, 0, NULL_RUN_COUNT),
        "power": design.measure_rejection_rate(rng, design.effect, POWER_RUN_COUNT),
    }


def measure_sphere_levels(rng):
    """Rotations do not map a sphere's points onto themselves, so this test is only approximate."""
    simulate = partial(simulate_smooth_maps, points=SPHERE)
    return {
        name: Design(cb.PLSC(1), simulate, 0, permute=permute).measure_rejection_rate(
            rng, 0, NULL_RUN_COUNT
        )
        for name, permute in {"plain": "auto", "matched rotations": draw_rotations(99)}.items()
    }


def list_experiments():
    yield "permutation", "smooth maps on a sphere, level", measure_sphere_levels
    for name, design in DESIGNS.items():
        yield "permutation", name, partial(measure_level_and_power, design=design)
