"""Example data. Nothing is downloaded."""

from importlib.resources import files

import numpy as np
import pandas as pd
lazy from sklearn import datasets as sklearn_datasets

__all__ = ["load_election", "load_wine", "make_genotypes"]

_PLACEMENTS = [
    "extremely liberal",
    "liberal",
    "slightly liberal",
    "moderate",
    "slightly conservative",
    "conservative",
    "extremely conservative",
]
_ANSWERS = {
    "education": [
        "grades 1-8",
        "some high school",
        "high school",
        "some college",
        "college",
        "master's",
        "PhD",
    ],
    "party": [
        "strong Democrat",
        "weak Democrat",
        "leans Democrat",
        "independent",
        "leans Republican",
        "weak Republican",
        "strong Republican",
    ],
    "vote": ["Clinton", "Dole"],
    "self_placement": _PLACEMENTS,
    "clinton_placement": _PLACEMENTS,
    "dole_placement": _PLACEMENTS,
}


def load_wine() -> tuple[pd.DataFrame, pd.Series]:
    """13 chemical measurements of 178 Italian wines, and the cultivar of each.

    From M. Forina and colleagues (PARVUS, Genoa), through the UCI Machine Learning Repository, as
    scikit-learn ships it.

    Examples
    --------
    >>> X, y = load_wine()
    >>> X.shape, y.nunique()
    ((178, 13), 3)
    """
    X, y = sklearn_datasets.load_wine(return_X_y=True, as_frame=True)
    ids = pd.Index([f"wine {number}" for number in X.index + 1], name="id")
    return X.set_axis(ids), ("cultivar " + (y + 1).astype(str)).set_axis(ids).rename("cultivar")


def load_election() -> pd.DataFrame:
    """944 respondents of the 1996 American National Election Study.

    From the American National Election Studies (electionstudies.org); public domain. This is the
    extract that statsmodels carries, with its columns renamed and its codes spelled out.

    Returns
    -------
    DataFrame
        `age` in years; `education`; `income`, the household's bracket from 1 (under $3,000) to 24
        ($105,000 and over); `population` of the place, in thousands; `tv_news`, times a week;
        `party` identification; expected `vote`; and where the respondent puts themselves, Clinton
        and Dole between liberal and conservative: `self_placement`, `clinton_placement` and
        `dole_placement`. Answers in words are ordered categoricals.

    Examples
    --------
    >>> load_election()["vote"].value_counts().to_dict()
    {'Clinton': 551, 'Dole': 393}
    """
    with (files(__name__) / "election.csv").open() as file:
        table = pd.read_csv(file, index_col="id")
    for name, answers in _ANSWERS.items():
        table[name] = pd.Categorical.from_codes(table[name], answers, ordered=True)
    return table


def make_genotypes(
    n_samples: int = 500,
    n_snps: int = 2000,
    n_items: int = 10,
    *,
    n_causal: int = 20,
    missing: float = 0.0,
    random_state: int | None = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulated genotypes, and five-point items that share one trait with the first SNPs.

    Parameters
    ----------
    n_samples, n_snps, n_items : int
    n_causal : int
        The number of leading SNPs that explain half of the trait's variance; 0 gives pure noise.
    missing : float
        The fraction of genotype calls that are missing.

    Returns
    -------
    genotypes : DataFrame of shape (n_samples, n_snps)
        Counts of the minor allele, whose frequency is from 0.05 to 0.5. The SNPs are independent.
        They are int8, or float32 with NaN if calls are missing.
    items : DataFrame of shape (n_samples, n_items)

    Examples
    --------
    >>> import crossblock as cb
    >>> genotypes, items = make_genotypes(400, 100, n_causal=4)
    >>> contributions = cb.PLSCA().fit(genotypes, items).x_contributions_[1]
    >>> contributions.idxmax().split(".")[0] in genotypes.columns[:4]
    True
    """
    rng = np.random.default_rng(random_state)
    frequency = rng.uniform(0.05, 0.5, n_snps).astype(np.float32)
    counts = np.empty((n_samples, n_snps), np.float32 if missing else np.int8)
    for row in counts:
        row[:] = (rng.random((2, n_snps), np.float32) < frequency).sum(axis=0, dtype=np.int8)
    causal_frequency = frequency[:n_causal]
    standardized = (counts[:, :n_causal] - 2 * causal_frequency) / np.sqrt(
        2 * causal_frequency * (1 - causal_frequency) * len(causal_frequency)
    )
    trait = standardized.sum(axis=1) + rng.normal(size=n_samples)
    answers = trait[:, None] + rng.normal(size=(n_samples, n_items))
    for row in counts if missing else ():
        row[rng.random(n_snps, np.float32) < missing] = np.nan
    ids = pd.Index([f"S{i + 1}" for i in range(n_samples)], name="id")
    items = 1 + np.digitize(answers / answers.std(), [-1.2, -0.4, 0.4, 1.2])
    return (
        pd.DataFrame(counts, ids, [f"snp{j + 1}" for j in range(n_snps)], copy=False),
        pd.DataFrame(items, ids, [f"item{j + 1}" for j in range(n_items)]),
    )
