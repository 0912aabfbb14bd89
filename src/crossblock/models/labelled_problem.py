"""A model that is bound to data: a `FitProblem`, and the labels for its results."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.pls.response import Response
from crossblock.core.problem import FitProblem
from crossblock.core.resampling import ResamplingUnits
from crossblock.core.screening import find_copies
from crossblock.core.svd.cells.problem import CellProblem
from crossblock.data.alignment import SampleIndex
from crossblock.errors import Parameter, emit_warning, format_labels
from crossblock.models.covariates.coding import CovariateCoding


@dataclass(frozen=True)
class Target:
    """The responses; their `labels`, or the classes; and the `name` of a one-dimensional y."""

    type_tag: ClassVar[str] = "target"

    Y: Response
    labels: Array | pd.Index
    name: Hashable = None
    is_vector: bool = True


@dataclass(frozen=True)
class LabelledProblem[Problem: FitProblem[Any] = Any, Encoding = Any]:
    """`variables` are those of X, if it has names. `encoding` is the model's own record."""

    problem: Problem
    samples: SampleIndex
    variables: pd.Index | None
    encoding: Encoding
    covariate_coding: CovariateCoding | None = None

    @property
    def covariate_names(self) -> tuple[Hashable, ...]:
        return () if self.covariate_coding is None else tuple(self.covariate_coding.names)

    @property
    def unit_strata(self) -> Array | None:
        """(n,) the classes or cells on which folds and bootstrap draws are balanced."""
        problem = self.problem
        return problem.unit_strata if isinstance(problem, CellProblem) else problem.strata

    def group_copies(self) -> Self:
        """Without groups, resample the exact copies of a row together."""
        if self.problem.units.groups is not None:
            return self
        for source in self.problem.sources:
            if (groups := find_copies(source)) is not None:
                copies = self.samples.index[np.bincount(groups)[groups] > 1]
                emit_warning(
                    f"{len(copies):,} samples are exact copies of one another "
                    f"({format_labels(copies)}), so copies are held out and permuted together. "
                    "Set ",
                    Parameter("groups"),
                    " to choose the groups yourself.",
                )
                units = ResamplingUnits(len(groups), groups, is_inferred=True)
                return replace(self, problem=self.problem.replace_units(units))
        return self
