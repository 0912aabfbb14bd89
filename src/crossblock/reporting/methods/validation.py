"""The methods sentences on the validation of a model."""

import math
from collections.abc import Iterator

from scipy.special import ndtri

from crossblock.core.variables.stability import MIN_FREQUENCY, PAIR_COUNT
from crossblock.errors import format_count
from crossblock.models.deflated.canonical import describe_selection
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.plsda import Classifier
from crossblock.plot.accessors import format_statistic_name
from crossblock.plot.labels import truncate_label
from crossblock.reporting.content import ReportContent
from crossblock.reporting.methods.model import join_phrases, list_tuned_parameters
from crossblock.validation.intervals import Interval
from crossblock.validation.results import Classified, ProfilesRegressed, Regressed

MEASURES = {"r": "Pearson's r", "eta": "the correlation ratio η", "V": "Cramér's V"}


def describe_validation(content: ReportContent) -> Iterator[str]:
    yield from _describe_cross_validation(content)
    if content.block_comparison is not None:
        yield "We compared the model with a PLS-DA of each block alone, on the same folds."
    if content.test_set is not None:
        count = format_count(content.test_set.n_samples, "sample")
        yield f"The final model was also scored on a separate test set of {count}."
    yield from _describe_test(content)
    yield from _describe_variable_tests(content)
    yield from _describe_bootstrap(content)
    yield from _describe_latent_variables(content)
    yield from _describe_covariates(content)


def _describe_cross_validation(content: ReportContent) -> Iterator[str]:
    if (cv := content.cv) is None:
        return
    scheme = "leave-one-out" if cv.n_folds == len(cv.samples) else f"{cv.n_folds}-fold"
    scheme += " cross-validation"
    if cv.n_repeats > 1:
        scheme += f", repeated {cv.n_repeats} times"
    if cv.grouped:
        scheme += ", with the samples of a group held out together"
    yield (
        f"Performance was estimated by {scheme}; in each fold, the model was "
        f"{'tuned and fitted' if content.is_nested else 'fitted'} on the training samples alone."
    )
    q2_name = "partial Q²" if cv.covariates else "Q²"
    intervals = {name: Interval(*row) for name, *row in cv.confidence_interval().itertuples()}
    scores = {name: value.format_estimate(prefix="95% CI ") for name, value in intervals.items()}
    if isinstance(cv, Classified):
        error = intervals["balanced_error"]
        yield (
            f"The held-out balanced error rate was {error.estimate:.2f} (chance {cv.chance:.2f}), "
            f"95% CI {error.format_bounds()}, and the area under the ROC curve (AUC) was "
            f"{intervals['auc'].format_estimate('.3f', '95% CI ')}."
        )
        if cv.observed.nunique() > 2:
            yield (
                "The AUC is the mean over the classes, each ranked against the rest by the rule's "
                "score for that class minus the highest score of another."
            )
    elif isinstance(cv, ProfilesRegressed):
        yield f"The held-out {q2_name}, the share of Y's inertia predicted, was {scores['q2']}."
    elif not isinstance(cv, Regressed):
        first = scores["correlation"]
        yield f"The held-out correlation of the first pair of latent variables was {first}."
    elif cv.observed.shape[1] > 1:
        yield f"The held-out {q2_name}, averaged over the responses, was {scores['q2']}."
    else:
        rmse = intervals["rmse"].format_estimate(".3g", "95% CI ")
        yield f"The held-out {q2_name} was {scores['q2']}, and the root mean squared error {rmse}."
    yield (
        f"Confidence intervals (CI) came from each {'group' if cv.grouped else 'sample'}'s "
        "influence on the score, with the variance doubled because samples both train and test."
    )


