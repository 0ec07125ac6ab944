"""Find the best minimum over the shared values, led by what each curve gave alone."""

from dataclasses import dataclass, field, replace

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.engine.fitting import Refitter
from fitkit.engine.resolving import default_for
from fitkit.inference.joint import SharedProblem, State
from fitkit.plugin import Curve, Solution

_FEW_CURVES = 12
_MOST_SWAPS = 6
_SCAN = np.sinh(np.arange(-12, 13) / 4) / 2  # in standard errors


@dataclass
class SharedSearch:
    joint: SharedProblem
    typical: Array
    """For each member the values of a typical curve: one that says little alone can have wild ones."""
    alone: Array
    """Each member's cost with nothing shared."""
    searcher: Refitter | None
    """None if the members' own values are to stay local."""
    started: Mask
    """Which free parameters the user gave a start."""
    _reached: list[State] = field(default_factory=list)

    def best_from(self, table: Array) -> Array:
        """The shared values. `table` has a row of parameters for each curve that was fitted alone."""
        joint, member = self.joint, self.joint.members[0]
        is_local = member.is_linear or (self.searcher is None and self.started.all())
        levels = [0.5] if is_local else [0.5, 0.25, 0.75, 0.0, 1.0]
        starts = np.unique(np.quantile(table[:, joint.common], levels, axis=0, method="nearest"), axis=0)
        first, *others = sorted(starts, key=lambda start: _total(joint.restart(start, [joint.separate])))
        self._descend(self._begin(first))
        if not is_local and (len(self.alone) <= _FEW_CURVES or self._costs_more_than_chance()):
            for start in others:
                self._descend(self._begin(start))
            for start in self._swaps(first, np.median(table, axis=0)):
                self._begin(start)
                self._search_members(start)
                self._descend(replace(joint.settled(start)))
        if not (is_local or joint.curve.smooth):
            for dip in self._nearby_dips():
                self._descend(dip)
        return joint.resume(self._best)

    @property
    def _best(self) -> State:
        """The first to be found, among minima that only rounding tells apart."""
        least = min(map(_total, self._reached))
        return next(state for state in self._reached if _total(state) <= least * (1 + 1e-10))

    @property
    def _points(self) -> int:
        return sum(member.data.n for member in self.joint.members)

    def _begin(self, shared: Array) -> State:
        joint = self.joint
        return joint.restart(shared, [joint.separate, self.typical][: 1 if joint.members[0].is_linear else 2])

    def _search_members(self, shared: Array) -> bool:
        return self.searcher is not None and self.joint.search_members(
            shared, self.alone, self.searcher.search
        )

    def _descend(self, state: State) -> None:
        joint, outer = self.joint, default_for("refit")
        assert outer is not None
        values = joint.resume(state)
        for _ in range(6):
            values = outer.solve(joint.replace(start=values)).values
            cost = joint.cost(values)
            if any(abs(cost - _total(known)) <= 1e-10 * cost < np.inf for known in self._reached):
                return
            if not self._search_members(values):
                break
        self._reached.append(replace(joint.settled(values)))

    def _costs_more_than_chance(self) -> bool:
        tied = len(self.joint.common) * (len(self.alone) - 1)
        dof = max(self._points - len(self.alone) * len(self.joint.members[0].free), 1)
        return not _total(self._best) / (1 + (tied + 4 * np.sqrt(2 * tied)) / dof) <= self.alone.sum()

    def _swaps(self, shared: Array, typical: Array) -> list[Array]:
        """Alone, like terms can take each other's names, so a shared rate may have come out as another."""
        joint, member = self.joint, self.joint.members[0]
        has_an_order = type(member.curve).conventional is not Curve.conventional or member.curve.positions
        if self.searcher is None or has_an_order or self.started.any():
            return []
        shaping = [index for index in member.free.tolist() if not member.curve.linear_in(np.array([index]))]
        swaps = [
            np.where(np.array(joint.common) == index, typical[other], shared)
            for index in joint.common
            for other in joint.own.tolist()
            if index in shaping and other in shaping
        ]
        return [swap for swap in swaps if ((joint.lower <= swap) & (swap <= joint.upper)).all()][:_MOST_SWAPS]

    def _nearby_dips(self) -> list[State]:
        """A kink has a minimum between each two points, so scan each shared value for the lowest few."""
        joint, best = self.joint, self._best
        values = joint.resume(best)
        errors = np.linalg.norm(joint.check(Solution(values)).root, axis=1)
        errors *= np.sqrt(_total(best) / self._points)
        dips = []
        for index in np.flatnonzero((errors > 0) & np.isfinite(errors)).tolist():
            places = np.tile(values, (len(_SCAN), 1))
            places[:, index] += _SCAN * errors[index]
            scan = [
                joint.restart(place, [best.values]) for place in np.clip(places, joint.lower, joint.upper)
            ]
            totals = np.array([np.inf, *map(_total, scan), np.inf])
            is_dip = (totals[1:-1] < totals[:-2]) & (totals[1:-1] <= totals[2:]) & (_SCAN != 0)
            dips += [scan[at] for at in np.flatnonzero(is_dip)]
        return sorted(dips, key=_total)[:3]


def _total(state: State) -> float:
    total = float(state.costs.sum())
    return total if total < np.inf else np.inf
