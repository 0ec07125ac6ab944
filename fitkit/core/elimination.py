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
from fitkit.core.design import RANK_TOLERANCE
from fitkit.core.evaluators import NUMPY, Evaluator
from fitkit.core.objective import LEAST_SQUARES
from fitkit.core.parameters import Layout
from fitkit.core.problem import MOST_DENSE, Problem, Solution
from fitkit.core.splitting import LikeBlocks, SplitProblem

_MOST_WALKED_WHOLE = 60
"""Up to so many values, a step in all of them at once is quicker than eliminating each block's own."""
_MOST_DENSE_UNCOMPILED = 10 * MOST_DENSE
"""So it is up to so many entries of the Jacobian, if each block would be fitted by a loop in Python."""
_FAINT = 1e-3
"""A share of the strongest direction, or of the residuals, that is small but far from rounding."""
SolveBatch = Callable[[Batch], tuple[Array, Array]]


def has_many_blocks(problem: Problem) -> bool:
    """Whether its blocks are best taken one by one."""
    return len(problem.free) > _MOST_WALKED_WHOLE and problem.is_separable


def is_worth_eliminating(problem: Problem) -> bool:
    """In a descent."""
    is_looped = problem.points.links_points or problem.objective.links_points
    is_looped |= len(problem.layout.priors) > _MOST_WALKED_WHOLE
    is_small = problem.data.n * len(problem.free) <= _MOST_DENSE_UNCOMPILED
    return has_many_blocks(problem) and not (is_small and is_looped)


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


class Elimination(Problem):
    """The total cost as a function of the common values, which are its free ones.

    `start` has every value of the whole, and `solve` fits the blocks' own.
    """

    is_linear, is_separable, kind = False, False, "joint"

    def __init__(self, split: SplitProblem, start: Array, solve: SolveBatch) -> None:
        whole, self.split, self.solve, self.sweeps = split.whole, split, solve, [0]
        self.best = JointState(start, np.full(len(split.homes), np.inf))
        """The lowest point so far, from which the blocks start. Copies of the problem share it."""
        layout = Layout(start, whole.layout.low, whole.layout.high, split.common)
        super().__init__(whole.curve, whole.data, layout, LEAST_SQUARES)

    def can_be_sampled(self, values: Array) -> bool:
        return False

    @property
    def evaluator(self) -> Evaluator:
        return NUMPY

    def sweep(self, common: Array, start: Array) -> JointState:
        """Fit each block's own values."""
        state = JointState(start.copy(), np.empty(len(self.split.homes)))
        state.values[self.free] = common
        for group in self.split.groups:
            if len(group.own):
                batch = group.held_batch(state.values)
                state.values[group.places], state.costs[group.members] = self.solve(batch)
            else:
                state.costs[group.members] = (_triangles(group, state.values)[:, :, -1] ** 2).sum(axis=1)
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
        values = np.array([state.values for state in found])[
            chosen[self.split.owners], np.arange(len(self.split.owners))
        ]
        state = JointState(values, costs[chosen, np.arange(len(chosen))])
        self.resume(state)
        return state

    def resume(self, state: JointState) -> Array:
        """Go back to a state that was kept, and return its common values."""
        self.best.values, self.best.costs = state.values, state.costs
        return state.values[self.free]

    def eliminate(self, values: Array, hold_kinks: bool = False) -> Eliminated:
        """An own value that rests on a kink stays there under a small change, as one on a bound does."""
        rows, owners, following = [], [], [np.empty(0)] * len(self.split.homes)
        before = np.zeros(len(self.free))
        for group in self.split.groups:
            factors, layout = _triangles(group, values), group.problem.layout
            is_finite = np.isfinite(factors).all()
            factors = factors if is_finite else np.zeros_like(factors)
            inside = ((layout.low < values[group.places]) & (values[group.places] < layout.high))[
                :, group.own
            ]
            own, rest = factors[:, :, : len(group.own)] * inside[:, None], factors[:, :, len(group.own) :]
            lengths = np.linalg.norm(own, axis=1, keepdims=True)
            lengths[lengths == 0] = 1.0
            if hold_kinks:
                gradients = np.abs((own * rest[:, :, -1:]).sum(axis=1, keepdims=True))
                own = own * (
                    gradients <= 1e-4 * lengths * np.linalg.norm(rest[:, :, -1:], axis=1, keepdims=True)
                )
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


def _triangles(group: LikeBlocks, values: Array) -> Array:
    """With the columns of the own values first, then those of the common ones and the residuals."""
    free = group.problem.free
    order = [*free.searchsorted(group.own), *free.searchsorted(group.common), len(free)]
    return examine_batch(group.batch(values)).triangles[:, :, order]
