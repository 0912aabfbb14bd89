"""PLS correspondence analysis in regression mode."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array, invert_nonzero, invert_root
from crossblock.core.backend import to_host
from crossblock.core.deflation.fit import DeflationSettings
from crossblock.core.svd.problem import SVDProblem
from crossblock.data.alignment import SampleIndex
from crossblock.data.conversion import as_array
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.models.base import follow_input_device
from crossblock.models.coding.syntax import COUNTS, NOMINAL, QUANTILES
from crossblock.models.deflated.base import DEFLATED_TABLES, DeflatedModel
from crossblock.models.description import ModelDescription
from crossblock.models.plsca import PLSCA


@dataclass(repr=False, eq=False)
class PLSCARegression(DeflatedModel, PLSCA):
    """Predict a table of categories, counts or ratings from another (Beaton et al. 2019).

    PLS regression between the two coded tables, each normalised as in correspondence analysis.
    It takes the parameters of `PLSCA`, and can have more components than Y has columns.

    Examples
    --------
    >>> import crossblock as cb
    >>> survey = cb.datasets.load_election()
    >>> X = survey[["education", "party"]]
    >>> model = cb.PLSCARegression().fit(X, survey[["self_placement", "vote"]])
    >>> float((model.predict_variables(X)["vote"] == survey["vote"]).mean().round(2))
    0.9
    """

    description = ModelDescription(
        name="PLSCA regression",
        methods_text="partial least squares correspondence analysis in regression mode (PLSCA "
        "regression; Beaton et al. 2019)",
        task="association",
        tables=DEFLATED_TABLES | {"x_masses": "variable", "y_masses": "variable", "y_fitted": "id"},
        variant="correspondence",
        is_deflated=True,
    )

    @follow_input_device
    def predict(
        self,
        X: TableLike,
        *,
        n_components: int | None = None,
        totals: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> Array:
        """The coded columns of Y, as in `y_fitted_`. Being linear, they can be below 0.

        Parameters
        ----------
        X : table of shape (n_samples, n_variables)
        n_components : int, optional
            Use only the first components.
        totals : (n_samples,), optional
            If Y has counts, the sum of each of its coded rows; by default the training mean.
        covariates : table, optional
        """
        return self._predict_coded(X, n_components, covariates, totals)

    @follow_input_device
    def transform_y(
        self, Y: TableLike, X: TableLike | None = None, *, covariates: TableLike | None = None
    ) -> Array:
        """The Y latent variables of new rows: (n_samples, n_components_).

        Y is deflated by the X scores, so only with `X` do the components after the first match
        `y_scores_`.
        """
        if X is None:
            return self._project_rows(1, Y, covariates)
        x_scores, samples = self._project_leading(X, None, covariates)
        scores, y = (
            self._project_rows(1, samples.align_rows(Y, "Y"), covariates),
            self._decomposition.y,
        )
        overlaps = y.weights[0] * np.sqrt(y.masses) @ y.loadings[0].T
        return scores - x_scores.T @ np.tril(overlaps, -1).T

    @property
    def y_fitted_(self) -> pd.DataFrame:
        """Training samples by coded columns of Y: the prediction, less any covariates' part."""
        decomposition, fitted = self._decomposition, self._fitted
        (totals,), (scores,) = decomposition.y.totals, decomposition.x.scores
        columns = decomposition.predict_columns(scores, totals, None)
        return pd.DataFrame(
            self._restore_counts(columns, totals), fitted.samples.index, fitted.encoders[1].labels
        )

    def _create_settings(self, problem: SVDProblem) -> DeflationSettings:
        return DeflationSettings("regression")

    def _predict_coded(
        self,
        X: TableLike,
        n_components: int | None,
        covariates: TableLike | None,
        totals: ColumnLike | None = None,
    ) -> Array:
        scores, samples = self._project_leading(X, n_components, covariates)
        row_totals = self._parse_totals(totals, samples)
        vectors = self._compute_basis(1, covariates, samples)
        columns = self._decomposition.predict_columns(scores, row_totals, vectors)
        return self._restore_counts(columns, row_totals)

    def _restore_counts(self, columns: Array, totals: Array) -> Array:
        (masses,) = self._decomposition.y.masses
        return (masses + columns * np.sqrt(masses)) * totals[:, None]

    def _parse_totals(self, totals: ColumnLike | None, samples: SampleIndex) -> Array:
        if totals is None:
            return np.full(samples.count, self._decomposition.y.totals.mean())
        if not (self._fitted.encoders[1].kinds == COUNTS).any():
            raise InputError(
                "Y has no counts, so all its coded rows have one sum. Leave out ",
                Parameter("totals"),
                ".",
            )
        column = np.asarray(samples.align_column(totals, "totals"))
        values = as_array(column, "totals", vector=True)[:, 0].astype(np.float64)
        if (is_invalid := ~np.isfinite(values) | (values < 0)).any():
            names = format_labels(samples.index[is_invalid])
            raise InputError(Parameter("totals"), f" is negative or not finite for {names}.")
        return values

    def _compute_squared_errors(
        self, X: TableLike, Y: TableLike, covariates: TableLike | None
    ) -> tuple[Array, Array]:
        """Return each row's chi-square distance from its prediction: without X, and with it."""
        scores, samples = self._project_leading(X, None, covariates)
        decomposition, new = self._decomposition, self._encode_new_block(1, Y)
        transform = new.backend.convert_record(decomposition.y.transform)
        (coded,), (masses,) = to_host(new.to_dense(transform)), decomposition.y.masses
        totals, vectors = coded.sum(axis=1), self._compute_basis(1, covariates, samples)
        observed = (coded * invert_nonzero(totals)[:, None] - masses) * invert_root(masses)
        baseline, errors = (
            totals * ((observed - decomposition.predict_columns(part, totals, vectors)) ** 2).sum(1)
            for part in (scores[:0], scores)
        )
        return baseline, errors

    def _decode_variable(self, variable: int, columns: Array, predicted: Array) -> Array:
        coding, y = self._fitted.encoders[1], self._decomposition.y.transform
        if coding.kinds[variable] in (NOMINAL, QUANTILES):
            return np.array(coding.get_column_names(variable))[predicted.argmax(axis=1)]
        # A count has one column. Of two poles, the second increases with the value.
        last = columns[-1]
        values = predicted[:, -1] / y.slope[0, last] + y.centre[0, last] + y.origin[last]
        if not coding.level_counts[variable]:
            return values
        levels = np.array(coding.get_level_names(variable))
        return levels.take(values.round().astype(int), mode="clip")
