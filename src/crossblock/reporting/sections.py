"""The figures in each section of the page."""

import tomllib
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import resources

import jinja2
import pandas as pd
from matplotlib.axes import Axes

from crossblock import plot
from crossblock.data.conversion import as_table
from crossblock.errors import InputError
from crossblock.models.deflated.canonical import PLSCanonical
from crossblock.models.descriptive import DescriptiveModel
from crossblock.models.multiblock.inputs import select_new_blocks
from crossblock.models.multiblock.model import MultiblockPLSDA
from crossblock.models.plsda import Classifier
from crossblock.models.predictive import PredictiveModel
from crossblock.plot import accessors
from crossblock.plot.labels import truncate_label
from crossblock.plot.maps import MAX_JOINED_LEVELS
from crossblock.plot.overview import draw_curves, draw_pca
from crossblock.plot.overview_data import SUPPORTED_MODELS, Overview
from crossblock.plot.spectra import parse_spectral_axis
from crossblock.reporting.content import ReportContent
from crossblock.reporting.figures import FigureSpec
from crossblock.validation.results import Classified, PredictiveCrossValidation, Regressed
from crossblock.validation.verdict import SIGNIFICANCE_LEVEL

# The limits for figures that are repeated for each response or component.
MAX_RESPONSE_COUNT, MAX_COMPONENT_COUNT = 4, 2
# More supplementary columns would cover those of the model, so they have a separate map.
MAX_OVERLAID_COLUMNS = 6
CAPTIONS = tomllib.loads(resources.read_text("crossblock.reporting", "captions.toml"))


def _has_joined_levels(model: DescriptiveModel, side: str) -> bool:
    level_counts = accessors.get_side_table(model, side, "owners_").value_counts()
    return model.n_components_ > 1 and bool(level_counts.between(2, MAX_JOINED_LEVELS).any())


@cache
def _compile_template(source: str) -> jinja2.Template:
    """Its output is plain text, which the page escapes."""
    names = {
        "significance_level": SIGNIFICANCE_LEVEL,
        "format_component_name": accessors.format_component_name,
        "has_joined_levels": _has_joined_levels,
    }
    return jinja2.Environment(undefined=jinja2.StrictUndefined).from_string(source, names)


def _create_spec(
    content: ReportContent,
    function: Callable[..., Axes],
    *arguments: object,
    name: str = "",
    title_suffix: str = "",
    **options: object,
) -> FigureSpec:
    """The figure that `function` draws, with its text from `CAPTIONS`."""
    model, templates = content.model, CAPTIONS[function.__name__]
    context = {"content": content, "model": model, "description": model.description, **options}
    title, caption = (
        _compile_template(templates[key]).render(context) for key in ("title", "caption")
    )
    draw = partial(function, *arguments, **options)
    return FigureSpec(name or function.__name__, title + title_suffix, caption, draw)


def _create_response_specs(
    content: ReportContent,
    function: Callable[..., Axes],
    argument: object,
    responses: pd.Index,
    **options: object,
) -> Iterator[FigureSpec]:
    """One figure for each of the first classes or responses."""
    total = f" (one of {len(responses):,})" if len(responses) > MAX_RESPONSE_COUNT else ""
    for number, response in enumerate(responses[:MAX_RESPONSE_COUNT], 1):
        name = function.__name__ + (f"_{number}" if number > 1 else "")
        suffix = f": {truncate_label(response, 30)}{total}" if len(responses) > 1 else ""
        options |= {"response": response}
        yield _create_spec(content, function, argument, name=name, title_suffix=suffix, **options)


def list_data_figures(content: ReportContent) -> Iterator[FigureSpec]:
    model, batches, create = content.model, content.batches, partial(_create_spec, content)
    if content.X is not None and isinstance(model, MultiblockPLSDA):
        yield from _list_block_pcas(content, model)
    if content.X is None or not isinstance(model, SUPPORTED_MODELS):
        return
    has_levels = model.description.variant == "correspondence"
    data = Overview(model, content.X, None if has_levels else content.qc)
    color_by = None if model.description.is_predictive else content.color_by
    if batches is None or color_by is not None or model.description.is_predictive:
        yield create(draw_pca, data, name="pca", color_by=color_by)
    if batches is not None and not (color_by is not None and batches.equals(color_by)):
        suffix = f", by {truncate_label(batches.name or 'batch', 30)}"
        yield create(draw_pca, data, name="pca_by_batch", title_suffix=suffix, color_by=batches)
    if not has_levels and parse_spectral_axis(model.x_weights_.index) is not None:
        create = partial(create, draw_curves, data, color_by=color_by)
        yield create(name="raw_curves", preprocessed=False)
        if model.preprocess:
            yield create(name="preprocessed_curves", preprocessed=True)


