"""The profile likelihood of separated counts.

Where the solver stopped, the certain points have slopes of 0: they give no step, and a solver would leave a
value there or send it on to overflow. So these refits take their units from the values' own sizes, and stop
once they have little to gain.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product, takewhile
from math import inf, isfinite, sqrt

import numpy as np

from fitkit.arrays import EPSILON, Array, Mask
from fitkit.core.convergence import Verdict
from fitkit.core.problem import Problem, Solution
from fitkit.inference.estimate import Estimate
from fitkit.inference.profile import End, Point, Profile
from fitkit.inference.separation import SeparatedEstimate

Quantity = Callable[[Array], tuple[float, Array]]
"""From the free values to a number and its gradient."""

_MOST_STEPS, _MOST_PROJECTIONS, _STAGES = 60, 30, 8
_LEAST_GAIN, _LEAST_SHARE = 1e-5, 1e-3
"""A refit stops at a gain below this share of the allowed rise, plus this share of its way to the limit."""
_LEAST_DAMPING = 1e-14
"""Against the largest curvature: any less is lost in rounding."""
_PROBES = 8.0 ** np.arange(330)
"""The factors by which a value is multiplied or divided to find where it matters: all that a float holds."""
_LEAP, _NEAR = 1e3, 0.01
"""A factor that no descent could bridge, and the share of the allowed rise that counts as at the limit."""
_SHARE_OF_KNOWN = 0.01
"""A first step goes at least this share of the way to a known fit. The whole way could leap a limit."""
_ON_TARGET = 1e-9
"""How closely a quantity is held, in units of its size and its error."""


class LikelihoodRegion:
    """The free values at which the cost is at most `allowed` above its lower limit."""

    def __init__(self, estimate: SeparatedEstimate, allowed: float) -> None:
        self.estimate, self.allowed, self.problem = estimate, allowed, estimate.problem.replace()
        self.best = estimate.free_values.copy()
        is_lost = estimate.undetermined_by(np.eye(len(self.best)))
        self.lost: list[int] = np.flatnonzero(is_lost).tolist()
        for row in self.lost:
            self.best[row] = self._drawn_back(row)
        self.units = np.array([self._unit(row) if lost else inf for row, lost in enumerate(is_lost)])
        """Of each free value that has no standard error."""
        rows = np.vstack([_factor(self.problem, self.best)[:-1, :-1], np.diag(1 / self.units)])
        lengths = np.hypot.reduce(np.abs(rows), axis=0)
        self.root = np.linalg.pinv(np.linalg.qr(rows / lengths, "r")) / lengths[:, None]
        """The covariance factor, if those units were errors. Steps are damped by it."""

    def _drawn_back(self, row: int) -> float:
        """A value that has run to 1e60 would leave no digits for a limit of 50, so it is made smaller."""

        def is_level(place: float) -> bool:
            values = np.where(np.arange(len(self.best)) == row, place, self.best)
            is_inside = self.problem.lower[row] <= place <= self.problem.upper[row]
            return bool(is_inside and self.rise(values) < level)

        level, places = self.rise(self.best) + _LEAST_GAIN * self.allowed, (self.best[row] / _PROBES).tolist()
        return float(places[0] if is_level(places[-1]) else [places[0], *takewhile(is_level, places)][-1])

    def _unit(self, row: int) -> float:
        """The value's size; or, if a change of that size is not felt, one that is."""
        size, direction = abs(float(self.best[row])) or EPSILON, np.eye(len(self.best))[row]
        fallback = None
        for step in (size * _PROBES).tolist():
            rises = [self.rise(self.best + side * step * direction) for side in (-1, 1)]
            if any(self.allowed < rise < inf for rise in rises):
                return float(step)
            if inf in rises:  # this may be only the edge of the curve's domain, at 0
                fallback = fallback or step
            if min(rises) == inf:
                break
        return fallback or size

    def estimate_at(self, values: Array) -> Estimate:
        """With the errors of `root`, which are all finite."""
        verdict = Verdict(True, self.estimate.verdict.cost, self.root)
        found = Estimate(self.problem, Solution(values), verdict, self.estimate.derived)
        found.information = verdict
        return found

    def rise(self, values: Array | None) -> float:
        return inf if values is None else self.problem.cost(values) - self.estimate.verdict.cost

    def descend(self, values: Array, quantity: Quantity, place: float, allowed: float) -> tuple[Array, float]:
        """Levenberg-Marquardt, with a quantity held at a place. Gives the values and the cost's rise."""
        rise, damping, is_new = self.rise(values), 0.0, True
        for _ in range(_MOST_STEPS):
            if not _LEAST_GAIN * allowed < rise < inf:
                break
            if is_new:
                factor = _factor(self.problem, values)
                triangle, residuals = factor[:-1, :-1], factor[:-1, -1]
                normal = quantity(values)[1]
            step, gain, curvature = self._step(values, triangle, residuals, normal, damping)
            slack = 0.0 if damping else _LEAST_SHARE * min(rise, abs(rise - allowed))
            if not gain > _LEAST_GAIN * allowed + slack:
                break
            trial = np.clip(values + step, self.problem.lower, self.problem.upper)
            reached = self.project(trial, quantity, place)
            trial_rise = self.rise(reached)
            if (is_new := trial_rise < rise) and reached is not None:
                values, rise, damping = reached, trial_rise, damping / 10
            else:
                damping = max(4 * damping, curvature)
        return values, rise

    def follow(self, values: Array, quantity: Quantity, place: float) -> Array:
        """The step along the profile's tangent that takes the quantity to `place`."""
        value, gradient = quantity(values)
        direction = self.root @ (gradient @ self.root)
        step = direction * ((place - value) / (gradient @ direction))
        triangle = _factor(self.problem, values)[:-1, :-1]
        return np.asarray(values + step + self._step(values, triangle, triangle @ step, gradient, 0.0)[0])

    def _step(
        self, values: Array, triangle: Array, residuals: Array, normal: Array, damping: float
    ) -> tuple[Array, float, float]:
        """The damped Gauss-Newton step across `normal`, its gain, and the damping that would halve it."""
        is_blocked = np.zeros(len(values), dtype=bool)
        while True:
            basis = self._basis(is_blocked, normal)
            jacobian = triangle @ basis
            gram, gradient = jacobian.T @ jacobian, residuals @ jacobian
            ridge = damping + _LEAST_DAMPING * (gram.trace() + 1)
            if not isfinite(ridge):
                return np.zeros(len(values)), 0.0, 0.0
            move = -np.linalg.solve(gram + ridge * np.eye(len(gram)), gradient)
            step = np.where(is_blocked, 0.0, basis @ move)
            if not (pressed := self._is_pressed(values, step)).any():
                bend = move @ gram @ move
                return step, float(-2 * gradient @ move - bend), float(bend / (move @ move))
            is_blocked |= pressed

    def _basis(self, is_blocked: Mask, normal: Array | None = None) -> Array:
        """Directions of one standard error that move neither the blocked values nor along `normal`."""
        rows = (
            self.root[is_blocked]
            if normal is None
            else np.vstack([self.root[is_blocked], normal @ self.root])
        )
        if not len(rows):
            return np.asarray(self.root)
        return np.asarray(self.root @ np.linalg.qr(rows.T, "complete")[0][:, len(rows) :])

    def _is_pressed(self, values: Array, step: Array) -> Mask:
        lower, upper = self.problem.lower, self.problem.upper
        return np.asarray(((values <= lower) & (step < 0)) | ((values >= upper) & (step > 0)))

    def project(self, values: Array, quantity: Quantity, place: float) -> Array | None:
        """Nearby values at which the quantity is `place`, by Newton's method; None if none are found."""
        value, gradient = quantity(values)
        share = 1.0
        for _ in range(_MOST_PROJECTIONS):
            spread = gradient @ self.root
            if abs(value - place) <= _ON_TARGET * (abs(place) + sqrt(spread @ spread)) < inf:
                return values
            direction = self.root @ spread
            if (is_blocked := self._is_pressed(values, direction * (place - value))).any():
                basis = self._basis(is_blocked)
                direction = np.where(is_blocked, 0.0, basis @ (gradient @ basis))
            step = direction * (share * (place - value) / (gradient @ direction))
            trial = np.clip(values + step, self.problem.lower, self.problem.upper)
            trial_value, trial_gradient = quantity(trial)
            if abs(trial_value - place) < abs(value - place):
                values, value, gradient, share = trial, trial_value, trial_gradient, 1.0
            else:
                share /= 4
        return None


