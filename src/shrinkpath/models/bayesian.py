"""Models."""

from shrinkpath.models.model import Model


class BayesianLasso(Model):
    """Not yet written."""
