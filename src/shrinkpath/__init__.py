"""Lasso, ridge and elastic-net regression with a KKT certificate on every answer."""

from shrinkpath.errors import ConvergenceError, ConvergenceWarning, DataError, DataWarning

__all__ = ["ConvergenceError", "ConvergenceWarning", "DataError", "DataWarning"]
