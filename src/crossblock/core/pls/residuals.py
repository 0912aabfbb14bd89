"""The targets of a permutation test with covariates (Freedman and Lane 1983)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossblock.core.arrays import Array, take_indices
from crossblock.core.backend import get_namespace, to_host
from crossblock.core.pls.plan import PLSData
from crossblock.core.pls.response import NumericResponse


@dataclass(frozen=True)
class TargetResiduals:
    """The responses or class indicators (k, n), as the covariates' part and the `residuals`.

    A permutation moves only the residuals, so the target keeps its relation to the covariates.
    """

    fitted: Array
    residuals: Array

    @classmethod
    def from_data(cls, data: PLSData, rows: Array | None = None) -> Self:
        """The regression on `rows`, or on all, on the backend of `data`."""
        assert data.covariates is not None
        basis, Y = data.covariates.full_basis, to_host(data.response.table).astype(np.float64)
        if rows is not None:
            basis = data.covariates.fit_basis(np.isin(np.arange(data.n), rows)[None] * 1.0)
        if data.response.strata is not None and data.response.count == 2:
            Y = Y[:, :1]  # the second indicator gives the same model and the same Q2
        # Subtracting the mean first preserves the precision of a response that is far from zero.
        Y -= Y[..., slice(None) if rows is None else rows].mean(axis=-1, keepdims=True)
        residuals = basis.compute_residuals(Y)[0]
        return cls(*data.backend.convert_record((Y[0] - residuals, residuals)))

    def permute_rows(self, orders: Array) -> NumericResponse:
        xp, permuted = get_namespace(self.residuals), take_indices(self.residuals, orders)
        return NumericResponse(xp.stack(xp.unstack(permuted), axis=1) + self.fitted)
