"""PLS correspondence analysis."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from crossblock.core.arrays import Array
from crossblock.core.backend import Backend
from crossblock.core.devices import fits_on_device
from crossblock.core.preprocessing.missing_values import find_unobserved
from crossblock.core.svd.gsvd import Factors
from crossblock.core.svd.operands import SVDOperand
from crossblock.data.conversion import as_table, is_lazy
from crossblock.data.table import Table
from crossblock.data.types import TableLike
from crossblock.data.variables import validate_column_count
from crossblock.errors import InputError, Parameter, emit_warning, format_labels
from crossblock.models import options
from crossblock.models.coding.chunks import create_chunked_operand, merge_chunked_levels
from crossblock.models.coding.frame import Frame
from crossblock.models.coding.genotypes import GenotypeCoding
from crossblock.models.coding.inference import infer_chunked_coding, infer_coding
from crossblock.models.coding.scheme import Coding, get_coding_parameter
from crossblock.models.coding.syntax import CONTINUOUS, NOMINAL, ORDINAL, QUANTILES, CodingOption
from crossblock.models.description import ASSOCIATION_TABLES, ModelDescription
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.pairs import EncodedBlock
from crossblock.models.rows import warn_empty_samples


@dataclass(repr=False, eq=False)
class PLSCA(DescriptiveModel[Coding]):
    """Partial least squares correspondence analysis (Beaton, Dunlop and Abdi 2016).

    The correspondence analysis of X'Y, for tables of categories, counts, ratings or measurements.

    Parameters
    ----------
    n_components : int or None
        None keeps every dimension.
    x_coding, y_coding : str or mapping from column to str
        - "nominal": an indicator for each level. A missing cell gets the training proportions.
        - "counts": the numbers as given; they must not be negative.
        - "ordinal": two poles between the training minimum and maximum, or with
          "ordinal:1:7" between the declared ends of the scale.
        - "quantiles:4": an indicator for each of four bins, cut at the training quantiles.
        - "continuous": Escofier's two poles, (1 - z) / 2 and (1 + z) / 2.
        - "auto": nominal for text, booleans, categoricals and integers with at most 10
          values; continuous for other numbers. What may be a table of counts is rejected.

        A string or a list may have the command's syntax: "q1:q9=ordinal:1:7,age=quantiles:4",
        or "q*=never<often<always".
    min_level_count : int
        A nominal level that fewer training samples have is merged: a number, genotype or ordered
        category with its neighbours, and other text with the variable's other rare levels.
    device : {"cpu", "cuda"}
        As for `PLSDA`.

    Examples
    --------
    >>> import crossblock as cb
    >>> survey = cb.datasets.load_election()
    >>> model = cb.PLSCA().fit(survey[["education", "party"]], survey[["self_placement", "vote"]])
    >>> model.explained_inertia_.round(2).tolist()
    [0.82, 0.09]
    >>> model.supplementary_variables(survey["age"]).x_factor_scores.index.tolist()
    ['age.low', 'age.high']
    """

    description = ModelDescription(
        name="PLSCA",
        methods_text="partial least squares correspondence analysis (PLSCA; Beaton et al. 2016)",
        task="association",
        tables=ASSOCIATION_TABLES | {"x_masses": "variable", "y_masses": "variable"},
        variant="correspondence",
    )

    n_components: int | None = 2
    _: KW_ONLY
    x_coding: CodingOption = "auto"
    y_coding: CodingOption = "auto"
    min_level_count: int = 0
    device: Literal["cpu", "cuda"] = "cpu"

    @property
    def x_coding_(self) -> pd.Series:
        """The coding of each variable of X."""
        return self._fitted.encoders[0].names

    @property
    def y_coding_(self) -> pd.Series:
        """The coding of each variable of Y."""
        return self._fitted.encoders[1].names

    @property
    def x_cut_points_(self) -> dict[Any, list[float]]:
        """The cut points of each variable of X with quantile bins. A bin includes its upper one."""
        return self._get_cut_points(0)

    @property
    def y_cut_points_(self) -> dict[Any, list[float]]:
        """The same for Y."""
        return self._get_cut_points(1)

    @property
    def x_masses_(self) -> pd.Series:
        """Each coded column's share of the total of X'Y."""
        return pd.Series(
            self._get_factors(0).masses[0], self._fitted.encoders[0].labels, name="mass"
        )

    @property
    def y_masses_(self) -> pd.Series:
        """Each coded column's share of the total of X'Y."""
        return pd.Series(
            self._get_factors(1).masses[0], self._fitted.encoders[1].labels, name="mass"
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.target_tags.multi_output = True
        return tags

    def _get_cut_points(self, block_index: int) -> dict[Any, list[float]]:
        coding, (edges,) = (
            self._fitted.encoders[block_index],
            self._get_factors(block_index).transform.centre,
        )
        stops = coding.widths.cumsum()
        return {
            coding.variables[j]: edges[stops[j] - coding.widths[j] : stops[j] - 1].tolist()
            for j in np.flatnonzero(coding.kinds == QUANTILES).tolist()
        }

    def _encode_block(
        self, data: TableLike, name: str, backend: Backend, coding: CodingOption | None = None
    ) -> EncodedBlock:
        option_name = get_coding_parameter(name)
        option = getattr(self, option_name) if coding is None else coding
        min_count = (
            options.validate_integer(self.min_level_count, "min_level_count", 0)
            if coding is None
            else 0
        )
        table: Frame | Table
        exceeds_device = isinstance(data, np.ndarray) and not (
            backend.is_host or fits_on_device(data.nbytes, backend)
        )
        if not (is_lazy(data) or exceeds_device):
            table = replace(Frame.from_input(data, name, vector=name != "X"), backend=backend)
            encoder, ranges = infer_coding(table, option, option_name, min_count)
            operand = encoder.create_operand(table)
            _warn_unobserved(table, encoder, supplementary=coding is not None)
        else:
            table = as_table(data, name).transfer_to(backend)
            if (
                table.alleles is not None
                and isinstance(option, str)
                and option in ("auto", "nominal")
            ):
                encoder, ranges = GenotypeCoding.from_table(table), np.empty((2, 0))
            else:
                encoder, ranges = infer_chunked_coding(table, option)
            encoder = merge_chunked_levels(encoder, table, min_count)
            operand = create_chunked_operand(encoder, table)
        has_names = table.variables is not None
        return EncodedBlock(
            operand,
            encoder,
            has_names,
            table.samples,
            ranges[:, _find_ranged_variables(encoder)],
            table,
        )

    def _encode_new_rows(
        self, encoder: Coding, data: TableLike, name: str, fitted: Factors
    ) -> SVDOperand:
        if not (is_lazy(data) or isinstance(encoder, GenotypeCoding)):
            return encoder.create_operand(self._create_frame(encoder, data, name), fitted.transform)
        table = as_table(data, name)
        validate_column_count(table.shape[1], len(encoder.variables), name, self)
        return create_chunked_operand(encoder, table, fitted.transform)

    def _select_ranged_values(self, encoder: Coding, data: TableLike, name: str) -> Table:
        if is_lazy(data):
            return as_table(data, name).take(columns=_find_ranged_variables(encoder))
        return encoder.select_values(
            self._create_frame(encoder, data, name), _find_ranged_variables(encoder)
        )

    def _create_frame(self, encoder: Coding, data: TableLike, name: str) -> Frame:
        frame = Frame.from_input(data, name, vector=name != "X")
        validate_column_count(frame.shape[1], len(encoder.variables), name, self)
        return frame

    def _check_masses(
        self, block: EncodedBlock, masses: Array, name: str, quiet: bool = False
    ) -> None:
        coding = block.encoder
        if (masses <= 0).any():
            variable_indices = coding.variable_indices[masses <= 0]
            poles = variable_indices[coding.kinds[variable_indices] == CONTINUOUS]
            if len(poles):
                raise InputError(
                    f"In {name}, continuous coding gives a pole of "
                    f"{format_labels(coding.variables[np.unique(poles)])} a mass of zero or less, "
                    "because its extreme rows carry much of the weight. Set ",
                    Parameter(get_coding_parameter(name)),
                    " to 'ordinal' for that variable.",
                )
        super()._check_masses(block, masses, name, quiet)


def _find_ranged_variables(coding: Coding) -> Array:
    return np.flatnonzero(np.isin(coding.kinds, (ORDINAL, CONTINUOUS)) & (coding.level_counts == 0))


def _warn_unobserved(frame: Frame, coding: Coding, supplementary: bool) -> None:
    """Warn of rows without any observed value, and of unused supplementary levels."""
    if not isinstance(frame.data, pd.DataFrame):
        if not supplementary and frame.shape[1] > 1:
            warn_empty_samples(frame.name, pd.Index(find_unobserved(frame.source)[0]))
        return
    cells = frame.cells
    is_candidate = cells.iloc[:, 0].isna().to_numpy()
    if is_candidate.any() and not supplementary and cells.shape[1] > 1:
        empty = cells.index[is_candidate][cells[is_candidate].isna().to_numpy().all(axis=1)]
        warn_empty_samples(frame.name, empty)
    if supplementary:
        unused = [
            f"{cells.columns[j]}.{level}"
            for j, dtype in enumerate(cells.dtypes)
            if isinstance(dtype, pd.CategoricalDtype) and coding.kinds[j] == NOMINAL
            for level in dtype.categories.difference(coding.get_variable_levels(j))
        ]
        if unused:
            emit_warning(
                f"In {frame.name}, no sample has {format_labels(unused)}, so it is left out."
            )
