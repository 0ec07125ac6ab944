"""The Voigt profile, Bessel functions, the gamma function and tables, for the interpreter."""

import math
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.compiling import kernel
from fitkit.formula.voigt import FAR, WING_SERIES
from fitkit.kernels.elementary import exp, from_bits, inlined, loop, series, sin_cos

_STEP = 0.5  # of the trapezoidal rule, whose error is exp(-(pi/step)^2)
_MIDPOINT_WEIGHTS = np.array([2 * _STEP / math.pi * math.exp(-(((k + 0.5) * _STEP) ** 2)) for k in range(13)])
_WHOLE_WEIGHTS = np.array(
    [(2 if k else 1) * _STEP / math.pi * math.exp(-((k * _STEP) ** 2)) for k in range(13)]
)
_WING = np.array(WING_SERIES)
_ROOT_HALF, _ROOT_PI = math.sqrt(0.5), math.sqrt(math.pi)


@loop
def voigt_into(registers: Array, x: Array, sigma: Array, gamma: Array, count: int) -> None:
    """Leave the profile and its slopes by x, sigma and gamma in the last four registers."""
    value, by_x, by_sigma, by_gamma = registers[-4], registers[-3], registers[-2], registers[-1]
    first, last = count, 0
    for i in range(count):
        u, s, g = x[i], sigma[i], gamma[i]
        # Where gamma vanishes or has the wrong sign, the Gaussian shows until it underflows.
        has_core = (u * u + g * g < FAR * s * s) | ((g * s < 1e-9 * s * s) & (u * u - g * g < 1500 * s * s))
        first, last = min(first, i if has_core else count), max(last, i + 1 if has_core else 0)
        value[i], by_x[i], by_sigma[i], by_gamma[i] = _wing(u, s, g)
    # Whole vectors; unsigned, so that no index can count from the end.
    for j in range(np.uint64(first & ~7), np.uint64(min(count, (last + 7) & ~7))):
        core = _core(x[j], sigma[j], gamma[j])
        value[j], by_x[j] = value[j] + core[0], by_x[j] + core[1]
        by_sigma[j], by_gamma[j] = by_sigma[j] + core[2], by_gamma[j] + core[3]


@inlined
def _wing(x: float, sigma: float, gamma: float) -> tuple[float, float, float, float]:
    """The asymptotic series of `fitkit.formula.voigt`, or zeros near the centre."""
    distance = x * x + gamma * gamma
    inverse = 1.0 / distance
    re, im = x * inverse, -gamma * inverse
    re2, im2 = re * re - im * im, 2.0 * re * im
    s_re, s_im = sigma * sigma * re2, sigma * sigma * im2
    # Horner's rule for real coefficients at a complex point (Knuth 4.6.4).
    twice, norm = 2.0 * s_re, s_re * s_re + s_im * s_im
    high, low = _WING[0], _WING[1]
    for k in range(2, len(_WING)):
        high, low = low + twice * high, _WING[k] - norm * high
    c_re, c_im = high * s_re + low, high * s_im
    b_re, b_im = 1.0 + s_re * c_re - s_im * c_im, s_re * c_im + s_im * c_re
    a_re, a_im = 1.0 + s_re * b_re - s_im * b_im, s_re * b_im + s_im * b_re
    bend = (re * re2 - im * im2) * (c_im - b_im) + (re * im2 + im * re2) * (c_re - b_re)
    is_zero = (distance < FAR * sigma * sigma) | (inverse == 0.0)
    at_centre = np.inf if sigma == 0.0 else 0.0
    return (
        at_centre if distance == 0.0 else 0.0 if is_zero else (re * a_im + im * a_re) * (-1 / math.pi),
        0.0 if is_zero else (re2 * b_im + im2 * b_re) * (1 / math.pi),
        0.0 if is_zero else sigma * bend * (-1 / math.pi),
        0.0 if is_zero else (re2 * b_re - im2 * b_im) * (1 / math.pi),
    )


@inlined
def _core(offset: float, sigma: float, gamma: float) -> tuple[float, float, float, float]:
    """What `_wing` leaves out. Faddeeva's w(x + iy) is a trapezoidal sum plus the term of its pole.

    Of two sets of nodes, the one farther from x is taken. Each node adds a positive Lorentzian to the
    real part, which so keeps its digits however small it is.
    """
    scale = _ROOT_HALF / sigma
    x, y = offset * scale, gamma * scale
    half_steps = np.rint(x * (2 / _STEP))
    is_midpoint = half_steps == 2.0 * np.rint(0.5 * half_steps)
    difference, product = (x - y) * (x + y), 2.0 * x * y
    plain = weighted = 0.0
    for k in range(len(_WHOLE_WEIGHTS)):
        square = ((k + 0.5) * _STEP) ** 2 if is_midpoint else (k * _STEP) ** 2
        gap = difference - square
        term = (_MIDPOINT_WEIGHTS[k] if is_midpoint else _WHOLE_WEIGHTS[k]) / (gap * gap + product * product)
        plain, weighted = plain + term, weighted + term * square
    plain *= x * x + y * y

    sine, cosine = sin_cos(math.pi * (x * (2 / _STEP) - half_steps))
    growth = exp(2 * math.pi / _STEP * y)
    below_re, below_im = 1.0 + growth * cosine, growth * sine
    size = exp(-difference) * (2.0 / (below_re * below_re + below_im * below_im))
    sine, cosine = sin_cos(product)
    re, im = size * (cosine * below_re + sine * below_im), size * (cosine * below_im - sine * below_re)

    is_near = offset * offset + gamma * gamma < FAR * sigma * sigma
    re += y * (plain + weighted) if is_near else 0.0
    im += x * (plain - weighted) if is_near else 0.0
    slope_re = 2.0 * (y * im - x * re)
    slope_im = (2 / _ROOT_PI if is_near else 0.0) - 2.0 * (x * im + y * re)
    bend = -2.0 * (re + x * slope_re - y * slope_im)
    height, counts = scale * (1 / _ROOT_PI), is_near | ((y < 1e-9) & (difference < 750.0) & (sigma != 0.0))
    return (
        height * re if counts else 0.0,
        height * scale * slope_re if counts else 0.0,
        height * scale * _ROOT_HALF * bend if counts else 0.0,
        -height * scale * slope_im if counts else 0.0,
    )


