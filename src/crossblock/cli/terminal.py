"""What a run shows: its summary on standard output, and its messages on standard error."""

import os
import re
import shlex
import sys
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import IO, Any, Self

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text
lazy import pandas as pd

from crossblock.cli.messages import render_message
from crossblock.errors import CrossblockWarning, InputError

MAX_ROW_COUNT, MAX_COLUMN_COUNT = 12, 8
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]+")


class Terminal:
    """The output streams of one run. While it is entered, the library's warnings become `notes`."""

    def __init__(self, arguments: Sequence[str], *, quiet: bool) -> None:
        self.arguments, self.quiet = list(arguments), quiet
        self.notes: list[str] = []
        self._printed_note_count, self._exit_stack = 0, ExitStack()
        self._out, self._err = _Console(stderr=False), _Console(stderr=True)

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(
            warnings.catch_warnings(action="always", category=CrossblockWarning)
        )
        show_other = warnings.showwarning

        def collect_note(message: Warning | str, category: type[Warning], *location: Any) -> None:
            if issubclass(category, CrossblockWarning):
                self.add_note(render_message(message))
            else:
                show_other(message, category, *location)

        warnings.showwarning = collect_note  # type: ignore[assignment]
        return self

    def __exit__(self, *error: object) -> None:
        self._exit_stack.close()

    @property
    def command(self) -> str:
        """The shell line that repeats the run."""
        return shlex.join(["crossblock", *self.arguments])

    def add_note(self, text: str) -> None:
        """Buffer a note for `print_notes`, so that an early error is printed without notes."""
        if text not in self.notes:
            self.notes.append(text)

    def print_notes(self) -> None:
        for text in self.notes[self._printed_note_count :]:
            self.print_message(f"Note: {text}", "yellow")
        self._printed_note_count = len(self.notes)

    def print_message(self, text: str, style: str = "", *, always: bool = False) -> None:
        """Write a message to standard error."""
        if always or not self.quiet:
            self._err.print_line(text, style)

    def print_section(
        self, title: str, lines: Sequence[str], table: pd.DataFrame | None = None
    ) -> None:
        """Write to standard output. A large `table` is truncated."""
        if not self.quiet:
            self._out.print_line(title, "bold")
            for line in lines:
                self._out.print_line(line)
            if table is not None:
                self._out.print_table(table)
            self._out.line()

    def print_conclusion(self, headline: str, *details: str) -> None:
        """Write the verdict to standard output, even if `quiet`."""
        self._out.print_line(headline, "bold")
        for line in details:
            self._out.print_line(line)

    def check_output(self, output_directory: Path | None) -> None:
        """Raise `InputError` if standard output could not be written."""
        if (error := self._out.write_error) is not None:
            saved = "" if output_directory is None else f" The results are in {output_directory}."
            raise InputError(f"Cannot write to standard output: {error.strerror}.{saved}")

    def show_spinner(self, activity: str) -> AbstractContextManager[object]:
        """A spinner, for work that has no progress bar of its own."""
        if self.quiet or not self._err.is_terminal:
            return nullcontext()
        return self._err.status(activity)


def print_error(message: str) -> None:
    """Write an error as one paragraph."""
    _Console(stderr=True).print_line(f"Error: {message}", "red")


def discard_output(stream: IO[str]) -> None:
    """Redirect a broken `stream` to the null device, so that the flush at exit succeeds."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Console(Console):
    def __init__(self, *, stderr: bool) -> None:
        is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
        # In a file or a pipe, a table is as wide as it needs to be.
        super().__init__(stderr=stderr, width=None if is_terminal else 10_000)
        self.write_error: OSError | None = None

    def _write_buffer(self) -> None:
        """A full stream must not discard the results, so its error is reported after the run."""
        try:
            super()._write_buffer()
        except BrokenPipeError:
            raise
        except OSError as error:
            self.write_error = error
            self.on_broken_pipe()

    def on_broken_pipe(self) -> None:
        """Continue the run, so that `| head` does not discard the results."""
        self.quiet = True
        discard_output(self.file)

    def print_line(self, text: str, style: str = "") -> None:
        self.print(_escape_text(text, style), soft_wrap=True)

    def print_table(self, frame: pd.DataFrame) -> None:
        displayed = frame.iloc[:MAX_ROW_COUNT, :MAX_COLUMN_COUNT]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="", padding=(0, 0, 0, 1))
        table.add_column(_escape_text(frame.index.name or ""), overflow="fold")
        for name, dtype in displayed.dtypes.items():
            justify: JustifyMethod = "right" if dtype.kind in "iuf" else "left"
            table.add_column(_escape_text(name), justify=justify, overflow="fold")
        columns = (_format_cells(column) for _, column in displayed.items())
        for row in zip(displayed.index, *columns, strict=True):
            table.add_row(*map(_escape_text, row))
        self.print(table)
        if displayed.shape != frame.shape:
            parts = zip(displayed.shape, frame.shape, ["rows", "columns"], strict=True)
            counts = [
                f"{count} of {total:,} {noun}" for count, total, noun in parts if count < total
            ]
            self.print_line(f" (the first {' and '.join(counts)})", "dim")


def _escape_text(text: object, style: str = "") -> Text:
    """Users' names are text: neither markup nor the terminal's control codes."""
    return Text(_CONTROL.sub(" ", str(text)), style)


def _format_cells(column: pd.Series) -> list[str]:
    """Three decimals, unless the whole column is too small or too large for that."""
    spec = ""
    if column.dtype.kind == "f":
        size = column.abs().max()
        spec = ".2e" if 0 < size < 1e-3 or size >= 1e6 else "z.3f"
    return ["" if pd.isna(value) else format(value, spec) for value in column]
