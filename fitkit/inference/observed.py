"""Errors from the likelihood's observed curvature, where a noise has values that were estimated too."""

import numpy as np

from fitkit.arrays import Array
from fitkit.core.problem import Problem

_STEP = 1e-3
"""For central differences: in standard errors of the curve's values, and as a share of a nuisance value."""


def observed_root(problem: Problem, values: Array, root: Array) -> Array:
    """`root` is the covariance's by Fisher's information. It stands where the curvature is of no use."""
    objective, data, count = problem.objective, problem.data, root.shape[1]
    noise, heights = objective.noise, problem.curve.predict(data.x, problem.expand(values))
    if not (count and np.isfinite(root).all()):
        return root

    def under(scalings: Array) -> Problem:
        scaled = {name: value * np.exp(by) for (name, value), by in zip(noise.nuisance.items(), scalings)}
        return problem.replace(objective=objective._replace(noise=noise.with_nuisance(scaled)))

    def gradient(posed: Problem, at: Array) -> Array:
        residuals, jacobian = posed.linearize(at)
        return np.asarray(residuals @ jacobian @ root)

    def half_deviance(scalings: Array) -> float:
        changed = under(scalings).objective
        return changed.noise.deviance(data, changed.cost(data, heights)) / 2

    steps, same = _STEP * np.eye(len(noise.nuisance)), problem.replace()
    with np.errstate(all="ignore"):
        own = [gradient(same, values + step) - gradient(same, values - step) for step in _STEP * root.T]
        mixed = [gradient(under(step), values) - gradient(under(-step), values) for step in steps]
        curvature, cross = np.array(own) / (2 * _STEP), np.array(mixed) / (2 * _STEP)
        corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
        nuisance = np.array(
            [
                [sum(a * b * half_deviance(a * one + b * other) for a, b in corners) for other in steps]
                for one in steps
            ]
        ) / (4 * _STEP**2)
        # A value that has run to its limit, such as a dispersion of 0, is as good as fixed.
        if np.isfinite(nuisance).all() and np.linalg.eigvalsh(nuisance)[0] > _STEP:
            curvature = curvature - cross.T @ np.linalg.solve(nuisance, cross)
    try:
        found = root @ np.linalg.inv(np.linalg.cholesky((curvature + curvature.T) / 2)).T
    except np.linalg.LinAlgError:
        return root
    return found if np.isfinite(found).all() else root
