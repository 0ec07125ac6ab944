"""Whether neighbours in a series have like residuals, and whether those are noise or a curve."""

from math import inf, log, sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.core.covariance import MOST_CORRELATION, orthonormal
from fitkit.core.distributions import NORMAL, beyond_f
from fitkit.core.objective import Objective
from fitkit.core.series import Series, series_of
from fitkit.data.columns import Data
from fitkit.residuals.standardized import Residuals

_FEWEST_DOF = 8
"""Among fewer places, any misfit looks like a correlation near 1."""
_LEAST_CORRELATION, _LEAST_EXCESS = 0.05, 1.1
"""Each adds a tenth to a variance. Less changes nothing, however certain it is."""
_CORRELATIONS = MOST_CORRELATION * np.sin(np.linspace(-np.pi / 2, np.pi / 2, 201))
_WIDE_SWINGS = 0.7
_FEWEST_INDEPENDENT = 10
"""Correlated noise that nobody stated must be worth so many independent points. Slower swings are trend."""
_MOST_DRIFT = 1.2
"""In the sum of squares."""
_SLOW_AMONG_FEW = 0.55
"""A lag-1 correlation that even ten independent residuals seldom reach."""
_MOST_BIAS = 0.25
"""With more parameters for each point, the correlation of the residuals is too erratic to correct."""
_LAGS = 6
_FURTHER_LAGS, _LEAST_FURTHER = 20.0, 0.14
"""What five more lags gain from lag-1 noise once in 1,000; and the least that they gain for each point from
a smooth curve in independent noise. Real series that are not quite lag-1 gain less."""


def _places(residuals: Residuals) -> tuple[Series, Array, int] | None:
    """The series, the orthonormal rows of its places, and their degrees of freedom."""
    if (series := series_of(residuals.data)) is None:
        return None
    sums = series.sums(residuals.rows)
    sums = sums if series.starts is None else orthonormal(sums)
    return series, sums, sums.shape[1] - len(sums) + 1


def lag_one(residuals: Residuals) -> tuple[float, float]:
    """The lag-1 correlation beyond what the fit itself leaves, and its variance under independent noise.

    These are Durbin and Watson's exact moments. A likelihood ratio would be misled by weights that follow y.
    """
    if (found := _places(residuals)) is None or found[2] < 2 or not found[1][-1].any():
        return 0.0, 0.0
    series, sums, dof = found
    neighbours, halves = np.zeros_like(sums), series.is_linked / 2
    neighbours[:, 1:] = sums[:, :-1] * halves
    neighbours[:, :-1] += sums[:, 1:] * halves
    products = sums @ neighbours.T
    fitted, trace = products[:-1, :-1], float(products[:-1, :-1].trace())
    squares = halves.sum() - 2 * np.einsum("ij,ij", neighbours[:-1], neighbours[:-1]) + (fitted**2).sum()
    variance = 2 * (dof * squares - trace**2) / (dof**2 * (dof + 2))
    return float(products[-1, -1] / (sums[-1] @ sums[-1])) + trace / dof, max(float(variance), 0.0)


def correlation_p_value(residuals: Residuals) -> float:
    """Against independent points: by the lag-1 correlation, and by an error that replicates share."""
    if (found := _places(residuals)) is None or found[2] < _FEWEST_DOF:
        return 1.0
    (correlation, variance), (_, sums, dof) = lag_one(residuals), found
    is_alike = correlation > _LEAST_CORRELATION and variance > 1e-12
    p_value = NORMAL.cdf(-correlation / sqrt(variance)) if is_alike else 1.0
    if (within_dof := residuals.dof - dof) < dof:
        return p_value
    between = float(sums[-1] @ sums[-1])
    ratio = between / dof * within_dof / max(residuals.rss - between, 1e-300)
    return 2 * min(p_value, beyond_f(ratio, dof, within_dof) if ratio > _LEAST_EXCESS else 1.0)


def serial_gain(
    series: Series, residuals: Array, least_variance: float, is_stated: bool
) -> tuple[float, int, int]:
    """The fall in deviance under the best lag-1 correlation, and under an error that replicates share.

    With it come how many values that takes, and how many independent residuals are left.
    `least_variance` is that among replicates, which is 0 where rows were entered twice.
    """
    sums, n, total = series.sums(residuals), len(residuals), float(residuals @ residuals)
    most = _most_unstated(len(sums))
    rho = _CORRELATIONS if is_stated else _CORRELATIONS[(_CORRELATIONS >= 0) & (most >= _CORRELATIONS)]
    if not len(rho):
        return 0.0, 1, n
    later, earlier, links = sums[1:], sums[:-1], series.is_linked.sum()
    if links < len(later):
        later, earlier = later * series.is_linked, earlier * series.is_linked
    changes = rho * (rho * (later @ later + earlier @ earlier) - 2 * (later @ earlier)) / (1 - rho**2)
    determinants = links * np.log1p(-(rho**2))
    if not series.has_replicates:
        return float((-n * np.log(np.maximum(1 + changes / total, 1e-300)) - determinants).max()), 1, n
    places, values = len(sums), 1 + (np.abs(rho) > 1e-9)
    within = max(float(np.sum((residuals - series.spread(sums)) ** 2)) / (n - places), least_variance)
    between = (sums @ sums + changes) / places
    gains = n * log(total / n) - places * np.log(between) - (n - places) * log(within) - determinants
    # What is new at each place includes the replicates' own error.
    gains[~(between * (1 - rho**2) > within)] = -inf
    best = int(np.argmax(gains - values * log(n)))
    return (float(gains[best]), int(values[best]), places) if gains[best] > 0 else (0.0, 1, n)


def has_strayed(data: Data, fitted: Array, least_squares: Array) -> bool:
    """Whether correlated noise has let a curve drift from the points, as one of the wrong form does."""
    own, least = (Objective().weigh(data, data.y - one) for one in (fitted, least_squares))
    return bool(own @ own > _MOST_DRIFT * (least @ least))


def _most_unstated(places: int) -> float:
    return (places - _FEWEST_INDEPENDENT) / (places + _FEWEST_INDEPENDENT)


def leaves_a_trend(series: Array, parameters: float = 0.0) -> bool:
    """Whether residuals swing more slowly than any noise that nobody stated.

    Each parameter that was fitted has lowered their correlation by about 1/n.
    """
    n = len(series)
    least = max(_most_unstated(n), _SLOW_AMONG_FEW - min(parameters / n, _MOST_BIAS))
    return bool(series[1:] @ series[:-1] > least * (series @ series))


def leaves_a_curve(series: Array) -> bool:
    """Whether residuals swing widely, and much as a smooth curve in independent noise does."""
    is_wide = bool(series[1:] @ series[:-1] >= _WIDE_SWINGS * (series @ series))
    return is_wide and is_unlike_lag_one(series, _LEAST_FURTHER)


def is_unlike_lag_one(series: Array, least_gain: float = 0.0) -> bool:
    """Whether earlier lags tell of a residual too, by a clear gain in deviance of so much for each point."""
    if len(series) < 4 * _LAGS:
        return False
    windows = np.lib.stride_tricks.sliding_window_view(series, _LAGS + 1)
    # With the lags from the nearest back and then the value, each adds its own square to what is explained.
    parts = np.asarray(np.linalg.qr(np.roll(windows[:, ::-1], -1, axis=1), mode="r"))[:, -1] ** 2
    least = max(_FURTHER_LAGS / (len(windows) - _LAGS), least_gain)
    return bool(parts[1:].sum() > parts[-1] * np.exp(least))
