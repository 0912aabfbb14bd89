"""The dataset of PLSC and PLSCA: the blocks X and Y, and supplementary variables."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import pandas as pd

from crossblock.data.dataset import Block, ColumnRoles, Dataset, FilePath, StoredFrame
from crossblock.data.labels import find_shared_labels
from crossblock.data.selectors import to_list
from crossblock.errors import InputError, Message, Parameter, format_count, format_labels
from crossblock.io.assembly import conditions, covariates, model_variables, selection
from crossblock.io.codings import parse_coded_values
from crossblock.io.joining import JoinedTables, match_samples
from crossblock.io.missing_values import drop_empty_columns, find_empty_rows, log_missing_values
from crossblock.io.options import EXCLUDE
from crossblock.io.parsed_table import ParsedTable
from crossblock.io.reader import FileReader
from crossblock.models.coding.spec import CodingSpec, parse_codings

# Two arrays have the same column names, and each compared column must be loaded.
_MAX_COMPARED_ON_DISK = 10
_X_COLUMNS, _Y_COLUMNS = Parameter("x_columns"), Parameter("y_columns")


def assemble_dataset(reader: FileReader, paths: Sequence[FilePath], roles: ColumnRoles) -> Dataset:
    if roles.y is None and not (roles.x_columns or roles.y_columns or roles.include or roles.cells):
        raise InputError(
            "" if roles.task else Message("Set ", Parameter("target"), " to predict a column. "),
            "Two tables are needed for an association. Name a second file, ",
            Message("or split this one with ", _X_COLUMNS, " or ", _Y_COLUMNS, "."),
        )
    block_paths = [paths[0], *filter(None, [roles.y])]
    all_paths = [*block_paths, *paths[1:], *filter(None, [roles.supplementary])]
    tables, log = reader.read_tables(all_paths, selection.create_hints(roles)), reader.log
    match_samples(tables[0], tables[1:], reader.options)
    supplementary = tables.pop() if roles.supplementary else None
    joined = JoinedTables(tables[: len(block_paths)], tables[len(block_paths) :])
    sources = {"X": tables[0], "Y": tables[len(block_paths) - 1]}
    if not roles.has_y:
        del sources["Y"]
    names = (supplementary or joined).name_index.select_names(roles.supplementary_columns)
    columns = _select_columns(joined, roles, sources, [] if supplementary else names)
    samples = conditions.filter_samples(joined, roles, selection.drop_samples(joined, roles))
    samples = samples[find_shared_labels(samples, tables[len(block_paths) - 1].ids)]

    blocks, specs = {}, {}
    for key, table in sources.items():
        coding = roles.x_coding if key == "X" else roles.y_coding
        specs[key] = spec = parse_codings(coding, columns[key], table.name)
        blocks[key] = _read_block(table, samples, columns[key], spec)
    mask = find_empty_rows(blocks["X"])
    if roles.has_y:
        _validate_disjoint(blocks["X"], blocks["Y"])
        mask = mask | find_empty_rows(blocks["Y"])
    if roles.keep_empty_samples:
        subject = "Samples kept, with nothing observed in X or in Y"
        log.add_entry("empty_samples", subject, samples[mask])
    else:
        samples = joined.drop_samples(samples, mask, "empty_samples", "with no X or no Y observed")
    samples, dataset = selection.read_design(joined, replace(roles, task="association"), samples)
    selector = to_list(roles.x_columns, roles.include, roles.y_columns)
    named = joined.name_index.select_explicit(selector)
    target = dataset.cells
    if roles.has_y:
        blocks["Y"] = y = selection.apply_screen(dataset, blocks["Y"].reindex(samples), None, named)
        target = None if isinstance(y, StoredFrame) else y
    blocks["X"] = selection.apply_screen(dataset, blocks["X"].reindex(samples), target, named)
    if supplementary or names:
        table = supplementary or joined.gather_columns(names)
        names = names or table.variable_columns
        specs["supplementary"] = spec = parse_codings(roles.supplementary_coding, names, table.name)
        blocks["supplementary"] = parse_coded_values(table, samples, names, spec)

    log.facts["n_missing"] = 0
    for key, block in blocks.items():
        location = key if key in sources else "the supplementary table"
        blocks[key] = drop_empty_columns(block.reindex(samples), log, location)
        log.facts["n_missing"] += log_missing_values(blocks[key], log, location)
    codings = {key: spec.restrict_coding(blocks[key].columns) for key, spec in specs.items()}
    dataset = replace(dataset, blocks=blocks, codings=codings)
    if roles.new is not None:
        dataset = replace(dataset, new=_read_new_samples(reader, roles.new, joined, dataset))
    _log_conclusion(dataset)
    return selection.describe_blocks(dataset, joined, set(joined.main.columns))


def _select_columns(
    joined: JoinedTables, roles: ColumnRoles, tables: dict[str, ParsedTable], assigned: list[str]
) -> dict[str, list[str]]:
    """The columns of X and Y. A block without a selector defaults to those not `assigned`."""
    selectors = {"X": to_list(roles.x_columns, roles.include), "Y": to_list(roles.y_columns)}
    columns = {key: table.name_index.select_names(selectors[key]) for key, table in tables.items()}
    used = {*assigned, *(columns["X"] + columns["Y"] if tables["X"] is tables.get("Y") else ())}
    for key, table in tables.items():
        columns[key] = columns[key] or [name for name in table.columns if name not in used]
    candidates = list(dict.fromkeys(name for names in columns.values() for name in names))
    variables = set(selection.select_variables(joined, roles, candidates))
    for key, table in tables.items():
        columns[key] = [name for name in columns[key] if name in variables]
        if not columns[key]:
            raise InputError(
                f"No column of {table.name} is left for {key}: each is excluded, has another role, "
                "or is in a metadata file too. Check the options that choose columns."
            )
    return columns


def _read_block(table: ParsedTable, samples: pd.Index, names: list[str], spec: CodingSpec) -> Block:
    stored = None if spec.orders else table.get_stored(samples, names)
    return parse_coded_values(table, samples, names, spec) if stored is None else stored


def _validate_disjoint(x: Block, y: Block) -> None:
    """Two files may use one name for different measurements, so the values are compared too."""
    shared = x.columns.intersection(y.columns).tolist()
    if StoredFrame in (type(x), type(y)):
        shared = shared[:_MAX_COMPARED_ON_DISK]
    if duplicates := [name for name in shared if _is_duplicate(name, x, y)]:
        raise InputError(
            f"X and Y both hold {format_labels(duplicates)}, which would be related to itself. ",
            Message("Give each column to one table with ", _X_COLUMNS, " and ", _Y_COLUMNS),
            Message(", or leave it out with ", EXCLUDE, "."),
        )


def _is_duplicate(name: str, *blocks: Block) -> bool:
    x, y = ((b.load_columns([name]) if isinstance(b, StoredFrame) else b)[name] for b in blocks)
    return x.nunique() > 1 and x.astype(object).equals(y.astype(object))


def _read_new_samples(
    reader: FileReader, path: FilePath, training: JoinedTables, dataset: Dataset
) -> Dataset:
    """The blocks X, Y or both, according to the columns of the file at `path`."""
    blocks = dataset.blocks
    variables = {key: blocks[key].columns.tolist() for key in "XY" if key in blocks}
    levels = {key: model_variables.get_levels(blocks[key]) for key in variables}
    hints = model_variables.create_hints([*chain(*variables.values())], [*chain(*levels.values())])
    table = reader.read_new_samples(path, covariates.extend_hints(hints, dataset))
    keys = [key for key in variables if model_variables.match_variables(table, variables[key])]
    if table.is_array or set(variables["X"]) == set(variables.get("Y", ())) or not keys:
        keys = ["X"]
    checkboxes = reader.log.get_names("checkboxes")
    new = {k: model_variables.read_block(table, variables[k], levels[k], checkboxes) for k in keys}
    design = covariates.read_design_like(training.join_new_samples(table), dataset)
    return replace(design, blocks=new)


def _log_conclusion(dataset: Dataset) -> None:
    log, (sample_count, x_count) = dataset.log, dataset.X.shape
    column_counts = {key: block.shape[1] for key, block in dataset.blocks.items()}
    y_count, count = column_counts.get("Y", 0), column_counts.get("supplementary", 0)
    log.facts |= {"n_samples": sample_count, "n_variables": x_count}
    log.facts |= {"n_y_variables": y_count, "n_supplementary_variables": count}
    suffix = f", and projecting {format_count(count, 'supplementary variable')}" if count else ""
    target = format_count(y_count, "Y variable")
    if dataset.cells is not None:
        cells = f"the cells of {format_labels(dataset.cells.columns)}"
        target = f"{target}, within {cells}," if y_count else cells
    log.conclusion = (
        f"Relating {format_count(x_count, 'X variable')} to {target} "
        f"on {format_count(sample_count, 'sample')}{suffix}."
    )
