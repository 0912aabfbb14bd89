"""The estimator of multiblock PLS-DA."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
lazy from sklearn.metrics import accuracy_score

from crossblock.core.arrays import Array
from crossblock.core.metrics import compute_correlation
from crossblock.core.multiblock.data import MultiblockData
from crossblock.core.multiblock.problem import MultiblockProblem
from crossblock.core.pls.plan import Hyperparameters
from crossblock.core.pls.rules import compute_class_indices
from crossblock.core.preprocessing.imputation import IMPUTATION_METHODS
from crossblock.data.table import get_labels
from crossblock.data.types import ColumnLike, TableLike
from crossblock.models import new_rows, options
from crossblock.models.base import Model, tabulate_components
from crossblock.models.covariates.binding import bind_covariates
from crossblock.models.description import ModelDescription
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.multiblock import inputs, parameters
from crossblock.models.multiblock.inputs import BlocksLike
from crossblock.models.multiblock.prediction import Projection
from crossblock.models.multiblock.training import MultiblockEncoding, MultiblockFit, fit_record
from crossblock.models.plsda import PLSDA
from crossblock.models.sparse import SparsePLSDA
from crossblock.models.tested_tables import VariableTestTables, concatenate_tables
from crossblock.parallel.threads import manage_resources
lazy from crossblock.models.coding import CodingOption

type PerBlock[T] = T | Mapping[str, T]


@dataclass(repr=False, eq=False)
class MultiblockPLSDA(ClassifierMixin, Model[MultiblockFit]):
    """PLS-DA of several tables on the same samples: DIABLO (Singh et al. 2019).

    Each block gets scores that covary with the classes and with the other blocks' scores. Each
    predicts the class indicators, and the model's rule classifies the mean of those predictions.

    X is ``{name: table}``, or a frame whose first column level is the block. Rows are joined by
    label. New samples may lack blocks. Results for all variables label them "block:variable".

    Parameters
    ----------
    n_components : int
    keep : None, "auto" or {block: int or list of int}
        Variables kept on each component. ``"auto"`` chooses for each block by cross-validation.
    design : float or DataFrame of blocks by blocks
        The link between blocks, from 0 to 1; each block's link to the classes is 1. A low value
        favours discrimination, and a high one agreement between the blocks.
    distance : {"shrunk", "mahalanobis", "max", "centroid"}, optional
        As in `PLSDA`, on the mean indicators. By default "shrunk", and with `keep` "mahalanobis".
    scale, impute, preprocess : a value, or {block: value}
        As in `PLSDA`, without ``impute="auto"``.
    random_state, device
        As in `PLSDA`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> blocks = {"bulk": X.iloc[:, :5], "phenols": X.iloc[:, 5:]}
    >>> model = cb.MultiblockPLSDA(keep={"bulk": 2, "phenols": 3}).fit(blocks, y)
    >>> model.predict({"phenols": X.iloc[:2, 5:]}).tolist()
    ['cultivar 1', 'cultivar 1']
    """

    description = ModelDescription(
        name="Multiblock PLS-DA",
        methods_text="multiblock partial least squares discriminant analysis (DIABLO; Singh et al. "
        "2019)",
        task="classification",
        tables={"y_scores": "id", "y_weights": "target", "block_weights": "block"},
        variant="multiblock",
    )

    n_components: int = 2
    _: KW_ONLY
    keep: PerBlock[int | list[int] | None] | Literal["auto"] = None
    design: float | pd.DataFrame = 0.1
    distance: Literal["shrunk", "mahalanobis", "max", "centroid"] | None = None
    scale: PerBlock[str] = "standard"
    impute: PerBlock[str] = "mean"
    preprocess: PerBlock[str | list[str] | None] = None
    random_state: int | np.random.Generator | None = 0
    device: Literal["cpu", "cuda"] = "cpu"

    @manage_resources()
    def fit(
        self,
        X: BlocksLike,
        y: TableLike,
        *,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> Self:
        """Fit the model to the blocks X. The other parameters are as in `PLSDA.fit`."""
        return self._fit_problem(bind_covariates(self._create_problem(X, y, groups), covariates))

    def fit_transform(
        self,
        X: BlocksLike,
        y: TableLike,
        *,
        groups: ColumnLike | None = None,
        covariates: TableLike | None = None,
    ) -> Array:
        """`fit`, and then `transform` the same rows."""
        self.fit(X, y, groups=groups, covariates=covariates)
        return self.transform(X, covariates=self._align_training_covariates(covariates))

    def transform(self, X: BlocksLike, *, covariates: TableLike | None = None) -> Array:
        """(n_samples, n_components_) the mean of the scores of each sample's blocks."""
        return self._project_blocks(X, covariates).mean_scores

    def predict(
        self,
        X: BlocksLike,
        *,
        n_components: int | None = None,
        distance: str | None = None,
        covariates: TableLike | None = None,
    ) -> Array:
        """The class of each sample of any block, in order of first appearance."""
        projection = self._project_blocks(X, covariates)
        values = self._apply_average(projection, distance or self.distance_, n_components)
        return self.classes_[compute_class_indices(values)]

    def predict_indicators(
        self, X: BlocksLike, *, n_components: int | None = None, covariates: TableLike | None = None
    ) -> Array:
        """(n_samples, n_classes) the mean of the predicted indicators of each sample's blocks."""
        return self._apply_average(self._project_blocks(X, covariates), None, n_components).T

    def decision_function(self, X: BlocksLike, *, covariates: TableLike | None = None) -> Array:
        """The rule's score for each class; with two, the second's minus the first's."""
        values = self._apply_average(self._project_blocks(X, covariates), self.distance_)
        return values[1] - values[0] if len(values) == 2 else values.T

    def score(
        self,
        X: BlocksLike,
        y: TableLike,
        sample_weight: ColumnLike | None = None,
        *,
        covariates: TableLike | None = None,
    ) -> float:
        """The share of samples that are classified correctly."""
        projection = self._project_blocks(X, covariates)
        samples = projection.samples.inherit_labels(y)
        codes = compute_class_indices(self._apply_average(projection, self.distance_))
        if sample_weight is not None:
            sample_weight = samples.align_column(sample_weight, "sample_weight")
        observed = samples.align_column(y, "y")
        return accuracy_score(observed, self.classes_[codes], sample_weight=sample_weight)

    def summary(self) -> pd.DataFrame:
        """For each component, the share of each block that it explains in the training samples."""
        return pd.DataFrame(
            {f"{k}_explained": m.summary()["x_explained"] for k, m in self.blocks_.items()}
        )

    @property
    def blocks_(self) -> dict[str, PLSDA]:
        """Each block's part of the model, as a fitted `PLSDA` or `SparsePLSDA`."""
        models: dict[str, PLSDA] = {}
        for name, record in self._fitted.blocks.items():
            model = models[name] = self._create_block_model(name, record.hyperparameters)
            model._record = record
        return models

    @property
    def classes_(self) -> Array:
        """The class labels, sorted."""
        return self._fitted.first.target.labels

    @property
    def target_(self) -> pd.Series:
        """The class of each training sample."""
        return self._first_block.target_

    @property
    def n_components_(self) -> int:
        """The number of components fitted."""
        return len(self._fitted.y_scores)

    @property
    def distance_(self) -> str:
        """The rule in use."""
        return self._first_block.distance_

    @property
    def design_(self) -> pd.DataFrame:
        """Blocks by blocks: the links."""
        return pd.DataFrame(self._fitted.design, self._names, self._names, copy=True)

    @property
    def keep_(self) -> dict[str, list[int]]:
        """For each block, the variables kept on each component."""
        return {
            name: m.keep_ if isinstance(m, SparsePLSDA) else [m.n_features_in_] * m.n_components_
            for name, m in self.blocks_.items()
        }

    @property
    def x_weights_(self) -> dict[str, pd.DataFrame]:
        """For each block, variables by components: the unit weights."""
        return {name: model.x_weights_ for name, model in self.blocks_.items()}

    @property
    def x_loadings_(self) -> dict[str, pd.DataFrame]:
        """For each block, variables by components: the block regressed on its scores."""
        return {name: model.x_loadings_ for name, model in self.blocks_.items()}

    @property
    def x_scores_(self) -> dict[str, pd.DataFrame]:
        """For each block, training samples by components."""
        return {name: model.x_scores_ for name, model in self.blocks_.items()}

    @property
    def vip_(self) -> dict[str, pd.Series]:
        """For each block, the variable importance in projection. Its squares average 1."""
        return {name: model.vip_ for name, model in self.blocks_.items()}

    @property
    def y_weights_(self) -> pd.DataFrame:
        """Classes by components: the unit weights of the indicators."""
        return self._first_block.y_weights_

    @property
    def y_scores_(self) -> pd.DataFrame:
        """Training samples by components: the scores of the deflated indicators."""
        return tabulate_components(self._fitted.y_scores, self._fitted.samples.index)

    @property
    def block_weights_(self) -> pd.DataFrame:
        """Blocks by components: the correlation of the block's scores with `y_scores_`."""
        scores = np.array([block.scores for block in self._fitted.blocks.values()])
        return tabulate_components(
            compute_correlation(scores, self._fitted.y_scores).T, self._names
        )

    @property
    def coef_(self) -> Array:
        """(n_classes, n_variables) of the mean of all blocks, in original units."""
        return np.hstack([model.coef_ for model in self.blocks_.values()]) / len(self._names)

    @property
    def intercept_(self) -> Array:
        """With all blocks side by side, `X @ coef_.T + intercept_` is the mean indicators."""
        return np.mean([model.intercept_ for model in self.blocks_.values()], axis=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _names(self) -> pd.Index:
        return pd.Index(self._fitted.blocks, name="block")

    @property
    def _block_variables(self) -> dict[str, pd.Index]:
        return {name: model.variables_ for name, model in self.blocks_.items()}

    @property
    def _mean_scores(self) -> pd.DataFrame:
        """What `transform` gives for the training samples."""
        scores = np.mean([block.scores for block in self._fitted.blocks.values()], axis=0)
        return tabulate_components(scores, self._fitted.samples.index)

    @property
    def _first_block(self) -> PLSDA:
        return next(iter(self.blocks_.values()))

    def _create_block_model(self, name: str, fitted: Hyperparameters | None = None) -> PLSDA:
        """Return a model of block `name` alone, with its preprocessing and any `fitted` choices."""
        model = PLSDA(1, device=self.device, random_state=0)
        if fitted is not None:
            if fitted.sparsity is not None:
                model = SparsePLSDA(keep=list(fitted.sparsity.keep), device=self.device)
            model.set_params(n_components=fitted.n_components, distance=fitted.rules[0])
        for key, value in self._block_options.items():
            if not isinstance(value, Mapping) or name in value:
                model.set_params(**{key: value[name] if isinstance(value, Mapping) else value})
        return model

    @property
    def _block_options(self) -> dict[str, object]:
        return {"scale": self.scale, "impute": self.impute, "preprocess": self.preprocess}

    def _create_problem(
        self, X: BlocksLike, y: TableLike, groups: ColumnLike | None
    ) -> LabelledProblem[MultiblockProblem, MultiblockEncoding]:
        self._require_y(y)
        tables, samples = inputs.align_training_blocks(X, y)
        names, widths = list(tables), {name: table.shape[1] for name, table in tables.items()}
        for key, value in self._block_options.items():
            parameters.distribute_value(value, key, names, None)
        y = samples.align_column(y, "y")
        y = y.set_axis(samples.index) if isinstance(y, pd.Series) else y
        blocks, group_codes = {}, samples.factorize_column(groups, "groups")
        for name, table in tables.items():
            with inputs.name_block_in_errors(name):
                model = self._create_block_model(name)
                options.validate_choice(model.impute, "impute", IMPUTATION_METHODS)
                blocks[name] = model._create_problem(table, y, group_codes)
        # The names only break ties, so that the fit depends on neither them nor the block order.
        order = sorted(range(len(names)), key=lambda b: (-widths[names[b]], names[b]))
        data = MultiblockData(
            tuple(block.problem.data for block in blocks.values()),
            parameters.parse_design(self.design, names),
            tuple(order),
        )
        rule = self.distance or ("shrunk" if self.keep is None else "mahalanobis")
        base = Hyperparameters(
            options.validate_integer(self.n_components, "n_components"),
            rules=(options.validate_choice(rule, "distance", parameters.RULES),),
            seed=options.resolve_seed(self.random_state),
        )
        problem = MultiblockProblem(
            data, parameters.create_hyperparameters(self.keep, widths, base)
        )
        first = blocks[names[0]]
        variables = first.variables
        if names != [inputs.SINGLE_BLOCK_NAME]:
            variables = inputs.qualify_variables(
                {name: get_labels(table.variables, widths[name]) for name, table in tables.items()}
            )
        encoding = MultiblockEncoding(first.encoding.target, None, blocks)
        return LabelledProblem(problem, samples, variables, encoding)

    def _fit_problem(
        self, labelled: LabelledProblem[MultiblockProblem, MultiblockEncoding]
    ) -> Self:
        self._record = fit_record(labelled)
        return self

    def _create_tested_tables(self, labelled: LabelledProblem) -> VariableTestTables:
        return concatenate_tables(labelled, labelled.problem.block_problems)

    def _prepare_bootstrap(
        self, supplementary: TableLike | None, coding: CodingOption
    ) -> tuple[Callable[[MultiblockProblem], MultiblockProblem], dict[str, pd.DataFrame]]:
        classes = self._first_block._prepare_bootstrap(supplementary, coding)[1]["coef"].index
        tables = {"coef": pd.DataFrame(self.coef_, classes, self.variables_)}
        for name, parts in (
            ("vip", self.vip_),
            ("x_weights", self.x_weights_),
            ("x_loadings", self.x_loadings_),
        ):
            tables[name] = pd.concat(parts.values()).set_axis(self.variables_)
        keep = None if self.keep is None else np.array(list(self.keep_.values()))

        def fix_choices(problem: MultiblockProblem) -> MultiblockProblem:
            changes = partial(replace, n_components=self.n_components_, keep=keep, grids=None)
            return replace(problem, requested=changes(problem.requested))

        return fix_choices, tables

    def _project_blocks(self, X: BlocksLike, covariates: TableLike | None) -> Projection:
        return Projection.from_blocks(self.blocks_, X, covariates)

    def _apply_average(
        self, projection: Projection, rule: str | None, n_components: int | None = None
    ) -> Array:
        """Return the (k, n) values of `rule`, or the indicators, from each sample's own blocks."""
        if rule is not None:
            options.validate_choice(rule, "distance", parameters.RULES)
        h = new_rows.resolve_component_count(self._fitted.first, n_components)
        return projection.compute_values(list(self._fitted.blocks.values()), rule, h)