def _list_block_pcas(content: ReportContent, model: MultiblockPLSDA) -> Iterator[FigureSpec]:
    """One figure for each block, coloured by any batches."""
    blocks = select_new_blocks(content.X, model._block_variables)
    for number, (name, block) in enumerate(model.blocks_.items(), 1):
        # The blocks may hold samples that another lacks, which were not fitted.
        if name in blocks and len(table := as_table(blocks[name])) == block._fitted.samples.count:
            options = {"name": f"pca_{number}", "title_suffix": f": {truncate_label(name, 30)}"}
            data = Overview(block, table)
            yield _create_spec(content, draw_pca, data, color_by=content.batches, **options)


def list_validation_figures(content: ReportContent) -> Iterator[FigureSpec]:
    model, cv, create = content.model, content.cv, partial(_create_spec, content)
    if content.test is not None:
        yield create(plot.permutation, content.test)
    if isinstance(model, DescriptiveModel):
        yield create(plot.scree, model, test=content.test)
    if content.curve_cv is not None:
        chosen = model.n_components_ if model.description.is_predictive else None
        yield create(plot.error_curve, content.curve_cv, chosen=chosen)
    if isinstance(cv, Classified):
        yield create(plot.confusion, cv)
        yield create(plot.roc, cv)
    elif isinstance(cv, Regressed):
        yield from _create_response_specs(content, plot.predicted, cv, cv.observed.columns)


def list_sample_figures(content: ReportContent) -> Iterator[FigureSpec]:
    model = content.model
    if isinstance(model, PredictiveModel):
        yield from _list_score_figures(content, model)
        return
    create = partial(_create_spec, content, color_by=content.color_by)
    if isinstance(model, MultiblockPLSDA):
        for number, block in enumerate(model.blocks_, 1):
            name, suffix = f"block_scores_{number}", f": {truncate_label(block, 30)}"
            yield create(plot.block_scores, model, block, name=name, title_suffix=suffix)
        yield create(plot.scores, model, title_suffix=": all blocks", new=content.new)
        for h in _select_components(content) if len(model.blocks_) > 1 else ():
            yield create(plot.block_agreement, model, name=f"block_agreement_{h}", component=h)
        return
    for h in _select_components(content) if model._design is not None else ():
        name = f"cell_profile_{h}"
        yield _create_spec(
            content, plot.cell_profile, model, name=name, component=h, boot=content.boot
        )
    if "y" not in model.description.sides:
        yield create(plot.scores, model, new=content.new, table="x")
        return
    for h in _select_components(content):
        name, ellipses = f"latent_variables_{h}", content.means is None  # one kind on a page
        yield create(plot.latent_variables, model, name=name, component=h, ellipses=ellipses)
    yield create(plot.scores, model, new=content.new, table="x", means=content.means)
    yield create(
        plot.scores, model, name="scores_y", new=content.new_y, table="y", means=content.means
    )


def _list_score_figures(content: ReportContent, model: PredictiveModel) -> Iterator[FigureSpec]:
    color_by, cv, create = content.color_by, content.curve_cv, partial(_create_spec, content)
    # Each view has a suffix of the file name, a suffix of the title, and options.
    views: list[tuple[str, str, dict[str, object]]] = [("", "", {})]
    if color_by is not None:  # the view by target stays, to show how the target separates
        label = color_by.name if isinstance(color_by, pd.Series) else None
        title = f", by {label}" if label else ", recoloured"
        views = [("_by_target", "", {}), ("", title, {"color_by": color_by})]
    if isinstance(model, Classifier) and len(model.classes_) > 3 and model.n_components_ > 2:
        last = min(model.n_components_, 4)  # four centroids do not lie in one plane
        title = f", components {last - 1} and {last}"
        views.append(("_later", title, {"components": (last - 1, last)}))
    try:
        has_held_out = isinstance(cv, PredictiveCrossValidation) and not cv.x_scores(model).empty
    except InputError:  # the folds have fewer components than `model`
        has_held_out = False
    for suffix, title, options in views:
        create_view = partial(create, title_suffix=title, **options)
        yield create_view(plot.scores, model, name=f"scores{suffix}", new=content.new)
        if has_held_out:
            yield create_view(plot.held_out_scores, model, cv, name=f"held_out_scores{suffix}")
    if isinstance(model, Classifier) and model.description.variant != "orthogonal":
        yield create(plot.decision_regions, model)
    if model.outlier_limits:
        yield create(plot.diagnostics, model, color_by=color_by)


