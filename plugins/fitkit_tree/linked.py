"""A leaf that is linear on a link's scale: logistic or Poisson regression."""

from dataclasses import replace

import numpy as np

from fitkit.plugin import Array, Data, Indices, Objective
from fitkit_tree.leaves import Leaf, Regression

_MOST_STEPS, _MOST_HALVINGS = 50, 20
_SETTLED = 1e-9
"""A fall in deviance that is not worth another step."""
_RUNNING_OFF, _LONG_STEP = 1e-3, 0.5
"""The plane is running off to infinity when a long step, on the link's scale, gains so little."""
_FURTHEST = 1e3
"""The most that a working response may lie from the plane, which keeps its weight from vanishing."""


class LinkedRegression(Regression):
    """Least squares on the working response, reweighted until it settles. `rss` is the deviance.

    Separated counts have no best plane. Theirs is the best for the counts with half a count more of
    each outcome, and their deviance is still the least that any plane approaches.
    """

    def __init__(self, data: Data, points: Indices, objective: Objective) -> None:
        self._objective, own = objective, data.take(points)
        deviance, self._is_separated = self._settle(own)
        if self._is_separated:
            self._settle(objective.short_of_limits(own), may_run_off=False)
        self.rss, self.rounding = deviance, _SETTLED * 10

    def _regress(self, working: Data) -> Array:
        super().__init__(working, np.arange(working.n))
        return working.y - self.residuals()

    def _settle(self, data: Data, may_run_off: bool = True) -> tuple[float, bool]:
        """The deviance, and whether the counts are separated."""
        objective = self._objective
        heights = self._regress(objective.on_link_scale(data))
        cost = objective.cost(data, heights)
        for _ in range(_MOST_STEPS):
            pulls, weights = objective.scores(data, heights)
            weights = np.maximum(weights, np.abs(pulls) / _FURTHEST + 1e-100)
            step = self._regress(replace(data, y=heights - pulls / weights, root_weights=np.sqrt(weights)))
            step -= heights
            gain = -float(pulls @ step)
            if may_run_off and gain < _RUNNING_OFF and np.abs(step).max() > _LONG_STEP:
                return cost, True
            if gain < _SETTLED:
                break
            for _ in range(_MOST_HALVINGS):
                if (lower := objective.cost(data, heights + step)) < cost + _SETTLED:
                    break
                step /= 2
            heights, cost = heights + step, lower
        return cost, False

    def leaf(self, kind: str, alpha: float | None) -> Leaf:
        return replace(
            super().leaf(kind, alpha), link=self._objective.link.name, separated=self._is_separated
        )
