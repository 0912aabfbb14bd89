"""The models as scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import crossblock as cb


class Regression(cb.PLSRegression):
    """The checks take any class called PLSRegression for scikit-learn's own."""


class Canonical(cb.PLSCanonical):
    """The same holds for PLSCanonical."""


def get_expected_failures(model):
    if getattr(model, "distance", None) != "calibrated":
        return {}
    reason = "inner folds keep a weighted row whole, but would split its repeats"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::crossblock.CrossblockWarning")
@parametrize_with_checks(
    [
        cb.PLSDA(),
        cb.PLSDA(distance="calibrated"),
        Regression(),
        cb.PLSC(),
        cb.PLSCA(),
        Canonical(keep=1),
        cb.PLSCARegression(),
        cb.SparsePLSDA(keep=1),
        cb.SparsePLSRegression(keep=1),
        cb.MultiblockPLSDA(),
        cb.OPLSDA(),
        cb.OPLSRegression(),
    ],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_checks_pass(estimator, check):
    check(estimator)


def test_grid_search_tunes_pipeline():
    X, y = cb.datasets.load_wine()
    pipeline = make_pipeline(StandardScaler(), cb.PLSDA())
    search = GridSearchCV(pipeline, {"plsda__n_components": [1, 3], "plsda__distance": ["max"]})
    assert search.fit(X, y).best_params_["plsda__n_components"] == 3


@pytest.mark.parametrize(
    "model", [cb.PLSDA(), cb.PLSC(1), cb.PLSCA(1), cb.OPLSDA(), cb.SparsePLSDA(keep=3)], ids=repr
)
def test_models_support_pickle_set_output_and_polars(model):
    X, y = cb.datasets.load_wine()
    y = y.replace("cultivar 3", "cultivar 2")
    fitted = pickle.loads(pickle.dumps(clone(model).set_output(transform="pandas").fit(X, y)))
    scores = fitted.transform(X)
    pd.testing.assert_index_equal(scores.index, X.index)
    assert_allclose(scores, fitted.x_scores_, atol=1e-10)

    frame = pl.DataFrame({name: column.to_numpy() for name, column in X.items()})
    other = clone(model).set_output(transform="polars").fit(frame, pl.Series("y", y.tolist()))
    reversed_columns = other.transform(frame.select(frame.columns[::-1]))
    assert isinstance(reversed_columns, pl.DataFrame)
    assert_allclose(np.asarray(reversed_columns), scores, atol=1e-10)


@pytest.mark.parametrize("is_scaled", [True, False])
@pytest.mark.parametrize("n_components", [1, 3])
def test_inverse_transform_and_y_rotations_equal_scikit_learn(is_scaled, n_components):
    X, _ = cb.datasets.load_wine()
    X, Y = X.drop(columns=["hue", "ash"]), X[["hue", "ash"]]
    expected = PLSRegression(n_components, scale=is_scaled, tol=1e-24, max_iter=5000).fit(X, Y)
    model = cb.PLSRegression(n_components, scale="standard" if is_scaled else "none").fit(X, Y)
    assert_allclose(
        model.inverse_transform(model.transform(X)),
        expected.inverse_transform(expected.transform(X)),
    )
    assert_allclose(model.y_rotations_, expected.y_rotations_, rtol=1e-6)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-6)
    with pytest.raises(cb.InputError, match=f"the {n_components} scores"):
        model.inverse_transform(X)


def test_inverse_transform_of_all_components_is_the_preprocessed_table():
    X, y = cb.datasets.load_wine()
    model = cb.PLSDA(13, preprocess="log").fit(X.assign(constant=2.0), y)
    expected = np.log(X.assign(constant=2.0))
    assert_allclose(model.inverse_transform(model.x_scores_), expected, atol=1e-10)


@pytest.mark.parametrize("is_adjusted", [False, True])
def test_constant_response_changes_no_other_result(is_adjusted):
    X, _ = cb.datasets.load_wine()
    X, Y = X.drop(columns=["hue", "ash"]), X[["hue", "ash"]]
    options = {"repeats": 1, "n_resamples": 19, "progress": False}
    options["covariates"] = X.pop("alcohol") if is_adjusted else None
    expected = cb.run_analysis(cb.PLSRegression("auto"), X, Y, **options)
    with pytest.warns(cb.CrossblockWarning, match="'batch' is constant"):
        result = cb.run_analysis(cb.PLSRegression("auto"), X, Y.assign(batch=0.1), **options)
    assert result.verdict.headline == expected.verdict.headline
    assert result.summary["q2"] == pytest.approx(expected.summary["q2"])
    assert_allclose(result.model.coef_[:2], expected.model.coef_)
    assert_allclose(result.model.predict(X, covariates=options["covariates"])[:, 2], 0.1)
