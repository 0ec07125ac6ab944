"""The errors under the noise that the residuals show: a sandwich, with Satterthwaite's degrees of freedom."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from fitkit.arrays import Array
from fitkit.core.curve import blocks_of
from fitkit.data.columns import Data
from fitkit.inference.residual_noise import FALSE_ALARMS, ResidualNoise, excess_of_counts, residual_noise
from fitkit.inference.serial_correlation import orthonormal
from fitkit.inference.variance_function import Points, has_many_points

if TYPE_CHECKING:
    from fitkit.inference.estimate import Estimate

_FEWEST_DOF, _LEAST_ERROR_DOF = 4, 2.0
_NEIGHBOURS = 5
"""On each side, over which weights are smoothed."""
_FOLLOWING = 3.0
"""The z at which weights and residuals bend together too often for chance."""
_LONG_SERIES = 50_000
"""Beyond it, every quantity gets the degrees of freedom of the mean, which saves a pass for each value."""
_NUDGE = 0.01
"""In standard errors: the step of the differences by the noise's own values."""
_EXCESSIVE = 1.25
"""The variance, against that of a given sigma, from which the result mentions it."""
_MOST_WORK = 3e8
"""Points times parameters squared, beyond which each of the tests' many factorisations takes too long."""
_MOST_PARAMETERS = 100
"""With more, even the sandwich takes too long beyond that."""
_EXACT = 1e4
"""Residuals whose cost is within this factor of rounding error say nothing of the noise."""


@dataclass(frozen=True, eq=False)
class Correction:
    """The matrices are in the columns of `root`. Those of blocks with a common root add up."""

    noise: ResidualNoise
    root: Array
    assumed: Array
    """The covariance under the noise that the fit assumed."""
    shown: Array
    """The same under `noise`."""
    changes: list[Array]
    """How one standard error in each of the noise's values changes `shown`."""
    facts: dict[str, float]
    """For the result: each fault that is allowed for, and its size."""

    def of(self, slopes: Array) -> tuple[Array, Array]:
        """For rows of derivatives by the free values: each error's factor and degrees of freedom."""
        with np.errstate(all="ignore"):
            directions = slopes @ self.root
            directions /= np.abs(directions).max(axis=1, initial=0.0)[:, None]
            forms = np.array(
                [
                    ((directions @ each) * directions).sum(axis=1)
                    for each in (self.assumed, self.shown, *self.changes)
                ]
            )
            # A value with no error of its own, such as one on a bound, gets the average.
            typical = [each.trace() for each in (self.assumed, self.shown, *self.changes)]
            forms[:, ~(forms[0] > 0)] = np.array(typical)[:, None]
            return np.sqrt(forms[1] / forms[0]), _dof(forms[2:] / forms[1])

    def at(self, points: Points) -> tuple[Array, Array]:
        """The variance of new measurements, in units of their weights, and its degrees of freedom."""
        variances = self.noise.variance_at(points)
        changes = [(each.variance_at(points) / variances - 1) / _NUDGE for each in self.noise.nudged(_NUDGE)]
        return variances, _dof(np.array([*changes, np.full(len(variances), sqrt(2 / self.noise.dof))]))


def with_others(own: Correction, others: Array, dof: float) -> Correction:
    """For one block of a joint fit. `others` is what the rest add to `assumed` and to `shown`."""
    padded = np.zeros((2, *own.shown.shape))
    first = len(own.shown) - others.shape[1]  # the root's last columns are the common ones
    padded[:, first:, first:] = others
    changes = [*own.changes, padded[1] * sqrt(2 / dof)]
    return replace(own, assumed=own.assumed + padded[0], shown=own.shown + padded[1], changes=changes)


def _dof(relative_changes: Array) -> Array:
    return np.asarray(np.maximum(2 / (relative_changes**2).sum(axis=0), _LEAST_ERROR_DOF))


def correction_for(estimate: "Estimate") -> Correction | None:
    """None where the textbook's errors stand."""
    with np.errstate(all="ignore"):
        noise = noise_shown(estimate)
        return None if noise is None else corrected(estimate, noise)


def is_open(estimate: "Estimate") -> bool:
    """Whether the residuals may have a say in the errors."""
    objective = estimate.objective
    may_differ = objective.noise.is_discrete or (objective.is_auto and objective.noise.is_additive)
    return may_differ and not (objective.loss.is_robust or objective.priors)


def residual_rows(estimate: "Estimate", beside: Array | None = None) -> tuple[Data, Array] | None:
    """The points, with orthonormal derivatives and then the residuals; None if those can show nothing."""
    objective, data, root = estimate.objective, estimate.data, estimate.information.root
    least = _EXACT * estimate.verdict.rounding
    if not root.any() or not estimate.verdict.cost > least:
        return None
    if len(root) > _MOST_PARAMETERS and data.n * len(root) ** 2 > _MOST_WORK:
        return None
    rows = estimate.standardized[None]
    if beside is not None or not has_many_points(data.n, len(root)):
        if data.n * len(root) ** 2 > _MOST_WORK:
            return None
        rows = np.vstack([derivative_rows(estimate, slice(None)), rows])
    if beside is not None:
        terms = objective.weigh(data, beside / objective.deviation(data, estimate.fitted))
        rows = np.vstack([terms / np.linalg.norm(terms, axis=1, keepdims=True), rows])
    if not np.isfinite(rows).all() or not rows[-1].any():
        return None
    if (factors := _smoothing_of_weights(estimate)) is not None and data.root_weights is not None:
        rows, data = rows * factors, replace(data, root_weights=data.root_weights * factors)
    rows = orthonormal(rows)
    return (data, rows) if data.n >= len(rows) and rows[-1] @ rows[-1] > least else None


