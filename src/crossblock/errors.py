"""Errors and warnings, whose messages name parameters in the caller's own syntax."""

import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path


@dataclass(frozen=True)
class Parameter:
    """A parameter, optionally with a value, as part of a message.

    Python shows ``impute='mean'``; the command shows ``--impute mean``.
    """

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class Message:
    """Text and `Parameter`s. They stay separate, so that users' text is never rewritten.

    >>> message = Message("Raise ", Parameter("max_components"), ".")
    >>> str(message), message.render_text(lambda parameter: parameter.name.upper())
    ('Raise max_components.', 'Raise MAX_COMPONENTS.')
    """

    def __init__(self, *parts: MessagePart) -> None:
        self.args = parts

    def render_text(self, format_parameter: Callable[[Parameter], str]) -> str:
        """The message, with each parameter spelled by `format_parameter`."""

        def render_part(part: MessagePart) -> str:
            if isinstance(part, Message):
                return part.render_text(format_parameter)
            return format_parameter(part) if isinstance(part, Parameter) else part

        return "".join(map(render_part, self.args))

    def __str__(self) -> str:
        return self.render_text(str)


type MessagePart = str | Parameter | Message


class InputError(Message, ValueError):
    """The data or the options are invalid. The message names the cause and the remedy."""


class CrossblockWarning(Message, UserWarning):
    """The operation completed, but not exactly as requested."""


def emit_warning(*parts: MessagePart) -> None:
    """Issue a `CrossblockWarning`, attributed to the first stack frame outside crossblock."""
    warnings.warn(CrossblockWarning(*parts), skip_file_prefixes=(str(Path(__file__).parent),))


def format_labels(labels: Iterable[object], limit: int = 5) -> str:
    """Quote the first `limit` labels for a message, and count the rest.

    >>> format_labels(["urea", "citrate", 412.07], limit=2)
    "'urea', 'citrate' and 1 more"
    """
    remaining = iter(labels)
    quoted = ", ".join(f"'{label}'" for label in islice(remaining, limit))
    remaining_count = sum(1 for _ in remaining)
    return f"{quoted} and {remaining_count:,} more" if remaining_count else quoted


def format_target_label(label: object) -> str:
    """A label as text. pandas stores and writes integer labels as floats if any is missing.

    >>> format_target_label(1.0), format_target_label("1.0"), format_target_label("v1.0")
    ('1', '1', 'v1.0')
    """
    return re.sub(r"\A(-?\d+)\.0\Z", r"\1", str(label))


def format_count(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun, for a message.

    >>> format_count(1, "sample"), format_count(2308, "gene"), format_count(2, "class", "classes")
    ('1 sample', '2,308 genes', '2 classes')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
