"""PLS discriminant analysis."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
lazy from sklearn.metrics import accuracy_score

from crossblock.core.arrays import Array
from crossblock.core.backend import to_host
from crossblock.core.pls.calibration import compose_calibrated_rule
from crossblock.core.pls.plan import Hyperparameters
from crossblock.core.pls.response import CategoricalResponse
from crossblock.core.pls.rules import RULES, AffineMap
from crossblock.core.preprocessing.scaling import Scaler, compute_low_fill
from crossblock.data.alignment import SampleIndex
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError, Parameter, emit_warning, format_labels
from crossblock.models import new_rows, options
from crossblock.models.base import follow_input_device, tabulate_components
from crossblock.models.description import CLASSIFICATION_TABLES, ModelDescription
from crossblock.models.labelled_problem import Target
from crossblock.models.predictive import PredictiveModel

type Distance = Literal["max", "centroid", "mahalanobis", "shrunk", "calibrated", "auto"]


def _is_calibrated(model: Classifier) -> bool:
    return (model.distance_ if model.__sklearn_is_fitted__() else model.distance) == "calibrated"


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, PredictiveModel):
    """PLS on class indicators, and a decision rule that maps a row's scores to a class."""

    distance: Distance = "shrunk"

    @follow_input_device
    def predict(
        self,
        X: TableLike,
        *,
        n_components: int | None = None,
        distance: str | None = None,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> Array:
        """The class of each row, by `distance` and `n_components`, which default to the model's."""
        H = new_rows.resolve_component_count(self._fitted, n_components)
        return self.classify_scores(self._project_rows(X, groups, covariates)[:H].T, distance)

    def classify_scores(self, scores: ArrayLike, distance: str | None = None) -> Array:
        """The class at each point (n_points, h) of the model made of the first h PLS components."""
        return self.classes_[self._compute_class_scores(np.asarray(scores).T, distance).argmax(0)]

    @follow_input_device
    def predict_indicators(
        self,
        X: TableLike,
        *,
        n_components: int | None = None,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> Array:
        """(n_samples, n_classes) predicted indicators. They sum to 1, but are not probabilities."""
        scores = self._project_rows(X, groups, covariates)
        return new_rows.predict_from_scores(self._fitted, scores, n_components)

    @follow_input_device
    def decision_function(
        self, X: TableLike, *, groups: ColumnLike | None = None, covariates: TableLike | None = None
    ) -> Array:
        """The rule's score for each class; with two, the second's minus the first's."""
        values = self._compute_class_scores(self._project_rows(X, groups, covariates), None)
        return values[1] - values[0] if len(values) == 2 else values.T

    @available_if(_is_calibrated)  # type: ignore[untyped-decorator]
    @follow_input_device
    def predict_proba(
        self, X: TableLike, *, groups: ColumnLike | None = None, covariates: TableLike | None = None
    ) -> Array:
        """(n_samples, n_classes) probabilities under equal priors, from the calibrated rule."""
        values = self._compute_class_scores(self._project_rows(X, groups, covariates), None)
        return softmax(values.T, axis=1)

    def score(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ColumnLike | None = None,
        *,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> float:
        """The accuracy: the proportion of rows that are classified correctly."""
        table, samples, weights = self._align_scoring_inputs(X, y, sample_weight)
        predicted = self.predict(table, groups=groups, covariates=covariates)
        observed = samples.align_column(y, "y")
        return accuracy_score(observed, to_host(predicted), sample_weight=weights)

    def class_means(self, X: TableLike) -> pd.DataFrame:
        """Classes by variables: the means of the observed cells of the training X, as given."""
        return self._summarize_classes(X)[0]

    def _summarize_classes(self, X: TableLike) -> tuple[pd.DataFrame, Array]:
        """Return `class_means`, and the (k, p) means after the model's imputation."""
        table, fitted = self._align_new_table(X), self._fitted
        order = fitted.samples.find_rows(table.samples, table.shape[0], "this X")
        matrix = (table if order is None else table.take(order)).to_matrix()
        indicators = fitted.target.Y.table[0]
        scaling = to_host(Scaler().fit_state(matrix, indicators.astype(np.float64)))
        means = scaling.transform.fill + scaling.transform.origin
        is_observed = scaling.observed_weights > 0
        levels = np.where(is_observed, means, -np.inf)
        if self.impute_ == "minimum":
            observed_fractions = scaling.observed_weights / indicators.sum(axis=1, keepdims=True)
            fill = to_host(compute_low_fill(matrix, np.ones((1, table.shape[0]))))
            levels = np.nan_to_num(observed_fractions * means + (1 - observed_fractions) * fill)
        observed_means = np.where(is_observed, means, np.nan)
        return pd.DataFrame(observed_means, self._responses, self.variables_), levels

    @property
    def classes_(self) -> Array:
        """The class labels, sorted."""
        return self._fitted.target.labels

    @property
    def distance_(self) -> str:
        """The rule in use."""
        return self._fitted.hyperparameters.rules[0]

    @property
    def centroids_(self) -> pd.DataFrame:
        """Classes by components: the means of the training scores."""
        (centroids,) = self._reported_components.regression.centroids
        return tabulate_components(centroids.T, self._responses)

    @property
    def target_(self) -> pd.Series:
        """The class of each training sample."""
        target, index = self._fitted.target, self._fitted.samples.index
        return pd.Series(self.classes_[target.Y.strata], index, name=target.name)

    def _create_target(self, y: TableLike, samples: SampleIndex, weights: Array | None) -> Target:
        labels = samples.align_column(y, "y")
        classes, codes = _encode_classes(labels)
        # Class sizes ignore the weights, so that any draw of a bagging ensemble can be fitted.
        class_sizes, is_present = np.bincount(codes), np.bincount(codes, weights) > 0
        if np.count_nonzero(is_present) < 2:
            raise InputError(
                f"y has only one class, {format_labels(classes[is_present])}. At least two classes "
                "are needed."
            )
        if (class_sizes == 1).any():
            raise InputError(
                f"Class {format_labels(classes[class_sizes == 1])} has only 1 sample, which can be "
                "neither modelled nor validated. Leave it out, or merge it with another class."
            )
        if (class_sizes == 2).any():
            emit_warning(
                f"Class {format_labels(classes[class_sizes == 2])} has only 2 samples, too few to "
                "rely on."
            )
        name = labels.name if isinstance(labels, pd.Series) else None
        return Target(CategoricalResponse(codes[None], len(classes)), classes, name)

    def _encode_y(self, y: TableLike, samples: SampleIndex) -> Array:
        labels = np.asarray(samples.align_column(y, "y"))
        codes = self._responses.get_indexer(labels)
        if (codes < 0).any():
            raise InputError(
                f"The model has no class {format_labels(pd.unique(labels[codes < 0]))}."
            )
        return CategoricalResponse(codes[None], len(self.classes_)).table[0]

    def _create_hyperparameters(self, variables: pd.Index, target: Target) -> Hyperparameters:
        distance = options.validate_choice(self.distance, "distance", (*RULES, "auto"))
        # "auto" breaks ties in favour of the first candidate, the estimator's default.
        candidates = tuple(dict.fromkeys((type(self).distance, *RULES)))
        rules = candidates if distance == "auto" else (distance,)
        return replace(super()._create_hyperparameters(variables, target), rules=rules)

    def _compute_class_scores(self, scores: Array, distance: str | None) -> Array:
        """Return the (k, n) decision values of rule `distance` for `scores` (h, n)."""
        fitted = self._fitted
        h, rules = new_rows.resolve_component_count(fitted, len(scores)), fitted.rule_cache
        name = options.validate_choice(distance or self.distance_, "distance", RULES)
        if (name, h) not in rules:
            rules[name, h] = self._create_rule(name, h)
        return rules[name, h].slopes[0, 0] @ scores + rules[name, h].offsets[0].T

    def _create_rule(self, name: str, h: int) -> AffineMap:
        fitted = self._fitted
        components = fitted.components.truncate_to(h)
        regression = replace(components.regression, only_largest=True, geometry=components.geometry)
        if name != "calibrated":
            return regression.create_rule(name)
        if fitted.calibration is None:
            raise InputError(
                "The calibrated rule is learned by cross-validation during the fit. Fit the model "
                "with ",
                Parameter("distance", "calibrated"),
                " or 'auto'.",
            )
        calibration = fitted.calibration[:, h - 1 : h]
        return compose_calibrated_rule(calibration, regression.create_predictor())


def _encode_classes(labels: Array | pd.Series) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's class index."""
    if isinstance(labels, np.ndarray) and labels.dtype != object:
        classes = np.unique(labels)
        codes = classes.searchsorted(labels)
    else:
        codes, distinct = pd.factorize(labels.array if isinstance(labels, pd.Series) else labels)
        values = distinct.tolist()  # lets NumPy infer the dtype of numbers stored as objects
        if isinstance(values[0], tuple):
            raise InputError(f"y holds tuples, such as {values[0]}. Join each into one text label.")
        is_numeric = distinct.dtype.kind in "biuf"
        classes = np.array(
            distinct if is_numeric else values, object if isinstance(values[0], str) else None
        )
        if len({isinstance(label, str) for label in values}) > 1:
            raise InputError(
                f"y mixes text and other labels: {format_labels(values)}. Use one type."
            )
        order = np.argsort(classes)
        classes, codes = classes[order], np.argsort(order)[codes]
    if classes.dtype.kind in "fc" and not all(np.isfinite(classes) & (classes == classes.round())):
        raise InputError(
            f"Unknown label type: y is continuous, with {len(classes):,} distinct values such as "
            f"{format_labels(classes[:3])}. Use PLSRegression for a measurement, or give "
            "classes as text."
        )
    return classes, codes.astype(np.min_scalar_type(len(classes)))


@dataclass(repr=False, eq=False)
class PLSDA(Classifier):
    """Partial least squares discriminant analysis (Barker and Rayens 2003).

    Parameters
    ----------
    n_components : int or "auto"
        ``"auto"`` takes the smallest number whose cross-validated, class-balanced Brier loss is
        within 0.25 standard errors of the lowest.
    distance : {"shrunk", "mahalanobis", "max", "centroid", "calibrated", "auto"}
        The rule that maps scores to a class. ``"shrunk"`` is the Mahalanobis rule, corrected
        for the overfit of the training scores. Only ``"calibrated"`` gives probabilities.
    scale : {"standard", "pareto", "none"}
        What the centred columns of X are divided by: standard deviation, its square root, or 1.
    impute : {"mean", "minimum", "knn", "auto"}
        A missing cell takes its column's training mean, half its training minimum, or the mean of
        the five nearest training rows. ``"auto"`` cross-validates the first two.
    preprocess : str or list of str, optional
        Steps that are fitted to the training rows, in order, as in "present:0.8,pqn,log": the
        filters "present:SHARE" and "variance:COUNT"; "tss", "median", "pqn", "log", "clr", "snv",
        "msc", "emsc:DEGREE", "baseline[:SMOOTHNESS]" and "savgol:WINDOW:DEGREE[:DERIVATIVE]".
    band_starts : list, optional
        The first variable of each spectral band. Smoothing does not cross band boundaries.
    within_subject : bool
        Subtract each subject's mean row. Fitting and predicting then need `groups`.
    max_components : int
        The largest number that ``"auto"`` tries.
    outlier_limits : bool
        Also fit the limits that `diagnostics` needs.
    random_state : int, Generator or None
        Seeds the inner folds.
    device : {"cpu", "cuda"}
        Where the model is fitted and validated. An X that is on a GPU stays there.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> model = cb.PLSDA(n_components=2).fit(X, y)
    >>> model.vip_.nlargest(2).round(2).to_dict()
    {'alcohol': 1.42, 'proline': 1.36}
    """

    description = ModelDescription(
        name="PLS-DA",
        methods_text="partial least squares discriminant analysis (PLS-DA; Barker and Rayens 2003)",
        task="classification",
        tables=CLASSIFICATION_TABLES,
    )

    n_components: int | Literal["auto"] = 2
