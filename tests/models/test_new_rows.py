"""New rows get the same results in any container, and in any number."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import crossblock as cb
from crossblock.core.arrays import CACHE_SIZE


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(CACHE_SIZE // 2, 5)), columns=list("abcde"))
    return frame.assign(b=frame.b + 1e8, c=rng.integers(0, 9, len(frame)), d=1.0)


@pytest.fixture(scope="module")
def model(frame):
    return cb.PLSRegression(3).fit(frame[:50], frame.a[:50] + frame.c[:50])


@pytest.mark.parametrize("row_count", [1, 7])
def test_few_rows_get_the_scores_that_they_have_in_a_large_table(frame, model, row_count):
    expected = model.transform(frame)[:row_count]
    assert_allclose(model.transform(frame[:row_count]), expected, rtol=1e-10)


def test_infinite_value_of_a_constant_variable_is_rejected_in_one_row(frame, model):
    with pytest.raises(cb.InputError, match="variable 'd'"):
        model.predict(frame[:1].assign(d=np.inf))


@pytest.mark.parametrize("extra", [{}, {"f": 2.5}, {"f": "text"}])
def test_polars_columns_are_matched_by_name(frame, model, extra):
    rows = pl.from_pandas(frame[:3].assign(**extra).iloc[:, ::-1])
    assert_allclose(model.predict(rows), model.predict(frame[:3]))


def test_polars_dates_are_not_read_as_numbers(frame, model):
    rows = pl.from_pandas(frame[:3]).with_columns(e=dt.date(2020, 1, 1))
    with pytest.raises(cb.InputError, match="variable 'e'"):
        model.predict(rows)
