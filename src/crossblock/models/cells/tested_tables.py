"""X and Y of a design, as the variable tests read them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.backend import to_host
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.preprocessing.covariates import Covariates
from crossblock.core.preprocessing.preprocessor import Preprocessor
from crossblock.core.sources import ArraySource
from crossblock.core.svd.cells.blocks import CellCovariates, expand_blocks
from crossblock.core.svd.cells.problem import BehaviouralProblem, CellProblem, MeanCenteredProblem
from crossblock.core.svd.operands import StandardizedOperand
from crossblock.core.variables.tables import StandardizedTable
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.tested_tables import (
    LabelledTable,
    VariableTestTables,
    create_descriptive_tables,
)


def create_behavioural_tables(labelled: LabelledProblem) -> VariableTestTables:
    """X standardised within cells, and a column for each cell and column of Y.

    A variable's statistic is then the sum over the cells of its squared correlations.
    """
    problem: BehaviouralProblem = labelled.problem
    tables, encoder = create_descriptive_tables(labelled), labelled.encoding[1].encoder
    x, y = (
        StandardizedOperand(replace(block.operand.preprocessor, scale="standard"))
        for block in labelled.encoding
    )
    problem, W = replace(problem, x=x, y=y), np.ones((1, x.n))
    blocks, order = problem.fit_blocks(W), np.argsort(encoder.variable_indices, kind="stable")
    Z = expand_blocks([to_host(block.Z)[0] for block in blocks], problem.block_rows)
    y_table = _create_table(problem, Z[order], encoder.variable_indices[order])
    # A column of X has a sum of squares of 1 in each cell in which it varies.
    cell_counts = np.sum([to_host(block.x_transform.slope)[0] > 0 for block in blocks], axis=0)
    return replace(
        tables,
        x=replace(
            tables.x, table=problem.create_x_table(blocks, W, tables.x.table.variable_indices)
        ),
        y=LabelledTable(y_table, encoder.variables, encoder.labels[order]),
        covariates=CellCovariates(problem.block_rows, problem.covariates),
        correlation_scales=np.sqrt(cell_counts),
    )


def create_mean_centered_tables(labelled: LabelledProblem, names: pd.Index) -> VariableTestTables:
    """X, and a column for each centred cell or each contrast, with these `names`."""
    problem: MeanCenteredProblem = labelled.problem
    (block,) = problem.fit_blocks(np.ones((1, problem.units.n)))
    Z, covariates = to_host(problem.apply_contrasts(block).Z)[0], problem.covariates
    if problem.cell_groups.any():
        groups = problem.cell_groups[problem.codes][None]
        covariates = covariates or Covariates(np.empty((0, groups.size)), groups[:0], ())
        covariates = replace(
            covariates,
            codes=np.vstack([covariates.codes, groups]),
            level_counts=(*covariates.level_counts, int(groups.max()) + 1),
        )
    y = LabelledTable(_create_table(problem, Z, np.arange(len(Z))), names, names)
    return replace(create_descriptive_tables(labelled), y=y, covariates=covariates)


def _create_table(problem: CellProblem, Z: Array, variable_indices: Array) -> StandardizedTable:
    matrix = DesignMatrix(ArraySource(problem.backend.convert_floats(Z.T)))
    return StandardizedTable(Preprocessor(matrix), variable_indices)
