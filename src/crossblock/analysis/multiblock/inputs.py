"""Converting between a mapping of blocks and a dataset whose X has them side by side."""

from collections.abc import Mapping

import pandas as pd

from crossblock.analysis.inputs import convert_block, convert_new_samples, log_size
from crossblock.data.conversion import as_table
from crossblock.data.dataset import Dataset, load_frame
from crossblock.data.labels import find_shared_labels
from crossblock.data.types import TableLike
from crossblock.errors import InputError
from crossblock.io.assembly.blocks import join_blocks
from crossblock.models.multiblock import inputs
from crossblock.models.multiblock.inputs import BlocksLike


def convert_blocks(
    X: BlocksLike | Dataset, y: TableLike | None, new: BlocksLike | None
) -> tuple[Dataset, pd.DataFrame | None]:
    """Return the arguments `X` and `new` of `run_analysis`, each with its blocks joined."""
    if not isinstance(X, Dataset):
        blocks = inputs.split_blocks(X)
        samples = inputs.choose_training_samples([_get_labels(b) for b in blocks.values()], y)
        aligned = {
            name: _convert_to_frame(samples.align_rows(block, f"block '{name}'")).set_axis(
                samples.index
            )
            for name, block in blocks.items()
        }
        variables = {name: block.columns for name, block in aligned.items()}
        X = Dataset({"X": join_blocks(aligned, samples.index)}, block_variables=variables)
        log_size(X)
    elif not X.block_variables:
        raise InputError(
            "A multiblock model needs {name: table}, such as {'mrna': dataset.X, ...}."
        )
    return X, None if new is None else _join_new_blocks(new, X.block_variables)


def get_blocks(dataset: Dataset) -> dict[str, pd.DataFrame]:
    """Return the blocks under their own variable labels, without any columns that were screened."""
    blocks = {}
    for name, labels in dataset.block_variables.items():
        qualified = inputs.qualify_variables({name: labels})
        is_kept = find_shared_labels(qualified, dataset.X.columns)
        if not is_kept.any():
            raise InputError(f"No column of block '{name}' is left to fit.")
        block = _convert_to_frame(dataset.X.reindex(columns=qualified[is_kept]))
        blocks[name] = block.set_axis(labels[is_kept], axis=1)
    return blocks


def _convert_to_frame(data: TableLike) -> pd.DataFrame:
    return load_frame(convert_block(data, "X"))


def _get_labels(data: TableLike) -> tuple[int, pd.Index | None]:
    block = data if isinstance(data, pd.DataFrame) else as_table(data)
    return len(block), block.index if isinstance(block, pd.DataFrame) else block.samples


def _join_new_blocks(new: BlocksLike, variables: Mapping[str, pd.Index]) -> pd.DataFrame:
    given = inputs.select_new_blocks(new, variables)
    samples, rows = inputs.locate_new_rows({k: _get_labels(block) for k, block in given.items()})
    blocks = {
        name: _convert_to_frame(convert_new_samples(block, variables[name])).set_axis(rows[name])
        for name, block in given.items()
    }
    return join_blocks(blocks, pd.RangeIndex(samples.count)).set_axis(samples.index)
