"""The scores of a fitted model on a test set."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
lazy from sklearn.pipeline import Pipeline

from crossblock.core import metrics
from crossblock.core.arrays import Array
from crossblock.core.backend import to_host
from crossblock.data.alignment import SampleIndex, get_row_labels, is_default_index
from crossblock.data.labels import find_shared_labels
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import (
    InputError,
    Parameter,
    emit_warning,
    format_count,
    format_labels,
    format_target_label,
)
from crossblock.models import new_rows, options
from crossblock.models.base import Model, render_html_card
from crossblock.models.covariates.coding import read_covariates
from crossblock.models.deflated.regression import PLSCARegression
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.multiblock.inputs import BlocksLike
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel
from crossblock.validation.intervals import CONFIDENCE_LEVEL, Evaluation, Interval
from crossblock.validation.results.predictive import format_target_scores
from crossblock.validation.scores import (
    ClassPredictions,
    LatentPredictions,
    ProfilePredictions,
    ResponsePredictions,
    renumber_units,
    tabulate_confusion,
)

_HEADLINE_SCORES = (
    ("balanced_error", "balanced error"),
    ("correlation", "correlation"),
    ("rmse", "RMSEP"),
)
RESPONSE_SCORES = ("q2", "rmse", "bias", "sep", "slope", "rpd")
RATES = ("sensitivity", "specificity")


@dataclass(frozen=True, repr=False, eq=False)
class ExternalValidation:
    """The result of `evaluate_test_set`. `level` is the confidence level of its intervals."""

    _predictions: ClassPredictions | ResponsePredictions | LatentPredictions
    _targets: pd.Index
    level: float = CONFIDENCE_LEVEL
    positive: Hashable = None

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each score: `estimate`, `low` and `high`.

        A classifier has `balanced_error`, `error` and `auc`, and with `positive` that class's
        `sensitivity` and `specificity`. One response has `q2`, `rmse` (RMSEP), `bias`, `sep`,
        `slope` and `rpd`; several have the means of `q2` and `rmse`. PLSC and PLSCA have the
        `correlation` of the first latent variables, and PLSCA regression `q2` too.
        """
        if isinstance(self._predictions, ResponsePredictions) and len(self._targets) == 1:
            return self.scores_by_target.droplevel("target")
        table = self._evaluation.tabulate_scores(self.level)
        if self.positive is None:
            return table
        rates = self.scores_by_target.xs(self.positive, level="target").loc[list(RATES)]
        return pd.concat([table, rates])

    @cached_property
    def scores_by_target(self) -> pd.DataFrame:
        """Each class's `error`, `sensitivity` and `specificity`, or each response's six scores."""
        names = RESPONSE_SCORES if isinstance(self._predictions, ResponsePredictions) else ()
        return self._evaluation.tabulate_targets(self.level, names)

    @property
    def confusion(self) -> pd.DataFrame:
        """For a classifier, the numbers of samples: observed by predicted classes."""
        if not isinstance(predictions := self._predictions, ClassPredictions):
            raise AttributeError("Only a classifier has a confusion matrix.")
        return tabulate_confusion(predictions.observed, predictions.predicted, self._targets)

    @property
    def n_samples(self) -> int:
        """The number of samples that were scored."""
        predictions = self._predictions
        rows = predictions.x if isinstance(predictions, LatentPredictions) else predictions.observed
        return rows.shape[-1]

    @property
    def _evaluation(self) -> Evaluation:
        return Evaluation([self._predictions], self._targets)

    @property
    def _prefix(self) -> str:
        return f"{100 * self.level:g}% CI "

    def format_headline(self) -> str:
        """The main score, for the verdict."""
        name, title = next(item for item in _HEADLINE_SCORES if item[0] in self.scores.index)
        spec = ".3g" if name == "rmse" else ".2f"
        score = _get_intervals(self.scores)[name].format_estimate(spec, self._prefix)
        return f"Test set of {format_count(self.n_samples, 'sample')}: {title} {score}."

    def format_sentences(self) -> list[str]:
        """The scores and their intervals, as text."""
        subject, prefix = f"On {format_count(self.n_samples, 'sample')}", self._prefix
        scores = _get_intervals(self.scores)
        if isinstance(self._predictions, LatentPredictions):
            correlation = scores["correlation"].format_estimate(prefix=prefix)
            q2 = f"Q2 {scores['q2'].format_estimate(prefix=prefix)}, " if "q2" in scores else ""
            return [f"{subject}: {q2}correlation of the first latent variables {correlation}."]
        by_target = {
            label: _get_intervals(table.droplevel("target"))
            for label, table in self.scores_by_target.groupby(level="target", sort=False)
        }
        if isinstance(self._predictions, ResponsePredictions):
            name = "R2" if self._predictions.baseline is None else "partial R2"
            return [
                f"{subject}, {label}: RMSEP {s['rmse'].format_estimate('.3g', prefix)}, {name} "
                f"{s['q2'].format_estimate('z.3f')}, bias {s['bias'].format_estimate('z.3g')}, "
                f"SEP {s['sep'].format_estimate('.3g')}, slope {s['slope'].format_estimate()}, "
                f"RPD {s['rpd'].format_estimate()}."
                for label, s in by_target.items()
            ]
        error, confusion = scores["balanced_error"], self.confusion.to_numpy()
        chance = f"{1 - 1 / len(self._targets):.2f}"
        class_errors = {
            label: s["error"] for label, s in by_target.items() if pd.notna(s["error"].estimate)
        }
        lines = [
            f"{subject}: balanced error {error.format_against_chance(chance, prefix)}, AUC "
            f"{scores['auc'].format_estimate()}, {confusion.sum() - confusion.trace():,} "
            "misclassified.",
            f"Error by class{format_target_scores(class_errors)}",
        ]
        if self.positive is not None:
            lines.append(f"That is {format_rates(self.scores_by_target, self.positive)}")
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.format_sentences())

    def _repr_html_(self) -> str:
        title = f"Test set of {format_count(self.n_samples, 'sample')}"
        return render_html_card(title, self.scores, f"The confidence level is {self.level:g}.")


