"""Principal components of a table that is small enough to hold."""

import numpy as np
from scipy.linalg import eigh

from crossblock.core.arrays import Array, compute_leading_signs, invert_root
from crossblock.core.tolerances import ROUNDING


def compute_principal_axes(values: Array) -> tuple[Array, Array]:
    """The first axes (2, p) of centred `values` (n, p), and their shares of the variance (2,).

    Both are 0 beyond the rank.
    """
    axes, shares, is_wide = (
        np.zeros((2, values.shape[1])),
        np.zeros(2),
        values.shape[1] > len(values),
    )
    gram = values @ values.T if is_wide else values.T @ values
    if (total := np.trace(gram)) > 0:
        squares, vectors = eigh(gram, subset_by_index=[max(len(gram) - 2, 0), len(gram) - 1])
        squares, vectors = squares[::-1] * (squares[::-1] > ROUNDING * total), vectors.T[::-1]
        scale = invert_root(squares) if is_wide else squares > 0
        axes[: len(squares)] = (vectors @ values if is_wide else vectors) * scale[:, None]
        axes *= compute_leading_signs(axes)[:, None]
        shares[: len(squares)] = squares / total
    return axes, shares
