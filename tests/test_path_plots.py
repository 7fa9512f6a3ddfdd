"""Where cross-validation curves are drawn, and where their legends stand."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from simulate import dataset

from shrinkpath import ElasticNet, Lars, Lasso, Stepwise

matplotlib.use("Agg")


@pytest.mark.parametrize("p", [8, 200])
def test_the_curve_against_the_fraction(p):
    X, y = dataset(n=60, p=p)
    cv = Lasso.from_arrays(X, y).cv(3)
    norms = X.std(axis=0) @ cv.path.coefs.iloc[1:].abs().to_numpy()
    final = norms.max() if p > 60 else X.std(axis=0) @ np.abs(np.linalg.lstsq(np.c_[X, np.ones(60)], y)[0][:-1])
    curve, *_, best, _ = cv.plot(x="fraction", ax=Figure().subplots()).lines
    assert_allclose(curve.get_xydata(), np.c_[norms / final, cv.table["mean"]], atol=1e-8)
    assert best.get_xdata()[0] == pytest.approx(norms[cv.table["mean"].argmin()] / final)


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize(
    ("kind", "tuning"),
    [(Lars, {}), (Stepwise, {}), (ElasticNet, {"gamma": [0, 1]}), (Lars, {"ridge": np.arange(12) / 10})],
)
def test_a_legend_covers_nothing(kind, tuning, layout):
    figure = Figure(layout=layout)
    ax = kind.from_arrays(*dataset()).cv(3, **tuning).plot(ax=figure.subplots())
    figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    paths = [line.get_transform().transform_path(line.get_path()) for line in ax.lines]
    paths += [ax.transData.transform_path(bar) for bars in ax.collections for bar in bars.get_paths()]
    assert not any(path.intersects_bbox(box, filled=False) for path in paths)
    assert all(" = " in text.get_text() for text in ax.get_legend().get_texts())


@pytest.mark.parametrize("standardize", [True, False])
def test_a_fused_term_has_a_curve_for_each_level(standardize):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"k": np.arange(80) % 4, "x": 3 * rng.normal(size=80)})
    path = Lasso("y ~ fused(k) + x", data.assign(y=data["k"] + data["x"] + rng.normal(size=80))).path(n_lambdas=8)
    ax = path.plot(standardize=standardize, ax=Figure().subplots())
    eta = path.predict(pd.DataFrame({"k": [0, 1, 2, 3, 0], "x": [0, 0, 0, 0, 1]})).to_numpy()
    expected = dict(zip(["fused(k)[1]", "fused(k)[2]", "fused(k)[3]", "x"], eta[1:] - eta[0], strict=True))
    if standardize:
        expected["x"] *= data["x"].std(ddof=0)
    assert {text.get_text() for text in ax.texts} == expected.keys()
    for text in ax.texts:
        (line,) = (line for line in ax.lines if line.get_color() == text.get_color())
        assert_allclose(line.get_ydata(), expected[text.get_text()], atol=1e-10)
