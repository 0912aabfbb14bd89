"""The base class of the models that decompose tables of measurements, and their encoders."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from crossblock.core.arrays import Array
from crossblock.core.backend import HOST, Backend
from crossblock.core.design_matrix import MAX_VALUE
from crossblock.core.devices import is_device_array
from crossblock.core.preprocessing.imputation import IMPUTATION_METHODS
from crossblock.core.preprocessing.missing_values import find_unobserved
from crossblock.core.preprocessing.preprocessor import FittedPreprocessing, Preprocessor
from crossblock.core.preprocessing.registry import Steps
from crossblock.core.preprocessing.scaling import SCALES
from crossblock.core.svd.gsvd import Factors
from crossblock.core.svd.operands import StandardizedOperand, SVDOperand
from crossblock.data.conversion import as_frame, as_table, get_numeric_mask, is_lazy
from crossblock.data.table import Table, get_labels
from crossblock.data.types import ColumnLike, TableLike
from crossblock.data.variables import validate_column_count
from crossblock.errors import InputError, Parameter
from crossblock.models import options
from crossblock.models.cells.design import CellDesign
from crossblock.models.coding import Coding, CodingOption, Frame
from crossblock.models.coding.inference import infer_text_coding
from crossblock.models.coding.scheme import get_coding_parameter
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.pairs import EncodedBlock
from crossblock.models.rows import warn_empty_samples, warn_empty_variables


@dataclass(frozen=True)
class MeasurementEncoder:
    """The encoder of a PLSC table: numbers unchanged, and an indicator per level of `coding`."""

    type_tag: ClassVar[str] = "measurement-encoder"

    variables: pd.Index
    coding: Coding | None = None
    preprocessing: FittedPreprocessing | None = None
    alleles: Array | None = None

    @property
    def columns(self) -> pd.Index:
        """The columns of `encode_table`."""
        return self.variables if self.coding is None else self.coding.labels

    @property
    def labels(self) -> pd.Index:
        return self.columns

    @property
    def variable_indices(self) -> Array:
        return (
            np.arange(len(self.variables)) if self.coding is None else self.coding.variable_indices
        )

    @property
    def level_lists(self) -> dict[Any, list[Any]]:
        return {} if self.coding is None else self.coding.level_lists

    def encode_table(self, data: TableLike, name: str) -> Table:
        return _encode_table(data, name, self.coding).align_alleles(self.alleles)


@dataclass(frozen=True, kw_only=True)
class CellEncoder(MeasurementEncoder):
    """The encoder of behavioural PLSC's Y: each cell has its own copy of the coded columns."""

    type_tag: ClassVar[str] = "cell-encoder"

    design: CellDesign

    @property
    def labels(self) -> pd.Index:
        return pd.Index([f"{c}.{name}" for c in self.design.labels for name in self.columns])

    @property
    def variable_indices(self) -> Array:
        return np.tile(super().variable_indices, len(self.design.labels))


@dataclass(frozen=True, kw_only=True)
class DesignEncoder(MeasurementEncoder):
    """The encoder of mean-centred PLSC's Y, whose variables are the cells' indicators."""

    type_tag: ClassVar[str] = "design-encoder"

    design: CellDesign
    contrast_names: tuple[Hashable, ...] = ()


