"""Huber's loss where few rows lie within δ, so that its Hessian is singular and backtracking makes little progress.

This is a primal-dual Newton method (Chan, Golub and Mulet 1999) with an exact line search. A row beyond δ gets
curvature only while the last step's estimate of its slope disagrees with its side. No step compares values of the
loss, whose digits may have gone to outliers.
"""

import bisect

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.solver.driver import Keep
from shrinkpath.solver.path import PathSolver
from shrinkpath.solver.points import Point, Segment, Unsolved
from shrinkpath.solver.problems import RowProblem
from shrinkpath.solver.quadratic import Batch, NewtonModel

# Every row has at least this share of the curvature of its quadratic bound,
_LEAST_CURVATURE = 1e-3
# and the Hessian's diagonal is raised by this share, for more columns than rows.
_JITTER = 1e-10
# Each step may bring in this many blocks, and so many more for each active one.
_NEW_BLOCKS, _NEW_SHARE = 5, 0.25
# A λ gets this many steps, and so many more for each coordinate in use. Like a pivot, a step may settle only one row.
_STEPS, _STEPS_PER_COORDINATE = 200, 10
# The usual solver is quicker while this share of the rows that the fit leaves over lie within δ,
# or as many as there are coordinates and these few more.
_ENOUGH_SHARE, _ENOUGH_ROWS = 0.15, 5
# It also stalls where coefficients number this share of the rows within δ, and a row is still this many δ away.
_CROWDED, _FAR = 0.5, 4.0


def solve(solver: PathSolver, delta: float, lambdas: np.ndarray, keep: Keep, start: Point | None) -> None:
    """As `solver.solve`, which takes the stretches of the path where enough rows lie within δ."""
    problem = solver.problem
    # With a concave penalty another route would reach another stationary point.
    if not isinstance(problem, RowProblem) or solver.penalty.is_concave:
        solver.solve(lambdas, keep, start)
        return
    theta = (start or solver.start).theta
    done = 0
    usual = _has_curvature(solver, problem, delta, theta)
    has_failed = False

    def keep_while_usual(segment: Segment) -> bool:
        nonlocal theta, done, usual
        done = done + len(segment.lambdas) if keep(segment) else len(lambdas)
        theta = np.zeros(problem.size)
        theta[segment.coordinates] = segment.theta[-1]
        usual = done < len(lambdas) and not has_failed and _has_curvature(solver, problem, delta, theta)
        return usual

    while done < len(lambdas):
        if not usual:
            keep_while_usual(_solve_one(solver, problem, delta, lambdas[done : done + 1], theta))
            continue
        try:
            solver.solve(lambdas[done:], keep_while_usual, solver.point_at(lambdas[done - 1], theta) if done else start)
        except Unsolved:
            has_failed = True
            usual = False


def location(y: np.ndarray, weights: np.ndarray, delta: float) -> float:
    """The constant with the least loss. The mean, from which other families start, may be far from every row."""
    lowest, width = y.min(), np.ptp(y)
    return float(lowest + width * _best_step(y - lowest, np.full(len(y), width), weights, delta, 0.0))


def _has_curvature(solver: PathSolver, problem: RowProblem, delta: float, theta: np.ndarray) -> bool:
    """Whether enough rows lie within δ. A sparse fit can put one there with each coefficient."""
    n, fitted = problem.rows_used, np.count_nonzero(theta)
    if fitted > n or not solver.penalty.selects:  # a ridge part then gives the curvature
        return True
    residuals = problem.outcome.y[0] - problem.predictor(problem.design, theta[None])[0, 0]
    sizes = np.abs(residuals[problem.outcome.weights > 0])
    within = np.count_nonzero(sizes <= delta)
    if fitted > _CROWDED * within and sizes.max() > _FAR * delta:
        return False
    return bool(within - fitted >= min(_ENOUGH_SHARE * (n - fitted), problem.size + _ENOUGH_ROWS))


def _solve_one(solver: PathSolver, problem: RowProblem, delta: float, lam: np.ndarray, theta: np.ndarray) -> Segment:
    penalty = solver.penalty
    y, weights = problem.outcome.y[0], problem.likelihood.weights
    scale = solver.scales(lam)
    target = solver.settings.tol * scale
    theta = theta.copy()
    slopes = np.zeros(problem.n)
    steps = 0
    while True:
        parallel.checkpoint()
        point = solver.point_at(float(lam[0]), theta)
        violation = penalty.violation(lam, theta[None], point.gradient[None])
        used = np.flatnonzero(theta)
        if violation <= target:
            return Segment(lam, used, theta[None, used], np.array([point.loss]), violation / scale)
        blocks = _working_blocks(solver, lam[0], theta, point.gradient)
        own, own_penalty = penalty.coordinates(blocks), penalty.restrict(blocks)
        steps += 1
        if steps > _STEPS + _STEPS_PER_COORDINATE * len(own) or len(own) > costs.GRAM_LIMIT:
            raise Unsolved(float(lam[0]), float(violation[0] / scale[0]))

        view, start = problem.restrict(own), theta[None, own]
        residuals = y - view.predictor(start)[0, 0]
        sizes = np.abs(residuals)
        disagreement = np.maximum(delta - slopes * np.sign(residuals), _LEAST_CURVATURE * delta)
        curvature = np.where(sizes <= delta, 1, disagreement / np.maximum(sizes, delta))
        hessian = view.design.gram(weights * curvature)
        hessian.flat[:: len(own) + 1] *= 1 + _JITTER
        batch = Batch(lam, target / 10, start, point.gradient[None, own], start)
        end = NewtonModel(hessian, own_penalty, 1).solve(batch)
        change = view.design.dot(end - start)[0]
        slopes = (residuals.clip(-delta, delta) - curvature * change).clip(-delta, delta)
        rise = (own_penalty.value(lam, end) - own_penalty.value(lam, start))[0]
        step = _best_step(residuals, change, weights, delta, rise)
        theta[own] = end[0] if step == 1 else own_penalty.clip(start + step * (end - start))[0]


def _working_blocks(solver: PathSolver, lam: float, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The active blocks and the worst KKT violators."""
    penalty = solver.penalty
    wanted = penalty.active(theta)
    excess = np.where(wanted, 0, penalty.gradient_norms(gradient, lam) - lam * penalty.thresholds)
    worst = np.argsort(-excess)[: _NEW_BLOCKS + int(_NEW_SHARE * np.count_nonzero(wanted))]
    wanted[worst[excess[worst] > 0]] = True
    return np.flatnonzero(wanted)


def _best_step(residuals: np.ndarray, change: np.ndarray, weights: np.ndarray, delta: float, rise: float) -> float:
    """The t in [0, 1] that minimises the loss of residuals − t × change, plus t × the penalty's whole `rise`."""
    weighted = weights * change

    def slope(step: float) -> float:
        return float(rise - weighted @ (residuals - step * change).clip(-delta, delta))

    # Where the slope does not start downward, the move is below the rounding error of `rise`.
    if slope(1) <= 0 or slope(0) >= 0:
        return 1.0
    knots = np.concatenate([(residuals - delta) / change, (residuals + delta) / change])
    knots = np.concatenate([[0], np.sort(knots[(knots > 0) & (knots < 1)]), [1]])
    after = bisect.bisect_left(knots, 0.0, key=slope)
    ends = knots[after - 1 : after + 1]
    return float(np.interp(0, [slope(end) for end in ends], ends))
