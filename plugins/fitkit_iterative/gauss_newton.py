"""Gauss-Newton with a line search."""

import numpy as np
from pydantic import Field

from fitkit.plugin import Options, Problem, Solution, Solver, pseudo_inverse
from fitkit_iterative.line_search import backtrack, out_of_iterations, pressed_on_bound


class GaussNewtonOptions(Options):
    max_iterations: int = Field(500, ge=1, description="The most steps to take.")


class GaussNewton(Solver):
    """Solve the linearised problem, and halve the step until the cost falls."""

    name = "gauss_newton"
    Options = GaussNewtonOptions
    options: GaussNewtonOptions
    handles_bounds = True

    def solve(self, problem: Problem) -> Solution:
        values = problem.start
        cost = problem.cost(values)
        for _ in range(self.options.max_iterations):
            problem.record(values, cost)
            factor = problem.factor(values)
            if not np.abs(factor).max() < 1e150:
                return Solution(values, "it reached a point where the model has no finite slope")
            triangle, qtr = factor[:-1, :-1], factor[:-1, -1]
            held = pressed_on_bound(problem, values, qtr @ triangle)
            while True:
                step = -pseudo_inverse(triangle * ~held) @ qtr * ~held
                outwards = pressed_on_bound(problem, values, -step)
                if not outwards.any():
                    break
                held |= outwards
            is_settled = np.linalg.norm(triangle @ step) <= 1e-9 * np.sqrt(cost)
            better = None if is_settled else backtrack(problem, values, step, cost)
            if better is None:
                return Solution(values)
            values, cost = better
        problem.record(values, cost)
        return Solution(values, out_of_iterations(self.options.max_iterations))
