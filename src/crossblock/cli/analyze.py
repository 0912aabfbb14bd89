"""The commands that write an output directory: the analyses, and ``project``."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path

from crossblock.analysis.inputs import reject_columns
from crossblock.analysis.projection import load_new_samples, run_projection
from crossblock.analysis.result import AnalysisResult, Invocation, Result, write_results
from crossblock.analysis.runner import run_analysis
from crossblock.cli import multiblock
from crossblock.cli.cluster import connect_scheduler, distribute_resamples
from crossblock.cli.commands import MultiblockCommand, ProjectCommand
from crossblock.cli.messages import format_flag
from crossblock.cli.models import create_model
from crossblock.cli.options import AnalysisArguments, OutputArguments, PredictiveArguments
from crossblock.cli.terminal import Terminal
from crossblock.data.dataset import Dataset, StoredFrame
from crossblock.errors import InputError, emit_warning
from crossblock.io import load_dataset, open_output_directory
from crossblock.io.files import compute_checksum
from crossblock.io.formats.permutations import read_permutations
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.storage import load
lazy from crossblock.plot.accessors import FittedModel

# Metadata this many times as wide as X suggest that the files were named in the wrong order.
MAX_METADATA_WIDTH_RATIO = 10


def run_command[A: OutputArguments](
    compute_result: Callable[[A, Terminal], Result], arguments: A, terminal: Terminal
) -> None:
    """Compute a result, write it atomically, and print its sections."""
    output_directory, staging = arguments.out, None
    has_report = isinstance(arguments, AnalysisArguments) and not arguments.no_report
    with ExitStack() as stack:
        if output_directory is None:
            terminal.add_note("Nothing is saved. Add --out DIR to keep the results.")
        else:
            inputs, name = arguments.input_paths, arguments.get_name()
            staging = stack.enter_context(
                open_output_directory(output_directory, inputs, command=name)
            )
        if isinstance(arguments, AnalysisArguments) and arguments.scheduler is not None:
            if arguments.device == "cuda":
                raise InputError("--device cuda runs on this machine's GPU. Leave out --scheduler.")
            stack.enter_context(connect_scheduler(arguments.scheduler, terminal))
        result = compute_result(arguments, terminal)
        terminal.print_notes()
        if staging is not None:
            options = asdict(arguments)
            invocation = Invocation(options, terminal.notes, terminal.command, format_flag)
            include_rows = options.get("include_training_rows", False)
            with terminal.show_spinner("Writing the results"):
                write_results(result, staging, invocation, has_report, include_rows)
    terminal.print_notes()
    for section in result.sections:
        terminal.print_section(section.title, section.lines, section.table)
    if output_directory is not None:
        suffix = f"; start with {output_directory / 'report.html'}" if has_report else ""
        terminal.print_message(f"The results are in {output_directory}{suffix}")
    terminal.print_conclusion(*result.conclusion)
    terminal.check_output(output_directory)


def analyze_files(arguments: AnalysisArguments, terminal: Terminal) -> Result:
    model = create_model(arguments)
    # Screening while loading lets the file of --new lack the rejected columns.
    screen = partial(reject_columns, describe_override=arguments.describe_override)
    paths, options = arguments.paths, arguments.read_options
    with terminal.show_spinner("Reading"):
        dataset = load_dataset(paths, arguments.roles, options, screen=screen)
    _check_files(arguments, dataset)
    return _analyze_dataset(model, dataset, arguments, terminal)


def analyze_blocks(arguments: MultiblockCommand, terminal: Terminal) -> Result:
    model = multiblock.create_model(arguments)
    screen = partial(reject_columns, describe_override=arguments.describe_override)
    with terminal.show_spinner("Reading"):
        dataset = multiblock.load_dataset(arguments, screen)
    if model.n_components is None:  # k classes span k - 1 directions
        model.set_params(n_components=max(2, len(dataset.log.facts["classes"]) - 1))
    return _analyze_dataset(model, dataset, arguments, terminal)


def _analyze_dataset(
    model: FittedModel, dataset: Dataset, arguments: AnalysisArguments, terminal: Terminal
) -> Result:
    # The workers already read the chunks of a file on disk. Otherwise they share the resamples.
    is_distributed = arguments.scheduler is not None and not any(
        isinstance(block, StoredFrame) and not block.source.in_memory
        for block in (dataset.X, dataset.y)
    )
    with ExitStack() as stack:
        stack.enter_context(terminal.show_spinner("Fitting"))

        def start_validation(result: AnalysisResult) -> None:
            stack.close()
            _print_input(result, terminal)
            if is_distributed:
                stack.enter_context(distribute_resamples())

        options = arguments.analysis_options
        if isinstance(arguments.permute, Path):
            options["permute"] = read_permutations(arguments.permute)
        if is_distributed:
            options["n_jobs"] = -1
        return run_analysis(model, dataset, on_fitted=start_validation, **options)


def _check_files(arguments: AnalysisArguments, dataset: Dataset) -> None:
    widest = max(dataset.log.files, key=lambda file: file.n_columns)
    if (
        isinstance(arguments, PredictiveArguments)
        and Path(widest.path) in arguments.metadata
        and widest.n_columns > MAX_METADATA_WIDTH_RATIO * dataset.X.shape[1]
    ):
        emit_warning(
            f"The {widest.n_columns:,} columns of {widest.path} are not fitted, as it comes after "
            f"{arguments.data}. If it holds the measurements, name it first."
        )


def project_files(arguments: ProjectCommand, terminal: Terminal) -> Result:
    if not (arguments.variables or arguments.x or arguments.y):
        raise InputError("Name what to project, with --variables FILE, --x FILE or --y FILE.")
    model, options, datasets = load(arguments.model), arguments.read_options, {}
    if not isinstance(model, DescriptiveModel):
        raise InputError(
            f"{arguments.model} holds a {type(model).__name__} model. Apply it to new samples with "
            "`crossblock predict MODEL DATA`; `project` is for PLSC and PLSCA."
        )
    if arguments.variables is not None:
        datasets["supplementary"] = load_dataset(
            arguments.variables,
            samples=model.x_scores_.index.tolist(),
            supplementary_columns=arguments.supplementary_columns,
            supplementary_coding=arguments.supplementary_coding,
            options=options,
        )
    elif arguments.supplementary_columns or arguments.supplementary_coding:
        emit_warning(
            "--columns and --coding apply only to --variables FILE, and so have no effect."
        )
    for side, path in (("x", arguments.x), ("y", arguments.y)):
        if path is not None:
            datasets[side] = load_new_samples(
                model, side, [path, *filter(None, [arguments.metadata])], options
            )
    result = run_projection(model, datasets)
    result.summary["model_sha256"] = compute_checksum(arguments.model)
    result.log.conclusion = f"Using the {type(model).__name__} model in {arguments.model}."
    _print_input(result, terminal)
    return result


def _print_input(result: Result, terminal: Terminal) -> None:
    """It precedes the validation, so that the user can interrupt a run on misread input."""
    terminal.print_section("Input", result.log.format_sentences(format_flag))
    terminal.print_notes()
