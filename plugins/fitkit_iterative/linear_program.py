"""The absolute and the maximum loss, by linear programs."""

import numpy as np

from fitkit.plugin import Array, Problem, Solution, Solver, pseudo_inverse


class LinearProgram(Solver):
    """The absolute or maximum loss: exact for a linear model, by a series of linear programs for others."""

    name = "linear_program"
    handles_bounds = True
    handles_absolute_loss = handles_maximum_loss = True
    default_for = ("absolute",)

    def refusal(self, problem: Problem) -> str | None:
        if problem.objective.loss.is_smooth:
            return "linear_program minimises only the absolute loss and the maximum loss"
        return super().refusal(problem)

    def solve(self, problem: Problem) -> Solution:
        return descend_absolute(problem, problem.start)


def descend_absolute(problem: Problem, values: Array) -> Solution:
    """Solve the linearised problem within a box that shrinks where the curve bends."""
    squared = problem.replace(objective=problem.objective.squared)
    cost, loss = problem.cost(values), problem.objective.loss
    reach = np.inf if squared.is_linear else 1.0  # in units of a typical residual
    for _ in range(300):
        problem.record(values, cost)
        residuals, jacobian = squared.linearize(values)
        if not (np.isfinite(jacobian).all() and 0 < cost < np.inf):
            break
        spreads = np.linalg.norm(pseudo_inverse(np.asarray(np.linalg.qr(jacobian, mode="r"))), axis=1)
        unit = np.where(
            spreads > 0, spreads * np.abs(residuals).sum() / np.sqrt(len(residuals)), np.finfo(float).tiny
        )
        lower, upper = problem.lower - values, problem.upper - values
        step = loss.best_step(
            jacobian, residuals, np.maximum(lower, -reach * unit), np.minimum(upper, reach * unit)
        )
        predicted = cost - loss.total(residuals + jacobian @ step)
        if predicted <= 1e-13 * cost:
            break
        trial = np.clip(values + step, problem.lower, problem.upper)
        if problem.layout.bounded:
            trial = np.where(np.isclose(step, lower, 1e-12, 0), problem.lower, trial)
            trial = np.where(np.isclose(step, upper, 1e-12, 0), problem.upper, trial)
        trial_cost = problem.cost(trial)
        if cost - trial_cost < 0.25 * predicted:
            reach = float(np.abs(step / unit).max()) / 4
        elif cost - trial_cost > 0.75 * predicted:
            reach *= 2
        # One program solves a linear problem, unless the start was so far off that it set too coarse a scale.
        if reach == np.inf and cost / 10 < trial_cost < cost:
            values = trial
            problem.record(values, trial_cost)
            break
        if trial_cost < cost:
            values, cost = trial, trial_cost
        elif reach < 1e-13:
            break
    problem.evaluations += squared.evaluations
    return Solution(values)
