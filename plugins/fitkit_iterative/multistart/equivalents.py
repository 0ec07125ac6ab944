"""Of the values that draw one curve, choose the natural ones. Each change is checked on the data."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np

from fitkit.formula import Node, evaluate, gradient
from fitkit.plugin import Array, FormulaCurve, Indices
from fitkit_iterative.multistart.forms import names_under
from fitkit_iterative.multistart.landscape import Landscape
from fitkit_iterative.multistart.plan import WAVES


class Equivalents:
    """Positive signs, phases near 0 and like parts in order; or signs and phases as in the user's starts."""

    def __init__(self, landscape: Landscape, parts: Sequence[Indices], values: Array) -> None:
        self.landscape, self.parts, self.values = landscape, parts, values
        problem = landscape.problem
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
        land = self.landscape
        batch = np.vstack([self.values, candidates])
        is_inside = ((land.low <= batch) & (batch <= land.high))[:, land.nonlinear].all(axis=1)
        costs = land.screen(batch)
        close = 1e-6 * costs[0] + 1e6 * land.floor
        for index in np.flatnonzero(is_inside & (np.abs(costs - costs[0]) <= close))[1:]:
            if self._reference is None:
                self._reference = land.residuals(batch[0])
            change = land.residuals(batch[index]) - self._reference
            if change @ change <= 1e-4 * close:
                yield batch[index]

    def _wrong_signs(self, values: Array) -> Array:
        return np.asarray(np.where(self.liked < 0, values > 0, values < 0), dtype=np.float64)

    def _turn_signs(self) -> None:
        """Turn a negative parameter over, alone or with one or two others, if that changes nothing."""
        settled: list[int] = []
        for index in self.landscape.nonlinear.tolist():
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
                harms = [self._wrong_signs(one)[settled].sum() > wrong[settled].sum() for one in candidates]
                self.values = next(self._same(candidates[~np.array(harms)]), self.values)
            settled.append(index)

    @cached_property
    def _phases(self) -> dict[int, float]:
        """For each phase, the change that makes a whole turn."""
        curve, nonlinear = self.landscape.problem.curve, self.landscape.nonlinear.tolist()
        if not isinstance(curve, FormulaCurve):
            half_turned = self.values + np.pi * np.eye(len(self.values))[nonlinear]
            moves = [(same - self.values)[nonlinear] for same in self._same(half_turned)]
            return {nonlinear[int(move.argmax())]: 2 * np.pi for move in moves}
        slopes = _phase_slopes(curve.formula.root, curve.names, tuple(curve.predictors))
        known = dict(zip(curve.names, self.values))
        found = {
            index: abs(float(evaluate([slope], known)[0])) for index, slope in slopes if index in nonlinear
        }
        return {index: 2 * np.pi / slope for index, slope in found.items() if 0 < slope < np.inf}

    def _turn_phases(self) -> None:
        """Bring each phase near 0 by half turns, keeping the amplitudes positive."""
        linear, periods = self.landscape.linear, self._phases
        if not isinstance(self.landscape.problem.curve, FormulaCurve):  # a bounded amplitude can hide a phase
            periods = dict.fromkeys(self.landscape.nonlinear.tolist(), 2 * np.pi)
        for index, period in periods.items():
            turns = np.round((self.values[index] - self.liked[index]) / period * 2)
            candidates = np.tile(self.values, (3, 1))
            candidates[:, index] -= (turns + np.array([0, 1, -1])) * period / 2
            same = list(self._same(candidates))
            if len(same) > 1 or (same and turns):
                faults = [
                    (self._wrong_signs(one)[linear].sum(), abs(one - self.liked)[index]) for one in same
                ]
                self.values = same[faults.index(min(faults))]

    def _order_parts(self) -> None:
        """Sort parts that can change places by their first parameter: a position, if they have one."""
        for first, second in combinations(self.parts, 2):
            if len(first) != len(second) or (self.liked[first] != self.liked[second]).any():
                continue
            is_sorted = self.values[first[0]] <= self.values[second[0]]
            if is_sorted and not self.is_started[self.landscape.linear].any():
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
        land = self.landscape
        chosen = land.problem.curve.conventional(self.values)
        is_held = np.ones(len(chosen), dtype=bool)
        is_held[land.order] = False
        is_allowed = np.where(is_held, chosen == self.values, (land.low <= chosen) & (chosen <= land.high))
        changes_start = (self.is_started & (chosen != self.values))[land.nonlinear].any()
        if is_allowed.all() and not changes_start and self._is_preferred(chosen, in_a_tie=True):
            self.values = chosen


@lru_cache(maxsize=256)
def _phase_slopes(root: Node, names: tuple[str, ...], predictors: tuple[str, ...]) -> list[tuple[int, Node]]:
    """The parameters that shift a wave's argument alike at every point, and by how much."""
    under = names_under(root)
    found: dict[int, Node] = {}
    for node in under:
        if node.op in WAVES:
            inside = [name for name in names if name in under[node]]
            for name, slope in zip(inside, gradient(node.args[0], inside)):
                if names_under(slope)[slope].isdisjoint([name, *predictors]):
                    found.setdefault(names.index(name), slope)
    return list(found.items())
