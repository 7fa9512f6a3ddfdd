"""Models."""

from shrinkpath.models.model import Model


class MCP(Model):
    """Not yet written."""


class SCAD(Model):
    """Not yet written."""
