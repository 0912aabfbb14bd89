"""The data and hyperparameters of a predictive model, and the batches in which it is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import ClassVar

import numpy as np

from crossblock.core.arrays import Array, split_batches
from crossblock.core.backend import Backend
from crossblock.core.pls.cost_model import WorkloadShape, choose_strategy, split_fits
from crossblock.core.pls.recursion import RecursionState, add_component, find_dense_weights
from crossblock.core.pls.response import Response
from crossblock.core.pls.sparsity import SparsityConstraint
from crossblock.core.pls.strategies import DirectStrategy, ProductStrategy, RotatedStrategy
from crossblock.core.precision import COPY_LOCK, MAX_SPREAD, draw_probe_weights, select_precision
from crossblock.core.preprocessing.covariates import Covariates
from crossblock.core.preprocessing.preprocessor import Preprocessor
from crossblock.core.resampling import (
    Fold,
    ResamplingUnits,
    compute_training_weights,
    generate_folds,
)

INNER_FOLD_COUNT = 5
MIN_TARGETS_PER_PRODUCT = 128


@dataclass(frozen=True)
class Hyperparameters:
    """What to fit. Where they list several candidates, `tuning` selects one by cross-validation.

    Attributes
    ----------
    n_components : the number to fit.
    min_components : if given, the number is tuned, from this to `n_components`.
    rules : the class rule, or its candidates; none for regression.
    seed : of the inner folds.
    imputations : overrides the imputation of the data, or lists its candidates.
    """

    type_tag: ClassVar[str] = "hyperparameters"

    n_components: int
    min_components: int | None = None
    rules: tuple[str, ...] = ()
    sparsity: SparsityConstraint | None = None
    seed: int = 0
    imputations: tuple[str, ...] = ()

    @property
    def requires_keep_tuning(self) -> bool:
        return self.sparsity is not None and not self.sparsity.keep

    @property
    def requires_model_tuning(self) -> bool:
        return self.min_components is not None or len(self.rules) > 1 or self.requires_keep_tuning

    @property
    def requires_tuning(self) -> bool:
        return self.requires_model_tuning or len(self.imputations) > 1

    def split_imputations(self) -> list[Hyperparameters]:
        """A copy for each candidate imputation."""
        return [replace(self, imputations=(name,)) for name in self.imputations] or [self]


@dataclass(frozen=True)
class PLSData:
    """X and Y, with the rows' groups, and the covariates that both are adjusted for."""

    preprocessor: Preprocessor
    response: Response
    units: ResamplingUnits
    covariates: Covariates | None = None

    @property
    def n(self) -> int:
        return self.units.n

    @property
    def weights(self) -> Array | None:
        """(n,) the sample weights, which multiply those of every resample."""
        return self.preprocessor.raw.metadata.weights

    @property
    def backend(self) -> Backend:
        return self.preprocessor.raw.backend

    @cached_property
    def device_response(self) -> Response:
        return self.backend.convert_record(self.response)

    def create_plan(
        self,
        hyperparameters: Hyperparameters,
        resample_count: int = 1,
        partition_count: int = 1,
        target_count: int = 1,
        *,
        needs_variables: bool = False,
        is_approximate: bool = False,
    ) -> ExecutionPlan:
        """Choose a strategy. With `needs_variables`, the fits give a weight for every variable.

        Fits that are only ranked or averaged (`is_approximate`) may use single precision.
        """
        data = self
        if hyperparameters.imputations not in ((), (self.preprocessor.impute,)):
            data = self._with_minimum_imputation
        preprocessor, q = data.preprocessor, self.response.carried.shape[1]
        workload = WorkloadShape(
            preprocessor.full_matrix,
            q,
            hyperparameters.n_components,
            resample_count,
            partition_count,
            target_count,
        )
        # With many targets, a separate matrix for each fold is repaid by its faster products.
        if (
            not preprocessor.is_shared
            and resample_count > 1
            and target_count == 1
            and preprocessor.batch_steps
        ):
            plan = ExecutionPlan(data, hyperparameters, workload, DirectStrategy)
        else:
            strategy = choose_strategy(
                workload, needs_variables or hyperparameters.sparsity is not None
            )
            if not strategy.is_by_variable and preprocessor.is_ill_conditioned:
                strategy = choose_strategy(workload, needs_variables=True)
            plan = ExecutionPlan(
                data, hyperparameters, workload, strategy, is_batched=preprocessor.is_shared
            )
        return data._select_precision(plan, needs_variables) if is_approximate else plan

    def generate_inner_folds(self, rows: Array | None, repeat_count: int, seed: int) -> list[Fold]:
        """Folds within `rows`: the same ones that a fit to those rows alone would draw."""
        if rows is None and self.weights is not None:
            rows = np.flatnonzero(self.weights)
        units, strata = self.units, self.response.strata
        if rows is not None:
            units, strata = units.select_rows(rows), None if strata is None else strata[rows]
        folds = generate_folds(
            units, strata, min(INNER_FOLD_COUNT, units.count), repeat_count, seed
        )
        return (
            folds if rows is None else [Fold(rows[fold.test], rows, fold.repeat) for fold in folds]
        )

    def _select_precision(self, plan: ExecutionPlan, needs_variables: bool) -> ExecutionPlan:
        if (single := plan.convert_to_single()) is None:
            return plan
        key = plan.strategy_type, plan.hyperparameters.n_components, needs_variables
        with COPY_LOCK:
            if key not in self._is_single_sufficient:
                selected = select_precision(single, plan, lambda p: p.fit_probes(needs_variables))
                self._is_single_sufficient[key] = selected is single
        return single if self._is_single_sufficient[key] else plan

    @cached_property
    def _is_single_sufficient(self) -> dict[tuple[type[ProductStrategy], int, bool], bool]:
        return {}

    @cached_property
    def _with_minimum_imputation(self) -> PLSData:
        return replace(self, preprocessor=replace(self.preprocessor, impute="minimum"))


