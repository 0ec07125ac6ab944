"""Iterative refinement: one step in doubles, then steps in double-double if digits are still in doubt."""

from math import sqrt

import numpy as np

from fitkit.plugin import Array, Problem
from fitkit.plugin.numerics import EPSILON
from fitkit_linear.double_double import DoubleDouble

# Double-double costs about thirty times as much, so large problems get it only where they need it.
_SMALL = 5000
_SMALL_TOLERANCE, _NOISY_TOLERANCE, _LARGE_TOLERANCE = 1e-13, 1e-12, 1e-9


def refine(problem: Problem, values: Array, inverse: Array) -> tuple[Array, Array | None]:
    """Better values, and what rounding takes from them. `inverse` is that of the design's R."""
    design = problem.design_in_blocks()
    with np.errstate(all="ignore"):
        gradient, cost = design.gradient(values)
        if design.cholesky is not None:  # else the gradient's rounding would undo what QR achieved
            values = values - inverse.dot(gradient.dot(inverse))
        if problem.objective.links_points or _is_accurate(problem, values, inverse, cost):
            return values, None
        return _refine_precisely(problem, values, inverse)


def _is_accurate(problem: Problem, values: Array, inverse: Array, cost: float) -> bool:
    """Judge each reported parameter by the perturbation bound of least squares."""
    parameters, conversion = problem.curve.report(problem.expand(values))
    if not problem.layout.all_free:
        free = problem.free
        parameters, conversion = parameters[free], None if conversion is None else conversion[free][:, free]
    spread = inverse if conversion is None else conversion.dot(inverse)
    sensitivities = np.hypot.reduce(spread, 1, initial=0.0)
    lengths = problem.design_in_blocks().lengths
    condition = np.maximum.reduce(np.abs(inverse.T * lengths), None)
    errors = EPSILON * (np.abs(values).dot(lengths) + condition * sqrt(cost)) * sensitivities
    # Beside its standard error, the last digits of a parameter near 0 are of no use.
    sizes, standard_errors = np.abs(parameters), sqrt(cost / problem.data.n) * sensitivities
    if problem.data.n * len(values) <= _SMALL:
        allowed = np.maximum(_SMALL_TOLERANCE * sizes, _NOISY_TOLERANCE * np.minimum(sizes, standard_errors))
    else:
        allowed = np.maximum(_LARGE_TOLERANCE * sizes, 1e-6 * standard_errors)
    return all((errors <= allowed).tolist())


def _refine_precisely(problem: Problem, values: Array, inverse: Array) -> tuple[Array, Array]:
    design, data = problem.design_in_blocks(), problem.data

    def precise_block(points: slice) -> tuple[DoubleDouble, Array]:
        block, target = design.unweighted(points)
        remainder = None if design.terms is None else design.terms.design_remainder(data.x[:, points])
        return DoubleDouble(block, 0.0 if remainder is None else remainder[problem.free]), target

    first = precise_block(design.spans[0])
    best = current = DoubleDouble(values, np.zeros_like(values))
    least = np.inf
    for _ in range(8):
        gradient = DoubleDouble(0.0)
        for points in design.spans:
            block, target = first if points is design.spans[0] else precise_block(points)
            residuals = (block * DoubleDouble(current.high[:, None], current.low[:, None])).sum(
                axis=0
            ) - target
            if data.root_weights is not None:
                residuals = residuals * data.root_weights[points] * data.root_weights[points]
            gradient += (block * residuals).sum(axis=1)
        reachable = gradient.high @ inverse
        gain = reachable @ reachable
        if not gain < least / 4:
            break
        best, least = current, gain
        current = current - inverse @ reachable
        if design.cholesky is not None:  # each step then gains at least seven digits
            return current.high, current.low
    return best.high, best.low
