"""`--new`, `predict --target` and `run_analysis` score a test set as `evaluate_test_set` does."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import crossblock as cb


@pytest.fixture
def split(study):
    """The study's columns in `train.csv` and `test.csv`, with the variables and the test rows."""

    def write_files(*columns):
        x, samples = study
        table = x.join(samples[list(columns)])
        table[:24].to_csv("train.csv")
        table[24:].to_csv("test.csv")
        return x[24:], samples[24:]

    return write_files


def test_new_classes_are_scored_by_group(split, run_fit, run_command):
    x, samples = split("treatment", "subject")
    options = "--target treatment --groups subject --positive b"
    result = run_fit(f"plsda train.csv {options} --new test.csv")
    expected = cb.evaluate_test_set(
        cb.load("out/model.npz"), x, samples["treatment"], groups=samples["subject"], positive="b"
    )
    summary = result.summary["test_set"]
    assert_allclose(pd.DataFrame(summary["scores"]).T, expected.scores)
    assert_allclose(result.read_table("test_set_confusion"), expected.confusion)
    assert list(summary["scores_by_target"]["a"]) == ["error", "sensitivity", "specificity"]
    assert repr(expected) in result.out
    assert repr(expected) in run_command(f"predict out/model.npz test.csv {options}").err
    predictions = result.read_table("new_predictions")
    highest = predictions.filter(like="decision_score_").idxmax(axis=1)
    assert highest.tolist() == ("decision_score_" + predictions["prediction"]).tolist()
    assert result.read_table("held_out_decision_scores").shape == (24, 3)
    intervals = result.summary["cross_validation"]["intervals"]["balanced_error"]
    assert intervals["estimate"] == pytest.approx(result.summary["balanced_error"])
    assert "low" not in (result.output_directory / "tables/bootstrap_coef.csv").read_text()


def test_new_responses_get_scores_and_prediction_intervals(split, run_fit, run_command):
    x, samples = split("dose", "yield")
    result = run_fit("regress train.csv --target yield,dose --new test.csv")
    model = cb.load("out/model.npz")
    expected = cb.evaluate_test_set(model, x, samples[["dose", "yield"]]).scores_by_target
    scores = pd.DataFrame(result.summary["test_set"]["scores_by_target"]["dose"]).T
    assert_allclose(scores, expected.xs("dose"))
    printed = pd.read_csv(StringIO(run_command("predict out/model.npz test.csv").out))
    for table in (printed, result.read_table("new_predictions")):
        assert_allclose(table["interval_low_dose"], model.predict_interval(x)["low", "dose"])
        assert_allclose(table["interval_high_yield"], model.predict_interval(x)["high", "yield"])


@pytest.mark.parametrize("placeholder", [np.nan, "to be measured"])
def test_new_samples_with_unknown_targets_are_only_predicted(split, run_fit, placeholder):
    x, _ = split("dose")
    x.assign(dose=placeholder).to_csv("test.csv")
    result = run_fit("regress train.csv --target dose --new test.csv")
    assert "test_set" not in result.summary
    assert result.read_table("new_predictions")["prediction"].notna().all()


def test_run_analysis_reports_the_test_set():
    X, labels = cb.datasets.load_wine()
    X, y = X.to_numpy(), pd.factorize(labels)[0]
    counts = {"n_resamples": 0, "repeats": 0}
    result = cb.run_analysis(cb.PLSDA(), X[::2], y[::2], new=X[1::2], new_y=y[1::2] * 1.0, **counts)
    expected = cb.evaluate_test_set(result.model, X[1::2], y[1::2])
    pd.testing.assert_frame_equal(result.test_set.scores, expected.scores)
    assert not result.notes
    assert "Scores on 89 test samples" in result._repr_html_()
    with pytest.raises(cb.InputError, match="the samples in new"):
        cb.run_analysis(cb.PLSDA(), X, y, new_y=y)


@pytest.fixture
def cohorts(study):
    """The study with a numeric `cohort`, of which the second has the last 12 samples."""
    x, samples = study
    samples = samples.assign(cohort=1 + (np.arange(36) >= 24))
    samples.to_csv("samples.csv")
    x[:24].to_csv("train.csv")
    x[24:].to_csv("test.csv")
    return x, samples


@pytest.mark.parametrize("command", ["plsda --target treatment", "regress --target dose,yield"])
def test_condition_equals_a_separate_file_with_its_target_in_the_metadata(
    cohorts, run_fit, command
):
    options = "--adjust age --groups subject --preprocess pqn,log"
    expected = run_fit(f"{command} train.csv samples.csv {options} --new test.csv", "file")
    result = run_fit(f"{command} study.csv samples.csv {options} --test-set cohort=2")
    assert result.summary["test_set"]["n_samples"] == 12
    assert result.out.splitlines()[-1].startswith("Test set of 12 samples: ")
    for name in ("variables", "cross_validation", "new_predictions", "test_set_scores"):
        pd.testing.assert_frame_equal(result.read_table(name), expected.read_table(name))


def test_column_of_the_condition_is_not_fitted(cohorts):
    x, samples = cohorts
    x.join(samples[["treatment", "cohort"]]).to_csv("all.csv")
    dataset = cb.load_dataset("all.csv", target="treatment", test_set="cohort>1")
    assert list(dataset.X) == list(dataset.new.X) == list(x)


def test_condition_selects_the_test_set_of_every_block(cohorts, run_fit):
    x, _ = cohorts
    x.iloc[:, :4].to_csv("first.csv")
    x.iloc[::-1, 4:].to_csv("second.csv")
    options = "--metadata samples.csv --target treatment --keep all --test-set cohort=2"
    result = run_fit(f"multiblock first.csv second.csv {options}")
    assert (result.summary["n_samples"], result.summary["test_set"]["n_samples"]) == (24, 12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--test-set cohort=3", "--test-set matches none"),
        ("--test-set 'cohort>0'", "Every sample"),
        ("--test-set cohort=2 --new test.csv", "either --test-set or --new"),
    ],
)
def test_invalid_test_set_is_rejected(cohorts, run_rejected, options, message):
    assert message in run_rejected(f"plsda study.csv samples.csv --target treatment {options}")


def test_sample_without_a_covariate_is_not_predicted(cohorts, run_fit, run_command):
    x, samples = cohorts
    samples.drop("S30").to_csv("incomplete.csv")
    run_fit("plsda train.csv samples.csv --target treatment --adjust age")
    result = run_command("predict out study.csv incomplete.csv")
    predicted = pd.read_csv(StringIO(result.out), index_col=0)
    assert "Not predicted, for lack of 'age': 'S30'." in result.err
    assert predicted.loc["S30"].isna().all()
    expected = cb.load("out/model.npz").transform(x.drop("S30"), covariates=samples.drop("S30"))
    assert_allclose(predicted["component_1"].drop("S30"), expected[:, 0])
