"""`bootstrap_latent_variables`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from crossblock.core.arrays import Array
from crossblock.core.backend import to_host
from crossblock.core.bootstrap_moments import align_components
from crossblock.core.resampling import draw_bootstrap_weights
from crossblock.core.svd.gsvd import Decomposition
from crossblock.core.svd.problem import SVDProblem
from crossblock.data.labels import Labelled
from crossblock.data.types import ColumnLike, RandomStateLike, TableLike
from crossblock.errors import InputError, Parameter
from crossblock.models import options
from crossblock.models.base import create_component_index, render_html_card, tabulate_components
from crossblock.models.deflated.base import DeflatedModel
from crossblock.models.plsc import PLSC
from crossblock.models.plsca import PLSCA
from crossblock.parallel.threads import manage_resources
from crossblock.parallel.workers import Workers
from crossblock.validation.latent import correlations
from crossblock.validation.latent.means import MAX_GROUP_COUNT, GroupMeans, compute_means
from crossblock.validation.pipeline import bind_estimator

SIDES = ("x", "y")
DRAW_COUNT = 200
# The intervals of correlations are calibrated only above these limits. Stability is the draws' mean
# cosine with a component's weights, in each table.
MIN_UNIT_COUNT, MIN_STABILITY = 30, 0.8
# The draws multiply both tables, which are held whole.
MAX_HELD_SIZE = 5_000_000


@dataclass(frozen=True, repr=False, eq=False)
class LatentVariables(Labelled):
    """The result of `bootstrap_latent_variables`.

    Attributes
    ----------
    correlations : DataFrame
        A row for each `table` ("X" or "Y") and coded column. The columns have three levels: the
        field ("correlation", and where there are intervals "low" and "high"), the latent variable
        ("lx" or "ly") and the component.
    caveat : str or None
        Why some or all correlations have no interval.
    """

    correlations: pd.DataFrame
    caveat: str | None
    n_resamples: int
    confidence_level: float
    _by: pd.Series | None
    _means: dict[str, GroupMeans]

    @property
    def group_means(self) -> pd.DataFrame:
        """A row for each table, group of `by` and component, with `mean`, `low` and `high`."""
        tables = {side.upper(): self._get_means(side).to_frame() for side in SIDES}
        return pd.concat(tables, names=["table"])

    def has_intervals(self, component: int) -> bool:
        """Whether the correlations with the latent variables of `component` have intervals."""
        table = self.correlations
        return "low" in table and bool(table["low", "lx", component].notna().any())

    def _get_means(self, side: str) -> GroupMeans:
        if not self._means:
            raise InputError("Group means need ", Parameter("by"), ", a label for each sample.")
        return self._means[side]

    def __repr__(self) -> str:
        return "\n".join([repr(self.correlations.round(3)), *filter(None, [self.caveat])])

    def _repr_html_(self) -> str:
        title = "Correlations with the latent variables"
        return render_html_card(title, self.correlations, *filter(None, [self.caveat]))


def is_supported_model(model: object) -> bool:
    """Whether `model` takes all components from one decomposition of two tables."""
    return isinstance(model, PLSC | PLSCA) and not isinstance(model, DeflatedModel)


@manage_resources()
def bootstrap_latent_variables(
    model: PLSC | PLSCA,
    X: TableLike,
    y: TableLike,
    *,
    by: ColumnLike | None = None,
    n_resamples: int = DRAW_COUNT,
    confidence_level: float = 0.95,
    groups: ColumnLike | None = None,
    covariates: TableLike | None = None,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> LatentVariables:
    """Each variable's correlation with the latent variables, and their means in groups of samples.

    Every draw refits the model. Correlations have intervals if there are at least 30 samples (or
    `groups`), as many as coded columns in either table, and the component is stable. With
    `covariates` they are partial correlations; in PLSCA they are those of the row profiles.

    Parameters
    ----------
    model : PLSC or PLSCA
    by : (n_samples,), optional
        Up to 12 distinct labels, such as diagnoses, whose means `cb.plot.scores` can draw.
    n_resamples : int
        0 gives only the estimates.
    X, y, confidence_level, groups, covariates, random_state, n_jobs, progress
        As for `bootstrap`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, cultivar = cb.datasets.load_wine()
    >>> latent = cb.bootstrap_latent_variables(cb.PLSC(), X.iloc[:, :7], X.iloc[:, 7:], by=cultivar)
    >>> latent.correlations.loc["Y", "proline"][:, "lx", 1].round(1).to_dict()
    {'correlation': 0.6, 'low': 0.5, 'high': 0.7}
    """
    if not is_supported_model(model):
        raise InputError(f"model must be a PLSC or a PLSCA, not {type(model).__name__}.")
    count, seed = (
        options.validate_integer(n_resamples, "n_resamples", 0),
        options.resolve_seed(random_state),
    )
    options.validate_level(confidence_level, "confidence_level")
    _, labelled, _ = bind_estimator(model, X, y, groups, covariates)
    fitted = clone(model)._fit_problem(labelled)
    problem = replace(labelled.problem, n_components=fitted.n_components_)
    original, tables = fitted._fitted.decomposition, fitted._create_tested_tables(labelled)
    if by is not None:
        by = pd.Series(labelled.samples.align_rows(by, "by")).set_axis(labelled.samples.index)
    codes, labels = _factorize_labels(by)
    caveat, coded = _describe_caveat(problem, count), (tables.x.table, tables.y.table)
    columns = None if caveat else np.vstack([correlations.load_columns(table) for table in coded])
    sampler = _Sampler(problem, original, seed, tables.weights, columns, codes)
    draws: dict[str, Array] = {}
    if count and (columns is not None or codes is not None):
        executor = Workers("Bootstrapping latent variables", n_jobs, progress).adapt_to(problem)
        parts = list(executor(sampler.draw_estimates, problem.split_resamples(count)))
        draws = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    ones, H = np.ones(problem.units.n), fitted.n_components_
    adjustment = correlations.create_adjustment(ones, tables.weights, problem.covariates)
    scores = np.vstack([original.x.scores[0], original.y.scores[0]])
    estimate = np.hstack([correlations.correlate_table(t, scores, adjustment) for t in coded])
    fields = {"correlation": estimate}
    if columns is not None:
        is_stable = sampler.compute_stability(draws) >= MIN_STABILITY
        values = np.concatenate([draws[f"{side}_correlations"] for side in SIDES], axis=1)
        bounds = correlations.compute_bounds(
            estimate, values, problem.units.count, confidence_level
        )
        if is_stable.any():
            bounds = np.where(np.tile(is_stable, 2)[:, None] & (estimate != 0), bounds, np.nan)
            fields["low"], fields["high"] = bounds
        if not is_stable.all():
            caveat = "Components that change much from draw to draw have no intervals."

    means = {}
    if codes is not None:
        units = problem.units.expand_to_rows(np.arange(problem.units.count))
        unit_counts = np.array([len(np.unique(units[codes == g])) for g in range(len(labels))])
        for side, factors in zip(SIDES, (original.x, original.y), strict=True):
            table = tabulate_components(compute_means(factors.scores, codes, ones[None])[0], labels)
            errors = draws.get(f"{side}_mean_errors", np.empty((0, H, len(labels))))
            means[side] = GroupMeans(table, errors, unit_counts, confidence_level)
    table = _tabulate_fields(fields, fitted)
    return LatentVariables(table, caveat, count, confidence_level, by, means)


@dataclass(frozen=True)
class _Sampler:
    """The bootstrap of the correlations of `columns` (width, n), and of the means by `codes`."""

    problem: SVDProblem
    original: Decomposition
    seed: int
    row_weights: Array
    columns: Array | None
    codes: Array | None

    def draw_estimates(self, draws: slice) -> dict[str, Array]:
        """Arrays (F, H, ...) whose components are matched to those of the original."""
        problem = self.problem
        W = draw_bootstrap_weights(problem.units, None, self.seed, draws)
        result = to_host(problem.decompose_resamples(W))
        family = self._get_singular_vectors(result)
        if self.columns is not None:
            scores = np.concatenate([result.x.scores, result.y.scores], axis=1)
            adjustments = (
                correlations.create_adjustment(w, self.row_weights, problem.covariates) for w in W
            )
            values = [
                correlations.correlate_columns(self.columns, draw_scores, adjustment)
                for draw_scores, adjustment in zip(scores, adjustments, strict=True)
            ]
            family["x_correlations"], family["y_correlations"] = np.split(np.array(values), 2, 1)
        if self.codes is not None:
            for side, factors in zip(SIDES, (result.x, result.y), strict=True):
                drawn, full = (compute_means(factors.scores, self.codes, w) for w in (W, W**0))
                family[f"{side}_mean_errors"] = drawn - full
        references = self._get_singular_vectors(self.original)
        aligned = align_components(family, references["narrow"][0])
        return aligned | {name: np.vecdot(aligned[name], v) for name, v in references.items()}

    def compute_stability(self, draws: dict[str, Array]) -> Array:
        """(H,) the draws' mean cosine with the original, in the table where it is lower."""
        return np.minimum(draws["narrow"].mean(axis=0), draws["wide"].mean(axis=0))

    def _get_singular_vectors(self, result: Decomposition) -> dict[str, Array]:
        """Those of the narrower table come first, and so identify the components."""
        pair = sorted((result.y, result.x), key=lambda factors: factors.masses.shape[1])
        vectors = (f.weights * np.sqrt(f.masses.clip(0))[:, None] for f in pair)
        return dict(zip(("narrow", "wide"), vectors, strict=True))


