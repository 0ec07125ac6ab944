"""exp, log, sin and cos over arrays, written so that the compiler vectorises them.

numba calls the C library one number at a time, which would be most of a fit's time. These are
accurate to about one unit in the last place, and leave unusual arguments to the C library.
"""

import math
from typing import Any

import numpy as np

from fitkit.arrays import Array
from fitkit.compiling import kernel

_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which the low bits then hold
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
_LOG_SERIES = tuple(2 / k for k in range(21, 1, -2))
_SIN_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, 0, -1))
_COS_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, 0, -1))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
SMALLEST_NORMAL, LARGEST = 2.2250738585072014e-308, 1.7976931348623157e308


loop = kernel(internal=True, _nrt=False, fastmath={"contract"})
inlined = kernel(internal=True, _nrt=False, fastmath={"contract"}, forceinline=True)


@inlined
def bits_of(value: float) -> Any:
    return np.float64(value).view(np.int64)


@inlined
def from_bits(bits: int) -> Any:
    return np.int64(bits).view(np.float64)


@inlined
def series(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@inlined
def exp(x: float) -> Any:
    x = 710.0 if x > 710.0 else x
    vanishes = x < -745.0
    x = 0.0 if vanishes else x  # underflowing products are very slow on some processors
    shifted = x * 1.4426950408889634 + _ROUNDER
    doublings = shifted - _ROUNDER
    rest = x - doublings * _LOG2_HIGH - doublings * _LOG2_LOW
    near_one = 1.0 + (rest + rest * rest * series(_EXP_SERIES, rest))
    # Two factors, as one power of 2 cannot reach both ends of the range.
    exponents = bits_of(shifted) - _ROUNDER_BITS + 2046
    half = (exponents & 0xFFFF) >> 1
    result = near_one * from_bits(half << 52) * from_bits((exponents - half) << 52)
    return 0.0 if vanishes else result


@loop
def exp_into(out: Array, source: Array, count: int) -> None:
    for i in range(count):
        out[i] = exp(source[i])


@loop
def log_into(out: Array, source: Array, count: int) -> None:
    unusual = 0
    for i in range(count):
        x = source[i]
        unusual += 0 if (x >= SMALLEST_NORMAL) & (x <= LARGEST) else 1
        # x = 2^doublings * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
        offset = bits_of(x) + (0x3FF0000000000000 - _ROOT_HALF_BITS)
        doublings = from_bits(((offset >> 52) & 0xFFF) + _ROUNDER_BITS) - (_ROUNDER + 1023.0)
        f = from_bits((offset & 0xFFFFFFFFFFFFF) + _ROOT_HALF_BITS) - 1.0
        s = f / (2.0 + f)
        tail = s * s * series(_LOG_SERIES, s * s)
        out[i] = doublings * _LOG2_HIGH + (f - (s * (f - tail) - doublings * _LOG2_LOW))
    if unusual:
        for i in range(count):
            if not (source[i] >= SMALLEST_NORMAL and source[i] <= LARGEST):
                out[i] = np.log(source[i])


@loop
def log_base_into(out: Array, source: Array, count: int, is_ten: bool) -> None:
    """log10 or log2. The C library gives those near a whole number, so that log10(1000) is 3."""
    log_into(out, source, count)
    scale, whole = 0.4342944819032518 if is_ten else 1.4426950408889634, 0
    for i in range(count):
        out[i] *= scale
        whole += 1 if _is_nearly_whole(out[i]) else 0
    if whole:
        for i in range(count):
            if _is_nearly_whole(out[i]):
                out[i] = np.log10(source[i]) if is_ten else np.log2(source[i])


@inlined
def _is_nearly_whole(value: float) -> bool:
    return abs(value - ((value + _ROUNDER) - _ROUNDER)) < 1e-12


@inlined
def sin_cos(x: float) -> tuple[float, float]:
    """For x up to a million."""
    shifted = x * 0.6366197723675814 + _ROUNDER
    turns = shifted - _ROUNDER
    rest = x - turns * _HALF_PI[0] - turns * _HALF_PI[1] - turns * _HALF_PI[2]
    square = rest * rest
    sine = rest + rest * square * series(_SIN_SERIES, square)
    cosine = 1.0 + square * series(_COS_SERIES, square)
    quadrant = bits_of(shifted)
    first, second = cosine if quadrant & 1 else sine, sine if quadrant & 1 else cosine
    return -first if quadrant & 2 else first, -second if (quadrant + 1) & 2 else second


@loop
def sin_into(out: Array, source: Array, count: int, quarter_turns: int) -> None:
    """sin(source + quarter_turns * pi/2), so that 1 gives the cosine."""
    unusual = 0
    for i in range(count):
        x = source[i]
        unusual += 0 if abs(x) < 1e6 else 1
        sine, cosine = sin_cos(x)
        out[i] = cosine if quarter_turns else sine
    if unusual:
        for i in range(count):
            if not abs(source[i]) < 1e6:
                out[i] = np.cos(source[i]) if quarter_turns else np.sin(source[i])
