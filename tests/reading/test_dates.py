import datetime as dt
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitkit import FitError
from fitkit.data.dates import TimeAxis
from fitkit.readers.source import Source, load_predictors

MOMENTS = [dt.datetime(2024, 1, 5, 0, 30), dt.datetime(2024, 1, 28, 12, 15), dt.datetime(2024, 3, 2, 17, 45)]


def table(cells, delimiter="\t"):
    return f"when{delimiter}v\n" + "".join(f"{cell}{delimiter}{n}.5\n" for n, cell in enumerate(cells))


def dates_in(loaded):
    [(_, data)] = loaded.curves
    return data.dates[data.names[0]].to_dates(data.x[0]).tolist()


@pytest.mark.parametrize("delimiter", ["\t", ";", "  "])
@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.000Z", "%Y/%m/%d %H:%M", "%Y%m%dT%H%M%S"),
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M", "%d-%b-%y %H:%M", "%m/%d/%y %H:%M"),
        *("%B %d, %Y %I:%M %p", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S GMT", "%Y年%m月%d日 %H:%M"),
    ],
)
def test_spellings(read, spelling, delimiter):
    assert dates_in(read(table([moment.strftime(spelling) for moment in MOMENTS], delimiter))) == MOMENTS


@pytest.mark.parametrize(
    "cells",
    [["2024-01", "2024-04"], ["Jan 2024", "April 2024"], ["2024Q1", "2024Q2"], ["1st Jan 2024", "01APR2024"]],
)
def test_months_and_quarters(read, cells):
    assert dates_in(read(table(cells, ","))) == [dt.datetime(2024, 1, 1), dt.datetime(2024, 4, 1)]


def test_a_whole_number_after_the_seconds_is_not_their_fraction(points):
    assert points("when,v\n2024-01-01 10:30:00,1000\n2024-01-02 10:30:00,1007\n")[1] == [1000, 1007]


def test_packed_dates_are_not_numbers(points):
    assert points("date,v\n20240131,1\n20240201,2\n")[0] == [0, 1]


@pytest.mark.parametrize("name", ["wavelength", "Year", "cost per month", "time (s)"])
@pytest.mark.parametrize(("first", "step"), [(1900.1, 5), (1850.05, 1), (20240101, 1), (190001, 100)])
def test_numbers_are_no_dates_unless_the_header_says_so(points, name, first, step):
    numbers = [round(first + step * n, 2) for n in range(25)]
    assert points(f"{name},v\n" + "".join(f"{number},1.5\n" for number in numbers))[0] == numbers


def test_a_date_with_a_point_may_be_a_decimal_year(points):
    content = "Date,v\n1850.05,1\n1851.05,2\n"
    with pytest.raises(FitError, match="date_format"):
        points(content)
    assert points(content, date_format="%Y.%m")[0] == [0, 365]
    assert points(content, x="Date * 1")[0] == [1850.05, 1851.05]


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize(
    "form",
    ["%Y%m%d%H%M", "%y%m%d%H%M", "%d %m %Y %Hh%M", "%Y-%j %H:%M CET", "%d%b%y:%H:%M", "%m.%d.%Y %H.%M"],
)
def test_date_format(read, form, delimiter):
    content = table([moment.strftime(form) for moment in MOMENTS], delimiter)
    assert dates_in(read(content, date_format=form)) == MOMENTS
    assert dates_in(read(content, date_format=form, where='when > "2024-01-06"')) == MOMENTS[1:]


@pytest.mark.parametrize(
    ("cells", "form", "months"),
    [
        (["Dez-65", "Jan-73"], "%b-%y", [(1965, 12), (1973, 1)]),
        (["2020.1", "2020.2", "2020.10"], "%Y.%m", [(2020, 1), (2020, 2), (2020, 10)]),
        (["2020.09", "2020.1"], "%Y.%m", [(2020, 9), (2020, 10)]),
        (["2009-10", "2010-11"], "%Y-%m", [(2009, 10), (2010, 11)]),
    ],
)
def test_months_by_date_format(read, cells, form, months):
    assert dates_in(read(table(cells), date_format=form)) == [dt.datetime(*month, 1) for month in months]


@pytest.mark.parametrize(
    ("form", "message"),
    [("%Y%m%d", "Line 4.*'2024111' is not a date"), ("%Y-%m", "does not match x"), ("%d%m", "needs a year")],
)
def test_a_date_format_that_does_not_fit(read, form, message):
    with pytest.raises(FitError, match=message):
        read(table([20240109, 20240110, 2024111]), date_format=form)


