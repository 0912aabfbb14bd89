"""Canonical PLS, dense and sparse."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array, invert_nonzero
from crossblock.core.deflation.fit import DeflationSettings
from crossblock.core.pls.components import compute_importance
from crossblock.core.pls.plan import Hyperparameters
from crossblock.core.pls.sparsity import SparsityConstraint
from crossblock.core.svd.problem import SVDProblem
from crossblock.data.types import TableLike
from crossblock.errors import InputError, Parameter
from crossblock.models import options
from crossblock.models.base import Model, follow_input_device
from crossblock.models.coding import CodingOption
from crossblock.models.deflated.base import DEFLATED_TABLES, DeflatedModel
from crossblock.models.description import ModelDescription
from crossblock.models.measurements import MeasurementModel
from crossblock.models.sparse import parse_keep_counts, tabulate_selection


@dataclass(repr=False, eq=False)
class PLSCanonical(DeflatedModel, MeasurementModel):
    """PLS in canonical mode, which deflates each table by its own scores (Le Cao et al. 2009).

    The first component is that of `PLSC`. Later ones have uncorrelated scores within each table,
    where those of `PLSC` have orthogonal weights.

    Parameters
    ----------
    n_components : int or None
        None fits as many as the rank allows.
    keep, keep_y : int or list of int, optional
        The columns of X and of Y with a weight on each component; by default all.
    scale : {"standard", "pareto", "none"}
        "standard" gives each column a variance of 1.
    impute, preprocess, band_starts, x_coding, y_coding, device
        As for `PLSC`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, _ = cb.datasets.load_wine()
    >>> colour = X[["hue", "color_intensity", "od280/od315_of_diluted_wines"]]
    >>> model = cb.PLSCanonical(keep=2).fit(X.drop(columns=colour.columns), colour)
    >>> model.selected_["variable"].tolist()
    ['flavanoids', 'total_phenols', 'alcohol', 'proline']
    """

    description = ModelDescription(
        name="Canonical PLS",
        methods_text="partial least squares (PLS) in canonical mode (Lê Cao et al. 2009)",
        task="association",
        tables=DEFLATED_TABLES
        | dict.fromkeys(["x_correlations", "y_correlations", "vip"], "variable"),
        is_deflated=True,
    )

    n_components: int | None = 2
    _: KW_ONLY
    keep: int | list[int] | None = None
    keep_y: int | list[int] | None = None
    scale: Literal["standard", "pareto", "none"] = "standard"
    impute: Literal["mean", "minimum", "knn"] = "mean"
    preprocess: str | list[str] | None = None
    band_starts: list[Any] | None = None
    x_coding: CodingOption = "auto"
    y_coding: CodingOption = "auto"
    device: Literal["cpu", "cuda"] = "cpu"

    @follow_input_device
    def predict(
        self, X: TableLike, *, n_components: int | None = None, covariates: TableLike | None = None
    ) -> Array:
        """Y's regression on the scores of X, in its own units. A single column is a vector."""
        predicted = self._predict_coded(X, n_components, covariates)
        return predicted[:, 0] if predicted.shape[1] == 1 else predicted

    @property
    def selected_(self) -> pd.DataFrame:
        """A row for each component and column of X with a weight, the largest first."""
        return tabulate_selection(self._get_factors(0).weights[0], self._fitted.encoders[0].labels)

    @property
    def y_selected_(self) -> pd.DataFrame:
        """The same for Y."""
        return tabulate_selection(self._get_factors(1).weights[0], self._fitted.encoders[1].labels)

    @property
    def x_correlations_(self) -> pd.DataFrame:
        """Columns of X by components: their correlations with the scores of X."""
        return np.sqrt(self.x_cos2_) * np.sign(self.x_loadings_)

    @property
    def y_correlations_(self) -> pd.DataFrame:
        """Columns of Y by components: their correlations with the scores of Y."""
        return np.sqrt(self.y_cos2_) * np.sign(self.y_loadings_)

    @property
    def vip_(self) -> pd.Series:
        """The importance of each column of X in `predict`. Its squares average 1."""
        (values,) = compute_importance(
            self._get_factors(0).weights, self._decomposition.y_explained
        )
        return pd.Series(values, self._fitted.encoders[0].labels, name="vip")

    @property
    def coef_(self) -> Array:
        """(columns of Y, columns of X) in original units, after any preprocessing."""
        x, y = self._get_factors(0), self._get_factors(1)
        normalized = self._decomposition.coefficients[0].T @ x.rotations[0]
        return normalized * x.transform.slope * invert_nonzero(y.transform.slope.T)

    @property
    def intercept_(self) -> Array:
        """`X @ coef_.T + intercept_` is the prediction, where both are adjusted for covariates."""
        x, y = (self._get_factors(block_index).transform for block_index in (0, 1))
        return y.origin + y.centre[0] - self.coef_ @ (x.origin + x.centre[0])

    def _create_settings(self, problem: SVDProblem) -> DeflationSettings:
        if self.keep is None and self.keep_y is None:
            return DeflationSettings("canonical")
        keep = _parse_keep(self.keep, "keep", problem.n_components, problem.x.width, "X")
        keep_y = _parse_keep(self.keep_y, "keep_y", problem.n_components, problem.y.width, "Y")
        sparsity = SparsityConstraint(keep or (problem.x.width,), keep_y=keep_y)
        return DeflationSettings("canonical", sparsity)

    def _predict_coded(
        self, X: TableLike, n_components: int | None, covariates: TableLike | None
    ) -> Array:
        scores, samples = self._project_leading(X, n_components, covariates)
        vectors, y = self._compute_basis(1, covariates, samples), self._get_factors(1).transform
        predicted = self._decomposition.predict_columns(scores, np.ones(samples.count), vectors)
        return predicted * invert_nonzero(y.slope) + y.centre + y.origin

    def _decode_variable(self, variable: int, columns: Array, predicted: Array) -> Array:
        levels = self.y_levels_.get(self.y_variables_[variable])
        if levels is None:
            return predicted[:, 0]
        # Ordered text is one column of ranks, and other text has an indicator for each level.
        codes = predicted.argmax(axis=1) if len(columns) > 1 else predicted[:, 0].round()
        return np.array(levels).take(codes.astype(int), mode="clip")


def describe_selection(model: Model) -> str:
    """The end of a sentence on the components of a sparse canonical PLS; otherwise nothing."""
    if not isinstance(model, PLSCanonical):
        return ""
    sides = ("X", model.keep, model.x_weights_), ("Y", model.keep_y, model.y_weights_)
    phrases = [
        f"{' + '.join(map(str, np.count_nonzero(weights, axis=0)))} of the columns of {name}"
        for name, keep, weights in sides
        if keep is not None
    ]
    return f", which kept {' and '.join(phrases)}" if phrases else ""


def _parse_keep(
    value: object, name: str, component_count: int | None, width: int, table_name: str
) -> tuple[int, ...]:
    if value is None:
        return ()
    if options.is_auto(value):
        raise InputError(
            "Canonical PLS has no target to tune ",
            Parameter(name),
            " on. Give a number; the held-out correlations show which numbers do better.",
        )
    # Without a number of components, a list of any length is valid: its last value repeats.
    size = Hyperparameters(component_count) if component_count else Hyperparameters(1, 1)
    return parse_keep_counts(value, name, size, width, f"columns in {table_name}")
