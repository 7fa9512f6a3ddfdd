"""Models."""

from shrinkpath.models.model import Model


class TrendFilter(Model):
    """Not yet written."""
