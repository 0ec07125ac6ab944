"""Of the values that draw one curve, choose the natural ones. Each change is checked on the data."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np

from fitkit.formula import Node, in_order, variable
from fitkit.plugin import Array, FormulaCurve, Indices
from fitkit_iterative.multistart.forms import SUMS, summands
from fitkit_iterative.multistart.reduced import ReducedProblem
from fitkit_iterative.multistart.symmetries import phases_of


class Equivalents:
    """Positive signs, phases near 0 and like parts in order; or signs and phases as in the user's starts."""

    def __init__(self, reduced: ReducedProblem, parts: Sequence[Indices], values: Array) -> None:
        self.reduced, self.parts, self.values = reduced, parts, values
        problem = reduced.problem
        self.liked = np.zeros(len(values))
        self.liked[problem.free] = np.where(problem.layout.started, problem.start, 0.0)
        self.is_started = np.zeros(len(values), dtype=bool)
        self.is_started[problem.free] = problem.layout.started
        self._reference: Array | None = None

    def natural(self) -> Array:
        self._turn_signs()
        self._turn_phases()
        self._order_parts()
        self._take_conventional()
        return self.values

    def _same(self, candidates: Array) -> Iterator[Array]:
        """Those candidates that draw the same curve once their linear parameters are solved again."""
        reduced = self.reduced
        batch = np.vstack([self.values, candidates])
        is_inside = ((reduced.low <= batch) & (batch <= reduced.high))[:, reduced.nonlinear].all(axis=1)
        costs = reduced.screen(batch)
        close = 1e-6 * costs[0] + 1e6 * reduced.floor
        for index in np.flatnonzero(is_inside & (np.abs(costs - costs[0]) <= close))[1:]:
            if self._reference is None:
                self._reference = reduced.residuals(batch[0])
            change = reduced.residuals(batch[index]) - self._reference
            if change @ change <= 1e-4 * close:
                yield batch[index]

    def _wrong_signs(self, values: Array) -> Array:
        return np.asarray(np.where(self.liked < 0, values > 0, values < 0), dtype=np.float64)

    def _turn_signs(self) -> None:
        """Turn a negative parameter over, alone or with other signs or a phase, if that changes nothing."""
        settled: list[int] = []
        for index in self.reduced.nonlinear.tolist():
            if index in self._phases:
                continue
            wrong = self._wrong_signs(self.values)
            if wrong[index]:
                part = next(part for part in self.parts if index in part).tolist()
                others = [other for other in part if other != index][:8]
                sets = [(), *combinations(others, 1), *combinations(others, 2)]
                candidates = np.tile(self.values, (len(sets), 1))
                for candidate, companions in zip(candidates, sets):
                    candidate[[index, *companions]] *= -1
                half_turned = candidates[0] + np.pi * np.eye(len(self.values))[others]
                candidates = np.vstack([candidates, half_turned])
                harms = [self._wrong_signs(one)[settled].sum() > wrong[settled].sum() for one in candidates]
                self.values = next(self._same(candidates[~np.array(harms)]), self.values)
            settled.append(index)

    @cached_property
    def _phases(self) -> dict[int, float]:
        """For each phase, the change that makes a whole turn."""
        curve, nonlinear = self.reduced.problem.curve, self.reduced.nonlinear.tolist()
        if not isinstance(curve, FormulaCurve):
            half_turned = self.values + np.pi * np.eye(len(self.values))[nonlinear]
            moves = [(same - self.values)[nonlinear] for same in self._same(half_turned)]
            return {nonlinear[int(move.argmax())]: 2 * np.pi for move in moves}
        phases = phases_of(curve.formula.root, curve.names, tuple(curve.predictors))
        found = {index: abs(float(radians(self.values))) for index, radians in phases if index in nonlinear}
        return {index: 2 * np.pi / radians for index, radians in found.items() if 0 < radians < np.inf}

    def _turn_phases(self) -> None:
        """Bring each phase near 0 by half turns, keeping the amplitudes positive."""
        linear, periods = self.reduced.linear, self._phases
        if not isinstance(self.reduced.problem.curve, FormulaCurve):  # a bounded amplitude can hide a phase
            periods = dict.fromkeys(self.reduced.nonlinear.tolist(), 2 * np.pi)
        for index, period in periods.items():
            aim = self._aim(index, period)
            turns = np.round((self.values[index] - aim) / period * 2)
            candidates = np.tile(self.values, (3, 1))
            candidates[:, index] -= (turns + np.array([0, 1, -1])) * period / 2
            same = list(self._same(candidates))
            if len(same) > 1 or (same and turns):
                faults = [(self._wrong_signs(one)[linear].sum(), abs(one[index] - aim)) for one in same]
                self.values = same[faults.index(min(faults))]

    def _aim(self, index: int, period: float) -> float:
        """The start, or 0; but an epoch, as in x - t0, is well determined only among the data."""
        reduced, curve = self.reduced, self.reduced.problem.curve
        if not self.is_started[index] and isinstance(curve, FormulaCurve):
            for name, row in curve.predictors.items():
                x = reduced.data.x[row]
                if np.abs(x).min() > period and _is_origin(curve.formula.root, curve.names[index], name):
                    return float(x.mean())
        return float(self.liked[index])

    def _order_parts(self) -> None:
        """Sort parts that can change places by their first parameter: a position, if they have one."""
        for first, second in combinations(self.parts, 2):
            if len(first) != len(second) or (self.liked[first] != self.liked[second]).any():
                continue
            is_sorted = self.values[first[0]] <= self.values[second[0]]
            if is_sorted and not self.is_started[self.reduced.linear].any():
                continue
            swapped = self.values.copy()
            swapped[first], swapped[second] = self.values[second], self.values[first]
            swapped = next(self._same(swapped[None]), self.values)
            if swapped is not self.values and self._is_preferred(swapped, in_a_tie=not is_sorted):
                self.values = swapped

    def _is_preferred(self, other: Array, in_a_tie: bool) -> bool:
        """Whether equivalent values lie nearer to the user's starts, if those tell the two apart."""
        here, there = (np.abs(one - self.liked)[self.is_started] for one in (self.values, other))
        moved = np.abs(here - there) > 1e-6 * np.abs(other[self.is_started])
        lead = float((here**2 - there**2)[moved].sum())
        return lead > 0 if abs(lead) > 1e-4 * (here**2 + there**2)[moved].sum() else in_a_tie

    def _take_conventional(self) -> None:
        reduced = self.reduced
        chosen = reduced.problem.curve.conventional(self.values)
        is_held = np.ones(len(chosen), dtype=bool)
        is_held[reduced.order] = False
        is_allowed = np.where(
            is_held, chosen == self.values, (reduced.low <= chosen) & (chosen <= reduced.high)
        )
        changes_start = (self.is_started & (chosen != self.values))[reduced.nonlinear].any()
        if is_allowed.all() and not changes_start and self._is_preferred(chosen, in_a_tie=True):
            self.values = chosen


@lru_cache(maxsize=256)
def _is_origin(root: Node, name: str, predictor: str) -> bool:
    """Whether a sum holds the parameter and the predictor with opposite signs."""
    pairs = {variable(predictor), -variable(name)}, {-variable(predictor), variable(name)}
    return any(pair <= set(summands(node)) for node in in_order([root]) if node.op in SUMS for pair in pairs)
