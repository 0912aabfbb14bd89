"""`run_analysis`: the steps of an analysis, in order."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Literal

from numpy.typing import ArrayLike
from sklearn.base import clone
lazy from sklearn.pipeline import Pipeline

from crossblock.analysis import descriptive, inputs, labels, predictive, steps
from crossblock.analysis.cells import add_cells
from crossblock.analysis.defaults import DEFAULT_COUNT_TIERS, AnalysisOptions
from crossblock.analysis.multiblock import steps as multiblock
from crossblock.analysis.multiblock.inputs import convert_blocks
from crossblock.analysis.notes import record_notes
from crossblock.analysis.preparation.pipelines import apply_steps
from crossblock.analysis.preparation.quality_control import add_qc_samples, filter_by_rsd
from crossblock.analysis.result import AnalysisResult, Step
from crossblock.data.dataset import Coding, Dataset
from crossblock.data.types import ColumnLike, RandomStateLike, TableLike
from crossblock.errors import InputError, Parameter
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.multiblock.inputs import BlocksLike
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.options import resolve_seed, validate_integer
from crossblock.models.predictive import PredictiveModel
from crossblock.validation.pipeline import split_pipeline

# For each family: the steps up to the fit, which reject invalid input early, and the slow steps.
STEPS: dict[str, tuple[tuple[Step, ...], tuple[Step, ...]]] = {
    "classification": (predictive.FIT_STEPS, predictive.VALIDATION_STEPS),
    "regression": (predictive.FIT_STEPS, predictive.VALIDATION_STEPS),
    "multiblock": (multiblock.FIT_STEPS, multiblock.VALIDATION_STEPS),
    "association": (descriptive.FIT_STEPS, descriptive.VALIDATION_STEPS),
}


def run_analysis[M: PredictiveModel | DescriptiveModel | MultiblockPLSDA](
    model: M | Pipeline,
    X: BlocksLike | Dataset,
    y: TableLike | None = None,
    *,
    groups: ColumnLike | Literal["none"] | None = None,
    strata: ColumnLike | None = None,
    cells: TableLike | None = None,
    covariates: TableLike | None = None,
    checked_covariates: TableLike | None = None,
    color_by: ColumnLike | None = None,
    include: Collection[str] = (),
    qc: TableLike | None = None,
    max_rsd: float | None = None,
    annotations: TableLike | None = None,
    label_by: str | None = None,
    new: BlocksLike | None = None,
    new_y: TableLike | None = None,
    new_groups: ColumnLike | None = None,
    new_cells: TableLike | None = None,
    new_covariates: TableLike | None = None,
    supplementary: TableLike | None = None,
    supplementary_coding: Coding | None = None,
    positive: object = None,
    cv: object = None,
    repeats: int | None = None,
    n_resamples: int | None = None,
    permutations: int | None = None,
    bootstraps: int | None = None,
    permute: Literal["auto", "within", "between"] | ArrayLike = "auto",
    confidence_level: float = 0.95,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    progress: bool = True,
    on_fitted: Callable[[AnalysisResult[M]], object] | None = None,
) -> AnalysisResult[M]:
    """Fit a model, validate it and give a verdict, as the command does.

    Identifiers and recoded copies of the target are left out of the tables, and replicate rows
    are held out together. A warning reports each.

    Parameters
    ----------
    model : a crossblock model, or a Pipeline that ends in one
        It is cloned, and its parameters are used as they are. The command's are
        ``n_components="auto", impute="auto", outlier_limits=True``.
    X : table or Dataset
        An array, a frame, a sparse matrix, a `Table`, or the result of `load_dataset`. The other
        arguments override a dataset's fields. A multiblock model takes ``{name: table}``, here
        and in `new`.
    y : the target, or the second table of PLSC and PLSCA
        Like every input with a row for each sample, it is matched to X by label.
    groups : (n_samples,) or "none", optional
        The subject of each row; by default the detected replicates. "none" treats all rows as
        independent.
    strata, permute : optional
        As in `permutation_test`.
    cells : labels, or a frame of group and condition, optional
        For behavioural and mean-centred PLSC, as in their `fit`.
    covariates : table, optional
        Numbers and categories, such as age and batch, that the model is adjusted for.
    checked_covariates : table, optional
        Columns to check for confounding. The model is not adjusted for them.
    color_by : (n_samples,), optional
        What colours the samples in figures. For PLSC and PLSCA, its groups also get means.
    include : collection of column names
        Columns to fit even if they appear to be identifiers or copies of the target.
    qc : table, optional
        Pooled QC samples, with the columns of X. They are not fitted.
    max_rsd : float, optional
        Leave out the variables whose relative standard deviation in `qc` exceeds this percentage.
    annotations : DataFrame by variable, or Series or dict of labels, optional
        What is known about the variables of X. It is added to their table.
    label_by : str, optional
        The annotation to show for the IDs; by default a name-like one. "none" shows the IDs.
    new : table, optional
        Further rows of X, to predict or project.
    new_y, new_groups : optional
        The target and the subjects of `new`, for a predictive model. It is then a test set.
    new_cells, new_covariates : table, optional
        The `cells` and `covariates` of those rows; by default the columns of `new` so named.
    supplementary, supplementary_coding : optional
        For PLSC and PLSCA: further variables to project, and their coding.
    positive : class label, optional
        The class whose sensitivity and specificity are reported.
    cv : optional
        The folds, as in `cross_validate`.
    repeats, permutations, bootstraps : int, optional
        By default 10, 999 and 1,000, and fewer on large inputs. 0 skips that procedure.
    n_resamples : int, optional
        The default of both `permutations` and `bootstraps`.
    confidence_level : float
        As in `bootstrap`.
    random_state, n_jobs, progress
        As in the validation functions.
    on_fitted : callable, optional
        Receives the incomplete result after the fit, before the validation starts.

    Returns
    -------
    AnalysisResult

    Examples
    --------
    >>> import tempfile
    >>> import crossblock as cb
    >>> X, y = cb.datasets.load_wine()
    >>> result = cb.run_analysis(cb.PLSDA(), X, y, n_resamples=99)
    >>> result.verdict.headline
    'Held-out balanced error 0.02 (chance 0.67), 95% CI 0.00 to 0.08, p = 0.01.'
    >>> (result.save(tempfile.mkdtemp(), report=False) / "tables/variables.csv").exists()
    True
    """
    pipeline_steps, last_step = split_pipeline(model, "run_analysis")
    model, task, notes = clone(last_step), last_step.description.task, list[str]()
    if positive is not None and task != "classification":
        raise InputError(Parameter("positive"), " names a class, so it needs a classifier.")
    counts = {"n_resamples": n_resamples, "permutations": permutations, "bootstraps": bootstraps}
    for name, count in (counts | {"repeats": repeats}).items():
        if count is not None:
            validate_integer(count, name, 0)
    if not isinstance(permute, str) and permutations is None:
        permutations = DEFAULT_COUNT_TIERS["permutations"][0][0]  # all given ones are used
    options = AnalysisOptions(
        cv=list(cv) if isinstance(cv, Iterator) else cv,  # several procedures read the folds
        repeats=repeats,
        permutations=n_resamples if permutations is None else permutations,
        bootstraps=n_resamples if bootstraps is None else bootstraps,
        permute=permute,
        max_rsd=max_rsd,
        confidence_level=confidence_level,
        positive=positive,
        random_state=resolve_seed(random_state),
        n_jobs=n_jobs,
        progress=progress,
    )
    if options.bootstraps == 1:
        raise InputError(Parameter("bootstraps"), " must be at least 2, or 0 to skip.")
    fit_steps, validation_steps = STEPS.get(model.description.variant, STEPS[task])
    y, cells = model._select_y(y, cells)
    with record_notes(notes):
        if isinstance(model, MultiblockPLSDA):
            X, new = convert_blocks(X, y, new)
        dataset = inputs.create_dataset(
            task,
            X,
            y,
            groups=groups,
            strata=strata,
            covariates=checked_covariates,
            adjusted_covariates=covariates,
            supplementary=supplementary,
            new=new,
            color_by=color_by,
        )
        dataset = add_cells(dataset, model, cells, new_cells)
        dataset = inputs.add_new_target(dataset, new_y, new_groups)
        if supplementary_coding is not None:
            codings = {**dataset.codings, "supplementary": supplementary_coding}
            dataset = replace(dataset, codings=codings)
        dataset = add_qc_samples(inputs.add_new_covariates(dataset, new_covariates), qc)
        dataset = labels.annotate_dataset(dataset, annotations, label_by)
        inputs.validate_class_sizes(dataset, model)
        inputs.configure_model(model, dataset)
        include = [include] if isinstance(include, str) else include
        dataset = inputs.group_replicates(inputs.screen_dataset(dataset, model, include), model)
        result = AnalysisResult(
            model=model, dataset=dataset, options=options, log=dataset.log, notes=notes
        )
        filter_by_rsd(result, max_rsd)
        apply_steps(result, pipeline_steps)
        for step in (*fit_steps, labels.label_model, steps.select_counts):
            step(result)
    result.model._checkboxes = tuple(dataset.checkboxes)
    result.model._quantities = tuple(dict.fromkeys(dataset.log.get_names("quantity")))
    if on_fitted is not None:
        on_fitted(result)
    with record_notes(notes):
        for step in (*validation_steps, labels.add_label_column):
            step(result)
    return result
