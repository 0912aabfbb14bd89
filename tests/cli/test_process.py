"""The command as a process: help, signals, pipes and a full disk."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import crossblock as cb

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
PLSDA = "plsda study.csv samples.csv --target treatment --components 2"
FAST_OPTIONS = "--repeats 1 --permutations 39 --bootstraps 10 --no-report"


def start_process(line, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-m", "crossblock", *line.split()], **pipes | options)


def read_files(directory):
    return {file: file.read_bytes() for file in Path(directory).rglob("*") if file.is_file()}


@pytest.mark.parametrize("option", ["--help", "--mistyped"])
def test_argument_parsing_imports_no_numeric_library(option):
    script = (
        f"import sys; from crossblock.cli import run_command_line; run_command_line(['plsda', "
        f"'{option}']);"
        "sys.exit(' '.join({'numpy', 'pandas', 'sklearn', 'matplotlib'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_default_analysis_imports_no_slow_optional_module():
    X, y = cb.datasets.load_wine()
    X.join(y).to_csv("wine.csv")
    line = "plsda wine.csv --target cultivar --permutations 19 --bootstraps 0 --repeats 1 --out out"
    script = (
        "import sys; from crossblock.cli import run_command_line;"
        f"sys.exit(run_command_line({line.split()}) or "
        "' '.join({'scipy.stats', 'clevercsv', 'matplotlib.pyplot'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "name", ["demo", "plsda", "regress", "plsc", "plsca", "predict", "project"]
)
def test_help_has_an_example(name, run_command):
    assert f"Example:\n  crossblock {name} " in run_command(f"{name} --help").out


def test_version_flag_prints_version(run_command):
    assert run_command("--version").out.strip() == cb.__version__


def test_completion_is_installed(run_command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    run_command("--install-completion --shell bash --output completion.sh")
    assert "plsda" in Path("completion.sh").read_text()


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_signal_preserves_previous_results(name, status, study, run_fit):
    run_fit(PLSDA)
    before = read_files("out")
    # A shell's background job would inherit an ignored Ctrl-C.
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with start_process(f"{PLSDA} --bootstraps 50000000 --jobs 2 --out out", **restore) as process:
        assert process.stdout.readline() == "Input\n"
        process.send_signal(getattr(signal, name))
        err = process.communicate(timeout=60)[1]
    assert process.returncode == status
    assert "Traceback" not in err
    assert read_files("out") == before
    if name == "SIGKILL":
        run_fit(PLSDA)
    assert not list(Path().glob(".crossblock-partial-*"))


@posix
def test_interrupt_in_finalizer_terminates_run():
    script = """
import signal, time
from crossblock import cli
class Garbage:
    def __del__(self):
        raise KeyboardInterrupt
def work(arguments):
    Garbage()
    for _ in range(3000):
        time.sleep(0.01)
signal.signal(signal.SIGINT, signal.default_int_handler)
cli.execute_command_line = work
cli.main()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")


@posix
def test_full_disk_preserves_previous_results(study, run_fit):
    resource = pytest.importorskip("resource")
    run_fit(PLSDA)
    before = read_files("out")
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))}
    with start_process(f"{PLSDA} {FAST_OPTIONS} --quiet --out out", **limit) as process:
        err = process.communicate(timeout=60)[1]
    assert process.returncode == 2
    assert err.startswith("Error: Cannot write")
    assert read_files("out") == before
    assert not list(Path().glob(".crossblock-partial-*"))


@posix
def test_closed_pipe_preserves_results_and_terminates_predict(study):
    for line in (
        f"{PLSDA} {FAST_OPTIONS} --out out",
        "predict out/model.npz study.csv -q",
    ):
        with start_process(line) as process:
            process.stdout.close()
            err = process.stderr.read()
        assert process.returncode == 0
        assert err in ("", "The results are in out\n")