def test_new_dates_are_read_in_the_fitted_format(read, tmp_path):
    [(_, data)] = read(table([240131, 240205]), date_format="%y%m%d").curves
    for content in (b"when\n240201\n240210\n", b"when\n2024-02-01\n2024-02-10\n"):
        assert load_predictors(Source(path="new"), tmp_path, data, content)[0].tolist() == [[1, 10]]


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%d%b%Y", "%Y%m%d %H:%M", "%d/%m/%Y %H:%M"])
def test_full_years_keep_their_century(read, form):
    moments = [dt.datetime(year, 6, 15) for year in (1890, 2024, 1950)]
    assert dates_in(read(table([moment.strftime(form) for moment in moments]))) == moments


def test_iso_weeks_and_the_end_of_a_day(read):
    cells = ["2024-W05-2", "2024-01-30T24:00:00", "20240201T0630"]
    moments = [dt.datetime(2024, 1, 30), dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1, 6, 30)]
    assert dates_in(read(table(cells))) == moments


def test_dates_that_a_spreadsheet_left_as_day_numbers(read, points):
    assert dates_in(read("Date,v\n45292,1\n45293.5,2\n")) == [
        dt.datetime(2024, 1, 1),
        dt.datetime(2024, 1, 2, 12),
    ]
    assert (
        points("load,v\n45292,1\n45293,2\n")[0]
        == points("date,v\n45292,1\n45293,2\n", x="date * 1")[0]
        == [45292, 45293]
    )


@pytest.mark.parametrize("header", ["Date,Time,v", "Date Time v", "stamp v"])
def test_date_and_time_in_two_columns(read, header):
    mark = "," if "," in header else " "
    rows = "".join(f"{moment:%Y-%m-%d}{mark}{moment:%H:%M}{mark}1.5\n" for moment in MOMENTS)
    assert dates_in(read(f"{header}\n{rows}")) == MOMENTS
    assert header == "stamp v" or dates_in(read(f"{header}\n{rows}", x="date + time", y="v")) == MOMENTS


def test_zones_become_utc_across_a_clock_change(read):
    [(_, data)] = read(table(["2024-03-31T01:30+01:00", "2024-03-31T03:30+0200"])).curves
    assert data.x[0].tolist() == [0, 60]
    assert data.dates["when"].text(60) == "2024-03-31T01:30:00Z"


@pytest.mark.parametrize(
    ("cells", "message", "fix", "x"),
    [
        (
            ["01/02/2024", "01/03/2024"],
            "Line 2, column 'when': the date '01/02/2024'",
            {"date_order": "dmy"},
            [0, 29],
        ),
        (["01/02/2024", "01/03/2024"], "`date_order: mdy` for 2024-01-02", {"date_order": "mdy"}, [0, 1]),
        (["13/01/24", "14/01/24"], "ambiguous", {"date_order": "dmy"}, [0, 1]),
        (["2024-02-28", "2024-02-30", "2024-02-29"], "'2024-02-30' is not a date", {"skip_lines": 3}, [0, 1]),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], "no time zone", {"skip_lines": 3}, [0]),
        (["0:00", "1:30"], "'1:30' is ambiguous", {"clock": "m:s"}, [0, 90]),
        (["23:59:00", "00:01:00"], "pass midnight at line 3", {"clock": "h:m"}, [86340, 60]),
    ],
)
def test_doubtful_dates(points, cells, message, fix, x):
    with pytest.raises(FitError, match=re.escape(message)):
        points(table(cells))
    assert points(table(cells), **fix)[0] == x


def test_durations(points):
    assert points(table(["0:00:30", "25:00:00.5"]))[0] == [30, 90000.5]
    assert points(table(["0:00:30", "0:02:00"]), x="when / 60")[0] == [0.5, 2]


def test_where_takes_dates(read):
    assert dates_in(read(table(MOMENTS), where='when >= "2024-01-28"')) == MOMENTS[1:]


def test_new_dates_go_on_the_fitted_axis(read, tmp_path):
    [(_, data)] = read(table(MOMENTS)).curves
    for content in (b"when\n2024-01-06 12:00\n2024-02-05 00:00\n", b"6 Jan 2024 12:00\n5 Feb 2024\n"):
        assert load_predictors(Source(path="new"), tmp_path, data, content)[0].tolist() == [[1.5, 31]]


@given(st.lists(st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1)), min_size=1, max_size=4))
def test_an_axis_gives_its_dates_back(moments):
    dates = np.array(moments, dtype="M8[us]")
    axis = TimeAxis.spanning(dates)
    numbers = axis.to_numbers(dates.astype("M8[ns]"))
    assert numbers.min() >= 0
    assert np.abs(axis.to_dates(numbers) - dates).max() <= np.timedelta64(10, "us")
    assert abs(np.datetime64(axis.text(numbers[0])) - dates[0]) <= np.timedelta64(501, "ms")
