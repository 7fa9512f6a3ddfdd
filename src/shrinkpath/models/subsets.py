"""Models."""

from shrinkpath.models.model import Model


class BestSubset(Model):
    """Not yet written."""


class Stepwise(Model):
    """Not yet written."""
