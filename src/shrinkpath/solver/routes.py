"""Screening, batch sizes and the quadratic model's form, chosen from the problem's shape and what has proved slow."""

from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import Problem, RowProblem
from shrinkpath.solver.quadratic import GramSweepModel, NewtonModel, SpectralModel
from shrinkpath.solver.row_sweeps import RowSweepModel

# Past this many columns a Gram matrix takes too much memory to be the first choice, or any choice.
GRAM_CHOICE, GRAM_LIMIT = 3500, 12_000
# Least squares this small is quicker by Newton steps than by rounds of sweeps, each of which returns to Python.
_SMALL = 120


class Routes:
    def __init__(self, problem: Problem, penalty: Penalty, lambda_count: int = 1) -> None:
        self.problem, n, size = problem, problem.n, problem.size
        self.shared = problem.outputs if problem.quadratic else 1  # coordinates for each row of the Gram matrix
        # Sweeps over dense rows take short steps on a group of columns, so they are many.
        self.dense_cost = 16 if penalty.size > problem.outputs * penalty.count else 4
        self.spectral = penalty.is_ridge and lambda_count > 8
        # Without a ridge part or groups, one Newton step solves least squares.
        linear = not penalty.grouped and (size < _SMALL or not penalty.blocks.l2.any())
        direct = problem.quadratic and (linear or self.spectral)
        self.gram_sweeps = not direct  # until they prove slow
        self.gram_up_to = 0  # coordinates, once sweeps over the rows have proved slow
        # A Hessian on every column is cheaper than guessing which ones matter, unless they are many.
        affordable = min(max(1.2 * n, 150), max(600, min(n / 30, 40 * lambda_count + 560, GRAM_CHOICE)))
        wide = problem.quadratic or size > affordable  # least squares on few columns is solved from its moments
        self.screens = isinstance(problem, RowProblem) and wide and bool(penalty.blocks.l1.any())

    def by_rows(self, size: int) -> bool:
        """Whether reading the columns costs less than a Gram matrix, for this many coordinates."""
        problem = self.problem
        if not isinstance(problem, RowProblem):
            return False
        if self.gram_up_to:
            return size > self.gram_up_to
        # A sweep reads a column twice, for half as many λ. Sparse columns make a Gram matrix slowly.
        entries = problem.stored / problem.design.p
        least = max(
            entries * (2 + self.dense_cost * entries / problem.n),
            100_000 / problem.n,
            50 * problem.outputs / self.shared,
        )
        return size > min(least, GRAM_CHOICE) * self.shared

    def form(self, size: int, careful: bool) -> type:
        """The kind of quadratic model for this many coordinates."""
        if self.by_rows(size):
            return RowSweepModel
        if self.gram_sweeps:
            return GramSweepModel
        if self.spectral and not careful:
            return SpectralModel
        return NewtonModel if size <= GRAM_LIMIT else GramSweepModel

    def give_up_sweeps(self) -> None:
        """From now on use Newton steps, wherever they fit in memory."""
        self.gram_sweeps, self.gram_up_to = False, GRAM_LIMIT

    def batch_limits(self, active: int) -> tuple[int, float]:
        """The most λ in a batch, and the share of the last solved λ that they must exceed.

        Enough to fill matrix products and hide Python's overhead, but few enough to guess for.
        """
        problem = self.problem
        if problem.quadratic and not (self.gram_sweeps or self.screens or self.by_rows(active)):
            # Nothing is guessed. Returning now and then allows Ctrl-C and an early stop.
            return 100 if self.spectral else max(8, 4_000_000 // (problem.size**2 + 1)), 0.0
        # A wrong guess costs a new Hessian, or many passes over a large design.
        costly = not problem.quadratic or (problem.stored > 1_000_000 and not self.gram_sweeps)
        if self.screens and costly and not self.by_rows(active):
            return 12 if self.gram_sweeps else 8, 0.4
        return problem.batch, 0.2
