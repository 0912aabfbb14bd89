"""The base class of all models: scikit-learn's protocol, labelled tables and saving."""

import html
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import wraps
from os import PathLike
from typing import Any, ClassVar, Concatenate, Protocol, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from crossblock.core.arrays import Array
from crossblock.core.backend import move_like
from crossblock.core.devices import is_device_array
from crossblock.core.preprocessing.registry import Steps
from crossblock.data.alignment import SampleIndex
from crossblock.data.labels import Labelled, VariableLabels, replace_ids
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError, Parameter
from crossblock.models.covariates.coding import CovariateAdjustment, read_covariates
from crossblock.models.description import ModelDescription
from crossblock.models.labelled_problem import LabelledProblem
lazy from crossblock.models import storage
lazy from crossblock.models.cells.design import CellDesign
lazy from crossblock.models.coding import CodingOption
lazy from crossblock.models.tested_tables import VariableTestTables


def create_component_index(count: int) -> pd.Index:
    return pd.RangeIndex(1, count + 1, name="component")


def tabulate_components(values: Array, index: pd.Index) -> pd.DataFrame:
    """Return (H, m) `values` as a table with one column per component."""
    return pd.DataFrame(values.T, index.view(), create_component_index(len(values)), copy=True)


def render_html_card(title: str, table: pd.DataFrame | None, *notes: str) -> str:
    """Render a compact notebook display. All text is escaped."""
    lines = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    body = "" if table is None else table.to_html(float_format="{:.3g}".format, max_rows=12)
    return f"<div><p><strong>{html.escape(title)}</strong></p>{lines}{body}</div>"


def follow_input_device[M, **P](
    method: Callable[Concatenate[M, Any, P], Array],
) -> Callable[Concatenate[M, Any, P], Array]:
    """Return a method's numbers on the device of its first argument. Text stays on the host."""

    @wraps(method)
    def wrapper(model: M, /, *args: Any, **kwargs: Any) -> Array:
        data: Any = args[0] if args else kwargs.get("X", kwargs.get("Y"))
        result = method(model, *args, **kwargs)
        is_moved = is_device_array(data) and result.dtype.kind in "biuf"
        return move_like(result, data) if is_moved else result

    return wrapper


class FittedRecord(Protocol):
    """The description of the training X that every model's record provides."""

    @property
    def samples(self) -> SampleIndex: ...

    @property
    def variables(self) -> pd.Index | None: ...

    @property
    def n_features(self) -> int: ...

    @property
    def adjustment(self) -> CovariateAdjustment | None: ...


