"""Each resample's fill values, means and scales, from its weighted column sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from crossblock.core.arrays import (
    Array,
    apply_mask,
    clip_below,
    invert_nonzero,
    invert_root,
    sum_weights,
)
from crossblock.core.backend import cast_like, get_namespace
from crossblock.core.chunk_operations import fill_missing
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import ColumnMoments, DesignMatrix
from crossblock.core.preprocessing.covariates import subtract_explained
from crossblock.core.tolerances import EPSILON, ROUNDING, compute_centred_squares, get_rounding

SCALES = ("standard", "pareto", "none")
IMPUTATIONS = ("mean", "minimum")

# Given the fill values (F, p), the part of each column's sum of squares that covariates explain.
type ExplainedSquares = Callable[[Array], Array]


@dataclass(frozen=True)
class ColumnScaling:
    """A transform, and (F, p) statistics of the columns.

    Attributes
    ----------
    raw_squares, centred_squares : sums of squares before scaling, about the origin and the mean.
    observed_weights : the weight of the rows in which they are not missing; (F, 1) if none is.
    """

    transform: ColumnTransform
    raw_squares: Array
    centred_squares: Array
    observed_weights: Array

    @cached_property
    def squared_slope(self) -> Array:
        return self.transform.slope * self.transform.slope

    @cached_property
    def squares(self) -> Array:
        """Sums of squares of the transformed columns."""
        return self.centred_squares * self.squared_slope

    @cached_property
    def total_squares(self) -> Array:
        """(F, 1) the sum of `squares`."""
        return get_namespace(self.squares).sum(self.squares, axis=1, keepdims=True)

    @cached_property
    def rounding_errors(self) -> Array:
        """Of `squares`."""
        return get_rounding(self.raw_squares) * self.raw_squares * self.squared_slope


@dataclass(frozen=True)
class Scaler:
    """The last step: it imputes, centres and scales. Products apply its transform themselves."""

    scale: str = "standard"
    impute: str = "mean"

    def fit_state(
        self,
        X: DesignMatrix,
        W: Array,
        moments: ColumnMoments | None = None,
        explain: ExplainedSquares | None = None,
    ) -> ColumnScaling:
        """Standardise X on each resample's rows. Known `moments` avoid a pass.

        With `explain`, the scale is that of the residuals.
        """
        xp, W = X.backend.namespace, X.backend.convert_array(W)
        sums, squares, missing_weights = moments or X.compute_moments(W)
        total = cast_like(sum_weights(W), sums)
        observed_weights = total
        if missing_weights is not None:
            # Fractional weights leave a rounding error in a column that was never observed.
            observed_weights = total - missing_weights
            observed_weights = apply_mask(observed_weights, observed_weights > ROUNDING * total)
        if self.impute == "minimum":
            fill = cast_like(fill_missing(0.0, compute_low_fill(X, W) - X.origin), sums)
        else:
            fill = sums * invert_nonzero(observed_weights)
        if missing_weights is not None:
            sums, squares = sums + missing_weights * fill, squares + missing_weights * fill**2
        is_mean_fill = self.impute == "mean" and missing_weights is None
        centred = compute_centred_squares(sums, squares, total, X.origin)
        if explain is not None:
            centred = subtract_explained(centred, explain(fill))
        if X.column_mask is not None:
            centred = apply_mask(centred, X.column_mask)
        if self.scale == "none":
            slope = xp.sign(centred)
        else:
            slope = invert_root(centred / clip_below(total - 1, EPSILON))
            slope = slope if self.scale == "standard" else xp.sqrt(slope)
        transform = ColumnTransform(X.origin, fill if is_mean_fill else sums / total, slope, fill)
        return ColumnScaling(transform, squares, centred, observed_weights)


def compute_low_fill(X: DesignMatrix, W: Array) -> Array:
    """(F, p) values below the detection limit: the minimum, less half its magnitude."""
    minimum = X.find_extremes(W)
    return minimum - X.backend.namespace.abs(minimum) / 2
