"""Penalties: what the user asked for, and the same in the solver's coordinates."""

from shrinkpath.penalties.penalty import Penalty
from shrinkpath.penalties.smooth import FixedRidge, SmoothTerm

__all__ = ["FixedRidge", "Penalty", "SmoothTerm"]
