"""Simplex pivots for the quantile lasso, with long steps (Barrodale and Roberts) and steepest-edge pricing.

A vertex has one tight constraint for each column: either a row is fitted exactly, or a coefficient is zero. An edge
releases one of them. The other columns are active, and only they have a slot in θ and in each edge.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.breakpoints import Breakpoints, search
from shrinkpath.kernels.compile import Ints, Matrix, Vector, helper, inlined
from shrinkpath.kernels.vectors import add_multiple, clear, dot, subtract_product

OPTIMAL, UNFINISHED, TOO_FEW_ROWS = 0, 1, 2
# For an edge of length 1 on unit columns: a slope, and a change in a residual, that are only rounding error.
_LEVEL, _STILL = 1e-13, 1e-10
# A step that crosses more than this share of some working rows would cross many of the others.
_MOST_CROSSED = 0.4
_NONE = -1


class Programme(NamedTuple):
    """Minimise Σ weights × ρ_τ(y − θ·columns) + λ Σ factors × |θ|."""

    columns: Matrix  # one a row
    y: Vector
    weights: Vector
    factors: Vector
    tau: float


class Vertex(NamedTuple):
    """A basic solution, with the inverse of its basis."""

    edges: Matrix  # by edge and slot: the change in θ that raises a tight row's fit, or a zero coefficient, by 1
    tight: Ints  # by edge: the row, or ~column
    active: Ints  # by slot: the column
    theta: Vector  # by slot
    signs: Vector  # by slot: of θ
    sides: Vector  # by row: the sign of the residual; 0 if the row is tight or has no weight
    scores: Vector  # by column: Σ weights × ρ′ × column, over the rows that are not tight
    size: Ints  # one number: the slots in use


class WorkingRows(NamedTuple):
    """The rows that pivots look at. The others keep their sides."""

    rows: Ints
    places: Ints  # by row of the programme: its place among these
    columns: Matrix
    residuals: Vector
    sides: Vector
    weights: Vector


@helper
def check_slope(side: float, tau: float) -> float:
    """ρ′ on this side of the fit."""
    if side == 0.0:
        return 0.0
    return tau if side > 0.0 else tau - 1.0


@helper
def move_row(programme: Programme, vertex: Vertex, row: int, side: float, columns: Matrix, place: int) -> None:
    """Put a row on this side. Its values are at `place` in `columns`."""
    change = programme.weights[row] * (check_slope(side, programme.tau) - check_slope(vertex.sides[row], programme.tau))
    vertex.sides[row] = side
    for j in range(len(columns)):
        vertex.scores[j] += change * columns[j, place]


@helper
def fill_gradient(programme: Programme, vertex: Vertex, lam: float, gradient: Vector) -> None:
    """By slot: the gradient of every term but those of the tight constraints."""
    for slot in range(gradient.size):
        j = vertex.active[slot]
        gradient[slot] = lam * programme.factors[j] * vertex.signs[slot] - vertex.scores[j]


@inlined
def _steepest_edge(
    programme: Programme, vertex: Vertex, lam: float, gradient: Vector, level: Vector
) -> tuple[int, float, float]:
    """The edge, its direction and its slope. Slopes down to −level are known to lead nowhere."""
    best = _NONE
    best_direction = best_slope = 0.0
    steepest = _LEVEL * _LEVEL
    for e in range(vertex.tight.size):
        edge = vertex.edges[e, : gradient.size]
        tight = vertex.tight[e]
        multiplier = dot(gradient, edge)
        if tight >= 0:
            up = programme.weights[tight] * (1.0 - programme.tau) + multiplier
            down = programme.weights[tight] * programme.tau - multiplier
        else:
            multiplier -= vertex.scores[~tight]
            up = lam * programme.factors[~tight] + multiplier
            down = lam * programme.factors[~tight] - multiplier
        slope = min(up, down)
        if slope < -level[e]:
            steepness = slope * slope / (dot(edge, edge) + (0.0 if tight >= 0 else 1.0))
            if steepness > steepest:
                steepest = steepness
                best = e
                best_direction = 1.0 if up < down else -1.0
                best_slope = slope
    return best, best_direction, best_slope


@inlined
def _open_slot(vertex: Vertex, e: int, direction: float, slot: int) -> None:
    """Make active the column that edge e releases."""
    for other in range(vertex.tight.size):
        vertex.edges[other, slot] = 0.0
    vertex.edges[e, slot] = 1.0
    vertex.active[slot] = ~vertex.tight[e]
    vertex.theta[slot] = 0.0
    vertex.signs[slot] = direction


@inlined
def _close_slot(vertex: Vertex, slot: int, last: int) -> None:
    for e in range(vertex.tight.size):
        vertex.edges[e, slot] = vertex.edges[e, last]
    vertex.active[slot] = vertex.active[last]
    vertex.theta[slot] = vertex.theta[last]
    vertex.signs[slot] = vertex.signs[last]


@inlined
def _exchange(vertex: Vertex, e: int, working: WorkingRows, blocker: int, values: Vector) -> None:
    """Update the edges for a new tight constraint in place of edge e's: a working row or, after those, a slot."""
    size, slot = values.size, blocker - working.rows.size
    pivot = vertex.edges[e, :size]
    if slot < 0:
        for s in range(size):
            values[s] = working.columns[vertex.active[s], blocker]
    scale = 1.0 / (dot(values, pivot) if slot < 0 else pivot[slot])
    for s in range(size):
        pivot[s] *= scale
    for other in range(vertex.tight.size):
        if other == e:
            continue
        edge = vertex.edges[other, :size]
        if slot >= 0:
            overlap = edge[slot]
        else:
            overlap = dot(values, edge)
            if vertex.tight[other] < 0:
                overlap += working.columns[~vertex.tight[other], blocker]
        add_multiple(-overlap, pivot, edge)
    vertex.tight[e] = working.rows[blocker] if slot < 0 else ~vertex.active[slot]


