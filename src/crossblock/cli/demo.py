"""``crossblock demo``: two ordinary commands, on files that the user can open and copy."""

import shlex

import pandas as pd

from crossblock.cli.commands import DemoCommand, execute_command_line
from crossblock.cli.terminal import Terminal
from crossblock.datasets import load_election, load_wine
from crossblock.io import open_output_directory, write_csv

STUDIES = (
    (
        "Can chemistry tell the cultivar of 178 Italian wines?",
        "plsda",
        "wine.csv",
        "--target cultivar",
    ),
    (
        "How do party and education relate to where 944 US voters placed themselves and the "
        "candidates in 1996?",
        "plsca",
        "election.csv",
        "--x-columns party,education --y-columns '*_placement' --supplementary-columns vote,age "
        "--color-by vote --components 3",
    ),
)


def run_demo(options: DemoCommand, terminal: Terminal) -> None:
    chemistry, cultivar = load_wine()
    election = load_election().apply(_number_levels)
    tables = {"wine.csv": cultivar.to_frame().join(chemistry), "election.csv": election}
    data = options.out / "data"
    with open_output_directory(data, names=tables, command="demo") as staging:
        for name, table in tables.items():
            write_csv(table, staging / name)
    flags = ["--no-report"] * options.no_report + ["--quiet"] * options.quiet
    for question, command, file, choices in STUDIES:
        arguments = [command, str(data / file), *shlex.split(choices)]
        arguments += ["--out", str(options.out / command), *flags]
        terminal.print_section(f"== {question}", [f"$ {shlex.join(['crossblock', *arguments])}"])
        execute_command_line(arguments)
        if not options.quiet:
            print()
    terminal.check_output(options.out)


def _number_levels(column: pd.Series) -> pd.Series:
    """Prefix ordered levels with their rank, because CSV stores no order."""
    if column.dtype != "category" or len(answers := column.cat.categories) <= 2:
        return column
    return column.cat.rename_categories([f"{rank}. {text}" for rank, text in enumerate(answers, 1)])
