"""An objective's nuisance values, such as a robust scale: estimated once, then held for every solver."""

from dataclasses import replace
from math import isclose

import numpy as np

from fitkit.arrays import EPSILON, Array
from fitkit.core.covariance import with_residuals
from fitkit.core.loss import robust_scale
from fitkit.core.objective import Objective, sum_of_squares
from fitkit.core.problem import Problem, Solution
from fitkit.errors import FitError
from fitkit.inference.estimate import Refit
from fitkit.inference.measured import with_priors_weighed

_SETTLED, _FAR = 1e-3, 0.25
"""Changes of a nuisance value: one that no longer matters, and one that may favour another minimum."""
_ROUNDING = 64 * EPSILON


def calibrate(problem: Problem, refit: Refit) -> Problem:
    """The problem with its objective's nuisance values set. They do not depend on the solver asked for."""
    return calibration(problem, refit)[0]


def calibration(problem: Problem, refit: Refit) -> tuple[Problem, Solution | None]:
    """That problem, and a point near its solution if the default solver need not search for one again."""
    wanted = problem.objective
    if not problem.has_nuisance or problem.solver_finds_nuisance:
        return problem, None
    current = problem.replace(objective=_pilot(problem))
    for _ in range(4):
        searched = current
        solution = refit.search([current])[0]
        values, spent = solution.values, current.evaluations
        current = current.replace(curve=solution.curve)
        for _ in range(30):
            before = current
            current = with_priors_weighed(_reestimate(wanted, current, values), current, values)
            if _is_near(before, current, _SETTLED):
                break
            values = refit.nearby(current.replace(start=current.expand(values))).values
        if is_final := problem.curve.linear_in(problem.free) or _is_near(searched, current, _FAR):
            break
    # A loss that is not convex gives even a line several minima, and a linear model gets no search.
    is_unled = not wanted.loss.is_convex and problem.kind == "reweighted" and not problem.layout.started.any()
    problem = problem.replace(
        objective=current.objective, blocks=current.blocks, start=current.expand(values) if is_unled else None
    )
    if (
        problem.kind == "reweighted"
        and wanted.loss.is_convex
        and wanted.squared.is_plain
        and not problem.extension
    ):
        return problem, Solution(values)
    is_clear = is_final and solution.curve is None and not (solution.message or solution.warnings)
    if problem.kind == "nonlinear" and is_clear and wanted.squared.is_plain and not problem.extension:
        problem.evaluations = spent
        return problem, Solution(values, details=solution.details)
    return problem, None


def _pilot(problem: Problem) -> Objective:
    """The objective of the first search. Under least squares, gross outliers make it long and futile."""
    data, wanted = problem.data, problem.objective
    if (
        problem.kind == "nonlinear"
        and wanted.squared.is_plain
        and not problem.extension
        and len(data.x) == 1
        and data.n > 1
    ):
        order = np.lexsort([data.y, data.x[0]])
        jumps = np.diff(data.y[order]) * (1.0 if data.root_weights is None else data.root_weights[order[1:]])
        if scale := robust_scale(jumps / np.sqrt(2), 0):
            return wanted._replace(loss=replace(wanted.loss, scale=scale))
    return wanted.squared


def _is_near(first: Problem, second: Problem, tolerance: float) -> bool:
    one, other = first.objective, second.objective
    # A noise's own values are estimates that the fit reports, and so are worth twice the digits.
    own = zip(one.noise.nuisance.values(), other.noise.nuisance.values())
    return (
        type(one.loss) is type(other.loss)
        and (
            not (first.priors and second.priors)
            or isclose(first.priors.scale, second.priors.scale, rel_tol=tolerance**2)
        )
        and abs(one.loss.scale - other.loss.scale) <= tolerance * other.loss.scale
        and all(abs(old - new) <= tolerance**2 * abs(new) for old, new in own)
        and one.covariance.is_near(other.covariance, tolerance)
    )


def _reestimate(wanted: Objective, problem: Problem, values: Array) -> Objective:
    data, noise, link = problem.data, problem.objective.noise, wanted.link
    residuals = problem.plain(objective=Objective(noise=noise, link=link)).residuals(values)
    if sum_of_squares(residuals) == np.inf:
        raise FitError("No parameters were found at which the model is finite for every point.")
    if noise.nuisance:
        noise = noise.with_nuisance(
            noise.estimate(data, link.mean(problem.curve.predict(data.x, problem.expand(values))))
        )
    found = wanted._replace(noise=noise)
    if wanted.covariance.parameter_count:
        residuals, jacobian = problem.plain(objective=Objective(noise=noise, link=link)).linearize(values)
        if wanted.loss.is_robust:
            limit = 3 * robust_scale(residuals, len(values))
            residuals = np.clip(residuals, -limit, limit)
        rows = with_residuals(jacobian.T, residuals)
        found = found._replace(covariance=wanted.covariance.estimated(data, rows))
    if not wanted.loss.has_scale:
        return found
    if not found.squared.is_plain:
        residuals = problem.replace(objective=found.squared).residuals(values)[: data.n]
    # Where most points lie exactly on the curve the scale tends to 0, which no loss can divide by.
    scale, least = robust_scale(residuals, len(values)), 1e-9 * float(np.abs(residuals).sum()) / data.n
    sizes = np.abs(Objective().weigh(data, data.y)) if noise.is_additive else np.ones(1)
    if scale <= max(least, _ROUNDING * sizes.max()):
        scale = max(scale, max(least, _ROUNDING * float(np.median(sizes))) or 1.0)
    return found._replace(loss=replace(wanted.loss, scale=scale))
