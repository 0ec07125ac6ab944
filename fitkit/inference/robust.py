"""What a robust loss does to the points' weights and to the errors."""

from math import nan, pi, sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.core.objective import TUNING
from fitkit.inference.distributions import NORMAL
from fitkit.plugin import Objective

_EFFICIENCY = {"huber": 0.95, "cauchy": 0.95, "absolute": 2 / pi}


def robust_scale(residuals: Array, parameters: float) -> float:
    """The median absolute residual, as a normal standard deviation.

    A fit can bring as many residuals to zero as it has parameters, so the smallest are left out.
    """
    left_out = min(max(int(parameters) - 1, 0), len(residuals) - 1)
    return float(np.median(np.sort(np.abs(residuals))[left_out:])) / NORMAL.inv_cdf(0.75)


def robust_weights(objective: Objective, residuals: Array, parameters: float) -> Array:
    """Each point's weight in the fit, against 1 for a point near the curve."""
    scale = robust_scale(residuals, parameters) if objective.loss == "absolute" else objective.scale
    threshold = TUNING.get(objective.loss, TUNING["huber"]) * scale
    with np.errstate(all="ignore"):
        distance = np.where(residuals == 0, 0.0, np.abs(residuals) / threshold)
        return np.asarray(
            1 / (1 + distance**2) if objective.loss == "cauchy" else 1 / np.maximum(distance, 1)
        )


def robust_variance(objective: Objective, residuals: Array, dof: float, scale_is_known: bool) -> float:
    """What stands for the noise's variance in the covariance of a robust fit."""
    if scale_is_known:
        return 1 / _EFFICIENCY[objective.loss]
    count = len(residuals)
    if dof <= 0:
        return nan
    if objective.loss == "absolute":
        return _variance_of_median(residuals[np.argsort(np.abs(residuals))[int(count - dof) :]])
    weights = robust_weights(objective, residuals, count - dof)
    pull = weights * residuals
    stiffness = _stiffness(objective, weights)
    if stiffness.mean() <= 0:
        return nan
    # Huber's correction for few points.
    correction = 1 + (count - dof) / count * stiffness.var() / stiffness.mean() ** 2
    return float(correction**2 * (pull @ pull) / dof / stiffness.mean() ** 2)


def robust_cost_unit(objective: Objective, residuals: Array, variance: float) -> float:
    """The rise in a robust cost at one standard error, which follows the loss's mean curvature."""
    if objective.loss == "absolute":
        return sqrt(variance) / 2
    stiffness = float(_stiffness(objective, robust_weights(objective, residuals, 0)).mean())
    return variance * stiffness if stiffness > 0 else nan


def _stiffness(objective: Objective, weights: Array) -> Array:
    """The loss's second derivative at each point, against 1 for least squares."""
    return np.asarray(weights * (2 * weights - 1) if objective.loss == "cauchy" else (weights == 1) * 1.0)


def _variance_of_median(residuals: Array) -> float:
    """1 / (2 * density at 0)^2, with the density from quantiles at Hall and Sheather's bandwidth."""
    half_width = (NORMAL.inv_cdf(0.975) ** 2 * 1.5 / (2 * pi) / len(residuals)) ** (1 / 3)
    half_width = min(half_width, 0.35)
    low, high = np.quantile(residuals, [0.5 - half_width, 0.5 + half_width], method="median_unbiased")
    if low == high:  # a single residual, or many ties, as in rounded data
        return float(np.mean(residuals**2)) * pi / 2
    # Not high - low over the width, which is a tenth too large even for normal noise.
    return float((high - low) / (2 * NORMAL.inv_cdf(0.5 + half_width))) ** 2 * pi / 2
