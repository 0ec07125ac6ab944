"""Profiles of a mixed model's likelihood, for any quantity that its unknowns give.

A stiff penalty draws the quantity towards a target. The minimum is then a point on the profile, and the
penalty's pull is the profile's slope there, from which Newton's method finds the next target.
"""

from collections.abc import Callable
from math import inf, sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.core.distributions import critical_value
from fitkit.subjects.estimate import MixedEstimate
from fitkit.subjects.likelihood import State
from fitkit.subjects.newton import Descent, minimise

Quantity = Callable[[Array], float]
_STIFFNESS = 12.0
"""The distance to the target, over the penalty's standard deviation."""
_MOST_TARGETS, _CLOSE, _GAIN = 25, 0.02, 1e-5
"""Within `_CLOSE` of the wanted root of the rise, Newton's next target is the answer."""
_FURTHEST = 1e6
"""In first guesses of the distance. A limit that lies further is none."""
_OFF_ZERO = 0.05
"""Added to the effects' root. At 0, a standard deviation has no slope by which to leave."""


class PenalisedProfile:
    def __init__(self, estimate: MixedEstimate, quantity: Quantity, error: float) -> None:
        """`error` is a rough standard error of the quantity."""
        self.estimate, self.quantity, self.error = estimate, quantity, error
        mixed, state = estimate.mixed, estimate.state
        self.likelihood = mixed.likelihood(state.restriction.model if state.restriction else None)
        self.best = quantity(state.unknowns)
        self._steps = np.full(len(state.unknowns), 1e-6)
        self._steps[mixed.layout.values] *= np.sqrt(estimate.cost_unit) / (
            state.marginal.inverse.lengths + 1e-300
        )

    def _start(self) -> Descent:
        state, layout = self.estimate.state, self.estimate.mixed.layout
        unknowns = state.unknowns.copy()
        if np.abs(np.linalg.eigvalsh(state.marginal.root)).min() < _OFF_ZERO:
            unknowns[layout.entries] += _OFF_ZERO * layout.patterns.trace(0, 1, 2)
        return Descent(self.likelihood.at(unknowns, state), True, np.zeros((len(unknowns),) * 2))

    def _towards(self, target: float, last: Descent) -> tuple[Descent, float, float, float]:
        """With the quantity that was reached, the rise there, and its slope."""
        width = abs(target - self.best) / _STIFFNESS

        def penalty(unknowns: Array) -> tuple[float, Array]:
            here = self.quantity(unknowns)
            slopes = [(self.quantity(unknowns + step) - here) / step.sum() for step in np.diag(self._steps)]
            return (here - target) / width, np.array(slopes) / width

        found = minimise(
            self.likelihood, last.state, self.estimate.mixed.bounds, _GAIN, penalty, last.correction
        )
        reached = self.quantity(found.state.unknowns)
        return found, reached, self._rise(found.state), 2 * (target - reached) / width**2

    def _rise(self, state: State) -> float:
        return max(state.value - self.estimate.state.value, 1e-12)

    def rise_at(self, target: float) -> float:
        _, reached, rise, slope = self._towards(target, self._start())
        return (sqrt(rise) + slope * (target - reached) / 2 / sqrt(rise)) ** 2

    def limit(self, side: int, rise_wanted: float, edge: float) -> float:
        """Where the deviance has risen so much, or the `edge` of what the quantity can be."""
        wanted, last, most = sqrt(rise_wanted), self._start(), abs(edge - self.best)
        inside, outside, distance = 0.0, inf, min(wanted * self.error, most)
        for _ in range(_MOST_TARGETS if most else 0):
            found, reached, rise, slope = self._towards(self.best + side * distance, last)
            root, gone = sqrt(rise), side * (reached - self.best)
            # The root of the rise is nearly straight, except where a lower minimum has been met.
            step = (wanted - root) * max(2 * root, wanted / 2) / max(side * slope, 1e-300)
            if abs(root - wanted) < _CLOSE and abs(step) < gone:
                return self.best + side * min(gone + step, most)
            if root < wanted and (
                (distance == most and gone + step >= most) or distance > _FURTHEST * self.error
            ):
                break
            inside, outside = (distance, outside) if root < wanted else (inside, distance)
            last = found if root < 2 * wanted else last
            aimed = min((gone + step) * distance / max(gone, 1e-300), 3 * distance, most)
            distance = aimed if inside < aimed < outside else (inside + min(outside, most, 3 * distance)) / 2
        return self.best + side * (inside + outside) / 2 if outside < inf else edge


def deviation_limits(estimate: MixedEstimate, level: float) -> dict[str, tuple[float, float]]:
    """Of each effect's standard deviation, and of an unknown `sigma`."""
    mixed, layout, count = estimate.mixed, estimate.mixed.layout, estimate.subject_count
    quantities: dict[str, tuple[Quantity, float]] = {}
    for name, row, own in zip(estimate.effects.names, mixed.curves.basis, estimate.effect_root):

        def deviation(unknowns: Array, row: Array = row) -> float:
            return float(np.linalg.norm(row @ layout.root(unknowns))) * sqrt(layout.variance(unknowns))

        quantities[name] = deviation, sqrt((own @ own + estimate.cost_unit * row @ row) / (2 * count))
    if not estimate.scale_is_known:

        def sigma(unknowns: Array) -> float:
            return sqrt(layout.variance(unknowns)) * mixed.sample.points.scale(unknowns[layout.nuisance])

        name = "sigma" + "_" * ("sigma" in quantities)
        quantities[name] = sigma, sqrt(estimate.variance / (2 * max(estimate.dof, 1.0)))
    rise, limits = critical_value(level, inf) ** 2, {}
    for name, (quantity, error) in quantities.items():
        profile = PenalisedProfile(estimate, quantity, error)
        limits[name] = profile.limit(-1, rise, 0.0), profile.limit(1, rise, inf)
    return limits
