"""missing="impute", against frames that are filled by hand."""

import dataclasses
import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from formula_tools import design, fit, matrix
from numpy.testing import assert_allclose

from shrinkpath import Lasso
from shrinkpath.errors import DataError, DataWarning
from shrinkpath.formula import survey

pytestmark = pytest.mark.filterwarnings("error::shrinkpath.errors.DataWarning")


def gappy(n=40):
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "y": random.normal(size=n),
            "x": random.uniform(1, 9, n),
            "z": random.normal(size=n),
            "g": random.choice(["a", "b", "c"], n),
            "h": random.choice(["u", "v"], n, p=[0.2, 0.8]),
            "b": pd.array(random.random(n) < 0.8, dtype="boolean"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n), unit="D"),
            "stay": pd.to_timedelta(random.integers(99, size=n), unit="h"),
        }
    )
    for name in ("x", "g", "b", "day", "stay"):
        data.loc[random.choice(n, 6, replace=False), name] = None
    return data


@pytest.mark.parametrize(
    ("terms", "marked"),
    [
        (".", ["x", "b", "day", "stay"]),
        ("x + z + g", ["x"]),
        ("log(x) + ns(x, df=3) + x:g + I(x - mean(x))", ["x"]),
        ("I(x * z) + x.clip(2, 7) + cut(x, 3) + I(g == 'a') + g.str.upper()", ["x"]),
        ("b + I(b & z > 0) + day + day.dt.month + stay", ["b", "day", "stay"]),
    ],
)
def test_the_design_is_that_of_a_frame_filled_by_hand(terms, marked):
    data = gappy()
    medians = {name: data[name].median() for name in ("x", "day", "stay")}
    by_hand = data.astype({"day": "datetime64[us]", "stay": "timedelta64[us]"}).fillna(medians | {"b": True})
    by_hand["g"] = pd.Categorical(data.g.fillna("(missing)"), ["a", "b", "c", "(missing)"])
    expected = design(f"y ~ {terms}", by_hand) | {f"is.na({name})": data[name].isna() for name in marked}
    frame = fit(f"y ~ {terms}", data, missing="impute")
    assert frame.encoder.names == list(expected)
    assert frame.encoder.terms[-len(marked) :] == list(expected)[-len(marked) :]
    assert_allclose(matrix(frame).T, list(expected.values()))
    assert data.equals(gappy())

    encoder = pickle.loads(pickle.dumps(frame.encoder))
    for row in np.flatnonzero(data.isna().any(axis=1))[::2]:
        alone = {name: np.nan if pd.isna(value) else value for name, value in data.iloc[row].items()}
        assert_allclose(matrix(encoder.encode(alone))[0], matrix(frame)[row])
    state = dataclasses.asdict(encoder.imputation)
    assert json.loads(json.dumps(state)) == state


def test_a_formula_still_sees_the_gaps():
    data = {"y": range(4), "x": [1, None, 3, 8], "z": [None, 2, 4, 6]}
    found = design("y ~ is.na(x) + x + I(is.na(x) * z) + x.fillna(0) + np.isnan(z)", data, missing="impute")
    assert list(found.values()) == [[0, 1, 0, 0], [1, 3, 3, 8], [0, 2, 0, 0], [1, 0, 3, 8], [1, 0, 0, 0], [1, 0, 0, 0]]
    assert design("y ~ is.na(x)", data, missing="impute") == {"is.na(x)": [0, 1, 0, 0]}


def test_a_column_is_filled_as_the_kind_that_the_formula_gives_it():
    data = {"y": range(3), "k": [1, None, 2], "n": ["1", "4", None], "d": [None, "1970-01-02", "1970-01-04"]}
    assert design("y ~ factor(k) + as.numeric(n) + as.Date(d)", data, missing="impute") == {
        "factor(k)[T.2]": [0, 0, 1],
        "factor(k)[T.(missing)]": [0, 1, 0],
        "as.numeric(n)": [1, 4, 2.5],
        "as.Date(d)": [2, 1, 3],
        "is.na(n)": [0, 0, 1],
        "is.na(d)": [1, 0, 0],
    }


