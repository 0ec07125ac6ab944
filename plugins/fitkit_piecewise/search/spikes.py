"""Under Cauchy's loss, segments that exist only to reach an outlier.

The loss lets a wild point go, but still charges for it. So the cheapest use of spare breakpoints, or of any
if the point is wild enough, is a spike that meets it. Segments of several points cannot form one.
"""

from collections.abc import Callable

import numpy as np

from fitkit.plugin import Array, FitError
from fitkit_piecewise.local_fit import Fitted
from fitkit_piecewise.problem import BreakpointProblem

_WIDE = 5
"""In a segment of so many points, the others outvote even one at its end."""
_WILD = 3.0
"""A line gives a point up if it misses it by so many scales more than another does."""
_FEATURE = 3
"""So many neighbours that agree are no outliers."""


def without_spikes(
    problem: BreakpointProblem, best: Fitted, search: Callable[[BreakpointProblem], Fitted]
) -> tuple[BreakpointProblem, Fitted]:
    """The best line of wider segments, and its problem, if all that `best` gains over it is outliers."""
    curve, levels = problem.curve, problem.series.levels
    if problem.objective.loss.is_convex or problem.constraints.pinned or not curve.may_widen:
        return problem, best
    shared = int(curve.continuous)
    knots = np.r_[levels[0], np.sort(best.values[curve.breaks]), levels[-1]]
    widths = problem.series.levels_in_segments(knots[1:-1])
    x, is_backed = problem.data.x[curve.along], np.ones(problem.data.n, dtype=bool)
    for j in np.flatnonzero(widths <= _FEATURE):  # one of them is the point that it starts from
        is_backed &= (x < knots[j]) | (x > knots[j + 1])
    if is_backed.all():
        return problem, best
    widest = min(_WIDE, (len(levels) - shared) // curve.segments + shared)
    for least in range(widest, widths.min(), -1):
        wider = problem.replace(curve=curve.widened(least))
        try:
            rival = search(wider)
        except FitError:
            continue
        lost = (
            _misses(problem, rival.values)
            > _misses(problem, best.values) + _WILD * problem.objective.loss.scale
        )
        if not lost.any():
            break
        neighbours = np.convolve(lost[problem.series.order], np.ones(_FEATURE)).max()
        if neighbours < _FEATURE and not (lost & is_backed).any():
            return wider, rival
    return problem, best


def _misses(problem: BreakpointProblem, values: Array) -> Array:
    objective, data = problem.objective.squared.independent, problem.data
    return np.abs(objective.residuals(data, problem.curve.predict(data.x, values))[0])
