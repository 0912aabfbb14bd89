"""The input of a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from crossblock.core.chunk_operations import count_missing_in_chunk
from crossblock.core.sources import CHUNK_SIZE
from crossblock.models.pairs import SupplementaryVariables
from crossblock.models.predictive import PredictiveModel
from crossblock.plot.accessors import FittedModel, align_training_table
from crossblock.validation.bootstrap import Bootstrap
from crossblock.validation.external import ExternalValidation
from crossblock.validation.latent.bootstrap import LatentVariables
from crossblock.validation.multiblock import BlockComparison
from crossblock.validation.permutation import PermutationTest
from crossblock.validation.results import CrossValidation, PredictiveCrossValidation
from crossblock.validation.verdict import Verdict, verdict


@dataclass(frozen=True)
class ReportContent:
    """The arguments of `report`, which documents them. The page shows the parts that are given."""

    model: FittedModel
    X: object = None
    cv: CrossValidation | None = None
    curve: CrossValidation | None = None
    test: PermutationTest | None = None
    boot: Bootstrap | None = None
    supplementary: SupplementaryVariables | None = None
    new: pd.DataFrame | None = None
    new_y: pd.DataFrame | None = None
    color_by: pd.Series | None = None
    annotations: pd.DataFrame | None = None
    covariates: pd.DataFrame | None = None
    read: Sequence[str] = ()
    notes: Sequence[str] = ()
    command: str | None = None
    title: str | None = None
    test_set: ExternalValidation | None = None
    stability: pd.DataFrame | None = None
    unadjusted: CrossValidation | None = None
    block_comparison: BlockComparison | None = None
    latent: LatentVariables | None = None
    qc: object = None
    batches: pd.Series | None = None
    # The result of `variable_table`, if the caller has it.
    variables: pd.DataFrame | None = None
    # Methods sentences on what happened to X before the model.
    preparation: Sequence[str] = ()

    @cached_property
    def verdict(self) -> Verdict:
        return verdict(self.cv, self.test)

    @property
    def means(self) -> LatentVariables | None:
        """`latent`, if it has group means."""
        return self.latent if self.latent is not None and self.latent._means else None

    @property
    def is_nested(self) -> bool:
        return isinstance(self.cv, PredictiveCrossValidation) and self.cv.nested

    @property
    def curve_cv(self) -> CrossValidation | None:
        """The cross-validation that scores each number of components."""
        return self.cv if self.curve is None and not self.is_nested else self.curve

    @property
    def component_pvalues(self) -> pd.Series | None:
        components = None if self.test is None else self.test.components
        return None if components is None else components["pvalue"]

    @cached_property
    def has_missing(self) -> bool | None:
        """Whether X has missing values; None if that is unknown."""
        if self.X is not None and isinstance(self.model, PredictiveModel):
            source = align_training_table(self.model, self.X).source
            chunks = source.map_chunks(source.axis, lambda _: count_missing_in_chunk, CHUNK_SIZE)
            return any(counts[0].any() for _, counts in chunks)
        return bool(self.X.isna().any(axis=None)) if isinstance(self.X, pd.DataFrame) else None
