"""The table of a predictive model's results for new samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crossblock.analysis.notes import suppress_notes
from crossblock.core.arrays import Array
from crossblock.core.metrics import compute_margins
from crossblock.data.alignment import SampleIndex, is_default_index
from crossblock.data.dataset import Block, ColumnRoles, Dataset, Selector
from crossblock.data.import_log import TruncatedNameList
from crossblock.errors import InputError, emit_warning, format_count, format_labels
from crossblock.io import ReadOptions, load_dataset, stream_datasets
from crossblock.io.missing_values import find_empty_rows
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.new_rows import predict_baseline
from crossblock.models.opls import OrthogonalModel
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel


def predict_files(
    model: PredictiveModel,
    paths: Sequence[Path],
    options: ReadOptions,
    target: Selector,
    groups: str | None,
) -> Iterator[tuple[pd.DataFrame, Dataset]]:
    """Yield the predictions for each chunk of the files, and the chunk, with the log so far."""
    groups = groups if target or model.within_subject else None
    roles = replace(create_roles(model, target, groups), variables=model.variables_.tolist())
    if model.within_subject:  # A subject's rows may be in any chunk.
        chunks = iter([load_dataset(paths, roles, options)])
    else:
        chunks = stream_datasets(paths, roles, options)
    for chunk in chunks:
        observed = chunk.target
        if observed is not None and not roles.classes:
            observed = order_responses(pd.DataFrame(observed), model.y_loadings_.index)
        covariates = chunk.adjusted_covariates
        yield tabulate_predictions(model, chunk.X, observed, chunk.groups, covariates), chunk


def create_roles(
    model: PredictiveModel | MultiblockPLSDA, target: Selector, groups: str | None
) -> ColumnRoles:
    """The roles that read new samples as those of `model` were read."""
    classes = model.classes_ if isinstance(model, Classifier | MultiblockPLSDA) else ()
    return ColumnRoles(
        task=model.description.task,
        target=target,
        classes=[str(label) for label in classes],
        groups=groups,
        covariate_labels=model._covariate_labels,
        checkboxes=model._checkboxes,
        quantities=model._quantities,
    )


def order_responses(observed: pd.DataFrame, responses: pd.Index) -> pd.DataFrame:
    """Return the `observed` columns in the model's order. A single one may have any name."""
    is_positional = len(responses) == 1 or is_default_index(observed.columns)
    if is_positional and len(responses) == observed.shape[1]:
        return observed
    names, observed = responses.astype(str), observed.rename(columns=str)
    if set(observed.columns) != set(names):
        raise InputError(
            f"The model predicts {format_labels(names)}, but the new samples' target is "
            f"{format_labels(observed.columns)}. Name the same columns."
        )
    return observed[names]


@suppress_notes("Nothing is observed of sample")  # Their output rows are empty instead.
def tabulate_predictions(
    model: PredictiveModel,
    X: Block,
    observed: ArrayLike | None = None,
    groups: pd.Series | None = None,
    covariates: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return each sample's prediction and scores, and any probabilities and diagnostics."""

    def tabulate_responses(prefix: str, values: ArrayLike) -> pd.DataFrame:
        values = np.asarray(values).reshape(len(X), -1)
        names = [f"{prefix}_{name}" for name in model.y_loadings_.index]
        return pd.DataFrame(values, columns=[prefix] if values.shape[1] == 1 else names)

    orthogonal = margins = None
    is_empty = find_empty_rows(X)  # the model would predict the training means for these
    if covariates is not None and not model.within_subject:
        covariates, is_incomplete = fill_covariates(covariates)
        is_empty = is_empty | is_incomplete
    design: dict[str, Any] = {"groups": groups, "covariates": covariates}
    if isinstance(model, Classifier):
        values = model.decision_function(X, **design)
        margins = compute_margins(values.T).T if values.ndim > 1 else np.outer(values, [-1, 1])
        predicted = model.classes_[margins.argmax(axis=1)]
    else:
        predicted = model.predict(X, **design)
    if isinstance(model, OrthogonalModel):
        orthogonal = model.transform_orthogonal(X, **design)
    scores = tabulate_scores(model.transform(X, **design), orthogonal)
    parts = [tabulate_responses("prediction", predicted), scores]
    if isinstance(model, Classifier) and model.distance_ == "calibrated":
        parts.append(tabulate_responses("probability", model.predict_proba(X, **design)))
    if model.outlier_limits:
        parts.append(model.diagnostics(X, **design))
    if covariates is not None and margins is None:
        baseline = predict_baseline(model._fitted, SampleIndex(len(X), X.index), groups, covariates)
        parts.append(tabulate_responses("covariate_prediction", baseline))
    table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    if is_empty.any():
        table = table[~is_empty].astype(object).reindex(table.index)
    if observed is not None:
        table = table.join(tabulate_responses("observed", observed))
    if margins is not None:
        table = table.join(tabulate_responses("decision_score", margins)[~is_empty])
    return add_intervals(model, table.set_axis(X.index.rename("id")))


def fill_covariates(covariates: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """Return `covariates` with placeholders, and the mask of the rows that cannot be predicted.

    An export's blanks and pooled QCs have no age. If no row is complete, the model rejects them.
    """
    is_missing = covariates.isna()
    is_incomplete = is_missing.any(axis=1).to_numpy()
    if is_incomplete.any() and not is_incomplete.all():
        emit_warning(
            f"Not predicted, for lack of {format_labels(covariates.columns[is_missing.any()])}: "
            f"{format_labels(covariates.index[is_incomplete])}."
        )
        covariates = covariates.ffill().bfill()
    return covariates, is_incomplete


def add_intervals(model: PredictiveModel, table: pd.DataFrame) -> pd.DataFrame:
    """Append the bounds of the predictions in `table`, if `model` has prediction intervals."""
    if (half_widths := model._fitted.interval_half_widths) is None:
        return table
    predicted = table.filter(regex="^prediction").astype(float)
    bounds = {
        name.replace("prediction", f"interval_{end}", 1): predicted[name] + sign * half_width
        for name, half_width in zip(predicted, half_widths, strict=True)
        for end, sign in (("low", -1), ("high", 1))
    }
    return table.assign(**bounds)


def tabulate_scores(scores: ArrayLike, orthogonal: ArrayLike | None = None) -> pd.DataFrame:
    """Return the scores under names that need no second header row."""
    parts = {"component": pd.DataFrame(scores), "orthogonal": pd.DataFrame(orthogonal)}
    names = [f"{kind}_{h + 1}" for kind, part in parts.items() for h in range(part.shape[1])]
    return pd.concat([p for p in parts.values() if p.shape[1]], axis=1).set_axis(names, axis=1)


class OutlierCounter:
    """Counts the samples beyond the model's outlier limits, in tables of predictions."""

    def __init__(self, *tables: pd.DataFrame) -> None:
        self._outliers, self._sample_count = TruncatedNameList(), 0
        for table in tables:
            self.add_predictions(table)

    def add_predictions(self, table: pd.DataFrame) -> None:
        self._outliers.add_names(table.index[table.filter(regex="^(t2|q)_outlier$").any(axis=1)])
        self._sample_count += len(table)

    def format_sentences(self) -> list[str]:
        if not (outliers := self._outliers).count:
            return []
        return [
            f"{outliers.count:,} of {format_count(self._sample_count, 'sample')} "
            f"{'is' if outliers.count == 1 else 'are'} unlike the training data, and so predicted "
            f"less reliably: {outliers}. Each of the two limits, T2 and Q, also flags about 5% of "
            "ordinary samples."
        ]
