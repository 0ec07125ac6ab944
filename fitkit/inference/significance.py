"""The parameters' correlations, and their t and p values against zero."""

from math import isfinite

import numpy as np

from fitkit.arrays import Array
from fitkit.inference.distributions import beyond_t
from fitkit.inference.estimate import Estimate


def covariance(estimate: Estimate) -> Array:
    spread = estimate.parameter_spread
    return np.asarray(spread @ spread.T)


def correlation(estimate: Estimate) -> Array:
    """NaN for a parameter that has no error or is fixed."""
    spread = estimate.parameter_spread
    with np.errstate(all="ignore"):
        directions = spread / np.hypot.reduce(np.abs(spread), axis=1)[:, None]
    matrix = np.clip(directions @ directions.T, -1.0, 1.0)
    np.fill_diagonal(matrix, np.round(matrix.diagonal()))
    return np.asarray(matrix)


def t_values(estimate: Estimate) -> dict[str, float]:
    """Only for parameters at which zero is a real hypothesis, and whose t has its usual distribution."""
    curve, layout = estimate.curve, estimate.problem.layout
    if curve.searched and not curve.continuous:  # the search put each jump where it is largest
        return {}
    if estimate.verdict.cost <= estimate.verdict.rounding and not estimate.scale_is_known:
        return {}  # in an exact fit, a zero and its error are both rounding
    facts = zip(
        curve.names, estimate.parameters.tolist(), estimate.stderr, layout.low.tolist(), layout.high.tolist()
    )
    return {
        name: value / error
        for index, (name, value, error, low, high) in enumerate(facts)
        if error > 0 and isfinite(error) and low < 0 < high
        if index not in curve.positions and name not in curve.landmarks
    }


def p_values(estimate: Estimate) -> dict[str, float]:
    named = t_values(estimate)
    return (
        dict(zip(named, beyond_t(np.array(list(named.values())), estimate.error_dof).tolist()))
        if named
        else {}
    )
