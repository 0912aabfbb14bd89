"""Testing whether a covariate, such as age or batch, confounds a model's result."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc
lazy from scipy import stats

from crossblock.data.conversion import is_numeric
from crossblock.models.coding.levels import MAX_AUTO_LEVEL_COUNT


def covariate_table(
    covariates: pd.DataFrame,
    scores: pd.DataFrame,
    target: pd.Series | pd.DataFrame | None = None,
    *,
    independent: bool = True,
) -> pd.DataFrame:
    """The association of each covariate with the target and with each column of scores.

    Two columns of numbers get Pearson's r, and numbers against levels the correlation ratio eta,
    both with an F test. Two columns of levels get Cramer's V, with a chi-squared test. A covariate
    of at most 10 distinct integers is nominal: batches 1, 2 and 3 need not differ in that order.

    Parameters
    ----------
    covariates, scores, target : tables with the same index
        Each pair of columns is compared on the samples that have both.
    independent : bool
        False where subjects have several rows. The tests would not hold, so `pvalue` is missing.

    Returns
    -------
    DataFrame
        Indexed by covariate, with the columns `with`, `measure`, `association`, `pvalue` and
        `n_samples`. The association with a constant column is missing.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> scores = cb.PLSDA(1).fit(X.drop(columns="ash"), y).x_scores_
    >>> table = covariate_table(X[["ash"]], scores, y)
    >>> table[["with", "measure", "association"]].round(2).to_numpy().tolist()
    [['cultivar', 'eta', 0.36], [1, 'r', -0.01]]
    """
    others = [*(() if target is None else pd.DataFrame(target).items()), *scores.items()]
    rows = []
    for name, covariate in covariates.items():
        if _is_integer_factor(covariate):
            covariate = covariate.astype("category")
        for other_name, other in others:
            is_complete = covariate.notna() & other.notna()
            measure, value, pvalue = _measure_association(
                covariate[is_complete], other[is_complete]
            )
            pvalue = pvalue if independent else np.nan
            rows.append((name, other_name, measure, value, pvalue, int(is_complete.sum())))
    columns = ["covariate", "with", "measure", "association", "pvalue", "n_samples"]
    return pd.DataFrame(rows, columns=columns).set_index("covariate")


def _is_integer_factor(column: pd.Series) -> bool:
    values = column.dropna()
    # With a level for nearly every sample, eta would be near 1 whatever the data.
    max_level_count = min(MAX_AUTO_LEVEL_COUNT, len(values) // 2)
    return (
        is_numeric(column) and values.nunique() <= max_level_count and bool((values % 1 == 0).all())
    )


def _measure_association(a: pd.Series, b: pd.Series) -> tuple[str, float, float]:
    a, b = sorted([a, b], key=is_numeric)
    measure = "r" if is_numeric(a) else "eta" if is_numeric(b) else "V"
    if min(a.nunique(), b.nunique()) < 2:
        return measure, np.nan, np.nan
    if measure == "V":
        counts = stats.contingency.crosstab(pd.factorize(a)[0], pd.factorize(b)[0]).count
        pvalue = stats.chi2_contingency(counts, correction=False).pvalue
        return measure, stats.contingency.association(counts), pvalue
    if measure == "r":
        value, model_df = a.corr(b), 1
    else:
        value, model_df = b.groupby(a).transform("mean").std() / b.std(), a.nunique() - 1
    residual_df = len(a) - model_df - 1
    # A perfect association has an infinite F. Without residual degrees of freedom, p is NaN.
    f_statistic = value**2 / model_df * residual_df / (1 - value**2) if abs(value) < 1 else np.inf
    return measure, value, fdtrc(model_df, residual_df, f_statistic)
