"""Figures of models and of their validation.

Each function takes a model or a result and an optional `ax`, and returns the Axes. None changes
matplotlib's settings.

Examples
--------
>>> import crossblock as cb
>>> from matplotlib.figure import Figure
>>> model = cb.PLSDA().fit(*cb.datasets.load_wine())
>>> cb.plot.scores(model, Figure().subplots()).get_xlabel()
'Component 1 (36% of X)'
"""

from crossblock.plot.blocks import block_agreement, block_correlations, block_scores
from crossblock.plot.cells import cell_profile
from crossblock.plot.heatmaps import heatmap
from crossblock.plot.maps import correlation_circle, factor_map, s_plot
from crossblock.plot.overview import curves, pca
from crossblock.plot.rankings import (
    bootstrap_ratios,
    coefficients,
    contributions,
    correlations,
    loadings,
    selection_frequency,
    vip,
)
from crossblock.plot.samples import (
    decision_regions,
    diagnostics,
    held_out_scores,
    latent_variables,
    scores,
)
from crossblock.plot.validation import confusion, error_curve, permutation, predicted, roc, scree
from crossblock.plot.volcano_plot import volcano

__all__ = [
    "block_agreement",
    "block_correlations",
    "block_scores",
    "bootstrap_ratios",
    "cell_profile",
    "coefficients",
    "confusion",
    "contributions",
    "correlation_circle",
    "correlations",
    "curves",
    "decision_regions",
    "diagnostics",
    "error_curve",
    "factor_map",
    "heatmap",
    "held_out_scores",
    "latent_variables",
    "loadings",
    "pca",
    "permutation",
    "predicted",
    "roc",
    "s_plot",
    "scores",
    "scree",
    "selection_frequency",
    "vip",
    "volcano",
]
