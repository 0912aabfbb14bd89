"""The fits of behavioural and mean-centred PLSC."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import crossblock as cb
from tests.cells.designs import centre_cell_means, generate_design, join_cells, stack_correlations

X, Y, CELLS, SUBJECTS = generate_design()


@pytest.mark.reference(accept=lambda p: p["method"] in ("plsc_behavioural", "plsc_mean_centred"))
def test_designs_match_the_stored_results(case):
    x = case.input("X")
    cells = pd.concat([case.input(k) for k in ("group", "condition") if k in case.files], axis=1)
    if "Y" in case.files:
        model = cb.PLSC(None).fit(x, case.input("Y"), cells=cells)
        tables = {"lx": model.x_scores_, "cor.lx": model.y_correlations_}
    else:
        model = cb.MeanCenteredPLSC(centering=case.params["centring"]).fit(x, cells)
        offset = x.mean() @ model.x_weights_
        tables = {"lx_raw": model.x_scores_ + offset, "cell_scores": model.y_factor_scores_}
    case.align("p", model.x_weights_)
    case.check("Dv", model.singular_values_)
    case.check("tau", 100 * model.explained_inertia_)
    tables |= {"p": model.x_weights_, "q": model.y_weights_, "ly": model.y_scores_}
    for name, table in tables.items():
        case.check(name, table, signed=True)


@pytest.mark.parametrize("seed", range(4))
def test_singular_values_follow_the_definitions(seed):
    rng = np.random.default_rng(seed)
    x, y, cells, _ = generate_design(rng.integers(4, 9, 3), 1 + seed % 3, 2 + 20 * seed, seed)
    shifted = x + 1e6 * (cells[["group"]] == "g1").to_numpy()
    for model, M in (
        (cb.PLSC(None).fit(shifted, y, cells=cells), stack_correlations(x, y, cells)),
        (cb.MeanCenteredPLSC().fit(x, cells=cells), centre_cell_means(x, cells)),
        (
            cb.MeanCenteredPLSC(scale="standard").fit(x, cells),
            centre_cell_means(x / x.std(), cells),
        ),
    ):
        expected = np.linalg.svdvals(M)
        assert_allclose(model.singular_values_, expected[expected > 1e-9], 1e-7)
        assert_allclose(model.x_cos2_.sum(axis=1), 1)


@pytest.mark.parametrize("is_adjusted", [False, True])
@pytest.mark.parametrize("preprocess", [None, "pqn,log"])
def test_saved_models_project_training_rows_on_their_scores(tmp_path, is_adjusted, preprocess):
    x = np.exp(X).mask(np.random.default_rng(0).random(X.shape) < 0.05)
    covariates = {"covariates": pd.DataFrame({"age": SUBJECTS * 1.5})} if is_adjusted else {}
    rows, path = X.index[3:9], tmp_path / "model.npz"
    new = {name: table.loc[rows[::-1]] for name, table in covariates.items()}
    cb.PLSC(preprocess=preprocess).fit(x, Y, cells=CELLS, **covariates).save(path)
    model, cells = cb.load(path), CELLS.loc[rows[::-1], ::-1]
    assert_allclose(model.transform(x.loc[rows], cells=cells, **new), model.x_scores_.loc[rows])
    assert_allclose(model.transform_y(Y.loc[rows], cells=cells, **new), model.y_scores_.loc[rows])
    assert_allclose(model.x_scores_.T @ model.y_scores_, np.diag(model.singular_values_), atol=1e-9)
    contrasts = {"time": {"g1.c1": -1, "g1.c2": 1}}
    cb.MeanCenteredPLSC(preprocess=preprocess, contrasts=contrasts).fit(
        x, CELLS, **covariates
    ).save(path)
    model = cb.load(path)
    assert_allclose(model.transform(x.loc[rows], **new), model.x_scores_.loc[rows])
    assert_allclose(model.transform_y(CELLS, **covariates), model.y_scores_, atol=1e-12)


def test_covariates_give_partial_correlations_within_each_cell():
    x, y, cells, subjects = generate_design((12, 14))
    site, labels = subjects % 2 == 0, join_cells(cells)
    x, y = (t.add(3 * site, axis=0) for t in (x, y))
    residuals = [t - t.groupby([labels, site]).transform("mean") for t in (x, y)]
    model = cb.PLSC(None).fit(x, y, cells=cells, covariates=site)
    assert_allclose(
        model.singular_values_, np.linalg.svdvals(stack_correlations(*residuals, cells))
    )


def test_missing_value_takes_its_cell_mean():
    x = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    filled = x.fillna(x.groupby(join_cells(CELLS)).transform("mean"))
    first, second = (cb.PLSC().fit(table, Y, cells=CELLS) for table in (x, filled))
    assert_allclose(first.x_scores_, second.x_scores_)


def test_sparse_input_and_unlabelled_cells_give_the_same_fit():
    model = cb.PLSC().fit(sparse.csr_array(X), Y.to_numpy(), cells=CELLS.to_numpy())
    assert_allclose(model.x_weights_, cb.PLSC().fit(X, Y, cells=CELLS[::-1]).x_weights_)


@pytest.mark.parametrize(
    "contrasts",
    [
        [[1, 1], [1, -1], [-1, 0], [-1, 0]],
        {"a": [2, 2, -2, -2], "b": {("g1", "c1"): 1, "g1.c2": -1}},
        pd.DataFrame({"a": [-1, -1, 1, 1], "b": [0, 0, -1, 1]}, np.unique(join_cells(CELLS))[::-1]),
    ],
)
def test_each_contrast_is_a_component_with_its_own_sign(contrasts):
    model = cb.MeanCenteredPLSC(contrasts=contrasts).fit(X, CELLS)
    expected = np.array([[1, 1, -1, -1], [1, -1, 0, 0]]).T / [2, 2**0.5]
    assert_allclose(model.y_weights_, expected)
    assert_allclose(model.x_factor_scores_, centre_cell_means(X, CELLS).T @ expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cb.PLSC().fit(X, Y, cells=SUBJECTS), "too few samples"),
        (lambda: cb.PLSC().fit(X, CELLS["group"], cells=CELLS), "constant within each"),
        (lambda: cb.PLSC().fit(X, Y, cells=CELLS.mask(X["x0"] > 1)), "missing"),
        (lambda: cb.PLSC().fit(X, Y, cells="group"), "a label for each sample"),
        (lambda: cb.PLSC().fit(X, Y, cells=CELLS, covariates=X[["x0", "x1"]]), "covariates take"),
        (lambda: cb.PLSC().fit(X, Y, cells=CELLS).transform(X), "need cells"),
        (lambda: cb.PLSC().fit(X, Y, cells=CELLS).transform(X, cells=CELLS + "z"), "knows only"),
        (lambda: cb.PLSC().fit(X, Y).transform(X, cells=CELLS), "without cells"),
        (lambda: cb.PLSC().fit(X, Y, cells=CELLS).supplementary_variables(Y), "no supplementary"),
        (lambda: cb.cross_validate(cb.PLSRegression(), X, Y, cells=CELLS), "applies to PLSC"),
        (lambda: cb.MeanCenteredPLSC().fit(X, Y, cells=CELLS), "has no Y"),
        (lambda: cb.MeanCenteredPLSC().fit(X, ["a"] * len(X)), "one cell"),
        (lambda: cb.MeanCenteredPLSC(centering="group").fit(X, CELLS["group"]), "conditions"),
        (lambda: cb.MeanCenteredPLSC(contrasts=[1, 1, 0, 0]).fit(X, CELLS), "sum to 2"),
        (lambda: cb.MeanCenteredPLSC(contrasts=[1, -1]).fit(X, CELLS), "each of the 4 cells"),
        (lambda: cb.MeanCenteredPLSC(contrasts={"g3": 1}).fit(X, CELLS), "names 'g3'"),
        (
            lambda: cb.MeanCenteredPLSC(centering="group", contrasts=[1, 1, -1, -1]).fit(X, CELLS),
            "only whole groups",
        ),
        (lambda: cb.MeanCenteredPLSC().fit(X, CELLS, covariates=join_cells(CELLS)), "determines"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(cb.InputError, match=message):
        call()


@pytest.mark.filterwarnings("ignore")
def test_mean_centred_plsc_is_a_scikit_learn_estimator():
    check_estimator(cb.MeanCenteredPLSC())
