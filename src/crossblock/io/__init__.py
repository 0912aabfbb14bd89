"""Reading users' files, and writing result files.

`loader` has the entry points, and `reader` takes each file through the first three stages:

=====================  ==========================================================================
path to `InputFile`    `files` decompresses, and rejects input above the memory limit
file to `Grid`         `formats`; an array is a `ParsedTable` directly
grid to `ParsedTable`  `layout`; `cells` parses text; `streaming` reads long files in chunks
tables to `Dataset`    `joining` matches sample IDs; `assembly` applies the `ColumnRoles`
=====================  ==========================================================================

The numbers of a large file stay on disk, in a `stored_table`. `writing` produces CSV and JSON, and
`output_directory` publishes them atomically.
"""

from crossblock.data.dataset import ColumnRoles, Dataset
from crossblock.data.import_log import ImportLog
from crossblock.io.codings import log_codings
from crossblock.io.formats.plink import read_plink
from crossblock.io.loader import load_dataset, open_table, read_table, stream_datasets
from crossblock.io.options import ReadOptions
from crossblock.io.output_directory import open_output_directory
from crossblock.io.writing import to_json_types, write_csv, write_json

__all__ = [
    "ColumnRoles",
    "Dataset",
    "ImportLog",
    "ReadOptions",
    "load_dataset",
    "log_codings",
    "open_output_directory",
    "open_table",
    "read_plink",
    "read_table",
    "stream_datasets",
    "to_json_types",
    "write_csv",
    "write_json",
]
