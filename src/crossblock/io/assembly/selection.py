"""The roles that every training dataset has: included columns, dropped samples, the design."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

import pandas as pd

from crossblock.data.dataset import Block, ColumnRoles, Dataset
from crossblock.data.import_log import ImportLog
from crossblock.data.selectors import NameIndex, is_pattern, to_list
from crossblock.data.text import get_name_key
from crossblock.errors import InputError, Message, Parameter, format_labels
from crossblock.io.annotations.labels import add_labels
from crossblock.io.assembly import conditions
from crossblock.io.assembly.covariates import read_training_covariates
from crossblock.io.joining import JoinedTables
from crossblock.io.options import LayoutHints
from crossblock.io.parsed_table import find_text_columns

_INCLUDE = Parameter("include")
# A file with more unused columns holds measurements, which are expensive to parse.
_MAX_METADATA_COLUMNS = 1000
# A file of metadata has few numeric columns, or else at least one column that has a role.
_MIN_MEASUREMENT_COUNT, _MAX_UNUSED_COUNT = 5, 20


def create_hints(roles: ColumnRoles) -> LayoutHints:
    labels = to_list(() if roles.task == "regression" else roles.target, roles.groups, roles.strata)
    labels += to_list(roles.cells)
    items = to_list(roles.target, roles.x_columns, roles.y_columns, roles.supplementary_columns)
    items += to_list(labels, roles.covariates, roles.adjust, roles.color_by, roles.include)
    # A pattern may match the ID column by coincidence.
    items = [item for item in items if not is_pattern(item)]
    items += [item.partition("=")[0] for item in to_list(roles.qc) if "=" in item]
    names = dict.fromkeys(name for item in items for name in [item, *re.split("[,:]", item)])
    numeric = to_list(roles.target, roles.include, roles.x_columns) if roles.target else None
    return LayoutHints(
        names=list(names),
        variables=items,
        labels=labels,
        numeric=numeric,
        targets=to_list(roles.target),
        block_paths=list(filter(None, [roles.y, roles.supplementary])),
        has_metadata_columns=bool(roles.target or roles.y or roles.cells),
    )


def drop_samples(joined: JoinedTables, roles: ColumnRoles) -> pd.Index:
    samples = joined.main.ids
    if roles.drop_samples:
        name_index = NameIndex(samples.tolist(), joined.main.name, "sample")
        mask = samples.isin(name_index.select_names(roles.drop_samples))
        samples = joined.drop_samples(samples, mask, "dropped_samples", "as asked")
    return samples


def find_included(joined: JoinedTables, roles: ColumnRoles) -> list[str]:
    """The columns that `roles.include` names and `roles.exclude` does not.

    A pattern or a range names all its columns if the main file has none of them.
    """
    excluded = set(joined.name_index.select_names(roles.exclude))
    excluded |= conditions.find_rejected_variables(joined, roles)
    names = joined.name_index.select_explicit(roles.include)
    for matches in joined.name_index.select_items(roles.include):
        if not any(map(joined.main.has_column, matches)):
            names += matches
    return [name for name in dict.fromkeys(names) if name not in excluded]


def select_variables(
    joined: JoinedTables, roles: ColumnRoles, columns: Sequence[str], omitted: Collection[str] = ()
) -> list[str]:
    """Those of `columns` that have no other role, and are neither excluded nor `omitted`."""
    name_index, log = joined.name_index, joined.log
    assigned = set(map(name_index.get_name, to_list(roles.groups, roles.strata, roles.color_by)))
    assigned.update(name_index.select_names(to_list(roles.target, roles.covariates, roles.adjust)))
    assigned.update(name_index.select_names(roles.cells))
    assigned.update(conditions.list_columns(joined, "test_set", roles.test_set))
    metadata = (name for table in joined.metadata for name in table.columns)
    reserved_keys = set(map(get_name_key, [*assigned, *metadata, *joined.id_columns]))
    # A duplicate of the target, renamed to "target (2)", would predict it perfectly.
    reserved = {name for name in columns if get_name_key(_strip_counter(name)) in reserved_keys}
    described = {name for table in joined.tables for name in table.metadata_columns}
    named = name_index.select_explicit(to_list(roles.x_columns, roles.y_columns))
    reserved.update(described.difference(named))
    reserved.difference_update(find_included(joined, roles))
    excluded = set(name_index.select_names(roles.exclude)) | (set(omitted) - reserved)
    rejected = conditions.find_rejected_variables(joined, roles) - reserved - excluded
    condition = " or ".join(to_list(roles.variables_where))
    for kind, reason, names in (
        ("excluded_columns", f"as they fail {condition}", rejected),
        ("excluded_columns", "as asked", excluded),
        ("metadata_columns", "as they describe the samples", reserved - excluded - assigned),
    ):
        log.add_entry(kind, f"Columns left out, {reason}", filter(names.__contains__, columns))
    excluded |= rejected
    return [name for name in columns if name not in reserved and name not in excluded]


def apply_screen(
    dataset: Dataset, block: Block, target: pd.Series | pd.DataFrame | None, named: list[str]
) -> Block:
    """`block` without the columns that `dataset.roles.screen` rejects."""
    names = [] if dataset.roles.screen is None else dataset.roles.screen(block, target, named)
    subject = "Columns left out, as they are not measurements"
    dataset.log.add_entry("screened_columns", subject, names)
    return block.reindex(columns=block.columns.drop(names)) if names else block


def _strip_counter(name: str) -> str:
    return re.sub(r" \(\d+\)$", "", name) if name.endswith(")") else name


def validate_not_target(
    joined: JoinedTables, roles: ColumnRoles, parameter: str, names: Collection[str]
) -> None:
    if shared := [name for name in joined.name_index.select_names(roles.target) if name in names]:
        raise InputError(f"The target '{shared[0]}' cannot also be in ", Parameter(parameter), ".")


def read_design(
    joined: JoinedTables, roles: ColumnRoles, samples: pd.Index
) -> tuple[pd.Index, Dataset]:
    """The `samples` that have the requested group and stratum, and their design, without blocks."""
    factors = joined.name_index.select_names(roles.cells)
    labels = {n: joined.parse_labels(n) for n in [*to_list(roles.groups, roles.strata), *factors]}
    for column in labels.values():
        mask, reason = column[samples].isna(), f"with no '{column.name}'"
        samples = joined.drop_samples(samples, mask, "ungrouped_samples", reason)
    adjusted = None
    if names := joined.name_index.select_names(roles.adjust):
        validate_not_target(joined, roles, "adjust", names)
        adjusted = read_training_covariates(joined, names, samples)
        samples = adjusted.index
    groups, strata = (n if n is None else labels[n][samples] for n in (roles.groups, roles.strata))
    covariates = color_by = None
    if names := joined.name_index.select_names(roles.covariates):
        covariates = joined.gather_columns(names).parse_values(samples)
        incomplete = covariates.columns[covariates.isna().any()]
        joined.log.add_entry("incomplete_covariates", "Covariates with missing values", incomplete)
    if roles.color_by is not None:
        color_by = joined.parse_column(joined.name_index.get_name(roles.color_by), samples)
    cells = pd.DataFrame({name: labels[name][samples] for name in factors}) if factors else None
    dataset = Dataset({}, None, groups, strata, covariates, color_by, roles=roles, log=joined.log)
    return samples, replace(dataset, adjusted_covariates=adjusted, cells=cells)


def _validate_metadata_use(joined: JoinedTables, roles: ColumnRoles) -> None:
    """Reject a further table of measurements that no role refers to, and log one that some do."""
    selector = to_list(roles.target, roles.groups, roles.strata, roles.covariates, roles.adjust)
    selector += to_list(roles.color_by, roles.cells, roles.exclude, roles.supplementary_columns)
    selector += find_included(joined, roles)
    selector += conditions.list_columns(joined, "where", roles.where)
    selector += conditions.list_columns(joined, "test_set", roles.test_set)
    assigned = joined.name_index.select_present(selector)
    for table in joined.metadata:
        text = set(find_text_columns(table.cells))
        unshared = [name for name in table.variable_columns if not joined.main.has_column(name)]
        unused = [name for name in unshared if name not in assigned and name not in text]
        is_needed = len(unshared) < len(table.variable_columns) and len(unused) < _MAX_UNUSED_COUNT
        is_unreferenced = not is_needed and assigned.isdisjoint(unshared)
        if is_unreferenced and len(unused) >= _MIN_MEASUREMENT_COUNT:
            raise InputError(
                f"{table.name} has {len(unused):,} columns of numbers ({format_labels(unused, 3)}) "
                f"that nothing would use: X comes from {joined.main.name}, and further files only "
                "describe its samples. To fit them, name that file first, or add ",
                Parameter("include", f"*,{unused[0]}:{unused[-1]}"),
                " to fit both tables. Otherwise leave the file out.",
            )
        if is_unreferenced or len(unused) >= _MAX_UNUSED_COUNT:
            subject = Message(f"Numbers in {table.name} not fitted (see ", _INCLUDE, ")")
            joined.log.add_entry("unused_metadata", subject, unused)


def describe_blocks(dataset: Dataset, joined: JoinedTables, omitted: Collection[str]) -> Dataset:
    """Add the sample metadata, the annotations, and the starts of bands after `omitted` columns."""
    _validate_metadata_use(joined, dataset.roles)
    variables, frames = set(dataset.X.columns.tolist()), []
    used = variables.union(joined.name_index.select_names(dataset.roles.target))
    if "Y" in dataset.blocks:
        used.update(dataset.blocks["Y"].columns.tolist())
    for table in joined.tables:
        names = [n for n in table.cells.columns.tolist() if n not in used][:_MAX_METADATA_COLUMNS]
        used.update(names)
        # A separate log: these columns are not analysed, so their spelling is not reported.
        unlogged = replace(table, log=ImportLog())
        frames.append(unlogged.parse_values(dataset.X.index, names, lenient=set(names)))
    columns = [name for name in joined.main.columns if name in variables or name in omitted]
    starts = [b for a, b in pairwise(["", *columns]) if b in variables and a not in variables]
    tables = {"X": joined.main, "Y": joined.measurements[-1]}
    annotations = {
        key: tables[key].get_annotations(block.columns)
        for key, block in dataset.blocks.items()
        if key in tables
    }
    dataset = replace(
        dataset,
        sample_metadata=pd.concat(frames, axis=1),
        variable_annotations=annotations,
        band_starts=starts[1:],
        included=find_included(joined, dataset.roles),
    )
    return add_labels(dataset, dataset.roles.label_by)
