"""Frames as people load them, at fit and at prediction."""

import datetime
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formula_tools import design, fit, matrix, sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from shrinkpath.errors import DataError, DataWarning
from shrinkpath.formula import as_frame, column, numeric_matrix

DAYS = [datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 11)]


@pytest.mark.parametrize(
    "x",
    [
        *(pd.Series([1, None, 10], dtype=d) for d in ("Int8", "Float32", "int64[pyarrow]", "float32", object)),
        pd.Series([Decimal(1), None, Decimal(10)]),
        pd.Series([Decimal(1), None, Decimal(10)], dtype=pd.ArrowDtype(pa.decimal128(5, 2))),
        pd.Series([1.0, pd.NA, 10], dtype=object),
        pd.Series(DAYS),
        pd.Series(DAYS, dtype="date32[pyarrow]"),
        pd.to_datetime(pd.Series(DAYS)),
        pd.to_datetime(pd.Series(DAYS), utc=True),
        pd.to_timedelta(pd.Series([1, None, 10]), unit="D"),
        pl.Series([1, None, 10]),
        pl.Series([Decimal(1), None, Decimal(10)]),
        pl.Series(DAYS),
    ],
    ids=lambda x: str(x.dtype),
)
def test_numbers_and_dates_of_any_dtype(x):
    data = (pl.DataFrame if isinstance(x, pl.Series) else pd.DataFrame)({"y": [1, 2, 3], "x": x})
    assert design("y ~ .", data) == design("y ~ x", data) == {"x": [1, 10]}
    encoder = fit("y ~ .", {"y": [0, 1], "x": [0.5, 1.5]}).encoder
    assert matrix(encoder.encode(data)).tolist() == [[1], [10]]


@pytest.mark.parametrize("dtype", [object, "string", "string[pyarrow]", pd.ArrowDtype(pa.string()), "category"])
def test_text_of_any_dtype_is_a_factor(dtype):
    data = pd.DataFrame({"y": range(4), "g": pd.Series(["b", None, "a", " "], dtype=dtype)})
    assert design("y ~ .", data) == {"g[T.b]": [1, 0]}


@pytest.mark.parametrize("dtype", [object, "boolean", "bool[pyarrow]"])
def test_truth_values_are_zero_and_one(dtype):
    data = pd.DataFrame({"y": range(3), "b": pd.Series([True, None, False], dtype=dtype)})
    assert design("y ~ .", data) == {"b": [1, 0]}
    assert fit("b ~ y", data).response.tolist() == [True, False]


def test_level_order():
    values = ["B", "a", "c"]
    assert list(design("y ~ g", {"y": range(3), "g": values})) == ["g[T.B]", "g[T.c]"]
    own = pd.DataFrame({"y": range(3), "g": pd.Categorical(values, ["c", "unused", "B", "a"])})
    enum = pl.DataFrame({"y": range(3), "g": pl.Series(values, dtype=pl.Enum(["c", "unused", "B", "a"]))})
    assert design("y ~ g", own) == design("y ~ g", enum) == {"g[T.B]": [1, 0, 0], "g[T.a]": [0, 1, 0]}


@pytest.mark.parametrize(("dtype", "value"), [("int8", 100), ("int32", 100_000)])
def test_small_integers_do_not_wrap(dtype, value):
    data = pd.DataFrame({"y": [1], "a": [value], "b": [value]}, dtype=dtype)
    assert design("y ~ a:b + I(a * b)", data) == {"I(a * b)": [value**2], "a:b": [value**2]}


@pytest.mark.parametrize("term", ["x", "scale(x)", "I(x > 2)", "poly(x, 2)", "bs(x, df=3)", "cut(x, 2)", "."])
def test_a_missing_value_costs_its_own_row_alone(term):
    data = pd.DataFrame({"y": [1, 2, 3, 4], "x": [1, np.nan, 3, 5], "w": [5, 6, 7, 8]}, index=[7, 7, 7, 8])
    before = data.copy()
    frame = fit(f"y ~ {term}", data, extras={"weights": "w", "offset": np.arange(8).reshape(4, 2)})
    assert (frame.kept.tolist(), frame.missing, frame.response.tolist()) == ([0, 2, 3], {"x": 1}, [1, 3, 4])
    assert frame.extras["weights"].tolist() == [5, 7, 8]
    assert frame.extras["offset"].tolist() == [[0, 1], [4, 5], [6, 7]]
    again = frame.encoder.encode(data)
    assert (again.kept.tolist(), again.index.tolist()) == ([0, 2, 3], [7, 7, 7, 8])
    assert_array_equal(matrix(again), matrix(frame))
    pd.testing.assert_frame_equal(data, before)


