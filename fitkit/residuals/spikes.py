"""Heavy tails, as a few points that have a level of their own (the mean-shift model of outliers)."""

from math import log

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.distributions import special
from fitkit.core.loss import robust_scale

_SIZE_PENALTY = 4.0
"""For a spike's height. With it, even among many spikes none lies within 2.5 standard deviations."""
_NEAREST = 2.5
_MOST_SHARE = 0.25
_STANDS_OUT = 3.0
"""In spreads of its neighbours. The end of a slope stands out by 2, and a corner or a peak by less."""
_BESIDE_NEIGHBOURS = 1.25
"""The neighbours are noisy too, and a point that only just counts as a spike bends no curve."""
_SAMPLE_SIZE = 2000


def penalty_for(count: Indices | int, n: int) -> Array:
    """For so many spikes among n points: for which they are, for their heights, and for having any."""
    gammaln = special().gammaln
    choices = gammaln(n + 1) - gammaln(count + 1) - gammaln(n - count + 1)
    return np.asarray(2 * choices + _SIZE_PENALTY * count + log(n))


def scale_of(residuals: Array, parameters: float) -> float:
    stride = len(residuals) // _SAMPLE_SIZE + 1
    return robust_scale(residuals[::stride], parameters / stride)


def least_spike(n: int) -> float:
    """In standard deviations, the size below which no lone spike pays its penalty."""
    return float(np.sqrt(2 * log(n) + _SIZE_PENALTY))


def spikes_in(residuals: Array, parameters: float, least_variance: float) -> Indices:
    """The points whose own levels gain most over their penalty, if any do."""
    n, sizes = len(residuals), np.abs(residuals)
    scale, dof = max(scale_of(residuals, parameters), least_variance**0.5), n - parameters
    if not sizes.max() > least_spike(n) * scale:
        return np.empty(0, np.int64)
    suspects = np.flatnonzero(sizes > _NEAREST * scale)
    suspects = suspects[np.argsort(-sizes[suspects], kind="stable")[: max(int(_MOST_SHARE * dof), 0)]]
    squares, counts = sizes[suspects] ** 2, np.arange(len(suspects) + 1)
    sizes[suspects] = 0.0
    left = sizes @ sizes + np.append(np.cumsum(squares[::-1])[::-1], 0.0)
    # Bartlett's weights make each point's gain chi-square, however few the points are.
    variances = np.maximum(left[1:] / (dof - counts[1:]), least_variance)
    gains = (dof - counts[1:] - 0.5) * np.log1p(squares / (variances * (dof - counts[1:])))
    surplus = np.append(0.0, np.cumsum(gains) - penalty_for(counts[1:], n))
    return np.sort(suspects[: int(surplus.argmax())])


def isolated(series: Array, scale: float, least_variance: float) -> Indices:
    """The points that stand out from their neighbours, alone or in pairs, as no step, kink or peak does.

    `scale` is that of a fit's residuals. Many spikes inflate it more than they do the steps between points.
    """
    sizes = np.abs(series[1:] - series[:-1])
    scale = max(min(scale, scale_of(sizes, 0) / np.sqrt(2)), least_variance**0.5)
    least = _BESIDE_NEIGHBOURS * least_spike(len(series)) * scale
    if not len(steps := np.flatnonzero(sizes > least)):
        return steps
    points = np.union1d(steps, steps + 1)
    low, high = middle_of_neighbours(series, points)
    beyond = np.maximum(series[points] - high, low - series[points])
    return np.asarray(points[beyond > np.maximum(least, _STANDS_OUT * (high - low))])


def middle_of_neighbours(series: Array, points: Indices) -> Array:
    """For each point, the middle two of the four values nearest to it."""
    places = np.clip(points, 2, len(series) - 3)[:, None] + np.arange(-2, 3)
    places = places[places != points[:, None]].reshape(-1, 4)
    return np.asarray(np.sort(series[places])[:, 1:3].T)
