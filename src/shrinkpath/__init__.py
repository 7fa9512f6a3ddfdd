"""Lasso, ridge and elastic-net regression with a KKT certificate on every answer."""

from shrinkpath import families
from shrinkpath.errors import ConvergenceError, ConvergenceWarning, DataError, DataWarning
from shrinkpath.models import ElasticNet, Lasso, Model, Ridge
from shrinkpath.relative_models import AdaptiveLasso, Lars, SqrtLasso
from shrinkpath.results.cross_validation import CrossValidation
from shrinkpath.results.fit import Fit
from shrinkpath.results.lars_path import LarsPath
from shrinkpath.results.path import Path

__all__ = [
    "AdaptiveLasso",
    "ConvergenceError",
    "ConvergenceWarning",
    "CrossValidation",
    "DataError",
    "DataWarning",
    "ElasticNet",
    "Fit",
    "Lars",
    "LarsPath",
    "Lasso",
    "Model",
    "Path",
    "Ridge",
    "SqrtLasso",
    "families",
]
