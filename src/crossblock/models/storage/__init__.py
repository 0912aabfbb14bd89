"""The model file: an estimator's tag, its parameters and its fitted record.

A new estimator or record type needs only an entry in `models/registry.py`.
"""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

import crossblock
from crossblock.core.preprocessing.neighbours import DonorRows
from crossblock.errors import InputError, Parameter
from crossblock.models.base import Model
from crossblock.models.registry import ESTIMATORS, RECORD_TYPES
from crossblock.models.storage.archive import read_archive, write_archive
from crossblock.models.storage.migration import migrate_content
from crossblock.models.storage.values import Codec


def save_model(
    model: Model, path: str | PathLike[str], include_training_rows: bool = False
) -> None:
    tag = next((tag for tag, estimator in ESTIMATORS.items() if estimator is type(model)), None)
    if tag is None:
        raise InputError(
            f"{type(model).__name__} is not one of crossblock's own models, and a model file "
            "contains no code, so it could not be loaded. Save a subclass with pickle or joblib."
        )
    codec, record = Codec(RECORD_TYPES), model._fitted
    output = vars(model).get("_sklearn_output_config", {}).get("transform")
    try:
        parameters = {key: codec.encode(value) for key, value in model.get_params(False).items()}
        content = {"model": tag, "parameters": parameters, "output": output}
        content["record"] = codec.encode(record)
        if model._checkboxes:
            content["checkboxes"] = list(model._checkboxes)
        if model._quantities:
            content["quantities"] = list(model._quantities)
        if model._labels:
            series = {side: pd.Series(labels, dtype=str) for side, labels in model._labels.items()}
            content["labels"] = {side: codec.encode(labels) for side, labels in series.items()}
        _build_model(content, codec)  # Fail now, not when the file is loaded.
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(
            f"Cannot save to {path}: a label or a parameter cannot be serialized ({error}). "
            "Convert it to text, a number or a date, and fit again."
        ) from error
    if DonorRows in codec.encoded_types and not include_training_rows:
        raise InputError(
            "A model with ",
            Parameter("impute", "knn"),
            " holds the training rows of X, so its file would disclose them. Set ",
            Parameter("include_training_rows", True),
            " to save it with them.",
        )
    write_archive(Path(path), content, codec.arrays)


def load(path: str | PathLike[str]) -> Any:
    """Open a model written by `model.save` or by a command. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    The fitted model, of the class that was saved.

    Examples
    --------
    >>> import tempfile
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     cb.PLSDA(n_components=3).fit(X, y).save(f"{directory}/wine.npz")
    ...     cb.load(f"{directory}/wine.npz")
    PLSDA(n_components=3)
    """
    content, arrays, format_version = read_archive(Path(path))
    try:
        return _build_model(
            migrate_content(content, arrays, format_version), Codec(RECORD_TYPES, arrays)
        )
    except Exception as error:  # The checksum matched, so the content is unknown, not damaged.
        raise InputError(
            f"{path} holds something that crossblock {crossblock.__version__} cannot build here "
            f"({error}). If a newer release saved it, upgrade crossblock."
        ) from error


def _build_model(content: dict[str, Any], codec: Codec) -> Model:
    parameters = {key: codec.decode(value) for key, value in content["parameters"].items()}
    model = ESTIMATORS[content["model"]](**parameters)
    model._record = codec.decode(content["record"])
    model._checkboxes = tuple(content.get("checkboxes", ()))
    model._quantities = tuple(content.get("quantities", ()))
    if labels := content.get("labels"):
        model._set_labels({side: codec.decode(stored).to_dict() for side, stored in labels.items()})
    return model.set_output(transform=content["output"])
