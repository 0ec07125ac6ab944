import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitkit.report.numbers import decimals, duration, measured, near_one, plus_minus, span


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (1.23456, 0.0123, ("1.235", "0.012")),
        (12345.6, 340, ("12350", "340")),
        (1.23456, 0.0996, ("1.23", "0.10")),
        (2.3456e-9, 1.2e-11, ("2.346e-09", "1.2e-11")),
        (6.02214e23, 3e20, ("6.0221e+23", "3.0e+20")),
        (1_700_000_123.456, 0.25, ("1700000123.46", "0.25")),
        (5.04, 12000, ("5.0", "12000")),
        (0.1 + 0.2, 1e-17, ("0.3", "1.0e-17")),
        (0.0, 0.5, ("0", "0.50")),
        (1.23456789, None, ("1.23457", "-")),
        (1.23456789, math.nan, ("1.23457", "-")),
        (None, None, ("-", "-")),
    ],
)
def test_a_value_has_the_digits_that_its_error_supports(value, error, shown):
    assert measured(value, error) == shown


@given(st.floats(-1e300, 1e300), st.floats(1e-300, 1e300))
def test_rounding_never_moves_a_value_by_more_than_a_twentieth_of_its_error(value, error):
    shown, spread = measured(value, error)
    assert abs(float(shown) - value) <= max(0.053 * error, 1e-11 * abs(value))
    assert float(spread) == pytest.approx(error, rel=0.051)
    assert len(shown) <= 20


@given(st.floats() | st.none(), st.floats() | st.none(), st.floats() | st.none())
def test_any_number_can_be_shown(first, second, third):
    assert all(
        [
            *measured(first, second),
            plus_minus(first, second),
            span(first, second, third),
            near_one(first),
            decimals(first, 1),
        ]
    )


def test_a_value_and_its_error_share_their_last_place_and_their_power():
    assert plus_minus(-0.92, 1.4) == "-0.9 ± 1.4"
    assert plus_minus(1.0912e-7, 1.04e-8) == "(1.09 ± 0.10)e-07"
    assert plus_minus(1.2e-17, 0.5) == "1.2e-17 ± 0.50"


def test_an_interval_says_where_it_has_no_end():
    assert span(0.9512, 1.0488, 0.025) == "0.951 to 1.049"
    assert span(0.0031, 512.3, 40) == "0.0031 to 512"
    assert span(0.52, None, 0.1) == span(0.52, math.inf, 0.1) == "above 0.52"
    assert span(None, 0.52, 0.1) == "below 0.52"
    assert span(None, None, 0.1) == "no limits"


def test_r_squared_is_not_rounded_up_to_one():
    assert [near_one(value) for value in (0.5, 0.9951, 0.99999951)] == ["0.5000", "0.9951", "0.99999951"]


def test_durations():
    assert [duration(seconds) for seconds in (0.00012, 0.0234, 3.21, 600)] == [
        "0.12 ms",
        "23 ms",
        "3.2 s",
        "10.0 min",
    ]
