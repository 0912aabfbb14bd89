"""The estimators and record types that a model file may contain.

The tags are stored in users' files. To change one, or a record's fields, extend
`storage/migration.py`.
"""

from typing import Any, ClassVar, Protocol

from crossblock.core.column_transform import ColumnTransform
from crossblock.core.deflation.decomposition import DeflatedDecomposition, DeflatedFactors
from crossblock.core.pls.components import Components
from crossblock.core.pls.diagnostics import OutlierLimits
from crossblock.core.pls.plan import Hyperparameters
from crossblock.core.pls.response import CategoricalResponse, NumericResponse
from crossblock.core.pls.rules import AffineMap
from crossblock.core.pls.sparsity import SparsityConstraint
from crossblock.core.preprocessing.covariates import BasisTransform
from crossblock.core.preprocessing.preprocessor import FittedPreprocessing
from crossblock.core.preprocessing.registry import SAVED_TYPES
from crossblock.core.svd.cells.decomposition import CellDecomposition
from crossblock.core.svd.gsvd import Decomposition, Factors
from crossblock.data.alignment import SampleIndex
from crossblock.models.base import Model
from crossblock.models.cells.design import CellDesign
from crossblock.models.cells.mean_centered import MeanCenteredPLSC
from crossblock.models.coding import Coding
from crossblock.models.coding.genotypes import GenotypeCoding
from crossblock.models.coding.merging import LevelMerging
from crossblock.models.covariates.coding import CovariateAdjustment, CovariateCoding
from crossblock.models.deflated.canonical import PLSCanonical
from crossblock.models.deflated.regression import PLSCARegression
from crossblock.models.labelled_problem import Target
from crossblock.models.measurements import CellEncoder, DesignEncoder, MeasurementEncoder
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.multiblock.training import MultiblockFit
from crossblock.models.opls import OPLSDA, OPLSRegression
from crossblock.models.pairs import DescriptiveFit
from crossblock.models.plsc import PLSC
from crossblock.models.plsca import PLSCA
from crossblock.models.plsda import PLSDA
from crossblock.models.regression import PLSRegression
from crossblock.models.sparse import SparsePLSDA, SparsePLSRegression
from crossblock.models.training import PredictiveFit


class Record(Protocol):
    """A frozen dataclass whose constructor only stores its fields."""

    type_tag: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]


ESTIMATORS: dict[str, type[Model]] = {
    "pls-da": PLSDA,
    "pls-regression": PLSRegression,
    "sparse-pls-da": SparsePLSDA,
    "sparse-pls-regression": SparsePLSRegression,
    "multiblock-pls-da": MultiblockPLSDA,
    "opls-da": OPLSDA,
    "opls-regression": OPLSRegression,
    "pls-correlation": PLSC,
    "mean-centred-pls-correlation": MeanCenteredPLSC,
    "pls-correspondence": PLSCA,
    "pls-canonical": PLSCanonical,
    "pls-correspondence-regression": PLSCARegression,
}

RECORD_TYPES: tuple[type[Record], ...] = (
    BasisTransform,
    CategoricalResponse,
    CellDecomposition,
    CellDesign,
    CellEncoder,
    Coding,
    ColumnTransform,
    Components,
    CovariateAdjustment,
    CovariateCoding,
    Decomposition,
    DeflatedDecomposition,
    DeflatedFactors,
    DescriptiveFit,
    DesignEncoder,
    Factors,
    GenotypeCoding,
    LevelMerging,
    FittedPreprocessing,
    OutlierLimits,
    AffineMap,
    MeasurementEncoder,
    MultiblockFit,
    NumericResponse,
    PredictiveFit,
    Hyperparameters,
    SampleIndex,
    SparsityConstraint,
    Target,
    *SAVED_TYPES,
)
