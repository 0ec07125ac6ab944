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


def range_along(quantities_at: Callable[[Array], Array], path: Array, direction: float) -> list[float]:
    """The values that bound a function along a path, up to any pole. At first it goes in `direction`."""

    def last_before_turn(quantities: Array) -> int:
        onwards = direction * np.diff(quantities) >= 0
        return len(onwards) if onwards.all() else int(onwards.argmin())

    quantities = quantities_at(path)
    turn = last_before_turn(quantities)
    if turn == len(path) - 1:
        return [quantities[0], quantities[-1]]
    if turn == len(path) - 2 and not isfinite(path[-1]):  # such as inf/inf: go by the last finite places
        is_settled = abs(quantities[-2] - quantities[-7]) < 0.3 * abs(quantities[-7] - quantities[-12])
        return [quantities[0], quantities[-2] if is_settled else direction * inf]
    # Close in on the turn. A summit's height settles, and that of a pole or a logarithm does not.
    peaks = [quantities[turn]]
    for _ in range(8):
        path = np.linspace(path[max(turn - 1, 0)], path[min(turn + 1, len(path) - 1)], 33)
        near = quantities_at(path)
        turn = last_before_turn(near)
        peaks.append(near[turn])
    if (
        not abs(peaks[8] - peaks[4])
        <= 0.3 * abs(peaks[4] - peaks[0]) + 1e-4 * abs(peaks[8] - quantities[0])
        < inf
    ):
        return [quantities[0], direction * inf]
    return [peaks[-1], np.nanmin(quantities), np.nanmax(quantities)]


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
    origin = value = side * float(estimate.quantities[quantity])
    factor = problem.factor(values)
    first_reach, share = 0.0, 1.0

    def merit(value: float, factor: Array, multiplier: float) -> float:
        slack = 1 - sqrt(max(float(factor[:, -1] @ factor[:, -1]) - lowest, 0.0)) / radius
        return value + multiplier * slack * (1 - slack)

    for _ in range(_MOST_STEPS):
        gradient = side * here.quantity_jacobian[quantity]
        if not np.isfinite(gradient).all():
            break
        step, multiplier = _step(problem, values, factor, gradient, lowest + allowed, radius)
        first_reach = first_reach or multiplier
        gain = float(gradient @ step)
        moved = factor[:-1, :-1] @ step
        if moved @ moved <= _TOLERANCE * allowed and abs(gain) <= sqrt(_TOLERANCE) * (value - origin):
            return side * (value + gain)
        if value - origin > ENDLESS * first_reach:
            return side * inf
        before, share = merit(value, factor, multiplier), min(2 * share, 1.0)
        while share > 1e-9:
            trial = np.clip(values + share * step, problem.lower, problem.upper)
            there = Estimate(problem, Solution(trial), estimate.verdict, estimate.derived)
            trial_value, trial_factor = side * float(there.quantities[quantity]), problem.factor(trial)
            if trial_value == inf and merit(0.0, trial_factor, 1.0) >= 0:
                return side * inf
            # Beyond a pole the quantity comes back from the other infinity.
            is_back = gain > 0 and trial_value < origin and merit(0.0, trial_factor, 1.0) >= 0
            if is_back and _has_pole(estimate, quantity, side, values, trial):
                return side * inf
            if origin <= trial_value < inf and merit(trial_value, trial_factor, multiplier) > before:
                break
            share /= 2
        else:
            break
        values, here, value, factor = trial, there, trial_value, trial_factor
    else:
        if value - origin > 10 * first_reach:  # far out, and still on its way
            return side * inf
    return side * value


def _has_pole(estimate: Estimate, quantity: int, side: int, start: Array, stop: Array) -> bool:
    """Whether the quantity runs off to that side on the way between two sets of free values."""
    first, last = estimate.problem.expand(start), estimate.problem.expand(stop)

    def quantities_at(shares: Array) -> Array:
        return estimate.quantities_at(first + shares[:, None] * (last - first))[:, quantity]

    return side * inf in range_along(quantities_at, np.linspace(0, 1, 17), side)


def _step(
    problem: Problem, values: Array, factor: Array, gradient: Array, ceiling: float, radius: float
) -> tuple[Array, float]:
    """The step to the linearised extreme, and what the whole allowed rise is worth in the quantity there."""
    triangle, projected = factor[:-1, :-1], factor[:-1, -1]
    moving = np.ones(len(values), dtype=bool)
    step = np.zeros(len(values))
    while moving.any():
        inverse = pseudo_inverse(triangle[:, moving])
        direction, descent = gradient[moving] @ inverse, inverse @ projected
        left = projected - triangle[:, moving] @ descent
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
