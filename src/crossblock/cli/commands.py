"""The commands. Each is a dataclass of its options, with an `execute_command` method."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Group, Parameter

from crossblock import __version__
from crossblock.cli.options import (
    INCLUDE_ROWS,
    SCALE_HELP,
    TEST_SET,
    AnalysisArguments,
    Command,
    DescriptiveArguments,
    InputArguments,
    OutputArguments,
    PredictiveArguments,
    ScalingArguments,
)
from crossblock.cli.parameters import (
    COMMON,
    INPUT,
    MODEL,
    OUTPUT,
    SELECTION,
    VALIDATION,
    VARIANTS,
    convert_model_path,
    create_groups,
    define_integer,
    define_option,
    validate_metadata_paths,
)
lazy import crossblock.cli.analyze as analyze
lazy import crossblock.cli.demo as demo
lazy import crossblock.cli.predict as predict
lazy from crossblock.cli.terminal import Terminal

START, FIT, APPLY, OTHER = create_groups(
    "Start here", "Fit and validate a model", "Apply a saved model", "Options"
)
_POSITIVE = define_option(VALIDATION, "CLASS", "Give sensitivity and specificity for this class.")
_CLASSES = define_option(SELECTION, "A,B", "The classes to fit. The others are only projected.")
_CODINGS = "auto, nominal, counts, ordinal[:LOW:HIGH], continuous or quantiles:COUNT"

app = App(
    name="crossblock",
    help="Relate two tables measured on the same samples, by partial least squares.",
    help_format="plaintext",
    help_epilogue="`crossblock COMMAND --help` gives a command's options and an example.",
    version=__version__,
    # Columns may be called [M+H]+, which is not JSON.
    default_parameter=Parameter(negative=(), json_list=False),
)
app.register_install_completion_command(help="Install tab completion for your shell.")
for flag in ("--help", "--version", "--install-completion"):
    app[flag].group = OTHER


def execute_command_line(arguments: Sequence[str]) -> None:
    """Parse a command line and run it."""
    command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    # Help, the version and completion run when called, and return None.
    if (request := command(*bound.args, **bound.kwargs)) is not None:
        with Terminal(arguments, quiet=request.quiet) as terminal:
            request.execute_command(terminal)


def _register_command[C: type[Command]](
    group: Group, arguments: str, example: str
) -> Callable[[C], C]:
    """Add a command to the app. The help lists them in the order of this file."""

    def register_class(command: C) -> C:
        line = f"crossblock {command.get_name()}"
        usage = " ".join([line, *arguments.split(), "[OPTIONS]"])
        epilogue = f"Example:\n  {line} {example}"
        app.command(
            command,
            name=command.get_name(),
            group=group,
            sort_key=len([*app]),
            usage=usage,
            help_epilogue=epilogue,
        )
        return command

    return register_class


@_register_command(START, "", "--out demo")
@dataclass(kw_only=True)
class DemoCommand(Command):
    """Run PLS-DA and PLSCA on real data that ship with crossblock."""

    out: Annotated[
        Path,
        define_option(
            OUTPUT, "DIR", "The directory for the data and the results.", show_default=True
        ),
    ] = Path("crossblock-demo")
    no_report: Annotated[bool, define_option(OUTPUT, None, "Skip the reports and the figures.")] = (
        False
    )
    quiet: Annotated[bool, define_option(OUTPUT, None, "Print only the verdicts.", alias="-q")] = (
        False
    )

    def execute_command(self, terminal: Terminal) -> None:
        demo.run_demo(self, terminal)


@_register_command(
    FIT,
    "DATA [METADATA...] --target COLUMN",
    "genes.csv samples.csv --target diagnosis --out results",
)
@dataclass(kw_only=True)
class PlsdaCommand(PredictiveArguments):
    """Tell classes apart (PLS-DA, sparse PLS-DA, OPLS-DA)."""

    fixed_roles = frozendict(task="classification")

    target: Annotated[
        str, define_option(INPUT, "COLUMN", "The column of classes, in any of the files.")
    ]
    classes: Annotated[tuple[str, ...], _CLASSES] = ()
    distance: Annotated[
        Literal["auto", "max", "centroid", "mahalanobis", "shrunk", "calibrated"] | None,
        define_option(
            MODEL,
            "RULE",
            "How scores become a class. Only calibrated gives probabilities.",
            show_default="shrunk; mahalanobis with --keep",
        ),
    ] = None
    positive: Annotated[str | None, _POSITIVE] = None


@_register_command(
    FIT,
    "DATA [METADATA...] --target COLUMNS",
    "spectra.csv --target octane --preprocess snv --out results",
)
@dataclass(kw_only=True)
class RegressCommand(PredictiveArguments):
    """Predict numbers (PLS regression, sparse PLS, OPLS)."""

    fixed_roles = frozendict(task="regression")

    target: Annotated[
        tuple[str, ...],
        define_option(INPUT, "COLUMNS", "One response or several, in any of the files."),
    ]
    keep_y: Annotated[
        str | None, define_option(VARIANTS, "N", "With --keep: responses kept on each component.")
    ] = None


@_register_command(
    FIT,
    "FILE FILE... --metadata FILE --target COLUMN",
    "mrna.csv protein.csv --metadata samples.csv --target subtype --out results",
)
@dataclass
class MultiblockCommand(AnalysisArguments):
    """Tell classes apart by several tables at once (multiblock PLS-DA, DIABLO)."""

    fixed_roles = frozendict(task="classification")

    blocks: Annotated[
        tuple[Path, ...],
        define_option(
            INPUT,
            "FILE",
            "A file for each block, which is named after it. Samples are joined by ID.",
            validator=validate_metadata_paths,
        ),
    ]
    _: KW_ONLY
    metadata: Annotated[
        tuple[Path, ...],
        define_option(INPUT, "FILE", "A file that describes the samples. Repeat it for several."),
    ] = ()
    target: Annotated[str, define_option(INPUT, "COLUMN", "The column of classes.")]
    classes: Annotated[tuple[str, ...], _CLASSES] = ()
    test_set: Annotated[tuple[str, ...], TEST_SET] = ()
    new: Annotated[
        tuple[Path, ...],
        define_option(
            COMMON,
            "FILE",
            "A block of further samples, or their metadata. Repeat it for several.",
        ),
    ] = ()  # type: ignore[assignment]
    components: Annotated[
        int | None,
        define_integer(
            COMMON, "The number of components.", "classes less 1, at least 2", minimum=1
        ),
    ] = None
    keep: Annotated[
        tuple[str, ...],
        define_option(
            COMMON,
            "[BLOCK=]N",
            "Variables kept on each component, as mrna=20,5; or auto, or all.",
            show_default="auto",
        ),
    ] = ()
    design: Annotated[
        float,
        define_option(
            MODEL,
            "LINK",
            "From 0 to 1: how much the blocks must agree, beside separating the classes.",
            show_default=True,
        ),
    ] = 0.1
    distance: Annotated[
        Literal["max", "centroid", "mahalanobis", "shrunk"] | None,
        define_option(
            MODEL,
            "RULE",
            "How the blocks' mean prediction becomes a class.",
            show_default="mahalanobis; shrunk with --keep all",
        ),
    ] = None
    preprocess: Annotated[
        tuple[str, ...],
        define_option(COMMON, "[BLOCK=]STEPS", "As in plsda, such as lipids=pqn,log. Repeatable."),
    ] = ()
    scale: Annotated[
        tuple[str, ...],
        define_option(MODEL, "[BLOCK=]HOW", "standard, pareto or none.", show_default="standard"),
    ] = ()
    impute: Annotated[
        tuple[str, ...],
        define_option(MODEL, "[BLOCK=]HOW", "mean, minimum or knn.", show_default="mean"),
    ] = ()
    include_training_rows: Annotated[bool, INCLUDE_ROWS] = False
    positive: Annotated[str | None, _POSITIVE] = None

    def execute_command(self, terminal: Terminal) -> None:
        analyze.run_command(analyze.analyze_blocks, self, terminal)


@_register_command(FIT, "X [Y]", "brain.csv behaviour.csv --out results")
@dataclass(kw_only=True)
class PlscCommand(DescriptiveArguments, ScalingArguments):
    """Find what two tables of measurements share (PLS correlation)."""

    scale: Annotated[
        Literal["standard", "pareto", "none"] | None,
        define_option(
            MODEL, "HOW", SCALE_HELP, show_default="standard; none for --cells without Y"
        ),
    ] = None  # type: ignore[assignment]
    x_coding: Annotated[
        tuple[str, ...],
        define_option(
            MODEL,
            "CODING",
            "Numbers that are categories, as 'site=nominal'; or an order of answers, "
            "as 'q*=never<often<always'.",
            show_default="auto",
        ),
    ] = ()
    y_coding: Annotated[tuple[str, ...], define_option(MODEL, "CODING", "The same for Y.")] = ()
    cells: Annotated[
        tuple[str, ...],
        define_option(
            VARIANTS,
            "COLUMNS",
            "Group, or group,condition: correlate within each cell or, without Y, compare the "
            "cells' means.",
        ),
    ] = ()
    centering: Annotated[
        Literal["cells", "group"] | None,
        define_option(
            VARIANTS,
            None,
            "Without Y: centre on all cells, or on each group.",
            show_default="cells",
        ),
    ] = None
    contrasts: Annotated[
        Path | None,
        define_option(VARIANTS, "FILE", "Without Y: planned contrasts, with a row for each cell."),
    ] = None
    canonical: Annotated[
        bool, define_option(VARIANTS, None, "Canonical PLS: uncorrelated scores in each table.")
    ] = False
    keep: Annotated[
        str | None,
        define_option(VARIANTS, "N", "Sparse canonical PLS: columns of X kept, as 20 or 20,5."),
    ] = None
    keep_y: Annotated[str | None, define_option(VARIANTS, "N", "The same for Y.")] = None

    def __post_init__(self) -> None:
        self.scale = self.scale or ("standard" if self.roles.has_y else "none")


@_register_command(FIT, "X [Y]", "snps.csv survey.csv --y-coding ordinal --out results")
@dataclass(kw_only=True)
class PlscaCommand(DescriptiveArguments):
    """Find what two tables of categories, counts or ratings share (PLSCA)."""

    fixed_roles = frozendict(task="association", keep_empty_samples=True)

    x_coding: Annotated[
        tuple[str, ...],
        define_option(
            MODEL,
            "CODING",
            f"One of {_CODINGS}; by column, as 'fruity:sweet=ordinal'; or an order of answers, "
            "as 'q*=never<often<always'.",
            show_default="auto",
        ),
    ] = ()
    y_coding: Annotated[tuple[str, ...], define_option(MODEL, "CODING", "The same for Y.")] = ()
    supplementary_coding: Annotated[
        tuple[str, ...], define_option(MODEL, "CODING", "The same for the supplementary variables.")
    ] = ()
    min_level_count: Annotated[
        int,
        define_integer(MODEL, "Merge the levels or genotypes that fewer samples have."),
    ] = 0
    regression: Annotated[
        bool, define_option(VARIANTS, None, "PLSCA regression: predict Y from X.")
    ] = False


@_register_command(APPLY, "MODEL DATA [METADATA...]", "results/model.npz new.csv > predictions.csv")
@dataclass
class PredictCommand(InputArguments):
    """Predict new samples with a classifier or a regression, as CSV."""

    model: Annotated[
        Path,
        define_option(
            INPUT,
            "FILE",
            "The model.npz of an analysis, or its directory.",
            converter=convert_model_path,
        ),
    ]
    data: Annotated[
        Path, define_option(INPUT, "FILE", "The raw measurements; - for standard input.")
    ]
    metadata: Annotated[
        tuple[Path, ...],
        define_option(
            INPUT,
            "FILE",
            "Files that hold the target or the groups, or further blocks.",
            validator=validate_metadata_paths,
        ),
    ] = ()
    _: KW_ONLY
    groups: Annotated[
        str | None,
        define_option(
            INPUT, "COLUMN", "The subject of each row, for --target or a within-subject model."
        ),
    ] = None
    target: Annotated[
        tuple[str, ...],
        define_option(
            VALIDATION, "COLUMNS", "The true classes or responses, to score the predictions."
        ),
    ] = ()
    positive: Annotated[str | None, _POSITIVE] = None

    def execute_command(self, terminal: Terminal) -> None:
        predict.print_predictions(self, terminal)


@_register_command(
    APPLY,
    "MODEL --variables FILE | --x FILE | --y FILE",
    "results/model.npz --variables chemistry.csv --out projected",
)
@dataclass
class ProjectCommand(OutputArguments):
    """Project further variables or new samples on a PLSC or PLSCA model."""

    model: Annotated[
        Path,
        define_option(
            INPUT,
            "FILE",
            "The model.npz of `plsc` or `plsca`, or its directory.",
            converter=convert_model_path,
        ),
    ]
    _: KW_ONLY
    variables: Annotated[
        Path | None,
        define_option(INPUT, "FILE", "Further variables, measured on the training samples."),
    ] = None
    x: Annotated[
        Path | None, define_option(INPUT, "FILE", "New samples with the columns of X.")
    ] = None
    y: Annotated[
        Path | None, define_option(INPUT, "FILE", "New samples with the columns of Y.")
    ] = None
    metadata: Annotated[
        Path | None, define_option(INPUT, "FILE", "The new samples' covariates, by sample ID.")
    ] = None
    supplementary_columns: Annotated[
        tuple[str, ...],
        define_option(
            SELECTION, "COLUMNS", "The columns of --variables to use.", alias="--columns"
        ),
    ] = ()
    supplementary_coding: Annotated[
        tuple[str, ...],
        define_option(SELECTION, "CODING", f"Their coding: {_CODINGS}.", alias="--coding"),
    ] = ()

    def execute_command(self, terminal: Terminal) -> None:
        analyze.run_command(analyze.project_files, self, terminal)
