"""That the parts of a stored model fit together: shapes, positions and sizes."""

import math
from typing import Any

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.schema import Schema
from shrinkpath.data.trends import TrendPoints
from shrinkpath.families import Cox
from shrinkpath.families.baseline import Baseline
from shrinkpath.results.effects import Effects, Scale, TermEffect
from shrinkpath.results.estimate import Estimate
from shrinkpath.results.model_file.record import require
from shrinkpath.results.posterior_draws import PosteriorDraws

# `fit.coef` holds the zeros too, which a file leaves out. This many take 2 GiB.
_MOST_COEFFICIENTS = 2**28
# An effect has an axis for each of its variables, and NumPy's arrays have at most 64.
_MOST_SCALES = 60
# The first day of the year 1 and the day after the year 9999, counted from 1970. No other date can be drawn.
_FIRST_DAY, _END_DAY = -719_162, 2_932_897
# Floats count no further than this.
_MOST_ROWS = 2**53


def require_array(array: Any, shape: tuple[int, ...], what: str, dtype: type = np.float64) -> None:
    fits = isinstance(array, np.ndarray) and array.shape == shape and np.issubdtype(array.dtype, dtype)
    require(fits, f"the array of {what} has the wrong shape or type")


def require_positions(array: np.ndarray, first: int, stop: int, what: str) -> None:
    require(((first <= array) & (array < stop)).all(), f"the positions of {what} are out of range")


def check_points(points: Points) -> None:
    require(points.coefs.ndim == 3, "the array of coefficients has the wrong shape")
    count, outputs, width = points.coefs.shape
    require_array(points.coefs, (count, outputs, width), "coefficients")
    require_array(points.intercepts, (count, outputs), "intercepts")
    require_array(points.columns, (width,), "nonzero columns", np.signedinteger)
    require((points.columns[1:] > points.columns[:-1]).all(), "the nonzero columns are out of order")
    require(np.isfinite(points.coefs).all() and np.isfinite(points.intercepts).all(), "a coefficient is not finite")
    for name, values in {"lambdas": points.lambdas, "losses": points.loss, "certificates": points.kkt}.items():
        require_array(values, (count,), name, np.number)
    require(all(values.shape[:1] == (count,) for values in points.facts.values()), "a fact has the wrong shape")


def check_trends(points: TrendPoints) -> None:
    check_points(points)
    positions = points.positions
    require(points.coefs.shape == (len(points.splines), 1, 1), "a trend must have one column, and a spline a point")
    require_array(positions, (positions.size,), "values of t")
    require(np.isfinite(positions).all() and (np.diff(positions) > 0).all(), "the values of t are out of order")
    for spline in points.splines:
        starts, polynomials = spline
        require_array(starts, (starts.size,), "knots", np.signedinteger)
        require(spline.order in (0, 1, 2), "a trend's order is not 0, 1 or 2")
        require_array(polynomials, (starts.size, spline.order + 1), "polynomials")
        require(starts[0] == 0 and (np.diff(starts) > 0).all(), "the knots are out of order")
        require_positions(starts, 0, positions.size, "the knots")
        require(np.isfinite(polynomials).all(), "a coefficient is not finite")


def check_schema(schema: Schema) -> None:
    require(0 <= schema.p * schema.outputs <= _MOST_COEFFICIENTS, "the number of coefficients is negative or too large")
    names = schema.columns if schema.encoder is None else schema.encoder.names
    require(names is None or len(names) == schema.p, "the columns do not match their names")
    hash((schema.labels, *(schema.columns or ())))  # a list or a dict cannot be a name
    if schema.family.multiple:
        require(schema.labels, "the classes or responses have no labels")
    elif schema.family.classifies or isinstance(schema.family, Cox):
        require(len(schema.labels or ()) == 2, "the response does not have two labels")
    if schema.origin is not None:
        require_array(schema.origin, (schema.p + 1,), "column means")


