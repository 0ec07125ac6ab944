"""Whether a broken line is a minimum, judged from both sides of each kink, and how well it is determined."""

import numpy as np

from fitkit.plugin import Array, Data, Indices, Problem, Solution, Verdict
from fitkit.plugin.numerics import allowance, judge_factor, triangular_factor
from fitkit_piecewise.local_fit import GapProblem, gaps_beside
from fitkit_piecewise.problem import BreakpointProblem

_CONDENSE_ABOVE = 500
_BROKEN = 1e-8
"""A constraint that is missed by more than this share of its terms is not met."""


def judge_line(problem: BreakpointProblem, free_values: Array) -> Verdict:
    curve, objective, data = problem.curve, problem.objective, problem.data
    values = problem.expand(free_values)
    cost = problem.cost(free_values)
    if not cost < np.inf or (problem.constraints.pinned and problem.obstacle() is None):
        return Problem.check(problem, Solution(free_values))
    if objective.is_plain and not curve.others and data.n > _CONDENSE_ABOVE:
        data = problem.series.condensed(values[curve.breaks])
    verdict = _determination(problem, data, values, cost)
    if not verdict.converged:
        return verdict
    allowed = allowance(cost, np.sqrt(verdict.rounding) / (8 * np.finfo(float).eps), problem.data.n)[0]
    if not objective.loss.is_smooth:
        verdict.rounding = float(np.sqrt(verdict.rounding * data.n))
        allowed = 1e-9 * cost + verdict.rounding
    sides = [GapProblem.beside(problem, data, values, -1)]
    if (gaps_beside(problem, np.sort(values[curve.breaks]), 1)[0] != sides[0].low).any():
        sides.append(GapProblem.beside(problem, data, values, 1))
    here = sides[0].cost_of(curve.predict(data.x, values))
    for gaps in sides:
        linear = gaps.linear_values(values)
        # A breakpoint just short of a point is also tried beyond it, where the same lines fit worse.
        handicap = max(gaps.cost(linear) - here, 0.0)
        if _breaks_a_constraint(gaps, linear):
            verdict.converged, verdict.reason = False, "the line does not meet its constraints"
        elif cost > verdict.rounding and (gain := gaps.step(linear).gain - handicap) > allowed:
            verdict.converged = False
            verdict.reason = f"a further step could lower the cost by {gain / cost:.2g} of itself"
    return verdict


def _breaks_a_constraint(gaps: GapProblem, linear: Array) -> bool:
    count = len(gaps.problem.constraints.rows)
    if not count:
        return False
    sizes = np.abs(gaps.design).max(axis=1)
    # A line that is held at 0 has no size of its own, but carries the rounding of y.
    typical = (np.abs(linear) @ sizes + np.abs(gaps.data.y).max()) / np.where(sizes > 0, sizes, np.inf)
    rows, bounds, equalities = gaps.limits
    missing = (bounds - rows @ linear)[:count]
    missing[:equalities] = np.abs(missing[:equalities])
    return bool((missing > _BROKEN * (np.abs(rows[:count]) @ typical)).any())


