"""Telling the files that describe variables from those that describe samples.

This precedes parsing: a peak table's IDs are in the main file's header, which would otherwise be
evidence that the main file has samples in columns.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from crossblock.data.text import get_name_key
from crossblock.io.annotations.labels import find_name_columns
from crossblock.io.exports.description import match_columns
from crossblock.io.exports.parsing import get_default_ids
from crossblock.io.layout import ids
from crossblock.io.layout.grid import Contents, Grid
from crossblock.io.layout.orientation import (
    extract_sample_names,
    has_names_in_rows,
    has_samples_in_columns,
)
from crossblock.io.options import LayoutHints, ReadContext

# Each searched column costs a pass over its file.
_MAX_SEARCHED_COLUMNS, _MAX_ID_COLUMNS = 10, 3
_VARIABLE_PROPERTY = re.compile(
    r"(?<![a-z])(m/?z|rt|rsd|retention|formula|adduct|pathway|hmdb|kegg|compound|metabolite|feature"
    r"|peak|gene|protein|taxon|phylum|label)(?![a-z])",
    re.IGNORECASE,
)


def find_annotation_files(
    main: Contents, blocks: Sequence[Contents], others: Sequence[Contents], context: ReadContext
) -> list[Grid]:
    """Those of `others` whose rows name the variables of `main` or of the further `blocks`."""
    candidates = [c for c in others if isinstance(c, Grid) and c.export is None]
    target_file = _find_target_file(main, candidates, context.hints)
    if not (candidates := [grid for grid in candidates if grid is not target_file]):
        return []
    sample_files = [c for c in [*blocks, *others] if not any(c is grid for grid in candidates)]
    known_ids = {name for c in sample_files for name in _read_row_names(c, context)}
    is_transposed = _is_transposed(main, known_ids, context)
    if not (is_transposed or sample_files or _has_any_column(main, context.hints.names)):
        # Nothing shows the orientation of `main`, so only a column of names marks annotations.
        candidates = [grid for grid in candidates if find_name_columns(grid.header)]
    columns, rows = _get_column_names(main), _read_row_names(main, context)
    if is_transposed and isinstance(main, Grid):
        header = get_default_ids(main.export) if main.export else main.header
        samples = _get_keys([*extract_sample_names(header, known_ids), *known_ids])
        variables = [_get_keys(rows)]
    else:
        samples, variables = _get_keys(rows), [_get_keys(columns)]
    for block in blocks:  # Its orientation is not known yet.
        axes = _get_column_names(block), _read_row_names(block, context)
        variables += [_get_keys(names) - samples for names in axes]
    return [grid for grid in candidates if _describes_variables(grid, variables, samples)]


def match_id_column(grid: Grid, keys: set[str]) -> tuple[float, int]:
    """The Jaccard index of `keys` and the column of `grid` that matches best, and its index.

    A column matches if it shares half of its names or half of `keys`.
    """
    scores = {grid.used_indices[0]: 0.0}
    for position, index in enumerate(grid.used_indices[:_MAX_SEARCHED_COLUMNS]):
        cells = [cell for cell in grid.read_column(index).tolist() if isinstance(cell, str)]
        names = _get_keys(cells)
        shared = names & keys
        # Ages or charges match numbered variables by coincidence.
        is_coincidence = all(map(str.isdigit, shared)) and (
            position >= _MAX_ID_COLUMNS or len(names) < 0.9 * sum(map(bool, cells))
        )
        if 2 * len(shared) >= min(len(names), len(keys)) and not is_coincidence:
            scores[index] = len(shared) / len(names | keys)
        if scores.get(index) == 1:
            break
    best = max(scores, key=scores.__getitem__)
    return scores[best], best


def _describes_variables(grid: Grid, variables: list[set[str]], samples: set[str]) -> bool:
    sample_score, index = match_id_column(grid, samples)
    if sample_score and not all(map(str.isdigit, grid.get_preview_cells(index))):
        return False
    # A peak table's row numbers may match numbered samples, so the better match decides.
    return any(match_id_column(grid, keys)[0] > sample_score for keys in variables)


def _find_target_file(main: Contents, grids: Sequence[Grid], hints: LayoutHints) -> Grid | None:
    """The file of the target, unless `main` has it. A peak table may have a Class column too."""
    if not (names := hints.targets) or _has_any_column(main, names):
        return None
    export = main.export if isinstance(main, Grid) else None
    if export is not None and _get_keys(names) & _get_keys(export.columns.metadata):
        return None
    return min(
        (grid for grid in grids if _has_any_column(grid, names)),
        key=lambda grid: sum(bool(_VARIABLE_PROPERTY.search(name)) for name in grid.header),
        default=None,
    )


def _is_transposed(main: Contents, known_ids: Collection[str], context: ReadContext) -> bool:
    if not isinstance(main, Grid):
        return False
    if context.options.samples_in_columns or main.export is not None:
        return True
    if has_names_in_rows(main, context.hints.targets):
        return True
    names = () if known_ids else context.hints.names
    hints = replace(context.hints, names=names, get_ids=lambda: known_ids)
    return has_samples_in_columns(main, hints)


def _has_any_column(contents: Contents, selector: Sequence[str]) -> bool:
    return bool(contents.name_index.select_present(selector))


def _get_column_names(contents: Contents) -> list[str]:
    return contents.header if isinstance(contents, Grid) else contents.columns


def _read_row_names(contents: Contents, context: ReadContext) -> set[str]:
    """The cells of the columns that may identify the rows."""
    if isinstance(contents, Grid) and contents.export is not None:
        indices = match_columns(contents.header, contents.export.layout.id_columns)
        if indices:
            return ids.read_id_set(contents, indices[0])
    return ids.read_candidate_ids(contents, context.options)


def _get_keys(names: Iterable[str]) -> set[str]:
    return set(map(get_name_key, names)) - {""}
