"""What is taken for a factor, and that following a message's advice ends its complaint."""

import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from formula_tools import design, fit, matrix, sample

from shrinkpath.errors import DataError, DataWarning
from shrinkpath.formula import survey

pytestmark = pytest.mark.filterwarnings("error::shrinkpath.errors.DataWarning")

DATE_FORMATS = ["%Y-%m-%d", "%d %b %Y", "%Y-%m", "%b %Y", "%m/%d/%y", "%d.%m.%Y", "%B %d, %Y", "%m/%Y", "%b-%y"]
DATE_FORMATS += ["%d%b%Y", "%Y-%b", "%a, %d %b %Y %H:%M", "%Y/%m/%d %H:%M:%S", "%Y%m%dT%H%M", "%dth of %B %Y"]


def complaint(formula, data, **options):
    with pytest.raises((DataError, DataWarning)) as caught:
        fit(formula, data, **options)
    return str(caught.value)


@pytest.mark.parametrize("spelling", DATE_FORMATS)
def test_dates_as_text(spelling):
    text = pd.Series(pd.to_datetime(["2021-01-05", "2022-11-25"] * 10)).dt.strftime(spelling)
    data = pd.DataFrame({"y": range(20), "day": text})
    assert re.search(r"dates as text.*to_datetime.*format=.*factor\(day\)", complaint("y ~ .", data))
    assert list(design("y ~ .", data.assign(day=pd.to_datetime(text, format=spelling)))) == ["day"]
    assert len(design("y ~ factor(day)", data)) == 1


@pytest.mark.parametrize(
    "levels",
    [
        ["<20", "20-30", ">30"],
        ["<5", "10+"],
        ["<=50K", ">50K"],
        ["<1", ">1"],
        ["0", "1", "2", "3+"],
        ["<1", "1", "2", "3", ">3"],
        ["1-4", "5-9", "10-12"],
        ["1990-1999", "2000-2009"],
        ["2019-20", "2020-21"],
        ["Jan", "May", "March"],
    ],
    ids=" ".join,
)
def test_bands_are_a_factor(levels):
    assert len(design("y ~ .", {"y": range(len(levels) * 3), "g": levels * 3})) == len(levels) - 1


@pytest.mark.parametrize("values", [["<0.5", "1.2", "3.4", "2.2"], ["<5", "17", "120", "64"], ["1", "2", "3", "x"]])
def test_measurements_are_not_bands(values):
    assert "looks numeric" in complaint("y ~ .", {"y": range(4), "x": values})


@pytest.mark.parametrize(
    ("text", "advice", "option"),
    [
        ("y,x\n1,1.5\n2,?\n3,1200\n", "na_values=", {"na_values": "?"}),
        ('y,x\n1,"1,5"\n3,1200\n', "decimal=", {"decimal": ","}),
        ('y,x\n1,1.5\n3,"1,200"\n', "thousands=", {"thousands": ","}),
        ("y;x\n1;1.5\n3;1200\n", "sep=", {"sep": ";"}),
        ("Title,,\ny,x,\n1,1.5,\n3,1200,\n", "skiprows=", {"skiprows": 1, "usecols": [0, 1]}),
        (",y,x\n0,1,1.5\n1,3,1200\n", "index_col=0", {"index_col": 0}),
    ],
)
def test_advice_on_reading_a_file(text, advice, option):
    assert advice in complaint("y ~ .", pd.read_csv(io.StringIO(text)))
    assert design("y ~ .", pd.read_csv(io.StringIO(text), **option)) == {"x": [1.5, 1200]}


@pytest.mark.parametrize("name", ["code", "full name", "2020"])
@pytest.mark.parametrize("values", [list("abcdefghijkl"), [None] * 12, [[1]] * 12], ids=["id", "empty", "lists"])
def test_advice_to_leave_a_column_out(name, values):
    data = {"y": range(12), "x": range(12), name: values}
    advised = re.search(r"`(\. - (?:`.*?`|\w+))`", complaint("y ~ .", data))[1]
    assert list(design(f"y ~ {advised}", data)) == ["x"]


