"""Find the best minimum of a problem whose curve has blocks, led by what each block gave alone."""

from dataclasses import dataclass, field, replace

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.elimination import Elimination, JointState, SolveBatch
from fitkit.core.problem import Problem, Solution
from fitkit.core.solver import Solver
from fitkit.core.splitting import split
from fitkit.engine.blocks_alone import fitted_alone
from fitkit.errors import FitError
from fitkit.inference.estimate import Refit

_FEW_BLOCKS = 12
"""Up to here every start is tried. With more, the median start serves unless sharing costs too much."""
_MOST_SWAPS = 6
_SCAN = np.sinh(np.arange(-12, 13) / 4) / 2  # in standard errors


@dataclass
class _CommonSearch:
    joint: Elimination
    starts: list[Array]
    """All the values as the blocks gave them alone; then typical ones, as a short block's can be wild."""
    alone: Array
    """Each block's cost with nothing in common."""
    refit: Refit
    is_global: bool
    """False if the blocks' own values are to stay local."""
    started: Mask
    """Which free parameters the user gave a start."""
    _reached: list[JointState] = field(default_factory=list)

    def best_from(self, table: Array) -> Array:
        """The common values. `table` has a row of them for each block fitted alone, NaN where unused."""
        joint = self.joint
        if not len(joint.free):
            return joint.resume(joint.restart(np.empty(0), self.starts))
        self._is_linear = all(group.problem.is_linear for group in joint.split.groups)
        is_local = self._is_linear or (not self.is_global and self.started.all())
        is_local |= bool(joint.data.subjects) and joint.curve.smooth  # their pooled fit is only a start
        levels = [0.5] if is_local else [0.5, 0.25, 0.75, 0.0, 1.0]
        starts = np.unique(np.nanquantile(table, levels, axis=0, method="nearest"), axis=0)
        first, *others = sorted(starts, key=lambda start: joint.restart(start, self.starts[:1]).total)
        self._descend(self._begin(first))
        if not is_local and (len(self.alone) <= _FEW_BLOCKS or self._costs_more_than_chance()):
            for start in others:
                self._descend(self._begin(start))
            for start in self._swaps(first):
                self._begin(start)
                self._search_blocks(start)
                self._descend(replace(joint.settled(start)))
        if not (is_local or joint.curve.smooth):
            for dip in self._nearby_dips():
                self._descend(dip)
        return joint.resume(self._best)

    @property
    def _best(self) -> JointState:
        """The first to be found, among minima that only rounding tells apart."""
        least = min(state.total for state in self._reached)
        return next(state for state in self._reached if state.total <= least * (1 + 1e-10))

    def _begin(self, common: Array) -> JointState:
        return self.joint.restart(common, self.starts[:1] if self._is_linear else self.starts)

    def _descend(self, state: JointState) -> None:
        joint = self.joint
        values = joint.resume(state)
        for _ in range(6):
            lowest = _descended(joint, values, self.refit)
            values, cost = lowest.values[joint.free], lowest.total
            if any(abs(cost - known.total) <= 1e-10 * cost < np.inf for known in self._reached):
                return
            if not self._search_blocks(values):
                break
        self._reached.append(replace(joint.settled(values)))

    def _search_blocks(self, common: Array) -> bool:
        """Search anew each block whose cost is far above its cost alone. Returns whether any improved."""
        if not self.is_global:
            return False
        joint, state, improved = self.joint, self.joint.settled(common), False
        points = np.array([group.datas[member].n for group, member in joint.split.homes])
        suspects = ~(state.costs - self.alone <= (10 + 4 * len(common)) * self.alone / points)
        for number in np.flatnonzero(suspects).tolist():
            held = joint.split.held(number, state.values)
            if not len(held.free) or held.curve.linear_in(held.free):
                continue
            try:
                found = self.refit.search([held])[0].values
            except FitError:
                continue
            if (cost := held.cost(found)) < state.costs[number] * (1 - 1e-6):
                state.values[joint.split.places(number)[held.free]] = found
                state.costs[number], improved = cost, True
        return improved

    def _costs_more_than_chance(self) -> bool:
        joint = self.joint
        tied = sum(len(group.common) * len(group.members) for group in joint.split.groups) - len(joint.free)
        dof = max(joint.data.n - sum(len(group.problem.free) for group, _ in joint.split.homes), 1)
        return not self._best.total / (1 + (tied + 4 * np.sqrt(2 * tied)) / dof) <= self.alone.sum()

    def _swaps(self, common: Array) -> list[Array]:
        """Alone, like terms can take each other's names, so a common rate may have come out as another."""
        joint, group = self.joint, self.joint.split.groups[0]
        curve, typical = group.problem.curve, self.starts[-1][group.places[0]]
        if not self.is_global or curve.is_ordered or self.started.any():
            return []
        swaps = [
            np.where(np.arange(len(common)) == column, typical[other], common)
            for index, column in zip(group.common, group.columns)
            for other in group.own
            if not (curve.linear_in(np.array([index])) or curve.linear_in(np.array([other])))
        ]
        return [swap for swap in swaps if ((joint.lower <= swap) & (swap <= joint.upper)).all()][:_MOST_SWAPS]

    def _nearby_dips(self) -> list[JointState]:
        """A kink has a minimum between each two points, so scan each common value for the lowest few."""
        joint, best = self.joint, self._best
        values = joint.resume(best)
        errors = np.linalg.norm(joint.check(Solution(values)).root, axis=1) * np.sqrt(
            best.total / joint.data.n
        )
        dips = []
        for index in np.flatnonzero((errors > 0) & np.isfinite(errors)).tolist():
            places = np.tile(values, (len(_SCAN), 1))
            places[:, index] += _SCAN * errors[index]
            scan = [joint.sweep(place, best.values) for place in np.clip(places, joint.lower, joint.upper)]
            totals = np.array([np.inf, *(state.total for state in scan), np.inf])
            is_dip = (totals[1:-1] < totals[:-2]) & (totals[1:-1] <= totals[2:]) & (_SCAN != 0)
            dips += [scan[at] for at in np.flatnonzero(is_dip)]
        return sorted(dips, key=lambda state: state.total)[:3]


