"""The covariance under the noise that the residuals show, with Satterthwaite's degrees of freedom.

Independent noise of uneven size gets HC3, and a series the AR(1) sandwich. The fit itself stays as it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.curve import blocks_of
from fitkit.core.distributions import critical_value, critical_values, special
from fitkit.core.loss import Loss, robust_scale
from fitkit.data.columns import Data
from fitkit.inference.examining import ExaminedProblem, is_affordable, is_open, jacobian_rows
from fitkit.residuals.analysis import FEWEST_DOF, ShownNoise
from fitkit.residuals.variance_function import Covariates

LEAST_DOF = 3.0
"""With fewer, Student's t would take an interval beyond any bound on its error."""
_MOST_JACKKNIFE = 4.0
"""Of HC3's variance over HC2's. It is reached at a leverage of 3/4, beyond which HC3 grows without end."""
_PINNED = 0.99
"""The leverage of a point that the curve must pass through, and that so shows nothing of its variance."""
_NARROWEST, _WIDEST, _LEVEL = 0.75, 1.96, 0.95
"""An interval of that level, against the narrower and the wider of the textbook's and HC3's."""
_STRONG = 0.5
"""The correlation from which a long series is exempt: a weaker one at most triples a variance."""
_MOST_LOADINGS = 2000
"""The degrees of freedom come from so many points, spread over those of all weights."""
_EXCESSIVE = 1.25
"""The variance, against that of a given sigma, from which the result mentions it."""
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The matrices are in the columns of `root`. Those of blocks with a common root add up."""

    noise: ShownNoise
    root: Array
    assumed: Array
    """The covariance under the noise that the fit assumed."""
    shown: Array
    """The same under `noise`."""
    dof: float
    loadings: Array | None
    """Under uneven scatter, what the noise of each of some points adds to the values."""
    facts: dict[str, float]
    """For the result: each fault that is allowed for, and its size."""
    others: Array | float = 0.0
    """The part of `shown` that is not from `loadings`: from other blocks, or a doubtful correlation."""
    others_dof: float = inf
    jackknifed: Array | None = None
    """HC3's covariance, where that and the textbook's bound the intervals."""

    def of(self, jacobian: Array, error_dof: float) -> tuple[Array, Array]:
        """For rows of derivatives by the free values: each error's factor and degrees of freedom."""
        with np.errstate(all="ignore"):
            directions = jacobian @ self.root
            directions /= np.abs(directions).max(axis=1, initial=0.0)[:, None]
            # A value with no error of its own, such as one on a bound, gets a typical one.
            directions[~(_forms(directions, self.assumed) > 0)] = 1.0
            shown, assumed = _forms(directions, self.shown), _forms(directions, self.assumed)
            others = _forms(directions, self.others + 0 * self.shown) / shown
            dofs = 1 / ((1 - others) ** 2 / self.dofs(directions) + others**2 / self.others_dof)
            factors, dofs = np.sqrt(shown / assumed), np.fmax(np.minimum(dofs, error_dof), LEAST_DOF)
            if self.jackknifed is None:
                return factors, dofs
            peers = np.sqrt(_forms(directions, self.jackknifed) / assumed)
        widest = _WIDEST * np.fmax(critical_value(_LEVEL, error_dof), critical_value(_LEVEL, inf) * peers)
        return np.clip(factors, _NARROWEST * np.fmin(peers, 1), widest / critical_values(_LEVEL, dofs)), dofs

    def dofs(self, directions: Array) -> Array:
        """Of this block's part of each variance."""
        dofs = np.full(len(directions), self.dof)
        if self.loadings is None:
            return dofs
        for block in blocks_of(len(directions), 1):
            dofs[block] = _uneven_dof((directions[block] @ self.loadings) ** 2, self.dof, self.noise)
        return dofs

    def with_others(self, others: Array, dof: float) -> "Sandwich":
        """For one block of a joint fit. `others` is what the rest add to `assumed` and to `shown`."""
        first = len(self.shown) - others.shape[1]  # the root's last columns are the common ones
        assumed, shown = np.pad(others, ((0, 0), (first, 0), (first, 0)))
        whole = replace(self, assumed=self.assumed + assumed, shown=self.shown + shown, jackknifed=None)
        return replace(whole, others=shown, others_dof=dof)


def _forms(directions: Array, matrix: Array) -> Array:
    return np.asarray(((directions @ matrix) * directions).sum(axis=1))


class _Terms(NamedTuple):
    """Of some points' terms in the estimating equations."""

    block: slice
    data: Data
    rows: Array
    squares: Array
    """The variance of each point's term, as the sandwich takes it."""
    jackknifed: Array
    """The same as that point shows it, if the scatter is uneven."""
    variances: Array
    """The same as the noise's model has it."""
    typical: float
    """Their mean over all the points."""
    curvatures: Array
    """The expected slope of each point's term, which a robust loss lowers where the scatter is large."""


