"""The cross-validation of a multiblock model, and its comparison with each block alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from crossblock.core.multiblock.data import MultiblockHyperparameters
from crossblock.core.pls.held_out import HeldOutPredictions
from crossblock.core.resampling import Fold
from crossblock.data.types import ColumnLike, TableLike
from crossblock.errors import InputError
from crossblock.models.base import render_html_card
from crossblock.models.labelled_problem import LabelledProblem
from crossblock.models.multiblock.inputs import BlocksLike
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.parallel.workers import Workers
from crossblock.validation.comparison import compare_models
from crossblock.validation.intervals import CONFIDENCE_LEVEL, Interval
from crossblock.validation.pipeline import bind_estimator
from crossblock.validation.results import Classified


class MultiblockClassified(Classified):
    """The cross-validation of `MultiblockPLSDA`."""

    def __init__(
        self, labelled: LabelledProblem, folds: Sequence[Fold], held_out: HeldOutPredictions
    ) -> None:
        super().__init__(labelled, folds, held_out)
        self._names = list(labelled.encoding.blocks)

    @property
    def choices(self) -> pd.DataFrame:
        """For each fold of a nested run, the variables that each block kept on each component."""
        rows = [
            dict(zip(self._names, choice.keep.tolist(), strict=True))
            for choice in self._held_out.choices
            if isinstance(choice, MultiblockHyperparameters) and choice.keep is not None
        ]
        return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="fold"))

    def x_scores(self, model: object) -> pd.DataFrame:
        """Not available: the blocks' scores differ. `indicators` has the held-out mean."""
        raise InputError(
            "A multiblock model has scores for each block, so its cross-validation has no single "
            "table of them. Use its indicators or decision_scores."
        )


@dataclass(frozen=True, repr=False, eq=False)
class BlockComparison:
    """The result of `compare_blocks`.

    Attributes
    ----------
    combined_error : float
        The held-out balanced error of the multiblock model.
    scores : DataFrame
        For each block, the `balanced_error` of a model of it alone, and the multiblock model's
        less that: `difference`, with the paired interval `low` to `high` at `level`.
    """

    combined_error: float
    scores: pd.DataFrame
    level: float

    @property
    def best_block(self) -> str:
        """The block with the lowest error."""
        return str(self.scores["balanced_error"].idxmin())

    @property
    def is_better(self) -> bool:
        """Whether combining outperforms every block. All intervals must agree: none is adjusted."""
        return bool((self.scores["high"] < 0).all())

    def format_sentence(self) -> str:
        """Whether combining outperforms the best single block."""
        error, *difference = self.scores.loc[self.best_block]
        relation = "beats" if self.is_better else "is not shown to beat"
        relation = "is worse than" if difference[1] > 0 else relation
        interval = Interval(*difference).format_estimate("+z.2f", f"{100 * self.level:g}% CI ")
        return (
            f"Combining the blocks {relation} the best single block, '{self.best_block}': held-out "
            f"balanced error {self.combined_error:.2f} against {error:.2f}, difference {interval}."
        )

    def __repr__(self) -> str:
        return f"{self.format_sentence()}\n{self.scores.to_string(float_format='{:.3f}'.format)}"

    def _repr_html_(self) -> str:
        return render_html_card("Each block alone", self.scores, self.format_sentence())


def compare_blocks(
    model: MultiblockPLSDA,
    X: BlocksLike,
    y: TableLike,
    cv: MultiblockClassified,
    *,
    groups: ColumnLike | None = None,
    covariates: TableLike | None = None,
    level: float = CONFIDENCE_LEVEL,
    n_jobs: int | None = None,
    progress: bool = True,
) -> BlockComparison:
    """Test whether combining the blocks predicts better than the best of them alone.

    A separate PLS-DA is fitted to each block, on the folds of `cv`, with the model's preprocessing,
    components, rule and `keep`.

    Parameters
    ----------
    model, X, y, groups, covariates : those that were cross-validated
    cv : the result of `cross_validate`
    level : float
        The confidence level.
    n_jobs, progress
        As for `cross_validate`.

    Examples
    --------
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> blocks, model = {"bulk": X.iloc[:, :5], "phenols": X.iloc[:, 5:]}, cb.MultiblockPLSDA()
    >>> comparison = cb.compare_blocks(model, blocks, y, cb.cross_validate(model, blocks, y))
    >>> comparison.best_block
    'phenols'
    """
    if not isinstance(model, MultiblockPLSDA) or not isinstance(cv, MultiblockClassified):
        raise InputError("compare_blocks takes a MultiblockPLSDA, and its cross-validation as cv.")
    _, labelled, _ = bind_estimator(model, X, y, groups, covariates)
    if not labelled.samples.index.equals(cv.samples) or labelled.covariate_names != cv.covariates:
        raise InputError("cv must be the cross-validation of the same samples and covariates.")
    rows = {}
    for name, problem in zip(
        labelled.encoding.blocks, labelled.problem.block_problems, strict=True
    ):
        held_out = problem.predict_held_out(
            cv._folds, Workers(f"Block {name}", n_jobs, progress).adapt_to(problem)
        )
        single = Classified(replace(labelled, problem=problem, variables=None), cv._folds, held_out)
        difference = compare_models(cv, single, level).loc["balanced_error"]
        rows[name] = [single.model_scores["balanced_error"], *difference]
    columns = ["balanced_error", "difference", "low", "high"]
    scores = pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("block")
    return BlockComparison(cv.model_scores["balanced_error"], scores, level)
