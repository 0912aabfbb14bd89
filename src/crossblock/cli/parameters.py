"""Declaring an option: its group in the help, and the conversion of its value."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cyclopts import Group, Parameter, Token


def create_groups(*titles: str) -> list[Group]:
    """Create the panels of the help, in this order."""
    return [Group(title, sort_key=index) for index, title in enumerate(titles)]


INPUT, COMMON, SELECTION, MODEL, VARIANTS, VALIDATION, OUTPUT, FILE_FORMAT, HARDWARE = (
    create_groups(
        "Input",
        "Common options",
        "Columns and samples",
        "Model",
        "Model variants",
        "Validation",
        "Output",
        "File format (most files need none of these)",
        "Hardware",
    )
)


def define_option(group: Group, metavar: str | None, text: str, **keywords: Any) -> Parameter:
    """Define an option with the help `text`. Its default is shown only with `show_default`."""
    keywords.setdefault("show_default", False)
    return Parameter(group=group, metavar=metavar, help=text, **keywords)


def define_integer(
    group: Group,
    text: str,
    default: str | bool = False,
    *,
    minimum: float = 0,
    literals: Sequence[str] = (),
    excluded: tuple[int, str] | None = None,
) -> Parameter:
    """Define an option that takes an integer or one of `literals`; the help shows the first.

    `excluded` is a value to reject, and its error message.
    """

    # The parser's own converter rounds, so that --permutations 0.05 would skip the test.
    def convert_integer(_: type, tokens: Sequence[Token]) -> int | str:
        if (value := tokens[0].value) in literals:
            return value
        number = _parse_number(value)
        if number is None or not number.is_integer():
            expected = f"neither an integer nor {literals[0]}" if literals else "not an integer"
            raise ValueError(f'"{value}" is {expected}.')
        if number < minimum:
            raise ValueError(f"it must be at least {minimum}.")
        if excluded is not None and number == excluded[0]:
            raise ValueError(excluded[1])
        return int(number)

    metavar = "|".join(["N", *literals[:1]])
    return define_option(
        group, metavar, text, converter=convert_integer, show_default=default, show_choices=False
    )


def convert_fraction(_: type, tokens: Sequence[Token]) -> float:
    """Convert to a number in [0, 1)."""
    number = _parse_number(tokens[0].value)
    if number is None or not 0 <= number < 1:
        raise ValueError(f'"{tokens[0].value}" is not a number of at least 0 and below 1.')
    return float(number)


def convert_model_path(_: type, tokens: Sequence[Token]) -> Path:
    """Convert to the path of a saved model. An output directory denotes its ``model.npz``."""
    path = Path(tokens[0].value)
    return path / "model.npz" if path.is_dir() else path


def convert_permute(_: type, tokens: Sequence[Token]) -> str | Path:
    """Convert to the name of a scheme, or to the path of a file."""
    if (value := tokens[0].value) in ("auto", "within", "between"):
        return value
    if not Path(value).exists():
        raise ValueError(f'"{value}" is neither auto, within, between, nor a file.')
    return Path(value)


def validate_metadata_paths(_: type, paths: Sequence[Path]) -> None:
    """The trailing positional files also consume the B of ``--classes A B``."""
    for path in paths:
        if str(path) != "-" and not (path.suffix or path.exists()):
            raise ValueError(
                f"There is no file '{path}'. If it belongs to an option, put commas between that "
                "option's values, and no spaces."
            )


def _parse_number(text: str) -> float | None:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return None
