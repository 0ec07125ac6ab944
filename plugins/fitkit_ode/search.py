"""The search for a system's parameters without starting values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import Field

from fitkit.plugin import Array, Data, FitError, Objective, Options, Problem, Solution, Solver, default_for
from fitkit.plugin.numerics import tied
from fitkit_ode.curve import OdeCurve
from fitkit_ode.gradient_matching import gradients_to_match
from fitkit_ode.magnitudes import log_sizes
from fitkit_ode.problem import OdeProblem
from fitkit_ode.system import names_in

_MOST_POINTS = 600
"""The search works on a sample of this size."""
_STRETCHES = ((0.25, 0.5), (), (0.1, 0.2, 0.35, 0.6))
"""The shares of the series that are fitted before all of it. The starts take these in turn."""
_SPREADS = (0.5, 1.5, 1.0, 3.0, 2.0)
"""The same for the scatter of the draws, in natural logarithms."""
_DRAWS = 10
_REACH = 16.0
"""A rough fit moves a value by at most this many factors of e, or of its size."""
_RIDGE, _LAST_RIDGE = 0.03, 1e-4
"""What holds a value that a short stretch does not determine, against responses of unit spread."""
_SAME, _EXACT = 0.01, 1e-7
"""Rough costs within this share are one minimum; and a mean square that is as good as 0."""
_UNEXPLAINED = 0.25
_POLISHED = 3


def _descent(iterations: int, tolerance: float) -> Solver:
    solver = default_for("refit", max_iterations=iterations, tolerance=tolerance)
    assert solver is not None
    return solver


class _Relative(Problem):
    """Another problem, in changes from a start: by factors, or where `sizes` is positive, by steps of it."""

    def __init__(self, inner: Problem, origin: Array, sizes: Array, ridge: float) -> None:
        self.inner, self.origin, self.ridge = inner, origin, ridge
        self.is_linear_step = (sizes > 0) | (origin == 0)
        self.sizes = np.where(sizes > 0, sizes, 1.0)
        ends = [
            np.where(self.is_linear_step, (end - origin) / self.sizes, np.log(np.maximum(end / origin, 0)))
            for end in (inner.lower, inner.upper)
        ]
        low, high = inner.layout.low.copy(), inner.layout.high.copy()
        low[inner.free], high[inner.free] = np.clip(np.sort(ends, axis=0), -_REACH, _REACH)
        super().__init__(inner.curve, inner.data, inner.layout.changed(low=low, high=high), inner.objective)

    @property
    def start(self) -> Array:
        return np.zeros(len(self.origin))

    def values(self, changes: Array) -> Array:
        return np.where(
            self.is_linear_step, self.origin + self.sizes * changes, self.origin * np.exp(changes)
        )

    def linearize(self, values: Array) -> tuple[Array, Array]:
        own = self.values(values)
        residuals, jacobian = self.inner.linearize(own)
        jacobian = jacobian * np.where(self.is_linear_step, self.sizes, own)
        return (
            np.concatenate([residuals, self.ridge * values]),
            np.concatenate([jacobian, self.ridge * np.eye(len(values))]),
        )


def _rough_fit(problem: Problem, start: Array, sizes: Array, iterations: int, ridge: float) -> Array:
    relative = _Relative(problem, start, sizes, ridge)
    found = relative.values(_descent(iterations, 0.02).solve(relative).values)
    return np.clip(found, problem.lower, problem.upper)


def _balanced(curve: OdeCurve, data: Data) -> Data:
    """Weighted so that each response has a spread of 1; or all together, if they have weights."""
    responses, weights = curve.responses_at(data.x), np.ones(data.n)
    if data.root_weights is not None:
        weights = data.root_weights
    counts = np.maximum(np.bincount(responses), 1)
    means = np.bincount(responses, data.y) / counts
    squares = ((data.y - means[responses]) * weights) ** 2 + (1e-3 * data.y * weights) ** 2
    spreads = (np.bincount(responses, squares) / counts)[responses]
    if data.has_sigma or not spreads.all():
        spreads = np.full(data.n, squares.mean() or 1.0)
    return replace(data, root_weights=weights / np.sqrt(spreads), has_sigma=False)


def _what_is_left(curve: OdeCurve, data: Data, residuals: Array) -> tuple[bool, bool]:
    """Whether the balanced residuals are small beside the signal, and whether they are only noise."""
    mean_square = float(residuals @ residuals) / data.n
    if not _EXACT < mean_square < _UNEXPLAINED:
        return (mean_square <= _EXACT,) * 2
    products = 0.0
    for run in curve.trajectories(data.x):
        order = np.argsort(run.responses, kind="stable")
        series, responses = residuals[run.points[order]], run.responses[order]
        series = series / np.sqrt(np.bincount(responses, series**2)[responses] + 1e-300)
        scores = np.bincount(responses[1:], series[1:] * series[:-1] * (responses[1:] == responses[:-1]))
        products += float(scores @ np.bincount(responses)[: len(scores)])
    return True, products < 2 * np.sqrt(data.n)  # twice the standard error of the correlation of neighbours


def _leaves_only_noise(problem: OdeProblem, values: Array) -> bool:
    data, curve = problem.data, tied(problem.untied.rough(), problem.layout.ties)
    residuals = curve.predict(data.x, problem.expand(values)) - data.y
    return _what_is_left(problem.untied, data, Objective().weigh(_balanced(problem.untied, data), residuals))[
        1
    ]


class _Found(NamedTuple):
    cost: float
    values: Array


class _Starts:
    def __init__(self, problem: OdeProblem) -> None:
        self.problem, self.random = problem, np.random.default_rng(problem.seed)
        self.curve, data, layout = problem.untied.rough(), problem.data, problem.layout
        if data.n > _MOST_POINTS:
            data = data.take(np.sort(self.random.choice(data.n, _MOST_POINTS, replace=False)))
        self.data = _balanced(self.curve, data)
        self.whole = self._stretch(1.0)
        self.slow, self.fast = (sizes[problem.free] for sizes in log_sizes(self.curve, data, layout.given))
        self.matching, matched = None, gradients_to_match(self.curve, data)
        if matched is not None:
            self.matching = Problem(tied(matched[0], layout.ties), matched[1], layout, Objective())
        system, self.owners = self.curve.system, self.curve.owners[problem.free]
        self.is_in_rates = np.isin(system.parameters, names_in(*system.rates))[self.owners]
        self.found: list[_Found] = []

    def _stretch(self, share: float) -> Problem:
        """The problem up to a share of the times, or until it has more points than values."""
        data, problem = self.data, self.problem
        elapsed = np.abs(data.x[self.curve.rows.time] - self.curve.t0)
        enough = np.sort(elapsed)[min(len(problem.free) + 2, data.n - 1)]
        data = data.take(elapsed <= max(np.quantile(elapsed, share), enough))
        return OdeProblem(tied(self.curve, problem.layout.ties), data, problem.layout, Objective())

    def _draw(self, turn: int, is_signed: bool) -> Array:
        """The values that one parameter has for several groups are drawn alike."""
        problem, count = self.problem, len(self.curve.system.parameters)
        pace, side, place = self.random.random((3, count))[:, self.owners]
        scatter = _SPREADS[turn % len(_SPREADS)] * self.random.normal(size=count)[self.owners]
        values = np.exp(self.slow + pace * (self.fast - self.slow) + scatter)
        is_negative = is_signed & (side < np.where(self.is_in_rates, 0.15, 0.5))
        values = np.where((is_negative & (problem.lower < 0)) | (problem.upper <= 0), -values, values)
        low, high = problem.lower, problem.upper
        within = np.where(np.isfinite(low), low + np.abs(values), high - np.abs(values))
        within = np.where(np.isfinite(high - low), low + place * (high - low), within)
        values = np.where((low < values) & (values < high), values, within)
        is_kept = problem.layout.started & (turn % 4 != 3)
        return np.where(is_kept, problem.layout.given[problem.free], values)

    def try_start(self, turn: int) -> None:
        """Most parameters are positive, so most starts keep their signs."""
        is_signed = turn % (2 if self.data.y.min() < -0.2 * self.data.y.max() else 4) == 1
        stretches = [*map(self._stretch, _STRETCHES[turn % len(_STRETCHES)])]
        draws = [self._draw(turn, is_signed) for _ in range(_DRAWS)]
        values = min(draws, key=[*stretches, self.whole][len(stretches) // 2].cost)
        sizes = np.maximum(np.abs(values), np.exp(self.slow)) * is_signed
        if self.matching is not None and (turn < 3 or turn % 7 < 2):
            values = _rough_fit(self.matching, values, sizes, 15, _RIDGE / 10)
            sizes = np.maximum(np.abs(values), np.exp(self.slow)) * is_signed
        for stretch in stretches:
            values = _rough_fit(stretch, values, sizes, 12, _RIDGE)
        values = _rough_fit(self.whole, values, sizes, 15, _RIDGE)
        values = _rough_fit(self.whole, values, sizes, 30, _LAST_RIDGE)
        self.problem.evaluations += sum(stretch.evaluations for stretch in stretches)
        if (cost := self.whole.cost(values)) < np.inf:
            self.found = sorted([*self.found, _Found(cost, values)], key=lambda found: found.cost)

    def _are_same(self, one: _Found, other: _Found, share: float = _SAME) -> bool:
        return abs(one.cost - other.cost) <= share * one.cost + _EXACT * self.data.n

    def is_done(self, tried: int) -> bool:
        """The less the best fit leaves, the fewer starts must agree on it."""
        if not self.found:
            return False
        agreeing = sum(self._are_same(self.found[0], other) for other in self.found)
        is_small, is_noise = _what_is_left(self.curve, self.data, self.whole.residuals(self.found[0].values))
        return (is_noise and agreeing >= 2 and tried >= 6) or (is_small and agreeing >= 5 and tried >= 24)

    def best(self) -> list[Array]:
        """Of starts that reach one cost, that with the fewest negative values; then the lowest."""
        chosen, left = list[_Found](), self.found
        while left and len(chosen) < _POLISHED and (not chosen or left[0].cost < 3 * self.found[0].cost):
            alike = [found for found in left if self._are_same(left[0], found, _SAME / 20)]
            chosen.append(min(alike, key=lambda found: np.count_nonzero(found.values < 0)))
            chosen += [alike[0]] * (chosen[-1] is not alike[0])
            left = left[len(alike) :]
        return [found.values for found in chosen]


class ShootingOptions(Options):
    starts: int = Field(80, ge=1, le=10**6, description="The most starts to try.")


class Shooting(Solver):
    """For differential equations: matches slopes, then fits ever longer stretches of time. Needs no start."""

    name = "shooting"
    Options = ShootingOptions
    options: ShootingOptions
    handles_bounds = handles_absolute_loss = True
    is_local = False
    default_for = ("ode",)

    def refusal(self, problem: Problem) -> str | None:
        return (
            super().refusal(problem) if isinstance(problem, OdeProblem) else "shooting solves only ode models"
        )

    @np.errstate(all="ignore")
    def solve(self, problem: Problem) -> Solution:
        assert isinstance(problem, OdeProblem)
        descent, solutions = _descent(1000, 1e-6), []
        if problem.layout.all_started:
            solutions.append(descent.solve(problem))
            if _leaves_only_noise(problem, solutions[0].values) and problem.check(solutions[0]).converged:
                return solutions[0]
        search = _Starts(problem)
        for turn in range(self.options.starts):
            search.try_start(turn)
            if search.is_done(turn + 1):
                break
        problem.evaluations += search.whole.evaluations
        for values in search.best():
            own = problem.replace(start=problem.expand(values))
            own.work.history = problem.history
            solutions.append(descent.solve(own))
            problem.evaluations += own.evaluations
        if not solutions:
            raise FitError(
                "The system blows up or is undefined before the last time, for all the values that were "
                "tried. Check the equations and t0, or give starts or bounds under params."
            )
        costs = np.array([problem.cost(solution.values) for solution in solutions])
        best = solutions[int(np.argmax(costs <= costs.min() * (1 + _EXACT)))]
        times, t0 = problem.data.x[problem.untied.rows.time], problem.untied.t0
        if np.abs(times - t0).min() > np.ptp(times):
            return best._replace(
                message=f"the initial values are at t0 = {t0:.15g}, far from the data; set t0"
            )
        return best
