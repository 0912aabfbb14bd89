"""The result of an analysis, and its files."""

import html
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

import crossblock
from crossblock.analysis.defaults import AnalysisOptions
from crossblock.analysis.preparation.batches import find_batches
from crossblock.data.dataset import Block, Dataset, FilePath
from crossblock.errors import Parameter, emit_warning, format_count
from crossblock.io import ImportLog, open_output_directory, write_csv, write_json
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.pairs import SupplementaryVariables
from crossblock.models.predictive import PredictiveModel
from crossblock.validation.bootstrap import Bootstrap
from crossblock.validation.external import ExternalValidation
from crossblock.validation.latent.bootstrap import LatentVariables
from crossblock.validation.multiblock import BlockComparison
from crossblock.validation.permutation import PermutationTest
from crossblock.validation.pipeline import LazyPipeline
from crossblock.validation.results import CrossValidation
from crossblock.validation.verdict import Verdict, verdict
lazy from crossblock.reporting import ReportContent, render_page

LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn")
# A rerun replaces only the files of the same command. Other models' commands have their name.
COMMAND_NAMES = {"classification": "plsda", "regression": "regress"}


@dataclass(frozen=True)
class Section:
    """A part of the digest that the command prints."""

    title: str
    lines: Sequence[str] = ()
    table: pd.DataFrame | None = None


@dataclass(frozen=True)
class Invocation:
    """How a result was requested, from Python or from a shell, for the files that record it."""

    options: Mapping[str, object]
    notes: Sequence[str]
    command: str | None = None
    format_parameter: Callable[[Parameter], str] = str


@dataclass(kw_only=True, eq=False, repr=False)
class Result:
    """The output of an analysis or a projection. `conclusion` is a headline and its details."""

    log: ImportLog = field(default_factory=ImportLog)
    tables: dict[str, pd.DataFrame | pd.Series] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    conclusion: list[str] = field(default_factory=list)