def test_missing_option_and_levels_of_dropped_rows():
    data = pd.DataFrame({"y": [1, None, 3, 4], "x": [1, None, -1, 1], "g": ["a", None, "b", "c"]})
    with pytest.warns(DataWarning, match=r"2 of 4 rows.*y: 1, x: 1, log\(x\): 1, g: 1") as caught:
        assert design("y ~ log(x) + g", data, missing="warn") == {"log(x)": [0, 0], "g[T.c]": [0, 1]}
    assert len(caught) == 1
    with pytest.raises(DataError, match="'y' is missing in rows 1"):
        fit("y ~ x", data, missing="raise")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extras": {"weights": [1, 2]}}, "each of the 24 rows"),
        ({"extras": {"weights": sample().w}}, "weights is missing or infinite in rows 2, 16"),
        ({"extras": {"weights": "g"}}, "'g' must be numeric"),
        ({"missing": "omit"}, "missing must be one of"),
        ({"contrasts": "sum"}, "contrasts must be one of"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(DataError, match=message):
        fit("y ~ x", sample(), **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        *(({"y": range(3), "x": ["1", "2", bad]}, "'x' looks numeric") for bad in ("?", "n/a", "1,5", "1,200")),
        ({"y": range(3), "x": ["1", "$3", "2"]}, r"'\$3'.*factor\(x\)"),
        ({"y": [None, 1, 2], "x": ["kg", "1", "2"]}, "holds text: 'kg'"),
        ({"y": ["1.5", "?", "2"], "x": range(3)}, "'y' looks numeric"),
        ({"y": range(2), "x": ["2020-01-31", "2020-02-01"]}, "dates as text"),
        ({"y": range(12), "full name": list("abcdefghijkl")}, "- `full name`"),
        ({"y": range(2), "x": [None, None]}, "Every value of 'x' is missing"),
        ({"y": range(2), "x": [1, np.inf]}, "x is infinite in rows 1"),
        ({"y": [1, None], "x": [None, 1]}, "No row is complete"),
        ({"y": [], "x": []}, "no rows"),
        (pd.DataFrame([[1, 2, 3]], columns=["y", "x", "x"]), "duplicate column names: 'x'"),
        (np.ones((2, 2)), "from_arrays"),
        (pl.LazyFrame({"y": [1]}), "Collect"),
    ],
)
def test_untidy_frames_are_refused_with_the_cause(data, message):
    with pytest.raises(DataError, match=message):
        fit("y ~ .", data)


def test_factor_says_that_text_is_meant():
    assert design("y ~ factor(x)", {"y": range(2), "x": ["1", "?"]}) == {"factor(x)[T.?]": [0, 1]}


def test_levels_that_nearly_match_warn():
    with pytest.warns(DataWarning, match="'a', 'A', 'a '"):
        assert len(design("y ~ g", {"y": range(4), "g": ["a", "A", "a ", "b"]})) == 3


@pytest.mark.parametrize("at_fit", [[1, 2, 3], ["1", "2", "3"]])
@pytest.mark.parametrize("new", [3, 3.0, "3"])
def test_levels_match_whatever_the_dtype(at_fit, new):
    encoder = fit("y ~ g", {"y": range(3), "g": pd.Categorical(at_fit)}).encoder
    assert matrix(encoder.encode({"g": [new]})).tolist() == [[0, 1]]


