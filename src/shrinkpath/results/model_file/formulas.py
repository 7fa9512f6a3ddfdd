"""Records for a fitted formula: its terms, its levels and the layout of its columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkpath.formula.contrasts import Contrast
from shrinkpath.formula.encoder import Encoder
from shrinkpath.formula.expressions import Call, Column, Expression, walk
from shrinkpath.formula.fusion import FusedPiece, Fusion
from shrinkpath.formula.imputation import Imputation
from shrinkpath.formula.layout import BothTruthValues, Layout, Levels, Part, Product
from shrinkpath.formula.limits import MAX_COLUMNS
from shrinkpath.formula.plan import Plan, Response, Run
from shrinkpath.formula.values import Basis, Labels, LevelIndex
from shrinkpath.results.model_file.checks import require_array, require_positions
from shrinkpath.results.model_file.expressions import statistic_of
from shrinkpath.results.model_file.record import Record, require

# A statistic with more values than this, and than half the training rows, is taken to be those rows.
_FEW_VALUES = 20


def refuse_training_rows(encoder: Encoder, rows: int) -> None:
    """What `x.dropna()` or `x.unique()` leaves in a term is the data itself."""
    for expression in encoder.plan.expressions:
        statistics = [statistic_of(node) for node in walk(expression.root) if isinstance(node, Call) and node.frozen]
        sizes = [np.size(statistic) for statistic in statistics]
        require(
            max(sizes, default=0) <= max(_FEW_VALUES, rows / 2),
            f"{expression.label} keeps a value for most training rows. If the file is meant to hold them, "
            "put them in a variable, use that in the formula, and fit again",
        )


def _levels(levels: list, suffixes: list[str], coding: int | np.ndarray) -> Levels:
    """With the coding as it was computed at the fit, which a later formulaic might round differently."""
    require(len(set(levels)) == len(levels), "a factor repeats a level")
    require(isinstance(coding, np.ndarray) or 0 <= coding < len(levels), "a factor's baseline is not among its levels")
    factor = Levels.__new__(Levels)
    vars(factor).update(levels=levels, suffixes=suffixes, coding=coding, _index=LevelIndex(levels))
    return factor


def _encoder_parts(encoder: Encoder) -> dict[str, Any]:
    layout = encoder.layout
    if markers := len(encoder._block.marked):  # an encoder adds these columns itself
        layout = replace(
            layout, pieces=layout.pieces[:-1], names=layout.names[:-markers], terms=layout.terms[:-markers]
        )
    return {
        "plan": encoder.plan,
        "layout": layout,
        "factors": encoder.factors,
        "classes": encoder._classes,
        "full": encoder._full,
        "imputation": encoder.imputation,
    }


def _check_encoder(encoder: Encoder) -> None:
    plan, layout, block = encoder.plan, encoder.layout, encoder._block
    require(encoder.factors.keys() <= plan.variables.keys(), "a factor is not among the formula's variables")
    if block.medians is not None:
        require_array(block.medians, (len(block.names),), "the medians")
    fused = [piece.variable for piece in layout.pieces if isinstance(piece, FusedPiece)]
    crossed = {variable for piece in layout.pieces if isinstance(piece, Product) for variable in piece.variables}
    require(len(set(fused) - crossed) == len(fused), "a fused variable is in several terms")
    filled = 0
    for piece in layout.pieces:
        if isinstance(piece, Run):
            require(filled == piece.start <= piece.stop, "the numeric columns are out of order")
            filled = piece.stop
        elif isinstance(piece, FusedPiece):
            is_factor = piece.fusion.levels is not None
            fits = piece.variable in plan.variables and is_factor == (piece.variable in encoder.factors)
            require(fits, "a fused term does not match its variable")
        else:
            for part in piece.parts:
                _check_part(part, plan.variables[part.variable], encoder.factors.get(part.variable))
    require(filled == len(block.names) + len(block.marked), "the numeric columns do not match their names")
    width = sum(piece.width for piece in layout.pieces)
    require(width == len(layout.names) == len(layout.terms), "the formula's columns do not match their names")


def _check_part(part: Part, expression: Expression, factor: Levels | None) -> None:
    if factor is None:
        require(part.column_of is None and not isinstance(part.matrix, np.ndarray), "a number is coded as a factor")
        if part.matrix is not None:
            require(part.width == 2, "a logical does not have two columns")
        elif isinstance(expression.root, Column):
            require(part.width == 1, "a numeric column is given several coefficients")
    elif part.column_of is not None:
        require_array(part.column_of, (len(factor.levels) + 1,), "a factor's columns", np.int32)
        require_positions(part.column_of, -1, part.width, "a factor's columns")
    else:
        require_array(part.matrix, (len(factor.levels) + 1, part.width), "a factor's contrasts")


def _check_product(product: Product) -> None:
    require(product.parts, "a term has no variables")
    width = 1
    for part in product.parts:
        width *= max(part.width, 1)
        require(part.width >= 0 and width <= MAX_COLUMNS, "a term has an impossible number of columns")


def _check_fusion(fusion: Fusion) -> None:
    edges = fusion.edges
    require(fusion.order in (0, 1, 2), "a fused term has an impossible order")
    require_array(edges, (max(edges.size, 1),), "a fused term's knots")
    require(np.isfinite(edges).all() and (edges[1:] > edges[:-1]).all(), "a fused term's knots are out of order")
    require(fusion.levels is not None or not fusion.has_gap_level, "a fused number has a level for gaps")


def _check_response(response: Response) -> None:
    require(response.form in ("single", "cbind", "Surv"), "the response is of an unknown form")
    require(response.parts and (response.form != "single" or len(response.parts) == 1), "the response lacks its parts")


FORMULAS = [
    Record("formula", Encoder, parts=_encoder_parts, check=_check_encoder),
    Record("plan", Plan),
    Record("response", Response, check=_check_response),
    Record("expression", Expression),
    Record("run", Run),
    Record("layout", Layout),
    Record("product", Product, check=_check_product),
    Record("part", Part),
    Record("fused_piece", FusedPiece),
    Record("fusion", Fusion, check=_check_fusion),
    Record("both_truth_values", BothTruthValues),
    Record("levels", Levels, _levels),
    Record("contrast", Contrast),
    Record("imputation", Imputation),
    Record("labels", Labels),
    Record("basis", Basis),
]
