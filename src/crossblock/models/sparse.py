"""Sparse, group and sparse-group PLS."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.pls.plan import Hyperparameters
from crossblock.core.pls.sparsity import SparsityConstraint
from crossblock.data.alignment import is_default_index
from crossblock.data.types import ColumnLike
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.models import options
from crossblock.models.description import CLASSIFICATION_TABLES, REGRESSION_TABLES, ModelDescription
from crossblock.models.labelled_problem import Target
from crossblock.models.plsda import PLSDA, Distance
from crossblock.models.predictive import PredictiveModel
from crossblock.models.regression import PLSRegression

type VariableGroups = ColumnLike | Mapping[Any, Hashable]

DEFAULT_GRID = (1, 2, 5, 10, 20, 50, 100, 200, 500)


@dataclass(kw_only=True, repr=False, eq=False)
class SparseModel(PredictiveModel):
    """The options and attributes that selection adds to a predictive model."""

    keep: int | list[int] | Literal["auto"] = "auto"
    keep_grid: list[int] | None = None
    variable_groups: VariableGroups | None = None
    l1_ratio: float = 0.0

    @property
    def keep_(self) -> list[int]:
        """The variables, or groups, kept on each component."""
        constraint = self._fitted.hyperparameters.sparsity
        assert constraint is not None
        keep = constraint.keep
        return [keep[min(h, len(keep) - 1)] for h in range(self.n_components_)]

    @property
    def selected_(self) -> pd.DataFrame:
        """A row for each component and variable with a weight, the largest first."""
        return tabulate_selection(self._fitted.components.weights[0], self.variables_)

    def _create_hyperparameters(self, variables: pd.Index, target: Target) -> Hyperparameters:
        hyperparameters = super()._create_hyperparameters(variables, target)
        keep_y = self._parse_keep_y(hyperparameters, target)
        groups = _factorize_groups(self.variable_groups, variables)
        if not isinstance(self.l1_ratio, int | float | np.floating) or not 0 <= self.l1_ratio < 1:
            raise InputError(
                Parameter("l1_ratio"), f" must be at least 0 and below 1, not {self.l1_ratio!r}."
            )
        if self.l1_ratio and groups is None:
            raise InputError(
                Parameter("l1_ratio"),
                " selects variables within groups, so it needs ",
                Parameter("variable_groups"),
                ".",
            )
        max_count = len(variables) if groups is None else int(groups.max()) + 1
        unit = "variables" if groups is None else "groups"
        keep: tuple[int, ...] = ()
        if not options.is_auto(self.keep):
            keep = parse_keep_counts(self.keep, "keep", hyperparameters, max_count, unit)
        grid = [*DEFAULT_GRID, max_count] if self.keep_grid is None else self.keep_grid
        counts = [options.validate_integer(size, "keep_grid") for size in options.as_list(grid)]
        sizes = tuple(sorted({min(count, max_count) for count in counts}))
        if not sizes:
            raise InputError(Parameter("keep_grid"), " needs at least one value.")
        sparsity = SparsityConstraint(keep, sizes, groups, float(self.l1_ratio), keep_y)
        return replace(hyperparameters, sparsity=sparsity)

    def _parse_keep_y(self, hyperparameters: Hyperparameters, target: Target) -> tuple[int, ...]:
        return ()


def tabulate_selection(weights: Array, variables: pd.Index) -> pd.DataFrame:
    h, j = np.nonzero(weights)
    order = np.lexsort([-np.abs(weights[h, j]), h])
    h, j = h[order], j[order]
    return pd.DataFrame({"component": h + 1, "variable": variables[j], "weight": weights[h, j]})


def parse_keep_counts(
    value: object, name: str, hyperparameters: Hyperparameters, max_count: int, unit: str
) -> tuple[int, ...]:
    is_list = pd.api.types.is_list_like(value)
    counts = tuple(options.validate_integer(count, name) for count in options.as_list(value))
    if is_list and (
        not counts
        or (hyperparameters.min_components is None and len(counts) != hyperparameters.n_components)
    ):
        raise InputError(
            Parameter(name),
            f" has {len(counts)} values for {hyperparameters.n_components} components. Give one "
            "number, or one for each component.",
        )
    if max(counts) > max_count:
        raise InputError(
            Parameter(name), f" is {max(counts)}, but there are only {max_count} {unit}."
        )
    return counts


def _factorize_groups(groups: VariableGroups | None, variables: pd.Index) -> Array | None:
    if groups is None:
        return None
    by_name = isinstance(groups, Mapping)
    labels = pd.Series(
        groups if by_name or isinstance(groups, pd.Series) else options.as_list(groups)
    )
    if labels.map(pd.api.types.is_list_like).any():
        raise InputError(
            Parameter("variable_groups"),
            " takes a group label for each variable, not lists of members.",
        )
    if not by_name and not is_default_index(labels.index):
        by_name = not is_default_index(variables) or labels.index.isin(variables).all()
    if by_name and not labels.index.equals(variables):
        if not labels.index.is_unique:
            duplicates = labels.index[labels.index.duplicated()]
            raise InputError(
                Parameter("variable_groups"),
                f" lists {format_labels(duplicates)} twice; groups cannot overlap.",
            )
        labels = labels.reindex(variables)
    codes = pd.factorize(np.asarray(labels, object))[0]
    if len(codes) != len(variables):
        raise InputError(
            Parameter("variable_groups"),
            f" has {len(codes)} labels for {len(variables)} variables.",
        )
    if (codes < 0).any():
        ungrouped = format_labels(variables[codes < 0])
        raise InputError(Parameter("variable_groups"), f" gives no group to variable {ungrouped}.")
    return codes


@dataclass(kw_only=True, repr=False, eq=False)
class SparsePLSDA(SparseModel, PLSDA):
    """PLS-DA that keeps only some variables on each component (Le Cao et al. 2011).

    It also takes the parameters of `PLSDA`. Its default `distance` is ``"mahalanobis"``.

    Parameters
    ----------
    keep : int, list of int or "auto"
        Variables kept on each component; groups, if there are `variable_groups`. ``"auto"``
        chooses by cross-validation, one component after another.
    keep_grid : list of int, optional
        What ``"auto"`` tries. By default 1, 2, 5, 10, 20, 50, 100, 200, 500 and all.
    variable_groups : sequence, Series or mapping, optional
        A group label for each variable (Liquet et al. 2016).
    l1_ratio : float
        Above 0, also selects variables within the kept groups.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> cb.SparsePLSDA(keep=2).fit(X, y).selected_["variable"].tolist()
    ['flavanoids', 'od280/od315_of_diluted_wines', 'alcohol', 'proline']
    """

    description = ModelDescription(
        name="Sparse PLS-DA",
        methods_text="sparse partial least squares discriminant analysis (Lê Cao et al. 2011)",
        task="classification",
        tables=CLASSIFICATION_TABLES,
        variant="sparse",
    )

    distance: Distance = "mahalanobis"


@dataclass(kw_only=True, repr=False, eq=False)
class SparsePLSRegression(SparseModel, PLSRegression):
    """PLS regression that keeps only some variables on each component (Le Cao et al. 2008).

    It also takes the parameters of `SparsePLSDA` and `PLSRegression`.

    Parameters
    ----------
    keep_y : int or list of int, optional
        The number of responses with a weight on each component. All are still predicted.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, _ = cb.datasets.load_wine()
    >>> model = cb.SparsePLSRegression(1, keep=2).fit(X.drop(columns="flavanoids"), X["flavanoids"])
    >>> model.selected_["variable"].tolist()
    ['total_phenols', 'od280/od315_of_diluted_wines']
    """

    description = ModelDescription(
        name="Sparse PLS regression",
        methods_text="sparse partial least squares regression (Lê Cao et al. 2008)",
        task="regression",
        tables=REGRESSION_TABLES,
        variant="sparse",
    )

    keep_y: int | list[int] | None = None

    def _parse_keep_y(self, hyperparameters: Hyperparameters, target: Target) -> tuple[int, ...]:
        if self.keep_y is None:
            return ()
        return parse_keep_counts(
            self.keep_y, "keep_y", hyperparameters, target.Y.count, "responses"
        )
