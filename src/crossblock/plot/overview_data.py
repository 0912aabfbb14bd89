"""X after a model's preprocessing, subsampled to a size that is quick to decompose and to draw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array, sample_indices
from crossblock.core.backend import to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.preprocessing.coding import CodedColumns
from crossblock.core.preprocessing.normalization import SubjectCentring
from crossblock.core.preprocessing.preprocessor import FittedPreprocessing
from crossblock.core.preprocessing.scaling import IMPUTATIONS, Scaler
from crossblock.core.sources import CHUNK_SIZE, COLUMNS, ArraySource, Chunk, Source, to_dense
from crossblock.core.svd.pca import compute_principal_axes
from crossblock.core.svd.profiles import ProfileOperand
from crossblock.data.alignment import SampleIndex
from crossblock.data.table import Table
from crossblock.data.types import TableLike
from crossblock.errors import InputError
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.measurements import MeasurementModel
from crossblock.models.plsca import PLSCA
from crossblock.models.predictive import PredictiveModel

SUPPORTED_MODELS = (PredictiveModel, MeasurementModel, PLSCA)
# Rows are subsampled to bound the values that are read, and columns to bound those that are held.
MAX_READ_SIZE, MAX_HELD_SIZE = 100_000_000, 5_000_000
MIN_ROW_COUNT, MAX_ROW_COUNT = 100, 2000


@dataclass(frozen=True)
class PrincipalComponents:
    """Samples by two components, and the components' `shares` of the variance."""

    scores: pd.DataFrame
    qc_scores: pd.DataFrame | None
    shares: Array


