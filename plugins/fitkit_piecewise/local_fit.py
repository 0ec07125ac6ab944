"""The one inner fit, for any loss, noise and constraint: each breakpoint is free within one gap.

Within those gaps no point changes its segment, so the line is linear in its height, its slopes and
a jump at each provisional breakpoint. A continuous line needs its neighbouring lines to cross in
the gap: given the sign of the kink, that is one linear inequality at each end of the gap.
"""

import itertools
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Data, Objective
from fitkit_piecewise.constrained_step import ConstrainedStep, Inequalities, absolute_step, squared_step
from fitkit_piecewise.problem import BreakpointProblem

ON_POINT = 1e-7
"""The share of a gap within which a breakpoint also counts as lying in the next gap."""
CONVERGED = 1e-12
MOST_STEPS, MOST_STEPS_IN_ALL = 60, 300
_CLEAR_OF_ZERO = 1e-5
"""A rate at which the Poisson cost, which is rounded off at 0, has its true slope."""


class Fitted(NamedTuple):
    cost: float
    values: Array
    """All of the curve's values."""


def gaps_beside(problem: BreakpointProblem, breaks: Array, side: int) -> tuple[Array, Array]:
    """The ends of each breakpoint's gap; for one on a point, the gap on `side`, if it may enter."""
    constraints, levels, stops = problem.constraints, problem.series.levels, problem.stops
    if not problem.curve.continuous or constraints.pinned:
        return breaks, breaks
    above = np.clip(stops.searchsorted(breaks), 1, len(stops) - 1)
    low, high = stops[above - 1], stops[above]
    nearest = np.where(breaks - low < high - breaks, above - 1, above)
    further = np.where(nearest < above, nearest - 1, nearest + 1)
    behind = np.abs(stops[nearest] - stops.take(further, mode="clip"))
    on_point = np.abs(breaks - stops[nearest]) <= ON_POINT * np.minimum(high - low, behind)
    here = np.where(on_point, stops[nearest], breaks)
    beside = stops.take(nearest + side, mode="clip")
    room = problem.series.levels_in_segments(here) > constraints.least
    is_level = levels.take(levels.searchsorted(here), mode="clip") == here
    beside = np.where((room[1:] if side > 0 else room[:-1]) | ~is_level, beside, here)
    low = np.where(on_point, np.minimum(here, beside), np.minimum(low, breaks))
    high = np.where(on_point, np.maximum(here, beside), np.maximum(high, breaks))
    allowed = constraints.earliest, constraints.latest
    return np.clip(low, *allowed), np.clip(high, *allowed)


