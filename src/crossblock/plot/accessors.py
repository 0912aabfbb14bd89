"""Argument checks, and the tables and names that figures read from every kind of model."""

from collections.abc import Sequence

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from crossblock.data.labels import select_distinct_classes
from crossblock.data.table import Table
from crossblock.errors import InputError, Parameter, format_count, format_labels
from crossblock.models.base import Model
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.opls import OrthogonalModel
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel
from crossblock.plot.labels import escape_label
from crossblock.validation.permutation import PermutationTest
from crossblock.validation.results import (
    Classified,
    CrossValidation,
    PredictiveCrossValidation,
    Regressed,
)

type FittedModel = PredictiveModel | DescriptiveModel | MultiblockPLSDA

_TYPE_NAMES: dict[type, str] = {
    Model: "a crossblock model",
    PredictiveModel: "a predictive model",
    Classifier: "a classifier",
    DescriptiveModel: "a PLSC or PLSCA",
    MultiblockPLSDA: "a MultiblockPLSDA",
    CrossValidation: "a cross-validation",
    PredictiveCrossValidation: "the cross-validation of a predictive model",
    Classified: "the cross-validation of a classifier",
    Regressed: "the cross-validation of a regression",
    PermutationTest: "a permutation test",
}


def validate_type(value: object, expected_type: type) -> None:
    """Raise `InputError` unless `value` is an `expected_type`. A model must also be fitted."""
    if not isinstance(value, expected_type):
        text = (
            f"This figure needs {_TYPE_NAMES[expected_type]}, but received {type(value).__name__}."
        )
        if isinstance(value, MultiblockPLSDA) and issubclass(expected_type, PredictiveModel):
            text += " Pass one block, as model.blocks_[name]."
        raise InputError(text)
    if isinstance(value, Model):
        check_is_fitted(value)


def validate_side(table: str, choices: Sequence[str] = ("x", "y")) -> str:
    if table not in choices:
        raise InputError(Parameter("table"), f" is {table!r}; use one of {format_labels(choices)}.")
    return table


def get_side_table(owner: object, side: str, name: str) -> pd.DataFrame:
    """The attribute ``x_<name>`` or ``y_<name>`` of a model or of supplementary variables."""
    return getattr(owner, f"{validate_side(side)}_{name}")


def select_components(table: pd.DataFrame, components: Sequence[int] | None) -> list[int]:
    """The one or two columns of `table` to draw: by default the first two."""
    selected = list(table.columns[:2] if components is None else components)
    if not 1 <= len(selected) <= 2:
        raise InputError(Parameter("components"), f" must have length 1 or 2, not {len(selected)}.")
    if unknown := [component for component in selected if component not in table.columns]:
        count = table.shape[1]
        raise InputError(f"There is no component {format_labels(unknown)}, only 1 to {count}.")
    return selected


def get_component(table: pd.DataFrame, component: int) -> pd.Series:
    return table[select_components(table, [component])[0]]


def get_training_scores(model: FittedModel) -> pd.DataFrame:
    """Samples by components, with any orthogonal components after the predictive one."""
    if isinstance(model, MultiblockPLSDA):
        return model._mean_scores
    orthogonal = model.orthogonal_scores_ if isinstance(model, OrthogonalModel) else None
    return pd.concat([model.x_scores_, orthogonal], axis=1).set_axis(model.summary().index, axis=1)


def convert_new_scores(model: FittedModel, new: ArrayLike) -> pd.DataFrame:
    """New samples by components, numbered from 1."""
    table, count = pd.DataFrame(new), model.n_components_
    has_names = table.columns.inferred_type == "string"
    if table.shape[1] > count or (has_names and table.columns.isin(model.variables_).any()):
        raise InputError(
            f"New samples are drawn from their scores on {format_count(count, 'component')}, but "
            f"this table has the columns {format_labels(table.columns, 3)}. Pass "
            "model.transform(X_new), or for Y model.transform_y(Y_new)."
        )
    if has_names or 0 in table.columns:
        return table.set_axis(range(1, table.shape[1] + 1), axis=1)
    return table


def get_target(model: FittedModel) -> pd.DataFrame | None:
    """Training samples by responses, or their classes in one column. None for PLSC and PLSCA."""
    return None if isinstance(model, DescriptiveModel) else pd.DataFrame(model.target_)


def get_distinct_responses(model: PredictiveModel) -> pd.Index:
    """The responses or classes. Of two classes, the first is the negation of the second."""
    names = model.y_loadings_.index
    return names[select_distinct_classes(names)] if isinstance(model, Classifier) else names


def align_training_table(model: PredictiveModel, X: object) -> Table:
    """`X` with the rows and columns that `model` was fitted to, in their training order."""
    return model._fitted.samples.align_rows(model._align_new_table(X), "this X")


def format_component_name(model: FittedModel, component: int) -> str:
    if model.description.variant != "orthogonal":
        return f"Component {component}"
    return "Predictive component" if component == 1 else f"Orthogonal component {component - 1}"


def format_axis_label(model: FittedModel, component: int) -> str:
    """A component's name and the share that it explains."""
    if model.description.is_deflated:
        x, y = map(_format_share, model.summary().loc[component, ["x_explained", "y_explained"]])
        return f"Component {component} ({x} of X, {y} of Y)"
    if isinstance(model, MultiblockPLSDA):
        return f"Component {component}, mean of the blocks"
    is_predictive = model.description.is_predictive
    column, total = ("x_explained", "X") if is_predictive else ("explained_inertia", "inertia")
    percent = _format_share(model.summary().loc[component, column])
    return f"{format_component_name(model, component)} ({percent} of {total})"


def _format_share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


def format_response_name(label: object) -> str:
    """Unnamed responses are numbered from 0."""
    return escape_label(label, 22) if isinstance(label, str) else f"response {label}"


def format_statistic_name(test: PermutationTest) -> str:
    """The name without "held-out", which would suggest the model's performance."""
    return test.statistic_name.replace("held-out ", "").replace("Q2", "Q²")


def get_selection_frequency(cv: CrossValidation | None) -> pd.Series | None:
    """None unless `cv` is the cross-validation of a sparse model."""
    if isinstance(cv, PredictiveCrossValidation) and cv._held_out.selection_counts is not None:
        return cv.selection_frequency
    return None
