"""Each way of solving is reached by the data that it is for, and ends at the optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_optimal, violations
from scipy import signal, sparse
from simulate import dataset, predictors, response

from shrinkpath import ElasticNet, Ridge, costs
from shrinkpath.design import Design
from shrinkpath.solver import couplings, quadratic, row_sweeps
from shrinkpath.solver.tracing import Tracer
from shrinkpath.solver.working_set import WorkingSet

pytestmark = pytest.mark.filterwarnings("ignore:.*with a perfect fit")


@pytest.fixture
def used(monkeypatch):
    """The names of the quadratic models, once for each time that they are minimised."""
    names = []
    for model in quadratic.GramSweepModel, quadratic.NewtonModel, quadratic.SpectralModel, row_sweeps.RowSweepModel:

        def solve(self, batch, original=model.solve):
            names.append(type(self).__name__.removesuffix("Model"))
            return original(self, batch)

        monkeypatch.setattr(model, "solve", solve)

    def follow(self, *arguments, original=Tracer.follow):
        found = original(self, *arguments)
        names.append("Tracer" if found else "Tracer gave up")
        return found

    monkeypatch.setattr(Tracer, "follow", follow)
    return names


@pytest.mark.parametrize(
    ("family", "n", "p", "density", "options", "route"),
    [
        ("gaussian", 300, 150, 1, {"l1_ratio": 1}, "Newton"),
        ("gaussian", 300, 150, 1, {"l1_ratio": 0}, "Spectral"),
        ("mgaussian", 300, 150, 1, {"l1_ratio": 0}, "Spectral"),
        ("gaussian", 300, 150, 1, {"l1_ratio": 0.3, "lower": -0.02}, "GramSweep"),
        ("gaussian", 60, 900, 1, {"l1_ratio": 0.2}, "GramSweep"),
        ("mgaussian", 60, 900, 1, {"l1_ratio": 0.5}, "GramSweep"),
        ("mgaussian", 200, 90, 1, {"l1_ratio": 1, "groups": np.arange(90) // 4}, "GramSweep"),
        ("binomial", 900, 320, 1, {"l1_ratio": 1, "groups": np.arange(320) // 40}, "GramSweep"),
        ("binomial", 300, 100, 1, {"l1_ratio": 1, "groups": np.arange(100) // 40}, "Tracer"),
        ("multinomial", 300, 20, 1, {"l1_ratio": 0.5, "lower": -0.1}, "Tracer"),
        ("gamma", 300, 20, 1, {"l1_ratio": 0}, "Tracer"),
        ("poisson", 8000, 10, 0.02, {"l1_ratio": 1}, "Tracer"),
        ("gaussian", 200, 3000, 0.02, {"l1_ratio": 0}, "Spectral"),
        ("mgaussian", 60, 700, 1, {"l1_ratio": 1, "upper": 0.05}, "GramSweep"),
        ("cox", 900, 30, 1, {"l1_ratio": 0.5}, "GramSweep"),
        ("poisson", 3000, 300, 0.003, {"l1_ratio": 0.5}, "RowSweep"),
        ("gaussian", 1500, 600, 0.01, {"l1_ratio": 1, "groups": np.arange(600) // 3, "lower": -0.1}, "RowSweep"),
        ("binomial", 40, 4000, 1, {"l1_ratio": 0, "lower": 0}, "RowSweep"),
    ],
)
def test_route(used, family, n, p, density, options, route):
    X, y = dataset(family, n, p, correlation=0.5 * density, density=density)
    path = ElasticNet.from_arrays(X if density == 1 else sparse.csc_array(X), y, family=family, **options).path()
    assert route in used
    assert_optimal(path, X, y, family, **options)


@pytest.mark.parametrize("family", ["gaussian", "mgaussian", "binomial"])
def test_newton_steps_take_over_from_slow_sweeps(used, family, monkeypatch):
    monkeypatch.setattr(costs, "suits_tracing", lambda *shape: False)
    rng = np.random.default_rng(0)
    X = signal.lfilter([1], [1, -0.9995], rng.normal(size=(200, 1130)))[:, -130:]
    y = response(rng, X, family)
    path = ElasticNet.from_arrays(X, y, family=family, l1_ratio=0.99).path(None, 30, 1e-5)
    assert (used[0], used[-1]) == ("GramSweep", "Newton")
    assert_optimal(path, X, y, family, 0.99)


def test_screening_ends_once_many_columns_are_active(monkeypatch):
    sizes = []

    def solve(self, *arguments, original=WorkingSet.solve, **options):
        sizes.append(len(self.coordinates))
        return original(self, *arguments, **options)

    monkeypatch.setattr(WorkingSet, "solve", solve)
    X, y = dataset("binomial", 900, 700)
    path = ElasticNet.from_arrays(X, y, family="binomial", l1_ratio=0.1).path(None, 30, 0.003)
    assert sizes[0] < 200
    assert sizes[-1] == 701
    assert_optimal(path, X, y, "binomial", 0.1)


def test_batches_take_over_where_the_tracer_gives_up(used, monkeypatch):
    follow = Tracer.follow
    # No step can reach a target of zero.
    monkeypatch.setattr(Tracer, "follow", lambda self, lambdas, targets, warm: follow(self, lambdas, 0 * targets, warm))
    X, y = dataset("poisson", 200, 20)
    assert_optimal(ElasticNet.from_arrays(X, y, family="poisson").path(), X, y, "poisson", 0.5)
    assert used[:2] == ["Tracer gave up", "GramSweep"]


def test_responses_that_share_a_gram_matrix_may_pass_the_limit_on_its_size():
    rng = np.random.default_rng(0)
    X = predictors(rng, 400, 130)
    y = response(rng, X, "mgaussian", classes=100)
    path = ElasticNet.from_arrays(X, y, family="mgaussian", upper=0.1).path([1, 0.1])
    assert_optimal(path, X, y, "mgaussian", 0.5, upper=0.1)
    least_squares = np.linalg.lstsq(np.c_[np.ones(400), X], y)[0]
    assert_allclose(ElasticNet.from_arrays(X, y, family="mgaussian").fit(0).coef, least_squares, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-60, 1, 1e60])
@pytest.mark.parametrize("density", [1, 0.01])
def test_single_precision_limits_neither_digits_nor_scale(density, unit):
    X, y = dataset("gaussian", 1000, 300, density=density)
    path = ElasticNet.from_arrays(sparse.csc_array(X), y * unit, tol=1e-10).path(None, 10, 0.01)
    assert (
        violations(X, y, path.lambdas / unit, path.coefs / unit, "gaussian", 0.5) <= 2e-10 * path.lambdas / unit
    ).all()


def test_a_working_set_reaches_any_size_in_a_few_rounds(monkeypatch):
    sizes, solve = [], WorkingSet.solve
    monkeypatch.setattr(
        WorkingSet, "solve", lambda self, *a, **k: sizes.append(len(self.blocks)) or solve(self, *a, **k)
    )
    X, y = dataset("gaussian", 30, 6000)
    path = ElasticNet.from_arrays(X, y, l1_ratio=1e-5).path([30.0])
    assert max(sizes) > 5000
    assert len(sizes) < 25
    assert_optimal(path, X, y, "gaussian", 1e-5)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_wide_ridge_whose_bounds_bind_partway(family):
    X, y = dataset(family, 30, 200)
    bound = Ridge.from_arrays(X, y, family=family).path().coefs.iloc[1:, 50].max()
    path = Ridge.from_arrays(X, y, family=family, upper=bound).path()
    at_bound = (path.coefs.iloc[1:] == bound).any()
    assert at_bound.iloc[-1]
    assert not at_bound.iloc[40]
    assert_optimal(path, X, y, family, 0, upper=bound)


def test_many_classes_need_no_product_for_each_pair(monkeypatch):
    monkeypatch.setattr(couplings, "_pair_by_pair", None)
    monkeypatch.setattr(costs, "PIECE", 20_000)  # so that the rows come in several parts
    X, y = np.random.default_rng(0).normal(size=(300, 3)), np.arange(300) % 60
    path = ElasticNet.from_arrays(X, y, family="multinomial").path([0.005])
    assert_optimal(path, X, y, "multinomial", 0.5)


def test_products_of_mixed_blocks():
    rng = np.random.default_rng(0)
    parts = [predictors(rng, 50, 4, density=0.3), predictors(rng, 50, 3), predictors(rng, 50, 5, density=0.3)]
    order, center, scale, weights = rng.permutation(12), *rng.uniform(1, 2, (2, 12)), rng.random(50)
    design = Design.of([sparse.csc_array(parts[0]), parts[1], sparse.csc_array(parts[2])], order)
    design = design.standardized(np.arange(12), center, scale, ones=True)
    full = np.c_[(np.hstack(parts)[:, order] - center) * scale, np.ones(50), rng.normal(size=(50, 2))]
    expected, dense = full.T * weights @ full, np.flatnonzero((order >= 4) & (order < 7))
    assert_allclose(design.gram_beside(full[:, 13:].T, weights), expected)
    for some in (np.arange(5, 13), dense):
        assert_allclose(design.select(some).cross(design, weights), expected[some, :13])
        assert_allclose(design.cross(design.select(some), weights), expected[:13, some])
    kept = np.r_[12, dense, 13, 14]
    assert_allclose(design.select(kept[:-2]).gram_beside(full[:, 13:].T, weights), expected[np.ix_(kept, kept)])
