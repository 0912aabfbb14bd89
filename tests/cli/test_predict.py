import re
import sys
from io import BytesIO, StringIO, TextIOWrapper

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import crossblock as cb


def parse_predictions(result):
    return pd.read_csv(StringIO(result.out), index_col="id")


@pytest.fixture
def model(study):
    x, samples = study
    model = cb.PLSDA(distance="calibrated", outlier_limits=True).fit(
        x[:24], samples["treatment"][:24]
    )
    model.save("model.npz")
    return model


def test_predictions_keep_the_order_of_the_input(study, model, run_command):
    new = study[0][:23:-1].copy()
    new.loc["S30", "v9"] = 99
    new.iloc[:, ::-1].assign(extra=1).to_csv("new.csv")
    result = run_command("predict model.npz new.csv")
    table = parse_predictions(result)
    assert table.index.tolist() == new.index.tolist()
    assert table.columns[:3].tolist() == ["prediction", "component_1", "component_2"]
    assert table["prediction"].tolist() == model.predict(new).tolist()
    assert_allclose(table.filter(like="probability_"), model.predict_proba(new))
    assert table.loc["S30", "q_outlier"]
    assert "'S30'" in result.err


def test_predict_reads_transposed_sample_from_stdin(study, model, run_command, monkeypatch):
    text = study[0][-1:].T.rename_axis("name").to_csv()
    monkeypatch.setattr(sys, "stdin", TextIOWrapper(BytesIO(text.encode())))
    assert parse_predictions(run_command("predict model.npz -"))["prediction"].to_dict() == {
        "S35": "c"
    }


def test_a_sample_with_nothing_observed_gets_no_prediction(study, model, run_command):
    new = study[0][-3:].copy()
    new.loc["S34"] = np.nan
    new.to_csv("new.csv")
    table = parse_predictions(
        run_command("predict model.npz new.csv samples.csv --target treatment")
    )
    assert table.loc["S34"].dropna().to_dict() == {"observed": "b"}
    assert table["prediction"].dropna().tolist() == ["a", "c"]


def test_classes_are_scored(study, model, run_command):
    x, samples = study
    x[24:].to_csv("new.csv")
    samples.loc[["S24", "S25", "S26"], "treatment"] = ["B", None, "blank"]
    samples.to_csv("samples.csv")
    stderr = run_command(
        "predict model.npz new.csv samples.csv --target treatment --positive b -q"
    ).err
    assert "no class 'blank': 1 sample" in stderr
    assert "On 10 samples: balanced error 0.08 (chance 0.67), 95% CI 0.0" in stderr
    assert "1 misclassified" in stderr
    assert re.search(r"sensitivity 0.75 \(.*\) and specificity 1.00 \(.* to 1.00\) for 'b'", stderr)
    assert "held-out" not in stderr


def test_scoring_training_samples_adds_caveat(model, run_command):
    assert (
        "not held-out"
        in run_command("predict model.npz study.csv samples.csv --target treatment").err
    )


def test_responses_are_scored_by_name(study, run_command, run_rejected):
    x, samples = study
    y = samples[["dose", "yield"]]
    model = cb.PLSRegression(3).fit(x, y)
    model.save("model.npz")
    result = run_command("predict model.npz study.csv samples.csv --target yield,dose")
    assert_allclose(
        parse_predictions(result)[["prediction_dose", "prediction_yield"]], model.predict(x)
    )
    error = np.sqrt(((model.predict(x) - y) ** 2).mean())["yield"]
    assert f"yield: RMSEP {error:.3g}" in result.err
    assert "'dose', 'yield'" in run_rejected("predict model.npz study.csv samples.csv --target age")


def test_a_within_subject_model_requires_groups(study, run_command, run_rejected):
    x, samples = study
    model = cb.PLSDA(within_subject=True).fit(x, samples["treatment"], groups=samples["subject"])
    model.save("model.npz")
    assert "--groups" in run_rejected("predict model.npz study.csv")
    table = parse_predictions(
        run_command("predict model.npz study.csv samples.csv --groups subject")
    )
    assert_allclose(table.filter(like="component_"), model.x_scores_)
