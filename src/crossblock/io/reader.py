"""Taking each file of a dataset from its path to a `ParsedTable`."""

import math
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import chain, compress, takewhile
from operator import not_
from pathlib import Path

from crossblock.data.dataset import FilePath
from crossblock.data.import_log import FileEntry, ImportLog
from crossblock.data.selectors import NameIndex
from crossblock.data.text import get_name_key
from crossblock.errors import InputError
from crossblock.io import files
from crossblock.io.annotations.joining import join_annotations
from crossblock.io.annotations.recognition import find_annotation_files
from crossblock.io.exports.parsing import get_default_ids, parse_export
from crossblock.io.formats.registry import find_format
from crossblock.io.joining import pair_by_position
from crossblock.io.layout import ids, samples_in_columns, samples_in_rows
from crossblock.io.layout.grid import Contents, Grid
from crossblock.io.layout.orientation import has_names_in_rows, has_samples_in_columns
from crossblock.io.layout.pedigree import link_pedigrees
from crossblock.io.layout.quantities import validate_quantity
from crossblock.io.options import LayoutHints, ReadContext, ReadOptions
from crossblock.io.parsed_table import ParsedTable
from crossblock.io.streaming import parse_chunks


@contextmanager
def open_reader(options: ReadOptions) -> Iterator[FileReader]:
    """A reader whose temporary files are deleted on exit."""
    with tempfile.TemporaryDirectory(prefix="crossblock-") as directory:
        yield FileReader(options, Path(directory))