def _determination(problem: BreakpointProblem, data: Data, values: Array, cost: float) -> Verdict:
    """The errors and the rank, as if at a minimum. A breakpoint on a point takes its weaker side."""
    curve, free = problem.curve, problem.free
    breaks = np.sort(values[curve.breaks])
    objective = problem.objective
    if not objective.loss.is_smooth:
        objective = objective.squared
    straight = curve.straight_breaks(values, data)
    fitted = curve.predict(data.x, values)

    def examine(rightward: list[int]) -> Verdict:
        edges = breaks.copy()
        edges[rightward] = np.nextafter(edges[rightward], -np.inf)
        segment = edges.searchsorted(data.x[curve.along])
        jacobian = curve.jacobian(data.x, values, np.arange(len(values)), segment)
        jacobian[curve.breaks][straight if curve.continuous else slice(None)] = 0.0
        weighted = objective.residuals(data, fitted, jacobian[free])[1]
        assert weighted is not None
        if not curve.continuous:
            weighted = np.hstack([weighted, _jump_information(problem, values, cost)[free]])
        factor = triangular_factor([(weighted, np.zeros(weighted.shape[1]))])
        factor[-1, -1] = np.sqrt(cost)
        return judge_factor(problem, values[free], factor)

    rightward, either = _sides(problem, breaks)
    verdict = examine(rightward)
    for j in either:
        other = examine([*rightward, j])
        row = int(free.searchsorted(curve.breaks.start + j))
        if (
            other.root.shape == verdict.root.shape
            and other.root[row] @ other.root[row] > verdict.root[row] @ verdict.root[row]
        ):
            verdict, rightward = other, [*rightward, j]
    verdict.cost = cost
    if problem.obstacle() and np.isfinite(verdict.root).all():
        _constrain(problem, values, straight, verdict)
    return verdict


def _sides(problem: BreakpointProblem, breaks: Array) -> tuple[list[int], list[int]]:
    """Of the breakpoints on points: those that must give the point to the right, and those that may."""
    levels, constraints = problem.series.levels, problem.constraints
    rightward: list[int] = []
    either: list[int] = []
    if not problem.curve.continuous:
        return rightward, either
    upto = levels.searchsorted(breaks, "right")
    on_point = (levels[upto - 1] == breaks) & (constraints.earliest < constraints.latest)
    owned = np.diff(upto, prepend=0, append=len(levels))
    for j in np.flatnonzero(on_point)[::-1].tolist():
        if owned[j + 1] < constraints.least:
            rightward.append(j)
            owned[j] -= 1
        elif owned[j] > constraints.least:
            either.append(j)
    return rightward, either


def _jump_information(problem: BreakpointProblem, values: Array, cost: float) -> Array:
    """Extra Jacobian columns that carry what is known of each jump's place, to which no derivative leads."""
    curve, data = problem.curve, problem.data
    breaks = values[curve.breaks]
    if cost:
        squared = problem.objective.loss.is_smooth
        problem.scatter = (
            np.sqrt(cost / max(1, data.n - len(problem.free))) if squared else 1.25 * cost / data.n
        )
    noise = 1.0 if data.has_sigma else problem.scatter
    heights = np.zeros((len(data.x), len(breaks)))
    heights[curve.along] = breaks
    link, levels_there = problem.objective.link, curve.predict(heights, values)
    means = link.mean(levels_there)
    spread = problem.objective.noise.deviation(means) / link.slope(levels_there, means) * noise
    with np.errstate(all="ignore"):
        errors = problem.series.errors_of_jumps(breaks, spread / values[curve.jumps])
    information = np.zeros((len(values), len(breaks)))
    information[curve.breaks] = np.diag((noise or 1.0) / errors)
    return information


def _constrain(problem: BreakpointProblem, values: Array, straight: Indices, verdict: Verdict) -> None:
    """Take from the covariance the directions that `through` and a binding curvature forbid."""
    curve, options = problem.curve, problem.curve.options
    x = np.zeros((len(problem.data.x), len(problem.constraints.through)))
    x[curve.along] = problem.constraints.through
    rows = curve.jacobian(x, values, np.arange(len(values))).T
    if not curve.continuous:
        rows[:, curve.breaks] = 0.0
    if options.curvature:
        identity = np.eye(len(values))
        rows = np.vstack([rows, identity[straight + 2] - identity[straight + 1]])
    normals = rows[:, problem.free] @ verdict.root
    lengths = np.linalg.norm(normals, axis=1)
    if lengths.any():
        _, singular, directions = np.linalg.svd(normals[lengths > 0] / lengths[lengths > 0, None])
        verdict.root = verdict.root @ directions[int((singular > 1e-9).sum()) :].T
