"""Orthogonal PLS."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.utils import Tags, column_or_1d

from crossblock.core.arrays import Array
from crossblock.core.pls.components import Components
from crossblock.core.pls.orthogonal import OrthogonalComponents, summarize_orthogonal
from crossblock.core.pls.plan import Hyperparameters
from crossblock.data.alignment import SampleIndex
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.models.base import follow_input_device, tabulate_components
from crossblock.models.description import (
    CLASSIFICATION_TABLES,
    ORTHOGONAL_TABLES,
    REGRESSION_TABLES,
    ModelDescription,
)
from crossblock.models.labelled_problem import Target
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel, tabulate_explained_variance
from crossblock.models.regression import Regressor


@dataclass(repr=False, eq=False)
class OrthogonalModel(PredictiveModel):
    """Presents a one-response PLS fit as one predictive component and `n_orthogonal` others.

    The `x_` and `y_` tables hold the predictive component. `n_components_` counts all.
    """

    n_orthogonal: int | Literal["auto"] = 1

    @follow_input_device
    def transform_orthogonal(
        self, X: TableLike, *, groups: ColumnLike | None = None, covariates: TableLike | None = None
    ) -> Array:
        """The orthogonal scores of new rows: (n_samples, n_orthogonal_)."""
        return self._rotate_scores(self._project_rows(X, groups, covariates))[1:].T

    def summary(self) -> pd.DataFrame:
        """R2X and R2Y of the training samples: the predictive component, then the orthogonal ones.

        An orthogonal component's share of Y is what filtering it out of X adds to the fit.
        """
        x, y = self._rotated.components.x_explained[0], self._fitted.components.y_explained[0]
        return tabulate_explained_variance(x, y).assign(
            kind=["predictive"] + ["orthogonal"] * (len(x) - 1)
        )

    @property
    def n_orthogonal_(self) -> int:
        """The number of orthogonal components fitted."""
        return self.n_components_ - 1

    @property
    def orthogonal_scores_(self) -> pd.DataFrame:
        """Training samples by orthogonal components."""
        return tabulate_components(
            self._rotate_scores(self._fitted.scores)[1:], self._fitted.samples.index
        )

    @property
    def orthogonal_weights_(self) -> pd.DataFrame:
        """Variables by orthogonal components."""
        return tabulate_components(self._rotated.components.weights[0, 1:], self.variables_)

    @property
    def orthogonal_loadings_(self) -> pd.DataFrame:
        """Variables by orthogonal components."""
        return tabulate_components(self._rotated.components.loadings[0, 1:], self.variables_)

    @property
    def vip_(self) -> pd.Series:
        """Importance in the predictive component."""
        return pd.Series(self._rotated.vip[0], self.variables_, name="vip")

    @property
    def orthogonal_vip_(self) -> pd.Series:
        """Importance in the orthogonal components."""
        return pd.Series(self._rotated.orthogonal_vip[0], self.variables_, name="orthogonal_vip")

    @property
    def _rotated(self) -> OrthogonalComponents:
        return OrthogonalComponents.from_pls(self._fitted.components)

    @property
    def _reported_components(self) -> Components:
        return self._rotated.components.truncate_to(1)

    def _rotate_scores(self, scores: Array) -> Array:
        return self._rotated.mixing[0] @ scores

    @property
    def _size_parameter(self) -> tuple[str, object, int]:
        return "n_orthogonal", self.n_orthogonal, 1

    def _compute_y_scores(self, Y: Array, scores: Array | None) -> Array:
        return super()._compute_y_scores(Y, None)[:1]

    _summarize_fits = staticmethod(summarize_orthogonal)


@dataclass(repr=False, eq=False)
class OPLSDA(OrthogonalModel, Classifier):
    """Orthogonal PLS-DA for two classes (Trygg and Wold 2002; Bylesjo et al. 2006).

    It predicts exactly as `PLSDA` with 1 + `n_orthogonal` components does, but gathers all that
    separates the classes in one component.

    It also takes the parameters of `PLSDA`.

    Parameters
    ----------
    n_orthogonal : int or "auto"
        Components that are uncorrelated with the class.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> model = cb.OPLSDA(n_orthogonal=2).fit(X, y == "cultivar 1")
    >>> model.x_scores_.shape, model.orthogonal_scores_.shape
    ((178, 1), (178, 2))
    """

    description = ModelDescription(
        name="OPLS-DA",
        methods_text="orthogonal partial least squares discriminant analysis (OPLS-DA; Trygg and "
        "Wold 2002; Bylesjö et al. 2006)",
        task="classification",
        tables=CLASSIFICATION_TABLES | ORTHOGONAL_TABLES,
        variant="orthogonal",
    )

    def _create_hyperparameters(self, variables: pd.Index, target: Target) -> Hyperparameters:
        if target.Y.count > 2:
            raise InputError(
                "Only binary classification is supported by OPLS-DA, but the target has "
                f"{target.Y.count} classes: {format_labels(target.labels)}. Select two classes, "
                "or use PLS-DA, which has no ",
                Parameter("n_orthogonal"),
                ".",
            )
        return super()._create_hyperparameters(variables, target)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@dataclass(repr=False, eq=False)
class OPLSRegression(OrthogonalModel, Regressor):
    """Orthogonal PLS regression for one response (Trygg and Wold 2002).

    Its parameters are those of `OPLSDA`, without `distance`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, _ = cb.datasets.load_wine()
    >>> model = cb.OPLSRegression(1).fit(X.drop(columns="flavanoids"), X["flavanoids"])
    >>> model.summary()["kind"].tolist()
    ['predictive', 'orthogonal']
    """

    description = ModelDescription(
        name="OPLS regression",
        methods_text="orthogonal partial least squares (OPLS) regression (Trygg and Wold 2002)",
        task="regression",
        tables=REGRESSION_TABLES | ORTHOGONAL_TABLES,
        variant="orthogonal",
    )

    def _create_target(self, y: TableLike, samples: SampleIndex, weights: Array | None) -> Target:
        is_column = isinstance(y, np.ndarray) and y.shape[1:] == (1,)
        return super()._create_target(
            column_or_1d(y, warn=True) if is_column else y, samples, weights
        )

    def _create_hyperparameters(self, variables: pd.Index, target: Target) -> Hyperparameters:
        if target.Y.count > 1:
            raise InputError(
                f"OPLS regression takes one response, but the target has {target.Y.count}. "
                "Fit each response separately, or use PLS regression (PLSRegression) without ",
                Parameter("n_orthogonal"),
                ".",
            )
        return super()._create_hyperparameters(variables, target)
