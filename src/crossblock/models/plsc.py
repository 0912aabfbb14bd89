"""PLS correlation."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.svd.cells.decomposition import CellDecomposition
from crossblock.core.svd.cells.problem import BehaviouralProblem
from crossblock.core.svd.operands import StandardizedOperand
from crossblock.core.svd.problem import SVDProblem
from crossblock.data.types import TableLike
from crossblock.errors import InputError, Parameter
from crossblock.models.base import follow_input_device, tabulate_components
from crossblock.models.cells import behavioural
from crossblock.models.cells.tested_tables import create_behavioural_tables
from crossblock.models.coding import CodingOption
from crossblock.models.covariates.binding import bind_covariates
from crossblock.models.covariates.coding import compute_new_basis
from crossblock.models.description import ASSOCIATION_TABLES, ModelDescription
from crossblock.models.descriptive import get_new_samples
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.measurements import MeasurementModel
from crossblock.models.tested_tables import VariableTestTables
from crossblock.parallel.threads import manage_resources


@dataclass(repr=False, eq=False)
class PLSC(MeasurementModel):
    """Partial least squares correlation (Krishnan, Williams, McIntosh and Abdi 2011).

    The singular value decomposition of X'Y, with both tables centred. A column of text counts as
    an indicator for each of its levels.

    Parameters
    ----------
    n_components : int or None
        None keeps every dimension.
    scale : {"standard", "pareto", "none"}
        "standard" gives each column a sum of squares of 1, so that X'Y holds correlations.
        "pareto" divides X by the root of its standard deviations instead. "none" only centres.
    impute, preprocess, band_starts, device
        As for `PLSDA`. They apply to X; a missing cell of Y takes its column's mean.
    x_coding, y_coding : str or mapping from column to str
        "nominal" gives a column of numbers, such as a site's code, an indicator for each level.
        "ordinal" replaces ordered text with its ranks. Other numbers are used as they are.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, _ = cb.datasets.load_wine()
    >>> chemistry = X[["total_phenols", "flavanoids", "ash"]]
    >>> model = cb.PLSC().fit(chemistry, X[["hue", "color_intensity"]])
    >>> model.explained_inertia_.round(2).tolist()
    [0.9, 0.1]
    """

    description = ModelDescription(
        name="PLSC",
        methods_text="partial least squares correlation (PLSC; Krishnan et al. 2011)",
        task="association",
        tables=ASSOCIATION_TABLES,
    )

    n_components: int | None = 2
    _: KW_ONLY
    scale: Literal["standard", "pareto", "none"] = "standard"
    impute: Literal["mean", "minimum", "knn"] = "mean"
    preprocess: str | list[str] | None = None
    band_starts: list[Any] | None = None
    x_coding: CodingOption = "auto"
    y_coding: CodingOption = "auto"
    device: Literal["cpu", "cuda"] = "cpu"

    @manage_resources()
    def fit(
        self,
        X: TableLike,
        y: TableLike,
        *,
        cells: TableLike | None = None,
        covariates: TableLike | None = None,
    ) -> Self:
        """Decompose the association of two tables that have a row for each sample.

        Rows are matched by label where both have labels. A single variable may be a Series.

        Parameters
        ----------
        cells : labels, or a frame of group and condition, optional
            Behavioural PLSC: both tables are centred, scaled and adjusted within each cell, and
            the tables of Y have the rows ``<cell>.<variable>``.
        covariates : table of numbers and categories, optional
            They are removed from both tables. New rows need their `cells` and `covariates` too.
        """
        labelled = bind_covariates(self._create_problem(X, y), covariates)
        return self._fit_problem(self._bind_cells(labelled, cells))

    def fit_transform(
        self,
        X: TableLike,
        y: TableLike,
        *,
        cells: TableLike | None = None,
        covariates: TableLike | None = None,
    ) -> Array:
        """`fit`, and then `transform` the same rows."""
        self.fit(X, y, cells=cells, covariates=covariates)
        return self.transform(
            X,
            cells=None if cells is None else self.cells_.to_numpy(),
            covariates=self._align_training_covariates(covariates),
        )

    @follow_input_device
    def transform(
        self, X: TableLike, *, cells: TableLike | None = None, covariates: TableLike | None = None
    ) -> Array:
        """The X latent variables of new rows: (n_samples, n_components_)."""
        return self._project_in_cells(0, X, cells, covariates)

    @follow_input_device
    def transform_y(
        self, Y: TableLike, *, cells: TableLike | None = None, covariates: TableLike | None = None
    ) -> Array:
        """The Y latent variables of new rows: (n_samples, n_components_)."""
        return self._project_in_cells(1, Y, cells, covariates)

    @property
    def y_correlations_(self) -> pd.DataFrame:
        """With cells: each column of Y's correlation with the X latent variables, in each cell."""
        decomposition = self._fitted.decomposition
        if not isinstance(decomposition, CellDecomposition):
            raise AttributeError("Only a PLSC that was fitted with cells has y_correlations_.")
        return tabulate_components(decomposition.correlations[0], self._fitted.encoders[1].labels)

    def _bind_cells(self, labelled: LabelledProblem, cells: TableLike | None) -> LabelledProblem:
        return labelled if cells is None else behavioural.bind_cells(labelled, cells)

    def _project_in_cells(
        self,
        block_index: int,
        data: TableLike,
        cells: TableLike | None,
        covariates: TableLike | None,
    ) -> Array:
        if (design := self._design) is None:
            if cells is not None:
                raise InputError("The model was fitted without ", Parameter("cells"), ".")
            return self._project_rows(block_index, data, covariates)
        new, fitted = self._encode_new_block(block_index, data), self._fitted
        assert isinstance(new, StandardizedOperand)
        assert isinstance(fitted.decomposition, CellDecomposition)
        samples = get_new_samples(data, new.n)
        codes, adjustment = design.find_codes(cells, samples), fitted.adjustment
        scores = behavioural.project_within_cells(new.X, codes, fitted.decomposition, block_index)
        if adjustment is None or covariates is None:
            compute_new_basis(adjustment, covariates, samples)  # raises unless both are None
            return scores
        basis = behavioural.compute_cell_basis(adjustment, covariates, samples, codes)
        return scores - basis.T @ (adjustment.y_effects if block_index else adjustment.x_effects)

    def _create_tested_tables(self, labelled: LabelledProblem) -> VariableTestTables:
        if isinstance(labelled.problem, BehaviouralProblem):
            return create_behavioural_tables(labelled)
        return super()._create_tested_tables(labelled)

    def _prepare_bootstrap(
        self, supplementary: TableLike | None, coding: CodingOption
    ) -> tuple[Callable[[SVDProblem], SVDProblem], dict[str, pd.DataFrame]]:
        fix_choices, tables = super()._prepare_bootstrap(supplementary, coding)
        if self._design is not None:
            tables["y_correlations"] = self.y_correlations_
        return fix_choices, tables
