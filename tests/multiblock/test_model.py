"""The multiblock estimator."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import crossblock as cb
from crossblock.core.multiblock import working_set
from tests.multiblock import textbook

BLOCKS, y = textbook.generate_blocks(signal=0.6, nuisance=0.5)
KEEP = {"rna": [4, 3], "protein": 3, "lipid": 2}


@pytest.mark.parametrize("keep", [None, KEEP, "auto"], ids=str)
def test_result_does_not_depend_on_block_order_or_signs(keep):
    model = cb.MultiblockPLSDA(keep=keep, design=1)
    expected = clone(model).fit(BLOCKS, y).predict_indicators(BLOCKS)
    for names in list(permutations(BLOCKS))[1::2]:
        blocks = {name: BLOCKS[name] * (-1) ** i for i, name in enumerate(names)}
        assert_allclose(model.fit(blocks, y).predict_indicators(blocks), expected, atol=1e-8)
        weights = model.x_weights_[names[0]]
        assert_allclose(weights.max(), weights.abs().max())


@pytest.mark.parametrize("case", ["plain", "unscaled", "missing", "copies", "covariates"])
def test_working_sets_give_the_results_of_full_products(case, monkeypatch):
    blocks, classes = textbook.generate_blocks(30, (900, 700, 15), signal=0.3)
    rng, X = np.random.default_rng(0), blocks["rna"]
    if case == "missing":
        blocks["rna"] = X.mask(rng.random(X.shape) < 0.1)
    elif case == "copies":
        blocks["rna"] = pd.DataFrame(np.tile(X.iloc[:, :15], 60), X.index)
    model = cb.MultiblockPLSDA(keep=KEEP, scale="none" if case == "unscaled" else "standard")
    covariates = rng.normal(size=30) if case == "covariates" else None

    def run_validation():
        return cb.cross_validate(model, blocks, classes, repeats=1, covariates=covariates)

    actual = run_validation()
    monkeypatch.setattr(working_set, "MAX_COLUMN_SHARE", 0)
    assert_allclose(actual.indicators(), run_validation().indicators(), atol=1e-7)


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_sparse_fit_is_as_good_as_the_best_sign_of_the_start(seed):
    blocks, classes = textbook.generate_blocks(40, (40, 25, 15), 2 + seed % 3, seed, 0.5, 1)
    solutions = textbook.solve_from_all_signs(
        textbook.standardize_tables(blocks, classes), [4] * 3, 1
    )
    criteria = [textbook.compute_criterion(scores, 1) for scores in solutions]
    assert min(criteria) < 0.9 * max(criteria)
    model = cb.MultiblockPLSDA(1, keep=4, design=1).fit(blocks, classes)
    scores = np.array([*(table[1] for table in model.x_scores_.values()), model.y_scores_[1]])
    assert textbook.compute_criterion(scores, 1) > 0.99999 * max(criteria)


@pytest.mark.parametrize("rule", ["max", "mahalanobis", "shrunk"])
def test_one_block_is_plsda(rule):
    X = BLOCKS["rna"]
    model, expected = cb.MultiblockPLSDA(distance=rule).fit(X, y), cb.PLSDA(distance=rule).fit(X, y)
    assert_allclose(model.transform(X), expected.transform(X), atol=1e-8)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-7)


@pytest.mark.parametrize("rule", ["centroid", "mahalanobis"])
def test_rules_measure_distances_between_mean_indicators(rule):
    model, given = cb.MultiblockPLSDA(keep=KEEP).fit(BLOCKS, y), ["rna", "lipid"]
    training = pd.DataFrame(model.predict_indicators({k: BLOCKS[k] for k in given}), y.index)
    new = {k: textbook.generate_blocks(90, seed=1)[0][k] for k in given}
    within = (training - training.groupby(y).transform("mean")).cov()
    metric = np.linalg.pinv(within, 1e-9) if rule == "mahalanobis" else np.eye(3)
    differences = model.predict_indicators(new)[:, None] - training.groupby(y).mean().to_numpy()
    expected = model.classes_[np.vecdot(differences @ metric, differences).argmin(axis=1)]
    assert_array_equal(model.predict(new, distance=rule), expected)


def test_each_new_sample_uses_its_own_blocks():
    model = cb.MultiblockPLSDA(keep=KEEP).fit(BLOCKS, y)
    new = {"rna": BLOCKS["rna"].copy(), "protein": BLOCKS["protein"].iloc[:9:-1], "lipid": None}
    new["rna"].iloc[-1] = np.nan
    rna, protein = (model.blocks_[k].predict_indicators(BLOCKS[k]) for k in ("rna", "protein"))
    expected = np.vstack([rna[:10], (rna + protein)[10:-1] / 2, protein[-1:]])
    assert_allclose(model.predict_indicators(new), expected)
    assert_array_equal(model.predict(new)[:10], model.predict({"rna": BLOCKS["rna"][:10]}))
    with pytest.warns(cb.CrossblockWarning, match="label of a training sample"):
        scores = cb.evaluate_test_set(model, new, y).scores
    assert scores.loc["error", "estimate"] == pytest.approx(1 - model.score(new, y))


def test_blocks_are_joined_by_label_and_preprocessed_separately():
    shuffled = {k: v.sample(frac=1, random_state=len(k)) for k, v in BLOCKS.items()}
    model = cb.MultiblockPLSDA(preprocess={"rna": "log"}, scale={"lipid": "pareto"}).fit(
        shuffled, y
    )
    logged = BLOCKS | {"rna": np.log(BLOCKS["rna"])}
    expected = cb.MultiblockPLSDA(scale={"lipid": "pareto"}).fit(logged, y)
    assert_allclose(
        model.predict_indicators(BLOCKS), expected.predict_indicators(logged), atol=1e-8
    )
    side_by_side = np.hstack(list(logged.values()))
    assert_allclose(
        side_by_side @ expected.coef_.T + expected.intercept_, expected.predict_indicators(logged)
    )


def test_training_sample_without_a_block_is_left_out():
    incomplete = BLOCKS | {"lipid": BLOCKS["lipid"].drop("s3").reindex(y.index)}
    with pytest.warns(cb.CrossblockWarning, match="'s3' in block 'lipid'"):
        model = cb.MultiblockPLSDA().fit(incomplete, y)
    expected = cb.MultiblockPLSDA().fit({k: v.drop("s3") for k, v in BLOCKS.items()}, y.drop("s3"))
    pd.testing.assert_frame_equal(model.x_scores_["rna"], expected.x_scores_["rna"])


def test_block_of_lower_rank_has_components_of_zeros():
    blocks = BLOCKS | {"lipid": BLOCKS["lipid"][["v0"]]}
    model = cb.MultiblockPLSDA(3).fit(blocks, y)
    assert model.x_weights_["lipid"].abs().to_numpy().tolist() == [[1, 0, 0]]
    assert model.score(blocks, y) > 0.8


def test_design_frame_is_matched_by_name_and_saved(tmp_path):
    names = ["lipid", "rna", "protein"]
    design = pd.DataFrame([[0, 1, 0], [1, 0, 0.5], [0, 0.5, 0]], names, names)
    cb.MultiblockPLSDA(design=design).fit(BLOCKS, y).save(tmp_path / "model.npz")
    model = cb.load(tmp_path / "model.npz")
    assert model.design_.loc["rna", "lipid"] == 1
    pd.testing.assert_frame_equal(model.design, design)


def test_large_units_do_not_overflow():
    model = cb.MultiblockPLSDA(scale="none")
    expected = model.fit({k: v * 1e20 for k, v in BLOCKS.items()}, y).block_weights_
    assert_allclose(
        model.fit({k: v * 1e100 for k, v in BLOCKS.items()}, y).block_weights_, expected, atol=1e-8
    )


def test_frame_with_two_column_levels_works_in_scikit_learn():
    assert cross_val_score(cb.MultiblockPLSDA(), pd.concat(BLOCKS, axis=1), y, cv=3).mean() > 0.7


@pytest.mark.parametrize(
    ("parameters", "blocks", "message"),
    [
        ({"keep": {"dna": 3}}, BLOCKS, "keep names 'dna'"),
        ({"keep": {"lipid": 9}}, BLOCKS, "Block 'lipid': keep is 9"),
        ({"preprocess": {"dna": "log"}}, BLOCKS, "preprocess names 'dna'"),
        ({"design": -1}, BLOCKS, "from 0 to 1"),
        ({"design": np.triu(np.ones((3, 3)))}, BLOCKS, "symmetric"),
        ({"design": "full"}, BLOCKS, "number or a 3 x 3"),
        ({}, BLOCKS | {"lipid": BLOCKS["lipid"][1:]}, "block 'lipid' has 35"),
        ({}, BLOCKS | {"lipid": BLOCKS["lipid"] * 0}, "Block 'lipid': No component"),
        ({}, list(BLOCKS.values()), "need names"),
        ({}, {}, "at least one block"),
    ],
)
def test_invalid_training_input_is_rejected(parameters, blocks, message):
    with pytest.raises(cb.InputError, match=message):
        cb.MultiblockPLSDA(**parameters).fit(blocks, y)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"dna": BLOCKS["rna"]}, "has 'dna'"),
        (BLOCKS["rna"], "is one table"),
        ({"rna": BLOCKS["rna"][:5], "lipid": BLOCKS["lipid"][5:]}, "share no sample"),
        ({"rna": BLOCKS["lipid"]}, "Block 'rna': X lacks"),
    ],
)
def test_invalid_new_input_is_rejected(new, message):
    with pytest.raises(cb.InputError, match=message):
        cb.MultiblockPLSDA().fit(BLOCKS, y).predict(new)
