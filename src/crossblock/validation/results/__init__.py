"""The results of cross-validation. Every figure in them comes from held-out rows."""

from crossblock.validation.results.base import CrossValidation
from crossblock.validation.results.classified import Classified
from crossblock.validation.results.correlated import Correlated, ProfilesRegressed
from crossblock.validation.results.predictive import PredictiveCrossValidation
from crossblock.validation.results.regressed import Regressed

__all__ = [
    "Classified",
    "Correlated",
    "CrossValidation",
    "PredictiveCrossValidation",
    "ProfilesRegressed",
    "Regressed",
]