@helper
def _approach(sides: Vector, values: Vector, changes: Vector, distances: Vector, speeds: Vector) -> None:
    """How far each value is from zero, on its own side, and how fast it gets there."""
    for i in range(distances.size):
        distance = sides[i] * values[i]
        distances[i] = distance if distance > 0.0 else 0.0
        speeds[i] = -sides[i] * changes[i]


@helper
def descend(programme: Programme, vertex: Vertex, working: WorkingRows, lam: float, most: int) -> tuple[int, int]:
    """Make at most so many pivots. Returns why they ended, and their number."""
    count, m = vertex.tight.size, working.rows.size
    whole = m == programme.y.size
    # The terms of the line search are the working rows, and then the slots.
    by_term = np.empty((6, m + count))
    changes, distances, speeds, weights = by_term[0], by_term[1], by_term[2], by_term[3]
    heap = Breakpoints(by_term[4], by_term[5], np.empty(m + count, np.int64))
    by_column = np.empty((3, count))
    scratch, move, level = by_column[0], by_column[1], by_column[2]
    clear(level)
    for i in range(m):
        weights[i] = working.weights[i]

    for pivots in range(most):
        size = vertex.size[0]
        fill_gradient(programme, vertex, lam, scratch[:size])
        e, direction, slope = _steepest_edge(programme, vertex, lam, scratch[:size], level)
        if e == _NONE:
            return OPTIMAL, pivots
        released = vertex.tight[e]
        if released < 0:
            _open_slot(vertex, e, direction, size)
            size += 1

        edge = vertex.edges[e, :size]
        clear(move)
        clear(changes)
        for slot in range(size):
            j = vertex.active[slot]
            move[j] = changes[m + slot] = direction * edge[slot]
            weights[m + slot] = 2.0 * lam * programme.factors[j]
        subtract_product(working.columns, move, changes[:m])
        _approach(working.sides, working.residuals, changes, distances[:m], speeds)
        _approach(vertex.signs, vertex.theta, changes[m:], distances[m : m + size], speeds[m:])
        length = np.sqrt(dot(edge, edge))
        # Stopping where the slope is level, up to rounding, keeps out of a flat stretch.
        slope += _LEVEL * length / 2
        crossed = search(distances[: m + size], speeds, weights, slope, _STILL * length, heap)
        if not whole and (crossed == 0 or crossed > _MOST_CROSSED * m):
            return TOO_FEW_ROWS, pivots
        if crossed == 0:  # the objective is bounded, so this edge only trades dependent columns
            level[e] = np.inf
            continue

        add_multiple(heap.steps[0], changes, working.residuals)
        add_multiple(heap.steps[0], changes[m:], vertex.theta[:size])
        for position in range(crossed):
            term = heap.labels[position]
            if term >= m:
                vertex.signs[term - m] = -vertex.signs[term - m]
            else:
                working.sides[term] = -working.sides[term] if position > 0 else 0.0
                move_row(programme, vertex, working.rows[term], working.sides[term], working.columns, term)
        if released >= 0:
            place = working.places[released]
            working.sides[place] = -direction
            move_row(programme, vertex, released, -direction, working.columns, place)
        blocker = heap.labels[0]
        _exchange(vertex, e, working, blocker, scratch[:size])
        if blocker >= m:
            size -= 1
            _close_slot(vertex, blocker - m, size)
        vertex.size[0] = size
    return UNFINISHED, most
