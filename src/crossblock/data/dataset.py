"""The input of an analysis: blocks of variables, and what is known about their samples."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, cast

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.preprocessing.missing_values import count_missing
from crossblock.core.sources import FULL_SLICE, to_dense
from crossblock.data.import_log import ImportLog
from crossblock.data.table import Table, get_labels

type FilePath = str | Path
type Selector = str | Sequence[str]
type Coding = str | dict[str, str]
type Levels = Mapping[Hashable, Sequence[str] | pd.CategoricalDtype]
type Block = pd.DataFrame | StoredFrame
type ColumnScreen = Callable[[Block, pd.Series | pd.DataFrame | None, Collection[str]], list[str]]


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """The roles of columns, samples and further files in `load_dataset`.

    A selector is a string, or a sequence of strings, of comma-separated names, patterns (``QC*``)
    and ranges (``first:last``).

    Attributes
    ----------
    task : {"classification", "regression", "association"}, optional
        By default association without a `target`; classification if the target holds text or
        `classes` is given; otherwise regression.
    target : selector
        The column of classes, or the responses, from any file.
    classes : selector
        The classes to fit; by default all. With `variables`, the saved model's classes.
    include : selector
        The columns of X. One that is named, and not only matched, is fitted even if it has another
        role or is in a metadata file.
    exclude, drop_samples : selector
        Columns and samples to leave out.
    qc : selector
        With a `target`: the pooled QC samples, as a class, as sample IDs, or as ``COLUMN=LABEL``.
    where : str or sequence of str
        Conditions that every sample must satisfy, such as ``"Matrix=serum"`` or ``"age>=18"``.
    test_set : str or sequence of str
        With a `target`: conditions that the samples of the test set satisfy, such as
        ``"cohort=validation"``. They become `Dataset.new`.
    variables_where : str or sequence of str
        Conditions on the variables' annotations, such as ``"QC_RSD<20"``.
    label_by : str, optional
        The annotation that labels the variables: by default a name-like one. ``"none"`` keeps IDs.
    screen : callable, optional
        Takes a block, its target and the explicitly named columns; returns columns to leave out.
    groups, strata : str, optional
        A column of labels each. Samples without a label are left out.
    covariates : selector
        Columns to relate to the results. They are not fitted.
    adjust : selector
        Covariates to adjust the model for. Samples that lack one are left out.
    cells : selector
        For association: the columns of group and condition. Without `y` and `y_columns` there is no
        block Y, as mean-centred PLSC needs. Samples that lack a label are left out.
    color_by : str, optional
        The column that colours the samples in figures.
    y, supplementary : str or Path, optional
        For association: the files of these blocks. By default Y comes from the first file, and
        supplementary variables from any file.
    x_columns, y_columns, supplementary_columns : selector
        For association: each block's columns; by default those of its file without another role.
    x_coding, y_coding, supplementary_coding : str or sequence of str
        Items such as ``ordinal``, ``fruity:hedonic=ordinal`` and ``q*=never<often<always``.
    keep_empty_samples : bool
        For association: whether to keep samples without values in X or in Y, as PLSCA does.
    new : str or Path, optional
        A file of further samples, to project but not to fit.
    variable_groups : str or Path, optional
        A file of each variable's name and its group.
    variables : sequence, optional
        A saved model's variables, which become X. Every sample is kept, in the file's order.
    levels : mapping
        With `variables`: the training labels of each text variable, or its ordered dtype.
    checkboxes : collection
        With `variables`: those in which an empty cell is 0, as `Dataset.checkboxes` lists them.
    covariate_labels : mapping
        With `variables`: the model's covariates, each with its labels if they are text.
    cell_labels : mapping
        With `variables`: the columns of the model's cells, each with its labels.
    quantities : sequence of str
        With `variables`: the quantities that the model was fitted on, such as ``"iBAQ"``.
    samples : sequence, optional
        A saved model's sample IDs. The file's columns become the supplementary block.
    """

    task: Literal["classification", "regression", "association"] | None = None
    target: Selector = ()
    classes: Selector = ()
    include: Selector = ()
    exclude: Selector = ()
    drop_samples: Selector = ()
    qc: Selector = ()
    where: str | Sequence[str] = ()
    test_set: str | Sequence[str] = ()
    variables_where: str | Sequence[str] = ()
    label_by: str | None = None
    screen: ColumnScreen | None = None
    groups: str | None = None
    strata: str | None = None
    covariates: Selector = ()
    adjust: Selector = ()
    cells: Selector = ()
    color_by: str | None = None
    y: FilePath | None = None
    supplementary: FilePath | None = None
    x_columns: Selector = ()
    y_columns: Selector = ()
    supplementary_columns: Selector = ()
    x_coding: Selector = ()
    y_coding: Selector = ()
    supplementary_coding: Selector = ()
    keep_empty_samples: bool = False
    new: FilePath | None = None
    variable_groups: FilePath | None = None
    variables: Sequence[Hashable] | None = None
    levels: Levels = field(default_factory=dict)
    checkboxes: Collection[Hashable] = ()
    covariate_labels: Mapping[Hashable, Sequence[str]] = field(default_factory=dict)
    quantities: Sequence[str] = ()
    samples: Sequence[Hashable] | None = None
    cell_labels: Mapping[Hashable, Sequence[str]] = field(default_factory=dict)

    @property
    def has_y(self) -> bool:
        """Whether an association has a block Y."""
        return not self.cells or self.y is not None or bool(self.y_columns)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `load_dataset` returns. The blocks and every table of samples share one index.

    Attributes
    ----------
    blocks : mapping of str to DataFrame or Table
        ``"X"``, and for association ``"Y"`` and ``"supplementary"``. Missing values are NaN. The
        numbers of a large file stay on disk.
    target : Series or DataFrame, optional
        Class labels as text, or numbers: a DataFrame for several responses.
    groups, strata, covariates, color_by : Series or DataFrame, optional
        The columns with these roles.
    adjusted_covariates : DataFrame, optional
        The columns of `ColumnRoles.adjust`: the `covariates` argument of a model's `fit`.
    cells : DataFrame, optional
        The columns of `ColumnRoles.cells`.
    sample_metadata : DataFrame
        The columns of all files that are not in X, Y or the target: up to 1,000 per file, and no
        numbers that stay on disk. It has no columns for a saved model's input.
    variable_annotations : mapping of str to DataFrame
        For a block, a row for each variable with the columns that describe it, such as m/z.
    variable_labels : mapping of str to Series
        For a block with labels, a distinct one for each variable. Results show them for the IDs.
    codings : mapping
        For association: each block's coding, as the models take it.
    band_starts : list of str
        The variables of X that directly follow omitted columns.
    variable_groups : Series, optional
        The group of each variable of X.
    included : list of str
        The columns that `ColumnRoles.include` names. They must stay in X.
    new, other_classes : Dataset, optional
        Samples to project: those of `ColumnRoles.new`, and of classes not in `ColumnRoles.classes`.
    qc : DataFrame or Table, optional
        The rows of X of the pooled QC samples, which are not fitted.
    block_variables : mapping of str to Index
        For a multiblock model: each block's variables, which X has as ``"block:variable"``.
    roles : ColumnRoles
    log : ImportLog
        What was read, left out, renamed or missing. Print it.
    """

    blocks: Mapping[str, Block]
    target: pd.Series | pd.DataFrame | None = None
    groups: pd.Series | None = None
    strata: pd.Series | None = None
    covariates: pd.DataFrame | None = None
    color_by: pd.Series | None = None
    sample_metadata: pd.DataFrame = field(default_factory=pd.DataFrame)
    variable_annotations: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    codings: Mapping[str, Coding] = field(default_factory=dict)
    band_starts: list[str] = field(default_factory=list)
    variable_groups: pd.Series | None = None
    included: list[str] = field(default_factory=list)
    new: Dataset | None = None
    other_classes: Dataset | None = None
    roles: ColumnRoles = field(default_factory=ColumnRoles)
    log: ImportLog = field(default_factory=ImportLog)
    qc: Block | None = None
    block_variables: Mapping[str, pd.Index] = field(default_factory=dict)
    variable_labels: Mapping[str, pd.Series] = field(default_factory=dict, kw_only=True)
    adjusted_covariates: pd.DataFrame | None = None
    cells: pd.DataFrame | None = None

    @property
    def X(self) -> Block:
        """The first argument of a model's `fit`."""
        return self.blocks["X"]

    @property
    def y(self) -> pd.Series | Block | None:
        """The second argument of a model's `fit`: the block Y, the target, or else the cells."""
        return self.blocks.get("Y", self.cells if self.target is None else self.target)

    @property
    def checkboxes(self) -> list[str]:
        """The variables in which an empty cell was read as an unchecked checkbox."""
        return list(dict.fromkeys(self.log.get_names("checkboxes")))

    def __repr__(self) -> str:
        sizes = (f"{name} {b.shape[0]:,} x {b.shape[1]:,}" for name, b in self.blocks.items())
        return f"<Dataset: {', '.join(sizes)}>"


