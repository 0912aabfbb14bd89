"""Each input error gives one paragraph, whose remedy is in the command's terms."""

import numpy as np
import pytest

PLSDA = "plsda study.csv samples.csv --target treatment"


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        ("plsdaa study.csv", "plsda"),
        ("plsda study.csv", "needs --target COLUMN"),
        ("plsda --target treatment", "needs its data file"),
        ("plsc study.csv study.csv --exclude v1 v2", "No option takes 'v2'"),
        (f"{PLSDA} --classes a b", "no file 'b'. If it belongs to an option, put commas"),
        ("predict model.npz study.csv", "with > FILE"),
        ("plsc study.csv study.csv samples.csv", "'samples.csv' needs an option before it"),
        (f"{PLSDA} --repeats many", "is not an integer."),
        (f"{PLSDA} --l1-ratio half", "is not a number of at least 0"),
        (f"{PLSDA} --l1-ratio 1", "below 1"),
        (f"{PLSDA} --permutations 0.05", '"0.05" is not an integer.'),
        (f"{PLSDA} --components 2.5", "neither an integer nor auto."),
        (f"{PLSDA} --skip-rows -1", "at least 0"),
        (f"{PLSDA} --folds", "--folds requires an argument"),
        ("plsc study.csv --components two", "neither an integer nor all."),
        (f"{PLSDA} --permutation 9", "--permutations"),
        (f"{PLSDA} --components two", "neither an integer nor auto."),
        (f"{PLSDA} --components 0", "at least 1"),
        (f"{PLSDA} --bootstraps 1", "or 0 to skip"),
        (f"{PLSDA} --jobs 0", "--jobs"),
        (f"{PLSDA} --distance euclid", "centroid"),
        ("plsda study.csv samples.csv --target treatmnt", "Did you mean 'treatment'?"),
        ("plsda absent.csv --target treatment", "absent.csv"),
        ("plsda study.csv samples.csv --target age", "crossblock regress"),
        ("regress study.csv samples.csv --target site", "crossblock plsda"),
        (f"{PLSDA} --positive d", "no class 'd'"),
        (f"{PLSDA} --folds 37", "Set --folds to a number from 2 to 36"),
        (f"{PLSDA} --strata treatment", "constant within each stratum"),
        (f"{PLSDA} --keep 13", "--keep is 13"),
        (f"{PLSDA} --keep few", "--keep takes"),
        (f"{PLSDA} --keep 2,2 --components 3", "--keep has 2 values"),
        (f"{PLSDA} --keep 2 --orthogonal 1", "cannot be combined"),
        (f"{PLSDA} --keep 2 --keep-grid 1,2", "--keep auto"),
        (f"{PLSDA} --l1-ratio 0.5", "--variable-groups"),
        (f"{PLSDA} --variable-groups samples.csv", "takes two"),
        (f"{PLSDA} --orthogonal 1", "Select two classes"),
        (f"{PLSDA} --orthogonal 1 --components 3", "Leave out --components"),
        ("regress study.csv samples.csv --target dose,age --orthogonal 1", "out --orthogonal"),
        ("regress study.csv samples.csv --target dose,age --keep 2 --keep-y 3", "--keep-y is 3"),
        (f"{PLSDA} --within-subject", "--groups"),
        (f"{PLSDA} --within-subject --groups treatment", "leave out --within-subject"),
        (f"{PLSDA} --preprocess smooth", "savgol"),
        (f"{PLSDA} --drop-samples S03:S35", "only 1 sample"),
        ("plsc study.csv", "--x-columns"),
        ("project study.csv", "--variables"),
        ("project study.csv --x study.csv", "study.csv"),
    ],
)
def test_invalid_command_line_is_rejected(line, expected_text, study, run_rejected):
    assert expected_text in run_rejected(f"{line} --out out")


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("counts.csv tasting.csv", "--x-coding"),
        ("tasting.csv counts.csv", "--y-coding"),
        ("tasting.csv --x-columns color --supplementary counts.csv", "--supplementary-coding"),
    ],
)
def test_count_tables_require_coding_flag(line, option, tasting, run_rejected):
    tasting[[]].assign(x_coding=np.arange(30) ** 2, b=np.arange(30) % 13).to_csv("counts.csv")
    message = run_rejected(f"plsca {line}")
    assert f"Set {option} to 'counts'" in message
    assert "'x_coding'" in message


def test_incompatible_model_is_rejected(study, run_fit, run_rejected):
    run_fit(f"{PLSDA} --components 1")
    assert "crossblock predict" in run_rejected("project out/model.npz --x study.csv")
    assert "--target" in run_rejected("predict out/model.npz study.csv --positive a")
    assert "lacks 12" in run_rejected("predict out/model.npz samples.csv")


def test_output_directory_is_accepted_as_model_path(
    study, tasting, run_fit, run_command, run_rejected
):
    run_fit(f"{PLSDA} --components 1")
    assert (
        run_command("predict out study.csv").out
        == run_command("predict out/model.npz study.csv").out
    )
    run_fit("plsca tasting.csv --x-columns color,origin --y-columns fruity,woody", "wines")
    result = run_command("project wines --x tasting.csv --columns price")
    assert "Projected 30 samples of X." in result.out
    assert "--columns and --coding apply only to --variables" in result.err
    assert "--out" in run_rejected("project wines --x tasting.csv --out wines")


def test_swapped_files_emit_warning(study, run_fit):
    x, samples = study
    samples[["treatment", "age"]].to_csv("samples.csv")
    assert "name it first" not in run_fit(f"{PLSDA} --components 1").err
    swapped = run_fit(
        "plsda samples.csv study.csv --target treatment --covariates v0 --components 1"
    )
    assert f"The {x.shape[1]} columns of study.csv are not fitted" in swapped.err
