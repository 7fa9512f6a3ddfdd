"""Ridge on wide data. The solution lies in the span of the rows, so it is found in at most n coordinates."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, solve_triangular

from shrinkpath.design import Design
from shrinkpath.kernels.blocks import Blocks
from shrinkpath.penalties import Penalty
from shrinkpath.solver.path import PathSolver, Run, Unsolved
from shrinkpath.solver.problems import Problem, RowProblem
from shrinkpath.solver.track import leading


def applies(solver: PathSolver) -> bool:
    """This route holds only until a bound is reached, so it is no use with a bound at zero."""
    problem, (_, l1, _, lower, upper) = solver.problem, solver.penalty.blocks
    if l1.any() or not (isinstance(problem, RowProblem) and lower.all() and upper.all()):
        return False
    n, p = problem.n, problem.design.p
    return bool(solver.penalised.any()) and p > 1.2 * n and n * n * p <= 3000 * problem.stored


def solve(solver: PathSolver, lambdas: np.ndarray, keep: Callable[[Run], bool]) -> None:
    """As `PathSolver.solve`. Points are certified on the original problem, which takes over if one fails."""
    problem, outputs = solver.problem, solver.problem.outputs
    assert isinstance(problem, RowProblem)
    design, ridge = problem.design, solver.penalty.by_coordinate(solver.penalty.blocks.l2)[::outputs]
    shrunk, free = ridge.nonzero()[0], (ridge == 0).nonzero()[0]
    unit = np.divide(1, ridge, out=np.zeros(design.p), where=ridge > 0)
    size = unit.sum() / problem.n  # brings the new columns near unit variance, as the solver expects
    used = (problem.outcome.weights > 0).astype(np.float64)

    # With X D⁻¹ Xᵀ = L Lᵀ, the design L under a plain ridge penalty gives the same fitted values.
    products = design.select(shrunk).row_products(unit[shrunk] / size)
    factor, pivots, rank, _ = lapack.dpstrf(products * used * used[:, None], lower=1)
    factor, pivots = np.tril(factor[:, :rank]), pivots - 1
    basis = Design.plain(np.hstack([factor[np.argsort(pivots)], design.select(free).dense().T]))
    reduced: Problem = RowProblem(basis, problem.outcome, problem.family, problem.total_weight)
    if problem.quadratic and isinstance(reduced, RowProblem):
        reduced = reduced.as_moments()
    l2, infinite = np.repeat([1 / size, 0], [rank, len(free)]), np.full(reduced.size, np.inf)
    penalty = Penalty(Blocks(np.arange(basis.p + 1) * outputs, np.zeros(basis.p), l2, -infinite, infinite), False)
    inner = PathSolver(reduced, penalty, solver.settings._replace(margin=solver.settings.margin / 8))
    inner.largest_gradient = solver.largest_gradient
    done, going = 0, True

    def expand(run: Run) -> bool:
        nonlocal done, going
        coefs = run.theta.reshape(len(run.theta), -1, outputs).transpose(0, 2, 1).reshape(-1, basis.p)
        duals = np.zeros((len(coefs), problem.n))
        duals[:, pivots[:rank]] = solve_triangular(
            factor[:rank], coefs[:, :rank].T, trans=1, lower=True, check_finite=False
        ).T
        theta = design.tdot(duals)
        theta *= unit / size
        theta[:, free] = coefs[:, rank:]
        theta = theta.reshape(-1, outputs, design.p).transpose(0, 2, 1).reshape(-1, problem.size)
        if solver.penalty.bounded:
            theta = theta.clip(solver.penalty.blocks.lower, solver.penalty.blocks.upper)
        run = solver.certify(run.lambdas, np.arange(problem.size), theta)
        count = leading(run.kkt <= solver.settings.tol)
        done, going = done + count, count == 0 or keep(run.take(slice(count)))
        return going and count == len(run.kkt)

    try:
        inner.solve(lambdas, expand)
    except Unsolved as error:
        if error.unbounded and not solver.penalty.bounded:
            raise
    if going and done < len(lambdas):
        solver.solve(lambdas[done:], keep)
