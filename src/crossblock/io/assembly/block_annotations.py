"""Giving each block the annotation files, and the options on annotations, that concern it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from crossblock.data.dataset import ColumnRoles, Dataset, FilePath
from crossblock.data.selectors import NameIndex, to_list
from crossblock.io.assembly.conditions import parse_conditions
from crossblock.io.loader import load_dataset
from crossblock.io.options import LayoutHints, ReadOptions
from crossblock.io.reader import open_reader


def load_annotated_blocks(
    files: Mapping[str, FilePath],
    metadata: Sequence[FilePath],
    roles: Mapping[str, ColumnRoles],
    options: ReadOptions,
) -> dict[str, Dataset]:
    """Each block's dataset. `variables_where` and `label_by` apply where a block has the column."""
    common = next(iter(roles.values()))
    paths = _distribute_files(files, metadata, common, options)
    if common.variables_where or common.label_by is not None:
        columns = {}
        for name in files:
            unfiltered = replace(roles[name], variables_where=(), label_by="none")
            frames = load_dataset(paths[name], unfiltered, options).variable_annotations.values()
            columns[name] = [column for frame in frames for column in frame.columns]
        if all_columns := [column for names in columns.values() for column in names]:
            index = NameIndex(all_columns, "the annotations of the variables")
            roles = {k: _restrict_roles(roles[k], NameIndex(columns[k]), index) for k in files}
    return {name: load_dataset(paths[name], roles[name], options) for name in files}


def _distribute_files(
    files: Mapping[str, FilePath],
    metadata: Sequence[FilePath],
    roles: ColumnRoles,
    options: ReadOptions,
) -> dict[str, list[FilePath]]:
    """Each block's file, followed by `metadata` without the annotations of only other blocks."""
    hints = LayoutHints(names=to_list(roles.target), targets=to_list(roles.target))
    block_paths: dict[str, list[FilePath]] = {}
    for name, path in files.items() if metadata else ():
        with open_reader(options) as reader:
            block_paths[name] = reader.find_annotation_paths([path, *metadata], hints)
    annotations = [path for paths in block_paths.values() for path in paths]
    return {
        name: [path, *(p for p in metadata if p in block_paths[name] or p not in annotations)]
        for name, path in files.items()
    }


def _restrict_roles(roles: ColumnRoles, columns: NameIndex, all_columns: NameIndex) -> ColumnRoles:
    """Drop what refers only to other blocks' annotations. An unknown name stays, to be reported."""
    texts, label_by = to_list(roles.variables_where), roles.label_by
    conditions = zip(texts, parse_conditions("variables_where", texts, all_columns), strict=True)
    if label_by and columns.find_index(label_by) is None:
        label_by = label_by if all_columns.find_index(label_by) is None else None
    kept = [text for text, c in conditions if columns.find_index(c.column) is not None]
    return replace(roles, variables_where=kept, label_by=label_by)
