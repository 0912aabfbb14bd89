"""Copies of the target and identifiers are found, and measurements are not."""

import numpy as np
import pandas as pd
import pytest

from crossblock.analysis.preparation.screening import _correlate_columns, screen_columns


@pytest.fixture(params=[(0, 42), (1, 60), (2, 900)])
def measurements(request):
    seed, row_count = request.param
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(row_count, 5))).add_prefix("v")
    x = x.assign(
        reads=random.poisson(200, row_count),
        rating=random.integers(1, 8, row_count),
        ID2=random.integers(0, 10**6, row_count),
        dose=np.arange(row_count),
    )
    return x, random


def test_class_codes(measurements):
    x, random = measurements
    codes = random.permutation(len(x)) % 3
    code = pd.Series(np.array([7.5, -1, 2])[codes]).mask(x.index < 3)
    x = x.assign(code=code, is_b=1 * (codes == 1), marker=100 * codes + x["v0"])
    target = pd.Series(np.array(["a", "b", "c"])[codes], name="group")
    assert set(screen_columns(x, target)) == {"code", "is_b"}
    assert set(screen_columns(x, target, include=["code"])) == {"is_b"}


@pytest.mark.parametrize(
    "recode", [lambda y: 3 - 1e-6 * y, lambda y: (2.2046 * y).round(), np.log10, pd.Series.rank]
)
def test_recoded_responses(measurements, recode):
    x, random = measurements
    target = pd.Series(random.uniform(50, 100, len(x)).round(2), name="weight")
    x = x.assign(copy=recode(target).mask(x.index < 2), marker=target + 0.5 * x["v0"])
    assert screen_columns(x, target) == {"copy": "a recoded copy of 'weight'"}


def test_identifiers(measurements):
    x, random = measurements
    identifiers = {
        "PatientID": random.integers(10**5, 10**6, len(x)),
        "injection order": 3 * random.permutation(len(x)),
        "nummer": 1001 + random.permutation(len(x)),
        "cow": np.arange(len(x)) // 3,
    }
    assert set(screen_columns(x.assign(**identifiers))) == set(identifiers)


def test_a_genotype_that_matches_few_samples_by_chance_is_kept():
    x = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (10, 300)))
    assert screen_columns(x, x[0].astype(str)) == {}


@pytest.mark.parametrize("offset", [0, 1e8])
def test_correlations_use_the_pairwise_complete_rows(offset):
    random = np.random.default_rng(0)
    values, responses = random.normal(offset, size=(30, 6)), random.normal(offset, size=(2, 30))
    values[random.random(values.shape) < 0.2], responses[:, :3] = np.nan, np.nan
    expected = [pd.DataFrame(values).corrwith(pd.Series(response)) for response in responses]
    np.testing.assert_allclose(_correlate_columns(values, responses), expected, atol=1e-6)
