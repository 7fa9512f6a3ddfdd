"""Formula and data frame in; design columns, response and a reusable encoder out."""

from shrinkpath.formula.assembly import Columns
from shrinkpath.formula.encoder import Encoder, ModelFrame
from shrinkpath.formula.frames import as_frame, column, numeric_matrix
from shrinkpath.formula.learning import Survey, build, survey

__all__ = [
    "Columns",
    "Encoder",
    "ModelFrame",
    "Survey",
    "as_frame",
    "build",
    "column",
    "numeric_matrix",
    "survey",
]
