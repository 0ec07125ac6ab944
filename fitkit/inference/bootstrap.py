"""Refits of simulated data: the fitted curve, plus noise like the fit's own."""

from math import sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.core.objective import series_order
from fitkit.errors import FitError
from fitkit.inference.distributions import NORMAL
from fitkit.inference.estimate import Estimate, Refit
from fitkit.plugin import Batch

_NUMBERS_AT_ONCE = 1 << 21
_MOST_FAILURES = 0.1


def resampled_values(estimate: Estimate, refit: Refit, resamples: int, seed: int) -> Array:
    """A row of the curve's values for each refit that succeeded."""
    generator = np.random.default_rng(seed)
    at_once = max(1, _NUMBERS_AT_ONCE // estimate.data.n)
    problem = estimate.problem.replace(start=estimate.values)
    found = []
    for done in range(0, resamples, at_once):
        responses = simulate(estimate, min(at_once, resamples - done), generator)
        with np.errstate(all="ignore"):
            values, costs = refit.batch(Batch.of_responses(problem, responses, estimate.values))
        found.append(values[np.isfinite(costs)])
    values = np.concatenate(found)
    if len(values) < (1 - _MOST_FAILURES) * resamples:
        raise FitError(
            f"Only {len(values):,} of {resamples:,} resamples could be refitted. Use profile intervals."
        )
    return values


def simulate(estimate: Estimate, count: int, generator: np.random.Generator) -> Array:
    """Rows of y. Known noise is drawn from its distribution, and other noise from the residuals."""
    data, objective, fitted = estimate.data, estimate.objective, estimate.fitted
    shape = count, data.n
    root_weights = 1.0 if data.root_weights is None else data.root_weights
    if objective.noise == "poisson":
        exposure = root_weights**2
        return np.asarray(generator.poisson(np.maximum(fitted, 0.0) * exposure, shape) / exposure)
    if estimate.scale_is_known:
        noise = generator.standard_normal(shape)
    else:
        residuals = estimate.standardized
        if objective.loss == "absolute":  # it passes through as many points as it has parameters
            residuals = residuals[np.argsort(np.abs(residuals))[int(estimate.parameter_count) :]]
        elif objective.loss == "squared":
            residuals = residuals - residuals.mean()
        pool = residuals * (1.0 if objective.loss == "absolute" else sqrt(data.n / estimate.dof))
        noise = pool[generator.integers(len(pool), size=shape)]
    if objective.correlation:
        noise[:, series_order(data)] = _correlated(noise, objective.correlation)
    if objective.noise == "proportional":
        return np.asarray(fitted * np.maximum(1 + np.sign(fitted) * noise / root_weights, 1e-3))
    if data.root_weights is not None:
        noise /= root_weights
    noise += fitted
    return noise


def _correlated(independent: Array, correlation: float) -> Array:
    """The inverse of the whitening in `Objective.weigh`, by doubling the lag that has been summed."""
    series = independent * sqrt(1 - correlation**2)
    series[:, 0] = independent[:, 0]
    lag = 1
    while lag < series.shape[1] and abs(correlation) ** lag > 1e-17:
        series[:, lag:] += correlation**lag * series[:, :-lag]
        lag *= 2
    return series


def percentiles(samples: Array, t: float) -> Array:
    """A row of (low, high) for each column, at the tails that `t` has in a normal distribution.

    Plain percentiles would ignore that the scatter is itself estimated, and be too narrow with few points.
    """
    tail = NORMAL.cdf(-t)
    ordered = np.sort(samples.T, axis=1)
    defined = len(samples) - np.isnan(ordered).sum(axis=1, keepdims=True)
    ranks = np.clip(np.array([tail, 1 - tail]) * (defined + 1) - 1, 0, np.maximum(defined - 1, 0))
    below, above = (np.take_along_axis(ordered, whole(ranks).astype(int), 1) for whole in (np.floor, np.ceil))
    with np.errstate(invalid="ignore"):
        between = below + ranks % 1 * (above - below)
    return np.asarray(np.where(np.isnan(between), np.where([True, False], below, above), between))


def t_at_zero(samples: Array) -> float:
    """The t at which the `percentiles` of one quantity reach zero."""
    ordered = np.sort(samples[~np.isnan(samples)])
    tail = float(np.interp(0.0, ordered, np.arange(1, len(ordered) + 1))) / (len(ordered) + 1)
    t = abs(NORMAL.inv_cdf(tail))
    if ordered[0] <= 0 <= ordered[-1]:
        return t
    # Beyond the last resample, carry on at the rate from the median to there.
    middle, nearest = np.median(np.abs(ordered)), np.abs(ordered).min()
    return float(t * middle / (middle - nearest))
