"""How well a fit does, and what it paid for that."""

from functools import partial
from math import log, nan, pi

import numpy as np

from fitkit.arrays import EPSILON
from fitkit.core.covariance import INDEPENDENT, KNOWN
from fitkit.core.noise import Normal
from fitkit.core.objective import Objective, sum_of_squares
from fitkit.data.columns import Data
from fitkit.inference.estimate import Estimate
from fitkit.selection.faint_terms import faint_penalty
from fitkit.selection.score import search_penalty, textbook_penalty


def r_squared(estimate: Estimate) -> float:
    """1 - RSS / the weighted sum of squares about the mean, or about 0 for a model with no intercept."""
    if estimate.problem.points.imputes:
        return nan
    data = estimate.problem.points.ordinary(estimate.problem, estimate.free_values)
    weigh = partial(Objective(covariance=KNOWN if data.correlations else INDEPENDENT).weigh, data)
    ones = weigh(np.ones(data.n))
    baseline = ones @ weigh(data.y) / (ones @ ones) if estimate.curve.has_baseline else 0.0
    if data.y_form:  # each response about its own mean
        levels = data.parts_at(data.x)
        baseline = np.bincount(levels, ones * weigh(data.y))[levels] / np.bincount(levels, ones**2)[levels]
    deviations = weigh(data.y - baseline)
    total = float(deviations @ deviations)
    return 1 - estimate.rss / total if (np.ptp(data.y) or not np.any(baseline)) and total else nan


def deviance(estimate: Estimate) -> float:
    """-2 log likelihood, or chi-square if sigma is known. NaN under a robust loss, which has neither."""
    data, objective = estimate.data, estimate.objective
    if objective.loss.is_robust:
        return nan
    if estimate.scatter:
        return estimate.scatter.deviance
    cost = estimate.verdict.cost if estimate.scale_is_known else _cost_above_rounding(estimate)
    return objective.noise.deviance(data, cost) + objective.covariance.log_determinant(data)


def log_likelihood(estimate: Estimate) -> float:
    """Of the data alone, with every constant, as R's logLik has it. NaN under a robust loss."""
    problem, data, objective = estimate.problem, estimate.data, estimate.objective
    total = deviance(estimate) if estimate.restricted_deviance is None else estimate.restricted_deviance
    if problem.priors and not (objective.loss.is_robust or estimate.scatter):
        cost = max(sum_of_squares(problem.points.residuals(problem, estimate.free_values)), 1e-300)
        total = objective.noise.deviance(data, cost) + objective.covariance.log_determinant(data)
    if data.has_sigma and isinstance(objective.noise, Normal):
        total += _normal_constant(data)
    return -total / 2


def _normal_constant(data: Data) -> float:
    """What chi-square lacks of -2 log density. A censored point has a probability, and so lacks nothing."""
    assert data.root_weights is not None
    extras = data.extras or {}
    sigmas = 1 / data.root_weights
    if "censored" in extras:
        sigmas = sigmas[extras["censored"] == 0]
    if "sigma_x" in extras:
        sigmas = np.append(sigmas, extras["sigma_x"][extras["sigma_x"] > 0])
    correlated = data.correlations.log_determinant() if data.correlations else 0.0
    return len(sigmas) * log(2 * pi) + 2 * float(np.log(sigmas).sum()) + correlated


def _cost_above_rounding(estimate: Estimate) -> float:
    """Exact fits differ only by rounding, which must not rank them: all get one cost, set by the data."""
    verdict = estimate.verdict
    floor = max((32 * EPSILON * estimate.objective.size_of_y(estimate.data)) ** 2, 1e-300)
    # A curve whose terms cancel has so much rounding that a poor fit could hide in it.
    is_exact = verdict.cost <= verdict.rounding <= 1e8 * floor
    return floor if is_exact else max(verdict.cost, verdict.rounding, floor)


def curve_parameters(estimate: Estimate) -> float:
    """A nonlinear curve that has run off to a limit used every parameter to get there."""
    if not estimate.redundant or estimate.curve.linear_in(estimate.problem.free):
        return estimate.parameter_count
    return estimate.parameter_count + max(estimate.redundant - _values_of_short_curves(estimate), 0)


def _values_of_short_curves(estimate: Estimate) -> int:
    """Among several curves, one with fewer distinct x than values leaves some open at any minimum."""
    if estimate.stands_alone and not estimate.curve.has_blocks:
        return 0
    is_free, blocks = estimate.problem.layout.is_free, estimate.curve.known_blocks(estimate.data)
    sizes = [(int(is_free[one.places].sum()), np.unique(one.data.x, axis=1).shape[1]) for one in blocks]
    return sum(values for values, points in sizes if points < values)


def counted_parameters(estimate: Estimate) -> float:
    """The curve's parameters, and the noise's: its variance if unknown, its correlation and any others."""
    count = curve_parameters(estimate)
    objective = estimate.objective
    return (
        count
        + (not estimate.scale_is_known)
        + objective.covariance.parameter_count
        + estimate.further_parameters
        + len(objective.noise.nuisance)
        + max(len(set(estimate.data.part_sigma) - {1.0}) - (not estimate.scale_is_known), 0)
    )


def information_criterion(estimate: Estimate, criterion: str) -> float:
    """The textbook's, which other programs give too, with the penalty for any search."""
    n = estimate.data.n
    penalty = textbook_penalty(criterion, counted_parameters(estimate), n)
    penalty += search_penalty(estimate.curve, criterion, n)
    return deviance(estimate) + penalty + (0.0 if criterion == "bic" else faint_penalty(estimate))


def is_straight(estimate: Estimate) -> bool:
    """Whether the curve is a line or a plane, which is simpler than any bent curve of as many parameters."""
    if not (
        estimate.curve.names and estimate.curve.linear_in(estimate.problem.free) and estimate.is_pointwise
    ):
        return False
    low, high = estimate.data.x.min(axis=1)[:, None], estimate.data.x.max(axis=1)[:, None]
    x, rows = np.repeat(high, 6, axis=1), estimate.data.numeric_rows
    x[rows] = (low + (high - low) * np.linspace(0, 1, 6))[rows]
    with np.errstate(all="ignore"):
        terms = np.vstack([estimate.curve.predict(x, estimate.values), estimate.predictor_jacobian(x).T])
        return bool((np.abs(np.diff(terms, 2)).max(axis=1) <= 1e-6 * np.abs(terms).max(axis=1)).all())
