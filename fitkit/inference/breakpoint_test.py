"""Is there one more breakpoint? A test that allows for the search over its place.

The statistic is the most that a new kink at any place takes off the cost, with the fitted curve
linearised. Without a kink its distribution depends only on the design, and is simulated. For a line
against two segments this is the likelihood-ratio test, and its level is exact.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.covariance import AR1, BY_RANK, INDEPENDENT, Covariance, with_residuals
from fitkit.core.curve import blocks_of
from fitkit.core.problem import Solution
from fitkit.core.series import part_of_series
from fitkit.data.columns import Data
from fitkit.errors import FitError, counted
from fitkit.inference.estimate import Estimate
from fitkit.inference.examining import analysis_of
from fitkit.residuals.variance_function import Covariates

_PLACES = 60
_SIMULATIONS = 9999
_SMALL = 1e-10


class BreakpointTest(NamedTuple):
    """A small `p_value` says that the curve needs one more breakpoint."""

    statistic: float
    """The F ratio of the best new breakpoint, or its chi-square for each new term if the noise is known."""
    p_value: float
    position: Any
    """Roughly where that breakpoint lies."""


def another_breakpoint(estimate: Estimate, seed: int) -> BreakpointTest:
    if (name := estimate.data.names[estimate.curve.along]) in (estimate.data.levels or ()):
        raise FitError(f"{name!r} is a category, so it has no breakpoints. Put a predictor of numbers first.")
    terms = 1 if estimate.curve.continuous else 2
    places = _places(estimate.data.x[estimate.curve.along], terms)
    if estimate.sandwich and estimate.objective.keeps_linear:
        estimate = _under_noise_shown(estimate, places, terms)
    is_series = estimate.objective.covariance.parameter_count > 0
    if is_series:
        estimate = _with_correlation_beside_kink(estimate, places, terms)
    search = _Search(estimate, places, terms)
    if estimate.verdict.cost <= estimate.verdict.rounding:
        return BreakpointTest(0.0, 1.0, search.place)
    generator = np.random.default_rng(seed)
    noise = generator.standard_normal((_SIMULATIONS, search.size))
    simulated = search.gains(noise).max(axis=1)
    statistic = search.gain / terms
    if not (estimate.scale_is_known and not estimate.objective.loss.is_robust):
        residual_dof = estimate.dof - terms
        statistic *= residual_dof / max(search.total - search.gain, 1e-16 * search.total)
        if not is_series:
            rest = generator.chisquare(max(estimate.dof - search.size, 1e-9), _SIMULATIONS)
            simulated *= residual_dof / np.maximum(
                np.einsum("ij,ij->i", noise, noise) + rest - simulated, 1e-300
            )
    if is_series:
        simulated *= estimate.error_dof / generator.chisquare(estimate.error_dof, _SIMULATIONS)
    beyond = int((simulated / terms >= statistic).sum())
    return BreakpointTest(statistic, (beyond + 1) / (_SIMULATIONS + 1), search.place)


class _Search:
    """The best place for a new breakpoint, in coordinates in which the noise is independent."""

    def __init__(self, estimate: Estimate, places: Array, terms: int) -> None:
        gram = _gram_beyond_curve(estimate, places, terms) if len(places) else np.zeros((1, 1))
        if not np.isfinite(gram).all():
            raise FitError("The curve has no finite slopes at the data, so no breakpoint can be tested.")
        strengths, axes = np.linalg.eigh(gram[:-1, :-1])
        kept = strengths > _SMALL
        axes, lengths = axes[:, kept], np.sqrt(strengths[kept])
        self.size, self.total = len(lengths), float(gram[-1, -1])
        if estimate.dof <= terms or not self.size:
            points = counted(estimate.data.n, "point")
            raise FitError(f"{points} with these x leave no room to test for another breakpoint.")
        columns = (axes * lengths).reshape(len(places), terms, self.size)
        _, sizes, directions = np.linalg.svd(columns, full_matrices=False)
        self.directions = directions * (sizes**2 > _SMALL)[:, :, None]
        """Each place's new terms, made orthonormal."""
        gains = self.gains(gram[:-1, -1] @ axes / lengths)
        self.gain, self.place = float(gains.max()), float(places[gains.argmax()])

    def gains(self, residuals: Array) -> Array:
        """What each place takes off the cost."""
        return np.asarray(sum((residuals @ term.T) ** 2 for term in self.directions.transpose(1, 0, 2)))


