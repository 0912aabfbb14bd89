"""Mean-centred PLS correlation."""

from collections.abc import Sized
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.backend import Backend
from crossblock.core.svd.cells.problem import MeanCenteredProblem
from crossblock.data.alignment import SampleIndex
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError, Parameter, format_labels
from crossblock.models import options
from crossblock.models.base import create_component_index
from crossblock.models.cells.contrasts import ContrastsLike, parse_contrasts
from crossblock.models.cells.design import CellDesign
from crossblock.models.cells.tested_tables import create_mean_centered_tables
from crossblock.models.coding import CodingOption
from crossblock.models.description import ASSOCIATION_TABLES, ModelDescription
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.measurements import DesignEncoder, MeasurementModel
from crossblock.models.pairs import EncodedBlock
from crossblock.models.tested_tables import VariableTestTables
from crossblock.parallel.memory import check_memory_limit


@dataclass(repr=False, eq=False)
class MeanCenteredPLSC(MeasurementModel):
    """Mean-centred PLS correlation, or task PLS (McIntosh and Lobaugh 2004).

    The singular value decomposition of the centred means of X in the cells of a design. Every cell
    counts once, whatever its size. `y_factor_scores_` are the cells' mean scores.

    Parameters
    ----------
    n_components : int or None
        None keeps every dimension. With `contrasts`, there is a component for each.
    centering : {"cells", "group"}
        "cells" subtracts the mean of all cells. "group" subtracts the mean of the cells of the same
        group, the first column of `cells`, which leaves the conditions and the interaction.
    scale : {"none", "standard", "pareto"}
        "standard" divides X by its standard deviations, and "pareto" by their roots.
    contrasts : DataFrame of cells by contrasts, ``{name: {cell: weight}}`` or array, optional
        Weights that sum to 0. Each contrast then is a component, with its own sign and p-value,
        instead of the singular vectors: the non-rotated analysis.
    impute, preprocess, band_starts, x_coding, device
        As for `PLSC`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, cultivar = cb.datasets.load_wine()
    >>> model = cb.MeanCenteredPLSC(scale="standard").fit(X, cultivar)
    >>> model.explained_inertia_.round(2).tolist()
    [0.72, 0.28]
    """

    description = ModelDescription(
        name="Mean-centred PLSC",
        methods_text="mean-centred partial least squares correlation (Krishnan et al. 2011)",
        task="association",
        tables=ASSOCIATION_TABLES,
        variant="mean-centred",
    )
    y_coding = "auto"

    n_components: int | None = None
    _: KW_ONLY
    centering: Literal["cells", "group"] = "cells"
    scale: Literal["standard", "pareto", "none"] = "none"
    contrasts: ContrastsLike | None = None
    impute: Literal["mean", "minimum", "knn"] = "mean"
    preprocess: str | list[str] | None = None
    band_starts: list[Any] | None = None
    x_coding: CodingOption = "auto"
    device: Literal["cpu", "cuda"] = "cpu"

    def fit(
        self,
        X: TableLike,
        y: TableLike | None = None,
        *,
        cells: TableLike | None = None,
        covariates: TableLike | None = None,
    ) -> Self:
        """Decompose the cell means. The cells are `y`, or `cells`: the same argument.

        They are a label for each sample, or a frame of its group and its condition. `covariates`
        are removed from X first; new rows then need theirs too.
        """
        return super().fit(X, self._select_y(y, cells)[0], covariates=covariates)

    @property
    def contrasts_(self) -> pd.Series:
        """The name of each component's contrast. It is empty without `contrasts`."""
        names = self._design_encoder.contrast_names
        return pd.Series(names, create_component_index(len(names)), name="contrast")

    @property
    def _design_encoder(self) -> DesignEncoder:
        encoder = self._fitted.encoders[1]
        assert isinstance(encoder, DesignEncoder)
        return encoder

    def _select_y(
        self, y: TableLike | None, cells: TableLike | None
    ) -> tuple[TableLike | None, TableLike | None]:
        if y is not None and cells is not None:
            raise InputError(
                "Mean-centred PLSC has no Y: pass the cells once, as y or as cells. To relate X to "
                "a Y within cells, use PLSC."
            )
        return cells if y is None else y, None

    def _create_problem(
        self, X: TableLike, y: TableLike, groups: ColumnLike | None = None
    ) -> LabelledProblem:
        self._require_y(y)
        options.validate_choice(self.centering, "centering", ("cells", "group"))
        return self._bind_design(super()._create_problem(X, y, groups))

    def _encode_y(self, y: TableLike, samples: SampleIndex, backend: Backend) -> EncodedBlock:
        design = CellDesign.from_input(y, samples)
        if (count := len(design.labels)) < 2:
            raise InputError(f"All samples are in one cell, {format_labels(design.labels)}.")
        check_memory_limit(
            6 * count * samples.count, f"Comparing {count:,} cells", "Check the cells' labels."
        )
        block = self._encode_block(_create_indicators(design, design.codes), "Y", backend)
        return replace(block, encoder=DesignEncoder(**vars(block.encoder), design=design))

    def _bind_design(self, labelled: LabelledProblem) -> LabelledProblem:
        (x, y), plain = labelled.encoding, labelled.problem
        design: CellDesign = y.encoder.design
        groups = design.groups if self.centering == "group" else np.zeros_like(design.groups)
        if groups.max() + 1 == len(groups):
            raise InputError(
                Parameter("centering", "group"),
                " needs groups with several conditions: give ",
                Parameter("cells"),
                " two columns, the group and then the condition.",
            )
        problem = MeanCenteredProblem.from_plain(plain, codes=design.codes, cell_groups=groups)
        if self.contrasts is None:
            return replace(labelled, problem=problem)
        table = parse_contrasts(self.contrasts, design.labels, problem.centring)
        problem = replace(problem, contrasts=table.to_numpy(), n_components=None)
        y = replace(y, encoder=replace(y.encoder, contrast_names=tuple(table.index.tolist())))
        return replace(labelled, problem=problem, encoding=(x, y))

    def _select_variables(self, block_index: int, data: TableLike) -> Any:
        if block_index == 0:
            return super()._select_variables(0, data)
        design = self._design_encoder.design
        samples = SampleIndex(len(cast(Sized, data)))
        return _create_indicators(design, design.find_codes(data, samples))

    def _create_tested_tables(self, labelled: LabelledProblem) -> VariableTestTables:
        encoder = labelled.encoding[1].encoder
        names = pd.Index(encoder.contrast_names or encoder.variables)
        return create_mean_centered_tables(labelled, names)


def _create_indicators(design: CellDesign, codes: Array) -> pd.DataFrame:
    is_member = codes[:, None] == np.arange(len(design.labels))
    return pd.DataFrame(is_member.astype(float), columns=design.labels)
