"""Errors from the likelihood's observed curvature, where a noise has values that were estimated too."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from fitkit.arrays import Array
from fitkit.core.objective import Objective
from fitkit.core.problem import Problem

_STEP = 1e-3
"""For central differences: in standard errors of the curve's values, and as a share of a nuisance value."""


def observed_factors(
    blocks: Sequence[tuple[Problem, Array]], factors: Sequence[Array], common: int
) -> list[Array]:
    """The covariance factor of each block, at its free values. A fit of one curve is one block.

    `factors` are by Fisher's information, and stand where the curvature is of no use. Their last `common`
    columns are those of all the blocks. If a block has others, the nuisance values' columns come between.
    """
    if not all(factor.size and np.isfinite(factor).all() for factor in factors):
        return list(factors)
    with np.errstate(all="ignore"):
        of_nuisance = sum(_nuisance_curvature(*block) for block in blocks) + np.zeros((1, 1))
        # A value that has run to its limit, such as a dispersion of 0, is as good as fixed.
        count = len(of_nuisance) * bool(
            np.isfinite(of_nuisance).all() and np.linalg.eigvalsh(of_nuisance)[0] > _STEP
        )
        curvatures = [_curvature(*block, factor, count) for block, factor in zip(blocks, factors)]
    schur, own_parts = np.pad(of_nuisance[:count, :count], (0, common)), []
    try:
        for factor, curvature in zip(factors, curvatures):
            own = factor.shape[1] - common
            shared = [*range(factor.shape[1], len(curvature)), *range(own, factor.shape[1])]
            own_factor = _inverse_factor(curvature[:own, :own])
            following = -own_factor @ own_factor.T @ curvature[:own, shared]
            schur += curvature[np.ix_(shared, shared)] + curvature[shared, :own] @ following
            own_parts.append((own_factor, following))
        shared_factor = _inverse_factor(schur)
    except np.linalg.LinAlgError:
        return list(factors)
    found = []
    for factor, (own_factor, following) in zip(factors, own_parts):
        by_own, by_common = np.split(factor, [len(own_factor)], axis=1)
        found.append(
            np.hstack(
                [by_own @ own_factor, by_own @ following @ shared_factor + by_common @ shared_factor[count:]]
            )
        )
    if not any(len(own_factor) for own_factor, _ in own_parts):
        found = [one[:, count:] for one in found]
    return found if all(np.isfinite(one).all() for one in found) else list(factors)


def _inverse_factor(curvature: Array) -> Array:
    """An upper triangle G, such that G @ G.T is the inverse."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(curvature)).T)


def _scaled(objective: Objective, logarithms: Array) -> Objective:
    nuisance = zip(objective.noise.nuisance.items(), logarithms)
    return objective._replace(
        noise=objective.noise.with_nuisance({name: value * np.exp(by) for (name, value), by in nuisance})
    )


def _nuisance_curvature(problem: Problem, values: Array) -> Array:
    """Of half the deviance, by the logarithms of the nuisance values."""
    data, predicted = problem.data, problem.linear_predictor(problem.expand(values))
    steps = _STEP * np.eye(len(problem.objective.noise.nuisance))

    def half_deviance(logarithms: Array) -> float:
        changed = _scaled(problem.objective, logarithms)
        return changed.noise.deviance(data, changed.cost(data, predicted)) / 2

    corners = list(product((1, -1), repeat=2))
    sums = [
        [sum(a * b * half_deviance(a * one + b * other) for a, b in corners) for other in steps]
        for one in steps
    ]
    return np.asarray(np.divide(sums, 4 * _STEP**2))


def _curvature(problem: Problem, values: Array, factor: Array, count: int) -> Array:
    """By the factor's columns, then by so many nuisance values, whose own part is left at 0."""

    def gradient(posed: Problem, at: Array) -> Array:
        if posed.program() is None:
            residuals, jacobian = posed.linearize(at)
        else:
            triangle = posed.factor(at)
            residuals, jacobian = triangle[:, -1], triangle[:, :-1]
        return np.asarray(residuals @ jacobian @ factor)

    def under(logarithms: Array) -> Array:
        return gradient(problem.replace(objective=_scaled(problem.objective, logarithms)), values)

    same, size = problem.replace(), factor.shape[1]
    own = np.array(
        [gradient(same, values + step) - gradient(same, values - step) for step in _STEP * factor.T]
    )
    curvature = np.pad((own + own.T) / 2, (0, count))
    for at, step in enumerate(_STEP * np.eye(count), size):
        curvature[at, :size] = curvature[:size, at] = under(step) - under(-step)
    return curvature / (2 * _STEP)