class GapProblem:
    """Its linear values are the height, the slopes, the jumps that may not be 0, and the coefficients."""

    def __init__(self, problem: BreakpointProblem, data: Data, low: Array, high: Array, signs: Array) -> None:
        curve = problem.curve
        self.problem, self.data, self.low, self.high = problem, data, low, high
        self.loose = low < high if curve.continuous else np.ones(len(low), dtype=bool)
        count = curve.segments
        self.kept = np.concatenate([np.ones(count + 1, dtype=bool), self.loose])
        along = data.x[curve.along]
        terms = curve.terms(along, low, low.searchsorted(along))[self.kept]
        self.design = np.concatenate([terms, curve.further(data.x)]) if curve.others else terms
        self.limits = self._limits(signs)
        objective = problem.objective
        self._has_zero_counts = objective.noise.is_discrete and objective.keeps_sign and not data.y.all()

    def _limits(self, signs: Array) -> Inequalities:
        curve, constraints, count = self.problem.curve, self.problem.constraints, self.problem.curve.segments
        crossing = np.flatnonzero(self.loose) if curve.continuous else np.empty(0, np.int64)
        rows = np.vstack([constraints.rows, np.zeros((2 * len(crossing), constraints.rows.shape[1]))])
        if len(x := constraints.through):
            rows[: len(x), : 2 * count] = curve.terms(x, self.low, self.low.searchsorted(x)).T
        ends = rows[len(constraints.rows) :].reshape(-1, 2, rows.shape[1])
        for j, (at_low, at_high) in zip(crossing, ends):
            reach = signs[j] * (self.high[j] - self.low[j])
            at_low[count + 1 + j], at_high[count + 1 + j] = -signs[j], signs[j]
            at_high[j + 1 : j + 3] = -reach, reach
        bounds = np.concatenate([constraints.bounds, np.zeros(2 * len(crossing))])
        kept = np.concatenate([self.kept, np.ones(len(curve.others), dtype=bool)])
        return Inequalities(rows[:, kept], bounds, constraints.equalities)

    @classmethod
    def beside(cls, problem: BreakpointProblem, data: Data, values: Array, side: int) -> "GapProblem":
        curve = problem.curve
        bends = np.diff(values[curve.slopes])
        signs = np.where(bends < 0, -1.0, 1.0)
        if curve.options.curvature:
            signs[:] = curve.options.curvature
        return cls(problem, data, *gaps_beside(problem, np.sort(values[curve.breaks]), side), signs)

    def linear_values(self, values: Array) -> Array:
        curve = self.problem.curve
        jumps = values[curve.jumps]
        if curve.continuous:
            jumps = (np.diff(values[curve.slopes]) * (self.low - np.sort(values[curve.breaks])))[self.loose]
        return np.concatenate([values[: curve.slopes.stop], jumps, values[curve.coefficients]])

    def curve_values(self, linear: Array) -> Array:
        """Values that rounding has left beside a bound or a point are put on it."""
        curve, constraints = self.problem.curve, self.problem.constraints
        stop = curve.slopes.stop
        values = np.empty(len(curve.names))
        values[:stop], values[curve.breaks] = linear[:stop], self.low
        values[curve.coefficients] = linear[len(linear) - len(curve.others) :]
        jumps = linear[stop : len(linear) - len(curve.others)]
        if curve.continuous:
            low, high = self.low[self.loose], self.high[self.loose]
            with np.errstate(all="ignore"):
                share = np.nan_to_num(-jumps / np.diff(linear[1:stop])[self.loose] / (high - low))
                inside = np.where(share < 1e-12, low, low + share * (high - low))
            values[curve.breaks][self.loose] = np.where(share > 1 - 1e-12, high, inside)
        else:
            values[curve.jumps] = jumps
        if not constraints.is_empty:
            sizes = np.abs(self.design).max(axis=1)
            noise = 1e-12 * (np.abs(linear) @ sizes) / np.where(sizes > 0, sizes, np.inf)
            if curve.continuous:
                noise = np.delete(noise, slice(stop, stop + len(jumps)))
            noise = np.insert(noise, stop, np.zeros(len(self.low)))
            values = np.where(values <= constraints.low + noise, constraints.low, values)
            values = np.where(values >= constraints.high - noise, constraints.high, values)
        return values

    def cost(self, linear: Array) -> float:
        return self.cost_of(linear @ self.design)

    def cost_of(self, fitted: Array) -> float:
        return self.problem.objective.cost(self.data, fitted)

    def step(self, linear: Array) -> ConstrainedStep:
        """The Newton step, or under the absolute loss the linear program's."""
        self.problem.evaluations += 1
        fitted = linear @ self.design
        if not self._has_zero_counts:
            return self._step_from(linear, fitted, self.limits)
        lifted = np.where(self.data.y == 0, np.maximum(fitted, _CLEAR_OF_ZERO), fitted)
        step = self._step_from(linear, lifted, self._above_zero(fitted))
        # The step also saves what the line pays for dipping below 0.
        return step._replace(gain=step.gain + self.cost_of(fitted) - self.cost_of(np.maximum(fitted, 0)))

    def _step_from(self, linear: Array, fitted: Array, limits: Inequalities) -> ConstrainedStep:
        objective, data, design = self.problem.objective, self.data, self.design
        if objective.keeps_linear or not objective.loss.is_smooth:
            residuals, jacobian = objective.squared.residuals(data, fitted, design)
            assert jacobian is not None
            solve = squared_step if objective.keeps_linear else absolute_step
            return solve(jacobian, residuals, linear, limits)
        if objective.is_generalised:
            scores, weights = objective.scores(data, fitted, newton=True)
            root = np.sqrt(np.maximum(weights, 1e-300))
            return squared_step(design * root, scores / root, linear, limits)
        if not objective.link.is_identity:
            residuals, jacobian = objective.residuals(data, fitted, design)
            assert jacobian is not None
            return squared_step(jacobian, residuals, linear, limits)
        if objective.links_points:
            design, fitted = objective.weigh(data, design), objective.weigh(data, fitted)
            data = Data(data.names, data.x, objective.weigh(data, data.y))
        scores, root = _newton_terms(objective.independent, data, fitted)
        return squared_step(design * root, scores / root, linear, limits)

    def _above_zero(self, fitted: Array) -> Inequalities:
        """A rate may reach 0 at counts of 0, but not pass it. Only a segment's outermost such points can."""
        curve, zeros = self.problem.curve, np.flatnonzero(self.data.y == 0)
        along = self.data.x[curve.along, zeros]
        zeros, along = zeros[np.argsort(along)], np.sort(along)
        edges = along.searchsorted(self.low, "right")
        guarded = zeros[np.clip(np.r_[0, edges - 1, edges, len(zeros)], 0, len(zeros) - 1)]
        if curve.others:
            guarded = np.append(guarded, zeros[np.argsort(fitted[zeros])[: 10 * len(self.design)]])
        rows = self.design[:, np.unique(guarded)].T
        limits, bounds, equalities = self.limits
        return Inequalities(np.vstack([limits, rows]), np.append(bounds, np.zeros(len(rows))), equalities)

    def least_squares(self, root_weights: Array | None) -> Array | None:
        """The fit with these weights and no loss; None if the limits contradict each other."""
        objective, data = self.problem.objective, self.data
        weighted = Data(data.names, data.x, data.y, root_weights)
        design, linear = objective.weigh(weighted, self.design), np.zeros(len(self.design))
        self.problem.evaluations += 1
        for _ in range(2):  # the second pass takes up the rounding of the first
            fitted = linear @ self.design
            limits = self._above_zero(fitted) if self._has_zero_counts else self.limits
            step = squared_step(design, objective.weigh(weighted, fitted - data.y), linear, limits)
            linear = linear + step.change
        return linear if step.feasible else None

    def minimise(self, linear: Array) -> Fitted:
        """Descend from values that meet the limits."""
        cost, objective = self.cost(linear), self.problem.objective
        exact = not objective.loss.has_scale and objective.squared.keeps_linear
        for _ in range(MOST_STEPS if cost < np.inf else 0):
            step = self.step(linear)
            if not (step.feasible and step.gain > CONVERGED * cost):
                break
            length = 1.0
            while not (lower := self.cost(linear + length * step.change)) < cost - 0.1 * length * step.gain:
                length /= 2
                if length < 1e-7:
                    return Fitted(cost, self.curve_values(linear))
            linear, cost, gain = linear + length * step.change, lower, cost - lower
            if exact or gain < CONVERGED * cost:
                break
        return Fitted(cost, self.curve_values(linear))


