"""The mean latent variables of groups of samples, and their confidence regions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import fdtri

from crossblock.core.arrays import Array

MAX_GROUP_COUNT, MAX_NUMERIC_GROUP_COUNT, MIN_UNIT_COUNT = 12, 6, 5


def has_group_labels(column: pd.Series) -> bool:
    """Whether `column` has few distinct values, each of which is shared on average."""
    max_count = MAX_NUMERIC_GROUP_COUNT if column.dtype.kind in "iuf" else MAX_GROUP_COUNT
    return 2 <= column.nunique() <= min(max_count, len(column) // 2)


def compute_means(scores: Array, codes: Array, W: Array) -> Array:
    """(F, H, G) means of `scores` (F, H, n) for each of `codes`, under the weights W (F, n).

    A group without weight has NaN, and a negative code belongs to no group.
    """
    indicators = (codes[:, None] == np.arange(codes.max() + 1)) * W[..., None]
    totals = indicators.sum(axis=1, keepdims=True)
    return scores @ indicators / np.where(totals > 0, totals, np.nan)


@dataclass(frozen=True, eq=False)
class GroupMeans:
    """The groups' means on one table's latent variables.

    Attributes
    ----------
    means : groups by components.
    errors : (F, H, G) each draw's means, less those of all samples under that draw's model.
    unit_counts : (G,) the independent samples in each group.
    """

    means: pd.DataFrame
    errors: Array
    unit_counts: Array
    confidence_level: float

    def compute_region(self, group: int, components: list[int]) -> Array | None:
        """The matrix A of the region (m - mean)' inv(A) (m - mean) <= 1; None for a small group.

        The errors are not centred, so the region also covers the optimism of training scores. Its
        radius is that of Hotelling's T2.
        """
        errors = self.errors[:, self.means.columns.get_indexer_for(components), group]
        errors, count = errors[np.isfinite(errors).all(axis=1)], self.unit_counts[group]
        if count < MIN_UNIT_COUNT or len(errors) < 2:
            return None
        k = len(components)
        radius = k * count / (count - k) * fdtri(k, count - k, self.confidence_level)
        return radius * errors.T @ errors / len(errors)

    def to_frame(self) -> pd.DataFrame:
        """A row for each group and component, with `mean`, `low` and `high`."""
        regions = [
            self.compute_region(group, [component])
            for group in range(len(self.means))
            for component in self.means.columns
        ]
        margins = np.sqrt([np.nan if region is None else region[0, 0] for region in regions])
        means = self.means.stack()
        return pd.DataFrame({"mean": means, "low": means - margins, "high": means + margins})
