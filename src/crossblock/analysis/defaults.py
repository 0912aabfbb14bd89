"""The options of an analysis. Their defaults depend on the input's size, never on elapsed time."""

from dataclasses import dataclass, replace
from typing import Literal

from numpy.typing import ArrayLike

from crossblock.data.dataset import Block, Dataset, StoredFrame
from crossblock.errors import Message, MessagePart, Parameter, emit_warning
from crossblock.models.base import Model
from crossblock.models.predictive import PredictiveModel

# Each default is the first tier whose cost, the count times the size, is within the budget.
DEFAULT_COUNT_TIERS = {
    "repeats": ((10, 5, 3, 1), 2e7),
    "permutations": ((999, 499, 199, 99), 2e9),
    "bootstraps": ((1000, 500, 200, 100), 5e9),
}
# From this size on, a procedure that takes hundreds of passes over X runs only on request.
LARGE_ELEMENT_COUNT, LARGE_INPUT_COMPONENT_COUNT = 1e8, 5
# The cost factors of variable selection, and of the search for `keep`.
SPARSE_COST, KEEP_SEARCH_COST = 5, 2
# An estimate for large products, over the CPU that the budgets are meant for.
GPU_SPEEDUP = 100


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions:
    """The arguments of `run_analysis` that are not data. A count of 0 skips its procedure."""

    cv: object = None
    repeats: int | None = None
    permutations: int | None = None
    bootstraps: int | None = None
    permute: Literal["auto", "within", "between"] | ArrayLike = "auto"
    max_rsd: float | None = None
    confidence_level: float = 0.95
    positive: object = None
    random_state: int = 0
    n_jobs: int | None = None
    progress: bool = True


def get_relative_cost(model: Model, X: Block) -> float:
    """Return the cost of a pass over `X`, relative to a dense table of its shape on a CPU."""
    if model.get_params().get("device") == "cuda":
        return 1 / GPU_SPEEDUP
    return min(X.source.density, 1) if isinstance(X, StoredFrame) else 1


def is_large(model: Model, X: Block) -> bool:
    return X.shape[0] * X.shape[1] * get_relative_cost(model, X) >= LARGE_ELEMENT_COUNT


def resolve_counts(
    options: AnalysisOptions,
    shape: tuple[int, int],
    *,
    relative_cost: float = 1,
    keep: object = None,
    target_count: int = 1,
) -> AnalysisOptions:
    """Replace each count that is None by its default for a table of this `shape`.

    `keep` is that of a sparse model, and `target_count` the number of classes or responses.

    >>> options = resolve_counts(AnalysisOptions(repeats=2), (63, 2308))
    >>> options.repeats, options.permutations, options.bootstraps
    (2, 999, 1000)
    """
    (n, p), is_search = shape, isinstance(keep, str)
    fit_size = n * p * relative_cost * (1 if keep is None else SPARSE_COST)
    # Without variable selection, permutations of a wide table need only its n x n kernel.
    permutation_size = n * min(n, p * relative_cost) if keep is None else fit_size
    permutation_size *= KEEP_SEARCH_COST if is_search else 1
    sizes = {"repeats": fit_size, "permutations": permutation_size, "bootstraps": fit_size}
    # Each component also solves an eigenproblem of order `target_count`.
    sizes = {name: max(size, target_count**3) for name, size in sizes.items()}
    lowered: list[MessagePart] = []
    for name, (tiers, budget) in DEFAULT_COUNT_TIERS.items():
        if getattr(options, name) is not None:
            continue
        count = next((tier for tier in tiers if tier * sizes[name] <= budget), tiers[-1])
        if name != "repeats" and min(n * p * relative_cost, sizes[name]) >= LARGE_ELEMENT_COUNT:
            count = 0
        options = replace(options, **{name: count})  # type: ignore[arg-type]
        if count < tiers[0]:
            lowered += [", ", Parameter(name, count), f" (from {tiers[0]})"]
    if lowered:
        emit_warning(
            f"For {n:,} samples by {p:,} variables",
            f" and {target_count:,} classes or responses" * (target_count**3 in sizes.values()),
            Message(" with ", Parameter("keep", "auto")) if is_search else "",
            ", the defaults drop to ",
            *lowered[1:],
            ". Set those options for more.",
        )
    return options


def resolve_parameters(model: PredictiveModel, dataset: Dataset) -> None:
    """Set `n_components`, `impute` and `outlier_limits` where they are None.

    They become "auto" and True, unless X is too large for the cross-validation that this requires.
    """
    defaults = {"n_components": "auto", "impute": "auto", "outlier_limits": True}
    names = [key for key, value in model.get_params().items() if key in defaults and value is None]
    if names and is_large(model, dataset.X):
        (n, p), class_count = dataset.X.shape, len(dataset.log.facts.get("classes", ()))
        count = min(max(LARGE_INPUT_COMPONENT_COUNT, class_count - 1), model.max_components, n, p)
        defaults = {"n_components": count, "impute": "mean", "outlier_limits": False}
        parts: list[MessagePart] = []
        for name in sorted(names, key=list(defaults).index):
            if name == "outlier_limits":
                parts += [", ", "no outlier limits"]
            elif name != "impute" or dataset.log.facts.get("n_missing") != 0:
                parts += [", ", Parameter(name, defaults[name]), " instead of auto"]
        if parts:
            subject = f"To avoid passes over {n:,} samples by {p:,} variables, the model has "
            emit_warning(subject, *parts[1:], ".")
    model.set_params(**{name: defaults[name] for name in names})
