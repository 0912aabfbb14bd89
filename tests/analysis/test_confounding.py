"""Associations with covariates are tested at the level of the groups."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

from crossblock.analysis.confounding import compute_associations

GROUPS = pd.Series(np.arange(60) // 5)


def test_repeated_rows_give_the_pvalue_of_the_groups():
    age, score = np.random.default_rng(0).normal(size=(2, 12))
    covariates, scores = pd.DataFrame({"age": age[GROUPS]}), pd.DataFrame({"t": score[GROUPS]})
    table = compute_associations(covariates, scores, groups=GROUPS)
    assert table["pvalue"].item() == pytest.approx(pearsonr(age, score).pvalue)


def test_an_association_inside_the_groups():
    target = pd.Series(np.tile(list("aabbb"), 12), name="treatment")
    covariates = pd.DataFrame({"batch": np.tile([1, 1, 1, 2, 2], 12)})
    table = compute_associations(covariates, pd.DataFrame(index=GROUPS.index), target, GROUPS)
    assert table["pvalue"].item() < 1e-4
