"""Lasso, ridge and elastic-net regression with a KKT certificate on every answer."""

from shrinkpath import families
from shrinkpath.errors import ConvergenceError, ConvergenceWarning, DataError, DataWarning
from shrinkpath.models.adaptive import AdaptiveLasso
from shrinkpath.models.elastic_net import ElasticNet, Lasso, Ridge
from shrinkpath.models.lars import Lars, LarsPath
from shrinkpath.models.model import Model
from shrinkpath.models.square_root import SqrtLasso
from shrinkpath.precompilation import precompile
from shrinkpath.report.summary import Summary
from shrinkpath.results.assessment import Assessment
from shrinkpath.results.comparison import Comparison, compare
from shrinkpath.results.cross_validation import CrossValidation
from shrinkpath.results.fit import Fit
from shrinkpath.results.path import Path
from shrinkpath.results.stability import Stability

__all__ = [
    "AdaptiveLasso",
    "Assessment",
    "Comparison",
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
    "Stability",
    "Summary",
    "compare",
    "families",
    "precompile",
]
