"""Canonical PLS and PLSCA regression against the stored results of R."""

import numpy as np
import pandas as pd
import pytest

import crossblock as cb


def is_canonical(params):
    return params["method"] == "pls" and params["mode"] == "canonical"


@pytest.mark.reference(accept=is_canonical)
def test_canonical_pls_matches_mixomics(case):
    X, Y, new, params = case.input("X"), case.input("Y"), case.input("X_test", "X"), case.params
    model = cb.PLSCanonical(
        params["n_components"], keep=params.get("keep_x"), keep_y=params.get("keep_y")
    ).fit(X, Y)
    case.align("x_scores", model.x_scores_)
    for name in ("x_weights", "x_loadings", "x_scores", "y_weights", "y_scores"):
        case.check(name, getattr(model, f"{name}_"), signed=True)
    case.check("x_scores_pred", model.transform(new), signed=True)
    case.check("coef", pd.DataFrame(model.coef_.T * np.outer(X.std(), 1 / Y.std()), X.columns))
    case.check("vip", model.vip_, reference_values=case.table("vip").iloc[:, -1:])
    x_shares = case.table("explained_variance").loc[["X"]]
    case.check("explained_variance", model.explained_variance_, reference_values=x_shares)
    for h in model.x_scores_:
        case.check(f"y_pred_h{h}", model.predict(new, n_components=h))
        if f"selected_h{h}" in case:
            selected = model.selected_.query(f"component == {h}")["variable"]
            assert set(selected) == set(case.table(f"selected_h{h}").index)


@pytest.mark.filterwarnings("ignore:In ., nothing is observed of sample")
@pytest.mark.reference(accept=lambda params: params["method"] == "plsca_regression")
def test_plsca_regression_matches_gpls(case):
    X, Y, params = case.input("X"), case.input("Y"), case.params
    codings = {f"{s}_coding": "nominal" if params[f"{s}_nominal"] else "counts" for s in "xy"}
    model = cb.PLSCARegression(params["n_components"], **codings).fit(X, Y)
    case.align("fi", model.x_factor_scores_)
    norms = np.linalg.norm(model.x_scores_, axis=0)
    signed_tables = {
        "u": model.x_weights_.mul(model.x_masses_**0.5, axis=0),
        "v": model.y_weights_.mul(model.y_masses_**0.5, axis=0),
        "u_hat": model.x_loadings_ * norms,
        "fi": model.x_factor_scores_,
        "fj": model.y_factor_scores_,
        "lx": model.x_scores_,
        "ly": model.y_scores_,
        "tx": model.x_scores_ / norms,
    }
    for name, table in signed_tables.items():
        case.check(name, table, signed=True)
    case.check("d", model.singular_values_.to_numpy())
    case.check("betas", model.singular_values_.to_numpy() / norms)
    case.check("r2_x", model.explained_variance_.loc["X"].to_numpy())
    case.check("r2_y", model.explained_variance_.loc["Y"].to_numpy())
    columns = case.table("y_fitted").columns
    case.check("y_fitted", model.y_fitted_[columns])
    predicted = model.predict(X, totals=None if params["y_nominal"] else Y.sum(axis=1))
    case.check("y_fitted", pd.DataFrame(predicted, X.index, model.y_fitted_.columns)[columns])
