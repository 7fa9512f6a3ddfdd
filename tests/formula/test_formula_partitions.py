"""An encoder learnt partition by partition is the one learnt in memory."""

import functools
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from formula_tools import fit, matrix, sample
from numpy.testing import assert_allclose

from shrinkpath import Lasso
from shrinkpath.errors import DataError, DataWarning
from shrinkpath.formula import Survey, survey


def surveyed(formula, data, **options):
    """Partitions that are empty, hold one row, hold one incomplete row, or lack a level."""
    parts = [data.iloc[a:b] for a, b in [(0, 0), (0, 1), (1, 2), (2, 3), (3, 12), (12, 12), (12, 24)]]
    surveys = [survey(formula, part, context={}, **{"missing": "drop", **options}) for part in parts]
    return functools.reduce(Survey.merge, pickle.loads(pickle.dumps(surveys)))


@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ .",
        "g ~ h * factor(k) + w",
        "scale(y) ~ scale(x):h + center(w) + scale(log(z), center=FALSE)",
        "y ~ relevel(h, 'v') + C(g, contr.sum) + cut(z, c(0, 1, 2, 3, 4)) + ifelse(x > 0, 'up', 'down')",
        "y ~ poly(x, 2, raw=TRUE) + ns(w, knots=0, Boundary.knots=c(-2, 2)) + x.clip(0, 1) + offset(log(z))",
    ],
)
def test_partitions_give_the_in_memory_encoder(formula, categorical):
    data = sample()
    if categorical:
        data["g"] = pd.Categorical(data.g, ["c", "unused", "a", "b"])
    whole, encoder = fit(formula, data), surveyed(formula, data).encoder()
    again = encoder.encode(data, response=True)
    assert encoder.names == whole.encoder.names
    assert_allclose(matrix(again), matrix(whole), atol=1e-12)
    pd.testing.assert_series_equal(again.response, whole.response)


def test_missing_values_are_counted_over_all_partitions():
    with pytest.warns(DataWarning, match=r"2 of 24 rows.*w: 2") as caught:
        surveyed("y ~ w", sample(), missing="warn").encoder()
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("term", "remedy"),
    [
        ("bs(x, df=5)", "Boundary.knots"),
        ("poly(x, 2)", "raw=TRUE"),
        ("cut(x, 3)", "Give the breaks"),
        ("I(x - mean(x))", "Compute it first"),
        ("I(x - x.mean())", "Compute it first"),
        ("I(scale(x)^2)", "center= and scale="),
    ],
)
def test_state_that_does_not_add_up_is_refused_even_without_rows(term, remedy):
    with pytest.raises(DataError, match=f"partitioned data.*{remedy}"):
        survey(f"y ~ {term}", sample().iloc[:0], context={})


def test_partitions_must_agree_on_dtypes():
    numbers, text = (survey("y ~ .", {"y": [1], "x": [x]}, context={}) for x in (1, "a"))
    with pytest.raises(DataError, match=r"dtypes \('x'\)"):
        numbers.merge(text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("partitioned", [True, False])
def test_cut_warns_of_new_rows_only(partitioned):
    frame = pd.DataFrame({"x": np.arange(60.0), "y": np.arange(60) % 2, "k": np.arange(60) % 3})
    data = dd.from_pandas(frame, 3) if partitioned else frame
    fitted = Lasso("y ~ cut(x, c(5, 20, 50))", data, family="binomial", frequency="k", missing="drop").fit(0)
    with pytest.warns(DataWarning, match="no interval for 0"):
        fitted.predict(frame.iloc[:10])
