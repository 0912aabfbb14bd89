"""The model and the dataset of ``crossblock multiblock``."""

from collections.abc import Sequence
from dataclasses import replace

from crossblock.cli.commands import MultiblockCommand
from crossblock.cli.models import parse_counts
from crossblock.data.dataset import ColumnScreen, Dataset
from crossblock.data.selectors import NameIndex
from crossblock.errors import InputError
from crossblock.io.assembly.blocks import load_blocks, name_blocks
from crossblock.models.multiblock.model import MultiblockPLSDA


def create_model(arguments: MultiblockCommand) -> MultiblockPLSDA:
    """Without ``--components``, `n_components` is None until the classes are known."""
    names = list(name_blocks(arguments.blocks))
    model = MultiblockPLSDA(
        design=arguments.design, distance=arguments.distance, random_state=arguments.seed
    )
    for name in ("scale", "impute", "preprocess"):
        if texts := vars(arguments)[name]:
            values = _assign_to_blocks(texts, name, names)
            is_uniform = len(values) == len(names) and len(set(values.values())) == 1
            model.set_params(**{name: values[names[0]] if is_uniform else values})
    texts = _assign_to_blocks(arguments.keep or ["auto"], "keep", names)
    counts = {name: parse_counts(text, "keep") for name, text in texts.items() if text != "all"}
    if "auto" in counts.values() and list(counts.values()) != ["auto"] * len(names):
        raise InputError("--keep auto tunes all blocks, so it cannot be combined with numbers.")
    lengths = [len(value) for value in counts.values() if isinstance(value, list)]
    keep = "auto" if "auto" in counts.values() else counts or None
    return model.set_params(
        keep=keep, n_components=arguments.components or max(lengths, default=None)
    )


def load_dataset(arguments: MultiblockCommand, screen: ColumnScreen) -> Dataset:
    roles = replace(arguments.roles, screen=screen, new=None)
    return load_blocks(
        arguments.blocks, arguments.metadata, roles, arguments.read_options, arguments.new
    )


def _assign_to_blocks(texts: Sequence[str], flag: str, names: list[str]) -> dict[str, str]:
    """Parse items of the form BLOCK=VALUE, and at most one VALUE for all other blocks.

    >>> _assign_to_blocks(["B=log", "snv"], "preprocess", ["a", "b"])
    {'a': 'snv', 'b': 'log'}
    """
    index, values = NameIndex(names, f"the files, for --{flag}", "block"), {}
    for text in texts:
        block, _, value = text.rpartition("=")
        if (key := block and index.get_name(block)) in values:
            raise InputError(
                f"--{flag} is given twice for {f'block {key!r}' if key else 'all blocks'}."
            )
        values[key] = value
    return {
        name: values[name if name in values else ""] for name in names if {name, ""} & set(values)
    }
