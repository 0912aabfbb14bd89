"""Rows that are not independent, and so must be held out and permuted together."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from crossblock.analysis.columns import (
    Target,
    encode_columns,
    is_integer_valued,
    is_subject_name,
    load_columns,
    normalize_name,
)
from crossblock.analysis.preparation.near_copies import MIN_COLUMN_COUNT, find_near_copies
from crossblock.core.arrays import sample_indices
from crossblock.data.conversion import is_numeric
from crossblock.data.dataset import Block
from crossblock.models.covariates.coding import CovariateCoding

MAX_COLUMN_COUNT, MIN_SAMPLED_COLUMNS, MAX_CELL_COUNT = 200, 8, 2_000_000
# Above this row count, only columns are examined: neither sample IDs nor near-copies.
MAX_SEARCHED_ROWS = 200_000
MIN_GROUP_COUNT = 5
# The mean cosine of two rows of one group must exceed that of other rows by MIN_SIMILARITY, and by
# MIN_Z_SCORE standard errors. A column that is named like an identifier needs less evidence.
MIN_SIMILARITY, MIN_Z_SCORE, MIN_NAMED_Z_SCORE = 0.05, 4.0, 2.5
# Groups that are larger than their count are usually sites, unless they are this similar.
MIN_LARGE_GROUP_SIMILARITY = 0.7
_FACTOR_NAME = re.compile(
    r"\b(site|cent(er|re)|hospital|clinic|country|region|city|batch|plate|sex|gender|age|visit"
    r"|time ?(point)?|day|week|month|year|date|dose|operator|instrument|varietal|variety"
    r"|cultivar|species|breed|type|category|class|diagnosis|treatment|condition|tissue)\b"
)
# The last field, the last two fields, a letter or a replicate number, and the first field.
_ID_AFFIXES = (
    r"[_\-. ]+[^_\-. ]+$",
    r"([_\-. ]+[^_\-. ]+){2}$",
    r"(?i)(\d)([a-f]|(r|rep|v|t|scan)\d+)$",
    r"^[^_\-. ]+[_\-. ]+",
)


@dataclass(frozen=True)
class Replicates:
    """The groups that `find_replicates` found."""

    groups: pd.Series
    """An integer label for each row."""
    evidence: str
    """What the rows of a group have in common, as the predicate of a sentence."""

    def format_note(self) -> str:
        sizes = self.groups.value_counts().loc[lambda counts: counts > 1]
        return (
            f"{sizes.sum():,} samples in {len(sizes):,} {'set' if len(sizes) == 1 else 'sets'} "
            f"{self.evidence}, so each set is held out and permuted together."
        )


def find_replicates(
    tables: Sequence[Block],
    descriptors: pd.DataFrame | None = None,
    target: Target | None = None,
    covariates: pd.DataFrame | None = None,
) -> Replicates | None:
    """Group the rows that share a subject and resemble each other, or that are near-copies.

    Parameters
    ----------
    tables : sequence of tables with the same index
        The measurements. The index holds the sample IDs.
    descriptors : DataFrame, optional
        Columns that are not fitted, one of which may identify the subject.
    target : Series or DataFrame, optional
        Classes or responses. Resemblance that they explain is not evidence of replication.
    covariates : DataFrame, optional
        Those that the model is adjusted for. Nor is the resemblance of the samples of a batch.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> find_replicates([X], target=y) is None
    True
    >>> find_replicates([pd.concat([X, X], ignore_index=True)]).groups.nunique()
    178
    """
    index = tables[0].index
    candidates = list(_generate_candidates(index, pd.DataFrame(descriptors)))
    if not candidates and len(index) > MAX_SEARCHED_ROWS:
        return None
    values = np.hstack([_sample_columns(table, len(tables)) for table in tables])
    features = _standardize_ranks(values)
    if covariates is not None:
        features = _remove_covariates(features, covariates)
    pairs, evidence, name = [], [], "replicate set"
    if subject := _select_subject(candidates, features, target):
        first_rows = np.unique(subject.codes, return_index=True)[1]
        pairs.append(np.column_stack([np.arange(len(index)), first_rows[subject.codes]]))
        evidence.append(f"share {subject.description} and resemble each other")
    copies = _find_copied_rows(values, features, target)
    if subject:
        first, second = subject.codes[copies].T
        copies = copies[first != second]
        name = subject.name
    if len(copies):
        pairs.append(copies)
        evidence.append("are near-copies of each other")
    if not pairs:
        return None
    groups = pd.Series(_label_components(np.concatenate(pairs), len(index)), index, name=name)
    return Replicates(groups, ", or ".join(evidence))


@dataclass(frozen=True)
class _Candidate:
    """A labelling of the rows that could identify the subjects. Numbers are coded in order."""

    name: str
    description: str
    codes: np.ndarray
    is_numeric: bool


def _generate_candidates(index: pd.Index, descriptors: pd.DataFrame) -> Iterator[_Candidate]:
    labellings = [
        (str(name), f"a value of '{name}'", column)
        for name, column in descriptors.items()
        if (is_integer_valued(column) or not is_numeric(column))
        and (is_subject_name(name) or not _FACTOR_NAME.search(normalize_name(name)))
    ]
    if len(index) <= MAX_SEARCHED_ROWS and index.dtype.kind not in "iuf":
        ids = index.astype(str).to_series()
        for affix in _ID_AFFIXES:
            stems = ids.str.replace(affix, r"\1" if r"(\d)" in affix else "", regex=True)
            labellings.append(("sample ID stem", "the stem of their IDs", stems))
    for name, description, column in labellings:
        codes, levels = pd.factorize(column, sort=is_numeric(column))
        is_missing = codes < 0
        codes[is_missing] = len(levels) + np.arange(is_missing.sum())
        if len(levels) >= MIN_GROUP_COUNT and codes.max() + 1 < len(index):
            yield _Candidate(name, description, codes, is_numeric(column))


def _remove_covariates(features: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
    basis = CovariateCoding.from_frame(covariates).encode_frame(covariates).full_basis
    residuals = basis.compute_residuals(np.nan_to_num(features).T[None])[0].T
    return np.where(np.isnan(features), np.nan, residuals).astype(features.dtype)


def _sample_columns(table: Block, table_count: int) -> np.ndarray:
    count = max(MIN_SAMPLED_COLUMNS, min(MAX_COLUMN_COUNT, MAX_CELL_COUNT // len(table)))
    frame = load_columns(table, table.columns[sample_indices(table.shape[1], count // table_count)])
    text = frame.select_dtypes(exclude="number")
    codes = {name: pd.factorize(column)[0] for name, column in text.items()}
    coded = pd.DataFrame(codes, frame.index).replace(-1, np.nan)
    return np.hstack([frame.select_dtypes("number").to_numpy(float), coded.to_numpy(float)])


def _standardize_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks do not depend on the units, the skew or the outliers. Constant columns are dropped."""
    ranks = pd.DataFrame(values).rank()
    ranks = ranks.loc[:, ranks.std() > 0]
    return ((ranks - ranks.mean()) / ranks.std()).to_numpy(np.float32)


