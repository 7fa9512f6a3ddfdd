"""The quantile lasso from λ to λ: pivot on the rows near the fit, then check the others (Portnoy and Koenker)."""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import pivots
from shrinkpath.kernels.compile import Ints, InVector, Matrix, Vector, helper, inlined, kernel
from shrinkpath.kernels.pivots import Programme, Vertex, WorkingRows
from shrinkpath.kernels.vectors import add_multiple, clear, copy, dot, subtract_product

# The working rows number at least this many, plus so many for each active column,
_FEWEST_ROWS, _ROWS_PER_COLUMN = 64, 3
# plus so many for each row that changed sides in the last round.
_ROWS_PER_CROSSING = 6
# A round has this many pivots, plus as many as cost so many passes over all the rows.
_ROUND_PIVOTS, _ROUND_PASSES = 60, 6
# A residual on the wrong side by less than this share of its response is rounding error.
_ROUNDING = 1e-14
# Distances are binned by their leading bits, four bins to a doubling, from 2⁻⁶⁴ to 2⁶⁴.
_BIN_SHIFT, _FIRST_BIN, _BINS = 50, 4 * (1023 - 64), 4 * 128


class Walk(NamedTuple):
    """What one call hands to the next, as one number each."""

    rows: Ints  # how many working rows the next λ is expected to need
    fewest_rows: Ints  # at the present λ, where fewer have failed
    pivots: Ints  # at the present λ


@helper
def _correct(programme: Programme, vertex: Vertex, y: Vector, theta: Vector) -> None:
    """Move θ, by slot, so that it fits the tight rows of y: a step of iterative refinement."""
    misfits = np.empty(vertex.tight.size)
    for e in range(misfits.size):
        row = vertex.tight[e]
        if row >= 0:
            misfit = y[row]
            for slot in range(theta.size):
                misfit -= theta[slot] * programme.columns[vertex.active[slot], row]
            misfits[e] = misfit
    for e in range(misfits.size):
        if vertex.tight[e] >= 0:
            add_multiple(misfits[e], vertex.edges[e], theta)


@helper
def _by_column(vertex: Vertex, theta: Vector, out: Vector) -> None:
    clear(out)
    for slot in range(theta.size):
        out[vertex.active[slot]] = theta[slot]


@helper
def _refresh(programme: Programme, vertex: Vertex, residuals: Vector) -> tuple[int, float, float]:
    """Compute every residual afresh, and put each row on its side. Returns how many moved, the loss and the norm."""
    theta = vertex.theta[: vertex.size[0]]
    _correct(programme, vertex, programme.y, theta)
    coefficients = np.empty(vertex.tight.size)
    _by_column(vertex, theta, coefficients)
    copy(programme.y, residuals)
    subtract_product(programme.columns, coefficients, residuals)
    moved = 0
    for i in range(residuals.size):
        if vertex.sides[i] * residuals[i] < -_ROUNDING * (1.0 + abs(programme.y[i])):
            pivots.move_row(programme, vertex, i, -vertex.sides[i], programme.columns, i)
            moved += 1
    loss = norm = 0.0
    for i in range(residuals.size):
        loss += programme.weights[i] * (abs(residuals[i]) / 2 + (programme.tau - 0.5) * residuals[i])
    for slot in range(theta.size):
        norm += programme.factors[vertex.active[slot]] * abs(theta[slot])
        if vertex.signs[slot] * theta[slot] < -_ROUNDING:
            vertex.signs[slot] = -vertex.signs[slot]
    return moved, loss, norm


@inlined
def _nearest_rows(vertex: Vertex, residuals: Vector, reach: Vector, wanted: int, rows: Ints) -> int:
    """List the tight rows and about so many others, by their residual over their `reach`. Returns the count."""
    counts = np.empty(_BINS, np.int64)
    for b in range(_BINS):
        counts[b] = 0
    bins = rows  # each is read before its place is written
    for i in range(residuals.size):
        bits = np.float64(abs(residuals[i]) / reach[i]).view(np.int64)
        bins[i] = min(max((bits >> _BIN_SHIFT) - _FIRST_BIN, 0), _BINS - 1)
    for e in range(vertex.tight.size):
        if vertex.tight[e] >= 0:
            bins[vertex.tight[e]] = 0
    for i in range(residuals.size):
        counts[bins[i]] += 1
    last = 0
    found = counts[0]
    while found < wanted:
        last += 1
        found += counts[last]
    count = 0
    for i in range(residuals.size):
        near = bins[i] <= last
        rows[count] = i
        count += 1 if near else 0
    return count


