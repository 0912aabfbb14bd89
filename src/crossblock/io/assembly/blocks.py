"""The dataset of a multiblock model: a file for each block, side by side in one X."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import pandas as pd

from crossblock.data.dataset import Block, ColumnRoles, Dataset, FilePath, load_frame
from crossblock.data.import_log import ImportLog
from crossblock.data.labels import find_shared_labels
from crossblock.data.selectors import NameIndex, to_list
from crossblock.errors import InputError, Parameter, format_count, format_labels
from crossblock.io.assembly import covariates, model_variables
from crossblock.io.assembly.block_annotations import load_annotated_blocks
from crossblock.io.assembly.predictive import log_conclusion, log_size
from crossblock.io.loader import load_dataset
from crossblock.io.options import LayoutHints, ReadOptions
from crossblock.io.parsed_table import ParsedTable
from crossblock.io.reader import open_reader
from crossblock.models.multiblock.inputs import qualify_variables

# A file of new samples holds a block if it has more than this share of the block's variables.
MIN_VARIABLE_SHARE = 0.5


def name_blocks(paths: Sequence[FilePath]) -> dict[str, FilePath]:
    """Name each block after its file, without the extensions.

    >>> list(name_blocks(["data/mrna.csv.gz", "lipids.v2.xlsx"]))
    ['mrna', 'lipids.v2']
    """
    stems = (re.sub(r"\.(gz|bz2|xz|zst|zip)$", "", Path(path).name, flags=re.I) for path in paths)
    names = pd.Index([Path(stem).stem.replace(":", "_") for stem in stems])
    if names.has_duplicates:
        raise InputError(
            f"A block is named after its file, but several are called "
            f"{format_labels(names[names.duplicated()].unique())}. Give the files distinct names."
        )
    return dict(zip(names, paths, strict=True))


def join_blocks(blocks: Mapping[str, Block], samples: pd.Index) -> pd.DataFrame:
    """The rows `samples` of all blocks, in memory, with the columns "block:variable"."""
    frames = [load_frame(block) for block in blocks.values()]
    frames = [f if f.index.equals(samples) else f.reindex(samples) for f in frames]
    columns = qualify_variables({name: block.columns for name, block in blocks.items()})
    return pd.concat(frames, axis=1).set_axis(columns, axis=1)


def load_blocks(
    paths: Sequence[FilePath],
    metadata: Sequence[FilePath],
    roles: ColumnRoles,
    options: ReadOptions,
    new: Sequence[FilePath] = (),
) -> Dataset:
    """Read each of `paths` as `load_dataset` would, and keep the samples that all of them have."""
    files = name_blocks(paths)
    if len(files) < 2:
        raise InputError(
            "A multiblock model needs two or more files of measurements. For one, use "
            "`crossblock plsda`."
        )
    if new and roles.test_set:
        raise InputError("Give either ", Parameter("test_set"), " or ", Parameter("new"), ".")
    block_roles = _distribute_selectors(files, metadata, roles, options)
    parts = load_annotated_blocks(files, metadata, block_roles, options)
    # The first name in sorted order gives the row order, so that the folds ignore the files' order.
    first, log = parts[min(parts)], _merge_logs(parts)
    # `log_conclusion` counts the missing values of the joined blocks.
    log.entries = [entry for entry in log.entries if entry.kind != "missing_cells"]
    samples = first.X.index
    for part in parts.values():
        samples = samples[find_shared_labels(samples, part.X.index)]
    if samples.empty:
        raise InputError(f"No sample ID occurs in all of {format_labels(paths)}.")
    for name, part in parts.items():
        _validate_same_target(first, part, samples, name)
    all_samples = _unite_samples(parts.values())
    incomplete = all_samples[~find_shared_labels(all_samples, samples)]
    log.add_entry("incomplete_samples", "Samples left out, as they lack a block", incomplete)
    fields = ("target", "groups", "strata", "covariates", "color_by", "adjusted_covariates")
    annotations = [
        table.reindex(part.X.columns).set_axis(qualify_variables({name: part.X.columns}))
        for name, part in parts.items()
        if (table := part.variable_annotations.get("X")) is not None
    ]
    labels = [
        (f"{name}:" + series.astype(str)).set_axis(qualify_variables({name: series.index}))
        for name, part in parts.items()
        if (series := part.variable_labels.get("X")) is not None
    ]
    others = {k: part.other_classes for k, part in parts.items() if part.other_classes is not None}
    tests = {k: part.new for k, part in parts.items() if part.new is not None}
    dataset = Dataset(
        {"X": join_blocks({name: part.X for name, part in parts.items()}, samples)},
        **{k: v.reindex(samples) for k in fields if (v := vars(first)[k]) is not None},
        sample_metadata=first.sample_metadata.reindex(samples),
        variable_annotations={"X": pd.concat(annotations)} if annotations else {},
        variable_labels={"X": pd.concat(labels)} if labels else {},
        block_variables={name: part.X.columns for name, part in parts.items()},
        new=_join_new_samples(tests) if tests else None,
        other_classes=_join_new_samples(others) if others else None,
        roles=roles,
        log=log,
    )
    target = pd.Series(dataset.target)
    if new:
        new_roles = ColumnRoles(
            task="classification",
            target=str(target.name),
            groups=roles.groups,
            classes=target.unique().tolist(),
            covariate_labels=covariates.get_labels(dataset),
            checkboxes=dataset.checkboxes,
            quantities=log.get_names("quantity"),
        )
        added = load_new_blocks(new, dataset.block_variables, new_roles, options, is_optional=True)
        log.merge_log(added.log, "new")
        dataset = replace(dataset, new=added)
    log_conclusion(dataset, [str(target.name)])
    return dataset


def load_new_blocks(
    paths: Sequence[FilePath],
    variables: Mapping[str, pd.Index],
    roles: ColumnRoles,
    options: ReadOptions,
    *,
    is_optional: bool = False,
) -> Dataset:
    """New samples of any blocks. A file with none of the blocks' `variables` is metadata.

    If `is_optional`, the target and the groups of `roles` are read only if a file has them.
    """
    names = [str(label) for labels in variables.values() for label in labels]
    hints = LayoutHints(names=names, variables=names, quantities=roles.quantities)
    tables = {path: _read_table(path, hints, options) for path in paths}
    files, metadata = dict[str, FilePath](), list[FilePath]()
    for path, table in tables.items():
        if (name := _identify_block(table, Path(path), variables)) is None:
            metadata.append(path)
        elif files.setdefault(name, path) != path:
            raise InputError(f"Both {files[name]} and {path} hold block '{name}'. Name only one.")
    if not files:
        raise InputError(
            f"None of {format_labels(paths)} has the variables of a block. The blocks are "
            f"{format_labels(variables, 20)}, with variables such as {format_labels(names, 3)}."
        )
    parts = {}
    for name, path in files.items():
        block_roles = replace(roles, variables=variables[name].tolist())
        if is_optional:
            index = NameIndex(n for file in (path, *metadata) for n in tables[file].columns)
            target = roles.target if index.select_present(roles.target) else ()
            groups = roles.groups if target and index.select_present(roles.groups or ()) else None
            block_roles = replace(block_roles, target=target, groups=groups)
        parts[name] = load_dataset([path, *metadata], block_roles, options)
    sample_count = sum(len(part.X) for part in parts.values())
    if len(parts) > 1 and len(_unite_samples(parts.values())) == sample_count:
        raise InputError(
            f"{format_labels(files.values())} share no sample ID. Make the IDs the same."
        )
    log = _merge_logs(parts)
    for name, path in files.items():
        log.add_entry("new_blocks", f"The new samples of {path} are of block", [name])
    absent = (name for name in variables if name not in files)
    log.add_entry("absent_blocks", "Blocks that the new samples lack", absent)
    dataset = replace(_join_new_samples(parts), log=log)
    log_size(log, *dataset.X.shape)
    sizes = format_count(len(dataset.X), "sample"), format_count(len(parts), "block")
    log.conclusion = f"Using {' and '.join(sizes)}."
    return dataset


def _read_table(path: FilePath, hints: LayoutHints, options: ReadOptions) -> ParsedTable:
    if str(path) == "-":
        raise InputError("The files of a multiblock model cannot come from standard input.")
    with open_reader(options) as reader:
        return reader.read_tables([path], hints)[0]


def _identify_block(
    table: ParsedTable, path: Path, variables: Mapping[str, pd.Index]
) -> str | None:
    """The block whose variables `table` has. Among several, the words of the file name decide."""
    shares = {
        name: len(model_variables.match_variables(table, labels.tolist())) / len(labels)
        for name, labels in variables.items()
    }
    candidates = [name for name, share in shares.items() if share > MIN_VARIABLE_SHARE]
    candidates = [name for name in candidates if shares[name] == 1] or candidates
    if len(candidates) <= 1:
        return next(iter(candidates), None)
    words = {n: set(re.findall(r"[^\W_]+", n.casefold())) for n in (*candidates, path.name)}
    common = set.intersection(*(words[name] for name in candidates))
    named = [name for name in candidates if (words[name] - common) & words[path.name]]
    if len(named) != 1:
        raise InputError(
            f"{path} has the variables of each of the blocks {format_labels(candidates)}. Put the "
            "name of its block in the file's name."
        )
    return named[0]


def _distribute_selectors(
    files: Mapping[str, FilePath],
    metadata: Sequence[FilePath],
    roles: ColumnRoles,
    options: ReadOptions,
) -> dict[str, ColumnRoles]:
    """Give each block the part of `include` and `exclude` that refers to its own columns."""
    if not roles.include and not roles.exclude:
        return dict.fromkeys(files, roles)
    hints = LayoutHints(variables=to_list(roles.include, roles.exclude))
    columns = {name: _read_table(path, hints, options).columns for name, path in files.items()}
    options = replace(options, samples_in_columns=False)
    described = [n for path in metadata for n in _read_table(path, hints, options).columns]
    all_columns = [label for labels in columns.values() for label in labels]
    NameIndex(all_columns, "the blocks").select_names(roles.include)
    NameIndex(all_columns + described, "any file").select_names(roles.exclude)
    distributed = {}
    for name, labels in columns.items():
        index = NameIndex(labels)
        named, matched = index.select_explicit(roles.include), index.select_present(roles.include)
        excluded = index.select_present(roles.exclude)
        exclude = [n for n in labels if n in excluded or (matched and n not in matched)]
        distributed[name] = replace(roles, include=["*", *named] if named else [], exclude=exclude)
    return distributed


def _validate_same_target(first: Dataset, other: Dataset, samples: pd.Index, name: str) -> None:
    a, b = (pd.Series(part.target).reindex(samples) for part in (first, other))
    if len(conflicts := samples[a != b]):
        raise InputError(
            f"Block '{name}' disagrees with another on the '{a.name}' of "
            f"{format_labels(conflicts)}."
        )


def _unite_samples(parts: Iterable[Dataset]) -> pd.Index:
    indexes = (part.X.index for part in parts)
    return reduce(lambda a, b: a.append(b[~find_shared_labels(b, a)]), indexes)


def _join_new_samples(parts: Mapping[str, Dataset]) -> Dataset:
    """The samples of any part. Those that lack a block have missing values in its columns."""
    samples, fields = _unite_samples(parts.values()), {}
    for name in ("target", "groups", "adjusted_covariates"):
        if values := [v for part in parts.values() if (v := vars(part)[name]) is not None]:
            fields[name] = reduce(lambda a, b: a.combine_first(b), values).reindex(samples)
    return Dataset({"X": join_blocks({k: part.X for k, part in parts.items()}, samples)}, **fields)


def _merge_logs(parts: Mapping[str, Dataset]) -> ImportLog:
    log, facts = ImportLog(), {name: part.log.facts for name, part in parts.items()}
    for part in parts.values():
        log.merge_log(part.log, "blocks")
    log.facts["blocks"] = facts
    return log