class StoredFrame(Table):
    """A `Table` on disk, with the part of a DataFrame's interface that joining files requires."""

    @property
    def index(self) -> pd.Index:
        return get_labels(self.samples, self.shape[0])

    @property
    def columns(self) -> pd.Index:
        return get_labels(self.variables, self.shape[1])

    @property
    def dtypes(self) -> pd.Series:
        return pd.Series(np.dtype(float), self.columns, object)

    @cached_property
    def missing_counts(self) -> tuple[Array, Array]:
        """The number of missing values in each row and in each column."""
        return count_missing(self.source)

    def reindex(self, index: pd.Index | None = None, columns: Sequence[str] | None = None) -> Self:
        """Select samples and variables by label, without reading them."""
        indices = [
            None if labels is None or axis.equals(pd.Index(labels)) else axis.get_indexer(labels)
            for axis, labels in ((self.index, index), (self.columns, columns))
        ]
        return self if all(part is None for part in indices) else cast(Self, self.take(*indices))

    def load_columns(self, columns: Sequence[str]) -> pd.DataFrame:
        """Read these variables into memory."""
        values = self.source.read(FULL_SLICE, self.columns.get_indexer(columns))
        return pd.DataFrame(to_dense(values), self.index, columns)


def load_frame[T](block: StoredFrame | T) -> pd.DataFrame | T:
    """Read a `StoredFrame` into memory. Any other block is returned unchanged."""
    return block.to_frame() if isinstance(block, StoredFrame) else block
