"""A long series cut into stretches, since a breakpoint hardly moves the segments that are far from it."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from fitkit.plugin import Array, Data, Problem
from fitkit.plugin.numerics import ProfileWindow
from fitkit_piecewise.options import ALL_TRIED
from fitkit_piecewise.segmented import Segmented

_CORE, _MARGIN = 4, 2
"""A window answers for so many segments, and holds so many more on each side."""
_NUMBERED = ("level", "slope", "quadratic", "cubic", "break", "jump", "intercept", "percent_change")


class WindowedProblem(Problem):
    """What the problems that `breakpoint_search` solves have in common."""

    curve: Segmented
    is_refit = False
    """Whether the start comes from an earlier fit and not from the user."""
    scatter = 0.0
    """The noise that the last check found, kept for a check of the fitted curve itself, which has none."""
    shorter: Callable[[Data, int], "WindowedProblem"] | None = None
    """Poses a stretch with so many segments; None if something ties the stretches together."""

    @property
    def kind(self) -> str:
        return "breakpoints"

    def replace(self, **changes: Any) -> Self:
        new = super().replace(**changes)
        new.is_refit = self.is_refit or changes.get("start") is not None
        return new

    def windows(self, values: Array) -> Sequence[ProfileWindow]:
        curve, count = self.curve, self.curve.segments
        if self.shorter is None or count < ALL_TRIED or not self.layout.all_free:
            return ()
        starts, coefficients = curve.polynomials(values)
        order = np.argsort(self.data.x[0], kind="stable")
        x, edges = self.data.x[0, order], np.concatenate([[-np.inf], starts[1:], [np.inf]])
        found = []
        for core in range(0, count, _CORE):
            end = min(core + _CORE, count)
            first, stop = max(core - _MARGIN, 0), min(end + _MARGIN, count)
            since = x.searchsorted(edges[first], "left" if curve.continuous else "right")
            data = self.data.take(np.sort(order[since : x.searchsorted(edges[stop], "right")]))
            problem = self.shorter(data, stop - first).replace(objective=self.objective)
            problem.curve.origin = float(starts[first])
            own = problem.curve.values_from(starts[first:stop], coefficients[:, first:stop])
            names = {"intercept": "intercept"} if core == 0 else {}
            for j in range(core + 1, end + 1):
                for kind in _NUMBERED:
                    names[f"{kind}{j - first}"] = f"{kind}{j}"
            moving = problem.curve.positions[max(core - first - 1, 0) : end - first]
            found.append(ProfileWindow(problem, own, names, moving, float(edges[end])))
        return found
