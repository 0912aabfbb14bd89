"""Trying every candidate for `keep` in all folds, one component after another."""

from collections.abc import Sequence

import numpy as np

from crossblock.core.arrays import (
    Array,
    Executor,
    concatenate_padded,
    count_elements,
    run_sequentially,
    split_batches,
    take_indices,
    take_rows,
)
from crossblock.core.backend import cast_like
from crossblock.core.pls.plan import ExecutionPlan
from crossblock.core.pls.recursion import RecursionState, add_component, compute_component
from crossblock.core.pls.response import Response
from crossblock.core.pls.rules import ScoreRegression
from crossblock.core.pls.sparsity import SEARCH_CONVERGENCE, ConvergenceSettings
from crossblock.core.pls.strategies import ProductStrategy
from crossblock.core.resampling import Fold, PaddedFoldIndex

# The strategy of each batch of folds, with that batch's held-out rows (F, m).
type FoldStrategies = Sequence[tuple[ProductStrategy, Array]]

# If the number of components is tuned, a search stops after this many that bring no improvement.
MAX_STALL_COUNT = 2


def create_fold_strategies(
    plan: ExecutionPlan,
    folds: Sequence[Fold],
    index: PaddedFoldIndex,
    executor: Executor = run_sequentially,
) -> FoldStrategies:
    batches = plan.split_folds(folds)
    strategies = executor(plan.create_fold_strategy, [folds[batch] for batch in batches])
    return list(zip(strategies, (index.rows[batch] for batch in batches), strict=True))


class KeepSearch:
    """The state of the search for L target vectors, among G candidates."""

    def __init__(
        self,
        plan: ExecutionPlan,
        strategies: FoldStrategies,
        Y: Response | None = None,
        settings: ConvergenceSettings = SEARCH_CONVERGENCE,
    ) -> None:
        self.settings = settings
        assert plan.hyperparameters.sparsity is not None
        self.sparsity, self.backend = plan.hyperparameters.sparsity, plan.data.backend
        self.grid = np.array(self.sparsity.grid)
        self.states = [(plan.create_state(strategy, Y), rows) for strategy, rows in strategies]
        # For each batch of folds, the (F, L, h, m) held-out scores of the chosen components.
        self.scores = [
            cast_like(np.empty((*state.S.shape[:2], 0, rows.shape[1])), state.S)
            for state, rows in self.states
        ]
        # And the (F, G L, q) Y weights of the latest candidates.
        self.y_weights: list[Array] = []

    @property
    def target_count(self) -> int:
        return self.scores[0].shape[1]

    def predict_candidates(self, rule: str | None = None) -> Array:
        """(F, G, L, k, m) held-out predictions, or values of `rule`."""
        xp, G, L, results = self.backend.namespace, len(self.grid), self.target_count, []
        keep = np.repeat(self.grid, L)
        self.y_weights = [
            self.sparsity.solve_y_weights(state, keep, self.settings)[0] for state, _ in self.states
        ]
        for (state, rows), scores, v in zip(self.states, self.scores, self.y_weights, strict=True):
            # The second batch axis holds the candidates of one target, or the targets of one.
            batches = [slice(g * L, (g + 1) * L) for g in range(G)]
            if L == 1:
                candidate_size = 4 * count_elements(state.R[..., 0, :])
                batches = split_batches(G, candidate_size, size_factor=self.backend.size_factor)
            parts = []
            for batch in batches:
                u = self.sparsity.compute_x_weights(state, v[:, batch, :], keep[batch])
                parts.append(self._predict_batch(state, rows, scores, u, rule))
            values = xp.concat(parts, axis=1)
            results.append(xp.reshape(values, (len(rows), G, L, *values.shape[2:])))
        return concatenate_padded(results)

    def accept_candidates(self, indices: Array) -> None:
        """Add, in every fold, the component of each target's candidate `indices` (L,)."""
        positions = indices * len(indices) + np.arange(len(indices))
        for i, (state, rows) in enumerate(self.states):
            v = take_indices(self.y_weights[i], positions, 1)
            add_component(state, self.sparsity.compute_x_weights(state, v, self.grid[indices]), v)
            latest = state.strategy.compute_scores(state.R[..., state.h - 1 : state.h, :], rows)
            self.scores[i] = self.backend.namespace.concat([self.scores[i], latest], axis=2)

    def keep_targets(self, indices: Array) -> None:
        """Continue the search only for these targets."""
        self.states = [(state.select_targets(indices), rows) for state, rows in self.states]
        self.scores = [take_indices(scores, indices, 1) for scores in self.scores]

    def _predict_batch(
        self, state: RecursionState, rows: Array, scores: Array, u: Array, rule: str | None
    ) -> Array:
        xp, h, y = self.backend.namespace, state.h, state.y
        new = compute_component(state, u, needs_loading=False)
        t = (
            state.strategy.compute_scores(new.r[:, :, None, :], rows)
            if new.t is None
            else take_rows(new.t, rows)
        )

        def append_component(earlier: Array, last: Array) -> Array:
            earlier = xp.broadcast_to(earlier, (*last.shape[:2], *earlier.shape[2:]))
            return xp.concat(
                [earlier, xp.reshape(last, (*last.shape[:2], 1, *earlier.shape[3:]))], axis=2
            )

        Q, tt = (
            append_component(state.Q[..., :h, :], new.q),
            append_component(state.tt[..., :h], new.tt),
        )
        regression = ScoreRegression(y.restore_units(Q), y.mean, tt / y.total, only_largest=True)
        function = regression.create_predictor() if rule is None else regression.create_rule(rule)
        values = function(append_component(scores, t))[:, :, 0, ...]
        if rule is None and (added := state.predict_from_covariates(rows)) is not None:
            values += added
        return values
