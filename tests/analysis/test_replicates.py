"""Replicates are grouped, and independent rows that look similar are not."""

import numpy as np
import pandas as pd
import pytest

from crossblock.analysis.preparation.replicates import find_replicates

SEEDS = range(5)


def make_replicates(seed, noise, subject_count=20, size=3, column_count=30):
    random, subjects = np.random.default_rng(seed), np.repeat(np.arange(subject_count), size)
    values = random.normal(size=(subject_count, column_count))[subjects]
    return pd.DataFrame(values + noise * random.normal(size=values.shape)), subjects


def make_spectra(random, row_count, factor_count):
    peaks = np.exp(-((np.arange(100) - random.uniform(0, 100, (factor_count, 1))) ** 2) / 800)
    spectra = random.uniform(size=(row_count, factor_count)) @ peaks
    return spectra + 1e-4 * random.normal(size=spectra.shape)


def assert_groups_equal(replicates, expected):
    assert replicates is not None
    assert pd.factorize(replicates.groups)[0].tolist() == pd.factorize(expected)[0].tolist()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("subject_count", "size"), [(20, 3), (10, 2), (8, 6), (12, 10)])
def test_near_copies_with_skew_units_and_missing_cells(seed, subject_count, size):
    x, subjects = make_replicates(seed, 0.1, subject_count, size)
    x = np.exp(2 * x) * 10.0 ** np.arange(-15, 15)
    x = x.mask(np.random.default_rng(seed).random(x.shape) < 0.15)
    assert_groups_equal(find_replicates([x]), subjects)


def test_near_copies_in_a_tall_table():
    x, subjects = make_replicates(0, 0.05, 1000, 2, 20)
    groups = find_replicates([x]).groups
    assert groups.groupby(subjects).nunique().eq(1).mean() > 0.98
    assert groups.nunique() >= 1000


@pytest.mark.parametrize("seed", SEEDS)
def test_repeated_scans_of_smooth_spectra(seed):
    random = np.random.default_rng(seed)
    x = np.repeat(make_spectra(random, 30, 4), 3, axis=0) + 1e-3 * random.normal(size=(90, 100))
    groups = find_replicates([pd.DataFrame(x)]).groups
    assert groups.groupby(np.arange(90) // 3).nunique().eq(1).all()
    assert groups.nunique() >= 24


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("source", ["text", "integer", "s{}_{}", "s{}r{}", "visit{1}-s{0}"])
def test_a_subject_whose_rows_are_moderately_similar(seed, source):
    x, subjects = make_replicates(seed, 1.5)
    descriptors = pd.DataFrame({"clinic_name": np.tile(list("ABCDEF"), 10)})
    if source in ("text", "integer"):
        descriptors["cow"] = subjects if source == "integer" else [f"c{i}" for i in subjects]
    else:
        x.index = descriptors.index = [source.format(s, i % 3) for i, s in enumerate(subjects)]
    assert_groups_equal(find_replicates([x], descriptors), subjects)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["noise", "classes", "spectra", "items", "sites", "measurement"])
def test_independent_rows_are_not_grouped(seed, kind):
    random, target = np.random.default_rng(seed), None
    x = random.normal(size=(60, 20))
    descriptors = pd.DataFrame({"subject": np.arange(60) // 3})
    match kind:
        case "noise":
            x[random.random(x.shape) < 0.4] = np.nan
        case "classes":
            codes = np.arange(60) // 6
            x, target = x + 30 * random.normal(size=(10, 20))[codes], pd.Series(codes).astype(str)
        case "spectra":
            x = make_spectra(random, 60, seed + 1)
        case "items":
            x = np.clip(np.round(2 * random.normal(size=(60, 1)) + 0.6 * x[:, :9]), -2, 2)
        case "sites":
            descriptors = pd.DataFrame({"origin": np.tile(list("ABCDE"), 12)})
            x += random.normal(size=(5, 20))[np.arange(60) % 5]
        case "measurement":
            descriptors = pd.DataFrame({"weight": random.integers(50, 75, 60)})
            x += descriptors.to_numpy() / 5
    assert find_replicates([pd.DataFrame(x)], descriptors, target) is None
