"""The batched resamples of a multiblock model against separate fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import crossblock as cb
from crossblock.core import arrays
from crossblock.core.pls import cost_model
from tests import simulate
from tests.multiblock import textbook

BLOCKS, y = textbook.generate_blocks(signal=0.6, nuisance=0.5)
INCOMPLETE = {
    name: block.mask(np.random.default_rng(0).random(block.shape) < 0.05)
    for name, block in BLOCKS.items()
}
COVARIATES = pd.DataFrame({"age": BLOCKS["rna"]["v0"] * 2.5, "site": list("ppqq") * 9})
SPLITS = simulate.create_splits(len(y))


def select_rows(blocks, rows):
    return {name: block.iloc[rows] for name, block in blocks.items()}


@pytest.mark.parametrize(
    ("parameters", "blocks", "covariates"),
    [
        ({}, BLOCKS, None),
        ({"keep": 3, "design": 1, "impute": {"rna": "minimum"}}, INCOMPLETE, None),
        ({"keep": "auto"}, BLOCKS, None),
        ({"preprocess": {"rna": "pqn,log", "protein": "variance:5"}}, INCOMPLETE, None),
        ({"keep": 4, "preprocess": {"protein": "variance:5"}}, INCOMPLETE, COVARIATES),
    ],
)
def test_folds_equal_separate_fits(parameters, blocks, covariates):
    model = cb.MultiblockPLSDA(**parameters)
    cv = cb.cross_validate(model, blocks, y, cv=SPLITS, covariates=covariates)
    for train, test in SPLITS:
        old, new = (
            {} if covariates is None else {"covariates": covariates.iloc[r]} for r in (train, test)
        )
        fitted = clone(model).fit(select_rows(blocks, train), y.iloc[train], **old)
        held_out = select_rows(blocks, test)
        expected = fitted.predict_indicators(held_out, **new)
        assert_allclose(cv.indicators().iloc[test], expected, atol=1e-6)
        assert_array_equal(cv.predictions()[1].iloc[test], fitted.predict(held_out, **new))
    if cv.nested:
        assert cv.choices.iloc[-1].to_dict() == fitted.keep_


def test_covariates_equal_a_fit_to_residuals():
    site = pd.Series(list("pppqqq") * 6, y.index, name="site")
    shifted = {k: v.add(5.0 * (site == "p"), axis=0) for k, v in BLOCKS.items()}
    model = cb.MultiblockPLSDA(keep=3).fit(shifted, y, covariates=site)
    residuals = {k: v - v.groupby(site).transform("mean") for k, v in BLOCKS.items()}
    expected = cb.MultiblockPLSDA(keep=3).fit(residuals, y)
    assert_allclose(model.x_scores_["lipid"], expected.x_scores_["lipid"], atol=1e-8)
    assert cb.permutation_test(model, shifted, y, covariates=site, n_resamples=19).pvalue == 0.05


def test_permuted_statistics_equal_cross_validations():
    model, rng = cb.MultiblockPLSDA(keep=3), np.random.default_rng(0)
    orders = np.array([rng.permutation(len(y)) for _ in range(3)])
    test = cb.permutation_test(model, BLOCKS, y, cv=SPLITS, permute=orders)
    labels = [y.to_numpy(), *y.to_numpy()[orders]]
    expected = [cb.cross_validate(model, BLOCKS, v, cv=SPLITS).model_scores["auc"] for v in labels]
    assert_allclose([test.statistic, *test.null_distribution], expected)


def test_variables_of_all_blocks_are_one_family_of_tests():
    model = cb.MultiblockPLSDA(keep="auto")
    test, X = (
        cb.permutation_test(model, BLOCKS, y, n_resamples=19),
        np.hstack(list(BLOCKS.values())),
    )
    assert test.pvalue == 0.05
    assert test.variables.index[12] == "protein:v0"
    assert_allclose(test.variables, cb.permutation_test(cb.PLSDA(), X, y, n_resamples=19).variables)


def test_bootstrap_of_one_block_is_that_of_plsda():
    actual, expected = (
        cb.bootstrap(model, BLOCKS["rna"], y, n_resamples=10)
        for model in (cb.MultiblockPLSDA(), cb.PLSDA())
    )
    for name in ("vip", "coef", "x_weights", "x_loadings"):
        assert_allclose(actual[name].standard_error, expected[name].standard_error, rtol=1e-4)


def test_results_do_not_depend_on_batches_or_workers(monkeypatch):
    def analyse(**options):
        model = cb.MultiblockPLSDA(keep=3)
        return [
            cb.cross_validate(
                cb.MultiblockPLSDA(keep="auto"), BLOCKS, y, cv=2, repeats=1, **options
            ).indicators(),
            cb.permutation_test(model, BLOCKS, y, n_resamples=4, **options).null_distribution,
            cb.bootstrap(model, BLOCKS, y, n_resamples=6, **options)["x_weights"].standard_error,
        ]

    expected = analyse()
    for module in (arrays, cost_model):
        monkeypatch.setattr(module, "BATCH_SIZE", 8000)
    for actual, values in zip(analyse(n_jobs=2), expected, strict=True):
        assert_allclose(actual, values, atol=1e-7)


def test_comparison_pairs_the_model_with_each_block_alone():
    model = cb.MultiblockPLSDA(keep={"rna": 4})
    cv = cb.cross_validate(model, BLOCKS, y, repeats=2)
    single = cb.cross_validate(cb.SparsePLSDA(keep=4), BLOCKS["rna"], y, repeats=2)
    expected = cb.compare_models(cv, single).loc["balanced_error"]
    actual = cb.compare_blocks(model, BLOCKS, y, cv).scores.loc["rna"]
    assert_allclose(actual, [single.model_scores["balanced_error"], *expected])


def test_combining_wins_only_if_the_blocks_complement_each_other():
    noise, classes = textbook.generate_blocks(150, (4, 4), signal=0)

    def compare(*separated):
        pairs = zip(noise.items(), separated, strict=True)
        blocks = {name: X.add(3.0 * classes.isin(c), axis=0) for (name, X), c in pairs}
        model = cb.MultiblockPLSDA()
        cv = cb.cross_validate(model, blocks, classes, repeats=1)
        return cb.compare_blocks(model, blocks, classes, cv)

    assert "blocks beats the best" in compare(["a"], ["b"]).format_sentence()
    assert not compare(["a"], []).is_better
