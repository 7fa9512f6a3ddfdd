"""Lasso, ridge and elastic-net regression with a KKT certificate on every answer."""

from shrinkpath import families
from shrinkpath.errors import ConvergenceError, ConvergenceWarning, DataError, DataWarning
from shrinkpath.models.adaptive import AdaptiveLasso
from shrinkpath.models.bayesian import BayesianLasso
from shrinkpath.models.concave import MCP, SCAD
from shrinkpath.models.elastic_net import ElasticNet, Lasso, Ridge
from shrinkpath.models.generalized import GeneralizedLasso
from shrinkpath.models.lars import Lars, LarsPath
from shrinkpath.models.model import Model
from shrinkpath.models.square_root import SqrtLasso
from shrinkpath.models.subsets import BestSubset, Stepwise
from shrinkpath.models.trend_filter import TrendFilter
from shrinkpath.precompilation import precompile
from shrinkpath.report.summary import Summary
from shrinkpath.results.assessment import Assessment
from shrinkpath.results.comparison import Comparison, compare
from shrinkpath.results.cross_validation import CrossValidation
from shrinkpath.results.fit import Fit
from shrinkpath.results.loading import load
from shrinkpath.results.path import Path
from shrinkpath.results.posterior import Posterior
from shrinkpath.results.stability import Stability

__all__ = [
    "MCP",
    "SCAD",
    "AdaptiveLasso",
    "Assessment",
    "BayesianLasso",
    "BestSubset",
    "Comparison",
    "ConvergenceError",
    "ConvergenceWarning",
    "CrossValidation",
    "DataError",
    "DataWarning",
    "ElasticNet",
    "Fit",
    "GeneralizedLasso",
    "Lars",
    "LarsPath",
    "Lasso",
    "Model",
    "Path",
    "Posterior",
    "Ridge",
    "SqrtLasso",
    "Stability",
    "Stepwise",
    "Summary",
    "TrendFilter",
    "compare",
    "families",
    "load",
    "precompile",
]
