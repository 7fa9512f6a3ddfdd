"""fused() terms, against their columns written out and against a convex solver on the effects by level."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from shrinkpath import Lasso
from shrinkpath.design import Design
from shrinkpath.design.steps import Binned, Steps

BANDS = ["low", "mid", "high", "top"]
FORMULA = "fused(band) + z + fused(age, order=1) + region + fused(power, knots=6, monotone='increasing')"


def policies(n=600, seed=0):
    random = np.random.default_rng(seed)
    d = pd.DataFrame(
        {
            "band": pd.Categorical(random.choice(BANDS, n), BANDS, ordered=True),
            "age": random.integers(18, 28, n),
            "power": random.gamma(4, 20, n),
            "z": random.normal(size=n),
            "region": random.choice(list("abc"), n),
            "w": random.uniform(0.5, 2, n),
        }
    )
    eta = 0.6 * (d.band >= "high") + 0.1 * abs(d.age - 22) + 0.5 * (d.power > 80) + 0.2 * d.z - 0.5
    return d.assign(
        y=eta + random.normal(size=n),
        n=random.poisson(np.exp(eta)),
        hit=random.random(n) < 1 / (1 + np.exp(-eta)),
        kind=pd.cut(eta + random.normal(size=n), [-9, 0, 0.8, 9], labels=list("uvw")),
        time=random.exponential(np.exp(-eta)),
    )


def written_out(d):
    """The columns of FORMULA, and those that share each scale."""
    knots = np.sort(d.power)[np.ceil(len(d) * np.arange(1, 7) / 7).astype(int)]
    columns = [d.band >= level for level in BANDS[1:]]
    columns += [d.z, d.age, *(np.maximum(d.age - knot, 0) for knot in range(19, 27))]
    columns += [d.region == "b", d.region == "c", *(d.power >= knot for knot in knots)]
    return np.column_stack(columns).astype(float), [slice(0, 3), slice(5, 13), slice(15, 21)]


def scales(X, shared, weights):
    variance = np.cov(X.T, aweights=weights, ddof=0).diagonal().copy()
    for columns in shared:
        variance[columns] = variance[columns].mean()
    return np.sqrt(variance)


def as_plain_lasso(d, y, family, rows=slice(None)):
    X, shared = written_out(d)
    scale = scales(X[rows], shared, d.w[rows])
    lower = np.where(np.arange(21) >= 15, 0, -np.inf)
    options = {"family": family, "weights": d.w[rows].to_numpy(), "lower": lower, "standardize": False, "tol": 1e-9}
    return Lasso.from_arrays(X[rows] / scale, y[rows], **options), X / scale


def test_products_are_those_of_the_columns_written_out():
    random = np.random.default_rng(1)
    n = 203
    terms = [Binned(random.normal(size=n), np.sort(random.normal(size=7)), order) for order in (1, 0, 2, 0)]
    steps = [np.where(x >= edge, (x - edge) ** order, 0) for x, edges, order in terms for edge in edges[1:]]
    dense = random.normal(size=(n, 3))
    thin = sparse.csc_array(random.normal(size=(n, 4)) * (random.random((n, 4)) < 0.2))
    order = random.permutation(31)
    X = np.column_stack([dense, thin.toarray(), *steps])[:, order]
    raw = Design.of([dense, thin, Steps.of(terms)], order)
    weights = random.random(n) * (random.random(n) < 0.8)
    weights /= weights.sum()
    mean, deviation = raw.moments(weights)
    assert_allclose(mean, weights @ X)
    assert_allclose(deviation, np.sqrt(weights @ (X - mean) ** 2))

    scale = random.random(31)
    design = raw.standardized(np.arange(31), mean, scale, ones=True)
    X = np.column_stack([(X - mean) * scale, np.ones(n)])
    weights = random.random(n)
    choices = [
        np.arange(32),
        *(random.permutation(32)[:size] for size in (1, 1, 2, 5, 20)),
        np.append(raw.steps[0], 31),
    ]
    for columns in choices:
        for part in (design.select(columns), design.compact(columns)):
            own = X[:, columns]
            coefs, values = random.normal(size=(11, len(columns))), random.normal(size=(11, n))
            assert_allclose(part.dense(), own.T, atol=1e-12)
            assert_allclose(part.dot(coefs), coefs @ own.T, atol=1e-11)
            assert_allclose(part.tdot(values), values @ own, atol=1e-11)
            assert_allclose(part.gram(weights), own.T * weights @ own, atol=1e-10)
            assert_allclose(part.cross(design, weights), own.T * weights @ X, atol=1e-10)
            assert_allclose(design.cross(part, weights), X.T * weights @ own, atol=1e-10)
            assert_allclose(part.rows(slice(5, 60)).dot(coefs), coefs @ own[5:60].T, atol=1e-11)
            stored, center, factor = part.as_sparse()
            assert_allclose((stored.to_scipy().toarray() - center) * factor, own, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "left", "columns"),
    [
        ("gaussian", "y", "y"),
        ("poisson", "n", "n"),
        ("binomial", "hit", "hit"),
        ("multinomial", "kind", "kind"),
        ("cox", "Surv(time, hit)", ["time", "hit"]),
    ],
)
def test_the_fit_is_that_of_the_columns_written_out(family, left, columns):
    d = policies()
    model = Lasso(f"{left} ~ {FORMULA}", d, family=family, weights="w", tol=1e-9)
    assert_allclose(model.design_matrix(), written_out(d)[0])
    plain, X = as_plain_lasso(d, d[columns].astype(float) if family == "cox" else d[columns], family)
    for lam in (0.03, 0.002):
        assert_allclose(model.fit(lam).predict(d), plain.fit(lam).predict(X), atol=1e-6)
