"""What errors in x, censoring and priors ask of inference beyond their residuals."""

from dataclasses import replace

import numpy as np

from fitkit.arrays import Array
from fitkit.core.convergence import Verdict
from fitkit.core.objective import Objective
from fitkit.core.problem import Problem, Solution
from fitkit.inference.estimate import Estimate, Refit


def refined(problem: Problem, solution: Solution, refit: Refit) -> tuple[Problem, Solution]:
    """Go on with ever more exact problems, until one is exact enough at its solution."""
    while finer := problem.points.refined(problem, solution.values):
        problem = problem.with_block(finer, start=problem.expand(solution.values))
        solution = solution._replace(values=refit.nearby(problem).values)
    return problem, solution


def lowest(problem: Problem, solution: Solution, refit: Refit) -> Solution:
    """The best of a solution and the other minima that its kind of points knows of."""
    with np.errstate(all="ignore"):
        for data in problem.points.other_minima(problem, solution.values):
            near = refit.search([problem.plain(data)])[0].values
            values = refit.nearby(problem.replace(start=problem.expand(near))).values
            if problem.cost(values) < (1 - 1e-9) * problem.cost(solution.values):
                solution = Solution(values)
    return solution


def with_priors_weighed(objective: Objective, problem: Problem, values: Array) -> Problem:
    """The scatter of the data alone sets the priors' weight, as for a variance component in REML."""
    priors = problem.priors
    if priors is None or objective.scale_is_known(problem.data):
        return problem.replace(objective=objective)
    root = problem.check(Solution(values)).root
    leverage = float(np.nansum((priors.linearize(problem, values)[1] @ root) ** 2))
    alone = problem.with_block(replace(priors, scale=0.0, leverage=leverage), objective=objective)
    unit = Estimate(alone, Solution(values), Verdict(True, alone.cost(values), root), {}).cost_unit
    # Points that lie exactly on the curve must still leave the priors what those cannot determine.
    scale = max(unit**0.5, 1e-10 * objective.size_of_y(problem.data) / problem.data.n**0.5)
    return problem.with_block(replace(priors, scale=scale, leverage=leverage), objective=objective)
