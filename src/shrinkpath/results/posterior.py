"""A posterior."""


class Posterior:
    """Not yet written."""
