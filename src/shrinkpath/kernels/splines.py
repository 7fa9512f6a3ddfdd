"""Least squares in discrete splines of order 1 or 2 with given knots, and the dual of such a fit.

A piece is a polynomial in t − t[start], where `starts` ends with the number of points. Neighbouring pieces agree at
the later one's first `order` points. The unknowns are B-spline coefficients, whose Gram matrix is banded and well
conditioned however long the pieces are. Every array has room for order 2.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.compile import Ints, Matrix, Stack, Vector, helper


class Series(NamedTuple):
    """One mean response and one positive weight for each distinct t, in increasing order."""

    t: Vector
    y: Vector
    weights: Vector
    order: int


@helper
def _chord(t: Vector, start: int, origin: float) -> tuple[float, float]:
    """The middle, from `origin`, and half the length of the chord that two quadratics share. An end has length 0."""
    if start == 0 or start == t.size:
        return t[min(start, t.size - 1)] - origin, 0.0
    half = (t[start + 1] - t[start]) / 2
    return t[start] - origin + half, half


@helper
def _control_site(t: Vector, starts: Ints, piece: int, origin: float) -> float:
    """Where the lines through a quadratic's two chords meet. Its B-spline coefficient is their height there."""
    if piece < 0 or piece == starts.size - 1:
        return t[0 if piece < 0 else t.size - 1] - origin
    left, left_half = _chord(t, starts[piece], origin)
    right, right_half = _chord(t, starts[piece + 1], origin)
    return (left + right) / 2 - (right_half - left_half) * (right_half + left_half) / (2 * (right - left))


@helper
def bases(series: Series, starts: Ints) -> Stack:
    """By piece, power of t and B-spline: the polynomials of the B-splines that are nonzero on it."""
    t = series.t
    out = np.zeros((starts.size - 1, 3, 3))
    for piece in range(starts.size - 1):
        origin = t[starts[piece]]
        if series.order == 1:
            slope = 1 / (t[min(starts[piece + 1], t.size - 1)] - origin)
            out[piece, 0, 0] = 1.0
            out[piece, 1, 0] = -slope
            out[piece, 1, 1] = slope
            continue
        site = _control_site(t, starts, piece, origin)
        before = 1 / (site - _control_site(t, starts, piece - 1, origin))
        after = 1 / (_control_site(t, starts, piece + 1, origin) - site)
        left, _ = _chord(t, starts[piece], origin)
        right, _ = _chord(t, starts[piece + 1], origin)
        for spline in range(3):
            left_slope = -before if spline == 0 else before if spline == 1 else 0.0
            right_slope = 0.0 if spline == 0 else -after if spline == 1 else after
            curvature = (right_slope - left_slope) / (right - left)
            out[piece, 0, spline] = (1.0 if spline == 1 else 0.0) - left_slope * site
            out[piece, 1, spline] = left_slope - curvature * left
            out[piece, 2, spline] = curvature / 2
    return out


@helper
def normal_equations(
    series: Series, y: Vector, starts: Ints, basis: Stack, signs: Vector, lam: float
) -> tuple[Matrix, Vector]:
    """The Gram matrix by row and diagonal, and the products with y less the gradient of the penalty."""
    band = np.zeros((starts.size + 1, 3))
    products = np.zeros(starts.size + 1)
    moments, sums = np.empty(5), np.empty(3)
    for piece in range(starts.size - 1):
        first, stop = starts[piece], starts[piece + 1]
        t, weights, values = series.t[first:stop], series.weights[first:stop], y[first:stop]
        m0 = m1 = m2 = m3 = m4 = s0 = s1 = s2 = 0.0
        for i in range(t.size):
            x = t[i] - t[0]
            w = weights[i]
            wx = w * x
            wxx = wx * x
            m0 += w
            m1 += wx
            m2 += wxx
            m3 += wxx * x
            m4 += wxx * x * x
            s0 += w * values[i]
            s1 += wx * values[i]
            s2 += wxx * values[i]
        moments[0], moments[1], moments[2], moments[3], moments[4] = m0, m1, m2, m3, m4
        sums[0], sums[1], sums[2] = s0, s1, s2
        # The highest derivative is `order` times the leading coefficient. It enters the jump at each end.
        sums[series.order] -= lam * series.order * (signs[first] - signs[stop])
        for a in range(3):
            for power in range(3):
                products[piece + a] += basis[piece, power, a] * sums[power]
                against = 0.0
                for other in range(3):
                    against += basis[piece, other, a] * moments[power + other]
                for b in range(a, 3):
                    band[piece + a, b - a] += against * basis[piece, power, b]
    return band, products


