"""Running the steps: once where they learn nothing, and otherwise for each batch of resamples."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from crossblock.core.arrays import Array, is_unweighted
from crossblock.core.backend import to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.precision import SinglePrecisionMatrix, supports_single_precision
from crossblock.core.preprocessing.filters import VarianceFilter
from crossblock.core.preprocessing.fusion import FusedSteps, fuse_steps
from crossblock.core.preprocessing.imputation import Imputation
from crossblock.core.preprocessing.neighbours import NeighbourImputation
from crossblock.core.preprocessing.normalization import SubjectCentring
from crossblock.core.preprocessing.registry import Steps, validate_input
from crossblock.core.preprocessing.scaling import Scaler
from crossblock.core.preprocessing.step import StatelessStep
from crossblock.core.sources import FULL_SLICE

# The largest relative error of a column's sum of squares after fused steps.
MAX_FUSION_ERROR = 1e-8


@dataclass(frozen=True)
class FittedPreprocessing:
    """Everything that a fitted model does to new rows before it applies its weights."""

    type_tag: ClassVar[str] = "fitted-preprocessing"

    transform: ColumnTransform
    steps: Steps = ()
    states: tuple[Any, ...] = ()

    def transform_matrix(self, X: DesignMatrix) -> DesignMatrix:
        """New rows after the steps, ready for `transform`."""
        if self.steps:
            validate_input(X, self.steps)
            for step, state in zip(self.steps, self.states, strict=True):
                X = step.transform_matrix(X, state)
        is_raw = all(step.is_filter for step in self.steps)
        source = X.source if is_raw else X.source.cache_in_memory()
        return DesignMatrix(source, X.format_cell, self.transform.origin)


class StepResult(NamedTuple):
    """The matrix after some leading steps, and their states."""

    matrix: DesignMatrix
    states: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Preprocessor:
    """The raw X, the `requested_steps`, and the options of imputation and scaling."""

    raw: DesignMatrix
    scale: str = "standard"
    impute: str = "mean"
    requested_steps: Steps = ()

    def __post_init__(self) -> None:
        validate_input(self.raw, self.steps)

    @cached_property
    def steps(self) -> Steps:
        """The requested steps, with imputation before the first that needs complete rows, and
        then any centring within subjects. If none needs complete rows, the scaler imputes.
        """
        steps = list(self.requested_steps)
        centring = () if self.raw.metadata.subjects is None else (SubjectCentring(),)
        if self.impute == "knn":
            index = next((i for i, s in enumerate(steps) if not s.reads_raw_values), len(steps))
            return (*steps[:index], NeighbourImputation(), *steps[index:], *centring)
        index = next((i for i, step in enumerate(steps) if not step.is_filter), len(steps))
        steps[:index] = (
            replace(step, impute=self.impute) if isinstance(step, VarianceFilter) else step
            for step in steps[:index]
        )
        # A subject's mean is a better fill value than the column's, and centring alone gives it.
        if index < len(steps) or (centring and self.impute != "mean"):
            steps.insert(index, Imputation(self.impute))
        return (*steps, *centring)

    @property
    def scaler(self) -> Scaler:
        """The scaler for the result of the steps."""
        is_raw = all(step.is_filter for step in self.steps)
        return Scaler(self.scale, self.impute) if is_raw else Scaler(self.scale)

    @property
    def full_matrix(self) -> DesignMatrix:
        """The result of the steps when all rows train."""
        return self._full_fit.matrix

    @property
    def is_shared(self) -> bool:
        """Whether all resamples have the same values. Their `column_mask` may differ."""
        return all(step.is_filter for step in self._remaining_steps)

    @cached_property
    def batch_steps(self) -> Steps | None:
        """Steps that complete the shared ones for a whole batch; None if there are none."""
        if all(step.supports_batches for step in self._remaining_steps):
            return self._remaining_steps
        steps = fuse_steps(self._shared_prefix.matrix, self._remaining_steps)
        return steps if steps is not None and self._reproduces_full_fit(steps) else None

    @cached_property
    def is_ill_conditioned(self) -> bool:
        """Whether XX' overflows, or it and float32 lose precision: the largest column sum of
        squares exceeds 1e6 times the 20th.
        """
        if self.scale == "standard":
            return False
        scaling = self.scaler.fit_state(self.full_matrix, np.ones((1, self.raw.shape[0])))
        squares = np.sort(to_host(scaling.squares)[0])
        return bool(squares[-1] > 1e6 * squares[-20:][0]) or not 1e-100 < squares[-1] < 1e100

    @cached_property
    def in_single_precision(self) -> Preprocessor | None:
        """A copy whose shared matrix is in float32; None where that is impossible or no faster."""
        (X, states), steps, preprocessor = self._shared_prefix, self.batch_steps or (), copy(self)
        fused = next((step for step in steps if isinstance(step, FusedSteps)), None)
        # Without logarithms, a fused correction cancels too many digits.
        logarithms = None if fused is None else fused.logarithms
        shared = X if self.is_shared else logarithms
        if shared is None or not supports_single_precision(shared) or self.is_ill_conditioned:
            return None
        values = shared.source.read(FULL_SLICE, FULL_SLICE)
        if (single := SinglePrecisionMatrix.from_values(values, shared)) is None:
            return None
        if fused is None:
            vars(preprocessor)["_shared_prefix"] = StepResult(single, states)
        else:
            vars(preprocessor)["batch_steps"] = tuple(
                replace(fused, base=single) if step is fused else step for step in steps
            )
        return preprocessor

    def prepare_matrix(self, W: Array) -> DesignMatrix:
        """The matrix of the resamples W. More than one needs `batch_steps`."""
        steps = self._remaining_steps if W.shape[0] == 1 else self.batch_steps
        assert steps is not None
        return (self._full_fit if is_unweighted(W) else self._apply_steps(steps, W)).matrix

    def fit_preprocessing(self, W: Array, transform: ColumnTransform) -> FittedPreprocessing:
        """What the one resample W has learned, for use on new rows."""
        result = (
            self._full_fit
            if is_unweighted(W)
            else self._apply_steps(self.steps, W, StepResult(self.raw))
        )
        return FittedPreprocessing(transform, self.steps, to_host(result.states))

    def _reproduces_full_fit(self, steps: Steps) -> bool:
        """Whether fused `steps` give the columns of `full_matrix` their sums of squares. They
        subtract after multiplying, which cancels digits if an offset dominates the variation.
        """
        W = self.raw.backend.convert_floats(np.ones((1, self.raw.shape[0])))
        actual, expected = (
            to_host(self.scaler.fit_state(X, W).centred_squares)
            for X in (self._apply_steps(steps, W).matrix, self.full_matrix)
        )
        return np.allclose(actual, expected, rtol=MAX_FUSION_ERROR, atol=0)

    @cached_property
    def _full_fit(self) -> StepResult:
        return self._apply_steps(self._remaining_steps, np.ones((1, self.raw.shape[0])))

    @cached_property
    def _shared_prefix(self) -> StepResult:
        """The result of the leading steps that no resample changes."""
        result, W = StepResult(self.raw), np.ones((1, self.raw.shape[0]))
        for step in self.steps:
            if step.depends_on_resample(self.raw if step.reads_raw_values else result.matrix):
                break
            if isinstance(step, Imputation | NeighbourImputation):  # X is complete, so not copied
                result = StepResult(
                    result.matrix, (*result.states, step.fit_state(result.matrix, W))
                )
            else:
                result = self._apply_steps((step,), W, result)
        return result

    @property
    def _remaining_steps(self) -> Steps:
        return self.steps[len(self._shared_prefix.states) :]

    def _apply_steps(self, steps: Steps, W: Array, start: StepResult | None = None) -> StepResult:
        """Fit and apply `steps` after those of `start`, by default the shared ones."""
        X, states = start or self._shared_prefix
        source = X.source
        for step in steps:
            if X.source is not source and not isinstance(step, StatelessStep):
                X = _cache_matrix(X)  # both the fit and the transform read it
            states += (step.fit_state(self.raw if step.reads_raw_values else X, W),)
            X = step.transform_matrix(X, states[-1])
        return StepResult(X if X.source is source else _cache_matrix(X), states)


def _cache_matrix(X: DesignMatrix) -> DesignMatrix:
    source = X.source.cache_in_memory()
    return X if source is X.source else replace(X, source=source)
