"""The affine map of each column that centring, scaling, coding and imputation amount to."""

from dataclasses import dataclass
from typing import ClassVar

from crossblock.core.arrays import Array, take_indices
from crossblock.core.backend import get_namespace
from crossblock.core.sources import FULL_SLICE, Chunk, to_dense


@dataclass(frozen=True)
class ColumnTransform:
    """Each resample's map from a value x to (x - origin - centre) * slope.

    A missing value counts as origin + fill. `origin` is (p,) and the others are (F, p); storing it
    separately preserves the precision of columns whose mean is large relative to their spread.
    """

    type_tag: ClassVar[str] = "column-transform"

    origin: Array
    centre: Array
    slope: Array
    fill: Array

    @classmethod
    def create_identity(cls, origin: Array, fill: Array) -> ColumnTransform:
        """The transform that only imputes."""
        xp = get_namespace(fill)
        return cls(origin, xp.zeros_like(fill) - origin, xp.ones_like(fill), fill)

    def select_columns(
        self, columns: Array | slice, resamples: Array | slice = FULL_SLICE
    ) -> ColumnTransform:
        maps = (
            take_indices(values, resamples, 0) for values in (self.centre, self.slope, self.fill)
        )
        return ColumnTransform(*(take_indices(values, columns) for values in (self.origin, *maps)))

    def transform_chunk(self, chunk: Chunk) -> Array:
        """(F, n, p) transformed values, for the few operations that cannot use the thin side."""
        xp, centre = get_namespace(self.slope), self.centre[:, None, :]
        values = to_dense(chunk)
        missing_mask = xp.isnan(values)
        values = (values - self.origin if xp.any(self.origin != 0) else values) - centre
        if xp.any(missing_mask):
            values = xp.where(missing_mask, self.fill[:, None, :] - centre, values)
        values *= self.slope[:, None, :]
        return values
