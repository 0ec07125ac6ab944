"""Refits of simulated data: the fitted curve, plus noise like the fit's own."""

from dataclasses import replace
from math import sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.core.distributions import NORMAL
from fitkit.core.loss import Loss
from fitkit.errors import FitError
from fitkit.inference.estimate import Estimate, Refit

_NUMBERS_AT_ONCE = 1 << 21
_MOST_FAILURES = 0.1
_LEAST_SHARE = 1e-3
"""Of the curve, for a simulated y that must keep its sign."""


def resampled_values(estimate: Estimate, refit: Refit, resamples: int, seed: int) -> Array:
    """A row of the curve's values for each refit that succeeded."""
    generator = np.random.default_rng(seed)
    if estimate.problem.extension:
        refits = (_refit_redrawn(estimate, refit, generator) for _ in range(resamples))
        return enough(np.array([values for values in refits if values is not None]), resamples)
    at_once = max(1, _NUMBERS_AT_ONCE // estimate.data.n)
    problem = estimate.problem.replace(start=estimate.values)
    found = []
    for done in range(0, resamples, at_once):
        responses = simulate(estimate, min(at_once, resamples - done), generator)
        with np.errstate(all="ignore"):
            values, costs = refit.batch(Batch.of_responses(problem, responses, estimate.values))
        found.append(values[np.isfinite(costs)])
    return enough(np.concatenate(found), resamples)


def _refit_redrawn(estimate: Estimate, refit: Refit, generator: np.random.Generator) -> Array | None:
    """Where more than y was measured, all of it is drawn anew."""
    problem = estimate.problem
    data = problem.points.redrawn(problem, estimate.free_values, generator)
    data = data or estimate.data.with_y(simulate(estimate, 1, generator)[0])
    if priors := problem.priors:
        means = generator.normal(estimate.parameters[list(priors.places)], priors.deviations)
        problem = problem.with_block(replace(priors, means=tuple(means)))
    problem = problem.replace(data=data, start=estimate.values)
    with np.errstate(all="ignore"):
        values, costs = refit.batch(Batch.of_starts(problem, estimate.values[None]))
    return values[0] if np.isfinite(costs[0]) else None


def enough(values: Array, resamples: int) -> Array:
    if len(values) < (1 - _MOST_FAILURES) * resamples:
        raise FitError(
            f"Only {len(values):,} of {resamples:,} resamples could be refitted. Use profile intervals."
        )
    return values


def residual_pool(loss: Loss, standardized: Array, dof: float) -> Array:
    """What stands for the noise: the residuals, as large as they were before the fit shrank them."""
    if not loss.is_smooth:  # it passes through as many points as it has parameters
        return standardized[np.argsort(np.abs(standardized))[int(len(standardized) - dof) :]]
    centre = 0.0 if loss.is_robust else standardized.mean()
    return (standardized - centre) * sqrt(len(standardized) / dof)


def simulate(
    estimate: Estimate, count: int, generator: np.random.Generator, pool: Array | None = None
) -> Array:
    """Rows of y. Unknown noise is drawn from the residuals if it may be, and else from its distribution."""
    data, objective, fitted = estimate.data, estimate.objective, estimate.fitted
    shape, noise = (count, data.n), objective.noise
    root_weights = np.ones(1) if data.root_weights is None else data.root_weights
    if not noise.resamples_residuals:
        dispersion = (1.0 if estimate.scale_is_known else estimate.variance) / root_weights**2
        return noise.sample(np.broadcast_to(fitted, shape), np.broadcast_to(dispersion, shape), generator)
    if estimate.scale_is_known:
        draws = generator.standard_normal(shape)
    else:
        pool = residual_pool(objective.loss, estimate.standardized, estimate.dof) if pool is None else pool
        draws = pool[generator.integers(len(pool), size=shape)]
    draws = objective.covariance.colour(data, draws)
    if data.root_weights is not None or not noise.is_additive:
        draws *= objective.deviation(data, fitted) / root_weights
    draws += fitted
    return (
        np.where(draws / fitted > _LEAST_SHARE, draws, _LEAST_SHARE * fitted) if noise.keeps_sign else draws
    )


def percentiles(samples: Array, t: float) -> Array:
    """A row of (low, high) for each column, at the tails that `t` has in a normal distribution.

    Plain percentiles would ignore that the scatter is itself estimated, and be too narrow with few points.
    """
    tails = np.array([NORMAL.cdf(-t), NORMAL.cdf(t)])
    ordered = np.sort(samples.T, axis=1)
    defined = len(samples) - np.isnan(ordered).sum(axis=1, keepdims=True)
    ranks = np.clip(tails * (defined + 1) - 1, 0, np.maximum(defined - 1, 0))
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
