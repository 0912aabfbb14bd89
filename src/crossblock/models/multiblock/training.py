"""Tuning and fitting a multiblock model, and the record of the result."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.backend import to_host
from crossblock.core.multiblock.problem import MultiblockProblem
from crossblock.core.multiblock.recursion import FIT_SETTINGS, MultiblockState
from crossblock.core.multiblock.tuning import tune_keep
from crossblock.data.alignment import SampleIndex
from crossblock.errors import Parameter, emit_warning
from crossblock.models.covariates.coding import CovariateAdjustment
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.multiblock.inputs import name_block_in_errors
from crossblock.models.training import (
    PredictiveFit,
    TargetEncoding,
    count_nonzero_components,
    create_record,
    prepare_inner_folds,
)


@dataclass(frozen=True)
class MultiblockEncoding(TargetEncoding):
    """The target, and each block as a labelled problem of its own."""

    blocks: dict[str, LabelledProblem]


@dataclass(frozen=True)
class MultiblockFit:
    """Each block's own predictive model, the (B, B) `design`, and the (H, n) `y_scores`."""

    type_tag: ClassVar[str] = "multiblock-fit"

    variables: pd.Index | None
    blocks: dict[str, PredictiveFit]
    design: Array
    y_scores: Array

    @property
    def first(self) -> PredictiveFit:
        """The source of whatever the blocks share."""
        return next(iter(self.blocks.values()))

    @property
    def samples(self) -> SampleIndex:
        return self.first.samples

    @property
    def n_features(self) -> int:
        return sum(block.n_features for block in self.blocks.values())

    @property
    def adjustment(self) -> CovariateAdjustment | None:
        return self.first.adjustment


def fit_record(labelled: LabelledProblem[MultiblockProblem, MultiblockEncoding]) -> MultiblockFit:
    """Tune `keep` if it is "auto", and fit to all rows."""
    requested = labelled.problem.requested
    data = (prepare_inner_folds(labelled) if requested.requires_tuning else labelled).problem.data
    tuned = tune_keep(data, requested, None)
    strategies = data.create_strategies(np.ones((1, data.first.n), np.uint8))
    state = MultiblockState.from_response(data, strategies, requested.n_components)
    components = to_host(state.add_components(tuned.keep, FIT_SETTINGS).extract_components())
    if not state.converged:
        emit_warning(
            "The weights did not converge, so they are those of the last iteration. A slightly "
            "different ",
            Parameter("design" if tuned.keep is None else "keep"),
            " usually converges.",
        )
    # A block of lower rank has components of zeros.
    squares = np.max([block.score_squares[0] for block in components], axis=0)
    H, blocks = count_nonzero_components(squares, requested.n_components), {}
    for b, (name, block) in enumerate(labelled.encoding.blocks.items()):
        with name_block_in_errors(name):
            count_nonzero_components(components[b].score_squares[0], 1)
        blocks[name] = create_record(
            replace(block, samples=labelled.samples, covariate_coding=labelled.covariate_coding),
            replace(tuned.select_block(b), n_components=H),
            state.blocks[b],
            components[b].truncate_to(H),
            requested.n_components,
            data.blocks[b],
        )
    y_scores = np.concatenate(to_host(state.y_scores))[:H, 0]
    return MultiblockFit(labelled.variables, blocks, data.design, y_scores)
