"""The steps for samples that a predictive model was not fitted to."""

import pandas as pd

from crossblock.analysis.prediction import OutlierCounter, add_intervals, tabulate_predictions
from crossblock.analysis.result import AnalysisResult, Section
from crossblock.analysis.scoring import PredictionScorer
from crossblock.errors import InputError, emit_warning, format_labels
from crossblock.models.predictive import PredictiveModel
from crossblock.models.regression import Regressor
from crossblock.validation.external import ExternalValidation
from crossblock.validation.prediction_interval import calibrate_prediction_interval
from crossblock.validation.results import Regressed

TITLES = {"other_predictions": "Samples of the other classes", "new_predictions": "New samples"}


def predict_samples(result: AnalysisResult[PredictiveModel]) -> None:
    """Predict the new samples, and those of the classes that are not fitted."""
    model, dataset, scores = result.model, result.dataset, []
    if model.within_subject and dataset.other_classes is not None:
        emit_warning(
            "The other classes are not projected: the subjects' means were taken without them."
        )
        return
    for name, samples in zip(TITLES, (dataset.other_classes, dataset.new), strict=True):
        if samples is not None:
            try:
                table = tabulate_predictions(
                    model, samples.X, samples.y, None, samples.adjusted_covariates
                )
            except InputError as error:
                if samples is dataset.new or samples.adjusted_covariates is None:
                    raise
                # Blanks and pooled samples have no age or sex.
                emit_warning("The other classes are not projected. ", error)
                continue
            result.tables[name] = table
            scores.append(table.filter(regex=r"^(component|orthogonal)_\d+$").dropna())
    if scores:
        # For OPLS, the figures number the orthogonal components from 2.
        new = pd.concat(scores).astype(float)
        result.new_scores["x"] = new.set_axis(range(1, new.shape[1] + 1), axis=1)


def add_predictions(result: AnalysisResult[PredictiveModel]) -> None:
    """Calibrate a regression's prediction intervals, and list the predictions with them."""
    model, cv = result.model, result.cross_validation
    if isinstance(model, Regressor) and isinstance(cv, Regressed):
        calibrate_prediction_interval(model, cv)
    for name, title in TITLES.items():
        if name in result.tables:
            result.tables[name] = table = add_intervals(model, result.tables[name])
            displayed = table.filter(regex="^(prediction|observed|interval_)|_outlier$")
            lines = OutlierCounter(table).format_sentences()
            result.sections.append(Section(title, lines, displayed))


def add_test_set(result: AnalysisResult[PredictiveModel]) -> None:
    """Score the new samples if they have a target."""
    new = result.dataset.new
    if new is None or new.target is None:
        return
    scorer = PredictionScorer(result.model, result.options.positive)
    scorer.add_predictions(result.tables["new_predictions"], new.groups)
    for line in scorer.format_caveats():
        emit_warning(f"Test set: {line}")
    if (test_set := scorer.compute_scores()) is None:
        return
    record_test_set(result, test_set, new.groups)
    result.tables["test_set_scores_by_target"] = test_set.scores_by_target
    result.summary["test_set"]["scores_by_target"] = nest_by_target(test_set.scores_by_target)
    if result.model.description.task == "classification":
        result.tables["test_set_confusion"] = test_set.confusion


def record_test_set(
    result: AnalysisResult, test_set: ExternalValidation, new_groups: pd.Series | None
) -> None:
    result.test_set, groups = test_set, result.dataset.groups
    if groups is not None and groups.name is not None and not groups.is_unique:
        _check_groups(groups, new_groups)
    result.tables["test_set_scores"] = test_set.scores
    result.summary["test_set"] = {"n_samples": test_set.n_samples, "scores": test_set.scores.T}
    result.sections.append(Section("Test set", test_set.format_sentences()))
    result.conclusion.append(test_set.format_headline())


def nest_by_target(scores: pd.DataFrame) -> dict[object, pd.DataFrame]:
    """Arrange intervals so that their JSON is indexed by target, score and bound."""
    return {label: scores.xs(label, level="target").T for label in scores.index.unique("target")}


def _check_groups(training: pd.Series, new: pd.Series | None) -> None:
    if new is None:
        emit_warning(
            f"The test set has no '{training.name}', so its intervals assume independent rows."
        )
    elif len(shared := new[new.isin(training)].unique()):
        emit_warning(
            f"The test set shares '{training.name}' {format_labels(shared)} with the training "
            "samples, so its scores are optimistic for new groups."
        )
