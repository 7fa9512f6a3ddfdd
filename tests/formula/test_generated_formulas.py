"""Valid R gives R's model, or an error that names the construct. r/generated.R draws the formulas."""

import gzip
import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from formula_tools import R_FOLDER, fit, matrix
from numpy.testing import assert_allclose

from shrinkpath.errors import DataError, DataWarning

EXPECTED = json.loads(gzip.decompress((R_FOLDER / "generated.json.gz").read_bytes()))

# Each construct that may be refused, and what its error must say.
REFUSALS = {
    "as.numeric(f)": "factor's codes",
    "as.integer(factor(k))": "factor's codes",
    "ifelse(b, f,": "factor's codes",
    "x[1]": r"index in x\[1\]",
    "x[b]": r"index in x\[b\]",
    "quantile(x)[4]": r"index in quantile\(x\)\[4\]",
    'o > "small"': "== and != only",
    'g < "b"': "== and != only",
    "I(k %in% m)": "first argument of %in%",
    "poly(x, z)": "first argument of poly",
    "c(-1, 0, 1)": "how.many=1",
    "cut(day, 2)": "breaks written out",
    "interaction(": r"interaction\(\).*a \* b",
    "day + 1 ==": "write as.Date",
    "1:2^2": r"\^ binds tighter",
    "relevel(f, 3)": "counts levels",
}


def typed_data():
    data = pd.read_csv(
        R_FOLDER / "typed.csv",
        dtype={"s": str, "l": "boolean"},
        parse_dates=["day", "end", "stamp"],
        date_format="ISO8601",
        converters={"p": float},  # to the last bit
    )
    data["f"] = pd.Categorical(data.f, ["mid", "unused", "low", "top"])
    data["o"] = pd.Categorical(data.o, ["small", "big", "huge"], ordered=True)
    return data


DATA = typed_data()


def rank(columns):
    norms = np.linalg.norm(columns, axis=0)
    return np.linalg.matrix_rank(columns / np.where(norms > 1e-9, norms, np.inf), tol=1e-8)


def same_columns_in_any_order(ours, theirs):
    unmatched = list(theirs.T)
    for column in ours.T:
        alike = [j for j, other in enumerate(unmatched) if np.allclose(column, other, rtol=1e-8, atol=1e-9)]
        if not alike:
            return False
        del unmatched[alike[0]]
    return not unmatched


@pytest.mark.parametrize("formula", EXPECTED)
def test_the_model_is_that_of_r(formula):
    expected = EXPECTED[formula]
    if messages := [message for construct, message in REFUSALS.items() if construct in formula]:
        with pytest.raises(DataError, match="|".join(messages)):
            fit(formula, DATA)
        return
    frame = fit(formula, DATA)
    kept = np.arange(len(DATA)) if frame.kept is None else frame.kept
    assert kept.tolist() == np.delete(np.arange(len(DATA)), expected["dropped"]).tolist()
    assert frame.encoder.intercept == bool(expected["intercept"])
    assert_allclose([] if frame.offset is None else frame.offset, expected["offset"], atol=1e-9)

    ours, theirs = matrix(frame), np.transpose(expected["columns"])
    if not same_columns_in_any_order(ours, theirs):
        constant = np.ones((len(kept), expected["intercept"]))
        spanned = rank(np.hstack([constant, theirs]))
        assert ours.shape[1] < theirs.shape[1] > spanned - constant.shape[1], "only redundant columns may go"
        assert rank(np.hstack([constant, ours])) == spanned == rank(np.hstack([constant, ours, theirs]))

    with warnings.catch_warnings(action="error", category=DataWarning):
        alone = frame.encoder.encode(DATA.iloc[kept[-1:]])
    assert_allclose(matrix(alone), ours[-1:], atol=1e-10)


def test_few_formulas_are_refused():
    refused = re.compile("|".join(map(re.escape, REFUSALS)))
    assert len(EXPECTED) >= 500
    assert sum(bool(refused.search(formula)) for formula in EXPECTED) <= 0.05 * len(EXPECTED)