def _get_intervals(table: pd.DataFrame) -> dict[str, Interval]:
    return {name: Interval(*values) for name, *values in table.itertuples()}


def format_rates(scores_by_target: pd.DataFrame, positive: Hashable) -> str:
    """Return the end of a sentence on the sensitivity and specificity of class `positive`."""
    scores = _get_intervals(scores_by_target.xs(positive, level="target"))
    phrases = (f"{name} {scores[name].format_estimate()}" for name in RATES)
    return f"{' and '.join(phrases)} for '{format_target_label(positive)}'."


def evaluate_test_set(
    model: BaseEstimator,
    X: TableLike,
    y: TableLike,
    *,
    groups: ColumnLike | None = None,
    covariates: TableLike | None = None,
    positive: Hashable = None,
    level: float = CONFIDENCE_LEVEL,
) -> ExternalValidation:
    """Score a fitted model on samples that took no part in fitting or choosing it.

    Parameters
    ----------
    model : a fitted crossblock model, or a fitted Pipeline that ends in one
    X, y : the test samples, as for the model's `fit`
    groups : (n_samples,), optional
        The subject of each row. The intervals then treat subjects, not rows, as independent.
    covariates : table of shape (n_samples, n_covariates), optional
        Those that the model was adjusted for. Q2 and RPD are then relative to their prediction.
    positive : a class, optional
        Adds that class's sensitivity and specificity to `scores`.
    level : float
        The confidence level.

    Returns
    -------
    ExternalValidation
        It has `scores`, `scores_by_target` and, for a classifier, `confusion`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> model = cb.PLSDA().fit(X[::2], y[::2])
    >>> result = cb.evaluate_test_set(model, X[1::2], y[1::2])
    >>> result.scores.loc["balanced_error"].round(2).to_dict()
    {'estimate': 0.03, 'low': 0.01, 'high': 0.09}
    """
    options.validate_level(level, "level")
    labels = get_row_labels(X)
    if not isinstance(model, Model) and isinstance(model, Pipeline):
        model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
    if not isinstance(model, PredictiveModel | DescriptiveModel | MultiblockPLSDA):
        raise InputError(
            "evaluate_test_set takes a fitted crossblock model, or a Pipeline that ends in one, "
            f"not {type(model).__name__}."
        )
    target_model = model._first_block if isinstance(model, MultiblockPLSDA) else model
    targets = target_model._responses if isinstance(target_model, PredictiveModel) else pd.Index([])
    _validate_positive(positive, targets if isinstance(target_model, Classifier) else pd.Index([]))
    predictions: ClassPredictions | ResponsePredictions | LatentPredictions
    if isinstance(model, MultiblockPLSDA):
        predictions = _predict_blocks(model, X, y, groups, covariates)
    else:
        samples = SampleIndex(np.shape(cast(Array, X))[0], labels).inherit_labels(y)
        predictions = _predict_samples(model, X, y, samples, groups, covariates)
    return ExternalValidation(predictions, targets, level, positive)