@dataclass(frozen=True)
class ExecutionPlan:
    """A strategy for a workload. Resamples that each have their own matrix are not `is_batched`."""

    data: PLSData
    hyperparameters: Hyperparameters
    workload: WorkloadShape
    strategy_type: type[ProductStrategy]
    is_batched: bool = True
    precision_factor: int = 1  # numbers that fit in the memory of one float64

    def convert_to_single(self) -> ExecutionPlan | None:
        """The same plan on a copy of X in single precision; None where that is no faster."""
        sparsity = self.hyperparameters.sparsity
        # The iteration for a fixed `keep` has a tolerance that float32 cannot reach.
        if (sparsity is not None and sparsity.keep) or not self.strategy_type.supports_single:
            return None
        if not self.is_batched:  # each resample has its own matrix
            return None
        # Coefficients have the unit of Y over that of X, which no probe checks.
        if not MAX_SPREAD**-2 < float(np.abs(self.data.response.table).max()) < MAX_SPREAD**2:
            return None
        with COPY_LOCK:
            preprocessor = self.data.preprocessor.in_single_precision
        if preprocessor is None:
            return None
        return replace(self, data=replace(self.data, preprocessor=preprocessor), precision_factor=2)

    def split_resamples(self, count: int) -> list[slice]:
        if self.is_batched:
            covariates = self.data.covariates
            basis_size = 0 if covariates is None else 2 * covariates.rank * self.data.n
            # Few folds with many targets each make larger products than many folds with few.
            share = (
                min(self.workload.target_count, MIN_TARGETS_PER_PRODUCT)
                if self.strategy_type is RotatedStrategy
                else 1 / self.precision_factor
            )
            return split_fits(self.workload, self.strategy_type, count, share, basis_size)
        return split_batches(count, 1, 1)

    def split_folds(self, folds: Sequence[Fold]) -> list[slice]:
        sizes = [len(folds)]
        if self.strategy_type.is_by_partition:
            sizes = [
                len(list(partition)) for _, partition in groupby(fold.repeat for fold in folds)
            ]
        return [
            slice(stop - size + batch.start, stop - size + batch.stop)
            for size, stop in zip(sizes, np.cumsum(sizes).tolist(), strict=True)
            for batch in self.split_resamples(size)
        ]

    def create_strategy(self, W: Array) -> ProductStrategy:
        """X as the resamples W, which are on the host, standardise it."""
        data = self.data
        W = data.backend.convert_array(W if data.weights is None else W * data.weights)
        X = data.preprocessor.prepare_matrix(W)
        basis = None if data.covariates is None else data.covariates.fit_basis(W)
        return self.strategy_type(
            X, W, data.preprocessor.scaler, data.device_response.carried, basis
        )

    def create_fold_strategy(self, folds: Sequence[Fold]) -> ProductStrategy:
        return self.create_strategy(compute_training_weights(folds, self.data.n))

    def create_state(
        self,
        strategy: ProductStrategy,
        Y: Response | None = None,
        *,
        has_all_loadings: bool = False,
    ) -> RecursionState:
        Y, is_scaled = Y or self.data.device_response, self.data.preprocessor.scale != "none"
        return RecursionState.from_response(
            strategy, Y, is_scaled, self.hyperparameters.n_components, has_all_loadings
        )

    def fit_probes(self, needs_variables: bool) -> list[Array]:
        """Each component's scores, or else the predictions of each size, in the probe resamples."""
        dense = replace(self, hyperparameters=replace(self.hyperparameters, sparsity=None))
        state = dense.fit_batch(self.create_strategy(draw_probe_weights(self.data.n)))
        scores = state.compute_scores()
        if needs_variables:
            return [scores * np.sign(np.vecdot(scores, scores[:1]) * scores[:1, ..., 0])[..., None]]
        return [state.regression.create_predictor()(scores)]

    def fit_batch(
        self,
        strategy: ProductStrategy,
        Y: Response | None = None,
        *,
        has_all_loadings: bool = False,
    ) -> RecursionState:
        state, sparsity = (
            self.create_state(strategy, Y, has_all_loadings=has_all_loadings),
            self.hyperparameters.sparsity,
        )
        find_weights = find_dense_weights if sparsity is None else sparsity.find_weights
        for _ in range(self.hyperparameters.n_components):
            add_component(state, *find_weights(state))
        return state