def _factorize_labels(by: pd.Series | None) -> tuple[Array | None, pd.Index]:
    if by is None:
        return None, pd.Index([])
    codes, labels = pd.factorize(by, sort=True)
    if not 1 <= len(labels) <= MAX_GROUP_COUNT:
        raise InputError(
            Parameter("by"), f" needs 1 to {MAX_GROUP_COUNT} distinct labels, not {len(labels):,}."
        )
    return codes, pd.Index(labels, name="group")


def _describe_caveat(problem: SVDProblem, draw_count: int) -> str | None:
    """Why no correlation has an interval, if that is known before the draws."""
    if problem.units.count < max(MIN_UNIT_COUNT, problem.column_count):
        return (
            f"With fewer than {MIN_UNIT_COUNT} independent samples, or fewer than columns, the fit "
            "inflates these correlations, so they have no intervals."
        )
    if problem.units.n * (problem.x.width + problem.y.width) > MAX_HELD_SIZE:
        return f"Tables of more than {MAX_HELD_SIZE:,} coded values get no intervals."
    return None if draw_count > 1 else "Without bootstrap draws there are no intervals."


def _tabulate_fields(fields: dict[str, Array], model: PLSC | PLSCA) -> pd.DataFrame:
    """`fields` are (2H, width) for the latent variables, and the columns, of X and then of Y."""
    x, y = (encoder.labels for encoder in model._fitted.encoders)
    sides = np.repeat(["X", "Y"], [len(x), len(y)])
    index = pd.MultiIndex.from_arrays([sides, [*x, *y]], names=["table", "variable"])
    levels = [list(fields), ["lx", "ly"], create_component_index(model.n_components_)]
    columns = pd.MultiIndex.from_product(levels, names=[None, "latent_variable", "component"])
    return pd.DataFrame(np.vstack(list(fields.values())).T, index, columns)
