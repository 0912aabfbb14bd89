"""Applying a coding: from a table of mixed types to chunks of coded columns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array, run_sequentially, split_batches
from crossblock.core.backend import to_host
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.design_matrix import MAX_VALUE, DesignMatrix
from crossblock.core.preprocessing.binning import BinnedMatrix, BinningRule, QuantileRule
from crossblock.core.preprocessing.coding import (
    MISSING_CODE,
    CodedColumns,
    CodingRule,
    IndicatorMatrix,
    fit_continuous,
    fit_counts,
    fit_ordinal,
)
from crossblock.core.sources import FULL_SLICE, ArraySource
from crossblock.core.svd.column_chunks import StoredChunks
from crossblock.core.svd.profiles import ProfileOperand
from crossblock.data.conversion import as_numbers
from crossblock.data.table import Table
from crossblock.errors import InputError, emit_warning, format_labels
from crossblock.models.coding.frame import Frame
from crossblock.models.coding.levels import (
    MAX_AUTO_LEVEL_COUNT,
    SMALL_SPAN,
    encode_levels,
    encode_numeric_levels,
    get_levels,
)
from crossblock.models.coding.merging import (
    LevelMerging,
    encode_unseen_levels,
    is_genotype,
    join_level_names,
)
from crossblock.models.coding.syntax import (
    CONTINUOUS,
    COUNTS,
    KINDS,
    NOMINAL,
    ORDINAL,
    QUANTILES,
    format_kind,
)
from crossblock.parallel.threads import run_on_threads

POLES = ("low", "high")
CODED_CHUNK_SIZE, MIN_CHUNK_WIDTH = 2**20, 64
MAX_LEVEL_COUNT = 1000


@dataclass(frozen=True)
class Coding:
    """Each variable's kind and number of levels, and all `levels` concatenated.

    An ordinal variable of text has levels too: their ranks are its values. `arguments` (v, 2) has
    the number of quantile bins, or the declared ends of a scale; otherwise NaN.
    """

    type_tag: ClassVar[str] = "coding"

    variables: pd.Index
    kinds: Array
    level_counts: Array
    levels: Array
    arguments: Array | None = field(default=None, kw_only=True)
    merging: LevelMerging | None = field(default=None, kw_only=True)

    def encode_numeric(self, frame: Frame) -> Table:
        """Return the numeric and indicator columns of a PLSC table. Missing values stay NaN."""
        values = np.empty((len(frame.cells), self.widths.sum()), order="F")
        starts = self._column_starts
        numeric_indices = np.flatnonzero(self.kinds == COUNTS)
        values[:, starts[numeric_indices]] = self.select_values(frame, numeric_indices).source.read(
            FULL_SLICE, FULL_SLICE
        )
        for variables, codes, count in to_host(
            [*self._iterate_nominal_codes(frame, warn_unseen=True)]
        ):
            for level in range(count):
                values[:, starts[variables] + level] = np.where(
                    codes == MISSING_CODE, np.nan, codes == level
                )
        return Table(ArraySource(values), frame.samples, self.labels, frame.name)

    @property
    def names(self) -> pd.Series:
        if self.arguments is None:
            return pd.Series(np.array(KINDS)[self.kinds], self.variables, name="coding")
        names = list(map(format_kind, self.kinds.tolist(), self.arguments, strict=True))
        return pd.Series(names, self.variables, name="coding")

    @cached_property
    def widths(self) -> Array:
        """The number of coded columns of each variable."""
        counts = self.level_counts if self.merging is None else self.merging.widths
        widths = np.where(self.kinds == NOMINAL, counts, 1 + (self.kinds != COUNTS))
        if self.arguments is not None:
            widths[self.kinds == QUANTILES] = self.arguments[self.kinds == QUANTILES, 0]
        return widths

    @property
    def variable_indices(self) -> Array:
        """The index of each coded column's variable."""
        return np.repeat(np.arange(len(self.kinds)), self.widths)

    @cached_property
    def labels(self) -> pd.Index:
        """The label ``variable.level`` of each coded column; counts keep their variable's label.

        Variables whose labels would collide have ``variable=level`` instead.
        """
        if (self.kinds == COUNTS).all():
            return self.variables
        has_collision = np.zeros(len(self.kinds), bool)
        labels = self._format_labels(has_collision)
        if labels.is_unique or not self.variables.is_unique:
            return labels
        has_collision[self.variable_indices[labels.duplicated(keep=False)]] = True
        return self._format_labels(has_collision)

    def _format_labels(self, has_collision: Array) -> pd.Index:
        labels = []
        for j, (variable, kind) in enumerate(zip(self.variables, self.kinds.tolist(), strict=True)):
            parts = self.get_column_names(j) if kind in (NOMINAL, QUANTILES) else POLES
            prefix = f"{variable}{'=' if has_collision[j] else '.'}"
            labels += [variable] if kind == COUNTS else [f"{prefix}{part}" for part in parts]
        return pd.Index(labels)

    def get_column_names(self, variable: int) -> list[Any]:
        if self.kinds[variable] == QUANTILES:
            return [f"Q{index + 1}" for index in range(self.widths[variable])]
        names, levels = (
            self.get_level_names(variable),
            slice(*self._level_starts[variable : variable + 2]),
        )
        return names if self.merging is None else join_level_names(names, self.merging.bins[levels])

    @property
    def level_lists(self) -> dict[Any, list[Any]]:
        indices = np.flatnonzero(self.level_counts).tolist()
        return {self.variables[j]: self.get_level_names(j) for j in indices}

    @property
    def normalized_widths(self) -> Array | None:
        """The `widths`, if each variable's coded columns sum to 1."""
        return None if (self.kinds == COUNTS).any() else self.widths

    def validate_levels(self, name: str, row_count: int) -> Self:
        """Reject a nominal variable that resembles an ID, and warn of constant ones."""
        is_nominal = self.kinds == NOMINAL
        counts = self.level_counts * is_nominal
        j = int(counts.argmax())
        if counts[j] > min(MAX_LEVEL_COUNT, max(MAX_AUTO_LEVEL_COUNT, 0.9 * row_count)):
            raise InputError(
                f"In {name}, '{self.variables[j]}' has {counts[j]:,} levels in {row_count:,} "
                f"rows. "
                f"A nominal variable may have at most {MAX_LEVEL_COUNT:,}, and not one for "
                "nearly every row. Leave it out if it is an ID, or merge its levels."
            )
        for level_count, reason in enumerate(["nothing observed", "only one level"]):
            if (is_constant := is_nominal & (self.widths == level_count)).any():
                names = format_labels(self.variables[is_constant])
                emit_warning(f"In {name}, {names} has {reason}, so it is uninformative.")
        return self

    def select_variables(self, part: slice) -> Coding:
        levels = slice(self._level_starts[part.start], self._level_starts[part.stop])
        return Coding(
            self.variables[part],
            self.kinds[part],
            self.level_counts[part],
            self.levels[levels],
            arguments=None if self.arguments is None else self.arguments[part],
            merging=self.merging and self.merging.select_variables(part, levels),
        )

    def fit_merging(self, frame: Frame, min_count: int) -> LevelMerging:
        """Merge the levels that fewer than `min_count` rows of `frame` have."""
        is_ordered, starts = frame.numeric.copy(), np.array(self._level_starts)
        for j in np.flatnonzero(~frame.numeric).tolist():
            dtype = frame.cells.iloc[:, j].dtype
            has_order = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
            is_ordered[j] = has_order or is_genotype(self.get_level_names(j))
        unmerged = LevelMerging(min_count, is_ordered, self.level_counts, np.empty(0, int))
        widths, bins = np.zeros_like(self.level_counts), np.zeros(len(self.levels), np.int16)
        for variables, codes, count in self._iterate_nominal_codes(frame, warn_unseen=False):
            for mask, rule, _ in unmerged.split_variables(variables):
                parameters = rule.fit_parameters(
                    to_host(codes)[:, mask], np.ones(frame.shape[0]), count
                )
                levels = np.broadcast_to(np.arange(count)[:, None], parameters.shape)
                selected = variables[mask]
                positions = starts[selected] + levels
                bins[positions] = assigned = rule.assign_bins(levels, parameters)
                widths[variables[mask]] = assigned.max(axis=0) + 1
        return replace(unmerged, widths=widths, bins=bins)

    def prepare_table(self, table: Table) -> Table:
        """Convert the values of a chunked `table` to those that this coding was fitted on."""
        return table

    def get_level_names(self, variable: int) -> list[Any]:
        return self.get_variable_levels(variable).tolist()

    def get_variable_levels(self, variable: int) -> Array:
        return self.levels[self._level_starts[variable] : self._level_starts[variable + 1]]

    def create_operand(
        self, frame: Frame, transform: ColumnTransform | None = None
    ) -> ProfileOperand:
        """Code `frame` as chunks. For new rows, pass `transform`; unseen levels give a warning."""
        starts, backend, row_count = self._column_starts, frame.backend, frame.shape[0]
        chunks: list[CodedColumns] = []
        positions: list[Array] = []
        for variables, values, count, binning in self._iterate_indicator_values(
            frame, is_new=transform is not None
        ):
            max_element_count = max(CODED_CHUNK_SIZE, MIN_CHUNK_WIDTH * row_count)
            for batch in split_batches(
                len(variables), row_count, max_element_count, backend.size_factor**1.25
            ):
                if binning is None:
                    chunks.append(
                        CodedColumns.from_indicators(
                            IndicatorMatrix(backend.convert_array(values[:, batch]), count)
                        )
                    )
                else:
                    matrix = BinnedMatrix(values[:, batch], binning, count, backend)
                    chunks.append(CodedColumns(matrix, matrix.fit_transform))
                positions.append((starts[variables[batch]] + np.arange(count)[:, None]).ravel())
        for kind, rule in _NUMERIC_RULES.items():
            variables = np.flatnonzero(self.kinds == kind)
            if len(variables):
                column_indices = (
                    starts[variables] + np.arange(1 + (kind != COUNTS))[:, None]
                ).ravel()
                origin = None if transform is None else transform.origin[column_indices]
                if kind == ORDINAL and self.arguments is not None:
                    low, high = self.arguments[variables].T
                    rule = partial(fit_ordinal, declared_lows=np.concatenate([-high, low]))
                chunks.append(
                    CodedColumns.from_numbers(
                        self._create_matrix(frame, variables, kind, origin), rule
                    )
                )
                positions.append(column_indices)
        if not chunks:
            raise InputError(f"Nothing is observed in {frame.name}.")
        stored = StoredChunks(
            chunks,
            run_on_threads
            if backend.is_host and math.prod(frame.shape) > 4 * CODED_CHUNK_SIZE
            else run_sequentially,
        )
        return ProfileOperand(row_count, backend, stored, positions, self.normalized_widths)

    def select_values(self, frame: Frame, variables: Array) -> Table:
        """Return the values of `variables`, with ranks instead of ordered text."""
        cells = frame.cells.iloc[:, variables]
        for position in np.flatnonzero(self.level_counts[variables]):
            ranks = self._encode_column(frame, variables[position])
            self._warn_unseen_levels(frame, variables[[position]])
            cells.isetitem(int(position), np.where(ranks == MISSING_CODE, np.nan, ranks))
        values = as_numbers(cells, frame.name).to_numpy(np.float64, na_value=np.nan)
        return Table(ArraySource(values), frame.cells.index, cells.columns, frame.name)

    @property
    def _column_starts(self) -> Array:
        return self.widths.cumsum() - self.widths

    @cached_property
    def _level_starts(self) -> list[int]:
        return [0, *self.level_counts.cumsum().tolist()]

    def _create_matrix(
        self, frame: Frame, variables: Array, kind: int, origin: Array | None
    ) -> DesignMatrix:
        table = self.select_values(frame, variables)
        if kind == COUNTS:
            return create_counts_matrix(table.transfer_to(frame.backend))
        table.to_matrix(np.zeros(len(variables))).validate_finite()
        values = table.source.read(FULL_SLICE, FULL_SLICE)
        if self.arguments is not None:
            _validate_scale(table, values, *self.arguments[variables].T)
        return DesignMatrix(
            ArraySource(frame.backend.convert_array(np.hstack([-values, values]))),
            table.format_cell_label,
            origin,
        )

    def _iterate_indicator_values(
        self, frame: Frame, is_new: bool
    ) -> Iterator[tuple[Array, Array, int, BinningRule | None]]:
        """Yield (variables, values, width, rule). Without a rule, the values are codes."""
        for variables, codes, count in self._iterate_nominal_codes(frame, warn_unseen=is_new):
            if self.merging is None:
                yield variables, codes, count, None
                continue
            codes = to_host(codes)
            for i in np.flatnonzero((codes == MISSING_CODE).any(axis=0)) if is_new else ():
                j, codes = variables[i], codes.astype(np.int16, copy=False)
                codes[:, i] = encode_unseen_levels(
                    frame.cells.iloc[:, j],
                    codes[:, i],
                    self.get_variable_levels(j),
                    self.merging.is_ordered[j],
                )
            for mask, rule, width in self.merging.split_variables(variables):
                yield variables[mask], codes.compress(mask, axis=1), width, rule
        for width in np.unique(self.widths[self.kinds == QUANTILES]).tolist():
            variables = np.flatnonzero((self.kinds == QUANTILES) & (self.widths == width))
            table = self.select_values(frame, variables)
            table.to_matrix(np.zeros(len(variables))).validate_finite()
            yield variables, table.source.read(FULL_SLICE, FULL_SLICE), width, QuantileRule()

    def _iterate_nominal_codes(
        self, frame: Frame, warn_unseen: bool
    ) -> Iterator[tuple[Array, Array, int]]:
        """Yield (variables, codes, level count) for nominal variables with equal level counts."""
        nominal, numeric = self.kinds == NOMINAL, frame.numeric
        starts = np.array(self._level_starts)
        for count in np.unique(self.level_counts[nominal & (self.level_counts > 0)]).tolist():
            is_pending = nominal & (self.level_counts == count)
            vectorized = np.flatnonzero(is_pending & numeric & (count <= SMALL_SPAN))
            levels = self.levels[starts[vectorized, None] + np.arange(count)]
            levels = np.array(levels.tolist()) if levels.dtype == object else levels
            if len(vectorized) and levels.dtype.kind in "if" and np.abs(levels).max() < 2**53:
                is_pending[vectorized] = False
                values = frame.select_numbers(vectorized)
                codes = encode_numeric_levels(values, levels)
                if warn_unseen:
                    unseen = to_host(
                        frame.backend.namespace.any(
                            (codes == MISSING_CODE) & (values == values), axis=0
                        )
                    )
                    self._warn_unseen_levels(frame, vectorized[unseen])
                yield vectorized, codes, count
            if is_pending.any():
                remaining = np.flatnonzero(is_pending)
                codes = np.array([self._encode_column(frame, j) for j in remaining.tolist()]).T
                if warn_unseen:
                    self._warn_unseen_levels(frame, remaining)
                yield remaining, codes, count

    def _encode_column(self, frame: Frame, variable: int) -> Array:
        return encode_levels(frame.get_factorization(variable), self.get_variable_levels(variable))

    def _warn_unseen_levels(self, frame: Frame, variables: Array) -> None:
        names = [
            f"{self.variables[j]}.{level}"
            for j in variables.tolist()
            for training_levels in [self.get_variable_levels(j).tolist()]
            for level in get_levels(frame.get_factorization(j), training_levels)
            if level not in training_levels
        ]
        if names:
            emit_warning(
                f"In {frame.name}, level {format_labels(names)} was not seen in training and "
                f"counts as "
                f"{'missing' if self.merging is None else 'a rare level, or as missing'}. "
                "If it was, one table has it as text and the other as a number."
            )


def get_coding_parameter(table_name: str) -> str:
    """Return the name of the parameter that sets a table's coding."""
    return {"X": "x_coding", "Y": "y_coding"}.get(table_name, "coding")


def _validate_scale(table: Table, values: Array, low: Array, high: Array) -> None:
    for row, column in np.argwhere((values < low) | (values > high))[:1].tolist():
        raise InputError(
            f"{table.format_cell_label(row, column)} is {values[row, column]:g}, outside the "
            f"declared "
            f"scale from {low[column]:g} to {high[column]:g}. Correct it, or leave it missing."
        )


def create_counts_matrix(table: Table) -> DesignMatrix:
    matrix = table.to_matrix(np.zeros(table.shape[1]))
    reason = "Counts must be finite and not negative; code measurements as 'continuous'."
    matrix.validate_range(0, MAX_VALUE, reason)
    return matrix


_NUMERIC_RULES: dict[int, CodingRule] = {
    COUNTS: fit_counts,
    ORDINAL: fit_ordinal,
    CONTINUOUS: fit_continuous,
}
