"""Separating annotation columns from sample columns, in a file with samples in columns."""

import re
from collections.abc import Collection

import pandas as pd

from crossblock.data.text import get_name_key
from crossblock.io.cells import Notation, is_quantity, normalize_cells
from crossblock.io.layout.grid import Grid
from crossblock.io.options import LayoutHints
from crossblock.io.parsed_table import find_text_columns, replace_columns

_ANNOTATION_NAME = re.compile(
    r"(row|average|avg|med|calc|precursor)?[ ._]*"
    r"(id|m[/_.]?z|rt|retention[ ._]?(time|index)|(molecular |neutral )?(mass|weight)|mw|charge"
    r"|ccs|npeaks|chr|start|end|length)[ ._]*(min|max|med)?[ ._]*([(\[].*)?"
)


def find_annotation_columns(
    grid: Grid, name_index: int, sample_names: list[str], hints: LayoutHints
) -> list[int]:
    """The columns that describe the variables, which the column at `name_index` names.

    `sample_names` is the header without the samples' common prefix and suffix.
    """
    indices = [j for j, name in enumerate(grid.header) if name and j != name_index]
    candidates = _find_candidates(grid, indices, sample_names, hints.get_ids())
    # A column with a class label is a sample, even if it is named RT.
    label_keys = set(map(get_name_key, hints.labels))
    rows = [row for row in grid.preview if get_name_key(row[name_index]) in label_keys]
    sample_indices = set(range(len(grid.header))) - set(candidates)
    labels = {row[j] for row in rows for j in sample_indices} - grid.notation.missing
    return [j for j in candidates if not any(row[j] in labels for row in rows)]


def _find_candidates(
    grid: Grid, indices: list[int], sample_names: list[str], known_ids: Collection[str]
) -> list[int]:
    """Those of `indices` that are neither known samples nor samples absent from `known_ids`."""
    matched = [j for j in indices if sample_names[j] in known_ids]
    id_patterns = {re.sub(r"\d+", "0", sample_names[j]) for j in matched}
    has_affixes, rows = sample_names != grid.header, grid.preview[-20:]
    text_indices = {j for j in indices if not any(is_quantity(row[j]) for row in rows)}
    # In a table of genotypes, every column is text.
    if 2 * len(text_indices.intersection(matched or indices)) > len(matched or indices):
        text_indices = set()

    def is_annotation(j: int) -> bool:
        if re.sub(r"\d+", "0", sample_names[j]) in id_patterns or sample_names[j] != grid.header[j]:
            return False
        if has_affixes or (matched and j < matched[0]):
            return True
        has_text = j in text_indices and any(row[j] not in grid.notation.missing for row in rows)
        return has_text or bool(_ANNOTATION_NAME.fullmatch(get_name_key(sample_names[j])))

    return list(filter(is_annotation, indices))


def parse_annotations(frame: pd.DataFrame, notation: Notation) -> pd.DataFrame:
    """Each raw column as numbers or as text. Case is kept, as it counts in a SMILES or a gene."""
    parsed: dict[str, object] = {}
    for name in find_text_columns(frame):
        if (column := frame[name]).dtype != "str":
            column = column.astype(object).map(notation.restore_text, na_action="ignore")
        codes, distinct = column.factorize()
        texts = [*normalize_cells(distinct.tolist()), ""]  # The last serves the code -1.
        if (values := notation.parse_numbers(texts)) is None:
            values = pd.array([None if text in notation.missing else text for text in texts], str)
        parsed[name] = values[codes]
    return replace_columns(frame, parsed)
