"""PLINK's conventions for text tables: family and individual IDs, and phenotype codes."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from crossblock.data.text import get_name_key
from crossblock.io.cells import MISSING_TEXTS, is_quantity
from crossblock.io.parsed_table import ParsedTable, replace_columns

MISSING_PHENOTYPE, CONTROL, CASE = -9, 1, 2

_PEDIGREE_NAMES = ("fid", "iid", "sid", "pat", "mat", "sex", "phenotype")
_CODED_NAME = re.compile(r"sex|pheno(type|\d*)")
_PHENOTYPE_SUFFIXES = {".pheno", ".phen", ".phe", ".psam", ".fam"}


def find_pedigree_columns(header: Sequence[str]) -> dict[str, int]:
    """The index of each of PLINK's leading columns; empty unless `header` starts as PLINK's do.

    >>> find_pedigree_columns(["#FID", "IID", "sex", "bmi"]), find_pedigree_columns(["id", "PAT"])
    ({'fid': 0, 'iid': 1}, {})
    """
    keys = [get_name_key(name).lstrip("#") for name in header[: len(_PEDIGREE_NAMES)]]
    if keys[:1] != ["iid"] and keys[:2] != ["fid", "iid"]:
        return {}
    # Without the parents, as in a phenotype file, sex and phenotype are ordinary columns.
    names = _PEDIGREE_NAMES if "pat" in keys else _PEDIGREE_NAMES[:3]
    return {key: index for index, key in enumerate(keys) if key in names}


def generate_header(file_name: str, first_row: Sequence[str]) -> list[str] | None:
    """PLINK's column names for a .fam or phenotype file without a header; otherwise None.

    >>> generate_header("traits.pheno", ["F1", "I1", "2", "NA"])
    ['FID', 'IID', 'PHENO1', 'PHENO2']
    """
    suffixes, values = PurePath(file_name).suffixes, first_row[2:]
    if find_pedigree_columns(first_row) or _PHENOTYPE_SUFFIXES.isdisjoint(suffixes):
        return None
    if ".fam" in suffixes and len(first_row) == 6:
        return ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
    if not (values and all(is_quantity(cell) or cell in MISSING_TEXTS for cell in values)):
        return None
    return ["FID", "IID", *(f"PHENO{j + 1}" for j in range(len(values)))]


def mask_phenotype_codes[T: ParsedTable](table: T, targets: Collection[str] = ()) -> T:
    """`table` with -9 missing, and 0 too in a sex or in a phenotype of controls and cases."""
    has_phenotypes = not _PHENOTYPE_SUFFIXES.isdisjoint(PurePath(table.name).suffixes)
    # The columns after the pedigree of a .raw file are genotypes.
    is_raw = "PHENOTYPE" in table.metadata_columns
    cells = table.cells[list(table.metadata_columns)] if is_raw else table.cells
    replacements, has_code = {}, (cells == MISSING_PHENOTYPE).any()
    for name, dtype in cells.dtypes.items():
        key = get_name_key(name)
        may_be_binary = has_phenotypes or name in targets or _CODED_NAME.fullmatch(key)
        if key in _PEDIGREE_NAMES[:5] or not (may_be_binary or has_code[name] or dtype.kind == "O"):
            continue
        numbers = pd.to_numeric(cells[name], errors="coerce")
        mask = numbers == MISSING_PHENOTYPE
        values = set(numbers[~mask].dropna().unique())
        # A column of only 0 and 1 has the coding of `plink --1`, where 0 is a control.
        if may_be_binary and values <= {0, CONTROL, CASE} and values != {0, CONTROL}:
            mask |= numbers == 0
        if mask.any():
            replacements[name] = cells[name].mask(mask)
    subject = (
        f"Columns of {table.name} with PLINK's codes for a missing value "
        "(-9, or 0 where 1 is a control and 2 a case)"
    )
    names = (name for name, column in replacements.items() if column.notna().any())
    table.log.add_entry("plink_codes", subject, names)
    return replace(table, cells=replace_columns(table.cells, replacements))


def link_pedigrees(main: ParsedTable, others: list[ParsedTable]) -> list[ParsedTable]:
    """Match `others` to `main` by family too, and let their columns override its pedigree's."""
    if main.pedigree_ids is None:
        return [main, *others]
    keys = {get_name_key(name) for table in others for name in table.columns}
    overridden = [name for name in main.metadata_columns if get_name_key(name) in keys]
    return [main.drop_columns(overridden), *(_match_families(main, table) for table in others)]


def _match_families(main: ParsedTable, other: ParsedTable) -> ParsedTable:
    """`other` with the IDs of `main`, if the individual IDs repeat in either."""
    main_ids, other_ids = main.pedigree_ids, other.pedigree_ids
    if main_ids is None or other_ids is None:
        return other
    if not (main.ids.equals(main_ids) or other.ids.equals(other_ids)):
        return other
    rows = main_ids.get_indexer(other_ids)
    return other.replace_ids(pd.Index(np.where(rows < 0, other_ids, main.ids[rows]), dtype=str))
