"""Messages of the library and of the argument parser, with flags for parameters."""

import shlex
from pathlib import Path

from cyclopts import CycloptsError, MissingArgumentError, UnknownOptionError, UnusedCliTokensError

from crossblock.errors import Message, Parameter

# The library's parameters whose field in a command's arguments, and so flag, has another name.
FLAG_FIELDS = {
    "n_components": "components",
    "n_orthogonal": "orthogonal",
    "n_jobs": "jobs",
    "id_column": "id",
    "random_state": "seed",
    "cv": "folds",
    "coding": "supplementary_coding",
    "checked_covariates": "covariates",
    "output_directory": "out",
}

# The models' `covariates` are adjusted for, whereas the field of that name is only checked.
_MESSAGE_FIELDS = FLAG_FIELDS | {"covariates": "adjust"}


def format_flag(parameter: Parameter) -> str:
    """Spell a parameter of the library as it is typed in a shell.

    >>> format_flag(Parameter("missing", "<LOD")), format_flag(Parameter("n_components", 2))
    ("--missing '<LOD'", '--components 2')
    """
    flag = "--" + _MESSAGE_FIELDS.get(parameter.name, parameter.name).replace("_", "-")
    value = parameter.value
    if value is None or value is True:
        return flag
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"{flag}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"


def render_message(message: object) -> str:
    """The text of an error or a warning, with flags for its parameters."""
    return message.render_text(format_flag) if isinstance(message, Message) else str(message)


def format_parser_error(error: CycloptsError) -> str:
    """An error of the argument parser, with a remedy where its message has none."""
    match error:
        case UnknownOptionError(command_chain=["predict"]) if error.token.value == "--out":
            return "predict writes to standard output. End the line with > FILE, and no --out."
        case UnusedCliTokensError(unused_tokens=[token, *_]) if Path(token).is_file():
            return f"The file '{token}' needs an option before it, to say what it holds."
        case UnusedCliTokensError(unused_tokens=[*tokens]):
            return (
                f"No option takes {', '.join(map(repr, tokens))}. Put commas between columns, and "
                "quotes around a pattern."
            )
        case MissingArgumentError(keyword=None, command_chain=[command]) if error.argument:
            name = error.argument.field_info.name
            required = "--target COLUMN" if name == "target" else f"its {name} file"
            return f"{command} needs {required}."
    return str(error).strip()
