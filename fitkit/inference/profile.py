"""Profile likelihood: how far one value can be pushed while the others make up for it."""

from collections.abc import Generator, Sequence
from copy import copy
from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.inference.estimate import Estimate, Refit

_MOST_STEPS = 80
_ROUGH = 0.05
"""The tolerance of a walk that only supplies a start."""


class Point(NamedTuple):
    """The best fit with one value held at `place`."""

    place: float
    rise: float
    """The root of the cost's rise, as a share of the most that the level allows: 1 at an interval's end."""
    values: Array


class End(NamedTuple):
    place: float
    """Infinite if the interval has no end."""
    values: Array
    """The furthest fit that was found within the interval."""


Walk = Generator[Array, Point, End]
"""It yields the values to fit from, is sent what was found there, and returns an interval's end."""


class Profile:
    """Refits with the value at `index` held. `allowed` is how far the cost may rise."""

    def __init__(self, estimate: Estimate, refit: Refit, index: int, allowed: float) -> None:
        self.estimate, self.refit, self.index, self.allowed = estimate, refit, index, allowed
        self.best = Point(float(estimate.values[index]), 0.0, estimate.values)
        self.held = estimate.problem.replace(hold={index: self.best.place})
        self.bounds = float(estimate.bounds[0][index]), float(estimate.bounds[1][index])

    def at(self, starts: Sequence[Array]) -> list[Point]:
        batch = Batch.of_starts(self.held, np.array(starts))
        # Down a valley with no end the cost soon stops falling, though the values run on.
        batch.patience = 60 * len(self.estimate.problem.free) + 100
        with np.errstate(all="ignore"):
            values, costs = self.refit.batch(batch)
        return self.points_of(starts, values, costs)

    def points_of(self, starts: Sequence[Array], values: Array, costs: Array) -> list[Point]:
        lowest = self.estimate.verdict.cost
        rises = [
            sqrt(max(cost - lowest, 0.0) / self.allowed) if cost < inf else inf for cost in costs.tolist()
        ]
        return [Point(float(start[self.index]), rise, row) for start, rise, row in zip(starts, rises, values)]

    def moved(self, values: Array, place: float) -> Array:
        start = values.copy()
        start[self.index] = place
        return start

    def finish(self, walks: Sequence[Walk]) -> list[End]:
        """Run the walks side by side, so that each round of refits is one batch."""
        ends: dict[int, End] = {}
        replies: dict[int, Point | None] = dict.fromkeys(range(len(walks)))
        while True:
            starts = {}
            for number, reply in replies.items():
                try:
                    starts[number] = next(walks[number]) if reply is None else walks[number].send(reply)
                except StopIteration as stop:
                    ends[number] = stop.value
            if not starts:
                return [ends[number] for number in range(len(walks))]
            replies = dict(zip(starts, self.at(list(starts.values()))))

    def ends(self, tolerance: float, sides: Sequence[int] = (-1, 1)) -> list[End]:
        """The lower and the upper end of the interval around the best fit."""
        reach, trend = self._tangent()
        return self.finish([self._walk(side, reach, trend, tolerance) for side in sides])

    def rise_at(self, place: float, walk: bool = True) -> float:
        """The rise with the value held at `place`. A refit from afar can miss its minimum, so walk there."""
        if not walk:
            return self.at([self.moved(self.best.values, place)])[0].rise
        if place == self.best.place:
            return 0.0
        side = 1 if place > self.best.place else -1
        reach, trend = self._tangent()
        towards = copy(self)
        towards.bounds = min(place, self.best.place), max(place, self.best.place)
        reach = min(reach, abs(place - self.best.place)) / 2
        (end,) = towards.finish([towards._walk(side, reach, trend, _ROUGH)])
        starts = [self.moved(start, place) for start in (end.values, self.best.values)]
        return min(point.rise for point in self.at(starts))

    def _tangent(self) -> tuple[float, Array]:
        """How far off Wald's end is, and how the other values follow this one."""
        estimate = self.estimate
        row = int(estimate.problem.free.searchsorted(self.index))
        root = estimate.information.root
        covariances = root @ root[row]
        trend = np.zeros(len(estimate.values))
        if covariances[row] > 0:
            trend[estimate.problem.free] = covariances / covariances[row]
            reach = sqrt(covariances[row] * estimate.variance * self.allowed / estimate.cost_unit)
        else:  # on a bound
            lengths = estimate.information.lengths
            reach = sqrt(self.allowed) / lengths[row] if lengths is not None and lengths[row] else 1.0
        return reach, trend

    def _walk(self, side: int, reach: float, trend: Array, tolerance: float) -> Walk:
        """Step outwards from Wald's end, along the line of the last two fits, until the cost is too high."""
        bound, inner, distance, level_steps = self.bounds[side > 0], self.best, reach, 0
        for _ in range(_MOST_STEPS):
            place = self.best.place + side * distance
            place = min(place, bound) if side > 0 else max(place, bound)
            if place == inner.place:
                return End(place, inner.values)
            if not isfinite(place):
                break
            point = yield self.moved(inner.values + (place - inner.place) * trend, place)
            if point.rise == inf:  # the trend may have led another value out of the curve's domain
                point = yield self.moved(inner.values, place)
            if abs(point.rise - 1) <= tolerance:
                return End(_crossing(inner, point, self.bounds), point.values)
            if point.rise > 1:
                end, further = yield from self._narrow(inner, point, tolerance, doubt=True)
                if further is None:
                    return end
                point = further
            gain, step = point.rise - inner.rise, abs(point.place - inner.place)
            if step:
                trend = (point.values - inner.values) / (point.place - inner.place)
            inner, distance = point, abs(point.place - self.best.place)
            # So level a profile would need many more orders of magnitude to reach the limit.
            level_steps = level_steps + 1 if 20 * gain < 1 - point.rise and distance > 20 * reach else 0
            if level_steps == 3 or distance > 1e12 * reach:
                break
            distance += min((1 - point.rise) * step / gain if gain > 0 else inf, 3 * distance)
        return End(bound, inner.values)

    def narrow(self, inner: Point, outer: Point, tolerance: float) -> Walk:
        """The end that lies between a point within the interval and one beyond it."""
        return (yield from self._narrow(inner, outer, tolerance, doubt=False))[0]

    def _narrow(
        self, inner: Point, outer: Point, tolerance: float, doubt: bool
    ) -> Generator[Array, Point, tuple[End, Point | None]]:
        """The secant method within a bracket.

        A refit from far away can miss its minimum and so fake an end. With `doubt`, a sudden rise is
        refitted from close by, and is returned too if it proves to lie within the interval after all.
        """
        before, last = inner, outer
        for step in range(_MOST_STEPS):
            width = outer.place - inner.place
            scale = abs(inner.place - self.best.place)
            if doubt and inner.place:  # a positive value can end far nearer to 0 than its error
                scale = min(scale, max(abs(inner.place), 1e-6 * scale))
            if abs(width) <= tolerance * scale:
                break
            share = (_crossing(before, last, (-inf, inf)) - inner.place) / width
            if not 0 < share < 1 or (step > 1 and abs(last.rise - 1) > 0.5 * abs(before.rise - 1)):
                share = 0.5
            place = inner.place + share * width
            if place in (inner.place, outer.place):
                break
            between = inner.values + share * (outer.values - inner.values) if outer.rise < 2 else inner.values
            before, last = last, (yield self.moved(between, place))
            if abs(last.rise - 1) <= tolerance:
                bracket = min(inner.place, outer.place), max(inner.place, outer.place)
                return End(_crossing(before, last, bracket), last.values), None
            inner, outer = (last, outer) if last.rise < 1 else (inner, last)
            if doubt and step % 4 == 3 and inner is last and inner.rise < 0.9:
                outer = yield self.moved(inner.values, outer.place)
                if outer.rise < 1:
                    return End(outer.place, outer.values), outer
        if doubt:
            again = yield self.moved(inner.values, outer.place)
            if again.rise < 1:
                return End(again.place, again.values), again
        # Where the curve stops being defined, that is nearly always at 0.
        at_zero = outer.rise == inf and inner.place * outer.place <= 0
        return End(0.0 if at_zero else outer.place, inner.values), None


def _crossing(one: Point, other: Point, limits: tuple[float, float]) -> float:
    """Where the line through two points has a rise of 1; else the second point's place."""
    gain = other.rise - one.rise
    if not (gain and isfinite(gain)):
        return other.place
    return min(max(other.place + (1 - other.rise) * (other.place - one.place) / gain, limits[0]), limits[1])
