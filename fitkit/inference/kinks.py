"""Is there one more breakpoint? A test that allows for the search over its place.

The statistic is the most that a new kink at any place takes off the cost, with the fitted curve
linearised. Without a kink its distribution depends only on the design, and is simulated. For a line
against two segments this is the likelihood-ratio test, and its level is exact.
"""

from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.errors import FitError, counted
from fitkit.inference.estimate import Estimate
from fitkit.inference.residuals import scores
from fitkit.plugin.curve import blocks_of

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
    x = estimate.data.x[estimate.curve.along]
    terms = 1 if estimate.curve.continuous else 2
    places = _places(x, terms)
    gram = _gram_beyond_curve(estimate, places, terms) if len(places) else np.zeros((1, 1))
    if not np.isfinite(gram).all():
        raise FitError("The curve has no finite slopes at the data, so it cannot be tested for a breakpoint.")
    total = gram[-1, -1]
    # Each place's new terms, made orthonormal, in coordinates in which the noise is independent.
    strengths, axes = np.linalg.eigh(gram[:-1, :-1])
    kept = strengths > _SMALL
    columns = (axes[:, kept] * np.sqrt(strengths[kept])).reshape(len(places), terms, int(kept.sum()))
    if estimate.dof <= terms or not kept.any():
        raise FitError(
            f"{counted(estimate.data.n, 'point')} with these x leave no room to test for another breakpoint."
        )
    _, sizes, directions = np.linalg.svd(columns, full_matrices=False)
    directions *= (sizes**2 > _SMALL)[:, :, None]
    observed = gram[:-1, -1] @ axes[:, kept] / np.sqrt(strengths[kept])

    def gains(noise: Array) -> Array:
        return np.asarray(sum((noise @ directions[:, term].T) ** 2 for term in range(directions.shape[1])))

    best = int(np.argmax(gains(observed)))
    gain = float(gains(observed)[best])
    if estimate.verdict.cost <= estimate.verdict.rounding:
        return BreakpointTest(0.0, 1.0, float(places[best]))
    generator = np.random.default_rng(seed)
    noise = generator.standard_normal((_SIMULATIONS, len(observed)))
    simulated = gains(noise).max(axis=1)
    if estimate.scale_is_known and estimate.objective.loss == "squared":
        statistic, beyond = gain / terms, simulated >= gain
    else:
        rest = generator.chisquare(max(estimate.dof - len(observed), 1e-9), _SIMULATIONS)
        beyond = simulated / (np.einsum("ij,ij->i", noise, noise) + rest) >= gain / total
        statistic = gain / terms / max(total - gain, 1e-16 * total) * (estimate.dof - terms)
    return BreakpointTest(float(statistic), (int(beyond.sum()) + 1) / (_SIMULATIONS + 1), float(places[best]))


def _places(x: Array, terms: int) -> Array:
    """Where a breakpoint leaves two distinct x on each side: on points and between them."""
    levels = np.unique(x)
    between = levels[:-1] + np.diff(levels) / 2
    places = np.sort(np.concatenate([levels[1:-1], between[1:-1]])) if terms == 1 else between[1:-1]
    if len(places) <= _PLACES:
        return places
    # A place near an end differs most from its neighbours.
    shares = (1 - np.cos(np.linspace(0, np.pi, _PLACES))) / 2
    return places[np.unique(np.rint(shares * (len(places) - 1)).astype(int))]


def _gram_beyond_curve(estimate: Estimate, places: Array, terms: int) -> Array:
    """The Gram matrix of the new terms and the residuals, less what the curve's own parameters explain."""
    data, objective = estimate.data, estimate.objective
    along, residuals = data.x[estimate.curve.along], scores(estimate)
    root, span = estimate.information.root, np.ptp(along)
    weights = 1 / objective.relative_deviation(estimate.fitted)
    # Each hinge opens towards the nearer end, so that little of it cancels against a line.
    outwards = np.where(places > np.median(along), 1.0, -1.0)[:, None]
    own = root.shape[1]
    gram = np.zeros((own + terms * len(places) + 1,) * 2)
    order = (
        np.argsort(data.x[0], kind="stable")
        if objective.correlation and len(data.x) == 1
        else np.arange(data.n)
    )
    for span_of_points in blocks_of(data.n, len(gram)):
        # A block begins one point early, whose only use is to take the correlation out of the next.
        overlap = int(span_of_points.start > 0)
        points = order[span_of_points.start - overlap : span_of_points.stop]
        part = data.take(points)
        hinges = np.maximum((along[points] - places[:, None]) * outwards / span, 0.0)
        new = hinges if terms == 1 else np.stack([hinges, hinges > 0], axis=1).reshape(-1, len(points))
        rows = np.vstack([(estimate.curve_slopes(part.x) @ root).T, new]) * weights[points]
        rows = np.vstack([objective.weigh(part, rows), residuals[points]])[:, overlap:]
        gram += rows @ rows.T
    if not np.isfinite(gram).all():
        return gram
    lengths = np.sqrt(gram.diagonal())
    lengths = np.where(lengths > 0, lengths, 1.0)
    lengths[-1] = 1.0
    gram = gram / lengths / lengths[:, None]
    explained = gram[own:, :own] @ np.linalg.pinv(gram[:own, :own], hermitian=True) @ gram[:own, own:]
    return np.asarray(gram[own:, own:] - explained)
