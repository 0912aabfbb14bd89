"""What `PLSC` does differently when it is given cells."""

from dataclasses import replace

import numpy as np

from crossblock.core.arrays import Array
from crossblock.core.backend import to_host
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.svd.cells.blocks import select_covariates
from crossblock.core.svd.cells.decomposition import CellDecomposition
from crossblock.core.svd.cells.problem import BehaviouralProblem
from crossblock.core.views import Subset
from crossblock.data.alignment import SampleIndex
from crossblock.data.types import TableLike
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.models.cells.design import CellDesign
from crossblock.models.covariates.coding import CovariateAdjustment, read_covariates
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.measurements import CellEncoder
from crossblock.parallel.memory import check_memory_limit

# Two rows always correlate perfectly.
MIN_CELL_SIZE = 3


def bind_cells(labelled: LabelledProblem, cells: TableLike) -> LabelledProblem:
    """Return the behavioural problem of a plain PLSC problem that has its covariates."""
    design, (x, y) = CellDesign.from_input(cells, labelled.samples), labelled.encoding
    problem = BehaviouralProblem.from_plain(labelled.problem, codes=design.codes)
    _validate_sizes(problem, design)
    check_memory_limit(
        4 * len(design.labels) * y.operand.width * (x.operand.width + x.operand.n),
        f"Relating {x.operand.width:,} to {y.operand.width:,} columns in {len(design.labels):,} "
        "cells",
        "The correlations of all cells are held whole: use fewer variables of Y.",
    )
    if problem.label_targets().max() < len(design.labels):
        raise InputError(
            "Y is constant within each of the ",
            Parameter("cells"),
            ", so it has no correlations. To compare the cells' means, use mean-centred PLSC.",
        )
    encoder = CellEncoder(**vars(y.encoder), design=design)
    return replace(labelled, problem=problem, encoding=(x, replace(y, encoder=encoder)))


def _validate_sizes(problem: BehaviouralProblem, design: CellDesign) -> None:
    ranks, covariates = np.zeros(len(design.labels), int), problem.covariates
    if covariates is not None:
        ranks += [select_covariates(covariates, rows).rank for rows in problem.block_rows]
    if (is_small := design.sizes - ranks < MIN_CELL_SIZE).any():
        further = ", and one more for each degree of freedom that the covariates take in it"
        raise InputError(
            f"Cell {format_labels(design.labels[is_small])} has too few samples for a correlation: "
            f"each needs {MIN_CELL_SIZE}{further * bool(ranks.any())}. Merge such ",
            Parameter("cells"),
            ", or leave their samples out.",
        )


def project_within_cells(
    X: DesignMatrix, codes: Array, decomposition: CellDecomposition, block_index: int
) -> Array:
    """Return the (n, H) unadjusted latent variables of new rows of X (0) or Y (1)."""
    transforms = decomposition.y_transforms if block_index else decomposition.x_transforms
    weights = [decomposition.x.weights] * len(transforms)
    if block_index:
        weights = np.split(decomposition.y.weights, len(transforms), axis=-1)
    scores = np.empty((len(codes), weights[0].shape[1]))
    for cell in np.unique(codes).tolist():
        rows, transform = np.flatnonzero(codes == cell), transforms[cell]
        matrix = DesignMatrix(Subset(X.source, rows), fixed_origin=transform.origin)
        arguments = X.backend.convert_record((transform, weights[cell]))
        scores[rows] = to_host(matrix.multiply_right(*arguments))[0].T
    return scores


def compute_cell_basis(
    adjustment: CovariateAdjustment, covariates: TableLike, samples: SampleIndex, codes: Array
) -> Array:
    """Return the (C r, n) bases of all cells at new rows, each 0 outside its cell."""
    encoded = adjustment.coding.encode_frame(read_covariates(covariates, samples))
    vectors = encoded.compute_vectors(adjustment.basis)
    is_member = codes == np.arange(len(vectors))[:, None, None]
    return (vectors * is_member).reshape(-1, len(codes))