def _factor(problem: Problem, values: Array) -> Array:
    if problem.is_generalised_linear:  # a step that the last weights call negligible can end a certainty
        problem.scoring().negligible = 0.0
    factor = problem.factor(values)
    if np.isfinite(factor).all():
        return factor
    # At a point that is certain to the last digit, the slopes can be 0 times infinity.
    residuals, jacobian = problem.linearize(values)
    rows = np.nan_to_num(np.column_stack([jacobian, residuals]), posinf=0.0, neginf=0.0)
    return np.asarray(np.linalg.qr(np.vstack([rows, np.zeros_like(factor)]), "r"))


class QuantityProfile(Profile):
    """Of any function of the free values. A point's `values` are those, and then the quantity."""

    def __init__(
        self,
        region: LikelihoodRegion,
        quantity: Quantity,
        allowed: float,
        bounds: tuple[float, float] = (-inf, inf),
        known: Sequence[Array] = (),
    ) -> None:
        """`known` are other fits within the region, which may make better starts than the best."""
        self.region, self.quantity, self.bounds = region, quantity, bounds
        self.allowed, self.index = allowed, len(region.best)
        points = [self._point(values, quantity(values)[0], 0.0) for values in (region.best, *known)]
        self.within = [point for point in points if isfinite(point.place)] or points[:1]
        self.best = self.within[0]
        self.soaring: set[int] = set()
        """The free values that pass through infinity along this profile, and so come back from beyond."""

    def _point(self, values: Array, place: float, rise: float) -> Point:
        return Point(place, sqrt(max(rise, 0.0) / self.allowed), np.append(values, place))

    def at(self, starts: Sequence[Array]) -> list[Point]:
        return [self._refitted(start[:-1], float(start[-1])) for start in starts]

    def ends(self, tolerance: float, sides: Sequence[int] = (-1, 1)) -> list[End]:
        return [self._settled(end, side) for side, end in zip(sides, super().ends(tolerance, sides))]

    def _settled(self, end: End, side: int) -> End:
        if not isfinite(end.place) or end.place in self.bounds:
            return end
        values = end.values[:-1]
        if end.place * self.quantity(values)[0] <= 0:  # only the sign matters, as for a width
            return end._replace(place=0.0)
        soaring = self._soaring(values)
        self.soaring |= soaring
        return end._replace(place=self.bounds[side > 0]) if soaring else end

    def _soaring(self, values: Array) -> set[int]:
        """The free values that would take this fit back from the limit, by going on to overflow."""
        region, place, found = self.region, self.quantity(values)[0], set()
        is_at_limit = abs(region.rise(values) / self.allowed - 1) < _NEAR
        for row, factor in product(region.lost if is_at_limit else (), (_LEAP, 1 / _LEAP)):
            trial = values.copy()
            trial[row] = np.clip(values[row] * factor, region.problem.lower[row], region.problem.upper[row])
            if self.quantity(trial)[0] == place and region.rise(trial) < (1 - 2 * _NEAR) * self.allowed:
                found.add(row)
        return found

    def rise_at(self, place: float, walk: bool = False) -> float:
        """A start from afar can be impossible, and then the place is approached in stages."""
        point = self._refitted(self.region.best, place)
        if point.rise == inf:
            point = self.best
            for stage in np.linspace(point.place, place, _STAGES + 1)[1:].tolist():
                point = self._refitted(point.values[:-1], stage)
        return point.rise

    def _refitted(self, guess: Array, place: float) -> Point:
        region, rise, start = self.region, inf, None
        for trials, enough in self._starts(guess, place):
            for trial in np.clip(trials, region.problem.lower, region.problem.upper):
                held = region.project(trial, self.quantity, place)
                if (held_rise := region.rise(held)) < rise:
                    rise, start = held_rise, held
            if rise < enough:
                break
        values, rise = (
            (guess, inf) if start is None else region.descend(start, self.quantity, place, self.allowed)
        )
        point = self._point(values, place, rise)
        if point.rise <= 1:
            self.within.append(point)
        return point

    def _starts(self, guess: Array, place: float) -> Iterator[tuple[list[Array], float]]:
        """Groups of starts, each with the rise below which no more are needed."""
        yield [guess], _LEAST_GAIN * self.allowed
        nearest = min(self.within, key=lambda point: abs(point.place - place)).values[:-1]
        yield [self.region.follow(nearest, self.quantity, place)], inf
        # A curve as steep as a step makes the counts impossible as soon as it moves.
        rows = np.eye(len(nearest), dtype=bool)[self.region.lost]
        yield [np.where(row, factor * nearest, nearest) for row in rows for factor in (_LEAP, 1 / _LEAP)], inf

    def _tangent(self) -> tuple[float, Array]:
        """The slope at the best fit may be all but 0, so the fits that are known set a least step."""
        gradient, units = self.quantity(self.best.values[:-1])[1], self.region.units
        spread = gradient @ self.region.root
        reaches = [sqrt(spread @ spread * self.allowed), *np.abs(gradient * units / 2)]
        reaches += [_SHARE_OF_KNOWN * abs(point.place - self.best.place) for point in self.within]
        return max(filter(isfinite, reaches), default=0.0) or 1.0, np.eye(self.index + 1)[-1]
