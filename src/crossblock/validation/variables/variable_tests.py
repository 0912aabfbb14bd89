"""The variable tests of a permutation test, which run when their tables are first read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.permutation_schemes import PermutationScheme
from crossblock.core.variables.association import (
    StrongestCorrelations,
    VariableTest,
    find_strongest_correlations,
)
from crossblock.core.variables.null_counts import adjust_pvalues
from crossblock.core.variables.permutations import Permutations, RowAdjustment
from crossblock.models.description import Task
from crossblock.models.tested_tables import VariableTestTables
from crossblock.parallel.threads import run_on_threads

type Side = Literal["x", "y"]

RESULT_COLUMNS = ["correlation", "pvalue", "qvalue", "fwer_pvalue"]


class VariableResults(Protocol):
    @property
    def sides(self) -> Sequence[Side]:
        """The tables whose variables are tested."""

    @property
    def has_classes(self) -> bool: ...

    def get_table(self, side: Side) -> pd.DataFrame:
        """`RESULT_COLUMNS`; `column` and `partner`, the two coded columns of each correlation;
        and for intensities `fold_change`, in the partner class.
        """


@dataclass(frozen=True)
class StoredVariableResults:
    tables: dict[Side, pd.DataFrame]
    has_classes: bool

    @property
    def sides(self) -> Sequence[Side]:
        return list(self.tables)

    def get_table(self, side: Side) -> pd.DataFrame:
        return self.tables[side]


class DeferredVariableResults:
    """Holds the data until a table is read.

    `runs` has a scheme and its rows: all of them (None), and then those that are not outliers. A
    variable takes its largest p-value over the runs, as the model does.
    """

    def __init__(
        self,
        create_tables: Callable[[], VariableTestTables],
        task: Task,
        runs: Sequence[tuple[PermutationScheme, Array | None]],
        seed: int,
        count: int,
    ) -> None:
        self.create_tables, self.runs, self.seed, self.count = create_tables, runs, seed, count
        self.sides: Sequence[Side] = ["x", "y"] if task == "association" else ["x"]
        self.has_classes = task == "classification"
        self._results: dict[Side, pd.DataFrame] = {}

    def get_table(self, side: Side) -> pd.DataFrame:
        if side not in self._results:
            self._results[side] = self._test_variables(side)
        return self._results[side]

    def __reduce__(self) -> tuple[type, tuple[dict[Side, pd.DataFrame], bool]]:
        """A pickled test holds the results, and no data."""
        tables = {side: self.get_table(side) for side in self.sides}
        return StoredVariableResults, (tables, self.has_classes)

    @cached_property
    def _tables(self) -> VariableTestTables:
        return self.create_tables()

    @cached_property
    def _correlations(self) -> tuple[StrongestCorrelations, StrongestCorrelations]:
        x, y = self._tables.x.table, self._tables.y.table
        of_x, of_y = find_strongest_correlations(x, y, self._create_adjustment(None))
        if (scales := self._tables.correlation_scales) is None:
            return of_x, of_y
        return (
            of_x._replace(correlation=of_x.correlation * scales[of_x.own_column]),
            of_y._replace(correlation=of_y.correlation * scales[of_y.other_column]),
        )

    def _create_adjustment(self, rows: Array | None) -> RowAdjustment:
        weights, covariates = self._tables.weights, self._tables.covariates
        if rows is not None:
            weights = weights * np.isin(np.arange(len(weights)), rows)
        vectors = None if covariates is None else covariates.compute_span(np.sign(weights))
        return RowAdjustment.from_weights(weights, vectors)

    def _test_variables(self, side: Side) -> pd.DataFrame:
        x, y, results = self._tables.x, self._tables.y, []
        for scheme, rows in self.runs:
            adjustment, tables = self._create_adjustment(rows), self._tables
            permutations = Permutations(
                scheme, self.seed, self.count, adjustment, tables.groups, tables.has_spline
            )
            test = VariableTest(x.table, y.table, permutations, run_on_threads)
            results.append(test.test_x_variables() if side == "x" else test.test_y_variables())
        primary, other = (x, y) if side == "x" else (y, x)
        strongest = self._correlations[side == "y"]
        columns = {
            "correlation": strongest.correlation,
            **adjust_pvalues(*np.max(results, axis=0))._asdict(),
            "column": primary.columns[strongest.own_column].to_numpy(),
            "partner": other.columns[strongest.other_column].to_numpy(),
        }
        if (ratios := self._tables.compute_fold_changes(self._create_adjustment(None))) is not None:
            columns["fold_change"] = ratios[strongest.other_column, strongest.own_column]
        # A nominal variable with nothing observed has no coded column.
        tested = np.unique(primary.table.variable_indices)
        table = pd.DataFrame(
            {k: v[tested] if k.endswith("value") else v for k, v in columns.items()}, tested
        ).reindex(range(len(primary.variables)))
        table = table.fillna({name: float(name != "correlation") for name in RESULT_COLUMNS})
        return table.set_axis(primary.variables.rename("variable"))
