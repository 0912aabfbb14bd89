"""The options that several commands share. A field is an option, and its default the default."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from crossblock.cli.messages import FLAG_FIELDS
from crossblock.cli.parameters import (
    COMMON,
    FILE_FORMAT,
    HARDWARE,
    INPUT,
    MODEL,
    OUTPUT,
    SELECTION,
    VALIDATION,
    VARIANTS,
    convert_fraction,
    convert_permute,
    define_integer,
    define_option,
    validate_metadata_paths,
)
lazy import crossblock.cli.analyze as analyze
lazy from crossblock.analysis.defaults import AnalysisOptions
lazy from crossblock.cli.terminal import Terminal
lazy from crossblock.io import ColumnRoles, ReadOptions

TEST_SET = define_option(
    SELECTION, "CONDITION", "Samples to score but not to fit, such as cohort=validation."
)
INCLUDE_ROWS = define_option(OUTPUT, None, "Save a model with --impute knn, which holds X.")
SCALE_HELP = "Divide columns by their standard deviation, its root, or nothing."


class Command:
    """The base of the commands, whose classes are named after them."""

    @classmethod
    def get_name(cls) -> str:
        return cls.__name__.removesuffix("Command").lower()

    def get_values(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the arguments that correspond to these `names` of the library's parameters."""
        values = vars(self)
        return {
            name: values[key] for name in names if (key := FLAG_FIELDS.get(name, name)) in values
        }


@dataclass(kw_only=True)
class InputArguments(Command):
    """What every command that reads a table takes."""

    id: Annotated[
        str | None,
        define_option(
            FILE_FORMAT, "COLUMN", "The column of sample IDs; 'none' numbers the samples."
        ),
    ] = None
    sheet: Annotated[str | None, define_option(FILE_FORMAT, "NAME", "The sheet of a workbook.")] = (
        None
    )
    missing: Annotated[
        tuple[str, ...],
        define_option(
            FILE_FORMAT,
            "TEXT",
            "A further spelling of a missing cell, such as '<LOD'. Repeat it for several.",
            allow_leading_hyphen=True,
        ),
    ] = ()
    skip_rows: Annotated[
        int,
        define_integer(
            FILE_FORMAT, "Rows to skip under the header, such as units or question texts."
        ),
    ] = 0
    samples_in_columns: Annotated[
        bool, define_option(FILE_FORMAT, None, "The first file has a column for each sample.")
    ] = False
    decimal: Annotated[
        Literal[".", ","] | None,
        define_option(
            FILE_FORMAT, "MARK", "The decimal mark: a point or a comma.", show_choices=False
        ),
    ] = None
    separator: Annotated[
        str | None,
        define_option(FILE_FORMAT, "CHAR", "The character between cells, or tab or space."),
    ] = None
    encoding: Annotated[
        str | None,
        define_option(FILE_FORMAT, "NAME", "The encoding of text files, such as cp1251 or gbk."),
    ] = None
    quantity: Annotated[
        str | None,
        define_option(
            FILE_FORMAT,
            "NAME",
            "Which of an export's values per sample to read, such as iBAQ; or a taxonomic rank.",
        ),
    ] = None
    quiet: Annotated[
        bool, define_option(OUTPUT, None, "Print only the result and errors.", alias="-q")
    ] = False

    @property
    def read_options(self) -> ReadOptions:
        values = self.get_values(field.name for field in fields(ReadOptions))
        values.pop("min_level_count", None)  # the model merges levels, in each fold
        return ReadOptions(**values, on_workers=vars(self).get("scheduler") is not None)


@dataclass(kw_only=True)
class OutputArguments(InputArguments):
    """What every command that writes a directory takes."""

    out: Annotated[
        Path | None,
        define_option(
            COMMON, "DIR", "The directory for the results. Without it they are only printed."
        ),
    ] = None

    @property
    def input_paths(self) -> list[Path]:
        """Every file that the run reads."""
        values = [value for name, value in vars(self).items() if name != "out"]
        items = [item for value in values for item in (value if type(value) is tuple else [value])]
        return [item for item in items if isinstance(item, Path)]


