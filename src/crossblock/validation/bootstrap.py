"""The bootstrap."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import BaseEstimator, clone

from crossblock.core.arrays import Array, invert_nonzero
from crossblock.core.backend import to_host
from crossblock.core.bootstrap_moments import BootstrapMoments
from crossblock.core.problem import FitProblem
from crossblock.core.resampling import ResamplingUnits, draw_bootstrap_weights
from crossblock.data.labels import Labelled
from crossblock.data.types import ColumnLike, RandomStateLike, TableLike
from crossblock.errors import InputError, emit_warning, format_labels
from crossblock.models import options
from crossblock.models.base import Model, render_html_card
from crossblock.models.coding import CodingOption
from crossblock.parallel.threads import manage_resources
from crossblock.parallel.workers import Workers
from crossblock.validation.pipeline import bind_estimator

MIN_UNIT_COUNT = 5
STABLE_RATIO = 2
# With fewer samples than either, intervals missed the population value in simulations.
MIN_INTERVAL_SAMPLE_COUNT, MIN_SAMPLES_PER_COLUMN = 100, 2


@dataclass(frozen=True, repr=False, eq=False)
class Uncertainty:
    """One quantity, with every field labelled like the model's attribute.

    `ratio` is the estimate over its standard error; for VIP, whose typical value is 1, it is
    (VIP - 1) over it. `low` and `high` are the estimate less and plus z standard errors.
    For VIP, which is biased, they only describe stability and are never a confidence interval.
    """

    estimate: pd.Series | pd.DataFrame
    standard_error: pd.Series | pd.DataFrame
    ratio: pd.Series | pd.DataFrame
    low: pd.Series | pd.DataFrame
    high: pd.Series | pd.DataFrame

    def __getitem__(self, field: str) -> Any:
        return vars(self)[field]

    def to_frame(self) -> pd.DataFrame:
        """The five fields side by side, with a row for each variable."""
        return pd.concat(
            {k: v.T if v.index.name == "response" else v for k, v in vars(self).items()}, axis=1
        )

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def _repr_html_(self) -> str:
        return render_html_card("Bootstrap", self.to_frame())


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Labelled, Mapping[str, Uncertainty]):
    """The result of `bootstrap`: an `Uncertainty` for "vip", "coef", "x_weights" and so on.

    Attributes
    ----------
    caveat : str or None
        Why, for these data, `low` and `high` show stability but are not confidence intervals.
        Those of VIP never are.
    """

    quantities: dict[str, Uncertainty]
    n_resamples: int
    confidence_level: float
    caveat: str | None

    def __getitem__(self, name: str) -> Uncertainty:
        if name not in self.quantities:
            raise KeyError(f"The bootstrap has no '{name}'. It has {format_labels(self, 20)}.")
        return self.quantities[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.quantities)

    def __len__(self) -> int:
        return len(self.quantities)

    def _format_lines(self) -> list[str]:
        stable = []
        for name, uncertainty in self.items():
            ratios = (
                uncertainty.ratio.to_numpy()
                if name.endswith("vip")
                else np.abs(uncertainty.ratio.to_numpy())
            )
            if name == "coef" or len(ratios) > 1:  # the weight of a single response is always 1
                stable.append(
                    f"{name}: {(ratios > STABLE_RATIO).sum():,} of {ratios.size:,} are stable"
                )
        note = (
            "Stable means a ratio beyond 2, which noise reaches too. For findings, read the "
            "q-values in permutation_test(...).variables."
        )
        title = f"Bootstrap, {self.n_resamples:,} draws"
        return [title, *stable, note, *filter(None, [self.caveat])]

    def __repr__(self) -> str:
        return "\n".join(self._format_lines())

    def _repr_html_(self) -> str:
        title, *lines = self._format_lines()
        return render_html_card(title, None, *lines)


@manage_resources()
def bootstrap(
    model: BaseEstimator,
    X: TableLike,
    y: TableLike | None = None,
    *,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    groups: ColumnLike | None = None,
    cells: TableLike | None = None,
    covariates: TableLike | None = None,
    supplementary: TableLike | None = None,
    supplementary_coding: CodingOption = "auto",
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Bootstrap:
    """How much the model's numbers vary from sample to sample (Efron and Tibshirani 1993).

    Each draw is refitted, its components matched to the original's and their signs aligned. A
    classifier is drawn within classes, and a design within cells. What ``"auto"`` chose on all rows
    stays fixed. Draws of weights, loadings and coefficients are shrunk on noisy data, so their
    errors are widened.

    Parameters
    ----------
    n_resamples : int
    confidence_level : float
    groups : (n_samples,), optional
        The subject of each row. Whole subjects are drawn.
    supplementary, supplementary_coding : optional
        For PLSC and PLSCA, variables to follow too, as "supplementary_x_factor_scores" and
        "supplementary_y_factor_scores".
    model, X, y, cells, covariates, random_state, n_jobs, progress
        As for `cross_validate`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> vip = cb.bootstrap(cb.PLSDA(), X, y)["vip"]
    >>> vip.to_frame().loc["proline", ["estimate", "standard_error"]].round(2).tolist()
    [1.36, 0.05]
    """
    estimator, labelled, pipeline = bind_estimator(model, X, y, groups, covariates, cells)
    executor = Workers("Bootstrapping", n_jobs, progress).adapt_to(labelled.problem, pipeline)
    count, seed = (
        options.validate_integer(n_resamples, "n_resamples", 2),
        options.resolve_seed(random_state),
    )
    options.validate_level(confidence_level, "confidence_level")
    units, strata = labelled.problem.units, labelled.unit_strata
    correction = _compute_stratification_correction(units, strata)
    fitted = clone(estimator)._fit_problem(labelled)
    fix_choices, tables = fitted._prepare_bootstrap(supplementary, supplementary_coding)
    problem = fix_choices(labelled.problem)
    resampled = problem if pipeline is None else replace(pipeline, configure=fix_choices)
    original = problem.compute_estimates(np.ones((1, units.n)))

    def summarize_draws(draws: slice) -> BootstrapMoments:
        W = draw_bootstrap_weights(units, strata, seed, draws)
        return BootstrapMoments.from_draws(resampled.compute_estimates(W), original)

    moments = to_host(
        reduce(
            BootstrapMoments.add_moments, executor(summarize_draws, resampled.split_draws(count))
        )
    )
    z, quantities = ndtri((1 + confidence_level) / 2), {}
    for name, (values,) in to_host(original.quantities).items():
        if name in tables or name in fitted.description.tables:
            error = moments.compute_standard_error(name) * correction
            if name.endswith(("coef", "weights", "loadings")):
                error *= moments.compute_inflation(name, values)
            table = tables[name] if name in tables else getattr(fitted, f"{name}_")
            quantities[name] = _create_uncertainty(
                table, error if name == "coef" else error.T, z, float(name.endswith("vip"))
            )
    return Bootstrap(quantities, count, confidence_level, _describe_caveat(fitted, problem))


def _create_uncertainty(
    estimate: pd.Series | pd.DataFrame, error: Array, z: float, null_value: float
) -> Uncertainty:
    # An error that is only rounding, as of the one weight of a single response, supports no ratio.
    ratio = (estimate - null_value) * invert_nonzero(
        error * (error > 1e-12 * np.abs(estimate.to_numpy()))
    )
    return Uncertainty(
        estimate, estimate * 0 + error, ratio, estimate - z * error, estimate + z * error
    )


def _compute_stratification_correction(units: ResamplingUnits, strata: Array | None) -> float:
    """Drawing within each of s classes makes variances too small by (N - s) / N."""
    strata = units.reduce_to_units(strata)
    sizes = np.array([units.count]) if strata is None else np.bincount(strata)
    noun = ("samples" if units.groups is None else "groups") + " in each class or cell" * (
        strata is not None
    )
    if sizes.min() < 2 or units.count < 3:
        raise InputError(f"The bootstrap needs at least 2 {noun}, and 3 in all, to draw from.")
    if sizes.min() < MIN_UNIT_COUNT:
        emit_warning(
            f"With fewer than {MIN_UNIT_COUNT} {noun}, the bootstrap's errors are too small."
        )
    return math.sqrt(units.count / (units.count - len(sizes)))


def _describe_caveat(model: Model, problem: FitProblem[Any]) -> str | None:
    min_count, count_per_column = MIN_INTERVAL_SAMPLE_COUNT, MIN_SAMPLES_PER_COLUMN
    if any(model.get_params().get(name) is not None for name in ("keep", "keep_y")):
        reason = "Selection shrinks the estimates"
    elif problem.units.count < max(min_count, count_per_column * problem.column_count):
        reason = (
            f"With fewer than {min_count} samples, or {count_per_column} for each variable, "
            "estimates are biased"
        )
    else:
        return None
    return f"{reason}, so low and high show how stable they are; they are not confidence intervals."
