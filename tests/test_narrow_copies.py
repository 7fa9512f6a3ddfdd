"""The float32 and 16-bit copies of a design, against NumPy; and the paths that are solved through them."""

import pickle
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_optimal, violations
from simulate import dataset

from shrinkpath import Lasso, costs, parallel
from shrinkpath.design import Design
from shrinkpath.design.slabs import Slabs
from shrinkpath.families import Binomial, Multinomial, Poisson
from shrinkpath.families.outcome import Outcome
from shrinkpath.solver.problems import RowView
from shrinkpath.solver.tridiagonal import Tridiagonal

SHAPES = [(1, 1), (7, 2), (241, 13), (1000, 48), (5003, 130)]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("vectors", [1, 5, 16])
def test_slabs_multiply_as_numpy_does(n, p, vectors, order):
    rng = np.random.default_rng(n)
    X = np.asarray(rng.normal(size=(n, p)), order=order)
    coefs = rng.normal(size=(vectors, p)) * (rng.random(p) < 0.7)
    values, weights = rng.normal(size=(vectors, n)), rng.random(n)
    with parallel.threads(2):
        slabs = Slabs.of(Design.of([X]))
        assert_allclose(slabs.dot(coefs), coefs @ X.T, atol=1e-6 * p)
        assert_allclose(slabs.tdot(values), values @ X, atol=1e-5 * n**0.5)
        assert_allclose(slabs.gram(weights), X.T * weights @ X, atol=1e-6 * n)


@pytest.mark.parametrize(("family", "outputs"), [(Binomial(), 1), (Poisson(), 1), (Multinomial(), 3)])
def test_slabs_evaluate_a_loss_with_offsets_and_idle_rows(family, outputs):
    rng = np.random.default_rng(0)
    n, p = 1501, 11
    X = rng.normal(size=(n, p))
    weights = rng.random(n) * (rng.random(n) < 0.8)
    X[weights == 0] *= 1e6  # these would overflow
    y = np.eye(max(outputs, 2))[rng.integers(max(outputs, 2), size=n)].T[:outputs]
    offset, coefs = rng.normal(size=(outputs, n)), rng.normal(size=(5 * outputs, p)) / 4
    eta = ((coefs @ X.T).reshape(5, outputs, n) + offset) * (weights > 0)
    normaliser = {Binomial: np.logaddexp(0, eta), Poisson: np.exp(eta)}.get(type(family))
    mean = np.exp(eta - normaliser) if type(family) is Binomial else np.exp(eta)
    if normaliser is None:
        normaliser = np.log(mean.sum(axis=1, keepdims=True))
        mean = np.exp(eta - normaliser)
    loss = family.likelihood(Outcome(y, weights), 1.0).row_loss
    with parallel.threads(2):
        values, products = Slabs.of(Design.of([X])).evaluate(coefs, loss, offset)
    assert_allclose(values, (normaliser[:, 0] - (y * eta).sum(axis=1)) @ weights, rtol=1e-6)
    assert_allclose(products, ((mean - y) * weights).reshape(-1, n) @ X, rtol=1e-5, atol=1e-3)


