"""The base class of PLS-DA and PLS regression, which differ only in their target."""

import math
from collections.abc import Callable, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from crossblock.core.arrays import Array, invert_nonzero
from crossblock.core.devices import is_device_array
from crossblock.core.pls.components import Components, summarize_components
from crossblock.core.pls.diagnostics import compute_distances
from crossblock.core.pls.plan import Hyperparameters
from crossblock.core.pls.problem import PLSProblem
from crossblock.core.preprocessing.registry import Steps
from crossblock.data.alignment import SampleIndex
from crossblock.data.conversion import as_table, convert_numeric_frame
from crossblock.data.table import Table
from crossblock.data.types import ColumnLike, TableLike
from crossblock.data.variables import select_variables, validate_column_count
from crossblock.errors import InputError, Parameter
from crossblock.models import new_rows, options
from crossblock.models.base import (
    Model,
    create_component_index,
    follow_input_device,
    tabulate_components,
)
from crossblock.models.covariates.binding import bind_covariates
from crossblock.models.labelled_problem import LabelledProblem, Target
from crossblock.models.tested_tables import VariableTestTables, create_predictive_tables
from crossblock.models.training import PredictiveFit, TargetEncoding, bind_data, fit_record
from crossblock.parallel.threads import manage_resources
lazy from crossblock.models.coding import CodingOption


def tabulate_explained_variance(x: Array, y: Array) -> pd.DataFrame:
    shares = {"x_explained": x, "x_cumulative": x.cumsum()}
    shares |= {"y_explained": y, "y_cumulative": y.cumsum()}
    return pd.DataFrame(shares, create_component_index(len(x)))


