"""Iteratively reweighted least squares, by which a solver of weighted squares serves any objective.

Correlation between points is left to that solver.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fitkit.arrays import Array
from fitkit.core.loss import Huber, robust_scale
from fitkit.core.noise import Limits
from fitkit.core.objective import Objective
from fitkit.data.columns import Data

Solved = TypeVar("Solved")

_FURTHEST = 1e3
"""The most that a working response may lie from the curve on a link's scale, lest its weight vanish."""
_LONGEST_STEP = 3.0
"""Above the highest point on a link's scale, beyond which the link's tangent is no guide."""
_FEWEST_COUNTS = 0.1
"""On the identity link, a point where fewer are expected is weighted as if so many were."""
_LEAST_SHARE = 0.02
"""Likewise for continuous noise, as a share of the point's own distance from the noise's limit."""
_LEAST_ROUNDING = 0.003
"""The absolute loss is rounded off over a share of the median residual, which halves down to this."""
_CHUNK = 1 << 16


class Iterate(NamedTuple, Generic[Solved]):
    solved: Solved
    """What the solver made of `working`."""
    working: Data
    before: Array
    """The linear predictor about which `working` was made."""
    after: Array

    @property
    def gain(self) -> float:
        """The fall in weighted squares that the step promises: its squared length, at unit noise."""
        step = Objective().weigh(self.working, self.after - self.before)
        return float(step @ step)


def irls(
    objective: Objective,
    data: Data,
    solve: Callable[[Data, Array], tuple[Solved, Array]],
    predicted: Array,
    reestimate: Callable[[Array], Objective] | None = None,
) -> Iterator[Iterate[Solved]]:
    """The steps from a linear predictor, without end. They are damped where they swing to and fro.

    `solve` gets the working data and the current predictor, and returns its fit and that fit's predictor.
    `reestimate` gives the objective for each step, if its nuisance values are being found too.
    """
    last, share, limits = np.zeros(data.n), 1.0, None
    # Under a robust loss alone the weighted squares lie above the cost, so each full step lowers it.
    is_monotone = reestimate is None and objective.noise.is_additive and objective.link.is_identity
    if objective.link.is_identity and not objective.noise.is_additive:
        limits = within_limits(objective, data)
    for number in count():
        objective = objective if reestimate is None else reestimate(predicted)
        working = working_data(objective, data, predicted, max(0.5**number, _LEAST_ROUNDING), limits)
        solved, after = solve(working, predicted)
        yield Iterate(solved, working, predicted, after)
        if is_monotone:
            predicted = after
            continue
        weighted = Objective().weigh(working, step := after - predicted)
        is_swinging = weighted @ last < -0.5 * (last @ last)
        share, last = share / 2 if is_swinging else min(1.25 * share, 1.0), weighted
        if not objective.link.is_identity:
            step = np.minimum(step, np.maximum(_LONGEST_STEP, predicted.max() - predicted))
        predicted = predicted + share * step


def working_data(
    objective: Objective,
    data: Data,
    predicted: Array,
    rounding: float = 1.0,
    limits: Limits | None = None,
    furthest: float = _FURTHEST,
) -> Data:
    """The weighted least squares that has the objective's gradient and information at a linear predictor."""
    if objective.keeps_linear:
        return data
    objective = objective.independent if objective.links_points else objective
    y, weights = data.y, np.ones(1) if data.root_weights is None else data.root_weights**2
    if objective.link.is_identity and not objective.noise.is_additive:
        low, high = limits or within_limits(objective, data)
        predicted = np.minimum(np.maximum(predicted, low), high)
    if not (objective.link.is_identity and objective.noise.is_exponential_family):
        scores, weights = objective.scores(data, predicted)
        if not objective.link.is_identity:
            weights = np.maximum(weights, np.abs(scores) / furthest + 1e-100)
        y = predicted - scores / weights
    elif not objective.noise.is_additive:  # the working response is y itself
        weights = weights / objective.deviation(data, predicted) ** 2
    if objective.loss.is_robust:
        residuals = objective.squared.residuals(data, predicted)[0]
        weights = weights * objective.loss.smoothed(residuals, rounding).weights(residuals, 0)
    return replace(data, y=y, root_weights=np.sqrt(weights))


def within_limits(objective: Objective, data: Data, share: float = 1.0) -> Limits:
    """The noise's limits on each mean, narrowed by a share of the margin that keeps its weight finite."""
    noise, y = objective.noise, data.y
    low, high = noise.limits
    if noise.keeps_sign and low == -np.inf:
        low, high = (low, 0.0) if y.mean() < 0 else (0.0, high)
    if noise.is_discrete:
        one_count = np.ones(data.n) if data.root_weights is None else data.root_weights**-2.0
        margin = _FEWEST_COUNTS * np.minimum(one_count, max(min(y.mean() - low, high - y.mean()), 1e-9))
    else:
        margin = _LEAST_SHARE * np.nan_to_num(np.minimum(y - low, high - y), posinf=0.0)
    return low + share * margin, high - share * margin


def pilot(objective: Objective, data: Data, reach: int = 3) -> Array:
    """A linear predictor near the data, before there is a fit. A single x must be in order.

    Under a robust loss it is the median of the points within `reach` of each, which no outlier drags.
    """
    y, noise, is_series = data.y, objective.noise, len(data.x) == 1
    if not objective.link.is_identity:
        return objective.on_link_scale(data).y
    if objective.loss.is_robust:
        return running_median(y, reach) if is_series else np.full(data.n, np.median(y))
    if noise.limits[1] < np.inf:
        return np.asarray((y + 2 * y.mean() + 0.5) / 4)  # a proportion, kept clear of 0 and 1
    if noise.is_discrete:
        one_count = 1.0 if data.root_weights is None else float(np.mean(data.root_weights**-2))
        level = (y + running_median(y, 2)) / 2 if is_series else y
        return level + (min(one_count, float(y.mean())) or one_count)
    if noise.is_additive or not is_series:
        return y
    return np.asarray(np.sign(y) * np.maximum(np.abs(y), running_median(np.abs(y), 1)))


def without_outliers(data: Data, fitted: Array | None = None) -> Data:
    """Next to no weight for the points far from a fit or, with none, far from their neighbours.

    A search needs that: under a loss's own weights a wild point is still worth a term of the model.
    """
    if fitted is None:
        fitted = pilot(Objective(Huber()), data, min(max(data.n // 12, 2), 5))
    distances = np.abs(Objective().weigh(data, data.y - fitted))
    if not distances.any():
        return data
    scale = robust_scale(distances[distances > 0], 0)
    factors = 1 / (1 + np.minimum(distances / (4 * scale), 1e6) ** 2)
    return replace(data, root_weights=Objective().weigh(data, factors))


def running_median(y: Array, reach: int) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(y, reach, mode="reflect"), 2 * reach + 1)
    starts = range(0, len(y), _CHUNK)
    return np.concatenate([np.sort(windows[at : at + _CHUNK])[:, reach].copy() for at in starts])