def awkward_columns(rng, n, p):
    X = rng.normal(size=(n, p)) * 10.0 ** rng.integers(-8, 8, p)
    X[:, 1] += 200 * X[:, 1].std()
    X[:, 2] = np.arange(n) == n - 1
    X[:, 3] = np.where(np.arange(n) % 2, 1, -1)
    X[:, 4] = 3
    return X


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("ones", [False, True])
@pytest.mark.parametrize(("n", "p"), [(2, 5), (7, 16), (200, 1001), (1501, 700)])
def test_estimated_products_are_within_their_stated_error(n, p, ones, order):
    rng = np.random.default_rng(p)
    X = np.asarray(awkward_columns(rng, n, p), order=order)
    columns = np.flatnonzero(X.std(axis=0) > 0) if ones else np.r_[0:4, 5:p][::-1]
    center, unit = X[: n // 2 + 1, columns].mean(axis=0), X[:, columns].std(axis=0)
    design = Design.of([X]).standardized(columns, center, 1 / unit, ones)
    # A column's own direction gives the largest product that 32 bits must hold.
    values = np.vstack([rng.normal(size=(5, n)) + 1, X[:, 2], X[:, 3], 1e-30 * X[:, 0]])
    with parallel.threads(2):
        products, errors = design.estimated_tdot(values)
    bound = np.outer(errors, design.lengths)
    matrix = design.dense()
    assert (np.abs(products - values @ matrix.T) <= bound + 1e-12 * np.abs(values) @ np.abs(matrix.T)).all()
    assert (bound <= 2e-3 * np.outer(np.linalg.norm(values, axis=1), np.linalg.norm(matrix, axis=1))).all()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_length_that_cannot_be_squared_is_unknown(unit):
    X = np.random.default_rng(0).normal(size=(9, 3)) * [1, unit, 1]
    with np.errstate(all="ignore"):
        assert np.isnan(Design.of([X]).lengths).tolist() == [False, True, False]


def test_the_coarse_copy_is_not_pickled():
    design = Design.of([np.random.default_rng(0).normal(size=(100, 100))])
    before = len(pickle.dumps(design.blocks))
    design.estimated_tdot(np.ones((1, 100)))
    assert len(pickle.dumps(design.blocks)) == before


@pytest.mark.parametrize("size", [0, 1, 2, 3, 150])
@pytest.mark.parametrize("points", [1, 4])
def test_shifted_systems_are_numpys(size, points):
    rng = np.random.default_rng(size)
    root = rng.normal(size=(size // 2 + 1, size))
    matrix, shifts, sides = root.T @ root, np.array([30, 1, 0.1, 1e-3]), rng.normal(size=(points, 2, size))
    expected = np.linalg.solve(matrix + shifts[:, None, None] * np.eye(size), sides.swapaxes(1, 2)).swapaxes(1, 2)
    assert_allclose(Tridiagonal(matrix).solve_shifted(shifts, sides), expected.reshape(8, size), rtol=1e-6, atol=1e-9)


@pytest.fixture
def calls(monkeypatch):
    """How often each copy is read. The coarse one is made however small the data, to spare the oracle."""
    monkeypatch.setattr(costs, "_LEAST_COARSE_COPY", 0)
    counts = Counter()
    for owner, method in (Design, Design.estimated_tdot), (RowView, RowView.evaluate_roughly):

        def counted(*arguments, method=method):
            counts[method.__name__] += 1
            return method(*arguments)

        monkeypatch.setattr(owner, method.__name__, counted)
    return counts


def assert_certified(path, X, y, family, l1_ratio, **options):
    """The certificate itself must be exact, not only under its tolerance."""
    assert_optimal(path, X, y, family, l1_ratio, **options)
    measured = violations(X, y, path.lambdas, path.coefs, family, l1_ratio, **options) / path.lambdas
    assert_allclose(path.kkt[10:], measured[10:], atol=1e-9)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("gaussian", {"lower": 0, "weights": np.arange(61) % 3}),
        ("binomial", {"groups": np.arange(303) % 61}),
        ("multinomial", {}),
        ("mgaussian", {}),
        ("cox", {}),
    ],
)
def test_wide_paths_are_certified_from_the_coarse_copy(calls, family, options):
    X, y = dataset(family, 61, 303)
    path = Lasso.from_arrays(X, y, family=family, **options).path(None, 20, 0.2)
    assert calls["estimated_tdot"]
    assert_certified(path, X, y, family, 1, **options)


def test_a_violator_that_rounding_hides_is_found(calls):
    rng = np.random.default_rng(0)
    X, y = dataset("gaussian", 80, 400)
    X[:, 200:] = X[:, :200] + 1e-5 * rng.normal(size=(80, 200))  # 16 bits can hardly tell these from their twins
    path = Lasso.from_arrays(X, y, tol=1e-8).path(None, 30, 0.05)
    assert calls["estimated_tdot"]
    assert (violations(X, y, path.lambdas, path.coefs) <= 1.01e-8 * path.lambdas).all()


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "multinomial", "cox"])
def test_tall_paths_step_from_the_float32_copy(calls, family):
    X, y = dataset(family, 2600, 120)
    if family == "cox":
        y[:, 0] = np.ceil(y[:, 0].argsort().argsort() / 2)
    weights = np.arange(2600) % 3
    path = Lasso.from_arrays(X, y, family=family, weights=weights).path(None, 3 if family == "cox" else 30, 0.01)
    assert calls["evaluate_roughly"]
    assert_certified(path, X, y, family, 1, weights=weights)


@pytest.mark.parametrize("unit", [1e-40, 1, 1e40])
def test_the_float32_copy_limits_neither_digits_nor_scale(unit):
    X, y = dataset("poisson", 2600, 120)
    path = Lasso.from_arrays(X, y * unit, family="poisson", tol=1e-10).path(None, 10, 0.01)
    assert (violations(X, y * unit, path.lambdas, path.coefs, "poisson") <= 2e-10 * path.lambdas).all()
