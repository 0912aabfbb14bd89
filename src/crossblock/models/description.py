"""What a model declares about itself, so that no consumer has to probe for attributes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

type Task = Literal["classification", "regression", "association"]

REGRESSION_TABLES = {
    **dict.fromkeys(["x_scores", "y_scores"], "id"),
    **dict.fromkeys(["x_weights", "x_loadings", "x_rotations", "vip"], "variable"),
    **dict.fromkeys(["y_weights", "y_loadings"], "target"),
    "explained_variance": "training_share_of",
}
CLASSIFICATION_TABLES = {**REGRESSION_TABLES, "centroids": "target"}
ORTHOGONAL_TABLES = {
    "orthogonal_scores": "id",
    **dict.fromkeys(["orthogonal_weights", "orthogonal_loadings", "orthogonal_vip"], "variable"),
}
ASSOCIATION_TABLES = {
    **dict.fromkeys(["x_scores", "y_scores"], "id"),
    **dict.fromkeys(["singular_values", "explained_inertia", "eigenvalues"], "component"),
    **{
        f"{side}_{name}": "variable"
        for name in ("weights", "factor_scores", "contributions", "cos2")
        for side in "xy"
    },
}


@dataclass(frozen=True)
class ModelDescription:
    """The kind of a model.

    Attributes
    ----------
    name : the short name of the method, such as "Sparse PLS-DA".
    methods_text : its full name with its citation, for a methods paragraph.
    task : whether the model predicts classes, predicts numbers, or describes two tables.
    tables : the fitted tables that an analysis exports, each with the name of its row index.
        The table "x_scores" is the attribute `x_scores_`.
    variant : what distinguishes the model from the plain method of its task.
    is_deflated : whether a model of two tables fits each component to what the earlier ones leave.
    """

    name: str
    methods_text: str
    task: Task
    tables: Mapping[str, str]
    variant: Literal[
        "plain", "sparse", "orthogonal", "correspondence", "multiblock", "mean-centred"
    ] = "plain"
    is_deflated: bool = False

    @property
    def sides(self) -> str:
        """The tables that hold measured variables, of a model of two tables."""
        return "x" if self.variant == "mean-centred" else "xy"

    @property
    def is_predictive(self) -> bool:
        return self.task != "association"
