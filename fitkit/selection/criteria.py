"""How well a fit does, and what it paid for that."""

from math import inf, log, nan, pi

import numpy as np

from fitkit.arrays import EPSILON, Array
from fitkit.inference.estimate import Estimate
from fitkit.plugin import Curve, Objective
from fitkit.selection.faint_terms import faint_charge

# The best of many places gains more from noise than an ordinary parameter does, and more still with a jump.
_PRICE_OF_KINK, _PRICE_OF_JUMP = 6.0, 10.0
_SHAPE_STEPS = 6
"""Each step cuts the error of the gamma's shape at least fivefold, and the likelihood's by its square."""
_LARGE_SHAPE = 1e3
"""Beyond it Stirling's series is exact to rounding, and the closed forms cancel."""


def r_squared(estimate: Estimate) -> float:
    """1 - RSS / the weighted sum of squares about the mean, or about 0 for a model with no intercept."""
    data = estimate.data
    weights = None if data.root_weights is None else data.root_weights**2
    baseline = np.average(data.y, weights=weights) if estimate.curve.has_baseline else 0.0
    deviations = Objective().weigh(data, data.y - baseline)
    total = float(deviations @ deviations)
    return 1 - estimate.rss / total if (np.ptp(data.y) or not baseline) and total else nan


def deviance(estimate: Estimate) -> float:
    """-2 log likelihood, or chi-square if sigma is known. NaN under a robust loss, which has neither."""
    data, objective = estimate.data, estimate.objective
    if objective.loss != "squared":
        return nan
    cost = estimate.verdict.cost if estimate.scale_is_known else _cost_above_rounding(estimate)
    linked = (data.n - 1) * log(1 - objective.correlation**2)
    if data.has_sigma:
        return cost + linked
    if objective.noise == "poisson":
        from scipy.special import gammaln, xlogy

        saturated = xlogy(data.y, data.y) - data.y - gammaln(data.y + 1)
        return cost - 2 * float(
            np.sum(saturated if data.root_weights is None else saturated * data.root_weights**2)
        )
    if objective.noise == "proportional":
        weights = np.ones(1) if data.root_weights is None else data.root_weights**2
        return data.n * _gamma_misfit(cost / data.n, weights) + 2 * float(np.log(np.abs(data.y)).sum())
    stretch = 0.0 if data.root_weights is None else -2 * float(np.log(data.root_weights).sum())
    return data.n * (log(2 * pi * cost / data.n) + 1) + stretch + linked


def _gamma_misfit(mean_deviance: float, weights: Array) -> float:
    """The mean of -2 log density of log y, at the best shape. A point's shape is that times its weight."""
    from scipy.special import digamma, gammaln

    shape = 1 / mean_deviance
    with np.errstate(all="ignore"):
        for _ in range(_SHAPE_STEPS):
            k = shape * weights
            excess = np.where(k > _LARGE_SHAPE, 1 + 1 / (6 * k), 2 * k * (np.log(k) - digamma(k)))
            shape = float(excess.mean()) / mean_deviance
        k = shape * weights
        stirling = np.log(2 * pi / k) / 2 + 1 / (12 * k)
        constants = np.where(k > _LARGE_SHAPE, stirling, gammaln(k) - k * np.log(k) + k)
    return shape * mean_deviance + 2 * float(constants.mean())


def _cost_above_rounding(estimate: Estimate) -> float:
    """Exact fits differ only by rounding, which must not rank them: all get one cost, set by the data."""
    data, verdict = estimate.data, estimate.verdict
    sizes = Objective().weigh(data, np.ones(data.n) if estimate.objective.noise == "proportional" else data.y)
    floor = max((32 * EPSILON) ** 2 * float(sizes @ sizes), 1e-300)
    # A curve whose terms cancel has so much rounding that a poor fit could hide in it.
    is_exact = verdict.cost <= verdict.rounding <= 1e8 * floor
    return floor if is_exact else max(verdict.cost, verdict.rounding, floor)


def counted_parameters(estimate: Estimate) -> float:
    """The curve's parameters, and the noise's: its variance if unknown, and its correlation."""
    count = estimate.parameter_count
    # A nonlinear curve that has run off to a limit used every parameter to get there.
    if (
        estimate.verdict.null is not None
        and estimate.stands_alone
        and not estimate.curve.linear_in(estimate.problem.free)
    ):
        count += estimate.verdict.null.shape[1]
    return count + (not estimate.scale_is_known) + (estimate.objective.noise == "ar1")


def penalty(criterion: str, count: float, n: int) -> float:
    """What `aic`, `aicc` or `bic` adds to the deviance for `count` parameters."""
    if criterion == "bic":
        return count * log(n)
    if criterion == "aic":
        return 2 * count
    return 2 * count * n / (n - count - 1) if n > count + 1 else inf


def search_charge(curve: Curve, criterion: str, n: int) -> float:
    """What searched positions cost beyond the `penalty` for one parameter each: at least as much again."""
    ordinary = log(n) if criterion == "bic" else 2.0
    return curve.searched * max(ordinary, (_PRICE_OF_KINK if curve.continuous else _PRICE_OF_JUMP) - ordinary)


def information_criterion(estimate: Estimate, criterion: str) -> float:
    n = estimate.data.n
    charge = penalty(criterion, counted_parameters(estimate), n) + search_charge(estimate.curve, criterion, n)
    return deviance(estimate) + charge + (0.0 if criterion == "bic" else faint_charge(estimate))
