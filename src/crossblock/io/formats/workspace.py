"""Selecting a table among the named objects of an R or MATLAB file, with its vectors."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import pandas as pd

from crossblock.data.selectors import NameIndex, deduplicate_names
from crossblock.errors import InputError, Message, Parameter, format_labels
from crossblock.io.cells import format_cell, normalize_cells
from crossblock.io.files import InputFile
from crossblock.io.formats.frames import FrameGrid
from crossblock.io.layout.grid import Contents
from crossblock.io.layout.header import is_id_name
from crossblock.io.options import NO_ID_COLUMN, ReadContext
from crossblock.io.parsed_table import ParsedTable, find_text_columns, generate_row_ids

type Objects = dict[str, pd.DataFrame | pd.Series]
"""Tables and vectors. An axis without names has a `RangeIndex`."""


def collect_objects(
    root: Mapping[str, object], convert: Callable[[object], pd.DataFrame | pd.Series | None]
) -> Objects:
    """The leaves of `root` that `convert` accepts, named by their paths if their names clash."""

    def list_leaves(node: Mapping[str, object], prefix: str) -> Iterator[tuple[str, str, object]]:
        for key, value in node.items():
            if isinstance(value, dict):
                yield from list_leaves(value, f"{prefix}{key}.")
            else:
                yield str(key), f"{prefix}{key}", value

    leaves = list(list_leaves(root, ""))
    counts = Counter(key for key, _, _ in leaves)
    objects = {path if counts[key] > 1 else key: convert(value) for key, path, value in leaves}
    return {name: value for name, value in objects.items() if value is not None}


def open_objects(objects: Objects, file: InputFile, context: ReadContext, remedy: str) -> Contents:
    """The selected table. `remedy` says how to save one, for a file that has none."""
    if not (objects := {name: value for name, value in objects.items() if value.size}):
        raise InputError(f"{file.name} holds no table or matrix. {remedy}")
    name = _select_object(objects, file, context)
    location = f"{file.name} (object '{name}')" if len(objects) > 1 else file.name
    selected = objects.pop(name)
    is_vector = isinstance(selected, pd.Series)
    frame = selected.to_frame(name) if isinstance(selected, pd.Series) else selected
    vectors = {key: value for key, value in objects.items() if isinstance(value, pd.Series)}
    requested = NameIndex(vectors, file.name).select_present(context.hints.names)
    requested.difference_update(frame.columns)
    columns = {key: vector for key, vector in vectors.items() if key in requested}
    lengths = set(map(len, columns.values()))
    # A data frame may hold its IDs in a column, and have either orientation.
    is_table = not isinstance(frame.columns, pd.RangeIndex) and not is_vector
    if is_table and (find_text_columns(frame) or lengths != {frame.shape[1]}):
        _log_unused(objects, set(columns), file, context)
        return FrameGrid(location, _add_vectors(frame, columns, location), context)
    if context.options.samples_in_columns or (lengths == {frame.shape[1]} != {len(frame)}):
        frame = frame.T
    others = {key: vector for key, vector in vectors.items() if key not in columns}
    frame, used = _name_axes(frame, others, location, context)
    _log_unused(objects, {*used, *columns}, file, context)
    table = _create_table(location, frame, columns, context)
    # A vector is paired with another input by position, like an array.
    return replace(table, is_array=table.is_numbered) if is_vector else table


def _select_object(objects: Objects, file: InputFile, context: ReadContext) -> str:
    """`file.sheet`; or else `options.sheet`, if it exists; or else the largest table."""
    name_index = NameIndex(objects, file.name, "object")
    if file.sheet:
        return name_index.get_name(file.sheet)
    if context.options.sheet and name_index.find_index(context.options.sheet) is not None:
        return name_index.get_name(context.options.sheet)
    return max(objects, key=lambda name: (objects[name].ndim, objects[name].size))


def _log_unused(objects: Objects, used: set[str], file: InputFile, context: ReadContext) -> None:
    subject = Message(f"Objects in {file.name} not read (see ", Parameter("sheet"), ")")
    context.log.add_entry("other_sheets", subject, (name for name in objects if name not in used))


def _name_axes(
    frame: pd.DataFrame, vectors: Mapping[str, pd.Series], location: str, context: ReadContext
) -> tuple[pd.DataFrame, list[str]]:
    """Name each unnamed axis by the only vector that fits it. Also returns the vectors used."""
    used: list[str] = []
    for axis, noun in enumerate(("samples", "variables")):
        keys = [
            key
            for key, vector in vectors.items()
            if len(vector) == frame.shape[axis]
            and _can_name_axis(key, vector, axis, is_square=frame.shape[0] == frame.shape[1])
        ]
        if len(keys) == 1 and isinstance(frame.axes[axis], pd.RangeIndex):
            names = pd.Index(list(map(format_cell, vectors[keys[0]].tolist())), name=keys[0])
            frame, used = frame.set_axis(names, axis=axis), used + keys
            context.log.add_entry("axis_names", f"The {noun} of {location} are named by", keys)
    return frame, used


def _can_name_axis(name: str, vector: pd.Series, axis: int, is_square: bool) -> bool:
    """IDs are distinct. Variables have text names, or monotonic numbers such as wavelengths."""
    is_text, is_id = vector.dtype.kind not in "iufb", is_id_name(name.removesuffix("s"))
    if vector.hasnans or not vector.is_unique:
        return False
    if axis == 0:
        return is_id or (is_text and not is_square)
    is_monotonic = vector.is_monotonic_increasing or vector.is_monotonic_decreasing
    return not is_square and (is_text or is_monotonic)


def _add_vectors(
    frame: pd.DataFrame, vectors: Mapping[str, pd.Series], location: str
) -> pd.DataFrame:
    """`frame` with `vectors` as its last columns, matched by name if they have its row names."""
    columns = {}
    for name, vector in vectors.items():
        if len(vector) != len(frame):
            raise InputError(
                f"'{name}' has {len(vector):,} values, but {location} has {len(frame):,} samples. ",
                Message("Name the table that it belongs to with ", Parameter("sheet"), "."),
            )
        is_aligned = vector.index.is_unique and set(vector.index) == set(frame.index)
        columns[name] = vector.reindex(frame.index) if is_aligned else vector.set_axis(frame.index)
    return pd.concat([frame, pd.DataFrame(columns)], axis=1) if columns else frame


def _create_table(
    location: str, frame: pd.DataFrame, vectors: Mapping[str, pd.Series], context: ReadContext
) -> ParsedTable:
    """A numeric matrix has no ID column, whatever its first column holds."""
    has_ids, has_names = (not isinstance(axis, pd.RangeIndex) for axis in frame.axes)
    is_numbered = context.options.uses_row_numbers or not has_ids
    notation = context.options.notation
    if notation.missing_codes:
        frame = frame.mask(frame.isin(notation.missing_codes))
    cells = _add_vectors(frame, vectors, location)
    ids = pd.Index(normalize_cells(list(map(str, cells.index))), name="id")
    if not (is_numbered or ids.is_unique):
        raise InputError(
            f"{location} repeats the sample names {format_labels(ids[ids.duplicated()])}. ",
            Message("Give each its own name, or number them with ", NO_ID_COLUMN, "."),
        )
    cells = cells.set_axis(generate_row_ids(len(cells)) if is_numbered else ids)
    cells.columns = deduplicate_names(normalize_cells(list(map(str, cells.columns))))
    id_column = None if is_numbered else str(frame.index.name or "(row names)")
    is_array = not (has_ids or has_names)
    return ParsedTable(location, cells, notation, context.log, id_column, is_numbered, is_array)
