"""PLINK 1 binary genotypes, through the optional bed-reader."""

import csv
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from crossblock.core.arrays import Array
from crossblock.core.sources import COLUMNS, Chunk, Source
from crossblock.data.table import Table
from crossblock.errors import InputError, format_labels
from crossblock.io.files import InputFile
from crossblock.io.formats.arrays import wrap_numbers
from crossblock.io.formats.base import FileFormat
from crossblock.io.layout.pedigree import mask_phenotype_codes
from crossblock.io.options import ReadContext
from crossblock.io.stored_table import StoredTable
from crossblock.models import options
from crossblock.parallel.threads import enable_threads

HEADER_BYTES, CALLS_PER_BYTE = 3, 4
_FAM_FIELDS = ("FID", "IID", "PAT", "MAT", "sex", "phenotype")
_BIM_FIELDS = ("chromosome", "name", "cm", "position", "counted", "other")


class BedSource(Source):
    """Counts of each SNP's first allele. The file is in SNP-major order."""

    missing_code = -127

    def __init__(self, path: Path, shape: tuple[int, int]) -> None:
        self.path, self.shape = path, shape

    @property
    def axis(self) -> int:
        return COLUMNS

    def read(self, rows: slice, columns: Array | slice) -> Chunk:
        return self._read_genotypes(rows, columns, "float64")

    def read_stored(self, rows: slice, columns: Array | slice) -> Chunk:
        return self._read_genotypes(rows, columns, "int8")

    def _read_genotypes(self, rows: slice, columns: Array | slice, dtype: str) -> Chunk:
        from bed_reader import open_bed

        with open_bed(self.path, *self.shape, num_threads=1, skip_format_check=True) as bed:
            return bed.read((rows, columns), dtype=dtype)


def read_plink(path: str | PathLike[str], *, min_level_count: int = 0) -> Table:
    """Open a PLINK .bed file with its .bim and .fam. Genotypes are read only as they are needed.

    `PLSCA` takes each SNP as a nominal variable with levels such as ``rs7412.CT``. The other
    models take the count of the .bim file's first allele. A model remembers the alleles, so a later
    file may list them in reverse order.

    Parameters
    ----------
    path : path of the .bed file
    min_level_count : int
        For `PLSCA`: a genotype that fewer samples have is merged with the adjacent one, as
        in ``rs7412.CT+TT``.
        Rare genotypes would otherwise dominate the analysis.

    Returns
    -------
    Table
        Any model and validation function takes it. Its `samples` are the individual IDs, or
        ``family_individual`` where those repeat, and `to_frame()` loads it.
    """
    return _read_fileset(path, min_level_count)[0]


def _read_fileset(path: str | PathLike[str], min_level_count: int) -> tuple[Table, pd.DataFrame]:
    """The genotypes, and the fields of the .fam file."""
    try:
        from bed_reader import open_bed
    except ImportError:
        raise InputError(
            "PLINK files need crossblock's plink extra. "
            "In a clone of crossblock, run `pip install '.[plink]'`."
        ) from None
    path = Path(path) if Path(path).suffix == ".bed" else Path(f"{path}.bed")
    files = [path.with_suffix(suffix) for suffix in (".bed", ".bim", ".fam")]
    if missing_paths := [file for file in files if not file.is_file()]:
        raise InputError(
            f"{format_labels(missing_paths)} does not exist. PLINK data is a .bed, a .bim and a "
            f".fam file."
        )
    try:
        bim, fam = _read_fields(files[1], _BIM_FIELDS), _read_fields(files[2], _FAM_FIELDS)
        open_bed(path.resolve(), len(fam), len(bim))  # Validates the signature.
    except (ValueError, OSError) as error:
        raise InputError(
            f"{path} is not readable PLINK 1 data ({error}). Make it with plink --make-bed."
        ) from None
    samples = pd.Index(fam["IID"] if fam["IID"].is_unique else _get_pedigree_ids(fam), name="id")
    snps, alleles = pd.Index(bim["name"], name="variable"), bim[["counted", "other"]].to_numpy(str)
    if (is_repeated := snps.duplicated(keep=False)).any():
        names = bim["chromosome"].str.cat(bim[["position", "counted", "other"]], ":")
        snps = snps.where(~is_repeated, names)
    n, p = len(samples), len(snps)
    if n * p == 0 or path.stat().st_size != HEADER_BYTES + p * -(-n // CALLS_PER_BYTE):
        raise InputError(
            f"{path} does not hold the {n:,} samples and {p:,} SNPs that its .fam "
            "and .bim files list. It is truncated, or they belong to another file."
        )
    min_level_count = options.validate_integer(min_level_count, "min_level_count", 0)
    source = enable_threads(BedSource(path.resolve(), (n, p)))
    return Table(source, samples, snps, alleles=alleles, min_level_count=min_level_count), fam


def _read_fields(path: Path, fields: tuple[str, ...]) -> pd.DataFrame:
    """A .bim or .fam file, whose fields any whitespace separates."""
    frame = pd.read_csv(
        path, sep=r"\s+", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE
    )
    if frame.shape[1] != len(fields) or (frame.iloc[:, -1] == "").any():
        raise ValueError(f"each line of {path.name} needs {len(fields)} fields")
    return frame.set_axis(fields, axis=1)


def _get_pedigree_ids(fam: pd.DataFrame) -> pd.Index:
    return pd.Index(fam["FID"] + "_" + fam["IID"])


def _open_plink(file: InputFile, context: ReadContext) -> StoredTable:
    table, fam = _read_fileset(file.path, context.options.min_level_count)
    for labels, suffix in ((table.samples, ".fam"), (table.variables, ".bim")):
        if labels is not None and not labels.is_unique:
            raise InputError(
                f"{file.path.with_suffix(suffix)} lists '{labels[labels.duplicated()][0]}' twice. "
                "Remove one with PLINK, or give it another ID."
            )
    # A .bed file has its own code for a missing call, and 0 is a genotype.
    options = replace(context.options, missing=())
    stored = wrap_numbers(file.name, table, "IID", replace(context, options=options))
    names = [name for name in ("FID", "sex", "phenotype") if not stored.has_column(name)]
    stored = replace(
        stored,
        cells=fam[names].set_axis(stored.ids),
        notation=context.options.notation,
        column_order=[*names, *stored.column_order],
        metadata_columns=names,
        pedigree_ids=None if stored.is_numbered else _get_pedigree_ids(fam),
    )
    return mask_phenotype_codes(stored)


FORMAT = FileFormat(
    lambda file: file.path.suffix == ".bed",
    _open_plink,
    can_stay_on_disk=True,
    sidecar_suffixes=(".bim", ".fam"),
)