@dataclass(frozen=True)
class Overview:
    """A subsample of the training rows `X` of `model`, and of the pooled samples `qc`.

    Neither covariates nor subjects' means are removed, so that their effects are visible.
    """

    model: PredictiveModel | DescriptiveModel
    X: TableLike
    qc: TableLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, SUPPORTED_MODELS):
            raise InputError(f"This figure does not support {type(self.model).__name__}.")

    @cached_property
    def rows(self) -> Array:
        """The indices of the samples that are shown."""
        count = np.clip(MAX_READ_SIZE // self.model.n_features_in_, MIN_ROW_COUNT, MAX_ROW_COUNT)
        return sample_indices(len(self.model._fitted.samples.index), int(count))

    @cached_property
    def columns(self) -> Array:
        """The indices of the coded columns that are used."""
        return sample_indices(len(self.model.x_weights_), MAX_HELD_SIZE // len(self.rows))

    @property
    def samples(self) -> pd.Index:
        return self.model._fitted.samples.index[self.rows]

    @property
    def raw_values(self) -> Array:
        return _read_columns(self._table.source, self.columns)

    @cached_property
    def preprocessed_values(self) -> Array:
        """The values after the steps, and before scaling."""
        return self._preprocess_table(self._table)

    @cached_property
    def components(self) -> PrincipalComponents:
        """The QC samples are projected, and do not shape the axes."""
        model, qc = self.model, None
        if isinstance(model, PLSCA):
            if self.qc is not None:
                raise InputError("QC samples need measurements, and PLSCA has coded levels.")
            values = self._read_profiles(model)
        else:
            impute = model.impute_ if isinstance(model, PredictiveModel) else model.impute
            scaler = Scaler(model.scale, impute if impute in IMPUTATIONS else "mean")
            is_kept = self._preprocessing.transform.slope[:, self.columns] != 0
            X = DesignMatrix(ArraySource(self.preprocessed_values)).mask_columns(is_kept)
            transform = scaler.fit_state(X, np.ones((1, len(self.rows)))).transform
            values = X.to_dense(transform)[0]
            if self.qc is not None:
                table = self._convert_table(self.qc)
                table = table.take(rows := sample_indices(len(table), len(self.rows)))
                labels = rows if table.samples is None else table.samples
                qc = pd.DataFrame(
                    transform.transform_chunk(self._preprocess_table(table))[0], labels
                )
        axes, shares = compute_principal_axes(values)
        scores = pd.DataFrame(values @ axes.T, self.samples)
        return PrincipalComponents(scores, None if qc is None else qc @ axes.T, shares)

    def describe_subsample(self) -> str:
        """What was left out, as a phrase; empty if nothing was."""
        sizes = {
            "samples": (len(self.rows), len(self.model._fitted.samples.index)),
            "columns": (len(self.columns), len(self.model.x_weights_)),
        }
        parts = [f"{a:,} of {b:,} {noun}" for noun, (a, b) in sizes.items() if a < b]
        return f", a random {' and '.join(parts)}" if parts else ""

    @cached_property
    def _table(self) -> Table:
        table = self.model._fitted.samples.align_rows(self._convert_table(self.X), "this X")
        return table if len(self.rows) == len(table) else table.take(self.rows)

    @cached_property
    def _preprocessing(self) -> FittedPreprocessing:
        model = self.model
        record = model._fitted if isinstance(model, PredictiveModel) else model._fitted.encoders[0]
        fitted = record.preprocessing
        count = sum(not isinstance(step, SubjectCentring) for step in fitted.steps)  # it is last
        return replace(fitted, steps=fitted.steps[:count], states=fitted.states[:count])

    def _convert_table(self, data: TableLike) -> Table:
        if isinstance(model := self.model, PredictiveModel):
            return model._align_new_table(data)
        encoder = model._fitted.encoders[0]
        return model._select_ranged_values(encoder, model._select_variables(0, data), "X")

    def _preprocess_table(self, table: Table) -> Array:
        matrix = self._preprocessing.transform_matrix(table.to_matrix())
        return _read_columns(matrix.source, self.columns)

    def _read_profiles(self, model: PLSCA) -> Array:
        """Centred row profiles in the chi-squared metric, as in correspondence analysis."""
        fitted, n = model._fitted, len(self.rows)
        data = fitted.samples.align_rows(model._select_variables(0, self.X), "this X")
        if n < len(fitted.samples.index):
            data = SampleIndex(len(fitted.samples.index), None, self.rows).align_rows(data, "X")
        factors = fitted.decomposition.x
        operand = model._encode_new_rows(fitted.encoders[0], data, "X", factors)
        transform = operand.backend.convert_record(factors.transform)
        totals = operand.compute_totals(operand.unit_weights, transform)
        is_used = np.isin(np.arange(operand.width), self.columns)

        def create_task(index: int) -> Callable[[CodedColumns], Array]:
            mask = is_used[operand.positions[index]]
            return partial(
                _normalize_chunk, operand.select_transform(transform, index), totals, mask
            )

        return np.vstack(list(operand.chunks.map_chunks(create_task))).T


def _read_columns(source: Source, columns: Array) -> Array:
    """(n, len(columns)) values on the host, read in one pass."""
    axis, is_used = source.axis, np.isin(np.arange(source.shape[1]), columns)
    chunks = source.map_chunks(
        axis,
        lambda part: partial(_mask_chunk, is_used[part] if axis == COLUMNS else is_used),
        CHUNK_SIZE,
    )
    return np.concatenate([values for _, values in chunks], axis=axis)


# Tasks are module-level functions, so that a cluster can run them.


def _mask_chunk(mask: Array, chunk: Chunk) -> Array:
    chunk = to_host(chunk)
    return to_dense(chunk if mask.all() else chunk[:, mask])


def _normalize_chunk(
    transform: ColumnTransform, totals: Array, mask: Array, chunk: CodedColumns
) -> Array:
    coded, totals = to_host((chunk.matrix.to_dense(transform), totals))
    weights = (totals != 0) / np.count_nonzero(totals)
    return ProfileOperand.normalize_columns(coded[..., mask], totals, weights)[0][0]