@dataclass(kw_only=True)
class AnalysisArguments(OutputArguments):
    """What every command that fits a model takes."""

    fixed_roles: ClassVar[Mapping[str, Any]] = frozendict(task="association")

    include: Annotated[
        tuple[str, ...],
        define_option(
            SELECTION, "COLUMNS", "The columns of X. One that is named is always fitted."
        ),
    ] = ()
    exclude: Annotated[
        tuple[str, ...],
        define_option(COMMON, "COLUMNS", "Columns to leave out: age,bmi or 'QC*' or first:last."),
    ] = ()
    drop_samples: Annotated[
        tuple[str, ...],
        define_option(SELECTION, "IDS", "Samples to leave out, chosen like columns."),
    ] = ()
    adjust: Annotated[
        tuple[str, ...],
        define_option(COMMON, "COLUMNS", "Covariates to remove, such as age and batch."),
    ] = ()
    where: Annotated[
        tuple[str, ...],
        define_option(
            SELECTION,
            "CONDITION",
            "Samples to use: Matrix=serum or 'age>=18'. Repeat it for several.",
        ),
    ] = ()
    variables_where: Annotated[
        tuple[str, ...],
        define_option(SELECTION, "CONDITION", "Variables to use, by an annotation: 'QC_RSD<20'."),
    ] = ()
    covariates: Annotated[
        tuple[str, ...],
        define_option(
            SELECTION, "COLUMNS", "Columns to check for confounding; --adjust removes them."
        ),
    ] = ()
    new: Annotated[
        Path | None,
        define_option(
            COMMON,
            "FILE",
            "Further samples, to project but not to fit. With the target, a test set.",
        ),
    ] = None
    groups: Annotated[
        str | None,
        define_option(
            COMMON,
            "COLUMN|none",
            "The subject of each row. Its rows are held out together.",
            show_default="detected replicates",
        ),
    ] = None
    strata: Annotated[
        str | None,
        define_option(
            VALIDATION, "COLUMN", "The batch or site of each row. Permutations stay within it."
        ),
    ] = None
    permute: Annotated[
        str | Path,
        define_option(
            VALIDATION,
            "HOW|FILE",
            "Permute within groups, between them, or both (auto); or as each line of a file says.",
            converter=convert_permute,
            show_default=True,
        ),
    ] = "auto"
    folds: Annotated[
        int | Literal["loo"] | None,
        define_integer(
            VALIDATION, "Folds to hold out, or leave-one-out.", "5", minimum=2, literals=["loo"]
        ),
    ] = None
    repeats: Annotated[
        int | None,
        define_integer(
            VALIDATION, "Repeats of cross-validation; 0 skips it.", "10, fewer on large inputs"
        ),
    ] = None
    permutations: Annotated[
        int | None,
        define_integer(
            VALIDATION, "For the test against chance; 0 skips it.", "999, fewer on large inputs"
        ),
    ] = None
    bootstraps: Annotated[
        int | None,
        define_integer(
            VALIDATION,
            "Bootstrap draws; 0 skips them.",
            "1000, fewer on large inputs",
            excluded=(1, "It must be at least 2, or 0 to skip."),
        ),
    ] = None
    seed: Annotated[int, define_integer(VALIDATION, "Fixes the folds and the resamples.", "0")] = 0
    jobs: Annotated[
        int | None,
        define_integer(
            HARDWARE,
            "Workers. The results do not depend on it.",
            "one for each core",
            minimum=-math.inf,
            excluded=(0, "Give a number of workers, or -1 for one on each core."),
        ),
    ] = None
    device: Annotated[
        Literal["cpu", "cuda"] | None,
        define_option(HARDWARE, "cpu|cuda", "Compute on the CPU, or on an NVIDIA GPU."),
    ] = None
    scheduler: Annotated[
        str | None,
        define_option(HARDWARE, "ADDRESS", "Do the work on this Dask cluster, as tcp://HOST:8786."),
    ] = None
    color_by: Annotated[
        str | None,
        define_option(OUTPUT, "COLUMN", "Colour the samples in the figures by this column."),
    ] = None
    label_by: Annotated[
        str | None,
        define_option(
            OUTPUT,
            "COLUMN|none",
            "The annotation that labels the variables.",
            show_default="a name-like one",
        ),
    ] = None
    no_report: Annotated[bool, define_option(OUTPUT, None, "Skip report.html and the figures.")] = (
        False
    )

    @property
    def paths(self) -> list[Path]:
        """The file of X, and the metadata files."""
        raise NotImplementedError

    @property
    def roles(self) -> ColumnRoles:
        roles = ColumnRoles(**self.get_values(field.name for field in fields(ColumnRoles)))
        return replace(
            roles, groups=None if self._is_ungrouped else self.groups, **self.fixed_roles
        )

    @property
    def analysis_options(self) -> dict[str, Any]:
        """The keyword arguments of `run_analysis`."""
        values = self.get_values(field.name for field in fields(AnalysisOptions))
        return values | {
            "groups": "none" if self._is_ungrouped else None,
            "progress": not self.quiet,
        }

    @property
    def _is_ungrouped(self) -> bool:
        return (self.groups or "").lower() == "none"

    def describe_override(self, names: list[str]) -> str:
        """Return the remedy that includes the screened columns `names` in the fit."""
        return f"To fit it, add --include '{','.join([*(self.include or ['*']), *names])}'."

    def execute_command(self, terminal: Terminal) -> None:
        analyze.run_command(analyze.analyze_files, self, terminal)


