"""The things that can be asked of a solved path. Each method, and each family, lists those that hold for it."""

from enum import Enum


class Inference(Enum):
    """The value is its name in a message."""

    CRITERIA = "an information criterion"
    STANDARD_ERRORS = "the classical table of standard errors"
    FALSE_DISCOVERIES = "the false discovery rate"
    DEBIASING = "debiasing"
    STABILITY = "stability selection"
    RELAXATION = "gamma"
    CONSTRAINT = "a constraint on the norm or the degrees of freedom"
    CONSTRAINT_PICTURE = "the constraint picture"
    LEVERAGES = "leaving one out by leverages"
