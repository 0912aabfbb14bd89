"""Coverage and mean width of the 95% intervals for scores, and of prediction intervals.

The true value is the score, on `POPULATION_SIZE` new rows, of the model fitted to all the others.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import clone

import crossblock as cb

RUN_COUNT, POPULATION_SIZE, MIN_COVERAGE = 200, 6000, 0.9


@dataclass(frozen=True)
class Design:
    """Up to 20 of `p` variables follow each of two factors, with the loading `strength`."""

    model: object
    n: int
    p: int
    strength: float
    target_count: int = 1  # classes or responses
    group_size: int = 1
    test_size: int = 40
    is_skewed: bool = False

    def draw_samples(self, rng, n):
        groups = np.arange(n) // self.group_size

        def draw_noise(column_count, group_share=0.5):
            noise = rng.normal(size=(n, column_count))
            if self.group_size > 1:
                shared = rng.normal(size=noise.shape)[groups]
                noise = (1 - group_share) ** 0.5 * noise + group_share**0.5 * shared
            return (np.exp(noise / 2) - 1.13) / 0.6 if self.is_skewed else noise

        if self.model.description.task == "classification":
            y = groups % self.target_count
            angles = 2 * np.pi * y / self.target_count
            factors = np.column_stack([np.cos(angles), np.sin(angles)])
        else:
            factors = draw_noise(2, 0.8)
            y = factors[:, np.arange(self.target_count) // 2] + 0.5 * draw_noise(self.target_count)
        X = draw_noise(self.p) + 0.5 * draw_noise(1)
        X[:, :40] += self.strength * np.tile(factors, 20)[:, : self.p]
        return X, y, groups if self.group_size > 1 else None


def select_scores(overall, by_target):
    """The overall scores, and those of the first of several targets."""
    intervals = {name: row for name, *row in overall.itertuples()}
    if by_target is not None and len(targets := by_target.index.unique("target")) > 1:
        intervals |= {f"first {name}": row for name, *row in by_target.loc[targets[0]].itertuples()}
    return intervals


def measure_scores(rng, design, run_count=RUN_COUNT):
    """For each kind of interval and each score: the coverage, and the mean width."""
    results, is_predictive = defaultdict(list), design.model.description.is_predictive
    X_new, y_new, _ = design.draw_samples(rng, POPULATION_SIZE)

    def evaluate_model(model, X, y, groups=None):
        result = cb.evaluate_test_set(model, X, y, groups=groups)
        return select_scores(result.scores, result.scores_by_target if is_predictive else None)

    for _ in range(run_count):
        X, y, groups = design.draw_samples(rng, design.n)
        model = clone(design.model).fit(X, y)
        truth = {name: row[0] for name, row in evaluate_model(model, X_new, y_new).items()}
        # The second model lacks the first ten variables.
        cv, other_cv = (cb.cross_validate(model, A, y, groups=groups) for A in (X, X[:, 10:]))
        other = cb.evaluate_test_set(clone(model).fit(X[:, 10:], y), X_new[:, 10:], y_new).scores
        by_target = cv.confidence_interval_by_target() if is_predictive else None
        for kind, intervals in {
            "held-out": select_scores(cv.confidence_interval(), by_target),
            "test": evaluate_model(model, *design.draw_samples(rng, design.test_size)),
            "paired": select_scores(cb.compare_models(cv, other_cv), None),
        }.items():
            for name, (_, low, high) in intervals.items():
                value = truth[name] - (other.loc[name, "estimate"] if kind == "paired" else 0)
                results[f"{kind} {name}"].append((low <= value <= high, high - low))
        if design.model.description.task == "regression":
            bounds = cb.calibrate_prediction_interval(model, cv).predict_interval(X_new)
            low, high = (bounds[name].to_numpy().reshape(y_new.shape) for name in ("low", "high"))
            is_covered = (low <= y_new) & (y_new <= high)
            results["prediction"].append((is_covered.mean(), (high - low).mean()))
    means = {name: np.mean(rows, axis=0) for name, rows in results.items()}
    cells = {name: f"{coverage:.0%} ({width:.2f})" for name, (coverage, width) in means.items()}
    return {"lowest coverage": min(coverage for coverage, _ in means.values())} | cells


DESIGNS = {
    "2 classes, 60 x 100": Design(cb.PLSDA(), 60, 100, 0.3, 2),
    "2 classes, 40 x 300, noise": Design(cb.PLSDA(), 40, 300, 0.0, 2),
    "3 classes, 60 x 100": Design(cb.PLSDA(), 60, 100, 0.5, 3),
    "2 classes, 20 groups of 4": Design(cb.PLSDA(), 80, 100, 0.35, 2, 4, 60),
    "1 response, 60 x 100": Design(cb.PLSRegression(), 60, 100, 0.5),
    "1 response, 16 x 50, 15 test rows": Design(cb.PLSRegression(), 16, 50, 1.0, test_size=15),
    "1 response, 100 x 50, skewed": Design(cb.PLSRegression(3), 100, 50, 0.8, is_skewed=True),
    "3 responses, 60 x 100": Design(cb.PLSRegression(3), 60, 100, 0.5, 3),
    "1 response, 20 groups of 4": Design(cb.PLSRegression(), 80, 100, 0.5, 1, 4, 60),
    "PLSC, 60 x 100": Design(cb.PLSC(2), 60, 100, 0.4, 3),
    "PLSC, 60 x 100, noise": Design(cb.PLSC(2), 60, 100, 0.0, 3),
    "PLSCA, 80 x 50": Design(cb.PLSCA(2), 80, 50, 0.4, 3),
}


def list_experiments():
    for name, design in DESIGNS.items():
        yield "scores", name, partial(measure_scores, design=design)
