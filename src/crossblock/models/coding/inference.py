"""Inferring the coding of each column, once and from all rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.backend import get_backend, to_host
from crossblock.core.sources import COLUMNS, Chunk
from crossblock.data.conversion import as_numbers, as_table
from crossblock.data.table import Table, get_labels
from crossblock.data.types import TableLike
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.models.coding.chunks import get_chunk_size
from crossblock.models.coding.frame import Frame
from crossblock.models.coding.levels import (
    MAX_AUTO_LEVEL_COUNT,
    LevelSummary,
    get_levels,
    summarize_levels,
)
from crossblock.models.coding.scheme import MAX_LEVEL_COUNT, Coding, get_coding_parameter
from crossblock.models.coding.spec import parse_option
from crossblock.models.coding.syntax import (
    AUTO,
    CONTINUOUS,
    COUNTS,
    NOMINAL,
    ORDINAL,
    QUANTILES,
    CodingOption,
    CodingRequest,
)


def infer_coding(
    frame: Frame, option: CodingOption, option_name: str, min_level_count: int = 0
) -> tuple[Coding, Array]:
    """Return the coding of a PLSCA table, and the (2, v) ranges of its variables."""
    request = parse_option(option, frame.columns, option_name)
    requested_kinds = request.kinds
    numeric = frame.numeric
    summary = summarize_levels(frame, requested_kinds == AUTO, requested_kinds == NOMINAL)
    if np.isinf(summary.ranges).any():
        infinite = frame.cells.iloc[:, np.isinf(summary.ranges).any(axis=0)]
        as_table(infinite, frame.name).to_matrix().validate_finite()
    _reject_numeric_text(frame, summary, (requested_kinds == AUTO) & ~numeric)
    kinds = _resolve_kinds(requested_kinds, numeric, summary, frame.columns, frame.name)
    ordered_levels = {
        j: _get_ordered_levels(frame, j, request.orders.get(j))
        for j in np.flatnonzero(_find_ranked(frame, request) & (kinds == ORDINAL)).tolist()
    }
    kinds[[j for j, levels in ordered_levels.items() if not levels]] = NOMINAL
    levels = summary.flatten_levels(kinds == NOMINAL, ordered_levels)
    coding = Coding(frame.columns, kinds, *levels, arguments=request.get_arguments(kinds))
    if min_level_count > 1 and coding.level_counts.max() <= MAX_LEVEL_COUNT:
        coding = replace(coding, merging=coding.fit_merging(frame, min_level_count))
    return coding.validate_levels(frame.name, frame.shape[0]), _apply_declared_ends(coding, summary)


def infer_chunked_coding(table: Table, option: CodingOption) -> tuple[Coding, Array]:
    """Like `infer_coding`, in one pass over a numeric table that is not in memory."""
    n, p = table.shape
    variables = get_labels(table.variables, p)
    request = parse_option(option, variables, get_coding_parameter(table.name))
    requested_kinds = request.kinds
    if request.orders:
        raise InputError(f"{table.name} holds numbers, so its coding cannot give an order of text.")
    if (requested_kinds == COUNTS).all():
        return Coding(variables, requested_kinds, np.zeros(p, int), np.empty(0, int)), np.full(
            (2, p), np.nan
        )
    parts = table.source.map_chunks(
        COLUMNS,
        lambda part: partial(_summarize_chunk, requested_kinds[part]),
        get_chunk_size(table),
    )
    summary = LevelSummary.concatenate_chunks(list(parts))
    if np.isinf(summary.ranges).any():
        table.to_matrix().validate_finite()
    kinds = _resolve_kinds(requested_kinds, np.ones(p, bool), summary, variables, table.name)
    levels = summary.flatten_levels(kinds == NOMINAL, {})
    coding = Coding(variables, kinds, *levels, arguments=request.get_arguments(kinds))
    return coding.validate_levels(table.name, n), _apply_declared_ends(coding, summary)


def _apply_declared_ends(coding: Coding, summary: LevelSummary) -> Array:
    """Return the (2, v) ranges. No value of a declared scale is an extrapolation."""
    if coding.arguments is None:
        return summary.ranges
    return np.where(np.isnan(coding.arguments[:, 1]), summary.ranges, coding.arguments.T)


def _find_ranked(frame: Frame, request: CodingRequest) -> Array:
    """Return the mask of the columns whose levels an ordinal coding replaces with ranks."""
    is_ranked = ~frame.numeric & np.isnan(request.arguments[:, 0])
    is_ranked[list(request.orders)] = True
    return is_ranked


def _summarize_chunk(requested_kinds: Array, chunk: Chunk) -> LevelSummary:
    frame = Frame(chunk, None, None, "", get_backend(chunk))
    return summarize_levels(frame, requested_kinds == AUTO, requested_kinds == NOMINAL)


def _resolve_kinds(
    requested_kinds: Array, numeric: Array, summary: LevelSummary, variables: pd.Index, name: str
) -> Array:
    is_auto, has_many_levels, minima = (
        requested_kinds == AUTO,
        summary.counts > MAX_AUTO_LEVEL_COUNT,
        summary.ranges[0],
    )
    # Supplementary tables often hold a code and a quantity, such as sex and age.
    is_demographic = name not in ("X", "Y") and (
        (summary.counts == 2).any()
        or ((summary.counts[~has_many_levels] > 1).any() and (minima[has_many_levels] > 0).all())
    )
    if (
        len(requested_kinds) > 1
        and (is_auto & summary.is_integer).all()
        and has_many_levels.any()
        and not is_demographic
        and not (minima < 0).any()
    ):
        raise InputError(
            f"In {name}, all values are non-negative integers, and "
            f"'{variables[has_many_levels.argmax()]}' has "
            f"over {MAX_AUTO_LEVEL_COUNT} values, so it may be a table of counts. Set ",
            Parameter(get_coding_parameter(name)),
            " to 'counts' if it is, and to 'continuous' or 'ordinal' if it holds measurements or "
            "ratings.",
        )
    kinds = requested_kinds.copy()
    kinds[is_auto] = np.where(
        numeric & (has_many_levels | ~summary.is_integer), CONTINUOUS, NOMINAL
    )[is_auto]
    # A variable with nothing observed has no poles. As a nominal one, it has no levels.
    kinds[numeric & np.isnan(minima) & (kinds != COUNTS)] = NOMINAL
    return kinds


def infer_text_coding(frame: Frame, option: CodingOption) -> Coding:
    """Return the coding of a PLSC table: nominal for text and where requested, else unchanged."""
    numeric = frame.numeric
    parameter = get_coding_parameter(frame.name)
    request = parse_option(option, frame.cells.columns, parameter)
    requested_kinds = request.kinds
    if (requested_kinds == QUANTILES).any():
        raise InputError(Parameter(parameter), " can have quantile bins only in PLSCA.")
    if (is_invalid := ~numeric & np.isin(requested_kinds, (COUNTS, CONTINUOUS))).any():
        as_numbers(frame.cells.loc[:, is_invalid], frame.name)
    nominal = (~numeric & (requested_kinds != ORDINAL)) | (requested_kinds == NOMINAL)
    summary = summarize_levels(frame, np.zeros_like(nominal), nominal)
    _reject_numeric_text(frame, summary, requested_kinds != NOMINAL)
    ordered_levels = {
        j: _get_ordered_levels(frame, j, request.orders.get(j))
        for j in np.flatnonzero(_find_ranked(frame, request) & ~nominal).tolist()
    }
    kinds = np.where(nominal, NOMINAL, COUNTS).astype(np.uint8)
    coding = Coding(frame.cells.columns, kinds, *summary.flatten_levels(nominal, ordered_levels))
    return coding.validate_levels(frame.name, len(frame.cells))


def _reject_numeric_text(frame: Frame, summary: LevelSummary, is_inferred: Array) -> None:
    """Reject a mostly numeric column that would be coded as nominal because it contains text."""
    for j in np.flatnonzero(is_inferred & (summary.counts > MAX_AUTO_LEVEL_COUNT)).tolist():
        column, levels = frame.cells.iloc[:, [j]], pd.Series(summary.lists[j], dtype=object)
        categorical = isinstance(column.dtypes.iloc[0], pd.CategoricalDtype)
        if not categorical and pd.to_numeric(levels, errors="coerce").notna().mean() > 0.5:
            as_numbers(column, frame.name)
            raise InputError(
                f"In {frame.name}, '{column.columns[0]}' holds numbers as text. Convert it with "
                ".astype(float), or make it a Categorical if they are categories."
            )


def _get_ordered_levels(frame: Frame, variable: int, order: list[str] | None) -> list[Any]:
    column = frame.cells.iloc[:, variable]
    if order is not None:
        observed = {str(level): level for level in get_levels(frame.get_factorization(variable))}
        if unknown := [name for name in observed if name not in order]:
            raise InputError(
                f"In {frame.name}, the order {' < '.join(order)} of '{column.name}' does not "
                f"contain {format_labels(unknown)}. Add that to the order, or leave it missing."
            )
        return [observed.get(name, name) for name in order]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.categories.tolist()
    levels = get_levels(frame.get_factorization(variable))
    if len(levels) > 2:
        raise InputError(
            f"In {frame.name}, '{column.name}' is text, so the order of {format_labels(levels)} "
            "is not known. Give it an order (in Python, as a pandas Categorical) to code it as "
            "'ordinal'."
        )
    return levels


def encode(table: TableLike, coding: CodingOption = "auto") -> pd.DataFrame:
    """Code a table as PLSCA does. With ``"nominal"`` this is R's ``makeNominalData``.

    Parameters
    ----------
    table : table of shape (n_samples, n_variables), or one Series
    coding : str or mapping from column to str
        As `x_coding` of `PLSCA`.

    Returns
    -------
    DataFrame of shape (n_samples, n_coded_columns), with columns named ``variable.level``.

    Examples
    --------
    >>> import pandas as pd
    >>> encode(pd.Series(["yes", "no", "no", "no", None], name="smokes"))
       smokes.no  smokes.yes
    0       0.00        1.00
    1       1.00        0.00
    2       1.00        0.00
    3       1.00        0.00
    4       0.75        0.25
    """
    frame = Frame.from_input(table, "the table")
    inferred, _ = infer_coding(frame, coding, "coding")
    operand = inferred.create_operand(frame)
    (coded,) = to_host(operand.to_dense(operand.fit_transform(operand.unit_weights)))
    return pd.DataFrame(coded, frame.cells.index, inferred.labels)
