"""The dataset of a classification or a regression: numeric X, and a target."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from crossblock.data.dataset import Block, ColumnRoles, Dataset, FilePath
from crossblock.data.import_log import ImportLog
from crossblock.data.selectors import NameIndex, to_list
from crossblock.errors import InputError, Message, Parameter, format_count, format_labels
from crossblock.io.assembly import conditions, selection, unfitted
from crossblock.io.assembly.qc_samples import split_qc_samples
from crossblock.io.assembly.variable_groups import read_variable_groups
from crossblock.io.cells import Notation
from crossblock.io.checkboxes import detect_checkboxes
from crossblock.io.joining import JoinedTables, match_samples
from crossblock.io.missing_codes import validate_missing_codes
from crossblock.io.missing_values import drop_empty_columns, find_empty_rows, log_missing_values
from crossblock.io.parsed_table import ParsedTable, find_text_columns
from crossblock.io.reader import FileReader

_TARGET, _CLASSES = Parameter("target"), Parameter("classes")


def assemble_dataset(reader: FileReader, paths: Sequence[FilePath], roles: ColumnRoles) -> Dataset:
    if roles.y or roles.y_columns or roles.supplementary or roles.supplementary_columns:
        raise InputError("A dataset has either a ", _TARGET, " or Y and supplementary blocks.")
    main, *metadata = reader.read_tables(paths, selection.create_hints(roles))
    match_samples(main, metadata, reader.options)
    joined, log = JoinedTables([main], metadata), reader.log
    samples, qc_samples = split_qc_samples(joined, roles, selection.drop_samples(joined, roles))
    samples = conditions.filter_samples(joined, roles, samples)
    samples, test_samples = unfitted.split_test_set(joined, roles, samples)
    targets = joined.name_index.select_names(roles.target)
    roles = resolve_task(joined, roles, samples)
    y, other_y = _read_target(joined, roles, targets, samples)
    table, columns = _select_columns(joined, roles)
    x = select_numeric_block(table, y.index, columns)
    included = selection.find_included(joined, roles)
    if text := [name for name in included if name not in x.columns]:
        raise InputError(Parameter("include"), f" names '{text[0]}', which holds no numbers.")
    is_empty = find_empty_rows(x)
    samples = joined.drop_samples(x.index, is_empty, "empty_samples", "with nothing observed")
    samples, dataset = selection.read_design(joined, roles, samples)
    x, y = drop_empty_columns(x.reindex(samples), log, main.name), y.reindex(samples)
    x = selection.apply_screen(dataset, x, y, included)
    dataset = replace(dataset, blocks={"X": x}, target=y)
    if roles.variable_groups is not None:
        grid = reader.open_grid(roles.variable_groups)
        groups = read_variable_groups(grid, x.columns.tolist(), log)
        dataset = replace(dataset, variable_groups=groups)
    if roles.new is not None:
        dataset = replace(dataset, new=unfitted.read_new_file(reader, roles.new, joined, dataset))
    if len(test_samples):
        test_set = unfitted.read_samples(joined, table, test_samples, dataset)
        dataset = replace(dataset, new=unfitted.add_target(test_set, joined, targets, dataset))
    if len(other_y):
        others = unfitted.read_samples(joined, table, other_y.index, dataset)
        dataset = replace(dataset, other_classes=replace(others, target=other_y))
    if len(qc_samples):
        dataset = replace(dataset, qc=unfitted.read_rows(table, qc_samples, dataset))
    log_conclusion(dataset, targets)
    omitted = set(log.get_names("excluded_columns", "empty_columns", "screened_columns"))
    return selection.describe_blocks(dataset, joined, omitted)


def resolve_task(joined: JoinedTables, roles: ColumnRoles, samples: pd.Index) -> ColumnRoles:
    """`roles` with a task: unless declared, classification if the target holds text."""
    if roles.task is not None:
        return roles
    table = joined.gather_columns(joined.name_index.select_names(roles.target))
    has_classes = roles.classes or find_text_columns(table.parse_values(samples))
    return replace(roles, task="classification" if has_classes else "regression")


def _read_target(
    joined: JoinedTables, roles: ColumnRoles, targets: list[str], samples: pd.Index
) -> tuple[pd.Series | pd.DataFrame, pd.Series | pd.DataFrame]:
    """The target of the samples to fit, and that of the samples in other classes."""
    is_numeric = roles.task == "regression"
    if not targets or (len(targets) > 1 and not is_numeric):
        raise InputError(
            _TARGET,
            f" names {format_labels(targets) or 'no column'}, but classes come from exactly one "
            "column. Several columns of numbers suit a regression (`crossblock regress`).",
        )
    y = joined.parse_responses(targets, samples) if is_numeric else joined.parse_labels(targets[0])
    mask, reason = pd.DataFrame(y).reindex(samples).isna().any(axis=1), format_labels(targets)
    y = y.reindex(joined.drop_samples(samples, mask, "unlabelled_samples", f"with no {reason}"))
    if is_numeric or not roles.classes:
        return y, y.iloc[:0]
    mask = y.isin(NameIndex(y.unique(), f"column '{y.name}'", "class").select_names(roles.classes))
    joined.log.add_entry("other_classes", "Classes projected but not fitted", y[~mask].unique())
    return y[mask], y[~mask]


def _select_columns(joined: JoinedTables, roles: ColumnRoles) -> tuple[ParsedTable, list[str]]:
    """The candidate columns of X, and a table that has them all."""
    main, included = joined.main, selection.find_included(joined, roles)
    selection.validate_not_target(joined, roles, "include", included)
    external = [name for name in included if not main.has_column(name)]
    requested = joined.name_index.select_names(to_list(roles.include, roles.x_columns))
    omitted = set(main.columns).difference(requested) if requested else ()
    columns = selection.select_variables(joined, roles, main.columns + external, omitted)
    return joined.gather_columns(columns) if external else main, columns


def select_numeric_block(table: ParsedTable, samples: pd.Index, columns: list[str]) -> Block:
    """Those of `columns` that hold numbers. The others are logged."""
    block = table.get_numeric_block(samples, columns)
    if isinstance(block, pd.DataFrame):
        validate_missing_codes(block, table)
        block = detect_checkboxes(block, table)
    text = pd.Index(columns).drop(block.columns)
    table.log.add_entry("text_columns", "Columns left out, as they hold text", text)
    if not block.shape[1]:
        raise InputError(
            f"{table.name} has no columns of numbers left for X. "
            "Name the file of measurements first, and check the options that choose columns."
        )
    return block


def log_size(log: ImportLog, sample_count: int, variable_count: int) -> str:
    """Add both counts to the facts of `log`, and return them as text."""
    log.facts |= {"n_samples": sample_count, "n_variables": variable_count}
    return f"{format_count(sample_count, 'sample')} and {format_count(variable_count, 'variable')}"


def log_conclusion(dataset: Dataset, targets: list[str]) -> None:
    log, sizes = dataset.log, log_size(dataset.log, *dataset.X.shape)
    log.facts |= {"n_missing": log_missing_values(dataset.X, log, "X"), "target": targets}
    target = format_labels(targets)
    if dataset.roles.task == "classification":
        class_sizes = pd.Series(dataset.target).value_counts().sort_index()
        _validate_classes(class_sizes, targets[0])
        log.facts["classes"] = {label: int(size) for label, size in class_sizes.items()}
        classes = ", ".join(f"{label} ({size:,})" for label, size in class_sizes.items())
        target = f"the classes of {target}: {classes}"
    log.conclusion = f"Fitting {sizes} to {target}."


def _validate_classes(sizes: pd.Series, column: str) -> None:
    if len(sizes) < 2:
        raise InputError(
            f"Column '{column}' has only one class, '{sizes.index[0]}', among the samples to fit. ",
            Message("PLS-DA needs two or more: check ", _TARGET, ", ", _CLASSES),
            Message(" and ", Parameter("drop_samples"), "."),
        )
    values = [Notation().parse_number(label.replace(",", ".")) for label in sizes.index]
    is_mostly_unique = len(sizes) > max(2, sizes.sum() / 2)
    if None not in values:
        has_fractions = any(value % 1 for value in filter(None, values))
        has_many_values = len(sizes) > (10 if has_fractions or sizes.min() == 1 else 50)
        if is_mostly_unique or has_many_values:
            raise InputError(
                f"Column '{column}' holds {len(sizes):,} different numbers, so it is a continuous "
                "measurement and not a set of classes. Use a regression (`crossblock regress`)."
            )
    if is_mostly_unique and len(sizes) >= 10:
        raise InputError(
            f"Column '{column}' has {len(sizes):,} labels for {sizes.sum():,} samples, ",
            Message("so it names samples, not classes. Choose another column with ", _TARGET, "."),
        )
