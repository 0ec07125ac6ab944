"""Arrays with about 32 digits, as sums of two doubles. `longdouble` is a mere double on some platforms."""

from typing import Any

import numpy as np

from fitkit.plugin import Array

_SPLITTER = 2.0**27 + 1


class DoubleDouble:
    __slots__ = ("high", "low")
    __array_ufunc__ = None  # so that array * DoubleDouble comes here

    def __init__(self, high: Any, low: Any = 0.0) -> None:
        self.high, self.low = high, low

    def __add__(self, other: Any) -> "DoubleDouble":
        other = _promoted(other)
        total = self.high + other.high
        seen = total - self.high
        return _normalized(total, (self.high - (total - seen)) + (other.high - seen) + (self.low + other.low))

    def __sub__(self, other: Any) -> "DoubleDouble":
        other = _promoted(other)
        return self + DoubleDouble(-other.high, -other.low)

    def __mul__(self, other: Any) -> "DoubleDouble":
        other = _promoted(other)
        product = self.high * other.high
        (a, b), (c, d) = _halves(self.high), _halves(other.high)
        error = ((a * c - product) + a * d + b * c) + b * d
        return _normalized(product, error + (self.high * other.low + self.low * other.high))

    __rmul__ = __mul__

    def sum(self, axis: int) -> "DoubleDouble":
        # Rounded to a common grid, the leading parts add up exactly; what is left is small.
        largest = np.abs(self.high).max(axis=axis, keepdims=True)
        grid = np.ldexp(1.0, np.frexp(largest * (2 * self.high.shape[axis]))[1])
        leading = (self.high + grid) - grid
        rest = (self.high - leading + self.low).sum(axis=axis)
        return DoubleDouble(leading.sum(axis=axis)) + DoubleDouble(rest)


def _promoted(number: Any) -> DoubleDouble:
    return number if isinstance(number, DoubleDouble) else DoubleDouble(number)


def _normalized(high: Array, low: Array) -> DoubleDouble:
    total = high + low
    return DoubleDouble(total, low - (total - high))


def _halves(number: Array) -> tuple[Array, Array]:
    """Two parts of 26 bits, whose products are exact."""
    scaled = _SPLITTER * number
    high = scaled - (scaled - number)
    return high, number - high