def _validate_positive(positive: Hashable, classes: pd.Index) -> None:
    if positive is not None and positive not in classes:
        raise InputError(
            Parameter("positive"),
            f" is {positive!r}, but the model's classes are: {format_labels(classes) or 'none'}.",
        )


def _predict_blocks(
    model: MultiblockPLSDA,
    X: BlocksLike,
    y: TableLike,
    groups: ColumnLike | None,
    covariates: TableLike | None,
) -> ClassPredictions:
    """The samples are those of any block, and each is scored on the blocks that it has."""
    projection = model._project_blocks(X, covariates)
    samples = projection.samples.inherit_labels(y)
    _warn_of_training_samples(samples.labels, model._fitted.samples)
    values = model._apply_average(projection, model.distance_)
    units = samples.factorize_column(groups, "groups")
    return _classify_samples(model._first_block._encode_y(y, samples), values, units)


def _predict_samples(
    model: PredictiveModel | DescriptiveModel,
    X: TableLike,
    y: TableLike,
    samples: SampleIndex,
    groups: ColumnLike | None,
    covariates: TableLike | None,
) -> ClassPredictions | ResponsePredictions | LatentPredictions:
    _warn_of_training_samples(samples.labels, model._fitted.samples)
    groups = samples.factorize_column(groups, "groups")
    units = None if groups is None else renumber_units(groups)
    covariates = None if covariates is None else read_covariates(covariates, samples)
    if isinstance(model, DescriptiveModel):
        x_scores, Y = model.transform(X, covariates=covariates), samples.align_rows(y, "y")
        pair = (x_scores, model.transform_y(Y, covariates=covariates))
        x_first, y_first = (to_host(scores)[:, 0] for scores in pair)
        if isinstance(model, PLSCARegression):
            errors = model._compute_squared_errors(X, Y, covariates)
            return ProfilePredictions(x_first, y_first, *errors, units=units)
        return LatentPredictions(x_first, y_first, units=units)
    observed, scores = model._encode_y(y, samples), model._project_rows(X, groups, covariates)
    if isinstance(model, Classifier):
        return _classify_samples(observed, model._compute_class_scores(scores, None), units)
    fitted = model._fitted
    added = new_rows.predict_from_covariates(fitted, samples, groups, covariates)
    predicted = new_rows.predict_from_scores(fitted, scores, None) + added
    baseline = None if covariates is None else (added + fitted.components.y_mean).T
    return ResponsePredictions(observed, predicted.T, baseline, units=units)


def _classify_samples(indicators: Array, values: Array, units: Array | None) -> ClassPredictions:
    """`indicators` are the observed classes, and `values` those of the rule; both are (k, n)."""
    margins = metrics.compute_margins(values)
    return ClassPredictions(indicators.argmax(axis=0), values.argmax(axis=0), margins, units=units)


def _warn_of_training_samples(labels: pd.Index | None, training: SampleIndex) -> None:
    if labels is None or training.labels is None or is_default_index(labels):
        return
    if len(shared := labels[find_shared_labels(labels, training.index)]):
        emit_warning(
            f"{len(shared):,} of the {len(labels):,} test samples have the label of a training "
            f"sample ({format_labels(shared)}). If they are the same samples, the scores are not "
            "held-out."
        )
