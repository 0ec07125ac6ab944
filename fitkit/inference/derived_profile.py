"""The profile limit of a function of the values: its extreme among the fits that are good enough."""

from collections.abc import Callable
from math import inf, isfinite, sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.core.design import pseudo_inverse
from fitkit.core.problem import Problem, Solution
from fitkit.inference.estimate import Estimate

_MOST_STEPS = 100
_TOLERANCE = 1e-4
ENDLESS = 1e4
"""A quantity that gets this many times as far as Wald's end has no end."""


def range_along(heights_at: Callable[[Array], Array], path: Array, direction: float) -> list[float]:
    """The heights that bound a function along a path, up to any pole. At first it goes in `direction`."""

    def last_before_turn(heights: Array) -> int:
        onwards = direction * np.diff(heights) >= 0
        return len(onwards) if onwards.all() else int(onwards.argmin())

    heights = heights_at(path)
    turn = last_before_turn(heights)
    if turn == len(path) - 1:
        return [heights[0], heights[-1]]
    if turn == len(path) - 2 and not isfinite(path[-1]):  # such as inf/inf: go by the last finite places
        is_settled = abs(heights[-2] - heights[-7]) < 0.3 * abs(heights[-7] - heights[-12])
        return [heights[0], heights[-2] if is_settled else direction * inf]
    # Close in on the turn. A summit's height settles, and that of a pole or a logarithm does not.
    peaks = [heights[turn]]
    for _ in range(8):
        path = np.linspace(path[max(turn - 1, 0)], path[min(turn + 1, len(path) - 1)], 33)
        near = heights_at(path)
        turn = last_before_turn(near)
        peaks.append(near[turn])
    if (
        not abs(peaks[8] - peaks[4])
        <= 0.3 * abs(peaks[4] - peaks[0]) + 1e-4 * abs(peaks[8] - heights[0])
        < inf
    ):
        return [heights[0], direction * inf]
    return [peaks[-1], np.nanmin(heights), np.nanmax(heights)]


def furthest(estimate: Estimate, quantity: int, side: int, allowed: float) -> float:
    """How low (`side` -1) or high (1) a quantity gets while the cost rises by at most `allowed`.

    Each step goes to the extreme of the linearised quantity on the ellipsoid that the linearised
    residuals allow. It is shortened until an augmented Lagrangian gains.
    """
    if not allowed > 0:
        return float(estimate.quantities[quantity])
    problem = estimate.problem.replace()
    lowest, radius = estimate.verdict.cost, sqrt(allowed)
    values, here = estimate.free_values, estimate
    origin = height = side * float(estimate.quantities[quantity])
    factor = problem.factor(values)
    first_reach, share = 0.0, 1.0

    def merit(height: float, factor: Array, price: float) -> float:
        spare = 1 - sqrt(max(float(factor[:, -1] @ factor[:, -1]) - lowest, 0.0)) / radius
        return height + price * spare * (1 - spare)

    for _ in range(_MOST_STEPS):
        slopes = side * here.quantity_slopes[quantity]
        if not np.isfinite(slopes).all():
            break
        step, price = _step(problem, values, factor, slopes, lowest + allowed, radius)
        first_reach = first_reach or price
        gain = float(slopes @ step)
        moved = factor[:-1, :-1] @ step
        if moved @ moved <= _TOLERANCE * allowed and abs(gain) <= sqrt(_TOLERANCE) * (height - origin):
            return side * (height + gain)
        if height - origin > ENDLESS * first_reach:
            return side * inf
        before, share = merit(height, factor, price), min(2 * share, 1.0)
        while share > 1e-9:
            trial = np.clip(values + share * step, problem.lower, problem.upper)
            there = Estimate(problem, Solution(trial), estimate.verdict, estimate.derived)
            trial_height, trial_factor = side * float(there.quantities[quantity]), problem.factor(trial)
            if trial_height == inf and merit(0.0, trial_factor, 1.0) >= 0:
                return side * inf
            # Beyond a pole the quantity comes back from the other infinity.
            is_back = gain > 0 and trial_height < origin and merit(0.0, trial_factor, 1.0) >= 0
            if is_back and _has_pole(estimate, quantity, side, values, trial):
                return side * inf
            if origin <= trial_height < inf and merit(trial_height, trial_factor, price) > before:
                break
            share /= 2
        else:
            break
        values, here, height, factor = trial, there, trial_height, trial_factor
    else:
        if height - origin > 10 * first_reach:  # far out, and still on its way
            return side * inf
    return side * height


def _has_pole(estimate: Estimate, quantity: int, side: int, start: Array, stop: Array) -> bool:
    """Whether the quantity runs off to that side on the way between two sets of free values."""
    first, last = estimate.problem.expand(start), estimate.problem.expand(stop)

    def heights_at(shares: Array) -> Array:
        return estimate.quantities_at(first + shares[:, None] * (last - first))[:, quantity]

    return side * inf in range_along(heights_at, np.linspace(0, 1, 17), side)


def _step(
    problem: Problem, values: Array, factor: Array, slopes: Array, ceiling: float, radius: float
) -> tuple[Array, float]:
    """The step to the linearised extreme, and what the whole allowed rise is worth in the quantity there."""
    triangle, reachable = factor[:-1, :-1], factor[:-1, -1]
    moving = np.ones(len(values), dtype=bool)
    step = np.zeros(len(values))
    while moving.any():
        inverse = pseudo_inverse(triangle[:, moving])
        direction, descent = slopes[moving] @ inverse, inverse @ reachable
        left = reachable - triangle[:, moving] @ descent
        room = sqrt(max(ceiling - factor[-1, -1] ** 2 - left @ left, 1e-6 * radius**2))
        length = float(np.hypot.reduce(np.abs(direction)))
        if not length:
            break
        step[moving] = inverse @ direction * (room / length) - descent
        blocked = ((values <= problem.lower) & (step < 0)) | ((values >= problem.upper) & (step > 0))
        if not blocked.any():
            return step, length * radius * min(radius / room, 4.0)
        moving &= ~blocked
        step[:] = 0.0
    return step, 0.0