def test_unseen_levels():
    data, new = {"y": range(2), "g": ["a", "b"]}, {"g": ["b", "z"]}
    with pytest.raises(DataError, match="g has 'z' in rows 1"):
        fit("y ~ g", data).encoder.encode(new)
    with pytest.raises(DataError, match="g has 7 in rows 0"):
        fit("y ~ g", data).encoder.encode({"g": [7]})
    for formula, options, row in [
        ("y ~ g", {}, [0]),
        ("y ~ g - 1", {}, [1, 0]),
        ("y ~ g", {"contrasts": "full"}, [0, 0]),
    ]:
        assert matrix(fit(formula, data, **options).encoder.encode(new, unseen="baseline"))[1].tolist() == row


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ x"])
def test_text_where_the_fit_had_numbers(formula):
    with pytest.raises(DataError, match=r"'x' must be numeric.*'\?'"):
        fit(formula, {"y": [1, 2], "x": [1, 2]}).encoder.encode({"x": ["1", "?"]})


def test_new_responses_use_the_stored_classes():
    encoder = fit("g ~ x", sample()).encoder
    assert encoder.encode({"g": ["c"], "x": [0]}, response=True).response.cat.codes.tolist() == [2]
    with pytest.raises(DataError, match="g has 'z'"):
        encoder.encode({"g": ["z"], "x": [0]}, response=True)


def test_large_data_is_stored_compactly_and_stays_out_of_the_encoder():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(3, 20_000)).T, columns=["y", "a", "b"])
    assert np.shares_memory(fit("y ~ .", data).columns.blocks[0], data.a.to_numpy())
    data["g"] = pd.Categorical(rng.integers(50, size=len(data)))
    frame = fit("y ~ g + scale(a) + I(b - b.mean())", data)
    dense, scattered = frame.columns.blocks
    assert dense.shape[1] == 2 and sparse.issparse(scattered)
    assert_array_equal(matrix(frame)[:, :49], pd.get_dummies(data.g, drop_first=True))
    assert len(pickle.dumps(frame.encoder)) < 10_000


def test_frame_helpers():
    data = pd.DataFrame({"a": [1, 2], "b": pd.array([True, None]), "c": [Decimal(1), Decimal(2)]})
    assert_array_equal(numeric_matrix(data), [[1, 1, 1], [2, np.nan, 2]])
    assert column(data, "a").tolist() == [1, 2]
    assert as_frame(sample().iloc[0]).x.tolist() == [sample().x[0]]
    with pytest.raises(DataError, match="'g' must be numeric"):
        numeric_matrix(sample())
    with pytest.raises(DataError, match="Did you mean 'a'"):
        column(data, "A")


def saved(**options):
    return sample().to_csv(**{"index": False, **options})


def read(text, **options):
    return pd.read_csv(io.BytesIO(text.encode()), **options)


@pytest.mark.parametrize(
    "text",
    [
        saved(lineterminator="\r\n"),
        "\ufeff" + saved(),
        saved(quoting=1),
        saved(na_rep="#N/A"),
        saved(float_format="%.6E"),
        saved() + ",,,,,,,\n\n",
        sample().iloc[:, ::-1].to_csv(index=False),
    ],
    ids=["crlf", "bom", "quoted", "excel-na", "scientific", "empty-rows", "column-order"],
)
def test_csv_files_that_give_the_same_design(text):
    formula = "y ~ . - k + factor(k)"
    found, expected = design(formula, read(text)), design(formula, sample())
    assert found.keys() == expected.keys()
    assert_allclose([found[name] for name in expected], list(expected.values()))


@pytest.mark.filterwarnings("error::shrinkpath.errors.DataWarning")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (saved(sep=";"), "sep="),
        (saved(sep="\t"), "sep="),
        (saved(decimal=","), "decimal="),
        (saved(na_rep="?"), "na_values="),
        (saved(na_rep="."), "na_values="),
        (saved(index=True), "index_col=0"),
        ("Results,,,,,,,\n" + saved(), "skiprows="),
        (saved() + saved(), "looks numeric"),
        (saved().replace("\n", ",\n"), "Every value of 'Unnamed: 8' is missing"),
        (saved().replace("y,", "Y ,", 1), "Did you mean 'Y '"),
    ],
    ids=lambda text: text[:12],
)
def test_csv_files_whose_fault_is_named(text, message):
    with pytest.raises((DataError, DataWarning), match=message):
        fit("y ~ .", read(text))
