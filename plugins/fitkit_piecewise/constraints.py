"""Everything that limits a broken line, in one form for the search and for the optimality check."""

import numpy as np

from fitkit.plugin import Array, Problem
from fitkit_piecewise.curve import BrokenLine


class Constraints:
    """`rows @ linear >= bounds`, with equality in the first `equalities`, and the range of each breakpoint.

    `linear` is a height, the slopes, the jumps (0 in a continuous line) and the further coefficients.
    In the leading rows the height is the line's at each x of `through`; in the rest it is the curve's own.
    """

    def __init__(self, problem: Problem, curve: BrokenLine) -> None:
        options, count = curve.options, curve.segments
        low, high = problem.layout.given.copy(), problem.layout.given.copy()
        low[problem.free], high[problem.free] = problem.lower, problem.upper
        self.low, self.high = low, high
        self.earliest: Array = low[curve.breaks]
        self.latest: Array = high[curve.breaks]
        self.least = curve.min_points
        self.pinned = bool((self.earliest == self.latest).all())
        through = dict(options.through)
        self.through = np.array(list(through), dtype=np.float64)

        unit = np.eye(2 * count + len(curve.others))
        equal = [(unit[0], y) for y in through.values()]
        bends = range(1, count) if options.curvature else ()
        unequal = [(options.curvature * (unit[j + 1] - unit[j]), 0.0) for j in bends]
        limited = np.flatnonzero(np.isfinite(low) | np.isfinite(high)).tolist()
        for index in (index for index in limited if index not in curve.positions):
            # A continuous line has as many jumps, which are not among its values, as breakpoints.
            row = unit[index if index <= count or curve.continuous else index - (count - 1)]
            if low[index] > -np.inf:
                (unequal if low[index] < high[index] else equal).append((row, low[index]))
            if low[index] < high[index] < np.inf:
                unequal.append((-row, -high[index]))
        self.rows = np.array([row for row, _ in equal + unequal]).reshape(-1, len(unit))
        self.bounds = np.array([bound for _, bound in equal + unequal], dtype=np.float64)
        self.equalities = len(equal)
        self.is_empty = not (limited or len(self.rows))
