"""Several blocks of data over one set of values, solved in time linear in the number of blocks.

For given common values, each block's own values are a small fit of their own. What those fits leave
of the common columns of each Jacobian is a problem in the common values alone: variable projection.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.batch import Batch
from fitkit.core.batch_evaluators import examine_batch
from fitkit.core.convergence import Verdict, judge_factor, step_along_kink
from fitkit.core.curve import Curve
from fitkit.core.design import RANK_TOLERANCE
from fitkit.core.evaluators import NUMPY, Evaluator
from fitkit.core.objective import Objective
from fitkit.core.parameters import Layout
from fitkit.core.problem import Part, Problem, Solution
from fitkit.data.columns import Data

MOST_WALKED_WHOLE = 60
"""Up to so many values, a step in all of them at once is quicker than eliminating each block's own."""
_FAINT = 1e-3
"""A share of the strongest direction, or of the residuals, that is small but far from rounding."""
SolveBatch = Callable[[Batch], tuple[Array, Array]]


@dataclass
class JointState:
    """All the values, with each block's own at their best for the common ones; and each block's cost."""

    values: Array
    costs: Array

    @property
    def total(self) -> float:
        total = float(self.costs.sum())
        return total if total < np.inf else np.inf


class Eliminated(NamedTuple):
    """What is left of the blocks' triangles once their own values have made up for the common ones."""

    rows: Array
    """Of [Jacobian by the common values | residuals]."""
    owners: Indices
    """The block of each row."""
    following: list[Array]
    """For each block, how its own values follow the common ones."""


def _taken_up(own: Array, rest: Array) -> Array:
    """For each block, the least-squares coefficients of `rest`, whose last column has the residuals.

    A faint direction in which the block's own fit has left a residual is one that it cannot go, as when a
    slope has become a step. It then makes up for nothing.
    """
    left, strengths, right = np.linalg.svd(own, full_matrices=False)
    along, strongest = left.transpose(0, 2, 1) @ rest, strengths[:, :1]
    is_left = np.abs(along[:, :, -1]) > _FAINT * np.linalg.norm(rest[:, :, -1], axis=1, keepdims=True)
    is_open = strengths > np.where(is_left, _FAINT, RANK_TOLERANCE) * strongest
    return np.asarray(right.transpose(0, 2, 1) @ (along / np.where(is_open, strengths, np.inf)[:, :, None]))


class _Alike:
    """Blocks that differ only in their data and in where their own values lie, and so make one batch."""

    def __init__(self, blocks: Sequence[Part], members: list[int], column_of: Indices, values: Array) -> None:
        first, index = blocks[members[0]]
        self.members, self.index = members, np.array([blocks[member].places for member in members])
        is_own = column_of[index[first.free]] < 0
        self.own, self.tied = first.free[is_own], first.free[~is_own]
        self.columns = column_of[index[self.tied]]
        self.order = [*np.flatnonzero(is_own), *np.flatnonzero(~is_own), len(first.free)]
        self.whole = Batch.of_data(
            first, [blocks[member].problem.data for member in members], values[self.index]
        )
        self.held = replace(self.whole, problem=self.with_common_held(first, values[index]))

    def with_common_held(self, problem: Problem, values: Array) -> Problem:
        return problem.replace(start=values, hold=dict(zip(self.tied.tolist(), values[self.tied])))

    def triangles(self, values: Array) -> Array:
        batch = self.whole.take(slice(None), values[self.index])
        return examine_batch(batch).triangles


