"""Directions, fold changes, and the sentences on the variable tests."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import crossblock as cb
from crossblock.plot.points import get_points
from crossblock.validation.variables.findings import describe_findings, tabulate_findings


@pytest.fixture
def data():
    """Intensities: "m0" is four times higher in the cases, and "m1" four times lower."""
    rng, y = np.random.default_rng(0), pd.Series(["a_control", "case"] * 20)
    X = pd.DataFrame(rng.lognormal(8, 0.3, (40, 30))).add_prefix("m")
    X.loc[y == "case", ["m0", "m1"]] *= [4, 0.25]
    return X, y


def run_test(model, X, y):
    return cb.permutation_test(model, X, y, n_resamples=99)


def test_table_leads_with_findings_and_their_ratio_of_observed_means(data):
    X, y = data
    X.iloc[:10, :2] = np.nan
    model = cb.PLSDA().fit(X, y)
    table = cb.variable_table(model, X, test=run_test(model, X, y))
    assert table["direction"][:2].to_dict() == {"m0": "higher in case", "m1": "lower in case"}
    assert table["pvalue"].is_monotonic_increasing
    np.testing.assert_allclose(table["fold_change"], table["mean_case"] / table["mean_a_control"])


def test_fold_change_follows_normalization_and_is_geometric_after_a_logarithm(data):
    X, y = data
    diluted = X.mul(np.where(y == "case", 0.1, 1), axis=0)
    table = tabulate_findings(run_test(cb.PLSDA(preprocess="tss,log"), diluted, y))
    means = np.log(X.div(X.sum(axis=1), axis=0)).groupby(y).mean()
    np.testing.assert_allclose(table["fold_change"], np.exp(means.diff().iloc[1]))


@pytest.mark.parametrize("transform", [np.log2, lambda X: X - 3000])
def test_logarithms_and_signed_values_have_no_fold_change(data, transform):
    X, y = data
    assert "fold_change" not in tabulate_findings(run_test(cb.PLSDA(), transform(X), y))


def test_direction_names_the_level_and_the_partner():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": list("abc") * 20, "age": rng.normal(size=60)})
    Y = pd.DataFrame({"score": -5.0 * (X["site"] == "b"), "speed": X["age"]})
    Y += rng.normal(size=Y.shape)
    for model in (cb.PLSC(), cb.PLSCA()):
        directions = tabulate_findings(run_test(model, X, Y))["direction"]
        assert directions.tolist() == ["site.b falls with score", "rises with speed"]


def test_sentences_follow_the_verdict(data):
    test = run_test(cb.PLSDA(), *data)
    headline, meaning = describe_findings(test, True)
    assert headline == "2 variables at q <= 0.05; 2 also at family-wise p <= 0.05."
    assert "association, not" in meaning
    assert "is no better than chance" in describe_findings(test, False)[0]


def test_table_rejects_the_test_of_other_variables(data):
    X, y = data
    with pytest.raises(cb.InputError, match="do not match"):
        cb.variable_table(cb.PLSDA().fit(X, y), test=run_test(cb.PLSDA(), X.iloc[:, :5], y))


@pytest.mark.parametrize("effect", ["auto", "correlation"])
def test_volcano_draws_effect_against_pvalue(data, effect):
    test = run_test(cb.PLSDA(), *data)
    ax = cb.plot.volcano(test, Figure().subplots(), effect=effect)
    table = tabulate_findings(test)
    effects = np.log2(table["fold_change"]) if effect == "auto" else table["correlation"]
    expected = np.column_stack([effects, -np.log10(table["pvalue"])])
    np.testing.assert_allclose(get_points(ax).loc[table.index], expected)
    assert {text.get_text() for text in ax.texts} == {"m0", "m1"}
