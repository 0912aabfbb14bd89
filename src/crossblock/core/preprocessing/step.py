"""The interface of a preprocessing step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

from crossblock.core.arrays import Array
from crossblock.core.design_matrix import DesignMatrix
from crossblock.errors import InputError


@dataclass(frozen=True)
class StepRequest:
    """One item of `preprocess`, such as the `text` "emsc:2", and the columns that it applies to."""

    text: str
    name: str
    arguments: tuple[float, ...]
    band_starts: tuple[int, ...]
    column_count: int

    def require_condition(self, is_met: bool, requirement: str) -> None:
        if not is_met:
            raise InputError(f"Preprocessing step '{self.text}' needs {requirement}.")


class PreprocessingStep[State](ABC):
    """A frozen dataclass of options. It never receives y, so one fit serves every permutation.

    A step and its state are saved with the model.
    """

    # Whether it can fit and transform several resamples at once. If not, each gets its own matrix.
    supports_batches: ClassVar[bool] = False
    # Whether it only sets `column_mask`. Any other step needs complete rows.
    is_filter: ClassVar[bool] = False
    # Whether it is fitted to the raw X, and not to the result of the preceding steps.
    reads_raw_values: ClassVar[bool] = False

    @classmethod
    def from_request(cls, request: StepRequest) -> Self:
        """The step with validated arguments."""
        return cls()

    @property
    def needs_non_negative(self) -> bool:
        return False

    @property
    def preserves_sign(self) -> bool:
        """Whether non-negative values stay so."""
        return self.is_filter

    def depends_on_resample(self, X: DesignMatrix) -> bool:
        """Whether the result for X depends on the training rows. If not, the step runs once."""
        return True

    @abstractmethod
    def fit_state(self, X: DesignMatrix, W: Array) -> State:
        """What the step learns from the rows that W (F, n) weights."""

    @abstractmethod
    def transform_matrix(self, X: DesignMatrix, state: State) -> DesignMatrix:
        """The step's result for all rows of X, which may be new rows."""

    def describe_method(self) -> str:
        """The step's sentence in the methods paragraph."""
        return ""


class StatelessStep(PreprocessingStep[None]):
    """The base of steps that learn nothing from other samples, and so cannot leak."""

    def depends_on_resample(self, X: DesignMatrix) -> bool:
        return False

    def fit_state(self, X: DesignMatrix, W: Array) -> None:
        return None
