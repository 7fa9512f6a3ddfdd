"""A posterior."""

from shrinkpath.results.posterior_draws import PosteriorDraws


class Posterior:
    """Not yet written."""

    def __init__(self, value: PosteriorDraws) -> None:
        self._value = value
