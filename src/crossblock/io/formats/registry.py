"""The supported formats. The first match is used, and text matches every file."""

from crossblock.io.files import InputFile
from crossblock.io.formats import (
    arrays,
    delimited,
    matlab,
    parquet,
    plink,
    r_data,
    spss_stata,
    workbook,
)
from crossblock.io.formats.base import FileFormat

FORMATS = (
    arrays.FORMAT,
    plink.FORMAT,
    workbook.FORMAT,
    parquet.FORMAT,
    spss_stata.FORMAT,
    r_data.FORMAT,
    matlab.FORMAT,
    delimited.FORMAT,
)


def find_format(file: InputFile) -> FileFormat:
    return next(file_format for file_format in FORMATS if file_format.matches_file(file))