class JointProblem(Problem):
    """The total cost as a function of the `common` values, which are its free ones.

    `start` has every value of `curve`, which is the blocks' curves as one, and `solve` fits the blocks' own.
    """

    is_linear, kind = False, "joint"

    def __init__(
        self,
        blocks: Sequence[Part],
        curve: Curve,
        data: Data,
        common: Indices,
        start: Array,
        solve: SolveBatch,
    ) -> None:
        self.parts, self.solve, self.sweeps = blocks, solve, [0]
        column_of = np.full(len(start), -1)
        column_of[common] = np.arange(len(common))
        kinds: dict[object, list[int]] = {}
        for number, (one, index) in enumerate(blocks):
            shape = one.free.tobytes(), one.lower.tobytes(), one.upper.tobytes(), column_of[index].tobytes()
            kinds.setdefault((one.curve, one.objective, one.data.root_weights is None, shape), []).append(
                number
            )
        self.groups = [_Alike(blocks, members, column_of, start) for members in kinds.values()]
        self.group_of = {member: group for group in self.groups for member in group.members}
        low, high = np.full(len(start), -np.inf), np.full(len(start), np.inf)
        self.owner = np.zeros(len(start), dtype=np.int64)
        """A block that uses each value."""
        for group in self.groups:
            layout, index = group.whole.problem.layout, group.index
            low[index], high[index] = np.maximum(low[index], layout.low), np.minimum(high[index], layout.high)
            self.owner[index] = np.array(group.members)[:, None]
        self.best = JointState(start, np.full(len(blocks), np.inf))
        """The lowest point so far, from which the blocks start. Copies of the problem share it."""
        super().__init__(curve, data, Layout(start, low, high, common), Objective())

    @classmethod
    def of(cls, whole: Problem, blocks: Sequence[Part], start: Array, solve: SolveBatch) -> "JointProblem":
        """`blocks` are those of `whole`. The common values are those that several of them use."""
        uses = np.bincount(np.concatenate([places[one.free] for one, places in blocks]), minlength=len(start))
        return cls(blocks, whole.curve, whole.data, np.flatnonzero(uses > 1), start, solve)

    def can_be_sampled(self, values: Array) -> bool:
        return False

    @property
    def evaluator(self) -> Evaluator:
        return NUMPY

    def held(self, number: int, values: Array) -> Problem:
        """A block's problem in its own values, starting from those among all of `values`."""
        problem, index = self.parts[number]
        return self.group_of[number].with_common_held(problem, values[index])

    def sweep(self, common: Array, start: Array) -> JointState:
        """Fit each block's own values."""
        state = JointState(start.copy(), np.empty(len(self.parts)))
        state.values[self.free] = common
        for group in self.groups:
            if len(group.own):
                batch = group.held.take(slice(None), state.values[group.index])
                state.values[group.index], state.costs[group.members] = self.solve(batch)
            else:
                state.costs[group.members] = (group.triangles(state.values)[:, :, -1] ** 2).sum(axis=1)
        self.sweeps[0] += 1
        state.costs[np.isnan(state.costs)] = np.inf
        return state

    def settled(self, common: Array) -> JointState:
        """A sweep from the lowest point so far."""
        if np.isfinite(self.best.costs).all() and np.array_equal(self.best.values[self.free], common):
            return self.best
        state = self.sweep(common, self.best.values)
        if state.total <= self.best.total * (1 + 1e-12):
            self.resume(state)
        return state

    def restart(self, common: Array, starts: Sequence[Array]) -> JointState:
        """Forget the lowest point, and settle each block from whichever of `starts` does best for it."""
        found = [self.sweep(common, start) for start in starts]
        costs = np.array([state.costs for state in found])
        # A later start must do plainly better, or a curve's equivalent forms would be mixed.
        chosen = (costs * np.linspace(1, 1 + 1e-6, len(costs))[:, None]).argmin(axis=0)
        values = np.array([state.values for state in found])[chosen[self.owner], np.arange(len(self.owner))]
        state = JointState(values, costs[chosen, np.arange(len(chosen))])
        self.resume(state)
        return state

    def resume(self, state: JointState) -> Array:
        """Go back to a state that was kept, and return its common values."""
        self.best.values, self.best.costs = state.values, state.costs
        return state.values[self.free]

    def eliminate(self, values: Array, hold_kinks: bool = False) -> Eliminated:
        """An own value that rests on a kink stays there under a small change, as one on a bound does."""
        rows, owners, following = [], [], [np.empty(0)] * len(self.parts)
        before = np.zeros(len(self.free))
        for group in self.groups:
            factors, layout = group.triangles(values)[:, :, group.order], group.whole.problem.layout
            is_finite = np.isfinite(factors).all()
            factors = factors if is_finite else np.zeros_like(factors)
            inside = ((layout.low < values[group.index]) & (values[group.index] < layout.high))[:, group.own]
            own, rest = factors[:, :, : len(group.own)] * inside[:, None], factors[:, :, len(group.own) :]
            lengths = np.linalg.norm(own, axis=1, keepdims=True)
            lengths[lengths == 0] = 1.0
            if hold_kinks:
                pulls = np.abs((own * rest[:, :, -1:]).sum(axis=1, keepdims=True))
                own = own * (pulls <= 1e-4 * lengths * np.linalg.norm(rest[:, :, -1:], axis=1, keepdims=True))
            taken_up = _taken_up(own / lengths, rest) / lengths.transpose(0, 2, 1)
            left = np.zeros((*factors.shape[:2], len(self.free) + 1))
            left[:, :, [*group.columns, -1]] = rest - own @ taken_up if is_finite else np.nan
            follows = np.zeros((len(factors), len(group.own), len(self.free)))
            follows[:, :, group.columns] = -taken_up[:, :, :-1]
            for member, one in zip(group.members, follows):
                following[member] = one
            rows.append(left.reshape(-1, left.shape[2]))
            owners.append(np.repeat(group.members, factors.shape[1]))
            before[group.columns] += (rest[:, :, :-1] ** 2).sum(axis=(0, 1))
        system = np.vstack(rows)
        # A column that the blocks' own values absorb leaves only rounding, which is no information.
        system[:, :-1] *= (system[:, :-1] ** 2).sum(axis=0) > 1e-20 * before
        return Eliminated(system, np.concatenate(owners), following)

    def cost(self, values: Array) -> float:
        return self.settled(values).total

    def linearize(self, values: Array) -> tuple[Array, Array]:
        """A few rows for each block, which stand for all of its points."""
        rows = self.eliminate(self.settled(values).values, not self.curve.smooth).rows
        return rows[:, -1], rows[:, :-1]

    def factor(self, values: Array) -> Array:
        return self.evaluator.factor(self, values)  # nothing is kept, as the blocks' own values move

    def check(self, solution: Solution) -> Verdict:
        state = replace(self.settled(solution.values))
        with np.errstate(all="ignore"):
            verdict = judge_factor(self, solution.values, self.factor(solution.values))
            if not (verdict.converged or self.curve.smooth) and np.isfinite(verdict.cost):
                verdict.converged = step_along_kink(self, solution.values, verdict) is None
        self.resume(state)
        return verdict

    def with_blocks(self, problems: Sequence[Problem], start: Array) -> "JointProblem":
        """The same structure over other data or objectives."""
        blocks = [Part(problem, block.places) for problem, block in zip(problems, self.parts)]
        return JointProblem(blocks, self.curve, self.data, self.free, start, self.solve)
