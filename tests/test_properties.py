"""Closed forms, and changes to the data that must not change the fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from simulate import FAMILIES, dataset

from shrinkpath import ElasticNet, Lasso, Ridge

SEEDS = st.integers(0, 10**6)
MIXES = st.sampled_from([1, 0.5, 0])
LAMBDAS = [0.2, 0.03]
few = settings(max_examples=8)


def path_of(X, y, family, l1_ratio, **options):
    model = ElasticNet.from_arrays(X, y, family=FAMILIES[family], l1_ratio=l1_ratio, tol=1e-8, **options)
    return model.path(LAMBDAS)


# Efron's rule counts tied rows, so there a weight is not a repeat.
@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "cox"])
@few
@given(seed=SEEDS, l1_ratio=MIXES)
def test_weights_equal_repeated_rows(family, seed, l1_ratio):
    X, y = dataset(family, seed=seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(X))
    repeated = path_of(X.repeat(counts, axis=0), y.repeat(counts, axis=0), family, l1_ratio)
    weighted = path_of(X, y, family, l1_ratio, weights=counts * 0.37)
    assert_allclose(weighted.coefs, repeated.coefs, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@few
@given(seed=SEEDS, l1_ratio=MIXES, p=st.sampled_from([8, 700]))
def test_sparse_equals_dense(family, seed, l1_ratio, p):
    X, y = dataset(family, 100, p, seed, density=0.2)
    assert_allclose(
        path_of(sparse.coo_array(X), y, family, l1_ratio).coefs, path_of(X, y, family, l1_ratio).coefs, atol=1e-6
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "poisson"])
@few
@given(seed=SEEDS, l1_ratio=MIXES, p=st.sampled_from([8, 200]))
def test_rescaling_columns_changes_no_prediction(family, seed, l1_ratio, p):
    X, y = dataset(family, p=p, seed=seed)
    moved = (X + 7) * 10 ** np.random.default_rng(seed).uniform(-6, 6, p)
    assert_allclose(
        path_of(moved, y, family, l1_ratio).predict(moved), path_of(X, y, family, l1_ratio).predict(X), atol=1e-6
    )


@pytest.mark.parametrize("shape", [(100, 10), (40, 40), (30, 400)])
@pytest.mark.parametrize("lambdas", [[0.5], np.logspace(10, -2, 25)], ids=["one", "many"])
@pytest.mark.parametrize("scale_response", [True, False])
def test_ridge_equals_its_closed_form(shape, lambdas, scale_response):
    X, y = dataset("gaussian", *shape, correlation=0.6)
    Z, (n, p) = (X - X.mean(axis=0)) / X.std(axis=0), shape
    coefs = Ridge.from_arrays(X, y, scale_response=scale_response).path(lambdas).coefs
    for lam in lambdas:
        ridge = lam / (y.std() if scale_response else 1)
        slopes = np.linalg.solve(Z.T @ Z / n + ridge * np.eye(p), Z.T @ y / n) / X.std(axis=0)
        assert_allclose(coefs[lam], np.r_[y.mean() - X.mean(axis=0) @ slopes, slopes], rtol=1e-6, atol=1e-9)


@settings(max_examples=30)
@given(seed=SEEDS, l1_ratio=MIXES, p=st.sampled_from([1, 10, 190]), correlation=st.sampled_from([0, 0.999]))
def test_no_penalty_is_least_squares(seed, l1_ratio, p, correlation):
    X, y = dataset("gaussian", 250, p, seed, correlation=correlation)
    expected = np.linalg.lstsq(np.c_[np.ones(250), X], y)[0]
    assert_allclose(ElasticNet.from_arrays(X, y, l1_ratio=l1_ratio).fit(0).coef, expected, rtol=1e-8, atol=1e-9)


def test_orthogonal_columns_are_soft_thresholded():
    rng = np.random.default_rng(0)
    X = np.linalg.qr(np.c_[np.ones(50), rng.normal(size=(50, 6))])[0][:, 1:] * np.sqrt(50)
    y = X @ [3, -2, 1, 0.5, 0, 0] + rng.normal(size=50)
    z = X.T @ y / 50
    assert_allclose(Lasso.from_arrays(X, y).fit(0.7).coef[1:], np.sign(z) * np.maximum(abs(z) - 0.7, 0), atol=1e-12)


def test_an_excluded_column_is_a_deleted_one():
    X, y = dataset(p=4)
    excluded = Lasso.from_arrays(X, y, penalty_factor=[2, np.inf, 1, 0.5]).path()
    deleted = Lasso.from_arrays(X[:, [0, 2, 3]], y, penalty_factor=[2, 1, 0.5]).path()
    assert_allclose(excluded.lambdas, deleted.lambdas)
    assert_allclose(excluded.coefs.drop("x1"), deleted.coefs, atol=1e-10)


def test_two_classes_are_binomial():
    X, y = dataset("binomial")
    binomial, multinomial = (path_of(X, y, family, 1).coefs for family in ("binomial", "multinomial"))
    assert_allclose(multinomial.loc[1], binomial / 2, atol=1e-7)
    assert_allclose(multinomial.loc[0], -binomial / 2, atol=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", [(20_000, 60), (150, 9000)])
def test_thread_count_does_not_matter(family, shape):
    X, y = dataset(family, *shape)
    one, four = (path_of(X, y, family, 1, threads=count).coefs for count in (1, 4))
    assert_allclose(one, four, atol=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial", "mgaussian", "cox"])
@settings(max_examples=15)
@given(seed=SEEDS, l1_ratio=MIXES, levels=st.sampled_from([3, 40]), data=st.data())
def test_formula_and_arrays_agree(family, seed, l1_ratio, levels, data):
    rng, n = np.random.default_rng(seed), 2000 if levels > 3 else 150
    X, y = dataset(family, n, 3, seed)
    codes, full = rng.permutation(n) % levels, data.draw(st.booleans())
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(g=[f"L{code:02}" for code in codes])
    frame = frame.join(pd.DataFrame(y).add_prefix("y")).assign(w=rng.uniform(0.5, 2, n), o=rng.normal(size=n) / 5)
    left = {"cox": "Surv(y0, y1)", "mgaussian": "cbind(y0, y1, y2)"}.get(family, "y0")
    dummies = np.eye(levels)[codes][:, 0 if full else 1 :]
    design = np.c_[X[:, 0], dummies, X[:, 1] ** 2, X[:, 0] * X[:, 2]]
    in_term = np.r_[False, np.ones(dummies.shape[1], bool), False, False]
    pairs = {
        "weights": ("w", frame["w"]),
        "offset": ("o", frame["o"]),
        "penalty_factor": ({"g": 0.5, "I(b^2)": 0}, np.r_[1, np.full(dummies.shape[1], 0.5), 0, 1]),
        "lower": ({"g": -0.01}, np.where(in_term, -0.01, -np.inf)),
        "upper": (0.3, 0.3),
        "groups": ("terms", np.where(in_term, -1, np.arange(len(in_term)))),
        "standardize": (False, False),
        "scale_response": (False, False),
    }
    chosen = {name: pair for name, pair in pairs.items() if data.draw(st.booleans())}
    model = ElasticNet(
        f"{left} ~ a + g + I(b^2) + a:c",
        frame,
        family=family,
        l1_ratio=l1_ratio,
        tol=1e-8,
        contrasts="full" if full else "treatment",
        **{name: pair[0] for name, pair in chosen.items()},
    )
    arrays = path_of(design, y, family, l1_ratio, **{name: pair[1] for name, pair in chosen.items()})
    assert_allclose(model.path(LAMBDAS).coefs, arrays.coefs, atol=2e-6)
    expected = arrays.predict(design, offset=frame["o"] if "offset" in chosen else None)
    assert_allclose(model.path(LAMBDAS).predict(frame), expected.reshape(n, -1), rtol=1e-5, atol=1e-5)
