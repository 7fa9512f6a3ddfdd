"""Models."""

from shrinkpath.models.model import Model


class GeneralizedLasso(Model):
    """Not yet written."""
