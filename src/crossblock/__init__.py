"""Partial least squares for two tables measured on the same samples.

Names load on first use, so that importing the package, and the command's help, stay quick.
"""

from crossblock.errors import CrossblockWarning, InputError
lazy import crossblock.datasets as datasets
lazy import crossblock.plot as plot
lazy from crossblock.analysis.result import AnalysisResult
lazy from crossblock.analysis.runner import run_analysis
lazy from crossblock.io import (
    ColumnRoles,
    Dataset,
    ReadOptions,
    load_dataset,
    open_table,
    read_plink,
    read_table,
)
lazy from crossblock.models.cells.mean_centered import MeanCenteredPLSC
lazy from crossblock.models.coding.inference import encode
lazy from crossblock.models.deflated.canonical import PLSCanonical
lazy from crossblock.models.deflated.regression import PLSCARegression
lazy from crossblock.models.multiblock.model import MultiblockPLSDA
lazy from crossblock.models.opls import OPLSDA, OPLSRegression
lazy from crossblock.models.plsc import PLSC
lazy from crossblock.models.plsca import PLSCA
lazy from crossblock.models.plsda import PLSDA
lazy from crossblock.models.regression import PLSRegression
lazy from crossblock.models.rows import within_subject
lazy from crossblock.models.sparse import SparsePLSDA, SparsePLSRegression
lazy from crossblock.models.storage import load
lazy from crossblock.reporting import report
lazy from crossblock.validation.bootstrap import bootstrap
lazy from crossblock.validation.comparison import compare_models
lazy from crossblock.validation.covariates import covariate_table
lazy from crossblock.validation.cross_validation import cross_validate
lazy from crossblock.validation.external import evaluate_test_set
lazy from crossblock.validation.latent.bootstrap import bootstrap_latent_variables
lazy from crossblock.validation.multiblock import compare_blocks
lazy from crossblock.validation.permutation import permutation_test
lazy from crossblock.validation.prediction_interval import calibrate_prediction_interval
lazy from crossblock.validation.variables.stability import select_stable_variables
lazy from crossblock.validation.variables.table import variable_table
lazy from crossblock.validation.verdict import verdict

__version__ = "0.3.0"

__all__ = [
    "OPLSDA",
    "PLSC",
    "PLSCA",
    "PLSDA",
    "AnalysisResult",
    "ColumnRoles",
    "CrossblockWarning",
    "Dataset",
    "InputError",
    "MeanCenteredPLSC",
    "MultiblockPLSDA",
    "OPLSRegression",
    "PLSCARegression",
    "PLSCanonical",
    "PLSRegression",
    "ReadOptions",
    "SparsePLSDA",
    "SparsePLSRegression",
    "bootstrap",
    "bootstrap_latent_variables",
    "calibrate_prediction_interval",
    "compare_blocks",
    "compare_models",
    "covariate_table",
    "cross_validate",
    "datasets",
    "encode",
    "evaluate_test_set",
    "load",
    "load_dataset",
    "open_table",
    "permutation_test",
    "plot",
    "read_plink",
    "read_table",
    "report",
    "run_analysis",
    "select_stable_variables",
    "variable_table",
    "verdict",
    "within_subject",
]
