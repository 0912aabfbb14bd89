"""An output directory that is published atomically and never overwrites the user's files.

Results are written to a hidden staging directory on the same disk, and published by renaming. A
manifest of names and checksums identifies the files that a later run may replace.
"""

import json
import os
import platform
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from crossblock.data.dataset import FilePath
from crossblock.errors import InputError, Message, Parameter, format_labels
from crossblock.io.files import compute_checksum, split_sheet

MANIFEST = ".crossblock-files.json"
RESULT_PATTERNS = ("report.html", "model.npz", "summary.json", "tables/*.csv", "figures/*.svg")

# If files move one at a time, this one is removed first and added last.
_SUMMARY = "summary.json"
# The manifest's key for the command. No file has an empty name.
_COMMAND_KEY = ""
# Includes the host, because disks are shared and a process ID is valid only on its machine.
_STAGING_PREFIX = f".crossblock-partial-{zlib.crc32(platform.node().encode()):x}-"
_REMEDY = Message("choose another directory with ", Parameter("output_directory"), ".")

type Manifest = dict[str, list[str]]


@contextmanager
def open_output_directory(
    path: FilePath,
    inputs: Iterable[FilePath] = (),
    names: Collection[str] = RESULT_PATTERNS,
    *,
    command: str | None = None,
) -> Iterator[Path]:
    """Yield an empty directory, whose files move to `path` if the block raises no exception.

    Enter it before the computation: conflicts and an unwritable `path` raise `InputError` at once.

    Parameters
    ----------
    path : str or Path
        The output directory. An earlier run's results are replaced; other files are kept.
    inputs : iterable of str or Path
        The files that this run reads. They are never replaced, even if crossblock wrote them.
    names : collection of str
        The names or patterns of the files that the run may write.
    command : str, optional
        The command that runs, such as ``"plsda"``. Another command's results are never replaced.
    """
    directory, input_paths = Path(path).resolve(), [split_sheet(file)[0] for file in inputs]
    try:
        _validate_directory(path, directory, input_paths, names, command)
        staging = _create_staging_directory(directory)
        try:
            (staging / "new").mkdir()
            yield staging / "new"
            _publish_results(staging, directory, input_paths, command)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = f"Cannot write the results to {path}: {error.strerror or error}. "
        raise InputError(
            cause, "Nothing there was changed. Free disk space, or ", _REMEDY
        ) from None
    for parent in (staging.parent, directory):
        for other in parent.glob(f"{_STAGING_PREFIX}*"):
            process_id = other.name.removeprefix(_STAGING_PREFIX).partition("-")[0]
            if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
                shutil.rmtree(other, ignore_errors=True)


def _validate_directory(
    path: FilePath, directory: Path, inputs: list[Path], names: Collection[str], command: str | None
) -> None:
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{path} is a file. Remove it, or ", _REMEDY)
    previous = _find_previous_results(directory)
    if read := [name for name in previous if _is_input(directory / name, inputs)]:
        cause = (
            f"This run reads {format_labels(read)} in {path}, and would replace the results there"
        )
        raise InputError(cause, ". Copy the input elsewhere, or ", _REMEDY)
    # A pattern is too broad to reject files that the user added beside earlier results.
    listed = _read_manifest(directory).keys() - {_COMMAND_KEY}
    matches = (f.relative_to(directory).as_posix() for name in names for f in directory.glob(name))
    if conflicts := _find_conflicting_paths(directory, {*names, *(listed or matches)}, previous):
        raise InputError(
            f"{path} holds {format_labels(conflicts)}, which crossblock did not write, or which "
            "changed since, and which the results could replace. Move that away, or ",
            _REMEDY,
        )
    owner = _read_command(directory)
    is_foreign = owner != command if owner else not set(previous) <= set(names)
    if command and previous and is_foreign:
        raise InputError(
            f"{path} holds the results of {f'`crossblock {owner}`' if owner else 'another command'}"
            f", which `crossblock {command}` does not replace. Delete those results, or ",
            _REMEDY,
        )


def _read_command(directory: Path) -> str | None:
    """The command that wrote the results. Release 0.2 records it only in summary.json."""
    if recorded := _read_manifest(directory).get(_COMMAND_KEY):
        return recorded[0]
    try:
        return json.loads((directory / _SUMMARY).read_bytes())["command"].split()[1]
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return None


def _is_input(path: Path, inputs: list[Path]) -> bool:
    return any(other.exists() and path.samefile(other) for other in inputs)


def _find_conflicting_paths(directory: Path, names: Iterable[str], previous: Manifest) -> list[str]:
    """The user's files and links at these `names`, or at their parent directories."""
    conflicts = set()
    for name in names:
        if name not in previous and (directory / name).exists(follow_symlinks=False):
            conflicts.add(name)
        for parent in Path(name).parents[:-1]:
            if (directory / parent).is_symlink() or (directory / parent).is_file():
                conflicts.add(parent.as_posix())
    return sorted(conflicts)


