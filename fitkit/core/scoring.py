"""Fisher scoring for a generalised linear model: its gradient and information, block by block."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fitkit.arrays import Array
from fitkit.core.design import Design, cholesky_of
from fitkit.core.objective import Objective
from fitkit.data.columns import Data

if TYPE_CHECKING:
    from fitkit.core.problem import Problem

_MOST_KEPT = 1 << 24
"""Entries of the design matrix that are worth keeping between passes: 128 MB."""
Block = tuple[Array, Array | None, Data]


class Scoring:
    """For a problem that `is_generalised_linear`. Values are the free ones."""

    def __init__(self, problem: "Problem") -> None:
        self._objective, self._data, self._count = problem.objective, problem.data, len(problem.free)
        self._design = Design(problem.replace(objective=Objective()))
        self._is_plain_sum = self._design.terms is not None and problem.layout.all_free

    def _block(self, points: slice) -> Block:
        """The terms, what the fixed values add to the curve, and the data."""
        data, (terms, target) = self._data, self._design.unweighted(points)
        y, root = data.y[points], None if data.root_weights is None else data.root_weights[points]
        return terms, None if self._is_plain_sum else y - target, Data(data.names, data.x[:, points], y, root)

    @cached_property
    def _kept(self) -> list[Block]:
        return [self._block(points) for points in self._design.spans]

    def _blocks(self) -> Iterator[Block]:
        if (sparse := self._design.sparse_unweighted) is not None:
            return iter([(sparse[0], None if self._is_plain_sum else self._data.y - sparse[1], self._data)])
        is_small = self._count * self._data.n <= _MOST_KEPT
        return iter(self._kept) if is_small else map(self._block, self._design.spans)

    def _heights(self, values: Array) -> Iterator[tuple[Array, Array, Data]]:
        for terms, offset, data in self._blocks():
            yield terms, values @ terms if offset is None else values @ terms + offset, data

    def heights(self, values: Array) -> Array:
        return np.concatenate([heights for _, heights, _ in self._heights(values)])

    def cost(self, values: Array) -> float:
        return sum(self._objective.cost(data, heights) for _, heights, data in self._heights(values))

    def gradient(self, values: Array) -> Array:
        """Of half the cost."""
        parts = (terms @ self._objective.scores(data, at)[0] for terms, at, data in self._heights(values))
        return sum(parts, np.zeros(self._count))

    def information(self, values: Array) -> tuple[Array, Array]:
        """The gradient, and Fisher's information at unit noise."""
        gradient, gram = np.zeros(self._count), np.zeros((self._count, self._count))
        for terms, heights, data in self._heights(values):
            pulls, weights = self._objective.scores(data, heights)
            weighted = terms * np.sqrt(weights)
            gradient += terms @ pulls
            gram += weighted @ weighted.T
        return gradient, gram

    def factor(self, values: Array) -> Array | None:
        """As `Problem.factor`, with Fisher's information for the curvature; None where that will not do."""
        with np.errstate(all="ignore"):
            gradient, gram = self.information(values)
            if (factors := cholesky_of(gram)) is None:
                return None
            reachable = gradient @ factors[1]
            rest = self.cost(values) - reachable @ reachable
        if not 0 <= rest < np.inf:
            return None
        triangle = np.zeros((len(values) + 1, len(values) + 1))
        triangle[:-1, :-1], triangle[:-1, -1], triangle[-1, -1] = factors[0], reachable, rest**0.5
        return triangle
