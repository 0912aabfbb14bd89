"""Run the command lines of the manual and the examples."""

import io
import os
import shlex
import subprocess
import sysconfig
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

from crossblock import cli


def run_shell(commands):
    """The output of bash commands, which must all succeed, with this environment activated."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", commands],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{commands}\n{done.stderr}"
    return done.stdout


def run_in_process(commands):
    """As `run_shell`, without an interpreter's startup time for each `crossblock` command.

    The only shell syntax supported is quoting, line continuation and a final ``> FILE``.
    """
    output = io.StringIO()
    for line in commands.replace("\\\n", "").strip().splitlines():
        command, _, path = line.partition(" > ")
        program, *arguments = shlex.split(command)
        assert program == "crossblock", line
        with Path(path).open("w") if path else nullcontext(output) as file, redirect_stdout(file):
            status = cli.run_command_line(arguments)
        assert status == 0, line
    return output.getvalue()