def _under_noise_shown(estimate: Estimate, places: Array, terms: int) -> Estimate:
    """Weighted and correlated as the residuals are once the best new breakpoint is allowed for."""
    data, objective = estimate.data, estimate.objective
    beyond = data.x[estimate.curve.along] - _Search(estimate, places, terms).place
    new = np.array([np.maximum(beyond, 0.0), beyond > 0][:terms])
    with np.errstate(all="ignore"):
        analysis = analysis_of(estimate, new)
        noise = analysis.noise if analysis else None
    if noise is None:
        return estimate
    if noise.uneven:
        roots = noise.uneven.at(Covariates.of(data, estimate.fitted)) ** -0.5
        data = replace(data, root_weights=roots if data.root_weights is None else roots * data.root_weights)
    if noise.serial.links_points:
        objective = objective._replace(covariance=BY_RANK)
    problem = estimate.problem.replace(data=replace(data, has_sigma=False), objective=objective)
    return Estimate(problem, Solution(estimate.free_values), estimate.verdict, {})


def _with_correlation_beside_kink(estimate: Estimate, places: Array, terms: int) -> Estimate:
    """A missing kink passes for strong correlation, so estimate that with the kink allowed for."""
    data = estimate.data

    def under(covariance: Covariance) -> Estimate:
        problem = estimate.problem.replace(objective=estimate.objective._replace(covariance=covariance))
        return Estimate(problem, Solution(estimate.free_values), estimate.verdict, {})

    independent = under(INDEPENDENT)
    beyond = data.x[estimate.curve.along] - _Search(independent, places, terms).place
    jacobian = np.vstack([estimate.predictor_jacobian(data.x).T, np.maximum(beyond, 0.0), beyond > 0])
    scores = estimate.objective.loss.scores(independent.standardized)
    rows = with_residuals(independent.objective.weigh(data, jacobian), scores)
    return under(estimate.objective.covariance.estimated(data, rows))


def _places(x: Array, terms: int) -> Array:
    """Where a breakpoint leaves two distinct x on each side: on points and between them."""
    levels = np.unique(x)
    between = levels[:-1] + np.diff(levels) / 2
    places = np.sort(np.concatenate([levels[1:-1], between[1:-1]])) if terms == 1 else between[1:-1]
    if len(places) <= _PLACES:
        return np.asarray(places)
    # A place near an end differs most from its neighbours.
    shares = (1 - np.cos(np.linspace(0, np.pi, _PLACES))) / 2
    return np.asarray(places[np.unique(np.rint(shares * (len(places) - 1)).astype(int))])


def _blocks(estimate: Estimate, terms: int) -> Iterator[tuple[Indices, Data]]:
    """Of points, and their data. A series is cut between places, and loses the link across each cut."""
    data, covariance = estimate.data, estimate.objective.covariance
    if isinstance(covariance, AR1):
        count = len(covariance.series(data).gaps)
        for block in blocks_of(count, terms):
            yield part_of_series(data, covariance.ordered_by, np.arange(*block.indices(count)))
        return
    for block in [slice(None)] if covariance.links_points else blocks_of(data.n, terms):
        yield (points := np.arange(*block.indices(data.n))), data.take(points)


def _gram_beyond_curve(estimate: Estimate, places: Array, terms: int) -> Array:
    """The Gram matrix of the new terms and the residuals, less what the curve's own parameters explain."""
    data, objective = estimate.data, estimate.objective
    along, residuals = data.x[estimate.curve.along], objective.loss.scores(estimate.standardized)
    root, span = estimate.information.root, np.ptp(along)
    weights = objective.link.slope(estimate.linear_predictor, estimate.fitted) / objective.deviation(
        data, estimate.fitted
    )
    # Each hinge opens towards the nearer end, so that little of it cancels against a line.
    outwards = np.where(places > np.median(along), 1.0, -1.0)[:, None]
    own = root.shape[1]
    gram = np.zeros((own + terms * len(places) + 1,) * 2)
    for points, part in _blocks(estimate, len(gram)):
        hinges = np.maximum((along[points] - places[:, None]) * outwards / span, 0.0)
        new = hinges if terms == 1 else np.stack([hinges, hinges > 0], axis=1).reshape(-1, len(points))
        rows = np.vstack([(estimate.predictor_jacobian(part.x) @ root).T, new]) * weights[points]
        rows = np.vstack([objective.weigh(part, rows), residuals[points]])
        gram += rows @ rows.T
    if not np.isfinite(gram).all():
        return gram
    lengths = np.sqrt(gram.diagonal())
    lengths = np.where(lengths > 0, lengths, 1.0)
    lengths[-1] = 1.0
    gram = gram / lengths / lengths[:, None]
    explained = gram[own:, :own] @ np.linalg.pinv(gram[:own, :own], hermitian=True) @ gram[:own, own:]
    return np.asarray(gram[own:, own:] - explained)
