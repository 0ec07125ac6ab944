"""Numbers for people: no more digits than their errors support. None stands for NaN, as in JSON."""

from decimal import Decimal
from math import floor, isfinite, isnan, log10

NO_VALUE = "-"
_MOST_DIGITS = 13


def known(number: float | None) -> float | None:
    return number if number is not None and isfinite(number) else None


def general(number: float | None, digits: int = 6) -> str:
    """For a number that has no error."""
    if number is None or isnan(number):
        return NO_VALUE
    return f"{number + 0.0:.{digits}g}"


def significant(number: float | None, digits: int) -> str:
    """Trailing zeros are kept, so that a column lines up."""
    return f"{number:#.{digits}g}".removesuffix(".") if known(number) else general(number)


def decimals(number: float | None, places: int) -> str:
    """For scores, which are compared by their differences."""
    if number is None or not abs(number) < 1e9:
        return general(number, 4)
    return f"{number:z.{places}f}"


def to_error(number: float | None, error: float | None, least_digits: int = 2) -> str:
    """Rounded at the second digit of the error, but keeping some digits of its own."""
    if number is None or not isfinite(number) or error is None or not 0 < error < float("inf"):
        return general(number)
    if number == 0:
        return "0"
    size = floor(log10(abs(number)))
    place = min(_exponent(error) - 1, _exponent(number) + 1 - least_digits)
    if size - place >= _MOST_DIGITS:
        return general(number, _MOST_DIGITS - 1)
    if -5 < size < 6 or (size > 0 and place <= 0):
        return f"{round(number, -place):.{max(0, -place)}f}"
    return f"{number:.{max(1, size - place)}e}"


def measured(value: float | None, error: float | None) -> tuple[str, str]:
    """A value and its standard error."""
    is_swamped = value is not None and error is not None and error > 10 * abs(value)
    return to_error(value, error, 2 if is_swamped else 1), to_error(known(error), error)


def plus_minus(value: float | None, error: float | None) -> str:
    """'1.235 ± 0.012' or '(1.235 ± 0.012)e-09'."""
    shown, spread = measured(value, error)
    if spread == NO_VALUE:
        return shown
    digits, _, power = shown.partition("e")
    places = len(digits.partition(".")[2])
    if power and 0 < (scaled := float(Decimal(spread).scaleb(-int(power)))) < 100 and round(scaled, places):
        return f"({digits} ± {scaled:.{places}f})e{power}"
    return f"{shown} ± {spread}"


def span(low: float | None, high: float | None, error: float | None) -> str:
    """An interval. An end that is infinite or None is open."""
    if low is not None and high is not None and isnan(low) and isnan(high):
        return NO_VALUE
    low, high = known(low), known(high)
    if low is not None and high is not None:
        error = min(known(error) or high - low, (high - low) / 2)
        return f"{to_error(low, error)} to {to_error(high, error)}"
    if high is not None:
        return f"below {to_error(high, error)}"
    return "no limits" if low is None else f"above {to_error(low, error)}"


def near_one(number: float | None) -> str:
    """R-squared, with enough digits to show how far it is from 1."""
    if number is None or not 0.99 < number < 1:
        return decimals(number, 4)
    places = 1 - _exponent(1 - number)
    return decimals(number, places if 4 < places <= 10 else 4)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NO_VALUE
    if seconds < 0.9995:
        return f"{seconds * 1000:.{2 if seconds < 0.001 else 1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def _exponent(number: float) -> int:
    """The power of ten of the first digit, after rounding to two digits."""
    return int(f"{number:.1e}".partition("e")[2])
