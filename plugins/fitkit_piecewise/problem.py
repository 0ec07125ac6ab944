"""The problem of fitting a broken line."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fitkit.plugin import Array
from fitkit_piecewise.constraints import Constraints
from fitkit_piecewise.curve import BrokenLine
from fitkit_piecewise.windows import WindowedProblem

if TYPE_CHECKING:
    from fitkit_piecewise.series import SortedSeries


class BreakpointProblem(WindowedProblem):
    """An ordinary problem to the general solvers, unless it has a constraint that they cannot express."""

    curve: BrokenLine
    _series: "SortedSeries | None" = None

    def obstacle(self) -> str | None:
        options, searched = self.curve.options, not self.curve.linear_in(self.free)
        if options.through:
            return "only breakpoint_search can hold the line to the points in through"
        if options.curvature and self.curve.segments > 1:
            return (
                f"only breakpoint_search can keep the line {'convex' if options.curvature > 0 else 'concave'}"
            )
        if searched and not options.continuous:
            return "only breakpoint_search can place jumps, since no gradient leads to them"
        if searched and self.curve.min_points > 2:
            return "only breakpoint_search can keep to min_points"
        return None

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(self, self.curve)

    @property
    def series(self) -> "SortedSeries":
        from fitkit_piecewise.series import SortedSeries

        if self._series is None or self._series.data is not self.data:
            self._series = SortedSeries(self.data, self.curve.along)
        return self._series

    def share_series(self, other: "BreakpointProblem") -> None:
        self._series = other.series

    @cached_property
    def stops(self) -> Array:
        """The x at which a moving breakpoint passes a point, be it of the data or of `through`."""
        levels, through = self.series.levels, self.constraints.through
        inside = through[(through > levels[0]) & (through < levels[-1])]
        return np.union1d(levels, inside) if len(inside) else levels

    def _guess(self) -> Array:
        data = self.data if self.objective.link.is_identity else self.objective.on_link_scale(self.data)
        values = self.curve.start(data, self.layout.given[self.curve.breaks])
        return values if self.objective.keeps_linear else self.made_possible(values)

    def made_possible(self, values: Array) -> Array:
        """A line that leaves the noise's limits has no cost. It is drawn towards a level one, which has."""
        level, breaks = np.zeros(len(values)), self.curve.breaks
        level[0], level[breaks] = self.data.y.mean() * self.objective.link.is_identity, values[breaks]
        for _ in range(30):
            if self.cost(values[self.free]) < np.inf:
                break
            values = (values + level) / 2
        return values

    def replace(self, **changes: Any) -> Self:
        new = super().replace(**changes)
        for name in ("constraints", "stops"):
            vars(new).pop(name, None)
        return new