@pytest.mark.parametrize("values", [list("abcdefghijkl"), ["1", "2", "?"] * 4], ids=["id", "numbers"])
def test_advice_to_declare_a_factor(values):
    data = {"y": range(12), "the code": values}
    advised = re.search(r"factor\(.*?\)", complaint("y ~ `the code`", data))[0]
    assert len(design(f"y ~ {advised}", data)) == len(set(values)) - 1


@pytest.mark.parametrize("missing", ["warn", "raise"])
def test_advice_on_gaps(missing):
    advised = set(re.findall(r'missing="(\w+)"', complaint("y ~ w", sample(), missing=missing)))
    assert {option: len(matrix(fit("y ~ w", sample(), missing=option))) for option in advised} == {
        "drop": 22,
        "impute": 24,
    }
    assert "impute" not in complaint("w ~ x", sample(), missing=missing)


def test_imputing_is_not_advised_where_it_cannot_help():
    assert "impute" not in complaint("y ~ x", {"y": [None, None], "x": [1, None]})
    with pytest.raises(DataError, match="No row is complete") as caught:
        survey("y ~ .", {"y": [1, 2], "x": [1, None], "z": [None, 1]}, context={}).encoder()
    assert "impute" not in str(caught.value)


def test_a_factor_is_no_identifier_for_having_few_complete_rows():
    data = {"y": range(120), "g": list("abcdefghijkl") * 10, "x": [1] * 12 + [None] * 108}
    assert len(design("y ~ .", data)) == 12


def test_advice_on_spellings_logarithms_and_lazy_frames():
    data = pd.DataFrame({"y": range(3), "g": ["Straße", "STRASSE ", "b"], "x": [0, 1, 2]})
    assert ".str.strip().str.casefold()" in complaint("y ~ g", data)
    assert len(design("y ~ g", data.assign(g=data.g.str.strip().str.casefold()))) == 1
    assert "log1p()" in complaint("y ~ log(x)", data)
    assert design("y ~ log1p(x)", data)["log1p(x)"] == np.log1p(data.x).tolist()
    lazy = pl.from_pandas(data).lazy()
    assert "Collect" in complaint("y ~ x", lazy)
    assert design("y ~ x", lazy.collect()) == {"x": [0, 1, 2]}


@pytest.mark.parametrize(
    ("term", "advice", "followed"),
    [
        ("bs(x, df=5)", "Boundary.knots", "bs(x, knots=0, Boundary.knots=c(-3, 3))"),
        ("poly(x, 2)", "raw=TRUE", "poly(x, 2, raw=TRUE)"),
        ("cut(x, 3)", "Give the breaks", "cut(x, c(-9, 0, 9))"),
        ("I(x - mean(x))", "center()", "center(x)"),
        ("I(scale(x)^2)", "center= and scale=", "I(scale(x, center=1, scale=2)^2)"),
    ],
)
def test_advice_for_partitions(term, advice, followed):
    with pytest.raises(DataError, match=re.escape(advice)):
        survey(f"y ~ {term}", sample(), context={})
    assert survey(f"y ~ {followed}", sample(), context={}).encoder().names == list(design(f"y ~ {followed}", sample()))


@pytest.mark.parametrize(
    ("term", "advice", "followed"),
    [
        ("x^2", "I(x^2)", "I(x^2)"),
        ("x > 0", "inside I()", "I(x > 0)"),
        ("unit price", "no column 'unit'", "`unit price`"),
        ("sqr(z)", "sqrt()", "sqrt(z)"),
        ("factor(k, labels=c('a', 'b'))", "levels=", "factor(k, levels=c(1, 2), labels=c('a', 'b'))"),
        ("poly(x, z)", "Cross two calls", "poly(x, 2):poly(z, 2)"),
        ("x:offset(z)", "Add them as terms", "x + offset(z)"),
        ("x.rank()", "scale()", "scale(x)"),
    ],
)
def test_advice_on_terms(term, advice, followed):
    data = sample().assign(**{"unit price": range(24)})
    assert advice in complaint(f"y ~ {term}", data)
    assert design(f"y ~ {followed}", data)