@loop
def erfcx_into(out: Array, source: Array, registers: Array, count: int) -> None:
    """erfcx(u) is w(iu), which is a Voigt profile's height."""
    zero, sigma = registers[-6], registers[-5]
    for i in range(count):
        zero[i], sigma[i] = 0.0, _ROOT_HALF
    voigt_into(registers, zero, sigma, source, count)
    for i in range(count):
        u, usual = source[i], _ROOT_PI * registers[-4, i]
        out[i] = np.inf if u < -26.63 else 1 / _ROOT_PI / u if u > 1e100 else usual


def _hankel_series(order: int, parity: int) -> tuple[float, ...]:
    return tuple(
        (-1.0) ** (k // 2) * math.prod((4 * order**2 - (2 * j - 1) ** 2) / (8 * j) for j in range(1, k + 1))
        for k in range(20 + parity, -1, -2)
    )


_HANKEL_FROM = 20.0  # where its series reaches full precision
_MILLER_FROM = 52  # the order at which J_n(20) is lost in rounding
_P0, _Q0, _P1, _Q1 = (_hankel_series(order, parity) for order in (0, 1) for parity in (0, 1))


@loop
def bessel_into(out: Array, source: Array, registers: Array, count: int, order: int) -> None:
    """J0(x) for order 0, and J1(x)/x for order 1. The last two registers hold the cosine and sine of x."""
    even, odd, cosine, sine = registers[-4], registers[-3], registers[-2], registers[-1]
    # Miller's recurrence on J_n(x) * n! * (2/x)^n, scaled by J0 + 2 J2 + 2 J4 + ... = 1.
    for i in range(count):
        even[i], odd[i], out[i] = 1.0, 0.0, 1.0
    for n in range(_MILLER_FROM, 0, -2):
        upper, lower = 0.25 / (n * (n + 1)), 0.25 / (n * (n - 1))
        for i in range(count):
            square = source[i] * source[i]
            odd[i] = even[i] - square * upper * odd[i]
            even[i] = odd[i] - square * lower * even[i]
            out[i] = even[i] + square * lower * out[i]
    for i in range(count):
        out[i] = (0.5 * odd[i] if order else even[i]) / (2.0 * out[i] - even[i])
    for i in range(count):
        x, s, c = abs(source[i]), sine[i] if source[i] > 0.0 else -sine[i], cosine[i]
        inverse = 1.0 / x
        square = inverse * inverse
        zeroth = series(_P0, square) * (c + s) - inverse * series(_Q0, square) * (s - c)
        first = series(_P1, square) * (s - c) + inverse * series(_Q1, square) * (s + c)
        far, near = np.sqrt(inverse * (1 / math.pi)) * (first * inverse if order else zeroth), out[i]
        out[i] = near if x < _HANKEL_FROM else far


_scalar = kernel(internal=True, _nrt=False)
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


@_scalar
def gamma_function(x: float, logarithm: bool) -> Any:
    """`math` would raise errors at the poles and on overflow when numba is switched off."""
    if x <= 0.0 and x == np.floor(x):
        return np.inf if logarithm else 1.0 / x if x == 0.0 else np.nan
    if x > (2.5e305 if logarithm else 171.6243769563027):
        return np.inf
    return math.lgamma(x) if logarithm else math.gamma(x)


@_scalar
def digamma(x: float) -> Any:
    total = 0.0
    if x <= 0.0:
        total, x = -math.pi / np.tan(math.pi * (x - np.rint(x))), 1.0 - x
    while x < 10.0:
        total, x = total - 1.0 / x, x + 1.0
    square = 1.0 / (x * x)
    return total + np.log(x) - 0.5 / x - square * series(_DIGAMMA_SERIES, square)


@_scalar
def interpolate_into(out: Array, source: Array, program: Indices, head: int, count: int, slope: bool) -> None:
    """As np.interp, in the table whose length is in row `head` of the program."""
    first, last = head + 1, head + program[head, 1]
    row = first
    for i in range(count):
        x = source[i]
        if not from_bits(program[first, 1]) <= x < from_bits(program[last, 1]):
            end = first if x < from_bits(program[first, 1]) else last
            out[i] = x if x != x else 0.0 if slope else from_bits(program[end, 2])
            continue
        if not from_bits(program[row, 1]) <= x < from_bits(program[row + 1, 1]):
            row, beyond = first, last
            while beyond - row > 1:
                middle = (row + beyond) >> 1
                row, beyond = (middle, beyond) if from_bits(program[middle, 1]) <= x else (row, middle)
        rise = from_bits(program[row, 3])
        out[i] = rise if slope else from_bits(program[row, 2]) + rise * (x - from_bits(program[row, 1]))
