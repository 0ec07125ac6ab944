"""A line on a link's scale: least squares on the working response proposes, and the true cost decides."""

import numpy as np

from fitkit.plugin import Array, Objective, working_data
from fitkit_piecewise.local_fit import Fitted, fit_at, polish
from fitkit_piecewise.problem import BreakpointProblem
from fitkit_piecewise.search.reweighted import ReweightedSearch

_ROUNDS = 4
_FURTHEST = 10.0
"""Of a working response from the line. With IRLS's usual limit, a few points lead 1% of searches astray."""


def linked_lines(
    problem: BreakpointProblem, starts: list[Array], effort: int, stays: bool = False
) -> list[Fitted]:
    """Local minima, the best first. If it `stays`, only those beside `starts`.

    The search is made again with the weights of the best line so far.
    """
    series, constraints = problem.series, problem.constraints
    found: list[Fitted] = []
    tried: set[bytes] = set()
    values = problem.expand(problem.start) if problem.is_refit and problem.layout.all_started else None
    for _ in range(_ROUNDS if effort and not constraints.pinned else 1):
        squares, before = _as_squares(problem, values), found[0].cost if found else np.inf
        proposals = [constraints.earliest]
        if not constraints.pinned:
            weights = squares.series.weights
            assert weights is not None
            knots = starts if stays else starts + ReweightedSearch(squares).propose(weights, starts, effort)
            proposals = [series.x_scale.outward(each[1:-1]) for each in knots]
        for places in proposals:
            breaks = np.clip(places, constraints.earliest, constraints.latest)
            has_room = (
                series.levels_in_segments(breaks, problem.curve.continuous) >= constraints.least
            ).all()
            if (key := series.levels.searchsorted(breaks).tobytes()) in tried:
                continue
            if (has_room or constraints.pinned) and (
                line := fit_at(squares, breaks, squares.data.root_weights)
            ):
                tried.add(key)
                start = problem.made_possible(line.values)
                found.append(polish(problem, Fitted(problem.cost(start[problem.free]), start)))
        found.sort(key=lambda line: line.cost)
        if not (found and found[0].cost < before * (1 - 0.01 / problem.data.n)):
            break
        values = found[0].values
    return found


def _as_squares(problem: BreakpointProblem, values: Array | None) -> BreakpointProblem:
    """The least-squares problem that is nearest to the true one: at some values, or else at the data."""
    objective, data = problem.objective.squared.independent, problem.data
    predicted = None if values is None else problem.curve.predict(data.x, values)
    if predicted is None or not objective.cost(data, predicted) < np.inf:
        return problem.replace(data=objective.on_link_scale(data), objective=Objective())
    working = working_data(objective, data, predicted, furthest=_FURTHEST)
    return problem.replace(data=working, objective=Objective())
