"""The per-variable statistics of a predictive model, in one table."""

import numpy as np
import pandas as pd

from crossblock.data.types import TableLike
from crossblock.errors import InputError, Parameter
from crossblock.models.base import Model
from crossblock.models.multiblock.inputs import BlocksLike, select_new_blocks
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel
from crossblock.validation.bootstrap import Bootstrap
from crossblock.validation.permutation import PermutationTest
from crossblock.validation.results import CrossValidation, PredictiveCrossValidation
from crossblock.validation.variables.findings import sort_findings, tabulate_findings


def variable_table(
    model: PredictiveModel | MultiblockPLSDA,
    X: BlocksLike | None = None,
    boot: Bootstrap | None = None,
    cv: CrossValidation | None = None,
    *,
    test: PermutationTest | None = None,
    stability: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """A row for each variable: the smallest p first, or without a `test` the highest VIP.

    With `test`, it starts with `test.variables`, their `direction` and, for intensities in classes,
    the `fold_change`. `stability`, from `select_stable_variables`, adds `stability_frequency` and
    `stable`. The other columns describe the model.

    They are `vip`; with `boot`, `vip_ratio`; for a sparse model `selected` and, with `cv`,
    `selection_frequency`; `selectivity_ratio`, the highest over the classes or responses; and
    `coef_<class or response>`. With a classifier's training `X` come `mean_<class>`, in the units
    of X, and `highest_in`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> variable_table(cb.PLSDA().fit(X, y), X).loc["proline", "highest_in"]
    'cultivar 1'
    """
    parts = (
        _tabulate_blocks(model, X)
        if isinstance(model, MultiblockPLSDA)
        else _tabulate_fit(model, X)
    )
    columns = dict(parts.filter(["block", "vip"]).items())
    if boot is not None:
        columns["vip_ratio"] = boot["vip"].ratio
    columns |= dict(parts.filter(["selected"]).items())
    if isinstance(cv, PredictiveCrossValidation) and cv._held_out.selection_counts is not None:
        columns["selection_frequency"] = cv.selection_frequency
    if stability is not None:
        stability = _align_variables(stability, model, "stability")
        columns |= {"stability_frequency": stability["frequency"], "stable": stability["selected"]}
    columns |= dict(parts.items())
    table = pd.DataFrame(
        {name: np.asarray(column) for name, column in columns.items()}, model.variables_
    )
    if test is None:
        return table.sort_values("vip", ascending=False, kind="stable").rename_axis("variable")
    findings = _align_variables(tabulate_findings(test), model, "test")
    return sort_findings(pd.concat([findings, table], axis=1)).rename_axis("variable")


def _tabulate_fit(model: PredictiveModel, X: TableLike | None) -> pd.DataFrame:
    """The columns that need no validation, by position."""
    columns = {"vip": model.vip_}
    if model.description.variant == "sparse":
        columns["selected"] = model.x_weights_.any(axis=1)
    ratios = model.selectivity_ratio_
    columns["selectivity_ratio"] = ratios.max(axis=1)
    columns |= {f"coef_{name}": row for name, row in zip(ratios.columns, model.coef_, strict=True)}
    if X is not None and isinstance(model, Classifier):
        means, levels = model._summarize_classes(X)
        columns |= {f"mean_{name}": row for name, row in means.iterrows()}
        highest = means.index[levels.argmax(axis=0)]
        columns["highest_in"] = highest.where(levels.max(axis=0) > levels.min(axis=0))
    return pd.DataFrame({name: np.asarray(column) for name, column in columns.items()})


def _tabulate_blocks(model: MultiblockPLSDA, X: BlocksLike | None) -> pd.DataFrame:
    given = {} if X is None else select_new_blocks(X, model._block_variables)
    parts = [_tabulate_fit(m, given.get(k)).assign(block=k) for k, m in model.blocks_.items()]
    table = pd.concat(parts)
    table[table.columns[table.columns.str.startswith("coef_")]] = model.coef_.T
    return table


def _align_variables(table: pd.DataFrame, model: Model, name: str) -> pd.DataFrame:
    """The rows of the model's variables. A Pipeline's test may also have those that it dropped."""
    variables = model.variables_
    if table.index.equals(variables):
        return table
    is_named = model._fitted.variables is not None
    if is_named and table.index.is_unique and variables.isin(table.index).all():
        return table.loc[variables]
    if not is_named and len(table) == len(variables):
        return table.set_axis(variables)
    raise InputError(
        Parameter(name),
        f" has {len(table):,} variables that do not match the model's {len(variables):,}. For the "
        'last step of a Pipeline, keep the names with set_output(transform="pandas").',
    )
