"""Validating the parameters that have a value for each block, or for each pair of blocks."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.multiblock.data import MultiblockHyperparameters
from crossblock.core.pls.plan import Hyperparameters
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.models import options
from crossblock.models.multiblock.inputs import name_block_in_errors
from crossblock.models.sparse import DEFAULT_GRID, parse_keep_counts

RULES = ("shrunk", "mahalanobis", "max", "centroid")


def distribute_value(
    value: object, parameter: str, names: Sequence[str], default: object
) -> dict[str, object]:
    """Return each block's value. It is `default` for a block that a mapping omits."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(names, value)
    if unknown := [name for name in value if name not in names]:
        raise InputError(
            Parameter(parameter),
            f" names {format_labels(unknown)}, but the blocks are {format_labels(names, 20)}.",
        )
    return {name: value.get(name, default) for name in names}


def parse_design(design: object, names: Sequence[str]) -> Array:
    """Return the (B, B) links, with a zero diagonal."""
    count, parameter = len(names), Parameter("design")
    if isinstance(design, pd.DataFrame):
        if not all(axis.is_unique and set(axis) == set(names) for axis in design.axes):
            raise InputError(
                parameter, f" needs a row and a column for each of {format_labels(names, 20)}."
            )
        design = design.loc[names, names]
    links = np.full((count, count), design) if isinstance(design, Real) else np.array(design)
    if links.shape != (count, count) or links.dtype.kind not in "biuf":
        raise InputError(
            parameter, f" must be a number or a {count} x {count} table, not {design!r:.40}."
        )
    links = np.where(np.eye(count), 0.0, links)
    if not ((links >= 0) & (links <= 1)).all() or not np.allclose(links, links.T):
        raise InputError(parameter, " must be symmetric, with values from 0 to 1.")
    return links


def create_hyperparameters(
    keep: object, widths: Mapping[str, int], base: Hyperparameters
) -> MultiblockHyperparameters:
    """Add `keep`, or its candidates, to the `base` hyperparameters."""
    H, counts, grids = base.n_components, None, None
    if options.is_auto(keep):
        limits = np.array(list(widths.values()))
        grid = [count for count in DEFAULT_GRID if count < limits.max()]
        grids = np.minimum([*grid, limits.max()], limits[:, None])
    elif keep is not None:
        rows = []
        for name, value in distribute_value(keep, "keep", list(widths), None).items():
            with name_block_in_errors(name):
                value = widths[name] if value is None else value
                row = parse_keep_counts(value, "keep", base, widths[name], "variables")
            rows.append(np.broadcast_to(row, H))
        counts = np.array(rows)
    return MultiblockHyperparameters(H, rules=base.rules, seed=base.seed, keep=counts, grids=grids)
