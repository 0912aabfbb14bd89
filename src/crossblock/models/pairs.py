"""The records of PLSC and PLSCA: encoded blocks, the fitted state and supplementary variables."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.svd.gsvd import Decomposition
from crossblock.core.svd.operands import SVDOperand
from crossblock.data.alignment import SampleIndex
from crossblock.data.table import Table
from crossblock.models.base import render_html_card
from crossblock.models.coding import Frame
from crossblock.models.covariates.coding import CovariateAdjustment


class BlockEncoder(Protocol):
    """The serializable mapping from one table's variables to coded columns."""

    @property
    def variables(self) -> pd.Index:
        """The user's columns."""

    @property
    def labels(self) -> pd.Index:
        """The coded columns."""

    @property
    def variable_indices(self) -> Array:
        """The index of each coded column's variable."""

    @property
    def level_lists(self) -> dict[Any, list[Any]]:
        """The levels of the variables that have some."""


@dataclass(frozen=True)
class EncodedBlock[Encoder: BlockEncoder = Any]:
    """One encoded table: its `operand` for `core`, its `encoder`, and whether it `has_names`."""

    operand: SVDOperand
    encoder: Encoder
    has_names: bool
    samples: pd.Index | None
    ranges: Array  # (2, m) lowest and highest values of the variables that have a range
    data: Frame | Table


@dataclass(frozen=True)
class DescriptiveFit[Encoder: BlockEncoder = Any]:
    """The complete state of a fitted PLSC or PLSCA. Pairs are for X and then Y."""

    type_tag: ClassVar[str] = "descriptive-fit"

    samples: SampleIndex
    encoders: tuple[Encoder, Encoder]
    has_names: tuple[bool, bool]
    ranges: tuple[Array, Array]
    decomposition: Decomposition
    adjustment: CovariateAdjustment | None = None

    @property
    def variables(self) -> pd.Index | None:
        return self.encoders[0].variables if self.has_names[0] else None

    @property
    def n_features(self) -> int:
        return len(self.encoders[0].variables)


@dataclass(frozen=True, repr=False, eq=False)
class SupplementaryVariables:
    """Variables projected onto a model that was fitted without them: coded columns by components.

    Attributes
    ----------
    x_loadings, x_factor_scores
        Their coordinates among the X variables: R's ``loadings.sup.X`` and ``sup.fi``.
    y_loadings, y_factor_scores
        Their coordinates among the Y variables: R's ``loadings.sup.Y`` and ``sup.fj``.
    x_correlations, y_correlations
        Their correlations with each table's latent variables: R's ``cor.lx`` and ``cor.ly``.
    """

    x_loadings: pd.DataFrame
    x_factor_scores: pd.DataFrame
    y_loadings: pd.DataFrame
    y_factor_scores: pd.DataFrame
    x_correlations: pd.DataFrame
    y_correlations: pd.DataFrame

    def __repr__(self) -> str:
        return f"Supplementary variables: factor scores\n{self._concatenate_scores().round(3)!r}"

    def _repr_html_(self) -> str:
        return render_html_card(
            "Supplementary variables: factor scores", self._concatenate_scores()
        )

    def _concatenate_scores(self) -> pd.DataFrame:
        return pd.concat({"X": self.x_factor_scores, "Y": self.y_factor_scores}, axis=1)
