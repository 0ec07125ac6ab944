"""The triangle from forward differences: half the calls of central ones, and enough where all is well."""

import numpy as np

from fitkit.arrays import Array
from fitkit.core.abstract_problem import Examined
from fitkit.core.convergence import allowance
from fitkit.core.evaluators import kernels
from fitkit.core.problem import Problem
from fitkit.errors import FitError

_STEP = 3e-8
"""About the root of the precision, which balances rounding against curvature."""
_LEAST, _MOST = 1e-9, 1e-6
"""The share of y by which a step should change the curve. It is trusted within a further factor of 10."""
_WELL_CONDITIONED = 1e8
"""The variance inflation up to which seven digits in the slopes leave three in the standard errors."""
_NONE = np.empty(0)


class ForwardDifferences:
    """Of one descent. Each step is sized by the slope that the last one found."""

    def __init__(self, problem: Problem) -> None:
        self.problem, data, count = problem, problem.data, len(problem.free)
        self._is_plain = problem.is_least_squares
        self._target = problem.columns()[1:] if self._is_plain else (np.zeros(data.n), _NONE)
        self._size = problem.objective.size_of_y(data)
        self._rows, self._steps, self._lengths = (
            np.empty((count + 1, data.n)),
            np.empty(count),
            np.zeros(count),
        )
        self._slopes, self._triangle = np.empty((count, data.n)), np.zeros((count + 1, count + 1))
        self._points, self._heights = np.empty((count + 1, len(problem.curve.names))), np.empty((1, data.n))
        self._limits = _STEP, _LEAST * self._size, _MOST * self._size

    def factor(self, values: Array, worst: float, keeps_slopes: bool) -> Array:
        """R at some free values. Above the `worst` cost only the residuals' column is right.

        `keeps_slopes` is for a step so small that they cannot have changed.
        """
        problem, rows, triangle, compiled = self.problem, self._rows, self._triangle, kernels()
        unknowns = problem.expand(values), problem.free, problem.lower, problem.upper
        compiled.place_steps(*unknowns, self._lengths, *self._limits, self._points, self._steps)
        self._fill(self._points[-1:], self._heights)
        rows[-1] = self._heights[0] if self._is_plain else self._residuals(self._heights[0])
        if not (cost := compiled.squares_of(rows[-1], *self._target)) <= worst:
            triangle[:] = 0.0
            triangle[-1, -1] = cost**0.5
            return triangle
        if not keeps_slopes:
            self._fill(self._points[:-1], rows)
            for row in () if self._is_plain else rows[:-1]:
                row[:] = self._residuals(row)
        compiled.difference(
            rows, self._steps, *self._target, keeps_slopes, self._slopes, self._lengths, triangle
        )
        return triangle

    def _fill(self, points: Array, out: Array) -> None:
        self.problem.evaluations += len(points)
        try:
            self.problem.curve.predict_each(self.problem.data.x, points, out)
        except FitError:  # central differences will find the edge of the domain, or tell of the error
            out[:] = np.nan

    def _residuals(self, predicted: Array) -> Array:
        return self.problem.objective.residuals(self.problem.data, predicted)[0]

    def submit(self, values: Array) -> bool:
        """Let the engine judge `values`, the last that were factored, by these slopes, if they are sound."""
        problem, changes = self.problem, (self._lengths * self._steps).tolist()
        if not all(0.1 * _LEAST * self._size < abs(change) < 10 * _MOST * self._size for change in changes):
            return False
        roots, measures = np.empty((1, len(values), len(values))), np.empty((1, 4))
        kernels().measure(self._triangle, self._points[-1], problem.free, self._size, roots[0], measures[0])
        cost, gain, size, inflation = measures[0].tolist()
        if not (inflation < _WELL_CONDITIONED and gain <= allowance(cost, size, problem.data.n)[0]):
            return False
        work = problem.work
        work.examined, work.verdict = (
            (values.tobytes(), Examined(self._triangle[None], roots, measures)),
            None,
        )
        work.predicted, work.differenced = (self._points[-1].tobytes(), self._heights[0]), True
        return True
