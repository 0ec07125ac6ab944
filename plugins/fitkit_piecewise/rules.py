"""Everything that limits a broken line, in one form for the search and for the optimality check."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitkit.plugin import Array

if TYPE_CHECKING:
    from fitkit_piecewise.problem import BreakpointProblem

HEIGHT, SLOPE, BEND, JUMP, COEFFICIENT = range(5)
CONTAINING = -1


class Rule(NamedTuple):
    """sign * quantity >= bound, or equal to it."""

    inexact: bool
    quantity: int
    place: int
    """The segment, breakpoint or further predictor. For a height, CONTAINING is the segment that holds x."""
    x: float
    sign: float
    bound: float


class Rules:
    """The `linear` rules, equalities first, and the range of each breakpoint."""

    def __init__(self, problem: "BreakpointProblem") -> None:
        curve, layout = problem.curve, problem.layout
        options = curve.options
        low, high = layout.given.copy(), layout.given.copy()
        low[problem.free], high[problem.free] = problem.lower, problem.upper
        self.low, self.high = low, high
        self.earliest: Array = low[curve.breaks]
        self.latest: Array = high[curve.breaks]
        self.curvature, self.least = options.curvature, options.min_points
        self.linear = [Rule(False, HEIGHT, CONTAINING, x, 1.0, y) for x, y in dict(options.through).items()]
        if self.curvature:
            self.linear += [Rule(True, BEND, j, 0.0, self.curvature, 0.0) for j in range(curve.segments - 1)]
        limited = np.isfinite(low) | np.isfinite(high)
        self.pinned = bool((self.earliest == self.latest).all())
        self.is_empty = not self.linear and not limited.any()
        groups = {
            HEIGHT: slice(0, 1),
            SLOPE: curve.slopes,
            JUMP: curve.jumps,
            COEFFICIENT: curve.coefficients,
        }
        for quantity, group in () if self.is_empty else groups.items():
            for place, (least, most) in enumerate(zip(low[group].tolist(), high[group].tolist())):
                if least > -np.inf:
                    self.linear.append(Rule(least < most, quantity, place, curve.origin, 1.0, least))
                if least < most < np.inf:
                    self.linear.append(Rule(True, quantity, place, curve.origin, -1.0, -most))
        self.linear.sort(key=lambda rule: rule.inexact)
        self.equalities = sum(not rule.inexact for rule in self.linear)
        self.landmarks = np.unique([x for x, _ in options.through]) if options.through else np.empty(0)
        """Where, besides the points, a moving breakpoint changes the form of the problem."""
