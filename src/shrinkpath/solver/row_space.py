"""Ridge on wide data. The solution lies in the span of the rows, so it is found in at most n coordinates.

With X D⁻¹ Xᵀ = L Lᵀ, the design L under a plain ridge penalty fits as X does under the ridge weights D.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from shrinkpath import costs
from shrinkpath.design import Design
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import Problem, RowProblem


class RowFactor(NamedTuple):
    """L, with a row for each row of the data and a column for each dimension of their span."""

    matrix: np.ndarray
    pivots: np.ndarray  # the rows that make a lower triangle of full rank


def row_factor(design: Design, ridge: np.ndarray, used: np.ndarray | None = None) -> RowFactor:
    """L with L Lᵀ = X diag(1 / ridge) Xᵀ, for a design without the ones. Rows outside the mask `used` are zero."""
    products = design.row_products(1 / ridge)
    if used is not None:
        products *= np.outer(used, used)
    factor, pivots, rank, _ = lapack.dpstrf(products, lower=1)
    return RowFactor(np.tril(factor[:, :rank])[np.argsort(pivots)], pivots[:rank] - 1)


def applies(problem: Problem, penalty: Penalty) -> bool:
    """This route holds only until a bound is reached, so it is no use with a bound at zero."""
    if penalty.selects or not penalty.has_ridge or penalty.smooth is not None:
        return False
    if not isinstance(problem, RowProblem) or not (penalty.lower.all() and penalty.upper.all()):
        return False
    return costs.suits_row_space(problem.n, problem.design.p, problem.stored, problem.lambda_count)


class RowSpace:
    """The reduced `problem` and `penalty`, without bounds. The columns are those of L, then the unpenalised ones."""

    def __init__(self, whole: Problem, penalty: Penalty) -> None:
        assert isinstance(whole, RowProblem)
        self.whole = whole
        ridge = penalty.ridge_weights[:: whole.outputs]
        self.shrunk = ridge.nonzero()[0]
        self.free = (ridge == 0).nonzero()[0]
        variance = (1 / ridge[self.shrunk]).sum() / whole.n
        ridge = ridge * variance  # brings the columns of L near unit variance, as the solver expects
        self.inverse_ridge = np.divide(1, ridge, out=np.zeros(len(ridge)), where=ridge > 0)
        factor = row_factor(whole.design.select(self.shrunk), ridge[self.shrunk], whole.outcome.weights > 0)
        self.pivots = factor.pivots
        self.triangle = factor.matrix[factor.pivots]
        self.rank = len(factor.pivots)
        design = Design.plain(np.hstack([factor.matrix, whole.design.select(self.free).dense().T]))
        rows = RowProblem(design, whole.outcome, whole.family, whole.total_weight)
        self.problem = rows.as_moments() if whole.quadratic else rows
        self.penalty = Penalty.ridge(np.repeat([1 / variance, 0], [self.rank, len(self.free)]), whole.outputs)

    def expand(self, theta: np.ndarray) -> np.ndarray:
        """Points of the reduced problem, in the coordinates of the whole: θ = D⁻¹ Xᵀ α, where Lᵀ α is the reduced θ."""
        whole = self.whole
        count = len(theta)
        reduced = theta.reshape(count, -1, whole.outputs).transpose(0, 2, 1).reshape(count * whole.outputs, -1)
        duals = np.zeros((len(reduced), whole.n))
        duals[:, self.pivots] = solve_triangular(
            self.triangle, reduced[:, : self.rank].T, trans=1, lower=True, check_finite=False
        ).T
        coefs = whole.design.tdot(duals)
        coefs *= self.inverse_ridge
        coefs[:, self.free] = reduced[:, self.rank :]
        return coefs.reshape(count, whole.outputs, -1).transpose(0, 2, 1).reshape(count, whole.size)

    def coordinates(self, reduced: np.ndarray) -> np.ndarray:
        """The coordinates of the whole problem that move with these of the reduced one."""
        moving = np.zeros((1, self.problem.size))
        moving[0, reduced] = 1
        return self.expand(moving)[0].nonzero()[0]
