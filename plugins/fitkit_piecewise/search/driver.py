"""Which search each problem gets, and how its knots become the curve's values."""

from collections.abc import Sequence

import numpy as np

from fitkit.plugin import Array, FitError, Solution, score_of
from fitkit.plugin.numerics import EPSILON
from fitkit.plugin.report import counted, listing
from fitkit_piecewise.local_fit import Fitted, fit_at, polish
from fitkit_piecewise.problem import BreakpointProblem
from fitkit_piecewise.search.constrained import ConstrainedSearch
from fitkit_piecewise.search.free import FreeSearch
from fitkit_piecewise.search.jumps import best_splits
from fitkit_piecewise.search.linked import linked_lines
from fitkit_piecewise.search.reweighted import ReweightedSearch
from fitkit_piecewise.search.spikes import without_spikes
from fitkit_piecewise.series import SortedSeries
from fitkit_piecewise.windows import WindowedProblem

CONTENDING = 12.0
"""A count whose rough BIC is within this of the best one's gets the whole search."""
START_GIVES_WAY = 10.0
"""The fall in chi-square for which the minimum beside a user's start is given up."""


def solve_all(problems: Sequence[BreakpointProblem], effort: int) -> list[Solution]:
    first = problems[0]
    for problem in problems:
        if problem.data is first.data and problem.curve.along == first.curve.along:
            problem.share_series(first)
    # A refit on fewer points may be unable to hold every count.
    possible = [problem for problem in problems if has_room(problem)]
    if not possible:
        raise FitError(_why_impossible(first))
    solved = dict(zip(map(id, possible), _solve_possible(possible, effort)))
    return [solved.get(id(problem)) or Solution(np.full(len(problem.free), np.nan)) for problem in problems]


def has_room(problem: BreakpointProblem) -> bool:
    shared = int(problem.curve.continuous)
    return len(problem.series.x) >= problem.curve.segments * (problem.constraints.least - shared) + shared


def _solve_possible(problems: Sequence[BreakpointProblem], effort: int) -> list[Solution]:
    first, posed = problems[0], list(problems)
    if all(is_free(problem) and problem.series is first.series for problem in problems):
        found = (_free_lines if first.curve.continuous else _separate_lines)(problems, effort)
    else:
        found = []
        costs: list[float] = []
        for at, problem in enumerate(problems):
            # Once two more segments have brought nothing, still more will hardly be chosen.
            idle = len(costs) > 2 and not contenders(problems, costs)[-2:].any()
            try:
                posed[at], best, proven = _robust_line(problem, 0 if idle or problem.is_refit else effort)
                found.append((best, proven))
            except FitError:
                if len(problems) == 1 or (problem is problems[-1] and min(costs) == np.inf):
                    raise
                found.append((Fitted(np.inf, np.full(len(problem.curve.names), np.nan)), False))
            costs.append(found[-1][0].cost)
    return [_solution(problem, *result) for problem, result in zip(posed, found)]


def is_free(problem: BreakpointProblem) -> bool:
    return is_ordinary(problem) and problem.constraints.is_empty


def is_ordinary(problem: BreakpointProblem) -> bool:
    """Whether it is weighted least squares in one predictor."""
    return problem.objective.keeps_linear and not (problem.objective.links_points or problem.curve.others)


def contenders(problems: Sequence[WindowedProblem], costs: Sequence[float]) -> Array:
    """Which counts the criterion might choose, judged by the costs so far."""
    problem = problems[0]
    if problem.curve.options.criterion != "bic":
        return np.ones(len(costs), dtype=bool)
    scores = np.array([score_of(each, cost).value() for each, cost in zip(problems, costs)])
    return np.asarray(scores <= scores.min() + CONTENDING)


def _free_lines(problems: Sequence[BreakpointProblem], effort: int) -> list[tuple[Fitted, bool]]:
    series, counts = problems[0].series, [problem.curve.segments for problem in problems]
    search = FreeSearch(series.sums, problems[0].constraints.least, max(counts), effort)
    search.sketch(counts)
    for problem in problems:
        for start in _starts(problem):
            search.descend(start)
    rounding = len(series.y) * (16 * EPSILON * (1 + abs(series.y_scale.offset) / series.y_scale.unit)) ** 2

    def cost(count: int) -> float:
        return (max(search.best(count).rss, rounding) + series.pure_error) * series.cost_unit

    for index, (problem, count) in enumerate(zip(problems, counts)):
        if search.best(count).rss <= rounding:
            search.best(count).proven = True
        if problem.is_refit or not contenders(problems, [cost(k) for k in counts])[max(index - 1, 0) :].any():
            search.finish(count, prove=problem.is_refit)
        else:
            search.refine(count)
    results = []
    for problem, count in zip(problems, counts):
        values = values_at(problem, series, search, search.finish(count).knots)
        results.append((Fitted(cost(count), values), search.best(count).proven))
    for problem in problems:
        problem.evaluations += search.descents
    return results


