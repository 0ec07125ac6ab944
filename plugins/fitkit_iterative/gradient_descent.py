"""Gradient descent: scaled and self-stepping, or the plain textbook method."""

from collections import deque

import numpy as np
from pydantic import Field

from fitkit.plugin import Array, Options, Problem, Solution, Solver
from fitkit_iterative.line_search import backtrack, out_of_iterations, pressed_on_bound

_PATIENCE = 300


class GradientDescentOptions(Options):
    learning_rate: float | None = Field(
        None,
        gt=0,
        description="Plain descent, by this times the gradient of half the mean squared residual.",
    )
    max_iterations: int = Field(10_000, ge=1, description="The most steps to take.")


class GradientDescent(Solver):
    """Follow the gradient. By default it scales each parameter and picks its own step."""

    name = "gradient_descent"
    Options = GradientDescentOptions
    options: GradientDescentOptions
    handles_bounds = True

    def solve(self, problem: Problem) -> Solution:
        rate = self.options.learning_rate
        with np.errstate(all="ignore"):
            return self._scaled(problem) if rate is None else self._plain(problem, rate)

    def _scaled(self, problem: Problem) -> Solution:
        """Barzilai and Borwein's step lengths, under a line search that lets the cost rise for a while."""
        values = problem.start
        recent: deque[float] = deque(maxlen=20)
        previous: tuple[Array, Array] | None = None
        best, least = values, np.inf
        marked_cost, marked_slope, marked_at = np.inf, np.inf, 0
        for iteration in range(self.options.max_iterations):
            gradient, squares, cost = _slope(problem, values)
            problem.record(values, cost)
            if cost < least:
                best, least = values, cost
            if not np.isfinite(squares.sum() + cost):
                return Solution(best, "it reached a point where the model has no finite slope")
            squares[squares == 0] = np.inf
            moving = ~pressed_on_bound(problem, values, gradient)
            slope = gradient**2 @ (moving / squares)
            if slope <= 1e-24 * cost:
                return Solution(best)
            if cost < 0.99 * marked_cost or slope < marked_slope / 4:
                marked_cost, marked_slope, marked_at = least, min(slope, marked_slope), iteration
            elif iteration - marked_at > _PATIENCE:
                return Solution(best, f"it made next to no progress in {_PATIENCE} iterations")
            length = 1 / len(values)
            if previous is not None:
                moved, turned = values - previous[0], (gradient - previous[1]) * moving
                if moved @ turned > 0:
                    long = moved**2 @ np.where(moved == 0, 0, squares) / (moved @ turned)
                    short = moved @ turned / (turned**2 @ (1 / squares))
                    length = long if iteration % 2 else short
            recent.append(cost)
            previous = values, gradient
            better = backtrack(problem, values, -length * gradient / squares, max(recent) * (1 + 1e-14))
            if better is None:
                return Solution(best)
            values = better[0]
        return Solution(best, out_of_iterations(self.options.max_iterations))

    def _plain(self, problem: Problem, rate: float) -> Solution:
        values = problem.start
        # Plain descent is defined in the user's parameters, whatever the curve solves in.
        to_parameters = problem.curve.report(problem.expand(values))[1]
        metric = np.eye(len(values))
        if to_parameters is not None:
            to_values = np.linalg.inv(to_parameters[np.ix_(problem.free, problem.free)])
            metric = to_values @ to_values.T
        last_finite, first_cost = values, None
        for iteration in range(self.options.max_iterations + 1):
            gradient, squares, cost = _slope(problem, values)
            first_cost = cost if first_cost is None else first_cost
            if np.isfinite(cost):
                problem.record(values, cost)
                last_finite = values
            if not (cost <= 1e12 * first_cost and np.isfinite(gradient).all()) and first_cost > 0:
                break
            moving = ~pressed_on_bound(problem, values, gradient) & (squares > 0)
            trial = np.clip(values - rate / problem.data.n * metric @ gradient, problem.lower, problem.upper)
            if (gradient**2 / squares)[moving].sum() <= 1e-22 * cost or np.array_equal(trial, values):
                return Solution(values)
            if iteration == self.options.max_iterations and cost <= first_cost:
                return Solution(values, out_of_iterations(iteration))
            values = trial
        return Solution(last_finite, f"it diverged, as learning_rate {rate:g} is too large for these data")


def _slope(problem: Problem, values: Array) -> tuple[Array, Array, float]:
    """Half the cost's gradient, the squared length of each Jacobian column, and the cost."""
    if problem.is_linear:
        design = problem.design_in_blocks()
        problem.evaluations += 1
        gradient, cost = design.gradient(values)
        return gradient, design.normal_equations[0].diagonal().copy(), cost
    factor = problem.factor(values)
    products = factor.T @ factor
    return products[:-1, -1], products.diagonal()[:-1].copy(), float(products[-1, -1])
