"""Uncertainty for curves with breakpoints, whose cost is kinked and may have several valleys.

Each breakpoint is held at many places in turn. With it held, the rest of the curve is linear or
nearly so, and has exact limits within what is left of the allowed rise. The widest of them all are
the profile limits of any quantity, and of the curve at any x.
"""

from collections.abc import Callable, Sequence
from math import cos, inf, isfinite, log, pi, sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.core.convergence import Verdict
from fitkit.core.distributions import critical_value
from fitkit.core.problem import Solution
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.profile import End, Point, Profile

_LADDER = (0.6, 1.2, 2.0, 3.2)
"""The first places to try on each side, in lengths of Wald's interval."""
_GRID = 24
_MOST_POINTS_FOR_GRID = 20_000
_MOST_TERMS = 12
_SLICES = 10
_TOLERANCE = 2e-3
_HOPELESS = 2.5
"""A rise so far past an interval's end that the places beyond it are not worth a fit."""
_FAINT_EXCESS, _FAINT_CLARITY = 0.6, 5.0
"""Set by simulation, so that the interval keeps its level even where the kink is hardly there."""


def free_positions(estimate: Estimate) -> list[int]:
    return [index for index in estimate.curve.positions if index in estimate.problem.free]


class _PositionProfile(Profile):
    def __init__(self, estimate: Estimate, refit: Refit, index: int, allowed: float, grid: Array) -> None:
        super().__init__(estimate, refit, index, allowed)
        self.order = list(estimate.curve.positions)
        self.grid = np.unique(np.clip(grid, *self.bounds))
        self.points = [self.best]
        self.is_small = estimate.data.n <= _MOST_POINTS_FOR_GRID
        self._roots: dict[float, Array] = {}

    def at(self, starts: Sequence[Array]) -> list[Point]:
        found = self._solve(starts)
        self.points = sorted([*self.points, *found], key=lambda point: point.place)
        return found

    def _solve(self, starts: Sequence[Array]) -> list[Point]:
        """Where plain least squares is left, one stack of factors gives the fits and their errors."""
        held = self.held
        is_plain = held.is_linear and not held.layout.bounded and self.estimate.problem.obstacle() is None
        if not (is_plain and self.is_small and 0 < len(held.free) < min(held.data.n, _MOST_TERMS)):
            return super().at(starts)
        curve, x, y = held.curve, held.data.x, held.data.y
        systems = np.empty((len(starts), len(held.free) + 1, len(y)))
        for system, start in zip(systems, starts):
            system[:-1], system[-1] = curve.jacobian(x, start, held.free), y - curve.predict(x, start)
        weighted = held.objective.weigh(held.data, systems).transpose(0, 2, 1)
        factors = np.asarray(np.linalg.qr(weighted, mode="r"))
        triangles = factors[:, :-1, :-1]
        if not (np.abs(triangles.diagonal(0, 1, 2)) > 1e-6 * np.linalg.norm(triangles, axis=1)).all():
            return super().at(starts)
        roots, values = np.linalg.inv(triangles), np.array(starts)
        values[:, held.free] += (roots @ factors[:, :-1, -1:])[:, :, 0]
        self._roots |= zip(values[:, self.index].tolist(), roots)
        return self.points_of(starts, values, factors[:, -1, -1] ** 2)

    def estimate_at(self, point: Point) -> Estimate:
        """The fit with the breakpoint held there, and the noise of the best fit."""
        problem = self.held.replace(hold={self.index: point.place})
        solution, root = Solution(point.values[problem.free]), self._roots.get(point.place)
        cost = self.estimate.verdict.cost + point.rise**2 * self.allowed
        verdict = problem.check(solution) if root is None else Verdict(True, cost, root)
        held = Estimate(problem, solution, verdict, self.estimate.derived)
        held.variance = self.estimate.variance
        return held

    def moved(self, values: Array, place: float) -> Array:
        """Free breakpoints that would be overtaken are pushed on ahead."""
        start = super().moved(values, place)
        rank = self.order.index(self.index)
        for others, edge in (
            (self.order[:rank][::-1], self.grid[0]),
            (self.order[rank + 1 :], self.grid[-1]),
        ):
            last = place
            for count, other in enumerate(others):
                if (start[other] - last) * (edge - last) <= 0 and other in self.held.free:
                    start[other] = last + (edge - last) / (len(others) - count + 1) / 4
                last = start[other]
        return start

    def visit(self, places: list[float]) -> list[Point]:
        """Refit at each place, from the nearest good fit so far."""
        good = self.within()
        nearest = (min(good, key=lambda point: abs(point.place - place)) for place in places)
        return (
            self.at([self.moved(near.values, place) for near, place in zip(nearest, places)])
            if places
            else []
        )

    def within(self) -> list[Point]:
        return [point for point in self.points if point.rise <= 1]

    def scan(self, reach: float) -> list[End]:
        """The outermost places at which the cost is low enough, whatever lies between them."""
        first, last = self.grid[0], self.grid[-1]
        rungs = _LADDER if self.is_small else _LADDER[1::2]
        ladder = [self.best.place + side * reach * rung for side in (-1, 1) for rung in rungs]
        ladder = [place for place in ladder if first < place < last]
        alone = len(self.order) == 1 and self.is_small
        self.visit(ladder + (self.grid.tolist() if alone else []))
        if not alone:
            for side in (-1, 1):
                self._press_on(side, reach)
        walks = {}
        ends = {}
        for side in (-1, 1):
            outwards = self.points[::side]
            inner = max(number for number, point in enumerate(outwards) if point.rise <= 1)
            beyond = outwards[inner + 1 :]
            # An infinite cost is a place that the model forbids, such as one that starves a segment.
            if all(point.rise == inf or point.place == outwards[inner].place for point in beyond):
                ends[side] = End(self._open_end(side), outwards[inner].values)
            else:
                walks[side] = self.narrow(outwards[inner], beyond[0], _TOLERANCE)
        ends |= dict(zip(walks, self.finish(list(walks.values()))))
        return [ends[-1], ends[1]]

    def _open_end(self, side: int) -> float:
        """A bound or a fixed breakpoint, if there is one on this side."""
        fixed = [self.best.values[other] for other in self.order if other not in self.estimate.problem.free]
        limits = [side * place for place in fixed if side * (place - self.best.place) > 0]
        return float(side * min([side * self.bounds[side > 0], *limits]))

    def _press_on(self, side: int, reach: float) -> None:
        """Go outwards until the cost is far too high, past which another valley is unlikely."""
        edge = float(self.grid[-(side > 0)])
        stride = 2 * (self.grid[-1] - self.grid[0]) / _GRID
        while (outer := self.points[-(side > 0)]).rise < _HOPELESS and side * (edge - outer.place) > 0:
            step = min(max(abs(outer.place - self.best.place), reach), stride) or stride
            self.visit([edge if step >= abs(edge - outer.place) else outer.place + side * step])
            if self.points[-(side > 0)].place == outer.place:
                break

    def slices(self, ends: list[End]) -> list[Point]:
        """Good fits across the interval, closer together near its ends, where the limits change fastest."""
        good = self.within()
        if not self.is_small:  # the rest of the curve then hardly follows the breakpoint
            return [*good[: -1 : max(len(good) // 4, 1)], good[-1]]
        low, high = (
            end.place if isfinite(end.place) else point.place for end, point in zip(ends, (good[0], good[-1]))
        )
        places = [low + (high - low) * (1 - cos(pi * (k + 0.5) / _SLICES)) / 2 for k in range(_SLICES)]
        found = [point for point in self.visit(places) if point.rise <= 1]
        # The band at a place is widest with the breakpoint there, so a long interval needs more of them.
        near = min(high - low, (self.grid[-1] - self.grid[0]) / 10) / _SLICES
        for old in good:
            if all(abs(old.place - new.place) > near for new in [self.best, *found]):
                found.append(old)
        return found if self.estimate.curve.continuous else [good[0], *found, good[-1]]


class Sweep:
    """The interval of each breakpoint, and fits with it held along that interval."""

    def __init__(self, estimate: Estimate, refit: Refit, level: float, only: Sequence[int] = ()) -> None:
        self.estimate = estimate
        self.t = t = critical_value(level, estimate.error_dof)
        grid = _grid(estimate.data.x[estimate.curve.along])
        self.limits: dict[int, tuple[float, float]] = {}
        self.slices: list[tuple[Estimate, float, float]] = []
        """Each with the share of t that it used up, and the widening."""
        self._profiles: list[_PositionProfile] = []
        for index in only or free_positions(estimate):
            widening = _widening(estimate, index, level, grid)
            profile = _PositionProfile(estimate, refit, index, widening * t**2 * estimate.cost_unit, grid)
            reach = t * estimate.stderr[index]
            ends = profile.scan(reach if reach > 0 else (grid[-1] - grid[0]) / _GRID)
            self.limits[index] = ends[0].place, ends[1].place
            for point in [profile.best, *profile.slices(ends)]:
                self.slices.append((profile.estimate_at(point), point.rise, widening))
            self._profiles.append(profile)

    def t_at_zero(self) -> Array:
        """For each parameter, the t at which its limits reach zero, wherever the breakpoints lie."""
        fits = [(held, (self.t * rise) ** 2) for held, rise, _ in self.slices]
        fits += [
            (profile.estimate_at(point), (self.t * point.rise) ** 2)
            for profile in self._profiles
            for point in profile.points
            if 1 < point.rise < _HOPELESS
        ]
        squares = []
        for held, spent in fits:
            errors = np.hypot.reduce(np.abs(held.spread(held.parameter_jacobian)), axis=1)
            squares.append(spent + np.where(np.isnan(errors), 0.0, held.parameters / errors) ** 2)
        return np.asarray(np.sqrt(np.fmin.reduce(squares)))

    def widest(
        self, measure: Callable[[Estimate], tuple[Array, Array]], near_kink: bool = False
    ) -> tuple[Array, Array]:
        """The limits of what `measure` gives with its standard errors.

        The height of the curve `near_kink` needs the same widening as the kink's place.
        """
        low = high = measure(self.estimate)[0]
        for held, rise, widening in self.slices:
            centre, errors = measure(held)
            slack = self.t * sqrt(1 - rise**2)
            margin = np.where(np.isnan(errors), inf, slack * sqrt(widening if near_kink else 1.0) * errors)
            with np.errstate(invalid="ignore"):
                low, high = np.fmin(low, centre - margin), np.fmax(high, centre + margin)
        return low, high


def _widening(estimate: Estimate, index: int, level: float, grid: Array) -> float:
    """How much further than chi-square says the cost may rise, since the best place is the best of many."""
    if not estimate.curve.continuous:
        # The cost of a jump's place is a random walk, and its rise the larger of two exponentials.
        return -2 * log(1 - sqrt(level)) / critical_value(level, inf) ** 2
    place, error = estimate.values[index], estimate.stderr[index]
    knots = np.concatenate([grid[[0, -1]], estimate.values[list(estimate.curve.positions)]])
    before, after = (
        place - knots[knots < place].max(initial=grid[0]),
        knots[knots > place].min(initial=grid[-1]) - place,
    )
    # The change of slope in its own standard errors, for even spacing.
    clarity = (
        sqrt(4 / 3) * before * after / (before + after) / error if min(before, after) > 0 < error else 0.0
    )
    return 1 + _FAINT_EXCESS / (1 + (clarity / _FAINT_CLARITY) ** 2)


def _grid(x: Array) -> Array:
    """Places from the second x to the last but one, even in x and in the points' ranks by halves."""
    first, last = x.min(), x.max()
    inside = x[(x > first) & (x < last)]
    if not len(inside):
        return np.array([first + (last - first) / 2])
    sample = np.sort(inside[:: max(1, len(inside) // 2000)])
    by_rank = sample[np.linspace(0, len(sample) - 1, _GRID // 2 + 1).astype(int)]
    even = np.linspace(inside.min(), inside.max(), _GRID + 1)
    return np.unique(np.concatenate([even[[0, -1]], even[1::2], by_rank[1:-1]]))
