"""When a computed quantity is indistinguishable from rounding error."""

import numpy as np

from crossblock.core.arrays import Array, apply_mask, is_all_true
from crossblock.core.backend import cast_like, get_namespace

EPSILON = float(np.finfo(np.float64).eps)
# A sum of squares is lost in rounding below this share of the sum that it was computed from.
ROUNDING = 500 * EPSILON
SINGLE_ROUNDING = 4e-6


def get_rounding(values: Array) -> float:
    """`ROUNDING` for the precision of `values`."""
    return SINGLE_ROUNDING if values.dtype == get_namespace(values).float32 else ROUNDING


def compute_centred_squares(
    sums: Array, squares: Array, total: Array | float, origin: Array | None = None
) -> Array:
    """Sums of squares about the mean; exactly 0 for a column that is constant but for rounding."""
    centred = squares - sums * sums / total
    threshold = 10 * get_rounding(squares) * squares
    if origin is not None and not is_all_true(origin == 0):
        threshold += total * cast_like((8 * EPSILON * origin) ** 2, squares)
    is_above = centred > threshold
    return centred if is_all_true(is_above) else apply_mask(centred, is_above)
