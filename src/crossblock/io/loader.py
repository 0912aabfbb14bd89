"""The entry points for reading: a `Dataset` from several files, or a table from one."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields, replace
from os import PathLike
from typing import Any

import pandas as pd

from crossblock.data.dataset import ColumnRoles, Dataset, FilePath, Selector, StoredFrame
from crossblock.data.selectors import to_list
from crossblock.data.table import Table
from crossblock.errors import InputError, Parameter, emit_warning
from crossblock.io.assembly import association, predictive, saved_model
from crossblock.io.formats.registry import find_format
from crossblock.io.options import DecimalMark, LayoutHints, ReadOptions
from crossblock.io.reader import open_reader

_OPTION_NAMES = frozenset(field.name for field in fields(ReadOptions))
# Log entries that report no change to the table.
_SILENT_KINDS = {"title_rows", "directive_rows", "layout", "quantity", "row_numbers", "encoding"}


def load_dataset(
    paths: FilePath | Sequence[FilePath],
    roles: ColumnRoles | None = None,
    options: ReadOptions | None = None,
    **keywords: Any,
) -> Dataset:
    r"""Read and join the files of a study, as the command does.

    Parameters
    ----------
    paths : str, Path or a sequence of them
        The file of measurements, then any files that describe its samples. Those are joined by
        sample ID, and their columns do not enter X. A file or sheet with a row for each variable,
        such as a peak table, is joined as annotations.
    roles : ColumnRoles, optional
        The target, the columns of each block, the groups and so on.
    options : ReadOptions, optional
        The format of the files, if it is not detected.
    **keywords
        Fields of `ColumnRoles` or `ReadOptions`, which override `roles` and `options`.

    Returns
    -------
    Dataset
        A model fits its `X` and `y`. Its `log` names everything that was left out or renamed.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import crossblock as cb
    >>> path = Path(tempfile.mkdtemp()) / "plasma.csv"
    >>> _ = path.write_text("id,group,site,urea\nA,x,Lyon,25.2\nB,y,Oslo,21.9\nC,x,Oslo,19.8\n")
    >>> dataset = cb.load_dataset(path, target="group")
    >>> list(dataset.X), dataset.y.tolist(), list(dataset.sample_metadata)
    (['urea'], ['x', 'y', 'x'], ['site'])
    >>> dataset.log.conclusion
    "Fitting 3 samples and 1 variable to the classes of 'group': x (2), y (1)."
    """
    if not (path_list := [paths] if isinstance(paths, str | PathLike) else list(paths)):
        raise InputError("paths is empty. Name the file of measurements.")
    option_values = {name: keywords.pop(name) for name in _OPTION_NAMES & set(keywords)}
    roles = replace(roles or ColumnRoles(), **keywords)
    with open_reader(replace(options or ReadOptions(), **option_values)) as reader:
        if roles.variables is not None:
            table, *metadata = reader.read_tables(path_list, saved_model.create_hints(roles))
            (dataset,) = saved_model.assemble_chunks([table], metadata, roles, reader.options)
        elif roles.samples is not None:
            dataset = saved_model.assemble_supplementary(reader, path_list, roles)
        elif roles.target or roles.task in ("classification", "regression"):
            dataset = predictive.assemble_dataset(reader, path_list, roles)
        elif roles.test_set:
            raise InputError(Parameter("test_set"), " needs a ", Parameter("target"), ".")
        else:
            dataset = association.assemble_dataset(reader, path_list, roles)
        reader.compute_checksums()
    return dataset


def stream_datasets(
    paths: Sequence[FilePath], roles: ColumnRoles, options: ReadOptions | None = None
) -> Iterator[Dataset]:
    """`load_dataset` for a saved model's `roles.variables`, in chunks if the first file is long.

    The chunks share one log. It is complete, and the files valid, only after the last chunk.
    """
    with open_reader(options or ReadOptions()) as reader:
        chunks, metadata = reader.read_chunks(paths, saved_model.create_hints(roles))
        yield from saved_model.assemble_chunks(chunks, metadata, roles, reader.options)


def read_table(
    path: FilePath,
    *,
    sheet: str | None = None,
    id_column: str | None = None,
    missing: Collection[str] = (),
    skip_rows: int = 0,
    samples_in_columns: bool = False,
    decimal: DecimalMark | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    quantity: str | None = None,
    text: Selector = (),
) -> pd.DataFrame:
    r"""Read one file as a DataFrame with a row for each sample.

    The separator, decimal mark, encoding, header row and ID column are detected. A warning names
    whatever is renamed or left out.

    Parameters
    ----------
    path : str or Path
        Delimited text (also .gz, .bz2, .xz, .zst or .zip), a workbook or a Parquet file; ``"-"``
        for standard input.
    sheet, id_column, missing, skip_rows, samples_in_columns, decimal, separator, encoding, quantity
        As in `ReadOptions`.
    text : str or sequence of str
        Columns to keep as labels although they hold numbers: names, patterns or ranges.

    Returns
    -------
    DataFrame of shape (n_samples, n_columns)
        Indexed by the IDs as text. Each column is numeric or text, with NaN for missing values.

    Raises
    ------
    InputError
        If the file is ambiguous, as with ``<LOD`` among numbers.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import crossblock as cb
    >>> path = Path(tempfile.mkdtemp()) / "plasma.csv"
    >>> _ = path.write_text("id;group;urea\n001;None;25,2\n002;treated;<LOD\n")
    >>> cb.read_table(path, missing=["<LOD"]).to_dict("index")
    {'001': {'group': 'None', 'urea': 25.2}, '002': {'group': 'treated', 'urea': nan}}
    """
    options = ReadOptions(
        sheet=sheet,
        id_column=id_column,
        missing=missing,
        skip_rows=skip_rows,
        samples_in_columns=samples_in_columns,
        decimal=decimal,
        separator=separator,
        encoding=encoding,
        quantity=quantity,
        max_loaded_cells=math.inf,
    )
    hints = LayoutHints(labels=to_list(text), variables=to_list(text))
    with open_reader(options) as reader:
        (table,) = reader.read_tables([path], hints)
    labels = table.name_index.select_names(text) if text else []
    frame = table.parse_values(None, table.columns, labels=dict.fromkeys(labels, ()))
    for entry in table.log.entries:
        if entry.kind not in _SILENT_KINDS:
            emit_warning(entry.message)
    return frame


def open_table(
    path: FilePath,
    *,
    columns: Selector = (),
    exclude: Selector = (),
    id_column: str | None = None,
    missing: Collection[str] = (),
) -> Table:
    """Open a table of numbers that may be larger than memory. Models read it in chunks.

    Parameters
    ----------
    path : str or Path
        A .npy file, which is memory-mapped; a Parquet file; or a .npz file of
        `scipy.sparse.save_npz`, which is held in memory but stays sparse.
    columns, exclude : str or sequence of str
        The variables to use (by default all) and to leave out: names, patterns or ranges. Those of
        an array are numbered from 0. Text columns are never used.
    id_column, missing
        As in `ReadOptions`.

    Returns
    -------
    Table
        Every model and validation function takes it. Its `variables` and `samples` are None if the
        file has no names or no IDs, and `to_frame()` loads it.

    Examples
    --------
    >>> import tempfile
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> X.join(y).to_parquet(path := f"{tempfile.mkdtemp()}/wine.parquet")
    >>> cb.open_table(path, exclude="cultivar")
    <Table of 178 samples and 13 variables>
    """
    options = ReadOptions(id_column=id_column, missing=missing, max_loaded_cells=0)
    with open_reader(options) as reader:
        file = reader.resolve_main_file(path)
        if file.is_temporary or not find_format(file).can_stay_on_disk:
            raise InputError(f"{path} is not a .npy, .npz or Parquet file. Use read_table for it.")
        (table,) = reader.read_tables([path], LayoutHints(variables=to_list(columns)))
    excluded = {*table.name_index.select_names(exclude), *table.metadata_columns}
    names = table.name_index.select_names(columns) or table.columns
    frame = predictive.select_numeric_block(
        table, table.ids, [n for n in names if n not in excluded]
    )
    assert isinstance(frame, StoredFrame)
    for entry in table.log.entries:
        emit_warning(entry.message)
    variables = frame.variables
    if table.is_array:
        variables = frame.columns.astype(int) if columns or exclude else None
    samples = None if table.is_numbered else frame.samples
    return Table(frame.source, samples, variables, alleles=frame.alleles)
