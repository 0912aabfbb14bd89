"""The methods sentences on the data, their preprocessing and the model."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import crossblock
from crossblock.core.pls.tuning import LOSS_TOLERANCE
from crossblock.core.preprocessing.imputation import Imputation
from crossblock.core.preprocessing.neighbours import NeighbourImputation
from crossblock.errors import format_count, format_labels
from crossblock.models.cells.mean_centered import MeanCenteredPLSC
from crossblock.models.deflated.canonical import describe_selection
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.multiblock.inputs import select_new_blocks
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.opls import OrthogonalModel
from crossblock.models.plsca import PLSCA
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel
from crossblock.models.sparse import SparseModel
from crossblock.plot.accessors import (
    FittedModel,
    get_side_table,
)
from crossblock.plot.labels import truncate_label
from crossblock.reporting.content import ReportContent

SCALES = {
    "standard": "Variables were centred and scaled to equal variance.",
    "pareto": "The variables of X were centred and Pareto-scaled.",
    "none": "Variables were centred but not scaled.",
}
RULES = {
    "max": "the largest predicted indicator",
    "centroid": "the nearest class centroid of the scores",
    "mahalanobis": "the Mahalanobis distance to the class centroids of the scores",
    "shrunk": "the Mahalanobis distance to the class centroids of the scores, each shrunk towards "
    "the mean to its expected position among new samples",
    "calibrated": "a Gaussian model, with equal priors, of cross-validated predicted indicators",
}
CODINGS = {
    "nominal": "as indicators of levels",
    "counts": "as counts",
    "ordinal": "as two poles between minimum and maximum",
    "continuous": "as two poles of the standardised value",
}
TUNABLE_PARAMETERS = {
    "n_components": "the number of components",
    "n_orthogonal": "the number of orthogonal components",
    "keep": "the number kept on each component",
    "impute": "the imputation",
}


def describe_fit(content: ReportContent) -> Iterator[str]:
    for describe_part in (
        _describe_data,
        _describe_preprocessing,
        _describe_cells,
        _describe_model,
    ):
        yield from describe_part(content)


def join_phrases(phrases: list[str]) -> str:
    """Join as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def list_tuned_parameters(model: FittedModel) -> list[str]:
    """Those chosen by their loss. `impute="auto"` has no effect without missing values."""
    parameters = model.get_params()
    if isinstance(model, PredictiveModel) and not model._fitted.hyperparameters.imputations:
        del parameters["impute"]
    return [name for name in TUNABLE_PARAMETERS if str(parameters.get(name)) == "auto"]


def _describe_data(content: ReportContent) -> Iterator[str]:
    model = content.model
    if model.description.variant == "mean-centred":
        target = "the cells of the design"
    elif isinstance(model, DescriptiveModel):
        target = f"{format_count(len(model.y_variables_), 'other variable')} (Y)"
    elif isinstance(model, Classifier | MultiblockPLSDA):
        target = format_count(len(model.classes_), "class", "classes")
    else:
        target = format_count(len(model.y_loadings_), "response")
    yield (
        f"In {format_count(len(model.y_scores_), 'sample')}, we related "
        f"{format_count(model.n_features_in_, 'variable')} (X) to {target} by "
        f"{model.description.methods_text}, using crossblock {crossblock.__version__}."
    )


def _describe_preprocessing(content: ReportContent) -> Iterator[str]:
    model, parameters = content.model, content.model.get_params()
    yield from content.preparation
    if isinstance(model, MultiblockPLSDA):
        yield from _describe_blocks(content, model)
        yield from _describe_adjustment(content)
        return
    if "impute" in parameters:
        yield from _describe_steps(content)
    if isinstance(model, PredictiveModel) and model._fitted.is_weighted:
        yield "The model was fitted with sample weights."
    yield from _describe_adjustment(content)
    if "scale" in parameters:
        yield SCALES[parameters["scale"]]
    if isinstance(model, PLSCA):
        for side in "xy":
            counts = get_side_table(model, side, "coding_").value_counts().items()
            phrases = [
                f"{format_count(n, 'variable')} {_describe_coding(name)}" for name, n in counts if n
            ]
            yield f"In {side.upper()}, we coded {join_phrases(phrases)}."
        if model.min_level_count > 1:
            yield f"Levels of fewer than {model.min_level_count} training samples were merged."
        if content.has_missing:
            yield "Each missing value of X was coded as the training means of its columns."


def _describe_blocks(content: ReportContent, model: MultiblockPLSDA) -> Iterator[str]:
    """The blocks' preprocessing, with one description for all that share it."""
    given = {} if content.X is None else select_new_blocks(content.X, model._block_variables)
    groups = defaultdict(list)
    for name, block in model.blocks_.items():
        sentences = [*_describe_steps(ReportContent(block, given.get(name))), SCALES[block.scale]]
        text = "; ".join(f"{sentence[0].lower()}{sentence[1:-1]}" for sentence in sentences)
        groups[text].append(f"{name} ({format_count(block.n_features_in_, 'variable')})")
    for text, names in groups.items():
        noun = "blocks" if len(names) > 1 else "block"
        yield f"In {noun} {join_phrases(names)}, {text}."