@helper
def _gather(values: Vector, rows: Ints, out: Vector) -> None:
    for place in range(rows.size):
        out[place] = values[np.uint64(rows[place])]


@inlined
def _working_rows(
    programme: Programme, vertex: Vertex, residuals: Vector, reach: Vector, wanted: int, rows: Ints, places: Ints
) -> WorkingRows:
    m = residuals.size
    if 2 * wanted < m:
        m = _nearest_rows(vertex, residuals, reach, wanted, rows)
        columns = np.empty((len(programme.columns), m))
        for j in range(len(columns)):
            _gather(programme.columns[j], rows[:m], columns[j])
    else:
        columns = programme.columns[:]
        for i in range(m):
            rows[i] = i
    for place in range(m):
        places[rows[place]] = place
    by_row = np.empty((3, m))
    _gather(residuals, rows[:m], by_row[0])
    _gather(vertex.sides, rows[:m], by_row[1])
    _gather(programme.weights, rows[:m], by_row[2])
    return WorkingRows(rows[:m], places[:], columns, by_row[0], by_row[1], by_row[2])


@inlined
def _report(programme: Programme, vertex: Vertex, lam: float, exact_y: Vector, theta: Vector, dual: Vector) -> None:
    """Write θ for the unperturbed response, and the dual solution, which does not depend on the response."""
    by_slot = np.empty(vertex.size[0])
    copy(vertex.theta, by_slot)
    _correct(programme, vertex, exact_y, by_slot)
    _by_column(vertex, by_slot, theta)
    for i in range(dual.size):
        dual[i] = programme.weights[i] * (vertex.sides[i] / 2 + programme.tau - 0.5)
    pivots.fill_gradient(programme, vertex, lam, by_slot)
    for e in range(vertex.tight.size):
        if vertex.tight[e] >= 0:
            dual[vertex.tight[e]] = dot(by_slot, vertex.edges[e])


@kernel
def follow(
    programme: Programme,
    vertex: Vertex,
    walk: Walk,
    exact_y: Vector,
    reach: Vector,
    lambdas: InVector,
    budget: float,
    thetas: Matrix,
    duals: Matrix,
) -> int:
    """Solve these λ in turn, until about `budget` multiplications are spent. Returns how many are solved.

    `reach` is each row's length, which says how fast its residual can change.
    """
    n, count = exact_y.size, vertex.tight.size
    residuals = np.empty(n)
    rows = np.empty(n, np.int64)
    places = np.empty(n, np.int64)
    _, loss, norm = _refresh(programme, vertex, residuals)
    for point in range(lambdas.size):
        lam = lambdas[point]
        lowest = loss + lam * norm
        expected = walk.rows[0]
        crossings = 0
        while True:
            if budget < 0.0:
                walk.rows[0] = expected
                return point
            size = vertex.size[0]
            wanted = max(_FEWEST_ROWS + _ROWS_PER_COLUMN * size + expected, walk.fewest_rows[0])
            working = _working_rows(programme, vertex, residuals, reach, wanted, rows, places)
            m = working.rows.size
            status, made = pivots.descend(programme, vertex, working, lam, _ROUND_PIVOTS + _ROUND_PASSES * n // m)
            walk.pivots[0] += made
            budget -= (size + 8.0) * (made * (m + 3.0 * count) + n)
            moved = crossed = 0
            if made > 0:
                for place in range(m):
                    crossed += 1 if working.sides[place] * residuals[working.rows[place]] < 0.0 else 0
                moved, loss, norm = _refresh(programme, vertex, residuals)
            crossings += crossed + moved
            if status == pivots.OPTIMAL and (moved == 0 or m == n):
                break
            expected = _ROWS_PER_CROSSING * (crossed + moved)
            # On all the rows every pivot descends, so doubling their number after each failure must end.
            if status == pivots.TOO_FEW_ROWS or not loss + lam * norm < lowest:
                walk.fewest_rows[0] = 2 * m
            lowest = min(lowest, loss + lam * norm)
        _report(programme, vertex, lam, exact_y, thetas[point], duals[point])
        walk.rows[0] = _ROWS_PER_CROSSING * crossings
        walk.fewest_rows[0] = walk.pivots[0] = 0
    return lambdas.size
