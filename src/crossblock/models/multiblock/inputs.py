"""Several blocks as one input: their names, and the rows that they share."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.preprocessing.missing_values import find_unobserved
from crossblock.data.alignment import SampleIndex
from crossblock.data.conversion import as_table
from crossblock.data.labels import find_shared_labels
from crossblock.data.table import Table
from crossblock.data.types import TableLike
from crossblock.errors import InputError, emit_warning, format_labels

type BlocksLike = Mapping[str, TableLike] | TableLike
# The number of rows of a block, and their labels.
type Rows = tuple[int, pd.Index | None]

SINGLE_BLOCK_NAME = "X"


def split_blocks(X: BlocksLike, default_name: str = SINGLE_BLOCK_NAME) -> dict[str, TableLike]:
    """Return the blocks of a mapping, or of a frame with two column levels. None marks absence."""
    if isinstance(X, pd.DataFrame) and X.columns.nlevels == 2:
        X = {name: X[name] for name in X.columns.unique(0)}
    if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) == 2:
        raise InputError("Blocks need names: pass a dict, such as {'mrna': X1, 'protein': X2}.")
    if not isinstance(X, Mapping):
        return {default_name: X}
    if invalid := [name for name in X if not isinstance(name, str)]:
        raise InputError(f"Block names must be strings, but {format_labels(invalid)} is not.")
    blocks = {name: block for name, block in X.items() if block is not None}
    if not blocks:
        raise InputError("X must have at least one block.")
    return blocks


@contextmanager
def name_block_in_errors(name: str) -> Iterator[None]:
    """Prefix the block's name to errors of the code for one table, which calls it X."""
    try:
        yield
    except InputError as error:
        if name == SINGLE_BLOCK_NAME:
            raise
        raise InputError(f"Block '{name}': ", *error.args) from None


def qualify_variables(variables: Mapping[str, Iterable[Hashable]]) -> pd.Index:
    """Return the labels "block:variable" of one block after another."""
    lists = {name: pd.Index(labels).tolist() for name, labels in variables.items()}
    return pd.Index([f"{name}:{label}" for name, labels in lists.items() for label in labels])


def select_new_blocks(X: BlocksLike, variables: Mapping[str, pd.Index]) -> dict[str, TableLike]:
    """Return the blocks of a model with these `variables` that X has.

    X may also be one frame with the columns "block:variable".
    """
    if isinstance(X, pd.DataFrame) and X.columns.nlevels == 1:
        blocks: dict[str, TableLike] = {}
        for name, labels in variables.items():
            qualified = qualify_variables({name: labels})
            if (is_present := find_shared_labels(qualified, X.columns)).any():
                blocks[name] = X[qualified[is_present]].set_axis(labels[is_present], axis=1)
        X = blocks or X
    given = split_blocks(X, next(iter(variables)) if len(variables) == 1 else "")
    if unknown := [name for name in given if name not in variables]:
        raise InputError(
            f"X must be a dict of some of the blocks {format_labels(variables, 20)}, but it "
            + ("is one table." if unknown == [""] else f"has {format_labels(unknown)}.")
        )
    return given


def choose_training_samples(blocks: Sequence[Rows], y: TableLike | None) -> SampleIndex:
    """Return the row order of the blocks. If it differs, that of y ignores the block order."""
    labels = [index for _, index in blocks if index is not None]
    if not labels:
        return SampleIndex(blocks[0][0]).inherit_labels(y)
    is_shared = all(index.equals(labels[0]) for index in labels)
    index = y.index if isinstance(y, pd.Series | pd.DataFrame) and not is_shared else labels[0]
    return SampleIndex(len(index), index)


def align_training_blocks(X: BlocksLike, y: TableLike) -> tuple[dict[str, Table], SampleIndex]:
    """Return the blocks with the same rows, without the samples that lack any block."""
    tables = {}
    for name, block in split_blocks(X).items():
        with name_block_in_errors(name):
            tables[name] = as_table(block)
    samples = choose_training_samples([(len(t), t.samples) for t in tables.values()], y)
    is_complete = np.ones(samples.count, bool)
    for name, table in tables.items():
        tables[name] = samples.align_rows(table, f"block '{name}'")
        with name_block_in_errors(name):
            rows = find_unobserved(tables[name].source)[0]
        if len(rows):
            emit_warning(
                f"Nothing is observed of sample {format_labels(samples.index[rows])} in block "
                f"'{name}', so it is left out. Only new samples may lack a block."
            )
        is_complete[rows] = False
    if not is_complete.all():
        samples = replace(samples, kept=np.flatnonzero(is_complete))
        tables = {name: table.take(samples.kept) for name, table in tables.items()}
    return {name: replace(table, samples=samples.index) for name, table in tables.items()}, samples


def locate_new_rows(blocks: Mapping[str, Rows]) -> tuple[SampleIndex, dict[str, Array]]:
    """Return the samples of any block, in order of appearance, and each block's rows among them."""
    labels = [index for _, index in blocks.values() if index is not None]
    if len(labels) < len(blocks) or all(index.equals(labels[0]) for index in labels):
        samples, rows = choose_training_samples(list(blocks.values()), None), {}
        for name, (count, index) in blocks.items():
            order = samples.find_rows(index, count, f"block '{name}'")
            rows[name] = np.arange(count) if order is None else np.argsort(order)
        return samples, rows
    for name, index in zip(blocks, labels, strict=True):
        if not index.is_unique:
            raise InputError(
                f"The blocks cannot be joined by label, because block '{name}' repeats sample "
                f"{format_labels(index[index.duplicated()].unique())}."
            )
    union = reduce(lambda a, b: a.append(b[~find_shared_labels(b, a)]), labels)
    if len(union) == sum(map(len, labels)):
        raise InputError(
            f"Blocks {format_labels(blocks)} share no sample label. Give a sample the same label "
            "in each block, or predict different samples in separate calls."
        )
    rows = {name: union.get_indexer(index) for name, index in zip(blocks, labels, strict=True)}
    return SampleIndex(len(union), union), rows