def values_at(problem: BreakpointProblem, series: SortedSeries, search: FreeSearch, knots: Array) -> Array:
    places = series.x_scale.outward(knots)
    heights = search.heights(series.x_scale.inward(places))
    slopes = (heights[1:] - heights[:-1]) * series.y_scale.unit / (places[1:] - places[:-1])
    level = series.y_scale.outward(heights[:1]) + slopes[0] * (problem.curve.origin - places[0])
    return np.concatenate([level, slopes, places[1:-1]])


def _separate_lines(problems: Sequence[BreakpointProblem], effort: int) -> list[tuple[Fitted, bool]]:
    series, counts = problems[0].series, [problem.curve.segments for problem in problems]
    found = best_splits(series.sums, counts, problems[0].constraints.least, effort)
    x_scale, y_scale, results = series.x_scale, series.y_scale, []
    for problem, count in zip(problems, counts):
        splits, proven = found[count]
        _, mean_x, mean_y, _, slopes, rss = series.sums.lines(np.r_[0, splits, len(series.x)]).T
        breaks = series.breaks_before(splits)
        starts = x_scale.inward(np.r_[problem.curve.origin, breaks])
        heights = mean_y + slopes * (starts - mean_x)
        jumps = heights[1:] - (mean_y + slopes * (np.roll(starts, -1) - mean_x))[:-1]
        values = np.r_[
            y_scale.outward(heights[:1]), slopes * y_scale.unit / x_scale.unit, breaks, jumps * y_scale.unit
        ]
        results.append((Fitted((rss.sum() + series.pure_error) * series.cost_unit, values), proven))
    return results


def _starts(problem: BreakpointProblem) -> list[Array]:
    """The scaled knots that the user or an earlier fit gave; any that are missing are spaced evenly."""
    series, given = problem.series, problem.layout.given[problem.curve.breaks]
    if problem.layout.started.any() and not np.isnan(given).all():
        return [series.knots_for(given)]
    return []


def _robust_line(problem: BreakpointProblem, effort: int) -> tuple[BreakpointProblem, Fitted, bool]:
    best, proven = _general_line(problem, effort)
    if not problem.is_refit:  # which keeps the width that the first fit had
        problem, best = without_spikes(problem, best, lambda wider: _general_line(wider, effort)[0])
    return problem, best, proven


def _general_line(problem: BreakpointProblem, effort: int) -> tuple[Fitted, bool]:
    """Proposals from a weighted search, each refined by the inner fit."""
    series, objective, constraints = problem.series, problem.objective, problem.constraints
    convex = objective.loss.is_convex and objective.noise.is_convex
    if constraints.pinned and (
        objective.keeps_linear or (not objective.loss.is_smooth and objective.squared.is_plain)
    ):
        fitted = fit_at(problem, constraints.earliest, problem.data.root_weights)
        found = [] if fitted is None else [fitted if objective.keeps_linear else polish(problem, fitted)]
        proven = True
    elif not objective.link.is_identity or objective.noise.limits[1] < np.inf:
        with np.errstate(all="ignore"):
            found = linked_lines(problem, _starts(problem), effort)
        is_log_concave = objective.link is objective.noise.canonical_link or objective.goes_by_log_odds
        proven = constraints.pinned and convex and is_log_concave
    elif objective.keeps_linear:
        search = ConstrainedSearch(problem, series.weights)
        placements = search.search(_starts(problem), effort)
        proven = bool(placements) and placements[0].proven
        found = _refined(
            problem, [(each.knots, series.weights) for each in placements[: 1 if search.is_exact else 4]]
        )
    else:
        curve = None
        if problem.is_refit and problem.layout.all_started:
            curve = problem.curve.predict(problem.data.x, problem.expand(problem.start))[series.order]
        proposals = ReweightedSearch(problem).search(_starts(problem), curve, effort)
        proven = constraints.pinned and convex
        close = [each for each in proposals if each.cost <= proposals[0].cost * (1 + 1 / problem.data.n)]
        found = _refined(problem, [(each.knots, each.weights) for each in close], 3 if effort else 1)
    if not found:
        raise FitError(_why_impossible(problem))
    best = min(found, key=lambda fitted: fitted.cost)
    if not best.cost < np.inf:
        raise FitError(
            f"No line that meets the constraints has the sign that noise: {objective.noise.name} needs."
        )
    if (
        effort
        and not constraints.pinned
        and (not objective.loss.is_smooth or (objective.links_points and not proven))
    ):
        best = _nudged(problem, best) if problem.data.n <= 300 * effort else best
    return best, proven


