"""Whether a series holds a peak or a wave, which passes for lag-1 noise but is none.

Each is a likelihood-ratio test: the best such shape in lag-1 noise, against lag-1 noise alone. Both have
their own best correlation, as a shape that is left in the noise raises the correlation that hides it.
"""

from collections.abc import Iterator
from itertools import chain
from math import exp, log, sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.residuals.correlation import leaves_a_curve

_FEWEST_POINTS = 24
"""Fewer have no room for the narrowest peak."""
_CORRELATIONS = np.sin(np.linspace(0, np.pi / 2, 24, endpoint=False))[:, None]
_NARROWEST, _WIDEST_SHARE, _WIDER = 3, 0.125, 1.5
"""The peaks' half widths, in points. A narrower one is a spike, and a wider one a swing of the noise."""
_FEWEST_CYCLES = 3
"""Fewer are as like a swing of the noise as a wave."""
_CHANCE = 12.0
"""Beyond 2 ln m, for the choice among m shapes. Lag-1 noise gains so much in about 1 series of 100."""


def has_a_feature(series: Array) -> bool:
    n, series = len(series), series - series.mean()
    # A correlation that does not pay BIC's penalty stands in for nothing.
    if n < _FEWEST_POINTS or series[1:] @ series[:-1] <= sqrt(log(n) / n) * (series @ series):
        return False
    # Slow and fast swings have opposite effects on the further lags, which may cancel in the whole.
    if any(map(leaves_a_curve, np.array_split(series, 2))):
        return True
    squares = _whitened(series @ series, 2 * (series[1:] @ series[:-1]))
    squares -= _CORRELATIONS**2 * (series[0] ** 2 + series[-1] ** 2)
    determinants = (1 - _CORRELATIONS**2) ** (-1 / n)
    # One large shock leaves a peak in the noise after it, so a shape must explain more than that does.
    shocks = ((series[1:] - _CORRELATIONS * series[:-1]) ** 2).max(axis=1, keepdims=True)

    def least(explained: Array | float) -> float:
        return float(((squares - explained) * determinants).min())

    return any(
        least(explained) < min(least(0.0) * exp(-(2 * log(count) + _CHANCE) / (n - 4)), least(shocks))
        for count, explained in chain(_peaks(series), [(n / 2, _waves(series))])
    )


def _whitened(own: Array | float, lagged: Array | float) -> Array:
    """For each correlation, the product of two series' innovations, from theirs at lags 0 and ±1."""
    return np.asarray((1 + _CORRELATIONS**2) * own - _CORRELATIONS * lagged)


def _peaks(series: Array) -> Iterator[tuple[float, Array]]:
    """For each width: how many triangles fit, and the squares explained at each correlation and place."""
    n, width = len(series), _NARROWEST
    twice_summed = np.cumsum(np.cumsum(np.append([0.0, 0.0], series)))
    while width <= _WIDEST_SHARE * n:
        products = twice_summed[2 * width :] - 2 * twice_summed[width:-width] + twice_summed[: -2 * width]
        triangle, step = width - np.abs(np.arange(-width, width + 1.0)), width // 3
        length = _whitened(triangle @ triangle, 2 * (triangle[1:] @ triangle[:-1]))
        length -= (1 - _CORRELATIONS) ** 2 * triangle.sum() ** 2 / n  # the part that the mean has taken
        yield n / width, _whitened(products[1:-1:step], (products[:-2] + products[2:])[::step]) ** 2 / length
        width = round(width * _WIDER)


def _waves(series: Array) -> Array:
    """The same for a sine wave of each frequency, from the periodogram at half steps."""
    n = len(series)
    powers = 2 * np.abs(np.fft.rfft(series, 2 * n)) ** 2 / n
    cycles = slice(2 * _FEWEST_CYCLES, n // 2)  # a faster wave makes neighbours unlike
    return np.asarray(powers[cycles] * _whitened(1.0, 2 * np.cos(np.pi * np.arange(n + 1)[cycles] / n)))