def _describe_coding(coding: str) -> str:
    match coding.split(":"):
        case ["quantiles", count]:
            return f"as indicators of {count} bins, cut at the training quantiles"
        case ["ordinal", low, high]:
            return f"as two poles of a scale from {low} to {high}"
    return CODINGS[coding]


def _describe_steps(content: ReportContent) -> Iterator[str]:
    model, imputations = content.model, (Imputation, NeighbourImputation)
    method = model.impute_ if isinstance(model, PredictiveModel) else model.get_params()["impute"]
    # A file of format 1 does not record the method in its step.
    steps = [Imputation(method) if isinstance(step, Imputation) else step for step in model._steps]
    if not any(isinstance(step, imputations) for step in steps):
        steps.insert(sum(step.is_filter for step in steps), Imputation(method))
    for step in steps:
        sentence = step.describe_method()
        if not isinstance(step, imputations) or content.has_missing:
            yield sentence
        elif content.has_missing is None:
            yield sentence.replace("Each", "Any", 1)


def _describe_adjustment(content: ReportContent) -> Iterator[str]:
    if (terms := content.model.covariates_).empty:
        return
    phrases = [f"{truncate_label(name, 40)} ({term})" for name, term in terms.items()]
    target = "the target" if content.model.description.is_predictive else "Y"
    yield (
        f"X and {target} were adjusted for {', '.join(phrases)} by a regression that every fold "
        "and resample fitted to its own training samples."
    )
    if (terms == "spline").any():
        yield "Splines were natural and cubic, with knots at the 5, 35, 65 and 95% quantiles."


def _describe_cells(content: ReportContent) -> Iterator[str]:
    model = content.model
    if (design := model._design) is None:
        return
    low, high = design.sizes.min(), design.sizes.max()
    sizes = format_count(int(high), "sample") if low == high else f"{low:,} to {high:,} samples"
    cells = f"{len(design.labels):,} cells ({format_labels(design.labels, 12)}) of {sizes}"
    if not isinstance(model, MeanCenteredPLSC):
        yield (
            f"The design had {cells}. Centring, scaling and any imputation by a column's values or "
            "adjustment were done within each, and the cells' cross-products were stacked without "
            "weights (behavioural PLSC)."
        )
        return
    reference = "their group's cells" if model.centering == "group" else "all cells"
    yield f"The means of the {cells} were centred on the unweighted mean of {reference}."
    if len(names := model.contrasts_):
        yield (
            f"Each planned contrast ({format_labels(names, 12)}) was a component, without "
            "rotation; its p is that of its singular value, unadjusted for the other contrasts."
        )


def _describe_model(content: ReportContent) -> Iterator[str]:
    model = content.model
    if isinstance(model, MultiblockPLSDA):
        yield from _describe_block_model(model)
        return
    size = format_count(model.n_components_, "component")
    if isinstance(model, OrthogonalModel):
        size = f"1 predictive and {format_count(model.n_orthogonal_, 'orthogonal component')}"
    if isinstance(model, SparseModel):
        size += f", which kept {_describe_selection(model)}"
    yield f"The model had {size}{describe_selection(model)}."
    if tuned := [TUNABLE_PARAMETERS[name] for name in list_tuned_parameters(model)]:
        loss = "class-balanced Brier loss" if isinstance(model, Classifier) else "squared error"
        yield (
            f"We chose {join_phrases(tuned)} by cross-validation, taking the simplest model "
            f"within {LOSS_TOLERANCE:g} standard errors of the lowest {loss}."
        )
    if isinstance(model, Classifier):
        suffix = ", chosen by cross-validated balanced error" if model.distance == "auto" else ""
        yield f"Samples were classified by {RULES[model.distance_]}{suffix}."
    if content.supplementary is not None:
        yield "Supplementary variables were projected on the components without shaping them."


def _describe_block_model(model: MultiblockPLSDA) -> Iterator[str]:
    links = np.unique(model.design_.to_numpy()[np.triu_indices(len(model.design_), 1)])
    if len(links):
        span = f"{links[0]:g}" + f" to {links[-1]:g}" * (len(links) > 1)
        yield f"The link between blocks was {span}, and that of each block to the classes 1."
    yield f"The model had {format_count(model.n_components_, 'component')}."
    if model.keep is not None:
        phrases = (f"{' + '.join(map(str, keep))} of {name}" for name, keep in model.keep_.items())
        yield f"The variables kept were {', '.join(phrases)}."
    if str(model.keep) == "auto":
        yield (
            "We chose these numbers by cross-validation, taking for each block the smallest within "
            f"{LOSS_TOLERANCE:g} standard errors of its lowest class-balanced Brier loss."
        )
    yield "Each block predicted the class indicators, and their mean was the model's prediction."
    yield f"Samples were classified by {RULES[model.distance_].replace('the scores', 'that mean')}."


def _describe_selection(model: SparseModel) -> str:
    counts = join_phrases([f"{count:,}" for count in model.keep_])
    plural = "" if model.keep_ == [1] else "s"
    if model.variable_groups is None:
        return f"{counts} variable{plural}"
    sparsity = f"within-group L1 share of {model.l1_ratio:g}; " if model.l1_ratio else ""
    return f"{counts} group{plural} of variables ({sparsity}Liquet et al. 2016)"
