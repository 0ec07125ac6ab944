"""Fisher scoring for a generalised linear model: its gradient and information, block by block."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.core.curve import LinearCurve
from fitkit.core.design import Design, cholesky_of
from fitkit.data.columns import Data

if TYPE_CHECKING:
    from fitkit.core.problem import Problem

_NEGLIGIBLE_MOVE = 3e-8
"""Of the curve on the link's scale, as a weighted root mean square."""
_MOST_STACKED = 1 << 24
"""Entries of the design matrices of a batch."""


class Scoring:
    """For a problem that `is_generalised_linear`. Values are the free ones."""

    negligible = 0.0
    """The square of a step, in standard errors at unit noise, along which the information stays as it is."""
    _last: tuple[Array, Array, Array] | None = None
    _last_heights: tuple[bytes, Array] | None = None

    def __init__(self, problem: "Problem") -> None:
        data, self._objective, self._count = problem.data, problem.objective, len(problem.free)
        # With y at 0, a block's target is minus what the fixed values add to the curve.
        self._design = Design(problem.replace(data=replace(data, y=np.zeros(data.n), root_weights=None)))
        spans, root = self._design.spans if self._design.sparse is None else [slice(None)], data.root_weights
        self._parts = [
            Data(data.names, data.x[:, points], data.y[points], None if root is None else root[points])
            for points in spans
        ]

    def _blocks(self, values: Array) -> Iterator[tuple[int, Any, Array, Data]]:
        """Whether a constant term is kept apart, the other terms, the curve's heights, and the data."""
        for (constant, rest, target), data in zip(self._design.split_blocks(), self._parts):
            first = len(constant)
            yield first, rest, values[first:] @ rest - (target - values[0] if first else target), data

    def heights(self, values: Array) -> Array:
        if self._last_heights is None or self._last_heights[0] != values.tobytes():
            self._last_heights = (
                values.tobytes(),
                np.concatenate([block[2] for block in self._blocks(values)]),
            )
        return self._last_heights[1]

    def cost(self, values: Array) -> float:
        heights, total = self.heights(values), 0.0
        for data in self._parts:
            total, heights = total + self._objective.cost(data, heights[: data.n]), heights[data.n :]
        return total

    def information(self, values: Array) -> tuple[Array, Array]:
        """The gradient, and Fisher's information at unit noise."""
        if self._last is not None:
            # So near the last point measured, no weight has changed in its first six digits.
            last_values, gradient, gram = self._last
            change = gram.dot(move := values - last_values)
            if move.dot(change) < self.negligible:
                return gradient + change, gram
        gradient, gram, total = np.zeros(self._count), np.zeros((self._count, self._count)), 0.0
        for first, rest, heights, data in self._blocks(values):
            pulls, weights = self._objective.scores(data, heights)
            weighted, total = rest * np.sqrt(weights), total + np.add.reduce(weights)
            products = weighted @ weighted.T
            gram[first:, first:] += products if self._design.sparse is None else products.toarray()
            gradient[first:] += rest @ pulls
            if first:
                gradient[0], gram[0, 0] = gradient[0] + pulls.sum(), total
                gram[0, 1:] = gram[1:, 0] = gram[0, 1:] + rest @ weights
        self._last, self.negligible = (values.copy(), gradient, gram), _NEGLIGIBLE_MOVE**2 * total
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


class StackedScoring:
    """The same for all members of a batch at once. Values are all the curve's, a row for each member."""

    def __init__(self, batch: Batch) -> None:
        problem, steps = batch.problem, np.arange(batch.spans[0, 2])
        assert isinstance(problem.curve, LinearCurve)
        in_x, in_y = batch.spans[:, :1] + steps, (batch.spans[:, 1:2] + steps).ravel()
        self._objective, self._terms = problem.objective, problem.curve.design(batch.x).T[in_x]
        self._free_terms = self._terms[:, :, problem.free]
        root = batch.root_weights[in_y] if len(batch.root_weights) else None
        self.data = Data((), np.empty((0, len(in_y))), batch.y[in_y], root)
        """The points of all members, without their x."""

    @staticmethod
    def suits(batch: Batch) -> bool:
        curve, counts = batch.problem.curve, batch.spans[:, 2]
        if not (isinstance(curve, LinearCurve) and curve.pointwise and len(batch) > 1):
            return False
        return bool((counts == counts[0]).all() and counts.sum() * len(curve.names) <= _MOST_STACKED)

    def heights(self, values: Array) -> Array:
        return np.asarray(self._terms @ values[:, :, None]).ravel()

    def costs(self, values: Array) -> Array:
        residuals = self._objective.residuals(self.data, self.heights(values))[0].reshape(len(values), -1)
        return np.asarray(np.einsum("ij,ij->i", residuals, residuals))

    def summed(self, pulls: Array, weights: Array) -> tuple[Array, Array]:
        """Each member's gradient and information, from `Objective.scores`."""
        terms, shape = self._free_terms, (len(self._terms), 1, -1)
        return (pulls.reshape(shape) @ terms)[:, 0], (
            terms.transpose(0, 2, 1) * weights.reshape(shape)
        ) @ terms
