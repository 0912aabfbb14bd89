"""Every model against the stored results of R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import crossblock as cb

RULES = ("max", "centroid", "mahalanobis")


def is_pls(params):
    is_supported = params.get("mode") != "canonical" and not {"groups_y", "alpha_x"} & set(params)
    return params["method"] in ("pls", "plsda", "group_pls") and is_supported


def build_model(case):
    params, classify = case.params, "y" in case.files
    options = {"scale": "standard" if params.get("scale", params.get("scale_x", True)) else "none"}
    if "keep_x" not in params:
        return (cb.PLSDA if classify else cb.PLSRegression)(params["n_components"], **options)
    options["keep"] = params["keep_x"]
    if "keep_y" in params:
        options["keep_y"] = params["keep_y"]
    if "groups_x" in params:
        options["variable_groups"] = np.repeat(range(len(params["groups_x"])), params["groups_x"])
    return (cb.SparsePLSDA if classify else cb.SparsePLSRegression)(
        params["n_components"], **options
    )


@pytest.mark.reference(accept=is_pls)
def test_pls_matches_r(case):
    X, y, new = case.input("X"), case.input("y", "Y"), case.input("X_test", "X")
    subjects = {"groups": case.input("subject_test", "subject")} if "subject" in case.files else {}
    model = build_model(case).set_params(within_subject=bool(subjects))
    model.fit(X, y, groups=case.input("subject"))
    case.align("x_scores", model.x_scores_)
    for name in ("x_weights", "x_loadings", "x_scores", "y_weights", "y_scores"):
        case.check(name, getattr(model, f"{name}_"), signed=True)
    case.check("x_scores_pred", model.transform(new, **subjects), signed=True)
    if subjects:
        X = cb.within_subject(X, case.input("subject"))
        case.check("x_within", X[case.table("x_within").columns])

    classify = "y" in case.files
    Y = pd.get_dummies(y) if classify else y
    ratio = np.outer(X.std(), 1 / Y.std()) if model.scale == "standard" else 1
    case.check("coef", pd.DataFrame(model.coef_.T * ratio, X.columns))
    for h in range(1, model.n_components + 1):
        predict = model.predict_indicators if classify else model.predict
        case.check(f"y_pred_h{h}", predict(new, n_components=h, **subjects))
        for rule in RULES * classify:
            classes = model.predict(new, n_components=h, distance=rule, **subjects)
            assert_array_equal(classes, case.table(f"class_{rule}")[f"comp{h}"])
        if f"selected_h{h}" in case:
            chosen = model.selected_.query(f"component == {h}")["variable"]
            assert set(chosen) == set(case.table(f"selected_h{h}").index)
    if classify:
        case.check("centroids", model.centroids_, signed=True)
    if "B" in case:
        case.check("B", model.y_loadings_, signed=True, reference_values=case.table("B").T)
    if "vip" in case:
        case.check(
            "",
            model.explained_variance_,
            reference_values=case.table("explained_variance").loc[["X"]],
        )
        if model.scale == "standard" or Y.shape[1] == 1:
            case.check("vip", model.vip_, reference_values=case.table("vip").iloc[:, -1:])


def get_folds(numbers):
    return [
        (np.flatnonzero(numbers != f), np.flatnonzero(numbers == f)) for f in np.unique(numbers)
    ]


@pytest.mark.filterwarnings("ignore:Class .* has fewer than")
@pytest.mark.reference(accept=lambda params: params["method"] == "plsda_cv")
def test_plsda_cross_validation_matches_r(case):
    plans = {"cv": get_folds(np.array(case.params["folds"]))} | (
        {"loo": "loo"} if case.params["loo"] else {}
    )
    for prefix, plan in plans.items():
        result = cb.cross_validate(build_model(case), case.input("X"), case.input("y"), cv=plan)
        for rule in RULES:
            for h, (_, classes) in enumerate(case.table(f"{prefix}_class_{rule}").items(), 1):
                assert_array_equal(result.predictions(h, rule)[1], classes)
        for name in ("error", "balanced_error"):
            reference_values = case.table(f"{prefix}_{name}").loc[list(RULES)]
            case.check(name, result.scores[name].unstack(), reference_values=reference_values)


@pytest.mark.reference(accept=lambda params: params["method"] == "pls_cv")
def test_regression_cross_validation_matches_r(case):
    X, Y = case.input("X"), case.input("Y")
    if Y.shape[1] > 1:
        pytest.skip("R scales X alone here; crossblock scales Y with it")
    result = cb.cross_validate(
        build_model(case), X, Y, cv=get_folds(np.array(case.params["folds"]))
    )
    for h in result.scores.index:
        case.check(f"cv_pred_h{h}", result.predictions(h))
    case.check("rmsep", result.scores["rmse"].to_numpy()[None])
    case.check(
        "press", (1 - result.scores["q2"].to_numpy()[None]) * ((Y - Y.mean()) ** 2).sum().item()
    )


@pytest.mark.reference(accept=lambda params: params["method"] == "opls")
def test_models_match_ropls(case):
    X, y, params = case.input("X"), case.input("y"), case.params
    options = {"scale": params["scaling"], "distance": "max", "outlier_limits": True}
    O, H = params["n_orthogonal"], params["n_predictive"]  # noqa: E741
    model = (cb.OPLSDA(O, **options) if O else cb.PLSDA(H, **options)).fit(X, y)
    for stored, prefix in [("x", "x")] + [("ortho", "orthogonal")] * bool(O):
        case.align(f"{stored}_scores", getattr(model, f"{prefix}_scores_"))
        for name in ("scores", "weights", "loadings"):
            case.check(f"{stored}_{name}", getattr(model, f"{prefix}_{name}_"), signed=True)
    case.check("vip", model.vip_)
    if O:
        case.check("vip_ortho", model.orthogonal_vip_)
    shares = model.summary()[["x_explained", "y_explained"]].to_numpy()
    case.check(
        "per_component", shares, reference_values=case.table("per_component")[["R2X", "R2Y"]]
    )
    columns = slice(1, None) if len(model.classes_) == 2 else slice(None)
    case.check("y_fitted", model.predict_indicators(X)[:, columns])
    if "y_pred" in case:
        case.check("y_pred", model.predict_indicators(case.input("X_test"))[:, columns])
        assert_array_equal(model.predict(case.input("X_test")), case.table("class_pred").iloc[:, 0])
    if "q2_refit" in case:
        result = cb.cross_validate(model, X, y, cv=get_folds(np.arange(len(X)) % 7))
        case.check("q2_refit", [result.model_scores["q2"]])
    if H + O == 2 or not O:
        two = model if O else model.set_params(n_components=2).fit(X, y)
        case.check("distances", np.sqrt(two.diagnostics()[["t2", "q"]]))


def is_descriptive(params):
    methods = ("plsc", "plsca", "plsca_sup_variables", "plsca_sup_observations")
    return (
        params["method"] in methods
        and params.get("symmetric", True)
        and params.get("scaling") != "sd"
    )


SUPPLEMENTARY = {
    "loadings.sup.X": "x_loadings",
    "sup.fi": "x_factor_scores",
    "loadings.sup.Y": "y_loadings",
    "sup.fj": "y_factor_scores",
    "cor.lx": "x_correlations",
    "cor.ly": "y_correlations",
}


@pytest.mark.filterwarnings("ignore:.*nothing is observed of sample")
@pytest.mark.reference(accept=is_descriptive)
def test_plsc_and_plsca_match_r(case):
    params, X, Y = case.params, case.input("X"), case.input("Y")
    coding = {k: "nominal" if params.get(f"{k}_nominal") else "counts" for k in ("x", "y", "sup")}
    if params["method"] == "plsc":
        model = cb.PLSC(None, scale="standard" if params["scaling"] == "ss1" else "none")
    else:
        model = cb.PLSCA(params.get("n_components"), x_coding=coding["x"], y_coding=coding["y"])
    model.fit(X, Y)
    case.align("fi", model.x_factor_scores_)
    signed = {"fi": "x_factor_scores_", "fj": "y_factor_scores_", "p": "x_weights_"}
    signed |= {"lx": "x_scores_", "ly": "y_scores_"}
    unsigned = {"Dv": "singular_values_", "eigs": "eigenvalues_", "ci": "x_contributions_"}
    unsigned |= {"cj": "y_contributions_", "masses_x": "x_masses_", "masses_y": "y_masses_"}
    if "n_components" not in params:
        unsigned |= {"ri": "x_cos2_", "rj": "y_cos2_"}
    for name, attribute in (signed | unsigned).items():
        if name in case:
            case.check(name, getattr(model, attribute), signed=name in signed)
    if "q" in case:
        case.check("q", model.y_weights_.mul(getattr(model, "y_masses_", 1), axis=0), signed=True)
        case.check(
            "tau",
            100 * model.explained_inertia_,
            reference_values=case.table("tau")[: model.n_components_],
        )
    for side, table in (("x", X), ("y", Y)):
        if f"{side}_coded" in case:
            case.check(
                "",
                cb.encode(table, "nominal")[case.table(f"{side}_coded").columns],
                reference_values=case.table(f"{side}_coded"),
            )
    if "V_sup" in case.files:
        supplementary = model.supplementary_variables(case.input("V_sup"), coding["sup"])
        for name, field in SUPPLEMENTARY.items():
            if name in case:
                case.check(name, getattr(supplementary, field), signed=True)
    if "X_sup" in case.files:
        case.check("lx.sup", model.transform(case.input("X_sup")), signed=True)
        case.check("ly.sup", model.transform_y(case.input("Y_sup")), signed=True)
