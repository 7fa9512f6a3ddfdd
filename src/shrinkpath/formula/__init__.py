"""Formula and data frame in; design columns, response and a reusable encoder out."""

from shrinkpath.formula.assembly import DesignBlocks
from shrinkpath.formula.conversion import as_categorical, as_frame
from shrinkpath.formula.encoder import Encoder, ModelFrame, check_unseen
from shrinkpath.formula.frames import column, numeric_matrix
from shrinkpath.formula.fusion import FusedTerm
from shrinkpath.formula.learning import Survey, build, survey
from shrinkpath.formula.memory import rereading_training_rows
from shrinkpath.formula.subset import Gaps

__all__ = [
    "DesignBlocks",
    "Encoder",
    "FusedTerm",
    "Gaps",
    "ModelFrame",
    "Survey",
    "as_categorical",
    "as_frame",
    "build",
    "check_unseen",
    "column",
    "numeric_matrix",
    "rereading_training_rows",
    "survey",
]
