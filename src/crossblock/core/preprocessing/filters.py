"""Steps that remove columns. X is not copied: a removed column gets a slope of zero."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from crossblock.core.arrays import Array, is_unweighted, sum_weights
from crossblock.core.backend import to_host
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.preprocessing.scaling import Scaler
from crossblock.core.preprocessing.step import PreprocessingStep, StepRequest
from crossblock.errors import InputError, format_count


class ColumnFilter(PreprocessingStep[Array]):
    """The state is the (F, p) mask of the kept columns."""

    supports_batches: ClassVar[bool] = True
    is_filter: ClassVar[bool] = True

    def transform_matrix(self, X: DesignMatrix, state: Array) -> DesignMatrix:
        return X.mask_columns(X.backend.convert_array(state))


@dataclass(frozen=True)
class PresenceFilter(ColumnFilter):
    """Keeps the columns that are observed in at least `share` of the training rows."""

    type_tag: ClassVar[str] = "presence-filter"
    reads_raw_values: ClassVar[bool] = True

    share: float

    @classmethod
    def from_request(cls, request: StepRequest) -> Self:
        (share,) = request.arguments
        request.require_condition(0 < share <= 1, "a share in (0, 1], as in 'present:0.8'")
        return cls(share)

    def depends_on_resample(self, X: DesignMatrix) -> bool:
        return X.has_missing

    def fit_state(self, X: DesignMatrix, W: Array) -> Array:
        xp, W = X.backend.namespace, X.backend.convert_array(W)
        if not X.has_missing:
            return xp.ones((W.shape[0], X.shape[1]), dtype=xp.bool, device=W.device)
        # The tolerance keeps a column whose share equals the threshold, such as 8 of 10.
        mask = X.compute_missing_weights(W) <= (1 - self.share + 1e-12) * sum_weights(W)
        if is_unweighted(W) and not xp.any(mask):
            raise InputError(
                f"Preprocessing step 'present:{self.share:g}' removes every variable: none is "
                f"observed in {100 * self.share:g}% of the samples. Use a lower share."
            )
        return mask

    def describe_method(self) -> str:
        return (
            f"Variables observed in fewer than {100 * self.share:g}% of the training samples were "
            "removed."
        )


@dataclass(frozen=True)
class VarianceFilter(ColumnFilter):
    """Keeps the `count` columns of highest training variance; of equal ones, the first.

    `impute` fills any missing values that reach it.
    """

    type_tag: ClassVar[str] = "variance-filter"

    count: int
    impute: str = "mean"

    @classmethod
    def from_request(cls, request: StepRequest) -> Self:
        (count,) = request.arguments
        request.require_condition(
            count >= 1 and count.is_integer(), "a count of variables, as in 'variance:500'"
        )
        return cls(int(count))

    def depends_on_resample(self, X: DesignMatrix) -> bool:
        return self.count < X.shape[1]

    def fit_state(self, X: DesignMatrix, W: Array) -> Array:
        impute = self.impute if X.has_missing else "mean"
        squares = to_host(Scaler("none", impute).fit_state(X, W).squares)
        if X.column_mask is not None:
            squares = np.where(to_host(X.column_mask), squares, -1)
        rank = max(X.shape[1] - self.count, 0)
        threshold = np.partition(squares, rank, axis=1)[:, rank, None]
        mask = squares >= threshold
        excess_counts = np.count_nonzero(mask, axis=1) - self.count
        for f in np.flatnonzero(excess_counts > 0):
            ties, excess_count = np.flatnonzero(squares[f] == threshold[f]), excess_counts[f]
            mask[f, ties[-excess_count:]] = False
        return X.backend.convert_array(mask)

    def describe_method(self) -> str:
        return (
            f"We kept the {format_count(self.count, 'variable')} of highest variance in the "
            "training samples."
        )
