"""The command: arguments in; text, files and an exit status out. It computes no statistics.

`commands` declares each command as a dataclass of its options, and imports nothing heavy, so that
``--help`` is quick. `analyze`, `predict` and `demo` pass the arguments to the `analysis`
package, and print its results.
"""

import gc
import signal
import sys
from collections.abc import Sequence
from threading import Timer
from types import FrameType

from cyclopts import CycloptsError

from crossblock.cli.commands import app, execute_command_line
from crossblock.errors import InputError
lazy from crossblock.cli.messages import format_parser_error, render_message
lazy from crossblock.cli.terminal import discard_output, print_error

EXIT_INPUT_ERROR, EXIT_INTERRUPTED = 2, 130


def main() -> None:
    """The entry point of ``crossblock``."""
    for number in signal.Signals:
        # Windows has no SIGHUP. Under nohup, it is ignored and must stay so.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _raise_system_exit)
    sys.unraisablehook = _resend_signal
    # At the default threshold, rescanning the imported modules takes a tenth of a short run.
    gc.set_threshold(50_000, 100)
    status = run_command_line(sys.argv[1:])
    gc.freeze()  # Avoids a garbage collection over all imported modules at exit.
    sys.exit(status)


def run_command_line(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        execute_command_line(arguments)
        sys.stdout.flush()
    except CycloptsError as error:
        command = [name for name in arguments[:1] if name in app]
        help_line = " ".join(["crossblock", *command, "--help"])
        print_error(f"{format_parser_error(error)} See `{help_line}`.")
        return EXIT_INPUT_ERROR
    except InputError as error:
        print_error(render_message(error))
        return EXIT_INPUT_ERROR
    except MemoryError:
        print_error("Out of memory. Use fewer --jobs, fewer variables, or a larger machine.")
        return EXIT_INPUT_ERROR
    except BrokenPipeError:
        discard_output(sys.stdout)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return EXIT_INTERRUPTED
    return 0


def _raise_system_exit(number: int, frame: FrameType | None) -> None:
    """Exit by an exception, so that partial results and decompressed inputs are removed."""
    raise SystemExit(128 + number)


def _resend_signal(unraisable: sys.UnraisableHookArgs) -> None:
    """Python ignores exceptions in finalizers, so resend a signal that was handled in one."""
    if not isinstance(error := unraisable.exc_value, KeyboardInterrupt | SystemExit):
        return sys.__unraisablehook__(unraisable)
    number = signal.SIGINT if isinstance(error, KeyboardInterrupt) else signal.SIGTERM
    return Timer(0.01, signal.raise_signal, [number]).start()
