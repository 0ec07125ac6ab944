"""Limits for the curve, and for a new measurement, at each x."""

from math import e, inf, sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.inference.bootstrap import percentiles
from fitkit.inference.distributions import special
from fitkit.inference.estimate import Estimate
from fitkit.inference.robust import robust_scale

Limits = tuple[Array, Array]
_SLACK = 1.5
"""A rival curve this many margins from the fit is taken in whole, and a nearer one by degrees."""


def wald_band(estimate: Estimate, x: Array, fitted: Array, t: float) -> Limits:
    margin = t * estimate.curve_errors(x)
    if estimate.information.null is not None:
        margin[np.isnan(margin)] = inf
    if estimate.objective.noise not in ("poisson", "proportional") or estimate.curve.linear_in(
        estimate.problem.free
    ):
        return fitted - margin, fitted + margin
    # Counts and proportions keep their sign, so go by the logarithm; linearly again where that would explode.
    relative = margin / np.abs(fitted)
    inner = fitted * np.exp(-relative)
    outer = np.where(relative < 1, fitted * np.exp(relative), np.where(fitted < 0, -e, e) * margin)
    inner[fitted == 0] = 0.0
    return np.minimum(inner, outer), np.maximum(inner, outer)


def taking_in(estimate: Estimate, x: Array, fitted: Array, band: Limits, rivals: list[Array]) -> Limits:
    """Widen a Wald band to the curves that fit well enough, where they lie far outside it.

    A tangent cannot see them in a peak's tail, between the doses of a steep curve, or near a count of 0.
    Where they lie only a little outside, the band's other side is as much too wide, and the two even out.
    """
    low, high = band
    below, above = _SLACK * (fitted - low), _SLACK * (high - fitted)
    for values in rivals:
        heights = estimate.predict(x, values)
        low = np.fmin(low, np.maximum(heights, 2 * heights - fitted + below))
        high = np.fmax(high, np.minimum(heights, 2 * heights - fitted - above))
    return low, high


def bootstrap_band(estimate: Estimate, x: Array, resampled: Array, t: float) -> Limits:
    limits = np.empty((x.shape[1], 2))
    at_once = max(1, (1 << 22) // len(resampled) if estimate.is_pointwise else len(limits))
    for start in range(0, len(limits), at_once):
        block = np.ascontiguousarray(x[:, start : start + at_once])
        curves = np.array([estimate.predict(block, values) for values in resampled])
        limits[start : start + at_once] = percentiles(curves, t)
    return limits[:, 0], limits[:, 1]


def prediction_band(
    estimate: Estimate, fitted: Array, confidence: Limits, relative_variance: Array, level: float, t: float
) -> Limits:
    """The confidence band with a new point's noise added. `relative_variance` is 1/weight or sigma^2."""
    below, above = fitted - confidence[0], confidence[1] - fitted
    if estimate.objective.noise == "poisson":
        exposure = 1 / relative_variance
        mean = np.maximum(fitted, 0.0) * exposure
        low = _count_quantile((1 - level) / 2, mean, below / t * exposure)
        high = _count_quantile((1 + level) / 2, mean, above / t * exposure)
        return low / exposure, high / exposure
    if estimate.scale_is_known:
        scatter = 1.0
    elif estimate.objective.loss == "squared":
        scatter = sqrt(estimate.variance)
    else:
        scatter = robust_scale(estimate.standardized, estimate.parameter_count)
    noise = t * scatter * np.sqrt(relative_variance) * estimate.objective.relative_deviation(fitted)
    return fitted - np.hypot(below, noise), fitted + np.hypot(above, noise)


def _count_quantile(probability: float, mean: Array, error: Array) -> Array:
    """Of a count whose mean is itself uncertain: a negative binomial, searched by bisection."""
    size = np.clip((mean / error) ** 2, 1e-9, 1e9 * (1 + mean))
    low, high = np.full(len(mean), -1.0), np.ceil(mean + np.sqrt((mean + error**2) / (1 - probability)))
    settled = ~np.isfinite(high) | (mean == 0)
    low[settled] = high[settled] = np.where(mean == 0, 0.0, high if probability > 0.5 else 0 * mean)[settled]
    for _ in range(64):
        if not (high - low > 1).any():
            break
        middle = np.ceil((low + high) / 2)
        enough = special().betaincc(middle + 1, size, mean / (size + mean)) >= probability
        low, high = np.where(enough | settled, low, middle), np.where(enough & ~settled, middle, high)
    return np.abs(high)


def variance_at(estimate: Estimate, x: Array) -> Array:
    """The relative variance of new points: the data's own, interpolated if there is one predictor."""
    data = estimate.data
    if data.root_weights is None:
        return np.ones(x.shape[1])
    variances = data.root_weights**-2.0
    if np.array_equal(x, data.x):
        return variances
    if len(x) > 1:
        return np.full(x.shape[1], variances.mean())
    places, group = np.unique(data.x[0], return_inverse=True)
    return np.asarray(np.interp(x[0], places, np.bincount(group, variances) / np.bincount(group)))
