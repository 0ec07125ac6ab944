"""The profile of a value that has no standard error to step by: it is multiplied and divided instead."""

from math import inf
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.convergence import COST_TOLERANCE
from fitkit.errors import FitError
from fitkit.inference.profile import End, Point, Profile

UNCHANGED = 0.01
"""A change in chi-square that counts as none."""
_FACTORS = np.cumprod([2.0, 2, 4, 4, *[8] * 25])
"""The steps away from the value, over 24 orders of magnitude."""
_TINY, _NUDGES = 1e-9, (1e-3, 1e-7)
"""Relative changes: one that no descent can place, and two over either of which a true curve is straight."""
_HALVINGS = 14


class Side(NamedTuple):
    end: End
    rises: bool
    """Whether the fit gets any worse that way."""


def both_sides(profile: Profile, most_evaluations: float = inf) -> list[Side]:
    """Downwards and upwards. Raises FitError once the profile has spent `most_evaluations`."""
    outwards, inwards = profile.best.place * _FACTORS, profile.best.place / _FACTORS
    paths = np.concatenate([inwards, -inwards[::-1]]), outwards
    return [
        _walk(profile, side, paths[side == (profile.best.place > 0)], most_evaluations) for side in (0, 1)
    ]


def _walk(profile: Profile, side: int, places: Array, most_evaluations: float) -> Side:
    bound, before, inner, rises = profile.bounds[side], profile.best, profile.best, False
    for step, place in enumerate(places.clip(*profile.bounds).tolist()):
        if place == inner.place:
            break
        if profile.held.evaluations > most_evaluations:
            raise FitError("The profile needs too many evaluations.")
        power = np.log(np.divide(place, inner.place)) / np.log(np.divide(inner.place, before.place))
        trend = np.nan_to_num((inner.values / before.values) ** power, nan=1.0) if step else 1.0
        point = _refitted(profile, place, inner, inner.values * trend)
        if point.rise > 1 and place * inner.place <= 0:  # only the sign matters
            return Side(End(0.0, inner.values), rises)
        last = _last_within(profile, inner, point) if point.rise > 1 else point
        if step and last.place != bound and _is_blurred(profile, last):
            break
        if last is not point:
            return Side(End(last.place, last.values), True)
        rises |= point.rise**2 * profile.allowed > UNCHANGED * profile.estimate.cost_unit
        before, inner = inner, point
    return Side(End(bound, inner.values), rises)


def _refitted(profile: Profile, place: float, inner: Point, guess: Array) -> Point:
    """A curve as steep as a step holds a descent still, so one start has the other loose values smaller."""
    eased = inner.values.copy()
    eased[list(profile.estimate.unsettled)] /= 8
    starts = [profile.moved(start, place) for start in (guess, inner.values, eased)]
    (first,) = profile.at(starts[:1])
    others = [] if first.rise <= inner.rise + UNCHANGED else profile.at(starts[1:])
    return min([first, *others], key=lambda point: point.rise)


def _is_blurred(profile: Profile, point: Point) -> bool:
    """Whether rounding moves the curve, as where huge values cancel. Further on it would fake a limit."""
    problem, values = profile.estimate.problem, point.values[profile.estimate.problem.free]
    others = [index for index in profile.held.free if profile.best.values[index]]
    has_soared = (np.abs(point.values[others]) * _TINY > np.abs(profile.best.values[others])).any()
    if has_soared and abs(point.place) > abs(profile.best.place):
        return True
    if (
        not abs(problem.cost(values * (1 + _TINY)) - problem.cost(values))
        < UNCHANGED * profile.estimate.cost_unit
    ):
        return True
    for nudge in _NUDGES:
        low, middle, high = (
            problem.residuals(profile.moved(point.values, place)[problem.free])
            for place in np.clip(point.place * np.array([1 - nudge, 1, 1 + nudge]), *profile.bounds)
        )
        change, bend = high - low, high - 2 * middle + low
        floor = COST_TOLERANCE * (middle @ middle) * (nudge == _NUDGES[0])
        if bend @ bend < 0.01 * (change @ change) + floor:
            return False
    return True


def _last_within(profile: Profile, inner: Point, outer: Point) -> Point:
    for _ in range(_HALVINGS):
        point = _refitted(profile, (inner.place + outer.place) / 2, inner, outer.values)
        inner, outer = (inner, point) if point.rise > 1 else (point, outer)
    return inner
