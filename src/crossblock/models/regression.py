"""PLS regression."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.base import MultiOutputMixin, RegressorMixin
lazy from sklearn.metrics import r2_score

from crossblock.core.arrays import Array
from crossblock.core.pls.response import NumericResponse
from crossblock.core.sources import FULL_SLICE, to_dense
from crossblock.data.alignment import SampleIndex, is_default_index
from crossblock.data.conversion import as_table
from crossblock.data.dask import materialize_input
from crossblock.data.table import Table, get_labels
from crossblock.data.types import ColumnLike, TableLike
from crossblock.data.variables import select_variables, validate_column_count
from crossblock.errors import InputError, emit_warning, format_labels
from crossblock.models import new_rows
from crossblock.models.base import follow_input_device
from crossblock.models.description import REGRESSION_TABLES, ModelDescription
from crossblock.models.labelled_problem import Target
from crossblock.models.predictive import PredictiveModel


class Regressor(RegressorMixin, PredictiveModel):
    """PLS on one or several numeric responses."""

    @follow_input_device
    def predict(
        self,
        X: TableLike,
        *,
        n_components: int | None = None,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> Array:
        """The responses in their own units, with any covariates' part, shaped like the fitted y."""
        table = self._align_new_table(X)
        predicted = self._predict_responses(table, n_components, groups, covariates)
        return predicted[:, 0] if self._fitted.target.is_vector else predicted

    def predict_interval(
        self, X: TableLike, *, groups: ColumnLike | None = None, covariates: TableLike | None = None
    ) -> pd.DataFrame:
        """Samples by `estimate`, `low` and `high`, and by response where there are several.

        It needs `calibrate_prediction_interval`, which the command and `run_analysis` apply.
        """
        if (half_widths := self._fitted.interval_half_widths) is None:
            raise InputError(
                "A prediction interval needs held-out residuals. First call "
                "cb.calibrate_prediction_interval(model, cb.cross_validate(model, X, y))."
            )
        table = self._align_new_table(X)
        estimate = pd.DataFrame(
            self._predict_responses(table, None, groups, covariates), table.samples, self._responses
        )
        bounds = {"low": estimate - half_widths, "high": estimate + half_widths}
        intervals = pd.concat({"estimate": estimate, **bounds}, axis=1)
        return intervals.droplevel(1, axis=1) if len(half_widths) == 1 else intervals

    def score(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ColumnLike | None = None,
        *,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> float:
        """R2, averaged over the responses."""
        table, samples, weights = self._align_scoring_inputs(X, y, sample_weight)
        predicted = self._predict_responses(table, None, groups, covariates)
        return r2_score(self._encode_y(y, samples).T, predicted, sample_weight=weights)

    @property
    def target_(self) -> pd.DataFrame:
        """Training samples by responses."""
        return pd.DataFrame(
            self._fitted.target.Y.table[0].T, self._fitted.samples.index, self._responses
        )

    def _predict_responses(
        self,
        table: Table,
        n_components: int | None,
        groups: ColumnLike | None,
        covariates: TableLike | None,
    ) -> Array:
        """Return the (n, k) responses, with the covariates' part."""
        fitted = self._fitted
        scores = new_rows.compute_scores(fitted, table, groups, covariates)
        predicted = new_rows.predict_from_scores(fitted, scores, n_components)
        if fitted.adjustment is not None:
            samples = SampleIndex(len(table), table.samples)
            predicted += new_rows.predict_from_covariates(fitted, samples, groups, covariates)
        return predicted

    def _create_target(self, y: TableLike, samples: SampleIndex, weights: Array | None) -> Target:
        values, labels = _align_responses(y, samples)
        Y = NumericResponse(values[None])
        W = np.ones((1, values.shape[1])) if weights is None else weights[None]
        is_constant = Y.fit_scaling(W, is_scaled=False).scale[0, 0] == 0
        message = f"Response {format_labels(labels[is_constant])} is constant"
        if is_constant.all():
            raise InputError(
                f"{message}, so there is nothing to predict. Check that it is the right column."
            )
        if is_constant.any():
            emit_warning(f"{message}. It is predicted as that value, and has no Q2.")
        is_vector = len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 1
        return Target(Y, labels, labels[0] if is_vector else None, is_vector)

    def _encode_y(self, y: TableLike, samples: SampleIndex) -> Array:
        # A single response is not matched by name.
        has_names = len(self._responses) > 1 and not is_default_index(self._responses)
        values, _ = _align_responses(
            select_variables(y, self._responses if has_names else None, "Y"), samples
        )
        validate_column_count(len(values), len(self._responses), "Y", self)
        return values


def _align_responses(y: TableLike, samples: SampleIndex) -> tuple[Array, pd.Index]:
    """Return the (k, n) finite responses, and their labels."""
    table = as_table(materialize_input(y), "y", vector=True)
    order = samples.find_rows(table.samples, table.shape[0], "y")
    values = to_dense(table.source.read(FULL_SLICE, FULL_SLICE)).T
    values = values.copy("K") if order is None else values[:, order]
    labels = get_labels(table.variables, len(values))
    if not np.isfinite(values).all():
        column, row = np.argwhere(~np.isfinite(values))[0]
        invalid_kind = "missing (NaN)" if np.isnan(values[column, row]) else "infinite"
        raise InputError(
            f"Response '{labels[column]}' is {invalid_kind} for sample '{samples.index[row]}'. "
            f"Correct "
            "it, or leave that sample out."
        )
    return values, labels


@dataclass(repr=False, eq=False)
class PLSRegression(MultiOutputMixin, Regressor):
    """Partial least squares regression (Wold, Sjostrom and Eriksson 2001).

    Parameters
    ----------
    n_components : int or "auto"
        ``"auto"`` takes the smallest number whose cross-validated squared error is within 0.25
        standard errors of the lowest.
    scale : {"standard", "pareto", "none"}
        How X is scaled. Y is standardised too, unless this is ``"none"``.
    impute, preprocess, band_starts, within_subject, max_components, outlier_limits, random_state
        As for `PLSDA`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, _ = cb.datasets.load_wine()
    >>> model = cb.PLSRegression(3).fit(X.drop(columns="flavanoids"), X["flavanoids"])
    >>> model.summary()["y_cumulative"].round(2).tolist()
    [0.8, 0.85, 0.85]
    """

    description = ModelDescription(
        name="PLS regression",
        methods_text="partial least squares (PLS) regression (Wold et al. 2001)",
        task="regression",
        tables=REGRESSION_TABLES,
    )

    n_components: int | Literal["auto"] = 2
