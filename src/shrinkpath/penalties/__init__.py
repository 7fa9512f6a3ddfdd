"""Penalties: what the user asked for, and the same in the solver's coordinates."""

from shrinkpath.penalties.penalty import Penalty
from shrinkpath.penalties.spec import PenaltySpec

__all__ = ["Penalty", "PenaltySpec"]