class FileReader:
    """Opens all files before parsing any, since each gives evidence on the others' layouts."""

    def __init__(self, options: ReadOptions, temporary_directory: Path):
        self.options, self.log = options, ImportLog()
        self._temporary_directory = temporary_directory
        self._secondary_options = replace(options, samples_in_columns=False)
        self._entries: dict[int, FileEntry] = {}  # By the id() of the file's contents.
        self._logged_paths: list[Path] = []  # Parallel to `log.files`.

    def read_tables(self, paths: Sequence[FilePath], hints: LayoutHints) -> list[ParsedTable]:
        """Read a main file, and secondary files about the same samples."""
        context = ReadContext(self.options, hints, self.log)
        main = self._open_file(self.resolve_main_file(paths[0]), context)
        others, annotations = self._open_secondary(main, paths[1:], context)
        context = self._exchange_hints(main, others, context)
        tables = self._parse_secondary(self._parse_table(main, context), others, context)
        if annotations:
            count = 1 + (paths[1] in hints.block_paths)
            tables[:count] = join_annotations(tables[:count], annotations, hints)
        validate_quantity(self.options.quantity, self.log)
        return tables

    def read_chunks(
        self, paths: Sequence[FilePath], hints: LayoutHints
    ) -> tuple[Iterator[ParsedTable], list[ParsedTable]]:
        """`read_tables`, with the main file in chunks if its format and layout allow that."""
        context = ReadContext(self.options, hints, self.log)
        check = partial(files.check_disk_space, shutil.disk_usage(self._temporary_directory).free)
        main = self._open_file(self.resolve_main_file(paths[0], check), context, is_streamed=True)
        others, _ = self._open_secondary(main, paths[1:], context)
        context = self._exchange_hints(main, others, context)
        chunks = self._parse_chunks(main, context)
        first, *secondary = self._parse_secondary(next(chunks), others, context)
        validate_quantity(self.options.quantity, self.log)
        return chain([first], chunks), secondary

    def find_annotation_paths(
        self, paths: Sequence[FilePath], hints: LayoutHints
    ) -> list[FilePath]:
        """The secondary files that describe the main file's variables. Nothing is parsed."""
        context = ReadContext(self.options, hints, self.log)
        main = self._open_file(self.resolve_main_file(paths[0]), context)
        others = self._open_all(paths[1:], context)
        grids = find_annotation_files(main, [], others, context)
        return list(compress(paths[1:], (any(c is grid for grid in grids) for c in others)))

    def read_new_samples(self, path: FilePath, hints: LayoutHints) -> ParsedTable:
        """Read a file of other samples, whose layout is independent of the main file's."""
        hints = replace(hints, quantities=self.log.get_names("quantity"))
        context = ReadContext(self._secondary_options, hints, self.log)
        contents = self._open_file(self._resolve_file(path), context)
        if self.options.skip_rows and isinstance(contents, Grid) and contents.description_row_count:
            contents.skip_rows(self.options.skip_rows)
        return self._parse_table(contents, context)

    def open_grid(self, path: FilePath) -> Grid:
        """Open a file whose rows describe variables."""
        options = replace(self._secondary_options, max_loaded_cells=math.inf)
        file = self._resolve_file(path)
        grid = self._open_file(file, ReadContext(options, LayoutHints(), self.log))
        if not isinstance(grid, Grid):
            raise InputError(f"{file.name} holds only numbers, but should name the variables.")
        self._entries[id(grid)].n_columns = len(grid.header)
        return grid

    def compute_checksums(self) -> None:
        """Add each file's SHA-256 to the log."""
        for entry, path in zip(self.log.files, self._logged_paths, strict=True):
            entry.sha256 = files.compute_checksum(path)

    def resolve_main_file(
        self, path: FilePath, check_size: files.SizeCheck = files.check_memory_limit
    ) -> files.InputFile:
        """Only the main file is required to have `options.sheet`."""
        file = self._resolve_file(path, check_size)
        return replace(file, sheet=file.sheet or self.options.sheet)

    def _resolve_file(
        self, path: FilePath, check_size: files.SizeCheck = files.check_memory_limit
    ) -> files.InputFile:
        directory = Path(tempfile.mkdtemp(dir=self._temporary_directory))
        return files.resolve_input(path, directory, check_size)

    def _open_file(
        self, file: files.InputFile, context: ReadContext, is_streamed: bool = False
    ) -> Contents:
        file_format = find_format(file)
        contents = file_format.open_file(file, context)
        if isinstance(contents, Grid) and not self.options.skip_rows:
            self._skip_directives(contents)
        if isinstance(contents, Grid) and not is_streamed:
            files.check_memory_limit(contents.name, contents.unread_byte_count)
        sheet = contents.sheet if isinstance(contents, Grid) else None
        self._entries[id(contents)] = FileEntry(file.name, sheet=sheet)
        sidecars = [file.path.with_suffix(suffix) for suffix in file_format.sidecar_suffixes]
        self.log.files += [self._entries[id(contents)], *(FileEntry(str(p)) for p in sidecars)]
        self._logged_paths += [file.original_path, *sidecars]
        return contents

    def _skip_directives(self, grid: Grid) -> None:
        """Skip the rows in which a QIIME 2 metadata file declares its columns' types."""
        first_cells = (row[0] for row in grid.preview)
        if directives := list(takewhile(lambda cell: cell.startswith("#q2:"), first_cells)):
            grid.skip_rows(len(directives))
            subject = f"Skipped under the header of {grid.name}"
            self.log.add_entry("directive_rows", subject, directives)

    def _open_all(self, paths: Sequence[FilePath], context: ReadContext) -> list[Contents]:
        secondary_context = replace(context, options=self._secondary_options)
        return [self._open_file(self._resolve_file(p), secondary_context) for p in paths]

    def _open_secondary(
        self, main: Contents, paths: Sequence[FilePath], context: ReadContext
    ) -> tuple[list[Contents], list[Grid]]:
        """The secondary files that describe samples, and those that describe variables."""
        others = self._open_all(paths, context)
        is_block = [path in context.hints.block_paths for path in paths]
        blocks, metadata = compress(others, is_block), compress(others, map(not_, is_block))
        annotations = find_annotation_files(main, list(blocks), list(metadata), context)
        return [c for c in others if not any(c is grid for grid in annotations)], annotations

    def _exchange_hints(
        self, main: Contents, others: list[Contents], context: ReadContext
    ) -> ReadContext:
        """Apply the options that span files. Returns `context` with the hints of `others`."""
        grids = [contents for contents in (main, *others) if isinstance(contents, Grid)]
        headers = [name for grid in grids for name in grid.header if name]
        if grids and self.options.id_column is not None and not self.options.uses_row_numbers:
            NameIndex(headers, " or ".join(g.name for g in grids)).get_name(self.options.id_column)
        if self.options.skip_rows:
            for grid in [grid for grid in grids if grid.description_row_count] or grids[:1]:
                grid.skip_rows(self.options.skip_rows)
        if not others:
            return context
        # A name in any header needs no search among the rows.
        header_keys = set(map(get_name_key, headers))
        names = [name for name in context.hints.names if get_name_key(name) not in header_keys]
        get_ids = cache(lambda: _collect_candidate_ids(others, names, self.options))
        counts = Counter(get_name_key(n) for grid in grids for n in grid.header[:2])
        shared_names = {key for key, count in counts.items() if count > 1}
        return context.replace_hints(names=names, get_ids=get_ids, shared_names=shared_names)

    def _parse_secondary(
        self, main: ParsedTable, others: list[Contents], context: ReadContext
    ) -> list[ParsedTable]:
        get_ids = cache(lambda: main.named_ids)
        context = replace(context, options=self._secondary_options).replace_hints(get_ids=get_ids)
        linked, *tables = link_pedigrees(main, [self._parse_table(c, context) for c in others])
        return pair_by_position(linked, tables)

    def _parse_table(self, contents: Contents, context: ReadContext) -> ParsedTable:
        is_transposed = context.options.samples_in_columns
        if isinstance(contents, ParsedTable):
            return self._log_table(contents, contents, is_transposed and contents.is_array)
        if contents.export is not None:
            return self._log_table(contents, parse_export(contents, contents.export, context), True)
        self._log_titles(contents)
        if (table := contents.create_stored_table(context)) is not None:
            return self._log_table(contents, table, False)
        is_transposed = is_transposed or has_samples_in_columns(contents, context.hints)
        layout = samples_in_columns if is_transposed else samples_in_rows
        table = layout.parse_grid(contents, context)
        if contents.annotations is not None and not is_transposed:
            table = replace(table, annotations=contents.annotations)
        return self._log_table(contents, table, is_transposed)

    def _parse_chunks(self, main: Contents, context: ReadContext) -> Iterator[ParsedTable]:
        if isinstance(main, Grid):
            is_transposed = self.options.samples_in_columns or main.export is not None
            chunks = iter(()) if is_transposed else main.split_chunks()
            first = next(chunks, None)
            if first is not None and not has_samples_in_columns(first, context.hints):
                self._log_titles(main)
                for table in parse_chunks(chain([first], chunks), context):
                    yield self._log_table(main, table, False)
                return
            files.check_memory_limit(main.name, main.unread_byte_count)
        yield self._parse_table(main, context)

    def _log_titles(self, grid: Grid) -> None:
        titles = (title[:60] for title in grid.titles)
        self.log.add_entry("title_rows", f"Skipped above the header of {grid.name}", titles)

    def _log_table(
        self, contents: Contents, table: ParsedTable, is_transposed: bool
    ) -> ParsedTable:
        """Add `table`, which may be one chunk of `contents`, to the file's entry."""
        entry = self._entries[id(contents)]
        entry.n_samples += len(table.ids)
        columns = table.variable_columns if table is contents else table.columns
        entry.n_columns, entry.id_column = len(columns), table.id_column
        entry.of_samples, entry.samples_in_columns = True, is_transposed
        return table


def _collect_candidate_ids(
    others: list[Contents], names: list[str], options: ReadOptions
) -> frozenset[str]:
    """The probable sample IDs of the secondary files, before the main file confirms them."""
    candidates: set[str] = set()
    for contents in others:
        if isinstance(contents, Grid) and contents.export is not None:
            candidates.update(get_default_ids(contents.export))
        elif isinstance(contents, Grid) and has_names_in_rows(contents, names):
            candidates.update(contents.header[1:])
        else:
            candidates |= ids.read_candidate_ids(contents, options)
    return frozenset(candidates - {""})
