"""The base class of PLSC and PLSCA, which differ only in how they encode a table."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.backend import HOST, Backend, to_host
from crossblock.core.metrics import compute_correlation
from crossblock.core.resampling import ResamplingUnits
from crossblock.core.svd.gsvd import Decomposition, Factors
from crossblock.core.svd.operands import SVDOperand
from crossblock.core.svd.problem import SVDProblem
from crossblock.core.svd.projection import (
    correlate_variables,
    project_rows,
    project_supplementary_variables,
)
from crossblock.data.alignment import SampleIndex
from crossblock.data.table import Table
from crossblock.data.types import ColumnLike, TableLike
from crossblock.data.variables import select_variables
from crossblock.errors import InputError, emit_warning, format_labels
from crossblock.models import options
from crossblock.models.base import (
    Model,
    create_component_index,
    follow_input_device,
    tabulate_components,
)
from crossblock.models.coding import CodingOption
from crossblock.models.covariates.binding import bind_covariates
from crossblock.models.covariates.coding import (
    CovariateAdjustment,
    CovariateCoding,
    compute_new_basis,
)
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.pairs import (
    BlockEncoder,
    DescriptiveFit,
    EncodedBlock,
    SupplementaryVariables,
)
from crossblock.models.rows import drop_further_samples
from crossblock.models.tested_tables import VariableTestTables, create_descriptive_tables
from crossblock.parallel.memory import check_memory_limit
from crossblock.parallel.threads import manage_resources

SUPPLEMENTARY_NAME = "the supplementary table"


def _create_properties(
    doc: str, compute_values: Callable[[Factors, Array], Array], by_sample: bool = False
) -> tuple[Any, ...]:
    """Create the X and Y properties of a table computed from `Factors` and singular values."""

    def get_table(block_index: int, model: DescriptiveModel) -> pd.DataFrame:
        fitted = model._fitted
        index = fitted.samples.index if by_sample else fitted.encoders[block_index].labels
        singular_values = fitted.decomposition.singular_values[..., None]
        return tabulate_components(
            compute_values(model._get_factors(block_index), singular_values)[0], index
        )

    return tuple(property(partial(get_table, block_index), doc=doc) for block_index in (0, 1))


class DescriptiveModel[Encoder: BlockEncoder = Any](Model[DescriptiveFit[Encoder]]):
    """The methods and fitted attributes of PLSC and PLSCA."""

    x_weights_, y_weights_ = _create_properties(
        "Coded columns by components: saliences (PLSC) or standard coordinates (PLSCA).",
        lambda factors, _: factors.weights,
    )
    x_factor_scores_, y_factor_scores_ = _create_properties(
        "Coded columns by components: the weights times the singular values.",
        lambda factors, singular_values: factors.weights * singular_values,
    )
    x_contributions_, y_contributions_ = _create_properties(
        "Coded columns by components: each column's share of the component.",
        lambda factors, _: factors.weights**2 * factors.masses,
    )
    x_cos2_, y_cos2_ = _create_properties(
        "Coded columns by components: the share of a column's squared distance that each shows.",
        lambda factors, singular_values: factors.compute_squared_cosines(singular_values),
    )
    x_scores_, y_scores_ = _create_properties(
        "Training samples by components: the latent variables, R's lx and ly.",
        lambda factors, _: factors.scores,
        by_sample=True,
    )

    @manage_resources()
    def fit(self, X: TableLike, y: TableLike, *, covariates: TableLike | None = None) -> Self:
        """Decompose the association of two tables that have a row for each sample.

        Rows are matched by label where both have labels. A single variable may be a Series.
        `covariates`, a table of numbers and categories such as age and batch, are removed from both
        tables; new rows then need theirs too.
        """
        return self._fit_problem(bind_covariates(self._create_problem(X, y), covariates))

    def fit_transform(
        self, X: TableLike, y: TableLike, *, covariates: TableLike | None = None
    ) -> Array:
        """`fit`, and then `transform` the same rows."""
        self.fit(X, y, covariates=covariates)
        return self.transform(X, covariates=self._align_training_covariates(covariates))

    @follow_input_device
    def transform(self, X: TableLike, *, covariates: TableLike | None = None) -> Array:
        """The X latent variables of new rows: (n_samples, n_components_)."""
        return self._project_rows(0, X, covariates)

    @follow_input_device
    def transform_y(self, Y: TableLike, *, covariates: TableLike | None = None) -> Array:
        """The Y latent variables of new rows: (n_samples, n_components_)."""
        return self._project_rows(1, Y, covariates)

    def supplementary_variables(
        self, V: TableLike, coding: CodingOption = "auto"
    ) -> SupplementaryVariables:
        """Project further variables, measured on the training samples, by the transition formulas.

        Parameters
        ----------
        V : table of shape (n_samples, n_variables), or one Series
            Labelled rows that the model was not fitted on are ignored, with a warning.
        coding : str or mapping from column to str
            As for the tables of `PLSCA`. `PLSC` codes text as nominal and leaves numbers alone.

        Returns
        -------
        SupplementaryVariables
            With R's names: `x_factor_scores` (sup.fi), `y_factor_scores` (sup.fj), `x_loadings`
            (loadings.sup.X), `y_loadings` (loadings.sup.Y), `x_correlations` (cor.lx) and
            `y_correlations` (cor.ly).
        """
        block, decomposition = self._encode_supplementary(V, coding), self._fitted.decomposition
        labels, singular_values = block.encoder.labels, decomposition.singular_values.T
        unit_weights, tables = np.ones((1, block.operand.n)), {}
        x, y = decomposition.x, decomposition.y
        for name, factors, other in (("x", x, y), ("y", y, x)):
            (coordinates,), (masses,) = to_host(
                project_supplementary_variables(
                    block.operand, unit_weights, *other.transition_terms
                )
            )
            self._check_masses(block, masses, SUPPLEMENTARY_NAME, quiet=name == "y")
            tables[f"{name}_factor_scores"] = coordinates
            tables[f"{name}_loadings"] = coordinates / singular_values
            tables[f"{name}_correlations"] = correlate_variables(block.operand, factors.scores[0])
        return SupplementaryVariables(
            **{k: tabulate_components(v, labels) for k, v in tables.items()}
        )

    def outside_range(self, X: TableLike | None = None, Y: TableLike | None = None) -> pd.DataFrame:
        """The values in new rows that lie outside their variable's training range.

        Returns a row for each, with its `sample`, `variable` and `value`, and the variable's
        training `low` and `high`. Projecting such a row extrapolates.
        """
        tables = []
        for block_index, data in enumerate((X, Y)):
            if data is not None:
                table = self._select_ranged_values(
                    self._fitted.encoders[block_index],
                    self._select_variables(block_index, data),
                    "XY"[block_index],
                )
                tables.append(table.find_out_of_range(*self._fitted.ranges[block_index]))
        if not tables:
            raise InputError("Pass new rows of X, of Y, or of both.")
        return pd.concat(tables, ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """Each component's share of the inertia, and its correlation in the training samples."""
        decomposition, shares = self._fitted.decomposition, self.explained_inertia_
        columns = {"singular_value": self.singular_values_, "explained_inertia": shares}
        columns["cumulative_inertia"] = shares.cumsum()
        columns["training_correlation"] = compute_correlation(
            decomposition.x.scores, decomposition.y.scores
        )[0]
        return pd.DataFrame(columns)

    @property
    def n_components_(self) -> int:
        """The number of components fitted."""
        return self._fitted.decomposition.singular_values.shape[1]

    @property
    def singular_values_(self) -> pd.Series:
        """The strength of each component: the product of its two latent variables."""
        (values,) = self._fitted.decomposition.singular_values
        return pd.Series(values, create_component_index(len(values)), name="singular_value")

    @property
    def eigenvalues_(self) -> pd.Series:
        """The squared singular values of every dimension, fitted or not: the total inertia."""
        (values,) = self._fitted.decomposition.eigenvalues
        return pd.Series(
            values[values > 0],
            create_component_index(int(np.count_nonzero(values))),
            name="eigenvalue",
        )

    @property
    def explained_inertia_(self) -> pd.Series:
        """Each component's share of the total inertia."""
        return (self.singular_values_**2 / self.eigenvalues_.sum()).rename("explained_inertia")

    @property
    def y_variables_(self) -> pd.Index:
        """The labels of Y's columns."""
        return self._fitted.encoders[1].variables

    @property
    def x_levels_(self) -> dict[Any, list[Any]]:
        """The levels of each variable of X that is nominal, or ordered text."""
        return self._fitted.encoders[0].level_lists

    @property
    def y_levels_(self) -> dict[Any, list[Any]]:
        """The levels of each variable of Y that is nominal, or ordered text."""
        return self._fitted.encoders[1].level_lists

    @property
    def x_owners_(self) -> pd.Series:
        """The variable that each coded column of X comes from."""
        return _map_coded_columns(self._fitted.encoders[0])

    @property
    def y_owners_(self) -> pd.Series:
        """The variable that each coded column of Y comes from."""
        return _map_coded_columns(self._fitted.encoders[1])

    def _encode_block(
        self, data: TableLike, name: str, backend: Backend, coding: CodingOption | None = None
    ) -> EncodedBlock:
        """Encode X, Y, or the supplementary table with its `coding`."""
        raise NotImplementedError

    def _encode_y(self, y: TableLike, samples: SampleIndex, backend: Backend) -> EncodedBlock:
        return self._encode_block(samples.align_rows(y, "Y"), "Y", backend)

    def _encode_new_rows(
        self, encoder: Encoder, data: TableLike, name: str, fitted: Factors
    ) -> SVDOperand:
        """Encode new rows of X or Y."""
        raise NotImplementedError

    def _select_ranged_values(self, encoder: Encoder, data: TableLike, name: str) -> Table:
        """Select the variables of X or Y that have a range."""
        raise NotImplementedError

    def _fit_encoder(self, block: EncodedBlock, fitted: Factors) -> Encoder:
        return block.encoder

    def _check_masses(
        self, block: EncodedBlock, masses: Array, name: str, quiet: bool = False
    ) -> None:
        if not quiet and (masses <= 0).any():
            names = format_labels(block.encoder.labels[masses <= 0])
            emit_warning(f"In {name}, no sample has {names}, so its mass and its results are 0.")

    def _create_problem(
        self, X: TableLike, y: TableLike, groups: ColumnLike | None = None
    ) -> LabelledProblem[SVDProblem, tuple[EncodedBlock, EncodedBlock]]:
        self._require_y(y)
        component_count = self.n_components
        if component_count is not None:
            component_count = options.validate_integer(
                component_count, "n_components", 1, " or None"
            )
        backend = options.resolve_backend(self.device, X)
        x = self._encode_block(X, "X", backend)
        if x.operand.n < 2:
            raise InputError("X has 1 sample, but a model needs 2 or more.")
        samples = SampleIndex(x.operand.n, x.samples).inherit_labels(y)
        units = ResamplingUnits(x.operand.n, samples.factorize_column(groups, "groups"))
        other = self._encode_y(y, samples, backend)
        n, min_column_count = x.operand.n, min(x.operand.width, other.operand.width)
        check_memory_limit(
            4 * n * min_column_count
            + 3
            * (component_count or min(n, min_column_count))
            * (n + x.operand.width + other.operand.width),
            f"Relating {x.operand.width:,} to {other.operand.width:,} coded columns over {n:,} "
            f"samples",
            "The narrower table is held whole: use fewer of its variables, or fewer components.",
        )
        problem = SVDProblem(
            x.operand,
            other.operand,
            component_count,
            units,
            lambda: [x.data.source, other.data.source],
            other.data.compute_missing_shares,
        )
        return LabelledProblem(problem, samples, x.encoder.variables, (x, other))

    def _encode_supplementary(
        self, V: TableLike, coding: CodingOption, backend: Backend = HOST
    ) -> EncodedBlock:
        samples = self._fitted.samples
        rows = samples.align_rows(drop_further_samples(V, samples), "V")
        return self._encode_block(rows, SUPPLEMENTARY_NAME, backend, coding)

    def _fit_problem(
        self, labelled: LabelledProblem[SVDProblem, tuple[EncodedBlock, EncodedBlock]]
    ) -> Self:
        (x, y), requested_count = labelled.encoding, labelled.problem.n_components
        if labelled.variables is not x.encoder.variables:  # a Pipeline has named them
            x = replace(x, encoder=replace(x.encoder, variables=labelled.variables))
        decomposition = to_host(labelled.problem.fit_decomposition())
        H = np.count_nonzero(decomposition.singular_values)
        if H == 0:
            raise InputError(f"No component can be fitted: {_explain_zero_rank(x, y)}.")
        self._check_masses(x, decomposition.x.masses[0], "X")
        self._check_masses(y, decomposition.y.masses[0], "Y")
        if requested_count is not None and requested_count > H:
            emit_warning(
                f"Only {H} of the {requested_count} requested components could be fitted: that is "
                f"the rank."
            )
        encoders = self._fit_encoder(x, decomposition.x), self._fit_encoder(y, decomposition.y)
        has_names, ranges = (x.has_names, y.has_names), (x.ranges, y.ranges)
        adjustment = _record_adjustment(labelled.covariate_coding, decomposition)
        self._record = DescriptiveFit(
            labelled.samples, encoders, has_names, ranges, decomposition, adjustment
        )
        return self

    def _get_factors(self, block_index: int) -> Factors:
        decomposition = self._fitted.decomposition
        return decomposition.y if block_index else decomposition.x

    def _select_variables(self, block_index: int, data: TableLike) -> Any:
        expected = (
            self._fitted.encoders[block_index].variables
            if self._fitted.has_names[block_index]
            else None
        )
        return select_variables(data, expected, "XY"[block_index])

    def _encode_new_block(self, block_index: int, data: TableLike) -> SVDOperand:
        encoder, factors = self._fitted.encoders[block_index], self._get_factors(block_index)
        selected = self._select_variables(block_index, data)
        return self._encode_new_rows(encoder, selected, "XY"[block_index], factors)

    def _project_rows(
        self, block_index: int, data: TableLike, covariates: TableLike | None
    ) -> Array:
        new, factors = self._encode_new_block(block_index, data), self._get_factors(block_index)
        scores, adjustment = to_host(project_rows(new, factors)).T, self._fitted.adjustment
        basis = compute_new_basis(adjustment, covariates, get_new_samples(data, new.n))
        if basis is None or adjustment is None:
            return scores
        return scores - basis.T @ (adjustment.y_effects if block_index else adjustment.x_effects)

    def _create_tested_tables(self, labelled: LabelledProblem) -> VariableTestTables:
        return create_descriptive_tables(labelled)

    def _prepare_bootstrap(
        self, supplementary: TableLike | None, coding: CodingOption
    ) -> tuple[Callable[[SVDProblem], SVDProblem], dict[str, pd.DataFrame]]:
        tables = {}
        if supplementary is not None:
            projected = self.supplementary_variables(supplementary, coding)
            tables = {f"supplementary_{name}": table for name, table in vars(projected).items()}

        @cache
        def encode_on(backend: Backend) -> SVDOperand | None:
            return (
                None
                if supplementary is None
                else self._encode_supplementary(supplementary, coding, backend).operand
            )

        def fix_choices(problem: SVDProblem) -> SVDProblem:
            return replace(
                problem, n_components=self.n_components_, supplementary=encode_on(problem.backend)
            )

        return fix_choices, tables


def get_new_samples(data: TableLike, count: int) -> SampleIndex:
    """Return the labels of the `count` new rows in `data`."""
    labels = data.samples if isinstance(data, Table) else None
    return SampleIndex(count, labels).inherit_labels(data)


def _record_adjustment(
    coding: CovariateCoding | None, decomposition: Decomposition
) -> CovariateAdjustment | None:
    basis, x, y = decomposition.basis, decomposition.x.effects, decomposition.y.effects
    if coding is None or basis is None or x is None or y is None:
        return None
    return CovariateAdjustment(coding, basis, x[0].T, y[0].T)


def _explain_zero_rank(x: EncodedBlock, y: EncodedBlock) -> str:
    for block, name in ((y, "Y"), (x, "X")):
        if not block.operand.label_rows().any():
            return f"{name} is constant, in {format_labels(block.encoder.variables)}"
    return "the two tables are exactly unrelated"


def _map_coded_columns(encoder: BlockEncoder) -> pd.Series:
    return pd.Series(encoder.variables[encoder.variable_indices], encoder.labels, name="variable")