@dataclass(kw_only=True, eq=False, repr=False)
class AnalysisResult[M: PredictiveModel | DescriptiveModel | MultiblockPLSDA = Any](Result):
    """What `run_analysis` returns. A notebook displays it as the report.

    Attributes
    ----------
    model
        The fitted clone of the model.
    cross_validation, permutation_test, bootstrap
        The results of the validation functions; None where the count was 0.
    curve
        For a predictive model, the cross-validation of each number of components. It is not nested.
    test_set
        The scores of the new samples, as from `evaluate_test_set`, if they have a target.
    stability
        For a sparse model, the result of `select_stable_variables`.
    block_comparison
        For a multiblock model, the result of `compare_blocks`.
    latent_variables
        For PLSC and PLSCA, the result of `bootstrap_latent_variables`.
    unadjusted
        With covariates, the cross-validation of the same model without them.
    pipeline
        If a Pipeline was given, its fitted clone, which takes raw rows. `model` is its last step.
    qc
        The pooled QC samples, with the columns of `dataset.X`.
    tables : dict of DataFrame or Series
        The files in ``tables/``, by name.
    summary : dict
        The figures of ``summary.json``.
    notes : list of str
        The warnings of the run.
    dataset : Dataset
        What was fitted: without the screened columns, and with the detected replicates as `groups`.
    options
        The options in effect, including the counts.
    """

    model: M
    dataset: Dataset
    options: AnalysisOptions
    notes: list[str] = field(default_factory=list)
    cross_validation: CrossValidation | None = None
    permutation_test: PermutationTest | None = None
    bootstrap: Bootstrap | None = None
    curve: CrossValidation | None = None
    unadjusted: CrossValidation | None = None
    test_set: ExternalValidation | None = None
    stability: pd.DataFrame | None = None
    latent_variables: LatentVariables | None = None
    block_comparison: BlockComparison | None = None
    supplementary: SupplementaryVariables | None = None
    new_scores: dict[str, pd.DataFrame] = field(default_factory=dict)
    pipeline: LazyPipeline | None = None
    # X and y for the validation functions, where they are not those of the dataset.
    validation_input: tuple[Any, Any] | None = None
    # The result of `variable_table`: `variables` without the labels and annotations.
    variable_statistics: pd.DataFrame | None = None
    preparation: list[str] = field(default_factory=list)

    @property
    def qc(self) -> Block | None:
        return self.dataset.qc

    @property
    def verdict(self) -> Verdict:
        """Whether the model beats chance, and the evidence."""
        return verdict(self.cross_validation, self.permutation_test)

    @property
    def variables(self) -> pd.DataFrame:
        """The variables, smallest p first. Findings need q <= 0.05 and `verdict.beats_chance`."""
        return self.tables["variables"]

    @property
    def annotations(self) -> pd.DataFrame | None:
        table = self.dataset.variable_annotations.get("X")
        return None if table is None or table.empty else table

    def save(
        self,
        output_directory: FilePath,
        *,
        report: bool = True,
        include_training_rows: bool = False,
    ) -> Path:
        """Write the command's files, all or none, and return the directory.

        Earlier results of the same kind of model are replaced, and other files are kept.
        ``report=False`` skips ``report.html`` and the figures. `include_training_rows` is as for
        ``model.save``; if the model needs it, ``model.npz`` is otherwise skipped.
        """
        description, inputs = self.model.description, [file.path for file in self.log.files]
        command = COMMAND_NAMES.get(description.task, description.name.lower())
        if description.is_deflated:
            command = "plsca" if description.variant == "correspondence" else "plsc"
        command = "multiblock" if description.variant == "multiblock" else command
        with open_output_directory(output_directory, inputs, command=command) as staging:
            write_results(self, staging, self._create_invocation(), report, include_training_rows)
        return Path(output_directory)

    def render_report(self, invocation: Invocation, figure_directory: Path | None = None) -> str:
        content = ReportContent(
            self.model,
            self.dataset.X,
            cv=self.cross_validation,
            curve=self.curve,
            unadjusted=self.unadjusted,
            preparation=self.preparation,
            test=self.permutation_test,
            boot=self.bootstrap,
            test_set=self.test_set,
            stability=self.stability,
            block_comparison=self.block_comparison,
            supplementary=self.supplementary,
            new=self.new_scores.get("x"),
            new_y=self.new_scores.get("y"),
            color_by=self.dataset.color_by,
            latent=self.latent_variables,
            qc=self.dataset.qc,
            batches=find_batches(self.dataset),
            variables=self.variable_statistics,
            annotations=self.annotations,
            covariates=self.tables.get("covariates"),
            read=self.log.format_sentences(invocation.format_parameter),
            notes=list(invocation.notes),
            command=invocation.command,
        )
        return render_page(content, figure_directory)

    def _create_invocation(self) -> Invocation:
        options = vars(self.options) | {"model": self.model.get_params()}
        if not isinstance(self.options.permute, str):
            options["permute"] = "given"
        return Invocation(options, self.notes)

    def __repr__(self) -> str:
        nouns = ("sample", "variable", "component")
        sizes = ", ".join(format_count(self.summary[f"n_{noun}s"], noun) for noun in nouns)
        notes = [f"Note: {note}" for note in self.notes]
        return "\n".join([f"{self.model.description.name}: {sizes}.", *self.conclusion, *notes])

    def _repr_html_(self) -> str:
        page = self.render_report(self._create_invocation())
        return (
            '<iframe title="crossblock report" sandbox="allow-scripts" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(page)}"></iframe>'
        )


# A step of `run_analysis` adds its tables, summary entries and sections to the result.
type Step = Callable[[AnalysisResult], None]


def _write_model(result: AnalysisResult, path: Path, include_training_rows: bool) -> None:
    impute = result.model.get_params().get("impute")
    holds_rows = "knn" in (impute.values() if isinstance(impute, Mapping) else [impute])
    if result.pipeline is not None:
        emit_warning("No model.npz is written for a Pipeline. Pickle result.pipeline instead.")
    elif holds_rows and not include_training_rows:
        emit_warning(
            "No model.npz is written, as it would hold the training rows. To write it, set ",
            Parameter("include_training_rows", True),
            ".",
        )
    else:
        result.model.save(path, include_training_rows=include_training_rows)


def write_results(
    result: Result, directory: Path, invocation: Invocation, report: bool, include_rows: bool
) -> None:
    """Write the files of `result` to the empty `directory` of `open_output_directory`."""
    (directory / "tables").mkdir()
    for name, table in result.tables.items():
        write_csv(table, directory / "tables" / f"{name}.csv")
    if isinstance(result, AnalysisResult):
        _write_model(result, directory / "model.npz", include_rows)
        if report:
            page = result.render_report(invocation, directory / "figures")
            (directory / "report.html").write_text(page, encoding="utf-8", errors="replace")
    versions = {"crossblock": crossblock.__version__, "python": platform.python_version()}
    provenance = {
        "notes": invocation.notes,
        "command": invocation.command,
        "options": invocation.options,
        "versions": versions | {name: version(name) for name in LIBRARIES},
        "input": result.log.to_json(invocation.format_parameter),
    }
    write_json(result.summary | provenance, directory / "summary.json")
