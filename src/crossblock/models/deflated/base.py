"""What deflation adds to PLSC or PLSCA: loadings, explained shares and predictions."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.deflation.decomposition import DeflatedDecomposition, DeflatedFactors
from crossblock.core.deflation.fit import DeflationSettings
from crossblock.core.deflation.problem import DeflationProblem
from crossblock.core.metrics import compute_correlation
from crossblock.core.svd.problem import SVDProblem
from crossblock.data.alignment import SampleIndex
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError, Parameter, emit_warning
from crossblock.models import options
from crossblock.models.base import create_component_index, tabulate_components
from crossblock.models.covariates.coding import compute_new_basis
from crossblock.models.description import ASSOCIATION_TABLES
from crossblock.models.descriptive import DescriptiveModel, get_new_samples
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.predictive import tabulate_explained_variance
from crossblock.parallel.memory import check_memory_limit

DEFLATED_TABLES = {
    name: index_name
    for name, index_name in ASSOCIATION_TABLES.items()
    if name not in ("eigenvalues", "explained_inertia")
} | {"x_loadings": "variable", "y_loadings": "variable", "explained_variance": "training_share_of"}


class DeflatedModel(DescriptiveModel[Any]):
    """The methods and fitted attributes that `PLSCanonical` and `PLSCARegression` share."""

    def predict_variables(
        self, X: TableLike, *, n_components: int | None = None, covariates: TableLike | None = None
    ) -> pd.DataFrame:
        """`predict` by variable of Y: a number in its own units, or the likeliest level or bin."""
        predicted = np.asarray(self._predict_coded(X, n_components, covariates))
        encoder, variables = self._fitted.encoders[1], {}
        for j in np.unique(encoder.variable_indices).tolist():
            columns = np.flatnonzero(encoder.variable_indices == j)
            variables[j] = self._decode_variable(j, columns, predicted[:, columns])
        table = pd.DataFrame(variables, get_new_samples(X, len(predicted)).index)
        return table.set_axis(encoder.variables[table.columns], axis=1)

    def summary(self) -> pd.DataFrame:
        """The shares of X and of Y that the X scores explain in the training samples."""
        decomposition = self._decomposition
        table = tabulate_explained_variance(*self.explained_variance_.to_numpy())
        table.insert(0, "singular_value", self.singular_values_)
        (correlations,) = compute_correlation(decomposition.x.scores, decomposition.y.scores)
        return table.assign(training_correlation=correlations)

    @property
    def x_loadings_(self) -> pd.DataFrame:
        """Coded columns by components: the regression of the normalised X on its scores."""
        return self._tabulate_loadings(0)

    @property
    def y_loadings_(self) -> pd.DataFrame:
        """The same for Y: on its own scores if canonical, and in regression on those of X."""
        return self._tabulate_loadings(1)

    @property
    def explained_variance_(self) -> pd.DataFrame:
        """Rows "X" and "Y" by components: the share of each table that the X scores explain."""
        x = self._decomposition.x
        shares = x.explained[0].sum(axis=1) / x.inertias.sum(), self._decomposition.y_explained[0]
        return tabulate_components(np.column_stack(shares), pd.Index(["X", "Y"]))

    @property
    def explained_inertia_(self) -> pd.Series:
        """The share of Y's inertia, or sum of squares, that each of the X scores explains."""
        (shares,) = self._decomposition.y_explained
        return pd.Series(shares, create_component_index(len(shares)), name="explained_inertia")

    @property
    def _decomposition(self) -> DeflatedDecomposition:
        decomposition = self._fitted.decomposition
        assert isinstance(decomposition, DeflatedDecomposition)
        return decomposition

    def _create_settings(self, problem: SVDProblem) -> DeflationSettings:
        raise NotImplementedError

    def _predict_coded(
        self, X: TableLike, n_components: int | None, covariates: TableLike | None
    ) -> Array:
        """Return the (n, q) coded columns of Y, on the host."""
        raise NotImplementedError

    def _decode_variable(self, variable: int, columns: Array, predicted: Array) -> Array:
        """Convert the `predicted` values of the coded `columns` to those of their `variable`."""
        raise NotImplementedError

    def _create_problem(
        self, X: TableLike, y: TableLike, groups: ColumnLike | None = None
    ) -> LabelledProblem:
        labelled = super()._create_problem(X, y, groups)
        settings = self._create_settings(labelled.problem)
        problem = DeflationProblem.from_plain(labelled.problem, settings=settings)
        check_memory_limit(
            problem.resample_size + 3 * problem.units.n * problem.y.width,
            f"Deflating {problem.x.width:,} and {problem.y.width:,} coded columns over "
            f"{problem.units.n:,} samples",
            "Y and its product with X are held whole: use fewer variables, or fewer components.",
        )
        return replace(labelled, problem=problem)

    def _fit_problem(self, labelled: LabelledProblem) -> Self:
        super()._fit_problem(labelled)
        if not self._decomposition.is_converged:
            emit_warning(
                "The sparse weights did not converge, so the selection is that of the last "
                "iteration. A slightly different ",
                Parameter("keep"),
                " usually converges.",
            )
        return self

    def _get_factors(self, block_index: int) -> DeflatedFactors:
        return self._decomposition.y if block_index else self._decomposition.x

    def _tabulate_loadings(self, block_index: int) -> pd.DataFrame:
        labels = self._fitted.encoders[block_index].labels
        return tabulate_components(self._get_factors(block_index).loadings[0], labels)

    def _compute_basis(
        self, block_index: int, covariates: TableLike | None, samples: SampleIndex
    ) -> Array | None:
        """Return the (r, n) basis of X or Y at new rows; None without covariates."""
        adjustment, basis = self._fitted.adjustment, self._get_factors(block_index).basis
        if adjustment is not None and basis is not None:
            adjustment = replace(adjustment, basis=basis)
        return compute_new_basis(adjustment, covariates, samples)

    def _project_rows(
        self, block_index: int, data: TableLike, covariates: TableLike | None
    ) -> Array:
        new = self._encode_new_block(block_index, data)
        vectors = self._compute_basis(block_index, covariates, get_new_samples(data, new.n))
        return self._get_factors(block_index).project_rows(new, vectors).T

    def _project_leading(
        self, X: TableLike, n_components: int | None, covariates: TableLike | None
    ) -> tuple[Array, SampleIndex]:
        """Return the (h, n) scores of the first `n_components`, and the rows' labels."""
        H = self.n_components_
        if n_components is not None and options.validate_integer(n_components, "n_components") > H:
            raise InputError(
                Parameter("n_components"), f" is {n_components}, but the model has only {H}."
            )
        scores = self._project_rows(0, X, covariates).T[:n_components]
        return scores, get_new_samples(X, scores.shape[1])
