"""A straight line with errors in x. Its chi-square can have several minima, so the slope is scanned."""

from dataclasses import replace

import numpy as np

from fitkit.arrays import Array
from fitkit.core.abstract_problem import AbstractProblem
from fitkit.core.differences import jacobian_of
from fitkit.data.columns import Data

_MOST_POINTS = 1000
"""Of more, so many show where the minima lie."""
_SIZES = np.geomspace(1e-3, 1e3, 49)
_SLOPES = np.concatenate([-_SIZES[::-1], _SIZES])
"""In units of the spread of y over that of x. Each is a third steeper than the one before."""
_PLACES = np.array([0.0, 1.0, 0.38])
"""Shares of the range of x: two give a line, and the third shows whether the curve is one."""
_STRAIGHT = 1e-7
_CLEAR = 60.0
"""With so much more spread in x than chi-square, any better slope would lie within a step of the scan."""


def _is_slope_clear(problem: AbstractProblem, values: Array) -> bool:
    """By a bound on chi-square, in which every point has the largest ratio of `sigma_x` to sigma."""
    x, roots = problem.data.x[0], np.asarray(problem.data.root_weights)
    centred = (x - (x * roots) @ roots / (roots @ roots)) * roots
    ratio = (problem.data.extra("sigma_x") * roots).max()
    residuals = problem.factor(values)[:, -1]
    return bool(centred @ centred > _CLEAR * ratio**2 * (residuals @ residuals))


def other_lines(problem: AbstractProblem, values: Array) -> list[Data]:
    """Exact points on the line at each other minimum. There are none unless the curve is a straight line."""
    if len(problem.data.x) > 1 or _is_slope_clear(problem, values):
        return []
    data, every = problem.data, problem.expand(values)
    low, span = data.x.min(), np.ptp(data.x)
    probes = (low + span * _PLACES)[None]
    slopes = jacobian_of(problem.curve, probes, every, problem.free, (problem.lower, problem.upper))[0]
    first, last, middle = np.vstack([problem.curve.predict(probes, every), slopes]).T
    rises, sizes = last - first, np.abs(first) + np.abs(last)
    if not (np.abs(first + rises * _PLACES[2] - middle) <= _STRAIGHT * sizes).all() or not rises[1:].any():
        return []
    some = slice(None, None, data.n // _MOST_POINTS + 1)
    x, y = (data.x[0, some] - low) / span, data.y[some]
    tried = _SLOPES * (y.std() / x.std())
    assert data.root_weights is not None
    weights = 1 / (
        data.root_weights[some] ** -2 + (tried[:, None] * (data.extra("sigma_x")[some] / span)) ** 2
    )
    gaps = y - tried[:, None] * x
    at = 1 + np.abs(rises[1:] / sizes[1:]).argmax()
    pivot = first[at] / rises[at]
    if (np.abs(first[1:] - pivot * rises[1:]) <= _STRAIGHT * sizes[1:]).all():  # it turns about one point
        levels = first[0] + pivot * (tried - rises[0])
    else:
        levels = np.einsum("ij,ij->i", weights, gaps) / weights.sum(axis=1)
    gaps -= levels[:, None]
    costs = np.concatenate([[np.inf], np.einsum("ij,ij,ij->i", weights, gaps, gaps), [np.inf]])
    is_minimum = (costs[1:-1] < costs[:-2]) & (costs[1:-1] <= costs[2:])
    edges = np.concatenate([[-np.inf], tried, [np.inf]])
    is_found = (edges[:-2] < rises[0]) & (rises[0] < edges[2:])
    return [
        replace(data, y=levels[index] + tried[index] * (data.x[0] - low) / span, extras=None)
        for index in np.flatnonzero(is_minimum & ~is_found)
    ]
