"""The data and hyperparameters of a multiblock model, and the batches in which it is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crossblock.core.arrays import Array, split_batches
from crossblock.core.pls.plan import ExecutionPlan, Hyperparameters, PLSData
from crossblock.core.pls.sparsity import SparsityConstraint
from crossblock.core.pls.strategies import DirectStrategy, ProductStrategy
from crossblock.core.resampling import Fold, compute_training_weights


@dataclass(frozen=True)
class MultiblockHyperparameters(Hyperparameters):
    """A dense model has neither `keep` nor `grids`.

    Attributes
    ----------
    keep : (B, H) the variables that each block keeps on each component.
    grids : (B, G) each block's candidates for `keep`, in increasing order, until it is tuned.
    """

    keep: Array | None = None
    grids: Array | None = None

    @property
    def requires_keep_tuning(self) -> bool:
        return self.grids is not None

    def select_block(self, b: int) -> Hyperparameters:
        sparsity = None if self.keep is None else SparsityConstraint(tuple(self.keep[b].tolist()))
        if self.grids is not None:
            sparsity = SparsityConstraint((), tuple(np.unique(self.grids[b]).tolist()))
        return Hyperparameters(self.n_components, None, self.rules, sparsity, self.seed)


@dataclass(frozen=True)
class MultiblockData:
    """The `blocks`, which share their rows, targets and covariates.

    Attributes
    ----------
    design : (B, B) the links between blocks. Each block's link to the targets is 1.
    order : in which an iteration updates the blocks. It must not depend on their own order.
    """

    blocks: tuple[PLSData, ...]
    design: Array
    order: tuple[int, ...]

    @property
    def first(self) -> PLSData:
        """The source of whatever the blocks share."""
        return self.blocks[0]

    @property
    def widths(self) -> list[int]:
        return [block.preprocessor.raw.shape[1] for block in self.blocks]

    @cached_property
    def links(self) -> Array:
        """(B + 1, B + 1) the design, with the targets as the last block."""
        return np.pad(self.design, (0, 1), constant_values=1) * (1 - np.eye(len(self.blocks) + 1))

    @cached_property
    def plans(self) -> list[ExecutionPlan]:
        """The iteration multiplies by each block itself, so all use the direct strategy."""
        plans = (block.create_plan(Hyperparameters(1)) for block in self.blocks)
        return [replace(plan, strategy_type=DirectStrategy) for plan in plans]

    def create_strategies(self, W: Array) -> list[ProductStrategy]:
        return [plan.create_strategy(W) for plan in self.plans]

    def create_fold_strategies(self, folds: Sequence[Fold]) -> list[ProductStrategy]:
        return self.create_strategies(compute_training_weights(folds, self.first.n))

    def split_fits(self, count: int, vector_count: float) -> list[slice]:
        """Batches of `count` items that each hold `vector_count` vectors of every block's sides."""
        size = vector_count * sum(width + self.first.n for width in self.widths)
        return split_batches(count, size, max(plan.workload.pass_batch_size for plan in self.plans))

    def split_resamples(self, count: int, H: int, target_count: int = 1) -> list[slice]:
        """Batches of resamples. Those that have their own matrix are fitted one at a time."""
        if not all(block.preprocessor.is_shared for block in self.blocks):
            return split_batches(count, 1, 1)
        covariate_count = 0 if self.first.covariates is None else self.first.covariates.width
        return self.split_fits(count, target_count * self.count_vectors(H) + covariate_count)

    def count_vectors(self, H: int) -> int:
        """The vectors that one fit holds for each block."""
        return 4 * H + 2 * self.first.response.count + 8
