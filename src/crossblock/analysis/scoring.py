"""Scoring tables of predictions against known targets, which may arrive in chunks."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.data.alignment import is_default_index
from crossblock.data.labels import find_shared_labels
from crossblock.data.selectors import NameIndex
from crossblock.errors import format_count, format_labels, format_target_label
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel
from crossblock.validation.external import ExternalValidation
from crossblock.validation.scores import ClassPredictions, ResponsePredictions, renumber_units


def find_class(name: object, classes: Iterable[Hashable]) -> Hashable:
    """Return the class that `name` denotes, or None if `name` is None."""
    if name is None:
        return None
    by_text = _index_by_text(labels := list(classes))
    return labels[by_text[NameIndex(by_text, "the model", "class").get_name(str(name))]]


def _index_by_text(classes: list[Hashable]) -> dict[str, int]:
    """The class 1.0 may be written "1" or "1.0"."""
    return {to_text(c): i for to_text in (format_target_label, str) for i, c in enumerate(classes)}


class PredictionScorer:
    """Collects the numbers that scoring needs from the tables of `tabulate_predictions`."""

    def __init__(self, model: PredictiveModel | MultiblockPLSDA, positive: object) -> None:
        model = model._first_block if isinstance(model, MultiblockPLSDA) else model
        self._targets, self._is_classifier = model.y_loadings_.index, isinstance(model, Classifier)
        self._positive = find_class(positive, self._targets)
        self._training_ids = model.x_scores_.index.astype(str).unique()
        self._sample_count = self._training_count = 0
        self._unknown_classes: dict[str, None] = {}
        # For each chunk: the observed target, and the (k, n) predictions or decision scores.
        self._chunks: list[tuple[Array, Array]] = []
        self._groups: list[pd.Series] = []
        self._baselines: list[Array] = []  # what any covariates predict alone

    def add_predictions(self, table: pd.DataFrame, groups: pd.Series | None = None) -> None:
        observed = table.filter(regex="^observed")
        values = table.filter(regex="^decision_score" if self._is_classifier else "^prediction")
        rows = np.flatnonzero(observed.notna().all(axis=1) & values.notna().all(axis=1))
        self._sample_count += len(rows)
        if not is_default_index(table.index):
            ids = table.index[rows].astype(str)
            self._training_count += int(find_shared_labels(ids, self._training_ids).sum())
        if self._is_classifier:
            codes = self._encode_classes(observed.iloc[rows, 0])
            rows, target = rows[codes >= 0], codes[codes >= 0]
        else:
            target = observed.iloc[rows].to_numpy(float).T
        if len(rows):
            self._chunks.append((target, values.iloc[rows].to_numpy(float).T))
            if (baseline := table.filter(regex="^covariate_prediction")).shape[1]:
                self._baselines.append(baseline.iloc[rows].to_numpy(float).T)
            self._groups += [] if groups is None else [groups.iloc[rows]]

    def _encode_classes(self, labels: pd.Series) -> Array:
        """Return each label's class index, which is -1 for a class that the model lacks."""
        codes, distinct = pd.factorize(labels)
        by_text = _index_by_text(list(self._targets))
        indices = [by_text.get(str(c), by_text.get(format_target_label(c), -1)) for c in distinct]
        unknown = (str(c) for c, index in zip(distinct, indices, strict=True) if index < 0)
        self._unknown_classes |= dict.fromkeys(unknown)
        return np.array(indices, np.int32)[codes]

    def compute_scores(self) -> ExternalValidation | None:
        """Return None if no sample could be scored."""
        if not self._chunks:
            return None
        observed, values = (np.hstack(parts) for parts in zip(*self._chunks, strict=True))
        units = renumber_units(pd.factorize(pd.concat(self._groups))[0]) if self._groups else None
        baseline = np.hstack(self._baselines) if self._baselines else None
        predictions = (
            ClassPredictions(observed, values.argmax(axis=0), values, units=units)
            if self._is_classifier
            else ResponsePredictions(observed, values, baseline, units=units)
        )
        return ExternalValidation(predictions, self._targets, positive=self._positive)

    def format_caveats(self) -> list[str]:
        if not self._sample_count:
            return ["No sample has a target to score against."]
        lines = []
        if self._unknown_classes:
            count = self._sample_count - sum(len(codes) for codes, _ in self._chunks)
            lines.append(
                f"Not scored, as the model has no class {format_labels(self._unknown_classes)}: "
                f"{format_count(count, 'sample')}."
            )
        if not self._chunks:
            lines.append("No sample has one of the model's classes to score against.")
        elif self._training_count:
            lines.append(
                f"The model was trained on samples with the same IDs ({self._training_count:,} of "
                f"{self._sample_count:,}). If they are the same samples, their scores are not "
                "held-out."
            )
        return lines
