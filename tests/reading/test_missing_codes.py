"""A number such as -9999 is refused if it is far from the other values, and read if it is not."""

import numpy as np
import pytest

from fitkit import FitError


def table(values):
    return "t,v\n" + "".join(f"{at},{value}\n" for at, value in enumerate(values))


@pytest.mark.parametrize(
    ("readings", "code"),
    [
        *(([2.1, 3.9, 6.2, 8.3], code) for code in (-9999, -9900, -999.25, -99.9, 9999, -32768, 9.9e37)),
        ([2.1, 3.9, 6.2, 8.3], -3.4028235e38),
        (list(range(0, 16000, 500)), -9900),
        (list(range(0, 360, 10)), 999),
        ([101325, 101300, 101200], 9999),
        ([1e-3, 1, 1e3, 1e6], -9999),
        ([0, 0, 0], -999),
    ],
)
def test_a_far_code_is_refused_until_an_option_settles_it(points, readings, code):
    values = [*readings[:2], code, *readings[2:], code]
    with pytest.raises(FitError, match=r"Line 4, column 'v'.*`missing_values: .*`keep_lines: 4-`"):
        points(table(values))
    assert points(table(values), missing_values=code, missing="drop")[1] == readings
    assert points(table(values), keep_lines="4-")[1] == values


@pytest.mark.parametrize(
    "values",
    [
        [2.1, 3.9, -8731.2, 6.2, 1000],
        [5, 6, 7, 99.9],
        [1, 10, 100, 1000, 9999],
        [0.999, 9.99, 99.9, 999, 9999, 99999],
        [-1, -10, -100, -999],
        [-9999, -9950, -9900, -9870],
        [1012, 1013, 1010, 999],
        [-99, 1, 101, 201],
        np.geomspace(1, 1e35, 8).tolist(),
    ],
)
def test_outliers_wide_ranges_and_near_values_are_data(points, values):
    assert points(table(values))[1] == values


def test_a_code_in_x_or_inside_an_expression(points):
    content = table([2, 3, -9999, 4])
    for columns in ({"x": "v", "y": "t"}, {"y": "v / 10"}):
        with pytest.raises(FitError, match="missing_values: -9999"):
            points(content, **columns)


def test_rows_that_are_not_fitted_are_not_checked(points):
    content = "t,v,w\n1,2,1\n2,-9999,0\n3,4,1\n4,5,1\n"
    for option in ({"weights": "w"}, {"where": "w > 0"}):
        assert points(content, x="t", y="v", **option)[1] == [2, 4, 5]


def test_each_group_is_judged_by_its_own_values(read):
    groups = {"a": [2, 9999, 3, 4, 5, 6], "b": [9000, 9999, 12000], "c": [-9999] * 3}
    rows = "".join(f"{name},{at},{value}\n" for name in groups for at, value in enumerate(groups[name]))
    curves = read("g,t,v\n" + rows, by="g").curves
    assert [isinstance(outcome, FitError) for _, outcome in curves] == [True, False, True]


def test_a_code_among_the_controls(read):
    content = "dose,v\n0,10\n0,-9999\n1,8\n2,5\n4,2\n"
    with pytest.raises(FitError, match="missing_values: -9999"):
        read(content, normalize="dose == 0")