class MeasurementModel(DescriptiveModel[MeasurementEncoder]):
    """What `PLSC` and `MeanCenteredPLSC` share: how they read, prepare and scale a table."""

    scale: str
    impute: str
    preprocess: str | list[str] | None
    band_starts: list[Any] | None
    x_coding: CodingOption
    y_coding: CodingOption

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    @property
    def cells_(self) -> pd.Series:
        """The cell of each training sample. It is empty for a model without cells."""
        if (design := self._design) is None:
            return pd.Series(dtype=str, name="cell")
        labels = pd.Categorical.from_codes(design.codes, design.labels.rename(None))
        return pd.Series(labels, self._fitted.samples.index, name="cell")

    @property
    def _design(self) -> CellDesign | None:
        encoder = self._fitted.encoders[1]
        return encoder.design if isinstance(encoder, CellEncoder | DesignEncoder) else None

    @property
    def _steps(self) -> Steps:
        preprocessing = self._fitted.encoders[0].preprocessing
        return () if preprocessing is None else preprocessing.steps

    def _encode_block(
        self, data: TableLike, name: str, backend: Backend, coding: CodingOption | None = None
    ) -> EncodedBlock:
        scale = options.validate_choice(self.scale, "scale", SCALES)
        impute = options.validate_choice(self.impute, "impute", IMPUTATION_METHODS)
        steps: Steps = ()
        if coding is None:
            coding = self.x_coding if name == "X" else self.y_coding
        text_coding, table = _encode_training_table(data, name, coding)
        table = table.transfer_to(backend)
        if name == "X":
            options.validate_imputation(table, self.impute)
            steps = options.parse_preprocess(self.preprocess, self.band_starts, table)
        else:
            scale, impute = "standard" if (name, scale) == ("Y", "pareto") else scale, "mean"
        _warn_unobserved(table)
        X, ranges = table.to_matrix(), table.compute_ranges()
        if (np.abs(ranges) > MAX_VALUE).any():
            X.validate_finite()
        variables = (
            text_coding.variables if text_coding else get_labels(table.variables, table.shape[1])
        )
        encoder = MeasurementEncoder(variables, text_coding, None, table.alleles)
        operand = StandardizedOperand(Preprocessor(X, scale, impute, steps))
        return EncodedBlock(
            operand, encoder, table.variables is not None, table.samples, ranges, table
        )

    def _create_problem(
        self, X: TableLike, y: TableLike, groups: ColumnLike | None = None
    ) -> LabelledProblem:
        labelled = super()._create_problem(X, y, groups)
        if self.scale != "standard":
            _check_inertia_range(*labelled.encoding, x_power=1 if self.scale == "none" else 0.5)
        return labelled

    def _encode_supplementary(
        self, V: TableLike, coding: CodingOption, backend: Backend = HOST
    ) -> EncodedBlock:
        if self._design is not None:
            raise InputError(
                "A model of ",
                Parameter("cells"),
                " has no supplementary variables: its cross-product is not a sum over all samples "
                "with one scale. Correlate them with its scores within each cell.",
            )
        return super()._encode_supplementary(V, coding, backend)

    def _fit_encoder(self, block: EncodedBlock, fitted: Factors) -> MeasurementEncoder:
        assert isinstance(block.operand, StandardizedOperand)
        preprocessing = block.operand.preprocessor.fit_preprocessing(
            block.operand.unit_weights, fitted.transform
        )
        return replace(block.encoder, preprocessing=preprocessing)

    def _encode_new_rows(
        self, encoder: MeasurementEncoder, data: TableLike, name: str, fitted: Factors
    ) -> SVDOperand:
        assert encoder.preprocessing is not None
        table = self._select_ranged_values(encoder, data, name)
        return StandardizedOperand(
            Preprocessor(encoder.preprocessing.transform_matrix(table.to_matrix()))
        )

    def _select_ranged_values(
        self, encoder: MeasurementEncoder, data: TableLike, name: str
    ) -> Table:
        if encoder.coding is not None:
            column_count = Frame.from_input(data, name).cells.shape[1]
            validate_column_count(column_count, len(encoder.variables), name, self)
        table = encoder.encode_table(data, name)
        validate_column_count(table.shape[1], len(encoder.columns), name, self)
        return table


def _encode_table(data: TableLike, name: str, coding: Coding | None) -> Table:
    if coding is None:
        return as_table(data, name, vector=name != "X")
    return coding.encode_numeric(Frame.from_input(data, name))


def _check_inertia_range(x: EncodedBlock, y: EncodedBlock, x_power: float) -> None:
    """Reject unscaled tables whose inertia, a square of X'Y, is not a floating-point number."""
    x_span, y_span = (np.nan_to_num(np.ptp(t.ranges, axis=0)).max() for t in (x, y))
    size = x_span**x_power * (y_span if x_power == 1 else 1) * x.operand.n
    if size and not 1 / MAX_VALUE < size < 1e10 * MAX_VALUE:
        raise InputError(
            f"X varies by {x_span:.1g} and Y by {y_span:.1g}, so the inertia of the unscaled "
            "tables is outside the range of floating-point numbers. Change the units, or use ",
            Parameter("scale", "standard"),
            ".",
        )


def _warn_unobserved(table: Table) -> None:
    rows, columns = find_unobserved(table.source)
    if len(rows) + len(columns) == 0:
        return
    warn_empty_samples(table.name, get_labels(table.samples, len(table))[rows])
    warn_empty_variables(table.name, get_labels(table.variables, table.shape[1])[columns])


def _encode_training_table(
    data: TableLike, name: str, option: CodingOption
) -> tuple[Coding | None, Table]:
    """Return the nominal coding of text and of the columns in `option`, if any, and the numbers."""
    is_auto, is_numeric = options.is_auto(option), is_lazy(data) or is_device_array(data)
    if is_numeric and not is_auto:
        raise InputError(
            f"{name} is read in chunks or is on a GPU, so its numbers are used as they are. Leave "
            "out ",
            Parameter(get_coding_parameter(name)),
            ", or store a nominal variable as indicator columns.",
        )
    if is_numeric or (is_auto and not _may_hold_text(data, name)):
        return None, _encode_table(data, name, None)
    frame = Frame.from_input(data, name)
    coding = infer_text_coding(frame, option)
    return coding, coding.encode_numeric(frame)


def _may_hold_text(data: TableLike, name: str) -> bool:
    if (frame := as_frame(data)[0]) is None:
        return name != "X" and np.asarray(data).dtype.kind in "OU"
    is_numeric = get_numeric_mask(frame.dtypes).all()
    return not (is_numeric and frame.iloc[:1].to_numpy().dtype.kind in "iuf")
