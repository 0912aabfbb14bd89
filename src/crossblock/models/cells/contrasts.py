"""The `contrasts` parameter of mean-centred PLSC."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crossblock.core.arrays import Array
from crossblock.errors import InputError, Parameter, format_labels

type CellWeights = Mapping[Hashable, float] | Sequence[float] | pd.Series
type ContrastsLike = Mapping[Hashable, CellWeights] | pd.DataFrame | pd.Series | ArrayLike

# Weights that were rounded, such as 0.33 for a third, sum to 0 within this share of their size.
MAX_SUM_SHARE = 0.01


def parse_contrasts(contrasts: ContrastsLike, cells: pd.Index, centring: Array) -> pd.DataFrame:
    """Return contrasts by cells: centred by `centring` (C, C), and of unit length."""
    columns = _split_contrasts(contrasts)
    if not columns:
        raise InputError(Parameter("contrasts"), " is empty.")
    rows = []
    for name, weights in columns.items():
        values = _align_weights(name, weights, cells)
        size, centred = np.abs(values).sum(), centring @ values
        if abs(values.sum()) > MAX_SUM_SHARE * size:
            raise InputError(
                f"The weights of contrast '{name}' sum to {values.sum():g}. They must sum to 0."
            )
        if np.abs(centred).sum() <= 1e-9 * size:
            raise InputError(
                f"Contrast '{name}' is 0 after the centring: it has no weights, or it compares "
                "only whole groups, whose means ",
                Parameter("centering", "group"),
                " removes.",
            )
        rows.append(centred / np.linalg.norm(centred))
    return pd.DataFrame(rows, pd.Index(list(columns), name="contrast"), cells)


def _split_contrasts(contrasts: ContrastsLike) -> dict[Hashable, object]:
    if isinstance(contrasts, pd.Series):
        return {contrasts.name or 1: contrasts}
    if isinstance(contrasts, Mapping) and not any(
        map(pd.api.types.is_list_like, contrasts.values())
    ):
        return {1: contrasts} if contrasts else {}
    if isinstance(contrasts, Mapping | pd.DataFrame):
        return dict(contrasts.items())
    values = np.atleast_1d(np.asarray(contrasts, object))
    return dict(enumerate(values.T if values.ndim > 1 else [values], 1))


def _align_weights(name: Hashable, weights: object, cells: pd.Index) -> Array:
    """Labelled weights are matched to the `cells`, and are 0 for those that they omit."""
    if isinstance(weights, pd.Series) and isinstance(weights.index, pd.RangeIndex):
        weights = weights.to_numpy()
    if isinstance(weights, Mapping | pd.Series):
        by_cell = {
            ".".join(map(str, key)) if isinstance(key, tuple) else str(key): value
            for key, value in weights.items()
        }
        if unknown := [label for label in by_cell if label not in cells.astype(str)]:
            raise InputError(
                f"Contrast '{name}' names {format_labels(unknown)}, but the cells are "
                f"{format_labels(cells, 20)}."
            )
        weights = [by_cell.get(str(label), 0) for label in cells]
    values = np.asarray(
        pd.to_numeric(np.ravel(np.asarray(weights, object)), errors="coerce"), float
    )
    if len(values) != len(cells) or not np.isfinite(values).all():
        raise InputError(
            f"Contrast '{name}' needs a number for each of the {len(cells)} cells: "
            f"{format_labels(cells, 20)}. In a table of ",
            Parameter("contrasts"),
            ", each column is one contrast.",
        )
    return values