def check_estimate(estimate: Estimate) -> None:
    schema, point, findings = estimate.schema, estimate.point, estimate.findings
    require(len(point) == 1, "a fit must have one point")
    require(point.coefs.shape[1] == schema.outputs, "the coefficients do not match the classes or responses")
    require_positions(point.columns, 0, schema.p, "the nonzero columns")
    require(estimate.axis == "lambda" or estimate.axis in point.facts, "the fit has no place on its axis")
    require(estimate.description.title and estimate.description.certificate, "the method has no name")
    require(estimate.family.multiple == schema.family.multiple, "the fitted family is not the model's")
    require(not isinstance(estimate.family, Cox) or estimate.family.baseline, "the baseline hazard is missing")
    require(findings is not None, "the findings are missing")
    require_array(estimate.deviation, (schema.p,), "standard deviations")
    optional = {
        "penalty factors": (estimate.penalty_factors, schema.p),
        "fold shares": (estimate.fold_shares, schema.p),
        "entry points": (estimate.entered, len(point.columns)),
        "false discovery rates": (estimate.found.local_fdr, len(point.columns)),
        "standard errors": (estimate.found.standard_errors, schema.outputs * (schema.intercept + schema.p)),
    }
    for what, (values, length) in optional.items():
        if values is not None:
            require_array(values, (length,), what, np.number)
    if (effects := estimate.effects) is not None:
        require_positions(effects.plain, 0, schema.p, "the plain columns")
        require(all(0 <= term.column < schema.p for term in effects.terms), "an effect's column is out of range")
        require(all(len(term.effect) == schema.outputs for term in effects.terms), "an effect has the wrong shape")


def check_effects(effects: Effects) -> None:
    require_array(effects.plain, (effects.plain.size,), "plain columns", np.signedinteger)
    require_array(effects.ranges, (3, len(effects.plain)), "ranges")
    require(np.isfinite(effects.ranges).all(), "a column's range is not finite")
    low, centre, high = effects.ranges
    require(((low <= centre) & (centre <= high)).all(), "a column's range is out of order")


def check_scale(scale: Scale) -> None:
    levels, values = scale.levels, scale.values
    require(levels != [] and len(scale), "an effect has no levels or values")
    require(all(isinstance(level, str | int | float) for level in levels or ()), "a level is not text or a number")
    if values is not None:
        require_array(values, (len(levels or values),), "an effect's values")
        require(np.isfinite(values).all() and (values[1:] > values[:-1]).all(), "an effect's values are out of order")
        require(not scale.is_date or _FIRST_DAY <= values[0] <= values[-1] < _END_DAY, "a date is out of range")


def check_term_effect(term: TermEffect) -> None:
    require(0 < len(term.scales) <= _MOST_SCALES, "an effect has no variables, or too many")
    cells = math.prod(term.shape)
    require(0 <= term.baseline < cells, "an effect's baseline is not among its levels")
    require_array(term.effect, (len(term.effect), cells), "effects")
    require(np.isfinite(term.effect).all(), "an effect is not finite")
    for amounts in (term.rows, term.exposure):
        if amounts is not None:
            require_array(amounts, (cells,), "an effect's rows or exposure")
            require((np.isfinite(amounts) & (amounts >= 0)).all(), "an effect's rows or exposure are impossible")
    if term.rows is not None:
        require(((term.rows % 1 == 0) & (term.rows <= _MOST_ROWS)).all(), "an effect's rows are not counts")


def check_posterior(posterior: PosteriorDraws) -> None:
    schema, by_draw = posterior.schema, posterior.sigma.shape
    width = schema.intercept + schema.p
    require(len(by_draw) == 2 and min(by_draw) > 0 and schema.outputs == 1, "the draws have the wrong shape")
    require_array(posterior.coef, (*by_draw, width), "coefficients")
    require_array(posterior.sigma, by_draw, "noise levels")
    require_array(posterior.lam, by_draw, "lambdas")
    require_array(posterior.r_hat, (width + 2,), "R-hats")
    require_array(posterior.ess, (width + 2,), "effective sample sizes")
    require_array(posterior.deviation, (schema.p,), "standard deviations")
    require(np.isfinite(posterior.coef).all(), "a coefficient is not finite")
    require(posterior.prior in ("laplace", "horseshoe"), "the prior is unknown")


def check_baseline(baseline: Baseline) -> None:
    names, strata, times = baseline.stratum_names, baseline.strata, baseline.times
    shape = (times.size,)
    require_array(times, shape, "event times")
    require_array(baseline.log_hazard, shape, "baseline hazards")
    require_array(strata, shape, "strata", np.signedinteger)
    require(names is None or names.is_unique, "a stratum is repeated")
    require_positions(strata, 0, 1 if names is None else len(names), "the strata")
    opens = np.append(True, strata[1:] > strata[:-1])
    in_order = (strata[1:] >= strata[:-1]).all() and (opens[1:] | (times[1:] > times[:-1])).all()
    require(times.size and in_order and (times[opens] == -np.inf).all(), "the baseline hazard is out of order")