def noise_shown(estimate: "Estimate", beside: Array | None = None) -> ResidualNoise | None:
    """None unless the user left the noise open, or it is that of counts, and the residuals refute it.

    `beside` has a row for each further term whose share of the residuals is not to pass for noise.
    """
    found = residual_rows(estimate, beside) if is_open(estimate) else None
    if found is None or (dof := estimate.data.n - len(found[1]) + 1) < _FEWEST_DOF:
        return None
    (data, rows), objective = found, estimate.objective
    is_count = objective.noise.is_discrete
    fitted, residuals = estimate.fitted, estimate.standardized
    # Whatever is amiss with counts adds to their scatter, so that is the one test of them.
    if (
        is_count
        and not excess_of_counts(objective.noise, data, fitted, residuals, dof / data.n) < FALSE_ALARMS
    ):
        return None
    noise = residual_noise(data, fitted, rows, partial(_reweighted, estimate), is_overdispersed=is_count)
    if noise is None or not estimate.scale_is_known:
        return noise
    # Noise that is known may be added to, but its size is never talked down.
    size = float(noise.variance_at(Points(data.x, fitted, data.root_weights)).mean())
    return replace(noise, scale=noise.scale / min(size, 1.0))


def corrected(estimate: "Estimate", noise: ResidualNoise) -> Correction | None:
    data, root = estimate.data, estimate.information.root
    dof = min(noise.dof, estimate.error_dof)
    if noise.series and data.n > _LONG_SERIES:
        variants, dof = [noise], 1 / (1 / dof + 1 / noise.series.long_run_dof)
    else:
        variants = [noise, *noise.nudged(_NUDGE)]
    matrices = np.zeros((len(variants) + 1, root.shape[1], root.shape[1]))
    for block in [slice(None)] if noise.series else _blocks(estimate):
        rows, weights = derivative_rows(estimate, block), data.root_weights
        points = Points(data.x[:, block], estimate.fitted[block], None if weights is None else weights[block])
        matrices += [rows @ rows.T * estimate.variance, *(each.covariance(rows, points) for each in variants)]
    if not np.isfinite(matrices).all():
        return None
    assumed, shown = matrices[:2]
    changes = [*((matrices[2:] - shown) / _NUDGE), shown * sqrt(2 / dof)]
    return Correction(noise, root, assumed, shown, changes, _facts(estimate, noise))


def derivative_rows(estimate: "Estimate", points: slice) -> Array:
    """Of the standardized curve, by each column of the root."""
    data, objective = estimate.data, estimate.objective
    if points != slice(None):
        data = data.take(np.arange(*points.indices(data.n)))
    slopes = (estimate.curve_slopes(data.x) @ estimate.information.root).T
    return objective.weigh(data, slopes / objective.deviation(data, estimate.fitted[points]))


def _smoothing_of_weights(estimate: "Estimate") -> Array | None:
    """If the weights follow the residuals, what makes each the typical one of the points of like height.

    A sigma such as the root of y carries its point's own noise. Derivatives that held it would explain the
    steps between neighbours away, and independent points would look like a drift.
    """
    data, width = estimate.data, 2 * _NEIGHBOURS + 1
    if data.root_weights is None or data.counted_by:
        return None
    order, changes = np.argsort(estimate.fitted, kind="stable"), np.empty(data.n)
    logs = np.log(data.root_weights[order])
    changes[order] = np.convolve(np.pad(logs, _NEIGHBOURS, "reflect"), np.ones(width) / width, "valid") - logs
    steps = np.diff([logs, estimate.standardized[order]], 2)
    agreement = abs(np.sign(steps).prod(axis=0).sum())
    return np.exp(changes) if agreement > _FOLLOWING * sqrt(data.n) else None


def _reweighted(estimate: "Estimate", variances: Array) -> Array:
    residuals, size = estimate.standardized.copy(), estimate.information.root.shape[1]
    gram, pulls = np.zeros((size, size)), np.zeros(size)
    for block in _blocks(estimate):
        rows = derivative_rows(estimate, block)
        gram += (rows / variances[block]) @ rows.T
        pulls += rows @ (residuals[block] / variances[block])
    step = np.linalg.lstsq(gram, pulls)[0] if np.isfinite(gram).all() else np.zeros(size)
    for block in _blocks(estimate):
        residuals[block] -= step @ np.nan_to_num(derivative_rows(estimate, block))
    return residuals


def _blocks(estimate: "Estimate") -> Iterable[slice]:
    is_apart = estimate.is_pointwise and not estimate.objective.links_points
    return blocks_of(estimate.data.n, len(estimate.values)) if is_apart else [slice(None)]


def _facts(estimate: "Estimate", noise: ResidualNoise) -> dict[str, float]:
    data, facts = estimate.data, {}
    variances = noise.variance_at(Points(data.x, estimate.fitted, data.root_weights))
    if noise.uneven:
        facts["uneven_scatter"] = float(np.sqrt(variances.max() / variances.min()))
    if noise.series:
        ordered = (estimate.standardized / np.sqrt(variances))[noise.series.order.points]
        facts["correlation"] = float(ordered[1:] @ ordered[:-1] / (ordered @ ordered))
    if estimate.objective.noise.is_discrete or (estimate.scale_is_known and variances.mean() > _EXCESSIVE):
        facts["overdispersion"] = float(variances.mean())
    return facts
