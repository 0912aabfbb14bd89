"""The levels and labels of nominal variables, in PLSC and PLSCA."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import crossblock as cb
from crossblock.errors import InputError


@pytest.fixture
def responses():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(24, 3)), columns=list("uvw"))


@pytest.mark.parametrize("estimator", [cb.PLSC, cb.PLSCA])
def test_colliding_labels_are_distinct(estimator, responses):
    X = pd.DataFrame({"q": ["1.2", "a"] * 12, "q.1": ["2", "2", "b"] * 8, "r": list("xxxy") * 6})
    labels = estimator().fit(X, responses).x_weights_.index.tolist()
    assert labels == ["q=1.2", "q=a", "q.1=2", "q.1=b", "r.x", "r.y"]


@pytest.mark.parametrize("estimator", [cb.PLSC, cb.PLSCA])
def test_genotype_spellings_give_the_same_model(estimator, responses):
    raw = pd.DataFrame({"snp": ["AA", "GA", "AG", "GG", "--", "AA"] * 4, "sex": list("FM") * 12})
    clean = raw.replace({"GA": "AG", "--": None})
    actual, expected = estimator().fit(raw, responses), estimator().fit(clean, responses)
    assert_frame_equal(actual.x_weights_, expected.x_weights_)
    np.testing.assert_allclose(expected.transform(raw), expected.transform(clean))


def test_plsc_codes_numbers_as_nominal(responses, tmp_path):
    X, Y = responses[["u", "v"]], responses[["w"]].assign(site=[1, 2, 3] * 8)
    cb.PLSC(y_coding={"site": "nominal"}).fit(X, Y).save(tmp_path / "model.npz")
    actual, expected = cb.load(tmp_path / "model.npz"), cb.PLSC().fit(X, Y.astype({"site": str}))
    assert_frame_equal(actual.y_weights_, expected.y_weights_)
    np.testing.assert_allclose(actual.transform_y(Y[:1]), expected.y_scores_[:1])
    with pytest.raises(InputError, match="x_coding names 'site'"):
        cb.PLSC(x_coding={"site": "nominal"}).fit(X, Y)


def test_supplementary_integers_are_not_a_table_of_counts(responses):
    model = cb.PLSCA().fit(responses[["u", "v"]], responses[["w"]].assign(g=list("abc") * 8))
    projected = model.supplementary_variables(pd.DataFrame({"sex": [1, 2] * 12, "age": range(24)}))
    assert projected.x_correlations.index.tolist() == ["sex.1", "sex.2", "age.low", "age.high"]
