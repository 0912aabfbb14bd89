"""Detecting a file with samples in columns, from its row names or the IDs in its header."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, islice

from crossblock.data.text import get_name_key
from crossblock.io.cells import is_mostly_distinct, is_quantity
from crossblock.io.layout.grid import Grid
from crossblock.io.layout.ids import infer_id_index, read_id_set
from crossblock.io.options import LayoutHints

# Searching a column for names costs a pass over the file.
_MAX_SEARCHED_COLUMNS = 5


def has_samples_in_columns(grid: Grid, hints: LayoutHints) -> bool:
    return has_names_in_rows(grid, hints.names) or _has_ids_in_header(grid, hints.get_ids())


def has_names_in_rows(grid: Grid, names: Sequence[str]) -> bool:
    """Whether more of `names` label rows than columns."""
    if set(names).issubset(grid.header):
        return False
    keys = set(map(get_name_key, names))
    header_count = len(keys.intersection(map(get_name_key, grid.header)))
    return 2 * header_count < len(keys) and find_name_column(grid, keys)[1] > header_count


def _has_ids_in_header(grid: Grid, known_ids: Collection[str]) -> bool:
    """Whether the header matches `known_ids`, and clearly better than the rows do."""
    if not known_ids:
        return False
    row_similarity = _compute_jaccard(read_id_set(grid, infer_id_index(grid)), known_ids)
    if row_similarity >= 0.5:
        return False
    header_ids = set(extract_sample_names(grid.header, known_ids))
    shared = header_ids.intersection(known_ids)
    # Channels 1 to 400 contain the IDs 1 to 60 by coincidence.
    if all(map(str.isdigit, shared)) and 2 * len(shared) < sum(map(str.isdigit, header_ids)):
        return False
    is_better = _compute_jaccard(header_ids, known_ids) > 2 * row_similarity
    return is_better and len(shared) >= min(2, len(known_ids))


def _compute_jaccard(names: set[str], known_ids: Collection[str]) -> float:
    shared_count = len(names.intersection(known_ids))
    return shared_count / (len(names) + len(known_ids) - shared_count)


def find_name_column(grid: Grid, keys: set[str]) -> tuple[int, int]:
    """The index of the column that names the variables, and how many of `keys` it holds.

    By default it is the first after any row numbers, but it may follow m/z or the samples.
    """
    default = infer_id_index(grid)
    if default is None or all(is_quantity(row[default]) for row in grid.preview[-3:]):
        default = grid.used_indices[0]
    others = (
        j
        for j, cell in enumerate(grid.preview[-1])
        if j != default and cell and not is_quantity(cell)
        if is_mostly_distinct(grid.get_preview_cells(j))
    )
    for index in chain([default], islice(others, _MAX_SEARCHED_COLUMNS)) if keys else ():
        if matches := keys.intersection(map(get_name_key, grid.read_column(index).tolist())):
            return index, len(matches)
    return default, 0


def extract_sample_names(header: Sequence[str], known_ids: Collection[str]) -> list[str]:
    """`header` without the prefix and suffix that its `known_ids` share."""
    return remove_affixes(header, find_affixes(header, known_ids)[0])


def remove_affixes(header: Sequence[str], affixes: tuple[str, str]) -> list[str]:
    return [_strip_affixes(name, *affixes) or name for name in header]


def find_affixes(header: Sequence[str], known_ids: Collection[str]) -> list[tuple[str, str]]:
    """Each prefix and suffix whose removal from `header` gives the most `known_ids`.

    >>> find_affixes(["m/z", "Area: S1.raw", "Area: S2.raw"], {"S1", "S2"})
    [('Area: ', '.raw')]
    """
    sampled_ids = sorted(known_ids)[:: max(1, len(known_ids) // 20)]
    names = header[:: max(1, len(header) // 5000)]
    counts = Counter(name.partition(i)[::2] for i in sampled_ids for name in names if i in name)
    scores = {pair: _count_matches(header, known_ids, *pair) for pair, _ in counts.most_common(20)}
    max_score = max(scores.values(), default=0)
    if max_score < 2 or sum(name in known_ids for name in header) >= max_score:
        return [("", "")]
    return [affixes for affixes, score in scores.items() if score == max_score]


def _strip_affixes(name: str, prefix: str, suffix: str) -> str:
    """The text between `prefix` and `suffix`, or "" if `name` lacks them."""
    has_affixes = name.startswith(prefix) and name.endswith(suffix)
    return name[len(prefix) : len(name) - len(suffix)] if has_affixes else ""


def _count_matches(header: Sequence[str], known: Collection[str], prefix: str, suffix: str) -> int:
    stems = [stem for name in header if (stem := _strip_affixes(name, prefix, suffix))]
    matches = [stem for stem in stems if stem in known]
    if any(prefix[-1:].isdigit() and stem[0].isdigit() for stem in matches):
        return 0
    if any(suffix[:1].isdigit() and stem[-1].isdigit() for stem in matches):
        return 0
    # Genes g1 to g2308 must not match the samples 1 to 63, nor the reverse.
    if not suffix and all(stem.isdigit() and stem[0] != "0" for stem in matches):
        is_exact = len(matches) == len(known) == sum(stem.isdigit() for stem in stems)
        return len(matches) if is_exact else 0
    return len(matches) if 2 * len(matches) >= min(len(stems), len(known)) else 0
