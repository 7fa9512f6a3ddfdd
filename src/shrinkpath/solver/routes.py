"""Screening, batch sizes and the quadratic model's form, chosen from the problem's shape and what has proved slow."""

from shrinkpath import costs
from shrinkpath.penalties import Penalty
from shrinkpath.solver.concave import ConcaveModel
from shrinkpath.solver.problems import Problem, RowProblem
from shrinkpath.solver.quadratic import GramSweepModel, NewtonModel, SpectralModel
from shrinkpath.solver.row_sweeps import RowSweepModel
from shrinkpath.solver.tracing import can_trace


class Routes:
    """The choices for one walk down a path. They are revised when a route proves slow."""

    def __init__(self, problem: Problem, penalty: Penalty, lambda_count: int = 1) -> None:
        self.problem = problem
        # The coordinates for each row of the Gram matrix: least-squares responses share one.
        self.shared = problem.outputs if problem.quadratic else 1
        self.spectral = penalty.is_ridge and lambda_count > costs.SPECTRAL_LAMBDAS
        # Without a ridge part or groups, one Newton step solves least squares.
        one_step = not penalty.grouped and (problem.size < costs.SMALL_LEAST_SQUARES or not penalty.has_ridge)
        self.gram_sweeps = not (problem.quadratic and (one_step or self.spectral))
        self.screens = False
        self._concave = penalty.is_concave
        self._most_for_gram = float("inf")  # coordinates
        if isinstance(problem, RowProblem):
            # Least squares on few columns does not come here: it is solved from its moments.
            wide = problem.quadratic or problem.size > costs.most_without_screening(problem.n, lambda_count)
            self.screens = wide and penalty.selects
            entries = problem.stored / max(problem.design.p, 1)
            column_groups = penalty.size > problem.outputs * penalty.count
            rows = costs.most_for_gram(problem.n, entries, column_groups, problem.outputs / self.shared)
            self._most_for_gram = rows * self.shared
        self.traces = not self.screens and can_trace(problem, penalty)
        if penalty.smooth is not None:
            self.give_up_row_sweeps()  # they have no Hessian to add the term's curvature to
        if penalty.is_concave:
            # The route decides which stationary point is reached, so it must not depend on the costs.
            self.screens = False  # the ladder has its own rule
            self.give_up_sweeps()

    def by_rows(self, size: int) -> bool:
        """Whether reading the columns costs less than a Gram matrix, for this many coordinates."""
        return size > self._most_for_gram

    def form(self, size: int, fresh_hessians: bool = False) -> type:
        """The kind of quadratic model for this many coordinates."""
        if self._concave:
            return ConcaveModel
        if self.by_rows(size):
            return RowSweepModel
        if self.gram_sweeps:
            return GramSweepModel
        if self.spectral and not fresh_hessians:
            return SpectralModel
        return NewtonModel if size <= costs.GRAM_LIMIT else GramSweepModel

    def review_screening(self, active: int) -> None:
        """Stop guessing once many coordinates are active, where a wrong guess costs sweeps or a new Hessian."""
        size = self.problem.size
        keeps_one_hessian = not (self.problem.quadratic or self.by_rows(size))
        if costs.SCREENING_GIVES_UP * active > size and (self.by_rows(active) or keeps_one_hessian):
            self.screens = False

    def give_up_gram_sweeps(self) -> None:
        self.gram_sweeps = False

    def give_up_row_sweeps(self) -> None:
        """From now on use a Gram matrix, wherever it is a fair choice."""
        self._most_for_gram = max(self._most_for_gram, costs.GRAM_CHOICE)

    def give_up_sweeps(self) -> None:
        """From now on use Newton steps, wherever they fit in memory."""
        self.gram_sweeps = False
        if isinstance(self.problem, RowProblem):
            self._most_for_gram = costs.GRAM_LIMIT

    def batch_limits(self, active: int) -> tuple[int, float]:
        """The most λ in a batch, and the share of the last solved λ that they must exceed."""
        problem = self.problem
        if self.traces:
            return costs.TRACED_BATCH, 0.0
        if problem.quadratic and not (self.gram_sweeps or self.screens or self.by_rows(active)):
            return costs.SPECTRAL_BATCH if self.spectral else costs.unguessed_batch(problem.size), 0.0
        # A wrong guess costs a new Hessian, or many passes over a large design.
        costly_guess = not problem.quadratic or (problem.stored > costs.LARGE_DESIGN and not self.gram_sweeps)
        if self.screens and costly_guess and not self.by_rows(active):
            return costs.GUESSED_BATCH, costs.GUESSED_SPAN
        return problem.batch, costs.BATCH_SPAN
