"""The least-squares cost over the nonlinear parameters, with the linear ones solved at every point."""

from abc import ABC, abstractmethod

import numpy as np

from fitkit.kernels import examine_batch
from fitkit.plugin import Array, Data, FormulaCurve, Indices, Objective, Problem
from fitkit_iterative.multistart.constants import LAP, LAPS_AHEAD
from fitkit_iterative.multistart.projection import room_for, solve_linear, step_all
from fitkit_iterative.trust_region import TRIAL, workspace

_NONE = np.empty(0, dtype=np.int64)


class ReducedProblem(ABC):
    """Every method takes a batch: a row of all the curve's values for each point of the search."""

    noise = 1e-22
    """The share of a Jacobian column's squares that may be error."""

    def __init__(self, problem: Problem, data: Data, linear: Indices, nonlinear: Indices) -> None:
        self.problem, self.data, self.linear, self.nonlinear = problem, data, linear, nonlinear
        self.order = np.concatenate([linear, nonlinear])
        self.low, self.high = problem.layout.low, problem.layout.high
        self.weights = np.ones(data.n) if data.root_weights is None else data.root_weights
        self.target = data.y * self.weights
        self.floor = 1e-26 * float(self.target @ self.target)
        """A cost that is only rounding."""
        self.dof = max(data.n - len(self.order), 1)
        self._room = room_for(len(linear))

    @abstractmethod
    def curve_at(self, values: Array) -> Array:
        """The curve at the data's points, for one row of values."""

    @abstractmethod
    def linear_triangles(self, values: Array) -> Array:
        """R of [the linear parameters' columns | residuals], where the linear parameters are 0."""

    @abstractmethod
    def triangles(self, values: Array) -> Array:
        """R of [the Jacobian in `order` | residuals], at values that `screen` has just solved."""

    def whole_curve_at(self, whole: Data, values: Array) -> Array:
        """The curve at the points of which these data are a sample."""
        return self.problem.curve.predict(whole.x, values)

    def residuals(self, values: Array) -> Array:
        return self.curve_at(values) * self.weights - self.target

    def screen(self, values: Array) -> Array:
        """Solve the linear parameters in place, and return the costs."""
        values[:, self.linear] = 0.0
        costs = np.empty(len(values))
        triangles = self.linear_triangles(values)
        solve_linear(triangles, values, self.linear, self.low, self.high, self._room, costs)
        return costs

    def descend(
        self, starts: Array, steps: int, bar: float = np.inf, settled: float = 1e-8
    ) -> tuple[Array, Array]:
        """Walk downhill from all the starts in step. Returns where each ended, and the costs.

        A descent is given up when it has become too slow to get under the `bar`, and has arrived when
        no more than the share `settled` of its cost is left to gain.
        """
        going, trials = len(starts), starts.copy()
        costs = self.screen(trials)
        points, owners = trials.copy(), np.arange(going)
        vectors, matrices = (np.zeros((going, *one.shape)) for one in workspace(len(self.nonlinear)))
        vectors[:, TRIAL, : len(self.nonlinear)] = trials[:, self.nonlinear]
        bounds = self.low, self.high, self.low[self.nonlinear], self.high[self.nonlinear]
        memory = vectors, matrices, room_for(len(self.order)), points, costs
        earlier = costs.copy()
        for step in range(1, steps + 1):
            triangles = self.triangles(trials)
            going = step_all(
                triangles, trials, owners, self.order, *bounds, *memory, self.noise, self.floor, settled
            )
            if step % LAP == 0:
                members = owners[:going]
                rows = np.flatnonzero(costs[members] - LAPS_AHEAD * (earlier - costs)[members] <= bar)
                going, earlier = len(rows), costs.copy()
                owners, trials = members[rows], trials[rows]
            if not going:
                break
            trials = trials[:going]
            self.screen(trials)
        return points, costs


class ReducedFormula(ReducedProblem):
    """A formula's triangles come from the compiled interpreter."""

    def __init__(self, problem: Problem, data: Data, linear: Indices, nonlinear: Indices) -> None:
        super().__init__(problem, data, linear, nonlinear)
        curve, weighted = problem.curve, data.root_weights is not None
        assert isinstance(curve, FormulaCurve)
        self._linear_program = curve.program(linear, Objective(), weighted)
        self._program = curve.program(self.order, Objective(), weighted)
        self._columns = np.ascontiguousarray(data.x), data.y, self.weights if weighted else np.empty(0)
        self._spans = np.empty((0, 3), dtype=np.int64)

    def _run(self, program: Indices, values: Array) -> Array:
        if len(values) > len(self._spans):
            self._spans = np.zeros((len(values), 3), dtype=np.int64)
            self._spans[:, 2] = self.data.n
        self.problem.work.evaluations += len(values)
        return examine_batch(program, values, _NONE, *self._columns, self._spans)[0]

    def curve_at(self, values: Array) -> Array:
        return self.problem.curve.predict(self.data.x, values)

    def linear_triangles(self, values: Array) -> Array:
        return self._run(self._linear_program, values)

    def triangles(self, values: Array) -> Array:
        return self._run(self._program, values)
