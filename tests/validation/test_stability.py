"""Stability selection."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import crossblock as cb
from crossblock.core.resampling import ResamplingUnits
from crossblock.core.variables.stability import PAIR_COUNT, draw_half_samples


@pytest.fixture
def data():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    return rng.normal(size=(60, 200)) + 2 * y[:, None] * (np.arange(200) < 4), y


@pytest.mark.parametrize("model", [cb.SparsePLSDA("auto"), cb.SparsePLSRegression(keep=3)])
def test_selects_only_the_real_variables(model, data):
    stable = cb.select_stable_variables(model, *data)
    assert list(stable.index[stable["selected"]]) == [0, 1, 2, 3]
    assert stable["frequency"].sum() == pytest.approx(int(np.sqrt(2.3 * 200)))


def test_result_is_unchanged_by_workers_pipeline_and_constant_variables(data):
    (X, y), model = data, cb.SparsePLSDA()
    expected = cb.select_stable_variables(model, X, y)
    for result in [
        cb.select_stable_variables(model, np.hstack([X, 0 * X]), y, n_jobs=2)[:200],
        cb.select_stable_variables(make_pipeline(StandardScaler(), model), X, y),
    ]:
        pd.testing.assert_frame_equal(result.reset_index(drop=True), expected, check_names=False)


def test_variable_groups_are_counted_and_selected_whole(data):
    model = cb.SparsePLSDA(variable_groups=np.arange(200) // 4)
    frequency = cb.select_stable_variables(model, *data, expected_false_count=0.5)["frequency"]
    assert frequency.sum() == pytest.approx(4 * int(np.sqrt(2.3 * 0.5 * 50)))
    assert frequency[:4].tolist() == [1] * 4


def test_halves_are_disjoint_and_keep_groups_and_class_shares():
    groups = np.arange(39) // 3
    classes = (groups < 5).astype(int)
    W = draw_half_samples(ResamplingUnits(39, groups), classes, 0)
    assert (W[:PAIR_COUNT] + W[PAIR_COUNT:]).max() == 1
    assert (np.ptp(W.reshape(-1, 13, 3), axis=2) == 0).all()
    assert (W @ np.eye(2)[classes] == [12, 6]).all()


@pytest.mark.parametrize(
    ("model", "row_count", "expected_false_count", "message"),
    [
        (cb.PLSDA(), 60, 1, "not PLSDA"),
        (cb.SparsePLSDA(), 7, 1, "at least 8"),
        (cb.SparsePLSDA(), 60, 0, "positive number"),
    ],
)
def test_invalid_input_is_rejected(data, model, row_count, expected_false_count, message):
    X, y = (values[:row_count] for values in data)
    with pytest.raises(cb.InputError, match=message):
        cb.select_stable_variables(model, X, y, expected_false_count=expected_false_count)