def _newton_terms(objective: Objective, data: Data, fitted: Array) -> tuple[Array, Array]:
    """Half the cost's slope by each fitted value, and the root of half its curvature, kept positive."""
    ones = np.ones((1, len(fitted)))
    residuals, slopes = objective.residuals(data, fitted, ones)
    assert slopes is not None
    scores = residuals * slopes[0]
    with np.errstate(all="ignore"):
        nudged = fitted + np.copysign(1e-5 * residuals / slopes[0], fitted)
        further, further_slopes = objective.residuals(data, nudged, ones)
        assert further_slopes is not None
        curvature = (further * further_slopes[0] - scores) / (nudged - fitted)
        floor = 0.01 * slopes[0] ** 2
        if objective.noise.is_discrete:
            curvature = np.where(data.y == 0, 0.0, curvature)
            floor = np.where(data.y == 0, 0.01 * scores / (data.y.mean() + fitted), floor)
        curvature = np.where(np.abs(nudged - fitted) > 1e-13 * np.abs(fitted), curvature, slopes[0] ** 2)
    return scores, np.sqrt(np.maximum(np.maximum(curvature, floor), 1e-300))


def fit_at(problem: BreakpointProblem, breaks: Array, root_weights: Array | None) -> Fitted | None:
    """Weighted least squares with the breakpoints held, kept where the noise model is defined."""
    data = problem.data
    gaps = GapProblem(problem, data, breaks, breaks, breaks)
    for _ in range(40):
        if (solved := gaps.least_squares(root_weights)) is None:
            return None
        linear = solved
        if (cost := gaps.cost(linear)) < np.inf or not problem.objective.keeps_sign:
            break
        astray = (linear @ gaps.design * np.sign(data.y) <= 0) & (data.y != 0)
        root_weights = np.where(astray, 3.0, 1.0) * (1.0 if root_weights is None else root_weights)
    return Fitted(cost, gaps.curve_values(linear))


def polish(problem: BreakpointProblem, start: Fitted) -> Fitted:
    """Walk from gap to gap, to a true local minimum of the problem's own cost."""
    best, seen, idle, limit = start, set(), 0, problem.evaluations + MOST_STEPS_IN_ALL
    for attempt in itertools.count():
        gaps = GapProblem.beside(problem, problem.data, best.values, 1 if attempt % 2 else -1)
        idle += 1
        if (key := gaps.low.tobytes() + gaps.high.tobytes()) not in seen:
            seen.add(key)
            found = gaps.minimise(gaps.linear_values(best.values))
            if found.cost < best.cost:
                idle = 0 if found.cost < best.cost * (1 - 100 * CONVERGED) else idle
                best = found
        if idle == 2 or problem.evaluations > limit:
            break
    return best
