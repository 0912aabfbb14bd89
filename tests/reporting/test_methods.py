import re
from dataclasses import replace

import numpy as np
import pytest

import crossblock as cb
from crossblock.reporting.content import ReportContent
from crossblock.reporting.methods import REFERENCES, describe_methods

X, y = cb.datasets.load_wine()
SUBJECTS = np.arange(178) % 60


@pytest.mark.filterwarnings("ignore:Cross-validation selected")
def test_paragraph_states_what_was_run():
    data = cb.PLSDA("auto", scale="pareto", impute="minimum"), X, y
    cv = cb.cross_validate(*data, cv=4, repeats=2, groups=SUBJECTS)
    test = cb.permutation_test(*data, n_resamples=49, groups=SUBJECTS)
    boot = cb.bootstrap(*data, n_resamples=12, confidence_level=0.9, groups=SUBJECTS)
    model = data[0].fit(X, y)
    paragraph, _ = describe_methods(ReportContent(model, cv=cv, test=test, boot=boot))
    for phrase in [
        "In 178 samples, we related 13 variables (X) to 3 classes",
        "half its variable's training minimum",
        "Pareto-scaled",
        f"had {model.n_components_} components",
        "We chose the number of components by cross-validation",
        "within 0.25 standard errors of the lowest class-balanced Brier loss",
        "minus the highest score of another",
        "4-fold cross-validation, repeated 2 times, with the samples of a group held out together",
        "tuned and fitted on the training samples alone",
        f"error rate was {cv.model_scores['balanced_error']:.2f} (chance 0.67)",
        "49 permutations of whole groups and within them",
        "p = 0.02",
        "12 bootstrap samples (Efron and Tibshirani 1993), drawing whole groups",
        "coefficients' errors were divided by the square",
    ]:
        assert phrase in paragraph
    assert "± 1.64" not in paragraph
    paragraph, _ = describe_methods(ReportContent(model, boot=replace(boot, caveat=None)))
    assert "drawn within classes" in paragraph
    assert "90% confidence intervals are the estimate ± 1.64 standard errors" in paragraph


def test_paragraph_claims_nothing_that_was_not_run():
    paragraph, references = describe_methods(ReportContent(cb.PLSDA().fit(X, y)))
    assert not re.search("cross-validation|permutation|bootstrap|preprocess|chose", paragraph)
    assert "not tested against chance" in paragraph
    assert references == [REFERENCES["Barker and Rayens 2003"]]


@pytest.mark.parametrize(
    ("model", "target", "phrase"),
    [
        (cb.OPLSDA(2), y == "cultivar 1", "1 predictive and 2 orthogonal components"),
        (cb.OPLSRegression(), X["ash"], "orthogonal partial least squares (OPLS) regression"),
        (cb.SparsePLSDA(keep=[3, 1]), y, "2 components, which kept 3 and 1 variables"),
        (
            cb.SparsePLSRegression(1, keep=2, variable_groups=np.arange(13) // 3, l1_ratio=0.5),
            X["ash"],
            "kept 2 groups of variables (within-group L1 share of 0.5; Liquet",
        ),
        (
            cb.PLSRegression(preprocess="clr, SNV,savgol:5:2:1"),
            X["ash"],
            "1989). We applied a Savitzky-Golay filter (window 5, degree 2, derivative 1;",
        ),
        (cb.PLSC(scale="none"), y, "centred but not scaled"),
        (cb.PLSCA(x_coding="ordinal"), y, "In Y, we coded 1 variable as indicators of levels"),
    ],
)
def test_each_variant_is_described_and_all_that_it_cites_is_listed(model, target, phrase):
    paragraph, references = describe_methods(ReportContent(model.fit(X, target)))
    assert phrase in paragraph
    cited = re.findall(r"[(;] ?([^\s(;]+)[^(;)]* ((?:19|20)\d\d)(?=[;)])", paragraph)
    listed = [re.match(r"(\S+).*?\((\d{4})\)", entry).groups() for entry in references]
    assert sorted(cited) == sorted(listed) != []


@pytest.mark.parametrize("model", [cb.PLSDA(), cb.PLSC(), cb.PLSCA(x_coding="ordinal")])
def test_imputation_is_mentioned_only_with_missing_values(model):
    incomplete = X.copy()
    incomplete.iloc[150, 5] = np.nan
    assert "missing" not in describe_methods(ReportContent(model.fit(X, y), X))[0]
    assert (
        "Each missing value"
        in describe_methods(ReportContent(model.fit(incomplete, y), incomplete))[0]
    )


@pytest.mark.filterwarnings("ignore:Cross-validation selected")
@pytest.mark.parametrize(("size", "best"), [("auto", True), (2, False)])
def test_statistic_is_described_and_its_value_is_not_quoted(size, best):
    model = cb.PLSDA(size, distance="auto").fit(X, y == "cultivar 1")
    test = cb.permutation_test(model, X, y == "cultivar 1", n_resamples=19)
    paragraph, _ = describe_methods(ReportContent(model, test=test))
    assert ("best AUC among the candidate models" in paragraph) == best
    assert "after subtracting each fold's training class shares" in paragraph
    assert (
        "class shares"
        not in describe_methods(ReportContent(model, test=replace(test, centred=False)))[0]
    )
    assert not re.search("observed|held-out AUC", paragraph)


def test_test_of_later_components_is_described():
    data = cb.PLSC(2), X.iloc[:, :6], X.iloc[:, 6:]
    test = cb.permutation_test(*data, n_resamples=19)
    assert (
        "discounted for the dimensions"
        in describe_methods(ReportContent(data[0].fit(*data[1:]), test=test))[0]
    )


def test_automatic_imputation_is_described_only_with_missing_values():
    model = cb.PLSDA(impute="auto").fit(X, y)
    assert "We chose" not in describe_methods(ReportContent(model, X))[0]
    censored = X.mask(X.quantile(0.3) > X)
    paragraph, _ = describe_methods(ReportContent(model.fit(censored, y), censored))
    assert "We chose the imputation by cross-validation" in paragraph
    assert ("half its variable's training minimum" in paragraph) == (model.impute_ == "minimum")
