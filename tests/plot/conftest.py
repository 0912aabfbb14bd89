from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import crossblock as cb


def fit_and_validate(model, X, y):
    return SimpleNamespace(
        model=model.fit(X, y),
        X=X,
        y=y,
        cv=cb.cross_validate(model, X, y, repeats=2),
        test=cb.permutation_test(model, X, y, n_resamples=39),
        boot=cb.bootstrap(model, X, y, n_resamples=20),
    )


@pytest.fixture
def ax():
    return Figure((6, 4.2), layout="constrained").subplots()


@pytest.fixture(scope="session")
def wine():
    return fit_and_validate(cb.PLSDA(3, outlier_limits=True), *cb.datasets.load_wine())


@pytest.fixture(scope="session")
def spectra():
    """Two responses, and 60 wavelengths with an excluded band."""
    rng, nm = np.random.default_rng(0), np.r_[900:960:2, 1100:1160:2]
    Y = pd.DataFrame(rng.normal(size=(40, 2)), columns=["fat", "water"])
    peaks = np.exp(-(((nm - np.array([[930], [1130]])) / 10) ** 2))
    X = pd.DataFrame(Y.to_numpy() @ peaks + rng.normal(0, 0.05, (40, 60)))
    return fit_and_validate(
        cb.PLSRegression(2), X.set_axis([f"{item} nm" for item in nm], axis=1), Y
    )


@pytest.fixture(scope="session")
def survey():
    table = cb.datasets.load_election()
    result = fit_and_validate(cb.PLSCA(3), table[["education", "party"]], table[["self_placement"]])
    result.extra, result.vote = (
        result.model.supplementary_variables(table["vote"]),
        table["vote"],
    )
    return result
