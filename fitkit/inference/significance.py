"""The parameters' correlations, and their t and p values against zero."""

from collections.abc import Callable, Iterable
from math import inf, isfinite, isnan, nan

import numpy as np

from fitkit.arrays import Array
from fitkit.core.distributions import beyond_t, critical_value
from fitkit.inference import intervals
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.profile import Profile

_CERTAIN = 1e-4
"""The p value down to which a profile is followed step by step. Tables show none smaller."""
_EVEN_ARMS, _BEYOND_CERTAIN = 1.2, 2.0
"""With arms so alike, and zero so many times further off than that p value needs, one refit will do."""
_NEARLY_ZERO = 1e-9
"""The share of its value that stands for zero, at which a curve that divides by a parameter is undefined."""
_FAR = 40.0
"""A t whose p value is so small that its digits do not matter."""
_MOST_STEPS, _TOLERANCE = 20, 1e-3


def covariance(estimate: Estimate) -> Array:
    spread = estimate.parameter_spread
    return np.asarray(spread @ spread.T)


def correlation(estimate: Estimate) -> Array:
    """NaN for a parameter that has no error or is fixed."""
    spread = estimate.parameter_spread
    with np.errstate(all="ignore"):
        directions = spread / np.hypot.reduce(np.abs(spread), axis=1)[:, None]
    matrix = np.clip(directions @ directions.T, -1.0, 1.0)
    np.fill_diagonal(matrix, np.round(matrix.diagonal()))
    return np.asarray(matrix)


def t_values(estimate: Estimate) -> dict[str, float]:
    """Only for parameters at which zero is a real hypothesis, and whose t has its usual distribution."""
    curve, layout = estimate.curve, estimate.problem.layout
    if curve.searched and not curve.continuous:  # the search put each jump where it is largest
        return {}
    if estimate.verdict.cost <= estimate.verdict.rounding and not estimate.scale_is_known:
        return {}  # in an exact fit, a zero and its error are both rounding
    facts = zip(
        curve.names, estimate.parameters.tolist(), estimate.stderr, layout.low.tolist(), layout.high.tolist()
    )
    return {
        name: value / error
        for index, (name, value, error, low, high) in enumerate(facts)
        if error > 0 and isfinite(error) and low < 0 < high
        if index not in curve.positions and name not in curve.landmarks
    }


def profile_t(estimate: Estimate, refit: Refit, index: int, t: float, limits: Array) -> float:
    """The t at which a parameter's profile interval reaches zero. `limits` are that interval at `t`."""
    value = float(estimate.parameters[index])
    side, holds_zero = int(value < 0), limits[0] <= 0 <= limits[1]
    rows = np.flatnonzero(estimate.parameter_jacobian[index]).tolist()
    if estimate.reports_values:
        certain = max(critical_value(1 - _CERTAIN, estimate.error_dof), t)
        profile = Profile(estimate, refit, index, certain**2 * estimate.cost_unit)
        shorter, longer = sorted(np.abs(limits - value).tolist())
        is_far = longer < _EVEN_ARMS * shorter and t * abs(value) > _BEYOND_CERTAIN * certain * longer
        found = certain * profile.rise_at(_NEARLY_ZERO * value, walk=not is_far)
        if (found <= t) == holds_zero:
            return found

    # The parameter is a mix of the curve's values, or the cost does not rise steadily on the way to zero.
    def share_at(trial: float) -> float:
        ends = intervals.profile_ends(estimate, refit, trial, rows) if len(rows) == 1 else {}
        return float(1 - intervals.profile_limits(estimate, ends, trial, [index])[index, side] / value)

    return _reaching_one(share_at, t, float(1 - limits[side] / value))


def _reaching_one(share_at: Callable[[float], float], t: float, share: float) -> float:
    """Where a function that grows from (0, 0) through (t, share) is 1: the secant method within a bracket."""
    low, high, before = 0.0, inf, (0.0, 0.0)
    for _ in range(_MOST_STEPS):
        low, high = (t, high) if share < 1 else (low, t)
        slope = (share - before[1]) / (t - before[0])
        trial = t + (1 - share) / slope if 0 < slope < inf else nan
        if not low <= trial <= high:
            trial = (low + high) / 2 if high < inf else 2 * low
        if abs(trial - t) <= _TOLERANCE * t or low > _FAR:
            break
        before, t, share = (t, share), trial, share_at(trial)
    return trial


def agreeing(t_at_zero: dict[str, float], estimate: Estimate, t: float, limits: Array) -> dict[str, float]:
    """The p values, without any that the interval at `t` does not bear out.

    An interval that ends exactly at zero shows that the parameter can go no further, as for a width.
    """
    p_values = {}
    for name, found in t_at_zero.items():
        index = estimate.curve.names.index(name)
        low, high = limits[index].tolist()
        if low and high and not isnan(found) and (abs(found) <= t) == (low < 0 < high):
            p_values[name] = float(beyond_t(found, estimate.error_dof))
    return p_values


def adjusted(estimate: Estimate, names: Iterable[str], t: float, limits: Array) -> dict[str, float]:
    """The p values under the sandwich: how far the textbook's `limits` at `t` must stretch to reach zero."""
    values, (factors, dofs) = estimate.parameters, estimate.allowing(estimate.parameter_jacobian)
    tested = {name: estimate.curve.names.index(name) for name in names}
    ends = np.where(values > 0, limits[: len(values), 0], limits[: len(values), 1])
    p_values = beyond_t(t * values / (values - ends) / factors, dofs)
    # Beside an open end, the other is stretched on the logarithm's scale, and never reaches zero.
    is_tested = limits.all(axis=1) & (np.isfinite(limits).all(axis=1) | (limits.prod(axis=1) < 0))
    return {name: float(p_values[at]) for name, at in tested.items() if is_tested[at] and p_values[at] >= 0}
