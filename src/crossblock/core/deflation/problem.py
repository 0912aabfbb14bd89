"""Canonical PLS or PLSCA regression that is bound to data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossblock.core.arrays import (
    Array,
    Executor,
    concatenate_padded,
    invert_root,
    run_sequentially,
    sum_column_squares,
    take_rows,
)
from crossblock.core.backend import to_host
from crossblock.core.bootstrap_moments import Estimates
from crossblock.core.deflation.decomposition import (
    DeflatedDecomposition,
    compute_transitions,
    create_decomposition,
)
from crossblock.core.deflation.fit import DeflationSettings, deflate_tables, is_y_much_wider
from crossblock.core.deflation.statistic import DeflatedSingularValues
from crossblock.core.resampling import Fold, PaddedFoldIndex, compute_training_weights
from crossblock.core.svd.normalized_table import NormalizedTable
from crossblock.core.svd.problem import HeldOutLatentVariables, SVDProblem, name_weights
from crossblock.core.svd.projection import project_supplementary_variables


@dataclass(frozen=True)
class HeldOutProfiles(HeldOutLatentVariables):
    """`errors` (F, H + 1, m): each row's squared error in Y, with 0 to H components."""

    errors: Array

    @classmethod
    def concatenate_folds(cls, parts: Sequence[HeldOutProfiles]) -> HeldOutProfiles:  # type: ignore[override]
        values = concatenate_padded([part.values for part in parts])
        # A fold of lower rank repeats its largest model.
        sizes = np.arange(values.shape[2] + 1)
        return cls(
            values, concatenate_padded([p.errors.take(sizes, 1, mode="clip") for p in parts])
        )


@dataclass(frozen=True, kw_only=True)
class DeflationProblem(SVDProblem):
    """A `FitProblem` with the tables, permutation schemes and outliers of the SVD."""

    settings: DeflationSettings

    @property
    def component_count(self) -> int:
        """Regression can have more components than Y has columns."""
        n, y_width = self.units.n, self.y.width if self.settings.mode == "canonical" else np.inf
        return int(min(self.n_components or n, n - 1, self.x.width, y_width))

    @property
    def resample_size(self) -> int:
        n, p, q = self.units.n, self.x.width, self.y.width
        carried_count = n if self.settings.compresses_y(n, p, q) else q
        dense_count = p if is_y_much_wider(n, p, q) else q
        rank = 0 if self.covariates is None else self.covariates.rank
        return (
            4 * n * (dense_count + rank)
            + 3 * carried_count * p
            + 6 * self.component_count * (n + p + q)
        )

    def decompose_resamples(self, W: Array) -> DeflatedDecomposition:
        x, y = self._normalize_tables(W)
        return create_decomposition(
            x, y, deflate_tables(x, y, self.component_count, self.settings), self.settings
        )

    def predict_held_out(
        self, folds: Sequence[Fold], executor: Executor = run_sequentially
    ) -> HeldOutLatentVariables:
        def predict_batch(batch: slice) -> HeldOutLatentVariables:
            x, y = self._normalize_tables(compute_training_weights(folds[batch], self.units.n))
            components, rows = (
                deflate_tables(x, y, self.component_count, self.settings),
                PaddedFoldIndex(folds[batch]).rows,
            )
            pair = components.x.scores * x.score_scale, components.y.scores * y.score_scale
            scores = take_rows(np.stack(to_host(pair), axis=1), rows)
            if self.settings.mode == "canonical":
                return HeldOutLatentVariables(scores)
            observed, coefficients = to_host(
                (take_rows(y.to_dense(), rows), components.coefficients)
            )
            return HeldOutProfiles(scores, sum_squared_errors(observed, coefficients, scores[:, 0]))

        # The errors of a regression need all of Y.
        y_size = 3 * self.units.n * self.y.width * (self.settings.mode == "regression")
        parts = list(executor(predict_batch, self.split_resamples(len(folds), y_size)))
        return parts[0].concatenate_folds(parts)

    def _convert_to_single(self) -> None:
        """Deflation compounds rounding errors, so all draws are in float64."""

    def _compute_estimates(self, W: Array) -> Estimates:
        x, y = self._normalize_tables(W)
        components = deflate_tables(x, y, self.component_count, self.settings)
        # Y's weights can be parallel, and two sparse weights need not share a variable.
        anchors = components.x.loadings if self.settings.sparsity else components.x.weights
        family, (t, s) = {"x_anchors": anchors}, (components.x.scores, components.y.scores)
        sides = ("x", x, components.x, s, t), ("y", y, components.y, t, s)
        for name, table, part, partners, own in sides:
            weights = part.weights * invert_root(table.masses)[:, None, :]
            family |= name_weights({name: weights}, components.singular_values)
            family[f"{name}_loadings"] = part.loadings
            if self.supplementary is not None:
                axes = own if self.settings.mode == "canonical" else t
                transitions = compute_transitions(table, partners, axes)
                family[f"supplementary_{name}_factor_scores"] = project_supplementary_variables(
                    self.supplementary, W, transitions
                )[0]
        return Estimates(families=(family,))

    def _create_statistic(self, rows: Array | None) -> DeflatedSingularValues:
        x, y = self._normalize_tables(self._select_rows(rows))
        return DeflatedSingularValues(x, y, self.component_count, self.settings)

    def _normalize_tables(self, W: Array) -> tuple[NormalizedTable, NormalizedTable]:
        x, y = (NormalizedTable.from_operand(o, W, self.covariates) for o in (self.x, self.y))
        return x, y


def sum_squared_errors(Y: Array, coefficients: Array, scores: Array) -> Array:
    """(F, H + 1, m) the errors in the rows of Y (F, q, m), with 0 to H of the `scores`."""
    errors = [sum_column_squares(Y)]
    for h in range(scores.shape[1]):
        Y = Y - coefficients[:, h, :, None] * scores[:, h, None, :]
        errors.append(sum_column_squares(Y))
    return np.stack(errors, axis=1)
