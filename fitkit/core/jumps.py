"""Values that move a jump of the curve, such as an edge or the period of a square wave.

The cost is level until a jump crosses a point, so derivatives can neither improve such values nor give
their errors. A population of points does both, by differential evolution: greedily to find the lowest
cost, and as a Markov chain (ter Braak, 2006) to measure the region that the data allow.
"""

from math import inf, sqrt

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.abstract_problem import AbstractProblem
from fitkit.errors import FitError

_FAINTEST = 0.05
"""The least jump that matters, in standard deviations of the noise."""
_ROUNDING = 1e-7
"""The same where there is no noise, as a share of y."""
_RUNG = 8.0
"""The factor by which a probe widens."""
_HALVINGS = 30
"""A change that survives so many halvings of its step is a jump."""
_WALKERS, _GENERATIONS = 8, 40
"""The walkers are this many for each value, and half of the generations are spent in settling."""


class Jumps:
    """Of a problem at some free values. `places` are those that move a jump; the others follow linearly."""

    def __init__(self, problem: AbstractProblem, values: Array, variance: float) -> None:
        self.problem, self.values, self.variance = problem, values, variance
        self._residuals = problem.residuals(values)
        size = problem.objective.size_of_y(problem.data) / sqrt(problem.data.n)
        self._faintest = max(_FAINTEST * sqrt(variance), _ROUNDING * size)
        steps = [self._step_to_jump(place) for place in range(len(values))]
        self.places: Indices = np.flatnonzero(steps)
        self.others: Indices = np.setdiff1d(np.arange(len(values)), self.places)
        self._steps = np.array(steps)[self.places]
        if len(self.places):
            self.jacobian = np.nan_to_num(problem.jacobian(values), posinf=0.0, neginf=0.0)
            columns = self.jacobian[:, self.others]
            left, singular, _ = np.linalg.svd(columns / (np.linalg.norm(columns, axis=0) + 1e-300), False)
            self._basis = left[:, singular > 1e-8]
            self._random = np.random.default_rng(0)

    def _at(self, places: Indices | int, moved: Array | float) -> Array:
        values, problem = self.values.copy(), self.problem
        values[places] = moved
        try:
            if ((problem.lower <= values) & (values <= problem.upper)).all():
                return problem.residuals(values)
        except FitError:
            pass
        return np.full(len(self._residuals), np.nan)

    def _step_to_jump(self, place: int) -> float:
        """How far the value may move before a jump crosses a point; 0 unless that happens on both sides."""
        value, x = float(self.values[place]), self.problem.data.x
        reach = max(abs(value), float(np.ptp(x)) if x.min() <= value <= x.max() else 1.0)
        faintest, steps = self._faintest, []
        for side in (1, -1):
            near, far, before = 0.0, side * 1e-8 * (abs(value) or reach), self._residuals
            while abs(far) < _RUNG * reach:
                after = self._at(place, value + far)
                if not np.abs(after - self._residuals - _RUNG * (before - self._residuals)).max() < faintest:
                    break
                near, far, before = far, far * _RUNG, after
            else:
                return 0.0
            for _ in range(_HALVINGS):
                if np.abs(after - before).max() < faintest:
                    return 0.0
                between = self._at(place, value + (middle := (near + far) / 2))
                if np.abs(after - between).max() > np.abs(between - before).max():
                    near, before = middle, between
                else:
                    far, after = middle, between
            if not np.isfinite(after).all():
                return 0.0
            steps.append(abs(far))
        return max(steps)

    def _costs(self, walkers: Array) -> Array:
        costs = np.empty(len(walkers))
        for number, walker in enumerate(walkers):
            residuals = self._at(self.places, walker)
            left = residuals - self._basis @ (residuals @ self._basis)
            costs[number] = left @ left
        return np.where(costs < inf, costs, inf)

    def _evolve(self, spread: float, temperature: float) -> tuple[Array, Array]:
        """The walkers of the later generations, and their costs."""
        random, size, centre = self._random, len(self.places), self.values[self.places]
        count = _WALKERS * max(size, 2)
        walkers = np.tile(centre, (count, 1))
        costs, kept = self._costs(walkers[:1]).repeat(count), []
        if not temperature:
            walkers[1:] += (
                self._steps * spread ** random.random((count - 1, 1)) * random.normal(size=(count - 1, size))
            )
            costs = self._costs(walkers)
        for generation in range(_GENERATIONS):
            moves = walkers[random.permutation(count)] - walkers[random.permutation(count)]
            moves += self._steps * random.normal(size=moves.shape) * (0.3 if generation < 4 else 0.01)
            bases = (
                walkers
                if temperature
                else walkers[np.argsort(costs)[random.integers(count // 3, size=count)]]
            )
            trials = bases + moves * random.uniform(0.3, 1.3, (count, 1))
            tried = self._costs(trials)
            is_taken = tried <= costs + 2 * temperature * random.exponential(size=count)
            walkers, costs = np.where(is_taken[:, None], trials, walkers), np.where(is_taken, tried, costs)
            kept.append((walkers, costs))
        later = kept[_GENERATIONS // 2 :]
        return np.vstack([walkers for walkers, _ in later]), np.concatenate([costs for _, costs in later])

    def improved(self, spread: float) -> Array:
        """The free values at the lowest cost within `spread` steps or so; mid-way, where it is level."""
        walkers, costs = self._evolve(spread, 0.0)
        lowest = walkers[costs <= costs.min() * (1 + 1e-12)]
        middle = (lowest.min(axis=0) + lowest.max(axis=0)) / 2
        values = self.values.copy()
        values[self.places] = (
            middle if self._costs(middle[None])[0] <= costs.min() * (1 + 1e-12) else lowest[0]
        )
        return values

    def spread(self) -> tuple[Array, float]:
        """A root of the mean square distance of the allowed values from these, and the cost still to gain."""
        walkers, costs = self._evolve(1.0, self.variance)
        centre = self.values[self.places]
        root = np.linalg.qr((walkers - centre) / sqrt(len(walkers)), mode="r")
        return np.asarray(root).T, float(self._costs(centre[None])[0] - costs.min())
