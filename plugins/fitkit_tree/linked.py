"""A leaf that is linear on a link's scale: binomial or Poisson regression."""

from dataclasses import replace
from itertools import islice

import numpy as np

from fitkit.plugin import Array, Data, Indices, Objective, irls
from fitkit_tree.leaves import Leaf, Regression

_MOST_STEPS = 50
_SETTLED = 1e-9
"""A fall in deviance that is not worth another step."""
_RUNNING_OFF, _LONG_STEP = 1e-3, 0.5
"""The plane is running off to infinity when a long step, on the canonical link's scale, gains so little."""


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

    def _regress(self, working: Data, _: Array | None = None) -> tuple[None, Array]:
        super().__init__(working, np.arange(working.n))
        return None, working.y - self.residuals()

    def _settle(self, data: Data, may_run_off: bool = True) -> tuple[float, bool]:
        """The deviance, and whether the counts are separated."""
        objective = self._objective
        start = self._regress(objective.on_link_scale(data))[1]
        for step in islice(irls(objective, data, self._regress, start), _MOST_STEPS):
            moves = step.after - step.before
            if objective.goes_by_log_odds:
                moves = moves * objective.link.log_odds(step.before)[1]
            gain, longest = step.gain, np.abs(moves).max()
            if (
                is_separated := may_run_off and gain < _RUNNING_OFF and longest > _LONG_STEP
            ) or gain < _SETTLED:
                break
        return objective.cost(data, step.before), bool(is_separated)

    def leaf(self, kind: str, alpha: float | None) -> Leaf:
        return replace(
            super().leaf(kind, alpha), link=self._objective.link.name, separated=self._is_separated
        )
