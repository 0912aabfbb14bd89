"""Covariates that could explain a model's result."""

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import fdtrc

from crossblock.analysis.columns import Target, encode_columns
from crossblock.data.conversion import is_numeric
from crossblock.errors import format_labels
from crossblock.validation.covariates import covariate_table
from crossblock.validation.verdict import SIGNIFICANCE_LEVEL


def compute_associations(
    covariates: pd.DataFrame,
    scores: pd.DataFrame,
    target: Target | None = None,
    groups: pd.Series | None = None,
) -> pd.DataFrame:
    """Compute `covariate_table`, with p-values that account for `groups`."""
    table = covariate_table(covariates, scores, target)
    if groups is None or groups.is_unique:
        return table
    others, pvalues = dict([*pd.DataFrame(target).items(), *scores.items()]), []
    for name, other_name, measure in zip(table.index, table["with"], table["measure"], strict=True):
        covariate, other = covariates[name], others[other_name]
        if measure == "V" or (measure == "eta" and is_numeric(other)):
            covariate = covariate.astype("category")
        rows = (covariate.notna() & other.notna()).to_numpy()
        pvalues.append(_test_grouped(covariate[rows], other[rows], groups[rows]))
    return table.assign(pvalue=pvalues)


def _test_grouped(first: pd.Series, second: pd.Series, groups: pd.Series) -> float:
    """Test the group means, and the deviations from them, with a Bonferroni correction."""
    if min(first.nunique(), second.nunique()) < 2:
        return np.nan
    codes, levels = pd.factorize(groups)
    between, within = [], []
    for column in (first, second):
        values = encode_columns(column)
        values = (values - values.mean(axis=0)) / values.std(axis=0).max()
        means = pd.DataFrame(values).groupby(codes).mean().to_numpy()
        between.append(means - means.mean(axis=0))
        within.append(values - means[codes])
    tests = _test_pillai(between, len(levels) - 1), _test_pillai(within, len(codes) - len(levels))
    pvalues = [pvalue for pvalue in tests if not np.isnan(pvalue)]
    return min(1, len(pvalues) * min(pvalues)) if pvalues else np.nan


def _test_pillai(matrices: list[np.ndarray], degrees_of_freedom: int) -> float:
    """The p-value of Pillai's trace for two centered matrices, or NaN if one is zero."""
    if min(np.abs(matrix).max() for matrix in matrices) < 1e-9:
        return np.nan
    first, second = (orth(matrix, 1e-9) for matrix in matrices)
    min_rank, max_rank = sorted([first.shape[1], second.shape[1]])
    if degrees_of_freedom <= max_rank:
        return np.nan
    explained = ((first.T @ second) ** 2).sum() / min_rank
    numerator, denominator = min_rank * max_rank, min_rank * (degrees_of_freedom - max_rank)
    statistic = explained / max(1 - explained, 1e-300) * denominator / numerator
    return float(fdtrc(numerator, denominator, statistic))


def describe_target_confounding(table: pd.DataFrame, scores: pd.DataFrame) -> str | None:
    """Name the covariates of `table` that are associated with the target, if there are any."""
    associated = table[
        ~table["with"].isin(scores.columns) & (table["pvalue"] <= SIGNIFICANCE_LEVEL)
    ]
    return _describe_confounders("The target is", associated)


def describe_shared_confounding(table: pd.DataFrame, component_count: int) -> str | None:
    """Name the covariates that are associated with both latent variables of one component.

    The scores in `table` are named ``x_component_1``, ``y_component_1`` and so on.
    """
    for component in range(1, component_count + 1):
        pair = table[table["with"].isin([f"{side}_component_{component}" for side in "xy"])]
        # The later components share one significance level, as there may be many.
        level = SIGNIFICANCE_LEVEL if component == 1 else SIGNIFICANCE_LEVEL / component_count
        is_associated = (pair["pvalue"] <= level).groupby(level=0).transform("all")
        if is_associated.any():
            subject = f"The latent variables of both X and Y on component {component} are"
            return _describe_confounders(subject, pair[is_associated.to_numpy()])
    return None


def _describe_confounders(subject: str, associated: pd.DataFrame) -> str | None:
    if associated.empty:
        return None
    strongest = associated.iloc[associated["pvalue"].argmin()]
    figures = "{measure} {association:.2f}, p = {pvalue:.2g}".format_map(strongest)
    return (
        f"{subject} associated with {format_labels(associated.index.unique())} "
        f"('{strongest.name}': {figures}), so what the model finds may reflect that instead."
    )