def search_by_blocks(whole: Problem, solver: Solver, refit: Refit) -> Solution:
    """A local `solver` fits the blocks' own values, and searches nothing if they all have starts."""
    is_global = not (solver.is_local and whole.layout.all_started)
    searched = (
        whole if whole.is_separable and not (whole.links_points and whole.curve.smooth) else _unlinked(whole)
    )
    blocks = split(searched)
    suits = solver.is_local and not any(solver.refusal(group.problem) for group in blocks.groups)
    solve: SolveBatch = solver.solve_batch if suits and solver.needs != "design" else refit.batch
    with np.errstate(all="ignore"):
        alone = fitted_alone(blocks, refit, None if is_global or not suits else solver)
        joint = Elimination(blocks, alone.starts[0], solve)
        search = _CommonSearch(joint, list(alone.starts), alone.costs, refit, is_global, whole.layout.started)
        every = joint.settled(search.best_from(alone.common)).values
    whole.evaluations += joint.sweeps[0]
    return Solution(every[whole.free]) if searched is whole else refit.nearby(whole.replace(start=every))


def _unlinked(whole: Problem) -> Problem:
    """Without a corner of the cost or anything that links the points. Its minimum is a warm start."""
    objective = whole.objective.independent
    plain = whole.plain(objective=objective if objective.loss.is_smooth else objective.squared)
    return plain if whole.points.links_points else plain.with_block(whole.points)


class BlockDescent(Solver):
    """From a good start, by elimination."""

    name = "blocks"

    def __init__(self, refit: Refit) -> None:
        super().__init__()
        self.refit = refit

    def solve(self, problem: Problem) -> Solution:
        joint = Elimination(split(problem), problem.expand(problem.start), self.refit.batch)
        with np.errstate(all="ignore"):
            every = _descended(joint, joint.best.values[joint.free], self.refit).values
        problem.evaluations += joint.sweeps[0]
        return Solution(every[problem.free])


def _descended(joint: Elimination, common: Array, refit: Refit) -> JointState:
    """The blocks' own values move with every trial, so the solver's last point may not be the lowest."""
    joint.settled(refit.nearby(joint.replace(start=joint.expand(common))).values)
    return joint.best
