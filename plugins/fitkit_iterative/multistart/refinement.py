"""Take a search's minimum to a minimum of the problem itself, with its loss, its noise and all its points."""

from dataclasses import replace
from itertools import islice
from math import pi, sqrt

import numpy as np

from fitkit.kernels import factor
from fitkit.plugin import Array, Data, Objective, Problem, Solution, Solver, irls
from fitkit.plugin.numerics import Jumps, robust_scale
from fitkit_iterative.multistart.constants import BRIEF_STEPS, FULL_STEPS, JUMP_REACHES
from fitkit_iterative.multistart.local import local_solver
from fitkit_iterative.multistart.minimum import Minimum
from fitkit_iterative.multistart.space import SearchSpace

_NONE = np.empty(0, dtype=np.int64)


def refine(space: SearchSpace, values: Array, is_brief: bool = False) -> Minimum | None:
    """None if the model is undefined there."""
    problem = space.problem
    is_smoothed = is_brief and not problem.objective.loss.is_smooth
    solver = local_solver(
        len(problem.free),
        BRIEF_STEPS if is_brief else FULL_STEPS if space.structure is None else FULL_STEPS // 5,
    )
    try:
        if not problem.keeps_linear and _cost(problem, values) == np.inf:
            values = _of_the_right_sign(space, values)
        objective = _smoothed(problem, values) if is_smoothed else problem.objective
        values, message = _descend(solver, problem, objective, values)
        if is_brief and (message or (space.may_oscillate and space.structure is None)):
            projected = _projected(space, objective, values)
            if projected is not values:
                values, message = _descend(solver, problem, objective, projected)
        cost = _cost(problem, values)
    except (ArithmeticError, ValueError):
        return None
    is_final = not (is_brief and (is_smoothed or message))
    if cost == np.inf:
        return None
    variance = _variance(problem, values, cost)
    # Near its minimum, a sum of absolute normal residuals rises by sqrt(pi/8) deviations for each unit.
    unit = sqrt(pi / 8 * variance) if not problem.objective.loss.is_smooth else variance
    return Minimum(values, cost, message=message, is_final=is_final, variance=variance, unit=unit)


def place_jumps(space: SearchSpace, minimum: Minimum) -> bool:
    """Improve a minimum in the values that move a jump of the curve. False if none do."""
    problem = space.problem
    for reach in JUMP_REACHES:
        jumps = Jumps(problem, minimum.values[problem.free], minimum.variance)
        if not len(jumps.places):
            return reach != JUMP_REACHES[0]
        values = problem.expand(jumps.improved(reach))
        rest = problem.replace(start=values, hold={at: values[at] for at in problem.free[jumps.places]})
        values = rest.expand(
            local_solver(len(rest.free), FULL_STEPS).solve(rest).values if len(rest.free) else rest.start
        )
        if (cost := _cost(problem, values)) <= minimum.cost * (1 + 1e-9):
            minimum.values, minimum.cost, minimum.message = values, cost, ""
            variance = _variance(problem, values, cost)
            minimum.unit, minimum.variance = minimum.unit * variance / minimum.variance, variance
    return True


def _descend(solver: Solver, problem: Problem, objective: Objective, values: Array) -> tuple[Array, str]:
    nearby = problem.replace(objective=objective, start=values)
    solution = solver.solve(nearby)
    problem.evaluations += nearby.evaluations
    return problem.expand(solution.values), solution.message


def _projected(space: SearchSpace, objective: Objective, values: Array) -> Array:
    """Descend with the linear parameters solved at every step, by reweighting for other objectives.

    That straightens valleys in which a step in all parameters crawls. Far from x = 0, for one, the
    amplitudes of a sine and a cosine must circle each other as their frequency changes.
    """
    if space.problem.links_points or not (len(space.linear) and len(space.nonlinear)):
        return values
    problem = space.problem.replace(objective=objective)
    data, cost = space.ordered, _cost(problem, values)
    if data.n > 5000 and problem.check(Solution(values[problem.free])).converged:
        return values

    def descend(working: Data, _: Array) -> tuple[Array, Array]:
        moved = space.reduced(working).descend(values[None], 30, settled=1e-14)[0][0]
        return moved, space.curve_at(moved)

    steps = irls(objective, data, descend, space.curve_at(values))
    for moved, *_ in islice(steps, 1 if problem.is_least_squares else 40):
        before, cost = cost, _cost(problem, moved)
        if not cost < before * (1 - (1e-13 if space.may_oscillate else 1e-5)):
            break
        values = moved
    return values


def _variance(problem: Problem, values: Array, cost: float) -> float:
    data, objective = problem.data, problem.objective
    if data.has_sigma or (objective.noise.scale_is_known and not objective.loss.is_robust):
        return 1.0
    if not objective.loss.is_robust:
        variance = cost / max(data.n - len(problem.free), 1)
    elif not objective.loss.is_smooth:
        variance = robust_scale(problem.residuals(values[problem.free]) ** 2, len(problem.free) + 1) ** 2
    else:
        variance = objective.loss.scale**2
    some = slice(None, None, data.n // 1000 + 1)
    size = data.y[some] * (1.0 if data.root_weights is None else data.root_weights[some])
    rounding = 1e-22 * (float(size @ size) if problem.keeps_linear else 1.0)
    return variance + rounding or 1.0


def _cost(problem: Problem, values: Array) -> float:
    """By the compiled interpreter if possible, which needs no memory in proportion to the data."""
    program = problem.program(_NONE)
    if program is None:
        return problem.cost(values[problem.free])
    cost = float(factor(program, np.ascontiguousarray(values), *problem.columns())[0, 0]) ** 2
    return cost if cost < np.inf else np.inf


def _smoothed(problem: Problem, values: Array) -> Objective:
    """Huber's loss with a small scale stands in for the absolute loss, and needs no linear programs."""
    squared = problem.objective.squared
    residuals = problem.replace(objective=squared).residuals(values[problem.free])
    return (
        squared._replace(loss=problem.objective.loss.smoothed(residuals, 0.27))
        if residuals.any()
        else squared
    )


def _of_the_right_sign(space: SearchSpace, values: Array) -> Array:
    """Least squares may leave a curve below 0 where counts are few. Raise those points' weights."""
    data = space.data
    for _ in range(8):
        is_wrong = (space.curve_at(values) * data.y <= 0) & (data.y != 0)
        if not is_wrong.any():
            break
        data = replace(data, root_weights=Objective().weigh(data, np.where(is_wrong, 4.0, 1.0)))
        reduced = space.reduced(data)
        values = values[None].copy()
        if len(space.nonlinear):
            values = reduced.descend(values, 10)[0]
        reduced.screen(values)
        values = values[0]
    return values
