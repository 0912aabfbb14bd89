"""``crossblock predict``."""

import shutil
import sys
import tempfile
from typing import IO

from crossblock.analysis.multiblock.prediction import predict_block_files
from crossblock.analysis.prediction import OutlierCounter, predict_files
from crossblock.analysis.projection import predict_coded_files
from crossblock.analysis.scoring import PredictionScorer
from crossblock.cli.commands import PredictCommand
from crossblock.cli.messages import format_flag
from crossblock.cli.terminal import Terminal, discard_output
from crossblock.errors import InputError
from crossblock.io import write_csv
from crossblock.models.deflated.base import DeflatedModel
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.predictive import PredictiveModel
from crossblock.models.storage import load


def print_predictions(arguments: PredictCommand, terminal: Terminal) -> None:
    model, target = _load_model(arguments), arguments.target
    paths, options = [arguments.data, *arguments.metadata], arguments.read_options
    scorer, outliers = None, OutlierCounter()
    if isinstance(model, DeflatedModel):
        chunks = predict_coded_files(model, paths, options)
    else:
        scorer = PredictionScorer(model, arguments.positive) if target else None
        if isinstance(model, MultiblockPLSDA):
            chunks = predict_block_files(model, paths, options, target, arguments.groups)
        else:
            chunks = predict_files(model, paths, options, target, arguments.groups)
    try:
        # Predictions are buffered on disk, so that an invalid last row leaves no partial output.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as buffer:
            with terminal.show_spinner("Predicting"):
                for chunk_index, (table, chunk) in enumerate(chunks):
                    write_csv(table, buffer, header=not chunk_index)
                    outliers.add_predictions(table)
                    if scorer is not None:
                        scorer.add_predictions(table, chunk.groups)
            for line in chunk.log.format_sentences(format_flag):
                terminal.print_message(line)
            for line in outliers.format_sentences():
                terminal.add_note(line)
            terminal.print_notes()
            _copy_to_stdout(buffer)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot buffer the predictions in the temporary directory: {error.strerror}. Set "
            "TMPDIR to a directory with more free space."
        ) from None
    if scorer is not None:
        scores = scorer.compute_scores()
        for line in (scores.format_sentences() if scores else []) + scorer.format_caveats():
            terminal.print_message(line, "bold", always=True)


def _load_model(arguments: PredictCommand) -> PredictiveModel | MultiblockPLSDA | DeflatedModel:
    model = load(arguments.model)
    if not isinstance(model, PredictiveModel | MultiblockPLSDA | DeflatedModel):
        raise InputError(
            f"{arguments.model} holds a {type(model).__name__} model, which describes but does not "
            "predict. Project new samples on it with `crossblock project MODEL --x FILE`."
        )
    if isinstance(model, PredictiveModel) and model.within_subject and arguments.groups is None:
        raise InputError(
            f"{arguments.model} holds a within-subject model, which works on each row's difference "
            "from its subject's mean. Name the column of subjects with --groups COLUMN."
        )
    if isinstance(model, DeflatedModel) and arguments.target:
        raise InputError(
            f"{arguments.model} holds a {type(model).__name__} model, which is scored on the whole "
            "of Y. Leave out --target, or fit it with --new FILE, where FILE has X and Y."
        )
    is_classifier = model.description.task == "classification"
    if arguments.positive is not None and not (is_classifier and arguments.target):
        raise InputError("--positive needs a PLS-DA model, and the true classes in --target.")
    return model


def _copy_to_stdout(buffer: IO[str]) -> None:
    buffer.seek(0)
    try:
        shutil.copyfileobj(buffer, sys.stdout)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        discard_output(sys.stdout)
        raise InputError(
            f"Cannot write the predictions: {error.strerror}. What was written is incomplete."
        ) from None
