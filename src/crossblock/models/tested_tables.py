"""X and Y as each model family presents them to the variable tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array, invert_nonzero
from crossblock.core.backend import to_host
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.pls.plan import Hyperparameters
from crossblock.core.pls.problem import PLSProblem
from crossblock.core.pls.tuning import tune_hyperparameters
from crossblock.core.preprocessing.covariates import Covariates
from crossblock.core.preprocessing.preprocessor import Preprocessor
from crossblock.core.sources import FULL_SLICE, ArraySource
from crossblock.core.svd.cells.blocks import CellCovariates
from crossblock.core.svd.operands import RowWeighting, StandardizedOperand
from crossblock.core.svd.problem import SVDProblem
from crossblock.core.svd.profiles import ProfileOperand
from crossblock.core.variables.fold_changes import compute_fold_changes
from crossblock.core.variables.permutations import RowAdjustment
from crossblock.core.variables.tables import (
    CodedTable,
    ConcatenatedTable,
    ProfileTable,
    StandardizedTable,
)
from crossblock.data.labels import select_distinct_classes
from crossblock.data.table import get_labels
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.pairs import EncodedBlock
from crossblock.models.training import TargetEncoding


@dataclass(frozen=True)
class LabelledTable:
    """A table, with the labels of its `variables` and of its coded `columns`."""

    table: CodedTable
    variables: pd.Index
    columns: pd.Index


@dataclass(frozen=True)
class VariableTestTables:
    """The two tables, the (n,) row `weights` on the host, and what both are adjusted for.

    For classes, `compute_fold_changes` gives (columns of Y, p) ratios, or None.
    `correlation_scales` (p,) turn the correlations of X's columns into those within a cell.
    """

    x: LabelledTable
    y: LabelledTable
    weights: Array
    groups: Array | None
    covariates: Covariates | CellCovariates | None
    compute_fold_changes: Callable[[RowAdjustment], Array | None] = lambda _: None
    correlation_scales: Array | None = None

    @property
    def has_spline(self) -> bool:
        """Whether any covariate is continuous."""
        given = self.covariates
        covariates = given.covariates if isinstance(given, CellCovariates) else given
        return covariates is not None and len(covariates.numbers) > 0


def choose_imputation(problem: PLSProblem) -> Hyperparameters:
    """The hyperparameters, with the one imputation that a fit to all rows chooses."""
    requested = problem.hyperparameters
    if len(requested.imputations) <= 1:
        return requested
    (tuned,) = tune_hyperparameters(problem.data, requested, [None])
    return replace(requested, imputations=tuned.imputations)


def create_predictive_tables(
    labelled: LabelledProblem[PLSProblem, TargetEncoding],
) -> VariableTestTables:
    """X after the model's preprocessing, and the responses or class indicators."""
    problem, target = labelled.problem, labelled.encoding.target
    data = problem.data.create_plan(choose_imputation(problem)).data
    variables = get_labels(labelled.variables, problem.column_count)
    tested = FULL_SLICE if problem.strata is None else select_distinct_classes(target.labels)
    Y, responses = target.Y.table[0, tested].T, pd.Index(target.labels)[tested]
    y_matrix = DesignMatrix(ArraySource(data.backend.convert_floats(Y)))
    tables = VariableTestTables(
        LabelledTable(StandardizedTable(data.preprocessor), variables, variables),
        LabelledTable(StandardizedTable(Preprocessor(y_matrix)), responses, responses),
        np.ones(data.n),
        data.units.groups,
        data.covariates,
    )
    if problem.strata is None:
        return tables

    def compute_ratios(adjustment: RowAdjustment) -> Array | None:
        ratios = compute_fold_changes(data.preprocessor, target.Y.table[0], adjustment)
        return None if ratios is None else ratios[tested]

    return replace(tables, compute_fold_changes=compute_ratios)


def concatenate_tables(
    labelled: LabelledProblem, blocks: Sequence[PLSProblem]
) -> VariableTestTables:
    """The `blocks` of a multiblock problem as one X, whose variables form one family of tests."""
    parts = [create_predictive_tables(replace(labelled, problem=b, variables=None)) for b in blocks]
    variables = get_labels(labelled.variables, labelled.problem.column_count)
    x = LabelledTable(ConcatenatedTable([part.x.table for part in parts]), variables, variables)

    def compute_ratios(adjustment: RowAdjustment) -> Array | None:
        ratios = [part.compute_fold_changes(adjustment) for part in parts]
        if all(values is None for values in ratios):
            return None
        shapes = [(len(part.y.columns), len(part.x.columns)) for part in parts]
        pairs = zip(ratios, shapes, strict=True)
        return np.hstack([np.full(shape, np.nan) if r is None else r for r, shape in pairs])

    return replace(parts[0], x=x, compute_fold_changes=compute_ratios)


def create_descriptive_tables(
    labelled: LabelledProblem[SVDProblem, tuple[EncodedBlock, EncodedBlock]],
) -> VariableTestTables:
    """The coded tables of PLSC, or the profiles of PLSCA."""
    problem, labelled_tables = labelled.problem, []
    weighting = RowWeighting.from_operands(problem.x, problem.y, problem.x.unit_weights)
    for block, totals in zip(labelled.encoding, weighting.totals, strict=True):
        operand, encoder, is_x = block.operand, block.encoder, block is labelled.encoding[0]
        variables, variable_indices = encoder.variables, encoder.variable_indices
        table: CodedTable
        if isinstance(operand, ProfileOperand):
            product = problem.inertia.product
            factor = product.X * invert_nonzero(product.weights) if is_x else product.Y
            table = ProfileTable(operand, variable_indices, totals, weighting.weights, factor)
        else:
            assert isinstance(operand, StandardizedOperand)
            table = StandardizedTable(operand.preprocessor, variable_indices)
        if is_x and labelled.variables is not None:  # a Pipeline may have named them
            variables = labelled.variables
        columns = variables if len(variable_indices) == len(variables) else encoder.labels
        labelled_tables.append(LabelledTable(table, variables, columns))
    x, y = labelled_tables
    return VariableTestTables(
        x, y, to_host(weighting.weights)[0], problem.units.groups, problem.covariates
    )
