"""A matrix that differs from a shared one by a low-rank term in each resample."""

from dataclasses import dataclass, replace

from crossblock.core.arrays import Array, apply_mask, sum_weights, take_rows
from crossblock.core.backend import DType, cast_like
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import ColumnMoments, DesignMatrix
from crossblock.core.tolerances import get_rounding


@dataclass(frozen=True, eq=False, kw_only=True)
class LowRankUpdateMatrix(DesignMatrix):
    """`base`, imputed with `fill` (F, p), less `row_factors`' (F, r, n) `column_factors` (F, r, p).

    Any `row_scales` (F, 1, n) first multiply `base`, as measured from its origin.
    It is never formed: each product of `base` is corrected on the thin side. It supplies the
    products of the direct strategy and of the SVD.
    """

    base: DesignMatrix
    fill: Array
    row_factors: Array
    column_factors: Array
    row_scales: Array | None = None

    @classmethod
    def from_factors(
        cls, base: DesignMatrix, fill: Array, row_factors: Array, column_factors: Array
    ) -> LowRankUpdateMatrix:
        """The update of `base`, with its metadata. The arrays may be on the host."""
        fill, U, C = base.backend.convert_record((fill, row_factors, column_factors))
        return cls(
            base.source,
            base.format_cell,
            base.origin,
            base.metadata,
            base.column_mask,
            base=base,
            fill=fill,
            row_factors=U,
            column_factors=C,
        )

    @property
    def dtype(self) -> DType:
        return self.base.dtype

    @property
    def has_missing(self) -> bool:
        return False

    def compute_moments(self, W: Array) -> ColumnMoments:
        xp, U, C = self.backend.namespace, self.row_factors, self.column_factors
        W = self._convert_array(W)
        scaled_weights = self._scale_rows(W[:, None, :])
        sums, squares = self._compute_imputed_moments(scaled_weights[:, 0, :])
        if self.row_scales is not None:
            squares = self._compute_imputed_moments(self._scale_rows(scaled_weights)[:, 0, :])[1]
        if U.shape[1] == 0:
            return ColumnMoments(sums, squares)
        weighted = U * W[:, None, :]
        shifted = ColumnTransform(self.origin, xp.zeros_like(sums), xp.ones_like(sums), self.fill)
        cross = xp.sum(C * self.base.multiply_left(shifted, U * scaled_weights), axis=1)
        magnitude = squares + xp.sum(C * (weighted @ U.mT @ C), axis=1)
        sums = sums - xp.sum(xp.sum(weighted, axis=-1, keepdims=True) * C, axis=1)
        # A column that the update explains is constant, apart from the rounding of `magnitude`.
        mean_squares = sums * sums / cast_like(sum_weights(W), sums)
        spread = magnitude - 2 * cross - mean_squares
        is_varying = spread > get_rounding(spread) * magnitude
        return ColumnMoments(sums, mean_squares + apply_mask(spread, is_varying))

    def multiply_right(self, transform: ColumnTransform, A: Array) -> Array:
        transform, U, C = self._split_transform(transform)
        return self._scale_rows(self.base.multiply_right(transform, A)) - A @ C.mT @ U

    def multiply_rows(self, transform: ColumnTransform, A: Array, rows: Array) -> Array:
        return take_rows(self.multiply_right(transform, A), rows)

    def multiply_left(
        self, transform: ColumnTransform, B: Array, *, is_centred: bool = False
    ) -> Array:
        transform, U, C = self._split_transform(transform)
        is_centred = is_centred and self.row_scales is None
        products = self.base.multiply_left(transform, self._scale_rows(B), is_centred=is_centred)
        products -= B @ U.mT @ C
        return products

    def compute_row_squares(self, transform: ColumnTransform) -> Array:
        transform, U, C = self._split_transform(transform)
        squares = self.base.compute_row_squares(transform)
        if U.shape[1] == 0:
            return squares
        terms = U * (C @ C.mT @ U - 2 * self._scale_rows(self.base.multiply_right(transform, C)))
        scaled = self._scale_rows(self._scale_rows(squares[:, None, :]))[:, 0, :]
        return scaled + self.backend.namespace.sum(terms, axis=1)

    def to_dense(self, transform: ColumnTransform) -> Array:
        transform, U, C = self._split_transform(transform)
        return self._scale_rows(self.base.to_dense(transform).mT).mT - U.mT @ C

    def _compute_imputed_moments(self, W: Array) -> tuple[Array, Array]:
        sums, squares, missing_weights = self.base.compute_moments(W)
        if missing_weights is None:
            return sums, squares
        return sums + missing_weights * self.fill, squares + missing_weights * self.fill**2

    def _scale_rows(self, T: Array) -> Array:
        return T if self.row_scales is None else T * self.row_scales

    def _split_transform(self, transform: ColumnTransform) -> tuple[ColumnTransform, Array, Array]:
        """The transform of `base`, and the row and column factors of the transformed update."""
        xp, U, C = self.backend.namespace, self.row_factors, self.column_factors
        if self.row_scales is not None:  # the centre must not be scaled with `base`
            U = xp.concat([U, xp.ones_like(self.row_scales)], axis=1)
            C = xp.concat([C, transform.centre[:, None, :]], axis=1)
            transform = replace(transform, centre=xp.zeros_like(transform.centre))
        return replace(transform, fill=self.fill), U, C * transform.slope[:, None, :]