@dataclass(kw_only=True, repr=False, eq=False)
class PredictiveModel(Model[PredictiveFit]):
    """The options and fitted attributes of all predictive models; see `PLSDA`."""

    scale: Literal["standard", "pareto", "none"] = "standard"
    impute: Literal["mean", "minimum", "knn", "auto"] = "mean"
    preprocess: str | list[str] | None = None
    band_starts: list[Any] | None = None
    within_subject: bool = False
    max_components: int = 10
    outlier_limits: bool = False
    random_state: int | np.random.Generator | None = 0
    device: Literal["cpu", "cuda"] = "cpu"

    @manage_resources()
    def fit(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ColumnLike | None = None,
        *,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> Self:
        """Fit the model, first selecting each ``"auto"`` parameter by cross-validation.

        Parameters
        ----------
        X : table of shape (n_samples, n_variables)
            An array, a pandas or Polars frame, or a sparse matrix. Cells may be missing.
        y : the target, with a row for each sample
            Matched to X by label where both have labels.
        sample_weight : (n_samples,), optional
            Integers are repetition counts. Other weights are relative.
        groups : (n_samples,), optional
            The subject of each row. A subject's rows stay together in inner folds.
        covariates : table of shape (n_samples, n_covariates), optional
            Numbers and categories, such as age and batch, to remove from both X and y. New rows
            then need theirs too.
        """
        X = X if is_device_array(X) else as_table(X).to_row_major()
        labelled = self._create_problem(X, y, groups, sample_weight)
        return self._fit_problem(bind_covariates(labelled, covariates))

    def fit_transform(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ColumnLike | None = None,
        *,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> Array:
        """`fit`, and then `transform` the same rows."""
        self.fit(X, y, sample_weight, groups=groups, covariates=covariates)
        covariates = self._align_training_covariates(covariates)
        return self.transform(X, groups=groups, covariates=covariates)

    @follow_input_device
    def transform(
        self, X: TableLike, *, groups: ColumnLike | None = None, covariates: TableLike | None = None
    ) -> Array:
        """The X scores of new rows: (n_samples, n_components_)."""
        return self._select_reported_scores(self._project_rows(X, groups, covariates)).T

    @follow_input_device
    def transform_y(
        self,
        Y: TableLike,
        X: TableLike | None = None,
        *,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> Array:
        """The Y scores of new rows: (n_samples, n_components_).

        Y is deflated by the X scores, so only with `X` do the components after the first match
        `y_scores_`. Without it they are the standardised Y times `y_weights_`.
        """
        if X is None:
            samples, scores = SampleIndex(len(cast("Sized", Y))).inherit_labels(Y), None
        else:
            table = self._align_new_table(X)
            samples = SampleIndex(table.shape[0], table.samples)
            scores = self._project_rows(table, groups, covariates)
        covariate_part = new_rows.predict_from_covariates(self._fitted, samples, groups, covariates)
        return self._compute_y_scores(self._encode_y(Y, samples) - covariate_part.T, scores).T

    def inverse_transform(self, X: TableLike) -> Array:
        """The (n_samples, n_variables) rows reconstructed from the scores `X`.

        They are in original units, after any preprocessing and adjustment for covariates.
        """
        components, scores = self._reported_components, as_table(X, "X").to_frame().to_numpy()
        if scores.shape[1] != self._n_features_out:
            raise InputError(
                f"X must hold the {self._n_features_out} scores that transform returns, but has "
                f"{scores.shape[1]:,} columns."
            )
        means = components.transform.origin + components.transform.centre[0]
        return scores @ components.loadings[0] * self.x_scale_.to_numpy() + means

    def diagnostics(
        self,
        X: TableLike | None = None,
        *,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> pd.DataFrame:
        """Hotelling's T2 and the Q residual of new rows, or of the training rows.

        `t2_outlier` and `q_outlier` mark those beyond the 95% limits in `outlier_limits_`.
        """
        limits, index = self._fitted.limits, self._fitted.samples.index
        if limits is None:
            raise InputError(
                "Diagnostics need limits: fit the model with ",
                Parameter("outlier_limits", True),
                ".",
            )
        statistics, thresholds = limits.training_distances, limits.training
        if X is not None:
            table = self._align_new_table(X)
            matrix = new_rows.create_matrix(self._fitted, table, groups, covariates)
            statistics = compute_distances(self._fitted.components, matrix)
            thresholds, index = limits.new, table.samples
        (t2, q), (is_t2_outlier, is_q_outlier) = statistics, statistics > thresholds[:, None]
        return pd.DataFrame(
            {"t2": t2, "q": q, "t2_outlier": is_t2_outlier, "q_outlier": is_q_outlier}, index
        )

    def summary(self) -> pd.DataFrame:
        """For each component, the shares of X and Y that it explains in the training samples."""
        components = self._reported_components
        return tabulate_explained_variance(components.x_explained[0], components.y_explained[0])

    @property
    def n_components_(self) -> int:
        """The number of components fitted."""
        return len(self._fitted.scores)

    @property
    def impute_(self) -> str:
        """The imputation in use: "mean", "minimum" or "knn"."""
        method, *_ = self._fitted.hyperparameters.imputations or (self.impute,)
        return "mean" if method == "auto" else method

    @property
    def x_scale_(self) -> pd.Series:
        """What each centred variable is divided by; 0 for a constant one, which is left out."""
        scales = invert_nonzero(self._fitted.preprocessing.transform.slope[0])
        return pd.Series(scales, self.variables_, name="scale")

    @property
    def x_weights_(self) -> pd.DataFrame:
        """Variables by components: the unit weights u."""
        return tabulate_components(self._reported_components.weights[0], self.variables_)

    @property
    def x_rotations_(self) -> pd.DataFrame:
        """Variables by components: the standardised X times these gives the scores."""
        return tabulate_components(self._reported_components.rotations[0], self.variables_)

    @property
    def x_loadings_(self) -> pd.DataFrame:
        """Variables by components: the regression of the standardised X on the scores."""
        return tabulate_components(self._reported_components.loadings[0], self.variables_)

    @property
    def x_correlations_(self) -> pd.DataFrame:
        """Variables by components: correlations with the scores."""
        components = self._reported_components
        ratio = np.sqrt(components.score_squares.T * invert_nonzero(components.x_squares))
        return tabulate_components(components.loadings[0] * ratio, self.variables_)

    @property
    def x_scores_(self) -> pd.DataFrame:
        """Training samples by components."""
        scores = self._select_reported_scores(self._fitted.scores)
        return tabulate_components(scores, self._fitted.samples.index)

    @property
    def y_weights_(self) -> pd.DataFrame:
        """Responses or classes by components: the unit weights v."""
        return tabulate_components(self._reported_components.y_weights[0], self._responses)

    @property
    def y_loadings_(self) -> pd.DataFrame:
        """Responses or classes by components: the standardised Y regressed on the scores."""
        return tabulate_components(self._reported_components.y_loadings[0], self._responses)

    @property
    def y_rotations_(self) -> pd.DataFrame:
        """Responses or classes by components: the transposed pseudoinverse of `y_loadings_`."""
        loadings = self._reported_components.y_loadings[0]
        # The loadings of classes are linearly dependent, up to rounding.
        rotations = np.linalg.pinv(loadings, rtol=math.sqrt(np.finfo(loadings.dtype).eps))
        return tabulate_components(rotations.T, self._responses)

    @property
    def y_scores_(self) -> pd.DataFrame:
        """Training samples by components."""
        fitted = self._fitted
        Y = None if fitted.adjustment is None else fitted.adjustment.y_residuals
        scores = self._compute_y_scores(fitted.target.Y.table[0] if Y is None else Y, fitted.scores)
        return tabulate_components(scores, fitted.samples.index)

    @property
    def explained_variance_(self) -> pd.DataFrame:
        """Rows "X" and "Y" by components: the share of each table that the X scores explain."""
        components = self._reported_components
        shares = np.concatenate([components.x_explained, components.y_explained])
        return tabulate_components(shares.T, pd.Index(["X", "Y"]))

    @property
    def vip_(self) -> pd.Series:
        """Variable importance in projection. Its squares average 1 over the kept variables."""
        return pd.Series(self._fitted.components.vip[0], self.variables_, name="vip")

    @property
    def selectivity_ratio_(self) -> pd.DataFrame:
        """Variables by responses: variance along the prediction over the variance left."""
        ratios = self._fitted.components.selectivity_ratio[0]
        return pd.DataFrame(ratios.T, self.variables_, self._responses)

    @property
    def coef_(self) -> Array:
        """(n_responses or n_classes, n_variables), in original units, after any preprocessing."""
        return self._fitted.components.coef[0]

    @property
    def intercept_(self) -> Array:
        """`X @ coef_.T + intercept_` is the prediction, or the predicted indicators.

        With covariates, that holds where X and the prediction are both adjusted for them.
        """
        return self._fitted.components.intercept[0]

    @property
    def outlier_limits_(self) -> pd.DataFrame:
        """The 95% limits of "t2" and "q", for "training" and for "new" samples."""
        limits = self._fitted.limits
        if limits is None:
            raise AttributeError(
                "Only a model fitted with outlier_limits=True has outlier_limits_."
            )
        return pd.DataFrame([limits.training, limits.new], ["training", "new"], ["t2", "q"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _create_target(self, y: TableLike, samples: SampleIndex, weights: Array | None) -> Target:
        """Check and encode y."""
        raise NotImplementedError

    def _encode_y(self, y: TableLike, samples: SampleIndex) -> Array:
        """Return the (k, n) responses or indicators of new rows."""
        raise NotImplementedError

    @property
    def _size_parameter(self) -> tuple[str, object, int]:
        """The name and value of the parameter, and the number of components beyond that value."""
        return "n_components", self.n_components, 0

    def _create_hyperparameters(self, variables: pd.Index, target: Target) -> Hyperparameters:
        (name, size, extra), seed = self._size_parameter, options.resolve_seed(self.random_state)
        if options.is_auto(size):
            max_count = options.validate_integer(self.max_components, "max_components")
            return Hyperparameters(max_count, 1, seed=seed)
        count = options.validate_integer(size, name, 1 - extra, " or 'auto'") + extra
        return Hyperparameters(count, seed=seed)

    def _create_problem(
        self,
        X: TableLike,
        y: TableLike,
        groups: ColumnLike | None,
        sample_weight: ColumnLike | None = None,
    ) -> LabelledProblem[PLSProblem, TargetEncoding]:
        return bind_data(self, X, y, groups, sample_weight)

    def _fit_problem(self, labelled: LabelledProblem[PLSProblem, TargetEncoding]) -> Self:
        self._record = fit_record(labelled, self.outlier_limits)
        return self

    def _create_tested_tables(self, labelled: LabelledProblem) -> VariableTestTables:
        return create_predictive_tables(labelled)

    def _prepare_bootstrap(
        self, supplementary: TableLike | None, coding: CodingOption
    ) -> tuple[Callable[[PLSProblem], PLSProblem], dict[str, pd.DataFrame]]:
        if supplementary is not None:
            raise InputError("Only PLSC and PLSCA have supplementary variables.")
        coef = pd.DataFrame(self.coef_, self._responses.rename("response"), self.variables_)
        return partial(replace, requested=self._fitted.hyperparameters), {"coef": coef}

    @property
    def _steps(self) -> Steps:
        return self._fitted.preprocessing.steps

    @property
    def _reported_components(self) -> Components:
        """The components that the fitted tables report."""
        return self._fitted.components

    def _rotate_scores(self, scores: Array) -> Array:
        """Convert PLS scores (H, n) to the scores of this model's components."""
        return scores

    def _select_reported_scores(self, scores: Array) -> Array:
        return self._rotate_scores(scores)[: self._n_features_out]

    @property
    def _n_features_out(self) -> int:
        return self._reported_components.weights.shape[1]

    @property
    def _responses(self) -> pd.Index:
        return pd.Index(self._fitted.target.labels).view()

    _summarize_fits = staticmethod(summarize_components)

    def _align_new_table(self, X: TableLike) -> Table:
        fitted = self._fitted
        table = as_table(select_variables(convert_numeric_frame(X, "X"), fitted.variables, "X"))
        validate_column_count(table.shape[1], fitted.n_features, "X", self)
        return table.align_alleles(fitted.alleles)

    def _project_rows(
        self, X: TableLike, groups: ColumnLike | None, covariates: TableLike | None
    ) -> Array:
        """Return the (H, n) PLS scores."""
        return new_rows.compute_scores(self._fitted, self._align_new_table(X), groups, covariates)

    def _align_scoring_inputs(
        self, X: TableLike, y: TableLike, sample_weight: ColumnLike | None
    ) -> tuple[Table, SampleIndex, Array | None]:
        """Return the table, sample index and weights for `score`, aligned by label."""
        table = self._align_new_table(X)
        samples = SampleIndex(table.shape[0], table.samples).inherit_labels(y)
        weights = None
        if sample_weight is not None:
            weights = np.asarray(samples.align_column(sample_weight, "sample_weight"))
        return replace(table, samples=samples.labels), samples, weights

    def _compute_y_scores(self, Y: Array, scores: Array | None) -> Array:
        components = self._fitted.components
        V, Q = components.y_weights[0], components.y_loadings[0]
        y_scores = V @ ((Y - components.y_mean.T) * invert_nonzero(components.y_scale.T))
        return y_scores if scores is None else y_scores - np.tril(V @ Q.T, -1) @ scores
