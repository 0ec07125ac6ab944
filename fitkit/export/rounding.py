"""Numbers for a paper: rounded by their errors, but never so far that they draw another curve."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from math import inf

import numpy as np

from fitkit.arrays import Array

_ERROR_DIGITS, _DIGITS_WITHOUT_ERROR = 2, 3
_MOST_DIGITS = 12
"""A smaller error than these show is the arithmetic's own."""
_DIGITS_OF_A_DOUBLE = 17
_PLAIN_POWERS = range(-3, 6)
"""Other numbers are written with a power of ten."""


def exact(value: float) -> Decimal:
    return Decimal(repr(value)).normalize()


def _at(value: float, place: int) -> Decimal:
    """Rounded to a multiple of 10^place, with its trailing zeros."""
    return Decimal(round(Decimal(value).scaleb(-place))).scaleb(place)


def _significant(value: float, digits: int) -> Decimal:
    return Decimal(f"{value:.{digits - 1}e}")


def _is_shown(value: float, error: float) -> bool:
    return abs(value) * 10.0**-_MOST_DIGITS < error < inf


def by_error(value: float, error: float) -> Decimal:
    """At the second digit of the error. That is 0 for a fixed value, and NaN if there is none."""
    if _is_shown(value, error):
        return _at(value, _significant(error, _ERROR_DIGITS).adjusted() + 1 - _ERROR_DIGITS)
    if error == 0:
        return exact(value)
    return _significant(value, _MOST_DIGITS if error < inf else _DIGITS_WITHOUT_ERROR).normalize()


def faithfully(
    values: Sequence[float], errors: Sequence[float], heights_at: Callable[[Array], Array], allowed: float
) -> list[Decimal] | None:
    """Each value by its error, with further digits where the curve would move by more than `allowed`.

    Strongly correlated values need them, as do those of a polynomial in years. `heights_at` gives a row of
    heights for each row of values. None if doubles have too few digits.
    """
    rounded, whole = list(map(by_error, values, errors)), np.array([values], dtype=np.float64)
    with np.errstate(all="ignore"):
        heights = heights_at(whole)
        for _ in range(2 * _DIGITS_OF_A_DOUBLE):
            trial = np.array([rounded], dtype=np.float64)
            if np.abs(heights_at(trial) - heights).max() <= allowed:
                return rounded
            changed = np.flatnonzero(trial[0] != whole[0])
            one_at_a_time = np.where(np.arange(len(values)) == changed[:, None], trial, whole)
            moves = np.nan_to_num(np.abs(heights_at(one_at_a_time) - heights).max(axis=1), nan=inf)
            for at in changed[moves >= min(allowed / 2, moves.max(initial=0) / 2)].tolist():
                rounded[at] = _one_more_digit(values[at], rounded[at])
    return None


def _one_more_digit(value: float, rounded: Decimal) -> Decimal:
    """Or as many as it takes to change it."""
    place = int(rounded.as_tuple().exponent) - 1
    while _at(value, place) == rounded:
        place -= 1
    return _at(value, place)


def _power_of_ten(*numbers: Decimal) -> int:
    power = max((number.adjusted() for number in numbers if number), default=0)
    is_whole = len(numbers[0].as_tuple().digits) > power >= 0  # no zeros would have to be made up
    return 0 if power in _PLAIN_POWERS or is_whole else power


def written(number: Decimal) -> str:
    power = _power_of_ten(number)
    digits = f"{number.scaleb(-power):f}"
    return digits if not power else rf"{digits} \times 10^{{{power}}}".removeprefix(r"1 \times ")


def with_error(number: Decimal, error: float) -> str:
    if not _is_shown(float(number), error):
        return written(number)
    spread = _significant(error, _ERROR_DIGITS)
    power = _power_of_ten(number, spread)
    both = rf"{number.scaleb(-power):f} \pm {spread.scaleb(-power):f}"
    return rf"({both}) \times 10^{{{power}}}" if power else both