def _read_manifest(directory: Path) -> Manifest:
    if not (path := directory / MANIFEST).is_file():
        return {}
    try:
        return {name: list(values) for name, values in json.loads(path.read_bytes()).items()}
    except ValueError, TypeError, AttributeError:
        return {}


def _find_previous_results(directory: Path) -> Manifest:
    """The files inside `directory` that an earlier run wrote and that are unmodified."""
    return {
        name: checksums
        for name, checksums in _read_manifest(directory).items()
        if (path := directory / name).is_file()
        and path.resolve() == path
        and path.is_relative_to(directory)
        and compute_checksum(path) in checksums
    }


def _list_leaves(directory: Path) -> Iterator[str]:
    """The files and the empty subdirectories."""
    for parent, subdirectories, files in directory.walk():
        subdirectories[:] = [n for n in subdirectories if not n.startswith(_STAGING_PREFIX)]
        if parent != directory and not subdirectories and not files:
            yield parent.relative_to(directory).as_posix()
        yield from ((parent / name).relative_to(directory).as_posix() for name in files)


def _can_swap(directory: Path, previous: Manifest) -> bool:
    """Whether `directory` holds only `previous` results, and can be renamed."""
    return (
        not Path.cwd().is_relative_to(directory)
        and not directory.is_mount()
        and all(os.access(path, os.W_OK) for path in (directory, directory.parent))
        and all(name in previous or name == MANIFEST for name in _list_leaves(directory))
    )


def _create_staging_directory(directory: Path) -> Path:
    parent = next(path for path in (directory, *directory.parents) if path.exists())
    if parent == directory and _can_swap(directory, _read_manifest(directory)):
        parent = directory.parent
    return Path(tempfile.mkdtemp(prefix=f"{_STAGING_PREFIX}{os.getpid()}-", dir=parent))


def _publish_results(
    staging: Path, directory: Path, inputs: list[Path], command: str | None
) -> None:
    new, owner = staging / "new", {_COMMAND_KEY: [command]} if command else {}
    written = {n: [compute_checksum(new / n)] for n in _list_leaves(new) if (new / n).is_file()}
    (new / MANIFEST).write_text(json.dumps(owner | written, indent=2))
    for name in [*written, MANIFEST]:
        # A network disk may report that it is full only on fsync.
        with (new / name).open("rb+") as stream:
            os.fsync(stream.fileno())
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        new.rename(directory)
        return
    previous = _find_previous_results(directory)
    previous = {n: sums for n, sums in previous.items() if not _is_input(directory / n, inputs)}
    if command and _read_command(directory) not in (command, None):
        previous = {}  # Another command published its results during this run.
    if conflicts := _find_conflicting_paths(directory, written, previous):
        fallback = new.rename(tempfile.mkdtemp(prefix=f"{directory.name}-", dir=staging.parent))
        raise InputError(
            f"{directory} holds {format_labels(conflicts)}, which this command did not write and "
            f"will not replace. The new results are in {fallback} instead."
        )
    if staging.parent != directory and _can_swap(directory, previous):
        shutil.copymode(directory, new)
        _move_paths([(directory, staging / "old"), (new, directory)])
        return
    # Until the last move the manifest lists both runs' files, so a rerun can recover from a kill.
    merged = {name: previous.get(name, []) + written.get(name, []) for name in previous | written}
    (staging / MANIFEST).write_text(json.dumps(owner | merged))
    (staging / MANIFEST).replace(directory / MANIFEST)
    _replace_files(staging, directory, list(previous), list(written))


def _replace_files(staging: Path, directory: Path, removed: list[str], added: list[str]) -> None:
    """Replace the results file by file, in a `directory` that cannot be renamed."""
    removed.sort(key=lambda name: name != _SUMMARY)
    added.sort(key=lambda name: name == _SUMMARY)
    try:
        _move_paths(
            [(directory / name, staging / "old" / name) for name in removed]
            + [(staging / "new" / name, directory / name) for name in [*added, MANIFEST]]
        )
    finally:
        parents = {parent for name in removed + added for parent in Path(name).parents[:-1]}
        for parent in sorted(parents, reverse=True):
            with suppress(OSError):  # Removes only an empty directory.
                (directory / parent).rmdir()


def _move_paths(moves: list[tuple[Path, Path]]) -> None:
    """Perform all `moves`, and roll them back on any exception, including an interrupt."""
    started = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, target))
            source.replace(target)
    except BaseException:
        if moves[-1][0].exists():  # Otherwise the interrupt came after the last move.
            for source, target in reversed(started):
                if not source.exists():
                    target.replace(source)
        raise