def _describe_test(content: ReportContent) -> Iterator[str]:
    if (test := content.test) is None:
        yield "The model was not tested against chance."
        return
    draws = f"{format_count(len(test.null_distribution), 'permutation')} {test.scheme}"
    pvalue = f"p = {test.pvalue:.3g}"
    if test.components is None:
        yield f"The model was tested against {draws} (Ojala and Garriga 2010): {pvalue}."
        # The statistic's value is omitted, so that it is not quoted as the model's AUC or Q².
        name = format_statistic_name(test).removeprefix("best ")
        if list_tuned_parameters(content.model):
            name = f"best {name} among the candidate models, for real and permuted data alike,"
        yield f"The test statistic was the {name} in a separate cross-validation."
        if (
            isinstance(content.model, Classifier | MultiblockPLSDA)
            and len(content.model.classes_) > 2
            and not test.covariates
        ):
            yield "It ranked each class by its margin over the highest-scoring other class."
        elif test.centred:
            yield "Its predictions were ranked after subtracting each fold's training class shares."
    else:
        if content.model.description.variant == "correspondence":
            draws += ", which moved the row profiles of Y and left its row totals"
        result = f"observed {test.statistic:.3g}, {pvalue}"
        yield f"The {test.statistic_name} was tested against {draws}: {result}."
        if describe_selection(content.model):
            yield "Every permutation selected its own variables."
        if len(test.components) > 1 and content.model.get_params().get("contrasts") is None:
            yield (
                "Each later component was tested by the first singular value left after projecting "
                "out the earlier ones, discounted for the dimensions that they took; no p was "
                "allowed below that of an earlier component."
            )
    if test.covariates:
        yield (
            "The permutations moved the residuals from the covariates, within the levels of any "
            "categorical ones (Freedman and Lane 1983)."
        )
    if not math.isnan(test.pvalue_without_outliers):
        yield (
            f"The overall p is the larger of those with all samples "
            f"({test.pvalue_with_outliers:.3g}) and "
            f"without {format_count(len(test.outliers), 'gross outlier')} "
            f"({test.pvalue_without_outliers:.3g})."
        )
    if content.verdict.beats_chance is False:
        yield "The model was no better than chance."


def _describe_variable_tests(content: ReportContent) -> Iterator[str]:
    if (test := content.test) is not None:
        description = content.model.description
        statistic = "inertia" if description.variant == "correspondence" else "squared correlation"
        yield (
            f"Each variable's total {statistic} with the "
            f"{'target' if description.is_predictive else 'other table'} was standardised and "
            "tested against the same permutations, pooled over the variables; we controlled the "
            "false discovery rate (q; Benjamini and Hochberg 1995) and the family-wise error "
            "(Westfall and Young 1993)."
        )
        if "fold_change" in test._variable_results.get_table("x"):
            yield (
                "Fold changes are ratios of class means after preprocessing, geometric after a "
                "logarithm."
            )
    if content.stability is not None:
        yield (
            f"Stable variables were selected by one sparse component in at least "
            f"{MIN_FREQUENCY:.0%} of {PAIR_COUNT} complementary pairs of half-samples (Shah and "
            "Samworth 2013)."
        )


def _describe_bootstrap(content: ReportContent) -> Iterator[str]:
    if (boot := content.boot) is None:
        return
    description, estimates = content.model.description, "the factor scores"
    if description.is_predictive:
        prefix = "the predictive component's " if description.variant == "orthogonal" else ""
        estimates = f"{prefix}variable importance in projection (VIP) and of the coefficients"
    scheme = ", drawn within classes" if description.task == "classification" else ""
    if (content.cv and content.cv.grouped) or (content.test and "groups" in content.test.scheme):
        scheme = ", drawing whole groups"
    if content.model._design is not None:
        scheme += ", stratified by the design"
    if list_tuned_parameters(content.model):
        scheme += ", with the tuned settings held fixed"
    draws = format_count(boot.n_resamples, "bootstrap sample")
    yield f"Standard errors of {estimates} came from {draws} (Efron and Tibshirani 1993){scheme}."
    if description.is_predictive:
        yield (
            "Because the draws shrink, the coefficients' errors were divided by the square of the "
            "draws' mean projection on the estimate, kept between 0.5 and 1."
        )
        if not boot.caveat:
            yield (
                f"Their {100 * boot.confidence_level:g}% confidence intervals are the estimate ± "
                f"{ndtri((1 + boot.confidence_level) / 2):.2f} standard errors."
            )


def _describe_latent_variables(content: ReportContent) -> Iterator[str]:
    if (latent := content.latent) is None:
        return
    draws = format_count(latent.n_resamples, "bootstrap refit")
    if "low" in latent.correlations:
        yield (
            f"Intervals of correlations with the latent variables came from {draws}, on Fisher's "
            "z, and were extended by the bootstrap's bias."
        )
    if content.means is not None and latent.n_resamples > 1:
        yield f"Confidence regions of group means came from {draws}, with Hotelling's radius."


def _describe_covariates(content: ReportContent) -> Iterator[str]:
    if content.covariates is None:
        return
    checked = content.covariates.index.unique().difference(
        content.model.covariates_.index, sort=False
    )
    if not (names := [truncate_label(name, 40) for name in checked]):
        return
    subject = join_phrases(names) if len(names) <= 6 else format_count(len(names), "covariate")
    measures = join_phrases([MEASURES[name] for name in content.covariates["measure"].unique()])
    yield (
        f"We checked {subject} for confounding by {measures}, but did not adjust the model for "
        f"{'them' if len(names) > 1 else 'it'}."
    )
