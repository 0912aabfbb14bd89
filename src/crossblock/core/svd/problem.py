"""PLSC or PLSCA that is bound to data."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from crossblock.core.arrays import (
    BATCH_SIZE,
    Array,
    Executor,
    clip_below,
    concatenate_padded,
    run_sequentially,
    split_batches,
    take_rows,
)
from crossblock.core.backend import Backend, cast_like, to_host
from crossblock.core.bootstrap_moments import Estimates
from crossblock.core.permutation_schemes import PermutationScheme, create_scheme
from crossblock.core.precision import draw_probe_weights, select_precision
from crossblock.core.preprocessing.covariates import Covariates
from crossblock.core.problem import PermutationSettings, Refit, Statistic
from crossblock.core.resampling import (
    Fold,
    PaddedFoldIndex,
    ResamplingUnits,
    compute_training_weights,
)
from crossblock.core.sources import Source
from crossblock.core.svd.gsvd import Decomposition, TableSVD
from crossblock.core.svd.inertia import Inertia
from crossblock.core.svd.normalized_table import NormalizedTable
from crossblock.core.svd.operands import SVDOperand
from crossblock.core.svd.permuted_product import PermutedProduct
from crossblock.core.svd.projection import project_supplementary_variables


class ComponentStatistic(Statistic, Protocol):
    singular_values: Array


@dataclass(frozen=True)
class HeldOutLatentVariables:
    """(F, 2, H, m) of X and of Y, padded as in a `PaddedFoldIndex`."""

    values: Array

    @classmethod
    def concatenate_folds(cls, parts: Sequence[HeldOutLatentVariables]) -> HeldOutLatentVariables:
        return cls(concatenate_padded([part.values for part in parts]))


@dataclass(frozen=True)
class SVDProblem:
    """A `FitProblem`.

    Attributes
    ----------
    n_components : None for every dimension.
    get_sources : gives the raw numbers of X and of Y.
    compute_missing_shares : gives the (n,) share of each row of Y that is missing.
    supplementary : further variables that the bootstrap follows.
    covariates : what X and Y are adjusted for.
    fixed_anchor_side : overrides `anchor_side`.
    """

    uses_held_out_statistic: ClassVar[bool] = False
    strata: ClassVar[None] = None

    x: SVDOperand
    y: SVDOperand
    n_components: int | None
    units: ResamplingUnits
    get_sources: Callable[[], Sequence[Source]]
    compute_missing_shares: Callable[[], Array]
    supplementary: SVDOperand | None = None
    covariates: Covariates | None = None
    fixed_anchor_side: str | None = None

    @classmethod
    def from_plain(cls, problem: SVDProblem, **options: object) -> Self:
        """A variant of `problem`, with the `options` that its class adds."""
        values = {field.name: vars(problem)[field.name] for field in fields(SVDProblem)}
        return cls(**values, **options)  # type: ignore[arg-type]

    @property
    def backend(self) -> Backend:
        return self.x.backend

    @property
    def column_count(self) -> int:
        return max(self.x.width, self.y.width)

    @property
    def component_count(self) -> int:
        return min(self.n_components or self.units.n, self.x.width, self.y.width)

    @property
    def anchor_side(self) -> str:
        """The table, "x" or "y", that identifies a draw's components: by default the narrower."""
        return self.fixed_anchor_side or ("x" if self.x.width < self.y.width else "y")

    @property
    def sources(self) -> Sequence[Source]:
        return self.get_sources()

    @cached_property
    def inertia(self) -> Inertia[Any]:
        return self._create_inertia(None)

    @property
    def singular_values(self) -> Array:
        """(H,) those of the components that the permutation test covers."""
        return self._statistic.singular_values

    def fit_decomposition(self) -> Decomposition:
        """The fit to all rows."""
        return self.decompose_resamples(np.ones((1, self.units.n)))

    def decompose_resamples(self, W: Array) -> Decomposition:
        return TableSVD(
            self.x, self.y, W, self.n_components, self.covariates
        ).create_decomposition()

    def label_targets(self) -> Array:
        """Number the rows of Y that a permutation can tell apart."""
        return self.y.label_rows()

    def replace_units(self, units: ResamplingUnits) -> SVDProblem:
        return replace(self, units=units)

    def replace_covariates(self, covariates: Covariates) -> SVDProblem:
        return replace(self, covariates=covariates)

    def find_determined_targets(self) -> Array:
        assert self.covariates is not None
        tables = (
            NormalizedTable.from_operand(self.y, self.y.unit_weights, c)
            for c in (None, self.covariates)
        )
        squares, residuals = (to_host(table.compute_squares())[0] for table in tables)
        return (residuals == 0) & (squares > 0)

    def predict_held_out(
        self, folds: Sequence[Fold], executor: Executor = run_sequentially
    ) -> HeldOutLatentVariables:
        def project_batch(batch: slice) -> HeldOutLatentVariables:
            W = compute_training_weights(folds[batch], self.units.n)
            result = self.decompose_resamples(W)
            scores = np.stack(to_host([result.x.scores, result.y.scores]), axis=1)
            return HeldOutLatentVariables(take_rows(scores, PaddedFoldIndex(folds[batch]).rows))

        return HeldOutLatentVariables.concatenate_folds(
            list(executor(project_batch, self.split_resamples(len(folds))))
        )

    def split_resamples(self, count: int, extra_size: int = 0) -> list[slice]:
        """Batches whose working arrays stay in the cache."""
        if not self._supports_batches:
            return split_batches(count, 1, 1)
        needed_count = len(
            split_batches(
                count, self.resample_size + extra_size, 3.5 * BATCH_SIZE, self.backend.size_factor
            )
        )
        # A power of two, or a multiple of 16, divides evenly among the usual numbers of cores.
        step = min(16, 2 ** math.ceil(math.log2(needed_count)))
        return split_batches(count, 1, math.ceil(count / (step * math.ceil(needed_count / step))))

    @property
    def resample_size(self) -> float:
        """The doubles that one fit holds."""
        n, (narrow, wide) = self.units.n, sorted((self.x, self.y), key=lambda o: o.width)
        rank = 0 if self.covariates is None else self.covariates.rank
        size = (
            min(n, narrow.width) * wide.batch_chunk_width
            + (2 + 2 * self.component_count) * wide.width
        )
        return 4 * n * narrow.width + 2 * n * rank + wide.element_size * size

    def split_draws(self, count: int) -> list[slice]:
        """This also makes any float32 copy, before the workers need it and on all their cores."""
        batches = self.split_resamples(count)
        return self._for_draws.split_resamples(count) if len(batches) < count else batches

    def compute_estimates(self, W: Array) -> Estimates:
        return (self._for_draws if len(W) > 1 else self)._compute_estimates(W)

    @property
    def _supports_batches(self) -> bool:
        return self.x.supports_batches

    @cached_property
    def _for_draws(self) -> SVDProblem:
        """The problem with its wider table in single precision, if that gives the same results."""
        if (single := self._convert_to_single()) is None:
            return self
        W = draw_probe_weights(self.units.n)
        return select_precision(single, self, lambda p: p._compute_estimates(W).quantities.values())

    def _convert_to_single(self) -> SVDProblem | None:
        is_x_wider = self.x.width >= self.y.width
        if (
            operand := (self.x if is_x_wider else self.y).convert_to_single(allows_kernel=True)
        ) is None:
            return None
        return replace(self, x=operand) if is_x_wider else replace(self, y=operand)

    def _compute_estimates(self, W: Array) -> Estimates:
        V = self.supplementary
        svd = TableSVD(
            self.x, self.y, W, self.n_components, self.covariates, needs_scores=V is not None
        )
        weights = {side: svd.weights[side] for side in "xy"}
        # The singular vectors identify the components; rare levels count little.
        anchor, masses = weights[self.anchor_side], svd.masses[self.anchor_side]
        if masses is not None:
            anchor = anchor * self.backend.namespace.sqrt(clip_below(masses, 0.0))[:, None, :]
        family = {"singular_vectors": anchor} | name_weights(weights, svd.singular_values)
        if V is not None:
            for side, other in (("x", "y"), ("y", "x")):
                scores = svd.weighting.adjust_rows(svd.compute_scores(other))
                projected, _ = project_supplementary_variables(V, W, scores, svd.totals[other])
                family[f"supplementary_{side}_factor_scores"] = projected
        return Estimates(families=(family,))

    def create_scheme(
        self, strata: Array | None, permute: str, rows: Array | None
    ) -> PermutationScheme:
        labels = self.label_targets()
        if self.covariates is not None:
            labels, strata = (
                self.covariates.label_rows(labels),
                self.covariates.cross_strata(strata),
            )
        return create_scheme(
            labels, self.units, strata, permute, rows, self.compute_missing_shares()
        )

    def create_statistic(self, settings: PermutationSettings) -> ComponentStatistic:
        rows = settings.rows
        return self._statistic if rows is None else self._create_statistic(rows)

    def compute_refitted_statistic(
        self, refit: Refit[SVDProblem], settings: PermutationSettings, order: Array
    ) -> Array:
        H = len(self.singular_values)
        refitted = replace(self, x=refit(settings.rows, order).x, n_components=H)
        (values,) = refitted._create_statistic(settings.rows).compute_values(order[None])
        return np.pad(values, (0, max(0, H - len(values))))

    def find_outliers(self) -> Array:
        return self.inertia.product.find_outliers()

    @cached_property
    def _statistic(self) -> ComponentStatistic:
        return self._create_statistic(None)

    def _create_statistic(self, rows: Array | None) -> ComponentStatistic:
        """That of the `rows`, or of all."""
        return self.inertia if rows is None else self._create_inertia(rows)

    def _create_inertia(self, rows: Array | None) -> Inertia[Any]:
        W, groups = self._select_rows(rows), self.units.groups
        product = PermutedProduct.from_operands(self.x, self.y, W, self.covariates, groups)
        return Inertia(product, self.n_components, self.x.unit * self.y.unit)

    def _select_rows(self, rows: Array | None) -> Array:
        """W (1, n) of the `rows`, or of all."""
        n = self.units.n
        return np.ones((1, n)) if rows is None else np.isin(np.arange(n), rows)[None].astype(float)


def name_weights(weights: Mapping[str, Array], singular_values: Array) -> dict[str, Array]:
    """The estimates that follow from the `weights` of the tables "x" and "y"."""
    family = {}
    for name, values in weights.items():
        family[f"{name}_weights"] = values
        family[f"{name}_factor_scores"] = values * cast_like(singular_values[..., None], values)
    return family