@helper
def fit(series: Series, starts: Ints, signs: Vector, lam: float, polynomials: Matrix) -> None:
    """The best spline with these knots, where the penalty is λ Σ sign × jump."""
    basis = bases(series, starts)
    band, coefs = normal_equations(series, series.y, starts, basis, signs, lam)
    size = starts.size - 1 + series.order
    for row in range(size):
        for step in range(1, min(3, size - row)):
            factor = band[row, step] / band[row, 0]
            coefs[row + step] -= factor * coefs[row]
            for other in range(step, 3):
                band[row + step, other - step] -= factor * band[row, other]
    for row in range(size - 1, -1, -1):
        for step in range(1, min(3, size - row)):
            coefs[row] -= band[row, step] * coefs[row + step]
        coefs[row] /= band[row, 0]
    for piece in range(starts.size - 1):
        # The B-splines sum to 1, so derivatives need only differences of coefficients, which round less.
        first = coefs[piece] - coefs[piece + 1]
        last = coefs[piece + 2] - coefs[piece + 1]
        for power in range(3):
            polynomials[piece, power] = basis[piece, power, 0] * first + basis[piece, power, 2] * last
        polynomials[piece, 0] += coefs[piece + 1]


@helper
def residuals(series: Series, starts: Ints, polynomials: Matrix, out: Vector) -> float:
    """Returns the loss."""
    squares = 0.0
    for piece in range(starts.size - 1):
        first, stop = starts[piece], starts[piece + 1]
        t, weights, y, own = series.t[first:stop], series.weights[first:stop], series.y[first:stop], out[first:stop]
        level, slope, bend = polynomials[piece, 0], polynomials[piece, 1], polynomials[piece, 2]
        for i in range(t.size):
            x = t[i] - t[0]
            own[i] = y[i] - (level + x * (slope + x * bend))
            squares += weights[i] * own[i] * own[i]
    return squares / 2


@helper
def _next_position(t: Vector, first: int, point: int) -> float:
    """The dual is 0 at the last point whatever follows it. A distant successor keeps that apart from the one before."""
    return t[point + 1] if point + 1 < t.size else 2 * t[point] - t[first]


@helper
def _homogeneous(t: Vector, first: int, point: int) -> tuple[float, float]:
    """At order 2, the two duals that need no residuals and are 0 at `first`."""
    here = t[point] - t[first]
    after = _next_position(t, first, point)
    return here + (after - t[first + 1]), here * (after - t[first])


@helper
def dual(series: Series, starts: Ints, signs: Vector, lam: float, residual: Vector, out: Vector) -> None:
    """The u, by point, with Dᵀu = w × residual that is λ × sign at the knots and 0 at both ends.

    It is an (order + 1)-fold running sum, whose rounding error grows as that power of its length. So each piece
    sums afresh, and takes its constants of summation from the next `order` knots.
    """
    t, weights, order = series.t, series.weights, series.order
    end = t.size - order
    for piece in range(starts.size - 1):
        first = starts[piece]
        stop = min(starts[piece + 1], end)
        further = stop if order == 1 else end + 1 if stop == end else min(starts[piece + 2], end)
        once = twice = thrice = 0.0
        out[first] = 0.0
        for i in range(first, further):
            once += weights[i] * residual[i]
            twice += once * (t[i + 1] - t[i])
            thrice -= twice * (_next_position(t, first, i + 1) - t[i]) / 2
            out[i + 1] = twice if order == 1 else thrice
        at_first = lam * signs[first]
        missing = lam * signs[stop] - at_first - out[stop]
        if order == 1:
            slope = missing / (t[stop] - t[first])
            for i in range(first, stop):
                out[i] += at_first + slope * (t[i] - t[first])
            continue
        further_missing = lam * signs[further] - at_first - out[further]
        line, parabola = _homogeneous(t, first, stop)
        further_line, further_parabola = _homogeneous(t, first, further)
        determinant = line * further_parabola - parabola * further_line
        slope = (missing * further_parabola - parabola * further_missing) / determinant
        bend = (line * further_missing - missing * further_line) / determinant
        for i in range(first, stop):
            line, parabola = _homogeneous(t, first, i)
            out[i] += at_first + slope * line + bend * parabola
    for i in range(end, t.size):
        out[i] = 0.0


@helper
def imbalance(series: Series, starts: Ints, signs: Vector, lam: float, residual: Vector) -> float:
    """The largest gradient along a B-spline, as the change in the dual at its knots that would cancel it."""
    basis = bases(series, starts)
    _, gradient = normal_equations(series, residual, starts, basis, signs, lam)
    reach = np.zeros(gradient.size)
    for piece in range(starts.size - 1):
        for spline in range(3):
            reach[piece + spline] += series.order * abs(basis[piece, series.order, spline])
    worst = 0.0
    for spline in range(starts.size - 1 + series.order):
        worst = max(worst, abs(gradient[spline]) / reach[spline])
    return worst
