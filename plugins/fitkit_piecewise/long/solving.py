"""Which search each problem of steps, curved pieces or a long broken line gets."""

from collections.abc import Sequence

import numpy as np

from fitkit.plugin import Array, FitError, Solution
from fitkit.plugin.report import counted
from fitkit_piecewise.long.minimax import Corridor
from fitkit_piecewise.long.problem import PiecesProblem
from fitkit_piecewise.search.driver import contenders

_SHARE_OF_CONTENDERS = 0.5
"""Of the tries that a given count gets. The rest mostly find spikes, which no criterion would choose."""


def solve_pieces(problems: Sequence[PiecesProblem], effort: int) -> list[Solution]:
    first = problems[0]
    pieces, curve = first.pieces, first.curve
    if first.objective.loss.is_worst_case:
        values = curve.values_from(*Corridor(first.data, curve.options).best(curve.segments, curve.origin))
        return [Solution(values, details={"optimality": "proven"})]
    for problem in problems:
        problem.known = pieces
    room = (len(pieces.x) - curve.continuous) // (curve.min_points - curve.continuous)
    if curve.segments > room:
        raise FitError(f"The data have too few distinct x for {counted(curve.segments, 'segment')}.")
    if not first.layout.all_free:
        return [_solution(problem, _with_held(problem), False) for problem in problems]
    if curve.sketch and curve.sketch.pieces.data is first.data:
        breaks = curve.sketch.breaks
        if curve.continuous:
            pieces.search.descend(knots := pieces.knots_at(breaks))
            breaks = pieces.breaks_at(knots)
        solution = _solution(first, breaks, False)
        return [solution._replace(details=curve.sketch.details, warnings=curve.sketch.warnings)]
    # A refit on fewer points may be unable to hold every count.
    possible = [problem for problem in problems if problem.curve.segments <= room]
    if curve.degree:
        found = _searched(possible, effort)
    else:
        splits = pieces.steps.for_counts([problem.curve.segments for problem in possible])
        found = [pieces.series.breaks_before(each) for each in splits]
    solutions = [
        _solution(problem, breaks, not curve.degree or not len(breaks))
        for problem, breaks in zip(possible, found)
    ]
    if curve.is_long and curve.is_chosen and curve.segments == curve.options.max_segments:
        return [solutions[0]._replace(warnings=[curve.warning_if_largest])]
    return solutions + [Solution(np.full(len(each.free), np.nan)) for each in problems[len(possible) :]]


def _given_knots(problem: PiecesProblem) -> Array:
    return problem.pieces.series.knots_for(problem.layout.given[problem.curve.breaks])


def _searched(problems: Sequence[PiecesProblem], effort: int) -> list[Array]:
    pieces, search = problems[0].pieces, problems[0].pieces.search
    found: list[Array] = []
    for problem in problems:
        starts = [_given_knots(problem), *(search.grown(knots, -np.inf, 1) for knots in found[-1:])]
        starts = [knots for knots in starts if len(knots) == problem.curve.segments + 1]
        found.append(search.for_count(problem.curve.segments, starts, 0))
    costs = [(search.rss(knots) + pieces.pure_error) * pieces.series.cost_unit for knots in found]
    hopeful = np.flatnonzero(contenders(problems, costs)).tolist()
    share = 1.0 if len(problems) == 1 else _SHARE_OF_CONTENDERS / len(hopeful)
    for at in hopeful:
        if not problems[at].is_refit:
            found[at] = search.for_count(len(found[at]) - 1, [found[at]], effort * share)
    return [pieces.breaks_at(knots) for knots in found]


def descend(problem: PiecesProblem) -> Solution:
    """The minimum nearest to the start. Each place of a jump is one."""
    breaks = _with_held(problem) if problem.curve.continuous else problem.layout.given[problem.curve.breaks]
    return _solution(problem, breaks, False)


def _with_held(problem: PiecesProblem) -> Array:
    """The minimum nearest to the start, as a profile asks for."""
    pieces, knots, is_moving = problem.pieces, _given_knots(problem), problem.moving()
    if not pieces.search.has_room(knots):
        raise FitError("With these breakpoints a segment has fewer than min_points distinct x.")
    pieces.search.descend(knots, 1e-6, is_moving)
    return np.where(is_moving, pieces.breaks_at(knots), problem.layout.given[problem.curve.breaks])


def _solution(problem: PiecesProblem, breaks: Array, is_proven: bool) -> Solution:
    problem.evaluations += 1
    is_proven = is_proven and not problem.objective.links_points
    details = {"optimality": "proven" if is_proven else "best_found"}
    return Solution(problem.best_values(breaks)[problem.free], details=details)