def sandwich_for(estimate: ExaminedProblem) -> Sandwich | None:
    """None where the textbook's errors stand."""
    if not (is_open(estimate) and is_affordable(estimate.data.n, len(estimate.problem.free))):
        return None
    is_count = estimate.objective.noise.is_discrete
    if (analysis := estimate.analysis) is None or (is_count and not analysis.is_refuted):
        return None
    with np.errstate(all="ignore"):
        noise = analysis.noise if analysis.residuals.dof >= FEWEST_DOF else None
        return noise and sandwich_under(estimate, noise)


def sandwich_under(estimate: ExaminedProblem, noise: ShownNoise) -> Sandwich | None:
    data, root = estimate.data, estimate.information.root
    if not root.any():
        return None
    noise, loadings = _at_least_as_stated(estimate, noise), []
    gram, bread, meat, serial, jackknifed = np.zeros((5, root.shape[1], root.shape[1]))
    for terms in _terms_of(estimate, noise):
        gram += terms.rows @ terms.rows.T
        bread += terms.rows * terms.curvatures @ terms.rows.T
        independent, linked = _covariance_of(terms, noise)
        meat, serial = meat + independent + linked, serial + linked
        jackknifed += terms.rows * terms.jackknifed @ terms.rows.T
        loadings += [terms.rows * np.sqrt(terms.variances)] if noise.uneven else []
    if not (np.isfinite(meat).all() and np.isfinite(bread).all() and meat.any()):
        return None
    dof = _dof(estimate, noise, float(serial.trace() / meat.trace()))
    if estimate.objective.loss.is_robust:
        gain = gram @ np.linalg.pinv(bread, hermitian=True)
        meat, serial = gain @ meat @ gain.T, gain @ serial @ gain.T
    # On average the curve is no less sure than one point is: so much the residuals prove.
    most = data.n * max(float(np.mean(estimate.standardized**2)), estimate.variance)
    meat, serial = np.array([meat, serial]) * min(most / meat.trace(), 1.0)
    some = _spread_over_weights(np.hstack(loadings)) if loadings else None
    found = Sandwich(noise, root, gram * estimate.variance, meat, dof, some, _facts(estimate, noise))
    if noise.is_doubtful or noise.serial.correlation < _STRONG:
        found = replace(found, jackknifed=jackknifed)
    return replace(found, others=serial, others_dof=dof) if noise.is_doubtful else found


def added_variance(
    estimate: ExaminedProblem, noise: ShownNoise, simpler: Array
) -> tuple[float, float, float]:
    """What the noise adds to the fit's sum of squares beyond a simpler fit's, whose Jacobian is given.

    Then the same for unit noise, and the degrees of freedom of the first.
    """
    noise, total, serial, leverages, weights = _at_least_as_stated(estimate, noise), 0.0, 0.0, 0.0, []
    for terms in _terms_of(estimate, noise):
        fewer = terms._replace(rows=simpler[:, terms.block])
        parts = np.subtract(*(np.trace(_covariance_of(one, noise), 0, 1, 2) for one in (terms, fewer)))
        added = (terms.rows**2).sum(axis=0) - (fewer.rows**2).sum(axis=0)
        total, serial, leverages = total + parts.sum(), serial + parts[1], leverages + added.sum()
        weights.append(added * terms.variances)
    dof = _dof(estimate, noise, min(abs(serial / total), 1.0) if total else 0.0)
    return total, leverages, float(_uneven_dof(np.hstack(weights), dof, noise)) if noise.uneven else dof


def _dof(estimate: ExaminedProblem, noise: ShownNoise, serial_share: float) -> float:
    """Of a variance, of which that share rests on an estimated correlation."""
    dof = min(noise.dof, estimate.error_dof)
    serial = (
        noise.serial.error_dof(dof, False) if noise.serial.links_points and not noise.is_doubtful else dof
    )
    return 1 / (serial_share**2 / serial + (1 - serial_share**2) / dof)


def _uneven_dof(weights: Array, dof: float, noise: ShownNoise) -> Array:
    """Of a sum of squared residuals under these weights. They are few where a few points make most of it."""
    excess = np.nan_to_num((weights**2).mean(axis=-1) / weights.mean(axis=-1) ** 2 - 1, posinf=0.0)
    return np.asarray(1 / (1 / dof + excess / noise.dof))


def _variances(estimate: ExaminedProblem, noise: ShownNoise) -> Array:
    """At the points that were examined."""
    sample = estimate.analysis.residuals if estimate.analysis else estimate
    return noise.variances(Covariates.of(sample.data, sample.fitted))


