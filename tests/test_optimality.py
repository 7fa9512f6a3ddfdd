"""Every returned point meets the optimality conditions, as plain NumPy computes them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_optimal, violations
from scipy import sparse
from simulate import FAMILIES, dataset, predictors, response

from shrinkpath import ElasticNet

STORAGES = [np.ascontiguousarray, np.asfortranarray, sparse.csc_array, sparse.csr_matrix]
SHAPES = [(40, 1), (60, 6), (150, 25), (30, 30), (25, 70), (40, 250)]
pytestmark = pytest.mark.filterwarnings("ignore:.*with a perfect fit")


@st.composite
def problems(draw, family):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, p = draw(st.sampled_from(SHAPES))
    X = predictors(rng, n, p, draw(st.sampled_from([0, 0.5, 0.95])), draw(st.sampled_from([1, 0.3])))
    y = response(rng, X, family, classes=draw(st.sampled_from([2, 3, 4])))
    options = {"l1_ratio": draw(st.sampled_from([1, 1, 0.5, 0.05, 0]))}
    size = draw(st.sampled_from([1, 1, 3]))
    groups = rng.permutation(p) // size
    candidates = {
        "weights": np.r_[np.ones(4), rng.integers(0, 4, n - 4)] * rng.uniform(0.5, 1.5, n),
        "offset": rng.normal(size=n) / 4,
        "penalty_factor": np.r_[1, 0, np.inf, rng.uniform(0.2, 3, p)][groups],
        "lower": rng.choice([0, -0.05, -np.inf], p),
        "upper": rng.choice([0.1, np.inf, np.inf], p),
        "standardize": False,
        "scale_response": False,
        "intercept": False,
    }
    options |= {name: value for name, value in candidates.items() if draw(st.integers(0, 3)) == 3}
    if size > 1:
        options["groups"] = groups
    if family.startswith("cox") and draw(st.booleans()):
        y, options["strata"] = np.c_[np.floor(y[:, 0] * rng.random(n) / 2), y], rng.integers(0, 2, n)
    return X, y, draw(st.sampled_from(STORAGES)), options


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_paths_are_optimal(family, data):
    X, y, storage, options = data.draw(problems(family))
    model = ElasticNet.from_arrays(storage(X), y, family=FAMILIES[family], **options)
    path = model.path(n_lambdas=data.draw(st.sampled_from([5, 30])), min_ratio=0.01)
    if path.lambdas[0] > 0:
        assert_optimal(path, X, y, family, **options)
        lam = 0.123 * path.lambdas[0]
        assert violations(X, y, [lam], path.at(lam).coef.T, family, **options) <= 1.001e-4 * lam


@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial", "mgaussian", "cox"])
def test_large_sparse_active_sets(family, l1_ratio):
    rng = np.random.default_rng(1)
    X = predictors(rng, 900, 2000, density=0.006)
    y = response(rng, np.column_stack([X[:, k::5].sum(axis=1) for k in range(5)]), family)
    options = {
        "l1_ratio": l1_ratio,
        "weights": rng.uniform(0.5, 2, 900),
        "upper": 0.5 if l1_ratio < 1 else np.inf,
    }
    path = ElasticNet.from_arrays(sparse.csc_array(X), y, family=family, **options).path(None, 12, 0.05)
    assert np.count_nonzero(path.coefs.iloc[:, -1]) > 400
    assert_optimal(path, X, y, family, **options)


@pytest.mark.parametrize("storage", STORAGES[:3])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_tall_data_on_threads(family, storage):
    X, y = dataset(family, 20_000, 50, correlation=0.5, density=0.5)
    path = ElasticNet.from_arrays(storage(X), y, family=family, threads=3).path(n_lambdas=20)
    assert_optimal(path, X, y, family, 0.5)


def test_certificate_is_the_violation_over_lambda():
    X, y = dataset("binomial", 200, 12, correlation=0.5)
    path = ElasticNet.from_arrays(X, y, family="binomial", l1_ratio=1, tol=1e-2).path()
    assert path.kkt.max() > 1e-4
    np.testing.assert_allclose(
        path.kkt, violations(X, y, path.lambdas, path.coefs, "binomial") / path.lambdas, atol=1e-9
    )


def test_the_oracle_notices_a_wrong_coefficient():
    X, y = dataset()
    path = ElasticNet.from_arrays(X, y, l1_ratio=1).path([0.1])
    assert violations(X, y, [0.1], path.coefs * 1.001) > 1e-4