@pytest.mark.parametrize(
    "days",
    [
        [datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 5)],
        pd.PeriodIndex(["1970-01-02", None, "1970-01-05"], freq="D"),
        pd.to_datetime(["1970-01-02", None, "1970-01-05"], utc=True).tz_convert("Asia/Tokyo").as_unit("s"),
        pd.array([datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 5)], dtype="date32[pyarrow]"),
    ],
    ids=["objects", "periods", "zoned", "arrow"],
)
def test_dates_of_any_dtype(days):
    assert design("y ~ d", {"y": range(3), "d": days}, missing="impute") == {"d": [1, 2.5, 4], "is.na(d)": [0, 1, 0]}


@pytest.mark.parametrize("terms", [".", "z + h"])
def test_new_gaps_in_columns_that_had_none(terms):
    data = gappy()[["y", "z", "h"]]
    encoder = fit(f"y ~ {terms}", data, missing="impute").encoder
    assert encoder.names == ["z", "h[T.v]"]
    assert matrix(encoder.encode({"z": [np.nan], "h": [np.nan]})).tolist() == [[data.z.median(), 1]]
    assert matrix(encoder.encode({"z": [None, 1], "h": ["u", " "]})).tolist() == [[data.z.median(), 0], [1, 1]]


def test_rows_without_a_response_weight_offset_or_stratum_are_dropped_and_teach_nothing():
    data = pd.DataFrame({"y": 1.0, "w": 1.0, "o": 0.0, "s": "a", "x": [99, 99, 99, None, 1, 2, 6]})
    for row, name in enumerate("ywos"):
        data.loc[row, name] = None
    frame = fit("y ~ . + offset(o) + strata(s)", data, missing="impute", extras={"weights": "w"})
    assert (frame.kept.tolist(), frame.encoder.names, frame.encoder.imputation.medians) == ([4, 5, 6], ["x"], [2])


def test_a_value_that_an_expression_loses_is_not_filled_silently():
    with pytest.warns(DataWarning, match=r"Dropped 1 of 4 rows.*'log\(x\)' has no value"):
        assert fit("y ~ log(x)", {"y": range(4), "x": [-1, None, 2, 3]}, missing="impute").kept.tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", [float, object, "string", "datetime64[ns]", "boolean"])
def test_an_empty_column_gets_no_coefficient(dtype):
    data = gappy()[["y", "z"]].assign(e=pd.Series([None] * 40, dtype=dtype))
    expected = Lasso("y ~ z", data).fit(at=0.01).predict(data)
    assert_allclose(Lasso("y ~ .", data, missing="impute").fit(at=0.01).predict(data.assign(e="text")), expected)


def test_functions_of_an_empty_column_are_left_out():
    with pytest.warns(DataWarning, match=r"'log\(e\)'.* left out"):
        assert list(design("y ~ z + log(e) * z + ns(e, df=2)", gappy().assign(e=np.nan), missing="impute")) == ["z"]


def test_a_wide_frame_travels_as_one_block():
    random = np.random.default_rng(1)
    values = np.where(random.random((30, 300)) < 0.1, np.nan, random.normal(size=(30, 300)))
    frame = fit("y ~ .", pd.DataFrame(values).assign(y=1.0), missing="impute")
    gaps = np.isnan(values)
    filled = np.where(gaps, np.nanmedian(values, axis=0), values)
    assert_allclose(matrix(frame), np.hstack([filled, gaps[:, gaps.any(axis=0)]]))
    assert len(frame.columns.blocks) == 1 and not frame.encoder.imputation.fills


def test_a_column_of_folds_keeps_the_filled_rows():
    data = gappy().assign(fold=np.arange(40) % 4)
    by_name = Lasso("y ~ x + g", data, missing="impute").cv(folds="fold")
    by_value = Lasso("y ~ x + g", data, missing="impute").cv(folds=data.fold.to_numpy())
    pd.testing.assert_series_equal(by_name.at("min").coef, by_value.at("min").coef)


def test_partitions_are_refused_with_a_remedy_that_works():
    dd = pytest.importorskip("dask.dataframe")
    with pytest.raises(DataError, match=r"medians.*fillna.*median_approximate"):
        survey("y ~ x", gappy(), context={}, missing="impute")
    data = dd.from_pandas(gappy(), npartitions=2)
    filled = data.fillna({"x": data["x"].median_approximate().compute(), "g": "none"})
    assert "g[T.none]" in Lasso("y ~ x + g", filled, missing="raise").fit(at=0.1).coef
