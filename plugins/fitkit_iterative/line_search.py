"""Shorten a step until it goes downhill."""

import numpy as np

from fitkit.plugin import Array, Problem


def backtrack(problem: Problem, values: Array, step: Array, cost: float) -> tuple[Array, float] | None:
    """The first of the step's halvings that lowers the cost, kept within the bounds; None if none does."""
    for halvings in range(60):
        with np.errstate(all="ignore"):
            trial = np.clip(values + step / 2**halvings, problem.lower, problem.upper)
        if np.array_equal(trial, values):
            break
        trial_cost = problem.cost(trial)
        if trial_cost < cost:
            return trial, trial_cost
    return None


def pressed_on_bound(problem: Problem, values: Array, gradient: Array) -> np.ndarray:
    """Which values could go downhill only by leaving their bounds."""
    return ((values <= problem.lower) & (gradient > 0)) | ((values >= problem.upper) & (gradient < 0))


def out_of_iterations(limit: int) -> str:
    return f"it used all {limit} iterations (max_iterations)"
