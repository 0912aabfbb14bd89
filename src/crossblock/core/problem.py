"""What the validation procedures need from a model that is bound to data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from crossblock.core.arrays import Array, Executor, run_sequentially
from crossblock.core.backend import Backend
from crossblock.core.bootstrap_moments import Estimates
from crossblock.core.permutation_schemes import PermutationScheme
from crossblock.core.preprocessing.covariates import Covariates
from crossblock.core.resampling import Fold, ResamplingUnits
from crossblock.core.sources import Source


@dataclass(frozen=True)
class PermutationSettings:
    """The settings of a permutation test.

    Attributes
    ----------
    folds : for a statistic of held-out rows.
    is_centred : whether the folds were drawn without the labels, so that their class shares vary.
    rows : the sorted rows that take part; None for all.
    executor : runs the work that all permutations share.
    """

    permutation_count: int
    folds: Sequence[Fold]
    is_centred: bool
    rows: Array | None = None
    executor: Executor = run_sequentially


class Statistic(Protocol):
    """The statistic of a permutation test. What no permutation changes is computed only once."""

    def split_permutations(self, count: int) -> list[slice]: ...

    def compute_values(self, orders: Array) -> Array:
        """(L, s) for orders (L, n): the model's statistic, then any of its later components."""


class HeldOutResults(Protocol):
    @classmethod
    def concatenate_folds(cls, parts: Sequence[Self]) -> Self: ...


class FitProblem[R: HeldOutResults](Protocol):
    """Implemented by `PLSProblem` and `SVDProblem`. `PipelineProblem` wraps either."""

    @property
    def uses_held_out_statistic(self) -> bool:
        """Whether the permutation test needs folds."""

    @property
    def column_count(self) -> int:
        """The coded columns of the widest table."""

    @property
    def component_count(self) -> int:
        """The most components that a fit can have."""

    @property
    def sources(self) -> Sequence[Source]:
        """The raw numbers, in which to look for copies of a row."""

    def replace_units(self, units: ResamplingUnits) -> Self: ...

    @property
    def covariates(self) -> Covariates | None:
        """What every resample adjusts X and Y for."""

    def replace_covariates(self, covariates: Covariates) -> Self: ...

    def find_determined_targets(self) -> Array:
        """Whether the covariates leave no variance in each column of Y."""

    @property
    def units(self) -> ResamplingUnits: ...

    @property
    def strata(self) -> Array | None:
        """(n,) the classes, on which folds and bootstrap draws are balanced."""

    @property
    def backend(self) -> Backend: ...

    def predict_held_out(self, folds: Sequence[Fold], executor: Executor) -> R:
        """The results of each fold's model for its held-out rows."""

    def split_draws(self, count: int) -> list[slice]:
        """Batches of bootstrap draws."""

    def compute_estimates(self, W: Array) -> Estimates:
        """What the bootstrap follows, for a batch of row weights."""

    def create_scheme(
        self, strata: Array | None, permute: str, rows: Array | None
    ) -> PermutationScheme:
        """The permutations of `rows`, or of all."""

    def create_statistic(self, settings: PermutationSettings) -> Statistic: ...

    def compute_refitted_statistic(
        self, refit: Refit[Self], settings: PermutationSettings, order: Array
    ) -> Array:
        """(s,) the statistic of one permutation, where steps that read y precede the model."""

    def find_outliers(self) -> Array:
        """The indices of the gross outliers."""


# Gives the problem whose Pipeline steps were fitted to some rows (None for all), with the targets
# in some order (None for their own).
type Refit[P] = Callable[[Array | None, Array | None], P]