def _at_least_as_stated(estimate: ExaminedProblem, noise: ShownNoise) -> ShownNoise:
    """Where sigma or counts state the noise, its dispersion is at least 1."""
    if not estimate.scale_is_known:
        return noise
    mean = float(_variances(estimate, noise).mean())
    return noise._replace(scale=noise.scale / min(mean, 1.0), raised_by=1 / min(mean, 1.0))


def _terms_of(estimate: ExaminedProblem, noise: ShownNoise) -> Iterator[_Terms]:
    """In blocks of points, unless they must be seen together."""
    data, loss = estimate.data, estimate.objective.loss
    variances = noise.variances(Covariates.of(data, estimate.fitted))
    curvatures = np.ones(data.n)
    if loss.is_robust and noise.uneven:
        relative = np.sqrt(variances / noise.scale)
        deviations = relative * robust_scale(estimate.standardized / relative, estimate.parameter_count)
        variances, curvatures = _moments_of_score(loss, deviations)
        variances *= data.n / max(data.n - estimate.parameter_count, 1)
    elif loss.is_robust:
        variances = variances / loss.efficiency
    typical = float(variances.mean())
    if noise.uneven and not loss.is_robust:  # the residuals know this better than a fitted function does
        typical = float(estimate.standardized @ estimate.standardized) / estimate.own_dof * noise.raised_by
    is_apart = estimate.is_pointwise and not noise.serial.links_points
    for block in blocks_of(data.n, len(estimate.values)) if is_apart else [slice(None)]:
        points = range(data.n)[block]
        some = data if len(points) == data.n else data.take(np.arange(points.start, points.stop))
        rows = jacobian_rows(estimate, some, estimate.fitted[block])
        squares = modelled = jackknifed = variances[block]
        if noise.uneven:
            leverages = np.minimum(np.einsum("ij,ij->j", rows, rows), 1 - 1e-6)
            factors = np.minimum(1 / (1 - leverages), _MOST_JACKKNIFE) / (1 - leverages)
            jackknifed = estimate.standardized[block] ** 2 * factors * noise.raised_by
            jackknifed[leverages > _PINNED] = typical
            if not loss.is_robust:  # the more a point pulls the curve, the less its residual shows
                squares = np.maximum(jackknifed, leverages * np.minimum(modelled, typical))
        yield _Terms(block, some, rows, squares, jackknifed, modelled, typical, curvatures[block])


def _covariance_of(terms: _Terms, noise: ShownNoise) -> Array:
    """Of the sums that the rows make of the noise: from its independent part, and from its serial one."""
    independent = terms.rows * terms.squares @ terms.rows.T
    if not noise.serial.links_points:
        return np.array([independent, 0 * independent])
    variances = terms.typical if noise.is_doubtful else terms.variances
    linked = noise.serial.of_sums(terms.data, terms.rows * np.sqrt(variances))
    return np.array([(1 - noise.serial_share) * independent, noise.serial_share * linked])


def _moments_of_score(loss: Loss, deviations: Array) -> tuple[Array, Array]:
    """Its variance and its mean slope under normal noise of each size. The slope is by Stein's lemma."""
    sizes = np.geomspace(max(deviations.min(), 1e-300), max(deviations.max(), 1e-300), 30)
    draws = special().ndtri(_QUANTILES)
    scores = loss.scores(sizes[:, None] * draws)
    moments = np.log([(scores**2).mean(axis=1), scores @ draws / (draws @ draws) / sizes])
    variances, curvatures = (np.exp(np.interp(np.log(deviations), np.log(sizes), own)) for own in moments)
    return variances, curvatures


def _spread_over_weights(loadings: Array) -> Array:
    if loadings.shape[1] <= _MOST_LOADINGS:
        return loadings
    order = np.einsum("ij,ij->j", loadings, loadings).argsort()
    return loadings[:, order[((np.arange(_MOST_LOADINGS) + 0.5) * len(order) / _MOST_LOADINGS).astype(int)]]


def _facts(estimate: ExaminedProblem, noise: ShownNoise) -> dict[str, float]:
    variances, facts = _variances(estimate, noise), {}
    if noise.uneven:
        facts["uneven_scatter"] = sqrt(variances.max() / variances.min())
    if noise.serial.links_points:
        facts["misfit" if estimate.analysis and estimate.analysis.has_misfit else "correlation"] = (
            noise.serial.typical_correlation
        )
    if estimate.objective.noise.is_discrete or (estimate.scale_is_known and variances.mean() > _EXCESSIVE):
        facts["overdispersion"] = float(variances.mean())
    return facts
