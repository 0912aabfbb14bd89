"""SPSS .sav and .zsav, and Stata .dta, through the optional pyreadstat."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

import pandas as pd
lazy import pyreadstat

from crossblock.data.selectors import NameIndex
from crossblock.data.text import normalize_text
from crossblock.io.cells import format_cell
from crossblock.io.files import InputFile, check_memory_limit, get_memory_limit, translate_errors
from crossblock.io.formats.base import FileFormat, require_extra
from crossblock.io.formats.frames import FrameGrid
from crossblock.io.options import ReadContext
from crossblock.io.parsed_table import replace_columns

type Metadata = pyreadstat.metadata_container
type ValueLabels = Mapping[float, str] | Mapping[str, str]

# Columns that share this many value labels, among this many columns, are items of a rating scale.
_MIN_SCALE_SIZE = 3


def _open_labelled(file: InputFile, context: ReadContext) -> FrameGrid:
    is_spss = _is_spss(file)
    description = "an SPSS file" if is_spss else "a Stata file"
    require_extra("spss" if is_spss else "stata", "pyreadstat", file.name, description)
    read = pyreadstat.read_sav if is_spss else pyreadstat.read_dta
    errors = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError
    remedy = "Copy it again, or save it again in Unicode."
    with translate_errors(errors, f"{file.name} cannot be read as {description}", remedy):
        # Declared missing values become NaN.
        frame, metadata = _read_within_limit(partial(read, file.path), file.name)
    grid = FrameGrid(file.name, _apply_value_labels(frame, metadata, file.name, context), context)
    if descriptions := {n: text for n, text in metadata.column_names_to_labels.items() if text}:
        grid.annotations = pd.DataFrame({"description": descriptions})
    return grid


def _read_within_limit(
    read: Callable[..., tuple[pd.DataFrame, Metadata]], name: str
) -> tuple[pd.DataFrame, Metadata]:
    metadata = read(metadataonly=True)[1]
    row_size = 8 * max(1, len(metadata.column_names))
    if metadata.number_rows is not None:
        check_memory_limit(name, row_size * metadata.number_rows)
        return read()
    # SPSS may omit the number of rows.
    frame, metadata = read(row_limit=get_memory_limit() // row_size + 1)
    check_memory_limit(name, row_size * len(frame))
    return frame, metadata


def _apply_value_labels(
    frame: pd.DataFrame, metadata: Metadata, file: str, context: ReadContext
) -> pd.DataFrame:
    """Replace codes by their labels, except in columns that the analysis needs as numbers."""
    hints, name_index = context.hints, NameIndex(frame.columns, file)
    label_names = name_index.select_present(hints.labels)
    numeric_names = name_index.select_present(hints.numeric or ())
    value_labels = metadata.variable_value_labels
    counts = Counter(tuple(labels.items()) for labels in value_labels.values())
    converted, kept = {}, []
    for name, labels in value_labels.items():
        column, measure = frame[name], metadata.variable_measure.get(name)
        is_shared = min(counts[tuple(labels.items())], len(labels)) >= _MIN_SCALE_SIZE
        # SPSS declares a column with few values nominal unless the user changes that.
        is_rating = measure in ("ordinal", "scale") or (
            is_shared and (measure != "nominal" or hints.numeric is not None)
        )
        is_number = column.dtype.kind in "iuf" and (
            name in numeric_names
            or not column.dropna().isin(list(labels)).all()
            or (is_rating and hints.numeric is not None)
        )
        if is_number and name not in label_names:
            kept.append(name)
        else:
            converted[name] = _to_labels(column, labels, is_rating and name not in label_names)
    log = context.log
    log.add_entry("value_labels", f"Columns of {file} read as their value labels", converted)
    log.add_entry("value_codes", f"Columns of {file} read as numbers, not value labels", kept)
    return replace_columns(frame, converted)


def _to_labels(column: pd.Series, labels: ValueLabels, is_ordered: bool) -> pd.Series:
    """A code without a label stays itself. Codes that share a label stay distinct."""
    codes, values = column.factorize(sort=True)
    texts = [
        normalize_text(labels.get(value, "")) or format_cell(value) for value in values.tolist()
    ]
    counts = Counter(texts)
    texts = [
        text if counts[text] == 1 else f"{text} ({format_cell(value)})"
        for text, value in zip(texts, values.tolist(), strict=True)
    ]
    categorical = pd.Series(pd.Categorical.from_codes(codes, texts, ordered=True), column.index)
    return categorical if is_ordered else categorical.astype(str)


def _is_spss(file: InputFile) -> bool:
    return file.read_signature() in (b"$FL2", b"$FL3")


def _is_stata(file: InputFile) -> bool:
    """Before Stata 13, a file starts with its version, its byte order and a 1."""
    signature = file.read_signature()
    return signature == b"<sta" or (
        b"f" <= signature[:1] <= b"s" and signature[1:3] in (b"\1\1", b"\2\1")
    )


FORMAT = FileFormat(lambda file: _is_spss(file) or _is_stata(file), _open_labelled)
