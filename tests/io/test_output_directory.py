import errno
import json
import os
import signal
from pathlib import Path

import pytest

from crossblock.errors import InputError
from crossblock.io import open_output_directory
from crossblock.io.output_directory import MANIFEST

FIRST = {"summary.json": "1", "tables/a.csv": "1", "figures/stale.svg": "1"}
SECOND = {"summary.json": "2", "tables/a.csv": "2", "tables/b.csv": "2"}
USER_FILES = {"notes.txt": "mine", "tables/mine.csv": "mine"}

forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def publish_results(directory, files, inputs=()):
    with open_output_directory(directory, inputs) as staging:
        write_files(staging, files)


def read_visible_files(directory):
    names = (
        file.relative_to(directory).as_posix() for file in directory.rglob("*") if file.is_file()
    )
    return {name: (directory / name).read_text() for name in names if not name.startswith(".")}


def run_in_subprocess(job):
    """Run a job that may kill its process, and return the exit status."""
    if not (child := os.fork()):
        try:
            job()
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def patch_rename(monkeypatch, number, action):
    """Act just after a given rename."""
    targets, replace = [], os.replace

    def replace_and_count(source, target):
        replace(source, target)
        targets.append(target)
        if len(targets) == number:
            action()

    monkeypatch.setattr(os, "replace", replace_and_count)


@pytest.fixture(params=[{}, USER_FILES], ids=["results only", "shared"])
def user_files(request):
    return request.param


@pytest.fixture
def out(tmp_path, user_files):
    publish_results(tmp_path / "out", FIRST)
    write_files(tmp_path / "out", user_files)
    return tmp_path / "out"


def test_rerun_removes_stale_results(out, user_files):
    publish_results(out, SECOND)
    assert read_visible_files(out) == SECOND | user_files
    assert not (out / "figures").exists()
    assert not list(out.parent.rglob(".crossblock-partial*"))


def test_failed_run_creates_no_files(tmp_path):
    path = tmp_path / "deep" / "out"
    with pytest.raises(KeyboardInterrupt), open_output_directory(path) as staging:  # noqa: PT012
        write_files(staging, FIRST)
        signal.raise_signal(signal.SIGINT)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", range(1, 9))
def test_interrupt_while_publishing_rolls_back(out, user_files, monkeypatch, number):
    patch_rename(monkeypatch, number, lambda: signal.raise_signal(signal.SIGINT))
    try:
        publish_results(out, SECOND)
    except KeyboardInterrupt:
        assert read_visible_files(out) in (FIRST | user_files, SECOND | user_files)
    monkeypatch.undo()
    publish_results(out, {"summary.json": "3"})
    assert read_visible_files(out) == {"summary.json": "3"} | user_files


@forks
def test_kill_while_writing_keeps_previous_results(out, user_files):
    def run_job():
        with open_output_directory(out) as staging:
            write_files(staging, SECOND)
            signal.raise_signal(signal.SIGKILL)

    assert run_in_subprocess(run_job) == -signal.SIGKILL
    assert read_visible_files(out) == FIRST | user_files
    publish_results(out, SECOND)
    assert not list(out.parent.rglob(".crossblock-partial*"))


@forks
@pytest.mark.parametrize("number", range(1, 9))
def test_kill_while_publishing_is_recoverable(out, user_files, monkeypatch, number):
    def run_job():
        patch_rename(monkeypatch, number, lambda: signal.raise_signal(signal.SIGKILL))
        publish_results(out, SECOND)

    run_in_subprocess(run_job)
    remaining = read_visible_files(out)
    assert remaining.items() >= user_files.items()
    if "summary.json" in remaining or not user_files:
        assert remaining in ({}, FIRST | user_files, SECOND | user_files)
    publish_results(out, {"summary.json": "3"})
    assert read_visible_files(out) == {"summary.json": "3"} | user_files


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_keeps_previous_results(out, user_files):
    with pytest.raises(InputError, match="No space left"), open_output_directory(out) as staging:  # noqa: PT012
        write_files(staging, SECOND)
        Path("/dev/full").write_text("one more table")
    assert read_visible_files(out) == FIRST | user_files
    assert not list(out.parent.rglob(".crossblock-partial*"))


def test_fsync_failure_keeps_previous_results(out, user_files, monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="No space left"):
        publish_results(out, SECOND)
    assert read_visible_files(out) == FIRST | user_files


def test_working_directory_keeps_its_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"data.csv": "mine"})
    publish_results(".", FIRST, ["data.csv", "-"])
    publish_results(".", SECOND, ["data.csv"])
    assert read_visible_files(Path()) == SECOND | {"data.csv": "mine"}


@pytest.mark.parametrize("name", ["summary.json", "tables/a.csv", "tables", "report.html/x"])
def test_conflicting_files_are_rejected_on_entry(tmp_path, name):
    write_files(tmp_path, {name: "mine"})
    with pytest.raises(InputError, match="did not write"), open_output_directory(tmp_path):
        pytest.fail("the block was entered")
    assert read_visible_files(tmp_path) == {name: "mine"}


def test_modified_result_is_not_replaced(out):
    write_files(out, {"tables/a.csv": "with my notes"})
    with pytest.raises(InputError, match=r"tables/a\.csv"), open_output_directory(out):
        pytest.fail("the block was entered")


def test_result_used_as_input_is_not_replaced(out):
    with (
        pytest.raises(InputError, match="This run reads"),
        open_output_directory(out, [out / "tables/a.csv"]),
    ):
        pytest.fail("the block was entered")


def test_conflict_at_publication_keeps_both_files(out, user_files):
    write_files(out, {"tables/b.csv": "mine"})
    with pytest.raises(InputError, match="new results are in") as error:
        publish_results(out, SECOND)
    assert read_visible_files(out / "tables")["b.csv"] == "mine"
    assert read_visible_files(Path(str(error.value).split()[-2])) == SECOND


def test_manifest_paths_outside_directory_are_ignored(tmp_path):
    publish_results(tmp_path / "other", FIRST)
    checksums = json.loads((tmp_path / "other" / MANIFEST).read_text())["summary.json"]
    names = ["../other/summary.json", str(tmp_path / "other" / "tables" / "a.csv")]
    write_files(tmp_path / "out", {MANIFEST: json.dumps(dict.fromkeys(names, checksums))})
    with pytest.raises(InputError):
        publish_results(tmp_path / "out", SECOND)
    assert read_visible_files(tmp_path / "other") == FIRST


def test_output_directory_rejects_existing_file(tmp_path):
    write_files(tmp_path, {"out": "mine"})
    for path in (tmp_path / "out", tmp_path / "out" / "below"):
        with pytest.raises(InputError, match="output_directory"):
            publish_results(path, FIRST)
    assert read_visible_files(tmp_path) == {"out": "mine"}


@pytest.mark.parametrize("recorded_command", ["plsda", None], ids=["current", "release 0.2"])
def test_results_of_another_command_are_kept(tmp_path, recorded_command):
    files = FIRST | {"summary.json": json.dumps({"command": "crossblock plsda x.csv"})}
    with open_output_directory(tmp_path, command=recorded_command) as staging:
        write_files(staging, files)
    with (
        pytest.raises(InputError, match="results of `crossblock plsda`"),
        open_output_directory(tmp_path, command="project"),
    ):
        pytest.fail("the block was entered")
    assert read_visible_files(tmp_path) == files
    with open_output_directory(tmp_path, command="plsda") as staging:
        write_files(staging, SECOND)
    assert read_visible_files(tmp_path) == SECOND