def list_volcanoes(content: ReportContent) -> Iterator[FigureSpec]:
    for side in content.test._variable_results.sides if content.test else ():
        name = "volcano" if side == "x" else "volcano_y"
        yield _create_spec(content, plot.volcano, content.test, name=name, table=side)


def list_variable_figures(content: ReportContent) -> Iterator[FigureSpec]:
    model, boot, create = content.model, content.boot, partial(_create_spec, content)
    if isinstance(model, DescriptiveModel):
        yield from _list_factor_figures(content)
        return
    yield create(plot.vip, model, boot=boot)
    if accessors.get_selection_frequency(content.cv) is not None:
        yield create(plot.selection_frequency, content.cv)
    if isinstance(model, MultiblockPLSDA):
        if content.X is not None:
            yield create(plot.block_correlations, model, content.X)
        return
    if model.description.variant == "orthogonal":
        yield create(plot.s_plot, model)
    responses = accessors.get_distinct_responses(model)
    yield from _create_response_specs(content, plot.coefficients, model, responses, boot=boot)
    if model.description.variant != "sparse":  # its loadings would rank unselected variables
        for h in model.x_loadings_.columns[:MAX_COMPONENT_COUNT]:
            yield create(plot.loadings, model, name=f"loadings_{h}", component=h)
    if model.x_loadings_.shape[1] > 1:
        yield create(plot.correlation_circle, model)
    if content.X is not None:
        yield create(plot.heatmap, model, content.X)


def _list_factor_figures(content: ReportContent) -> Iterator[FigureSpec]:
    model, extra = content.model, content.supplementary

    def create_pair(
        function: Callable[..., Axes], argument: object, name: str, **options: object
    ) -> Iterator[FigureSpec]:
        """One figure for X and one for Y. The side replaces "{}" in `name`."""
        for side in model.description.sides:
            create: Callable[..., FigureSpec] = partial(_create_spec, content, table=side)
            yield create(function, argument, name=name.format(side), **options)

    is_separate = extra is not None and len(extra.x_factor_scores) > MAX_OVERLAID_COLUMNS
    overlay = None if is_separate else extra
    yield from create_pair(plot.factor_map, model, "factor_map_{}", supplementary=overlay)
    if isinstance(model, PLSCanonical) and model.n_components_ > 1:
        yield from create_pair(plot.correlation_circle, model, "correlation_circle_{}")
    if is_separate:
        name = "supplementary_map_{}"
        yield from create_pair(plot.factor_map, model, name, supplementary=extra, top=0)
    if extra is not None:
        name = "supplementary_correlations_{}"
        yield from create_pair(plot.correlation_circle, model, name, supplementary=extra)
    for h in _select_components(content):
        yield from create_pair(plot.contributions, model, f"contributions_{{}}_{h}", component=h)
        if content.boot is not None:
            name = f"bootstrap_ratios_{{}}_{h}"
            yield from create_pair(plot.bootstrap_ratios, content.boot, name, component=h)
    if (latent := content.latent) is not None:  # R's cor.lx; the tables have those of X too
        for h in _select_components(content):
            name = f"correlations_y_{h}"
            yield _create_spec(
                content, plot.correlations, latent, name=name, component=h, table="y"
            )


def _select_components(content: ReportContent) -> list[int]:
    """The first component, and the second unless a test found it not significant."""
    pvalues = content.component_pvalues
    has_second = pvalues is None or pvalues.get(2, 1) <= SIGNIFICANCE_LEVEL
    return [1, 2] if has_second and content.model.n_components_ > 1 else [1]
