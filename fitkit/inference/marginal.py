"""The cost of all the blocks as a function of one block's values, for its profiles and cross-validation."""

from typing import Any, Self

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.design import pseudo_inverse
from fitkit.core.elimination import Eliminated, Elimination
from fitkit.core.problem import Problem

_MOST_BLOCKS_SWEPT_ANEW = 30
_ANCHOR_SPACING = 0.05
"""With more blocks, their profiles share sweeps on a lattice this fine, in standard errors of the common
values. Between its points a quadratic is exact to some millionths of the cost's allowed rise."""
_MOST_SWEEPS_KEPT, _MOST_STEPS = 256, 20


class OtherBlocks:
    """`elimination` is at its minimum, where `factor` is that of the common values' covariance."""

    def __init__(self, elimination: Elimination, factor: Array) -> None:
        self.elimination, self._factor, self._best = elimination, factor, elimination.best.values
        self.common = self._best[elimination.free]
        self._sweeps: dict[bytes, Eliminated] = {}

    def _rows(self, number: int, common: Array) -> Array:
        """Of [Jacobian | residuals] by the common values, for all blocks but one, each at its best."""
        problem, anchor = self.elimination, common
        if len(problem.split.homes) > _MOST_BLOCKS_SWEPT_ANEW and self._factor.shape == (len(common),) * 2:
            steps = self._factor * _ANCHOR_SPACING
            anchor = self.common + steps @ np.rint(np.linalg.solve(steps, common - self.common))
            anchor = np.clip(anchor, problem.lower, problem.upper)
        found = self._sweeps.get(anchor.tobytes())
        if found is None:
            if len(self._sweeps) >= _MOST_SWEEPS_KEPT:
                self._sweeps.clear()
            found = problem.eliminate(problem.sweep(anchor, self._best).values, not problem.curve.smooth)
            self._sweeps[anchor.tobytes()] = found
        rows: Array = found.rows[found.owners != number]
        rows[:, -1] += rows[:, :-1] @ (common - anchor)
        return rows

    def rows(self, number: int, columns: Indices, values: Array) -> Array:
        """For the common `values` of one block. Those that it lacks are at their best, by Gauss-Newton."""
        common, problem = self.common.copy(), self.elimination
        common[columns] = values
        unused, rows = np.setdiff1d(np.arange(len(common)), columns), self._rows(number, common)
        for _ in range(_MOST_STEPS if len(unused) and np.isfinite(rows).all() else 0):
            taken_up = pseudo_inverse(rows[:, unused]) @ rows
            left = rows - rows[:, unused] @ taken_up
            common[unused] = np.clip(
                common[unused] - taken_up[:, -1], problem.lower[unused], problem.upper[unused]
            )
            moved = self._rows(number, common)
            if not moved[:, -1] @ moved[:, -1] < (1 - 1e-10) * (rows[:, -1] @ rows[:, -1]):
                return np.asarray(left)
            rows = moved
        return rows


class MarginalProblem(Problem):
    is_linear, is_separable, kind = False, False, "joint"

    def __init__(self, block: Problem, others: OtherBlocks, number: int) -> None:
        self.block, self.others, self.number = block, others, number
        super().__init__(block.curve, block.data, block.layout, block.objective)

    def replace(self, **changes: Any) -> Self:
        new = super().replace(**changes)
        if new.data is not self.data:
            new.block = self.block.replace(data=new.data, objective=new.objective, curve=new.curve)
        return new

    def program(self, wanted: Indices | None = None) -> None:
        return None

    def can_be_sampled(self, values: Array) -> bool:
        return False

    def residuals(self, values: Array) -> Array:
        return self.linearize(values)[0]

    def linearize(self, values: Array) -> tuple[Array, Array]:
        every, block = self.expand(values), self.block
        group = self.others.elimination.split.homes[self.number][0]
        own, others = (
            block.factor(every[block.free]),
            self.others.rows(self.number, group.columns, every[group.common]),
        )
        rows = np.zeros((len(own) + len(others), len(every) + 1))
        rows[: len(own), [*block.free, -1]] = own
        rows[len(own) :, [*group.common, -1]] = others[:, [*group.columns, -1]]
        self.work.evaluations += 1
        self.work.differenced = block.work.differenced
        return rows[:, -1], rows[:, self.free]
