"""The batches that inference asks for most, solved without the work that their members share."""

import numpy as np

from fitkit.plugin import Array, Batch
from fitkit_piecewise.problem import BreakpointProblem
from fitkit_piecewise.range_sums import fill_tree
from fitkit_piecewise.search.driver import has_room, is_ordinary, values_at
from fitkit_piecewise.search.free import FreeSearch
from fitkit_piecewise.series import BinaryScale, SortedSeries


def solve_alike(batch: Batch) -> tuple[Array, Array]:
    """The values and cost of each member; an infinite cost for those that must be solved singly."""
    problem = batch.problem
    values, costs = batch.values.copy(), np.full(len(batch), np.inf)
    if not (isinstance(problem, BreakpointProblem) and is_ordinary(problem) and problem.curve.continuous):
        return values, costs
    constraints, data = problem.constraints, problem.data
    shares_x = batch.x is data.x and not batch.spans[:, 0].any() and (batch.spans[:, 2] == data.n).all()
    if len(constraints.rows) or not (shares_x and has_room(problem)):
        return values, costs
    earliest, latest = constraints.earliest, constraints.latest
    limited = np.flatnonzero(np.isfinite(earliest) | np.isfinite(latest))
    if not len(limited) and (responses := batch.responses()) is not None:
        _responses(problem, responses, values, costs)
    elif len(limited) == 1 and batch.y is data.y and earliest[limited] == latest[limited]:
        _profile(problem, int(limited[0]) + 1, values, costs)
    return values, costs


def _knots(problem: BreakpointProblem, values: Array) -> Array:
    x = problem.series.x
    breaks = np.clip(problem.series.x_scale.inward(values[:, problem.curve.breaks]), x[0], x[-1])
    return np.pad(np.nan_to_num(breaks, nan=x[0]), ((0, 0), (1, 1)), constant_values=(x[0], x[-1]))


def _profile(problem: BreakpointProblem, held: int, values: Array, costs: Array) -> None:
    """The same data, with one breakpoint held at many places."""
    series = problem.series
    search = FreeSearch(series.sums, problem.constraints.least, problem.curve.segments)
    for index, best in enumerate(search.profile(_knots(problem, values), held)):
        if best.rss < np.inf:
            values[index] = values_at(problem, series, search, best.knots)
            costs[index] = (best.rss + series.pure_error) * series.cost_unit
    problem.evaluations += search.descents


def _responses(problem: BreakpointProblem, responses: Array, values: Array, costs: Array) -> None:
    """Many y for one x, as a bootstrap brings."""
    data, count = problem.data, problem.curve.segments
    series = SortedSeries(data, problem.curve.along)
    weights = np.ones(data.n) if series.weights is None else series.weights
    sums, starts = series.sums, _knots(problem, values)
    for index, y in enumerate(responses[:, series.order]):
        low, high = y.min(), y.max()
        if not high - low < np.inf:
            continue
        series.y_scale = BinaryScale(low, high)
        y = series.y_scale.inward(y)
        sums.points[:, 1] = y if series.firsts is None else series.by_level(weights * y) / sums.points[:, 2]
        fill_tree(sums.points, sums.tree)
        search = FreeSearch(sums, problem.constraints.least, count)
        search.sketch([count])
        if count > 2:
            search.descend(starts[index])
        best = search.finish(count, prove=True)
        tied = 0.0 if series.firsts is None else weights @ (y - series.by_row(sums.points[:, 1])) ** 2
        values[index] = values_at(problem, series, search, best.knots)
        costs[index] = (best.rss + tied) * series.cost_unit
        problem.evaluations += search.descents
