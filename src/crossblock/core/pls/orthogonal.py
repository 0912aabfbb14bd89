"""OPLS (Trygg and Wold 2002) as a rotation of the PLS fit to one response.

With H PLS components there are H - 1 orthogonal ones and one predictive. They span the same
scores, so the whole filter runs on H x H matrices, and the predictions are those of PLS.
"""

from dataclasses import dataclass, replace

from crossblock.core.arrays import Array, invert_nonzero, invert_root, vecdot, vecmat
from crossblock.core.backend import get_namespace
from crossblock.core.bootstrap_moments import Estimates
from crossblock.core.pls.components import Components, compute_importance


@dataclass(frozen=True)
class OrthogonalComponents:
    """F fits. The predictive component comes first; `mixing` @ PLS scores gives the scores."""

    components: Components
    mixing: Array

    @classmethod
    def from_pls(cls, pls: Components) -> OrthogonalComponents:
        xp, H = get_namespace(pls.weights), pls.weights.shape[1]
        root = xp.sqrt(pls.score_squares)
        # X in an orthonormal basis of the scores (rows), and in the basis of the weights.
        A = root[..., None] * (pls.loadings @ pls.weights.mT)
        scores = xp.zeros_like(A)
        # The orthogonal weights are the later PLS weights. The first is applied to their residual.
        for h in (*range(1, H), 0):
            t = scores[:, h, :] = A[..., h]
            loading = vecmat(t, A) * invert_nonzero(vecdot(t, t))[:, None]
            A = A - t[..., None] * loading[:, None, :]
        squares = vecdot(scores, scores)
        mixing = scores * invert_nonzero(root)[:, None, :]
        loading_mixing = scores * root[:, None, :] * invert_nonzero(squares)[..., None]
        rotated = replace(
            pls,
            rotations=mixing @ pls.rotations,
            loadings=loading_mixing @ pls.loadings,
            y_loadings=loading_mixing @ pls.y_loadings,
            score_squares=squares,
        )
        return cls(rotated, mixing)

    @property
    def vip(self) -> Array:
        """(F, p) importance in the predictive component (Galindo-Prieto et al. 2014)."""
        return self._compute_importance(slice(1))

    @property
    def orthogonal_vip(self) -> Array:
        return self._compute_importance(slice(1, None))

    def _compute_importance(self, selected: slice) -> Array:
        loadings = self.components.loadings[:, selected, :]
        unit_loadings = loadings * invert_root(vecdot(loadings, loadings))[..., None]
        shares = self.components.x_explained[:, selected]
        return compute_importance(unit_loadings, shares, self.components.column_mask)


def summarize_orthogonal(components: Components) -> Estimates:
    """What the bootstrap follows in an OPLS model."""
    rotated = OrthogonalComponents.from_pls(components)
    U, P = rotated.components.weights, rotated.components.loadings
    families = [{"x_weights": U[:, :1, :], "x_loadings": P[:, :1, :]}]
    if U.shape[1] > 1:
        families.append({"orthogonal_weights": U[:, 1:, :], "orthogonal_loadings": P[:, 1:, :]})
    importances = {"vip": rotated.vip, "orthogonal_vip": rotated.orthogonal_vip}
    return Estimates(importances | {"coef": components.coef}, tuple(families))