def _select_subject(
    candidates: list[_Candidate], features: np.ndarray, target: Target | None
) -> _Candidate | None:
    if not candidates or not features.size:
        return None
    residuals = np.nan_to_num(features).astype(float)
    if target is not None:
        responses = pd.DataFrame(target).apply(lambda y: y.rank(pct=True) if is_numeric(y) else y)
        design = np.column_stack([np.ones(len(features)), encode_columns(responses)])
        residuals -= design @ np.linalg.lstsq(design, residuals)[0]
    residuals[np.isnan(features)] = 0
    directions = residuals / np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-6)
    z_scores = [_score_candidate(candidate, directions) for candidate in candidates]
    return candidates[np.argmax(z_scores)] if max(z_scores) > 0 else None


def _score_candidate(candidate: _Candidate, directions: np.ndarray) -> float:
    """The z-score of the similarity inside the candidate's groups, or 0 if it is insufficient."""
    codes, row_count = candidate.codes, len(directions)
    sizes = np.bincount(codes)
    sums = sparse.csr_array((np.ones(row_count), (codes, np.arange(row_count)))) @ directions
    pair_count = (sizes * (sizes - 1)).sum() / 2
    similarity = ((sums**2).sum() - (directions**2).sum()) / 2 / pair_count
    sampled = directions[sample_indices(row_count, 300)]
    cosines = (sampled @ sampled.T)[np.triu_indices(len(sampled), 1)]
    baseline, is_named = cosines.mean(), is_subject_name(candidate.name)
    if candidate.is_numeric and not is_named:
        # Rows with adjacent values of a measurement are as similar as rows with equal values.
        baseline = max(baseline, (sums[1:] * sums[:-1]).sum() / (sizes[1:] @ sizes[:-1]))
    excess = similarity - baseline
    z_score = excess * np.sqrt(pair_count) / max(cosines.std(), 1e-6)
    has_large_groups = np.median(sizes[codes]) > len(sizes) and not is_named
    min_excess = MIN_LARGE_GROUP_SIMILARITY if has_large_groups else MIN_SIMILARITY
    min_z_score = MIN_NAMED_Z_SCORE if is_named else MIN_Z_SCORE
    is_sufficient = excess >= min_excess and z_score >= min_z_score and sizes.max() < row_count / 2
    return float(z_score) if is_sufficient else 0.0


def _find_copied_rows(
    values: np.ndarray, features: np.ndarray, target: Target | None
) -> np.ndarray:
    if len(values) > MAX_SEARCHED_ROWS or not _is_informative(features):
        return np.empty((0, 2), int)
    # Respondents who give one answer to every item are equal without being replicates.
    medians = pd.DataFrame(values).median(axis=1).to_numpy()[:, None]
    rows = np.flatnonzero((np.abs(values - medians) > 0).sum(axis=1) >= MIN_COLUMN_COUNT - 1)
    pairs = rows[find_near_copies(features[rows])]
    if isinstance(target, pd.Series) and not is_numeric(target):
        # A set that contains most of a class is that class's cluster.
        sets, classes = _label_components(pairs, len(values)), pd.factorize(target)[0]
        member_counts = pd.Series(sets).groupby([sets, classes]).transform("size").to_numpy()
        is_cluster = member_counts > np.bincount(classes)[classes] / 2
        is_in_cluster = np.isin(sets[pairs[:, 0]], sets[is_cluster])
        pairs = pairs[~is_in_cluster]
    return pairs


def _is_informative(features: np.ndarray) -> bool:
    """Whether two independent rows are unlikely to be equal, unlike answers to a few items."""
    if features.shape[1] < MIN_COLUMN_COUNT:
        return False
    sampled = np.nan_to_num(features[sample_indices(len(features), 1000)])
    counts = [np.unique(column, return_counts=True)[1] for column in sampled.T]
    if sum(len(levels) > 10 and levels.max() < len(sampled) / 2 for levels in counts) >= 5:
        return True
    entropy = np.mean([-np.log(((levels / len(sampled)) ** 2).sum()) for levels in counts])
    covariance = sampled.T @ sampled
    effective_column_count = np.trace(covariance) ** 2 / (covariance**2).sum()
    return bool(entropy * effective_column_count >= 2 * np.log(len(features)) + 5)


def _label_components(pairs: np.ndarray, row_count: int) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (row_count, row_count))
    return np.asarray(connected_components(graph, directed=False)[1])