def _refined(
    problem: BreakpointProblem, proposals: list[tuple[Array, Array | None]], most: int = 4
) -> list[Fitted]:
    series, constraints, found = problem.series, problem.constraints, []
    seen: set[bytes] = set()
    for knots, weights in proposals:
        if (key := series.x.searchsorted(knots).tobytes()) in seen or len(seen) == most:
            continue
        seen.add(key)
        root_weights = None
        if weights is not None:
            root_weights = np.empty(len(weights))
            root_weights[series.order] = np.sqrt(weights)
        breaks = np.clip(series.x_scale.outward(knots[1:-1]), constraints.earliest, constraints.latest)
        if (fitted := fit_at(problem, breaks, root_weights)) is not None:
            found.append(polish(problem, fitted))
    return found


def _nudged(problem: BreakpointProblem, best: Fitted) -> Fitted:
    """Try each breakpoint in the next gaps: a cost that is not quadratic has minima that no weights show."""
    curve, levels, constraints = problem.curve, problem.series.levels, problem.constraints
    moves = [(j, side) for j in np.flatnonzero(constraints.earliest < constraints.latest) for side in (-1, 1)]
    idle = 0
    for attempt in range(10 * len(moves)):
        j, side = moves[attempt % len(moves)]
        breaks = best.values[curve.breaks].copy()
        here = levels.searchsorted(breaks[j], "right" if side > 0 else "left")
        above = np.clip(here + side, 1, len(levels) - 1)
        middle = (levels[above - 1] + levels[above]) / 2
        breaks[j] = np.clip(middle, constraints.earliest[j], constraints.latest[j])
        counts = problem.series.levels_in_segments(breaks, curve.continuous)
        idle += 1
        if (counts[j : j + 2] >= constraints.least).all():
            fitted = fit_at(problem, breaks, problem.data.root_weights)
            if fitted is not None and (fitted := polish(problem, fitted)).cost < best.cost * (1 - 1e-9):
                best, idle = fitted, 0
        if idle == len(moves):
            break
    return best


def _why_impossible(problem: BreakpointProblem) -> str:
    options = problem.curve.options
    asked = [name for name in ("through", "shape", "params") if getattr(options, name)]
    asked += [f"min_points ({options.min_points})"] * (not problem.constraints.pinned)
    return (
        f"No line of {counted(problem.curve.segments, 'segment')} can keep to {listing(asked)}. "
        "Ask for less, or change the number of segments."
    )


def _beside(problem: BreakpointProblem, start: Array) -> list[Fitted]:
    """The minimum nearest to some knots, if there is one."""
    if not problem.objective.link.is_identity:
        with np.errstate(all="ignore"):
            return linked_lines(problem, [start], 0, stays=True)
    knots = ConstrainedSearch(problem, problem.series.weights).descend(start, far=False).knots
    return _refined(problem, [(knots, problem.series.weights)])


def descend(problem: BreakpointProblem) -> Solution:
    """The minimum nearest to the start."""
    start = Fitted(problem.cost(problem.start), problem.expand(problem.start))
    return Solution(polish(problem, start).values[problem.free], details={"optimality": "best_found"})


def _solution(problem: BreakpointProblem, best: Fitted, proven: bool) -> Solution:
    warnings = []
    if (
        not problem.is_refit
        and not problem.constraints.pinned
        and best.cost < np.inf
        and (starts := _starts(problem))
    ):
        for local in _beside(problem, starts[0]):
            known = problem.objective.scale_is_known(problem.data)
            gain = (local.cost - best.cost) / (1.0 if known else max(best.cost, 1e-300) / problem.data.n)
            if gain > START_GIVES_WAY:
                places = listing([f"{place:.6g}" for place in local.values[problem.curve.breaks]])
                warnings.append(
                    f"The minimum nearest to the start (breakpoints at {places}) fits clearly worse, so "
                    "the best one is reported. To stay there, give the breakpoints a min and a max."
                )
            elif gain > 1e-6:
                best, proven = local, False
    details = {"optimality": "proven" if proven else "best_found"}
    widened = problem.curve if problem.curve.min_points > problem.curve.options.min_points else None
    return Solution(best.values[problem.free], details=details, warnings=warnings, curve=widened)
