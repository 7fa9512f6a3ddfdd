"""Penalties with a smooth term, at the solver's level, against stationarity conditions in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from simulate import FAMILIES, dataset

from shrinkpath.design import Design
from shrinkpath.kernels.blocks import Blocks
from shrinkpath.penalties import FixedRidge, Penalty, concave
from shrinkpath.solver.path import PathSolver, Settings
from shrinkpath.solver.points import NoFiniteFit
from shrinkpath.solver.problems import RowProblem

TOL = 1e-6
SHAPES = {"tall": (400, 25), "wide": (80, 400)}
# The slope of each penalty at |θ| = t, where its threshold is `level` and the loss has curvature v.
SLOPES = {
    "mcp": lambda level, t, v: np.maximum(level - v * t / 3, 0),
    "scad": lambda level, t, v: np.minimum(level, np.maximum(3.7 * level - v * t, 0) / 2.7),
    "fixed ridge": lambda level, t, v: level + 2 * t * (level > 0),
}


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    with np.errstate(all="ignore"):
        yield


class Case:
    """Standardised columns and an intercept. With `extras`: unequal factors, a ridge part and an upper bound."""

    def __init__(self, kind, family, X, y, extras=False):
        n, p = X.shape
        self.kind, self.family, self.y = kind, family, y
        self.X = np.c_[(X - X.mean(axis=0)) / X.std(axis=0), np.ones(n)]
        self.v = 1.0 if family == "gaussian" else y.mean() * (1 - y.mean())
        self.l1 = np.r_[np.linspace(0, 2, p) if extras else np.ones(p), 0]
        self.l2 = self.l1 * (0.1 if extras else 0)
        self.upper = np.r_[np.full(p, 0.3 if extras else np.inf), np.inf]
        penalty = Penalty(Blocks(np.arange(p + 2), self.l1, self.l2, np.full(p + 1, -np.inf), self.upper), extras)
        if kind == "fixed ridge":
            penalty = penalty.with_smooth(FixedRidge(2.0 * (self.l1 > 0)))
        else:
            penalty = getattr(concave, kind.upper()).applied(
                penalty, 3 if kind == "mcp" else 3.7, self.v, (0.01 if n < p else 1e-4) ** (1 / 99)
            )
        problem = RowProblem(Design.of([self.X]), FAMILIES[family].outcome(y, np.ones(n)), FAMILIES[family], n)
        settings = Settings(TOL, np.zeros(1), 1.0, 1.0, True)
        self.solver = PathSolver(problem, penalty, settings)
        self.lambda_max = self.solver.entry_lambda(penalty.thresholds)
        self.grid = self.lambda_max * (0.01 if n < p else 1e-4) ** (np.arange(100) / 99)

    def solve(self, lambdas):
        """The points up to any separation."""
        points = []

        def keep(segment):
            theta = np.zeros((len(segment.lambdas), len(self.l1)))
            theta[:, segment.coordinates] = segment.theta
            points.extend(theta)
            return True

        self.runaways = None
        try:
            self.solver.solve(np.array(lambdas), keep)
        except NoFiniteFit as error:
            self.runaways = error.coordinates
        return np.array(points)

    def violation(self, lam, theta):
        eta = self.X @ theta
        gradient = self.X.T @ ((eta if self.family == "gaussian" else special.expit(eta)) - self.y) / len(eta)
        slope = SLOPES[self.kind](lam * self.l1, np.abs(theta), self.v)
        residual = gradient + lam * self.l2 * theta + slope * np.sign(theta)
        residual = np.where(theta >= self.upper, np.maximum(residual, 0), residual)
        return np.where(theta == 0, np.abs(gradient) - slope, np.abs(residual)).max()


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("kind", SLOPES)
def test_every_point_is_stationary(kind, family, shape, extras):
    case = Case(kind, family, *dataset(family, *SHAPES[shape], correlation=0.5), extras)
    lambdas = case.grid[:70]
    path = case.solve(lambdas)
    may_separate = family == "binomial" and shape == "wide" and kind != "fixed ridge" and not extras
    assert len(path) > 15 if may_separate else len(path) == 70
    assert np.count_nonzero(path[-1]) > 5
    for lam, theta in zip(lambdas, path, strict=False):
        assert case.violation(lam, theta) <= 1.01 * TOL * lam


@pytest.mark.parametrize("kind", SLOPES)
def test_value_gradient_and_curvature_agree(kind):
    case = Case(kind, "binomial", *dataset("binomial", 50, 30))
    penalty = case.solver.penalty
    theta, lambdas, steps = np.linspace(0.01, 2.5, 31), np.full(31, 0.1), 1e-4 * np.eye(31)
    above, here, below = (penalty.value(lambdas, theta + sign * steps) for sign in (1, 0, -1))
    assert_allclose((above - below) / 2e-4, SLOPES[kind](0.1 * case.l1, theta, case.v), atol=1e-8)
    assert_allclose((above - 2 * here + below) / 1e-8, penalty.curvature(0.1, theta).diagonal(), atol=1e-4)


def test_orthogonal_columns_give_firm_thresholding():
    rng = np.random.default_rng(0)
    X = np.linalg.qr(np.c_[np.ones(60), rng.normal(size=(60, 12))])[0][:, 1:] * 60**0.5
    z = np.linspace(-2, 2, 12)
    theta = Case("mcp", "gaussian", X, X @ z).solve([0.5])[0, :-1]
    assert_allclose(theta, np.where(np.abs(z) > 1.5, z, 1.5 * np.sign(z) * np.maximum(np.abs(z) - 0.5, 0)), atol=1e-6)


def test_a_path_ends_where_coefficients_on_the_flat_part_run_away():
    X, _ = dataset("binomial", 100, 6)
    case = Case("mcp", "binomial", X, (X[:, 2] > np.median(X[:, 2])).astype(float))
    assert len(case.solve(case.grid)) < 20
    assert case.runaways.tolist() in ([2], [2, 6])


@pytest.mark.parametrize("kind", SLOPES)
def test_lambda_zero(kind):
    X, y = dataset("binomial", 200, 6)
    if kind == "fixed ridge":  # which keeps the fit finite
        y = (X[:, 0] > np.median(X[:, 0])).astype(float)
    case = Case(kind, "binomial", X, y)
    theta = case.solve([0.05, 0.0])[1]
    case.l1 = case.l1 * 1e-300
    assert case.violation(1, theta) < 1e-10
