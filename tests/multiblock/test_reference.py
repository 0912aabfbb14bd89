"""Multiblock PLS-DA against the stored results of mixOmics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit

import crossblock as cb


def build_model(case):
    params = case.params
    return cb.MultiblockPLSDA(
        params["n_components"], keep=params.get("keep_x"), design=params["link"], distance="max"
    )


def read_blocks(case, suffix=""):
    names = [name for name in case.params["blocks"] if name + suffix in case.files]
    return {name: case.input(name + suffix) for name in names}


@pytest.mark.reference(accept=lambda params: params["method"] == "block_plsda")
def test_fit_matches_mixomics(case):
    model, new = (
        build_model(case).fit(read_blocks(case), case.input("y")),
        read_blocks(case, "_test"),
    )
    case.align("y_scores", model.y_scores_)
    case.check("y_scores", model.y_scores_, signed=True)
    case.check("y_weights", model.y_weights_, signed=True)
    case.check("block_weights", model.block_weights_)
    case.check("y_pred_average", model.predict_indicators(new))
    for name, block in model.blocks_.items():
        case.check(f"x_weights_{name}", model.x_weights_[name], signed=True)
        case.check(f"x_scores_{name}", model.x_scores_[name], signed=True)
        for h in (1, 2):
            if f"selected_h{h}_{name}" in case:
                selected = block.selected_.query(f"component == {h}")["variable"]
                assert set(selected) == set(case.table(f"selected_h{h}_{name}").index)
            for rule in ("max", "centroid") * (name in new):
                classes = block.predict(new[name], n_components=h, distance=rule)
                assert_array_equal(classes, case.table(f"class_{rule}_{name}")[f"comp{h}"])
        if name in new:
            case.check(f"y_pred_{name}", model.predict_indicators({name: new[name]}))
    if "folds" in case.params:
        folds = PredefinedSplit(np.array(case.params["folds"]))
        cv = cb.cross_validate(model, read_blocks(case), case.input("y"), cv=folds)
        for h, (_, classes) in enumerate(case.table("cv_class_average").items(), 1):
            assert_array_equal(cv.predictions(h)[1], classes)
        for name in ("error", "balanced_error"):
            assert_allclose(
                cv.scores.loc["max", name], case.table(f"cv_{name}").loc["class_average"]
            )
