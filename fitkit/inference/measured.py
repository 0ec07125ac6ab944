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
    while (measurement := problem.objective.measurement) and (
        finer := measurement.refined(problem, solution.values)
    ):
        problem, solution = finer, solution._replace(values=refit.nearby(finer).values)
    return problem, solution


def lowest(problem: Problem, solution: Solution, refit: Refit) -> Solution:
    """The best of a solution and the other minima that its measurement knows of."""
    measurement = problem.objective.measurement
    with np.errstate(all="ignore"):
        for data in measurement.other_minima(problem, solution.values) if measurement else ():
            near = refit.search([problem.replace(data=data, objective=Objective())])[0].values
            values = refit.nearby(problem.replace(start=problem.expand(near))).values
            if problem.cost(values) < (1 - 1e-9) * problem.cost(solution.values):
                solution = Solution(values)
    return solution


def with_priors_weighed(objective: Objective, problem: Problem, values: Array) -> Objective:
    """The scatter of the data alone sets the priors' weight, as for a variance component in REML."""
    priors = problem.objective.priors
    if priors is None or not priors.is_scaled:
        return objective
    root = problem.check(Solution(values)).root
    leverage = float(np.nansum((priors.linearize(problem, values)[1] @ root) ** 2))
    alone = problem.replace(
        objective=objective._replace(priors=replace(priors, scale=0.0, leverage=leverage))
    )
    unit = Estimate(alone, Solution(values), Verdict(True, alone.cost(values), root), {}).cost_unit
    # Points that lie exactly on the curve must still leave the priors what those cannot determine.
    scale = max(unit**0.5, 1e-10 * objective.size_of_y(problem.data) / problem.data.n**0.5)
    return objective._replace(priors=replace(priors, scale=scale, leverage=leverage))
