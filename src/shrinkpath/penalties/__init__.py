"""Penalties: what the user asked for, and the same in the solver's coordinates."""

from shrinkpath.penalties.penalty import Penalty
from shrinkpath.penalties.smooth import FixedRidge, SmoothTerm
from shrinkpath.penalties.spec import PenaltySpec

__all__ = ["FixedRidge", "Penalty", "PenaltySpec", "SmoothTerm"]
