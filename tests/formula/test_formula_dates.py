"""Dates and durations inside terms, at fit and at prediction."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from formula_tools import design, fit, matrix
from numpy.testing import assert_allclose, assert_array_equal

from shrinkpath.errors import DataError


@pytest.fixture
def data():
    start = pd.to_datetime(["2020-01-01 13:17:03", "2020-01-02 23:30:00", "2020-03-05 00:00:01"])
    stay = pd.to_timedelta([48, 6, 75], unit="h")
    return pd.DataFrame({"y": [1, 2, 3], "start": start, "end": start + stay, "stay": stay}, index=[7, 7, 1])


@pytest.mark.parametrize("arrow", [False, True])
@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(stay / np.timedelta64(1, 'h'))", [48, 6, 75]),
        ("I(stay / pd.Timedelta(hours=1))", [48, 6, 75]),
        ("I((end - start) // pd.Timedelta('1D'))", [2, 0, 3]),
        ("I((end - start).dt.days)", [2, 0, 3]),
        ("I((start + stay).dt.day)", [3, 3, 8]),
        ("I(end - start)", [2, 0.25, 3.125]),
        ("floor((start + end) / 2 - as.Date('2020-01-01'))", [1, 2, 65]),
        ("I(2 * stay + 1)", [5, 1.5, 7.25]),
        ("I(stay > np.timedelta64(48, 'h'))", [0, 0, 1]),
        ("I(as.Date(start) == '2020-01-02')", [0, 1, 0]),
        ("I('2020-01-02' <= start)", [0, 1, 1]),
        ("I(start > np.datetime64('2020-01-02'))", [0, 1, 1]),
        ("I(as.Date(start) %in% c('2020-01-01', '2020-03-05'))", [1, 0, 1]),
    ],
)
def test_values_in_a_batch_and_alone(data, term, values, arrow):
    if arrow:
        stamps = pd.ArrowDtype(pa.timestamp("us"))
        data = data.astype({"start": stamps, "end": stamps, "stay": pd.ArrowDtype(pa.duration("us"))})
    frame = fit(f"y ~ {term}", data)
    assert_array_equal(matrix(frame)[:, 0], values)
    assert_array_equal(matrix(frame.encoder.encode(data.iloc[[2]])), [[values[2]]])


def test_time_zones_are_read_as_in_r(data):
    data["start"] = data.start.dt.tz_localize("America/New_York")
    terms = "I(start < '2020-01-03') + I(as.Date(start) < '2020-01-03')"
    terms += " + I(as.Date(start, tz='America/New_York') < '2020-01-03')"
    assert list(design(f"y ~ {terms}", data).values()) == [[1, 1, 0], [1, 0, 0], [1, 1, 0]]


@pytest.mark.parametrize("term", ["{}", "scale({})", "."])
@pytest.mark.parametrize(
    ("name", "new", "message", "remedy"),
    [
        ("start", [2020], 'to_datetime.column, unit="D"', lambda x: pd.to_datetime(x, unit="D")),
        ("start", ["2020-01-05"], r"now holds text.*to_datetime\(column\)", pd.to_datetime),
        ("stay", [2], 'to_timedelta.column, unit="D"', lambda x: pd.to_timedelta(x, unit="D")),
        ("stay", ["2 days"], r"to_timedelta\(column\)", pd.to_timedelta),
    ],
)
def test_new_data_of_another_kind_is_refused_with_a_remedy_that_works(data, term, name, new, message, remedy):
    encoder = fit(f"y ~ {term.format(name)}", data[["y", name]]).encoder
    with pytest.raises(DataError, match=message):
        encoder.encode({name: new})
    assert np.isfinite(matrix(encoder.encode({name: remedy(new)}))).sum() == 1
    assert encoder.encode({name: [np.nan]}).kept.tolist() == []


def test_dates_where_the_fit_had_numbers(data):
    encoder = fit("y ~ log(start)", {"y": [1, 2], "start": [2019, 2020]}).encoder
    assert_allclose(matrix(encoder.encode({"start": [2021]})), [[np.log(2021)]])
    with pytest.raises(DataError, match="held numbers at fit, but now holds dates"):
        encoder.encode(data)


def test_text_that_is_no_date_is_named(data):
    with pytest.raises(DataError, match="'1 Feb' is not a date written as year, month and day"):
        fit("y ~ I(start > '1 Feb')", data)


def test_a_number_added_to_a_time_needs_its_unit(data):
    with pytest.raises(DataError, match=r"in seconds.*start \+ pd.Timedelta\(hours=1\)"):
        fit("y ~ as.Date(start + 3600)", data)
    assert list(design("y ~ I((start + pd.Timedelta(hours=1)).dt.day)", data).values()) == [[1, 3, 5]]