@dataclass(kw_only=True)
class ScalingArguments:
    """How a table of measurements is prepared."""

    scale: Annotated[
        Literal["standard", "pareto", "none"],
        define_option(MODEL, "HOW", SCALE_HELP, show_default=True),
    ] = "standard"
    impute: Annotated[
        Literal["mean", "minimum", "knn"],
        define_option(
            MODEL,
            "HOW",
            "Fill a missing cell with its column's mean, half its minimum, or from similar rows.",
            show_default=True,
        ),
    ] = "mean"
    preprocess: Annotated[
        str | None,
        define_option(
            COMMON,
            "STEPS",
            "Steps for X, as in present:0.8,pqn,log. Choose from present:SHARE, variance:COUNT, "
            "tss, median, pqn, log, clr, snv, msc, emsc:DEGREE, baseline and "
            "savgol:WINDOW:DEGREE[:DERIVATIVE].",
        ),
    ] = None
    include_training_rows: Annotated[bool, INCLUDE_ROWS] = False


@dataclass
class PredictiveArguments(AnalysisArguments, ScalingArguments):
    """What `plsda` and `regress` share."""

    data: Annotated[Path, define_option(INPUT, "FILE", "The measurements; - for standard input.")]
    metadata: Annotated[
        tuple[Path, ...],
        define_option(
            INPUT,
            "FILE",
            "Files that describe the samples or the variables, joined by ID. They never enter X.",
            validator=validate_metadata_paths,
        ),
    ] = ()
    _: KW_ONLY
    test_set: Annotated[tuple[str, ...], TEST_SET] = ()
    qc: Annotated[
        tuple[str, ...],
        define_option(
            SELECTION, "SAMPLES", "Pooled QCs, not fitted: a class, IDs as 'QC*', or COLUMN=LABEL."
        ),
    ] = ()
    max_rsd: Annotated[
        float | None,
        define_option(SELECTION, "PERCENT", "Leave out variables with a higher RSD in the QCs."),
    ] = None
    impute: Annotated[
        Literal["auto", "mean", "minimum", "knn"] | None,
        define_option(
            MODEL,
            "HOW",
            "Fill a missing cell with its column's mean, half its minimum, or from similar rows; "
            "auto cross-validates the first two.",
            show_default="auto, but mean on huge inputs",
        ),
    ] = None  # type: ignore[assignment]
    components: Annotated[
        int | Literal["auto"] | None,
        define_integer(
            COMMON,
            "The number of components; auto chooses it by cross-validation.",
            "auto, but fixed on huge inputs",
            minimum=1,
            literals=["auto"],
        ),
    ] = None
    max_components: Annotated[
        int, define_integer(MODEL, "The largest number that auto tries.", "10", minimum=1)
    ] = 10
    keep: Annotated[
        str | None,
        define_option(
            VARIANTS, "N|auto", "Sparse PLS: variables kept on each component, as 20 or 20,5,5."
        ),
    ] = None
    keep_grid: Annotated[
        str | None, define_option(VARIANTS, "N,N,...", "The numbers that --keep auto tries.")
    ] = None
    variable_groups: Annotated[
        Path | None,
        define_option(
            VARIANTS, "FILE", "Each variable's name and its group. --keep then counts groups."
        ),
    ] = None
    l1_ratio: Annotated[
        float,
        define_option(
            VARIANTS,
            "SHARE",
            "Above 0, also select within kept groups.",
            converter=convert_fraction,
        ),
    ] = 0.0
    orthogonal: Annotated[
        int | Literal["auto"] | None,
        define_integer(VARIANTS, "OPLS with this many orthogonal components.", literals=["auto"]),
    ] = None
    within_subject: Annotated[
        bool, define_option(VARIANTS, None, "Subtract each subject's mean row. Needs --groups.")
    ] = False

    @property
    def paths(self) -> list[Path]:
        return [self.data, *self.metadata]


@dataclass
class DescriptiveArguments(AnalysisArguments):
    """What `plsc` and `plsca` share."""

    x: Annotated[Path, define_option(INPUT, "FILE", "The first table; - for standard input.")]
    y: Annotated[
        Path | None, define_option(INPUT, "FILE", "The second table, unless X's file holds it too.")
    ] = None
    _: KW_ONLY
    metadata: Annotated[
        tuple[Path, ...],
        define_option(
            INPUT, "FILE", "A file that describes samples or variables. Repeat it for several."
        ),
    ] = ()
    supplementary: Annotated[
        Path | None,
        define_option(INPUT, "FILE", "Variables to project on the model, but not to fit."),
    ] = None
    x_columns: Annotated[
        tuple[str, ...], define_option(COMMON, "COLUMNS", "The columns of X.")
    ] = ()
    y_columns: Annotated[
        tuple[str, ...], define_option(COMMON, "COLUMNS", "The columns of Y.")
    ] = ()
    supplementary_columns: Annotated[
        tuple[str, ...],
        define_option(SELECTION, "COLUMNS", "The supplementary variables, from any file."),
    ] = ()
    components: Annotated[
        int | Literal["auto", "all"],
        define_integer(
            COMMON,
            "The number of components.",
            "all, up to 10; 2 for a variant",
            minimum=1,
            literals=["all", "auto"],
        ),
    ] = "auto"

    @property
    def paths(self) -> list[Path]:
        return [self.x, *self.metadata]

    def describe_override(self, names: list[str]) -> str:
        return "To fit it, name it in --x-columns or --y-columns."
