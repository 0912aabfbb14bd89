"""The largest eigenvalue of each of a batch of positive semidefinite matrices."""

import numpy as np

from crossblock.core.arrays import Array, invert_nonzero, matvec, vecdot
from crossblock.core.backend import cast_like, get_namespace, to_host
from crossblock.core.pls.eigen import find_eigenpairs
from crossblock.core.tolerances import get_rounding

# From this size on, Lanczos's iteration is faster than LAPACK's reduction of the whole matrix.
MIN_LANCZOS_SIZE = 64
MIN_STEP_COUNT, STEPS_PER_TEST = 24, 8
# The iteration stops at this relative change. The remaining error is a thousand times smaller.
TOLERANCE = 1e-8


def find_largest_eigenvalues(C: Array) -> Array:
    """(L,) on the host, for C (L, m, m). GPU libraries solve a batch of eigenproblems slowly."""
    xp, (L, m, _) = get_namespace(C), C.shape
    if m <= 2:
        return to_host(find_eigenpairs(C)[0][:, -1])
    if m >= MIN_LANCZOS_SIZE:
        # At unit trace, no sum of squares can overflow.
        traces = xp.abs(xp.linalg.trace(C))[:, None]
        scale, start = invert_nonzero(traces), np.random.default_rng(0).normal(size=m)
        v = cast_like(np.tile(start / np.linalg.norm(start), (L, 1)), C)
        previous, norm, coefficients, estimate = 0 * v, 0 * traces, [], np.zeros(L)
        for step in range(1, m + 1):
            w = matvec(C, v) * scale - norm * previous
            diagonal = vecdot(w, v)[:, None]
            w -= diagonal * v
            norm = xp.sqrt(vecdot(w, w))[:, None]
            previous, v = v, w * invert_nonzero(norm)
            coefficients += [diagonal, norm]
            if step >= MIN_STEP_COUNT and step % STEPS_PER_TEST == 0:
                last, estimate = estimate, _solve_tridiagonal(xp.concat(coefficients, axis=1))
                if (np.abs(estimate - last) <= max(get_rounding(C), TOLERANCE) * estimate).all():
                    return estimate * to_host(traces)[:, 0]
    return np.linalg.eigvalsh(to_host(C))[:, -1]


def _solve_tridiagonal(coefficients: Array) -> Array:
    """The largest eigenvalues, from (L, 2k) alternating diagonal and subdiagonal elements."""
    values, k = to_host(coefficients), coefficients.shape[1] // 2
    T, i = np.zeros((len(values), k, k)), np.arange(k)
    T[:, i, i], T[:, i[1:], i[:-1]] = values[:, ::2], values[:, 1:-1:2]
    return np.linalg.eigvalsh(T)[:, -1]
