"""Permutation tests."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from crossblock.core.arrays import Array
from crossblock.core.metrics import compute_pvalues
from crossblock.core.permutation_schemes import (
    PermutationScheme,
)
from crossblock.core.problem import PermutationSettings
from crossblock.core.resampling import restrict_folds
from crossblock.core.svd.cells.problem import CellProblem, MeanCenteredProblem
from crossblock.data.labels import Labelled
from crossblock.data.types import ColumnLike, RandomStateLike, TableLike
from crossblock.errors import InputError, Parameter, emit_warning, format_labels
from crossblock.models import options
from crossblock.models.base import Model, create_component_index, render_html_card
from crossblock.models.covariates.coding import describe_adjustment
from crossblock.models.description import ModelDescription
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.tested_tables import VariableTestTables
from crossblock.parallel.memory import check_memory_limit
from crossblock.parallel.threads import manage_resources
from crossblock.parallel.workers import Workers
from crossblock.validation.folds import DEFAULT_FOLD_COUNT, FoldsLike, create_folds
from crossblock.validation.given_permutations import parse_permutations
from crossblock.validation.pipeline import PipelineProblem, bind_estimator
from crossblock.validation.variables.variable_tests import (
    RESULT_COLUMNS,
    DeferredVariableResults,
    VariableResults,
)

SIGNIFICANCE_LEVEL = 0.05
STATISTIC_NAMES = {
    "classification": "held-out AUC",
    "regression": "held-out Q2",
    "association": "total inertia",
}
PARTIAL_STATISTIC_NAME = "held-out partial Q2"


@dataclass(frozen=True, repr=False, eq=False)
class PermutationTest(Labelled):
    """The result of `permutation_test`.

    Attributes
    ----------
    statistic : float
        The held-out AUC or Q2, or the total inertia; `statistic_name` identifies it.
    pvalue : float
        (1 + the permutations that did as well) / (1 + all permutations). With `outliers`, the
        larger of that and `pvalue_without_outliers`.
    null_distribution : (n_resamples,) array
    components : DataFrame or None
        For PLSC and PLSCA, each component's `singular_value` and `pvalue`. The first component's
        null hypothesis is that of the whole test, and so is its p. Contrasts have their own p,
        which is not adjusted for their number.
    scheme : str
        How the labels were moved.
    smallest_pvalue : float
        What the design and the number of permutations allow.
    centred : bool
        Whether the AUC ranks each prediction minus its fold's class proportions.
    outliers : Index
        The samples that lie grossly far from all others, in X or in Y.
    pvalue_with_outliers, pvalue_without_outliers : float
        The p of all samples, and of those that are not outliers (NaN without any).
    covariates : tuple
        The names of the covariates that were adjusted for.
    """

    statistic: float
    statistic_name: str
    pvalue: float
    null_distribution: Array
    components: pd.DataFrame | None
    scheme: str
    smallest_pvalue: float
    centred: bool
    outliers: pd.Index
    pvalue_with_outliers: float
    _variable_results: VariableResults
    pvalue_without_outliers: float = math.nan
    covariates: tuple[Hashable, ...] = ()

    @property
    def variables(self) -> pd.DataFrame:
        """Whether each variable of X is associated with y: association, not necessity.

        It is computed on first use, from the same permutations, so X must not change until then.

        - `correlation`: with y, or with the second of two classes; among several classes,
          responses or levels, the one of largest magnitude.
        - `pvalue`: unadjusted, from the permutations of all variables pooled.
        - `qvalue`: adjusted for the false discovery rate (Benjamini and Hochberg).
        - `fwer_pvalue`: adjusted for the family-wise error (Westfall and Young).

        With `outliers`, each p is the larger of those with and without them. Of a Pipeline, only
        the leading steps that can be fitted without y are applied.

        Examples
        --------
        >>> import crossblock as cb
        >>> X, y = cb.datasets.load_wine()
        >>> int((cb.permutation_test(cb.PLSDA(), X, y).variables["qvalue"] <= 0.05).sum())
        13
        """
        return self._variable_results.get_table("x")[RESULT_COLUMNS]

    @property
    def y_variables(self) -> pd.DataFrame:
        """The same as `variables`, for the variables of Y in PLSC and PLSCA."""
        if "y" not in self._variable_results.sides:
            raise AttributeError("Only the test of a PLSC or PLSCA has y_variables.")
        return self._variable_results.get_table("y")[RESULT_COLUMNS]

    def describe_outliers(self) -> list[str]:
        """A sentence on the gross outliers, if there are any."""
        if self.outliers.empty:
            return []
        sentence = (
            f"{'Gross outlier' + 's' * (len(self.outliers) > 1)}: {format_labels(self.outliers)}."
        )
        retest = f"the other samples (p = {self.pvalue_without_outliers:.3g})"
        if self.pvalue_without_outliers <= SIGNIFICANCE_LEVEL:
            return [f"{sentence} The test finds a relation among {retest}."]
        return [f"{sentence} The test finds no relation among {retest}."]

    def _format_lines(self) -> list[str]:
        return [
            f"Permutation test, {len(self.null_distribution):,} permutations {self.scheme}",
            f"{self.statistic_name[0].upper()}{self.statistic_name[1:]} {self.statistic:.3g} "
            f"against {np.nanmean(self.null_distribution):.3g} by chance: p = {self.pvalue:.3g} "
            f"(the smallest possible p is {self.smallest_pvalue:.3g}).",
            *describe_adjustment(self.covariates),
            *self.describe_outliers(),
        ]

    def __repr__(self) -> str:
        lines = self._format_lines()
        if self.components is not None:
            lines.append(self.components.to_string(float_format="{:.3g}".format))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        title, *lines = self._format_lines()
        return render_html_card(title, self.components, *lines)


@manage_resources()
def permutation_test(
    model: BaseEstimator,
    X: TableLike,
    y: TableLike | None = None,
    *,
    n_resamples: int = 999,
    cv: FoldsLike = None,
    groups: ColumnLike | None = None,
    strata: ColumnLike | None = None,
    cells: TableLike | None = None,
    covariates: TableLike | None = None,
    permute: Literal["auto", "within", "between"] | ArrayLike = "auto",
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> PermutationTest:
    """Test whether X and y are related, by refitting with y shuffled.

    The statistic is the held-out AUC of a classifier, the held-out Q2 of a regression, or the total
    inertia of PLSC and PLSCA; canonical PLS and PLSCA regression have the first singular value.
    Where the model has an ``"auto"``, the statistic of each permutation, and of the observed y, is
    the best score among the candidate models. A p of at most 0.05 must hold without the gross
    outliers too.

    Parameters
    ----------
    n_resamples : int
    cv : as for `cross_validate`
        One repeat, drawn independently of the labels: folds that were balanced on the observed ones
        would favour them. Pairs of row indices must be drawn that way too. With a number of folds,
        the AUC ranks each prediction minus its fold's class proportions.
    groups : (n_samples,), optional
        The subject of each row. Whole subjects exchange their targets.
    strata : (n_samples,), optional
        The site or batch of each row. Labels stay within it.
    cells : labels, or a frame of group and condition, optional
        For PLSC, Y stays within its cell. For mean-centred PLSC, they are what is permuted.
    covariates : table of shape (n_samples, n_covariates), optional
        Test the relation that is left after adjusting for these. The residuals of y are permuted
        within the levels of the categorical ones (Freedman and Lane 1983), and the statistic of
        every predictive model is the held-out partial Q2.
    permute : {"auto", "within", "between"}, or (n_permutations, n_samples) integers
        For a target that varies within `groups`. ``"auto"`` exchanges whole groups and shuffles
        the rows of each. ``"within"`` only shuffles, which has more power for an effect within
        groups and none for one between them. ``"between"`` only exchanges, as time series need.
        An array holds your own permutations, such as rotations of a map: in each, sample i takes
        the target of row ``permute[k, i]``. All are used, whatever `n_resamples` is.
    model, X, y, random_state, n_jobs, progress
        As for `cross_validate`.

    References
    ----------
    Ojala and Garriga (2010), Journal of Machine Learning Research 11, 1833-1863.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> cb.permutation_test(cb.PLSDA(), X, y).pvalue
    0.001
    """
    estimator, labelled, pipeline = bind_estimator(model, X, y, groups, covariates, cells)
    executor = Workers("Permuting", n_jobs, progress).adapt_to(labelled.problem, pipeline)
    count, seed = (
        options.validate_integer(n_resamples, "n_resamples"),
        options.resolve_seed(random_state),
    )
    problem, units = labelled.problem, labelled.problem.units
    stratum_codes = labelled.samples.factorize_column(strata, "strata")
    create_scheme: Callable[[Array | None], PermutationScheme]
    if isinstance(permute, str):
        options.validate_choice(permute, "permute", ("auto", "within", "between"))
        if permute != "auto" and units.groups is None:
            raise InputError(Parameter("permute", permute), " needs ", Parameter("groups"), ".")
        create_scheme = partial(problem.create_scheme, stratum_codes, permute)
    else:
        given = parse_permutations(permute, labelled.samples, stratum_codes, units.count)
        create_scheme, count = given.restrict_rows, len(given.orders)
    scheme = create_scheme(None)
    is_adjusted = problem.covariates is not None
    minimum_pvalue = _compute_minimum_pvalue(
        scheme, problem.strata is not None and not is_adjusted, count
    )
    settings = replace(_create_settings(labelled, cv, count, seed), executor=executor)
    has_contrasts = isinstance(problem, MeanCenteredProblem) and problem.contrasts is not None

    def run_test(
        settings: PermutationSettings, scheme: PermutationScheme
    ) -> tuple[Array, Array, Array]:
        with executor.display_passes("Reading"):
            statistic = (pipeline or problem).create_statistic(settings)
        (observed,) = statistic.compute_values(np.arange(units.n)[None])
        batches = statistic.split_permutations(count)
        parts = executor(
            lambda draws: statistic.compute_values(scheme.draw_permutations(seed, draws)), batches
        )
        null = np.concatenate(list(parts))
        if has_contrasts:  # separate tests, after that of the whole model
            return observed, null[:, 0], compute_pvalues(observed, null)
        # The components of a design also span the dimensions within its subjects.
        unit_count = units.n if isinstance(problem, CellProblem) else scheme.unit_count
        unit_count -= problem.covariates.rank if is_adjusted else 0
        return observed, null[:, 0], _compute_component_pvalues(observed, null, unit_count)

    observed, null, pvalues = run_test(settings, scheme)
    outliers, with_outliers, without_outliers = problem.find_outliers(), float(pvalues[0]), math.nan
    runs: list[tuple[PermutationScheme, Array | None]] = [(scheme, None)]
    if len(outliers):
        rows = np.delete(np.arange(units.n), outliers)
        retest_settings = replace(settings, folds=restrict_folds(settings.folds, rows), rows=rows)
        runs.append((create_scheme(rows), rows))
        retest = run_test(retest_settings, runs[-1][0])[2]
        without_outliers = float(retest[0])
        pvalues = np.maximum(pvalues, np.append(retest, np.ones(len(pvalues)))[: len(pvalues)])
    task = estimator.description.task
    if isinstance(problem, MeanCenteredProblem):  # only X has variables; cells read like classes
        task = "regression" if has_contrasts else "classification"
    components = None
    if not problem.uses_held_out_statistic:
        columns = {"singular_value": problem.singular_values, "pvalue": pvalues[has_contrasts:]}
        components = pd.DataFrame(columns, create_component_index(len(problem.singular_values)))
    return PermutationTest(
        statistic=float(observed[0]),
        statistic_name=PARTIAL_STATISTIC_NAME
        if is_adjusted and problem.uses_held_out_statistic
        else _get_statistic_name(estimator.description),
        pvalue=float(pvalues[0]),
        null_distribution=null,
        components=components,
        scheme=scheme.description,
        smallest_pvalue=minimum_pvalue,
        centred=settings.is_centred,
        outliers=labelled.samples.index[outliers],
        pvalue_with_outliers=with_outliers,
        pvalue_without_outliers=without_outliers,
        covariates=labelled.covariate_names,
        _variable_results=DeferredVariableResults(
            partial(_create_tested_tables, estimator, labelled, pipeline),
            task,
            runs,
            seed,
            count,
        ),
    )


def _get_statistic_name(description: ModelDescription) -> str:
    return "first singular value" if description.is_deflated else STATISTIC_NAMES[description.task]


def _create_tested_tables(
    estimator: Model, labelled: LabelledProblem, pipeline: PipelineProblem | None
) -> VariableTestTables:
    tested = labelled if pipeline is None else pipeline.bind_without_y()
    if tested.problem.units.n != labelled.problem.units.n:
        raise InputError(
            "The variables are tested before the Pipeline's first step that needs y, where some "
            "samples have no observed value. Leave those out, or impute before that step."
        )
    return estimator._create_tested_tables(tested)


def _create_settings(
    labelled: LabelledProblem, cv: FoldsLike, count: int, seed: int
) -> PermutationSettings:
    problem, units = labelled.problem, labelled.problem.units
    if not problem.uses_held_out_statistic:
        remedy = "Test on fewer samples, or assess the model by cross_validate."
        check_memory_limit(
            6 * units.n * min(units.n, problem.column_count),
            f"Permuting {units.n:,} samples",
            remedy,
        )
        return PermutationSettings(count, [], is_centred=False)
    # Given folds keep the uncentred AUC, so that it equals that of `cross_validate`.
    fold_count = DEFAULT_FOLD_COUNT if cv is None else cv
    is_drawn = isinstance(fold_count, int | np.integer) and fold_count < units.count
    folds = create_folds(cv, 1, seed, labelled.samples, units, None)
    uses_auc = problem.strata is not None and problem.covariates is None
    return PermutationSettings(count, folds, bool(is_drawn) and uses_auc)


def _compute_component_pvalues(observed: Array, null: Array, unit_count: int) -> Array:
    """The p of the whole model, and then of any components after the first."""
    # After h components the real tables meet in h fewer dimensions than permuted ones, which
    # inflates their chance agreement by this factor.
    discount = np.sqrt(np.maximum(1 - np.arange(len(observed)) / max(unit_count - 1, 1), 0))
    # A component cannot be more significant than the ones that were removed before it.
    return np.maximum.accumulate(compute_pvalues(observed * discount, null))


def _compute_minimum_pvalue(scheme: PermutationScheme, has_classes: bool, count: int) -> float:
    if scheme.compute_minimum_pvalue(is_label_symmetric=False) > 1 - 1e-9:
        raise InputError(
            f"No permutation {scheme.description} can change the target: it is constant within "
            "each stratum or group, or the same in every group. Its effect cannot be told from "
            "that of the strata. Check ",
            Parameter("strata"),
            " and ",
            Parameter("permute"),
            ".",
        )
    minimum = scheme.compute_minimum_pvalue(is_label_symmetric=has_classes)
    if minimum > 1 / (1 + count):
        emit_warning(
            "This design has so few distinct permutations that the smallest possible p is "
            f"about {minimum:.2g}."
        )
    return max(minimum, 1 / (1 + count))
