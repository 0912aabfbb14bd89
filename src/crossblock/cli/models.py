"""The model that a command's arguments describe. A flag sets the parameter of the same name."""

import crossblock as cb
from crossblock.cli.options import AnalysisArguments, DescriptiveArguments, PredictiveArguments
from crossblock.errors import InputError
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.predictive import PredictiveModel

MODEL_CLASSES: dict[str, dict[str, type[PredictiveModel | DescriptiveModel]]] = {
    "plsda": {"plain": cb.PLSDA, "sparse": cb.SparsePLSDA, "orthogonal": cb.OPLSDA},
    "regress": {
        "plain": cb.PLSRegression,
        "sparse": cb.SparsePLSRegression,
        "orthogonal": cb.OPLSRegression,
    },
    "plsc": {"plain": cb.PLSC, "deflated": cb.PLSCanonical, "means": cb.MeanCenteredPLSC},
    "plsca": {"plain": cb.PLSCA, "deflated": cb.PLSCARegression},
}
# These flags name files or columns. `run_analysis` takes their values from the dataset.
_DATASET_PARAMETERS = {"variable_groups", "x_coding", "y_coding"}
_DEFLATION_FLAGS = ("canonical", "regression", "keep", "keep_y")


def create_model(arguments: AnalysisArguments) -> PredictiveModel | DescriptiveModel:
    variant = _select_variant(arguments) if isinstance(arguments, PredictiveArguments) else "plain"
    if isinstance(arguments, DescriptiveArguments) and any(
        arguments.get_values(_DEFLATION_FLAGS).values()
    ):
        variant = "deflated"
    elif not arguments.roles.has_y:
        variant = "means"
    if variant != "means" and any(arguments.get_values(["centering", "contrasts"]).values()):
        raise InputError("--centering and --contrasts need --cells COLUMNS, and no Y.")
    model = MODEL_CLASSES[arguments.get_name()][variant]()
    values = arguments.get_values(model.get_params().keys() - _DATASET_PARAMETERS)
    values = {name: value for name, value in values.items() if value is not None}
    if "contrasts" in values:
        values["contrasts"] = cb.read_table(values["contrasts"])
    for name in values.keys() & {"keep", "keep_y", "keep_grid"}:
        values[name] = parse_counts(values[name], name)
    if isinstance(arguments, PredictiveArguments):
        if variant != "orthogonal":
            keep = values.get("keep")
            values.setdefault("n_components", len(keep) if isinstance(keep, list) else None)
        # `run_analysis` resolves None by the size of the input.
        values = {"impute": None, "outlier_limits": None} | values
    elif values["n_components"] == "all":
        values["n_components"] = None
    elif variant == "deflated" and values["n_components"] == "auto":
        # Unlike those of an SVD, further components change the predictions.
        lists = [counts for counts in map(values.get, ("keep", "keep_y")) if type(counts) is list]
        values["n_components"] = len(lists[0]) if lists else model.n_components
    return model.set_params(**values)


def parse_counts(text: str, name: str) -> int | list[int] | str:
    """Parse one positive integer, or several with commas between them.

    >>> parse_counts("20", "keep"), parse_counts("20, 5", "keep")
    (20, [20, 5])
    """
    if (name, text) == ("keep", "auto"):
        return text
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and int(part) > 0 for part in parts):
        flag, keywords = f"--{name.replace('_', '-')}", ", or auto" * (name == "keep")
        raise InputError(f"{flag} takes integers above 0, as 20 or 20,5{keywords}; not '{text}'.")
    return list(map(int, parts)) if len(parts) > 1 or name == "keep_grid" else int(parts[0])


def _select_variant(arguments: PredictiveArguments) -> str:
    """Raise `InputError` for flags that conflict, before any file is read."""
    is_sparse = arguments.keep is not None or arguments.variable_groups is not None
    is_orthogonal = arguments.orthogonal is not None
    if is_orthogonal and is_sparse:
        raise InputError(
            "--orthogonal cannot be combined with --keep or --variable-groups. "
            "Choose OPLS or sparse PLS."
        )
    if is_orthogonal and arguments.components not in (None, "auto", 1):
        raise InputError(
            "OPLS has one predictive component, and --orthogonal counts the others. "
            "Leave out --components."
        )
    if arguments.keep_grid is not None and not (is_sparse and arguments.keep in (None, "auto")):
        raise InputError("--keep-grid lists what --keep auto tries. Add --keep auto, or drop it.")
    if vars(arguments).get("keep_y") is not None and not is_sparse:
        raise InputError("--keep-y belongs to sparse PLS. Add --keep N or --keep auto.")
    if arguments.l1_ratio and arguments.variable_groups is None:
        raise InputError("--l1-ratio selects variables within groups. Add --variable-groups FILE.")
    if arguments.within_subject and arguments.roles.groups is None:
        raise InputError("--within-subject needs the subject of each row. Add --groups COLUMN.")
    return "orthogonal" if is_orthogonal else "sparse" if is_sparse else "plain"