class Model[Record: FittedRecord = Any](
    Labelled, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """The base of all models.

    `fit` stores one frozen record of plain data in `_record`. Every fitted attribute is built
    from it on access, and `save` writes it.
    """

    description: ClassVar[ModelDescription]
    _record: Record

    # The variables in whose files an empty cell is 0. `run_analysis` copies them from its dataset.
    _checkboxes: tuple[str, ...] = ()
    # The quantities, such as iBAQ, that were read from its files. Copied likewise.
    _quantities: tuple[str, ...] = ()

    @property
    def _fitted(self) -> Record:
        try:
            return self._record
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet. Call fit first."
            raise NotFittedError(message) from None

    @property
    def n_features_in_(self) -> int:
        """The number of variables in X."""
        return self._fitted.n_features

    @property
    def feature_names_in_(self) -> Array:
        """The names of X's columns, where all are text."""
        names = self._fitted.variables
        if names is None or names.inferred_type != "string":
            raise AttributeError("The model was not fitted on columns that are named by text.")
        return np.asarray(names, dtype=object)

    @property
    def variables_(self) -> pd.Index:
        """The labels of X's columns, of any type: those that new data must have."""
        names = self._fitted.variables
        return pd.RangeIndex(self.n_features_in_) if names is None else names.view()

    @property
    def variable_labels_(self) -> pd.Series:
        """What figures show for each of `variables_`: its label from `run_analysis`, or its ID."""
        labels = replace_ids(self._labels, "x", self.variables_)
        return pd.Series(labels, self.variables_, name="label")

    @property
    def _labels(self) -> VariableLabels:
        # Each fit creates a `SampleIndex`. After another, the same IDs may mean other variables.
        labels = super()._labels
        return labels if labels and self._labelled_samples is self._fitted.samples else {}

    def _set_labels(self, labels: VariableLabels) -> None:
        super()._set_labels(labels)
        self._labelled_samples = self._fitted.samples

    @property
    def _steps(self) -> Steps:
        """The fitted preprocessing steps of X."""
        return ()

    @property
    def covariates_(self) -> pd.Series:
        """The term of each covariate that new data must have: "spline", or its number of levels."""
        if (adjustment := self._fitted.adjustment) is None:
            return pd.Series(index=pd.Index([], name="covariate"), dtype=str, name="term")
        return adjustment.coding.describe_terms()

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def summary(self) -> pd.DataFrame:
        """A row for each component, measured on the training samples."""
        raise NotImplementedError

    def save(self, path: str | PathLike[str], *, include_training_rows: bool = False) -> None:
        """Write the fitted model to a file that `crossblock.load` reads.

        A model with ``impute="knn"`` holds its training rows, and is saved only with
        `include_training_rows`.
        """
        storage.save_model(self, path, include_training_rows)

    def _create_problem(
        self, X: TableLike, y: TableLike, groups: ColumnLike | None
    ) -> LabelledProblem:
        """Validate the data and the parameters, and bind them."""
        raise NotImplementedError

    def _select_y(
        self, y: TableLike | None, cells: TableLike | None
    ) -> tuple[TableLike | None, TableLike | None]:
        """The arguments of `_create_problem` and of `_bind_cells`."""
        return y, cells

    def _bind_cells(self, labelled: LabelledProblem, cells: TableLike | None) -> LabelledProblem:
        if cells is not None:
            raise InputError(
                Parameter("cells"),
                f" applies to PLSC and mean-centred PLSC, not to {self.description.name}.",
            )
        return labelled

    def _fit_problem(self, labelled: LabelledProblem) -> Self:
        raise NotImplementedError

    def _create_tested_tables(self, labelled: LabelledProblem) -> VariableTestTables:
        """X and Y as chunks of coded columns, for the variable tests."""
        raise NotImplementedError

    def _prepare_bootstrap(
        self, supplementary: TableLike | None, coding: CodingOption
    ) -> tuple[Callable[[Any], Any], dict[str, pd.DataFrame]]:
        """A function that fixes this fit's choices in a problem, and the tables of the estimates
        that are not among those of `description`.
        """
        raise NotImplementedError

    @property
    def _covariate_labels(self) -> dict[Hashable, list[str]]:
        adjustment = self._fitted.adjustment
        return {} if adjustment is None else adjustment.coding.text_labels

    @property
    def _design(self) -> CellDesign | None:
        """The cells that the model was fitted with."""
        return None

    def _align_training_covariates(self, covariates: TableLike | None) -> pd.DataFrame | None:
        """Return them in the order of the training X, whose labels may have been those of y."""
        samples = replace(self._fitted.samples, kept=None)
        return None if covariates is None else read_covariates(covariates, samples)

    def _require_y(self, y: object) -> None:
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")

    def __sklearn_is_fitted__(self) -> bool:
        return "_record" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _html_repr(self) -> str:
        """scikit-learn's hook for notebooks."""
        if not self.__sklearn_is_fitted__():
            return super()._html_repr()
        note = (
            f"{len(self._fitted.samples.index):,} samples and {self.n_features_in_:,} variables. "
            "These figures describe the training samples; cross_validate gives held-out ones."
        )
        return render_html_card(repr(self), self.summary(), note)
